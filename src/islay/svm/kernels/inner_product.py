"""Kernel matrices of the linear, polynomial and radial kernels, on dense or sparse rows.

Once each row x has been scaled to coordinates u, and z to v, all three kernels have the form

    K(x, z) = g(u . v + offset(u) + offset(v)).

    linear        g(s) = s              offset(u) = 0
    polynomial    g(s) = s ** degree    offset(u) = coef0 / 2
    radial        g(s) = 2 ** s         offset(u) = -|u|^2 / 2, so that s = -|u - v|^2 / 2

So a block of kernel values is one matrix product followed by an elementwise function, which ``tile_loops`` computes.
The scaling, which absorbs gamma, and the offsets are chosen in ``functions``.
"""

import math
from abc import abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse

from islay.data.columns import Matrix
from islay.jit.compressed import CompressedMatrix, compressed_arrays
from islay.runtime.job import Job, slices
from islay.svm.kernels import tile_loops
from islay.svm.kernels.matrix import MIN_TASK_NS, KernelMatrix, units_per_task
from islay.svm.kernels.tile_loops import RADIAL, SYMMETRIC_TILE_SIZE

# The magnitudes that float32 can serve. The radial kernel's exponent is a difference, which loses digits to
# cancellation. The other kernels' values, and the squares that SMO takes, must neither overflow nor underflow.
_MAX_FLOAT32_RADIAL_MAGNITUDE = 1e5
_MIN_FLOAT32_MAGNITUDE = 1e-8
_MAX_FLOAT32_MAGNITUDE = 1e8

# Rough nanoseconds for one kernel value: a fixed part, and a part for the inner product.
_DENSE_FLOAT32_NS = 0.3
_DENSE_FLOAT32_PRODUCTS_PER_NS = 40
_SPARSE_NS = 0.1
_FULL_COLUMN_NS = 0.1
_SPARSE_NONLINEAR_NS = 1.6

_MIN_PARALLEL_NS = 4 * MIN_TASK_NS
_SPARSE_ROWS_PER_UNIT = 16


@dataclass(frozen=True)
class InnerProductKernelMatrix(KernelMatrix):
    """The kernel matrix g(u . v + offset(u) + offset(v)) of the rows u of ``coordinates``."""

    coordinates: Matrix  # (n_rows, n_columns)
    offsets: np.ndarray  # (n_rows,)
    # For each row, the size of the terms that enter its kernel values. Rounding errors are proportional to it. It is
    # 1 + |u|^2 for the radial kernel. For the others, |K(x, z)| is about magnitude(x) * magnitude(z) at most.
    magnitudes: np.ndarray
    degree: int  # of the polynomial; 1 for the linear kernel, and RADIAL for the radial one

    @classmethod
    def of(cls, coordinates: Matrix, offsets: np.ndarray, degree: int) -> Self:
        if degree == RADIAL:
            return cls(coordinates, offsets, 1 - 2 * offsets, degree)
        with np.errstate(over="ignore"):
            magnitudes = (squared_norms(coordinates) + 2 * np.abs(offsets)) ** (degree / 2)
        return cls(coordinates, offsets, magnitudes, degree)

    def __len__(self) -> int:
        return len(self.offsets)

    def take(self, rows: np.ndarray | slice) -> Self:
        return type(self)(self.coordinates[rows], self.offsets[rows], self.magnitudes[rows], self.degree)

    @property
    def dtype(self) -> np.dtype:  # type: ignore[override]
        return self.coordinates.dtype

    def to_float32(self) -> Self | None:
        largest = self.magnitudes.max()
        if self.degree == RADIAL:
            is_in_range = largest < _MAX_FLOAT32_RADIAL_MAGNITUDE
        else:
            is_in_range = _MIN_FLOAT32_MAGNITUDE < largest < _MAX_FLOAT32_MAGNITUDE
        if not is_in_range:
            return None
        coordinates = self.coordinates.astype(np.float32)
        return type(self)(coordinates, self.offsets.astype(np.float32), self.magnitudes, self.degree)

    def rounding_bound(self, weights: np.ndarray, others: Self | None = None) -> np.ndarray:
        # The errors within an inner product of p terms partly cancel, and grow as sqrt(p). The errors of different
        # kernel values may all have one sign, so they are added in full.
        relative_error = float(np.finfo(self.dtype).eps) * (2 + math.sqrt(self._n_products) / 4)
        weights = np.abs(weights)
        weighted_magnitude = (weights @ (others or self).magnitudes).max()
        if self.degree == RADIAL:
            # The exponent's error is proportional to the sum of two rows' magnitudes, and the value is at most 1.
            return relative_error / 2 * (weighted_magnitude + self.magnitudes * weights.sum(axis=-1).max())
        # A power multiplies the relative error by its degree.
        return relative_error * self.degree * self.magnitudes * weighted_magnitude

    @property
    @abstractmethod
    def _n_products(self) -> float:
        """The number of products that a typical inner product adds up."""


