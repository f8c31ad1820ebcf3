"""Whitening: the change of coordinates that makes a design's columns orthonormal, and drops the aliased ones.

Let Z = [1, X - center], without the 1 if there is no intercept, and let W hold the rows' weights over their total. A
column is aliased if earlier ones explain it, as in R's lm. For the other columns Z' W Z = R' R with R triangular, so
the columns of Z R^-1 are uncorrelated and have a mean square of 1. GLMs, and the parametric part of GAMs, are fitted
on those. Their tolerances are then free of units, and a raw cubic in year is as easy as any other design.
"""

from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from islay.design.rows import Block, Rows
from islay.linalg import triangular
from islay.linalg.partial_cholesky import PartialCholesky, ResidualSums
from islay.linalg.triangular import AugmentedMatrix

CENTERING_ROWS = 256  # a centre needs only to be near the data, so a small sample gives it
_MIN_PIVOT = 1e-12  # relative to its column's norm
_ALMOST_EXACT = 1e-7  # the norm of the residuals, relative to that of the response


@dataclass(frozen=True, eq=False)
class Whitening:
    """Coefficients gamma of the whitened columns are the coefficients theta = matrix @ gamma of Z.

    `kept` lists the columns of Z that are not aliased, and `r_factor` is their R. For each aliased column,
    `null_space` has a column v with Z v = 0. The last `n_offsets` columns are offsets, whose coefficients are 1.
    """

    center: np.ndarray
    has_intercept: bool
    kept: np.ndarray
    null_space: np.ndarray
    r_factor: np.ndarray
    n_offsets: int = 0

    @property
    def n_columns(self) -> int:
        """The number of columns of Z."""
        return self.has_intercept + len(self.center)

    @property
    def aliased(self) -> np.ndarray:
        return np.delete(np.arange(self.n_columns - self.n_offsets), self.kept)

    @cached_property
    def matrix(self) -> np.ndarray:
        """R^-1, with a row of zeros for each aliased column. Its shape is (n_columns, len(kept))."""
        matrix = np.zeros((self.n_columns, len(self.kept)))
        matrix[self.kept] = triangular.inverse(self.r_factor)
        return matrix

    @property
    def inverse(self) -> np.ndarray:
        """A new array that turns theta into gamma, if theta is 0 in the aliased columns."""
        inverse = np.zeros((len(self.kept), self.n_columns))
        inverse[:, self.kept] = self.r_factor
        return inverse

    def with_offsets(self, n_offsets: int) -> "Whitening":
        """Return the whitening of rows that have so many more columns, which are offsets."""
        if not n_offsets:
            return self
        center, null_space = np.pad(self.center, (0, n_offsets)), np.pad(self.null_space, ((0, n_offsets), (0, 0)))
        return replace(self, center=center, null_space=null_space, n_offsets=n_offsets)

    @cached_property
    def fixed_theta(self) -> np.ndarray:
        """The part of theta that is not estimated: 1 for each offset, and 0 elsewhere."""
        return 1.0 * (np.arange(self.n_columns) >= self.n_columns - self.n_offsets)

    def centred(self, X: np.ndarray) -> AugmentedMatrix:
        """Return Z."""
        return AugmentedMatrix(X, self.center, self.has_intercept)

    def reweighted(self, rows: Rows, total_weight: float, ridge: float) -> "Whitening | None":
        """Return the whitening of the same columns under other weights, or None if those make them dependent."""
        full_factor = _with_ridge(design_factor(rows, self.center, self.has_intercept), ridge, self.has_intercept)
        r_factor = triangular.qr_factor(full_factor[:, self.kept])
        if not (np.abs(r_factor.diagonal()) > _MIN_PIVOT * triangular.column_norms(r_factor)).all():
            return None
        return replace(self, r_factor=r_factor / np.sqrt(total_weight))


