"""The learners for islay's own estimators and for the baseline."""

import copy
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, Self

import numpy as np

from islay.base import protocols
from islay.base.options import ParamGrid
from islay.base.protocols import NativeEstimator
from islay.base.tasks import column_per_class
from islay.catalog import MODELS, ModelKind, short_name
from islay.design.handling import Handling
from islay.design.training import Training
from islay.errors import IslayError, OptionError
from islay.evaluation.metrics import Metric
from islay.evaluation.predictions import Predictions
from islay.model_selection.dataset import Dataset
from islay.model_selection.fold_data import FoldData
from islay.model_selection.learners.base import Learner, Params
from islay.model_selection.learners.paths import path_of
from islay.runtime.job import Job

_UNTUNABLE_OPTIONS = ("missing", "unseen", "weight_type", "positive", "n_jobs")
_MIN_TREES_FOR_OUT_OF_BAG = 50  # a row is then in every bootstrap sample with probability 0.632^50, or 1e-10
_ALL_THREADS = 1024


@dataclass(frozen=True, eq=False)
class NativeLearner(Learner):
    """One of islay's estimators. Its fits to a fold share the encoded rows, and may share a whole path of settings."""

    model: NativeEstimator

    @classmethod
    def from_user_model(cls, model: NativeEstimator) -> "NativeLearner":
        """Check and copy a model. A random generator is replaced by a seed, since threads would race for it."""
        options = model._checked_options()
        if options.get("kernel") == "precomputed":
            raise OptionError("A precomputed kernel cannot be cut into folds here. Use scikit-learn's GridSearchCV.")
        state = options.get("random_state")
        seed = {"random_state": state.randint(2**31)} if isinstance(state, np.random.RandomState) else {}
        return cls(_unfitted_copy(model, seed))

    @property
    def short_name(self) -> str:
        return short_name(self.model)

    @property
    def kind(self) -> ModelKind:
        return MODELS[self.short_name]

    @property
    def formula(self) -> str | None:
        return self.model.formula

    @property
    def cluster(self) -> str | None:
        return Handling.of(self.model).cluster

    @property
    def missing(self) -> str:
        return self.model.missing

    @property
    def positive(self) -> Any:
        return self.model.positive if isinstance(self.model, protocols.HasPositiveClass) else None

    @property
    def n_jobs(self) -> int | None:
        return self.model.n_jobs

    def with_params(self, params: Params) -> Self:
        return replace(self, model=_unfitted_copy(self.model, params))

    def with_probabilities(self) -> Self:
        return self._with_probability_option(True)

    def for_tuning(self) -> Self:
        return self._with_probability_option(False)  # this spares an SVM five fits in six

    def _with_probability_option(self, value: bool) -> Self:
        has_option = isinstance(self.model, protocols.HasProbabilityOption)
        return self.with_params({"probability": value}) if has_option else self

    def params_for_metric(self, metric: Metric, has_default_grid: bool) -> Params:
        model = self.model
        params: Params = {}
        if (
            isinstance(model, protocols.HasPruningCriterion)
            and metric.needs != "values"
            and has_default_grid
            and model.prune_by == "error"
        ):
            params["prune_by"] = "gini"  # by the error rate, all the splits that find a rare class look useless
        is_unsmoothed = isinstance(model, protocols.HasSmoothingOption) and model.smoothing == 0
        if is_unsmoothed and metric.name in ("log_loss", "deviance"):
            params["smoothing"] = 1.0  # one miss with a probability of 0 would outweigh dozens of hits
        return params

    def adapted_to(self, dataset: Dataset, job: Job) -> Self:
        self._prepare_all_rows(dataset, job)
        return self

    def check_param(self, name: str, value: Any) -> None:
        if name in _UNTUNABLE_OPTIONS:
            raise OptionError(f"{name} is not an option to tune. Set it on the model.")
        _unfitted_copy(self.model, {}).set_params(**{name: value})._checked_options()

    def default_grid(self, dataset: Dataset, min_total_weight: float, job: Job) -> ParamGrid:
        """Return the estimator's own grid, without the options that the user has set."""
        n_columns = self._prepare_all_rows(dataset, job).design.width
        grid = self.model._default_grid(dataset.training, n_columns, min_total_weight)
        current, defaults = self.model.get_params(), type(self.model)().get_params()
        return {name: values for name, values in grid.items() if current[name] == defaults[name]}

    @property
    def path_option(self) -> str | None:
        return path.option if (path := path_of(self.model)) else None

    def has_out_of_bag_error(self, tuned_options: Collection[str]) -> bool:
        model = self.model
        return (
            isinstance(model, protocols.BaggedEnsemble)
            and model.replace
            and model.max_samples is None
            and model.n_estimators >= _MIN_TREES_FOR_OUT_OF_BAG
            and {"replace", "max_samples", "n_estimators"}.isdisjoint(tuned_options)
        )

    def max_threads(self, dataset: Dataset) -> int:
        """Return 1 for small, quick fits, which spend their time in Python, where threads only wait for each other."""
        n_cells = len(dataset) * (dataset.training.design.width + 1)
        return 1 if n_cells < self.kind.min_cells_for_threads else _ALL_THREADS

    def prepare_fold(self, fold: FoldData, params: Params) -> tuple[NativeEstimator, Training]:
        """Return an unfitted model with those options, and the fold's training rows as that model encodes them."""
        # A fold may lack a level of a factor or, among many classes, the positive one. Neither may stop the fit.
        fold_params: Params = {"unseen": "average", "weight_type": fold.dataset.weight_type}
        if len(fold.dataset.classes or ()) > 2 or fold.dataset.arguments.is_binomial:  # whose labels are now 0 and 1
            fold_params["positive"] = None
        model = _unfitted_copy(self.model, params | fold_params)
        key = type(model), model.formula, Handling.of(model)
        if key not in fold.training_cache:
            with model._job() as job:
                training = model._prepare(*fold.dataset.subset(fold.train), job)
            if (groups := fold.dataset.training.groups) is not None:
                training = replace(training, groups=groups[fold.train][training.positions])
            fold.training_cache[key] = training
        return model, fold.training_cache[key]

    def fit_fold(self, fold: FoldData, params: Params) -> NativeEstimator:
        """Return a model with those options, fitted to the fold's training rows."""
        model, training = self.prepare_fold(fold, params)
        with model._job() as job:
            return model._fit_to(training, model._checked_options(), job)

    def _fit_and_predict(self, fold: FoldData) -> Predictions:
        return predict_test_rows(self.fit_fold(fold, {}), fold)

    def predict_path(self, option: str, values: Sequence[Any], fold: FoldData) -> list[Predictions | IslayError]:
        path = path_of(self.model)
        are_numbers = all(isinstance(value, Real) for value in values)
        if path and path.option == option and are_numbers and not fold.has_one_class:
            increasing = sorted(set(values))
            with suppress(IslayError):  # one value may be at fault, so each is then fitted by itself
                by_value = dict(zip(increasing, path.predict(self, increasing, fold), strict=True))
                return [by_value[value] for value in values]
        return super().predict_path(option, values, fold)

    def fit_to_all(self, dataset: Dataset) -> NativeEstimator:
        model, arguments = self._model_for_all_rows(dataset), dataset.arguments
        if dataset.training.groups is None:
            return model.fit(dataset.table, arguments.y, arguments.sample_weight)
        groups = np.zeros(dataset.table.n_rows, np.intp)
        groups[dataset.training.positions] = dataset.training.groups
        return model._fit_with_groups(dataset.table, arguments.y, arguments.sample_weight, groups)

    def _prepare_all_rows(self, dataset: Dataset, job: Job) -> Training:
        arguments = dataset.arguments
        return self._model_for_all_rows(dataset)._prepare(dataset.table, arguments.y, arguments.sample_weight, job)

    def _model_for_all_rows(self, dataset: Dataset) -> NativeEstimator:
        return _unfitted_copy(self.model, {"weight_type": dataset.arguments.weight_type})


