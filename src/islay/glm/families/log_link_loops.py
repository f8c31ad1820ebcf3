"""A compiled pass over the rows, for the families of counts and amounts under the log link.

With mu = exp(eta) and g = mu / V(mu), a row's score is g (y - mu), and Fisher's weight is g mu.

=================  ==========================  =====================================================================
Family             g                           Loss
=================  ==========================  =====================================================================
POISSON            1                           y log(y / mu) - (y - mu)
GAMMA              1 / mu                      (y - mu) / mu - log(y / mu)
NEGATIVE_BINOMIAL  theta / (mu + theta)        y log(y / mu) - (y + theta) log((y + theta) / (mu + theta))
TWEEDIE            mu^(1 - p)                  g mu / (2 - p) + g y / (p - 1) - y^(2 - p) / ((p - 1) (2 - p))
=================  ==========================  =====================================================================
"""

import numpy as np

from islay.jit.decorators import ReadOnly, compiled, helper
from islay.jit.exponential import exp
from islay.jit.logarithm import log_of_ratio

POISSON, GAMMA, NEGATIVE_BINOMIAL, TWEEDIE = range(4)

_MAX_ETA = 200.0  # Within this, no ratio of a response to its mean overflows.


@helper
def _exp(value: float) -> float:
    small = exp(-abs(value))
    return 1 / small if value > 0 else small


@compiled
def log_link_loss(
    eta: ReadOnly,
    y: ReadOnly,
    weights: ReadOnly,
    family: int,
    parameter: float,
    is_observed: bool,
    score: np.ndarray,
    irls_weight: np.ndarray,
) -> float:
    """Return the total loss, and fill in the scores and the IRLS weights. `weights` may be empty if all are 1.

    `parameter` is theta or the power p. The IRLS weights are Fisher's, or with `is_observed` the second derivatives.
    The loss is NaN if some eta is too extreme for these formulas.
    """
    n_samples = len(y)
    losses, means, log_ratios = np.empty(n_samples), np.empty(n_samples), np.empty(n_samples)
    n_extreme = 0
    for i in range(n_samples):
        n_extreme += not abs(eta[i]) < _MAX_ETA
        means[i] = _exp(eta[i])
    if n_extreme:
        return np.nan
    for i in range(n_samples):
        log_ratios[i] = log_of_ratio(y[i], means[i], y[i] - means[i])

    if family == POISSON:
        for i in range(n_samples):
            score[i], irls_weight[i] = y[i] - means[i], means[i]
            losses[i] = y[i] * log_ratios[i] - score[i]
    elif family == GAMMA:
        for i in range(n_samples):
            score[i] = (y[i] - means[i]) / means[i]
            irls_weight[i] = y[i] / means[i] if is_observed else 1.0
            losses[i] = score[i] - log_ratios[i]
    elif family == NEGATIVE_BINOMIAL:
        theta = parameter
        for i in range(n_samples):
            residual, g = y[i] - means[i], theta / (means[i] + theta)
            score[i] = g * residual
            irls_weight[i] = g * means[i] * (g * (y[i] + theta) / theta if is_observed else 1.0)
            losses[i] = y[i] * log_ratios[i] - (y[i] + theta) * log_of_ratio(y[i] + theta, means[i] + theta, residual)
    else:
        p = parameter
        for i in range(n_samples):
            expected = _exp((2 - p) * eta[i])
            observed = y[i] * expected / means[i]
            saturated = expected * _exp((2 - p) * log_ratios[i]) if y[i] > 0 else 0.0
            score[i] = observed - expected
            irls_weight[i] = expected + (p - 1) * score[i] if is_observed else expected
            losses[i] = expected / (2 - p) + observed / (p - 1) - saturated / ((p - 1) * (2 - p))

    for i in range(len(weights)):
        losses[i] *= weights[i]
        score[i] *= weights[i]
        irls_weight[i] *= weights[i]
    loss = 0.0
    for i in range(n_samples):
        loss += losses[i]
    return loss
