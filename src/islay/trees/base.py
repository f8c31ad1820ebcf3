"""What the estimators of single trees, forests and boosting have in common.

That is the training sample, the limits on a tree's size, prediction in blocks of rows, and partial dependence. A
subclass supplies `_mean_response` and `_leaf_sums`.
"""

import math
from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any, ClassVar, Protocol, TypeVar

import numpy as np
from scipy import sparse

from islay.base import options
from islay.base.dependence.figures import curve_panel, dependence_picture
from islay.base.dependence.partial import Dependence, grid_axis, partial_dependence
from islay.base.dependence.sample import Sample
from islay.base.dependence.variations import Variations
from islay.base.estimator import Estimator
from islay.base.fitted import Solution
from islay.base.folds import seed_of
from islay.base.lazy import row_wise_method
from islay.base.options import Rule
from islay.base.shapley.game import Game
from islay.base.tasks import Classifier, Regressor, class_weights
from islay.data.columns import Columns
from islay.design.coding import Coding
from islay.design.design import Design
from islay.design.rows import QueryRows
from islay.design.training import Training
from islay.docstrings import fill_docstring
from islay.errors import DataError, OptionError
from islay.reporting.dependence import DependencePanel
from islay.reporting.figures import Picture
from islay.reporting.tree_figures import EnsemblePlot, ErrorTracePanel, ImportancePanel
from islay.runtime.job import Job
from islay.trees.core.layout import level_counts
from islay.trees.core.sample import TrainingSample
from islay.trees.dependence import LeafSums, TreeVariations
from islay.trees.factors.encoder import MAX_FEW_LEVELS
from islay.trees.factors.encoding import FactorEncoding, with_unseen_codes
from islay.trees.growing.grower import TreeSizeLimits
from islay.trees.shapley import TreeSum, tree_values

Result = TypeVar("Result")
BlockTransform = Callable[[np.ndarray], np.ndarray]
"""Is applied to each block of predictions, so that all rows' probabilities need not be held just to pick classes."""
Seed = int | np.random.RandomState | None
ClassWeight = Mapping[Any, float] | str | None

TREE_COUNT = options.whole_number(1, 10**6)
PROPORTION = Rule("a fraction above 0 and up to 1.0", lambda value: options.POSITIVE.accepts(value) and value <= 1)
MAX_FEATURES_RULES: dict[str, Callable[[int], float]] = {
    "sqrt": math.sqrt,
    "third": lambda n_features: n_features / 3,
    "log2": math.log2,
}
MAX_FEATURES = options.COUNT | PROPORTION | options.one_of(*MAX_FEATURES_RULES) | options.NONE
_LEAF_FRACTION = Rule("a fraction from 0 to 0.5", lambda value: options.NOT_NEGATIVE.accepts(value) and value <= 0.5)

TREE_DESCRIPTIONS = {
    "class_weight": """
        class_weight : dict or "balanced", default=None
            A weight for each class, which multiplies its rows' weights. "balanced" gives the classes equal totals.""",
    "missing": """
        missing : {"raise", "impute", "drop"}, default="raise"
            What to do with missing values. Trees use missing predictors as they are, unless "drop" leaves out every
            incomplete row. A missing response raises an error, or with "impute" its row is left out.""",
    "unseen": """
        unseen : {"raise", "average"}, default="average"
            What `predict` does with a level that the fit did not see. "average" warns, and treats it as one more
            rare level. In a factor that had no rare level, it follows the heavier side of each split, or counts as the
            commonest level if the factor had missing values.""",
}
"""The descriptions of options that are the same for all tree models, for `fill_docstring`."""

_MIN_WEIGHT_FRACTION = 1e-9  # below this, a side's weight is lost in the rounding of its node's
_FEATURES_TOLERANCE = 1e-9  # keeps a product such as 0.29 * 100 from being rounded down to 28
_MAX_PANELS = 6
_MAX_BARS = 15
# The grids of plotted partial dependence, and the number of rows that each point averages.
_DRAWN_POINTS = 50
_DRAWN_ROWS = 500


class TreeSolution(Solution, Protocol):
    @property
    def encoding(self) -> FactorEncoding | None: ...


SolutionT = TypeVar("SolutionT", bound=TreeSolution)


