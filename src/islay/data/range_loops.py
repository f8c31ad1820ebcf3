"""The range and the weighted sum of every column, in one pass that is as quick as reading the memory.

NumPy would take a pass for each of the three, which would add half to the time of a least-squares fit.
"""

import numpy as np

from islay.jit.decorators import AnyLayout, ReadOnly, compiled, helper
from islay.jit.pointers import as_pointers, prefetch, ptr_add
from islay.jit.simd import SIMD_WIDTH, f64xN, lanewise_max, lanewise_min, load_f64xN, multiply_add, store_at

_CHUNK_ROWS = 16  # of a row-major matrix, which stay in the first-level cache while their columns take turns


@compiled
def add_ranges_and_sums(X: AnyLayout, weights: ReadOnly, low: np.ndarray, high: np.ndarray, sums: np.ndarray) -> None:
    """Update each column's minimum, maximum and weighted sum. A NaN shows in the sum, and may not in the range."""
    n_samples, n_features = X.shape
    row_step, column_step = X.strides[0] >> 3, X.strides[1] >> 3  # in values
    is_aligned = X.strides[0] % 8 == 0 and X.strides[1] % 8 == 0
    if is_aligned and row_step == 1:
        n_vector_rows = n_samples // SIMD_WIDTH * SIMD_WIDTH
        lanes = np.empty(3 * SIMD_WIDTH)
        for j in range(n_features):
            least, greatest, total = f64xN(low[j]), f64xN(high[j]), f64xN(0.0)
            for i in range(0, n_vector_rows, SIMD_WIDTH):
                values = load_f64xN(X, j * column_step + i)
                least, greatest = lanewise_min(least, values), lanewise_max(greatest, values)
                total = multiply_add(load_f64xN(weights, i), values, total)
            store_at(lanes, 0, least)
            store_at(lanes, SIMD_WIDTH, greatest)
            store_at(lanes, 2 * SIMD_WIDTH, total)
            for lane in range(SIMD_WIDTH):
                low[j], high[j] = min(low[j], lanes[lane]), max(high[j], lanes[SIMD_WIDTH + lane])
                sums[j] += lanes[2 * SIMD_WIDTH + lane]
            _add_one_by_one(X, weights, j, n_vector_rows, n_samples, low, high, sums)
        return
    n_vector_columns = n_features // SIMD_WIDTH * SIMD_WIDTH if is_aligned and column_step == 1 else 0
    for start in range(0, n_samples, _CHUNK_ROWS):
        stop = min(start + _CHUNK_ROWS, n_samples)
        for j in range(0, n_vector_columns, SIMD_WIDTH):
            least, greatest, total = load_f64xN(low, j), load_f64xN(high, j), load_f64xN(sums, j)
            for i in range(start, stop):
                values = load_f64xN(X, i * row_step + j)
                prefetch(ptr_add(as_pointers(X), (i + _CHUNK_ROWS) * row_step + j))
                least, greatest = lanewise_min(least, values), lanewise_max(greatest, values)
                total = multiply_add(f64xN(weights[np.uint64(i)]), values, total)
            store_at(low, j, least)
            store_at(high, j, greatest)
            store_at(sums, j, total)
        for j in range(n_vector_columns, n_features):
            _add_one_by_one(X, weights, j, start, stop, low, high, sums)


@helper
def _add_one_by_one(
    X: np.ndarray,
    weights: np.ndarray,
    j: int,
    start: int,
    stop: int,
    low: np.ndarray,
    high: np.ndarray,
    sums: np.ndarray,
) -> None:
    least, greatest, total = low[j], high[j], sums[j]
    for i in range(start, stop):
        value = X[np.uint64(i), np.uint64(j)]
        least, greatest = min(least, value), max(greatest, value)
        total += weights[np.uint64(i)] * value
    low[j], high[j], sums[j] = least, greatest, total
