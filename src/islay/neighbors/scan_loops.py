"""Every point against every query: float32 tile products rule points out, and the rest are measured in full."""

import numpy as np

from islay.neighbors.heap_loops import replace_top, sort_heap
from islay.runtime.jit import helper, kernel

TILE = 256


@helper
def _limit(farthest: float, norm: float, columns: int) -> np.float32:
    """The highest score that a point nearer than `farthest` can get from a query of this squared norm."""
    # Such a point lies within |q| + sqrt(farthest) of 0, which bounds the error of its product.
    reach = 8 * norm + 2 * farthest
    return np.float32(farthest - norm + 6e-8 * (columns + 6) * reach + 1e-30 if reach < 1e30 else np.inf)


@kernel
def lift(exact: np.ndarray, order: np.ndarray, unit: float, lifted: np.ndarray) -> None:
    """Row i becomes (-2 x, |x|^2) for x = exact[order[i]] / unit."""
    for i in range(len(order)):
        point, norm = exact[order[i]], 0.0
        for k in range(len(point)):
            value = point[k] / unit
            lifted[i, k] = -2 * value
            norm += value * value
        lifted[i, len(point)] = norm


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

    A lifted query is (q / unit, 1), so its product with a lifted point is their squared distance less |q|^2.
    """
    count, columns = queries.shape
    buffer, limits, norms = np.empty(count * TILE, np.float32), np.empty(count, np.float32), np.empty(count)
    flags = np.empty(TILE, np.uint8)
    words = flags.view(np.uint64)
    for q in range(count):
        norms[q], limits[q] = 0.0, np.inf
        for k in range(columns):
            norms[q] += (queries[q, k] / unit) ** 2
    for start in range(0, len(lifted), TILE):
        size = TILE if start + TILE < len(lifted) else len(lifted) - start
        tile = buffer[: count * size].reshape(count, size)
        np.dot(lifted_queries, lifted[start : start + size].T, tile)
        for q in range(count):
            limit, scores = limits[q], tile[q]
            for i in range(size):
                flags[i] = not scores[i] > limit  # also where float32 has overflowed to NaN
            for word in range((size + 7) // 8):
                if words[word]:
                    for i in range(8 * word, min(8 * word + 8, size)):
                        if not scores[i] > limit:
                            point, distance = order[start + i], 0.0
                            for k in range(columns):
                                distance += (queries[q, k] - exact[point, k]) ** 2
                            if distance < distances[q, 0]:
                                replace_top(distances[q], points[q], distances.shape[1], distance, point)
                                limit = _limit(distances[q, 0] / unit / unit, norms[q], columns)
            limits[q] = limit
    for q in range(count):
        sort_heap(distances[q], points[q])
