"""The learners that a family other than the Gaussian calls for."""

import copy
import math
from dataclasses import dataclass, replace
from typing import Any, Self

from islay.base.protocols import NativeEstimator
from islay.design.training import Training
from islay.model_selection.dataset import Dataset
from islay.model_selection.evaluation.predictions import Predictions
from islay.model_selection.fold_data import FoldData
from islay.model_selection.learners.base import Params
from islay.model_selection.learners.native import BaselineLearner, NativeLearner


@dataclass(frozen=True, eq=False)
class PlugInLearner(NativeLearner):
    """A GAM or a boosted model, with the theta or the Tweedie power that a GLM estimates from the same rows."""

    glm: NativeLearner | None  # None once a grid has set that parameter

    def with_params(self, params: Params) -> Self:
        learner = super().with_params(params)
        return replace(learner, glm=None) if params.keys() & {"theta", "power", "tweedie_power"} else learner

    def prepare_fold(self, fold: FoldData, params: Params) -> tuple[NativeEstimator, Training]:
        if self.glm is not None:
            # The GLM encodes the rows in its own way, so it must not share the fold's cache.
            own_fold = copy.copy(fold)
            own_fold.training_cache = {}
            params = self._estimates(self.glm.fit_fold(own_fold, {})) | params
        return super().prepare_fold(fold, params)

    def fit_to_all(self, dataset: Dataset) -> NativeEstimator:
        if self.glm is None:
            return super().fit_to_all(dataset)
        return NativeLearner(self.model).with_params(self._estimates(self.glm.fit_to_all(dataset))).fit_to_all(dataset)

    def _estimates(self, glm: Any) -> Params:
        if glm.family == "tweedie":
            return {"power" if self.kind.family_option == "family" else "tweedie_power": glm.power_}
        return {"theta": glm.theta_} if math.isfinite(glm.theta_) else {"family": "poisson"}


@dataclass(frozen=True, eq=False)
class OffsetBaselineLearner(BaselineLearner):
    """The GLM of an intercept and an offset. Its predictions differ from row to row, so each fold fits it."""

    def predict_fold(self, fold: FoldData) -> Predictions:
        return self._fit_and_predict(fold)
