"""Each class's mean and scatter matrix, gathered over blocks of rows that may be on other machines.

The scatter of a class is the weighted sum of ``(x - mean)' (x - mean)`` over its rows. LDA uses their total.
One pass usually suffices: it sums the rows and their cross products about a rough median of each class, and then moves
the sums to the true mean. As the median is near the mean, that cancels few digits. If a scatter is ill-conditioned, a
second pass mends the columns at fault. If too many digits cancel, it takes the QR decomposition of the deviations from
the means, which does not square the condition number.
"""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from islay.design.rows import Block, Rows, add_each
from islay.linalg import triangular
from islay.linalg.partial_cholesky import PartialCholesky, ResidualSums
from islay.linalg.triangular import AugmentedMatrix

_SAMPLED_ROWS_PER_CLASS = 16
_MAX_CANCELLATION = 1e-4  # a sum of squares that centring shrinks to this fraction has lost too many digits


@dataclass(frozen=True)
class ClassMoments:
    """The class means, and upper triangular factors R with R'R a scatter: one for each class, or one in all."""

    means: np.ndarray
    scatter_factors: list[np.ndarray]


def class_moments(rows: Rows, class_totals: np.ndarray, is_pooled: bool) -> ClassMoments:
    """Return the moments of rows whose response is the index of a class. `class_totals` are the sums of weights."""
    n_classes = len(class_totals)
    n_features = rows.width

    def sample_medians(sample: Block) -> np.ndarray:
        # A class that the sample lacks gets the median of the whole sample.
        medians = np.tile(np.sort(sample.X, axis=0)[len(sample.X) // 2], (n_classes, 1))
        for k, members in _rows_by_class(sample, n_classes):
            medians[k] = np.sort(sample.X[members], axis=0)[len(members) // 2]
        return medians

    medians = rows.on_sample(_SAMPLED_ROWS_PER_CLASS * n_classes, sample_medians)

    def block_sums(block: Block) -> tuple[np.ndarray, np.ndarray]:
        sums = np.zeros((n_classes, n_features))
        grams = np.zeros((1 if is_pooled else n_classes, n_features, n_features))
        for k, members in _rows_by_class(block, n_classes):
            # The Gram matrix of [1, X - median] has the sums in its first row, and the cross products below.
            gram = AugmentedMatrix(block.X, medians[k], True).gram(block.weights, rows=members)
            sums[k] = gram[0, 1:]
            grams[0 if is_pooled else k] += gram[1:, 1:]
        return sums, grams

    sums, grams = rows.as_sparse().fold(block_sums, add_each, scale=1 + n_classes // 8)
    if not np.isfinite(sums).all():
        raise triangular.overflow_error()
    mean_offsets = sums / class_totals[:, None]
    with np.errstate(over="ignore", invalid="ignore"):
        scatters = grams - (mean_offsets.T @ sums if is_pooled else mean_offsets[:, :, None] * sums[:, None, :])
    means = medians + mean_offsets
    variations, squares = np.diagonal(scatters, 0, 1, 2), np.diagonal(grams, 0, 1, 2)
    factors: list[np.ndarray | None] = [None] * len(scatters)
    if ((variations > _MAX_CANCELLATION * squares) | (squares == 0)).all():
        factors = [triangular.well_conditioned_cholesky(scatter) for scatter in scatters]
        parts = {k: PartialCholesky.of(scatters[k]) for k, factor in enumerate(factors) if factor is None}
        for k, factor in _completed(rows, means, is_pooled, {k: part for k, part in parts.items() if part}).items():
            factors[k] = factor
    if len(found := [factor for factor in factors if factor is not None]) == len(scatters):
        return ClassMoments(means, found)

    def block_factors(block: Block) -> list[np.ndarray]:
        parts = (_deviations(block, means, None if is_pooled else k) for k in range(len(scatters)))
        return [triangular.qr_factor(part.X, part.weights) for part in parts]

    qr_factors = rows.fold(block_factors, lambda first, second: list(map(triangular.merge_factors, first, second)))
    if not all(np.isfinite(factor).all() for factor in qr_factors):
        raise triangular.overflow_error()
    return ClassMoments(means, qr_factors)


def _completed(
    rows: Rows, means: np.ndarray, is_pooled: bool, parts: dict[int, PartialCholesky]
) -> dict[int, np.ndarray | None]:
    """Complete the factors of some scatters in one pass. The keys are their classes, or 0 for the pooled one."""
    if not parts:
        return {}
    combinations = {k: part.combinations for k, part in parts.items()}

    def sums(block: Block, k: int) -> ResidualSums:
        block = _deviations(block, means, None if is_pooled else k)
        residuals = combinations[k] @ block.X.T
        return ResidualSums(triangular.qr_factor(residuals.T, block.weights), block.weighted(residuals) @ block.X)

    totals = rows.fold(
        lambda block: [sums(block, k) for k in combinations],
        lambda first, second: list(map(ResidualSums.merge, first, second)),
    )
    return {k: part.completed(total) for (k, part), total in zip(parts.items(), totals, strict=True)}


def _deviations(block: Block, means: np.ndarray, k: int | None) -> Block:
    """Return the rows of class `k`, or all the rows if it is None, less their classes' means."""
    if k is not None:
        block = block.take(np.flatnonzero(block.y == k))
        return block._replace(X=block.X - means[k])
    # The difference is quickest if both arrays have the same layout.
    is_by_row = block.X.strides[0] > block.X.strides[1]
    return block._replace(X=block.X - (means[block.y] if is_by_row else means.T.take(block.y, axis=1).T))


def _rows_by_class(block: Block, n_classes: int) -> list[tuple[int, np.ndarray]]:
    """Return each class that the block has, with the indices of its rows."""
    order = np.argsort(block.y.astype(np.int16), kind="stable")
    edges = [0, *np.cumsum(np.bincount(block.y, minlength=n_classes)).tolist()]
    return [(k, order[start:stop]) for k, (start, stop) in enumerate(pairwise(edges)) if stop > start]
