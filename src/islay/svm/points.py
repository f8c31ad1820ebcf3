"""Rows in the form that gives their kernel values: dense, sparse, by a function, or looked up."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import sparse

from islay.data.columns import Matrix
from islay.errors import DataError
from islay.runtime.job import Job, slices
from islay.svm import tile_loops
from islay.svm.tile_loops import RADIAL, SQUARE_TILE, TILE_POINTS

# Work is cut by size alone, never by the number of threads, so that results do not depend on n_jobs.
_PIECE_NANOSECONDS = 150_000
_LONGEST_PIECE_NANOSECONDS = 20_000_000
_BLOCK_VALUES = 1 << 18


class Points(ABC):
    dtype: np.dtype = np.dtype(np.float64)
    cost: float = 20.0
    """Roughly the nanoseconds that one kernel value takes."""

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def take(self, rows: np.ndarray | slice) -> Self: ...

    @abstractmethod
    def cross(self, others: Self) -> np.ndarray:
        """K(others, self), of shape (len(others), len(self))."""

    def single(self) -> Self | None:
        """The same points in float32, where that is quicker and can hold them."""
        return None

    def rounding(self, weights: np.ndarray, others: Self | None = None) -> np.ndarray:
        """A bound on the rounding error of `sums`, for each point and the worst machine; by default over these."""
        return np.zeros(len(self))

    def square(self, job: Job) -> np.ndarray:
        """K(self, self)."""
        block = np.empty((len(self), len(self)), self.dtype)
        self.sums(self, np.empty((0, len(self))), job, block)
        return block

    def diagonal(self) -> np.ndarray:
        parts = map(self.take, slices(len(self), 64))
        return np.concatenate([part.cross(part).diagonal().copy() for part in parts])

    def sums(self, others: Self, weights: np.ndarray, job: Job, kept: np.ndarray | None = None) -> np.ndarray:
        """weights @ K(others, self), with a row for each machine. K itself goes into `kept`, if given."""
        sums = np.zeros((len(weights), len(self)))
        if not len(others):
            return sums
        weights = np.ascontiguousarray(weights, self.dtype)
        kept = np.empty((0, 0), self.dtype) if kept is None else kept
        work = len(self) * len(others) * self.cost
        piece = min(max(work / 32, _PIECE_NANOSECONDS), _LONGEST_PIECE_NANOSECONDS)
        size = TILE_POINTS * max(1, round(piece / (TILE_POINTS * len(others) * self.cost)))
        starts = range(0, len(self), size)
        job.map(lambda start: self._sweep(others, weights, sums, kept, start, min(start + size, len(self))), starts)
        return sums

    def _sweep(
        self, others: Self, weights: np.ndarray, sums: np.ndarray, kept: np.ndarray, start: int, stop: int
    ) -> None:
        size = max(16, _BLOCK_VALUES // len(others))
        for first in range(start, stop, size):
            rows = slice(first, min(first + size, stop))
            block = self.take(rows).cross(others)
            sums[:, rows] += weights @ block
            if len(kept):
                kept[:, rows] = block


@dataclass(frozen=True)
class Embedded(Points):
    """K(x, z) = g(x . z + offset(x) + offset(z)), where g is 2 ** v for RADIAL, and else v ** degree."""

    coordinates: Matrix
    offsets: np.ndarray
    sizes: np.ndarray  # of the terms that make up a point's kernel values, which rounding errors scale with
    degree: int

    @classmethod
    def of(cls, coordinates: Matrix, offsets: np.ndarray, degree: int) -> Self:
        if degree == RADIAL:
            return cls(coordinates, offsets, 1 - 2 * offsets, degree)
        with np.errstate(over="ignore"):
            return cls(coordinates, offsets, (squared_norms(coordinates) + 2 * np.abs(offsets)) ** (degree / 2), degree)

    def __len__(self) -> int:
        return len(self.offsets)

    def take(self, rows: np.ndarray | slice) -> Self:
        return type(self)(self.coordinates[rows], self.offsets[rows], self.sizes[rows], self.degree)

    def rounding(self, weights: np.ndarray, others: Self | None = None) -> np.ndarray:
        # Errors of a sum over p columns grow as sqrt(p); those of different points may all agree in sign.
        unit = float(np.finfo(self.dtype).eps) * (2 + math.sqrt(self._terms) / 4)
        weights = np.abs(weights)
        spread = (weights @ (others or self).sizes).max()
        if self.degree == RADIAL:
            return unit / 2 * (spread + self.sizes * weights.sum(axis=-1).max())
        return unit * self.degree * self.sizes * spread

    @property
    @abstractmethod
    def _terms(self) -> float:
        """How many products an inner product adds up."""


class DensePoints(Embedded):
    @property
    def dtype(self) -> np.dtype:  # type: ignore[override]
        return self.coordinates.dtype

    @property
    def cost(self) -> float:  # type: ignore[override]
        return (0.3 + self._terms / 40) * self.dtype.itemsize / 4

    @property
    def _terms(self) -> float:
        return self.coordinates.shape[1]

    def single(self) -> Self | None:
        largest = self.sizes.max()
        if not (largest < 1e5 if self.degree == RADIAL else 1e-8 < largest < 1e8):
            return None
        return type(self)(self.coordinates.astype(np.float32), self.offsets.astype(np.float32), self.sizes, self.degree)

    def cross(self, others: Self) -> np.ndarray:
        block = np.empty((len(others), len(self)), self.dtype)
        self._sweep(others, np.empty((0, 0), self.dtype), np.empty((0, 0)), block, 0, len(self))
        return block

    def square(self, job: Job) -> np.ndarray:
        count, rows = len(self), (self.coordinates, self.offsets)
        block, nothing = np.empty((count, count), self.dtype), (np.empty((0, 0), self.dtype), np.empty((0, 0)))
        size = SQUARE_TILE if count**2 * self.cost > 4 * _PIECE_NANOSECONDS else count

        def fill(start: int) -> None:
            tile_loops.sweep(*rows, *rows, self.degree, *nothing, block, start, min(start + size, count), True)

        job.map(fill, range(0, count, size)[::-1])  # the longest strips first
        return block

    def _sweep(
        self, others: Self, weights: np.ndarray, sums: np.ndarray, kept: np.ndarray, start: int, stop: int
    ) -> None:
        mine, theirs = (self.coordinates, self.offsets), (others.coordinates, others.offsets)
        tile_loops.sweep(*mine, *theirs, self.degree, weights, sums, kept, start, stop, False)


class SparsePoints(Embedded):
    @property
    def _terms(self) -> float:
        return self.coordinates.nnz / max(len(self), 1)

    @property
    def cost(self) -> float:  # type: ignore[override]
        return 1.0 if self.degree == 1 else 3 + self._terms**2 / self.coordinates.shape[1]

    @cached_property
    def _by_column(self) -> tuple[np.ndarray, ...]:
        return _compressed(self.coordinates.tocsc())

    def cross(self, others: Self) -> np.ndarray:
        block = np.zeros((len(self), len(others)))
        mine = _compressed(self.coordinates)
        tile_loops.sparse_tile(block, *mine, self.offsets, *others._by_column, others.offsets, self.degree)
        return block.T

    def sums(self, others: Self, weights: np.ndarray, job: Job, kept: np.ndarray | None = None) -> np.ndarray:
        if self.degree != 1 or kept is not None:
            return super().sums(others, weights, job, kept)
        # A linear kernel sums through its normal vector, in time that does not grow with pairs of points.
        sums = (self.coordinates @ (others.coordinates.T @ weights.T)).T
        return sums + np.outer(weights.sum(axis=1), self.offsets) + (weights @ others.offsets)[:, None]


@dataclass(frozen=True)
class FunctionPoints(Points):
    """Rows, and a function from two sets of them to the matrix of their kernel values."""

    rows: Matrix
    function: Callable[[Any, Any], Any]

    def __len__(self) -> int:
        return self.rows.shape[0]

    def take(self, rows: np.ndarray | slice) -> Self:
        return replace(self, rows=self.rows[rows])

    def cross(self, others: Self) -> np.ndarray:
        block = self.function(others.rows, self.rows)
        block = np.array(block.toarray() if sparse.issparse(block) else block, dtype=float, order="C")
        if block.shape != (len(others), len(self)):
            raise DataError(
                f"The kernel function returned shape {block.shape} for {len(others)} and {len(self)} rows. "
                "kernel(A, B) must return one value for each row of A and each row of B."
            )
        if not np.isfinite(block).all():
            raise DataError("The kernel function returned a missing or infinite value. It must stay finite.")
        return block


@dataclass(frozen=True)
class TabledPoints(Points):
    """Rows of a precomputed matrix. A training point's `columns` entry is where others find their value for it."""

    matrix: Matrix
    rows: np.ndarray
    columns: np.ndarray
    cost = 2.0

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, rows: np.ndarray | slice) -> Self:
        return replace(self, rows=self.rows[rows], columns=self.columns[rows])

    def cross(self, others: Self) -> np.ndarray:
        if sparse.issparse(self.matrix):
            return self.matrix[self.rows][:, others.columns].T.toarray()
        if others.matrix is self.matrix:  # symmetric, and quicker to read along rows
            return self.matrix[np.ix_(others.rows, self.columns)]
        return self.matrix[np.ix_(self.rows, others.columns)].T


def _compressed(matrix: Matrix) -> tuple[np.ndarray, ...]:
    return matrix.data, matrix.indices.astype(np.uint64), matrix.indptr.astype(np.uint64)


def squared_norms(X: Matrix) -> np.ndarray:
    return X.multiply(X).sum(axis=1) if sparse.issparse(X) else np.einsum("ij,ij->i", X, X)
