"""The random effects of a fitted GAM: their predicted values, and their variance components.

A random effect with the smoothing parameter lambda has the variance scale / lambda. As in mgcv's gam.vcomp, its
interval is a Wald interval for the log of the standard deviation, from the REML criterion's Hessian.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from islay.gam.records import AdditiveFit
from islay.gam.smooths.basis import SmoothCurve
from islay.gam.smooths.random_effect import RandomEffect

_MIN_CURVATURE = 1e-12  # of the criterion in rho. Where it is flat the interval is from 0 to infinity.


class PredictedEffects(NamedTuple):
    """A random effect's coefficients and their standard errors for a scale of 1, each as (n_equations, n_groups)."""

    curve: SmoothCurve
    effect: RandomEffect
    rho: float
    estimates: np.ndarray
    errors: np.ndarray


def predicted_effects(fit: AdditiveFit) -> Iterator[PredictedEffects]:
    """Yield the random effects in the order of `fit.all_curves`."""
    effective_df = fit.effective_df
    for index, curve in enumerate(fit.all_curves):
        if not isinstance(curve.smooth, RandomEffect):
            continue
        if index < len(fit.curves):
            part = fit.predictor.part(slice(fit.first_smooth + curve.span.start, fit.first_smooth + curve.span.stop))
            estimates, variances = part.theta, np.square(part.covariance_factor).sum(axis=1)
        else:
            estimates, variances = effective_df.beta[None, curve.span], effective_df.variances[curve.span]
        rho = fit.rho[effective_df.penalty_curves.index(index)]
        yield PredictedEffects(curve, curve.smooth, rho, estimates, np.sqrt(variances).reshape(estimates.shape))


def variance_of_new_groups(fit: AdditiveFit, X: np.ndarray) -> np.ndarray:
    """Return for each encoded row the variance, for a scale of 1, of the effects of groups that the fit did not see."""
    variances = np.zeros(len(X))
    for curve, effect, rho, _, _ in predicted_effects(fit):
        values = 1.0 if effect.multiplier is None else X[:, effect.multiplier]
        weights = 1.0 if effect.by is None else effect.level_weights(X)[curve.level]
        variances += np.where(effect.grouped(X).values == 0, weights * np.square(values) * np.exp(-rho), 0)
    return variances


def standard_deviations(fit: AdditiveFit, critical_value: float) -> tuple[list[str], np.ndarray]:
    """Return the labels of the variance components, and for each a row of its standard deviation and its limits.

    Under least squares the residual's comes last. Without REML's Hessian the limits are NaN.
    """
    effective_df, family = fit.effective_df, fit.family
    indices = [k for k, curve in enumerate(effective_df.penalty_curves) if fit.all_curves[curve].smooth.is_random]
    labels = [fit.all_curves[effective_df.penalty_curves[k]].label for k in indices]
    # Each row picks the rho that enters log(variance) = log(scale) - rho.
    picks = np.eye(len(fit.rho))[indices]
    if family.is_least_squares:
        labels, picks = [*labels, "Residual"], np.vstack([picks, np.zeros(len(fit.rho))])
    has_hessian = bool(fit.rho_hessian.size) and fit.has_errors and fit.converged
    scale = (fit.statistics.reml_scale if has_hessian else None) or fit.scale
    deviations = np.sqrt(scale * np.exp(-picks @ fit.rho))
    if not has_hessian:
        return labels, deviations[:, None] * [1, np.nan, np.nan]

    gradients, scale_variance = -picks, 0.0
    if family.has_scale:  # The scale is in proportion to the penalised deviance, and so moves with rho.
        penalty_values = effective_df.penalties @ np.square(effective_df.beta)
        penalised_deviance = fit.deviance + penalty_values.sum()
        gradients, scale_variance = gradients + penalty_values / penalised_deviance, 2 * scale / penalised_deviance
    is_free = np.array([fit.all_curves[curve].smooth.df is None for curve in effective_df.penalty_curves])
    curvatures, directions = np.linalg.eigh(fit.rho_hessian[np.ix_(is_free, is_free)])
    variances = np.square(gradients[:, is_free] @ directions) @ (1 / np.maximum(np.abs(curvatures), _MIN_CURVATURE))
    with np.errstate(over="ignore"):
        margins = np.exp(np.outer(critical_value * np.sqrt(variances + scale_variance) / 2, [0, -1, 1]))
    return labels, deviations[:, None] * margins
