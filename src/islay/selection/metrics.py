"""Measures of error. Each is a loss: lower is better."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from islay.errors import OptionError, suggestion

_LEAST_PROBABILITY = 1e-15


class Forecast(NamedTuple):
    """Numbers, or places among the classes. `scores` has a column a class, and may be probabilities."""

    values: np.ndarray
    scores: np.ndarray | None = None
    has_probabilities: bool = False

    def repeated(self, count: int) -> "Forecast":
        return self._replace(
            values=self.values.repeat(count), scores=None if self.scores is None else self.scores.repeat(count, 0)
        )


def roc_points(is_positive: np.ndarray, scores: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, ...]:
    """Falling thresholds, and the shares of the negatives and of the positives that reach each."""
    levels, places = np.unique(-scores, return_inverse=True)
    counts = (np.bincount(places, weights * own, len(levels)).cumsum() for own in (~is_positive, is_positive))
    with np.errstate(invalid="ignore"):
        return np.append(np.inf, -levels), *(np.append(0, own) / own[-1] for own in counts)


def auc(y: np.ndarray, scores: np.ndarray, weights: np.ndarray) -> float:
    """With more classes, the mean of each one's against the rest. It is NaN with one class."""
    present = np.unique(y) if scores.shape[1] > 2 else [1]
    curves = (roc_points(y == own, scores[:, own], weights) for own in present)
    return float(np.mean([np.trapezoid(found, false) for _, false, found in curves]))


def _own(y: np.ndarray, forecast: Forecast) -> np.ndarray:
    assert forecast.scores is not None
    return forecast.scores[np.arange(len(y)), y]


def _brier(y: np.ndarray, forecast: Forecast) -> np.ndarray:
    assert forecast.scores is not None
    squares = np.square(forecast.scores).sum(axis=1) - 2 * _own(y, forecast) + 1
    return squares / 2 if forecast.scores.shape[1] == 2 else squares


@dataclass(frozen=True)
class Metric:
    """`of_rows` gives each row's loss; without it the metric is 1 - AUC."""

    name: str
    words: str
    of_rows: Callable[[np.ndarray, Forecast], np.ndarray] | None
    needs: str = "values"  # or "scores", or "probabilities"

    def suits(self, forecast: Forecast) -> bool:
        return {"values": True, "scores": forecast.scores is not None}.get(self.needs, forecast.has_probabilities)

    def row_weights(self, y: np.ndarray, weights: np.ndarray, tested: np.ndarray) -> np.ndarray:
        if self.name != "balanced_error":
            return weights
        totals = np.bincount(y[tested], weights[tested], y.max() + 1)
        return weights / np.where(totals > 0, totals, 1)[y]

    def of_fold(self, y: np.ndarray, forecast: Forecast, weights: np.ndarray) -> float:
        if not self.suits(forecast):
            return np.nan
        if self.of_rows is None:
            assert forecast.scores is not None
            return 1 - auc(y, forecast.scores, weights)
        with np.errstate(over="ignore"):
            return float(self.of_rows(y, forecast) @ weights / weights.sum())


def _table(*metrics: Metric) -> dict[str, Metric]:
    return {metric.name: metric for metric in metrics}


CLASSIFICATION = _table(
    Metric("error", "share misclassified", lambda y, forecast: y != forecast.values),
    Metric("balanced_error", "mean of the classes' error rates", lambda y, forecast: y != forecast.values),
    Metric("auc", "1 - AUC", None, "scores"),
    Metric(
        "log_loss", "log loss", lambda y, own: -np.log(np.maximum(_own(y, own), _LEAST_PROBABILITY)), "probabilities"
    ),
    Metric("brier", "Brier score", _brier, "probabilities"),
)
REGRESSION = _table(
    Metric("mse", "mean squared error", lambda y, forecast: np.square(y - forecast.values)),
    Metric("rmse", "root mean squared error", lambda y, forecast: np.square(y - forecast.values)),
    Metric("mae", "mean absolute error", lambda y, forecast: np.abs(y - forecast.values)),
)


def metric_named(name: str | None, classifies: bool) -> Metric:
    known = CLASSIFICATION if classifies else REGRESSION
    if name is not None and (not isinstance(name, str) or name not in known):
        task = "classification" if classifies else "regression"
        raise OptionError(f"There is no {task} metric {name!r}. {suggestion(str(name), known, 'metrics')}")
    return known[name or next(iter(known))]


class Judge:
    """A metric on some folds' test rows."""

    def __init__(self, metric: Metric, y: np.ndarray, weights: np.ndarray, tests: Sequence[np.ndarray]) -> None:
        self.metric, self._y, self._tests, tested = metric, y, tests, np.concatenate(tests)
        self._weights = metric.row_weights(y, weights, tested)
        self._sizes = np.array([self._weights[test].sum() for test in tests])
        # Repeats test the same rows again, which tells no more about other rows.
        self._independent = len(tests) * len(np.unique(tested)) / len(tested)

    def of_fold(self, fold: int, forecast: Forecast) -> float:
        test = self._tests[fold]
        return self.metric.of_fold(self._y[test], forecast, self._weights[test])

    def by_fold(self, losses: np.ndarray) -> np.ndarray:
        """The folds' errors, along the last axis. A root is linearised, so that their mean is still the whole's."""
        if self.metric.name != "rmse":
            return losses
        root = np.sqrt(self.mean(losses))[..., None]
        return np.divide(root**2 + losses, 2 * root, out=losses * 0, where=root > 0)

    def mean(self, errors: np.ndarray) -> np.ndarray:
        """A fold of one class has no AUC, and is left out."""
        sizes = self._sizes * ~np.isnan(errors)
        with np.errstate(invalid="ignore"):
            return (np.where(sizes > 0, errors, 0) * sizes).sum(axis=-1) / sizes.sum(axis=-1)

    def variance(self, errors: np.ndarray) -> np.ndarray:
        """Of one fold's error."""
        count, squares = np.count_nonzero(~np.isnan(errors), axis=-1), np.square(errors - self.mean(errors)[..., None])
        return self.mean(squares) * count / np.where(count > 1, count - 1, np.nan)

    def standard_error(self, errors: np.ndarray) -> np.ndarray:
        with np.errstate(invalid="ignore", divide="ignore", over="ignore"):
            return np.sqrt(self.variance(errors) / (self._independent * (~np.isnan(errors)).mean(axis=-1)))

    def errors(self, forecasts: Sequence[Forecast]) -> np.ndarray:
        return self.by_fold(np.array([self.of_fold(fold, forecast) for fold, forecast in enumerate(forecasts)]))


def usual_metrics(
    y: np.ndarray, weights: np.ndarray, tests: Sequence[np.ndarray], forecasts: Sequence[Forecast], classifies: bool
) -> dict[str, float]:
    """As people quote them: accuracy, AUC and R squared rise with merit."""
    judges = {
        name: Judge(own, y, weights, tests) for name, own in (CLASSIFICATION if classifies else REGRESSION).items()
    }
    found = {name: float(judge.mean(judge.errors(forecasts))) for name, judge in judges.items()}
    if classifies:
        return {"accuracy": 1 - found.pop("error"), **found, "auc": 1 - found["auc"]}
    tested = np.concatenate(tests)
    spread = np.average(np.square(y[tested] - np.average(y[tested], weights=weights[tested])), weights=weights[tested])
    return found | {"r_squared": float(1 - found["mse"] / spread) if spread else np.nan}
