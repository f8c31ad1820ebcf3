"""Computing the machines' decision values, f(x) = b + sum_i alpha_i K(x, x_i), on new rows.

Each kernel value is computed once, however many machines use it. When only the predicted classes are wanted, a long
batch is computed in float32, and only the rows whose class could depend on the rounding are computed again in float64.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from scipy import sparse

from islay.data.columns import Matrix, rows_text
from islay.errors import DataError
from islay.jit.compressed import CompressedMatrix, compressed_arrays
from islay.runtime.job import Job, slices
from islay.svm.kernels import tile_loops
from islay.svm.kernels.matrix import KernelMatrix, PrecomputedKernelMatrix

if TYPE_CHECKING:
    from islay.svm.expansion import KernelExpansion

ValueTransform = Callable[[np.ndarray], np.ndarray]
"""A function of decision values, which have shape (n_machines, n_rows)."""

UncertaintyTest = Callable[[np.ndarray, np.ndarray], np.ndarray]
"""A function from decision values, and a bound on each row's error, to a mask of the rows that need more precision."""

# Rows are taken in chunks of about this duration, within limits on their number and on the size of their arrays.
_CHUNK_NS = 3_000_000
_MIN_CHUNK_ROWS = 1024
_MAX_CHUNK_ROWS = 16_384
_MAX_CHUNK_VALUES = 1 << 20

_MAX_DIRECT_ROWS = 8  # For so few rows, one product with all the multipliers has the least overhead.
# That product also serves every chunk if there are more machines than this, the pairs of 64 classes. Such chunks are
# short, so a call for each class would be mostly overhead. They still need enough rows to fill SIMD vectors.
_MAX_GROUPED_MACHINES = 2016
_SHORT_CHUNK_ROWS = 16

# The overhead of working in float32, for each chunk and for each row.
_FLOAT32_OVERHEAD_NS = 200_000
_FLOAT32_OVERHEAD_NS_PER_ROW = 400


@dataclass(frozen=True)
class _SupportGroup:
    """Some support vectors, with a dense block of their multipliers in the machines that use them."""

    machines: np.ndarray
    dual_coef: np.ndarray  # (len(machines), len(K))
    K: KernelMatrix
    K_float32: KernelMatrix | None


class ExpansionEvaluator:
    """A kernel expansion, rearranged for quick prediction."""

    def __init__(self, expansion: "KernelExpansion") -> None:
        self._expansion = expansion
        self._groups: list[_SupportGroup] = []
        self._has_many_machines = len(expansion.intercepts) > _MAX_GROUPED_MACHINES
        self._dual_coef: CompressedMatrix | None = None
        if expansion.coef is None:
            self._K_support: KernelMatrix
            if expansion.support_vectors is None:  # New rows bring their own kernel values, so only columns are needed.
                self._K_support = PrecomputedKernelMatrix(None, expansion.support, expansion.support)
            else:
                self._K_support = expansion.feature_map.kernel_matrix(expansion.support_vectors)
            if self._has_many_machines and len(expansion.support):
                self._dual_coef = compressed_arrays(expansion.dual_coef)
            else:
                self._groups = self._group_support_vectors()
        self._ns_per_row = sum(len(group.K) * group.K.ns_per_value for group in self._groups)

    def _group_support_vectors(self) -> list[_SupportGroup]:
        """Group by class if there are more machines than classes, since each class is then in only a few of them."""
        expansion = self._expansion
        labels = expansion.support_classes
        if len(expansion.intercepts) <= labels.max(initial=0) + 1:
            labels = np.zeros_like(labels)
        by_support_vector = expansion.dual_coef.T.tocsr()
        groups = []
        for label in np.unique(labels):
            members = np.flatnonzero(labels == label)
            dual_coef = by_support_vector[members]
            machines = np.unique(dual_coef.indices)
            if len(machines):
                K = self._K_support.take(members)
                groups.append(_SupportGroup(machines, dual_coef[:, machines].T.toarray(order="C"), K, K.to_float32()))
        return groups

    def map(
        self, X: Matrix, transform: ValueTransform, job: Job, is_uncertain: UncertaintyTest | None = None
    ) -> np.ndarray:
        """Apply ``transform`` to the decision values of each chunk of rows, and join the results on their first axis.

        Giving ``is_uncertain`` allows float32, except for the rows that it marks.
        """
        expansion = self._expansion
        n_rows = X.shape[0]
        values_per_row = X.nnz // n_rows if sparse.issparse(X) and expansion.feature_map.is_sparse else X.shape[1]
        rows_by_memory = _MAX_CHUNK_VALUES // max(values_per_row, 2 * len(expansion.intercepts))
        rows_by_time = int(min(max(_CHUNK_NS / (self._ns_per_row + 1), _MIN_CHUNK_ROWS), _MAX_CHUNK_ROWS))
        chunks = slices(n_rows, _SHORT_CHUNK_ROWS if self._has_many_machines else min(rows_by_memory, rows_by_time))

        def evaluate(rows: slice) -> np.ndarray:
            with np.errstate(over="ignore", invalid="ignore"):
                values = self._decision_values(X if len(chunks) == 1 else X[rows], job, is_uncertain)
            if not np.isfinite(values).all():
                overflowed = rows.start + np.flatnonzero(~np.isfinite(values).all(axis=0))
                raise DataError(f"Values are too large for the kernel, {rows_text(overflowed)}. Check their units.")
            return transform(values)

        return np.concatenate(job.map_with_progress(evaluate, chunks))

    def _decision_values(self, X: Matrix, job: Job, is_uncertain: UncertaintyTest | None) -> np.ndarray:
        expansion = self._expansion
        if expansion.coef is not None:
            return (expansion.feature_map.coordinates(X) @ expansion.coef.T + expansion.intercepts).T
        K = expansion.feature_map.kernel_matrix(X)
        if self._dual_coef:
            values = np.repeat(expansion.intercepts[:, None], len(K), axis=1)
            tile_loops.add_sparse_product(
                np.ascontiguousarray(K.cross(self._K_support), float), self._dual_coef, values
            )
            return values
        if len(K) <= _MAX_DIRECT_ROWS and self._groups:
            return expansion.dual_coef @ K.cross(self._K_support) + expansion.intercepts[:, None]
        if is_uncertain is None or (K_float32 := self._in_float32_if_quicker(K)) is None:
            return self._sum_groups(K, job)
        values = self._sum_groups(K_float32, job)
        errors = [K_float32.rounding_bound(group.dual_coef, group.K) for group in self._groups]
        error = errors[0] if len(errors) == 1 else 2 * np.max(errors, axis=0)  # A machine uses at most two groups.
        if len(rows := np.flatnonzero(is_uncertain(values, error))):
            values[:, rows] = self._sum_groups(K.take(rows), job)
        return values

    def _in_float32_if_quicker(self, K: KernelMatrix) -> KernelMatrix | None:
        is_long = len(K) * (self._ns_per_row - _FLOAT32_OVERHEAD_NS_PER_ROW) > _FLOAT32_OVERHEAD_NS
        return K.to_float32() if is_long and all(group.K_float32 for group in self._groups) else None

    def _sum_groups(self, K: KernelMatrix, job: Job) -> np.ndarray:
        """Return the decision values of the rows of K, computing kernel values in the precision of K."""
        values = np.repeat(self._expansion.intercepts[:, None], len(K), axis=1)
        for group in self._groups:
            K_support = group.K_float32 if group.K_float32 and K.dtype == group.K_float32.dtype else group.K
            values[group.machines] += K.weighted_sums(K_support, group.dual_coef, job)
        return values
