"""Fitting a loess surface, by least squares or by Cleveland's robust iterations."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from islay.errors import DataError
from islay.linalg.triangular import overflow_error
from islay.loess.local import LocalRegression
from islay.loess.statistics import Statistics, approximate_deltas, median, pseudovalues, robustness_weights
from islay.loess.surface import DirectFits, Surface, VertexFits, direct_fits
from islay.loess.tree import CellTree, grow_tree
from islay.records import Floats, require
from islay.runtime.job import Job

_LEAF_SHARE = 0.2  # of a neighbourhood's rows, which R calls `cell`
_N_ROBUST_REFITS = 3
_MAX_RSS_RATIO = 1.1  # to the total sum of squares, which a sound surface may exceed by a little
_MAX_DISTANCES = 10**10  # local fits times rows
# A neighbourhood in which every row is an outlier still needs a fit, so no robustness weight is quite 0.
_MIN_ROBUSTNESS_WEIGHT = 1e-100


class Settings(NamedTuple):
    span: float
    degree: int
    is_robust: bool
    interpolates: bool
    needs_sandwich: bool


@dataclass(frozen=True)
class Smoother:
    """A surface and what its inference needs. The arrays follow the surface's rows."""

    surface: Surface
    offset: float  # which was subtracted from the response
    weights: Floats  # without the robustness weights
    score_variances: Floats  # of each weight times its response, in units of sigma squared
    statistics: Statistics

    def check(self) -> None:
        self.surface.check()
        require(self.weights.shape == self.score_variances.shape == self.surface.weights.shape, "list of weights")
        require((self.weights > 0).all() and (self.score_variances >= 0).all(), "list of weights")

    def values(self, queries: np.ndarray, job: Job) -> np.ndarray:
        return self.surface.values(queries, job) + self.offset

    def standard_errors(self, queries: np.ndarray, job: Job) -> np.ndarray:
        """As in R, a direct robust fit takes its robustness weights as fixed, and an interpolated one ignores them."""
        weights = self.surface.weights if self.surface.vertex_fits is None else self.weights
        score_variances = self.score_variances * np.square(weights / self.weights)
        return self.statistics.sigma * np.sqrt(self.surface.variances(queries, weights, score_variances, job))


class _Pass(NamedTuple):
    """One fit of the surface, with its values at the rows."""

    surface: Surface
    fitted: np.ndarray
    leverages: np.ndarray | None  # for a weight of 1
    n_singular: int


def fit_loess(
    points: np.ndarray,
    n_dims: int,
    y: np.ndarray,
    weights: np.ndarray,
    counts: np.ndarray,
    settings: Settings,
    job: Job,
) -> tuple[Smoother, np.ndarray]:
    """Return the fit, and the indices of the rows in the order in which it keeps them.

    `counts` say how many observations each row stands for. They set the neighbourhoods, and `weights` do not.
    """
    total = counts.sum()
    tree, order = grow_tree(points, n_dims, counts, max(np.floor(total * (settings.span * _LEAF_SHARE)), 1))
    _require_few_distances(len(tree.vertices) if settings.interpolates else len(y), len(y), settings)
    offset = median(y, counts)
    y, weights, counts = y[order] - offset, weights[order], counts[order]
    regression = LocalRegression(points.take(order, axis=1), y, counts, n_dims, settings.span, settings.degree)
    share = 1 / (2 + (_N_ROBUST_REFITS + 1) * settings.is_robust)
    vertices = (tree, regression.squared_radii(tree.vertices, job.part(share))) if settings.interpolates else None

    first = last = _fit_once(regression, vertices, weights, job.part(share), finds_leverages=True)
    residuals = y - first.fitted
    with np.errstate(over="ignore"):
        total_squares = weights @ np.square(y - weights @ y / weights.sum())
        overshoots = settings.interpolates and bool(weights @ np.square(residuals) > _MAX_RSS_RATIO * total_squares)
    if settings.is_robust:
        for _ in range(_N_ROBUST_REFITS):
            robustness = robustness_weights(y - last.fitted, counts)
            robust_weights = weights * np.maximum(robustness, _MIN_ROBUSTNESS_WEIGHT)
            last = _fit_once(regression, vertices, robust_weights, job.part(share))
        pseudo = pseudovalues(last.fitted, y - last.fitted, weights / counts, robustness, counts)
        residuals = pseudo - _fit_once(replace(regression, y=pseudo), vertices, weights, job.part(share)).fitted

    assert first.leverages is not None
    trace = float(weights @ first.leverages)
    n_dummies = len(points) - n_dims
    delta1, delta2 = approximate_deltas(trace, total, n_dims, settings.degree, n_dummies)
    with np.errstate(over="ignore", invalid="ignore"):
        rss = float(weights @ np.square(residuals))
    if not np.isfinite(rss):
        raise overflow_error()
    statistics = Statistics(float(total), trace, delta1, delta2, rss, last.n_singular, overshoots)
    score_variances = weights
    if settings.needs_sandwich and rss > 0:  # each squared residual stands for its own variance, as in HC1
        score_variances = np.square(weights * residuals) * (total / rss)
    return Smoother(last.surface, offset, weights, score_variances, statistics), order


def _fit_once(
    regression: LocalRegression,
    vertices: tuple[CellTree, np.ndarray] | None,
    weights: np.ndarray,
    job: Job,
    finds_leverages: bool = False,
) -> _Pass:
    """`vertices` are the tree and its vertices' squared radii, or None for a local fit at every row."""
    points = regression.points
    if vertices is None:
        fitted, leverages, is_singular = direct_fits(regression, points, weights, _at_own_row, job).T
        return _Pass(Surface(regression, weights, None), fitted, leverages, int(is_singular.sum()))
    tree, radii = vertices
    fits = regression.fit(tree.vertices, radii, weights, job.part(0.9))
    vertex_fits = VertexFits(tree, radii, fits.coefficients)
    if finds_leverages:
        fitted, leverages = vertex_fits.values_and_leverages(points, fits.inverses, job.part(0.1))
    else:
        fitted, leverages = vertex_fits.values(points, job.part(0.1)), None
    return _Pass(Surface(regression, weights, vertex_fits), fitted, leverages, int(fits.is_singular.sum()))


def _at_own_row(direct: DirectFits) -> np.ndarray:
    """At its own centre a row has a tricube weight of 1, and its terms are the multipliers."""
    leverages = np.einsum("ij,ij->i", direct.contrasts[:, : direct.multipliers.shape[1]], direct.multipliers)
    return np.column_stack([direct.values, leverages, direct.fits.is_singular])


def _require_few_distances(n_fits: int, n_samples: int, settings: Settings) -> None:
    if n_fits * n_samples > _MAX_DISTANCES:
        remedy = "a larger span" if settings.interpolates else "surface='interpolate'"
        raise DataError(
            f"This needs {n_fits:,} local fits to {n_samples:,} rows, and their product may be at most "
            f"{_MAX_DISTANCES:,}. Use {remedy}, or a sample of the rows."
        )
