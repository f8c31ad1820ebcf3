"""Bagging and random forests on arrays (sections 8.2.1 and 8.2.2).

Each of B trees is grown on its own sample of the rows, its *bag*, and the forest predicts their mean. A random forest
chooses each split among m columns drawn at random, and bagging is the case in which m is all of them. Every tree has a
seed that decides its bag and its columns, so the forest is the same however the trees are shared among threads.

See Breiman (1996), Bagging predictors, and Breiman (2001), Random forests.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from islay.design.design import Design
from islay.design.rows import QueryRows
from islay.design.training import RowCounts
from islay.errors import DataError
from islay.records import Floats, Integers, are_indices, require, stored
from islay.runtime.job import Job, slices
from islay.trees.core.appending import consume_in_order
from islay.trees.core.layout import TreeCollector, Trees
from islay.trees.core.sample import TrainingSample
from islay.trees.core.votes import class_probabilities
from islay.trees.factors.encoding import FactorEncoding, by_source, encoded_queries, tree_level_counts
from islay.trees.forest.importance import permutation_importance
from islay.trees.forest.intervals import error_scales
from islay.trees.forest.out_of_bag import OutOfBag, estimate_out_of_bag
from islay.trees.forest.resampling import BagSampler, forest_weights, in_bag_bits
from islay.trees.growing.grower import TreeGrower, TreeSizeLimits
from islay.trees.predict.blocks import PredictionBlock, concatenate_blocks, map_prediction_blocks
from islay.trees.predict.row_wise_loops import ADD_MOMENTS, ADD_PROPORTIONS, ADD_VALUES

# Small trees are grown in batches, which saves calls. There are still enough batches to share among threads.
_ROWS_PER_BATCH = 40_000
_MIN_BATCHES = 8
_MAX_DRAWS = 1 << 53  # a float counts exactly up to this
# Out-of-bag results on the same rows agree this closely on any machine.
_SAME_ROWS_RTOL = 1e-9
_SAME_ROWS_ATOL = 1e-12


@dataclass(frozen=True)
class ForestSettings:
    n_trees: int
    max_features: int
    limits: TreeSizeLimits
    n_draws: int  # the size of a bag
    replace: bool
    seed: int
    computes_importance: bool


@dataclass(frozen=True)
class Forest:
    """A fitted forest.

    Attributes
    ----------
    trees : Trees
        A leaf holds its mean response, the proportion of the second of two classes, or the proportions of more.
    unit : float
        What the response was divided by. Leaves are in this unit, and errors and importances in its square.
    class_totals : ndarray of shape (n_classes,)
        Each class's training weight, which settles tied votes. It is empty in regression.
    max_features : int
        The number of columns tried at each split.
    n_draws : int
        The size of each bag.
    seeds : ndarray of shape (n_trees,)
        With these and the training rows, the bags can be drawn again.
    out_of_bag : OutOfBag
        The out-of-bag predictions and errors.
    impurity_decrease : ndarray of shape (n_features,)
        Each column's decrease in impurity, averaged over the trees.
    permutation_importance : ndarray of shape (2, n_features) or (2, 0)
        The importances and their standard errors, if they were asked for.
    skipped_rows : ndarray
        The ascending indices of the rows that `fit` was given but did not use.
    encoding : FactorEncoding or None
        The columns that the trees see, if they are not those of the design.
    """

    trees: Trees
    unit: float
    class_totals: Floats
    max_features: int = stored("columns_tried")
    n_draws: int = stored("draws")
    seeds: Integers = stored()
    out_of_bag: OutOfBag = stored()
    impurity_decrease: Floats = stored("falls")
    permutation_importance: Floats = stored("rises")
    skipped_rows: Integers = stored("skipped")
    encoding: FactorEncoding | None = stored(default=None)

    def check(self, design: Design, counts: RowCounts) -> None:
        n_classes = len(design.response.classes or ())
        self.trees.check(tree_level_counts(design, self.encoding), n_classes)
        self.out_of_bag.check(counts.used, n_classes)
        require(self.class_totals.shape == (n_classes,) and self.unit > 0, "list of classes")
        require(self.seeds.shape == (len(self.trees),) and (self.seeds >= 0).all(), "list of seeds")
        require(1 <= self.max_features <= len(self.trees.n_levels) and 1 <= self.n_draws < _MAX_DRAWS, "sample size")
        require(self.impurity_decrease.shape == (design.width,), "importance")
        require(self.permutation_importance.shape in ((2, 0), (2, design.width)), "importance")
        skipped = self.skipped_rows
        require(are_indices(skipped, counts.given) and (np.diff(skipped) > 0).all(), "list of rows left out")
        require(len(skipped) == counts.given - counts.used, "list of rows left out")

    def with_encoding(self, encoding: FactorEncoding | None, n_features: int) -> "Forest":
        """Return the forest that was just fitted to encoded rows, with its importances by the design's columns."""
        forest = replace(
            self, encoding=encoding, impurity_decrease=by_source(self.impurity_decrease, encoding, n_features)
        )
        importance = self.permutation_importance
        return replace(forest, permutation_importance=forest._by_source(importance)) if importance.size else forest

    def _by_source(self, importance: np.ndarray) -> np.ndarray:
        """Add up the importances of a factor's columns. Their standard errors add as if they were independent."""
        if self.encoding is None:
            return importance
        means, variances = (
            by_source(values, self.encoding, len(self.impurity_decrease))
            for values in (importance[0], importance[1] ** 2)
        )
        return np.array([means, np.sqrt(variances)])

    def predict(self, queries: QueryRows, job: Job, finish: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        """Return each row's mean response or class probabilities, with `finish` applied to each block of rows."""
        n_classes = len(self.class_totals)
        n_outputs, accumulation = (n_classes, ADD_PROPORTIONS) if n_classes > 2 else (1, ADD_VALUES)

        def average(block: PredictionBlock) -> np.ndarray:
            means = block.totals(n_outputs, accumulation) / len(self.trees)
            return finish(class_probabilities(means, self.class_totals) if n_classes else means[:, 0] * self.unit)

        return concatenate_blocks(
            map_prediction_blocks(self.trees, encoded_queries(queries, self.encoding), average, job, n_outputs)
        )

    def intervals(self, queries: QueryRows, level: float, job: Job) -> np.ndarray:
        """Return each row's prediction, lower bound and upper bound, of shape (n_samples, 3).

        The bounds are quantiles of the out-of-bag errors, scaled by how much the trees disagree at the row.
        """
        n_trees, centre = len(self.trees), self.out_of_bag.centre
        multipliers = [0, *self.out_of_bag.scaled_error_range(level)]

        def bounds(block: PredictionBlock) -> np.ndarray:
            means, mean_squares = block.totals(2, ADD_MOMENTS, centre).T / n_trees
            scales = error_scales(mean_squares - (means - centre) ** 2, n_trees, self.out_of_bag.typical_variance)
            return (means[:, None] + scales[:, None] * multipliers) * self.unit

        return concatenate_blocks(
            map_prediction_blocks(self.trees, encoded_queries(queries, self.encoding), bounds, job, 2)
        )

    def importance_on(self, sample: TrainingSample, with_replacement: bool, job: Job) -> np.ndarray:
        """Compute the permutation importance after the fit, from the training rows.

        The bags are drawn again from their seeds. The rows are taken to be the training rows only if they give the same
        out-of-bag results as the fit did.
        """
        fitted = self.out_of_bag
        has_same_columns = np.array_equal(sample.n_levels, self.trees.n_levels)
        if has_same_columns and len(sample) == len(fitted.n_trees) and sample.unit == self.unit:
            sampler = BagSampler(forest_weights(sample).in_draw, self.n_draws, with_replacement)
            in_bag = np.concatenate(job.map(lambda seed: in_bag_bits(sampler.counts(seed)), list(self.seeds[:, None])))
            repeated = estimate_out_of_bag(self.trees, in_bag, sample, True, job.part(0.2))
            # The means depend on the predictors, and the error on the response and the weights.
            has_same_means = np.allclose(repeated.means, fitted.means, _SAME_ROWS_RTOL, _SAME_ROWS_ATOL)
            has_same_error = np.isclose(repeated.tree_squared_error, fitted.tree_squared_error, _SAME_ROWS_RTOL, 0)
            if has_same_means and has_same_error:
                return self._by_source(permutation_importance(self.trees, in_bag, self.seeds, sample, job.part(0.8)))
        raise DataError(
            "These are not the rows that the forest was fitted to, so its out-of-bag rows are unknown. Pass the same "
            "table, response and sample_weight, in the same order, or fit with importance=True."
        )


class _GrownTrees(NamedTuple):
    trees: Trees
    in_bag: np.ndarray  # a bit for each tree and row
    impurity_decrease: np.ndarray


def fit_forest(sample: TrainingSample, settings: ForestSettings, skipped_rows: np.ndarray, job: Job) -> Forest:
    seeds = (np.random.SeedSequence(settings.seed).generate_state(settings.n_trees, np.uint64) >> 1).astype(np.int64)
    weights = forest_weights(sample)
    sampler = BagSampler(weights.in_draw, settings.n_draws, settings.replace)
    growing = job.part(0.6 if settings.computes_importance else 0.9)
    trees, in_bag, impurity_decrease = _grow_trees(sample, settings, sampler, weights.in_tree, seeds, growing)
    is_representative = sampler.leaves_out_enough(settings.n_trees, sample)
    out_of_bag = estimate_out_of_bag(trees, in_bag, sample, is_representative, job.part(0.1))
    importance = np.empty((2, 0))
    if settings.computes_importance:
        importance = permutation_importance(trees, in_bag, seeds, sample, job.part(0.3))
    return Forest(
        trees=trees,
        unit=sample.unit,
        class_totals=sample.class_totals,
        max_features=settings.max_features,
        n_draws=settings.n_draws,
        seeds=seeds,
        out_of_bag=out_of_bag,
        impurity_decrease=impurity_decrease,
        permutation_importance=importance,
        skipped_rows=skipped_rows,
    )


def _grow_trees(
    sample: TrainingSample,
    settings: ForestSettings,
    sampler: BagSampler,
    weights_in_tree: np.ndarray | None,
    seeds: np.ndarray,
    job: Job,
) -> _GrownTrees:
    """Grow batches of trees on threads or on a Dask cluster, and join them in order."""
    n_trees = settings.n_trees
    grower = TreeGrower.of(sample, settings.limits, job, settings.max_features)
    collector = TreeCollector(sample.n_levels)
    in_bag = np.empty((n_trees, -(-len(sample) // 8)), np.uint8)
    impurity_decrease = np.zeros(len(sample.n_levels))

    def grow(batch: slice) -> tuple[slice, _GrownTrees]:
        # A cluster's worker is sent all that this function refers to, so it must not refer to the sample.
        counts = sampler.counts(seeds[batch])
        weights = counts.astype(float) if weights_in_tree is None else counts * weights_in_tree
        trees, decrease = grower.grow(weights, seeds[batch], job)
        job.part(len(counts) / n_trees).report(1)
        return batch, _GrownTrees(trees, in_bag_bits(counts), decrease)

    def collect(result: tuple[slice, _GrownTrees]) -> None:
        batch, grown = result
        collector.add(grown.trees)
        in_bag[batch] = grown.in_bag
        impurity_decrease[:] += grown.impurity_decrease / n_trees

    batches = slices(n_trees, min(_ROWS_PER_BATCH // len(sample), 1 + n_trees // _MIN_BATCHES))
    consume_in_order(job.spread_fold, grow, batches, collect)
    return _GrownTrees(collector.trees(), in_bag, impurity_decrease)
