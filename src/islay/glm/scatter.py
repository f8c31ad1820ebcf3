"""The scatter matrix of [X, y], for all the rows and for those outside each fold, from one pass over the rows.

The scatter is the weighted sum of squares and products about the means. It is all that subset selection, PCR and PLS
need of the rows. Each fold is summarised by the Gram matrix of Z = [1, X - center, y - y_center], or by a root of it,
which is any matrix M with M'M = Z'WZ. The weighted rows are a root, and so is their R factor. Roots serve a table that
is wider than it is long, and keep the digits that a Gram matrix loses where columns are nearly dependent.
"""

from dataclasses import dataclass

import numpy as np
from scipy import linalg

from islay.design.folds import InnerFolds
from islay.design.rows import Block, Rows
from islay.errors import DataError
from islay.glm.fold_sums import rough_centers, rows_by_fold, sum_by_fold
from islay.glm.predictor import LinearPredictor
from islay.linalg import triangular
from islay.runtime import memory

# A column is constant if centring leaves under this share of its norm, in a Gram matrix and in a root.
_CONSTANT_IN_GRAM, _CONSTANT_IN_ROOT = 1e-6, 1e-13
_MIN_PIVOT = 1e-11  # of a Gram matrix with a unit diagonal, under which a pivot is rounding error
_MIN_SUM_OF_SQUARES, _MAX_SUM_OF_SQUARES = 1e-280, 1e280  # beyond these, squares may have underflowed or overflowed
_N_COPIES = 4  # of the folds' summaries, while blocks are merged
_MIN_CHECKED_BYTES = 1e8


@dataclass(frozen=True)
class Scatter:
    """The scatter of some rows, as exactly one of `gram` and `root`. The response is the last column.

    The columns have been divided by their `norms`. A constant column has a norm of 0 and is 0 throughout. The `means`
    are measured from the rough centres, and are 0 for a model with no intercept.
    """

    total_weight: float
    means: np.ndarray
    norms: np.ndarray
    gram: np.ndarray | None = None
    root: np.ndarray | None = None

    def as_root(self) -> np.ndarray:
        """Return a root. Cholesky's method with pivoting gives one even where the Gram matrix is singular."""
        if self.root is not None:
            return self.root
        factor, pivots, rank, _ = linalg.lapack.dpstrf(self.gram, tol=_MIN_PIVOT)
        return np.triu(factor[:rank])[:, np.argsort(pivots)] if rank else np.zeros((1, len(pivots)))

    def in_units(self, slopes: np.ndarray) -> np.ndarray:
        """Turn rows of slopes for the scaled columns into rows of theta, for [1, X - center] and y - y_center."""
        theta = np.empty((len(slopes), len(self.norms)))
        np.multiply(slopes, self.norms[-1] * reciprocals(self.norms[:-1]), out=theta[:, 1:])
        theta[:, 0] = self.means[-1] - theta[:, 1:] @ self.means[:-1]
        return theta


def reciprocals(norms: np.ndarray) -> np.ndarray:
    """Return 1 / norms, and 0 for a constant column."""
    return np.divide(1, norms, out=np.zeros(len(norms)), where=norms > 0)


