"""A design for rows whose parametric columns are mostly 0, as the indicators of a factor with many levels are.

The fit works with parametric columns that are centred and whitened, which would fill in those zeros. So the sums over
rows are taken on the columns as they are, in a design S, and are transformed afterwards by the matrix M with Z = S M.
Here Z is the design with a column of ones, the whitened columns, and the smooths' columns. The two designs have the
same smooths' columns, so only the parametric block of M is not the identity.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from islay.data.columns import Matrix
from islay.gam.design.banded import BandedDesign, ParametricEntries
from islay.gam.smooths.terms import AdditiveTerms
from islay.glm.whitening import Whitening

_MAX_CANCELLATION = 1e3  # how much larger than a whitened column the terms that sum to it may be
# Outside these, the products of the columns as they are might overflow or underflow.
_MIN_COLUMN_NORM = 1e-100
_MAX_COLUMN_NORM = 1e100


@dataclass(frozen=True, eq=False)
class SparseDesign:
    """`banded` is S, and `matrix` the parametric block of M. A row has at most `n_entries` parametric non-zeros.

    The offsets of `structure` are indices among the covariates that `read` returns.
    """

    banded: BandedDesign
    structure: AdditiveTerms
    matrix: np.ndarray
    n_entries: int

    @classmethod
    def of(
        cls, terms: AdditiveTerms, parametric: Whitening, whitened: BandedDesign, n_entries: int
    ) -> "SparseDesign | None":
        """Return the sparse form of the design `whitened`, or None if transforming its sums would lose digits."""
        n_parametric = terms.n_parametric
        to_whitened = parametric.matrix.copy()
        from_whitened = parametric.inverse
        if parametric.has_intercept:  # The centring becomes part of both maps.
            to_whitened[0] -= parametric.center @ to_whitened[1:]
            from_whitened[0, 1:] += parametric.center
        with np.errstate(over="ignore", invalid="ignore"):
            norms = np.linalg.norm(from_whitened, axis=0)  # of the columns as they are, since whitened ones have norm 1
            if not (np.linalg.norm(to_whitened * norms[:, None], axis=0) < _MAX_CANCELLATION).all():
                return None
        if not _MIN_COLUMN_NORM < norms[parametric.kept].min() <= norms.max() < _MAX_COLUMN_NORM:
            return None
        design = BandedDesign(terms.smooths, 1 + n_parametric, 1 + n_entries, n_parametric)
        matrix = np.zeros((design.first_smooth_column, whitened.first_smooth_column))
        # Both designs start with a column of ones, even if the model has no intercept.
        matrix[0, 0] = 1
        first = 0 if parametric.has_intercept else 1
        matrix[first : 1 + n_parametric, first : first + len(parametric.kept)] = to_whitened
        offsets = tuple(column - n_parametric for column in terms.offsets)
        return cls(design, replace(terms, offsets=offsets), matrix, n_entries)

    def whitened(self, sums: np.ndarray) -> np.ndarray:
        """Return `sums` times M, which takes sums over the rows of S to those over the rows of Z."""
        return _times_leading(sums, self.matrix)

    def unwhitened(self, coef: np.ndarray) -> np.ndarray:
        """Return `coef` times M', which takes coefficients of Z to those of S."""
        return _times_leading(coef, self.matrix.T)

    def read(self, X: Matrix) -> tuple[np.ndarray, ParametricEntries]:
        """Split encoded rows into their covariates and their parametric entries, of which the first is a 1.

        If X is sparse, every row stores the same number of values: its parametric entries, and then all its covariates.
        """
        shape = (1 + self.n_entries, X.shape[0])
        entries = ParametricEntries(np.zeros(shape), np.zeros(shape, np.int32))
        entries.values[0] = 1
        if not sparse.issparse(X):
            n_parametric = self.structure.n_parametric
            rows, columns = np.divmod(np.flatnonzero(X[:, :n_parametric] != 0), n_parametric)
            places = 1 + np.arange(len(rows)) - np.searchsorted(rows, np.arange(len(X)))[rows]  # within the row
            entries.values[places, rows], entries.indices[places, rows] = X[rows, columns], columns + 1
            return X[:, n_parametric:], entries
        values, indices = (part.reshape(X.shape[0], -1) for part in (X.data, X.indices))
        entries.values[1:] = values.T[: self.n_entries]
        entries.indices[1:] = indices.T[: self.n_entries] + 1
        return values[:, self.n_entries :], entries


def _times_leading(stack: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """Multiply the first columns of `stack` by `matrix`, and keep the others as they are."""
    return np.concatenate([stack[..., : len(matrix)] @ matrix, stack[..., len(matrix) :]], axis=-1)
