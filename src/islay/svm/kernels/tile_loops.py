"""Compiled loops that evaluate the linear, polynomial and radial kernels, one tile at a time.

For rows with coordinates u and v, each of these kernels is g(u . v + offset(u) + offset(v)), where g is a power or an
exponential. A tile is a block of kernel values that is small enough to stay in the processor's cache. It is filled with
inner products, transformed in place, and used at once in weighted sums, so the whole matrix need never exist.

There are two sets of rows, ``coordinates`` and ``others``. Their matrix K has a row j for each of the others, and a
column i for each row of ``coordinates``. Kernel values are float32 or float64, as the inputs are; sums are float64.
"""

import numpy as np

from islay.jit.compressed import CompressedMatrix, inner_products
from islay.jit.decorators import compiled, helper
from islay.jit.exponential import exp2

RADIAL = 0
"""The value of ``degree`` that selects g(s) = 2 ** s, in place of g(s) = s ** degree."""

TILE_WIDTH = 256
TILE_HEIGHT = 192
SYMMETRIC_TILE_SIZE = 144
_SPARSE_TILE_HEIGHT = 4  # the number of rows that ``_add_weighted_rows`` takes in one pass


@helper
def apply_kernel(tile: np.ndarray, other_offsets: np.ndarray, offsets: np.ndarray, degree: int) -> None:
    """Replace each inner product ``tile[j, i]`` by g(tile[j, i] + offsets[i] + other_offsets[j])."""
    for j in range(tile.shape[0]):
        other_offset = other_offsets[j]
        if degree == RADIAL:
            for i in range(tile.shape[1]):
                tile[j, i] = exp2(tile[j, i] + offsets[i] + other_offset)
        elif degree <= 4:
            # A low power is written as products, because these vectorise and ``**`` does not.
            one = tile.dtype.type(1)
            for i in range(tile.shape[1]):
                base = tile[j, i] + offsets[i] + other_offset
                square = base * base
                even_power = square * square if degree == 4 else square if degree > 1 else one
                tile[j, i] = even_power * (base if degree & 1 else one)
        else:
            for i in range(tile.shape[1]):
                tile[j, i] = (tile[j, i] + offsets[i] + other_offset) ** degree


@helper
def _add_weighted_rows(matrix: np.ndarray, rows: np.ndarray, weights: np.ndarray, out: np.ndarray) -> None:
    """Add ``weights @ matrix[rows]`` to the float64 array ``out``.

    Four rows are taken at a time. That saves passes over ``out``, and is too few terms for float32 errors to build up.
    """
    n_in_fours = len(weights) // 4 * 4
    for j in range(0, n_in_fours, 4):
        a, b, c, d = matrix[rows[j]], matrix[rows[j + 1]], matrix[rows[j + 2]], matrix[rows[j + 3]]
        wa, wb, wc, wd = weights[j], weights[j + 1], weights[j + 2], weights[j + 3]
        for i in range(len(out)):
            out[i] += wa * a[i] + wb * b[i] + wc * c[i] + wd * d[i]
    for j in range(n_in_fours, len(weights)):
        a, wa = matrix[rows[j]], weights[j]
        for i in range(len(out)):
            out[i] += wa * a[i]


@compiled
def add_weighted_rows(matrix: np.ndarray, rows: np.ndarray, weights: np.ndarray, out: np.ndarray) -> None:
    """Add ``weights @ matrix[rows]`` to ``out``, without copying the rows."""
    _add_weighted_rows(matrix, rows, weights, out)


@compiled
def add_sparse_product(matrix: np.ndarray, weights_csr: CompressedMatrix, out: np.ndarray) -> None:
    """Add ``weights @ matrix`` to ``out``, several times as quickly as SciPy would."""
    weights, rows, starts = weights_csr
    for machine in range(len(out)):
        entries = slice(starts[machine], starts[machine + 1])
        _add_weighted_rows(matrix, rows[entries], weights[entries], out[machine])


