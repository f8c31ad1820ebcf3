"""The general kind of smooth, which states its basis, its penalties and its constraint as dense matrices.

The constraint C theta = 0 is absorbed by writing theta = N alpha, where the columns of N span the null space of C
(Wood 2017, Generalized Additive Models, section 5.4.1). A further change of basis then makes the penalties N' S_j N
diagonal, which the fit needs. That is always possible for one or two penalties, and for the penalties of a tensor
product with any number of margins.
"""

from abc import abstractmethod

import numpy as np
from scipy import linalg

from islay.gam.smooths.smooth import Smooth

_NULL_EIGENVALUE_RTOL = 1e-13  # An eigenvalue below this fraction of the largest belongs to the null space.
_MAX_OFF_DIAGONAL = 1e-4  # in whitened penalties, which sum to the identity


class DenseSmooth(Smooth):
    """A subclass gives `covariates`, `n_columns`, `basis` and `penalties`, and may replace `constraint`."""

    @abstractmethod
    def basis(self, x: np.ndarray) -> np.ndarray:
        """Return z(x), of shape (n_samples, n_columns), for covariates x of shape (n_samples, n_covariates)."""

    @abstractmethod
    def penalties(self) -> list[np.ndarray]:
        """Return one or more nonzero, positive semidefinite matrices S_j, of shape (n_columns, n_columns)."""

    def constraint(self, means: np.ndarray) -> np.ndarray:
        """Return C, with independent rows, from the training rows' mean of z(x). By default the smooth averages 0.

        A smooth that has a multiplier is not confounded with the intercept, and so has no rows.
        """
        return means[None][: self.multiplier is None]

    @property
    def n_coefficients(self) -> int:
        return self.n_columns - len(self.constraint(np.ones(self.n_columns)))

    @property
    def n_penalties(self) -> int:
        return len(self.penalties())

    def diagonalise(self, means: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        constraint = self.constraint(means)
        allowed = np.linalg.qr(constraint.T, mode="complete")[0][:, len(constraint) :]
        functions, diagonals = _diagonalise_together(allowed.T @ np.array(self.penalties()) @ allowed, self.label)
        return allowed @ functions, diagonals


def _diagonalise_together(penalties: np.ndarray, label: str) -> tuple[np.ndarray, np.ndarray]:
    """Return a square V for which each V' S_j V is diagonal, and those diagonals, from a stack of the S_j.

    The first columns of V span the penalties' common null space. They are orthonormal and orthogonal to the others, as
    in mgcv, since the constant in the REML score depends on that choice.
    """
    norms = np.linalg.norm(penalties, axis=(1, 2))
    penalties = penalties / norms[:, None, None]
    eigenvalues, vectors = linalg.eigh(penalties.sum(axis=0))
    n_null = np.count_nonzero(eigenvalues <= _NULL_EIGENVALUE_RTOL * eigenvalues[-1])
    diagonals = np.zeros((len(penalties), len(vectors)))
    if len(penalties) == 1:
        diagonals[0, n_null:] = eigenvalues[n_null:]
        return vectors, norms[:, None] * diagonals

    # Whitened, the penalties sum to the identity, so two of them always commute. Matrices that commute have common
    # eigenvectors, and a combination with unrelated weights has no others.
    whitening = vectors[:, n_null:] / np.sqrt(eigenvalues[n_null:])
    combination = np.tensordot(np.sqrt(np.arange(len(penalties))), penalties, axes=1)
    functions = whitening @ linalg.eigh(whitening.T @ combination @ whitening)[1]
    transformed = functions.T @ penalties @ functions
    fractions = np.diagonal(transformed, axis1=1, axis2=2)
    if np.abs(transformed - fractions[:, None] * np.eye(functions.shape[1])).max() > _MAX_OFF_DIAGONAL:
        raise NotImplementedError(f"The penalties of {label} cannot be made diagonal in one basis.")
    lengths = np.linalg.norm(functions, axis=0)
    vectors[:, n_null:] = functions / lengths
    diagonals[:, n_null:] = fractions / lengths**2
    # What rounding leaves in one penalty's null space must become exactly 0, but each function stays penalised.
    is_rounding = (diagonals <= _NULL_EIGENVALUE_RTOL * eigenvalues[-1]) & (diagonals < diagonals.max(axis=0))
    return vectors, norms[:, None] * np.where(is_rounding, 0, diagonals)
