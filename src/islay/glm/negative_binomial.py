"""Estimating the negative binomial's theta by maximum likelihood (Lawless 1987).

The coefficients and theta are orthogonal, so maximising over each in turn converges in a few rounds. As in MASS's
glm.nb, the standard error of theta comes from its observed information at the fitted means.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
from scipy import special

from islay.design.rows import Block, Rows
from islay.glm.families import NegativeBinomial, Poisson, UnivariateFamily
from islay.glm.families.numeric import of_each_value
from islay.glm.fitting import GlmSolution
from islay.glm.predictor import LinearPredictor
from islay.glm.scalar import maximise

Refit = Callable[[UnivariateFamily, LinearPredictor | None], GlmSolution]
"""Fits the rows under a family, starting from an earlier fit if there is one."""

_MAX_ROUNDS = 50
_TOLERANCE = 1e-7  # of log(theta)
_MIN_EXTRA_VARIANCE = 1e-6  # where mu / theta is less, the counts cannot be told from a Poisson's


def fit_with_theta(
    rows: Rows, family: NegativeBinomial, refit: Refit
) -> tuple[UnivariateFamily, GlmSolution, float | None]:
    """Return the family, the fit and theta's standard error.

    If the counts are not overdispersed, the likelihood rises for ever with theta. The result is then its limit, the
    Poisson fit.
    """
    poisson = Poisson(link=family.link)
    solution = limit = refit(poisson, None)
    rows = rows.as_sparse()

    def moments(block: Block) -> np.ndarray:
        mean = family.mean(limit.predictor.values(block.X)[0])
        return block.weighted(np.array([(block.y - mean) ** 2 - block.y, mean * mean, mean])).sum(axis=1)

    # The first sum is twice the score for 1 / theta at 0.
    extra_variance, sum_of_squares, total = rows.fold(moments)
    upper = np.log(max(sum_of_squares / total, 1) / _MIN_EXTRA_VARIANCE)
    log_theta = np.log(sum_of_squares / extra_variance) if extra_variance > 0 else 0.0
    for n_rounds in range(_MAX_ROUNDS):
        last, log_theta = log_theta, maximise(partial(_derivatives, rows, family, solution.predictor), log_theta, upper)
        if log_theta >= upper:
            return poisson, limit, None
        if n_rounds and abs(log_theta - last) < _TOLERANCE:
            break
        family = replace(family, theta=float(np.exp(log_theta)))
        solution = refit(family, solution.predictor)
    else:
        solution = replace(solution, converged=False)
    score, information = _derivatives(rows, family, solution.predictor, np.log(family.theta))
    return family, solution, family.theta / float(np.sqrt(information + score)) if information + score > 0 else None


def _derivatives(
    rows: Rows, family: NegativeBinomial, predictor: LinearPredictor, log_theta: float
) -> tuple[float, float]:
    """Return the score and the observed information of log(theta), with the means held fixed."""
    theta = np.exp(log_theta)

    def gamma_terms(y: np.ndarray) -> np.ndarray:
        digammas = special.digamma(y + theta) - special.digamma(theta)
        return np.array([digammas, special.zeta(2, theta) - special.zeta(2, y + theta)])

    def block_sums(block: Block) -> np.ndarray:
        mean = family.mean(predictor.values(block.X)[0])
        terms, residual = of_each_value(gamma_terms, block.y), (block.y - mean) / (mean + theta)
        terms[0] -= np.log1p(mean / theta) + residual
        terms[1] -= (mean / theta + residual) / (mean + theta)
        return block.weighted(terms).sum(axis=1)

    score, information = rows.fold(block_sums)
    return theta * score, theta * (theta * information - score)
