"""A fitted linear predictor and its uncertainty."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from islay.glm.factor import Augmented, column_norms
from islay.results.records import Floats, Integers, are_indices, require


@dataclass(frozen=True)
class Predictor:
    """Each of the rows of `theta` gives eta = theta . [1, x - center], without the 1 if there is no intercept.

    The covariance of theta, flattened, is root root'. `loose` spans the directions in which separation leaves
    it undetermined. Aliased columns have a theta of 0.
    """

    center: Floats
    has_intercept: bool
    theta: Floats
    aliased: Integers
    root: Floats
    loose: Floats

    def check(self, equations: int, columns: int) -> None:
        size = columns + self.has_intercept
        require(self.center.shape == (columns,) and self.theta.shape == (equations, size), "coefficients")
        require(are_indices(self.aliased, size), "list of aliased columns")
        require(all(part.ndim == 2 and len(part) == self.theta.size for part in (self.root, self.loose)), "covariance")

    @property
    def rank(self) -> int:
        return self.theta.shape[1] - len(self.aliased)

    def rows(self, X: np.ndarray) -> Augmented:
        return Augmented(X, self.center, self.has_intercept)

    def values(self, X: np.ndarray) -> np.ndarray:
        """Equations x rows."""
        center, theta = self._quickest
        return Augmented(X, center, self.has_intercept).times(theta)

    @cached_property
    def _quickest(self) -> tuple[np.ndarray, np.ndarray]:
        """The centre goes into the intercept where that loses no digits, which spares a copy of the rows."""
        shifts = self.theta[:, 1:] * self.center if self.has_intercept else self.theta * 0
        if (np.abs(shifts).sum(axis=1) > 100 * np.abs(self.theta[:, 0])).any():
            return self.center, self.theta
        return np.zeros_like(self.center), np.column_stack([self.theta[:, 0] - shifts.sum(axis=1), self.theta[:, 1:]])

    def errors(self, contrasts: np.ndarray) -> np.ndarray:
        """The standard error of each row's product with theta; infinite where separation leaves it open."""
        return self._errors(contrasts @ self.root, contrasts @ self.loose)

    def errors_by_equation(self, Z: np.ndarray) -> np.ndarray:
        """Equations x rows."""
        parts = zip(*(np.split(part, len(self.theta)) for part in (self.root, self.loose)), strict=True)
        return np.array([self._errors(Z @ root, Z @ loose) for root, loose in parts])

    @staticmethod
    def _errors(spread: np.ndarray, drift: np.ndarray) -> np.ndarray:
        errors = np.sqrt(np.einsum("ij,ij->i", spread, spread))
        if len(extreme := np.flatnonzero(~((errors > 1e-140) & (errors < 1e140)))):
            errors[extreme] = column_norms(spread[extreme].T)
        return np.where(column_norms(drift.T) > 1e-6 * errors, np.inf, errors)

    def coefficients(self) -> tuple[np.ndarray, np.ndarray]:
        """Estimates and standard errors for the uncentred columns, intercept first; NaN where aliased."""
        uncentre = np.eye(self.theta.shape[1])
        if self.has_intercept:
            uncentre[0, 1:] = -self.center
        estimates, errors = self.theta @ uncentre.T, self.errors_by_equation(uncentre)
        estimates[:, self.aliased] = errors[:, self.aliased] = np.nan
        return estimates, errors
