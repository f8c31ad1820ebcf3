"""Each fold's sums of squares and products, from one pass over the rows.

Let Z = [1, X - center, y - y_center]. A least squares fit needs only Z'WZ of its rows, and so does the squared error of
any linear predictor on other rows. With that matrix for each fold, cross-validation makes no further pass.
"""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from islay.design.folds import InnerFolds
from islay.design.rows import Block, Rows
from islay.glm.whitening import CENTERING_ROWS
from islay.linalg import triangular
from islay.linalg.triangular import AugmentedMatrix


@dataclass(frozen=True)
class FoldSums:
    """`grams` has Z'WZ for each fold. The centres are rough ones, which only keep the sums from cancelling."""

    center: np.ndarray
    y_center: float
    grams: np.ndarray  # (n_folds, n_columns + 2, n_columns + 2)


def rows_by_fold(block: Block, start: int, folds: InnerFolds) -> list[tuple[int, np.ndarray]]:
    """Return each fold that the block has, with the indices of its rows. The block begins at the row `start`."""
    numbers = folds.of_rows(start, len(block.y))
    order = np.argsort(numbers.astype(np.min_scalar_type(folds.count)), kind="stable")
    edges = [0, *np.cumsum(np.bincount(numbers)).tolist()]
    return [(fold, order[first:stop]) for fold, (first, stop) in enumerate(pairwise(edges)) if stop > first]


def rough_centers(rows: Rows, is_centred: bool = True) -> tuple[np.ndarray, float]:
    """Return centres for X and for y from a sample of the rows, or zeros for a model with no intercept."""
    if not is_centred:
        return np.zeros(rows.width), 0.0
    return rows.on_sample(CENTERING_ROWS, lambda block: (triangular.center_for(block.X), float(np.median(block.y))))


def sum_by_fold(rows: Rows, folds: InnerFolds | None, is_centred: bool = True) -> FoldSums:
    """Sum the rows by fold, or all together as one fold if `folds` is None."""
    center, y_center = rough_centers(rows, is_centred)
    size = rows.width + 2

    def block_sums(block: Block, start: int) -> np.ndarray:
        matrix, y = AugmentedMatrix(block.X, center, True), block.y - y_center
        if folds is None:
            return matrix.gram(block.weights, y)[None]
        grams = np.zeros((folds.count, size, size))
        for fold, members in rows_by_fold(block, start, folds):
            grams[fold] = matrix.gram(block.weights, y, members)
        return grams

    grams = rows.as_sparse().fold_with_start(block_sums, scale=1 if folds is None else folds.count)
    if not np.isfinite(grams).all():
        raise triangular.overflow_error()
    return FoldSums(center, y_center, grams)
