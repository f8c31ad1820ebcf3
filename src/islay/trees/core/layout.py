"""Fitted trees as flat arrays, in memory and in a model file.

All the trees of a model share one array of nodes. Each node is two 64-bit words, which `node_loops` describes in full:

- The first is a numeric split's threshold as a key, the start of a factor's set of levels, or a leaf's value.
- The low half of the second is the offset to the left child, which the right child follows. Its high half is the
  *test*, 8 * (column + 1) + flags. Both halves are 0 in a leaf.

Compiled code follows these offsets without checking them, so `Trees.check` must refuse any file that could lead it out
of bounds or round a cycle.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from islay.design.design import Design
from islay.design.terms.variables import Variable
from islay.records import Floats, Integers, Packable, are_indices, require, stored
from islay.runtime.job import slices
from islay.trees.core.appending import AppendableArray
from islay.trees.core.node_loops import ANY_SET, BIT_SET, LISTED_SET, MIN_LISTED_LEVELS, SIGN_BIT
from islay.trees.predict.level_wise import MAX_MEAN_NODES, LevelWiseTrees
from islay.trees.predict.row_wise_loops import MAX_UNCHECKED_DEPTH

_INT32_LIMIT = 1 << 31
_MAX_PROPORTION = 1.001  # allows for rounding
_NODES_PER_BLOCK = 1_000_000


def level_counts(design: Design) -> np.ndarray:
    """Return each column's number of levels, or 0 if it is split as a number.

    The codes of a factor are split as a number if it is ordered, or if it has only two levels.
    """
    if design.encoding is None:
        return np.zeros(design.width, np.int64)
    counts = np.array([len(levels) if levels and len(levels) > 2 else 0 for levels in design.column_levels()])
    return np.where(ordered_columns(design), 0, counts)


def ordered_columns(design: Design) -> np.ndarray:
    """Return whether each column holds the codes of an ordered factor."""
    return columns_where(design, lambda variable: variable.is_ordered)


def columns_where(design: Design, holds: Callable[[Variable], bool]) -> np.ndarray:
    """Return whether each column is made from a variable of which something holds."""
    if (encoding := design.encoding) is None:
        return np.zeros(design.width, bool)
    by_term = [any(holds(encoding.variables[index]) for index in term.variables) for term in encoding.terms]
    return np.repeat(by_term, encoding.term_widths)


@dataclass(frozen=True)
class PackedTrees:
    """`Trees` as a model file holds them. The parts of a node lie apart, so that each is stored in few bytes."""

    roots: Integers
    tests: Integers  # for each node
    child_offsets: Integers = stored("steps")  # for each split
    first_words: Integers = stored("words")  # for each split
    leaf_values: Floats | Integers = stored("values")  # for each leaf
    sets: Integers = stored()
    leaf_proportions: Floats = stored("shares")
    n_levels: Integers = stored("levels")

    def unpacked(self) -> "Trees":
        n_nodes = len(self.tests)
        is_split = self.tests != 0
        require(are_indices(self.tests, _INT32_LIMIT) and are_indices(self.child_offsets - 1, n_nodes), "list of nodes")
        require(self.child_offsets.shape == self.first_words.shape == (is_split.sum(),), "list of splits")
        require(self.leaf_values.shape == (n_nodes - len(self.child_offsets),), "list of leaves")
        nodes = np.zeros((n_nodes, 2), np.int64)
        nodes[is_split, 0] = self.first_words
        nodes[is_split, 1] = self.child_offsets | (self.tests[is_split] << 32)
        nodes.view(np.float64)[~is_split, 0] = self.leaf_values
        return Trees(nodes, self.roots, self.sets, self.leaf_proportions, self.n_levels)


@dataclass(frozen=True)
class Trees(Packable):
    """One tree or many.

    Attributes
    ----------
    nodes : ndarray of shape (n_nodes, 2)
        Each tree's nodes lie together, and children come after their parent.
    roots : ndarray of shape (n_trees,)
        The index of each tree's first node.
    sets : ndarray
        The sets of levels of all splits on factors, end to end.
    leaf_proportions : ndarray of shape (n_entries, 2)
        Only forests of three classes or more use this. The value of a pure leaf is then its class, and the value of a
        mixed leaf is -1 - r, where r is its first row here. It has a row (class, proportion) for each of its classes.
        The last of them has -1 - class in place of the class.
    n_levels : ndarray of shape (n_features,)
        The number of each factor's levels, and 0 for a column that is split as a number.
    """

    nodes: np.ndarray
    roots: np.ndarray
    sets: np.ndarray
    leaf_proportions: np.ndarray
    n_levels: np.ndarray

    packed_type = PackedTrees

    def __len__(self) -> int:
        return len(self.roots)

    @property
    def child_offsets(self) -> np.ndarray:
        """A writable view of each node's offset to its left child, which is 0 in a leaf."""
        return self.nodes.view(np.uint32)[:, 2]

    @property
    def tests(self) -> np.ndarray:
        """A writable view of each node's test, which is 0 in a leaf."""
        return self.nodes.view(np.uint32)[:, 3]

    @property
    def values(self) -> np.ndarray:
        """A writable view of each node's value, which has a meaning only in a leaf."""
        return self.nodes.view(np.float64)[:, 0]

    @property
    def split_columns(self) -> np.ndarray:
        """The column that each node splits, or -1 in a leaf."""
        return (self.tests >> 3).astype(np.int32) - 1

    @property
    def thresholds(self) -> np.ndarray:
        """The s of each node's x < s, which has a meaning only in a numeric split. This inverts `sort_key`."""
        keys = self.nodes[:, 0] + 1
        return np.where(keys < 0, keys ^ SIGN_BIT, -keys).view(np.float64)

    @cached_property
    def left_children(self) -> np.ndarray:
        """Each node's left child, which its right child follows, or 0 for a leaf."""
        offsets = self.child_offsets
        return (np.arange(len(offsets)) + offsets) * (offsets > 0)

    @cached_property
    def parents(self) -> np.ndarray:
        """Each node's parent, or -1 for a root."""
        splits = np.flatnonzero(self.left_children)
        parents = np.full(len(self.left_children), -1)
        parents[self.left_children[splits]] = parents[self.left_children[splits] + 1] = splits
        return parents

    @property
    def mean_leaves(self) -> float:
        return (len(self.nodes) / len(self) + 1) / 2

    @cached_property
    def factors(self) -> np.ndarray:
        """The indices of the columns that are split by sets of levels."""
        return np.flatnonzero(self.n_levels)

    @cached_property
    def depths(self) -> np.ndarray:
        """Each tree's depth, capped at the steps that row-wise prediction takes before it first looks for leaves."""
        depths = np.zeros(len(self), np.int64)
        nodes, trees = self.roots, np.arange(len(self))  # the nodes at one depth, and the tree of each
        for depth in range(1, MAX_UNCHECKED_DEPTH + 1):
            offsets = self.child_offsets[nodes]
            left_children, trees = (nodes + offsets)[offsets > 0], trees[offsets > 0]
            depths[trees] = depth
            nodes, trees = np.concatenate([left_children, left_children + 1]), np.concatenate([trees, trees])
        return depths

    @cached_property
    def sweep(self) -> LevelWiseTrees | None:
        """The trees restated for level-wise prediction, or None if they are too large to gain from it."""
        if len(self.nodes) > MAX_MEAN_NODES * len(self):
            return None
        return LevelWiseTrees.of(self.roots, self.tests, self.thresholds, self.n_levels)

    @cached_property
    def narrowed(self) -> "tuple[Trees, np.ndarray] | None":
        """The same trees for rows of only the columns that they split, and the indices of those columns.

        Sparse rows are made dense for prediction, and this spares the other columns. It is None if most are split.
        """
        is_tested = np.zeros(len(self.n_levels) + 1, bool)  # by column + 1, as in a test
        is_tested[self.tests >> 3] = True
        is_tested[:2] = True  # leaves keep their 0, and one column remains even if there is no split
        columns = np.flatnonzero(is_tested[1:])
        if 2 * len(columns) > len(self.n_levels):
            return None
        trees = Trees(self.nodes.copy(), self.roots, self.sets, self.leaf_proportions, self.n_levels[columns])
        trees.tests[:] = 8 * (np.cumsum(is_tested) - 1)[self.tests >> 3] + (self.tests & 7)
        return trees, columns

    @cached_property
    def sets_missing_apart(self) -> np.ndarray:
        """For each column, whether some split shows that the training rows had missing values in it.

        Such a split has an infinite threshold, which parts them from all numbers, or has their key in its set.
        """
        found = np.zeros(len(self.n_levels), bool)
        for block in slices(len(self.nodes), _NODES_PER_BLOCK):
            part = replace(self, nodes=self.nodes[block])
            kinds, starts = part.tests & ANY_SET, part.nodes[:, 0]
            is_apart = (part.tests > 0) & (kinds == 0) & np.isinf(part.thresholds)
            is_apart[kinds == BIT_SET] = self.sets[starts[kinds == BIT_SET]] & 1
            listed = np.flatnonzero(kinds == LISTED_SET)
            listed = listed[self.sets[starts[listed]] > 0]
            is_apart[listed] = self.sets[starts[listed] + 1] == 0  # the keys ascend, so 0 would come first
            found[part.split_columns[is_apart]] = True
        return found

    def first(self, n_trees: int) -> "Trees":
        nodes = self.nodes[: self.roots[n_trees]] if n_trees < len(self) else self.nodes
        return Trees(nodes, self.roots[:n_trees], self.sets, self.leaf_proportions, self.n_levels)

    def single(self, index: int) -> "Trees":
        """Return one tree, without a copy of its nodes."""
        stop = self.roots[index + 1] if index + 1 < len(self) else len(self.nodes)
        return replace(self, nodes=self.nodes[self.roots[index] : stop], roots=np.zeros(1, np.int64))

    def reordered(self, order: np.ndarray) -> "Trees":
        """Return the trees at those indices."""
        sizes = np.diff(self.roots, append=len(self.nodes))[order]
        roots = np.cumsum(sizes) - sizes
        nodes = self.nodes[np.repeat(self.roots[order] - roots, sizes) + np.arange(sizes.sum())]
        return replace(self, nodes=nodes, roots=roots)

    def packed(self) -> PackedTrees:
        is_split = self.child_offsets > 0
        leaf_values = self.values[~is_split]
        if np.abs(leaf_values).max() < _INT32_LIMIT and (leaf_values == np.rint(leaf_values)).all():
            leaf_values = leaf_values.astype(np.int32)
        return PackedTrees(
            roots=self.roots,
            tests=self.tests,
            child_offsets=self.child_offsets[is_split],
            first_words=self.nodes[is_split, 0],
            leaf_values=leaf_values,
            sets=self.sets,
            leaf_proportions=self.leaf_proportions,
            n_levels=self.n_levels,
        )

    def check(self, n_levels: np.ndarray, n_leaf_classes: int = 0) -> None:
        """Refuse trees that are not well formed. `n_leaf_classes` is the number of classes, if leaves hold classes."""
        require(np.array_equal(self.n_levels, n_levels), "list of levels")
        splits = np.flatnonzero(self.child_offsets)
        self._check_children(splits)
        columns = self.split_columns[splits]
        require(are_indices(columns, len(n_levels)), "list of split columns")
        self._check_sets(self.tests[splits] & ANY_SET, self.n_levels[columns], self.nodes[splits, 0])
        require(self.leaf_proportions.ndim == 2 and self.leaf_proportions.shape[1] == 2, "list of class proportions")
        if n_leaf_classes > 2:
            self._check_classes(n_leaf_classes)

    def _check_children(self, splits: np.ndarray) -> None:
        """Children follow their parent within its tree, and each node but a root has exactly one parent."""
        roots, n_nodes = self.roots, len(self.nodes)
        require(are_indices(roots, n_nodes) and len(roots) and (np.diff(roots) > 0).all(), "list of trees")
        left_children = splits + self.child_offsets[splits]
        tree_ends = np.repeat([*roots[1:], n_nodes], np.diff(np.searchsorted(splits, [*roots, n_nodes])))
        require(roots[0] == 0 and (left_children + 1 < tree_ends).all(), "list of children")
        is_reached = np.zeros(n_nodes, bool)
        is_reached[roots] = is_reached[left_children] = is_reached[left_children + 1] = True
        require(is_reached.all() and len(roots) + 2 * len(splits) == n_nodes, "list of children")

    def _check_sets(self, set_flags: np.ndarray, n_levels: np.ndarray, first_words: np.ndarray) -> None:
        """Each split has the kind of set that its column calls for, and the set ends within `sets`."""
        expected_flags = np.where(n_levels >= MIN_LISTED_LEVELS, LISTED_SET, BIT_SET) * (n_levels > 0)
        require(self.sets.ndim == 1 and len(self.sets) and (set_flags == expected_flags).all(), "sets of levels")
        starts, n_levels = first_words[set_flags > 0], n_levels[set_flags > 0]
        require(are_indices(starts, len(self.sets)), "sets of levels")
        n_further_words = np.where(n_levels >= MIN_LISTED_LEVELS, self.sets[starts], n_levels >> 6)
        require(((n_further_words >= 0) & (n_further_words < len(self.sets) - starts)).all(), "sets of levels")

    def _check_classes(self, n_classes: int) -> None:
        """Each leaf holds a class or points into `leaf_proportions`, whose last row ends a leaf."""
        values = self.values[self.child_offsets == 0]
        labels, proportions = self.leaf_proportions.T
        part = "list of class proportions"
        require(((values >= -len(labels)) & (values < n_classes) & (values % 1 == 0)).all(), "list of leaves")
        require(((labels >= -n_classes) & (labels < n_classes) & (labels % 1 == 0)).all(), part)
        require((labels[-1:] < 0).all() and ((proportions >= 0) & (proportions < _MAX_PROPORTION)).all(), part)


