"""Compiled products with the banded part of a GAM's design Z, which is never built.

Every row of Z has the same number of bands, and is 0 outside them. A band is four adjacent values, which is one SIMD
vector. In a given row, band b starts at column

    origins[b] + 2 * cell,    where 0 <= cell < n_cells[b].

For a cubic spline, the cell is the interval between knots in which the row lies, and the four values are the weights of
the value and the curvature at the interval's two knots. Adjacent intervals share a knot, so their bands overlap by two
columns. A tensor product has four bands, and a `by` factor moves the cell on to the row's level. The first bands
hold dense parametric columns, four to a band. Then come the sparse parametric entries and the random effects, with one
nonzero to a band.

The bands of a chunk of rows are computed into a workspace, and are used while they are still in the cache. Indices are
unsigned in the hot loops, because Numba tests a signed index for being negative, which stops vectorisation.
"""

from typing import Any

import numpy as np

from islay.jit.decorators import AnyLayout, ReadOnly, compiled, helper
from islay.jit.simd import empty_aligned, f64x4, load_f64x4, store_at

_CHUNK_SIZE = 1024
_MAX_TILES = _CHUNK_SIZE // 4  # With more, clearing and adding up the tiles would cost more than they save.
u64 = np.uint64

# A row of `smooths`: its first band, its first row in `margins`, how many margins it has (1 or 2), the column of X that
# holds its `by` factor or else -1, its number of levels, and the column of X that multiplies it or else -1.
N_SMOOTH_FIELDS = 6
FIRST_BAND, FIRST_MARGIN, N_MARGINS, BY, N_LEVELS, MULTIPLIER = range(N_SMOOTH_FIELDS)
# A row of `margins`: its column of X, its first row in `pieces`, how many rows it has there (a power of two), its
# number of knots, and whether it is cyclic.
N_MARGIN_FIELDS = 5
COLUMN, FIRST_PIECE, N_PIECES, N_KNOTS, IS_CYCLIC = range(N_MARGIN_FIELDS)
# A row of `pieces` holds for x from LEFT_EDGE to the next piece's. There the band is a cubic polynomial in
# t = (x - ANCHOR) * INVERSE_WIDTH, and from POWERS on come its four coefficients for each of 1, t, t^2 and t^3.
LEFT_EDGE, ANCHOR, INVERSE_WIDTH, CELL, POWERS = range(5)
PIECE_SIZE = POWERS + 16

BandLayout = tuple[ReadOnly, ReadOnly, ReadOnly, ReadOnly, ReadOnly]
"""The tables `smooths`, `margins` and `pieces`, and each band's `origins` and `n_cells`."""
GivenEntries = tuple[ReadOnly, ReadOnly, ReadOnly]
"""The dense columns, and the values and the column indices of the sparse entries, each as (n_entries, n_samples)."""
BandWorkspace = tuple[np.ndarray, np.ndarray, np.ndarray]
"""For a chunk of rows i: cells[b, i], the band values[b, 4 i : 4 i + 4], and room for one covariate."""


