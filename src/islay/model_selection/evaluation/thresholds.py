"""A classifier's rates at each threshold, and the choice of a threshold (section 4.4.3).

A row is *flagged*, or predicted positive, if its score is strictly above the threshold. The rates change only where the
threshold passes a score, so one cumulative count over the distinct scores gives them all.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from islay.errors import DataError, OptionError
from islay.evaluation.curves import counts_by_threshold

_ROUND_PROBABILITIES = (0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99)
_SENSITIVITY_RTOL = 1e-12  # so that rounding in a sum of weights cannot miss a sensitivity that is met exactly
_FLOAT_DIGITS = 17


@dataclass(frozen=True, eq=False)
class ThresholdAnalysis:
    """One class against the rest. Each array has one value for each row."""

    is_positive: np.ndarray
    scores: np.ndarray
    weights: np.ndarray
    are_probabilities: bool

    @cached_property
    def _counts(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The m distinct scores in decreasing order, and two arrays of m + 1 weighted counts.

        Element i of the counts is the false, or the true, positives when the i highest scores are flagged.
        """
        distinct, false_positives, true_positives = counts_by_threshold(self.is_positive, self.scores, self.weights)
        return distinct, np.append(0, false_positives), np.append(0, true_positives)

    def default_thresholds(self) -> np.ndarray:
        """Return the round probabilities that flag some rows but not all, or else the rounded deciles of the scores."""
        if not self.are_probabilities:
            return np.unique([float(f"{decile:.2g}") for decile in np.quantile(self.scores, np.arange(1, 10) / 10)])
        within = [value for value in _ROUND_PROBABILITIES if self.scores.min() <= value < self.scores.max()]
        return np.array(within or [0.5])

    def rates_at(self, thresholds: np.ndarray) -> pd.DataFrame:
        distinct, all_false_positives, all_true_positives = self._counts
        n_above = np.searchsorted(-distinct, -thresholds, side="left")
        false_positives, true_positives = all_false_positives[n_above], all_true_positives[n_above]
        negatives, positives = all_false_positives[-1], all_true_positives[-1]
        flagged = true_positives + false_positives
        with np.errstate(invalid="ignore"):
            columns = {
                "threshold": thresholds,
                "sensitivity": true_positives / positives,
                "specificity": 1 - false_positives / negatives,
                "precision": true_positives / flagged,
                "f1": 2 * true_positives / (flagged + positives),
                "flagged": flagged / (positives + negatives),
                "false_positives": false_positives,
                "false_negatives": positives - true_positives,
            }
        return pd.DataFrame(columns)

    def choose(self, cost: float | None, sensitivity: float | None) -> float:
        """Return the threshold with the best F1, unless a cost or a sensitivity is given. Ties go to the highest."""
        distinct, false_positives, true_positives = self._counts
        negatives, positives = false_positives[-1], true_positives[-1]
        if not (positives and negatives):
            raise DataError("Choosing a threshold needs rows of the positive class, and rows of another.")
        if self.are_probabilities and distinct[-1] <= 0:  # no threshold flags a probability of 0
            false_positives, true_positives = false_positives[:-1], true_positives[:-1]

        if sensitivity is not None:
            is_enough = true_positives >= sensitivity * positives * (1 - _SENSITIVITY_RTOL)
            if not is_enough.any():
                raise OptionError(
                    f"No threshold has a sensitivity of {sensitivity:g}: the model gives some positive rows a "
                    f"probability of 0, so the highest is {true_positives[-1] / positives:.3g}."
                )
            n_above = int(is_enough.argmax())
        elif cost is not None:
            n_above = int((false_positives + cost * (positives - true_positives)).argmin())
        else:
            n_above = int((true_positives / (true_positives + false_positives + positives)).argmax())  # half of F1

        # Any threshold between the lowest flagged score and the next one down gives the same rates.
        highest, lowest = (1.0, 0.0) if self.are_probabilities else (distinct[0] + 1, distinct[-1] - 1)
        upper, lower = np.r_[highest, distinct, lowest][n_above : n_above + 2]
        return _round_number_between(float(lower), float(upper))


def _round_number_between(lower: float, upper: float) -> float:
    """Round the midpoint to the fewest digits that keep it between the ends. Failing that, `lower` itself will do."""
    midpoint = lower / 2 + upper / 2
    roundings = (float(f"{midpoint:.{digits}g}") for digits in range(1, _FLOAT_DIGITS + 1))
    return next((number for number in roundings if lower < number < upper), lower)
