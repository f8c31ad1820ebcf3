"""Fitting a tree with cost-complexity pruning (Algorithm 8.1).

For a price alpha on each leaf, the best subtree T minimises R(T) + alpha |T|, where R is the training error. As alpha
grows, the best subtrees form a nested sequence, the *pruning path*. The alpha is given, or follows from a number of
leaves, or is chosen by growing a tree for each fold and measuring the held-out error of its own pruned subtrees.

Errors and alphas here are in the square of the scaled response's unit. See Breiman, Friedman, Olshen and Stone (1984),
Classification and Regression Trees, chapter 3.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from islay.base.folds import FoldMasks
from islay.design.design import Design
from islay.design.training import RowCounts
from islay.records import Floats, Integers, require, stored
from islay.runtime.job import Job
from islay.trees.cart import prune_loops
from islay.trees.cart.tree import CartSettings, CartTree, grow_tree
from islay.trees.core.binning import BinnedColumns
from islay.trees.core.gain_loops import TIE_TOLERANCE
from islay.trees.core.sample import TrainingSample
from islay.trees.factors.encoder import encode_factors
from islay.trees.factors.encoding import FactorEncoding, by_source, tree_level_counts
from islay.trees.growing.grower import TreeGrower

_MAX_RANGE_RATIO = 1000  # a range that starts at 0 still gets a typical alpha of its end divided by this
_NEGLIGIBLE_ALPHA = 1e-6
_MAX_ALPHA = np.finfo(float).max / 2  # leaves room for the tolerance on ties


@dataclass(frozen=True)
class PruningPath:
    """The nested subtrees, largest first. Subtree k is the best from `alphas[k]` up to the next alpha."""

    alphas: Floats
    n_leaves: Integers = stored("leaves")
    errors: Floats = stored()  # on the training rows
    cv_errors: Floats = stored()  # this and the next are empty without cross-validation
    cv_standard_errors: Floats = stored()

    @classmethod
    def of(cls, tree: CartTree, prune_by: str) -> Self:
        # Removing the splits in order of alpha takes one leaf each, and a group of equal alphas adds their sum to the
        # error. Such a group goes at once, so only its last step is a subtree of the path.
        alphas = np.append(0, np.sort(tree.alphas[~tree.is_leaf]))
        errors = tree.training_error(prune_by) + np.cumsum(alphas)
        steps = np.flatnonzero(np.append(alphas[1:] > alphas[:-1] * (1 + TIE_TOLERANCE), True))
        return cls(alphas[steps], len(alphas) - steps, errors[steps], np.empty(0), np.empty(0))

    @property
    def typical_alphas(self) -> np.ndarray:
        """The alpha that stands for each subtree in the folds: as in rpart, the geometric mean of its range's ends."""
        roots = np.sqrt(self.alphas)
        return np.append(np.maximum(roots[:-1], roots[1:] / _MAX_RANGE_RATIO) * roots[1:], np.inf)

    def best_alpha(self, n_standard_errors: float, n_unpruned_leaves: int) -> float:
        """Return the alpha of the smallest subtree whose error is within so many standard errors of the lowest."""
        best = self.cv_errors.argmin()
        limit = self.cv_errors[best] * (1 + TIE_TOLERANCE) + n_standard_errors * self.cv_standard_errors[best]
        chosen = np.flatnonzero(self.cv_errors <= limit)[-1]
        return self._alpha_of(chosen, n_unpruned_leaves)

    def alpha_for_size(self, n_leaves: int, n_unpruned_leaves: int) -> float:
        """Return the alpha of the smallest subtree that has at least so many leaves, or 0 if there is none."""
        large_enough = np.flatnonzero(self.n_leaves >= n_leaves)
        return self._alpha_of(large_enough[-1], n_unpruned_leaves) if len(large_enough) else 0.0

    def _alpha_of(self, subtree: int, n_unpruned_leaves: int) -> float:
        if subtree or self.n_leaves[0] == n_unpruned_leaves:
            return float(self.alphas[subtree])
        # The first subtree lacks the splits that lower no error, which an alpha of exactly 0 would keep.
        return float(min(self.typical_alphas[0], _NEGLIGIBLE_ALPHA))


