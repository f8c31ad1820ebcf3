"""Bases of natural, cyclic and P-splines in which the roughness penalty is diagonal (the Demmler-Reinsch form).

A cubic spline f is fixed by its values g and its second derivatives c, here called curvatures, at the knots. Its
roughness is the integral of f''(x)^2. Since f'' is linear between knots, and f' is continuous,

    roughness = c' R c    and    R c = Q' g,

where R is the tridiagonal Gram matrix of the hat functions on the knots, and Q' g is the change, at each knot, in the
slope of the broken line through the values. Both are over the free knots. Those are the interior knots of a natural
spline, whose curvature is 0 at its ends, and all but the last knot of a cyclic spline, which repeats the first.

The roughness of a sum of the functions that are returned is the sum of roughness[j] * coefficient[j]^2. A GAM's cubic
smooths are built from them. Throughout, x is scaled so that the knots span 0 to 1, and `widths` are the intervals
between knots on that scale.

References
----------
Demmler and Reinsch (1975), Oscillation matrices with spline smoothing.
Green and Silverman (1994), Nonparametric Regression and Generalized Linear Models, section 2.1, for Q and R.
Drmač and Veselić (2008), New fast and accurate Jacobi SVD algorithm.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

_MIN_WIDTH = 1e-30  # Roughness grows as a width to the power -3, and its square must not overflow.
_SINGULAR_VALUE_FLOOR = 1e-14  # relative to the largest; smaller ones are rounding error


class CubicSplineBasis(NamedTuple):
    """A natural spline has as many functions as knots, and a cyclic spline has one fewer.

    `at_knots` has a column for each function, and two rows for each knot: the value, and then the curvature. The first
    function is constant, and a natural spline's second is linear. Those span the penalty's null space. The others
    follow in order of increasing `roughness`.
    """

    at_knots: np.ndarray
    roughness: np.ndarray


def demmler_reinsch(knots: np.ndarray, is_cyclic: bool) -> CubicSplineBasis:
    """Return the basis whose values at the knots are orthonormal: the eigenvectors of the penalty Q R^-1 Q'.

    Forming that matrix takes differences of values, and on uneven knots it loses the digits of the smoothest functions,
    which matter most. So this integrates instead. It takes curvatures that are orthonormal under R, integrates them
    twice, and projects out the null space. The left singular vectors of those values are the eigenvectors, and a
    singular value s gives the roughness 1 / s^2.
    """
    span = knots[-1] - knots[0]
    x = (knots - knots[0]) / span
    n_functions = len(x) - is_cyclic
    n_null = 2 - is_cyclic
    null_space = np.full((n_functions, n_null), n_functions**-0.5)
    if not is_cyclic:
        line = x - x.sum() / n_functions
        null_space[:, 1] = line / np.sqrt(line @ line)
    at_knots = np.zeros((len(x), 2, n_functions))
    at_knots[:n_functions, 0, :n_null] = null_space
    roughness = np.zeros(n_functions)
    if n_functions > n_null:
        free = slice(0 if is_cyclic else 1, len(x) - 1)
        slope_changes, curvatures = _unit_roughness_splines((knots[1:] - knots[:-1]) / span, is_cyclic)
        values = np.maximum(x[:, None] - x[free], 0) @ slope_changes
        if is_cyclic:  # Subtracting a line makes the ends meet.
            values = (values - x[:, None] * values[-1])[:n_functions]
        projected = values - null_space @ (null_space.T @ values)
        left, singular_values, right, _ = lapack.dgesdd(projected, full_matrices=False)
        singular_values = np.maximum(singular_values, _SINGULAR_VALUE_FLOOR * singular_values[0])
        at_knots[:n_functions, 0, n_null:] = left
        at_knots[free, 1, n_null:] = curvatures @ right.T / singular_values
        roughness[n_null:] = singular_values**-2
    at_knots[n_functions:] = at_knots[0]  # A cyclic spline's last knot repeats its first.
    return CubicSplineBasis(at_knots.reshape(-1, n_functions), roughness)


def b_spline_demmler_reinsch(knots: np.ndarray, is_cyclic: bool) -> CubicSplineBasis:
    """Return the basis whose B-spline coefficients are orthonormal, which suits very uneven knots.

    It spans the same splines as `demmler_reinsch`. There, a function that turns between close knots carries its slope
    into the wide intervals and grows huge in them, so that the functions are nearly collinear on the rows. Here no
    function exceeds 1 between the knots, because a spline is bounded by its B-spline coefficients.
    """
    widths = np.maximum((knots[1:] - knots[:-1]) / (knots[-1] - knots[0]), _MIN_WIDTH)
    n_functions = len(knots) - is_cyclic
    n_null = 2 - is_cyclic
    # The coefficients of the function f(x) = x are the Greville abscissae.
    line = np.append(0, np.cumsum(_greville_spacing(widths, is_cyclic)))[:n_functions]
    coefficients = np.linalg.qr(np.column_stack([np.ones(n_functions), line])[:, :n_null], mode="complete")[0]
    roughness = np.zeros(n_functions)
    if n_functions > n_null:
        free = slice(0 if is_cyclic else 1, -1)
        curvatures = _from_b_splines(coefficients[:, n_null:], widths, is_cyclic)[free, 1]
        penalty_factor = _gram_cholesky(widths, is_cyclic).T @ curvatures
        # The factor's rows differ in size by many orders. Jacobi's method with row pivoting keeps the digits of the
        # small singular values, where the usual methods do not. It returns them in a scaled form.
        scaled, _, right, scaling, *_ = lapack.dgejsv(penalty_factor, joba=2, jobu=3, jobv=0, jobr=0, jobt=0, jobp=0)
        coefficients[:, n_null:] = coefficients[:, n_null:] @ right[:, ::-1]
        roughness[n_null:] = np.square(scaled[::-1] * (scaling[0] / scaling[1]))
    at_knots = _from_b_splines(coefficients, widths, is_cyclic)
    at_knots[:, 1, :n_null] = 0
    return CubicSplineBasis(at_knots.reshape(-1, n_functions), roughness)


def _padded(widths: np.ndarray, is_cyclic: bool) -> np.ndarray:
    """Add the widths before the first knot and after the last, which are 0 for a natural spline."""
    return np.pad(widths, 1, "wrap" if is_cyclic else "constant")


def _greville_spacing(widths: np.ndarray, is_cyclic: bool) -> np.ndarray:
    """Return the distances between the Greville abscissae, which are the means of three consecutive knots."""
    padded = _padded(widths, is_cyclic)
    return (padded[:-2] + widths + padded[2:]) / 3


def _from_b_splines(coefficients: np.ndarray, widths: np.ndarray, is_cyclic: bool) -> np.ndarray:
    """Return the values and curvatures at the knots, as an array of shape (n_knots, 2, n_functions).

    `coefficients` has a column for each function, and a row for the B-spline that is centred on each knot. Divided
    differences of the coefficients are the coefficients of the derivative, and theirs are the curvatures.
    """
    if is_cyclic:
        coefficients = np.vstack([coefficients, coefficients[:1]])
    differences = np.diff(coefficients, axis=0) / _greville_spacing(widths, is_cyclic)[:, None]
    # Repeating the end differences gives a natural spline its curvature of 0 there.
    differences = np.pad(differences, ((1, 1), (0, 0)), "wrap" if is_cyclic else "edge")
    padded = _padded(widths, is_cyclic)[:, None]
    before, after = padded[:-1], padded[1:]
    slopes = (after * differences[:-1] + before * differences[1:]) / (before + after)
    curvatures = 2 * np.diff(differences, axis=0) / (before + after)
    values = coefficients - (after - before) * slopes / 3 + before * after * curvatures / 6
    return np.stack([values, curvatures], axis=1)


def _gram_cholesky(widths: np.ndarray, is_cyclic: bool) -> np.ndarray:
    """Return the lower triangle L with L L' = R, so that the roughness is the squared length of L' c."""
    n = len(widths)
    gram = np.zeros((n, n))  # LAPACK reads only the lower half.
    gram.ravel()[n + 1 :: n + 1] = (widths[1:] + widths[:-1]) / 3
    gram.ravel()[n :: n + 1] = widths[:-1] / 6
    # The first knot is free only in a cyclic spline, where the last interval precedes it.
    gram[0, 0] = (widths[0] + widths[-1]) / 3
    gram[-1, 0] += widths[-1] / 6
    return lapack.dpotrf(gram if is_cyclic else gram[1:, 1:], lower=True)[0]


def _unit_roughness_splines(widths: np.ndarray, is_cyclic: bool) -> tuple[np.ndarray, np.ndarray]:
    """Return R C and C, for curvatures C with C' R C = I. Each has a row for each free knot.

    R C holds the changes of slope, and is L for the choice C = L^-T.
    """
    lower = _gram_cholesky(widths, is_cyclic)
    curvatures = lapack.dtrtri(lower, lower=True)[0].T
    if not is_cyclic:
        return lower, curvatures
    # Over a whole period, the changes of slope must sum to 0.
    periodic = np.linalg.qr(lower.sum(axis=0)[:, None], mode="complete")[0][:, 1:]
    return lower @ periodic, curvatures @ periodic


def p_spline_demmler_reinsch(n_knots: int) -> CubicSplineBasis:
    """Return the basis of a P-spline on evenly spaced knots (Eilers and Marx 1996), with orthonormal coefficients.

    It has two more functions than knots, since its ends need not be straight. Its roughness is the sum of the squared
    second differences of its B-spline coefficients.
    """
    n_functions = n_knots + 2
    differences = np.diff(np.eye(n_functions), 2, axis=0)
    _, singular_values, penalised = np.linalg.svd(differences, full_matrices=False)
    null_space = np.linalg.qr(np.vander(np.arange(float(n_functions)), 2, increasing=True))[0]
    coefficients = np.hstack([null_space, penalised[::-1].T])
    second_differences = np.diff(coefficients, 2, axis=0)
    second_differences[:, :2] = 0
    at_knots = np.stack([coefficients[1:-1] + second_differences / 6, second_differences * (n_knots - 1) ** 2], axis=1)
    return CubicSplineBasis(at_knots.reshape(-1, n_functions), np.append([0, 0], singular_values[::-1] ** 2))


def p_spline_coefficients(at_knots: np.ndarray) -> np.ndarray:
    """Return the B-spline coefficients on evenly spaced knots. The first axis of `at_knots` is as in the basis."""
    second_differences = at_knots[1::2] / (len(at_knots) // 2 - 1) ** 2
    inner = at_knots[::2] - second_differences / 6
    before = 2 * inner[0] - inner[1] + second_differences[0]
    after = 2 * inner[-1] - inner[-2] + second_differences[-1]
    return np.concatenate([before[None], inner, after[None]])


def centred(basis: CubicSplineBasis, averages: np.ndarray) -> CubicSplineBasis:
    """Return orthonormal combinations of the functions that average 0, given each function's average.

    There is one function fewer, and the penalty is diagonal again. Any line comes first.
    """
    n_null = np.count_nonzero(basis.roughness == 0)
    leading = np.zeros((len(averages), n_null))
    leading[:, 0] = averages
    leading[:n_null, 1:] = np.linalg.qr(averages[:n_null, None], mode="complete")[0][:, 1:]
    penalised = np.linalg.qr(leading, mode="complete")[0][:, n_null:]
    _, singular_values, right = np.linalg.svd(np.sqrt(basis.roughness)[:, None] * penalised, full_matrices=False)
    combinations = np.hstack([leading[:, 1:], penalised @ right[::-1].T])
    return CubicSplineBasis(basis.at_knots @ combinations, np.append(np.zeros(n_null - 1), singular_values[::-1] ** 2))
