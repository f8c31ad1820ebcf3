"""Randomised quantile residuals, which are standard normal under the model whatever its family.

The residual is the normal quantile of P(Y < y) + u P(Y = y), where u is uniform and Y has the row's fitted
distribution. For a continuous response P(Y = y) is 0, so nothing is random. Both tails are computed, and the smaller
one is used, so that a residual far above the mean keeps its digits.

Reference: Dunn and Smyth (1996), Randomized quantile residuals.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from islay.glm import families
from islay.glm.families import Family

_WHOLE_TOLERANCE = 1e-3  # R's binomial family allows as much in a number of successes
_MIN_MEAN = 1e-100
# The terms of the Tweedie series that matter are within so many Poisson standard deviations, and so many more terms.
_TWEEDIE_DEVIATIONS, _TWEEDIE_EXTRA_TERMS = 8, 10
_STRIDES_PER_SD = 1.5


class FittedRows(NamedTuple):
    """Each row's response and fitted distribution. `dispersion` is the model's, over the row's precision."""

    y: np.ndarray
    eta: np.ndarray
    dispersion: np.ndarray
    trials: np.ndarray


class Tails(NamedTuple):
    """P(Y < y) and P(Y > y), and the same with y included."""

    below: np.ndarray
    above: np.ndarray
    up_to: np.ndarray
    down_to: np.ndarray

    @classmethod
    def continuous(cls, below: np.ndarray, above: np.ndarray) -> "Tails":
        return cls(below, above, below, above)


def why_undefined(family: Family, rows: FittedRows) -> str | None:
    """Say why these rows have no quantile residuals, or return None if they have."""
    if type(family) not in _TAILS:
        return f"the {family.name} family has no distribution"
    if family.has_scale:
        return None
    counts = rows.y * rows.trials
    if max(np.abs(values - np.rint(values)).max() for values in (counts, rows.trials)) > _WHOLE_TOLERANCE:
        return "some counts are not whole numbers"
    return None


def quantile_residuals(family: Family, rows: FittedRows, uniform: np.ndarray) -> np.ndarray:
    """Return the residuals, given a uniform number for each. One is infinite if its tail's probability underflows."""
    with np.errstate(all="ignore"):
        tails = _TAILS[type(family)](family, rows, np.maximum(family.mean(rows.eta), family.mean_range[0] + _MIN_MEAN))
    lower = (1 - uniform) * tails.below + uniform * tails.up_to
    upper = uniform * tails.above + (1 - uniform) * tails.down_to
    return np.where(lower < upper, special.ndtri(lower), -special.ndtri(upper))


def _of_counts(count: np.ndarray, up_to: Callable, above: Callable) -> Tails:
    """Return the tails from the functions P(Y <= k) and P(Y > k), which need to be defined only from 0 up."""
    count = np.rint(count)
    is_zero, previous = count == 0, np.maximum(count - 1, 0)
    return Tails(
        np.where(is_zero, 0, up_to(previous)), above(count), up_to(count), np.where(is_zero, 1, above(previous))
    )


def _gaussian(_: Family, rows: FittedRows, mean: np.ndarray) -> Tails:
    z = (rows.y - mean) / np.sqrt(rows.dispersion)
    return Tails.continuous(special.ndtr(z), special.ndtr(-z))


def _binomial(family: Family, rows: FittedRows, mean: np.ndarray) -> Tails:
    n, complement = np.rint(rows.trials), family.link.complement(rows.eta)
    return _of_counts(
        rows.y * n,
        lambda k: np.where(k < n, special.betainc(n - k, k + 1, np.clip(complement, 0, 1)), 1),
        lambda k: np.where(k < n, special.betainc(k + 1, n - k, np.minimum(mean, 1)), 0),
    )


def _poisson(_: Family, rows: FittedRows, mean: np.ndarray) -> Tails:
    return _of_counts(rows.y, lambda k: special.gammaincc(k + 1, mean), lambda k: special.gammainc(k + 1, mean))


