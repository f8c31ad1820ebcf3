"""The kernel and the scaling of the columns, which together turn rows into points."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from scipy.spatial.distance import cdist

from islay.data.columns import Matrix
from islay.design.scaling import Scaling, column_means, column_ranges, learn_scaling
from islay.errors import DataError
from islay.results.records import Floats, require
from islay.runtime.job import slices
from islay.svm.embedded import DensePoints, SparsePoints, squared_norms
from islay.svm.points import FunctionPoints, Points, TabledPoints
from islay.svm.tile_loops import RADIAL

MOST_DEGREE = 50
KERNELS = {"linear": (), "polynomial": ("gamma", "degree", "coef0"), "radial": ("gamma",), "precomputed": ()}
"""Each one's options."""
# Past this, |x|^2 + |z|^2 - 2 x.z has lost the digits that a distance needs.
_LARGEST_RADIAL_OFFSET = 1e7
_LARGEST_KERNEL_VALUE = 1e100


@dataclass(frozen=True)
class Kernel:
    """`name` is one of KERNELS, or "function". A gamma of None asks for the default."""

    name: str = "linear"
    gamma: float | None = None
    degree: int = 1
    coef0: float = 0.0
    function: Callable[[Any, Any], Any] | None = None

    @property
    def settings(self) -> dict[str, Any]:
        return {option: getattr(self, option) for option in KERNELS.get(self.name, ())}


@dataclass(frozen=True)
class Space:
    """`shift` is what is really subtracted from a row: the centre, but 0 where that would fill a sparse column."""

    kernel: Kernel
    scaling: Scaling
    shift: Floats
    is_sparse: bool
    by_differences: bool

    def check(self, columns: int) -> None:
        kernel = self.kernel
        self.scaling.check(columns)
        require(self.shift.shape == (columns,), "scaling")
        require(kernel.name in KERNELS and 1 <= kernel.degree <= MOST_DEGREE, "kernel")
        require(kernel.gamma is not None and kernel.gamma > 0, "kernel")

    @cached_property
    def _stretch(self) -> np.ndarray:
        """With gamma folded in, so that inner products need no further factor."""
        gamma = self.kernel.gamma or 1.0
        factor = {"radial": 2 * gamma / math.log(2), "polynomial": gamma}.get(self.kernel.name, 1.0)
        return self.scaling.multiplier * math.sqrt(factor)

    def coordinates(self, X: Matrix) -> Matrix:
        """Shifted and stretched rows, dense or sparse as the training rows were."""
        if self.is_sparse:
            shifts = sparse.csr_array(np.ones((X.shape[0], 1))) @ sparse.csr_array(self.shift[None])
            moved = sparse.csr_array(X) - shifts
            moved.data *= self._stretch[moved.indices]
            return moved
        with np.errstate(over="ignore"):
            moved = np.subtract(X.toarray() if sparse.issparse(X) else X, self.shift, order="C")
            moved *= self._stretch
        return moved

    def points(self, X: Matrix) -> Points:
        name, function = self.kernel.name, self.kernel.function
        if name == "precomputed":
            rows = np.arange(X.shape[0])
            return TabledPoints(X, rows, rows)
        coordinates = self.coordinates(X)
        if function is not None or self.by_differences:
            return FunctionPoints(coordinates, function or _radial_by_differences)
        kind = SparsePoints if self.is_sparse else DensePoints
        if name == "radial":
            return kind.of(coordinates, -squared_norms(coordinates) / 2, RADIAL)
        offsets = np.full(X.shape[0], self.kernel.coef0 / 2)
        if name == "polynomial" and self.is_sparse:
            # The centring that was not applied to the rows comes in through the offsets.
            rest = (self.scaling.center - self.shift) * self._stretch
            offsets += rest @ rest / 2 - coordinates @ rest
        return kind.of(coordinates, offsets, self.kernel.degree)


def learn_space(X: Matrix, weights: np.ndarray, kernel: Kernel, standardize: bool) -> tuple[Space, Points]:
    """The space, and the training rows as points in it."""
    columns, is_sparse = X.shape[1], sparse.issparse(X)
    if standardize and kernel.name != "precomputed":
        scaling = learn_scaling(X, weights)
    else:
        # A shift changes neither of these fits, and saves digits.
        center = _steady_means(X, weights) if kernel.name in ("linear", "radial") else np.zeros(columns)
        scaling = Scaling(center, np.ones(columns))
    shift = scaling.center
    if is_sparse:
        mostly_filled = np.bincount(X.indices, minlength=columns) > X.shape[0] / 2
        shift = np.where(mostly_filled & (kernel.function is None), shift, 0.0)
    if kernel.gamma is None:
        gamma = 1 / max(int(np.count_nonzero(scaling.scale)), 1) if kernel.name == "radial" else 1.0
        kernel = replace(kernel, gamma=float(gamma))
    space = Space(kernel, scaling, shift, is_sparse, by_differences=False)
    points = space.points(X)
    if isinstance(points, DensePoints | SparsePoints):
        largest = points.sizes.max()
        if not largest < (1e12 if is_sparse and points.degree == RADIAL else math.sqrt(_LARGEST_KERNEL_VALUE)):
            raise DataError(
                "The kernel's values are too large to compute with. Standardize the columns, or lower gamma or degree."
            )
        if points.degree == RADIAL and largest > _LARGEST_RADIAL_OFFSET and not is_sparse:
            space = Space(kernel, scaling, shift, is_sparse, by_differences=True)
            points = space.points(X)
    return space, points


def _steady_means(X: Matrix, weights: np.ndarray) -> np.ndarray:
    """A constant column's mean is exactly its value, so that it is exactly 0 once centred."""
    return np.clip(column_means(X, weights), *column_ranges(X))


def _radial_by_differences(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.exp2(-cdist(first, second, "sqeuclidean") / 2)


def training_table(X: Matrix, positions: np.ndarray, given_rows: int) -> TabledPoints:
    """A precomputed matrix's points, where rows at other `positions` have been left out."""
    if X.shape[1] != given_rows:
        raise DataError(
            f"A precomputed kernel must be a square matrix, but this one is {given_rows:,} x {X.shape[1]:,}."
        )
    points = TabledPoints(X, np.arange(X.shape[0]), positions)
    if not points.diagonal().any() and abs(X).max() > 0:
        raise DataError("The matrix has a diagonal of zeros, like distances. A kernel holds similarities instead.")
    for rows in slices(len(points), 256):
        part, later = points.take(rows), points.take(slice(rows.start, None))
        block = later.cross(part)
        if np.abs(block - part.cross(later).T).max() > 1e-5 * np.abs(block).max():
            raise DataError("A precomputed kernel must be symmetric: its rows and columns are the same training rows.")
    return points