@dataclass(frozen=True)
class FoldScatters:
    """Each fold's Gram matrix, or else its root. `center` has the rough centres of X and then of y."""

    center: np.ndarray
    has_intercept: bool
    grams: np.ndarray | None = None
    roots: list[np.ndarray] | None = None

    def scatter(self, without: int | None = None) -> Scatter:
        """Return the scatter of all the rows, or of those outside one fold."""
        if self.grams is not None:
            # Subtracting the fold from the total would leave the rounding error of any outlier in the fold.
            return self._of_gram(self.grams.sum(axis=0, where=(np.arange(len(self.grams)) != without)[:, None, None]))
        assert self.roots is not None
        return self._of_root(_stacked([root for fold, root in enumerate(self.roots) if fold != without]))

    def _of_gram(self, gram: np.ndarray) -> Scatter:
        means = gram[0, 1:] / gram[0, 0] * self.has_intercept
        centred = gram[1:, 1:] - np.outer(gram[0, 1:], means)
        rounding = _CONSTANT_IN_GRAM * np.sqrt(gram.diagonal()[1:])
        norms = self._unless_constant(np.sqrt(np.maximum(centred.diagonal(), 0)), rounding, gram[0, 0])
        centred *= reciprocals(norms)
        centred *= reciprocals(norms)[:, None]
        return Scatter(float(gram[0, 0]), means, norms, gram=centred)

    def _of_root(self, root: np.ndarray) -> Scatter:
        ones = root[:, 0]
        total_weight = float(ones @ ones)
        means = (ones @ root)[1:] / total_weight * self.has_intercept
        centred = np.outer(ones, -means)
        centred += root[:, 1:]
        with np.errstate(over="ignore"):
            squares = np.einsum("ij,ij->j", centred, centred)
        norms, is_extreme = np.sqrt(squares), ~((squares > _MIN_SUM_OF_SQUARES) & (squares < _MAX_SUM_OF_SQUARES))
        norms[is_extreme] = triangular.column_norms(centred[:, is_extreme])
        norms = self._unless_constant(norms, _CONSTANT_IN_ROOT * np.abs(means) * total_weight**0.5, total_weight)
        centred *= reciprocals(norms)
        return Scatter(total_weight, means, norms, root=centred)

    def _unless_constant(self, norms: np.ndarray, rounding: np.ndarray, total_weight: float) -> np.ndarray:
        """Put 0 for the norms that are only the rounding error of the sums, or of the values about their centre."""
        return np.where(norms > rounding + np.finfo(float).eps * np.abs(self.center) * total_weight**0.5, norms, 0.0)

    def held_out_errors(self, fold: int, theta: np.ndarray, unit: float) -> tuple[float, np.ndarray]:
        """Return a fold's total weight, and the sum of squares of its residuals over `unit` for each row of theta."""
        combinations = np.column_stack([theta, -np.ones(len(theta))]) / unit
        if self.grams is not None:
            squares = np.einsum("ij,ij->i", combinations @ self.grams[fold], combinations)
            return float(self.grams[fold, 0, 0]), np.maximum(squares, 0)
        assert self.roots is not None
        root = self.roots[fold]
        return float(root[:, 0] @ root[:, 0]), np.square(root @ combinations.T).sum(axis=0)

    def predictor(self, theta: np.ndarray) -> LinearPredictor:
        """Return the linear predictor of one row of theta. It has no covariance."""
        theta = np.append(theta[0] + self.center[-1], theta[1:])[None, 0 if self.has_intercept else 1 :]
        nothing = np.empty((theta.size, 0))
        return LinearPredictor(
            self.center[:-1], self.has_intercept, theta, np.empty(0, np.int64), nothing, nothing, nothing
        )


def scatter_by_fold(rows: Rows, folds: InnerFolds | None, has_intercept: bool, needs_all_digits: bool) -> FoldScatters:
    """Summarise each fold, or all the rows as one fold.

    With `needs_all_digits`, a second pass replaces Gram matrices that are ill-conditioned by roots.
    """
    n_folds, is_wide = 1 if folds is None else folds.count, rows.count <= rows.width
    _require_memory(rows, n_folds, rows.width * (rows.count if is_wide else n_folds * rows.width))
    if not is_wide:
        sums = sum_by_fold(rows, folds, has_intercept)
        total = sums.grams.sum(axis=0)
        is_exact = not needs_all_digits or triangular.well_conditioned_cholesky(total) is not None
        if is_exact and total.diagonal().min() > _MIN_SUM_OF_SQUARES:
            return FoldScatters(np.append(sums.center, sums.y_center), has_intercept, grams=sums.grams)
    center, y_center = rough_centers(rows, has_intercept)

    def block_roots(block: Block, start: int) -> list[np.ndarray]:
        Z = np.column_stack([np.ones(len(block.y)), block.X - center, block.y - y_center])
        if block.weights is not None:
            Z *= np.sqrt(block.weights)[:, None]
        if folds is None:
            return [_stacked([Z])]
        members = dict(rows_by_fold(block, start, folds))
        return [_stacked([Z[members.get(fold, slice(0))]]) for fold in range(n_folds)]

    def merge(first: list[np.ndarray], second: list[np.ndarray]) -> list[np.ndarray]:
        return [_stacked(list(pair)) for pair in zip(first, second, strict=True)]

    roots = rows.fold_with_start(block_roots, merge, scale=n_folds)
    if not all(np.isfinite(root).all() for root in roots):
        raise triangular.overflow_error()
    return FoldScatters(np.append(center, y_center), has_intercept, roots=roots)


def _stacked(roots: list[np.ndarray]) -> np.ndarray:
    """Return a root for the rows of several, with no more rows than columns."""
    root = roots[0] if len(roots) == 1 else np.vstack(roots)
    return triangular.qr_factor(root) if len(root) > root.shape[1] else root


def _require_memory(rows: Rows, n_folds: int, n_values: int) -> None:
    needed = 8.0 * _N_COPIES * n_values
    if needed > _MIN_CHECKED_BYTES and needed > (free := memory.free_bytes()):
        raise DataError(
            f"The sums of squares and products of {rows.width:,} columns need {memory.size_text(needed)} of memory, "
            f"and there is room for {memory.size_text(free)}. Use fewer columns{' or fewer folds' * (n_folds > 1)}."
        )
