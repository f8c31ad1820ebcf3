"""The R factor of a tall matrix Z, and the columns that it shows to be aliased.

R is upper triangular with R'R = Z'WZ, as in the QR decomposition of the weighted Z. It holds all that least squares
needs of the rows, and the factors of two blocks of rows merge into that of both.

The Cholesky decomposition of the Gram matrix Z'WZ gives R quickly, but squares the condition number, so it serves only
where that is small, once any exactly aliased columns are set aside. Otherwise `partial_cholesky` mends the columns at
fault. As a last resort each block is factored by QR, and so is each pair of factors (Golub and Van Loan 2013, chapter
5). Conditioning and rank are judged on columns of unit length, so that they do not depend on units.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import linalg, sparse

from islay.data.columns import Matrix
from islay.errors import DataError
from islay.linalg import gram_loops

_MIN_RECIPROCAL_CONDITION = 1e-3  # of R with unit columns, for the Gram matrix to keep enough digits
_ALIASING_TOLERANCE = 1e-7  # the share of a column that earlier ones must leave unexplained, as in R's lm
# Under this ridge on a Gram matrix of unit columns, a column that earlier ones explain has a pivot below the second.
_REVEALING_RIDGE, _SUSPECT_PIVOT = 1e-13, 1e-4
EXACT_ALIASING = 1e-10  # a share left unexplained that is so far below the tolerance that it may be taken for 0
_CENTRING_ERROR = 1e-14  # relative to what was subtracted
_MIN_NORM = 1e-140  # whose square does not underflow
_SPREAD_OF_A_CONSTANT = 25
_MAX_COLUMNS_FOR_COMPILED_GRAM = 200
_ABSENT, _ALL_ROWS = np.empty(0), np.empty(0, np.intp)


@dataclass(frozen=True)
class AugmentedMatrix:
    """The matrix Z = [1, raw - center], or without the column of ones. Products with it avoid building it."""

    raw: Matrix
    center: np.ndarray
    has_ones: bool

    @property
    def is_sparse(self) -> bool:
        return not isinstance(self.raw, np.ndarray)

    @cached_property
    def X(self) -> Matrix:
        return centred(self.raw, self.center)

    def full(self) -> np.ndarray:
        return np.column_stack([np.ones(len(self.X)), self.X]) if self.has_ones else self.X

    def _dot(self, left: np.ndarray, X: Matrix) -> np.ndarray:
        """Multiply. np.dot is the quicker on one column, but on more it would copy rows that are not contiguous."""
        return np.dot(left, X) if self.raw.shape[1] <= 1 and not self.is_sparse else left @ X

    def times(self, theta: np.ndarray) -> np.ndarray:
        """Return theta @ Z', with a row for each row of theta."""
        product = self._dot(theta[:, self.has_ones :], self.X.T)
        if self.has_ones:
            product += theta[:, :1]
        return product

    def sums(self, values: np.ndarray) -> np.ndarray:
        """Return values @ Z."""
        sums = self._dot(values, self.X)
        return np.concatenate([values.sum(axis=1, keepdims=True), sums], axis=1) if self.has_ones else sums

    def gram(
        self, weights: np.ndarray | None, y: np.ndarray | None = None, rows: np.ndarray | None = None
    ) -> np.ndarray:
        """Return the weighted Gram matrix of [Z, y], on all rows or on the given ones, of which there must be some."""
        columns = self.raw.shape[1]
        gram = np.zeros((columns + self.has_ones + (y is not None),) * 2)
        if columns <= _MAX_COLUMNS_FOR_COMPILED_GRAM and not self.is_sparse:
            y, weights = (_ABSENT if part is None else part for part in (y, weights))
            gram_loops.gram(self.raw, _ALL_ROWS if rows is None else rows, self.center, self.has_ones, y, weights, gram)
            return gram
        if rows is not None:
            y, weights = (None if part is None else part[rows] for part in (y, weights))
            return AugmentedMatrix(self.raw[rows], self.center, self.has_ones).gram(weights, y)
        inner, n_samples = slice(self.has_ones, self.has_ones + columns), self.raw.shape[0]
        borders = ([(0, np.ones(n_samples))] if self.has_ones else []) + ([] if y is None else [(-1, y)])
        with np.errstate(over="ignore", invalid="ignore"):
            gram[inner, inner] = _product(self.X, weights)
            for index, border in borders:
                weighted = border if weights is None else border * weights
                gram[index, inner] = gram[inner, index] = weighted @ self.X
                for other_index, other in borders:
                    gram[index, other_index] = weighted @ other
        return gram


