"""A GAM's smoothing penalties, the range of their parameters, and the penalised fit of a working model.

Everything is in the fitted coordinates beta. For each equation (linear predictor) in turn, these are the coefficients
of the orthonormalised parametric columns, and then each curve's in its Demmler-Reinsch basis (Demmler and Reinsch
1975). A curve is a smooth, or one level of a smooth with `by`. In that basis each penalty S_k is diagonal, and holds
the roughness of each basis function. Functions of no roughness, most often one straight line, are the penalty's null
space.

The whole penalty is S = sum_k exp(rho_k) S_k, and all equations share it. A working model is a quadratic approximation
to half the deviance, with the information I. Its penalised Hessian is H = I + S, and V = H^-1 is the covariance of beta
for a scale of 1. If the functions were orthogonal, the j-th would be shrunk by the factor I_jj / (I_jj + S_jj). So it
is halved at rho = log(I_jj / roughness_j), and those halving points tell where each rho matters.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import scipy
from scipy import linalg

from islay.errors import DataError
from islay.gam.covariance import Absorption, Covariance, blocks_times
from islay.gam.fit import reml_loops
from islay.gam.smooths.basis import Reparameterisation, SmoothCurve
from islay.glm.irls import WorkingModel, is_positive_definite
from islay.linalg import triangular

# Distances in rho.
# The search starts so far below a halving point. Of several minima, it finds the best more often from the rough side.
_START_MARGIN = 2
_FIRST_STEP_MARGIN = 3  # the first choice of rho may be at most so far above its start
_BOUND_MARGIN = 18  # past the outermost halving points, where a penalty does nothing or everything
_ACTIVE_MARGIN = 5  # past a halving point, where a function keeps under 1% or over 99%

# The start is set by the middle halving point, or by this one, counting from 0 at the highest, if that comes first.
_MAX_STARTING_FUNCTION = 4

# Thresholds on information.
_MIN_FUNCTION_INFORMATION = 1e-6  # a floor, relative to the most that any function under the same penalty has
_WEAK_INFORMATION = 1e-4  # relative to that of the constant fit, which is the null model
_NO_INFORMATION = 1e-9  # on what the unpenalised columns leave unexplained, relative to the whole
_RANK_TOLERANCE = 1e-14  # relative to the largest eigenvalue
# Floors that keep logarithms and quotients finite.
_MIN_INFORMATION, _MIN_EIGENVALUE, _MIN_DIAGONAL = 1e-100, 1e-200, 1e-300

# Solving for a given df. The first two are values of rho, relative to the log of the largest eigenvalue.
_DF_BRACKET = -32.0, 25.0
_MIN_RESOLVED_RHO = -18.0  # below this, the eigenvalues that matter have too few digits
_MAX_DF_SHORTFALL = 0.05  # a df that is missed by more than this is one that the rows cannot give
_CLOSE_DF = 1e-3  # near enough; a df equal to the rank of the information is only ever approached as rho falls
_RHO_TOLERANCE = 1e-13


def penalty_diagonals(curves: Sequence[SmoothCurve], select: bool) -> tuple[np.ndarray, list[int]]:
    """Return each S_k as a row over the curves' coefficients in one equation, and the index of each one's curve.

    A tensor product has a penalty for each margin. `select` adds one on each null space (Marra and Wood 2011).
    """
    n_coefficients = curves[-1].span.stop if curves else 0
    diagonals, curve_indices = [], []
    for index, curve in enumerate(curves):
        penalties = list(curve.basis.roughness)
        if select and curve.smooth.df is None:
            penalties.append(~curve.basis.roughness.any(axis=0))
        for roughness in filter(np.any, penalties):
            diagonals.append(np.zeros(n_coefficients))
            diagonals[-1][curve.span] = roughness
            curve_indices.append(index)
    return np.array(diagonals).reshape(len(diagonals), n_coefficients), curve_indices


class PenalisedFit(NamedTuple):
    """The minimum of a working model plus beta' S beta / 2, which is where one step of penalised IRLS leads."""

    rho: np.ndarray
    penalty: np.ndarray  # the diagonal of S
    beta: np.ndarray
    covariance: Covariance  # V
    loss: float  # as the working model predicts it
    penalised_loss: float
    decrement: float  # Newton's, which is twice the gain of the step from the working model's own beta
    half_log_det_ratio: float  # (log det H - log det S) / 2, where only the non-zeros of S count

    @property
    def edf(self) -> float:
        """The effective degrees of freedom, trace(V I), which is the number of coefficients less trace(V S)."""
        return len(self.beta) - (self.penalty * self.covariance.variances).sum()


