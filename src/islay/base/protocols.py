"""What cross-validation, tuning and comparison need of an estimator.

Any scikit-learn classifier or regressor is a `SupervisedEstimator`, and islay's are also `NativeEstimator`s. The other
protocols are optional abilities. An estimator does not inherit from them: it has an ability if it has the members.

Test for an ability with `isinstance`. The exceptions are `predict_proba` and `decision_function`, which scikit-learn
hides or shows according to an estimator's options. From Python 3.12 `isinstance` finds such a method even while it is
hidden, so these two have functions of their own.
"""

from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any, Protocol, Self, TypeGuard, runtime_checkable

import numpy as np
from sklearn.base import is_classifier, is_regressor

from islay.base.estimator import Estimator
from islay.base.fitted import Fitted
from islay.base.options import ParamGrid
from islay.data.columns import Columns, Values
from islay.data.table import InputTable
from islay.design.training import Training
from islay.reporting.summary import Summary
from islay.runtime.job import Job

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class SupervisedEstimator(Protocol):
    """A classifier or a regressor with scikit-learn's interface."""

    def fit(self, X: Any, y: Any, /, *args: Any, **kwargs: Any) -> Self: ...

    def predict(self, X: Any, /) -> np.ndarray: ...

    def get_params(self, deep: bool = True) -> dict[str, Any]: ...

    def set_params(self, **params: Any) -> Self: ...


class NativeEstimator(SupervisedEstimator, Protocol):
    """One of islay's estimators.

    Its `fit` has two steps, `_prepare` and `_fit_to`. Tuning calls them separately, so that a fold's rows are encoded
    once for all the settings. The members with an underscore are private to islay, and not to the estimator's class.
    """

    formula: str | None
    missing: str
    max_levels: int | None
    n_jobs: int | None

    def summary(self) -> Summary: ...

    def plot(self, X: Any = None, y: Any = None) -> "Figure": ...

    @classmethod
    def _stored_name(cls) -> str:
        """Return the name of the islay class that this one is or extends."""

    def _checked_options(self) -> dict[str, Any]:
        """Return the options, or raise OptionError if one is invalid."""

    def _job(self) -> AbstractContextManager[Job]:
        """Start a job with the estimator's threads, or with those of the job that hosts this thread."""

    def _prepare(self, X: Any, y: Any, sample_weight: Any, job: Job, /) -> Training:
        """Check the arguments of `fit`, and learn how to encode them."""

    def _fit_with_groups(self, X: Any, y: Any, sample_weight: Any, groups: Any, /) -> Self:
        """Do as `fit`, and keep each group's rows together in any folds that the fit makes for itself."""

    def _fit_to(self, training: Training, options: dict[str, Any], job: Job, /) -> Self:
        """Fit to rows that `_prepare` returned."""

    def _default_grid(self, training: Training, n_columns: int, min_total_weight: float, /) -> ParamGrid:
        """Return the values to try for each option when the user gives no grid."""

    @property
    def _fitted(self) -> Fitted[Any]:
        """All that the last fit learned."""

    def _columns(self, X: Any, /) -> Columns:
        """Read the predictors of new rows."""

    def _weighted(self, X: Any, y: Any, sample_weight: Any, /) -> tuple[Columns, Values, np.ndarray]:
        """Read the predictors, the response and the weights of new rows, leaving out the rows that `fit` would."""

    def _predict(self, columns: Columns, /) -> np.ndarray:
        """Return each row's predicted value, or the index of its predicted class."""


class ProbabilisticClassifier(Protocol):
    classes_: np.ndarray

    def predict_proba(self, X: Any, /) -> np.ndarray: ...


class DecisionClassifier(Protocol):
    classes_: np.ndarray

    def decision_function(self, X: Any, /) -> np.ndarray: ...


def is_supervised(model: object) -> TypeGuard[SupervisedEstimator]:
    is_estimator = not isinstance(model, type) and hasattr(model, "__sklearn_tags__")
    return is_estimator and (is_classifier(model) or is_regressor(model))


def is_native(model: object) -> TypeGuard[NativeEstimator]:
    return isinstance(model, Estimator)


def has_probabilities(model: object) -> TypeGuard[ProbabilisticClassifier]:
    return hasattr(model, "predict_proba")


def has_decision_function(model: object) -> TypeGuard[DecisionClassifier]:
    return hasattr(model, "decision_function")


@runtime_checkable
class HasRandomState(Protocol):
    random_state: int | np.random.RandomState | None


@runtime_checkable
class HasPositiveClass(Protocol):
    positive: Any


@runtime_checkable
class HasFamily(Protocol):
    """A regression whose `family` names the distribution of the response, and so the deviance that measures it."""

    family: str


@runtime_checkable
class HasLoss(Protocol):
    """A regression whose `loss` may be the deviance of a family, and then has its name."""

    loss: str


@runtime_checkable
class HasKernel(Protocol):
    kernel: object


@runtime_checkable
class HasProbabilityOption(Protocol):
    """A classifier that gives probabilities only with ``probability=True``, which costs several more fits."""

    probability: bool


@runtime_checkable
class HasSmoothingOption(Protocol):
    """A classifier whose probabilities are proportions of votes, which can be 0 unless `smoothing` is positive."""

    smoothing: float


@runtime_checkable
class HasPruningCriterion(Protocol):
    prune_by: str


@runtime_checkable
class BaggedEnsemble(Protocol):
    """An average of `n_estimators` models, each fitted to a random sample of the rows."""

    n_estimators: int
    max_samples: float | None
    replace: bool


class OutOfBagFit(Protocol):
    """A fitted `BaggedEnsemble`. A regressor has the first of these, and a classifier has the second."""

    oob_prediction_: np.ndarray
    oob_decision_function_: np.ndarray


class AdditiveFit(Protocol):
    """A fitted GAM."""

    formula: str | None

    @property
    def _is_straight(self) -> bool:
        """Whether every smooth came out close to a straight line."""


# The rest predict at many values of one option for about the cost of one fit. The values come in increasing order.
# Only classifiers have the methods for probabilities, so those are declared apart.


@runtime_checkable
class HasNeighborPath(Protocol):
    def _along_k(self, X: InputTable, ks: Sequence[int], /) -> list[np.ndarray]:
        """Return the predictions or the probabilities for each number of neighbours, up to the fitted number."""


@runtime_checkable
class HasPruningPath(Protocol):
    def predict_path(self, X: InputTable, ccp_alphas: Sequence[float], /) -> np.ndarray: ...


class PrunedFit(HasPruningPath, Protocol):
    ccp_alpha_: float

    def predict_proba_path(self, X: InputTable, ccp_alphas: Sequence[float], /) -> np.ndarray: ...


@runtime_checkable
class HasStages(Protocol):
    early_stopping: bool | str

    def staged_predict(self, X: InputTable, stages: Sequence[int], /) -> Iterable[np.ndarray]: ...


class StagedFit(HasStages, Protocol):
    def staged_predict_proba(self, X: InputTable, stages: Sequence[int], /) -> Iterable[np.ndarray]: ...


@runtime_checkable
class HasCostPath(Protocol):
    def _along_cost(self, training: Training, X: InputTable, costs: Sequence[float], /) -> list[np.ndarray]:
        """Fit at each cost, starting from the last solution, and return the predictions or the scores for `X`."""
