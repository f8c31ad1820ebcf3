"""Products of a table's columns with a vector for each fit.

With only a dozen vectors, BLAS spends most of its time on packing the table, and SciPy on its loop over the vectors.
Dense columns are therefore multiplied as they lie. For sparse ones, each row holds several vectors' values side by
side, so that one stored entry serves them all in two SIMD operations.
"""

import numpy as np

from islay.elastic_net.solver.quadratic_loops import DENSE, Quadratic
from islay.jit.decorators import compiled
from islay.jit.linking import noinline_helper
from islay.jit.pointers import Pointer, as_pointers, ptr_add
from islay.jit.simd import SIMD_WIDTH, f32xN, f64x4, load, load_f32xN, multiply_add, store, store_at

LANES = 8
PANEL = 4 * SIMD_WIDTH  # the columns in two vectors of single precision
TILE = 6  # the vectors that one pass over a panel multiplies


@noinline_helper
def _add_dense(column: Pointer, n: int, coefs: Pointer, stride: int, n_vectors: int, eta: Pointer) -> None:
    for vector in range(n_vectors):
        coef, own = coefs[vector * stride], ptr_add(eta, vector * n)
        if coef:
            for i in range(n):
                own[i] += coef * column[i]


@noinline_helper
def _add_sparse(q: Quadratic, j: int, coefs: Pointer, lanes: Pointer) -> None:
    low, high = load(coefs), load(ptr_add(coefs, 4))
    for entry in range(q.indptr[j], q.indptr[j + 1]):
        value, row = f64x4(q.values[entry]), ptr_add(lanes, LANES * q.indices[entry])
        store(row, multiply_add(value, low, load(row)))
        store(ptr_add(row, 4), multiply_add(value, high, load(ptr_add(row, 4))))


@compiled
def predict(
    coefs: np.ndarray, table: Quadratic, columns: np.ndarray, offset: np.ndarray, scratch: np.ndarray, eta: np.ndarray
) -> None:
    """Set eta = coefs @ Z'[columns] + offset. `scratch` has `LANES` values for each row, and for one more."""
    q, (n_vectors, n), width = as_pointers(table), eta.shape, len(columns)
    b, out, lanes = as_pointers(coefs), as_pointers(eta), as_pointers(scratch)
    if q.storage == DENSE:
        for vector in range(n_vectors):
            for i in range(n):
                out[vector * n + i] = offset[i]
        for index in range(width):
            _add_dense(ptr_add(q.values, columns[index] * n), n, ptr_add(b, index), width, n_vectors, out)
        return
    own = ptr_add(lanes, LANES * n)
    for first in range(0, n_vectors, LANES):
        count = LANES if first + LANES < n_vectors else n_vectors - first
        for i in range(LANES * (n + 1)):
            lanes[i] = 0.0
        for index in range(width):
            is_active = False
            for lane in range(count):
                own[lane] = b[(first + lane) * width + index]
                is_active |= own[lane] != 0
            if is_active:
                _add_sparse(q, columns[index], own, lanes)
        for i in range(n):
            for lane in range(count):
                out[(first + lane) * n + i] = lanes[LANES * i + lane] + offset[i]


@noinline_helper
def _dense_dots(column: Pointer, n: int, scores: Pointer, n_vectors: int, out: Pointer, stride: int) -> None:
    """Take the vectors three at a time, so that the column is loaded a third as often. The last may be taken twice."""
    for a in range(0, n_vectors, 3):
        b = a + 1 if a + 1 < n_vectors else a
        c = a + 2 if a + 2 < n_vectors else a
        first = second = third = 0.0
        for i in range(n):
            first += column[i] * scores[a * n + i]
            second += column[i] * scores[b * n + i]
            third += column[i] * scores[c * n + i]
        out[a * stride], out[b * stride], out[c * stride] = first, second, third


@noinline_helper
def _sparse_dots(q: Quadratic, j: int, lanes: Pointer, out: Pointer) -> None:
    low = high = f64x4(0.0)
    for entry in range(q.indptr[j], q.indptr[j + 1]):
        value, row = f64x4(q.values[entry]), ptr_add(lanes, LANES * q.indices[entry])
        low, high = multiply_add(value, load(row), low), multiply_add(value, load(ptr_add(row, 4)), high)
    store(out, low)
    store(ptr_add(out, 4), high)


@compiled
def correlate(scores: np.ndarray, table: Quadratic, columns: np.ndarray, scratch: np.ndarray, out: np.ndarray) -> None:
    """Set out = scores @ Z[:, columns], with `scratch` as for `predict`."""
    q, (n_vectors, n), width = as_pointers(table), scores.shape, len(columns)
    s, slopes, lanes = as_pointers(scores), as_pointers(out), as_pointers(scratch)
    if q.storage == DENSE:
        for index in range(width):
            _dense_dots(ptr_add(q.values, columns[index] * n), n, s, n_vectors, ptr_add(slopes, index), width)
        return
    own = ptr_add(lanes, LANES * n)
    for first in range(0, n_vectors, LANES):
        count = LANES if first + LANES < n_vectors else n_vectors - first
        for i in range(n):
            for lane in range(LANES):
                lanes[LANES * i + lane] = s[(first + lane) * n + i] if lane < count else 0.0
        for index in range(width):
            _sparse_dots(q, columns[index], lanes, own)
            for lane in range(count):
                slopes[(first + lane) * width + index] = own[lane]


@compiled
def correlate_panels(panels: np.ndarray, scores: np.ndarray, first: int, stop: int, out: np.ndarray) -> None:
    """Fill in some panels' columns of out = scores' Z, in single precision, with twelve sums in registers.

    `panels` is of (n_panels, n_samples, PANEL), and `scores` of (n_samples, a multiple of TILE).
    """
    n, n_vectors = scores.shape
    s, half = as_pointers(scores), PANEL // 2
    for panel in range(first, stop):
        for tile in range(0, n_vectors, TILE):
            a0 = a1 = a2 = a3 = a4 = a5 = b0 = b1 = b2 = b3 = b4 = b5 = f32xN(np.float32(0))
            for i in range(n):
                start, row = (panel * n + i) * PANEL, ptr_add(s, i * n_vectors + tile)
                left, right = load_f32xN(panels, start), load_f32xN(panels, start + half)
                a0, b0 = multiply_add(f32xN(row[0]), left, a0), multiply_add(f32xN(row[0]), right, b0)
                a1, b1 = multiply_add(f32xN(row[1]), left, a1), multiply_add(f32xN(row[1]), right, b1)
                a2, b2 = multiply_add(f32xN(row[2]), left, a2), multiply_add(f32xN(row[2]), right, b2)
                a3, b3 = multiply_add(f32xN(row[3]), left, a3), multiply_add(f32xN(row[3]), right, b3)
                a4, b4 = multiply_add(f32xN(row[4]), left, a4), multiply_add(f32xN(row[4]), right, b4)
                a5, b5 = multiply_add(f32xN(row[5]), left, a5), multiply_add(f32xN(row[5]), right, b5)
            start = tile * out.shape[1] + panel * PANEL
            for a, b in ((a0, b0), (a1, b1), (a2, b2), (a3, b3), (a4, b4), (a5, b5)):
                store_at(out, start, a)
                store_at(out, start + half, b)
                start += out.shape[1]
