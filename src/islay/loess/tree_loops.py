"""Growing the k-d tree, and interpolating between its vertices.

Cell 0 is the whole box. A cell whose `children` entry is 0 is a leaf. Any other is cut at `cuts` along `axes`, into the
cell that `children` names, below the cut, and the next one. Bit k of a corner's number says that it is at the upper end
of axis k.
"""

import numpy as np

from islay.jit.decorators import ReadOnly, compiled, helper
from islay.loess.selection_loops import select

_TIE_TOLERANCE = 1e-10  # relative, so that rounding does not choose between axes of one width


@helper
def _widest_axis(points: np.ndarray, rows: np.ndarray, n_dims: int) -> int:
    widest, largest = 0, 0.0
    for axis in range(n_dims):
        low, high = np.inf, -np.inf
        for row in rows:
            low, high = min(low, points[axis, row]), max(high, points[axis, row])
        if high - low > largest * (1 + _TIE_TOLERANCE):
            widest, largest = axis, high - low
    return widest


@helper
def _cut_near(
    values: np.ndarray, counts: np.ndarray, rows: np.ndarray, median: float, middle: float, size: float
) -> tuple[float, float]:
    """Return where to cut a cell, and how many observations go below. `median` is the value of rank `middle`.

    The rows that equal the median stay together, on the side that divides the cell more evenly, and the cut is at the
    last value below. As in R, the ends of those ties are sought in turn only until one search meets the end of the
    cell. If neither has been found by then, the ties are divided.
    """
    n_below = n_equal = 0.0
    previous = -np.inf
    for row in rows:
        value = values[row]
        n_below += counts[row] * (value < median)
        n_equal += counts[row] * (value == median)
        previous = max(previous, value if value < median else -np.inf)
    steps_up, steps_down = n_below + n_equal - middle, middle - n_below
    if steps_up <= steps_down and middle + steps_up < size:
        return median, middle + steps_up
    if n_below > 0 and middle + steps_down < size:
        return previous, n_below
    return median, middle


@compiled
def grow(
    points: ReadOnly,
    counts: ReadOnly,
    max_leaf_size: float,
    bounds: np.ndarray,
    axes: np.ndarray,
    cuts: np.ndarray,
    children: np.ndarray,
    order: np.ndarray,
) -> int:
    """Cut cells at the median of their widest axis until all are small, and return the number of cells.

    `bounds`, of shape (max_cells, 2, n_dims), comes with the box as its first entry. `order` comes with every row's
    index, and is left in the order of the leaves. `children` comes filled with 0.
    """
    max_cells, _, n_dims = bounds.shape
    ranges, sizes = np.empty((max_cells, 2), np.int64), np.zeros(max_cells)
    values, scratch = np.empty(len(order)), np.empty(len(order))
    ranges[0, 0], ranges[0, 1] = 0, len(order)
    for row in order:
        sizes[0] += counts[row]
    n_cells = 1
    for cell in range(max_cells):
        if cell == n_cells or n_cells + 2 > max_cells:
            break
        start, stop = ranges[cell, 0], ranges[cell, 1]
        if sizes[cell] <= max_leaf_size or start == stop:
            continue
        rows = order[start:stop]
        axis = _widest_axis(points, rows, n_dims) if n_dims > 1 else 0
        for i in range(len(rows)):
            values[i], scratch[i] = points[axis, rows[i]], counts[rows[i]]
        middle = np.floor((sizes[cell] + 1) / 2)
        median = select(values, scratch, len(rows), middle)
        cut, size_below = _cut_near(points[axis], counts, rows, median, middle, sizes[cell])
        if not bounds[cell, 0, axis] < cut < bounds[cell, 1, axis]:
            continue
        n_below = 0
        for i in range(len(rows)):
            row = rows[i]
            rows[i], rows[n_below] = rows[n_below], row
            n_below += points[axis, row] <= cut
        axes[cell], cuts[cell], children[cell] = axis, cut, n_cells
        for side in range(2):
            for k in range(n_dims):
                bounds[n_cells, 0, k], bounds[n_cells, 1, k] = bounds[cell, 0, k], bounds[cell, 1, k]
            bounds[n_cells, 1 - side, axis] = cut
            ranges[n_cells, side], ranges[n_cells, 1 - side] = ranges[cell, side], start + n_below
            sizes[n_cells] = sizes[cell] - size_below if side else size_below
            n_cells += 1
    return n_cells


