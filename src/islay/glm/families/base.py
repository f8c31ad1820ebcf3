"""Response distributions. With its link, a family gives each row's loss and the derivatives that IRLS needs.

The loss of a row is half its unit deviance d(y, mu). With the precision tau = 1 / scale, its log likelihood is

    -tau * loss + log_likelihood_in_response(y) + log_likelihood_in_scale(tau).

Everything here is for rows of weight 1, unless weights are passed. eta has the shape (n_equations, n_samples), where
K classes have K - 1 equations and any other response has one. For classes, y holds the integers 0 to K - 1.

To add a family, subclass `UnivariateFamily` with a name, a variance function and a unit deviance. It then works with
every link, in GLMs and in GAMs. Its parameters, such as a negative binomial's theta, are dataclass fields of type
float with a default, and are saved with the model. Other code asks a family what it can do, and never what it is
called. See McCullagh and Nelder (1989), chapter 2, and for the third derivative Wood (2011).
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import ClassVar, NamedTuple

import numpy as np

from islay.design.rows import Block
from islay.glm.links import LOG, Link

FAMILIES: dict[str, type["Family"]] = {}  # by name; defining a subclass that has one enters it here
_MIN_MEAN_MARGIN = 1e-100  # how far a mean is kept above its lower limit, at which the variance is 0


class LikelihoodTerms(NamedTuple):
    """Each row's loss and its derivatives in eta. A pair means two equations a <= b, as np.triu_indices lists them."""

    loss: np.ndarray  # (n_samples,)
    score: np.ndarray  # (n_equations, n_samples): minus the first derivative
    irls_weight: np.ndarray  # (n_pairs, n_samples): the second derivative W
    log_det_gradient: np.ndarray | None  # (n_equations, n_samples): see `Family.terms`


