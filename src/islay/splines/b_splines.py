"""Piecewise polynomials in the B-spline basis, for the formula functions bs(), ns() and piecewise().

`low` and `high` are the boundary knots, and `knots` are the sorted interior ones. Where a knot is repeated m times,
the spline has degree - m continuous derivatives. Each basis is an array of shape (n_samples, n_functions).

Reference: de Boor (1978), A Practical Guide to Splines.
"""

import numpy as np
import scipy


def _all_b_splines(low: float, high: float, knots: np.ndarray, degree: int) -> "scipy.interpolate.BSpline":
    """Return a spline whose value at x is the vector of every B-spline's value there."""
    sequence = np.r_[np.full(degree + 1, low), knots, np.full(degree + 1, high)]
    return scipy.interpolate.BSpline(sequence, np.eye(len(knots) + degree + 1), degree)


def b_splines(x: np.ndarray, low: float, high: float, knots: np.ndarray, degree: int) -> np.ndarray:
    """Evaluate every B-spline. Each row sums to 1, and beyond the boundary the end polynomials continue."""
    return _all_b_splines(low, high, knots, degree)(x)


def natural_splines(x: np.ndarray, low: float, high: float, knots: np.ndarray, intercept: bool) -> np.ndarray:
    """Evaluate the basis of R's ns: the cubic splines whose second derivative is 0 at the boundary and beyond it."""
    x = (x - low) / (high - low)
    cubic = _all_b_splines(0, 1, (knots - low) / (high - low), 3)
    functions = cubic.c[:, 0 if intercept else 1 :]
    # The natural splines are the null space of the two boundary constraints, which the last columns of Q span.
    constraints = cubic([0, 1], nu=2) @ functions
    null_space = np.linalg.qr(constraints.T, mode="complete")[0][:, 2:]
    natural = scipy.interpolate.BSpline(cubic.t, functions @ null_space, 3)
    clipped = np.clip(x, 0, 1)
    basis = natural(clipped)
    if len(outside := np.flatnonzero(x != clipped)):
        basis[outside] += (x - clipped)[outside, None] * natural(clipped[outside], nu=1)
    return basis
