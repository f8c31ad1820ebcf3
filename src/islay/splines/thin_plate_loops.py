"""The radial functions of a thin plate spline in two dimensions."""

import numpy as np

from islay.jit.decorators import ReadOnly, compiled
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