class DenseKernelMatrix(InnerProductKernelMatrix):
    """The coordinates are a C-ordered array, and the inner products come from BLAS."""

    @property
    def ns_per_value(self) -> float:  # type: ignore[override]
        return (_DENSE_FLOAT32_NS + self._n_products / _DENSE_FLOAT32_PRODUCTS_PER_NS) * self.dtype.itemsize / 4

    @property
    def _n_products(self) -> float:
        return self.coordinates.shape[1]

    def cross(self, others: Self) -> np.ndarray:
        block = np.empty((len(others), len(self)), self.dtype)
        self._add_sums(others, np.empty((0, 0), self.dtype), np.empty((0, 0)), block, 0, len(self))
        return block

    def toarray(self, job: Job) -> np.ndarray:
        """Compute one triangle, in strips of columns, and mirror it."""
        n_rows = len(self)
        values = np.empty((n_rows, n_rows), self.dtype)
        no_weights = np.empty((0, 0), self.dtype)
        no_sums = np.empty((0, 0))
        strip_width = SYMMETRIC_TILE_SIZE if n_rows**2 * self.ns_per_value > _MIN_PARALLEL_NS else n_rows

        def fill_strip(start: int) -> None:
            stop = min(start + strip_width, n_rows)
            self._add_sums(self, no_weights, no_sums, values, start, stop, is_symmetric=True)

        job.map(fill_strip, range(0, n_rows, strip_width)[::-1])  # The last strips are the longest, so they go first.
        return values

    def _add_sums(
        self,
        others: Self,
        weights: np.ndarray,
        sums: np.ndarray,
        values_out: np.ndarray,
        start: int,
        stop: int,
        is_symmetric: bool = False,
    ) -> None:
        both_sides = (self.coordinates, self.offsets, others.coordinates, others.offsets)
        tile_loops.dense_kernel_sums(*both_sides, self.degree, weights, sums, values_out, start, stop, is_symmetric)


class SparseKernelMatrix(InnerProductKernelMatrix):
    """The coordinates are a CSR matrix.

    A row of K(others, self) is built by visiting, for each non-zero of that row of ``others``, the non-zeros of this
    matrix in the same column. So the threads divide the rows of ``others``, and their sums are added in a fixed order.
    """

    @property
    def _n_products(self) -> float:
        return self.coordinates.nnz / max(len(self), 1)

    @cached_property
    def ns_per_value(self) -> float:  # type: ignore[override]
        # The sum of the columns' squared densities is the expected number of non-zeros that two rows share.
        densities = np.unique(self.coordinates.indices, return_counts=True)[1] / len(self)
        products_ns = float(np.where(densities == 1, _FULL_COLUMN_NS, densities**2).sum())
        return (0 if self.degree == 1 else _SPARSE_NONLINEAR_NS) + products_ns + _SPARSE_NS

    @cached_property
    def _csc(self) -> CompressedMatrix:
        return compressed_arrays(self.coordinates.tocsc())

    @cached_property
    def _csr(self) -> CompressedMatrix:
        return compressed_arrays(self.coordinates)

    def cross(self, others: Self) -> np.ndarray:
        block = np.empty((len(others), len(self)), self.dtype)
        self._sums_over(slice(0, len(others)), others, np.empty((0, 0), self.dtype), block)
        return block

    def _weighted_sums(self, others: Self, weights: np.ndarray, job: Job, values_out: np.ndarray) -> np.ndarray:
        if self.degree == 1 and not len(values_out):
            # At degree 1 the sum can be taken before the inner product, which avoids visiting every pair of rows.
            weights = weights.astype(float)
            sums = (self.coordinates @ (others.coordinates.T @ weights.T)).T
            return sums + np.outer(weights.sum(axis=1), self.offsets) + (weights @ others.offsets)[:, None]
        ns_per_unit = _SPARSE_ROWS_PER_UNIT * len(self) * self.ns_per_value
        task_size = _SPARSE_ROWS_PER_UNIT * units_per_task(len(others) / _SPARSE_ROWS_PER_UNIT, ns_per_unit)
        return job.fold(lambda rows: self._sums_over(rows, others, weights, values_out), slices(len(others), task_size))

    def _sums_over(self, rows: slice, others: Self, weights: np.ndarray, values_out: np.ndarray) -> np.ndarray:
        """Return the part of the weighted sums that comes from some rows of ``others``."""
        both_sides = (self.offsets, self._csc, others.offsets, others._csr)
        return tile_loops.sparse_kernel_sums(*both_sides, self.degree, weights, values_out, rows.start, rows.stop)


def squared_norms(X: Matrix) -> np.ndarray:
    """Return the squared Euclidean norm of each row."""
    return X.multiply(X).sum(axis=1) if sparse.issparse(X) else np.einsum("ij,ij->i", X, X)