@compiled
def gather(matrix: np.ndarray, rows: np.ndarray, columns: np.ndarray, out: np.ndarray) -> None:
    """Copy ``matrix[np.ix_(rows, columns)]`` to ``out``."""
    for j in range(len(rows)):
        row = matrix[rows[j]]
        for i in range(len(columns)):
            out[j, i] = row[np.uint64(columns[i])]


@compiled
def dense_kernel_sums(
    coordinates: np.ndarray,
    offsets: np.ndarray,
    others: np.ndarray,
    other_offsets: np.ndarray,
    degree: int,
    weights: np.ndarray,
    sums: np.ndarray,
    values_out: np.ndarray,
    start: int,
    stop: int,
    is_symmetric: bool,
) -> None:
    """Compute the columns of K from ``start`` to ``stop``, and add ``weights @ K`` to those columns of ``sums``.

    ``weights`` has shape (n_machines, n_others), and ``sums`` (n_machines, n_rows); there may be no machines. Unless it
    is empty, ``values_out`` has shape (n_others, n_rows) and receives the columns of K themselves.

    ``is_symmetric`` says that the two sets of rows are the same and that only ``values_out`` is wanted. Then only the
    tiles on and above the diagonal are computed, and each is also written, transposed, below the diagonal.
    """
    max_width, max_height = (SYMMETRIC_TILE_SIZE, SYMMETRIC_TILE_SIZE) if is_symmetric else (TILE_WIDTH, TILE_HEIGHT)
    buffer = np.empty(max_width * max_height, coordinates.dtype)
    tile_rows = np.empty(max_height, np.int64)
    for j in range(max_height):
        tile_rows[j] = j
    for left in range(start, stop, max_width):
        right = min(left + max_width, stop)
        width = right - left
        for top in range(0, right if is_symmetric else len(others), max_height):
            bottom = min(top + max_height, len(others))
            height = bottom - top
            tile = buffer[: height * width].reshape(height, width)
            np.dot(others[top:bottom], coordinates[left:right].T, tile)
            apply_kernel(tile, other_offsets[top:bottom], offsets[left:right], degree)
            if len(values_out):
                for j in range(height):
                    row = values_out[top + j, left:right]
                    for i in range(width):
                        row[i] = tile[j, i]
            if is_symmetric and top < left:
                for i in range(width):
                    row = values_out[left + i, top:bottom]
                    for j in range(height):
                        row[j] = tile[j, i]
            for machine in range(len(weights)):
                _add_weighted_rows(tile, tile_rows, weights[machine, top:bottom], sums[machine, left:right])


@compiled
def sparse_kernel_sums(
    offsets: np.ndarray,
    coordinates_csc: CompressedMatrix,
    other_offsets: np.ndarray,
    others_csr: CompressedMatrix,
    degree: int,
    weights: np.ndarray,
    values_out: np.ndarray,
    start: int,
    stop: int,
) -> np.ndarray:
    """Compute the rows of K from ``start`` to ``stop``, and return their part of ``weights @ K``.

    ``weights`` has shape (n_machines, n_others), and the result (n_machines, n_rows). Unless it is empty,
    ``values_out`` has shape (n_others, n_rows) and receives the rows of K themselves. A tile is a few whole rows of K.
    """
    sums = np.zeros((len(weights), len(offsets)))
    buffer = np.empty((_SPARSE_TILE_HEIGHT, len(offsets)), offsets.dtype)
    tile_rows = np.arange(_SPARSE_TILE_HEIGHT)
    for top in range(start, stop, _SPARSE_TILE_HEIGHT):
        bottom = min(top + _SPARSE_TILE_HEIGHT, stop)
        tile = values_out[top:bottom] if len(values_out) else buffer[: bottom - top]
        for j in range(bottom - top):
            inner_products(coordinates_csc, others_csr, top + j, tile[j])
        apply_kernel(tile, other_offsets[top:bottom], offsets, degree)
        for machine in range(len(weights)):
            _add_weighted_rows(tile, tile_rows, weights[machine, top:bottom], sums[machine])
    return sums