@helper
def _fill_margin(
    X: np.ndarray,
    start: int,
    n_rows: int,
    margin: np.ndarray,
    all_pieces: np.ndarray,
    x: np.ndarray,
    cells: np.ndarray,
    values: np.ndarray,
) -> None:
    """Write one margin's cell and band for `n_rows` rows from `start`."""
    pieces = all_pieces[margin[FIRST_PIECE] :]
    column = margin[COLUMN]
    for i in range(u64(n_rows)):
        x[i] = X[u64(start) + i, u64(column)]
        cells[i] = 0
    if margin[IS_CYCLIC]:
        low, high = pieces[1, LEFT_EDGE], pieces[margin[N_KNOTS], LEFT_EDGE]
        for i in range(n_rows):
            if x[i] < low or x[i] > high:
                x[i] -= np.floor((x[i] - low) / (high - low)) * (high - low)
    # A binary search with no branch leaves each row's piece in `cells`. No x reaches the padding's edges of NaN.
    step = u64(margin[N_PIECES] // 2)
    while step:
        for i in range(u64(n_rows)):
            cells[i] += step * u64(x[i] >= pieces[cells[i] + step, LEFT_EDGE])
        step >>= u64(1)
    for i in range(u64(n_rows)):
        piece = cells[i]
        at = np.int64(cells[i]) * PIECE_SIZE + POWERS
        t = f64x4((x[i] - pieces[piece, ANCHOR]) * pieces[piece, INVERSE_WIDTH])
        horner = load_f64x4(pieces, at + 4) + t * (load_f64x4(pieces, at + 8) + t * load_f64x4(pieces, at + 12))
        store_at(values, 4 * np.int64(i), load_f64x4(pieces, at) + t * horner)
        cells[i] = np.int32(pieces[piece, CELL])


@helper
def _fill_bands(
    X: np.ndarray, given: GivenEntries, start: int, n_rows: int, layout: BandLayout, workspace: BandWorkspace
) -> None:
    """Write every band of `n_rows` rows from `start` into the workspace."""
    smooths, margins, pieces, _, _ = layout
    cells, values, x = workspace
    entries, sparse_values, indices = given
    n_dense_bands = (len(entries) + 3) // 4
    for entry in range(len(indices)):  # A sparse entry's cell is the pair of columns that holds it.
        band = n_dense_bands + entry
        for i in range(n_rows):
            index = indices[entry, start + i]
            store_at(values[band], 4 * i, f64x4(0.0))
            cells[band, i] = index >> 1
            values[band, 4 * i + (index & 1)] = sparse_values[entry, start + i]
    for band in range(n_dense_bands):  # Dense columns are padded with zeros.
        for j in range(4):
            is_used = 4 * band + j < len(entries)
            source = entries[4 * band + j if is_used else 0, start:]
            for i in range(u64(n_rows)):
                values[band, u64(4) * i + u64(j)] = source[i] if is_used else 0.0
        for i in range(u64(n_rows)):
            cells[band, i] = 0
    for smooth in smooths:
        band = smooth[FIRST_BAND]
        is_tensor = smooth[N_MARGINS] > 1
        cells_per_level = 1  # This becomes half of one curve's columns: k for a spline, and 2 k1 k2 for a tensor.
        for m in range(smooth[N_MARGINS]):
            margin = margins[smooth[FIRST_MARGIN] + m]
            _fill_margin(X, start, n_rows, margin, pieces, x, cells[band + m], values[band + m])
            cells_per_level *= margin[N_KNOTS] * (1 + m)
        if is_tensor:
            # Band j is the first margin's value j times the second margin's band. The first margin is held in band 0,
            # which is therefore written last.
            stride = 2 * margins[smooth[FIRST_MARGIN] + 1, N_KNOTS]
            for i in range(n_rows):
                first, second = values[band, 4 * i :], load_f64x4(values[band + 1], 4 * i)
                cell = cells[band, i] * stride + cells[band + 1, i]
                for j in range(3, -1, -1):
                    store_at(values[band + j], 4 * i, f64x4(first[j]) * second)
                    cells[band + j, i] = cell
        for b in range(band, band + (4 if is_tensor else 1)):
            for i in range(n_rows if smooth[BY] >= 0 else 0):  # Clipping the code keeps the band inside its columns.
                cells[b, i] += cells_per_level * min(max(int(X[start + i, smooth[BY]]), 0), smooth[N_LEVELS] - 1)
            for i in range(n_rows if smooth[MULTIPLIER] >= 0 else 0):
                store_at(values[b], 4 * i, f64x4(X[start + i, smooth[MULTIPLIER]]) * load_f64x4(values[b], 4 * i))


@helper
def _workspace(n_bands: int, n_samples: int) -> BandWorkspace:
    # An even length keeps the bands aligned. With a power of two, they would compete for the same sets of the cache.
    length = (min(n_samples, _CHUNK_SIZE) + 1) // 2 * 2 + 2
    values = empty_aligned(n_bands * 4 * length).reshape(n_bands, 4 * length)
    return np.empty((n_bands, length), np.uint32), values, np.empty(length)


@compiled
def evaluate(
    X: AnyLayout,
    given: GivenEntries,
    layout: BandLayout,
    thetas: ReadOnly,
    shifts: ReadOnly,
    forms: ReadOnly,
    out: np.ndarray,
) -> None:
    """Write z . theta for each row of `thetas`, and then z' V z for each symmetric V of `forms`, for every row z of Z.

    The shapes are (n_thetas, size), (n_forms, size, size), and (n_thetas + n_forms, n_samples) for `out`. Unless
    `shifts` is empty, each row of `thetas` holds many thetas end to end, and a row's own starts at its shift.
    """
    origins = layout[3]
    size = forms.shape[2]
    workspace = _workspace(len(origins), len(X))
    cells, values, _ = workspace
    totals = empty_aligned(values.shape[1])  # Each row has four partial sums, which are added at the end.
    zeros = f64x4(0.0)
    for start in range(0, len(X), _CHUNK_SIZE):
        n_rows = min(_CHUNK_SIZE, len(X) - start)
        _fill_bands(X, given, start, n_rows, layout, workspace)
        for k in range(len(out)):
            for i in range(4 * n_rows):
                totals[i] = 0
            for a in range(len(origins)):
                left, left_cells = values[a], cells[a]
                if k < len(thetas):
                    theta = thetas[k, origins[a] :]
                    for i in range(n_rows):
                        shift = shifts[u64(start + i)] if len(shifts) else 0
                        coefficients = load_f64x4(theta, shift + 2 * left_cells[u64(i)])
                        store_at(totals, 4 * i, load_f64x4(totals, 4 * i) + coefficients * load_f64x4(left, 4 * i))
                    continue
                # Each pair of bands meets a 4 x 4 block of V. By symmetry, a pair of different bands counts twice.
                for b in range(a, len(origins)):
                    form = forms[k - len(thetas), origins[a], origins[b] :]
                    times = f64x4(1.0 if a == b else 2.0)
                    right, right_cells = values[b], cells[b]
                    for i in range(n_rows):
                        at = 2 * (left_cells[u64(i)] * size + right_cells[u64(i)])
                        row = zeros
                        for j in range(4):
                            row = row + f64x4(left[u64(4 * i + j)]) * load_f64x4(form, at + j * size)
                        store_at(totals, 4 * i, load_f64x4(totals, 4 * i) + row * times * load_f64x4(right, 4 * i))
            results = out[k, start:]
            for i in range(u64(n_rows)):
                at = u64(4) * i
                results[i] = totals[at] + totals[at + u64(1)] + totals[at + u64(2)] + totals[at + u64(3)]


@compiled
def accumulate(
    X: AnyLayout,
    given: GivenEntries,
    layout: BandLayout,
    vectors: ReadOnly,
    shifts: ReadOnly,
    weights: ReadOnly,
    sums: np.ndarray,
    halves: np.ndarray,
) -> None:
    """Add Z' v to `sums` for each row of `vectors`, and to `halves` an H with H + H' = Z' W Z for each of `weights`.

    `sums` has shape (n_vectors, size), and `halves` (n_weights, size, size). H takes the outer product of each pair of
    different bands once, and half of a band's product with itself. Unless `shifts` is empty, each row of `sums`
    holds many sums end to end, and a row is added to the one that starts at its shift.

    The bands of adjacent cells overlap, and a load waits long for a recent store that it partly overlaps. So where the
    cells are few, each cell or pair of cells sums into a tile of its own, and the tiles are added in after each chunk.
    """
    origins, n_cells = layout[3], layout[4]
    size = halves.shape[2]
    workspace = _workspace(len(origins), len(X))
    cells, values, _ = workspace
    tiles = empty_aligned(16 * _MAX_TILES)
    weighted = empty_aligned(values.shape[1])
    for start in range(0, len(X), _CHUNK_SIZE):
        n_rows = min(_CHUNK_SIZE, len(X) - start)
        _fill_bands(X, given, start, n_rows, layout, workspace)
        for a in range(len(origins)):
            left_cells = cells[a]
            for k in range(len(vectors)):
                vector = vectors[k, start:]
                total = sums[k, origins[a] :]
                is_tiled = n_cells[a] <= _MAX_TILES and not len(shifts)
                target, step = (tiles, 4) if is_tiled else (total, 2)
                for i in range(4 * n_cells[a] if is_tiled else 0):
                    tiles[i] = 0
                for i in range(n_rows):
                    at = step * left_cells[u64(i)] + (shifts[u64(start + i)] if len(shifts) else 0)
                    store_at(target, at, load_f64x4(target, at) + f64x4(vector[u64(i)]) * load_f64x4(values[a], 4 * i))
                for cell in range(n_cells[a] if is_tiled else 0):
                    store_at(total, 2 * cell, load_f64x4(total, 2 * cell) + load_f64x4(tiles, 4 * cell))
            for k in range(len(weights)):
                weight = weights[k, start:]
                for i in range(n_rows):
                    store_at(weighted, 4 * i, f64x4(weight[u64(i)]) * load_f64x4(values[a], 4 * i))
                for b in range(a, len(origins)):
                    half = halves[k, origins[a], origins[b] :]
                    right, right_cells = values[b], cells[b]
                    times = f64x4(0.5 if a == b else 1.0)
                    if n_cells[a] * n_cells[b] > _MAX_TILES:
                        for i in range(n_rows):
                            at = 2 * (left_cells[u64(i)] * size + right_cells[u64(i)])
                            _add_outer(half, at, size, weighted, 4 * i, times * load_f64x4(right, 4 * i))
                        continue
                    n_across = n_cells[b]
                    for i in range(16 * n_cells[a] * n_across):
                        tiles[i] = 0
                    for i in range(n_rows):
                        at = 16 * (left_cells[u64(i)] * n_across + right_cells[u64(i)])
                        _add_outer(tiles, at, 4, weighted, 4 * i, load_f64x4(right, 4 * i))
                    for left_cell in range(n_cells[a]):
                        for cell in range(n_across):
                            for j in range(4):
                                at = (2 * left_cell + j) * size + 2 * cell
                                in_tiles = 16 * (left_cell * n_across + cell) + 4 * j
                                store_at(half, at, load_f64x4(half, at) + times * load_f64x4(tiles, in_tiles))


@helper
def _add_outer(target: np.ndarray, at: int, stride: int, left: np.ndarray, first: int, right: Any) -> None:
    """Add the outer product of left[first : first + 4] and the SIMD vector `right` to a 4 x 4 block of `target`."""
    for j in range(4):
        row_start = at + j * stride
        store_at(target, row_start, load_f64x4(target, row_start) + f64x4(left[u64(first + j)]) * right)
