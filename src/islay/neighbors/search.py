"""The choice among the searches for nearest neighbours. All are exact, so the choice affects only the time."""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from islay.data.columns import Matrix
from islay.design.rows import systematic_sample
from islay.errors import DataError
from islay.neighbors.brute_force import BruteForce, brute_force_nanoseconds
from islay.neighbors.kd_tree import MAX_LOW_DIMENSION, KDTree
from islay.neighbors.sparse_search import SparseSearch

_MAX_TREE_FEATURES = 40
_MIN_QUERIES_TO_REPAY_A_TREE = 1000
_N_TRIAL_QUERIES = 24
_BRUTE_FORCE_NANOSECONDS_PER_NEIGHBOR = 600  # for the candidates that pass the screening

NeighborSearch = KDTree | BruteForce | SparseSearch


class Neighbors(NamedTuple):
    """Each query's nearest points, nearest first. Both arrays have shape (n_queries, n_neighbors)."""

    squared_distances: np.ndarray
    indices: np.ndarray

    @classmethod
    def empty(cls, n_queries: int, n_neighbors: int) -> "Neighbors":
        return cls(np.full((n_queries, n_neighbors), np.inf), np.zeros((n_queries, n_neighbors), np.int64))


def find_neighbors(search: NeighborSearch, queries: Matrix, n_neighbors: int) -> Neighbors:
    neighbors = Neighbors.empty(queries.shape[0], n_neighbors)
    search.query(queries if sparse.issparse(queries) else np.ascontiguousarray(queries), *neighbors)
    if np.isinf(neighbors.squared_distances[:, -1]).any():
        raise DataError("Some values are too large to measure distances with. Check their units.")
    return neighbors


class NeighborIndex:
    """A set of points with the searches over them, each built when it is first needed."""

    def __init__(self, points: Matrix) -> None:
        self.points = points

    @cached_property
    def _tree(self) -> KDTree:
        return KDTree(self.points)

    @cached_property
    def _brute_force(self) -> BruteForce:
        return BruteForce(self.points)

    @cached_property
    def _sparse_search(self) -> SparseSearch:
        return SparseSearch(self.points)

    def choose_search(
        self, n_queries: int, read_queries: Callable[[np.ndarray], Matrix], n_neighbors: int
    ) -> NeighborSearch:
        """Return the search that should be quicker. `read_queries` returns the queries that have the given indices.

        With a moderate number of columns, a tree prunes well only if the data have few intrinsic dimensions. So it is
        tried on some queries. The distances that it computes are counted, not timed, so that the choice is repeatable.
        """
        n_points, n_features = self.points.shape
        if sparse.issparse(self.points):
            return self._sparse_search
        if n_features <= MAX_LOW_DIMENSION:
            return self._tree
        if n_features > _MAX_TREE_FEATURES or n_queries < _MIN_QUERIES_TO_REPAY_A_TREE:
            return self._brute_force
        trial = np.ascontiguousarray(read_queries(systematic_sample(n_queries, _N_TRIAL_QUERIES)))
        n_distances = self._tree.query(trial, *Neighbors.empty(len(trial), min(n_neighbors, n_points))) / len(trial)
        tree_time = n_distances * (1.5 + n_features / 3)  # nanoseconds for a query, with constants fitted to timings
        screening_time = brute_force_nanoseconds(n_points, n_features)
        if tree_time < screening_time + _BRUTE_FORCE_NANOSECONDS_PER_NEIGHBOR * n_neighbors:
            return self._tree
        return self._brute_force
