"""The limits of a winsorized smooth, which keep one far value from ruining a fit or a prediction.

Knots are quantiles of the distinct values, so a long tail gets a cubic piece of its own that rests on a few rows. Its
slope is erratic, and the straight line beyond the last knot carries that slope to any distance.

The bulk of a column reaches to Tukey's fences, or further if that is needed to leave out only a few rows at each end.
A winsorized smooth is constant beyond limits that lie a little outside the bulk. If some training row is beyond a
limit, the knots end with the bulk on that side. Otherwise the fit is that of the plain smooth.
"""

from typing import NamedTuple

import numpy as np

from islay.design.training import SortedColumn

_FENCE = 1.5  # interquartile ranges beyond a quartile
# The rows that may lie outside the bulk at each end are this fraction of all, between these numbers.
_TAIL_FRACTION, _MIN_TAIL_ROWS, _MAX_TAIL_ROWS = 0.01, 10, 50
_MAX_TAIL_FRACTION = 0.1  # in a short table
_MARGIN = 0.5  # from the bulk to a limit, as a fraction of the bulk's width


class Winsorizing(NamedTuple):
    """The values among which the knots are placed, and the lower and the upper limit."""

    candidates: np.ndarray
    limits: np.ndarray


def winsorizing(column: SortedColumn) -> Winsorizing:
    distinct, n = column.distinct, column.n_observations
    n_tail = np.floor(min(np.clip(_TAIL_FRACTION * n, _MIN_TAIL_ROWS, _MAX_TAIL_ROWS), _MAX_TAIL_FRACTION * n))
    ranks = np.array([n_tail, np.floor(n / 4)])
    (lowest, first), (highest, third) = column.order_statistics(ranks), column.order_statistics(n - 1 - ranks)
    low = max(min(lowest, first - _FENCE * (third - first)), distinct[0])
    high = min(max(highest, third + _FENCE * (third - first)), distinct[-1])
    if low == high:
        # Nearly every row has one value. The others can then show only a step from it, so they count as its neighbours.
        index = np.searchsorted(distinct, low)
        neighbours = distinct[max(index - 1, 0) : index + 2]
        return Winsorizing(neighbours, neighbours[[0, -1]])
    limits = np.array([low, high]) + _MARGIN * (high - low) * np.array([-1, 1])
    start = np.searchsorted(distinct, low) if distinct[0] < limits[0] else 0
    stop = np.searchsorted(distinct, high, "right") if distinct[-1] > limits[1] else len(distinct)
    return Winsorizing(distinct[start:stop], limits)