@dataclass(frozen=True, kw_only=True)
class Family(ABC):
    """A distribution of the response, with a link. The class variables declare what it can do."""

    name: ClassVar[str]  # as in R; summaries show it and model files store it
    canonical_link: ClassVar[Link | None] = None  # under which the observed information is the expected one
    has_scale: ClassVar[bool] = False  # whether the variance has an unknown factor, which is estimated
    is_convex_in_log_mean: ClassVar[bool] = False  # whether W is positive under the log link, whatever the response
    has_likelihood: ClassVar[bool] = True  # False where only the mean and the variance are modelled
    link_names: ClassVar[tuple[str, ...]] = ("log", "identity", "sqrt", "inverse", "1/mu^2")  # those that suit it
    remedy_for_overdispersion: ClassVar[str] = ""  # the families to use, if its variance is fixed and may be exceeded
    is_categorical: ClassVar[bool] = False
    is_count: ClassVar[bool] = False  # whether its mean fixes a variance that real counts often exceed
    mean_range: ClassVar[tuple[float, float]] = (0.0, np.inf)  # a numeric response lies within it too
    takes_zero: ClassVar[bool] = True  # as a response
    has_term_in_response: ClassVar[bool] = True  # False spares the pass that would sum `log_likelihood_in_response`

    link: Link = LOG
    n_equations: int = 1
    uses_expected_information: bool = False

    def __init_subclass__(cls) -> None:
        if "name" in vars(cls):
            FAMILIES[cls.name] = cls

    @abstractmethod
    def terms(self, eta: np.ndarray, y: np.ndarray, leverage: np.ndarray | None) -> LikelihoodTerms:
        """Return each row's loss, score and IRLS weight, and with a `leverage` its `log_det_gradient` too.

        `leverage` is z' H^-1 z for each pair of equations and each row z of the design, where H = Z' W Z + S is the
        penalised information. Then the derivative of log det H in a row's eta is the sum of leverage times dW / d eta.
        """

    @abstractmethod
    def constant_fit(self, y: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Return the eta of the model with an intercept alone, of the shape (n_equations,)."""

    def log_likelihood_in_response(self, y: np.ndarray) -> np.ndarray:
        """Return the part of each row's saturated log likelihood that does not depend on the scale."""
        return np.zeros(len(y))

    def saturated_log_likelihood(self, block: Block) -> float:
        """Return the weighted sum of `log_likelihood_in_response`."""
        return float(block.weighted(self.log_likelihood_in_response(block.y)).sum())

    def log_likelihood_in_scale(self, precision: float) -> tuple[float, float]:
        """Return the part of a row's saturated log likelihood that does, and its derivative in log(precision).

        The default is exact for the Gaussian and the inverse Gaussian, and is the extended quasi-likelihood (Nelder and
        Pregibon 1987) for a family that has no likelihood.
        """
        return (math.log(precision / math.tau) / 2, 0.5) if self.has_scale else (0.0, 0.0)

    @property
    def is_least_squares(self) -> bool:
        """Whether the loss is half the squared residual y - eta, so that one weighted solve minimises it."""
        return False

    @property
    def has_canonical_link(self) -> bool:
        return self.link == self.canonical_link

    @property
    def can_separate(self) -> bool:
        """Whether a response can lie at an end of the mean's range, so that an estimate may be infinite."""
        return self.is_categorical or (self.takes_zero and self.mean_range[0] == 0)

    @property
    def has_bounded_link(self) -> bool:
        """Whether a finite eta can put the mean outside its range."""
        ends = [end for end in self.mean_range if np.isfinite(end)]
        return bool(np.isfinite(self.link.eta_range).any()) or not all(map(self.link.is_infinite_at, ends))

    def is_in_range(self, eta: np.ndarray, mean: np.ndarray) -> np.ndarray:
        (min_eta, max_eta), (min_mean, max_mean) = self.link.eta_range, self.mean_range
        return (min_eta <= eta) & (eta <= max_eta) & (min_mean <= mean) & (mean <= max_mean)

    @property
    def parameters(self) -> dict[str, float]:
        return {field.name: float(getattr(self, field.name)) for field in fields(self) if field.type is float}

    @cached_property
    def expected(self) -> "Family":
        """The same family with Fisher's weights, the expectation of W. As in R, standard errors rest on those."""
        if self.has_canonical_link or self.uses_expected_information:
            return self
        return replace(self, uses_expected_information=True)

    @cached_property
    def to_baseline(self) -> np.ndarray:
        """The matrix that turns the equations that are fitted into those that are reported."""
        return np.eye(1)

    def mean(self, eta: np.ndarray) -> np.ndarray:
        """Return mu, for a family of one equation."""
        return self.link.inverse(eta)

    def weighted_terms(
        self, eta: np.ndarray, y: np.ndarray, weights: np.ndarray | None, is_observed: bool = False
    ) -> tuple[float, np.ndarray, np.ndarray]:
        """Return the total loss, the scores and the IRLS weights, under the rows' own weights, for one equation.

        The IRLS weights are Fisher's, or with `is_observed` the loss's second derivatives.
        """
        loss, score, irls_weight, _ = (self if is_observed else self.expected).terms(eta, y, None)
        if weights is None:
            return loss.sum(), score, irls_weight[0]
        return weights @ loss, weights * score, weights * irls_weight[0]

    def squared_pearson_residuals(self, eta: np.ndarray, y: np.ndarray) -> np.ndarray:
        """Return (y - mu)^2 / V(mu), for one equation. That is the squared score over Fisher's weight."""
        terms = self.expected.terms(eta, y, None)
        return terms.score[0] ** 2 / np.maximum(terms.irls_weight[0], np.finfo(float).tiny)

    def log_probabilities(self, eta: np.ndarray) -> np.ndarray:
        """Return an array of (n_classes, n_samples), for a categorical family, whose loss is minus the log of one."""
        n_samples = eta.shape[1]
        return -np.array([self.terms(eta, np.full(n_samples, k), None).loss for k in range(self.n_equations + 1)])


class UnivariateFamily(Family):
    """A family of one equation, in which the variance of y is scale * V(mu).

    `terms` works for any link. A subclass may give closed forms for its usual link, which are quicker and keep their
    digits at extreme means.
    """

    @abstractmethod
    def variance(self, mean: np.ndarray) -> tuple[np.ndarray, np.ndarray | float, np.ndarray | float]:
        """Return V(mu), and its first and second derivatives."""

    @abstractmethod
    def unit_deviance(self, y: np.ndarray, mean: np.ndarray) -> np.ndarray:
        """Return d(y, mu), which is twice the integral of (y - t) / V(t) from mu to y."""

    def constant_fit(self, y: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return self.link.apply(np.array([weights @ y / weights.sum()]))

    def _at_mean(self, eta: np.ndarray, y: np.ndarray, mean: np.ndarray) -> tuple[np.ndarray, np.ndarray, tuple]:
        """Return the unit deviance, the residual y - mu, and the variance with its derivatives."""
        return self.unit_deviance(y, mean), y - mean, self.variance(mean)

    def terms(self, eta: np.ndarray, y: np.ndarray, leverage: np.ndarray | None) -> LikelihoodTerms:
        """Apply the chain rule. A digit after a name marks that derivative in eta.

        With a = mu1 / V, the score is (y - mu) a. Minus its derivative is W = mu1 a - (y - mu) a1, whose first term is
        Fisher's weight. The derivatives of a come from differentiating a V = mu1. A row whose eta or mean is out of
        range gets an infinite loss, so that IRLS halves the step.
        """
        min_mean, max_mean = self.mean_range
        mu = self.link.inverse(eta)
        is_valid = self.is_in_range(eta, mu)
        mu = np.clip(mu, min_mean + _MIN_MEAN_MARGIN, np.nextafter(max_mean, -np.inf))
        deviance, residual, (v, dv_dmu, d2v_dmu2) = self._at_mean(eta, y, mu)
        loss = np.where(is_valid, deviance / 2, np.inf)[0]

        mu1, mu2, mu3 = self.link.inverse_derivatives(eta)
        a = mu1 / v
        if self.uses_expected_information:
            return LikelihoodTerms(loss, residual * a, mu1 * a, None)
        v1 = dv_dmu * mu1
        a1 = (mu2 - a * v1) / v
        log_det_gradient = None
        if leverage is not None:
            v2 = d2v_dmu2 * mu1**2 + dv_dmu * mu2
            a2 = (mu3 - 2 * a1 * v1 - a * v2) / v
            log_det_gradient = leverage * (mu2 * a + 2 * mu1 * a1 - residual * a2)
        return LikelihoodTerms(loss, residual * a, mu1 * a - residual * a1, log_det_gradient)
