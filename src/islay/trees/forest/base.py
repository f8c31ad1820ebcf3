"""What the estimators of bagging and random forests share: the fit, importance, the figure and out-of-bag results."""

import math
from dataclasses import replace
from numbers import Integral
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from islay.base import options
from islay.base.lazy import row_wise_method
from islay.base.options import Rule
from islay.base.tasks import m_estimates
from islay.data.table import as_table
from islay.design.response import RawResponse
from islay.design.rows import QueryRows
from islay.design.training import Training
from islay.design.weights import read_weights
from islay.docstrings import fill_docstring
from islay.errors import OptionError
from islay.reporting.summary import Summary
from islay.reporting.tree_figures import ErrorTracePanel, ImportancePanel
from islay.runtime.job import Job
from islay.trees import report
from islay.trees.base import (
    MAX_FEATURES,
    MAX_FEATURES_RULES,
    PROPORTION,
    TREE_COUNT,
    BlockTransform,
    TreeModel,
    TreeModelClassifier,
    TreeModelRegressor,
    n_features_tried,
    normalized_importances,
)
from islay.trees.core.sample import TrainingSample, in_squared_units
from islay.trees.core.votes import class_probabilities
from islay.trees.dependence import LeafSums
from islay.trees.factors.encoder import encode_factors
from islay.trees.factors.encoding import source_columns
from islay.trees.forest.forest import Forest, ForestSettings, fit_forest
from islay.trees.forest.members import ForestTrees
from islay.trees.forest.resampling import forest_weights
from islay.trees.shapley import TreeSum, class_proportions

_DISTINCT_FRACTION = 0.632  # 1 - 1 / e: the fraction of the rows that a bootstrap sample holds
_DRAWS_TOLERANCE = 1e-12  # keeps a product such as 0.07 * 100 from being rounded up to 8


