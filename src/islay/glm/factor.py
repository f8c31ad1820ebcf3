"""The triangular factor R of a tall matrix, with R'R its Gram matrix, and the columns that it shows to be aliased.

Cholesky of the Gram matrix is quick but squares the condition number, so it serves only where that is small.
Otherwise each block is factored by QR, and so is each pair of factors.
"""

from dataclasses import dataclass

import numpy as np
from scipy import linalg

_WORST_CONDITION = 1e-3  # reciprocal, of R with unit columns
_ALIASED = 1e-7  # as in R's lm
_ROUNDING = 1e-14


@dataclass(frozen=True)
class Augmented:
    """[1, X], or X alone, without building it."""

    X: np.ndarray
    has_ones: bool

    @classmethod
    def centred(cls, X: np.ndarray, center: np.ndarray, has_ones: bool) -> "Augmented":
        return cls(X - center if center.any() else X, has_ones)

    def full(self) -> np.ndarray:
        return np.column_stack([np.ones(len(self.X)), self.X]) if self.has_ones else self.X

    def times(self, theta: np.ndarray) -> np.ndarray:
        """theta @ Z', with a row for each row of theta."""
        return theta[:, 1:] @ self.X.T + theta[:, :1] if self.has_ones else theta @ self.X.T

    def sums(self, values: np.ndarray) -> np.ndarray:
        """values @ Z."""
        return np.column_stack([values.sum(axis=1), values @ self.X]) if self.has_ones else values @ self.X

    def gram(self, weights: np.ndarray | None, y: np.ndarray | None = None) -> np.ndarray:
        """Of [Z, y], weighted."""
        roots = np.ones(len(self.X)) if weights is None else np.sqrt(weights)
        X = self.X if weights is None else self.X * roots[:, None]
        borders = np.array([roots] * self.has_ones + ([] if y is None else [roots * y])).reshape(-1, len(X))
        size = X.shape[1] + len(borders)
        gram, inner = np.empty((size, size)), slice(self.has_ones, self.has_ones + X.shape[1])
        outer = [0] * self.has_ones + [size - 1] * (y is not None)
        gram[inner, inner] = X.T @ X
        gram[outer, inner] = cross = borders @ X
        gram[inner, outer] = cross.T
        gram[np.ix_(outer, outer)] = borders @ borders.T
        return gram


def center_for(sample: np.ndarray) -> np.ndarray:
    """The means where some column lies far from 0; else zeros, which spares a copy of every block."""
    low, high = sample.min(axis=0), sample.max(axis=0)
    mean = np.clip(sample.mean(axis=0), low, high)
    return mean if (np.abs(mean) > 4 * np.abs(sample - mean).mean(axis=0)).any() else np.zeros_like(mean)


def tame_cholesky(gram: np.ndarray) -> np.ndarray | None:
    """R, or None if the Gram matrix has lost digits that matter."""
    norms = np.sqrt(np.maximum(gram.diagonal(), 0))
    if not (np.isfinite(gram).all() and norms.min() > 1e-140):
        return None
    triangle, failed = linalg.lapack.dpotrf(gram / norms / norms[:, None])
    return triangle * norms if not failed and is_tame(triangle) else None


def is_tame(triangle: np.ndarray) -> bool:
    # The estimate is of the 1-norm, which grows with the size even where the columns are nearly orthogonal.
    return linalg.lapack.dtrcon(triangle / column_norms(triangle))[0] * np.sqrt(len(triangle)) > _WORST_CONDITION


def qr_factor(matrix: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
    """Square, whatever the number of rows."""
    triangle = np.linalg.qr(matrix if weights is None else matrix * np.sqrt(weights)[:, None], mode="r")
    return np.pad(triangle, ((0, matrix.shape[1] - len(triangle)), (0, 0)))


def merge_factors(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return qr_factor(np.vstack([first, second]))


def column_norms(matrix: np.ndarray) -> np.ndarray:
    return np.hypot.reduce(matrix, axis=0, initial=0)


def drop_aliased(triangle: np.ndarray, offsets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The columns that earlier ones do not explain, and the factor of those and of any past `offsets`.

    `offsets` are the norms of what centring took from each column, whose rounding is no real variation.
    """
    limits = np.maximum(_ALIASED * column_norms(triangle)[: len(offsets)], _ROUNDING * offsets)
    if (np.abs(triangle.diagonal()[: len(offsets)]) > limits).all():
        return np.arange(len(offsets)), triangle
    kept: list[int] = []
    basis = np.empty((len(offsets), len(triangle)))
    for place, limit in enumerate(limits):
        rest, known = triangle[:, place], basis[: len(kept)]
        for _ in range(2):  # a second projection removes what rounding left of the first
            rest = rest - known @ rest @ known
        if (size := linalg.norm(rest)) > limit:
            basis[len(kept)] = rest / size
            kept.append(place)
    return np.array(kept, np.int64), qr_factor(triangle[:, [*kept, *range(len(offsets), len(triangle))]])


def inverse(triangle: np.ndarray) -> np.ndarray:
    return linalg.solve_triangular(triangle, np.eye(len(triangle)), check_finite=False)
