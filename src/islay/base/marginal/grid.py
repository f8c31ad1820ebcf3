"""Averaging the model matrix over a reference grid, which has every combination of the predictors' levels.

The whole grid is never built. A term's columns depend on few predictors, so each term is averaged over its own.
See Searle, Speed and Milliken (1980), "Population marginal means in the linear model".
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from islay.base.marginal.predictors import Levels
from islay.design.design import Design
from islay.design.terms.smooth_terms import is_covariate_term
from islay.errors import DataError, listing
from islay.runtime.job import slices

if TYPE_CHECKING:
    from islay.base.likelihood import LikelihoodModel

_BLOCK_VALUES = 2_000_000
_MAX_VALUES = 200_000_000


@dataclass(frozen=True)
class ReferenceGrid:
    """A cell is a combination of the levels of the columns that are `kept`, of which the last varies fastest.

    The other columns are averaged over: with equal weights, or in proportion to the `row_weights` of the table's rows.
    """

    design: Design
    levels: dict[str, Levels]
    kept: Sequence[str]
    row_weights: np.ndarray | None

    @property
    def n_cells(self) -> int:
        return math.prod(self._shape(self.kept))

    def average(self, model: "LikelihoodModel") -> tuple[np.ndarray, np.ndarray]:
        """Return each cell's average row of the model matrix, and eta with any offset, as (n_equations, n_cells)."""
        n_cells, (n_equations, n_columns) = self.n_cells, model._predictor.theta.shape
        self._require_room(self.kept, n_columns * n_equations**2)
        cell_codes = dict(zip(self.kept, np.unravel_index(np.arange(n_cells), self._shape(self.kept)), strict=True))
        parametric, covariates, covariate_names = self._columns_by_predictors()

        X = np.zeros((n_cells, self.design.width))
        for names, columns in parametric.items():
            kept = [name for name in self.kept if name in names]
            sums = np.zeros((math.prod(self._shape(kept)), len(columns)))
            for cells, weights, rows in self._blocks(kept, names, self.design.width):
                np.add.at(sums, cells, weights[:, None] * rows[:, columns])
            X[:, columns] = sums[np.ravel_multi_index([cell_codes[name] for name in kept], self._shape(kept))]

        # The model matrix is linear in the parametric columns, but not in a smooth's covariates or in its `by` codes.
        Z, eta = np.zeros((n_cells, n_columns)), np.zeros((n_equations, n_cells))
        for cells, weights, rows in self._blocks(self.kept, covariate_names, n_columns):
            mixed = X[cells]
            mixed[:, covariates] = rows[:, covariates]
            mixed = model._at_population(mixed)
            np.add.at(Z, cells, weights[:, None] * model._model_matrix(mixed))
            np.add.at(eta.T, cells, (weights * model._eta(mixed)).T)
        return Z, eta

    def _shape(self, names: Sequence[str]) -> tuple[int, ...]:
        return tuple(len(self.levels[name]) for name in names)

    def _require_room(self, names: Sequence[str], width: int) -> None:
        if (size := math.prod(self._shape(names))) * width > _MAX_VALUES:
            raise DataError(f"{listing(names)} have {size:,} combinations, which are too many. Choose fewer with at.")

    def _columns_by_predictors(self) -> tuple[dict[tuple[str, ...], list[int]], list[int], list[str]]:
        """Group the parametric columns by the predictors that vary in them. Return too the others and their own."""
        encoding = self.design.encoding
        sources = encoding.column_sources() if encoding else [[name] for name in self.design.inputs.number_names]
        n_covariates = sum(is_covariate_term(variable.node) for variable in encoding.variables) if encoding else 0
        n_parametric = len(sources) - n_covariates
        varying = [tuple(name for name in names if len(self.levels[name]) > 1) for names in sources]
        parametric = defaultdict(list)
        for column, names in enumerate(varying[:n_parametric]):
            parametric[names].append(column)
        covariate_names = dict.fromkeys(name for names in varying[n_parametric:] for name in names)
        return parametric, list(range(n_parametric, len(sources))), list(covariate_names)

    def _blocks(
        self, kept: Sequence[str], names: Sequence[str], width: int
    ) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """Yield the cells, weights and encoded rows of a grid over `kept` and `names`, with the rest held fixed."""
        averaged = [name for name in names if name not in kept]
        crossed = [*kept, *averaged]
        self._require_room(crossed, width)
        shape, weights = self._shape(crossed), self._weights(averaged)
        for block in slices(math.prod(shape), _BLOCK_VALUES // max(width, len(self.levels))):
            indices = np.arange(block.start, block.stop)
            codes = dict(zip(crossed, np.unravel_index(indices, shape) if shape else (), strict=True))
            first = np.zeros(len(indices), np.intp)
            values = {name: levels.values[codes.get(name, first)] for name, levels in self.levels.items()}
            try:
                rows = self.design.matrix(self.design.inputs.typical_rows(values))
            except DataError as error:
                raise DataError(
                    f"The formula is undefined where the predictors are held. Give other values in at. {error}"
                ) from None
            yield indices // len(weights), weights[indices % len(weights)], rows

    def _weights(self, names: Sequence[str]) -> np.ndarray:
        """Return the share of each combination of the columns' levels."""
        totals = np.ones(self._shape(names))
        counted = {name: codes for name in names if (codes := self.levels[name].codes) is not None}
        if self.row_weights is not None and counted:
            is_inside = np.all([levels.codes >= 0 for levels in self.levels.values() if levels.codes is not None], 0)
            if not is_inside.any():
                raise DataError("No row of the table has the chosen levels, so there are no proportions to weight by.")
            cells = np.ravel_multi_index([codes[is_inside] for codes in counted.values()], self._shape(list(counted)))
            shape = [len(self.levels[name]) if name in counted else 1 for name in names]
            totals *= np.bincount(cells, self.row_weights[is_inside], math.prod(shape)).reshape(shape)
        return totals.ravel() / totals.sum()