class TreeModel(Estimator[SolutionT]):
    _coding = Coding(levels_as_codes=True, allows_missing=True)
    _rules: ClassVar[dict[str, Rule]] = Estimator._rules | {
        "max_depth": options.COUNT | options.NONE,
        "min_samples_split": options.whole_number(2, 10**9),
        "min_samples_leaf": options.COUNT,
        "min_weight_fraction_leaf": _LEAF_FRACTION,
        "class_weight": options.CLASS_WEIGHT,
        "random_state": options.SEED,
    }
    _kind: ClassVar[str]  # the model's name in titles
    max_depth: int | None
    min_samples_split: int
    min_samples_leaf: int
    min_weight_fraction_leaf: float
    random_state: Seed

    @abstractmethod
    def _mean_response(self, queries: QueryRows, job: Job, finish: BlockTransform) -> np.ndarray:
        """Return the mean response or the class probabilities, with `finish` applied to each block of rows."""

    @abstractmethod
    def _tree_sum(self, class_index: int | None) -> TreeSum:
        """Return the score of that class, or of a quantity, as a sum of trees."""

    def _exact_shapley_values(self, game: Game, class_index: int | None) -> np.ndarray | None:
        return tree_values(self._tree_sum(class_index), self._fitted.design, self._solution.encoding, game)

    @abstractmethod
    def _leaf_sums(self) -> LeafSums:
        """Return the trees, and the way from the sums of their leaves to the model's outputs."""

    def _training_sample(self, training: Training, fit_options: Mapping[str, Any]) -> TrainingSample:
        """The options are passed in because `set_params` may have changed the estimator's own since the fit."""
        design = training.design
        row_class_weights = None
        if (class_weight := fit_options.get("class_weight")) is not None:
            row_class_weights = class_weights(training.classes, training.y, training.weights, class_weight)[training.y]
        sample = TrainingSample.of(
            training.columns.numbers if design.encoding is None else training.X,
            training.y,
            len(design.response.classes or ()),
            level_counts(design),
            training.weights,
            row_class_weights,
            training.counts.has_frequencies,
        )
        # Finding the copies of rows takes a pass over the table, so it is done only if there will be folds.
        return replace(sample, groups=training.copies) if sample.n_levels.max() > MAX_FEW_LEVELS else sample

    def _design_for(self, design: Design, solution: SolutionT) -> Design:
        return with_unseen_codes(design, solution.encoding)

    def _size_limits(self, total_weight: float, min_row_weight: float = 1.0) -> TreeSizeLimits:
        """Turn the options into limits on weight, for a tree whose root weighs `total_weight`.

        The defaults of one row in a leaf and two in a split mean no limit, even where a row weighs less than 1.
        """
        one_row = min(1.0, max(min_row_weight, _MIN_WEIGHT_FRACTION * total_weight))
        min_split_weight = 2 * one_row if self.min_samples_split == 2 else self.min_samples_split
        min_leaf_weight = one_row if self.min_samples_leaf == 1 else self.min_samples_leaf
        return TreeSizeLimits(
            min_split_weight=float(min_split_weight),
            min_leaf_weight=float(max(min_leaf_weight, self.min_weight_fraction_leaf * total_weight)),
            max_depth=None if self.max_depth is None else int(self.max_depth),
        )

    def _seed(self) -> int:
        return seed_of(self.random_state)

    def _run_on_rows(self, columns: Columns, function: Callable[[QueryRows, Job], Result]) -> Result:
        """Call a function on the rows, which it encodes a block at a time.

        Prediction notices an infinite value as it reads it, which spares a pass to check for them. Only then are the
        columns checked, so that the error can name the column.
        """
        design = self._fitted.design
        encode = design.matrix if design.encoding is None else design.encode
        is_sparse = design.encoding is None and sparse.issparse(columns.numbers)
        queries = QueryRows(len(columns), lambda rows: encode(columns.window(rows, is_sparse)), is_sparse)
        try:
            with self._job() as job:
                return function(queries, job)
        except DataError:
            design.require_usable(columns)
            raise

    def _predict_response(self, columns: Columns, finish: BlockTransform = np.asarray) -> np.ndarray:
        return self._run_on_rows(columns, lambda queries, job: self._mean_response(queries, job, finish))

    def _predict_encoded(self, queries: QueryRows) -> np.ndarray:
        with self._job() as job:
            return self._mean_response(queries, job, np.asarray)

    def _variations(self, rows: Columns, job: Job) -> Variations:
        return TreeVariations(self._fitted.design, rows, self._outputs, job, self._leaf_sums(), self._solution.encoding)

    def _dependence_figure(self, X: Any, y: Any, axes: Any) -> Picture | EnsemblePlot:
        """Draw the partial dependence on `axes`. Without a table, the other predictors are held at typical values."""
        view = self._view(X, y, axes)
        names = view.chosen or ()
        if len(names) == 1 and view.columns is not None:
            return self._overview([self._dependence_panel(view.columns, names[0])])
        if view.columns is None or len(view.design.inputs.all_names) <= len(names):  # there is nothing to average
            plane = view.plane(lambda grid: self._predict_encoded(QueryRows.of(grid)).reshape(len(grid), -1))
            return plane.picture(self._kind)
        picture = dependence_picture(self, self._drawn_dependence(view.columns, names))
        return replace(picture, title=f"{picture.title}: {self._kind}")

    def _drawn_dependence(self, columns: Columns, names: Sequence[str]) -> Dependence:
        sample = Sample(columns, np.ones(len(columns)), None, len(columns)).at_most(_DRAWN_ROWS)
        axes = [grid_axis(self._fitted.design, columns, name, _DRAWN_POINTS) for name in names]
        with self._job() as job:
            return partial_dependence(self, sample, axes, job)

    def _dependence_panel(self, columns: Columns, name: str) -> DependencePanel:
        return curve_panel(self, self._drawn_dependence(columns, [name]))

    def _overview(
        self, panels: Sequence[ErrorTracePanel | ImportancePanel | DependencePanel], note: str = ""
    ) -> EnsemblePlot:
        if any(isinstance(panel, DependencePanel) and not panel.axis.levels for panel in panels):
            note = f"Ticks mark a predictor's deciles. {note}"
        return EnsemblePlot(f"{self._fitted.design.response.name}: {self._kind}", note, panels)

    def _ensemble_picture(
        self, trace: ErrorTracePanel | None, bars: ImportancePanel, X: Any, y: Any, note: str = ""
    ) -> EnsemblePlot:
        """Draw the error curve, the largest importances, and with a table the leading predictors' partial dependence.

        `bars` has the importance of every column, in the design's order.
        """
        top = np.argsort(-bars.lengths, kind="stable")[:_MAX_BARS]
        names = [bars.names[int(index)] for index in top]
        standard_errors = None if bars.standard_errors is None else bars.standard_errors[top]
        panels: list[ErrorTracePanel | ImportancePanel | DependencePanel] = [] if trace is None else [trace]
        panels.append(ImportancePanel(bars.title, bars.label, names, bars.lengths[top], standard_errors))
        if X is not None:
            columns = self._observed(X, y)[0]
            leading = self._input_names(top)[: _MAX_PANELS - len(panels)]
            panels += [self._dependence_panel(columns, name) for name in leading]
        return self._overview(panels, note)

    def _input_names(self, encoded_columns: np.ndarray) -> list[str]:
        """Return the names of the table's columns that those encoded columns are made from, each once."""
        design = self._fitted.design
        if (encoding := design.encoding) is None:
            return [design.column_names()[int(index)] for index in encoded_columns]
        sources = encoding.column_sources()
        return list(dict.fromkeys(name for column in encoded_columns for name in sources[column]))


