"""A fitted GAM's deviances, likelihood and REML score, with the constants that the optimiser leaves out."""

from typing import NamedTuple

import numpy as np

from islay.design.rows import Block
from islay.design.training import StreamingTraining
from islay.gam.fit.iteration import SmoothingResult
from islay.gam.fit.penalties import PenalisedFit
from islay.gam.fit.reml import RemlCriterion
from islay.gam.records import FitStatistics
from islay.glm.families import Gaussian, UnivariateFamily

_MIN_FLETCHER_DIVISOR = 0.1  # as in mgcv


class ChosenSmoothing(NamedTuple):
    """REML's result and its criterion, and the fit and the score of the method asked for, which may be REML."""

    result: SmoothingResult
    reml: RemlCriterion
    method: str
    fit: PenalisedFit
    score: float

    @property
    def loss(self) -> float:
        """Half the deviance. The optimiser's loss also has a small ridge on aliased and separated directions."""
        return max(self.fit.loss - self.result.objective.ridge_loss(self.fit.beta), 0.0)


def fit_statistics(
    chosen: ChosenSmoothing, training: StreamingTraining, null_loss: float, has_errors: bool
) -> FitStatistics:
    """Return the numbers that mgcv prints."""
    reml, source, loss = chosen.reml, chosen.result.objective.source, chosen.loss
    family, counts = reml.family, training.counts
    # This is the part of the saturated log likelihood that does not depend on the precision, which is 1 / scale.
    response_term = 0.0
    if family.has_term_in_response and training.design.response.is_binomial:  # whose term needs the trials too
        response_term = source.rows.fold(family.saturated_log_likelihood)
    elif family.has_term_in_response:
        response_term = training.response_sum(family.log_likelihood_in_response)
    elif reml.saturated is not None and source.has_precisions and counts.weighting is not None:
        response_term = -counts.used * counts.weighting.mean_log / 2  # which `weighted_aic` adds back

    # As in mgcv, the likelihood is taken at its own best scale in the Gaussian family, and otherwise at REML's.
    precision = reml_precision = chosen.result.minimum.best.precision
    if isinstance(family, Gaussian):
        precision = reml.total_weight / 2 / (loss + reml.rounding_loss)

    score = chosen.score
    if chosen.method == "reml":
        # REML integrates over the unpenalised coefficients, so its value depends on their units. The Jacobian of
        # the whitening, which is triangular, gives the value for the parametric columns as they were encoded.
        whitening = source.whitening
        log_jacobian = np.log(np.abs(whitening.matrix[whitening.kept].diagonal())).sum() * family.n_equations
        score -= log_jacobian + response_term + reml.n_unpenalised * np.log(2 * np.pi) / 2
        if not family.has_likelihood and reml.saturated is None:  # mgcv's quasi-likelihood has no constant
            score -= reml.total_weight * np.log(2 * np.pi) / 2

    pearson, fletcher_divisor = 2 * loss, 1.0
    if not (family.is_least_squares or family.is_categorical):
        pearson, fletcher_divisor = _pearson(chosen, counts.has_frequencies)
    return FitStatistics(
        deviance=float(2 * loss),
        null_deviance=float(2 * null_loss),
        pearson=float(pearson),
        log_likelihood=float(response_term + reml.log_likelihood(loss, precision)),
        smoothing_score=float(score) if has_errors else 0.0,
        fletcher_divisor=float(fletcher_divisor),
        reml_scale=float(1 / reml_precision),
    )


def _pearson(chosen: ChosenSmoothing, has_frequencies: bool) -> tuple[float, float]:
    """Return Pearson's statistic, and Fletcher's (2012) divisor, which steadies it as an estimate of the scale.

    The divisor is 1 plus the observations' mean of (y - mu) V'(mu) / V(mu).
    """
    family, objective = chosen.reml.family, chosen.result.objective
    assert isinstance(family, UnivariateFamily)

    def block_sums(eta: np.ndarray, block: Block) -> np.ndarray:
        pearson = block.weighted(family.squared_pearson_residuals(eta, block.y)).sum()
        if not family.has_scale:
            return np.array([pearson, 0, 1])
        mean = family.mean(eta[0])
        variance, slope, _ = family.variance(mean)
        repeats = np.ones(len(mean))
        if has_frequencies:
            repeats = block.weighted(repeats) / (1 if block.trials is None else block.trials)
        skews = np.divide((block.y - mean) * slope, variance, out=np.zeros(len(mean)), where=variance > 0)
        return np.array([pearson, repeats @ np.nan_to_num(skews), repeats.sum()])

    pearson, total_skew, count = objective.source.fold_eta(objective.banded_coef(chosen.fit.beta), block_sums)
    return pearson, max(1 + total_skew / count, _MIN_FLETCHER_DIVISOR)