def _negative_binomial(family: families.NegativeBinomial, rows: FittedRows, mean: np.ndarray) -> Tails:
    theta = family.theta
    return _of_counts(
        rows.y,
        lambda k: special.betainc(theta, k + 1, theta / (theta + mean)),
        lambda k: special.betainc(k + 1, theta, mean / (theta + mean)),
    )


def _gamma(_: Family, rows: FittedRows, mean: np.ndarray) -> Tails:
    shape = 1 / rows.dispersion
    x = shape * (rows.y / mean)
    return Tails.continuous(special.gammainc(shape, x), special.gammaincc(shape, x))


def _inverse_gaussian(_: Family, rows: FittedRows, mean: np.ndarray) -> Tails:
    root = np.sqrt(rows.dispersion * rows.y)
    z, reflected = (rows.y / mean - 1) / root, (rows.y / mean + 1) / root
    # This is exp(2 / (dispersion * mean)) Phi(-reflected), whose first factor alone may overflow.
    second = np.exp(-z * z / 2) * special.erfcx(reflected / np.sqrt(2)) / 2
    return Tails.continuous(special.ndtr(z) + second, np.maximum(special.ndtr(-z) - second, 0))


def _tweedie(family: families.Tweedie, rows: FittedRows, mean: np.ndarray) -> Tails:
    """Y is the sum of j gamma amounts, where j is a Poisson count. So a tail is a Poisson mixture of gamma tails."""
    p, y = family.power, rows.y
    shape = (2 - p) / (p - 1)
    rate = mean ** (2 - p) / ((2 - p) * rows.dispersion)
    x = y / mean * rate * shape  # y over the amounts' scale
    mode = rate * (y / mean) ** (2 - p)  # the likeliest j, given y
    is_high, is_zero = y > mean, y == 0
    at_zero, above_zero = np.exp(-rate), -np.expm1(-rate)
    tail = np.where(is_high, 0, at_zero)
    for chosen, gamma_tail in ((is_high, special.gammaincc), (~is_high & ~is_zero, special.gammainc)):
        tail[chosen] += _poisson_mixture(gamma_tail, shape, x[chosen], rate[chosen], mode[chosen])
    below, above = np.where(is_high, 1 - tail, tail), np.where(is_high, tail, 1 - tail)
    return Tails(np.where(is_zero, 0, below), np.where(is_zero, above_zero, above), below, np.where(is_zero, 1, above))


def _poisson_mixture(
    gamma_tail: np.ufunc, shape: float, x: np.ndarray, rate: np.ndarray, mode: np.ndarray
) -> np.ndarray:
    """Sum P(j) gamma_tail(j shape, x) over the j from 1 up that are near `mode`.

    Far from j = 0 the terms are smooth in j, so every so many of them times their spacing give the sum.
    """
    reach = _TWEEDIE_DEVIATIONS * np.sqrt(mode) + _TWEEDIE_EXTRA_TERMS
    first = np.maximum(np.floor(mode - reach), 1)
    stride = np.where(first > 1, np.maximum(np.floor(np.sqrt(mode / (1 + shape)) / _STRIDES_PER_SD), 1), 1)
    n_terms = np.nan_to_num((mode + reach - first) / stride, posinf=0)
    total = np.zeros(len(x))
    for index in range(int(n_terms.max(initial=0)) + 1):
        rows = np.flatnonzero(index <= n_terms)
        j = first[rows] + index * stride[rows]
        log_poisson = special.xlogy(j, rate[rows]) - rate[rows] - special.gammaln(j + 1)
        total[rows] += np.exp(log_poisson) * gamma_tail(j * shape, x[rows])
    return total * stride


# By the exact class, since a quasi family extends the one whose variance it shares.
_TAILS: dict[type[Family], Callable[[Any, FittedRows, np.ndarray], Tails]] = {
    families.Gaussian: _gaussian,
    families.Binomial: _binomial,
    families.BinomialProportion: _binomial,
    families.Poisson: _poisson,
    families.NegativeBinomial: _negative_binomial,
    families.Gamma: _gamma,
    families.InverseGaussian: _inverse_gaussian,
    families.Tweedie: _tweedie,
}
