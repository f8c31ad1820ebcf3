"""Partial dependence: the mean prediction over a table's rows, as one or two predictors are set to each value.

For the predictors S, it is f_S(x_S) = (1 / n) sum_i f(x_S, x_iC), where x_iC are row i's other predictors. Each term of
that sum, as a function of x_S, is the row's individual conditional expectation curve.

See Friedman (2001), Greedy function approximation: a gradient boosting machine, section 8.2, and Goldstein, Kapelner,
Bleich and Pitkin (2015), Peeking inside the black box.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from islay.base.dependence.sample import Sample
from islay.data.columns import Columns, Factor
from islay.data.dates import from_days
from islay.data.vectors import Vector
from islay.design.design import Design
from islay.errors import DataError, OptionError, listing
from islay.reporting.figures import PredictorAxis
from islay.runtime.job import Job, slices

if TYPE_CHECKING:
    from islay.base.estimator import Estimator

MAX_GRID_POINTS = 1_000_000
MAX_INDIVIDUAL_VALUES = 50_000_000
_BLOCK_VALUES = 250_000
_POINTS_PER_WORD = 64  # the trees handle so many at once


@dataclass(frozen=True)
class Dependence:
    """The arrays have the grid's dimensions first. `means` then has one for the outputs.

    `limits` has those and one for the two ends of the band. `individual` has one for the rows of `sample` and then one
    for the outputs.
    """

    design: Design
    sample: Sample
    axes: tuple[PredictorAxis, ...]
    means: np.ndarray
    limits: np.ndarray | None
    individual: np.ndarray | None
    level: float | None

    def table(self, row_labels: pd.Index | None = None) -> pd.DataFrame:
        """Return the individual curves if there are any, and otherwise the means with their limits."""
        grids: list[Any] = [axis.levels or (from_days(axis.grid) if axis.is_date else axis.grid) for axis in self.axes]
        names = [axis.label for axis in self.axes]
        classes = self.design.response.classes
        columns: Any = ["prediction"] if classes is None else classes.array
        values = self.means
        if self.individual is not None:
            positions = self.sample.rows.positions
            grids.insert(0, positions if row_labels is None else row_labels.to_flat_index()[positions])
            names.insert(0, "table_row" if "row" in names else "row")
            values = np.moveaxis(self.individual, -2, 0)
        elif self.limits is not None:
            prefixes = [""] if classes is None else [f"{name}_" for name in classes.names]
            columns = [
                *np.asarray(columns).tolist(),
                *(start + end for start in prefixes for end in ("lower", "upper")),
            ]
            values = np.concatenate([values, self.limits.reshape(*values.shape[:-1], -1)], axis=-1)
        index = pd.MultiIndex.from_product(grids, names=names) if len(names) > 1 else pd.Index(grids[0], name=names[0])
        return pd.DataFrame(values.reshape(len(index), -1), index, columns)


def grid_axis(design: Design, rows: Columns, name: str, n_points: int) -> PredictorAxis:
    """Return a predictor's grid: the indices of all its levels, or all its values if they are few.

    Otherwise half of the points are quantiles, which follow the data, and half are evenly spaced, to fill its gaps.
    """
    inputs, column = design.inputs, rows[name]
    if name in inputs.factor_levels:
        levels = inputs.factor_levels[name].levels
        codes = (column if isinstance(column, Factor) else Vector(name, column).factor()).indices_in(levels)
        return PredictorAxis(name, np.arange(float(len(levels))), inputs.shown_levels(name), codes)
    values = np.asarray(column)
    known = np.sort(values[~np.isnan(values)])
    grid = np.unique(known) if len(known) else inputs.mean[[rows.number_indices[name]]]
    if len(grid) > n_points:
        fractions = np.linspace(0, 1, n_points // 2 + 1)
        evenly_spaced = (1 - fractions) * grid[0] + fractions * grid[-1]
        grid = np.union1d(known[np.around(fractions * (len(known) - 1)).astype(np.intp)], evenly_spaced)
    return PredictorAxis(name, grid, None, values, inputs.is_date(name))


def partial_dependence(
    model: "Estimator",
    sample: Sample,
    axes: Sequence[PredictorAxis],
    job: Job,
    level: float | None = None,
    keeps_individual: bool = False,
) -> Dependence:
    """Average the model's outputs over the sample at each point of the axes' grid, with bands if there is a `level`."""
    design, names, shape = model._fitted.design, [axis.label for axis in axes], [len(axis.grid) for axis in axes]
    n_points, values_per_point = math.prod(shape), len(sample.rows) * len(design.response.classes or [0])
    if n_points > MAX_GRID_POINTS:
        raise OptionError(
            f"The grid of {listing(names)} has {n_points:,} points, and the limit is {MAX_GRID_POINTS:,}. "
            "Lower points (--points), or vary one predictor at a time."
        )
    if keeps_individual and n_points * values_per_point > MAX_INDIVIDUAL_VALUES:
        raise OptionError(
            f"The individual curves have {n_points * values_per_point:,} values, and the limit is "
            f"{MAX_INDIVIDUAL_VALUES:,}. Lower max_rows (--max-rows) or points (--points)."
        )
    mesh = [grid.ravel() for grid in np.meshgrid(*(axis.grid for axis in axes), indexing="ij")]
    variations, shares = model._variations(sample.rows, job), sample.weights / sample.weights.sum()

    def of_block(block: slice) -> tuple[np.ndarray, np.ndarray | None, np.ndarray | None]:
        points = design.inputs.typical_rows({name: grid[block] for name, grid in zip(names, mesh, strict=True)})
        outputs = variations.at(names, points)
        if not np.isfinite(means := shares @ outputs).all():
            raise DataError("Some predictions are not finite.")
        limits = None if level is None else model._dependence_bands(variations, names, points, shares, level)
        return means, limits, outputs if keeps_individual else None

    block_points = max(_BLOCK_VALUES // max(values_per_point, len(design.inputs.all_names)), 1)
    if values_per_point * _POINTS_PER_WORD < MAX_INDIVIDUAL_VALUES:
        block_points += -block_points % _POINTS_PER_WORD
    try:
        means, limits, individual = zip(*job.map_with_progress(of_block, slices(n_points, block_points)), strict=True)
    except DataError as error:
        raise undefined_error(names, error) from None

    def joined(parts: Sequence[Any]) -> Any:
        return None if parts[0] is None else np.concatenate(parts).reshape(*shape, *parts[0].shape[1:])

    return Dependence(design, sample, tuple(axes), joined(means), joined(limits), joined(individual), level)


def undefined_error(names: Sequence[str], cause: DataError) -> DataError:
    return DataError(
        f"The model cannot predict some rows once they are given other values of {listing(names)}. If a term is "
        f"defined only for some combinations of its columns, make it a column of its own. The cause: {cause}"
    )
