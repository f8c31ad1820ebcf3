"""Order statistics of rows that each count some number of times, and the neighbourhoods that they define."""

import numpy as np

from islay.jit.decorators import ReadOnly, compiled, helper

_N_BUCKETS = 128
_RANK_TOLERANCE = 1e-9
_TIE_TOLERANCE = 1e-9  # relative, between squared distances
_UNBOUNDED = 1e200  # a squared radius that gives every row full weight; a model file holds no infinity


@helper
def _range_of(values: np.ndarray, n_values: int) -> tuple[float, float]:
    """Return the least and the greatest of the first `n_values`. Taking four at once shortens the chain of steps."""
    low = high = values[0]
    for quarter in range(n_values // 4):
        a, b, c, d = values[4 * quarter], values[4 * quarter + 1], values[4 * quarter + 2], values[4 * quarter + 3]
        low, high = min(low, min(min(a, b), min(c, d))), max(high, max(max(a, b), max(c, d)))
    for i in range(n_values // 4 * 4, n_values):
        low, high = min(low, values[i]), max(high, values[i])
    return low, high


@helper
def select(values: np.ndarray, counts: np.ndarray, n_values: int, rank: float) -> float:
    """Return the value of that rank, counted from 1, among the first `n_values`. Both arrays are overwritten.

    Each pass makes a histogram of the candidates, and keeps those of the bucket that holds the rank.
    """
    totals = np.empty(_N_BUCKETS + 1)
    while True:
        low, high = _range_of(values, n_values)
        scale = (_N_BUCKETS - 0.5) / (high - low)
        if not 0 < scale < np.inf:
            return low
        for bucket in range(_N_BUCKETS):
            totals[bucket] = 0.0
        for i in range(n_values):
            totals[np.uint32((values[i] - low) * scale)] += counts[i]
        chosen = 0
        while chosen < _N_BUCKETS - 1 and (totals[chosen] == 0 or totals[chosen] < rank - _RANK_TOLERANCE):
            rank -= totals[chosen]
            chosen += 1
        n_kept = 0
        for i in range(n_values):
            if np.uint32((values[i] - low) * scale) == chosen:
                values[n_kept], counts[n_kept] = values[i], counts[i]
                n_kept += 1
        if n_kept == 0 or n_kept == n_values:  # only a value that is not finite can lead here
            return high
        n_values = n_kept


@compiled
def select_in_place(values: np.ndarray, counts: np.ndarray, rank: float) -> float:
    """Return the value of that rank. Both arrays are overwritten."""
    return select(values, counts, len(values), rank)


@helper
def _fill_squared_distances(points: np.ndarray, centre: np.ndarray, distances: np.ndarray) -> None:
    for i in range(len(distances)):
        distances[i] = 0.0
    for axis in range(len(centre)):
        origin = centre[axis]
        for i in range(len(distances)):
            distances[i] += (points[axis, i] - origin) ** 2


@compiled
def find_squared_radii(points: ReadOnly, counts: ReadOnly, centres: ReadOnly, rank: float, radii: np.ndarray) -> None:
    """Write each centre's squared distance to its neighbour of that rank.

    A row at that distance has a weight of 0. So if no row is nearer, as ties can bring about, the radius reaches to the
    next row beyond.
    """
    n_samples = len(counts)
    distances, scratch = np.empty(n_samples), np.empty(n_samples)
    for index in range(len(centres)):
        _fill_squared_distances(points, centres[index], distances)
        for i in range(n_samples):
            scratch[i] = counts[i]
        nearest, _ = _range_of(distances, n_samples)
        radius = select(distances, scratch, n_samples, rank)
        if nearest >= radius * (1 - _TIE_TOLERANCE):
            _fill_squared_distances(points, centres[index], distances)
            beyond = _UNBOUNDED
            for i in range(n_samples):
                if distances[i] > radius * (1 + _TIE_TOLERANCE):
                    beyond = min(beyond, distances[i])
            radius = beyond
        radii[index] = radius
