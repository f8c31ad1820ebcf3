"""Estimating the Tweedie power p by profile likelihood, with the series density of Dunn and Smyth (2005).

For p between 1 and 2, y is the sum of j gamma amounts of the shape a = (2 - p) / (p - 1), where j is a Poisson count.
With the scale phi and k = (mu^(2 - p) / (2 - p) + y mu^(1 - p) / (p - 1)) / phi, the log density is -k at 0, and else

    -k - log y + log sum_j z^j / (j! Gamma(j a)),    z = y^a / ((p - 1)^a (2 - p) phi^(1 + a)).

For each p the coefficients do not depend on phi, which is then found by maximum likelihood too.
"""

from dataclasses import replace
from functools import partial

import numpy as np
import scipy
from scipy import special

from islay.design.rows import Block, Rows
from islay.glm.families import Tweedie
from islay.glm.families.numeric import of_each_value
from islay.glm.fitting import GlmSolution
from islay.glm.negative_binomial import Refit
from islay.glm.predictor import LinearPredictor
from islay.glm.scalar import maximise

POWER_RANGE = 1.01, 1.99  # as in mgcv; nearer to 1 the density is a row of spikes
_POWER_TOLERANCE = 1e-6
_TERMS = np.arange(-28, 36)  # about the largest term of the series, in strides
_STRIDES_PER_SD = 1.5
_MAX_SADDLEPOINT_VARIANCE = 1e-4  # The expansion's error is under a hundredth of this number's square.
_EXACT_DEVIANCE = 1e-10  # relative to the sum of y^(2 - p)


def fit_with_power(
    rows: Rows, family: Tweedie, refit: Refit, has_precisions: bool
) -> tuple[Tweedie, GlmSolution, float | None]:
    """Return the family, the fit and its log likelihood, which an exact fit does not have."""
    rows, first = rows.as_sparse(), refit(family, None)
    total_weight, magnitude = rows.fold(
        lambda block: block.weighted(np.array([np.ones(len(block.y)), block.y ** (2 - family.power)])).sum(axis=1)
    )
    if first.deviance <= _EXACT_DEVIANCE * magnitude:
        return family, first, None
    fits: dict[float, tuple[GlmSolution, float]] = {}

    def minus_profile(power: float) -> float:
        at_power = replace(family, power=float(power))
        nearest = fits[min(fits, key=lambda other: abs(other - power))][0] if fits else first
        solution = refit(at_power, nearest.predictor)

        def sums(log_scale: float) -> np.ndarray:
            return rows.fold(partial(_block_sums, at_power, solution.predictor, np.exp(log_scale), has_precisions))

        log_scale = maximise(lambda at: tuple(sums(at)[1:]), np.log(solution.deviance / total_weight))
        fits[power] = solution, float(sums(log_scale)[0])
        return -fits[power][1]

    power = scipy.optimize.minimize_scalar(minus_profile, bounds=POWER_RANGE, options={"xatol": _POWER_TOLERANCE}).x
    return replace(family, power=float(power)), *fits[power]


def _block_sums(
    family: Tweedie, predictor: LinearPredictor, scale: float, has_precisions: bool, block: Block
) -> np.ndarray:
    mean = family.mean(predictor.values(block.X)[0])
    return log_likelihood_sums(block, mean, scale, family.power, has_precisions)


def log_likelihood_sums(block: Block, mean: np.ndarray, scale: float, power: float, has_precisions: bool) -> np.ndarray:
    """Return the log likelihood, and its score and information in log(scale). A precision divides the row's scale."""
    scales = np.full(len(block.y), scale)
    if has_precisions and block.weights is not None:
        scales, block = scales / block.weights, block._replace(weights=None)
    return block.weighted(log_density(block.y, mean, scales, power)).sum(axis=1)


def log_density(y: np.ndarray, mean: np.ndarray, scale: np.ndarray, p: float) -> np.ndarray:
    """Return three rows: the log density, its derivative in log(scale), and minus its second derivative.

    The series' terms follow a smooth bell in j. Where that is wide, every so many terms times their spacing give the
    sum to rounding error, as the trapezoid rule does. So each row costs the same number of terms. Where the
    relative variance is tiny those terms would cancel, and the saddlepoint expansion is exact to rounding instead.
    """
    a = (2 - p) / (p - 1)
    k = np.maximum(mean, np.finfo(float).tiny) ** (1 - p) * (mean / (2 - p) + y / (p - 1)) / scale
    result, is_positive = np.array([-k, k, k]), y > 0
    if (is_narrow := scale < _MAX_SADDLEPOINT_VARIANCE * y ** (2 - p)).any():
        result[:, is_narrow] = _saddlepoint(y[is_narrow], mean[is_narrow], scale[is_narrow], p)
        is_positive &= ~is_narrow
    if not is_positive.any():
        return result
    y, scale = y[is_positive], scale[is_positive]
    log_z = a * np.log(y / (p - 1)) - np.log(2 - p) - (1 + a) * np.log(scale)
    mode = y ** (2 - p) / ((2 - p) * scale)
    stride = np.maximum(np.floor(np.sqrt(mode / (1 + a)) / _STRIDES_PER_SD), 1)
    j = np.maximum(np.rint(mode), 1 - _TERMS[0] * stride)[:, None] + stride[:, None] * _TERMS
    log_terms = j * log_z[:, None] - of_each_value(
        lambda j: special.gammaln(j + 1) + special.gammaln(j * a), j.ravel()
    ).reshape(j.shape)
    largest = log_terms.max(axis=1)
    terms = np.exp(log_terms - largest[:, None])
    total = terms.sum(axis=1)
    mean_j = np.einsum("ij,ij->i", terms, j) / total
    variance_j = np.einsum("ij,ij->i", terms, np.square(j - mean_j[:, None])) / total
    result[:, is_positive] += [largest + np.log(total * stride / y), -(1 + a) * mean_j, -((1 + a) ** 2) * variance_j]
    return result


def _saddlepoint(y: np.ndarray, mean: np.ndarray, scale: np.ndarray, p: float) -> np.ndarray:
    """Return the same rows, from the deviance and the first correction in the relative variance scale * y^(p - 2)."""
    log_ratio, relative_variance = np.log(np.maximum(mean / y, np.finfo(float).tiny)), scale * y ** (p - 2)
    loss = (np.expm1((2 - p) * log_ratio) / (2 - p) + np.expm1((1 - p) * log_ratio) / (p - 1)) / relative_variance
    correction = relative_variance * p * (3 - p) / 24
    log_spread = np.log(2 * np.pi * relative_variance) / 2 + np.log(y)
    return np.array([-loss - log_spread - correction, loss - 0.5 - correction, loss + correction])
