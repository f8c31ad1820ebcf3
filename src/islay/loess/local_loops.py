"""The sums of local regressions.

A local polynomial's terms are 1, the differences from its centre, the dummies, and then any squares and products of the
differences. So its leading coefficients are its value, its slopes and the dummies' effects at the centre.
"""

import numpy as np

from islay.jit.decorators import ReadOnly, compiled, helper

_CHUNK_ROWS = 128


@helper
def _fill_products(terms: np.ndarray, n_dims: int, n_leading: int, n_terms: int, count: int) -> None:
    """Complete the first `count` columns of `terms`, whose leading rows are filled."""
    term = n_leading
    for first in range(1, n_dims + 1):
        for second in range(first, n_dims + 1):
            if term < n_terms:
                for i in range(count):
                    terms[term, i] = terms[first, i] * terms[second, i]
            term += 1


@helper
def _fill_tricube(squared_ratios: np.ndarray, count: int) -> float:
    """Replace squared distances, in units of the radius, by their tricube weights, and return the sum of those."""
    total = 0.0
    for i in range(count):
        ratio = squared_ratios[i] if squared_ratios[i] < 1.0 else 1.0
        closeness = 1.0 - ratio * np.sqrt(ratio)
        squared_ratios[i] = closeness * closeness * closeness
        total += squared_ratios[i]
    return total


@helper
def _fill_chunk(
    points: np.ndarray, start: int, count: int, centre: np.ndarray, radius: float, terms: np.ndarray, kernel: np.ndarray
) -> bool:
    """Write some rows' leading terms and tricube weights, and return whether any of them is within the radius."""
    for i in range(count):
        terms[0, i], kernel[i] = 1.0, 0.0
    for axis in range(len(points)):
        origin, scale = (centre[axis], 1 / radius) if axis < len(centre) else (0.0, 0.0)
        values = points[axis, start : start + count]
        for i in range(count):
            difference = values[i] - origin
            terms[1 + axis, i] = difference
            kernel[i] += difference * difference * scale
    return _fill_tricube(kernel, count) > 0


@compiled
def add_grams(
    points: ReadOnly,
    y: ReadOnly,
    weights: ReadOnly,
    centres: ReadOnly,
    radii: ReadOnly,
    squares_kernel: bool,
    grams: np.ndarray,
) -> None:
    """Add to each centre's X'KW[X y], of shape (n_terms, n_terms + 1), on and above the diagonal.

    K has the tricube weights or their squares, and `radii` are squared. Rows come in the order of the tree's leaves, so
    most chunks are wholly inside or outside a neighbourhood.
    """
    n_terms = grams.shape[1]
    terms, kernel, weighted = np.empty((n_terms + 1, _CHUNK_ROWS)), np.empty(_CHUNK_ROWS), np.empty(_CHUNK_ROWS)
    for start in range(0, len(y), _CHUNK_ROWS):
        count = min(_CHUNK_ROWS, len(y) - start)
        chunk_weights = weights[start : start + count]
        for i in range(count):
            terms[n_terms, i] = y[start + i]
        for index in range(len(centres)):
            if not _fill_chunk(points, start, count, centres[index], radii[index], terms, kernel):
                continue
            _fill_products(terms, centres.shape[1], 1 + len(points), n_terms, count)
            for i in range(count):
                kernel[i] *= chunk_weights[i] * (kernel[i] if squares_kernel else 1.0)
            for first in range(n_terms):
                for i in range(count):
                    weighted[i] = kernel[i] * terms[first, i]
                for second in range(first, n_terms + 1):
                    total = 0.0
                    for i in range(count):
                        total += weighted[i] * terms[second, i]
                    grams[index, first, second] += total


@compiled
def fill_kernel_terms(points: ReadOnly, start: int, centres: ReadOnly, radii: ReadOnly, terms: np.ndarray) -> None:
    """Write each centre's X'K for the rows from `start` on into `terms`, of shape (n_centres, n_terms, n_rows)."""
    _, n_terms, count = terms.shape
    kernel = np.empty(count)
    for index in range(len(centres)):
        chunk_terms = terms[index]
        _fill_chunk(points, start, count, centres[index], radii[index], chunk_terms, kernel)
        _fill_products(chunk_terms, centres.shape[1], 1 + len(points), n_terms, count)
        for term in range(n_terms):
            for i in range(count):
                chunk_terms[term, i] *= kernel[i]


@compiled
def fill_leverages(
    points: ReadOnly,
    centres: ReadOnly,
    radii: ReadOnly,
    inverses: ReadOnly,
    sources: ReadOnly,
    multipliers: ReadOnly,
    leverages: np.ndarray,
) -> None:
    """Write the derivative of each training row's fitted value in its own response, for a weight of 1.

    A fitted value is the sum of `multipliers` times the leading coefficients of the fits around its `sources`.
    `inverses` are the leading rows of those fits' inverse Gram matrices.
    """
    n_sources, (_, n_leading, n_terms), n_dims = sources.shape[1], inverses.shape, centres.shape[1]
    terms, kernel = np.ones((n_terms, n_sources)), np.empty(n_sources)
    for i in range(len(leverages)):
        for place in range(n_sources):
            source, distance = sources[i, place], 0.0
            for axis in range(n_leading - 1):
                terms[1 + axis, place] = points[axis, i]
                if axis < n_dims:
                    terms[1 + axis, place] -= centres[source, axis]
                    distance += terms[1 + axis, place] ** 2
            kernel[place] = distance / radii[source]
        _fill_tricube(kernel, n_sources)
        _fill_products(terms, n_dims, n_leading, n_terms, n_sources)
        total = 0.0
        for place in range(n_sources):
            source = sources[i, place]
            for leading in range(n_leading):
                factor = kernel[place] * multipliers[i, place, leading]
                if factor != 0:
                    for term in range(n_terms):
                        total += factor * inverses[source, leading, term] * terms[term, place]
        leverages[i] = total
