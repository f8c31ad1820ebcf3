"""Boosting's losses: their values, and the constant from which boosting starts.

A score F is the prediction itself in regression, or its logarithm under a Tweedie loss, and it is the log odds of the
second class if there are two classes. With more classes each has a score, and their softmax gives the probabilities. In
classification `sample.y` holds the index of each row's class. The gradients, which are needed in every round, are
compiled, in `loss_loops`.

`sample.full_weights` is each row's sample weight times its class weight, and `sample.class_totals` is its sum in each
class. A numeric response has been divided by `sample.unit`, and the scores and the losses are those of that response.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pandas as pd
import scipy
from scipy import special

from islay.errors import DataError, counted
from islay.runtime.job import slices
from islay.trees.boosting import loss_loops
from islay.trees.core.sample import TrainingSample
from islay.trees.factors.encoder import response_targets

_SCORES_PER_BLOCK = 100_000  # keeps the temporary arrays in the cache
_MIN_ROWS_BEYOND_QUANTILE = 2
_MIN_ROBUST_ROWS = 20
_MIN_CURVATURE = 1e-12
_MIN_PROPORTION = 1e-300  # gives a class without rows a finite score
_MIN_MEAN = 1e-12  # gives rows whose responses are all 0 a finite score; the table's largest response is at least 1


@dataclass(frozen=True)
class Loss(ABC):
    """`parameter` is a quantile's probability or a Tweedie power. The other losses have none."""

    parameter: float = 0.0
    code: ClassVar[int]  # one of the constants of `loss_loops`
    measure: ClassVar[str]  # the name of what `mean` gives
    has_log_link: ClassVar[bool] = False

    @abstractmethod
    def _row_losses(self, scores: np.ndarray, y: np.ndarray) -> np.ndarray:
        """Return the losses of scores of shape (..., n_samples, n_outputs), without the last axis."""

    @abstractmethod
    def best_constant(self, sample: TrainingSample) -> np.ndarray:
        """Return the scores, of shape (n_outputs,), that minimise the mean loss when added to the offsets."""

    @property
    def degree(self) -> float:
        """The power of the response's unit that the loss is in."""
        return 1

    @property
    def min_leaf_rows(self) -> int:
        """The fewest rows from which a leaf's value can be estimated well."""
        return 1

    def curvature(self, sample: TrainingSample) -> float:
        """Return the h of `loss_loops` for a typical row, before any tree. It turns a weight into an L2 penalty."""
        return 1.0

    def targets(self, sample: TrainingSample) -> np.ndarray:
        """Return the columns in whose means a factor's levels must differ if it is to lower this loss."""
        return response_targets(sample)

    def require_valid(self, y: np.ndarray, name: str) -> None:  # noqa: B027
        """Refuse a response that the loss is not defined for. `name` is the loss's name."""

    def mean(self, scores: np.ndarray, sample: TrainingSample) -> np.ndarray:
        """Return a sample's mean loss at each stage, from scores of shape (n_stages, n_samples, n_outputs)."""
        totals = np.zeros(len(scores))
        for rows in slices(len(sample), _SCORES_PER_BLOCK // (len(scores) * scores.shape[2])):
            totals += np.einsum("ij,j", self._row_losses(scores[:, rows], sample.y[rows]), sample.full_weights[rows])
        return totals / sample.full_weights.sum()


def _less_offsets(sample: TrainingSample) -> np.ndarray:
    return sample.y if sample.offsets is None else sample.y - sample.offsets


def _weighted_quantile(values: np.ndarray, weights: np.ndarray, probability: float) -> float:
    """Return the midpoint of the values that minimise the quantile loss, as `quantile_loops` does."""
    lowest = np.quantile(values, probability, weights=weights, method="inverted_cdf")
    highest = -np.quantile(-values, 1 - probability, weights=weights, method="inverted_cdf")
    return float(np.mean([lowest, highest]))


class SquaredError(Loss):
    code = loss_loops.SQUARED_ERROR
    measure = "squared error"

    def _row_losses(self, scores: np.ndarray, y: np.ndarray) -> np.ndarray:
        return (y - scores[..., 0]) ** 2

    def best_constant(self, sample: TrainingSample) -> np.ndarray:
        y = _less_offsets(sample)
        # Measuring from y[0] gives a constant response exactly its own value, and so residuals of exactly 0.
        return np.array([y[0] + np.average(y - y[0], weights=sample.full_weights)])

    def targets(self, sample: TrainingSample) -> np.ndarray:
        return _less_offsets(sample)[:, None]

    @property
    def degree(self) -> float:
        return 2


class QuantileLoss(Loss):
    """The pinball loss of Koenker and Bassett (1978)."""

    code = loss_loops.QUANTILE
    measure = "pinball loss"

    def _row_losses(self, scores: np.ndarray, y: np.ndarray) -> np.ndarray:
        errors = y - scores[..., 0]
        return errors * (self.parameter - (errors < 0))

    def best_constant(self, sample: TrainingSample) -> np.ndarray:
        return np.array([_weighted_quantile(_less_offsets(sample), sample.full_weights, self.parameter)])

    @property
    def min_leaf_rows(self) -> int:
        """A quantile needs some rows beyond it, and in a small leaf a few outliers could be the majority."""
        return max(round(_MIN_ROWS_BEYOND_QUANTILE / min(self.parameter, 1 - self.parameter)), _MIN_ROBUST_ROWS)

    def targets(self, sample: TrainingSample) -> np.ndarray:
        """Ranks show a shift whatever the outliers, and the rows beyond the quantile show a change in spread too."""
        y = _less_offsets(sample)
        return np.column_stack([pd.Series(y).rank(pct=True), y > self.best_constant(sample)])


@dataclass(frozen=True)
class AbsoluteError(QuantileLoss):
    parameter: float = 0.5
    measure = "absolute error"

    def _row_losses(self, scores: np.ndarray, y: np.ndarray) -> np.ndarray:
        return np.abs(y - scores[..., 0])


class HuberLoss(AbsoluteError):
    """Huber's loss, whose threshold is a quantile of the absolute errors, found afresh in each round.

    Its values in different rounds cannot be compared, so a fit is measured by the absolute error.
    """

    code = loss_loops.HUBER

    def best_constant(self, sample: TrainingSample) -> np.ndarray:
        return AbsoluteError().best_constant(sample)


class TweedieDeviance(Loss):
    """The deviance of a response whose variance is a power of its mean: 1 for the Poisson, and 2 for the gamma."""

    code = loss_loops.TWEEDIE
    measure = "deviance"
    has_log_link = True

    def _row_losses(self, scores: np.ndarray, y: np.ndarray) -> np.ndarray:
        score, power = scores[..., 0], self.parameter
        if power == 1:
            return 2 * (special.xlogy(y, y) - y * score - y + np.exp(score))
        if power == 2:
            return 2 * (score - np.log(y) + y * np.exp(-score) - 1)
        saturated = y ** (2 - power) / ((1 - power) * (2 - power))
        return 2 * (saturated - np.exp((1 - power) * score) * (y / (1 - power) - np.exp(score) / (2 - power)))

    def best_constant(self, sample: TrainingSample) -> np.ndarray:
        offsets = np.zeros(len(sample)) if sample.offsets is None else sample.offsets
        weights = sample.full_weights
        log_observed = special.logsumexp((1 - self.parameter) * offsets, b=weights * np.maximum(sample.y, _MIN_MEAN))
        return np.array([log_observed - special.logsumexp((2 - self.parameter) * offsets, b=weights)])

    @property
    def degree(self) -> float:
        return 2 - self.parameter

    def targets(self, sample: TrainingSample) -> np.ndarray:
        """Pearson's residuals have the same variance whatever the offset."""
        means = np.exp(self.best_constant(sample) + (0 if sample.offsets is None else sample.offsets))
        return ((sample.y - means) / means ** (self.parameter / 2))[:, None]

    def curvature(self, sample: TrainingSample) -> float:
        return max(np.average(sample.y, weights=sample.full_weights), _MIN_MEAN) ** self.degree

    def require_valid(self, y: np.ndarray, name: str) -> None:
        if self.parameter == 2 and (n_invalid := int((y <= 0).sum())):
            raise DataError(
                f"The {name} loss needs a response above 0, and it is not in {counted(n_invalid, 'row')}. "
                "The tweedie loss, with a power below 2, takes zeros."
            )
        if n_invalid := int((y < 0).sum()):
            raise DataError(
                f"The {name} loss takes no negative response, and there is one in {counted(n_invalid, 'row')}."
            )


class MultinomialLoss(Loss):
    code = loss_loops.MULTINOMIAL
    measure = "log loss"

    def _row_losses(self, scores: np.ndarray, y: np.ndarray) -> np.ndarray:
        by_class = np.moveaxis(scores, -1, 0).copy()  # NumPy is slow to reduce a short last axis.
        by_class -= by_class.max(axis=0)
        own_scores = by_class[y.astype(np.intp), :, np.arange(len(y))].T
        return np.log(np.exp(by_class).sum(axis=0)) - own_scores

    def best_constant(self, sample: TrainingSample) -> np.ndarray:
        return np.log(np.maximum(sample.class_totals / sample.full_weights.sum(), _MIN_PROPORTION))

    def curvature(self, sample: TrainingSample) -> float:
        proportions = sample.class_totals / sample.full_weights.sum()
        return max(float(np.mean(proportions * (1 - proportions))), _MIN_CURVATURE)


class LogisticLoss(MultinomialLoss):
    code = loss_loops.LOGISTIC

    def _row_losses(self, scores: np.ndarray, y: np.ndarray) -> np.ndarray:
        score = scores[..., 0]
        # This is log(1 + exp(-F)) for y = 1 and log(1 + exp(F)) for y = 0, in a form that cannot overflow.
        return np.maximum(score * (1 - 2 * y), 0) + np.log1p(np.exp(-np.abs(score)))

    def best_constant(self, sample: TrainingSample) -> np.ndarray:
        log_odds = np.diff(super().best_constant(sample))
        if (offsets := sample.offsets) is None or not sample.class_totals.all():
            return log_odds

        def excess(score: float) -> float:
            return sample.full_weights @ (special.expit(score + offsets) - sample.y)

        return np.array(
            [scipy.optimize.brentq(excess, log_odds[0] - offsets.max() - 1, log_odds[0] - offsets.min() + 1)]
        )

    def targets(self, sample: TrainingSample) -> np.ndarray:
        expected = 0 if sample.offsets is None else special.expit(self.best_constant(sample) + sample.offsets)
        return (sample.y - expected)[:, None]


_LOSSES: dict[str, Callable[[Mapping[str, Any]], Loss]] = {
    "squared_error": lambda _: SquaredError(),
    "absolute_error": lambda _: AbsoluteError(),
    "quantile": lambda options: QuantileLoss(options["quantile"] or 0.5),
    "huber": lambda options: HuberLoss(options["quantile"] or 0.9),
    "poisson": lambda _: TweedieDeviance(1),
    "gamma": lambda _: TweedieDeviance(2),
    "tweedie": lambda options: TweedieDeviance(options["tweedie_power"]),
}
REGRESSION_LOSSES = tuple(_LOSSES)


def loss_of(n_classes: int, options: Mapping[str, Any]) -> Loss:
    """Return the loss that an estimator's options name. A classifier has no such option."""
    if n_classes == 0:
        return _LOSSES[options["loss"]](options)
    return MultinomialLoss() if n_classes > 2 else LogisticLoss()
