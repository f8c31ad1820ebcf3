"""The families for counts and for continuous responses."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np
from scipy import special

from islay.glm.families import log_link_loops
from islay.glm.families.base import LikelihoodTerms, UnivariateFamily
from islay.glm.links import IDENTITY, INVERSE, INVERSE_SQUARE, LOG, Link

_MIN_STIRLING_SHAPE = 1e4
_MIN_MEAN = 1e-100
_NO_WEIGHTS = np.empty(0)


def of_each_value(function: Callable[[np.ndarray], np.ndarray], y: np.ndarray) -> np.ndarray:
    """Return function(y). Small counts repeat, so a costly function is evaluated once for each and then looked up."""
    if not len(y) or (largest := y.max()) >= len(y) or ((counts := y.astype(np.intp)) != y).any():
        return function(y)
    return function(np.arange(largest + 1.0)).take(counts, axis=-1)


@dataclass(frozen=True, kw_only=True)
class Gaussian(UnivariateFamily):
    name = "gaussian"
    canonical_link = IDENTITY
    has_scale = True
    mean_range = (-np.inf, np.inf)
    has_term_in_response = False

    link: Link = IDENTITY

    @property
    def is_least_squares(self) -> bool:
        return self.has_canonical_link

    def variance(self, mean: np.ndarray) -> tuple[np.ndarray, float, float]:
        return np.ones_like(mean), 0.0, 0.0

    def unit_deviance(self, y: np.ndarray, mean: np.ndarray) -> np.ndarray:
        return (y - mean) ** 2

    def terms(self, eta: np.ndarray, y: np.ndarray, leverage: np.ndarray | None) -> LikelihoodTerms:
        if not self.has_canonical_link:
            return super().terms(eta, y, leverage)
        residual = y - eta
        return LikelihoodTerms(residual[0] * residual[0] / 2, residual, np.ones_like(residual), None)


class _CompiledUnderLogLink(UnivariateFamily):
    """A family whose sums `log_link_loops` takes, several times as fast as NumPy."""

    loop_code: ClassVar[int]

    @cached_property
    def _parameter(self) -> float:
        return next(iter(self.parameters.values()), 0.0)

    def weighted_terms(
        self, eta: np.ndarray, y: np.ndarray, weights: np.ndarray | None, is_observed: bool = False
    ) -> tuple[float, np.ndarray, np.ndarray]:
        if self.link == LOG:
            score, irls_weight = np.empty((2, len(y)))
            rows = (
                np.ascontiguousarray(part, float) for part in (eta[0], y, _NO_WEIGHTS if weights is None else weights)
            )
            loss = log_link_loops.log_link_loss(*rows, self.loop_code, self._parameter, is_observed, score, irls_weight)
            if not np.isnan(loss):
                return loss, score[None], irls_weight
        return super().weighted_terms(eta, y, weights, is_observed)


class Poisson(_CompiledUnderLogLink):
    name = "poisson"
    loop_code = log_link_loops.POISSON
    canonical_link = LOG
    is_count = True
    remedy_for_overdispersion = "family='negative_binomial' or 'quasipoisson'"

    def variance(self, mean: np.ndarray) -> tuple[np.ndarray, float, float]:
        return mean, 1.0, 0.0

    def unit_deviance(self, y: np.ndarray, mean: np.ndarray) -> np.ndarray:
        return 2 * special.kl_div(y, mean)

    def log_likelihood_in_response(self, y: np.ndarray) -> np.ndarray:
        return of_each_value(lambda y: special.xlogy(y, y) - y - special.gammaln(y + 1), y)

    def terms(self, eta: np.ndarray, y: np.ndarray, leverage: np.ndarray | None) -> LikelihoodTerms:
        if not self.has_canonical_link:
            return super().terms(eta, y, leverage)
        mean = np.exp(eta)
        # The loss is written in log(mu / y), so that large counts keep their digits.
        log_ratio = eta[0] - np.log(y, out=np.zeros(len(y)), where=y > 0)
        loss = np.where(y > 0, y * (np.expm1(log_ratio) - log_ratio), mean[0])
        return LikelihoodTerms(loss, y - mean, mean, None if leverage is None else leverage * mean)


class QuasiPoisson(Poisson):
    name = "quasipoisson"
    has_scale = True
    has_likelihood = has_term_in_response = is_count = False
    remedy_for_overdispersion = ""


@dataclass(frozen=True, kw_only=True)
class NegativeBinomial(_CompiledUnderLogLink):
    """Counts whose variance is mu + mu^2 / theta."""

    name = "negative_binomial"
    loop_code = log_link_loops.NEGATIVE_BINOMIAL
    is_convex_in_log_mean = True
    is_count = True

    theta: float = 1.0

    def variance(self, mean: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
        return mean + mean * mean / self.theta, 1 + 2 * mean / self.theta, 2 / self.theta

    def unit_deviance(self, y: np.ndarray, mean: np.ndarray) -> np.ndarray:
        log_ratio = np.log(y / mean + (y == 0))
        return 2 * (y * log_ratio - (y + self.theta) * np.log1p((y - mean) / (mean + self.theta)))

    def log_likelihood_in_response(self, y: np.ndarray) -> np.ndarray:
        def at(y: np.ndarray) -> np.ndarray:
            log_choose = -special.betaln(y + 1, self.theta) - np.log(y + self.theta)
            return log_choose + special.xlogy(y, y / (y + self.theta)) - self.theta * np.log1p(y / self.theta)

        return of_each_value(at, y)


class Gamma(_CompiledUnderLogLink):
    """The gamma distribution, whose shape is the precision. As in most applied work, its usual link is the log."""

    name = "gamma"
    loop_code = log_link_loops.GAMMA
    is_convex_in_log_mean = True
    canonical_link = INVERSE
    has_scale = True
    takes_zero = False

    def variance(self, mean: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
        return mean**2, 2 * mean, 2.0

    def unit_deviance(self, y: np.ndarray, mean: np.ndarray) -> np.ndarray:
        return 2 * (y / mean - 1 - np.log(y / mean))

    def log_likelihood_in_response(self, y: np.ndarray) -> np.ndarray:
        return -np.log(y)

    def log_likelihood_in_scale(self, precision: float) -> tuple[float, float]:
        shape = precision
        if shape > _MIN_STIRLING_SHAPE:  # the terms of the exact form would cancel, so use Stirling's series
            return np.log(shape / (2 * np.pi)) / 2 - 1 / (12 * shape), 0.5 + 1 / (12 * shape)
        return shape * (np.log(shape) - 1) - special.gammaln(shape), shape * (np.log(shape) - special.digamma(shape))

    def terms(self, eta: np.ndarray, y: np.ndarray, leverage: np.ndarray | None) -> LikelihoodTerms:
        if self.link != LOG:
            return super().terms(eta, y, leverage)
        # Everything depends on y / mu alone, so the units of y cannot cause an overflow.
        log_ratio = np.log(y) - eta
        score = np.expm1(log_ratio)
        loss = (score - log_ratio)[0]
        if self.uses_expected_information:
            return LikelihoodTerms(loss, score, np.ones_like(score), None)
        ratio = np.exp(log_ratio)
        return LikelihoodTerms(loss, score, ratio, None if leverage is None else -leverage * ratio)


@dataclass(frozen=True, kw_only=True)
class InverseGaussian(UnivariateFamily):
    name = "inverse_gaussian"
    canonical_link = INVERSE_SQUARE
    has_scale = True
    takes_zero = False

    link: Link = INVERSE_SQUARE

    def variance(self, mean: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        square = mean * mean
        return square * mean, 3 * square, 6 * mean

    def unit_deviance(self, y: np.ndarray, mean: np.ndarray) -> np.ndarray:
        return (y / mean - 1) ** 2 / y

    def log_likelihood_in_response(self, y: np.ndarray) -> np.ndarray:
        return -1.5 * np.log(y)


@dataclass(frozen=True, kw_only=True)
class Tweedie(_CompiledUnderLogLink):
    """A Poisson number of gamma amounts, whose variance is scale * mu ** power for a power between 1 and 2.

    Its density is a series in which the response and the scale do not come apart. `glm.tweedie` has it.
    """

    name = "tweedie"
    loop_code = log_link_loops.TWEEDIE
    is_convex_in_log_mean = True
    has_scale = True
    has_likelihood = has_term_in_response = False

    power: float = 1.5

    def variance(self, mean: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        p = self.power
        second = np.maximum(mean, _MIN_MEAN) ** (p - 2)
        return second * mean * mean, p * second * mean, p * (p - 1) * second

    def unit_deviance(self, y: np.ndarray, mean: np.ndarray) -> np.ndarray:
        return 2 * self._loss(y, mean ** (2 - self.power), y * mean ** (1 - self.power))

    def _loss(self, y: np.ndarray, expected: np.ndarray, observed: np.ndarray) -> np.ndarray:
        """Return half the unit deviance, from mu and y, each multiplied by mu / V(mu)."""
        p = self.power
        return expected / (2 - p) + observed / (p - 1) - y ** (2 - p) / ((p - 1) * (2 - p))

    def terms(self, eta: np.ndarray, y: np.ndarray, leverage: np.ndarray | None) -> LikelihoodTerms:
        if self.link != LOG or leverage is not None:
            return super().terms(eta, y, leverage)
        # Near a power of 2, the loss of a 0 is still falling long after its mean has underflowed.
        expected = np.exp((2 - self.power) * eta)
        observed = y * np.exp((1 - self.power) * np.maximum(eta, np.log(_MIN_MEAN)))
        score = observed - expected
        irls_weight = expected if self.uses_expected_information else expected + (self.power - 1) * score
        return LikelihoodTerms(self._loss(y, expected[0], observed[0]), score, irls_weight, None)