def centred(X: Matrix, center: np.ndarray) -> Matrix:
    """Return X - center. A sparse matrix stays sparse in the columns whose centre is 0."""
    if not center.any():
        return X
    if isinstance(X, np.ndarray):
        return X - center
    indices, n_samples = np.flatnonzero(center), X.shape[0]
    shifts = center.take(X.indices)
    if np.count_nonzero(shifts) == len(indices) * n_samples:  # every row stores those columns, as encoded rows do
        return sparse.csr_array((X.data - shifts, X.indices, X.indptr), X.shape)
    parts = np.tile(center[indices], n_samples), np.tile(indices, n_samples), len(indices) * np.arange(n_samples + 1)
    return X - sparse.csr_array(parts, X.shape)


def _product(X: Matrix, weights: np.ndarray | None) -> np.ndarray:
    if isinstance(X, np.ndarray):
        X = X if weights is None else X * np.sqrt(weights)[:, None]
        return X.T @ X
    product, weights = np.zeros((X.shape[1],) * 2), np.ones(X.shape[0]) if weights is None else weights
    indices = (part.astype(np.int32, copy=False) for part in (X.indices, X.indptr))
    gram_loops.sparse_gram(X.data, *indices, np.ascontiguousarray(weights), product)
    return product


def overflow_error() -> DataError:
    """Return the error for sums that are not finite."""
    return DataError("Some values are too large to compute with. Use larger units.")


