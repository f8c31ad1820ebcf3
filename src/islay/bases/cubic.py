"""Cubic splines by their values and curvatures at the knots, in the basis that makes the roughness diagonal.

Roughness is the integral of f''(x)^2. Curvatures and roughness are for x scaled so that the knots span 0 to 1.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack


class Modes(NamedTuple):
    """`at_knots` has two rows a knot, the value and the curvature, and a column a function.

    The functions' values are orthonormal. The first is constant, and the others run from smooth to rough.
    """

    at_knots: np.ndarray
    roughness: np.ndarray


def evenly_among(distinct: np.ndarray, count: int) -> np.ndarray:
    """Knots at evenly spaced quantiles of the sorted, distinct values, as in mgcv."""
    if count >= len(distinct):
        knots = distinct
    else:
        below, share = np.divmod(np.arange(0, count * (len(distinct) - 1), len(distinct) - 1), count - 1)
        low = distinct[below]
        knots = low + share / (count - 1) * (distinct.take(below + 1, mode="clip") - low)
    # 0.3 and 0.1 + 0.2 are one value.
    is_apart = knots[1:] - knots[:-1] > 1e-15 * np.abs(knots[1:])
    return knots if is_apart.all() else knots[np.append(True, is_apart)]


def modes(knots: np.ndarray, is_cyclic: bool) -> Modes:
    """A natural spline has as many functions as knots, and a cyclic one has one fewer.

    They come from integrating curvatures of roughness 1. Differencing values would lose the smooth functions,
    which matter most, wherever the knots are uneven.
    """
    span = knots[-1] - knots[0]
    x, widths = (knots - knots[0]) / span, (knots[1:] - knots[:-1]) / span
    size = len(x) - is_cyclic
    flat = np.full((size, 2 - is_cyclic), size**-0.5)
    if not is_cyclic:
        line = x - x.sum() / size
        flat[:, 1] = line / np.sqrt(line @ line)
    at_knots, roughness = np.zeros((len(x), 2, size)), np.zeros(size)
    at_knots[:size, 0, : flat.shape[1]] = flat
    if size > flat.shape[1]:
        bent = slice(not is_cyclic, len(x) - 1)
        turns, curvatures = _of_unit_roughness(widths, is_cyclic)
        values = np.maximum(x[:, None] - x[bent], 0) @ turns
        if is_cyclic:
            values = (values - x[:, None] * values[-1])[:size]
        left, sizes, right, _ = lapack.dgesdd(values - flat @ (flat.T @ values), full_matrices=False)
        sizes = np.maximum(sizes, 1e-14 * sizes[0])
        at_knots[:size, 0, flat.shape[1] :] = left
        at_knots[bent, 1, flat.shape[1] :] = curvatures @ right.T / sizes
        roughness[flat.shape[1] :] = sizes**-2
    at_knots[size:] = at_knots[0]
    return Modes(at_knots.reshape(-1, size), roughness)


def _of_unit_roughness(widths: np.ndarray, is_cyclic: bool) -> tuple[np.ndarray, np.ndarray]:
    """For a set of functions: how the slope between knots turns at each knot that can bend, and the curvature."""
    count = len(widths)
    hats = np.zeros((count, count))  # the products of the curvatures' hat functions; only the lower half counts
    hats.ravel()[count + 1 :: count + 1] = (widths[1:] + widths[:-1]) / 3
    hats.ravel()[count :: count + 1] = widths[:-1] / 6
    hats[0, 0], hats[-1, 0] = (widths[0] + widths[-1]) / 3, hats[-1, 0] + widths[-1] / 6
    lower = lapack.dpotrf(hats if is_cyclic else hats[1:, 1:], lower=True)[0]
    curvatures = lapack.dtrtri(lower, lower=True)[0].T
    if not is_cyclic:
        return lower, curvatures
    closed = np.linalg.qr(lower.sum(axis=0)[:, None], mode="complete")[0][:, 1:]  # the turns add up to 0
    return lower @ closed, curvatures @ closed
