"""The k-d tree at whose vertices the local regressions are fitted."""

from dataclasses import dataclass

import numpy as np

from islay.loess import tree_loops
from islay.records import Floats, Integers, are_indices, require
from islay.runtime.job import slices

_MARGIN = 0.005  # by which the box exceeds the rows' range on each side, as a fraction of that range
_N_EDGE_ENDS = 8  # the further vertices that blending reads in two dimensions
_BLOCK_MULTIPLIERS = 100_000


@dataclass(frozen=True)
class CellTree:
    """The cells, as `tree_loops` lays them out. `corners` has the indices of each leaf's `vertices`."""

    axes: Integers
    cuts: Floats
    children: Integers
    corners: Integers  # (n_cells, 2 ** n_dims)
    vertices: Floats  # (n_vertices, n_dims), in lexical order

    def check(self, n_dims: int) -> None:
        n_cells = self.cuts.size
        require(n_cells and self.axes.shape == self.cuts.shape == self.children.shape == (n_cells,), "tree")
        require(self.corners.shape == (n_cells, 2**n_dims) and self.vertices.shape[1:] == (n_dims,), "tree")
        require(are_indices(self.axes, n_dims) and are_indices(self.corners.ravel(), len(self.vertices)), "tree")
        comes_later = (self.children > np.arange(n_cells)) & (self.children < n_cells - 1)
        require((comes_later | (self.children == 0)).all(), "tree")

    def contains(self, queries: np.ndarray) -> np.ndarray:
        """Return whether each query is within the box."""
        numbers = queries[: self.vertices.shape[1]]
        return np.all((numbers >= self.vertices[0, :, None]) & (numbers <= self.vertices[-1, :, None]), axis=0)

    @property
    def _n_sources(self) -> int:
        return self.corners.shape[1] + _N_EDGE_ENDS * (self.vertices.shape[1] == 2)

    def blocks(self, queries: np.ndarray) -> list[slice]:
        """Cut the queries into blocks whose multipliers stay in the processor's cache."""
        return slices(queries.shape[1], _BLOCK_MULTIPLIERS // (self._n_sources * (1 + len(queries))))

    def interpolation(self, queries: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the vertices from which each query is interpolated, and the multipliers of their coefficients.

        The shapes are (n_queries, n_sources) and (n_queries, n_sources, 1 + n_predictors).
        """
        sources = np.empty((queries.shape[1], self._n_sources), np.int64)
        multipliers = np.empty((*sources.shape, 1 + len(queries)))
        cells = self.axes, self.cuts, self.children, self.corners, self.vertices
        tree_loops.fill_interpolation(np.ascontiguousarray(queries), *cells, sources, multipliers)
        return sources, multipliers


def grow_tree(points: np.ndarray, n_dims: int, counts: np.ndarray, max_leaf_size: float) -> tuple[CellTree, np.ndarray]:
    """Return the tree, and the rows' indices in the order of its leaves."""
    # Each cut either parts two rows or ends the cutting of some equal ones.
    max_cells = 4 * len(counts) + 1
    bounds, cuts = np.empty((max_cells, 2, n_dims)), np.zeros(max_cells)
    axes, children, order = np.zeros(max_cells, np.int64), np.zeros(max_cells, np.int64), np.arange(len(counts))
    low, high = points[:n_dims].min(axis=1), points[:n_dims].max(axis=1)
    margin = _MARGIN * np.where(high > low, high - low, 1)
    bounds[0] = low - margin, high + margin
    n_cells = tree_loops.grow(points, counts, float(max_leaf_size), bounds, axes, cuts, children, order)

    leaves = np.flatnonzero(children[:n_cells] == 0)
    ends = np.arange(2**n_dims)[:, None] >> np.arange(n_dims) & 1
    vertices, indices = _distinct_rows(bounds[leaves[:, None, None], ends, np.arange(n_dims)].reshape(-1, n_dims))
    corners = np.zeros((n_cells, 2**n_dims), np.int64)
    corners[leaves] = indices.reshape(len(leaves), -1)
    return CellTree(axes[:n_cells].copy(), cuts[:n_cells].copy(), children[:n_cells].copy(), corners, vertices), order


def _distinct_rows(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Do as NumPy's `unique` with `axis=0` and `return_inverse`, which would take a third of a small fit."""
    order = np.lexsort(rows.T[::-1])
    ordered = rows[order]
    is_new = np.append(True, (ordered[1:] != ordered[:-1]).any(axis=1))
    indices = np.empty(len(rows), np.int64)
    indices[order] = is_new.cumsum() - 1
    return ordered[is_new], indices
