"""The test that a curve is more than its penalty's null space, which is most often a straight line.

A curve is a function in the null space plus a penalised part, and the null hypothesis is that the second is 0. That is
a variance component on its boundary, so the test is the one for a random effect (Wood 2013), applied to the
penalised coefficients alone.

Reference: Wood (2013), A simple test for random effects in regression models.
"""

from typing import NamedTuple

import numpy as np

from islay.gam.inference.edf import EffectiveDf
from islay.gam.inference.random_effect_test import random_effect_statistic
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
    is_rough = np.tile(curve.basis.roughness.any(axis=0), effective_df.n_equations)
    tested = effective_df.indices(curve)[is_rough]
    tested = tested[effective_df.variances[tested] > 0]
    if not len(tested):
        return LinearityTest(0.0, np.nan, np.nan)
    edf = float(np.maximum(1 - effective_df.variances[tested] * effective_df.penalty[tested], 0).sum())
    statistic, weights = random_effect_statistic(effective_df, curve, tested, sandwich_factor)
    if not len(weights):
        return LinearityTest(edf, np.nan, np.nan)
    return LinearityTest(
        edf, statistic / scale / weights.sum(), chi_squared_sum_sf(statistic / scale, weights, scale_df)
    )
