"""Exact nearest neighbours by comparing every query with every point, which suits data of many columns.

The comparisons are made on 16-bit integers, which the processor multiplies twice as fast as float32. A row is
*quantised* in three steps: it is scaled, projected onto the ball of radius `_RADIUS`, and rounded. Projecting onto a
convex set never lengthens a distance, and rounding moves a row of p columns by at most sqrt(p) / 2. So two quantised
rows are at most sqrt(p) farther apart than the scaled rows are.

For a quantised query q and point x, ``|q - x|^2 = |q|^2 - 2 (q . x - |x|^2 / 2)``. The term in brackets is the point's
score. All the scores together are a matrix product, which is exact in int32. A point is ruled out if its score shows
that it is farther than the query's farthest neighbour so far. The few other points have their distances computed from
the original rows in float64, and so the result is exact.
"""

import math
from typing import Any

import numpy as np

from islay.jit.bits import lowest_bit
from islay.jit.decorators import compiled, helper
from islay.jit.simd import CACHE_LINE_BYTES, SIMD_WIDTH, i32xN, load_i32xN, mask_above, multiply_add_pairs
from islay.neighbors.heap import replace_farthest, sort_heap

_VECTOR_SIZE = 2 * SIMD_WIDTH  # int32 values in a SIMD vector
_PANEL_SIZE = 2 * _VECTOR_SIZE  # points that are scored together

_RADIUS = 32_000.0  # Coordinates fit in int16, and scores, which are at least -1.5 times its square, in int32.
_LOWEST_SCORE, _HIGHEST_SCORE = -(2**31), 2**31 - 1
# The radius is a multiple of a high quantile of the points' norms, so that few points are projected, and yet a few
# outliers cannot make the rounding coarse.
_NORM_SAMPLE_SIZE = 100
_NORM_QUANTILE = 0.95
_RADIUS_OVER_QUANTILE = 4

_MIN_CHUNK_SIZE, _MAX_CHUNK_SIZE = 16, 256  # queries
_MAX_CHUNK_NANOSECONDS = 200_000_000  # Ctrl-C is noticed only between chunks


def brute_force_nanoseconds(n_points: int, n_features: int) -> float:
    """Estimate the time of one query. The constants were fitted to timings."""
    return n_points * (0.4 + n_features / 16) / SIMD_WIDTH


class BruteForce:
    """An exhaustive search of `points`, of shape (n_points, n_features)."""

    def __init__(self, points: np.ndarray) -> None:
        n_points, n_features = points.shape
        self._points = points
        # The points are visited in a random order. In a sorted table, each would be the nearest so far.
        self._order = np.random.default_rng(0).permutation(n_points)
        self._scale = _scale_for(points[self._order[:_NORM_SAMPLE_SIZE]])
        self._panels = _aligned_zeros((math.ceil(n_points / _PANEL_SIZE), 1 + math.ceil(n_features / 2), _PANEL_SIZE))
        _fill_panels(points, self._order, self._scale, self._panels)
        n_affordable = _MAX_CHUNK_NANOSECONDS / brute_force_nanoseconds(n_points, n_features)
        self.chunk_size = int(np.clip(n_affordable, _MIN_CHUNK_SIZE, _MAX_CHUNK_SIZE))

    def query(self, queries: np.ndarray, distances: np.ndarray, indices: np.ndarray) -> None:
        """Write each query's neighbours into its rows of `distances` (squared, and infinite at first) and `indices`."""
        quantised = np.zeros((4 * math.ceil(len(queries) / 4), self._panels.shape[1] - 1), np.int32)  # scored in fours
        _search(queries, quantised, self._points, self._panels, self._order, self._scale, distances, indices)


def _scale_for(sample: np.ndarray) -> float:
    """Return the factor that takes the rows to the units of `_RADIUS`. Any positive one gives exact results."""
    squared_norms = np.sort(np.einsum("ij,ij->i", sample, sample))
    quantile = squared_norms[int(_NORM_QUANTILE * len(sample))] or squared_norms[-1]
    return _RADIUS / (_RADIUS_OVER_QUANTILE * math.sqrt(quantile)) if 0 < quantile < np.inf else 1.0


