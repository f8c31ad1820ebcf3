"""Evaluating a thin plate spline: by its radial functions on a plane, and by its cubic pieces along a line."""

import numpy as np

from islay.jit.decorators import AnyLayout, ReadOnly, compiled
from islay.jit.logarithm import log_of_ratio


@compiled
def radial_functions(points: ReadOnly, knots: ReadOnly, out: np.ndarray) -> None:
    """Write r^2 log(r) / (8 pi) for the distance r from each of (n_points, 2) points to each of (2, n_knots) knots."""
    first, second = knots[0], knots[1]
    for i in range(len(points)):
        x, y, row = points[i, 0], points[i, 1], out[i]
        for j in range(len(row)):
            square = (x - first[j]) * (x - first[j]) + (y - second[j]) * (y - second[j])
            row[j] = square * log_of_ratio(square, 1.0, square - 1.0) * (1 / (16 * np.pi))


@compiled
def cubic_pieces(x: AnyLayout, edges: ReadOnly, coefficients: ReadOnly, out: np.ndarray) -> None:
    """Write several piecewise cubics at each x, as (n_points, n_functions). The first piece also serves below its edge.

    `coefficients`, of shape (n_pieces, 4, n_functions), are of the powers of x less the piece's edge, from the third.
    """
    for i in range(len(x)):
        piece, n_left = 0, len(edges)
        while n_left > 1:  # a binary search with no branch
            half = n_left // 2
            piece += half * (edges[piece + half] <= x[i])
            n_left -= half
        t, c = x[i] - edges[piece], coefficients[piece]
        for j in range(out.shape[1]):
            out[i, j] = ((c[0, j] * t + c[1, j]) * t + c[2, j]) * t + c[3, j]