class ForestModel(TreeModel[Forest]):
    """Bagging is the forest that has no `max_features` option."""

    _solution_type = Forest
    _rules: ClassVar[dict[str, Rule]] = TreeModel._rules | {
        "n_estimators": TREE_COUNT,
        "max_features": MAX_FEATURES,
        "max_samples": options.COUNT | PROPORTION | options.NONE,
        "replace": options.BOOLEAN,
        "importance": options.BOOLEAN,
        "smoothing": options.NOT_NEGATIVE,
    }
    n_estimators: int
    max_samples: float | None
    replace: bool
    importance: bool

    def _solve(self, training: Training, job: Job) -> Forest:
        sample, encoding = encode_factors(self._training_sample(training, vars(self)), job)
        weights = forest_weights(sample)
        n_draws = self._n_draws(weights.in_draw.sum())
        mean_weight = 1.0 if weights.in_tree is None else np.average(weights.in_tree, weights=weights.in_draw)
        settings = ForestSettings(
            n_trees=int(self.n_estimators),
            max_features=n_features_tried(
                getattr(self, "max_features", None), training.design.width, len(sample.n_levels)
            ),
            limits=self._size_limits(n_draws * mean_weight),
            n_draws=n_draws,
            replace=bool(self.replace),
            seed=self._seed(),
            computes_importance=bool(self.importance),
        )
        is_skipped = np.ones(training.counts.given, bool)
        is_skipped[training.positions] = False
        return fit_forest(sample, settings, np.flatnonzero(is_skipped), job).with_encoding(
            encoding, training.design.width
        )

    def _default_grid(self, training: Training, width: int, rows: float) -> options.ParamGrid:
        if not hasattr(self, "max_features"):
            return {"min_samples_leaf": [1, 3, 10]}
        default = MAX_FEATURES_RULES["sqrt" if self._classifies else "third"](width)
        return {"max_features": sorted({int(min(max(default * multiple, 1), width)) for multiple in (0.5, 1, 2)})}

    def _n_draws(self, total_weight: float) -> int:
        max_samples = self.max_samples
        if not isinstance(max_samples, Integral):
            fraction = float(max_samples or (1 if self.replace else _DISTINCT_FRACTION))
            return math.ceil(total_weight * fraction * (1 - _DRAWS_TOLERANCE))
        if not self.replace and max_samples > total_weight * (1 + _DRAWS_TOLERANCE):
            raise OptionError(
                f"max_samples={max_samples} is more than the {total_weight:,.0f} rows. Lower it, or set replace=True."
            )
        return int(max_samples)

    def _tree_sum(self, class_index: int | None) -> TreeSum:
        forest, trees = self._solution, self._solution.trees
        if class_index is not None and len(forest.class_totals) > 2:
            return TreeSum(trees, trees.roots, class_proportions(trees, class_index), 1 / len(trees))
        return TreeSum(trees, trees.roots, trees.values, (-1 if class_index == 0 else forest.unit) / len(trees))

    def _mean_response(self, queries: QueryRows, job: Job, finish: BlockTransform) -> np.ndarray:
        return self._solution.predict(queries, job, finish)

    def _leaf_sums(self) -> LeafSums:
        forest, fit_options = self._solution, self._fitted.options
        n_trees, n_classes = len(forest.trees), len(forest.class_totals)

        def finish(totals: np.ndarray) -> np.ndarray:
            if not n_classes:
                return totals / n_trees * forest.unit
            shares = class_probabilities(np.clip(totals / n_trees, 0, 1), forest.class_totals)
            return m_estimates(shares, n_trees, forest.class_totals, fit_options["smoothing"])

        return LeafSums(forest.trees, n_classes if n_classes > 2 else 1, n_classes > 2, finish)

    def importances(self, X: Any = None, y: Any = None, sample_weight: Any = None) -> pd.DataFrame:
        """Return each predictor's permutation importance and impurity importance.

        Permutation importance is the increase in a tree's out-of-bag error when the predictor is shuffled, averaged
        over the trees. It needs the arguments that `fit` had, unless the model was fitted with ``importance=True``.

        Parameters
        ----------
        X : table, array or sparse matrix of shape (n_samples, n_features), default=None
            The rows that the forest was fitted to, in the same order. Other rows raise an error.
        y : array-like of shape (n_samples,), default=None
            The response, if `fit` was given one.
        sample_weight : array-like of shape (n_samples,) or str, default=None
            The weights, if `fit` was given any.

        Returns
        -------
        DataFrame
            A row for each predictor, the most important first. The columns are the ``permutation`` importance, its
            ``standard_error`` over the trees, and the predictor's fraction of the decrease in ``impurity``.
        """
        forest = self._solution
        importance = forest.permutation_importance
        if X is not None:
            with self._job() as job:
                sample = self._training_sample_again(X, y, sample_weight)
                if forest.encoding is not None:
                    sample = encode_factors(sample, job)[0]
                importance = forest.importance_on(sample, self._fitted.options["replace"], job)
        elif not importance.size:
            raise OptionError("Permutation importance needs the training rows. Pass them, or fit with importance=True.")
        means, standard_errors = in_squared_units(importance, forest.unit)
        impurity = normalized_importances(forest.impurity_decrease)
        table = pd.DataFrame(
            {"permutation": means, "standard_error": standard_errors, "impurity": impurity},
            list(self._fitted.design.column_names()),
        )
        return table.sort_values("permutation", ascending=False, kind="stable")

    def _training_sample_again(self, X: Any, y: Any, sample_weight: Any) -> TrainingSample:
        """Rebuild the fit's sample from the arguments of `fit`, with the design and the options that it had."""
        design, counts = self._fitted.design, self._fitted.counts
        table = as_table(X)
        weights = read_weights(self._training_weights(sample_weight), table, may_be_missing=True)
        columns = self._read(table)
        is_used = (weights > 0) & ~np.isin(np.arange(table.n_rows), self._solution.skipped_rows)
        outcome = RawResponse(design.response.node, table, y, self._classifies)
        columns = columns.take(is_used)
        response = outcome.take(is_used, "", design.response.constants)
        design.require_usable(columns)
        classes = design.response.classes
        target = np.asarray(response) if classes is None else classes.indices_of(response)
        weights = counts.weighting.scaled(weights[is_used]) if counts.weighting else weights[is_used]
        return self._training_sample(Training(design, columns, target, weights, counts), self._fitted.options)

    def _report(self) -> Summary:
        return report.forest_summary(self._fitted, self._kind.capitalize())

    def _figure(self, X: Any, y: Any, axes: Any) -> Any:
        if axes is not None:
            return self._dependence_figure(X, y, axes)
        forest, design = self._solution, self._fitted.design
        names = design.column_names()
        curve = self.oob_curve_
        trace = ErrorTracePanel(
            "Out-of-bag error", "trees", report.error_name(design), curve.index.to_numpy(), curve.to_numpy()
        )
        if forest.permutation_importance.size:
            means, standard_errors = in_squared_units(forest.permutation_importance, forest.unit)
            bars = ImportancePanel(
                "Permutation importance", "increase in out-of-bag error", names, means, standard_errors
            )
            note = ""
        else:
            fractions = normalized_importances(forest.impurity_decrease)
            bars = ImportancePanel("Impurity importance", "fraction of the impurity decrease", names, fractions)
            note = report.IMPURITY_CAVEAT
        return self._ensemble_picture(trace if len(curve) else None, bars, X, y, note)

    def _for_all_given_rows(self, values: np.ndarray) -> np.ndarray:
        """Put NaN in the rows of `values` that every tree saw, and insert NaN for the rows that the fit skipped."""
        skipped = self._solution.skipped_rows
        values[self._solution.out_of_bag.n_trees == 0] = np.nan
        return np.insert(values, skipped - np.arange(len(skipped)), np.nan, axis=0)

    @property
    def estimators_(self) -> ForestTrees:
        """The single trees, to read, draw or predict with."""
        return ForestTrees(self)

    @property
    def top_splits_(self) -> pd.DataFrame:
        """How many of the trees, and what fraction of them, split their root on each predictor."""
        trees, design = self._solution.trees, self._fitted.design
        columns = source_columns(replace(trees, nodes=trees.nodes[trees.roots]), self._solution.encoding)
        counts = np.bincount(columns[columns >= 0], minlength=design.width)
        table = pd.DataFrame({"trees": counts, "fraction": counts / len(trees)}, list(design.column_names()))
        return table.sort_values("trees", ascending=False, kind="stable")

    @property
    def max_features_(self) -> int:
        """The number of predictors tried at each split, which is the book's m."""
        return self._solution.max_features

    @property
    def oob_error_(self) -> float:
        """The out-of-bag error rate or mean squared error, or NaN if too few rows were out of the bag."""
        return float(in_squared_units(self._solution.out_of_bag.error, self._solution.unit))

    @property
    def oob_score_(self) -> float:
        """The out-of-bag accuracy or R squared."""
        return self._solution.out_of_bag.score

    @property
    def oob_curve_(self) -> pd.Series:
        """The out-of-bag error of the first so many trees, at up to 25 sizes."""
        out_of_bag = self._solution.out_of_bag
        errors = in_squared_units(out_of_bag.curve_errors, self._solution.unit)
        return pd.Series(errors, pd.Index(out_of_bag.curve_sizes, name="trees"), name="error")

    @property
    def tree_correlation_(self) -> float:
        """The correlation between two trees' predictions, over the rows that neither saw. A smaller m lowers it."""
        return self._solution.out_of_bag.correlation

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each column's permutation importance. It needs ``importance=True``."""
        forest = self._solution
        if not forest.permutation_importance.size:
            raise AttributeError(
                "feature_importances_ is the out-of-bag permutation importance. Fit with importance=True, or call "
                "importances(X, y). impurity_importances_ is free, but favours predictors with many values."
            )
        return self._in_input_order(in_squared_units(forest.permutation_importance[0], forest.unit))

    @property
    def impurity_importances_(self) -> np.ndarray:
        """Each column's fraction of the total decrease in impurity."""
        return self._in_input_order(normalized_importances(self._solution.impurity_decrease))


