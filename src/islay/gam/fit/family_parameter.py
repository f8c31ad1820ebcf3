"""Estimating the negative binomial's theta or the Tweedie power by REML, along with the smoothing parameters rho.

Call the parameter t. At a fixed t, the rounds of `iteration` find the coefficients and rho. Two more passes at those
coefficients then give the working models a little to either side of t. Differences among the three give the criterion's
first and second derivatives in t, and the derivative in t of its gradient in rho. So Newton's step in t can allow for
how rho will follow it, which matters where a random effect and theta explain the same variance. While t is far from its
optimum, the rounds stop early.

The Tweedie's saturated likelihood is a series in the scale. A pass sums it, with two derivatives, at the current scale,
and the criterion profiles the scale out of a local approximation. That is renewed at each step, even if the power is
given.

Reference: Wood, Pya and Säfken (2016), Smoothing parameter and model selection for general smooth models.
"""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from islay.design.rows import Block
from islay.design.training import StreamingTraining
from islay.gam.fit.iteration import TOLERANCE, RemlIteration, SmoothingResult
from islay.gam.fit.objective import BandedRows
from islay.gam.fit.reml import RemlCriterion, SaturatedLikelihood
from islay.glm.families import Family, NegativeBinomial, Poisson, Tweedie
from islay.glm.tweedie import POWER_RANGE, log_likelihood_sums

_MAX_STEPS = 60
_FIRST_TOLERANCE = 1e-3  # of the first rounds, relative to the constant fit's loss
_TOLERANCE_PER_DECREMENT = 1e-2  # of later rounds, relative to the last Newton decrement in t
_LAST_DECREMENT = 1e-5
_SCALE_TOLERANCE = 3e-3  # how far the log of the scale may end from where its approximation was made
_MIN_RHO_CURVATURE = 1e-2  # Along a flatter direction rho hardly changes the fit, and is taken to stay.
_MAX_RHO_SHIFT = 1.0
_LONG_STEP = 0.1  # as a fraction of the longest


@dataclass(frozen=True)
class _Theta:
    """t is log(1 + mean / theta). The criterion is smooth in that down to 0, which is the Poisson distribution."""

    mean: float
    low, high, max_step = 1e-4, 40.0, 1.5

    def of(self, family: Family) -> float:
        return math.log1p(self.mean / family.parameters["theta"])

    def family_at(self, family: Family, t: float) -> Family:
        return replace(family, theta=self.mean / math.expm1(t))  # type: ignore[call-arg]

    def spacing(self, t: float) -> float:
        return 0.01 * min(max(t, 0.05), 1)


class _Power:
    (low, high), max_step = POWER_RANGE, 0.2

    def of(self, family: Family) -> float:
        return family.parameters["power"]

    def family_at(self, family: Family, t: float) -> Family:
        return replace(family, power=t)  # type: ignore[call-arg]

    def spacing(self, t: float) -> float:
        return 0.01 * min(t - 1, 0.5)


class ParameterEstimate(NamedTuple):
    """The fit, and its criterion with the estimated family. Its Hessian in rho allows for having estimated t."""

    result: SmoothingResult
    reml: RemlCriterion


class _Derivatives(NamedTuple):
    """The derivatives in t at a fixed rho: of the criterion, twice, and of log(tau), its gradient in rho and beta."""

    slope: float
    curvature: float
    log_precision: float
    cross: np.ndarray
    beta: np.ndarray


