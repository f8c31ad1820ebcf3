"""The learners that a family other than the Gaussian calls for."""

from dataclasses import dataclass, replace
from typing import Any, Self

from islay.base.protocols import NativeEstimator
from islay.design.training import Training
from islay.evaluation.predictions import Predictions
from islay.model_selection.dataset import Dataset
from islay.model_selection.fold_data import FoldData
from islay.model_selection.learners.base import Params
from islay.model_selection.learners.native import BaselineLearner, NativeLearner


@dataclass(frozen=True, eq=False)
class PlugInLearner(NativeLearner):
    """A boosted model, with the Tweedie power that a GLM estimates from the same rows."""

    glm: NativeLearner | None  # None once a grid has set the power

    def with_params(self, params: Params) -> Self:
        learner = super().with_params(params)
        return replace(learner, glm=None) if "tweedie_power" in params else learner

    def prepare_fold(self, fold: FoldData, params: Params) -> tuple[NativeEstimator, Training]:
        if self.glm is not None:
            params = _power_of(self.glm.fit_fold(fold, {})) | params
        return super().prepare_fold(fold, params)

    def fit_to_all(self, dataset: Dataset) -> NativeEstimator:
        if self.glm is None:
            return super().fit_to_all(dataset)
        return NativeLearner(self.model).with_params(_power_of(self.glm.fit_to_all(dataset))).fit_to_all(dataset)


def _power_of(glm: Any) -> Params:
    return {"tweedie_power": glm.power_}


@dataclass(frozen=True, eq=False)
class OffsetBaselineLearner(BaselineLearner):
    """The GLM of an intercept and an offset. Its predictions differ from row to row, so each fold fits it."""

    def predict_fold(self, fold: FoldData) -> Predictions:
        return self._fit_and_predict(fold)
