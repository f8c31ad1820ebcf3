"""A fitted linear predictor and its uncertainty, as linear regression, GLMs and GAMs store it.

X holds encoded rows, and Z = [1, X - center] their design, without the 1 if there is no intercept. Each row of theta
is an equation, with eta = theta . z. Covariances are of the flattened theta and for a scale of 1. They are kept as a
factor C, with the covariance C C', so the standard error of a contrast c . theta is the length of c' C.

A contrast is not estimable if it changes along a direction that the data leave undetermined, through aliasing or
through separation. Its standard error is then infinite.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from islay.linalg.triangular import AugmentedMatrix, column_norms
from islay.records import Floats, Integers, are_indices, require, stored

_CANCELLATION = 1e-6  # a sum under this fraction of its terms' sizes counts as 0
_MAX_INTERCEPT_SHIFT = 1e4  # relative to a typical eta, which leaves twelve digits
_MAX_SAFE_NORM = 1e140  # squares may overflow above this, and underflow below its inverse
COVARIANCE_TYPES = ("HC0", "HC1", "HC2", "HC3")


@dataclass(frozen=True)
class RobustCovariance:
    """Which sandwich the options `covariance` and `cluster` gave, and what a summary should say of it."""

    type: str
    n_clusters: int | None
    n_exact_rows: int  # those with a leverage of 1
    is_singular: bool  # whether the clusters leave some contrast with no variance

    def check(self) -> None:
        has_enough_clusters = self.n_clusters is None or self.n_clusters > 1
        require(self.type in COVARIANCE_TYPES and has_enough_clusters and self.n_exact_rows >= 0, "covariance")


@dataclass(frozen=True)
class LinearPredictor:
    """The coefficients theta, of the shape (n_equations, n_columns of Z), and what is known of their errors.

    `aliased` lists the columns of Z that earlier ones explain, where theta is 0. For each, `null_space` has a column v
    with Z v = 0 in the training rows. The columns of `separation_directions` span the directions in which the
    flattened theta has no finite estimate. If `covariance_factor` is a sandwich estimator's, then
    `model_covariance_factor` is that of the inverse information. `robust` describes a sandwich that an option asked
    for, and is None for that of sampling weights. `spread` is the standard deviation of eta in the training rows, or 0
    if that is not known.
    """

    center: Floats
    has_intercept: bool
    theta: Floats
    aliased: Integers
    null_space: Floats = stored("unseen")
    covariance_factor: Floats = stored("root")
    separation_directions: Floats = stored("loose")
    model_covariance_factor: Floats | None = stored(default=None)
    robust: RobustCovariance | None = stored(default=None)
    spread: float = stored(default=0.0)

    def check(self, n_equations: int, n_features: int) -> None:
        n_columns = n_features + self.has_intercept
        require(self.center.shape == (n_features,) and self.theta.shape == (n_equations, n_columns), "coefficients")
        require(are_indices(self.aliased, n_columns), "list of aliased columns")
        require(self.null_space.shape == (n_columns, len(self.aliased)), "list of aliased columns")
        for matrix in (self.covariance_factor, self.separation_directions):
            require(matrix.ndim == 2 and len(matrix) == self.theta.size, "covariance")
        if self.model_covariance_factor is not None:
            require(self.model_covariance_factor.shape == self.covariance_factor.shape, "covariance")
        if self.robust is not None:
            require(self.has_sandwich, "covariance")
            self.robust.check()

    @property
    def has_sandwich(self) -> bool:
        return self.model_covariance_factor is not None

    @cached_property
    def model_based(self) -> "LinearPredictor":
        """The same fit with the inverse information as its covariance, which leverages and edf need."""
        if self.model_covariance_factor is None:
            return self
        return replace(self, covariance_factor=self.model_covariance_factor, model_covariance_factor=None, robust=None)

    @property
    def rank(self) -> int:
        return self.theta.shape[1] - len(self.aliased)

    def part(self, span: slice) -> "LinearPredictor":
        """Return some of theta's columns as a predictor of their own, with no centre and no intercept."""
        theta = self.theta[:, span]
        indices = np.arange(self.theta.size).reshape(self.theta.shape)[:, span].ravel()
        return LinearPredictor(
            center=np.zeros(theta.shape[1]),
            has_intercept=False,
            theta=theta,
            aliased=np.empty(0, np.int64),
            null_space=np.empty((theta.shape[1], 0)),
            covariance_factor=self.covariance_factor[indices],
            separation_directions=self.separation_directions[indices],
        )

    def rows(self, X: np.ndarray) -> AugmentedMatrix:
        """Return Z."""
        return AugmentedMatrix(X, self.center, self.has_intercept)

    def values(self, X: np.ndarray) -> np.ndarray:
        """Return eta, of the shape (n_equations, n_samples)."""
        center, theta = self._center_and_theta_for_prediction
        return AugmentedMatrix(X, center, self.has_intercept).times(theta)

    @cached_property
    def _center_and_theta_for_prediction(self) -> tuple[np.ndarray, np.ndarray]:
        """Move the centre into the intercept if that loses few digits, which spares a centred copy of the rows."""
        shifts = self.theta[:, 1:] * self.center if self.has_intercept else self.theta * 0
        if (
            np.abs(shifts).sum(axis=1) > _MAX_INTERCEPT_SHIFT * np.maximum(np.abs(self.theta[:, 0]), self.spread)
        ).any():
            return self.center, self.theta
        return np.zeros_like(self.center), np.column_stack([self.theta[:, 0] - shifts.sum(axis=1), self.theta[:, 1:]])

    def errors(self, Z: np.ndarray) -> np.ndarray:
        """Return the standard error of each row's eta, for a model of one equation."""
        errors = standard_errors(Z, self.covariance_factor, self.separation_directions)
        return np.where(_changes_along(Z, self.null_space), np.inf, errors)

    def errors_along(self, Z: np.ndarray, contrasts: np.ndarray) -> np.ndarray:
        """Return the standard errors of linear combinations of each row's equations.

        `contrasts` has the shape (n_samples, n_contrasts, n_equations), and the result (n_samples, n_contrasts).
        """
        n_equations, n_columns = self.theta.shape

        def changes(Z: np.ndarray, contrasts: np.ndarray, directions: np.ndarray) -> np.ndarray:
            """Return how each contrast changes along each direction, as (n_samples, n_contrasts, n_directions)."""
            in_eta = np.matmul(Z, directions.reshape(n_equations, n_columns, directions.shape[1])).transpose(1, 0, 2)
            return contrasts * in_eta if n_equations == 1 else contrasts @ in_eta

        is_undetermined = _changes_along(Z, self.null_space)[:, None]
        if (separated := self.separation_directions).size:
            rounding = _CANCELLATION * changes(np.abs(Z), np.abs(contrasts), np.abs(separated))
            is_undetermined = is_undetermined | (np.abs(changes(Z, contrasts, separated)) > rounding).any(axis=2)
        return np.where(is_undetermined, np.inf, _norms(changes(Z, contrasts, self.covariance_factor)))

    @property
    def uncentring(self) -> np.ndarray:
        """The matrix that turns a row of theta into the coefficients of [1, X]."""
        matrix = np.eye(self.theta.shape[1])
        if self.has_intercept:
            matrix[0, 1:] = -self.center
        return matrix

    @cached_property
    def is_separated(self) -> np.ndarray:
        """Whether each of the `coefficients` has no finite estimate."""
        by_equation = np.split(self.separation_directions, len(self.theta))
        # Centring changes only the intercept, so each slope is an entry of theta.
        is_separated = np.array([directions.any(axis=1) for directions in by_equation])
        is_separated[:, 0] = [_changes_along(self.uncentring[:1], directions)[0] for directions in by_equation]
        is_separated[:, self.aliased] = False
        return is_separated

    def coefficients(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the estimates and standard errors for [1, X], in the shape of theta. Both are NaN where aliased."""
        n_equations, uncentring = len(self.theta), self.uncentring
        factors = np.split(self.covariance_factor, n_equations)
        separated = np.split(self.separation_directions, n_equations)
        estimates = self.theta @ uncentring.T
        errors = np.array([standard_errors(uncentring, *equation) for equation in zip(factors, separated, strict=True)])
        estimates[:, self.aliased] = errors[:, self.aliased] = np.nan
        return estimates, errors


def standard_errors(contrasts: np.ndarray, covariance_factor: np.ndarray, separated: np.ndarray) -> np.ndarray:
    """Return the standard error of each row of `contrasts`, which is infinite if a `separated` direction changes it."""
    return np.where(_changes_along(contrasts, separated), np.inf, _norms(contrasts @ covariance_factor))


def _norms(vectors: np.ndarray) -> np.ndarray:
    """Return the Euclidean norms along the last axis, safe from overflow and underflow."""
    with np.errstate(over="ignore"):
        norms = np.sqrt(np.einsum("...j,...j->...", vectors, vectors))
    if (is_extreme := ~((norms > 1 / _MAX_SAFE_NORM) & (norms < _MAX_SAFE_NORM))).any():
        norms[is_extreme] = column_norms(vectors[is_extreme].T)
    return norms


def _changes_along(contrasts: np.ndarray, directions: np.ndarray) -> np.ndarray:
    """Return for each row of `contrasts` whether some column of `directions` changes it by more than rounding."""
    if not directions.size:
        return np.zeros(len(contrasts), bool)
    return (np.abs(contrasts @ directions) > _CANCELLATION * (np.abs(contrasts) @ np.abs(directions))).any(axis=1)
