"""One classification or regression tree (section 8.1), with the statistics of each node.

A forest keeps only its leaves' values. A single tree keeps every node's weight, mean and sum of squares, since pruning
can make any node a leaf. It also keeps the alpha at which cost-complexity pruning removes each split, so that it can be
pruned at any alpha without the data.

See Breiman, Friedman, Olshen and Stone (1984), Classification and Regression Trees.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import entr

from islay.design.design import Design
from islay.design.rows import QueryRows
from islay.records import Floats, require, stored
from islay.runtime.job import Job
from islay.trees.cart import prune_loops
from islay.trees.cart.best_first import best_first_splits
from islay.trees.core.gain_loops import TIE_TOLERANCE
from islay.trees.core.layout import TreeCollector, Trees
from islay.trees.core.sample import TrainingSample
from islay.trees.core.votes import class_probabilities
from islay.trees.growing.grower import TreeGrower, TreeSizeLimits
from islay.trees.predict.blocks import PredictionBlock, concatenate_blocks, map_prediction_blocks

_ROOT_PRIORITY = 1e-7  # so small that the root's proportions count only where the parent's are tied too


@dataclass(frozen=True)
class CartTree:
    """A tree whose root is node 0, and in which children come after their parent.

    Attributes
    ----------
    trees : Trees
        The splits. Each leaf's value is its own index, so that prediction finds each row's leaf.
    unit : float
        What the response was divided by. Means are in this unit, and sums of squares and alphas in its square.
    weights : ndarray of shape (n_nodes,)
        The total weight of each node's training rows.
    means : ndarray of shape (n_nodes, n_classes) or (n_nodes, 1)
        The classes' proportions, or the mean response.
    sums_of_squares : ndarray of shape (n_nodes,)
        The weighted sum of squares about the means. With classes, that is the Gini index times the weight.
    alphas : ndarray of shape (n_nodes,)
        The smallest alpha at which each split is pruned, and 0 for a leaf. It is never above the parent's.
    uses_entropy : bool
        Whether the splits were chosen by the classes' entropy, and not by the sum of squares.
    """

    trees: Trees
    unit: float
    weights: Floats
    means: Floats
    sums_of_squares: Floats = stored("squares")
    alphas: Floats = stored()
    uses_entropy: bool = stored(default=False)

    def check(self, design: Design, n_levels: np.ndarray) -> None:
        self.trees.check(n_levels)
        n_nodes = len(self.trees.nodes)
        leaves = np.flatnonzero(self.is_leaf)
        require(len(self.trees) == 1 and (self.trees.values[leaves] == leaves).all(), "list of leaves")
        require(self.weights.shape == self.sums_of_squares.shape == self.alphas.shape == (n_nodes,), "list of nodes")
        require(self.means.shape == (n_nodes, len(design.response.classes or [0])), "list of nodes")
        require((self.weights > 0).all() and self.unit > 0, "list of weights")
        require((self.alphas[1:] <= self.alphas[self.parents[1:]]).all(), "pruning path")
        require(not self.uses_entropy or (self.classifies and (self.means >= 0).all()), "split criterion")

    @property
    def classifies(self) -> bool:
        return self.means.shape[1] > 1

    @property
    def n_leaves(self) -> int:
        return (len(self.weights) + 1) // 2

    @property
    def left_children(self) -> np.ndarray:
        return self.trees.left_children

    @property
    def is_leaf(self) -> np.ndarray:
        return self.left_children == 0

    @property
    def parents(self) -> np.ndarray:
        return self.trees.parents

    @cached_property
    def outputs(self) -> np.ndarray:
        """Each node's mean response in the user's units, or its class probabilities.

        Of classes that tie in a node, the one that is larger in the parent wins, and then the one larger in the root.
        """
        if not self.classifies:
            return self.means[:, 0] * self.unit
        priorities = 1 + self.means[np.maximum(self.parents, 0)] + _ROOT_PRIORITY * self.means[0]
        return class_probabilities(self.means.copy(), priorities)

    @property
    def predictions(self) -> np.ndarray:
        """Each node's mean response in the user's units, or the index of its class."""
        return self.outputs.argmax(axis=1) if self.classifies else self.outputs

    @property
    def deviances(self) -> np.ndarray:
        """Each node's impurity times its weight. For the entropy it is R's: -2 times the log-likelihood."""
        return 2 * self._entropies if self.uses_entropy else self.sums_of_squares

    @property
    def _entropies(self) -> np.ndarray:
        """Each node's entropy, in natural logarithms, times its weight."""
        return self.weights * entr(self.means).sum(axis=1)

    @property
    def impurity_decrease(self) -> np.ndarray:
        """How much each node's split lowers the deviance, and 0 for a leaf."""
        left, deviances = self.left_children, self.deviances
        is_split = left > 0
        return np.maximum(deviances - deviances[left] - deviances[left + is_split], 0) * is_split

    def risks(self, prune_by: str) -> np.ndarray:
        """Return what each node would add to the training error if it were a leaf.

        That error is the mean squared error. With classes, `prune_by` names it: "error" for the error rate, "gini" for
        the Gini index, or "entropy" for the entropy in bits.
        """
        if self.classifies and prune_by == "error":
            return self.weights * (1 - self.means.max(axis=1)) / self.weights[0]
        return (self._entropies / np.log(2) if prune_by == "entropy" else self.sums_of_squares) / self.weights[0]

    def training_error(self, prune_by: str) -> float:
        return self.risks(prune_by)[self.is_leaf].sum()

    def apply(self, queries: QueryRows, job: Job) -> np.ndarray:
        """Return each row's leaf."""
        return concatenate_blocks(map_prediction_blocks(self.trees, queries, _leaves_of, job))

    def predict(self, queries: QueryRows, job: Job, finish: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        """Return the `outputs` of each row's leaf, with `finish` applied to each block of rows."""
        return concatenate_blocks(
            map_prediction_blocks(self.trees, queries, lambda block: finish(self.outputs[_leaves_of(block)]), job)
        )

    def apply_along_path(self, queries: QueryRows, alphas: Sequence[float], job: Job) -> np.ndarray:
        """Return the node that is each row's leaf once the tree is pruned, of shape (n_alphas, n_samples)."""
        nodes = self.apply(queries, job)
        result = np.empty((len(alphas), queries.size), np.intp)
        for index in np.argsort(alphas):  # the subtrees are nested, so as alpha grows the rows only move up
            is_removed = (self.parents >= 0) & ~self._is_split_at(alphas[index])[self.parents]
            moving = np.flatnonzero(is_removed[nodes])
            while len(moving):
                nodes[moving] = self.parents[nodes[moving]]
                moving = moving[is_removed[nodes[moving]]]
            result[index] = nodes
        return result

    def pruned(self, alpha: float) -> "CartTree":
        return self._subtree(self._is_split_at(alpha))

    def limited_to(self, max_leaves: int) -> "CartTree":
        """Return the tree that best-first growing gives. A node's best split does not depend on when it is made."""
        return self._subtree(best_first_splits(self.left_children, self.impurity_decrease, max_leaves))

    def _subtree(self, is_split: np.ndarray) -> "CartTree":
        """Keep only the marked splits. The parent of each must be marked too."""
        kept = np.flatnonzero(is_split[self.parents] | (self.parents < 0))
        if len(kept) == len(is_split):
            return self
        is_split = is_split[kept]
        trees = replace(self.trees, nodes=self.trees.nodes[kept])
        trees.child_offsets[:] = np.searchsorted(kept, self.left_children[kept]) - np.arange(len(kept))
        trees.nodes[~is_split, 1] = 0  # a leaf has no offset and no test
        trees.values[~is_split] = np.flatnonzero(~is_split)
        statistics = self.weights[kept], self.means[kept], self.sums_of_squares[kept], self.alphas[kept] * is_split
        return CartTree(trees, self.unit, *statistics, self.uses_entropy)

    def _is_split_at(self, alpha: float) -> np.ndarray:
        """An alpha of 0 keeps even the splits that lower no risk, since they may refine the probabilities."""
        return self.alphas > alpha * (1 + TIE_TOLERANCE) if alpha else self.left_children > 0


@dataclass(frozen=True)
class CartSettings:
    """How a tree is grown, and what its pruning weighs. `CartTree.risks` explains `prune_by`."""

    limits: TreeSizeLimits
    max_leaves: int | None
    uses_entropy: bool
    prune_by: str

    def grower(self, sample: TrainingSample, job: Job) -> TreeGrower:
        limits = self.limits
        if self.max_leaves is not None:  # no tree with so few leaves is deeper, so the rest need not be grown
            limits = replace(limits, max_depth=min(limits.max_depth or self.max_leaves, self.max_leaves - 1))
        return TreeGrower.of(sample, limits, job, uses_entropy=self.uses_entropy)


def _leaves_of(block: PredictionBlock) -> np.ndarray:
    return block.totals(1)[:, 0].astype(np.intp)


def grow_tree(
    grower: TreeGrower, sample: TrainingSample, weights: np.ndarray, settings: CartSettings, job: Job
) -> tuple[CartTree, np.ndarray]:
    """Grow a tree on the rows whose weight is above 0. Return it, and the leaf of every row, even those of weight 0."""
    grown, _ = grower.grow(weights[None], np.zeros(1, np.int64), job)
    trees = TreeCollector(sample.n_levels).add(replace(grown, leaf_proportions=np.empty((0, 2)))).trees()
    n_nodes = len(trees.nodes)
    is_leaf = trees.child_offsets == 0
    means = np.where(is_leaf, trees.values, 0)[:, None]
    trees.values[is_leaf] = np.flatnonzero(is_leaf)

    # The leaves' statistics come from their rows, and the other nodes' from their children.
    leaves = concatenate_blocks(map_prediction_blocks(trees, sample.queries, _leaves_of, job.part(0)))
    node_weights = np.bincount(leaves, weights, n_nodes)
    if sample.n_classes:
        cells = leaves * sample.n_classes + sample.y.astype(np.intp)
        means = np.bincount(cells, weights, n_nodes * sample.n_classes).reshape(n_nodes, -1)
        means[is_leaf] /= node_weights[is_leaf, None]
        sums_of_squares = node_weights * np.einsum("ij,ij->i", means, 1 - means)
    else:
        sums_of_squares = np.bincount(leaves, weights * (sample.y - means[leaves, 0]) ** 2, n_nodes)
    tree = CartTree(trees, sample.unit, node_weights, means, sums_of_squares, np.zeros(n_nodes), settings.uses_entropy)
    prune_loops.pool_children(tree.left_children, node_weights, means, sums_of_squares)
    if settings.max_leaves is not None:
        tree = tree.limited_to(settings.max_leaves)
        leaves, n_nodes = tree.apply(sample.queries, job.part(0)), len(tree.weights)
    prune_loops.weakest_link_alphas(
        tree.left_children, tree.risks(settings.prune_by), tree.alphas, np.ones(n_nodes), np.full((n_nodes, 2), -1)
    )
    return tree, leaves
