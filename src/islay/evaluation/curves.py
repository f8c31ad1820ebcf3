"""The ROC curve (section 4.4.3) and the calibration curve of one class against the rest, for weighted rows.

`is_positive`, the scores and `weights` each have one value for each row.
"""

import numpy as np

_MIN_VARIANCE = 1e-300  # keeps the mean variance above 0 when every probability is 0 or 1


def counts_by_threshold(
    is_positive: np.ndarray, scores: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the distinct scores in decreasing order, and the false and the true positives at or above each."""
    negated, ranks = np.unique(-scores, return_inverse=True)
    false_positives = np.bincount(ranks, weights * ~is_positive, len(negated)).cumsum()
    true_positives = np.bincount(ranks, weights * is_positive, len(negated)).cumsum()
    return -negated, false_positives, true_positives


def roc_curve(
    is_positive: np.ndarray, scores: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return thresholds that decrease from infinity, and the false and the true positive rates at or above each."""
    thresholds, false_positives, true_positives = counts_by_threshold(is_positive, scores, weights)
    with np.errstate(invalid="ignore"):  # rows of only one class have no curve
        false_positive_rates = np.append(0, false_positives) / false_positives[-1]
        true_positive_rates = np.append(0, true_positives) / true_positives[-1]
    return np.append(np.inf, thresholds), false_positive_rates, true_positive_rates


def calibration_curve(
    is_positive: np.ndarray, probabilities: np.ndarray, weights: np.ndarray, n_bins: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the mean probability, the proportion of positives and the total weight of each bin that has rows.

    With a rare class, bins of equal weight would nearly all lie close to 0. So the edges are the quantiles of a measure
    that is half the rows' weight, and half their Bernoulli variance p (1 - p), which is largest in the middle.
    """
    variances = np.maximum(probabilities * (1 - probabilities), 0) + _MIN_VARIANCE
    measure = weights * (1 + variances / np.average(variances, weights=weights))
    edges = np.quantile(probabilities, np.arange(1, n_bins) / n_bins, weights=measure, method="inverted_cdf")
    bins = np.searchsorted(edges, probabilities)
    totals = np.bincount(bins, weights)
    has_rows = totals > 0
    predicted = np.bincount(bins, weights * probabilities)[has_rows] / totals[has_rows]
    observed = np.bincount(bins, weights * is_positive)[has_rows] / totals[has_rows]
    return predicted, observed, totals[has_rows]
