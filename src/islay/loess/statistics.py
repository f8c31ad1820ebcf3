"""The scale of each predictor, robustness weights, and the residual degrees of freedom of a loess fit.

Rows count as often as `counts` say, so that a frequency weight equals repeated rows.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.polynomial.chebyshev import chebval

from islay.loess.selection_loops import select_in_place

_TRIMMED_SHARE = 0.1  # at each end
_BISQUARE_WIDTH = 6  # in median absolute residuals
_ROUNDED_WEIGHTS = 0.001, 0.999  # nearer than this to 0 or the width, a residual gets a weight of 1 or 0
_EXACT_FIT_TOLERANCE = 1e-12  # of the median residual, against the largest

# The coefficients of `approximate_deltas`, which tests/reference/loess_deltas.R fits to the deltas that R reports.
# A row has a, b and c for delta 1 and then for delta 2. The rows are for degree 1 and then 2, in 1 to 4 dimensions.
_DELTA_COEFFICIENTS = np.array([
    [-1.17053, 0.40856, 0.59174, -1.21294, 0.25373, 0.29453],
    [-0.80978, 0.36276, 0.63009, -0.57467, 0.27985, 0.39293],
    [-0.60319, 0.37672, 0.67186, -0.23116, 0.32514, 0.47711],
    [-0.41293, 0.43589, 0.72395, 0.00886, 0.39122, 0.53804],
    [-1.78249, 0.33729, 0.44317, -1.52956, 0.31040, 0.24005],
    [-1.18153, 0.38616, 0.55864, -0.89585, 0.32625, 0.36540],
    [-0.88031, 0.44539, 0.63244, -0.55330, 0.37847, 0.44023],
    [-0.71762, 0.49803, 0.67053, -0.31362, 0.45727, 0.49607],
]).reshape(2, 4, 2, 3)  # fmt: skip
_DELTA_CURVE = (
    0, -0.05290, 0.05739, -0.00511, -0.04198, 0.01523, -0.01297, 0.00501,
    0.00514, -0.00305, 0.00391, -0.00320, 0.00084, -0.00092, 0.00119
)  # fmt: skip


@dataclass(frozen=True)
class Statistics:
    """With L the smoother matrix and R = (I - L)'(I - L), these are tr(L), tr(R) and tr(R^2)."""

    n_observations: float
    trace: float
    delta1: float
    delta2: float
    rss: float
    n_singular: int  # local fits that left out some term of the polynomial
    overshoots: bool  # whether the interpolated least squares surface is further from the rows than their mean is

    @property
    def has_residual_df(self) -> bool:
        return self.delta1 > 0 and self.delta2 > 0

    @property
    def sigma(self) -> float:
        return math.sqrt(self.rss / self.delta1) if self.has_residual_df and self.rss >= 0 else math.nan

    @property
    def df_residual(self) -> float:
        """The degrees of freedom of the chi-squared distribution that has the first two moments of the RSS."""
        return self.delta1 * self.delta1 / self.delta2 if self.has_residual_df else 0.0

    @property
    def equivalent_parameters(self) -> float:
        """tr(L'L)."""
        return self.delta1 + 2 * self.trace - self.n_observations


def approximate_deltas(trace: float, n: float, n_dims: int, degree: int, n_dummies: int) -> tuple[float, float]:
    """Return tr(R) and tr(R^2) from tr(L), by the approximation that R makes. The exact ones take n^3 steps.

    Each is ``n - trace * exp(f(z))``. Here z runs from 0 for a surface through every row to 1 for one polynomial, and
    ``log f(z) = a + b log z + c log(1 - z) + g(z)``, where g is a Chebyshev series. A dummy costs one df.
    """
    if trace >= n * (1 - 1e-6):
        return 0.0, 0.0
    degree = max(degree, 1)
    n_parameters = math.comb(n_dims + degree, degree)
    n, trace = n - n_dummies, trace - n_dummies
    exponents = np.zeros(2)
    if trace > n_parameters:
        floor = math.sqrt(n_parameters / n)
        z = (math.sqrt(n_parameters / trace) - floor) / (1 - floor)
        if 0 < z < 1:
            powers = _DELTA_COEFFICIENTS[degree - 1, n_dims - 1] @ [1, math.log(z), math.log1p(-z)]
            exponents = np.exp(powers + chebval(2 * z - 1, _DELTA_CURVE))
    delta1, delta2 = n - trace * np.exp(exponents)
    return float(delta1), float(delta2)


def _order_statistic(values: np.ndarray, counts: np.ndarray, rank: float) -> float:
    return select_in_place(np.array(values, float), np.array(counts, float), float(rank))


def median(values: np.ndarray, counts: np.ndarray) -> float:
    middle = (counts.sum() + 1) / 2
    ranks = {math.floor(middle), math.ceil(middle)}
    return sum(_order_statistic(values, counts, rank) / len(ranks) for rank in ranks)


def trimmed_std(values: np.ndarray, counts: np.ndarray) -> float:
    """Return the standard deviation without a tenth of the values at each end, or with them if the rest are equal."""
    total = counts.sum()
    for n_trimmed in (math.ceil(_TRIMMED_SHARE * total), 0):
        low, high = (_order_statistic(values, counts, rank) for rank in (n_trimmed + 1, total - n_trimmed))
        n_kept = total - 2 * n_trimmed
        if high > low and n_kept > 1:
            # After clipping and scaling, the values to leave out are 0 at one end and 1 at the other.
            shares = (np.clip(values, low, high) - low) / (high - low)
            mean = (counts @ shares - n_trimmed) / n_kept
            squares = counts @ np.square(shares - mean) - n_trimmed * (mean**2 + (1 - mean) ** 2)
            return (high - low) * math.sqrt(squares / (n_kept - 1))
    return float(np.ptp(values)) or 1.0


def _bisquare_width(sizes: np.ndarray, counts: np.ndarray) -> float:
    """Return the residual beyond which a row is an outlier, which is infinite if most rows are fitted exactly."""
    typical = median(sizes, counts)
    return _BISQUARE_WIDTH * typical if typical > _EXACT_FIT_TOLERANCE * sizes.max() else math.inf


def robustness_weights(residuals: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Return Tukey's bisquare weights."""
    sizes = np.abs(residuals)
    ratios = sizes / _bisquare_width(sizes, counts)
    low, high = _ROUNDED_WEIGHTS
    return np.where(ratios > high, 0, np.square(1 - np.square(ratios * (ratios > low))))


def pseudovalues(
    fitted: np.ndarray, residuals: np.ndarray, precisions: np.ndarray, robustness: np.ndarray, counts: np.ndarray
) -> np.ndarray:
    """Return the responses whose least squares fit behaves as the robust one does.

    Each residual is replaced by its bisquare score, divided by the mean of the score's derivative.
    """
    sizes = np.abs(residuals) * np.sqrt(precisions)
    derivatives = np.sqrt(robustness) * (1 - 5 * np.square(sizes / _bisquare_width(sizes, counts)))
    return fitted + robustness * residuals * counts.sum() / (counts @ derivatives)
