"""Fitting a GAM that is not least squares: steps of penalised IRLS, with REML choosing the smoothing between them.

beta holds the fitted coefficients, and rho the logarithms of the smoothing parameters, with the penalty S. One pass
over the rows gives a working model: a quadratic approximation about some beta to the loss, which is half the deviance.
H is its information plus S. A `score` here is a REML score: the criterion at one rho, with the penalised fit there.
That fit minimises the working model plus beta' S beta / 2, and its Newton decrement is twice the decrease from the
working model's own beta. The constant fit is the null model. A rho is free, unless the user gave its smooth a df.

Each round minimises the working model's REML criterion over rho, which needs no pass, and then makes a pass at the
penalised fit for that rho. This is performance iteration (Gu 1992), with one addition. The working model carries g, the
gradient of log det H in beta through the IRLS weights. With g its criterion has the exact gradient in rho once beta has
settled, so the rounds end at the optimum of the Laplace approximation, as mgcv's gam does (Wood 2011), in far fewer
passes. g is computed with the H^-1 that was known before the pass, so it lags a step behind.

The search in rho is local, and the uneven knots of a skewed covariate may give the criterion several minima. For such
smooths, the rounds are run again from a rougher (less penalised) fit, and from other minima that a grid of rho shows.

Where a few rows have great leverage the rounds may not settle. Then a nested iteration takes over, which converges
IRLS at every trial rho.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import scipy

from islay.gam.covariance import Covariance
from islay.gam.fit import scan
from islay.gam.fit.objective import GamObjective, add_ridge
from islay.gam.fit.penalties import PenalisedFit, Penalties, squared_length
from islay.gam.fit.reml import RemlCriterion, RemlMinimum, RemlScore
from islay.glm.irls import WorkingModel
from islay.linalg import newton

_MAX_ROUNDS, _MAX_APPROXIMATE_ROUNDS = 30, 8
_N_EARLY_ROUNDS = 2  # in the first so many rounds, g is not computed after a long step, since it would be far off
TOLERANCE, _RELATIVE_TOLERANCE = 1e-6, 1e-10  # in the criterion
_PROGRESS_RATIO = 0.7  # each round is reported to leave this fraction of the work

# These are relative to the constant fit's loss.
_NEAR = 1e-2  # a Newton decrement or squared step under which a working model is good enough to choose rho on
_APPROXIMATE_TOLERANCE = 1e-3  # replaces the tolerance if only starting values are wanted
_LOSS_ROUNDING = 1e-11  # a step may raise the penalised loss by so much and still be accepted
_EXACT_DECREMENT = 1e-16  # the Newton decrement at which IRLS has fully converged

# With few rows, the IRLS weights can move so far between a smooth fit and a rough one that the working model of the
# first shows no minimum at the second.
_MAX_ROWS_FOR_A_SECOND_START = 10_000

_MAX_NESTED_SEARCHES = 20
_NESTED_OPTIONS = {"ftol": 1e-12, "gtol": 1e-5, "maxfun": 300}
_FIXED_RHO_TOLERANCE = 1e-3  # a rho that is not free has settled once it moves by less than this
_STOPPING_CRITERION = -1e100  # given to L-BFGS in place of the criterion, to stop it under complete separation


class SmoothingResult(NamedTuple):
    """The coefficients and rho are in `minimum.best.fit`, which is the penalised fit of `model`."""

    objective: GamObjective  # with any ridge that separation called for
    model: WorkingModel
    minimum: RemlMinimum
    converged: bool


class _Round(NamedTuple):
    """What a round starts from: a working model, and its criterion at the current rho.

    `lag` is the squared length of the step that led here, in the metric of the information and relative to the constant
    fit's loss. It stands for the squared relative error of g. It is None if g was not computed.
    """

    model: WorkingModel
    score: RemlScore
    lag: float | None


@dataclass(frozen=True, eq=False)
class RemlIteration:
    """The settings of one fit.

    `null_model` is the working model of the constant fit. Under complete separation the loss falls for ever, so the fit
    stops once it is below `stopping_loss`. `separation_ridge` is called once, if the information in some unpenalised
    direction all but vanishes. It returns a small ridge on the separated directions, or None if there are none.

    With `is_approximate`, only starting values are wanted: the rounds are few, the tolerance is wide, and g is 0. With
    `is_warm`, the starting rho comes from a fit much like this one.
    """

    reml: RemlCriterion
    null_model: WorkingModel
    separation_ridge: Callable[[], np.ndarray | None] = lambda: None
    stopping_loss: float = -np.inf
    is_approximate: bool = False
    is_warm: bool = False
    tolerance: float = TOLERANCE

    @property
    def _loss_scale(self) -> float:
        return self.null_model.loss + self.reml.rounding_loss

    def run(self, objective: GamObjective, model: WorkingModel, rho: np.ndarray) -> SmoothingResult:
        """Fit from `model` and `rho`."""
        first = self.rounds(objective, model, rho, lag=None)
        return first if self.is_approximate else self.with_restarts(first)

    def with_restarts(self, first: SmoothingResult) -> SmoothingResult:
        """Fit again from other starts where a skewed smooth may have a lower minimum. Return `first` if none does."""
        if first.model.loss < self.stopping_loss:
            return first
        objective = first.objective  # which already has any ridge for separation
        later = replace(self, separation_ridge=lambda: None)  # restarts do not search for separation

        def restart(model: WorkingModel, rho: np.ndarray) -> tuple[WorkingModel, RemlMinimum]:
            result = later.rounds(objective, self._converged_model(objective, model, rho)[0], rho, lag=0.0)
            # A fit that stopped early has no criterion to compare.
            is_comparable = result.converged and result.model.loss >= self.stopping_loss
            return result.model, result.minimum._replace(converged=is_comparable)

        model, minimum = first.model, first.minimum
        is_short = objective.source.rows.count <= _MAX_ROWS_FOR_A_SECOND_START
        if is_short and (rougher := scan.rougher_start(self.reml.penalties, minimum.best.fit.rho)) is not None:
            second_model, second = restart(model, rougher)
            if second.improves_on(minimum):
                model, minimum = second_model, second
        model, minimum = self.reml.lowest_minimum(model, minimum, restart)
        return first if minimum is first.minimum else SmoothingResult(objective, model, minimum, True)

    def rounds(
        self, objective: GamObjective, model: WorkingModel, rho: np.ndarray, lag: float | None
    ) -> SmoothingResult:
        """Choose rho and step in turn, until neither would change the criterion. `lag` is that of the first model."""
        reml, penalties = self.reml, self.reml.penalties
        base_tolerance = _APPROXIMATE_TOLERANCE * self.null_model.loss if self.is_approximate else self.tolerance
        n_early_rounds = _N_EARLY_ROUNDS if lag is None else 0
        score = reml.evaluate(model, rho)
        has_sought_separation = False
        for n_rounds in range(_MAX_APPROXIMATE_ROUNDS if self.is_approximate else _MAX_ROUNDS):
            reml.job.report(0 if self.is_approximate else 1 - _PROGRESS_RATIO**n_rounds)
            if not has_sought_separation and penalties.has_weak_direction(model, self.null_model):
                has_sought_separation = True
                if (ridge := self.separation_ridge()) is not None:
                    objective, model = objective.with_ridge(ridge), add_ridge(model, ridge)
                    score = reml.evaluate(model, score.fit.rho)
            if not penalties.is_free.all():  # the rho that gives a fixed df moves with the IRLS weights
                score = reml.evaluate(model, penalties.with_fixed_df(score.fit.rho, model, objective.basis))

            tolerance = base_tolerance + _RELATIVE_TOLERANCE * abs(score.criterion)
            error_from_beta = score.precision * score.fit.decrement
            # The criterion is flat at a large rho, and a first choice that went there might stay, so it is capped.
            max_rho = penalties.cautious_high if n_rounds == 0 and not self.is_warm else penalties.high
            # While beta is far from converged, there is no use in choosing rho precisely.
            minimum = reml.descend(model, score, max_rho, max(tolerance, min(error_from_beta / 10, 1)))
            error_from_rho = abs(score.criterion - minimum.best.criterion)
            error_from_lag = 0 if self.is_approximate else _error_from_lag(model, score.fit, lag)
            if error_from_beta + error_from_rho + error_from_lag < tolerance or model.loss < self.stopping_loss:
                return SmoothingResult(objective, model, minimum, True)
            last_model = model
            model, score, lag = self._step(objective, model, minimum.best.fit, is_early=n_rounds < n_early_rounds)
        if self.is_approximate:
            return SmoothingResult(objective, last_model, minimum, False)
        return self._nested_iteration(objective, model, score.fit.rho)

    def _step(self, objective: GamObjective, model: WorkingModel, fit: PenalisedFit, is_early: bool) -> _Round:
        """Make a pass at `fit`, the penalised fit of `model`. If that step falls short or overshoots, IRLS goes on."""
        # Under some links the observed information is not positive definite.
        length = abs(squared_length(model, fit.beta - model.beta)) / self._loss_scale
        if self.is_approximate or (is_early and length > _NEAR):
            covariance, lag = None, None
        else:
            covariance, lag = fit.covariance, length

        near = _NEAR * self._loss_scale
        following = objective.at(fit.beta, covariance)  # the pass, which computes g only if it is given H^-1
        if penalised_loss(following, fit) <= penalised_loss(model, fit) + _LOSS_ROUNDING * self._loss_scale:
            model, score = following, self.reml.evaluate(following, fit.rho)
            if score.fit.decrement <= near:
                return _Round(model, score, lag)
        model = _run_irls(objective, self.reml.penalties, covariance, model, fit, min(near, fit.decrement / 2))[0]
        return _Round(model, self.reml.evaluate(model, fit.rho), lag)

    def _converged_model(
        self, objective: GamObjective, model: WorkingModel, rho: np.ndarray
    ) -> tuple[WorkingModel, bool]:
        """Return the working model at the converged fit for `rho`, with an exact g, and whether IRLS did converge."""
        penalties = self.reml.penalties
        tolerance = _EXACT_DECREMENT * self._loss_scale
        model, converged = _run_irls(objective, penalties, None, model, penalties.solve(model, rho), tolerance)
        if model.loss >= self.stopping_loss:
            model = objective.at(model.beta, penalties.solve(model, rho).covariance)
        return model, converged

    def _nested_iteration(self, objective: GamObjective, model: WorkingModel, rho: np.ndarray) -> SmoothingResult:
        """Minimise the exact criterion over the free entries of rho by L-BFGS.

        Each other entry must give its smooth a set df, which depends on the IRLS weights. So those are solved for again
        after each search, and the search is repeated until they no longer move.
        """
        reml, penalties, is_free = self.reml, self.reml.penalties, self.reml.penalties.is_free
        rho, irls_converged = rho.copy(), False

        def move_to(free_rho: np.ndarray) -> tuple[float, np.ndarray]:
            """Update `rho` and `model`, and return the criterion and its gradient."""
            nonlocal model, irls_converged
            if model.loss < self.stopping_loss:  # a low value with no gradient ends the search where it stands
                return _STOPPING_CRITERION, 0 * free_rho
            rho[is_free] = free_rho
            model, irls_converged = self._converged_model(objective, model, rho)
            score = reml.evaluate(model, rho.copy())
            return score.criterion, reml.derivatives(model, score).gradient[is_free]

        bounds = np.column_stack([penalties.low, penalties.high])[is_free]
        for _ in range(_MAX_NESTED_SEARCHES):
            best = rho[is_free]
            if len(best):
                best = scipy.optimize.minimize(move_to, best, jac=True, bounds=bounds, options=_NESTED_OPTIONS).x
            move_to(best)  # the search's last trial need not have been its best
            score = reml.evaluate(model, rho.copy())
            reset_rho = penalties.with_fixed_df(rho, model, objective.basis)
            has_stayed = np.abs(reset_rho - rho).max(initial=0) < _FIXED_RHO_TOLERANCE
            if is_settled := bool(has_stayed or model.loss < self.stopping_loss):
                break
            rho = reset_rho
        minimum = RemlMinimum(score, reml.derivatives(model, score).hessian, True)
        return SmoothingResult(objective, model, minimum, irls_converged and is_settled)


def _error_from_lag(model: WorkingModel, fit: PenalisedFit, lag: float | None) -> float:
    """Return roughly what the error in g may cost the criterion, which is the lag times g' H^-1 g."""
    return np.inf if lag is None else lag * model.log_det_gradient @ (fit.covariance @ model.log_det_gradient)


def penalised_loss(model: WorkingModel, fit: PenalisedFit) -> float:
    """Return the true loss at the working model's own beta, plus the penalty there for the rho of `fit`."""
    return model.loss + (fit.penalty * model.beta) @ model.beta / 2


def _run_irls(
    objective: GamObjective,
    penalties: Penalties,
    covariance: Covariance | None,
    start: WorkingModel,
    fit: PenalisedFit,
    tolerance: float,
) -> tuple[WorkingModel, bool]:
    """Run IRLS under the penalty of `fit` until the decrement is within `tolerance`. A `covariance` is used for g.

    Returns the last working model, and whether it converged.
    """

    def evaluate(step: np.ndarray, _: bool) -> newton.Iterate:
        model = objective.at(start.beta + step, covariance) if step.any() else start
        return newton.Iterate(step, penalised_loss(model, fit), model.score - fit.penalty * model.beta, model)

    loss_scale = start.loss + 1
    options = newton.NewtonOptions(
        loss_scale, tolerance=tolerance / loss_scale, invert=lambda model: penalties.solve(model, fit.rho).covariance
    )
    last, _, converged = newton.minimise(evaluate, np.zeros(len(start.beta)), options)
    return last.hessian, bool(converged)
