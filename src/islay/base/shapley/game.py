"""A model's function on rows that take some predictors from one row and the rest from another."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import beta

from islay.data.columns import Columns, Factor, Matrix
from islay.data.dates import DateType
from islay.data.table import InputTable
from islay.data.vectors import Vector
from islay.design.design import Design
from islay.errors import DataError
from islay.runtime.job import Job, slices

_BLOCK_VALUES = 500_000


def order_probability(n_before: np.ndarray | int, n_after: np.ndarray | int) -> np.ndarray:
    """Return the chance that a random order puts so many given predictors before one, and so many others after it."""
    return beta(n_before + 1, n_after + 1)


class ReadTable(InputTable):
    """Columns that a model has read already, as a table that its public methods take."""

    def __init__(self, columns: Columns, design: Design) -> None:
        self._columns = columns
        self.n_rows, self.has_names, self.warns_of_unseen = len(columns), design.inputs.by_name, False
        self.names = design.inputs.all_names if self.has_names else [""] * design.inputs.width

    def read(self, *_: object, **__: object) -> Columns:
        return self._columns

    def vector(self, name: str) -> Vector:
        return Vector(f"Column {name!r}", np.asarray(self._columns[name]))

    def _numeric(self, names: Sequence[str]) -> Sequence[str]:
        return self._columns.number_names

    def _matrix(self, names: Sequence[str], dates: Mapping[str, DateType]) -> Matrix:
        return self._columns.numbers


def stacked(first: Columns, second: Columns) -> Columns:
    """Return the rows of two dense tables, one after the other. Each has its own codes for a factor's levels."""
    factors = {}
    for name, upper in first.factors.items():
        lower = second.factors[name]
        labels = dict(zip(upper.levels + lower.levels, [*upper.labels, *lower.labels], strict=True))
        codes = {level: code for code, level in enumerate(labels)}
        parts = [part.recoded(np.array([codes[level] for level in part.levels], np.intp)) for part in (upper, lower)]
        dtype = upper.labels.dtype if upper.labels.dtype == lower.labels.dtype else object
        factors[name] = replace(
            upper, codes=np.concatenate(parts), labels=np.array(list(labels.values()), dtype), _cache={}
        )
    numbers = np.concatenate([first.numbers, second.numbers])
    return replace(first, numbers=numbers, positions=np.arange(len(numbers)), factors=factors)


@dataclass(frozen=True)
class Game:
    """The rows to explain, the background, and the function whose value is to be split.

    Attributes
    ----------
    pool : Columns
        The rows to explain, followed by the background. A predictor is known by its index in `names`.
    weights : ndarray of shape (n_background,)
        The background rows' weights, which add up to 1.
    function : callable
        Gives a number for each of some rows.
    """

    pool: Columns
    names: Sequence[str]
    weights: np.ndarray
    function: Callable[[Columns], np.ndarray]
    job: Job

    @property
    def n_rows(self) -> int:
        return len(self.pool) - len(self.weights)

    @property
    def n_predictors(self) -> int:
        return len(self.names)

    @cached_property
    def outputs(self) -> np.ndarray:
        """The function on each row of the pool."""
        return self.function(self.pool)

    @property
    def baseline(self) -> float:
        return float(self.weights @ self.outputs[self.n_rows :])

    @cached_property
    def indices(self) -> dict[str, int]:
        return {name: index for index, name in enumerate(self.names)}

    @cached_property
    def _number_predictors(self) -> np.ndarray:
        return np.array([self.indices[name] for name in self.pool.number_names], np.intp)

    def column(self, predictor: int) -> np.ndarray:
        """Return a predictor's numbers or codes in the pool."""
        values = self.pool[self.names[predictor]]
        return values.codes if isinstance(values, Factor) else values

    def mixed_outputs(self, n_mixed: int, sources_of: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        """Return the function on so many mixed rows, which are made a block at a time.

        For the indices of some of them, `sources_of` gives the row of the pool that each predictor comes from, in the
        shape (n_indices, n_predictors).
        """
        pool, outputs = self.pool, np.empty(n_mixed)
        for block in slices(n_mixed, _BLOCK_VALUES // self.n_predictors):
            self.job.report()
            sources = sources_of(np.arange(block.start, block.stop))
            number_sources = sources[:, self._number_predictors] if pool.factors else sources
            mixed = replace(
                pool,
                numbers=np.take_along_axis(pool.numbers, number_sources, axis=0),
                positions=np.arange(len(sources)),
                factors={name: factor[sources[:, self.indices[name]]] for name, factor in pool.factors.items()},
            )
            try:
                outputs[block] = self.function(mixed)
            except DataError as error:
                raise DataError(
                    "Shapley values need the model's value on rows that mix the predictors of two rows, and it has "
                    "none for some of those. If a term such as log(a - b) is the cause, make it a column of its own. "
                    "If a link is, use scale='link' (--scale link)."
                ) from error
        return outputs
