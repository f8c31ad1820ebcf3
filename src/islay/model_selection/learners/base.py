"""The interface through which cross-validation fits a model and gets its predictions."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any, Self, cast

import numpy as np

from islay.base.family_options import FamilyOptions
from islay.base.likelihood import LikelihoodModel
from islay.base.options import ParamGrid
from islay.base.protocols import HasFamily, HasLoss, HasProbabilityOption, SupervisedEstimator
from islay.catalog import MODELS, ModelKind
from islay.errors import IslayError, OptionError
from islay.evaluation.metrics import Metric
from islay.evaluation.predictions import Predictions
from islay.glm.families import REGRESSION_FAMILIES, UnivariateFamily
from islay.model_selection.dataset import Dataset
from islay.model_selection.fold_data import FoldData
from islay.runtime.job import Job

Params = dict[str, Any]  # values for some of a model's options, as `set_params` takes them


@dataclass(frozen=True, eq=False)
class Learner(ABC):
    """An unfitted model, and the way to fit it to a fold.

    A learner never changes and each fit is made on a copy of its model, so threads can share it. The defaults here suit
    a model of which nothing is known.
    """

    model: SupervisedEstimator

    @property
    def name(self) -> str:
        return type(self.model).__name__

    @property
    def short_name(self) -> str | None:
        """The model's name in the catalog, or None for another library's model."""
        return None

    @property
    def kind(self) -> ModelKind | None:
        """The model's entry in the catalog, or None for another library's model."""
        return None if self.short_name is None else MODELS[self.short_name]

    # These four options of islay's models apply to a whole run. Another library's options of the same names may mean
    # something else, so they are not read.

    @property
    def formula(self) -> str | None:
        return None

    @property
    def cluster(self) -> str | None:
        """The column of clusters, which a fit reads beside those of the formula."""
        return None

    @property
    def missing(self) -> str:
        return "raise"

    @property
    def positive(self) -> Any:
        return None

    @property
    def n_jobs(self) -> int | None:
        return None

    @property
    def notes(self) -> list[str]:
        """What the user should know of how the model was fitted."""
        return []

    @abstractmethod
    def with_params(self, params: Params) -> Self: ...

    @abstractmethod
    def with_probabilities(self) -> Self:
        """Return a learner that calibrates a classifier's scores, if it has no probabilities of its own."""

    @abstractmethod
    def for_tuning(self) -> Self:
        """Return a learner that does not calibrate its scores, since a search does that once for all its folds."""

    def params_for_metric(self, metric: Metric, has_default_grid: bool) -> Params:
        """Return changes to the default options that would make tuning by this metric choose a constant model."""
        return {}

    @abstractmethod
    def adapted_to(self, dataset: Dataset, job: Job) -> Self:
        """Return a learner that is ready for this dataset.

        This may raise if the table cannot be used. The error then names a row of the whole table, and not of a fold.
        """

    @abstractmethod
    def check_param(self, name: str, value: Any) -> None:
        """Raise OptionError if a grid cannot have this value for this option."""

    def default_grid(self, dataset: Dataset, min_total_weight: float, job: Job) -> ParamGrid:
        """Return the values to try when the user gives no grid, for fits to rows of at least that total weight."""
        return {}

    @property
    def path_option(self) -> str | None:
        """The option for which `predict_path` gives all values for about the cost of one fit, if there is one."""
        return None

    def has_out_of_bag_error(self, tuned_options: Collection[str]) -> bool:
        """Return whether nearly every row is out of bag for some trees, whatever values those options take."""
        return False

    def max_threads(self, dataset: Dataset) -> int:
        """Return how many fits to run at once."""
        return 1

    def predict_fold(self, fold: FoldData) -> Predictions:
        """Fit to the fold's training rows, and predict its test rows."""
        if fold.has_one_class:  # no classifier can be fitted, and any would predict that class
            return fold.from_outputs(np.ones((len(fold.test), 1)))
        return self._fit_and_predict(fold)

    @abstractmethod
    def _fit_and_predict(self, fold: FoldData) -> Predictions: ...

    def predict_path(self, option: str, values: Sequence[Any], fold: FoldData) -> list[Predictions | IslayError]:
        """Return the result of `predict_fold` for each value of an option, or the error if it cannot be fitted."""
        results: list[Predictions | IslayError] = []
        for value in values:
            try:
                results.append(self.with_params({option: value}).predict_fold(fold))
            except IslayError as error:
                results.append(error)
        return results

    @abstractmethod
    def fit_to_all(self, dataset: Dataset) -> SupervisedEstimator:
        """Fit to all rows as the user would have, and return the model."""

    def require_outputs(self, metric: Metric, predictions: Predictions) -> None:
        """Raise OptionError if this learner's predictions lack the scores or probabilities that the metric needs."""
        if not metric.accepts(predictions):
            remedy = "Set probability=True" if isinstance(self.model, HasProbabilityOption) else "Choose another metric"
            raise OptionError(f"{self.name} gives no {metric.needs}, which {metric.name} needs. {remedy}.")


def weight_type_params(model: SupervisedEstimator) -> dict[str, str | None]:
    """Return the `weight_type` of a model and of each model nested in it, by their names in `get_params`."""
    return {name: value for name, value in model.get_params().items() if name.split("__")[-1] == "weight_type"}


def deviance_family(models: Sequence[SupervisedEstimator]) -> UnivariateFamily:
    """Return the family whose deviance measures these models. It is the Gaussian, unless they name just one other."""
    families = {family.name.removeprefix("quasi"): family for family in map(_family_of, models) if family is not None}
    families.pop("gaussian", None)
    return next(iter(families.values())) if len(families) == 1 else REGRESSION_FAMILIES["gaussian"]


def _family_of(model: SupervisedEstimator) -> UnivariateFamily | None:
    if isinstance(model, FamilyOptions):
        if isinstance(model, LikelihoodModel) and model.__sklearn_is_fitted__():
            return cast(UnivariateFamily, model._family)
        return model._chosen_family
    name = model.family if isinstance(model, HasFamily) else model.loss if isinstance(model, HasLoss) else None
    family = REGRESSION_FAMILIES.get(name) if isinstance(name, str) else None
    return None if family is None or family.parameters else family  # a name alone does not give a theta or a power