class TreeModelClassifier(Classifier[SolutionT], TreeModel[SolutionT]):
    def _predict(self, columns: Columns) -> np.ndarray:
        return self._predict_response(columns, lambda probabilities: probabilities.argmax(axis=1))

    def _outputs(self, columns: Columns) -> np.ndarray:
        """Unlike `_mean_response`, this includes any smoothing of the probabilities."""
        sums, encoding = self._leaf_sums(), self._solution.encoding
        if sums.offsets is not None:  # only boosting has these, and it does not smooth
            return self._predict_response(columns)
        return self._run_on_rows(columns, lambda queries, job: sums.finish(sums.totals(queries, encoding, job)))

    @row_wise_method
    @fill_docstring()
    def predict_proba(self, X: Any) -> np.ndarray:
        """Return each row's probability of each class.

        Parameters
        ----------
        {X}

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            The probabilities, in the order of ``classes_``.
        """
        return self._predict_response(self._columns(X))


class TreeModelRegressor(Regressor[SolutionT], TreeModel[SolutionT]):
    def _predict(self, columns: Columns) -> np.ndarray:
        return self._predict_response(columns)


def n_features_tried(max_features: Any, n_features: int, n_columns: int) -> int:
    """Return how many of the `n_columns` that the trees see are drawn for a split, where the design has `n_features`.

    The two differ if a factor was left out, or gave several columns.
    """
    if max_features is None:
        return n_columns
    if isinstance(max_features, Integral):
        if int(max_features) > n_features:
            raise OptionError(
                f"max_features={max_features} is more than the predictors, n_features = {n_features:,}. Lower it."
            )
        return n_columns if max_features == n_features else min(int(max_features), n_columns)
    rule = MAX_FEATURES_RULES.get(max_features)
    return max(int((rule(n_columns) if rule else max_features * n_columns) + _FEATURES_TOLERANCE), 1)


def normalized_importances(impurity_decrease: np.ndarray) -> np.ndarray:
    """Return each column's fraction of the total decrease in impurity, or all 0 if nothing was split."""
    total = impurity_decrease.sum()
    return impurity_decrease / total if total > 0 else np.zeros(len(impurity_decrease))
