"""Exact nearest neighbours among sparse points, such as those with the dummies of a factor of many levels.

A query's inner products with all the points need only the columns in which it has a non-zero. They give the scores
``|x|^2 - 2 q . x = |q - x|^2 - |q|^2``. As in `brute_force`, that identity cancels digits, so the scores only screen
the points, and the few that pass have their distances computed directly.
"""

import numpy as np

from islay.data.columns import Matrix
from islay.jit.compressed import CompressedMatrix, compressed_arrays, inner_products
from islay.jit.decorators import compiled, helper
from islay.neighbors.heap import replace_farthest, sort_heap

# Dense rows are searched in float32 and in registers, so they are quicker unless they are this much wider.
MIN_COLUMNS_PER_NONZERO = 30

_MIN_CHUNK_SIZE, _MAX_CHUNK_SIZE = 16, 2048  # queries
_MAX_CHUNK_PAIRS = 50_000_000  # of a query and a point, since Ctrl-C is noticed only between chunks
_MAX_CHUNK_VALUES = 1 << 23  # were it dense, as it is at first if a query has a factor's average level
_ROUNDOFF = 1.2e-16  # just above 2^-53


class SparseSearch:
    """An exhaustive search of `points`, a CSR matrix of shape (n_points, n_features)."""

    def __init__(self, points: Matrix) -> None:
        n_points, self._n_features = points.shape
        # The points are visited in a random order. In a sorted table, each would be the nearest so far.
        self._order = np.random.default_rng(0).permutation(n_points)
        shuffled = points[self._order]
        self._csr, self._csc = compressed_arrays(shuffled), compressed_arrays(shuffled.tocsc())
        with np.errstate(over="ignore"):
            self._squared_norms = shuffled.power(2).sum(axis=1)
        n_affordable = min(_MAX_CHUNK_PAIRS / n_points, _MAX_CHUNK_VALUES / self._n_features)
        self.chunk_size = int(np.clip(n_affordable, _MIN_CHUNK_SIZE, _MAX_CHUNK_SIZE))

    def query(self, queries: Matrix, distances: np.ndarray, indices: np.ndarray) -> None:
        """Write each query's neighbours into its rows of `distances` (squared, and infinite at first) and `indices`."""
        roundoff = _ROUNDOFF * (self._n_features + 6)
        _search(self._squared_norms, self._csr, self._csc, compressed_arrays(queries), roundoff, distances, indices)
        indices[:] = self._order[indices]


@helper
def _squared_distance(queries: CompressedMatrix, query: int, points: CompressedMatrix, point: int) -> float:
    """Return the squared distance between two rows, by merging their sorted entries."""
    query_values, query_columns, query_starts = queries
    point_values, point_columns, point_starts = points
    i, i_stop = np.int64(query_starts[query]), np.int64(query_starts[query + 1])
    j, j_stop = np.int64(point_starts[point]), np.int64(point_starts[point + 1])
    distance = 0.0
    while i < i_stop or j < j_stop:
        is_in_query = j == j_stop or (i < i_stop and query_columns[i] <= point_columns[j])
        is_in_point = i == i_stop or (j < j_stop and point_columns[j] <= query_columns[i])
        distance += ((query_values[i] if is_in_query else 0.0) - (point_values[j] if is_in_point else 0.0)) ** 2
        i += is_in_query
        j += is_in_point
    return distance


@compiled
def _search(
    squared_norms: np.ndarray,
    points_csr: CompressedMatrix,
    points_csc: CompressedMatrix,
    queries: CompressedMatrix,
    roundoff: float,
    distances: np.ndarray,
    indices: np.ndarray,
) -> None:
    """Screen every point against each query in turn, and keep the nearest candidates in its max-heap.

    The cutoff allows for rounding as that of `brute_force` does. A score or cutoff that overflows rules nothing out.
    """
    query_values, _, query_starts = queries
    products = np.empty(len(squared_norms))
    for q in range(len(distances)):
        squared_norm = 0.0
        for entry in range(query_starts[q], query_starts[q + 1]):
            squared_norm += query_values[entry] ** 2
        inner_products(points_csc, queries, q, products)
        cutoff = np.inf
        for point in range(len(products)):
            if squared_norms[point] - 2 * products[point] > cutoff:
                continue
            distance = _squared_distance(queries, q, points_csr, point)
            if distance < distances[q, 0]:
                replace_farthest(distances[q], indices[q], distances.shape[1], distance, point)
                magnitude = 8 * squared_norm + 2 * distances[q, 0]
                cutoff = distances[q, 0] - squared_norm + roundoff * magnitude
        sort_heap(distances[q], indices[q])
