"""Weighted least squares in the neighbourhoods of some centres.

Around a centre the coefficients are ``(X'KWX)^-1 X'KWy``. X has the terms of the polynomial, W the rows' weights, and K
the tricube weights ``(1 - (distance / radius)^3)^3``.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from islay.loess import local_loops
from islay.loess.selection_loops import find_squared_radii
from islay.records import Floats, require
from islay.runtime.job import Job, slices

MAX_DIMS = 4
_ALIASING_TOLERANCE = 1e-12  # the share of a term's sum of squares that the earlier terms must leave unexplained
_RANK_ROUNDING = 1e-5  # so that a span of 0.29 takes 29 of 100 rows
_TASK_PRODUCTS = 20_000_000  # a few milliseconds of work
_BLOCK_VALUES = 100_000


class LocalFits(NamedTuple):
    """The leading coefficients around each centre: the value, the slopes, and the effects of the dummies."""

    coefficients: np.ndarray  # (n_centres, n_leading)
    inverses: np.ndarray  # (n_centres, n_leading, n_terms): the leading rows of the inverse of X'KWX
    is_singular: np.ndarray  # whether the neighbourhood could not determine every term of the polynomial


@dataclass(frozen=True)
class LocalRegression:
    """The training rows, and the size of the neighbourhoods and the degree of the polynomials."""

    points: Floats  # (n_predictors, n_samples)
    y: Floats
    counts: Floats  # how many observations each row stands for
    n_dims: int
    span: float
    degree: int

    def check(self) -> None:
        require(self.points.ndim == 2 and self.y.shape == self.counts.shape == self.points.shape[1:], "rows")
        require(len(self.y) and np.isfinite(self.points).all() and (self.counts > 0).all(), "rows")
        require(1 <= self.n_dims <= min(MAX_DIMS, len(self.points)), "number of predictors")
        require(0 < self.span < np.inf and self.degree in (0, 1, 2), "span or degree")

    @property
    def n_leading(self) -> int:
        return 1 + len(self.points)

    @property
    def n_terms(self) -> int:
        """The columns of X. Degree 0 has the linear terms too, with coefficients of 0."""
        return self.n_leading + (self.degree == 2) * self.n_dims * (self.n_dims + 1) // 2

    def tasks(self, n_centres: int) -> list[slice]:
        """Cut some centres into pieces of work that are short enough to interrupt."""
        return slices(n_centres, _TASK_PRODUCTS // (len(self.y) * (self.n_terms + 3) ** 2))

    def _by_task(self, function: Callable[[slice], None], n_centres: int, job: Job) -> None:
        job.map_with_progress(function, self.tasks(n_centres))

    def squared_radii(self, centres: np.ndarray, job: Job) -> np.ndarray:
        """Return the squared distance from each centre within which the share `span` of the observations lies."""
        total, radii = self.counts.sum(), np.empty(len(centres))
        rank = float(min(max(np.floor(self.span * total + _RANK_ROUNDING), 1), total))
        self._by_task(
            lambda rows: find_squared_radii(self.points, self.counts, centres[rows], rank, radii[rows]),
            len(centres),
            job,
        )
        return radii * max(self.span, 1)

    def _grams(
        self, centres: np.ndarray, radii: np.ndarray, weights: np.ndarray, squares_kernel: bool, job: Job
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return X'KWX and X'KWy for each centre, or the same with the squares of K."""
        sums = np.zeros((len(centres), self.n_terms, self.n_terms + 1))

        def add(rows: slice) -> None:
            local_loops.add_grams(self.points, self.y, weights, centres[rows], radii[rows], squares_kernel, sums[rows])

        self._by_task(add, len(centres), job)
        upper = sums[..., :-1]
        return np.where(np.tri(self.n_terms, dtype=bool), upper.swapaxes(1, 2), upper), sums[..., -1:]

    def fit(self, centres: np.ndarray, radii: np.ndarray, weights: np.ndarray, job: Job) -> LocalFits:
        grams, products = self._grams(centres, radii, weights, False, job)
        is_polynomial = np.ones(self.n_terms, bool)
        is_polynomial[1 + self.n_dims : self.n_leading] = False
        if self.degree == 0:
            grams[:, 1 : 1 + self.n_dims] = grams[:, :, 1 : 1 + self.n_dims] = 0
            is_polynomial[1:] = False
        inverses = _inverses_without_aliased(grams)
        is_singular = (inverses.diagonal(0, 1, 2)[:, is_polynomial] == 0).any(axis=1)
        leading = np.ascontiguousarray(inverses[:, : self.n_leading])
        return LocalFits((leading @ products)[..., 0], leading, is_singular)

    def variances(
        self, centres: np.ndarray, radii: np.ndarray, contrasts: np.ndarray, score_variances: np.ndarray, job: Job
    ) -> np.ndarray:
        """Return the variance of ``contrast . X'KWy`` for each centre. `score_variances` are those of Wy."""
        grams, _ = self._grams(centres, radii, score_variances, True, job)
        return np.einsum("ci,cij,cj->c", contrasts, grams, contrasts)

    def covariance(
        self, centres: np.ndarray, radii: np.ndarray, inverses: np.ndarray, score_variances: np.ndarray, job: Job
    ) -> np.ndarray:
        """Return the covariance of all the centres' leading coefficients, centre by centre."""
        size = len(centres) * self.n_leading
        covariance = np.zeros((size, size))
        for rows in slices(len(self.y), _BLOCK_VALUES // (len(centres) * self.n_terms)):
            job.report()
            terms = np.empty((len(centres), self.n_terms, rows.stop - rows.start))
            local_loops.fill_kernel_terms(self.points, rows.start, centres, radii, terms)
            influences = (inverses @ terms).reshape(size, -1)
            influences *= np.sqrt(score_variances[rows])
            covariance += influences @ influences.T
        return covariance


def _inverses_without_aliased(grams: np.ndarray) -> np.ndarray:
    """Invert Gram matrices in place by the sweep operator. A term that earlier ones explain gets zeros, as in lm.

    R's loess takes a pseudo-inverse there, which shrinks the fit towards 0 and so depends on the response's origin.
    """
    smallest_pivots = _ALIASING_TOLERANCE * grams.diagonal(0, 1, 2)
    for term in range(grams.shape[1]):
        pivots, row = grams[:, term, term, None], grams[:, term].copy()
        reciprocals = 1 / np.where(pivots > smallest_pivots[:, term, None], pivots, np.inf)
        multiples = row * reciprocals
        grams -= multiples[:, :, None] * row[:, None, :]
        multiples[:, term] = -reciprocals[:, 0]
        grams[:, term] = grams[:, :, term] = multiples
    return np.negative(grams, out=grams)
