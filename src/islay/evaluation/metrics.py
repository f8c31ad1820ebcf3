"""The measures of prediction error.

Every metric is a loss, so that lower is better. A score such as the AUC becomes 1 - AUC. Throughout, `y` holds the true
values or the indices of the true classes, and every row has a weight.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from islay.design.response import Classes
from islay.errors import OptionError, suggestion
from islay.evaluation.curves import counts_by_threshold, roc_curve
from islay.evaluation.predictions import Predictions
from islay.glm.families import UnivariateFamily
from islay.reporting.labels import label_of

# A predicted probability or mean of 0 would make a loss infinite.
_MIN_PROBABILITY = 1e-15
_MIN_MEAN = 1e-15
# A comparison counts a mean as at least this fraction of the response, or of the mean response if that is less. With
# `_MIN_MEAN` alone, one leaf of zeros or one separated level would outweigh all the other rows.
_BOUND_FRACTION = 1e-3

# A loss of (y, predictions, weights, the index of the positive class or None).
LossFunction = Callable[[np.ndarray, Predictions, np.ndarray, int | None], float]


@dataclass(frozen=True)
class Metric:
    name: str
    description: str
    loss_function: LossFunction
    needs: Literal["values", "scores", "probabilities"] = "values"
    score_name: str | None = None  # the name under which 1 - loss is reported, such as "accuracy"
    is_pooled: bool = False  # whether it is computed once on the test rows of all folds, since small folds bias it
    is_root: bool = False  # whether the error is the square root of the mean loss, which the `Scorer` takes
    balances_classes: bool = False  # whether every class gets the same total weight
    positive: int | None = None  # the index of the positive class

    @property
    def label(self) -> str:
        """The heading of a column of these errors."""
        if self.score_name:
            return self.description[0].upper() + self.description[1:]
        return label_of(self.name, METRIC_LABELS)

    def accepts(self, predictions: Predictions) -> bool:
        """Return whether the predictions have what this metric needs."""
        if self.needs == "probabilities":
            return predictions.has_probabilities
        return self.needs == "values" or predictions.scores is not None

    def loss(self, y: np.ndarray, predictions: Predictions, weights: np.ndarray) -> float:
        """Return the loss, or NaN if the predictions lack what it needs."""
        return self.loss_function(y, predictions, weights, self.positive) if self.accepts(predictions) else np.nan


def _weighted_mean(row_losses: Callable[[np.ndarray, Predictions], np.ndarray]) -> LossFunction:
    def loss(y: np.ndarray, predictions: Predictions, weights: np.ndarray, _: int | None) -> float:
        with np.errstate(over="ignore"):
            return float(row_losses(y, predictions) @ weights / weights.sum())

    return loss


def _one_versus_rest(score: Callable[[np.ndarray, Predictions, np.ndarray, int], float]) -> LossFunction:
    """Return the loss that is 1 less the positive class's score or, without one, less the mean score of the classes."""

    def loss(y: np.ndarray, predictions: Predictions, weights: np.ndarray, positive: int | None) -> float:
        with np.errstate(invalid="ignore"):
            classes = np.unique(y) if positive is None else [positive]
            return 1 - float(np.mean([score(y == index, predictions, weights, index) for index in classes]))

    return loss


def _class_scores(predictions: Predictions, index: int) -> np.ndarray:
    """Return the rows' scores for one class.

    A constant model ties all rows. Its constant is lowest in the folds that test the most positives, so once the folds
    are pooled its true scores would rank the rows worse than chance.
    """
    assert predictions.scores is not None
    return np.zeros(len(predictions.values)) if predictions.is_constant else predictions.scores[:, index]


def _auc(is_positive: np.ndarray, predictions: Predictions, weights: np.ndarray, index: int) -> float:
    _, false_positive_rates, true_positive_rates = roc_curve(is_positive, _class_scores(predictions, index), weights)
    return float(np.trapezoid(true_positive_rates, false_positive_rates))


def _average_precision(is_positive: np.ndarray, predictions: Predictions, weights: np.ndarray, index: int) -> float:
    _, false_positives, true_positives = counts_by_threshold(is_positive, _class_scores(predictions, index), weights)
    precisions = true_positives / (true_positives + false_positives)
    return np.diff(true_positives, prepend=0) @ precisions / true_positives[-1]


def _f1(is_positive: np.ndarray, predictions: Predictions, weights: np.ndarray, index: int) -> float:
    is_predicted = predictions.values == index
    return 2 * (weights @ (is_positive & is_predicted)) / (weights @ is_positive + weights @ is_predicted)


def _true_class_probability(y: np.ndarray, predictions: Predictions) -> np.ndarray:
    assert predictions.scores is not None
    return predictions.scores[np.arange(len(y)), y]


def _log_loss(y: np.ndarray, predictions: Predictions) -> np.ndarray:
    return -np.log(np.maximum(_true_class_probability(y, predictions), _MIN_PROBABILITY))


def _multinomial_deviance(y: np.ndarray, predictions: Predictions) -> np.ndarray:
    return 2 * _log_loss(y, predictions)


