"""A wide or sparse table's standardised columns, and their products with the fits' coefficients and scores."""

from functools import cached_property

import numpy as np
from scipy import sparse

from islay.data.columns import Matrix
from islay.elastic_net.solver import product_loops
from islay.elastic_net.solver.product_loops import LANES, PANEL, TILE
from islay.elastic_net.solver.quadratic_loops import DENSE, SPARSE, Quadratic
from islay.jit.simd import CACHE_LINE_BYTES
from islay.runtime.job import Job, slices

_BLOCK_VALUES = 750_000


class ColumnTable:
    """`matrix` is Z', dense or CSR. The methods take the indices of the columns that they are to use."""

    def __init__(self, matrix: Matrix) -> None:
        self._matrix, self.is_sparse = matrix, sparse.issparse(matrix)
        self.n_columns, self.n_samples = matrix.shape
        self.all_columns = np.arange(self.n_columns)
        if self.is_sparse:
            arrays = matrix.data, matrix.indices.astype(np.int32, copy=False), matrix.indptr.astype(np.int64)
        else:
            arrays = matrix.reshape(-1), np.empty(0, np.int32), np.arange(self.n_columns + 1) * self.n_samples
        storage = SPARSE if self.is_sparse else DENSE
        self._table = Quadratic(storage, 1, self.n_samples, *arrays, self.all_columns, np.empty(0))
        self._sizes = np.diff(arrays[2])

    def n_values(self, columns: np.ndarray) -> int:
        return int(self._sizes[columns].sum()) if self.is_sparse else len(columns) * self.n_samples

    def quadratic(self, columns: np.ndarray, weights: np.ndarray) -> Quadratic:
        """Return the quadratics of Z' W Z, for `weights` of (n_fits, n_classes, n_samples)."""
        return self._table._replace(n_classes=weights.shape[1], columns=columns, weights=weights.reshape(-1))

    def scratch(self) -> np.ndarray:
        """Return space for one thread's products, with each row's lanes in one cache line."""
        size = LANES * (self.n_samples + 1) if self.is_sparse else 0
        padded = np.empty(size + LANES)
        return padded[-padded.ctypes.data % CACHE_LINE_BYTES // 8 :][:size] if size else padded

    def predict(self, coefs: np.ndarray, columns: np.ndarray, offset: np.ndarray, scratch: np.ndarray) -> np.ndarray:
        eta = np.empty((len(coefs), self.n_samples))
        product_loops.predict(np.ascontiguousarray(coefs), self._table, columns, offset, scratch, eta)
        return eta

    def correlate(self, scores: np.ndarray, columns: np.ndarray, scratch: np.ndarray) -> np.ndarray:
        slopes = np.empty((len(scores), len(columns)))
        product_loops.correlate(scores, self._table, columns, scratch, slopes)
        return slopes

    def correlate_roughly(self, scores: np.ndarray, job: Job) -> np.ndarray:
        """Return the products of the scores with all the columns, to single precision at least."""
        if self.is_sparse:
            parts = [scores[some] for some in slices(len(scores), LANES)]
            return np.vstack(job.map(lambda part: self.correlate(part, self.all_columns, self.scratch()), parts))
        panels, padded = self._panels, np.zeros((self.n_samples, -(-len(scores) // TILE) * TILE), np.float32)
        padded[:, : len(scores)] = scores.T
        slopes = np.empty((padded.shape[1], len(panels) * PANEL), np.float32)
        blocks = slices(len(panels), _BLOCK_VALUES // (PANEL * self.n_samples))
        job.map(lambda block: product_loops.correlate_panels(panels, padded, block.start, block.stop, slopes), blocks)
        return slopes[: len(scores), : self.n_columns]

    @cached_property
    def _panels(self) -> np.ndarray:
        n_whole, n_more = divmod(self.n_columns, PANEL)
        panels = np.zeros((n_whole + 1, self.n_samples, PANEL), np.float32)
        panels[:-1] = self._matrix[: n_whole * PANEL].reshape(n_whole, PANEL, self.n_samples).swapaxes(1, 2)
        panels[-1, :, :n_more] = self._matrix[n_whole * PANEL :].T
        return panels
