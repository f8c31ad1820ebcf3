"""The map from encoded rows to the kernel's feature space: a scaling of the columns, followed by the kernel.

It is learned from the training rows and saved with the model, so that new rows are treated in the same way. The
features themselves are never formed. What the map gives for some rows is a ``KernelMatrix``, which can compute their
inner products in the feature space.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from islay.data.affine import shift_and_scale
from islay.data.columns import Matrix
from islay.data.scaling import Scaling, column_means, column_ranges, learn_scaling
from islay.errors import DataError
from islay.records import Floats, require, stored
from islay.runtime.job import slices
from islay.svm.kernels.functions import KERNELS, MAX_DEGREE, Kernel, RadialKernel
from islay.svm.kernels.inner_product import InnerProductKernelMatrix
from islay.svm.kernels.matrix import CallableKernelMatrix, KernelMatrix, PrecomputedKernelMatrix
from islay.svm.kernels.tile_loops import RADIAL

# Past this squared norm of a scaled row, |u|^2 + |v|^2 - 2 u . v has lost the digits that a distance needs. Dense rows
# then switch to explicit distances. Sparse rows cannot, so they go on to a higher limit and are refused beyond it.
_MAX_DENSE_RADIAL_MAGNITUDE = 1e7
_MAX_SPARSE_RADIAL_MAGNITUDE = 1e12
_MAX_KERNEL_VALUE = 1e100

_SYMMETRY_TOLERANCE = 1e-5  # relative to the largest value in a block of rows
_SYMMETRY_BLOCK_ROWS = 256


@dataclass(frozen=True)
class FeatureMap:
    """A kernel, and the scaling of the columns that comes before it."""

    kernel: Kernel
    scaling: Scaling
    shift: Floats  # what is really subtracted from a row: the centre, but 0 where that would fill a sparse column
    is_sparse: bool  # whether the training rows were sparse; new rows are converted to match
    uses_distances: bool = stored("by_differences")  # whether a radial kernel avoids inner products

    def check(self, n_columns: int) -> None:
        kernel = self.kernel
        self.scaling.check(n_columns)
        require(self.shift.shape == (n_columns,), "scaling")
        require(kernel.name in KERNELS and 1 <= kernel.degree <= MAX_DEGREE, "kernel")
        require(kernel.gamma is not None and kernel.gamma > 0, "kernel")

    @cached_property
    def _column_factors(self) -> np.ndarray:
        """For each column, one factor that both standardises it and absorbs the kernel's gamma."""
        return self.scaling.multiplier * self.kernel.definition.input_scale(self.kernel.gamma or 1.0)

    def coordinates(self, X: Matrix) -> Matrix:
        """Return the shifted and scaled rows, dense or sparse as the training rows were."""
        return shift_and_scale(X, self.shift, self._column_factors, self.is_sparse)

    def kernel_matrix(self, X: Matrix) -> KernelMatrix:
        """Return the kernel matrix of some encoded rows."""
        if self.kernel.name == "precomputed":
            rows = np.arange(X.shape[0])
            return PrecomputedKernelMatrix(X, rows, rows)
        if self.uses_distances:
            return CallableKernelMatrix(self.coordinates(X), RadialKernel.from_distances)
        remaining_center = (self.scaling.center - self.shift) * self._column_factors if self.is_sparse else None
        return self.kernel.definition.matrix(self.kernel, self.coordinates(X), remaining_center)


def learn_feature_map(
    X: Matrix, weights: np.ndarray, kernel: Kernel, standardize: bool, may_densify: bool = False
) -> tuple[FeatureMap, KernelMatrix]:
    """Return the feature map for some training rows, and their kernel matrix under it.

    With ``may_densify``, sparse rows are made dense if their distances would otherwise lose digits.
    """
    n_rows, n_columns = X.shape
    is_sparse = sparse.issparse(X)
    if standardize and kernel.name != "precomputed":
        scaling = learn_scaling(X, weights)
    else:
        # Where centring does not change the fit it is done anyway, because it saves digits.
        center = _clipped_means(X, weights) if kernel.definition.is_shift_invariant else np.zeros(n_columns)
        scaling = Scaling(center, np.ones(n_columns))
    shift = scaling.center
    if is_sparse:
        # Centring a column that is mostly non-zero at most doubles its size. A user's function gets no centring at all.
        is_mostly_nonzero = np.bincount(X.indices, minlength=n_columns) > n_rows / 2
        shift = np.where(is_mostly_nonzero & (kernel.function is None), shift, 0.0)
    if kernel.gamma is None:
        kernel = replace(kernel, gamma=kernel.definition.default_gamma(int(np.count_nonzero(scaling.scale))))
    feature_map = FeatureMap(kernel, scaling, shift, is_sparse, uses_distances=False)
    K = feature_map.kernel_matrix(X)
    if isinstance(K, InnerProductKernelMatrix):
        largest = K.magnitudes.max()
        is_radial = K.degree == RADIAL
        if is_radial and is_sparse and may_densify and largest > _MAX_DENSE_RADIAL_MAGNITUDE:
            return learn_feature_map(X.toarray(), weights, kernel, standardize)
        if not largest < (_MAX_SPARSE_RADIAL_MAGNITUDE if is_sparse and is_radial else math.sqrt(_MAX_KERNEL_VALUE)):
            raise DataError(
                "The kernel's values are too large to compute with. Standardize the columns, or lower gamma or degree."
            )
        if is_radial and not is_sparse and largest > _MAX_DENSE_RADIAL_MAGNITUDE:
            feature_map = replace(feature_map, uses_distances=True)
            K = feature_map.kernel_matrix(X)
    return feature_map, K


def _clipped_means(X: Matrix, weights: np.ndarray) -> np.ndarray:
    """Return the columns' means, clipped to their ranges so that a constant column is exactly 0 once centred."""
    return np.clip(column_means(X, weights), *column_ranges(X))


def precomputed_training_matrix(X: Matrix, positions: np.ndarray, n_rows_given: int) -> PrecomputedKernelMatrix:
    """Check that a user's matrix can be a kernel matrix, and wrap it.

    Some rows may have been left out of the fit, as for a weight of 0. ``X`` has only the rows that are used, which were
    at ``positions`` among those given, but it still has a column for every row that was given.
    """
    if X.shape[1] != n_rows_given:
        raise DataError(
            f"A precomputed kernel must be a square matrix, but this one is {n_rows_given:,} x {X.shape[1]:,}."
        )
    K = PrecomputedKernelMatrix(X, np.arange(X.shape[0]), positions)
    if not K.diagonal().any() and abs(X).max() > 0:
        raise DataError("The matrix has a diagonal of zeros, like distances. A kernel holds similarities instead.")
    for rows in slices(len(K), _SYMMETRY_BLOCK_ROWS):
        these_rows = K.take(rows)
        later_rows = K.take(slice(rows.start, None))
        block = later_rows.cross(these_rows)
        if np.abs(block - these_rows.cross(later_rows).T).max() > _SYMMETRY_TOLERANCE * np.abs(block).max():
            raise DataError("A precomputed kernel must be symmetric: its rows and columns are the same training rows.")
    return K
