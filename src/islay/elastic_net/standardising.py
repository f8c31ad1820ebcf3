"""The standardised columns in which the solvers work, and the way back to the design's own.

The columns are standardised once, by all the rows. glmnet standardises within each fold, and the same fit results from
multiplying each column's penalty by its standard deviation in that fold. Variances divide by the total weight.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse

from islay.data.columns import Matrix
from islay.runtime.job import slices

_BLOCK_VALUES = 1 << 15
_CONSTANT = 1e-12  # a variance under this share of the mean square is only rounding
_MIN_EIGENVALUE = 1e-10  # relative to the largest


class Moments(NamedTuple):
    """The weighted means and variances of some columns in each fit's rows, both of (n_fits, n_columns)."""

    means: np.ndarray
    variances: np.ndarray

    @classmethod
    def of(cls, means: np.ndarray, mean_squares: np.ndarray) -> "Moments":
        """A column that is constant in a fit's rows gets a variance of exactly 0 there."""
        variances = mean_squares - means**2
        return cls(means, np.where(variances > _CONSTANT * np.maximum(mean_squares, mean_squares[0]), variances, 0.0))


@dataclass(frozen=True)
class Standardising:
    """The solvers' columns are [1, ((X - mean) * multiplier) @ mixing]. A constant column has a multiplier of 0."""

    mean: np.ndarray
    multiplier: np.ndarray
    mixing: Matrix | None = None

    @classmethod
    def of(cls, mean: np.ndarray, variance: np.ndarray) -> "Standardising":
        return cls(mean, np.divide(1, np.sqrt(variance), out=np.zeros(len(mean)), where=variance > 0))

    @property
    def n_inputs(self) -> int:
        return len(self.mean)

    @property
    def n_columns(self) -> int:
        return 1 + (self.n_inputs if self.mixing is None else self.mixing.shape[1])

    @cached_property
    def _with_intercept(self) -> tuple[np.ndarray, np.ndarray]:
        return np.append(1, self.multiplier), np.append(0, self.mean * self.multiplier)

    def about(self, center: np.ndarray) -> "Standardising":
        """Return the way to the same columns from X - center."""
        return replace(self, mean=self.mean - center)

    def coefficients(self, coefs: np.ndarray) -> np.ndarray:
        """Return the coefficients of [1, X] from rows of those of the solvers' columns."""
        slopes = (coefs[:, 1:] if self.mixing is None else coefs[:, 1:] @ self.mixing.T) * self.multiplier
        return np.column_stack([coefs[:, 0] - slopes @ self.mean, slopes])

    def slopes(self, products: np.ndarray) -> np.ndarray:
        """Return the products of some vectors with the solvers' columns, from rows of their products with [1, X]."""
        multipliers, shifts = self._with_intercept
        result = products * multipliers
        result -= products[:, :1] * shifts
        return result if self.mixing is None else np.column_stack([result[:, 0], result[:, 1:] @ self.mixing])

    def gram(self, gram: np.ndarray, total: float = 1.0) -> np.ndarray:
        """Return the Gram matrix of the solvers' columns over `total`. That of [1, X] may be overwritten with it."""
        if self.mixing is not None:
            return self.slopes(self.slopes(gram).T) / total
        multipliers, shifts = self._with_intercept
        halves = (gram[0] * multipliers - gram[0, 0] * shifts / 2) / total
        left, right = np.column_stack([shifts, halves]), np.vstack([halves, shifts])
        for rows in slices(len(gram), _BLOCK_VALUES // len(gram)):
            gram[rows] *= multipliers
            gram[rows] *= multipliers[rows, None] / total
            gram[rows] -= left[rows] @ right
        return gram


def whitening(correlations: Sequence[np.ndarray]) -> tuple[sparse.csr_array, np.ndarray]:
    """Return the block diagonal matrix that makes each group's columns orthonormal, and the groups' ranks.

    A group's norm is then that of its part of the linear predictor, which depends neither on a factor's baseline nor on
    a spline's basis (Simon and Tibshirani 2012).
    """
    blocks = []
    for correlation in correlations:
        values, vectors = linalg.eigh(correlation) if len(correlation) > 1 else (correlation[0], np.ones((1, 1)))
        is_kept = values > _MIN_EIGENVALUE * values[-1]
        blocks.append(vectors[:, is_kept] / np.sqrt(values[is_kept]))
    return sparse.csr_array(sparse.block_diag(blocks)), np.array([block.shape[1] for block in blocks])


def rotation(columns: np.ndarray, l2: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return a matrix that mixes a wide table's columns into as many as it has rows, and which of these are penalised.

    `columns` is Z'. Under a ridge penalty alone the solution lies in the span of the rows, so nothing is lost (Hastie
    and Tibshirani 2004). The new columns are orthogonal and have equal penalties. Unpenalised ones stay as they are.
    """
    is_free = l2 == 0
    multipliers = np.divide(1, np.sqrt(l2), out=np.zeros(len(l2)), where=~is_free)[:, None]
    scaled = columns * multipliers
    values, vectors = linalg.eigh(scaled.T @ scaled, driver="evd")
    is_kept = values > _MIN_EIGENVALUE * values[-1]
    mixed = scaled @ (vectors[:, is_kept] / np.sqrt(values[is_kept])) * multipliers
    kept_as_is = np.arange(len(l2))[:, None] == np.flatnonzero(is_free)
    mixing = np.column_stack([kept_as_is, mixed])
    return mixing, np.arange(mixing.shape[1]) >= kept_as_is.shape[1]
