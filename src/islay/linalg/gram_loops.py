"""Compiled Gram matrices Z' W Z, for dense and for sparse rows.

BLAS needs a centred and weighted copy of the rows first, and reaches a third of its speed on narrow shapes. So the
dense function works as a BLAS does inside (Goto and van de Geijn 2008). It packs a chunk of rows, centred and
multiplied by the roots of their weights, into panels that are two SIMD vectors wide. It then multiplies the panels a
tile at a time, with the tile's sums in registers. Only the tiles on and below the diagonal are computed.
Before each tile a few rows of the next chunk are prefetched, so that reading the memory overlaps with multiplying.
"""

import numpy as np

from islay.jit.decorators import AnyLayout, ReadOnly, compiled, helper
from islay.jit.pointers import as_pointers, prefetch, ptr_add
from islay.jit.simd import CACHE_LINE_BYTES, SIMD_WIDTH, empty_aligned, f64xN, load_f64xN, multiply_add, store_at

_PANEL = 2 * SIMD_WIDTH  # the columns of a panel
_CHUNK_ROWS = 96


@compiled
def gram(
    X: AnyLayout, rows: np.ndarray, center: AnyLayout, has_ones: bool, y: AnyLayout, weights: AnyLayout, out: np.ndarray
) -> None:
    """Set out = Z' W Z for Z = [1, X - center, y][rows]. An empty `rows` is all; `y` and `weights` may be empty too."""
    size, n_samples, n_features = len(out), len(rows) or len(X), X.shape[1]
    n_panels = -(-size // _PANEL)
    # A panel holds some columns of a few rows, in the order in which `_add_tile` reads them. X comes first.
    Z = empty_aligned(n_panels * _CHUNK_ROWS * _PANEL).reshape(n_panels, _CHUNK_ROWS, _PANEL)
    sums = empty_aligned((n_panels * _PANEL) ** 2).reshape(-1, n_panels * _PANEL)
    Z.fill(0)
    sums.fill(0)
    origin, root_weights, indices = np.empty(n_features), np.empty(_CHUNK_ROWS), np.empty(_CHUNK_ROWS, np.uint64)
    for k in range(n_features):
        origin[k] = center[k]
    n_vector_columns = n_features // SIMD_WIDTH * SIMD_WIDTH if X.strides[1] == 8 and X.strides[0] % 8 == 0 else 0
    n_tiles = size * (n_panels + 1) // 8  # about size / 4 rows of tiles, with (n_panels + 1) / 2 in each
    rows_per_tile = _CHUNK_ROWS // max(n_tiles, 1) + 1
    for start in range(0, n_samples, _CHUNK_ROWS):
        n_rows = _CHUNK_ROWS if start + _CHUNK_ROWS < n_samples else n_samples - start
        for i in range(n_rows):
            indices[i] = rows[start + i] if len(rows) else start + i
            root_weights[i] = np.sqrt(weights[indices[i]]) if len(weights) else 1.0
        for i in range(n_rows):
            root_weight, first = f64xN(root_weights[i]), np.int64(indices[i]) * (X.strides[0] >> 3)
            for k in range(0, n_vector_columns, SIMD_WIDTH):
                centred = load_f64xN(X, first + k) - load_f64xN(origin, k)
                store_at(Z, (k // _PANEL * _CHUNK_ROWS + i) * _PANEL + k % _PANEL, centred * root_weight)
        for k in range(n_vector_columns, size):
            column = Z[k // _PANEL, :, k % _PANEL]
            if k < n_features:
                column_center = origin[k]
                for i in range(n_rows):
                    column[i] = (X[indices[i], k] - column_center) * root_weights[i]
            else:
                for i in range(n_rows):
                    column[i] = root_weights[i] if has_ones and k == n_features else y[indices[i]] * root_weights[i]
        next_row, next_stop = start + n_rows, min(start + 2 * _CHUNK_ROWS, n_samples)
        for panel in range(n_panels):
            for j in range(panel * _PANEL, size, 4):
                if n_vector_columns:
                    _prefetch_rows(X, rows, next_row, min(next_row + rows_per_tile, next_stop))
                    next_row += rows_per_tile
                _add_tile(Z, j, panel, n_rows, sums)
    for j in range(size):
        for k in range(j + 1):
            a, b = _result_index(j, n_features, has_ones), _result_index(k, n_features, has_ones)
            out[a, b] = out[b, a] = sums[j, k]


@helper
def _prefetch_rows(X: np.ndarray, rows: np.ndarray, start: int, stop: int) -> None:
    """Prefetch ``X[rows[start:stop]]`` of a row-major matrix. An empty `rows` is all."""
    for i in range(start, stop):
        first = (rows[i] if len(rows) else i) * (X.strides[0] >> 3)
        for k in range(0, X.shape[1], CACHE_LINE_BYTES // 8):
            prefetch(ptr_add(as_pointers(X), first + k))


@helper
def _result_index(k: int, n_features: int, has_ones: bool) -> int:
    """Return where packed column k stands in the result. The ones are packed after X, and come before it there."""
    return k if not has_ones or k > n_features else (k + 1) % (n_features + 1)


@helper
def _add_tile(Z: np.ndarray, j: int, panel: int, n_rows: int, sums: np.ndarray) -> None:
    """Add the products of four columns, from j on, with one panel. Eight running sums keep the multipliers busy."""
    a0 = a1 = a2 = a3 = b0 = b1 = b2 = b3 = f64xN(0.0)
    source, k = Z[j // _PANEL], np.uint64(j % _PANEL)
    for i in range(n_rows):
        offset = (panel * _CHUNK_ROWS + i) * _PANEL
        left, right = load_f64xN(Z, offset), load_f64xN(Z, offset + SIMD_WIDTH)
        v0, v1 = f64xN(source[i, k]), f64xN(source[i, k + np.uint64(1)])
        v2, v3 = f64xN(source[i, k + np.uint64(2)]), f64xN(source[i, k + np.uint64(3)])
        a0, b0 = multiply_add(v0, left, a0), multiply_add(v0, right, b0)
        a1, b1 = multiply_add(v1, left, a1), multiply_add(v1, right, b1)
        a2, b2 = multiply_add(v2, left, a2), multiply_add(v2, right, b2)
        a3, b3 = multiply_add(v3, left, a3), multiply_add(v3, right, b3)
    offset = j * len(sums) + panel * _PANEL
    for a, b in ((a0, b0), (a1, b1), (a2, b2), (a3, b3)):
        store_at(sums, offset, load_f64xN(sums, offset) + a)
        store_at(sums, offset + SIMD_WIDTH, load_f64xN(sums, offset + SIMD_WIDTH) + b)
        offset += len(sums)


@compiled
def sparse_gram(data: ReadOnly, indices: ReadOnly, indptr: ReadOnly, weights: ReadOnly, out: np.ndarray) -> None:
    """Fill `out`, which comes as zeros, with X' W X for a CSR matrix whose column indices ascend in each row."""
    for row in range(len(weights)):
        for j in range(indptr[row], indptr[row + 1]):
            weighted, sums = weights[row] * data[j], out[indices[j]]
            for k in range(indptr[row], j + 1):
                sums[np.uint64(indices[np.uint64(k)])] += weighted * data[np.uint64(k)]
    for j in range(len(out)):
        for k in range(j):
            out[k, j] = out[j, k]