def _unfitted_copy(model: NativeEstimator, params: Params) -> NativeEstimator:
    """Do the work of scikit-learn's `clone`, faster. A shallow copy is safe, since no fit changes a model's options."""
    duplicate = copy.copy(model)
    vars(duplicate).pop("_fit_", None)
    vars(duplicate).update(params)
    return duplicate


def class_scores(fitted: NativeEstimator, X: Any) -> tuple[np.ndarray, bool]:
    """Return a classifier's scores, of shape (n_samples, n_classes), and whether they are probabilities."""
    if protocols.has_probabilities(fitted):
        return fitted.predict_proba(X), True
    assert protocols.has_decision_function(fitted)
    return column_per_class(fitted.decision_function(X)), False


def predict_test_rows(fitted: NativeEstimator, fold: FoldData) -> Predictions:
    if fold.dataset.classes is None:
        return Predictions(fitted.predict(fold.test_rows))
    if not fold.needs_scores:
        return fold.from_labels(fitted._predict(fitted._columns(fold.test_rows)))
    return fold.from_scores(*class_scores(fitted, fold.test_rows))


@dataclass(frozen=True, eq=False)
class BaselineLearner(NativeLearner):
    """The model that ignores the predictors. It predicts the training rows' class proportions, mean or median.

    The folds compute that constant directly. `model` is a regression with only an intercept, and is fitted only if the
    baseline is chosen.
    """

    uses_median: bool = False

    def _constant(self, dataset: Dataset, rows: np.ndarray) -> np.ndarray:
        y, weights = dataset.y[rows], dataset.weights[rows]
        if dataset.classes is not None:
            return np.bincount(y, weights, len(dataset.classes)) / weights.sum()
        if self.uses_median:
            return np.quantile(y, 0.5, weights=weights, method="inverted_cdf")
        return np.average(y, weights=weights)

    def predict_fold(self, fold: FoldData) -> Predictions:
        constant = self._constant(fold.dataset, fold.train)
        n_rows = len(fold.test)
        if fold.dataset.classes is None:
            return Predictions(np.full(n_rows, constant), is_constant=True)
        probabilities = np.tile(constant, (n_rows, 1))
        return Predictions(np.full(n_rows, constant.argmax()), probabilities, has_probabilities=True, is_constant=True)

    def fit_to_all(self, dataset: Dataset) -> NativeEstimator:
        if self.uses_median:
            # Least squares gives the median if every response is the median. Rows that were dropped must drop again.
            y = np.full(dataset.table.n_rows, 0.0 if dataset.arguments.missing == "raise" else np.nan)
            y[dataset.training.positions] = self._constant(dataset, np.arange(len(dataset)))
            dataset = replace(dataset, arguments=replace(dataset.arguments, y=y))
        return super().fit_to_all(dataset)
