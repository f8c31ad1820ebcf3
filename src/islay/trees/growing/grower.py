"""Growing trees on a binned sample: the Python side, which allocates the arrays and drives `grow_loops.grow`."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np

from islay.jit.pointers import UIntBuffer
from islay.runtime.job import Job
from islay.trees.core.binning import BinnedColumns, bin_columns
from islay.trees.core.gain_loops import TIE_TOLERANCE
from islay.trees.core.layout import Trees
from islay.trees.core.sample import TrainingSample
from islay.trees.core.sparse_bins import SparseBinsByColumn, sparse_bins_by_column
from islay.trees.growing import grow_loops
from islay.trees.growing.workspace import (
    N_NODES,
    N_PROPORTIONS,
    N_SET_WORDS,
    STATE_SIZE,
    BinMatrix,
    GrowerWorkspace,
    SplitRules,
    TreeBatch,
    new_workspace,
)

_UNLIMITED_DEPTH = 1 << 40
_INITIAL_ROOM = 4096  # for sets of levels and for mixed leaves, whose sizes are not known in advance


@dataclass(frozen=True)
class TreeSizeLimits:
    """When a node stays a leaf. Weights count repeated rows, so a node's size is its weight."""

    min_split_weight: float
    min_leaf_weight: float
    max_depth: int | None = None


@dataclass(frozen=True)
class TreeGrower:
    """Grows any number of trees on one table, each under its own row weights. Several threads may use it at once.

    `y` holds the responses, or the indices of `n_classes` classes. A forest gives `max_features`, the number of columns
    to draw at each split. With None, every threshold of every column is tried, as a single tree requires. With
    `uses_entropy`, the impurity of classes is their entropy and not the Gini index.
    """

    binned: BinnedColumns
    sparse_bins: SparseBinsByColumn
    y: np.ndarray
    n_classes: int
    limits: TreeSizeLimits
    max_features: int | None
    uses_entropy: bool
    _idle_workspaces: list[GrowerWorkspace] = field(default_factory=list)

    @classmethod
    def of(
        cls,
        sample: TrainingSample,
        limits: TreeSizeLimits,
        job: Job,
        max_features: int | None = None,
        uses_entropy: bool = False,
    ) -> Self:
        binned = bin_columns(sample.X, sample.n_levels, job)
        sparse_bins = sparse_bins_by_column(binned, job)
        return cls(binned, sparse_bins, sample.y, sample.n_classes, limits, max_features, uses_entropy)

    def grow(self, weights: np.ndarray, seeds: np.ndarray, job: Job) -> tuple[Trees, np.ndarray]:
        """Grow a tree for each seed and each row of `weights`, which has the shape (n_trees, n_samples).

        Return the trees, and each column's decrease in impurity added up over them.
        """
        edges = self.binned.bin_edges
        n_features, n_samples = self.binned.bin_indices.shape
        matrix = BinMatrix(UIntBuffer.of(self.binned.bin_indices), n_features, n_samples, self.sparse_bins)
        rules = self._rules(n_features)
        reserve = max(int(edges.n_levels.max()) + 2, 2 * self.n_classes)  # the most that one node can write
        state = np.zeros(STATE_SIZE, np.int64)
        batch = TreeBatch(
            weights=weights,
            seeds=seeds,
            state=state,
            roots=np.empty(len(seeds), np.int64),
            nodes=np.empty((2 * weights.size, 2), np.int64),  # a tree of n rows has under 2 n nodes
            sets=np.empty(reserve + _INITIAL_ROOM, np.int64),
            leaf_proportions=np.empty((reserve + _INITIAL_ROOM, 2)),
            impurity_decrease=np.zeros(n_features),
        )
        try:
            workspace = self._idle_workspaces.pop()  # atomic, so no lock is needed
        except IndexError:
            workspace = new_workspace(self.binned, self.n_classes)
        while not grow_loops.grow(self.y, matrix, edges, rules, batch, workspace, reserve):
            job.report()
            batch = batch._replace(
                sets=_with_room(batch.sets, state[N_SET_WORDS] + reserve),
                leaf_proportions=_with_room(batch.leaf_proportions, state[N_PROPORTIONS] + reserve),
            )
        self._idle_workspaces.append(workspace)
        trees = Trees(
            nodes=batch.nodes[: state[N_NODES]],
            roots=batch.roots,
            sets=batch.sets[: state[N_SET_WORDS]],
            leaf_proportions=batch.leaf_proportions[: state[N_PROPORTIONS]],
            n_levels=edges.n_levels,
        )
        return trees, batch.impurity_decrease

    def _rules(self, n_features: int) -> SplitRules:
        """The limits are lowered a little, so that a weight that misses one only by rounding still passes."""
        min_leaf_weight = self.limits.min_leaf_weight * (1 - TIE_TOLERANCE)
        return SplitRules(
            n_classes=self.n_classes,
            max_features=self.max_features or n_features,
            min_split_weight=max(self.limits.min_split_weight * (1 - TIE_TOLERANCE), 2 * min_leaf_weight),
            min_leaf_weight=min_leaf_weight,
            max_depth=self.limits.max_depth or _UNLIMITED_DEPTH,
            is_exact=self.max_features is None,
            uses_entropy=self.uses_entropy,
        )


def _with_room(array: np.ndarray, length: int) -> np.ndarray:
    """Return the array, doubled if it is shorter than `length`."""
    return array if len(array) >= length else np.concatenate([array, np.empty_like(array)])
