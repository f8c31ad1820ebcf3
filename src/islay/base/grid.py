"""The points along a predictor's axis at which a plot evaluates a model, and which of them are worth drawing."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from islay.reporting.figures import PredictorAxis

_SKEWED_POSITION = 0.1  # a column is skewed if its mean is within this share of its range from the low end
_MIN_LOG_RATIO = 20  # of the ends of a logarithmic axis
_MAX_LOG_RATIO = 1e4  # of the mean to the low end; lower values count as near 0
_MIN_DISTINCT_VALUES = 10
_MAX_DISTANCE = 0.1  # from the nearest row, in the unit square, as in mgcv's too.far


def level_grid(n_levels: int, count: int) -> np.ndarray:
    """Return points along a factor's axis, each of which rounds to the code of a level."""
    return np.linspace(-0.499, n_levels - 0.501, count)


def log_axis(axis: PredictorAxis, low: float, mean: float, high: float, padding: float) -> PredictorAxis | None:
    """Return the axis on a logarithmic scale if its column is skewed to the right, and otherwise None."""
    if axis.is_date or not max(low, -low) < mean < low + _SKEWED_POSITION * (high - low) or high < _MIN_LOG_RATIO * low:
        return None
    sizes = None if axis.points is None else np.abs(axis.points[np.isfinite(axis.points) & (axis.points != 0)])
    # A rare indicator or a small count has a low mean too. Without rows, its whole upper end gives it away.
    if (
        (high % 1 == 0 and high <= _MIN_DISTINCT_VALUES)
        if sizes is None
        else len(np.unique(sizes)) < _MIN_DISTINCT_VALUES
    ):
        return None
    width = 0.0
    if low * _MAX_LOG_RATIO <= mean:
        small = mean / 3 if sizes is None else max(np.quantile(sizes, 0.05), mean / _MAX_LOG_RATIO)
        width = 10 ** np.floor(np.log10(small))
    axis = replace(axis, is_log=True, linear_width=width)
    start, stop = _scaled(axis, np.array([low, high]))
    positions = np.linspace(start - padding * (stop - start), stop + padding * (stop - start), len(axis.grid))
    grid = width * np.sinh(positions) if width else np.exp(positions)
    if not padding:  # rounding must not take an end past where a term is defined
        grid[[0, -1]] = low, high
    return replace(axis, grid=grid)


def is_far_from_rows(axes: Sequence[PredictorAxis]) -> np.ndarray:
    """Return which points of a grid over two axes have no row near them, as they are drawn. Without rows, none do."""
    from scipy.spatial import KDTree

    shape = tuple(len(axis.grid) for axis in axes)
    grids, points = [], []
    for axis in axes:
        if axis.points is None or axis.levels:
            return np.zeros(shape, bool)
        grid = _scaled(axis, axis.grid)
        grids.append((grid - grid[0]) / np.ptp(grid))
        points.append((_scaled(axis, axis.points) - grid[0]) / np.ptp(grid))
    rows = np.column_stack(points)
    rows = rows[np.isfinite(rows).all(axis=1)]
    if not len(rows):
        return np.zeros(shape, bool)
    mesh = np.stack(np.meshgrid(*grids, indexing="ij"), axis=-1)
    return np.isinf(KDTree(np.unique(rows.round(3), axis=0)).query(mesh, distance_upper_bound=_MAX_DISTANCE)[0])


def band_of(intervals: np.ndarray) -> np.ndarray:
    """Return the ends of the bands from the columns of `predict_interval`, which are along the last dimension.

    Where only some standard errors are infinite, so are those ends. A band from 0 to 1 would flatten the others.
    """
    is_unbounded = np.isinf(intervals[..., 4:5]) if intervals.shape[-1] > 4 else np.False_
    return np.where(is_unbounded & ~is_unbounded.all(), [-np.inf, np.inf], intervals[..., 1:3])


def _scaled(axis: PredictorAxis, values: np.ndarray) -> np.ndarray:
    """Return positions that are evenly spaced on the page."""
    if not axis.is_log:
        return values
    return np.arcsinh(values / axis.linear_width) if axis.linear_width else np.log(values)
