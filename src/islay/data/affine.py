"""Shifting and scaling the columns of a dense or sparse matrix, for the methods that measure distances between rows."""

import numpy as np
from scipy import sparse

from islay.data.columns import Matrix


def shift_and_scale(X: Matrix, shift: np.ndarray, factors: np.ndarray, is_sparse: bool) -> Matrix:
    """Return ``(X - shift) * factors`` as a new array in C order, or with `is_sparse` as a sorted CSR matrix.

    A sparse result stays small only if most shifts are 0. An overflow is left for the caller to find.
    """
    with np.errstate(over="ignore", invalid="ignore"):
        if not is_sparse:
            result = np.subtract(X.toarray() if sparse.issparse(X) else X, shift, order="C")
            result *= factors
            return result
        n_rows, columns = X.shape[0], np.flatnonzero(shift)
        entries = np.tile(shift[columns], n_rows), np.tile(columns, n_rows), len(columns) * np.arange(n_rows + 1)
        result = _as_csr(X) - sparse.csr_array(entries, X.shape)
        result.sort_indices()
        result.data *= factors[result.indices]
        return result


def _as_csr(X: Matrix) -> Matrix:
    """Convert to CSR. Finding the non-zeros in a flat mask is several times as quick as SciPy's way."""
    if sparse.issparse(X):
        return sparse.csr_array(X)
    columns, rows = np.divmod(np.flatnonzero(X.T != 0), len(X))  # an encoded table is in column-major order
    return sparse.csr_array((X[rows, columns], (rows, columns)), X.shape)
