"""What every classifier, and every regressor, has in common."""

from abc import abstractmethod
from collections.abc import Mapping
from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.metrics import r2_score

from islay.base.estimator import Estimator, SolutionT
from islay.data.columns import Factor, Matrix, Values, level_text
from islay.data.table import as_table
from islay.design.response import Classes
from islay.design.training import Training, read_weights
from islay.errors import OptionError, listing
from islay.runtime.job import Job, start_job


class _Predictor(Estimator[SolutionT]):
    @abstractmethod
    def _predict(self, X: Matrix, job: Job) -> np.ndarray:
        """Numbers, or places among the classes."""

    def _job(self) -> Any:
        self._rules["n_jobs"].enforce("n_jobs", self.n_jobs)
        return start_job("Predicting", self.n_jobs)

    def _predicted(self, X: Matrix) -> np.ndarray:
        with self._job() as job:
            return self._predict(X, job)

    def _judged(self, X: Any, y: Any, sample_weight: Any) -> tuple[Values, np.ndarray, np.ndarray]:
        """The truth, the predictions and the weights. Incomplete rows are treated as in `fit`."""
        fitted, table = self._fitted, as_table(X)
        columns, truth = fitted.design.observed(table, y, fitted.options["missing"] == "drop", type(self).__name__)
        weights = read_weights(sample_weight, table.n_rows)[columns.positions]
        return truth, self._predicted(fitted.design.encode(columns)), weights


class Classifier(ClassifierMixin, _Predictor[SolutionT]):
    _classifies = True

    @property
    def _classes(self) -> Classes:
        classes = self._fitted.design.response.classes
        assert classes is not None
        return classes

    @property
    def classes_(self) -> np.ndarray:
        """The labels, sorted."""
        return self._classes.array

    def predict(self, X: Any) -> np.ndarray:
        """The class of each row of a table or array."""
        return self.classes_[self._predicted(self._encode(X))]

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """The share of rows classified rightly. Without `y`, the formula gives the response."""
        truth, predicted, weights = self._judged(X, y, sample_weight)
        assert isinstance(truth, Factor)
        return float(np.average(truth.places_in(self._classes.names) == predicted, weights=weights))


class Regressor(RegressorMixin, _Predictor[SolutionT]):
    _classifies = False

    def predict(self, X: Any) -> np.ndarray:
        """The predicted response of each row, on the scale of the formula's left side."""
        return self._predicted(self._encode(X))

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """R squared. Without `y`, the formula gives the response."""
        truth, predicted, weights = self._judged(X, y, sample_weight)
        return float(r2_score(truth, predicted, sample_weight=weights))


def weights_with_classes(training: Training, class_weight: Mapping[Any, float] | str | None) -> np.ndarray:
    """Each row's weight times its class's. "balanced" gives every class the same total."""
    classes = training.classes
    if class_weight is None:
        return training.weights
    if isinstance(class_weight, str):
        totals = np.bincount(training.y, training.weights)
        return training.weights * (totals.mean() / totals)[training.y]
    named = Factor(np.arange(len(class_weight)), np.array([level_text(key) for key in class_weight], dtype=object))
    places = named.places_in(classes.names)
    # A fold may lack a class, so an unknown key is a slip only if some class is left without a weight.
    if (places < 0).any() and (places >= 0).sum() < len(classes):
        raise OptionError(
            f"class_weight names {listing(named.labels[places < 0])}, but the classes are {listing(classes.names)}."
        )
    by_class = np.ones(len(classes))
    by_class[places[places >= 0]] = np.array(list(class_weight.values()), float)[places >= 0]
    return training.weights * by_class[training.y]