class TreeCollector:
    """Joins batches of trees as they are grown, so that a large forest is never in memory twice."""

    def __init__(self, n_levels: np.ndarray) -> None:
        self._n_levels = n_levels
        self._roots: list[np.ndarray] = []
        self._nodes = AppendableArray(np.int64, (2,))
        self._leaf_proportions = AppendableArray(np.float64, (2,))
        self._sets = AppendableArray(np.int64)
        self._sets.append(np.zeros(1, np.int64))  # `Trees.check` requires that the sets are never empty

    def add(self, batch: Trees) -> Self:
        """Append a batch. Its nodes are changed to point into the joined arrays, so it cannot be used afterwards."""
        if len(batch.sets):
            batch.nodes[(batch.tests & ANY_SET) > 0, 0] += len(self._sets)
        if len(batch.leaf_proportions):
            is_mixed_leaf = (batch.child_offsets == 0) & (batch.nodes[:, 0] < 0)
            batch.values[is_mixed_leaf] -= len(self._leaf_proportions)
        first_node = len(self._nodes)
        self._nodes.append(batch.nodes)
        self._roots.append(batch.roots + first_node)
        self._sets.append(batch.sets)
        self._leaf_proportions.append(batch.leaf_proportions)
        return self

    def trees(self) -> Trees:
        """Return all the trees, without a copy. While they exist, `add` raises `BufferError`."""
        roots = np.concatenate(self._roots)
        return Trees(self._nodes.view(), roots, self._sets.view(), self._leaf_proportions.view(), self._n_levels)