def _brier(y: np.ndarray, predictions: Predictions) -> np.ndarray:
    """Return the squared distance of the probabilities from the true class's indicator, halved for two classes."""
    assert predictions.scores is not None
    squares = np.square(predictions.scores).sum(axis=1) - 2 * _true_class_probability(y, predictions) + 1
    return squares / 2 if predictions.scores.shape[1] == 2 else squares


def bounded_means(family: UnivariateFamily, y: np.ndarray, means: np.ndarray, mean_response: float) -> np.ndarray:
    """Keep each mean off any end of its range that its response is not at, since the deviance is infinite there."""
    _, high = family.mean_range
    means = np.where(y > 0, np.maximum(means, _BOUND_FRACTION * np.minimum(y, mean_response)), means)
    if np.isinf(high):
        return means
    ceiling = high - _BOUND_FRACTION * (high - np.maximum(y, mean_response))
    return np.where(y < high, np.minimum(means, ceiling), means)


def deviance_metric(family: UnivariateFamily, mean_response: float | None = None) -> Metric:
    """Return the mean deviance. With a `mean_response`, it is that of the `bounded_means`."""
    low, high = family.mean_range

    def unit_deviances(y: np.ndarray, predictions: Predictions) -> np.ndarray:
        means = predictions.values
        if mean_response is not None:
            means = bounded_means(family, y, means, mean_response)
        floor = low + _MIN_MEAN * (1 if family.takes_zero else y)
        return family.unit_deviance(y, np.clip(means, floor, high - _MIN_PROBABILITY))

    name = family.name.removeprefix("quasi").replace("_", " ")
    name = " ".join(word.title() if word in ("gaussian", "poisson", "tweedie") else word for word in name.split())
    parameters = "".join(f", at a {key} of {value:.4g}" for key, value in family.parameters.items())
    return Metric("deviance", f"mean {name} deviance{parameters}", _weighted_mean(unit_deviances))


_ERROR_RATE = _weighted_mean(lambda y, predictions: y != predictions.values)
_SQUARED_ERROR = _weighted_mean(lambda y, predictions: np.square(y - predictions.values))
_ABSOLUTE_ERROR = _weighted_mean(lambda y, predictions: np.abs(y - predictions.values))
_CLASSIFICATION_METRICS = [
    Metric("error", "error rate", _ERROR_RATE, score_name="accuracy"),
    Metric("balanced_error", "balanced error rate", _ERROR_RATE, balances_classes=True),
    Metric("auc", "1 - AUC", _one_versus_rest(_auc), "scores", score_name="auc"),
    Metric("log_loss", "log loss", _weighted_mean(_log_loss), "probabilities"),
    Metric("brier", "Brier score", _weighted_mean(_brier), "probabilities"),
    Metric("pr_auc", "1 - PR-AUC", _one_versus_rest(_average_precision), "scores", score_name="pr_auc", is_pooled=True),
    Metric("f1", "1 - F1", _one_versus_rest(_f1), score_name="f1", is_pooled=True),
    Metric("deviance", "mean deviance", _weighted_mean(_multinomial_deviance), "probabilities"),
    Metric("pooled_auc", "1 - pooled AUC", _one_versus_rest(_auc), "scores", score_name="pooled_auc", is_pooled=True),
]
_REGRESSION_METRICS = [
    Metric("mse", "mean squared error", _SQUARED_ERROR),
    Metric("rmse", "root mean squared error", _SQUARED_ERROR, is_root=True),
    Metric("mae", "mean absolute error", _ABSOLUTE_ERROR),
]
# The labels in summaries, where they are not simply the names written as words.
METRIC_LABELS = {
    "balanced_error": "Balanced error rate",
    "brier": "Brier score",
    "mae": "MAE",
    "pooled_auc": "Pooled AUC",
    "pr_auc": "PR-AUC",
    "r_squared": "R-squared",
    "rmse": "RMSE",
}


def classification_metrics(positive: int | None) -> dict[str, Metric]:
    return {metric.name: replace(metric, positive=positive) for metric in _CLASSIFICATION_METRICS}


def available_metrics(classes: Classes | None, positive: Any, family: UnivariateFamily, y: Any) -> dict[str, Metric]:
    """Return the metrics for a response, by name. A regression has a deviance only if `y` is in the family's range."""
    if classes is not None:
        return classification_metrics(classes.positive_index(positive))
    if positive is not None:
        raise OptionError("positive names a class, and the response is a quantity.")
    metrics = {metric.name: metric for metric in _REGRESSION_METRICS}
    low, high = family.mean_range
    if (y.min() >= low if family.takes_zero else y.min() > low) and y.max() <= high:
        metrics["deviance"] = deviance_metric(family)
    return metrics


def metric_named(name: str, metrics: dict[str, Metric]) -> Metric:
    if not isinstance(name, str) or name not in metrics:
        task = "regression" if "mse" in metrics else "classification"
        raise OptionError(f"There is no {task} metric {name!r}. {suggestion(str(name), metrics, 'metrics')}")
    return metrics[name]


def ranking_metric_name(name: str | None, is_classification: bool) -> str:
    """Apply the default of `compare` and `tune`. It is not the error rate, which ignores how a rare class is ranked."""
    if name is not None:
        return name
    return "log_loss" if is_classification else "rmse"
