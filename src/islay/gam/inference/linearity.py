"""The test that a curve is more than its penalty's null space, which is most often a straight line.

A curve is a function in the null space plus a penalised part, and the null hypothesis is that the second is 0. That is
a variance component on its boundary, so the test is the one for a random effect (Wood 2013). With b the penalised
coefficients and V their Bayesian covariance, the statistic is b' V^-1 b. Under the null hypothesis b has its
frequentist covariance, V - V S V, so the statistic is a weighted sum of chi-squared variables.

Reference: Wood (2013), A simple test for random effects in regression models.
"""

from typing import NamedTuple

import numpy as np

from islay.gam.inference.edf import EffectiveDf
from islay.gam.inference.significance import chi_squared_sum_sf
from islay.gam.smooths.basis import SmoothCurve


class LinearityTest(NamedTuple):
    """`edf` is that of the penalised part. The statistic's mean under the null hypothesis is 1."""

    edf: float
    statistic: float
    p_value: float


def linearity_test(
    effective_df: EffectiveDf,
    curve: SmoothCurve,
    scale: float,
    scale_df: float | None,
    sandwich_factor: np.ndarray | None,
) -> LinearityTest:
    """Test one curve. `scale_df` is the residual df if the scale was estimated."""
    factor, penalty = effective_df.covariance_factor, effective_df.penalty
    tested = _penalised(effective_df, curve)
    tested = tested[factor[tested].any(axis=1)]
    if not len(tested):
        return LinearityTest(0.0, np.nan, np.nan)
    # Scaled by the penalty, the coefficients' covariance has eigenvalues of 1 - edf, whatever their units.
    root_penalty = np.sqrt(penalty[tested])
    directions, deviations, rotation = np.linalg.svd(factor[tested] * root_penalty[:, None], full_matrices=False)
    whitening = (directions / deviations).T * root_penalty
    z = whitening @ effective_df.beta[tested] / np.sqrt(scale)

    # V S V is the variance of the bias under the prior. It is no part of the null distribution, except where the
    # coefficients really are random, or are a line that `select` has shrunk, so that its bias may reach the curve.
    is_fixed = np.zeros(len(penalty), bool)
    for other in effective_df.curves:
        is_fixed[_penalised(effective_df, other)] = not other.smooth.is_random
    bias = rotation @ (factor[is_fixed] * np.sqrt(penalty[is_fixed])[:, None]).T
    total = rotation if sandwich_factor is None else whitening @ sandwich_factor[tested]
    weights = np.maximum(np.linalg.eigvalsh(total @ total.T - bias @ bias.T), 0)
    edf = float(np.maximum(1 - deviations**2, 0).sum())
    if not weights.any():
        return LinearityTest(edf, np.nan, np.nan)
    return LinearityTest(edf, z @ z / weights.sum(), chi_squared_sum_sf(z @ z, weights, scale_df))


def _penalised(effective_df: EffectiveDf, curve: SmoothCurve) -> np.ndarray:
    """Return the indices of a curve's coefficients that have some roughness, in every equation."""
    return effective_df.indices(curve)[np.tile(curve.basis.roughness.any(axis=0), effective_df.n_equations)]
