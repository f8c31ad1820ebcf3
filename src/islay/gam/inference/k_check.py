"""The check of k: whether a curve's basis is large enough, or leaves a pattern in the residuals along its covariates.

The rows are put into about three times as many bins as the basis has dimensions. A score test then asks whether a
constant for each bin would improve the fit. With U the sum of the scores in a bin and I its variance, the statistic is
the sum of U' I^-1 U over the bins, divided by the scale. It is referred to a chi-squared distribution, on the bins'
degrees of freedom less those that the constant and the curve have already used.
"""

import numpy as np

from islay.design.training import RowCounts
from islay.gam.records import AdditiveFit
from islay.gam.smooths.smooth import Smooth
from islay.glm.p_values import chi_squared_p_value

_BINS_PER_DIMENSION = 3.0
# For the chi-squared approximation to hold, a bin needs this many rows, and this many expected events.
_MIN_ROWS_PER_BIN = 3
_MIN_INFORMATION_PER_BIN = 5


def k_check_p_values(
    fit: AdditiveFit, X: np.ndarray, y: np.ndarray, weights: np.ndarray, counts: RowCounts
) -> np.ndarray:
    """Return a p-value for each curve from the encoded training rows, or NaN if the bins are too few.

    A random effect has no k to check, and gets NaN too.
    """
    family = fit.family.expected
    n_equations = family.n_equations
    terms = family.terms(np.linalg.solve(family.to_baseline, fit.eta(X)), y, None)
    # Scores have a row for each equation, and their variances have one for each pair of equations.
    scores = terms.score * weights
    information = terms.irls_weight * weights
    variances = information
    squared_scores = scores * terms.score
    if counts.needs_sandwich:  # A sampled row's weight multiplies its residual, and does not make it more precise.
        variances = variances * weights
        squared_scores = squared_scores * weights
    first, second = np.triu_indices(n_equations)
    p_values = []
    for curve, reference_df in zip(fit.all_curves, fit.effective_df.reference_df, strict=True):
        if curve.smooth.is_random:
            p_values.append(np.nan)
            continue
        rows = slice(None) if curve.smooth.by is None else X[:, curve.smooth.by] == curve.level
        bins = _bins(curve.smooth, X[rows], information[0, rows], family.has_scale)
        multipliers = 1 if curve.smooth.multiplier is None else X[:, curve.smooth.multiplier]
        bin_scores = _sum_by_bin(bins, scores[:, rows] * multipliers)
        bin_variances = _sum_by_bin(bins, variances[:, rows] * multipliers**2)
        if family.is_count:  # Counts often vary more than a Poisson's, which no larger k would mend.
            bin_variances = np.maximum(bin_variances, _sum_by_bin(bins, squared_scores[:, rows] * multipliers**2))
        n_bins = len(bin_scores)
        covariances = np.empty((n_bins, n_equations, n_equations))
        covariances[:, first, second] = covariances[:, second, first] = bin_variances
        statistic = np.einsum("ba,bac,bc", bin_scores, np.linalg.pinv(covariances, hermitian=True), bin_scores)
        df = (n_bins - 1) * n_equations - reference_df
        can_test = df >= 1 and n_bins > curve.smooth.dimension
        p_values.append(chi_squared_p_value(statistic / fit.scale, df) if can_test else np.nan)
    return np.array(p_values)


def _sum_by_bin(bins: np.ndarray, values: np.ndarray) -> np.ndarray:
    return np.array([np.bincount(bins, row) for row in values]).T


def _bins(smooth: Smooth, X: np.ndarray, information: np.ndarray, has_scale: bool) -> np.ndarray:
    """Return each row's bin. Each covariate is cut into parts of about equal information, with ties kept together."""
    max_bins = len(X) / _MIN_ROWS_PER_BIN
    if not has_scale:
        max_bins = min(max_bins, information.sum() / _MIN_INFORMATION_PER_BIN)
    refinement = min(_BINS_PER_DIMENSION, max_bins / smooth.dimension) ** (1 / len(smooth.covariates))
    bins = np.zeros(len(X), np.intp)
    for column, dimension in zip(smooth.covariates, smooth.marginal_dimensions, strict=True):
        n_parts = max(int(refinement * dimension), 1)
        ranks = np.unique(X[:, column], return_inverse=True)[1]
        by_value = np.bincount(ranks, information)
        midpoints = (by_value.cumsum() - by_value / 2) / (by_value.sum() or 1)
        bins = bins * n_parts + np.minimum(midpoints * n_parts, n_parts - 1).astype(np.intp)[ranks]
    return np.unique(bins, return_inverse=True)[1]
