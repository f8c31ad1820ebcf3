"""The directions of principal components regression and of partial least squares, from a scatter.

X is centred, and its columns have unit length unless they are to keep their relative sizes. y has unit length. A
direction r gives the scores t = X r, and the scores of different directions are orthogonal. So the regression on the
first m components adds up the regressions on each, and one set of directions serves every m.
"""

from dataclasses import dataclass

import numpy as np
from scipy import linalg

from islay.glm.scatter import Scatter
from islay.runtime.job import Job

# A direction is rounding error if it has less than this share of the variance of X, or of the first covariance with y.
_MIN_VARIANCE, _MIN_COVARIANCE = 1e-14, 1e-14
_MIN_ORDER_FOR_SOME_EIGENVALUES = 6  # times their number, below which it is quicker to find them all


@dataclass(frozen=True)
class Directions:
    """A row of `rotations` is a direction r, and that of `loadings` holds the slopes of the columns on its scores t.

    `squares` are t't, and `effects` are the slopes of y on t. `total_square` is the sum of squares of X.
    """

    rotations: np.ndarray
    loadings: np.ndarray
    squares: np.ndarray
    effects: np.ndarray
    total_square: float

    def slopes(self) -> np.ndarray:
        """Return the slopes of the columns, with a row for each number of components from 0."""
        slopes = np.zeros((len(self.effects) + 1, self.rotations.shape[1]))
        np.multiply(self.effects[:, None], self.rotations, out=slopes[1:])
        return np.cumsum(slopes, axis=0, out=slopes)


class Products:
    """X'X and X'y, where the columns of X are those of a scatter times `sizes`."""

    def __init__(self, scatter: Scatter, sizes: np.ndarray | None) -> None:
        self.gram = self.root = None
        if scatter.gram is not None:
            self.gram, self.with_y = np.ascontiguousarray(scatter.gram[:-1, :-1]), scatter.gram[-1, :-1]
            if sizes is not None:
                self.gram, self.with_y = self.gram * sizes * sizes[:, None], self.with_y * sizes
        else:
            root = scatter.as_root()
            self.root = root[:, :-1] if sizes is None else root[:, :-1] * sizes
            self.with_y = root[:, -1] @ self.root
        self.total_square = float(np.count_nonzero(scatter.norms[:-1]) if sizes is None else sizes @ sizes)

    def times(self, direction: np.ndarray) -> np.ndarray:
        """Return X'X r."""
        if self.root is None:
            return self.gram @ direction
        return (self.root @ direction) @ self.root


def principal_directions(products: Products, count: int, job: Job) -> Directions:
    """Return the leading eigenvectors of X'X. Those of a wide X come from the smaller matrix X X'."""
    root = products.root
    square = products.gram if root is None else root @ root.T
    assert square is not None
    job.report()
    if count * _MIN_ORDER_FOR_SOME_EIGENVALUES < len(square):
        values, vectors = linalg.eigh(square, subset_by_index=(len(square) - count, len(square) - 1))
    else:
        values, vectors = np.linalg.eigh(square)
    count = min(count, int((values > _MIN_VARIANCE * products.total_square).sum()))
    values, rotations = values[::-1][:count], np.ascontiguousarray(vectors.T[::-1][:count])
    if root is not None:
        rotations = (rotations / np.sqrt(values)[:, None]) @ root
    return Directions(rotations, rotations, values, rotations @ products.with_y / values, products.total_square)


def partial_directions(products: Products, count: int, job: Job) -> Directions:
    """Return the directions of PLS, by the kernel algorithm of Dayal and MacGregor (1997), which deflates only X'y."""
    covariances = products.with_y.copy()
    rotations, loadings = np.empty((2, count, len(covariances)))
    squares, effects = np.empty((2, count))
    found, least_covariance = 0, _MIN_COVARIANCE * np.sqrt(covariances @ covariances)
    while found < count and (size := np.sqrt(covariances @ covariances)) > least_covariance:
        job.report(found / count)
        direction = covariances / size
        direction -= (loadings[:found] @ direction) @ rotations[:found]
        product = products.times(direction)
        square = direction @ product
        if square <= _MIN_VARIANCE * products.total_square * max(direction @ direction, 1):
            break
        rotations[found], loadings[found] = direction, product / square
        squares[found], effects[found] = square, direction @ covariances / square
        covariances -= effects[found] * product
        found += 1
    return Directions(rotations[:found], loadings[:found], squares[:found], effects[:found], products.total_square)
