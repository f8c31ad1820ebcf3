"""From the folds' predictions to a cross-validated error and its standard error (section 5.1.3).

Fold k has a loss L_k on its test rows, whose total weight is w_k. The estimate is the mean of the folds' errors,
weighted by w_k, and its standard error is their standard deviation over the square root of their number. A fold's
*error* is its *loss* in the metric's units, and the two differ only for the RMSE.

Two kinds of metric are not means over rows. Each is given fold values whose mean is the right estimate, so that
standard errors and paired comparisons work in the same way for all metrics:

- The RMSE is the root of the mean loss. Each fold's error is the first-order expansion of the root about that mean.
- A pooled metric, such as F1, is computed once on all the test rows. Its fold losses are the pseudo-values of a
  jackknife that leaves out one fold at a time (Efron and Tibshirani 1993, "An Introduction to the Bootstrap", ch. 11).
"""

from collections.abc import Sequence

import numpy as np

from islay.errors import DataError
from islay.evaluation.metrics import Metric
from islay.evaluation.predictions import Predictions


class Scorer:
    """One metric on one set of folds. `tests` has each fold's test rows, as indices into `y` and `weights`.

    Arrays of losses and errors have the folds along their last axis, and may have settings along the first. NaN marks a
    fold in which the metric is undefined, as the AUC is with one class. Such a fold is left out.
    """

    def __init__(self, metric: Metric, y: np.ndarray, weights: np.ndarray, tests: Sequence[np.ndarray]) -> None:
        self.metric = metric
        self._y = y
        self._tests = tests
        self._tested = np.concatenate(tests)
        if metric.balances_classes:
            class_totals = np.bincount(y[self._tested], weights[self._tested], y.max() + 1)
            weights = weights / np.where(class_totals > 0, class_totals, 1)[y]
        self._weights = weights
        self._fold_weights = np.array([weights[test].sum() for test in tests])
        # Repeats test the same rows again, which says no more about new rows, so they do not count as more folds.
        self._n_effective_folds = len(tests) * len(np.unique(self._tested)) / len(self._tested)

    def fold_loss(self, fold: int, predictions: Predictions) -> float:
        test = self._tests[fold]
        return self.metric.loss(self._y[test], predictions, self._weights[test])

    def losses(self, by_fold: Sequence[Predictions]) -> np.ndarray:
        """Return a loss for each fold."""
        if self.metric.is_pooled and len(by_fold) > 1:
            return self._pseudo_values(by_fold)
        return np.array([self.fold_loss(fold, predictions) for fold, predictions in enumerate(by_fold)])

    def _pseudo_values(self, by_fold: Sequence[Predictions]) -> np.ndarray:
        """Return L + (W / w_k - 1) (L - L_without_k), shifted so that the mean is the pooled loss L. W is sum w_k."""
        y, weights = self._y[self._tested], self._weights[self._tested]
        predictions = Predictions.concatenate(by_fold)
        fold_of_row = np.repeat(np.arange(len(by_fold)), list(map(len, self._tests)))
        other_rows = (fold_of_row != fold for fold in range(len(by_fold)))
        without_fold = np.array(
            [self.metric.loss(y[rows], predictions.take(rows), weights[rows]) for rows in other_rows]
        )
        pooled = self.metric.loss(y, predictions, weights)
        influence = np.nan_to_num((pooled - without_fold) * (self._fold_weights.sum() / self._fold_weights - 1))
        return pooled + influence - self.mean(influence)

    def overall_error(self, by_fold: Sequence[Predictions]) -> float:
        """Return the cross-validated error alone, which needs no jackknife."""
        if self.metric.is_pooled:
            rows = self._tested
            return self.metric.loss(self._y[rows], Predictions.concatenate(by_fold), self._weights[rows])
        return float(self.mean(self.errors(self.losses(by_fold))))

    def errors(self, losses: np.ndarray) -> np.ndarray:
        """Turn losses into errors. With r the overall RMSE, a fold's error is r + (L_k - r^2) / (2 r)."""
        if not self.metric.is_root:
            return losses
        root = np.sqrt(self.mean(losses))[..., None]
        with np.errstate(invalid="ignore"):
            errors = np.divide(root**2 + losses, 2 * root, out=losses * 0, where=root > 0)
        return np.where(np.isinf(root), np.inf, errors)

    def mean(self, errors: np.ndarray) -> np.ndarray:
        """Return the weighted mean over the folds."""
        weights = self._fold_weights * ~np.isnan(errors)
        with np.errstate(invalid="ignore"):
            return (np.where(weights > 0, errors, 0) * weights).sum(axis=-1) / weights.sum(axis=-1)

    def variance(self, errors: np.ndarray) -> np.ndarray:
        """Return the sample variance of the folds' errors."""
        with np.errstate(invalid="ignore", over="ignore"):
            squares = np.square(errors - self.mean(errors)[..., None])
        n_folds = np.count_nonzero(~np.isnan(errors), axis=-1)
        return self.mean(squares) * n_folds / np.where(n_folds > 1, n_folds - 1, np.nan)

    def standard_error(self, errors: np.ndarray) -> np.ndarray:
        """Return the standard error of the mean over the folds."""
        n_folds = self._n_effective_folds * (~np.isnan(errors)).mean(axis=-1)
        with np.errstate(invalid="ignore", divide="ignore", over="ignore"):
            return np.sqrt(self.variance(errors) / n_folds)


def require_defined(errors: np.ndarray, metric: Metric) -> None:
    """Raise DataError if every error is NaN."""
    if np.isnan(errors).all():
        cause = "A prediction is not a number" if metric.score_name is None else "No fold tests two classes"
        raise DataError(f"{cause}, so there is no {metric.name}. Use fewer folds, or another metric.")


def reported_metrics(
    metrics: dict[str, Metric],
    y: np.ndarray,
    weights: np.ndarray,
    tests: Sequence[np.ndarray],
    by_fold: Sequence[Predictions],
) -> dict[str, float]:
    """Return every metric in its customary form, in which higher is better for accuracy, the AUCs, F1 and R-squared."""
    reported = {}
    for metric in metrics.values():
        if metric.name == "pooled_auc" and len(tests) == 1:  # it is the same as the AUC
            continue
        error = Scorer(metric, y, weights, tests).overall_error(by_fold)
        reported[metric.score_name or metric.name] = 1 - error if metric.score_name else error
    if "mse" in reported:
        tested = np.concatenate(tests)
        y, weights = y[tested], weights[tested]
        variance = np.average(np.square(y - np.average(y, weights=weights)), weights=weights)
        reported["r_squared"] = float(1 - reported["mse"] / variance) if variance else np.nan
    return reported