def center_for(sample: np.ndarray) -> np.ndarray:
    """Return the medians if some column lies far from 0, and otherwise zeros, which spares a copy of every block."""
    low, middle, high = np.sort(sample, axis=0)[[0, len(sample) // 2, -1]]
    if not np.isfinite([low, high]).all():
        raise overflow_error()
    # A column that a sample shows as a small constant is most often a rare level's.
    spread = np.where(high > low, (high - low) / 4, _SPREAD_OF_A_CONSTANT)
    return middle if (np.abs(middle) > 4 * spread).any() else np.zeros_like(middle)


def well_conditioned_cholesky(gram: np.ndarray) -> np.ndarray | None:
    """Return R, or None if the Gram matrix has lost digits that matter."""
    norms = np.sqrt(np.maximum(gram.diagonal(), 0))
    if not (np.isfinite(gram).all() and norms.min() > _MIN_NORM):
        return None
    R, failed = linalg.lapack.dpotrf(gram / norms / norms[:, None])
    return R * norms if not failed and is_well_conditioned(R) else None


def column_units(gram: np.ndarray) -> np.ndarray | None:
    """Return the columns' norms with 1 in place of 0, or None if their squares have overflowed or underflowed."""
    norms = np.sqrt(np.maximum(gram.diagonal(), 0))
    if not np.isfinite(gram).all() or ((norms > 0) & (norms <= _MIN_NORM)).any():
        return None
    return np.where(norms > 0, norms, 1)


def aliased_cholesky(gram: np.ndarray, squared_norms: Callable[[np.ndarray], np.ndarray]) -> np.ndarray | None:
    """Return R if some columns are exact combinations of earlier ones and the rest are well conditioned, or else None.

    The Gram matrix has too few digits to tell exact aliasing from near. So it only proposes combinations V that come to
    0, and `squared_norms` checks them on the rows, by returning the weighted sums of squares of the columns of Z V.
    That costs far less than QR. An aliased column's row of R is 0.
    """
    if (units := column_units(gram)) is None:
        return None
    ridged, failed = linalg.lapack.dpotrf(gram / units / units[:, None] + _REVEALING_RIDGE * np.eye(len(gram)))
    is_kept = ridged.diagonal() > _SUSPECT_PIVOT
    kept, aliased = np.flatnonzero(is_kept), np.flatnonzero(~is_kept)
    if failed or not (len(kept) and len(aliased)):
        return None
    if (kept_factor := well_conditioned_cholesky(gram[kept][:, kept])) is None:
        return None
    projections = linalg.lapack.dtrtrs(kept_factor, gram[kept][:, aliased], trans=1)[0] * (kept[:, None] < aliased)
    combinations = np.eye(len(gram))[:, aliased]
    combinations[kept] = -linalg.lapack.dtrtrs(kept_factor, projections)[0]
    # A column whose squares all underflow looks like zeros, until it is scaled up.
    combinations /= np.where(gram.diagonal() > 0, units, _MIN_NORM**2)[aliased]
    if not (squared_norms(combinations) <= EXACT_ALIASING**2).all():
        return None
    R = np.zeros_like(gram)
    R[np.ix_(kept, kept)], R[np.ix_(kept, aliased)] = kept_factor, projections
    return R


def ridged_cholesky(gram: np.ndarray, size: float) -> np.ndarray:
    """Return R after adding the least ridge, a power of ten times `size`, that makes `gram` positive definite.

    The ridge is left in `gram`.
    """
    diagonal = gram.diagonal().copy()
    for exponent in range(-15, 1):
        np.fill_diagonal(gram, diagonal + 10.0**exponent * size)
        R, failed = linalg.lapack.dpotrf(gram)
        if not failed:
            break
    return R


def is_well_conditioned(R: np.ndarray) -> bool:
    # The estimate is of the 1-norm, which grows with the size even where the columns are nearly orthogonal.
    return linalg.lapack.dtrcon(R / column_norms(R))[0] * np.sqrt(len(R)) > _MIN_RECIPROCAL_CONDITION


def qr_factor(matrix: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
    """Return R, padded with zeros so that it is square however few the rows are."""
    R = np.asarray(np.linalg.qr(matrix if weights is None else matrix * np.sqrt(weights)[:, None], mode="r"))
    n_missing = matrix.shape[1] - len(R)
    return np.vstack([R, np.zeros((n_missing, matrix.shape[1]))]) if n_missing else R


def merge_factors(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return qr_factor(np.vstack([first, second]))


def column_norms(matrix: np.ndarray) -> np.ndarray:
    """Return the Euclidean norms, computed so that the squares can neither overflow nor underflow."""
    norms = np.sqrt(np.einsum("i...,i...->...", matrix, matrix))
    if norms.min(initial=1) > _MIN_NORM and norms.max(initial=1) < 1 / _MIN_NORM:
        return norms
    size = np.maximum(np.abs(matrix).max(axis=0, initial=0), np.finfo(float).tiny)
    return size * np.sqrt(np.square(matrix / size).sum(axis=0))


def drop_aliased(R: np.ndarray, offsets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the columns that earlier ones do not explain, and the R factor of those columns.

    `offsets` are the norms of what centring took from each column, whose rounding error is no real variation. R may
    have further columns, such as the response, which are always kept. The test is Gram-Schmidt on the columns of R, in
    order, so that of two equal columns the later one is dropped, as in R's lm.
    """
    limits = np.maximum(_ALIASING_TOLERANCE * column_norms(R)[: len(offsets)], _CENTRING_ERROR * offsets)
    is_clear = np.abs(R.diagonal()[: len(offsets)]) > limits
    if is_clear.all():
        return np.arange(len(offsets)), R
    if not R[: len(offsets)][~is_clear].any():  # without those rows and their columns, R is still triangular
        remaining = np.append(np.flatnonzero(is_clear), np.arange(len(offsets), len(R)))
        return np.flatnonzero(is_clear), R[remaining][:, remaining]
    # After an aliased column, a small diagonal entry may be an accident. With the suspects last, it can be checked.
    clear, suspects = np.flatnonzero(is_clear), np.flatnonzero(~is_clear)
    remaining = np.append(clear, np.arange(len(offsets), len(R)))
    reordered = qr_factor(R[:, np.append(remaining, suspects)])
    is_unexplained = np.arange(len(R))[:, None] >= np.searchsorted(clear, suspects)
    if (column_norms(reordered[:, len(remaining) :] * is_unexplained) <= limits[suspects]).all():
        return clear, reordered[: len(remaining), : len(remaining)]
    kept: list[int] = []
    basis = np.empty((len(offsets), len(R)))
    for index, limit in enumerate(limits):
        rest, known = R[:, index], basis[: len(kept)]
        for _ in range(2):  # a second projection removes what rounding left of the first
            rest = rest - known @ rest @ known
        if (size := linalg.norm(rest)) > limit:
            basis[len(kept)] = rest / size
            kept.append(index)
    return np.array(kept, np.int64), qr_factor(R[:, [*kept, *range(len(offsets), len(R))]])


def null_space(R: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """Return a column for each aliased one, holding the linear combination with the kept ones that comes to 0."""
    size = len(offsets)
    kept = drop_aliased(R[:size, :size], offsets)[0]
    aliased = np.delete(np.arange(size), kept)
    null, norms = np.zeros((size, len(aliased))), column_norms(R)
    null[aliased, np.arange(len(aliased))] = 1
    if len(kept) and len(aliased):
        reordered = R[:size, np.r_[kept, aliased]]
        factors = qr_factor(reordered)[: len(kept)] if reordered[aliased].any() else reordered[kept]
        coefficients = -inverse(factors[:, : len(kept)]) @ factors[:, len(kept) :]
        null[kept] = np.where(
            np.abs(coefficients) * norms[kept, None] > _ALIASING_TOLERANCE * norms[aliased], coefficients, 0
        )
    return null


def inverse(R: np.ndarray) -> np.ndarray:
    return linalg.lapack.dtrtri(R)[0] if R.size else R