@dataclass(frozen=True)
class PrunedTree:
    """A fitted tree model: the tree pruned at `alpha`, and the path of the tree before it was pruned."""

    tree: CartTree
    alpha: float
    path: PruningPath
    # These describe each column, for writing the rules.
    half_ranges: Floats = stored("spans")
    has_missing: Integers = stored("has_gaps")
    encoding: FactorEncoding | None = stored(default=None)  # the columns that the tree sees, if not the design's

    def check(self, design: Design, counts: RowCounts) -> None:
        self.tree.check(design, tree_level_counts(design, self.encoding))
        path = self.path
        require(path.alphas.ndim == 1 and path.alphas.shape == path.n_leaves.shape == path.errors.shape, "pruning path")
        require(path.cv_errors.shape == path.cv_standard_errors.shape in ((0,), path.alphas.shape), "pruning path")
        require(len(path.alphas) and (path.alphas >= 0).all() and self.alpha >= 0, "pruning path")
        require(self.half_ranges.shape == self.has_missing.shape == (design.width,), "list of columns")

    def pruned_at(self, alpha: float) -> "PrunedTree":
        """Prune further, at an alpha in the user's units."""
        return self._pruned(min(float(alpha) / self.tree.unit / self.tree.unit, _MAX_ALPHA))

    def pruned_to(self, n_leaves: int) -> "PrunedTree":
        """Prune further, to the smallest subtree of the path that has at least so many leaves."""
        return self._pruned(self.path.alpha_for_size(n_leaves, self.tree.n_leaves))

    def _pruned(self, alpha: float) -> "PrunedTree":
        alpha = float(max(alpha, self.alpha))  # the splits that a smaller alpha would keep are gone
        return replace(self, tree=self.tree.pruned(alpha), alpha=alpha)


@dataclass(frozen=True)
class CrossValidatedAlpha:
    """Asks for the smallest subtree whose error on these folds is within `n_standard_errors` of the lowest."""

    folds: Sequence[FoldMasks]
    n_standard_errors: float


def fit_tree(
    given: TrainingSample, settings: CartSettings, cross_validation: CrossValidatedAlpha | None, job: Job
) -> PrunedTree:
    """Grow a tree and find its pruning path. It is pruned only if cross-validation is to choose the alpha."""
    sample, encoding = encode_factors(given, job)
    grower = settings.grower(sample, job)
    tree, _ = grow_tree(grower, sample, sample.full_weights, settings, job)
    path = PruningPath.of(tree, settings.prune_by)
    alpha = 0.0
    if cross_validation is not None:
        path = _cross_validate(path, grower, sample, cross_validation.folds, settings, job)
        alpha = path.best_alpha(cross_validation.n_standard_errors, tree.n_leaves)
    n_features = len(given.n_levels)
    has_missing = by_source(grower.binned.bin_edges.has_missing, encoding, n_features).astype(np.int64)
    for factor in np.flatnonzero(given.n_levels):  # Its missing values may have been pooled or encoded.
        has_missing[factor] = np.isnan(given.X[:, factor]).any()
    half_ranges = by_source(_half_ranges(grower.binned), encoding, n_features)
    return PrunedTree(tree.pruned(alpha), alpha, path, half_ranges, has_missing, encoding)


def _half_ranges(binned: BinnedColumns) -> np.ndarray:
    """Return half of each column's range, since the whole could overflow. A column with no value gets 0."""
    values, starts = binned.bin_edges.values, binned.bin_edges.starts
    maxima = np.nan_to_num(values[starts[1:] - 1], neginf=0)
    minima = np.nan_to_num(values[starts[:-1] + (binned.n_bins > 1)], neginf=0)  # skips the bin of missing values
    return maxima / 2 - minima / 2


def _cross_validate(
    path: PruningPath,
    grower: TreeGrower,
    sample: TrainingSample,
    folds: Sequence[FoldMasks],
    settings: CartSettings,
    job: Job,
) -> PruningPath:
    """Return the path with each subtree's cross-validated error, and the standard error of that mean over the rows."""
    weights = sample.full_weights
    alphas = path.typical_alphas

    def held_out_sums(fold: FoldMasks) -> np.ndarray:
        """Return the weighted sums of the held-out losses and of their squares, of shape (2, n_alphas)."""
        tree, leaves = grow_tree(grower, sample, weights * fold.is_fitted, settings, job)
        predictions = (tree.predictions if tree.classifies else tree.means[:, 0]).astype(float)
        rows = fold.is_held_out
        node_sums = np.zeros((2, len(predictions)))
        prune_loops.add_node_losses(
            leaves[rows], tree.parents, predictions, sample.y[rows], weights[rows], tree.classifies, node_sums
        )
        # A node is a leaf from its own alpha up to its parent's. Adding its sums where that range starts and taking
        # them off where it stops gives every alpha's total by one cumulative sum.
        starts = np.searchsorted(alphas * (1 + TIE_TOLERANCE), tree.alphas)
        stops = np.where(tree.parents < 0, len(alphas), starts[tree.parents])
        node_sums *= starts < stops
        length = len(alphas) + 1
        changes = [np.bincount(starts, sums, length) - np.bincount(stops, sums, length) for sums in node_sums]
        job.part(1 / len(folds)).report(1)
        return np.cumsum(changes, axis=1)[:, :-1]

    total_weight = sum(weights[fold.is_held_out].sum() for fold in folds)
    errors, mean_squares = np.maximum(job.fold(held_out_sums, folds), 0) / total_weight
    standard_errors = np.sqrt(np.maximum(mean_squares - errors**2, 0) / total_weight)
    return replace(path, cv_errors=errors, cv_standard_errors=standard_errors)
