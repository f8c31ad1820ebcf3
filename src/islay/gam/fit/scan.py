"""A grid search over smoothing parameters, for the smooths of skewed covariates.

A curve is a smooth, or one level of a smooth with `by`, and is called skewed if its knots are very uneven. Its
coefficients in beta are those of basis functions of increasing roughness, so each penalty is exp(rho) times a diagonal
matrix. As rho falls, the penalty releases those functions one after another. In a skewed curve they are released far
apart in rho. Each one that the response does not need then leaves a local minimum in the criterion, at which Newton's
method stops, although later functions would gain much more.

So after a local search, each skewed curve in turn has its own parameters scanned, with the others held. Only free
parameters are scanned, which are those of curves for which the user gave no df. The criterion is REML's, or n times the
logarithm of a cross-validated error, for n rows.
"""

import math
from collections.abc import Callable, Iterator
from itertools import combinations, groupby

import numpy as np
import scipy
from scipy import linalg

from islay.gam.fit.penalties import PenalisedFit, Penalties, without_absorbed
from islay.glm.irls import WorkingModel
from islay.linalg import triangular

DISTINCT = 1e-3  # minima whose criteria are nearer than this count as one
# A minimum along one curve's parameters that is worse than the current one by less than this may still win, once the
# IRLS weights and the other curves have followed it.
NEAR_MISS = 0.5
_MAX_CYCLES = 5
_GRID_SPACING = 1.5  # in rho, and twice that in a grid of two parameters
_MAX_MINIMA = 4  # from one grid


def _skewed_curves(penalties: Penalties) -> Iterator[np.ndarray]:
    """Yield the indices of the free penalties of each curve whose covariates are skewed."""
    for _, group in groupby(np.flatnonzero(penalties.is_free).tolist(), lambda index: id(penalties.curves[index])):
        indices = list(group)
        if penalties.curves[indices[0]].smooth.is_skewed:
            yield np.array(indices)


def cycle_over_skewed_curves(penalties: Penalties, improve: Callable[[np.ndarray], bool]) -> None:
    """Call `improve` with the indices of each skewed curve's penalties in turn, until a whole cycle returns False."""
    curves, n_failures = list(_skewed_curves(penalties)), 0
    for indices in curves * _MAX_CYCLES:
        n_failures = 0 if improve(indices) else n_failures + 1
        if n_failures == len(curves):
            return


def rougher_start(penalties: Penalties, rho: np.ndarray) -> np.ndarray | None:
    """Return rho with no skewed curve smoother than at the search's start, or None if none is much smoother."""
    rougher = rho.copy()
    for indices in _skewed_curves(penalties):
        rougher[indices] = np.clip(penalties.start, penalties.low, np.maximum(rho, penalties.low))[indices]
    return rougher if (rho - rougher > _GRID_SPACING).any() else None


def profile_out_other_terms(
    penalties: Penalties, model: WorkingModel, fit: PenalisedFit, indices: np.ndarray
) -> tuple[Penalties, WorkingModel]:
    """Return the penalties at `indices`, and a working model of only the coefficients that they penalise.

    A working model is a quadratic in beta that approximates half the deviance, so the other coefficients can be set to
    their best values given these, under the penalties of `fit`. That leaves the Schur complement as the information.
    Along the chosen penalties the small model's REML criterion is the whole model's, but for a constant, and it costs
    much less.
    """
    is_kept = penalties.diagonals[indices].any(axis=0)
    kept, others = np.flatnonzero(is_kept), np.flatnonzero(~is_kept[: len(model.information)])
    if model.absorbed is not None:
        model = without_absorbed(model, fit.penalty)[0]
    information, log_det_gradient = model.information[np.ix_(kept, kept)], model.log_det_gradient[kept]
    if len(others):
        hessian = model.information[np.ix_(others, others)] + np.diag(fit.penalty[others])
        norms = np.sqrt(np.maximum(hessian.diagonal(), np.finfo(float).tiny))[:, None]
        r_factor = triangular.ridged_cholesky(hessian / norms / norms.T, 1.0)
        # REML needs the gradient in beta of the log determinant of the penalised information. That is reduced as the
        # information is, so it goes along as a last column.
        cross = np.column_stack([model.information[np.ix_(others, kept)], model.log_det_gradient[others]]) / norms
        whitened = linalg.solve_triangular(r_factor, cross, trans="T", check_finite=False)
        explained = whitened[:, :-1].T @ whitened
        information, log_det_gradient = information - explained[:, :-1], log_det_gradient - explained[:, -1]
    beta = fit.beta[kept]
    loss = fit.loss + fit.penalty[~is_kept] @ np.square(fit.beta[~is_kept]) / 2
    score = fit.penalty[kept] * beta  # at the fit, the score balances the penalty's gradient
    return penalties.subset(indices, kept), WorkingModel(beta, loss, score, information, log_det_gradient)


def grid_minima(
    criterion: Callable[[np.ndarray], float], penalties: Penalties, rho: np.ndarray, indices: np.ndarray
) -> Iterator[np.ndarray]:
    """Yield the lowest local minima on grids over the entries of rho at `indices`, but not the one at rho itself.

    One parameter gets a grid of one dimension, and several get a grid of two for each pair. A grid spans the range in
    which its parameters change the fit.
    """
    for axes in map(list, combinations(indices.tolist(), min(len(indices), 2))):
        spacing = _GRID_SPACING * len(axes)
        ends = np.clip(penalties.active[:, axes], penalties.low[axes], penalties.high[axes])
        ticks = [np.linspace(low, high, int(np.ceil((high - low) / spacing)) + 1) for low, high in ends.T]
        shape = [len(axis_ticks) for axis_ticks in ticks]
        points = np.tile(rho, (math.prod(shape), 1))
        points[:, axes] = np.stack(np.meshgrid(*ticks, indexing="ij"), axis=-1).reshape(-1, len(axes))
        values = np.array([criterion(point) for point in points])
        is_minimum = values == scipy.ndimage.minimum_filter(values.reshape(shape), 3, mode="nearest").ravel()
        is_elsewhere = np.abs(points[:, axes] - np.clip(rho[axes], *ends)).max(axis=1) > spacing / 2
        minima = np.flatnonzero(is_minimum & is_elsewhere)
        yield from points[minima[np.argsort(values[minima])[:_MAX_MINIMA]]]


def lowest_minimum(
    criterion: Callable[[np.ndarray], float],
    descend: Callable[[np.ndarray], tuple[np.ndarray, float]],
    penalties: Penalties,
    free_rho: np.ndarray,
    value: float,
) -> np.ndarray:
    """Move from a local minimum of a criterion of the free parameters to lower ones, along each skewed curve.

    `value` is the criterion at `free_rho`. `descend` gives the local minimum near a start, and the criterion there.
    """
    free = penalties.subset(np.flatnonzero(penalties.is_free), np.arange(0))  # the grids need no coefficients

    def improve(indices: np.ndarray) -> bool:
        nonlocal free_rho, value
        for start in grid_minima(criterion, free, free_rho, indices):
            trial_rho, trial_value = descend(start)
            if trial_value < value - DISTINCT:
                free_rho, value = trial_rho, trial_value
                return True
        return False

    cycle_over_skewed_curves(free, improve)
    return free_rho
