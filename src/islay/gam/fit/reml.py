"""Choosing the smoothing parameters for one working model by REML, with Newton's method in rho (Wood 2011).

A working model is a quadratic approximation to half the deviance about some coefficients b0, so nothing here reads the
rows. Its Hessian is the information. The coefficients beta are in a basis that makes the penalty
S = sum_k exp(rho_k) S_k diagonal. For a given rho, let b minimise the working model plus beta' S beta / 2, let F be
that minimum, and let H be the information plus S. In the code, b0 is `model.beta` and b is `fit.beta`.

Minus the Laplace approximation to the restricted log likelihood is then, but for a constant,

    tau F + (log det H - log det S) / 2 + g . (b - b0) / 2 + M log(tau) / 2 - N l(tau).

Only the non-zeros of S count in its determinant. The IRLS weights in H belong to b0 and not to b, and the third term
corrects for that to first order: g is the gradient of log det H in beta, and is 0 under least squares. With it, the
criterion has the exact gradient in rho wherever b = b0.

The precision tau is 1 / scale. If the family fixes it, it is 1 and the last two terms drop out. Otherwise it is
profiled out. M is the number of unpenalised coefficients, N the rows' total weight, and l the part of a row's saturated
log likelihood that depends on tau, which is log(tau / 2 pi) / 2 for a Gaussian.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from islay.gam.fit import reml_loops, scan
from islay.gam.fit.penalties import PenalisedFit, Penalties
from islay.glm.families import Family
from islay.glm.irls import WorkingModel
from islay.runtime.job import Job

_MAX_STEPS, _MAX_HALVINGS = 200, 30
_TOLERANCE = 1e-7  # on the Newton decrement in rho, which is twice the decrease that a step is predicted to give
# A step with a smaller decrement than this may be lost in the criterion's rounding, so it need not show a decrease.
_TINY_GAIN, _TINY_RELATIVE_GAIN = 1e-4, 1e-13
_MAX_PRECISION_STEPS, _PRECISION_TOLERANCE = 50, 1e-11
_MIN_HALF_DF = 1e-10  # keeps the precision positive


class SaturatedLikelihood(NamedTuple):
    """N l(tau) = constant + shape * log(tau) - rate * tau, near some tau, where the true one takes a pass to find."""

    constant: float
    shape: float
    rate: float


class RemlScore(NamedTuple):
    """The criterion at one rho, which mgcv calls the REML score, with the fit and the precision tau there."""

    fit: PenalisedFit
    criterion: float
    precision: float


class RemlMinimum(NamedTuple):
    """Where a search in rho ended. `hessian` is the criterion's in rho, from before the last step."""

    best: RemlScore
    hessian: np.ndarray
    converged: bool

    def improves_on(self, other: "RemlMinimum") -> bool:
        """Whether this search converged to a minimum that is lower by enough to count as a different one."""
        return self.converged and self.best.criterion < other.best.criterion - scan.DISTINCT


class RemlDerivatives(NamedTuple):
    """The criterion's derivatives in rho.

    `remaining_df` holds the degrees of freedom that each penalty has not yet shrunk away. Where that is nearly 0 the
    criterion levels off as rho rises and Newton's steps would crawl, so longer ones are taken.
    """

    gradient: np.ndarray
    hessian: np.ndarray
    remaining_df: np.ndarray


Restart = Callable[[WorkingModel, np.ndarray], tuple[WorkingModel, RemlMinimum]]
"""From a working model and a starting rho to a local minimum, and the working model that belongs to it."""