@helper
def _leaf_of(point: np.ndarray, axes: np.ndarray, cuts: np.ndarray, children: np.ndarray, upward_axis: int) -> int:
    """Return a point's leaf. A point on a cut goes below it, unless the cut is along `upward_axis`."""
    cell = 0
    while children[cell]:
        value, cut = point[axes[cell]], cuts[cell]
        cell = children[cell] + ((value > cut) | ((value == cut) & (axes[cell] == upward_axis)))
    return cell


@helper
def _fill_hermite(basis: np.ndarray, row: int, value: float, low: float, high: float) -> None:
    """Write the weights that a cubic gives to its values at the two ends, and then to its slopes there."""
    width = high - low
    u = (value - low) / width
    basis[row, 0], basis[row, 1] = (1 - u) ** 2 * (1 + 2 * u), u**2 * (3 - 2 * u)
    basis[row, 2], basis[row, 3] = u * (1 - u) ** 2 * width, u**2 * (u - 1) * width


@compiled
def fill_interpolation(
    queries: ReadOnly,
    axes: ReadOnly,
    cuts: ReadOnly,
    children: ReadOnly,
    corners: ReadOnly,
    vertices: ReadOnly,
    sources: np.ndarray,
    multipliers: np.ndarray,
) -> None:
    """Write the vertices from which each query is interpolated, and what multiplies their leading coefficients.

    The interpolant is a product of cubic Hermite bases over the leaf's corners. In two dimensions it is blended, so
    that it is smooth where a small cell meets a large one: cubics along the four edges, each between the nearest
    vertices on that edge, are interpolated across the leaf in both directions, and the product form is subtracted.
    """
    n_dims, n_corners = vertices.shape[1], corners.shape[1]
    point, basis = np.empty(n_dims), np.empty((n_dims + 1, 4))
    for i in range(len(sources)):
        for axis in range(n_dims):
            point[axis] = queries[axis, i]
        leaf = _leaf_of(point, axes, cuts, children, -1)
        lowest, highest = corners[leaf, 0], corners[leaf, n_corners - 1]
        for axis in range(n_dims):
            _fill_hermite(basis, axis, point[axis], vertices[lowest, axis], vertices[highest, axis])
        for corner in range(n_corners):
            sources[i, corner] = corners[leaf, corner]
            before = -1.0 if n_dims == 2 else 1.0
            for axis in range(n_dims):
                multipliers[i, corner, 1 + axis] = before * basis[axis, 2 + (corner >> axis & 1)]
                before *= basis[axis, corner >> axis & 1]
            multipliers[i, corner, 0], after = before, 1.0
            for axis in range(n_dims - 1, 0, -1):
                after *= basis[axis, corner >> axis & 1]
                multipliers[i, corner, axis] *= after
        for edge in range(4 if n_dims == 2 else 0):
            across, along, side = edge >> 1, 1 - (edge >> 1), edge & 1
            point[along], point[across] = queries[along, i], vertices[highest if side else lowest, across]
            neighbour = _leaf_of(point, axes, cuts, children, across if side else -1)
            place = n_corners + 2 * edge
            for end in range(2):
                corner = corners[leaf, side << across | end << along]
                other = corners[neighbour, (1 - side) << across | end << along]
                is_nearer = (vertices[other, along] - vertices[corner, along]) * (1 - 2 * end) > 0
                sources[i, place + end] = other if is_nearer else corner
            low, high = vertices[sources[i, place], along], vertices[sources[i, place + 1], along]
            _fill_hermite(basis, 2, point[along], low, high)
            for end in range(2):
                multipliers[i, place + end, 0] = basis[across, side] * basis[2, end]
                multipliers[i, place + end, 1 + along] = basis[across, side] * basis[2, 2 + end]
                multipliers[i, place + end, 1 + across] = basis[across, 2 + side] * basis[2, end]
        for dummy in range(n_dims, len(queries)):
            for place in range(sources.shape[1]):
                multipliers[i, place, 1 + dummy] = multipliers[i, place, 0] * queries[dummy, i]


@compiled
def fill_values(coefficients: ReadOnly, sources: ReadOnly, multipliers: ReadOnly, values: np.ndarray) -> None:
    """Write the sum of each query's multipliers times its sources' coefficients."""
    for i in range(len(values)):
        total = 0.0
        for place in range(sources.shape[1]):
            source = sources[i, place]
            for leading in range(multipliers.shape[2]):
                total += multipliers[i, place, leading] * coefficients[source, leading]
        values[i] = total
