"""One split: fitting models to its training rows, and forecasting its test rows."""

import copy
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from islay.base.tasks import column_per_class
from islay.data.columns import Strangers
from islay.data.parts import Part
from islay.design.design import Design
from islay.design.training import Training
from islay.errors import IslayError
from islay.selection.folds import Split
from islay.selection.metrics import Forecast
from islay.selection.study import Study

Settings = dict[str, Any]


def with_settings(model: Any, settings: Settings) -> Any:
    """An unfitted copy. It is quicker than scikit-learn's clone, and no fit changes its options."""
    own = copy.copy(model)
    vars(own).pop("_fit_", None)
    vars(own).update(settings)
    return own


class Trial:
    """For one kind of model. Without `wants_scores` a classifier gives only its labels."""

    def __init__(self, study: Study, split: Split, wants_scores: bool) -> None:
        self.study, self.test, self.train, self.wants_scores = study, split.test, split.train, wants_scores
        self._strangers = Strangers({})
        self._trainings: dict[str | None, Training] = {}

    @cached_property
    def arguments(self) -> tuple[Any, ...]:
        return self.study.arguments(self.train)

    @cached_property
    def present(self) -> np.ndarray:
        """The classes that there are to train on."""
        return np.flatnonzero(np.bincount(self.study.y[self.train]))

    def new_rows(self, design: Design) -> Part:
        """The test rows. A level that the training rows lack is their commonest, or to a tree, missing."""
        self._strangers.usual = {name: own.commonest for name, own in design.inputs.choices.items()}
        return self.study.table.of(self.study.training.positions[self.test], self._strangers)

    @property
    def replaced(self) -> dict[str, np.ndarray]:
        """For each term, the test rows that had such a level."""
        return {label: self.test[sorted(rows)] for label, rows in self._strangers.rows.items()}

    def widened(
        self, places: np.ndarray, scores: np.ndarray | None = None, has_probabilities: bool = False
    ) -> Forecast:
        """From the training rows' classes to the study's. One that they lack is never predicted."""
        assert self.study.classes is not None
        if scores is not None and len(self.present) < len(self.study.classes):
            wide = np.full((len(scores), len(self.study.classes)), 0.0 if has_probabilities else -np.inf)
            wide[:, self.present] = scores
            scores = wide
        return Forecast(self.present[places], scores, has_probabilities)

    def from_probabilities(self, probabilities: np.ndarray) -> Forecast:
        return self.widened(probabilities.argmax(axis=1), probabilities, True)

    def forecast_of(self, fitted: Any) -> Forecast:
        new = self.new_rows(fitted._fitted.design)
        if self.study.classes is None:
            return Forecast(fitted.predict(new))
        if not self.wants_scores:
            return self.widened(fitted._predict(fitted._columns(new)))
        if hasattr(fitted, "predict_proba"):
            return self.from_probabilities(fitted.predict_proba(new))
        scores = column_per_class(fitted.decision_function(new))
        return self.widened(scores.argmax(axis=1), scores)

    @property
    def has_one_class(self) -> bool:
        return self.study.classes is not None and len(self.present) == 1

    def forecast(self, model: Any) -> Forecast:
        if self.has_one_class:
            return self.from_probabilities(np.ones((len(self.test), 1)))
        return self.forecast_of(self.fitted(model, {}))

    def fitted(self, model: Any, settings: Settings) -> Any:
        """Settings that leave the formula alone share its encoding."""
        own = with_settings(model, settings)
        with own._job() as job:
            if own.formula not in self._trainings:
                self._trainings[own.formula] = own._prepare(*self.arguments, job)
            return own._fit_to(self._trainings[own.formula], own._checked_options(), job)

    def each(self, model: Any, option: str, values: Sequence[Any]) -> list[Forecast | IslayError]:
        """A fit for each value. One that cannot be made gives its error."""
        found: list[Forecast | IslayError] = []
        for value in values:
            try:
                found.append(self.forecast(with_settings(model, {option: value})))
            except IslayError as error:
                found.append(error)
        return found
