"""Tests of whether a curve is 0, as in the summary of mgcv's gam.

A curve whose penalty has a null space gets a Wald test of reduced rank. One that is penalised throughout can shrink to
exactly 0, which is on the boundary of the parameter space, and gets the test for a random effect. Under the null
hypothesis each statistic is a weighted sum of chi-squared variables. Below, `beta` are the curve's coefficients,
`factor` is L with L L' their covariance for a scale of 1, and `scale_df` is the residual df if the scale was estimated.

References
----------
Wood (2013a), On p-values for smooth components of an extended generalized additive model.
Wood (2013b), A simple test for random effects in regression models.
"""

from typing import NamedTuple

import numpy as np
import scipy

from islay.gam.inference.edf import EffectiveDf, to_standard_coefficients
from islay.gam.inference.random_effect_test import fitted_values_statistic, random_effect_statistic
from islay.gam.smooths.basis import SmoothCurve

_RANK_RTOL = 1e-7  # of the largest singular value
_NEGLIGIBLE_STATISTIC = 1e-12  # relative to the largest weight; its p-value is 1
_POLE_MARGIN = 1e-14  # how near the search for the saddle point comes to the singularities at 0 and 1/2
_LOG_UNDERFLOW = -700
# The path of integration: the logarithms of the distances along it, and its angle to the real axis in radians.
_PATH_STEP = 0.1
_PATH_LOG_DISTANCES = np.arange(-30, 60, _PATH_STEP)
_PATH_ANGLE = 1.2


class SmoothTest(NamedTuple):
    """Under the null hypothesis, the statistic is roughly chi-squared on `reference_df` degrees of freedom."""

    statistic: float
    reference_df: float
    p_value: float


def curve_test(
    effective_df: EffectiveDf,
    index: int,
    information: np.ndarray,
    scale: float,
    scale_df: float | None,
    sandwich_factor: np.ndarray | None,
    tests_fitted_values: bool,
) -> SmoothTest:
    """Test the curve at `index`. `information` is X'WX, and a `sandwich_factor` replaces the model-based L."""
    curve = effective_df.curves[index]
    beta, factor = effective_df.beta, effective_df.covariance.factor
    indices = effective_df.indices(curve)
    estimated = indices[effective_df.variances[indices] > 0]
    if not len(estimated):
        return SmoothTest(np.nan, 0.0, np.nan)
    if effective_df.penalty[estimated].all():
        if tests_fitted_values and sandwich_factor is None:
            statistic, weights = fitted_values_statistic(effective_df, estimated)
        else:
            statistic, weights = random_effect_statistic(effective_df, curve, estimated, sandwich_factor)
        statistic = statistic / scale if len(weights) else 0.0  # with no weights, other terms explain its columns
        return SmoothTest(statistic, float(len(weights)), chi_squared_sum_sf(statistic, weights, scale_df))
    if sandwich_factor is not None:
        factor = sandwich_factor
    rank = float(effective_df.reference_df[index])
    return _wald_test(
        curve, beta[indices], factor[indices], information[np.ix_(indices, indices)], rank, scale, scale_df
    )


def _wald_test(
    curve: SmoothCurve,
    beta: np.ndarray,
    factor: np.ndarray,
    information: np.ndarray,
    rank: float,
    scale: float,
    scale_df: float | None,
) -> SmoothTest:
    """Test the fitted values along the leading eigenvectors of their covariance (Wood 2013a).

    Those are the directions that the penalty shrinks least. Their standardised components z are independent. With a
    whole rank the statistic is the sum of that many squares. With a fractional one, the last two components enter
    through a 2 x 2 matrix, which gives the statistic the mean and variance of a chi-squared on that rank.
    """
    eigenvalues, vectors = np.linalg.eigh(information)
    to_fitted = np.sqrt(np.maximum(eigenvalues, 0))[:, None] * vectors.T  # It preserves lengths as W^1/2 X does.
    directions, deviations, _ = np.linalg.svd(to_fitted @ factor, full_matrices=False)
    rank = min(max(rank, 1.0), float(np.count_nonzero(deviations > _RANK_RTOL * deviations[0])))
    n_whole = int(rank)
    fraction = rank % 1
    n_used = n_whole + (fraction > 0)
    directions = directions[:, :n_used]
    # The cross term's sign depends on the eigenvectors' arbitrary signs, so the p-value is the mean over both. The
    # statistic that is shown has mgcv's signs, which are those of the products with its first basis function.
    to_mgcv = to_standard_coefficients(curve)
    first_function = to_fitted[:, : len(to_mgcv)] @ np.linalg.solve(to_mgcv, np.eye(len(to_mgcv))[0])
    signs = np.copysign(1, first_function @ directions)
    z = signs * (to_fitted @ beta @ directions) / deviations[:n_used] / np.sqrt(scale)
    weights = np.ones(n_used)
    squares = z[:n_whole] @ z[:n_whole]
    cross = 0.0
    if fraction:
        squares += fraction * z[-1] ** 2
        cross = np.sqrt(2 * fraction * (1 - fraction)) * z[-2] * z[-1]
        weights[-2:] = (1 + fraction + np.array([1, -1]) * np.sqrt(1 - fraction**2)) / 2  # that matrix's eigenvalues
    p_value = sum(chi_squared_sum_sf(value, weights, scale_df) for value in (squares + cross, squares - cross)) / 2
    return SmoothTest(squares + cross, rank, p_value)


def chi_squared_sum_sf(value: float, weights: np.ndarray, df: float | None) -> float:
    """Return the probability that a weighted sum of chi-squareds on 1 df exceeds `value` times D.

    D is an independent chi-squared on `df`, divided by `df`, or is 1 if `df` is None. With M the moment generating
    function of the difference, the probability is the integral of M(s) / (2 pi i s) up a path that crosses the real
    axis between 0 and M's first singularity. A path through the saddle point avoids cancellation, and so keeps the
    digits of a small probability. By symmetry, the upper half of the path is enough.
    """
    if not (weights.max(initial=0) > 0 and value > _NEGLIGIBLE_STATISTIC * weights.max()):
        return 1.0
    value, weights = value / weights.max(), weights / weights.max()  # The first singularity is now at 1/2.

    def log_integrand(s: np.ndarray) -> np.ndarray:
        shift = s * value if df is None else df / 2 * np.log(1 + 2 * s * value / df)
        return -np.log(1 - 2 * np.multiply.outer(s, weights)).sum(axis=-1) / 2 - shift - np.log(s)

    def slope(s: float) -> float:
        return (weights / (1 - 2 * s * weights)).sum() - value / (1 if df is None else 1 + 2 * s * value / df) - 1 / s

    if slope(0.5 - _POLE_MARGIN) <= 0:
        return 0.0
    saddle = scipy.optimize.brentq(slope, _POLE_MARGIN, 0.5 - _POLE_MARGIN)
    log_peak = log_integrand(saddle)
    if log_peak < _LOG_UNDERFLOW:
        return 0.0
    # The trapezoid rule suits the log distance, in which the integrand is smooth and vanishes at both ends.
    steps = min(saddle, 0.5 - saddle) * np.exp(_PATH_LOG_DISTANCES + 1j * _PATH_ANGLE)
    integrand = (np.exp(log_integrand(saddle + steps) - log_peak) * steps).imag
    return float(np.clip(np.exp(log_peak) * integrand.sum() * _PATH_STEP / np.pi, 0, 1))
