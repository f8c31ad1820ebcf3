"""The R factor of an ill-conditioned Z, by Cholesky's method for most columns and by QR for the few at fault.

Cholesky's method with pivoting (Higham 2002, section 10.3) parts the columns into a well-conditioned set Z1, whose R1
the Gram matrix gives, and the rest Z2, which Z1 nearly explains. The Gram matrix has lost the digits of what is left
unexplained. So a second pass computes the residuals E = Z2 - Z1 B on the rows, for the estimated coefficients B, and
factors them by QR. Rounding in B leaves a trace of Z1 in E, which the same pass measures as C = R1^-T Z1' E. Then

    [Z1, Z2] has the R factor [[R1, R1 B + C], [0, R of E]].

For m columns in Z2 the pass costs about m products for each non-zero of Z, where QR of all p columns costs p^2 a row.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import linalg

from islay.linalg import triangular

_MIN_PIVOTS = (0.03, 0.2)  # of unit columns; they are tried in turn until those with larger pivots are well conditioned
_MAX_TRACE = 1e-6  # of C relative to E, for its square to be negligible in the R of E


class ResidualSums(NamedTuple):
    """The R factor of some rows of E, and E' Z on those rows."""

    r_factor: np.ndarray
    products: np.ndarray

    def merge(self, other: "ResidualSums") -> "ResidualSums":
        return ResidualSums(triangular.merge_factors(self.r_factor, other.r_factor), self.products + other.products)


@dataclass(frozen=True)
class PartialCholesky:
    """`order` lists the columns of Z1 and then those of Z2. `r_factor` is R1, and `coefficients` is B."""

    order: np.ndarray
    r_factor: np.ndarray
    coefficients: np.ndarray

    @classmethod
    def of(cls, gram: np.ndarray) -> "PartialCholesky | None":
        """Return None if the Gram matrix has overflowed or underflowed, or if it gives no well-conditioned columns."""
        if (units := triangular.column_units(gram)) is None:
            return None
        scaled = gram / units / units[:, None]
        for min_pivot in _MIN_PIVOTS:
            factor, order, size, _ = linalg.lapack.dpstrf(scaled, tol=min_pivot**2)
            size = min(size, len(gram) - 1)
            if size and triangular.is_well_conditioned(first := np.triu(factor[:size, :size])):
                order = order - 1
                r_factor = first * units[order[:size]]
                coefficients = linalg.lapack.dtrtrs(r_factor, factor[:size, size:] * units[order[size:]])[0]
                return cls(order, r_factor, coefficients)
        return None

    @property
    def combinations(self) -> np.ndarray:
        """The matrix V for which E' = V Z'."""
        in_order = np.hstack([-self.coefficients.T, np.eye(self.coefficients.shape[1])])
        return in_order[:, np.argsort(self.order)]

    def completed(self, sums: ResidualSums) -> np.ndarray | None:
        """Return the R factor of Z with its columns in their own order, or None if B was too inexact."""
        size = len(self.r_factor)
        traces = linalg.lapack.dtrtrs(self.r_factor, sums.products[:, self.order[:size]].T, trans=1)[0]
        factor = np.zeros((len(self.order),) * 2)
        factor[:size, :size] = self.r_factor
        factor[:size, size:] = self.r_factor @ self.coefficients + traces
        factor[size:, size:] = sums.r_factor
        residual_norms = triangular.column_norms(sums.r_factor)
        is_aliased = residual_norms <= triangular.EXACT_ALIASING * triangular.column_norms(factor[:, size:])
        if not (is_aliased | (triangular.column_norms(traces) <= _MAX_TRACE * residual_norms)).all():
            return None
        return triangular.qr_factor(factor[:, np.argsort(self.order)])
