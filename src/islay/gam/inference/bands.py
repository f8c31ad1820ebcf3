"""The critical value of a simultaneous band, which holds a whole curve and not each point apart.

Along a curve, the estimate's error over its standard error is T(x) = u(x) . z / s. Here z is standard normal, u(x) is
a unit vector, and s^2 is a chi-squared on the scale's df over that df. For |T| to exceed c somewhere, it must either
start above c or cross it. The expected number of crossings is in proportion to the length of the path of u, so

    P(max |T| > c) <= P(|T| > c) + length / pi * (1 + c^2 / df)^(-df / 2).

This is the tube formula. It is nearly exact for a small probability, and needs no simulation.

References
----------
Sun and Loader (1994), Simultaneous confidence bands for linear regression and smoothing.
Krivobokova, Kneib and Claeskens (2010), Simultaneous confidence bands for penalized spline estimators.
"""

from typing import NamedTuple

import numpy as np
import scipy
from scipy import special

from islay.glm.predictor import LinearPredictor
from islay.linalg.triangular import column_norms

_MIN_ANGLE = 1e-6  # below it, two points count as one


class Band(NamedTuple):
    """A plot's 95% band. `error_unit` is the root of the scale, and `df` is the scale's, if that was estimated."""

    pointwise_critical_value: float
    error_unit: float
    df: float | None
    is_simultaneous: bool

    def critical_value(self, rows: np.ndarray, predictor: LinearPredictor) -> float:
        """Return it for rows of the model matrix in order along a curve. Several equations share the largest."""
        if not self.is_simultaneous:
            return self.pointwise_critical_value
        factors = np.split(predictor.covariance_factor, len(predictor.theta))
        return max(simultaneous_critical_value(rows @ factor, 0.95, self.df) for factor in factors)


def simultaneous_critical_value(loadings: np.ndarray, level: float, df: float | None) -> float:
    """Return how many standard errors a band must reach, to hold every point with the probability `level`.

    `loadings` has a row for each point, in order along the curve, and loadings @ loadings.T is the points' covariance.
    `df` is that of the scale, or None if the scale is known.
    """
    norms = column_norms(loadings.T)
    varies = (norms > 0) & np.isfinite(norms)
    directions = loadings[varies] / norms[varies, None]
    # The band is two-sided, so u and -u are the same point. Chords keep the digits of small angles.
    chords = np.linalg.norm([directions[1:] - directions[:-1], directions[1:] + directions[:-1]], axis=2).min(axis=0)
    angles = 2 * np.arcsin(chords / 2)
    length = angles.sum()

    def pointwise(alpha: float) -> float:
        return float(-special.ndtri(alpha / 2) if df is None else -special.stdtrit(df, alpha / 2))

    def excess(c: float) -> float:
        if df is None:
            return 2 * special.ndtr(-c) + length / np.pi * np.exp(-c * c / 2) - (1 - level)
        return 2 * special.stdtr(df, -c) + length / np.pi * np.exp(-df / 2 * np.log1p(c * c / df)) - (1 - level)

    # Sidak's bound is the better one for a few points that are far apart, such as a factor's levels.
    n_points = 1 + np.count_nonzero(angles > _MIN_ANGLE)
    low, high = pointwise(1 - level), pointwise(-np.expm1(np.log(level) / n_points))
    if excess(high) >= 0 or excess(low) <= 0:
        return high if excess(high) >= 0 else low
    return float(scipy.optimize.brentq(excess, low, high))