@dataclass(frozen=True, eq=False)
class RemlCriterion:
    """The criterion above, and the searches for its minimum in rho."""

    penalties: Penalties
    family: Family
    total_weight: float  # N
    n_unpenalised: int  # M
    rounding_loss: float  # added to F, so that an exact fit has a finite precision
    job: Job  # receives reports of progress
    saturated: SaturatedLikelihood | None = None  # replaces the family's N l(tau)

    def _loss_of(self, fit: PenalisedFit) -> float:
        """Return all that the criterion multiplies by tau."""
        return fit.penalised_loss + self.rounding_loss + (0.0 if self.saturated is None else self.saturated.rate)

    def _in_scale(self, precision: float) -> tuple[float, float]:
        """Return N l(tau) and its derivative in log(tau), without any term in proportion to tau."""
        if self.saturated is not None:
            return self.saturated.constant + self.saturated.shape * math.log(precision), self.saturated.shape
        value, derivative = self.family.log_likelihood_in_scale(precision)
        return self.total_weight * value, self.total_weight * derivative

    def log_likelihood(self, loss: float, precision: float) -> float:
        """Return the log likelihood at half a deviance of `loss`, without the family's term in the response alone."""
        return self._in_scale(precision)[0] - precision * (
            loss + (0.0 if self.saturated is None else self.saturated.rate)
        )

    def evaluate(self, model: WorkingModel, rho: np.ndarray) -> RemlScore:
        fit = self.penalties.solve(model, rho)
        loss = self._loss_of(fit)
        precision, other_terms = 1.0, 0.0
        if self.family.has_scale:
            precision = self._best_precision(loss)
            other_terms = self.n_unpenalised * math.log(precision) / 2 - self._in_scale(precision)[0]
        other_terms += fit.half_log_det_ratio + model.log_det_gradient @ (fit.beta - model.beta) / 2
        return RemlScore(fit, precision * loss + other_terms, precision)

    def _best_precision(self, penalised_loss: float) -> float:
        """Solve tau F + M / 2 = N dl / d log(tau) by iteration. That derivative is a half, or changes only slowly."""
        derivative = self.total_weight / 2
        for _ in range(_MAX_PRECISION_STEPS):
            precision = max(derivative - self.n_unpenalised / 2, _MIN_HALF_DF) / penalised_loss
            previous, derivative = derivative, self._in_scale(precision)[1]
            if abs(derivative - previous) < _PRECISION_TOLERANCE * self.total_weight:
                break
        return precision

    def derivatives(self, model: WorkingModel, score: RemlScore) -> RemlDerivatives:
        fit = score.fit
        # Profiling out the scale adds a term to the Hessian, which has this factor.
        profiling = 1 / self._loss_of(fit) if self.family.has_scale else 0.0
        scaled = np.exp(fit.rho)[:, None] * self.penalties.diagonals
        traces, paired_traces = fit.covariance.traces(scaled)
        result = RemlDerivatives(np.zeros(len(scaled)), paired_traces / -2, -traces)
        reml_loops.derivatives(
            scaled,
            fit.penalty,
            fit.beta,
            model.log_det_gradient,
            fit.covariance @ np.concatenate([scaled * fit.beta, model.log_det_gradient[None]]).T,
            score.precision,
            profiling,
            *result,
        )
        return result

    def descend(
        self, model: WorkingModel, score: RemlScore, max_rho: np.ndarray, tolerance: float = _TOLERANCE
    ) -> RemlMinimum:
        """Go from `score` to a local minimum, and stop after a step whose Newton decrement is under `tolerance`.

        Only the free entries of rho move, which are those of smooths for which the user gave no df. They stay between
        `penalties.low` and `max_rho`, and one that starts outside goes no further out.
        """
        penalties, n_penalties = self.penalties, len(score.fit.rho)
        if not penalties.is_free.any():
            return RemlMinimum(score, np.zeros((n_penalties, n_penalties)), True)
        for _ in range(_MAX_STEPS):
            self.job.report()
            rho, step = score.fit.rho, np.zeros(n_penalties)
            gradient, hessian, remaining_df = self.derivatives(model, score)
            # Entries that are fixed, or pressed against a bound, are taken out of the gradient and the Hessian.
            free_hessian = hessian.copy()
            reml_loops.freeze(rho, penalties.low, max_rho, penalties.is_free, gradient, free_hessian)
            eigenvalues, eigenvectors, _ = lapack.dsyev(free_hessian)
            decrement = reml_loops.newton_step(eigenvalues, eigenvectors, gradient, free_hessian, remaining_df, step)

            tiny_decrement = _TINY_GAIN + _TINY_RELATIVE_GAIN * abs(score.criterion)
            acceptable = score.criterion + (tiny_decrement if decrement < tiny_decrement else 0.0)
            low, high = np.minimum(penalties.low, rho), np.maximum(max_rho, rho)
            for n_halvings in range(_MAX_HALVINGS):
                trial = self.evaluate(model, np.minimum(np.maximum(rho + step / 2**n_halvings, low), high))
                if trial.criterion < acceptable:
                    break
            else:
                return RemlMinimum(score, hessian, True)  # the criterion is flat to its rounding
            score = trial
            if decrement < tolerance:
                return RemlMinimum(score, hessian, True)
        return RemlMinimum(score, hessian, False)

    def minimise_exact(self, model: WorkingModel, rho: np.ndarray) -> RemlMinimum:
        """Return the lowest minimum that is found, for a working model that holds everywhere, as in least squares."""

        def restart(_: WorkingModel, rho: np.ndarray) -> tuple[WorkingModel, RemlMinimum]:
            return model, self.descend(model, self.evaluate(model, rho), self.penalties.high)

        return self.lowest_minimum(*restart(model, rho), restart)[1]

    def lowest_minimum(
        self, model: WorkingModel, minimum: RemlMinimum, restart: Restart
    ) -> tuple[WorkingModel, RemlMinimum]:
        """Restart from other local minima, and keep the lowest.

        Only the smooths of skewed covariates are searched, one at a time, since it is their very uneven knots that give
        the criterion several minima. `improve` is called with the positions in rho of one such smooth's parameters.
        """

        def improve(indices: np.ndarray) -> bool:
            nonlocal model, minimum
            for rho in self._other_minima(model, minimum.best.fit, indices):
                trial_model, trial = restart(model, rho)
                if trial.improves_on(minimum):
                    model, minimum = trial_model, trial
                    return True
            return False

        scan.cycle_over_skewed_curves(self.penalties, improve)
        return model, minimum

    def _other_minima(self, model: WorkingModel, fit: PenalisedFit, indices: np.ndarray) -> list[np.ndarray]:
        """Return values of rho that differ from the fit's at `indices` and are worth a restart, with the best first.

        They are found on a grid and then refined, in a small model from which the other terms are profiled out. A
        minimum that is slightly worse than the fit's is kept too, since it may win once the rest of the fit follows it.
        """
        self.job.report()
        penalties, model = scan.profile_out_other_terms(self.penalties, model, fit, indices)
        reml = replace(self, penalties=penalties)

        def refined(rho: np.ndarray) -> RemlScore:
            return reml.descend(model, reml.evaluate(model, rho), penalties.high, scan.DISTINCT / 10).best

        current = reml.evaluate(model, fit.rho[indices])
        starts = scan.grid_minima(
            lambda rho: reml.evaluate(model, rho).criterion, penalties, current.fit.rho, np.arange(len(indices))
        )
        known_criteria, found = [current.criterion], []
        for minimum in sorted(map(refined, starts), key=lambda score: score.criterion):
            is_new = all(abs(minimum.criterion - known) > scan.DISTINCT for known in known_criteria)
            if is_new and minimum.criterion < current.criterion + scan.NEAR_MISS:
                known_criteria.append(minimum.criterion)
                found.append(fit.rho.copy())
                found[-1][indices] = minimum.fit.rho
        return found