def learn_whitening(
    rows: Rows, n_features: int, has_intercept: bool, total_weight: float, ridge: float = 0, sample: Rows | None = None
) -> Whitening:
    """Whiten the first `n_features` columns of the rows. The intercept's whitened column is exactly 1.

    A `ridge` is added to the slopes' part of the Gram matrix. If no column is aliased in a `sample` then none is in
    the whole table, and the sample's R, which is nearly the table's, spares a pass.
    """
    if not n_features:
        size = int(has_intercept)
        return Whitening(np.empty(0), has_intercept, np.arange(size), np.empty((size, 0)), np.eye(size))

    center = rows.on_sample(CENTERING_ROWS, lambda block: triangular.center_for(block.X[:, :n_features]))
    center = center * has_intercept
    removed_norms = centring_norms(center, has_intercept, total_weight)
    for source in [rows] if sample is None else [sample, rows]:
        full_factor = design_factor(source, center, has_intercept) * np.sqrt(rows.count / source.count)
        full_factor = _with_ridge(full_factor, ridge, has_intercept)
        kept, r_factor = triangular.drop_aliased(full_factor, removed_norms)
        if len(kept) == len(full_factor):
            null_space = np.empty((len(kept), 0))
            break
    else:
        null_space = triangular.null_space(full_factor, removed_norms)
    r_factor = r_factor / np.sqrt(total_weight)
    if has_intercept:  # scaling a row of R scales only that whitened column
        r_factor[0] /= r_factor[0, 0]
    return Whitening(center, has_intercept, kept, null_space, r_factor)


def design_factor(rows: Rows, center: np.ndarray, has_intercept: bool, y_center: float | None = None) -> np.ndarray:
    """Return R of the weighted rows of Z, or with a `y_center` of [Z, y - y_center]. The weights are not normalised.

    Only the first len(center) columns of X are read. One pass gives R by Cholesky's method. If that fails, a second
    pass confirms that columns are exactly aliased, or else mends those that are nearly so. The last resort is QR.
    """

    def columns_of(block: Block) -> tuple[AugmentedMatrix, np.ndarray | None]:
        X = block.X if len(center) == rows.width else block.X[:, : len(center)]
        return AugmentedMatrix(X, center, has_intercept), None if y_center is None else block.y - y_center

    def gram(block: Block) -> np.ndarray:
        Z, y = columns_of(block)
        return Z.gram(block.weights, y)

    def qr_factor(block: Block) -> np.ndarray:
        Z, y = columns_of(block)
        return triangular.qr_factor(Z.full() if y is None else np.column_stack([Z.full(), y]), block.weights)

    def squared_norms(combinations: np.ndarray) -> np.ndarray:
        def of_block(block: Block) -> np.ndarray:
            Z, _ = columns_of(block)
            with np.errstate(over="ignore", invalid="ignore"):
                return block.weighted(np.square(Z.times(combinations[: len(center) + has_intercept].T))).sum(axis=1)

        # A response that is fitted almost exactly is not aliased, and its residuals need all their digits.
        is_exact_fit = y_center is not None and combinations[-1].any()
        return np.array([np.inf]) if is_exact_fit else rows.as_sparse().fold(of_block)

    def residual_sums(combinations: np.ndarray, block: Block) -> ResidualSums:
        Z, y = columns_of(block)
        residuals = Z.times(combinations[:, : len(center) + has_intercept])
        if y is not None:
            residuals += combinations[:, -1:] * y
        weighted = block.weighted(residuals)
        products = Z.sums(weighted) if y is None else np.column_stack([Z.sums(weighted), weighted @ y])
        return ResidualSums(triangular.qr_factor(residuals.T, block.weights), products)

    total_gram = rows.as_sparse().fold(gram)
    r_factor = triangular.well_conditioned_cholesky(total_gram)
    if r_factor is None:
        r_factor = triangular.aliased_cholesky(total_gram, squared_norms)
    if r_factor is None and rows.count > len(total_gram) and (part := PartialCholesky.of(total_gram)):
        r_factor = part.completed(rows.as_sparse().fold(partial(residual_sums, part.combinations), ResidualSums.merge))
        if r_factor is not None and y_center is not None and _is_almost_exact(r_factor):
            r_factor = None
    if r_factor is None:
        r_factor = rows.fold(qr_factor, triangular.merge_factors)
    if not np.isfinite(r_factor).all():
        raise triangular.overflow_error()
    return r_factor


def _is_almost_exact(r_factor: np.ndarray) -> bool:
    """Whether the other columns explain the last so nearly that its residuals need the digits of QR."""
    return bool(abs(r_factor[-1, -1]) <= _ALMOST_EXACT * triangular.column_norms(r_factor[:, -1]))


def centring_norms(center: np.ndarray, has_intercept: bool, total_weight: float) -> np.ndarray:
    """Return the norm of what centring took from each column of Z. Its rounding error is no real variation."""
    return np.abs(np.append(0.0, center) if has_intercept else center) * np.sqrt(total_weight)


def _with_ridge(r_factor: np.ndarray, ridge: float, has_intercept: bool) -> np.ndarray:
    if not ridge:
        return r_factor
    is_slope = np.arange(len(r_factor)) >= has_intercept
    return triangular.merge_factors(r_factor, np.diag(np.sqrt(ridge) * is_slope))
