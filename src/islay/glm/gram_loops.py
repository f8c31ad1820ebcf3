"""The Gram matrix of a few columns. BLAS reaches a third of its speed on such shapes, and needs a copy first."""

import numpy as np

from islay.runtime.jit import AnyLayout, kernel

_ROWS = 264  # not a power of two, which would put every column in the same sets of the cache


@kernel
def gram(
    X: AnyLayout, rows: np.ndarray, center: AnyLayout, has_ones: bool, y: AnyLayout, weights: AnyLayout, out: np.ndarray
) -> None:
    """out += Z' W Z for Z = [1, X - center, y][rows]. An empty `rows` is all; `y` and `weights` may be empty too."""
    size, count, first = len(out), len(rows) or len(X), int(has_ones)
    Z = np.empty((size, _ROWS))
    for start in range(0, count, _ROWS):
        height = _ROWS if start + _ROWS < count else count - start
        for i in range(height):
            row = np.uint64(rows[start + i] if len(rows) else start + i)
            root = np.sqrt(weights[row]) if len(weights) else 1.0
            Z[0, i] = root
            for k in range(X.shape[1]):
                Z[np.uint64(first + k), i] = (X[row, k] - center[k]) * root
            if len(y):
                Z[size - 1, i] = y[row] * root
        # Twelve running sums fill the vector registers. At the edge a tile repeats the last column.
        last = size - 1
        for j in range(0, size, 4):
            j1, j2, j3 = min(j + 1, last), min(j + 2, last), min(j + 3, last)
            a0, a1, a2, a3 = Z[j], Z[j1], Z[j2], Z[j3]
            for k in range(0, j3 + 1, 3):
                b0, b1, b2 = Z[k], Z[min(k + 1, last)], Z[min(k + 2, last)]
                s00 = s01 = s02 = s10 = s11 = s12 = s20 = s21 = s22 = s30 = s31 = s32 = 0.0
                for i in range(height):
                    s00, s01, s02 = s00 + a0[i] * b0[i], s01 + a0[i] * b1[i], s02 + a0[i] * b2[i]
                    s10, s11, s12 = s10 + a1[i] * b0[i], s11 + a1[i] * b1[i], s12 + a1[i] * b2[i]
                    s20, s21, s22 = s20 + a2[i] * b0[i], s21 + a2[i] * b1[i], s22 + a2[i] * b2[i]
                    s30, s31, s32 = s30 + a3[i] * b0[i], s31 + a3[i] * b1[i], s32 + a3[i] * b2[i]
                sums = (s00, s01, s02, s10, s11, s12, s20, s21, s22, s30, s31, s32)
                for place in range(12):
                    if k + place % 3 <= j + place // 3 < size:
                        out[j + place // 3, k + place % 3] += sums[place]
    for j in range(size):
        for k in range(j):
            out[k, j] = out[j, k]