@dataclass(frozen=True, eq=False)
class Penalties:
    """Every field has one entry for each penalty. A rho is free, unless the user gave its curve a df."""

    diagonals: np.ndarray  # (n_penalties, len(beta)): each S_k
    curves: list[SmoothCurve]
    start: np.ndarray  # where the search for rho begins
    low: np.ndarray  # the bounds of rho
    high: np.ndarray
    active: np.ndarray  # (2, n_penalties): the narrower range in which rho changes the fit much

    @classmethod
    def of(
        cls, all_curves: list[SmoothCurve], first_smooth: int, n_equations: int, select: bool, null_model: WorkingModel
    ) -> "Penalties":
        """Place each rho's start and bounds by the halving points under the constant fit's information."""
        roughness, curve_indices = penalty_diagonals(all_curves, select)
        n_penalties, curves = len(roughness), [all_curves[index] for index in curve_indices]
        diagonals = np.hstack([np.zeros((n_penalties, first_smooth)), roughness] * n_equations)

        diagonal = null_model.information.diagonal()
        if null_model.absorbed is not None:
            diagonal = np.append(diagonal, null_model.absorbed.diagonal)
        mean_diagonal = diagonal.reshape(n_equations, -1).sum(axis=0)[first_smooth:] / n_equations
        function_information = np.where(roughness > 0, mean_diagonal, 0)
        # A function that no row touches would have no halving point, so it is given a little information.
        floor = _MIN_FUNCTION_INFORMATION * function_information.max(axis=1, keepdims=True, initial=0)
        function_information = np.maximum(function_information, np.maximum(floor, _MIN_INFORMATION))
        # Each row descends from its smoothest function, and ends in -inf for those that it does not penalise.
        halving_points = -np.sort(np.log(np.where(roughness > 0, roughness, np.inf) / function_information))
        n_penalised = np.count_nonzero(roughness, axis=1)
        positions = [np.minimum(n_penalised // 2, _MAX_STARTING_FUNCTION), n_penalised - 1, 0 * n_penalised]
        middle, lowest, highest = halving_points[np.arange(n_penalties), positions]
        lowest = lowest - [curve.smooth.log_collinearity for curve in curves]

        limits = np.array([middle - _START_MARGIN, lowest - _BOUND_MARGIN, highest + _BOUND_MARGIN])
        # A level of `by` may have too few rows to bend its curve, and a random effect's factor may be a fixed term too.
        # The rho is then pinned at the upper bound.
        if any(curve.smooth.levels or curve.smooth.is_random for curve in curves):
            limits = np.where(_lack_information(diagonals, null_model, diagonal), limits[2], limits)
        start, low, high = limits
        return cls(diagonals, curves, start, low, high, np.array([lowest - _ACTIVE_MARGIN, highest + _ACTIVE_MARGIN]))

    def subset(self, indices: np.ndarray, coefficients: np.ndarray) -> "Penalties":
        """Return the penalties at `indices`, over some of the coefficients."""
        return Penalties(
            self.diagonals[np.ix_(indices, coefficients)],
            [self.curves[index] for index in indices],
            self.start[indices],
            self.low[indices],
            self.high[indices],
            self.active[:, indices],
        )

    @cached_property
    def is_free(self) -> np.ndarray:
        return np.array([curve.smooth.df is None for curve in self.curves], bool)

    @property
    def cautious_high(self) -> np.ndarray:
        """An upper bound for the first choice of rho. REML is flat where a curve is a line, so it might stay there."""
        return np.where(self.is_free, np.maximum(self.start + _FIRST_STEP_MARGIN, self.low), np.inf)

    @cached_property
    def _unpenalised_block(self) -> tuple[np.ndarray, ...]:
        unpenalised = np.flatnonzero(self.diagonals.sum(axis=0) == 0)
        return np.ix_(unpenalised, unpenalised)

    def has_weak_direction(self, model: WorkingModel, null_model: WorkingModel) -> bool:
        """Whether the information in some unpenalised direction has all but vanished, as it does under separation."""
        block = self._unpenalised_block
        excess = model.information[block] - _WEAK_INFORMATION * null_model.information[block]
        return excess.size > 0 and not is_positive_definite(excess)

    def solve(self, model: WorkingModel, rho: np.ndarray) -> PenalisedFit:
        """Return the minimum of the working model plus the penalty for `rho`."""
        if model.absorbed is None:
            return _solve_dense(model, rho, self.diagonals)
        n_dense = len(model.information)
        penalty = np.exp(rho) @ self.diagonals
        reduced, absorption = without_absorbed(model, penalty)
        dense = _solve_dense(reduced, rho, np.ascontiguousarray(self.diagonals[:, :n_dense]))
        penalised_score = (model.score - penalty * model.beta)[n_dense:]
        alone = blocks_times(absorption.conditional_covariance, penalised_score)
        dense_step = dense.beta - reduced.beta
        step = np.append(dense_step, alone - absorption.regression @ dense_step)
        beta, factor = model.beta + step, dense.covariance.factor
        covariance = Covariance(np.vstack([factor, absorption.regression @ -factor]), absorption.conditional_covariance)
        loss = max(model.loss - step @ model.score + squared_length(model, step) / 2, 0.0)
        return PenalisedFit(
            rho,
            penalty,
            beta,
            covariance,
            loss,
            loss + penalty @ (beta * beta) / 2,
            dense.decrement + alone @ penalised_score,
            dense.half_log_det_ratio + absorption.half_log_det_ratio,
        )

    def with_fixed_df(
        self, rho: np.ndarray, model: WorkingModel, basis: Reparameterisation, is_strict: bool = False
    ) -> np.ndarray:
        """Return rho with each fixed entry set so that its curve has the df that was asked for.

        As in R's package gam, the df is the trace of the curve's own smoother, less its constant; other terms do not
        count. The constant and the curve's null space are fitted without a penalty, so they are projected out of the
        information on its penalised functions. With `is_strict`, a df that the rows cannot give is an error.
        """
        rho, information = rho.copy(), model.information
        equation_starts = np.arange(0, len(information), basis.size)[:, None]
        n_intercepts = 1 - basis.parametric_columns.start
        for index in np.flatnonzero(~self.is_free).tolist():
            curve, diagonal = self.curves[index], self.diagonals[index]
            # With `by`, a level's own intercept is somewhere among the parametric columns, so all of those are used.
            constants = equation_starts + np.arange(basis.first_smooth if curve.smooth.levels else n_intercepts)
            coefficients = (equation_starts + basis.first_smooth + np.arange(curve.span.start, curve.span.stop)).ravel()
            is_penalised = diagonal[coefficients] > 0
            penalised, null_space = coefficients[is_penalised], coefficients[~is_penalised]
            unpenalised = np.append(constants.ravel(), null_space)

            cross = information[np.ix_(unpenalised, penalised)]
            explained = cross.T @ np.linalg.lstsq(information[np.ix_(unpenalised, unpenalised)], cross)[0]
            remaining = information[np.ix_(penalised, penalised)] - explained
            wanted_trace = (curve.smooth.df or 0) * len(equation_starts) - len(null_space)
            rho[index], shortfall = _rho_for_trace(remaining, diagonal[penalised], wanted_trace)
            if is_strict and curve.smooth.is_skewed:  # rounding in `remaining` may then pass for information
                rank = _rank(information, np.append(unpenalised, penalised)) - _rank(information, unpenalised)
                shortfall = max(shortfall, wanted_trace - rank)
            if is_strict and shortfall > _MAX_DF_SHORTFALL:
                raise DataError(
                    f"{curve.label} has too few different values for a df of {curve.smooth.df:g}. Lower it."
                )
        return rho


def _solve_dense(model: WorkingModel, rho: np.ndarray, diagonals: np.ndarray) -> PenalisedFit:
    def penalty_and_hessian() -> tuple[np.ndarray, np.ndarray]:
        penalty, hessian = np.zeros(len(model.beta)), model.information.copy()
        reml_loops.add_penalties(rho, diagonals, penalty, hessian)
        return penalty, hessian.T  # the same matrix in Fortran's order, which LAPACK factors in place

    penalty, hessian = penalty_and_hessian()
    r_factor, failed = linalg.lapack.dpotrf(hessian, overwrite_a=True)
    if failed:  # H is singular to rounding, so it is scaled to a unit diagonal and given a small ridge
        _, hessian = penalty_and_hessian()
        norms = np.sqrt(np.maximum(hessian.diagonal(), _MIN_DIAGONAL))
        r_factor = triangular.ridged_cholesky(hessian / norms / norms[:, None], 1.0) * norms
    factor, beta = triangular.inverse(r_factor), np.empty(len(model.beta))
    loss_decrease, penalty_value, decrement, half_log_det_ratio = reml_loops.penalised_step(
        factor.T, model.beta, model.score, model.information, penalty, beta
    )
    loss = max(model.loss - loss_decrease, 0.0)
    return PenalisedFit(
        rho, penalty, beta, Covariance(factor), loss, loss + penalty_value, decrement, half_log_det_ratio
    )


def without_absorbed(model: WorkingModel, penalty: np.ndarray) -> tuple[WorkingModel, Absorption]:
    """Return the working model of the dense coefficients, in which the absorbed effects are at their best given them.

    `penalty` is the diagonal of S. The model's loss is left as it was.
    """
    n_dense = len(model.information)
    absorption = model.absorbed.absorption(penalty[n_dense:])
    G, g = absorption.regression, model.log_det_gradient
    score = model.score[:n_dense] - (model.score - penalty * model.beta)[n_dense:] @ G
    information = model.information - model.absorbed.cross.T @ G
    return WorkingModel(model.beta[:n_dense], model.loss, score, information, g[:n_dense] - g[n_dense:] @ G), absorption


def squared_length(model: WorkingModel, step: np.ndarray) -> float:
    """Return step' I step, for the working model's information I."""
    dense, absorbed = step[: len(model.information)], step[len(model.information) :]
    length = dense @ model.information @ dense
    if model.absorbed is not None:
        length += absorbed @ (model.absorbed.cross @ (2 * dense) + blocks_times(model.absorbed.blocks, absorbed))
    return length


def _lack_information(diagonals: np.ndarray, model: WorkingModel, information_diagonal: np.ndarray) -> np.ndarray:
    """Return for each penalty whether the unpenalised columns explain its functions, as in a level of two rows."""
    unpenalised = np.flatnonzero(~diagonals.any(axis=0))
    cross = model.information[unpenalised]
    if model.absorbed is not None:
        cross = np.hstack([cross, model.absorbed.cross[:, unpenalised].T])
    explained = np.einsum("ij,ij->j", cross, np.linalg.lstsq(cross[:, unpenalised], cross)[0])
    is_penalised = diagonals > 0
    return is_penalised @ (information_diagonal - explained) <= _NO_INFORMATION * (is_penalised @ information_diagonal)


def _rank(information: np.ndarray, indices: np.ndarray) -> int:
    return int(np.linalg.matrix_rank(information[np.ix_(indices, indices)], rtol=_RANK_TOLERANCE, hermitian=True))


def _rho_for_trace(information: np.ndarray, roughness: np.ndarray, wanted: float) -> tuple[float, float]:
    """Return the rho at which the smoother's trace is as wanted, and by how much it misses if it never is.

    The trace is the sum of s / (s + exp(rho)), over the eigenvalues s of the information relative to the roughness.
    """
    scales = np.sqrt(roughness)
    eigenvalues = np.linalg.eigvalsh(information / scales / scales[:, None])
    largest = max(eigenvalues.max(), _MIN_EIGENVALUE)
    s = np.maximum(eigenvalues / largest, 0)
    rho, shortfall = _zero_of(lambda rho: float((s / (s + np.exp(rho))).sum() - wanted), *_DF_BRACKET)
    if rho > _MIN_RESOLVED_RHO:
        return rho + np.log(largest), shortfall

    def excess(rho: float) -> float:
        """Return the trace less `wanted`, by Cholesky's method, which keeps its digits however the roughness varies."""
        penalty = np.exp(rho) * roughness
        r_factor, failed = linalg.lapack.dpotrf(information + np.diag(penalty))
        if failed:  # the penalty is lost in the rounding of the information, so it counts as none
            return len(penalty) + 1 - wanted
        return float(len(penalty) - penalty @ np.square(triangular.inverse(r_factor)).sum(axis=1) - wanted)

    # The bracket is sought from above, since rounding spoils the trace under the smallest penalties.
    low = high = np.log(largest) + _MIN_RESOLVED_RHO + 1
    sizes = np.maximum(information.diagonal(), max(_RANK_TOLERANCE * information.max(), _MIN_EIGENVALUE))
    lowest = np.log(sizes / roughness).min() - _BOUND_MARGIN
    while low > lowest and excess(low) < -_CLOSE_DF:
        low, high = low - _ACTIVE_MARGIN, low
    rho, shortfall = _zero_of(excess, low, high)
    return rho, abs(shortfall)


def _zero_of(excess: Callable[[float], float], low: float, high: float) -> tuple[float, float]:
    """Return where a falling function is 0, or else the nearer end, and how far below 0 the function is there."""
    if excess(low) <= 0:
        rho = low
    elif excess(high) >= 0:
        rho = high
    else:
        rho = scipy.optimize.brentq(excess, low, high, xtol=_RHO_TOLERANCE)
    return rho, -excess(rho)
