"""Thin plate regression splines of one or two covariates (Wood 2003).

The function that minimises the integral of its squared second derivatives, given its values at some knots, is

    f(x) = sum_j delta_j eta(|x - knot_j|) + a linear function,    where T' delta = 0.

Here T holds 1 and the knots' coordinates, and eta(r) is r^3 / 12 in one dimension and r^2 log(r) / (8 pi) in two. Its
roughness is delta' E delta, where E is eta of the distances between knots. A regression spline of dimension k confines
delta to the span of the k eigenvectors of E whose eigenvalues are largest in size.

Reference: Wood (2003), Thin plate regression splines.
"""

from collections.abc import Callable

import numpy as np
import scipy
from scipy import linalg

from islay.runtime.job import slices
from islay.splines import thin_plate_loops

_CHUNK_VALUES = 1 << 16  # The radial functions of so many pairs stay in the processor's cache.
_EXTRA_VECTORS = 10  # by which a block of the Krylov space is wider than the wanted eigenvectors
_N_KRYLOV_BLOCKS = 5


def radial_coefficients(knots: np.ndarray, k: int, unit: float) -> tuple[np.ndarray, np.ndarray]:
    """Return delta for each penalised function as a column, with unit mean square at the knots, and their penalty.

    `knots` has the shape (n_knots, n_covariates), and has been divided by `unit`. There are k - n_covariates - 1 such
    functions.
    """
    E = _radial_functions(knots, knots)
    if knots.shape[1] == 2:
        # In the covariates' own units, which mgcv uses, eta also has a term in r^2. That moves the eigenvectors a
        # little, but adds only a constant to a function for which T' delta = 0.
        E += scipy.spatial.distance.cdist(knots, knots, "sqeuclidean") * (np.log(unit) / (8 * np.pi))
    eigenvalues, vectors = _leading_eigenvectors(E, k)
    T = np.column_stack([np.ones(len(knots)), knots])
    allowed = np.linalg.qr(vectors.T @ T, mode="complete")[0][:, T.shape[1] :]
    allowed /= np.sqrt(np.square(eigenvalues[:, None] * allowed).sum(axis=0) / len(knots))
    return vectors @ allowed, allowed.T * eigenvalues @ allowed


def _radial_functions(points: np.ndarray, knots: np.ndarray) -> np.ndarray:
    if knots.shape[1] == 1:
        distances = np.abs(points - knots.T)
        return distances * distances * distances / 12
    values = np.empty((len(points), len(knots)))
    thin_plate_loops.radial_functions(np.ascontiguousarray(points), np.ascontiguousarray(knots.T), values)
    return values


def _leading_eigenvectors(E: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the k eigenvalues of largest size, and their vectors.

    They fall so quickly that a few blocks of a Krylov space hold them (Musco and Musco 2015), and a product with a
    block takes hardly longer than one with a single vector.
    """
    width = k + _EXTRA_VECTORS
    if len(E) <= _N_KRYLOV_BLOCKS * width:
        eigenvalues, vectors = linalg.eigh(E, driver="evd")
    else:
        space, images = np.empty((2, len(E), _N_KRYLOV_BLOCKS * width))
        block = E @ np.random.default_rng(0).normal(size=(len(E), width))
        for start in range(0, space.shape[1], width):
            for _ in range(2):  # Once leaves rounding error that is as large as what is new in the block.
                block = np.linalg.qr(block - space[:, :start] @ (space[:, :start].T @ block))[0]
            space[:, start : start + width] = block
            images[:, start : start + width] = block = E @ block
        eigenvalues, rotation = linalg.eigh(space.T @ images, driver="evd")
        vectors = space @ rotation
    leading = np.argsort(-np.abs(eigenvalues))[:k]
    return eigenvalues[leading], vectors[:, leading]


def radial_sums(knots: np.ndarray, deltas: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """Return the function from points to sum_j delta_j eta(|x - knot_j|) for each column of `deltas`.

    The knots must be sorted, by their first coordinate and then by their second.
    """
    return (_along_a_line if knots.shape[1] == 1 else _on_a_plane)(knots, deltas)


def _along_a_line(knots: np.ndarray, deltas: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """The sum is a natural cubic spline whose third derivative jumps by delta_j at each knot."""
    x = knots[:, 0]
    third_derivatives = np.zeros((len(x) + 1, deltas.shape[1]))
    third_derivatives[1:-1] = deltas[:-1].cumsum(axis=0)
    spline = scipy.interpolate.PPoly(third_derivatives[None], np.r_[x[0] - 1, x, x[-1] + 1]).antiderivative(3)
    spline.c[1, -1] = 0  # Rounding must not bend the line beyond the last knot.
    # That spline is 0 before the first knot. Since T' delta = 0, the sum is this line there.
    slopes, intercepts = -(x * x) @ deltas / 4, x**3 @ deltas / 12
    spline.c[2] += slopes
    spline.c[3] += intercepts + spline.x[:-1, None] * slopes
    edges, coefficients = spline.x[:-1].copy(), np.ascontiguousarray(spline.c.swapaxes(0, 1))

    def evaluated(points: np.ndarray) -> np.ndarray:
        sums = np.empty((len(points), deltas.shape[1]))
        thin_plate_loops.cubic_pieces(points[:, 0], edges, coefficients, sums)
        return sums

    return evaluated


def _on_a_plane(knots: np.ndarray, deltas: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """Field data often visit the same sites many times, so a point that is a knot is looked up."""

    def computed(points: np.ndarray) -> np.ndarray:
        sums = np.empty((len(points), deltas.shape[1]))
        for rows in slices(len(points), _CHUNK_VALUES // len(knots)):
            sums[rows] = _radial_functions(points[rows], knots) @ deltas
        return sums

    keys, at_knots = as_complex(knots), computed(knots)

    def looked_up(points: np.ndarray) -> np.ndarray:
        wanted = as_complex(points)
        nearest = np.minimum(np.searchsorted(keys, wanted), len(keys) - 1)
        sums, is_new = at_knots[nearest], keys[nearest] != wanted
        sums[is_new] = computed(points[is_new])
        return sums

    return looked_up


def as_complex(points: np.ndarray) -> np.ndarray:
    """Return points on a plane as complex numbers, which NumPy sorts by one part and then by the other."""
    return points[:, 0] + 1j * points[:, 1]
