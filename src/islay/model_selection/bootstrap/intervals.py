"""Standard errors, bias, and percentile and BCa intervals from the replicates of one statistic.

The BCa interval (Efron and Tibshirani 1993, An Introduction to the Bootstrap, section 14.3) takes the replicates'
quantiles at Phi(z0 + (z0 + z) / (1 - a (z0 + z))), where z is the normal quantile of each limit, z0 is the bias
correction and a is the acceleration.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri


class TermInference(NamedTuple):
    """What the replicates say of one term. Whatever they cannot tell is NaN."""

    bias: float = np.nan
    std_error: float = np.nan
    percentile_lower: float = np.nan
    percentile_upper: float = np.nan
    bca_lower: float = np.nan
    bca_upper: float = np.nan


def acceleration(jackknife: np.ndarray, weights: np.ndarray) -> float:
    """Return sum(u^3) / (6 sum(u^2)^1.5), where u is the mean of the finite jackknife values less each of them."""
    is_finite = np.isfinite(jackknife)
    jackknife, weights = jackknife[is_finite], weights[is_finite]
    if len(jackknife) < 2:
        return np.nan
    if not (width := np.ptp(jackknife)):
        return 0.0
    influence = (np.average(jackknife, weights=weights) - jackknife) / width  # scaled, so that no cube overflows
    return float(weights @ influence**3 / (6 * (weights @ influence**2) ** 1.5))


def infer(estimate: float, replicates: np.ndarray, a: float, level: float) -> TermInference:
    """Summarise the finite replicates. `a` is the acceleration."""
    replicates = replicates[np.isfinite(replicates)]
    if len(replicates) < 2 or not np.isfinite(estimate):
        return TermInference()
    tails = np.array([1 - level, 1 + level]) / 2
    bca = np.full(2, np.nan)
    z0 = ndtri(np.mean(replicates < estimate) + np.mean(replicates == estimate) / 2)
    if np.isfinite(z0) and (a * (shifted := z0 + ndtri(tails)) < 1).all():
        bca = np.quantile(replicates, ndtr(z0 + shifted / (1 - a * shifted)))
    return TermInference(replicates.mean() - estimate, replicates.std(ddof=1), *np.quantile(replicates, tails), *bca)
