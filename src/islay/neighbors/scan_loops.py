"""Every point against every query: float32 tile products rule points out, and the rest are measured in full."""

import numpy as np

from islay.neighbors.heap_loops import replace_top, sort_heap
from islay.runtime.jit import kernel

QUERIES, _POINTS = 384, 128


@kernel
def scan(
    queries: np.ndarray,
    lifted_queries: np.ndarray,
    exact: np.ndarray,
    lifted: np.ndarray,
    order: np.ndarray,
    unit: float,
    distances: np.ndarray,
    points: np.ndarray,
) -> None:
    """Fill each query's row of squared distances, which starts infinite.

    `lifted[i]` is (-2 x, |x|^2) for x = exact[order[i]] / unit, and a lifted query is (q / unit, 1).
    """
    count, columns = queries.shape
    buffer, limits, norms = np.empty(count * _POINTS, np.float32), np.empty(count, np.float32), np.empty(count)
    rounding = 6e-8 * (columns + 6)
    for q in range(count):
        norms[q], limits[q] = 0.0, np.inf
        for k in range(columns):
            norms[q] += (queries[q, k] / unit) ** 2
    for start in range(0, len(lifted), _POINTS):
        size = _POINTS if start + _POINTS < len(lifted) else len(lifted) - start
        tile = buffer[: count * size].reshape(count, size)
        np.dot(lifted_queries, lifted[start : start + size].T, tile)
        for q in range(count):
            limit, scores = limits[q], tile[q]
            beyond = np.int32(0)
            for i in range(size):
                beyond = np.int32(beyond + (scores[i] > limit))
            left = size - beyond
            i = 0
            while left:
                if not scores[i] > limit:  # also where float32 has overflowed to NaN
                    left -= 1
                    if not scores[i] > limits[q]:
                        point, distance = order[start + i], 0.0
                        for k in range(columns):
                            distance += (queries[q, k] - exact[point, k]) ** 2
                        if distance < distances[q, 0]:
                            replace_top(distances[q], points[q], distances.shape[1], distance, point)
                            # A nearer point lies within this reach of 0, which bounds its product's error.
                            farthest = distances[q, 0] / unit / unit
                            reach = 2 * np.sqrt(norms[q]) + np.sqrt(farthest)
                            limits[q] = (
                                farthest - norms[q] + rounding * reach * reach + 1e-30 if reach < 1e15 else np.inf
                            )
                i += 1
    for q in range(count):
        sort_heap(distances[q], points[q])
