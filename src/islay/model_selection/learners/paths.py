"""Predictions at many values of one option, for about the cost of one fit.

Each function takes the values in increasing order, and returns the predictions for the fold's test rows at each.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol, cast

from islay.base import protocols
from islay.base.protocols import NativeEstimator
from islay.design.training import Training
from islay.evaluation.predictions import Predictions
from islay.model_selection.fold_data import FoldData
from islay.model_selection.learners.base import Params


class FoldFitter(Protocol):
    """What a path needs of a `NativeLearner`."""

    def prepare_fold(self, fold: FoldData, params: Params) -> tuple[NativeEstimator, Training]: ...

    def fit_fold(self, fold: FoldData, params: Params) -> NativeEstimator: ...


class OptionPath(NamedTuple):
    option: str
    predict: Callable[[FoldFitter, Sequence[Any], FoldData], list[Predictions]]


def _neighbor_path(learner: FoldFitter, ks: Sequence[int], fold: FoldData) -> list[Predictions]:
    """The nearest neighbours for the largest k include those for every smaller k."""
    fitted = cast(protocols.HasNeighborPath, learner.fit_fold(fold, {"n_neighbors": ks[-1]}))
    return list(map(fold.from_outputs, fitted._along_k(fold.test_rows, ks)))


def _pruning_path(learner: FoldFitter, alphas: Sequence[float], fold: FoldData) -> list[Predictions]:
    """The tree for the smallest alpha contains the tree for every larger one (section 8.1.1)."""
    fitted = cast(protocols.PrunedFit, learner.fit_fold(fold, {"ccp_alpha": alphas[0]}))
    predict = fitted.predict_path if fold.dataset.classes is None else fitted.predict_proba_path
    return list(map(fold.from_outputs, predict(fold.test_rows, [max(alpha, fitted.ccp_alpha_) for alpha in alphas])))


def _boosting_path(learner: FoldFitter, n_trees: Sequence[int], fold: FoldData) -> list[Predictions]:
    """A boosted model with fewer trees is the start of the one with the most."""
    fitted = cast(protocols.StagedFit, learner.fit_fold(fold, {"n_estimators": n_trees[-1]}))
    predict = fitted.staged_predict if fold.dataset.classes is None else fitted.staged_predict_proba
    return list(map(fold.from_outputs, predict(fold.test_rows, n_trees)))


def _cost_path(learner: FoldFitter, costs: Sequence[float], fold: FoldData) -> list[Predictions]:
    """An SVM's fits share their kernel values, and each starts from the solution at the cost before."""
    model, training = learner.prepare_fold(fold, {})
    outputs = cast(protocols.HasCostPath, model)._along_cost(training, fold.test_rows, costs)
    return list(map(Predictions if fold.dataset.classes is None else fold.from_scores, outputs))


def path_of(model: NativeEstimator) -> OptionPath | None:
    """Return the path that a model offers with its present options, if any."""
    if isinstance(model, protocols.HasNeighborPath):
        return OptionPath("n_neighbors", _neighbor_path)
    if isinstance(model, protocols.HasPruningPath):
        return OptionPath("ccp_alpha", _pruning_path)
    if isinstance(model, protocols.HasStages):
        return None if model.early_stopping not in (False, "auto") else OptionPath("n_estimators", _boosting_path)
    if isinstance(model, protocols.HasCostPath):
        is_calibrated = isinstance(model, protocols.HasProbabilityOption) and model.probability
        return None if is_calibrated else OptionPath("C", _cost_path)  # the path gives only uncalibrated scores
    return None
