"""P-values and critical values that hold for a family of Wald tests at once."""

import math

import numpy as np
import scipy
from scipy import special

from islay.glm.coefficients import ReferenceDistribution

ADJUSTMENTS = ("tukey", "holm", "bonferroni", "none")
_NORMAL_STEP = 0.15
_NORMAL_GRID = np.arange(-9, 9, _NORMAL_STEP)
_MAX_LOG_SCALE_STEP = 0.05
_LOG_NEGLIGIBLE = 30  # the integrals leave out what is smaller than exp(-30) of their peak


def adjusted_tests(
    statistics: np.ndarray, reference: ReferenceDistribution, adjust: str, level: float
) -> tuple[np.ndarray, float]:
    """Return two-sided p-values, and half the width of the intervals in standard errors.

    A statistic of NaN is no test, and does not count. Tukey's method takes the others for all pairs of some means.
    """
    p_values = reference.p_values(statistics)
    tested = np.flatnonzero(~np.isnan(p_values))
    n_tests = len(tested)
    if adjust == "none" or n_tests < 2:
        return p_values, reference.critical_value(level)
    bonferroni = reference.critical_value(1 - (1 - level) / n_tests)
    if adjust == "bonferroni":
        return np.minimum(n_tests * p_values, 1), bonferroni
    if adjust == "holm":
        order = tested[np.argsort(p_values[tested])]
        p_values[order] = np.minimum(np.maximum.accumulate(p_values[order] * np.arange(n_tests, 0, -1)), 1)
        return p_values, bonferroni
    n_means = (1 + math.sqrt(1 + 8 * n_tests)) / 2

    def tail(statistic: float) -> float:
        return studentized_range_tail(math.sqrt(2) * abs(statistic), n_means, reference.df)

    p_values[tested] = [tail(statistics[index]) if p_values[index] else 0 for index in tested]
    return p_values, scipy.optimize.brentq(lambda statistic: tail(statistic) - (1 - level), 0, 2 * bonferroni)


def studentized_range_tail(q: float, n_means: float, df: float | None) -> float:
    """Return the probability that the range of so many standard normals exceeds q times their estimated scale s.

    SciPy's function takes seconds for a few hundred contrasts, and loses small tails by subtracting from 1. Here the
    trapezoidal rule is applied in log s, in which the integrand is smooth and dies away at both ends.
    """
    if df is None:
        return min(float(_range_tail(np.array([q]), n_means)[0]), 1.0)
    spread = 1 / math.sqrt(2 * df)
    reach = math.sqrt(2 * _LOG_NEGLIGIBLE) * spread
    peak = -math.log1p(q * q / (2 * df)) / 2  # for two means; more of them move it towards 0
    step = min(spread / 2, _MAX_LOG_SCALE_STEP)
    log_s = np.arange(peak - reach - _LOG_NEGLIGIBLE / df, reach, step)
    density = np.exp(df * (log_s - np.expm1(2 * log_s) / 2))
    return min(float(np.average(_range_tail(q * np.exp(log_s), n_means), weights=density)), 1.0)


def _range_tail(widths: np.ndarray, n_means: float) -> np.ndarray:
    """Integrate, over the largest value z, the probability that some other value lies below z - width."""
    z = widths[:, None] / 2 + _NORMAL_GRID
    below = special.ndtr(z)
    with np.errstate(divide="ignore"):
        some_far = -np.expm1((n_means - 1) * np.log1p(-np.minimum(special.ndtr(z - widths[:, None]) / below, 1)))
    return (
        n_means
        * _NORMAL_STEP
        * (np.exp(-z * z / 2) / math.sqrt(math.tau) * below ** (n_means - 1) * some_far).sum(axis=1)
    )