@dataclass(frozen=True, eq=False)
class ParameterSearch:
    """The search for one fit. Unless `is_estimated`, only a Tweedie's scale is sought."""

    training: StreamingTraining
    iteration: RemlIteration
    is_estimated: bool

    @property
    def _parameter(self) -> _Theta | _Power:
        total_weight, total_response = self.training.fingerprint[:2]
        is_theta = isinstance(self.iteration.reml.family, NegativeBinomial)
        return _Theta(max(total_response / total_weight, 1.0)) if is_theta else _Power()

    def run(self, start: SmoothingResult) -> ParameterEstimate:
        """Search from a rough fit. If a skewed smooth then proves to have a lower minimum, search again from there."""
        estimate = self._descend(start)
        lowest = replace(self.iteration, reml=estimate.reml).with_restarts(estimate.result)
        if lowest is estimate.result or isinstance(estimate.reml.family, Poisson):
            return estimate._replace(result=lowest)
        return self._descend(lowest)

    def _descend(self, result: SmoothingResult) -> ParameterEstimate:
        parameter, objective = self._parameter, result.objective
        fit, precision = result.minimum.best.fit, result.minimum.best.precision
        t, beta, rho = (
            parameter.of(objective.source.family),
            fit.beta,
            np.minimum(fit.rho, self.iteration.reml.penalties.cautious_high),
        )
        tolerance = _FIRST_TOLERANCE * self.iteration.null_model.loss if self.is_estimated else TOLERANCE
        step, max_step = 0.0, parameter.max_step
        for _ in range(_MAX_STEPS):
            objective = objective.with_family(parameter.family_at(objective.source.family, t))
            reml = self._criterion(objective.source, precision)
            rounds = replace(self.iteration, reml=reml, tolerance=tolerance, is_warm=True).rounds
            result = rounds(objective, objective.at(beta, fit.covariance), rho, lag=step * step)
            objective, (best, hessian, _) = result.objective, result.minimum
            is_settled = tolerance <= TOLERANCE and abs(math.log(best.precision / precision)) < _SCALE_TOLERANCE
            fit, beta, rho = best.fit, best.fit.beta, best.fit.rho
            if not self.is_estimated or (reml.family.has_scale and fit.loss <= reml.rounding_loss):
                if is_settled or fit.loss <= reml.rounding_loss:
                    return ParameterEstimate(result, reml)
                precision = best.precision
                continue

            derivatives = self._derivatives(result, reml, t, precision)
            rho_slope = _rho_slope(hessian, derivatives.cross, reml.penalties.is_free)
            curvature = derivatives.curvature + derivatives.cross @ rho_slope
            wanted = -derivatives.slope / max(curvature, np.finfo(float).eps)
            if wanted * step < 0 and abs(wanted) > abs(step) / 2:  # it has overshot, and might go on doing so
                max_step = abs(step) / 2
            else:
                max_step = min(2 * max_step, parameter.max_step)
            step = float(np.clip(np.clip(wanted, -max_step, max_step), parameter.low - t, parameter.high - t))
            decrement = -derivatives.slope * step
            if is_settled and decrement < _LAST_DECREMENT:
                is_inside = parameter.low < t + wanted < parameter.high
                if is_inside and derivatives.curvature > 0:
                    hessian = hessian - np.outer(derivatives.cross, derivatives.cross) / derivatives.curvature
                result = result._replace(minimum=result.minimum._replace(hessian=hessian))
                if isinstance(parameter, _Theta) and t + wanted <= parameter.low:
                    return self._poisson_limit(result)
                return ParameterEstimate(result, reml)

            t, precision = t + step, best.precision * math.exp(step * derivatives.log_precision)
            shifted = rho + np.clip(step * rho_slope, -_MAX_RHO_SHIFT, _MAX_RHO_SHIFT)
            rho = np.where(rho_slope != 0, np.clip(shifted, reml.penalties.low, reml.penalties.high), rho)
            if not reml.family.has_bounded_link:  # or else the forecast might leave the mean's range
                beta = reml.penalties.solve(result.model, rho).beta + step * derivatives.beta
            if abs(step) > _LONG_STEP * parameter.max_step:
                # REML is flat at a large rho, so one that suited a distant t might stay there.
                rho = np.minimum(rho, reml.penalties.cautious_high)
            # Newton's method about squares the error, so after a short step the next rounds may be the last.
            tolerance = max(_TOLERANCE_PER_DECREMENT * decrement * min(abs(step), 1), TOLERANCE)
        return ParameterEstimate(result._replace(converged=False), reml)

    def _poisson_limit(self, result: SmoothingResult) -> ParameterEstimate:
        """The counts are not overdispersed, so the criterion falls for ever as theta rises."""
        family, fit = Poisson(link=result.objective.source.family.link), result.minimum.best.fit
        objective, reml = result.objective.with_family(family), replace(self.iteration.reml, family=family)
        iteration = replace(self.iteration, reml=reml, is_warm=True)
        return ParameterEstimate(
            iteration.rounds(objective, objective.at(fit.beta, fit.covariance), fit.rho, 0.0), reml
        )

    def _criterion(self, source: BandedRows, precision: float) -> RemlCriterion:
        family = source.family
        saturated = _tweedie_saturated(source, family, precision) if isinstance(family, Tweedie) else None
        return replace(self.iteration.reml, family=family, saturated=saturated)

    def _derivatives(self, result: SmoothingResult, reml: RemlCriterion, t: float, precision: float) -> _Derivatives:
        parameter, centre, rho = self._parameter, result.model, result.minimum.best.fit.rho
        spacing = parameter.spacing(t)
        offsets = [0, 1, -1 if t - spacing > parameter.low else 2]
        values = []
        for offset in offsets:
            model, criterion = centre, reml
            if offset:
                objective = result.objective.with_family(parameter.family_at(reml.family, t + offset * spacing))
                model = objective.at(centre.beta)._replace(log_det_gradient=centre.log_det_gradient)
                criterion = self._criterion(objective.source, precision)
            score, family = criterion.evaluate(model, rho), criterion.family
            in_response = (
                self.training.response_sum(family.log_likelihood_in_response) if family.has_term_in_response else 0
            )
            gradient = criterion.derivatives(model, score).gradient
            values.append(np.r_[score.criterion - in_response, math.log(score.precision), gradient, score.fit.beta])
        _, slopes, halves = np.linalg.solve(np.vander(offsets, increasing=True), np.array(values) - values[0])
        (slope, log_precision), cross, beta = np.split(slopes / spacing, [2, 2 + len(rho)])
        return _Derivatives(slope, 2 * halves[0] / spacing**2, log_precision, cross, beta)


def _rho_slope(hessian: np.ndarray, cross: np.ndarray, is_free: np.ndarray) -> np.ndarray:
    """Return the derivative in t of the best rho."""
    eigenvalues, vectors = np.linalg.eigh(hessian * is_free * is_free[:, None])
    is_curved = eigenvalues > _MIN_RHO_CURVATURE
    return -is_free.astype(float) * (vectors[:, is_curved] @ (cross @ vectors[:, is_curved] / eigenvalues[is_curved]))


def _tweedie_saturated(source: BandedRows, family: Tweedie, precision: float) -> SaturatedLikelihood:
    """Match the saturated log likelihood and its first two derivatives at `precision`."""
    power, has_precisions = family.power, source.has_precisions

    def block_sums(block: Block) -> np.ndarray:
        return log_likelihood_sums(block, block.y, 1 / precision, power, has_precisions)

    value, score, information = source.rows.as_sparse().fold(block_sums)
    curvature = max(information, 0.0)
    shape = curvature - score  # the score is in log(scale), which is minus log(precision)
    return SaturatedLikelihood(value - shape * math.log(precision) + curvature, shape, curvature / precision)
