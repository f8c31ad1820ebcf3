"""The paired comparison of a model with the leader, which is the model of lowest error.

The choice of a model, the intervals in the ranking and the verdict all use this one rule.

Let d_k be the model's error less the leader's on fold k of K. Folds share training rows, so the variance of the mean
of d is taken to be var(d) (1 / K + n_test / n_train). This is the corrected resampled t test of Nadeau and Bengio
(2003), "Inference for the generalization error". The 95% interval is Student's, on K - 1 degrees of freedom, and the
model ties with the leader if the mean of d is at most one such standard error.

One outlying fold can make that standard error as large as the mean itself, and so hide any difference. Two limits
prevent this:

- The margin for a tie is never more than the standard error of the leader's own error.
- A model that loses in every one of five or more folds is behind by the sign test, whatever Student's interval says.
  Its interval then starts at its smallest d_k, and it does not tie.
"""

from typing import NamedTuple

import numpy as np
from scipy import stats

from islay.model_selection.evaluation.scoring import Scorer

_TAIL_PROBABILITY = 0.025
_MIN_FOLDS_FOR_SIGN_TEST = 5  # all of five go one way with probability 1 / 32
_MAX_FOLDS_FOR_SIGN_TEST = 10  # more are merged, since even the clearest winner loses on some very small folds
_EQUAL_ERRORS_RTOL = 1e-7  # a GLM and a GAM without smooths are one model, but their iterations stop differently


class PairedDifference(NamedTuple):
    """A model's error less the leader's, with its 95% interval and the largest difference that counts as a tie."""

    mean: float
    standard_error: float
    lower: float
    upper: float
    margin: float

    @property
    def is_tie(self) -> bool:
        return self.mean <= self.margin

    @property
    def is_significant(self) -> bool:
        return self.lower > 0


def paired_difference(
    losses: np.ndarray, leader_losses: np.ndarray, scorer: Scorer, test_to_train_ratio: float
) -> PairedDifference:
    """Compare two models by their losses on the same folds."""
    errors, leader_errors = scorer.errors(losses), scorer.errors(leader_losses)
    error, leader_error = float(scorer.mean(errors)), float(scorer.mean(leader_errors))
    if np.isinf(error):
        return PairedDifference(mean=np.inf, standard_error=np.nan, lower=np.inf, upper=np.inf, margin=0.0)
    has_same_error = abs(error - leader_error) <= _EQUAL_ERRORS_RTOL * leader_error
    if has_same_error and np.allclose(errors, leader_errors, equal_nan=True, atol=0):
        return PairedDifference(mean=0.0, standard_error=0.0, lower=0.0, upper=0.0, margin=0.0)

    differences = errors - leader_errors
    n_folds = int(np.count_nonzero(~np.isnan(differences)))
    mean = float(scorer.mean(differences))
    standard_error = float(np.sqrt(scorer.variance(differences) * (1 / max(n_folds, 1) + test_to_train_ratio)))
    half_width = float(stats.t.isf(_TAIL_PROBABILITY, n_folds - 1)) * standard_error
    lower, upper = mean - half_width, mean + half_width

    # The sign test needs the folds' true signs, which the RMSE's linearised errors may not have. So it takes the
    # squared errors, and returns to the RMSE's units by a - b = (a^2 - b^2) / (a + b).
    scale = error + leader_error if scorer.metric.is_root else 1.0
    if lower <= 0 < (min_difference := _min_difference((losses - leader_losses) / scale)):
        lower = min(min_difference, mean)
    if lower > 0:
        margin = 0.0
    else:
        margin = float(np.nan_to_num(min(standard_error, float(scorer.standard_error(leader_errors)))))
    return PairedDifference(mean, standard_error, lower, upper, margin)


def _min_difference(differences: np.ndarray) -> float:
    """Return the smallest difference of any merged fold, or 0 if the folds are too few for the sign test."""
    differences = differences[~np.isnan(differences)]
    if len(differences) < _MIN_FOLDS_FOR_SIGN_TEST:
        return 0.0
    merged_fold = np.arange(len(differences)) % _MAX_FOLDS_FOR_SIGN_TEST
    return float((np.bincount(merged_fold, differences) / np.bincount(merged_fold)).min())