def _aligned_zeros(shape: tuple[int, ...]) -> np.ndarray:
    """Return int32 zeros that start on a cache line, so that no SIMD load straddles two lines."""
    size = math.prod(shape)
    item_bytes = np.dtype(np.int32).itemsize
    buffer = np.zeros(size + CACHE_LINE_BYTES // item_bytes, np.int32)
    start = -buffer.ctypes.data % CACHE_LINE_BYTES // item_bytes
    return buffer[start : start + size].reshape(shape)


@helper
def _clipped(value: float) -> float:
    """Project onto the cube around the ball, so that no square overflows."""
    value = value if value < _RADIUS else _RADIUS
    return value if value > -_RADIUS else -_RADIUS


@helper
def _quantise(row: np.ndarray, scale: float, pairs: np.ndarray) -> int:
    """Write a quantised row into the int32 array `pairs`, two coordinates to an entry, and return its squared norm."""
    squared_norm = 0.0
    for j in range(len(row)):
        squared_norm += _clipped(scale * row[j]) ** 2
    shrinkage = _RADIUS / max(np.sqrt(squared_norm), _RADIUS)
    coordinates = pairs.view(np.int16)
    squared_norm = 0.0
    for j in range(len(row)):
        value = np.rint(shrinkage * _clipped(scale * row[j]))
        coordinates[j] = np.int32(value)
        squared_norm += value * value
    return int(squared_norm)


@compiled
def _fill_panels(points: np.ndarray, order: np.ndarray, scale: float, panels: np.ndarray) -> None:
    """Write ``-|x|^2 / 2``, and then the pairs of coordinates, of each quantised point x into a column of `panels`.

    `panels` has shape (n_panels, 1 + n_pairs, `_PANEL_SIZE`), so a row of a panel is two SIMD vectors.
    """
    pairs = np.zeros(panels.shape[1] - 1, np.int32)
    for i in range(len(order)):
        panel, place = i // _PANEL_SIZE, i % _PANEL_SIZE
        panels[panel, 0, place] = -(_quantise(points[order[i]], scale, pairs) // 2)  # which rounds the score up
        for j in range(len(pairs)):
            panels[panel, 1 + j, place] = pairs[j]


@helper
def _score_cutoff(farthest: float, squared_norm: int, n_features: int) -> np.int32:
    """Return a score that is exceeded by every point within the scaled distance `farthest` of a query.

    `squared_norm` is that of the quantised query. The added 1 covers the rounding errors of float64.
    """
    quantised_distance = farthest + np.sqrt(n_features) + 1
    cutoff = (squared_norm - quantised_distance**2) / 2 - 1
    return np.int32(cutoff if cutoff > _LOWEST_SCORE else _LOWEST_SCORE)


@helper
def _candidate_mask(a: Any, b: Any, cutoff: np.int32) -> np.uint64:
    """Return a bit for each score in a panel's two vectors that is above `cutoff`."""
    cutoffs = i32xN(cutoff)
    return mask_above(a, cutoffs) | mask_above(b, cutoffs) << np.uint64(_VECTOR_SIZE)


@helper
def _screen_panel(queries: np.ndarray, first: int, panels: np.ndarray, panel: int, cutoffs: np.ndarray) -> tuple:
    """Score one panel against the four quantised queries from `first`, and return each query's mask of candidates.

    The letters a and b are the panel's two vectors, and the digits are the queries. The eight sums stay in the
    processor's registers, and no score is ever written to memory.
    """
    q0, q1, q2, q3 = np.uint64(first), np.uint64(first + 1), np.uint64(first + 2), np.uint64(first + 3)
    offset = panel * panels.shape[1] * _PANEL_SIZE
    a0 = a1 = a2 = a3 = load_i32xN(panels, offset)
    b0 = b1 = b2 = b3 = load_i32xN(panels, offset + _VECTOR_SIZE)
    for j in range(np.uint64(queries.shape[1])):
        offset += _PANEL_SIZE
        a, b = load_i32xN(panels, offset), load_i32xN(panels, offset + _VECTOR_SIZE)
        pair = i32xN(queries[q0, j])
        a0, b0 = multiply_add_pairs(pair, a, a0), multiply_add_pairs(pair, b, b0)
        pair = i32xN(queries[q1, j])
        a1, b1 = multiply_add_pairs(pair, a, a1), multiply_add_pairs(pair, b, b1)
        pair = i32xN(queries[q2, j])
        a2, b2 = multiply_add_pairs(pair, a, a2), multiply_add_pairs(pair, b, b2)
        pair = i32xN(queries[q3, j])
        a3, b3 = multiply_add_pairs(pair, a, a3), multiply_add_pairs(pair, b, b3)
    return (
        _candidate_mask(a0, b0, cutoffs[q0]),
        _candidate_mask(a1, b1, cutoffs[q1]),
        _candidate_mask(a2, b2, cutoffs[q2]),
        _candidate_mask(a3, b3, cutoffs[q3]),
    )


@compiled
def _search(
    queries: np.ndarray,
    quantised: np.ndarray,
    points: np.ndarray,
    panels: np.ndarray,
    order: np.ndarray,
    scale: float,
    distances: np.ndarray,
    indices: np.ndarray,
) -> None:
    """Quantise the queries, screen every panel against each, and keep each query's nearest candidates.

    `distances` and `indices` have shape (n_queries, n_neighbors). A query's rows are a max-heap during the search, and
    are sorted at the end. Its cutoff starts below every score, and rises whenever its heap improves. The rows that pad
    `quantised` to a multiple of four have a cutoff above every score.
    """
    n_queries, n_features = queries.shape
    cutoffs = np.full(len(quantised), _HIGHEST_SCORE, np.int32)
    squared_norms = np.empty(n_queries, np.int64)
    for q in range(n_queries):
        cutoffs[q] = _LOWEST_SCORE
        squared_norms[q] = _quantise(queries[q], scale, quantised[q])
    for panel in range(len(panels)):
        n_in_panel = min(_PANEL_SIZE, len(order) - panel * _PANEL_SIZE)
        point_mask = (np.uint64(1) << np.uint64(n_in_panel)) - np.uint64(1)  # the last panel is padded
        for first in range(0, n_queries, 4):
            masks = _screen_panel(quantised, first, panels, panel, cutoffs)
            if not masks[0] | masks[1] | masks[2] | masks[3]:
                continue
            for q in range(first, min(first + 4, n_queries)):
                candidates = masks[q - first] & point_mask
                while candidates:
                    point = order[panel * _PANEL_SIZE + lowest_bit(candidates)]
                    candidates &= candidates - np.uint64(1)  # clears that bit
                    distance = 0.0
                    for j in range(n_features):
                        distance += (queries[q, j] - points[point, j]) ** 2
                    if distance < distances[q, 0]:
                        replace_farthest(distances[q], indices[q], distances.shape[1], distance, point)
                        cutoffs[q] = _score_cutoff(scale * np.sqrt(distances[q, 0]), squared_norms[q], n_features)
    for q in range(n_queries):
        sort_heap(distances[q], indices[q])