class ForestClassifier(TreeModelClassifier[Forest], ForestModel):
    @row_wise_method
    @fill_docstring()
    def predict_proba(self, X: Any) -> np.ndarray:
        """Return the mean class proportions of each row's leaves, after any smoothing.

        Parameters
        ----------
        {X}

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            The probabilities, in the order of ``classes_``.
        """
        return self._smoothed(self._predict_response(self._columns(X)))

    def _smoothed(self, probabilities: np.ndarray) -> np.ndarray:
        n_trees, smoothing = self._fitted.options["n_estimators"], self._fitted.options["smoothing"]
        return m_estimates(probabilities, n_trees, self._solution.class_totals, smoothing)

    @property
    def oob_decision_function_(self) -> np.ndarray:
        """Each training row's probabilities from the trees that did not see it, or NaN if there are none."""
        probabilities = class_probabilities(self._solution.out_of_bag.means.copy(), self._solution.class_totals)
        return self._for_all_given_rows(self._smoothed(probabilities))

    @property
    def oob_prediction_(self) -> np.ndarray:
        """Each training row's class from the trees that did not see it, or None if there are none."""
        probabilities = self.oob_decision_function_
        labels = self.classes_.astype(object)[probabilities.argmax(axis=1)]
        labels[np.isnan(probabilities[:, 0])] = None
        return labels


class ForestRegressor(TreeModelRegressor[Forest], ForestModel):
    @property
    def oob_prediction_(self) -> np.ndarray:
        """Each training row's mean from the trees that did not see it, or NaN if there are none."""
        return self._for_all_given_rows(self._solution.out_of_bag.means[:, 0] * self._solution.unit)

    @row_wise_method
    @fill_docstring()
    def predict_interval(self, X: Any, level: float = 0.95, kind: str = "prediction") -> pd.DataFrame:
        """Return each row's prediction, with bounds for a new response.

        The bounds are quantiles of the out-of-bag errors, and widen where the trees disagree. Their coverage holds on
        average over rows like the training rows, and not at each one.

        Parameters
        ----------
        {X}
        level : float, default=0.95
            The probability that a new response falls between the bounds.
        kind : {"prediction"}, default="prediction"
            A forest has only this kind of interval. It has no confidence interval for the mean.

        Returns
        -------
        DataFrame
            The columns ``fit``, ``lower`` and ``upper``, with a row for each row of `X`.
        """
        options.FRACTION.enforce("level", level)
        options.one_of("prediction").enforce("kind", kind)
        bounds = self._run_on_rows(self._columns(X), lambda queries, job: self._solution.intervals(queries, level, job))
        return pd.DataFrame(bounds, columns=["fit", "lower", "upper"])
