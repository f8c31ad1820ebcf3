"""The families for classes, and for proportions of successes."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import linalg, special

from islay.design.binomial import has_fractions
from islay.design.rows import Block
from islay.glm import logit
from islay.glm.families.base import Family, LikelihoodTerms, UnivariateFamily
from islay.glm.links import LOGIT, Link

_MIN_PROBABILITY = 1e-100


@dataclass(frozen=True, kw_only=True)
class Binomial(UnivariateFamily):
    """Two classes, where mu is the probability of class 1."""

    name = "binomial"
    canonical_link = LOGIT
    is_categorical = True
    mean_range = (0.0, 1.0)
    has_term_in_response = False
    link_names = "logit", "probit", "cloglog", "cauchit", "log", "identity"

    link: Link = LOGIT

    def variance(self, mean: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
        return mean * (1 - mean), 1 - 2 * mean, -2.0

    def unit_deviance(self, y: np.ndarray, mean: np.ndarray) -> np.ndarray:
        return 2 * (special.rel_entr(y, mean) + special.rel_entr(1 - y, 1 - mean))

    def _at_mean(self, eta: np.ndarray, y: np.ndarray, mean: np.ndarray) -> tuple[np.ndarray, np.ndarray, tuple]:
        """Use 1 - mu as the link gives it, so that probabilities near 1 keep their digits."""
        complement = np.maximum(self.link.complement(eta), _MIN_PROBABILITY)
        deviance = 2 * (special.rel_entr(y, mean) + special.rel_entr(1 - y, complement))
        return deviance, y * complement - (1 - y) * mean, (mean * complement, complement - mean, -2.0)

    def constant_fit(self, y: np.ndarray, weights: np.ndarray) -> np.ndarray:
        if not self.has_canonical_link:
            return super().constant_fit(y, weights)
        return np.diff(np.log(np.bincount(y, weights)))  # which is finite however rare class 0 is

    def terms(self, eta: np.ndarray, y: np.ndarray, leverage: np.ndarray | None) -> LikelihoodTerms:
        if not self.has_canonical_link:
            return super().terms(eta, y, leverage)
        # With t = exp(-|eta|) in place of mu, probabilities near 1 keep their digits.
        t, hinge, score, irls_weight = logit.binomial_terms(eta[0], y)[:, None]
        log_det_gradient = None
        if leverage is not None:  # dW / d eta = W (1 - 2 mu)
            log_det_gradient = leverage * irls_weight * np.copysign((1 - t) / (1 + t), -eta)
        return LikelihoodTerms((hinge + np.log(1 + t))[0], score, irls_weight, log_det_gradient)

    def weighted_terms(
        self, eta: np.ndarray, y: np.ndarray, weights: np.ndarray | None, is_observed: bool = False
    ) -> tuple[float, np.ndarray, np.ndarray]:
        if not self.has_canonical_link:
            return super().weighted_terms(eta, y, weights, is_observed)
        return logit.weighted_binomial_terms(eta[0], y, weights)


class BinomialProportion(Binomial):
    """The same distribution, where y is a number: the proportion of successes in as many trials as the row weighs."""

    is_categorical = False
    has_term_in_response = True
    remedy_for_overdispersion = "family='quasibinomial'"

    def constant_fit(self, y: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return UnivariateFamily.constant_fit(self, y, weights)

    def saturated_log_likelihood(self, block: Block) -> float:
        if block.trials is None:  # a row of one trial is fitted with certainty
            return 0.0
        n, y = block.trials, block.y
        log_choose = -special.betaln(n * y + 1, n * (1 - y) + 1) - np.log1p(n)
        return float(block.weighted(log_choose / n - special.entr(y) - special.entr(1 - y)).sum())

    def terms(self, eta: np.ndarray, y: np.ndarray, leverage: np.ndarray | None) -> LikelihoodTerms:
        return UnivariateFamily.terms(self, eta, y, leverage)  # the logit's closed form is for 0 and 1

    def weighted_terms(
        self, eta: np.ndarray, y: np.ndarray, weights: np.ndarray | None, is_observed: bool = False
    ) -> tuple[float, np.ndarray, np.ndarray]:
        if has_fractions(y):  # the compiled loops are for 0 and 1
            return UnivariateFamily.weighted_terms(self, eta, y, weights, is_observed)
        return super().weighted_terms(eta, y.astype(np.intp), weights, is_observed)


class QuasiBinomial(BinomialProportion):
    name = "quasibinomial"
    has_scale = True
    has_likelihood = has_term_in_response = False
    remedy_for_overdispersion = ""


@dataclass(frozen=True, kw_only=True)
class Multinomial(Family):
    """More than two classes, with the logit link only.

    Class k has a code c_k of n_equations numbers, and a probability in proportion to exp(c_k . eta). So a row's score
    is the code of its class less the mean code, and W is the covariance of the codes. The codes are orthonormal
    (Helmert) contrasts, so that a penalty on the coefficients treats every class alike.
    """

    name = "multinomial"
    canonical_link = LOGIT
    is_categorical = True
    mean_range = (0.0, 1.0)
    has_term_in_response = False

    link: Link = LOGIT

    @cached_property
    def _class_codes(self) -> np.ndarray:
        """An array of (n_classes, n_equations)."""
        return linalg.helmert(self.n_equations + 1).T

    @cached_property
    def to_baseline(self) -> np.ndarray:
        """The matrix that turns eta into the log odds of each later class against class 0."""
        return self._class_codes[1:] - self._class_codes[0]

    def constant_fit(self, y: np.ndarray, weights: np.ndarray) -> np.ndarray:
        totals = np.bincount(y, weights)
        return np.linalg.solve(self.to_baseline, np.log(totals[1:] / totals[0]))

    def log_probabilities(self, eta: np.ndarray) -> np.ndarray:
        return logit.log_class_probabilities(self.to_baseline @ eta)

    def terms(self, eta: np.ndarray, y: np.ndarray, leverage: np.ndarray | None) -> LikelihoodTerms:
        codes, log_probabilities = self._class_codes, self.log_probabilities(eta)
        probabilities = np.exp(log_probabilities)
        first, second = np.triu_indices(self.n_equations)
        code_products = codes[:, first] * codes[:, second]
        mean_code = codes.T @ probabilities
        covariance = code_products.T @ probabilities - mean_code[first] * mean_code[second]
        log_det_gradient = None
        if leverage is not None:
            # With a row's leverages as a symmetric matrix L, the gradient of trace(L W) is the covariance between c_k
            # and the squared distance (c_k - mean)' L (c_k - mean). What is the same for every class is left out.
            L = np.empty((self.n_equations, *eta.shape))
            L[first, second] = L[second, first] = leverage
            times_counted = np.where(first == second, 1.0, 2.0)[:, None]
            distances = code_products @ (leverage * times_counted) - 2 * codes @ np.einsum("abn,bn->an", L, mean_code)
            log_det_gradient = codes.T @ (probabilities * (distances - (probabilities * distances).sum(axis=0)))
        loss = -log_probabilities[y, np.arange(len(y))]
        return LikelihoodTerms(loss, codes[y].T - mean_code, covariance, log_det_gradient)


class BaselineMultinomial(Multinomial):
    """The same distribution, fitted directly in the log odds against class 0, as logistic regression is."""

    @cached_property
    def _class_codes(self) -> np.ndarray:
        return np.eye(self.n_equations + 1)[:, 1:]
