"""Link functions, which map the mean response mu to the linear predictor eta = g(mu).

To add a link, subclass `Link`. It then works with every family of one equation, and model files find it by its name.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy import special

_MAX_LOG_HAZARD = 10  # beyond it the complementary log-log's probability is 1 to every digit

LINKS: dict[str, "Link"] = {}
"""Every link by its name. Defining a subclass of `Link` enters it here."""


@dataclass(frozen=True)
class Link(ABC):
    """A smooth, strictly monotone function g, which may rise or fall. The methods work element by element."""

    name: ClassVar[str]  # as in R; summaries show it and model files store it
    eta_range: ClassVar[tuple[float, float]] = (-np.inf, np.inf)  # where the inverse is defined and monotone

    def __init_subclass__(cls) -> None:
        if "name" in vars(cls):
            LINKS[cls.name] = cls()

    @abstractmethod
    def apply(self, mean: np.ndarray) -> np.ndarray:
        """Return eta = g(mu)."""

    @abstractmethod
    def inverse(self, eta: np.ndarray) -> np.ndarray:
        """Return mu."""

    @abstractmethod
    def inverse_derivatives(self, eta: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the first three derivatives of mu in eta. A GLM needs only the first, but a GAM's REML needs all."""

    def complement(self, eta: np.ndarray) -> np.ndarray:
        """Return 1 - mu. A link for probabilities computes it directly, so that it keeps its digits near 0."""
        return 1 - self.inverse(eta)

    def is_infinite_at(self, mean: float) -> bool:
        """Return whether the mean reaches that value only as eta runs away."""
        with np.errstate(divide="ignore", invalid="ignore"):
            return bool(np.isinf(self.apply(np.array([mean]))[0]))


class Identity(Link):
    name = "identity"

    def apply(self, mean: np.ndarray) -> np.ndarray:
        return mean

    def inverse(self, eta: np.ndarray) -> np.ndarray:
        return eta

    def inverse_derivatives(self, eta: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return np.ones_like(eta), np.zeros_like(eta), np.zeros_like(eta)


class Log(Link):
    name = "log"

    def apply(self, mean: np.ndarray) -> np.ndarray:
        return np.log(mean)

    def inverse(self, eta: np.ndarray) -> np.ndarray:
        return np.exp(eta)

    def inverse_derivatives(self, eta: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        mean = np.exp(eta)
        return mean, mean, mean


class Logit(Link):
    name = "logit"

    def apply(self, mean: np.ndarray) -> np.ndarray:
        return special.logit(mean)

    def inverse(self, eta: np.ndarray) -> np.ndarray:
        return special.expit(eta)

    def complement(self, eta: np.ndarray) -> np.ndarray:
        return special.expit(-eta)

    def inverse_derivatives(self, eta: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        mean, complement = special.expit(eta), special.expit(-eta)
        first = mean * complement
        return first, first * (complement - mean), first * (1 - 6 * first)


class Probit(Link):
    name = "probit"

    def apply(self, mean: np.ndarray) -> np.ndarray:
        return special.ndtri(mean)

    def inverse(self, eta: np.ndarray) -> np.ndarray:
        return special.ndtr(eta)

    def complement(self, eta: np.ndarray) -> np.ndarray:
        return special.ndtr(-eta)

    def inverse_derivatives(self, eta: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        density = np.exp(-eta * eta / 2) / np.sqrt(2 * np.pi)
        return density, -eta * density, (eta * eta - 1) * density


class ComplementaryLogLog(Link):
    name = "cloglog"

    def apply(self, mean: np.ndarray) -> np.ndarray:
        return np.log(-np.log1p(-mean))

    def inverse(self, eta: np.ndarray) -> np.ndarray:
        return -np.expm1(-self._hazard(eta))

    def complement(self, eta: np.ndarray) -> np.ndarray:
        return np.exp(-self._hazard(eta))

    def inverse_derivatives(self, eta: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        hazard = self._hazard(eta)
        first = hazard * np.exp(-hazard)
        return first, first * (1 - hazard), first * ((1 - hazard) ** 2 - hazard)

    @staticmethod
    def _hazard(eta: np.ndarray) -> np.ndarray:
        return np.exp(np.minimum(eta, _MAX_LOG_HAZARD))


class Cauchit(Link):
    name = "cauchit"

    def apply(self, mean: np.ndarray) -> np.ndarray:
        return special.stdtrit(1, mean)

    def is_infinite_at(self, mean: float) -> bool:
        return mean in (0, 1)

    def inverse(self, eta: np.ndarray) -> np.ndarray:
        return np.arctan2(1, -eta) / np.pi

    def complement(self, eta: np.ndarray) -> np.ndarray:
        return self.inverse(-eta)

    def inverse_derivatives(self, eta: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        t = 1 / (1 + eta * eta)
        return t / np.pi, -2 * eta * t * t / np.pi, (6 - 8 * t) * t * t / np.pi


class PowerLink(Link):
    """eta = mu ** exponent, for a positive mean."""

    exponent: ClassVar[float]
    eta_range = (0.0, np.inf)

    def apply(self, mean: np.ndarray) -> np.ndarray:
        return mean**self.exponent

    def inverse(self, eta: np.ndarray) -> np.ndarray:
        with np.errstate(divide="ignore", invalid="ignore"):
            return eta ** (1 / self.exponent)

    def inverse_derivatives(self, eta: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        k = 1 / self.exponent
        with np.errstate(divide="ignore", invalid="ignore"):
            first = k * self.inverse(eta) / eta
            second = (k - 1) * first / eta
            return first, second, (k - 2) * second / eta


class Inverse(PowerLink):
    name = "inverse"
    exponent = -1


class SquareRoot(PowerLink):
    name = "sqrt"
    exponent = 0.5


class InverseSquare(PowerLink):
    name = "1/mu^2"
    exponent = -2


IDENTITY, LOG, LOGIT, INVERSE, INVERSE_SQUARE = Identity(), Log(), Logit(), Inverse(), InverseSquare()
