"""The exact curvature of the REML criterion in the log smoothing parameters of random effects.

The search's Hessian holds the IRLS weights fixed. That serves where each coefficient rests on many rows. But the effect
of a group with a few binary rows or small counts moves far with its variance, and the weights move with it. The
search's curvature may then be twice the true one, which would narrow the variance component's interval and lower the
AIC. The gradient is exact, so a difference of two gradients gives the true curvature.
"""

import numpy as np

from islay.gam.fit.iteration import SmoothingResult
from islay.gam.fit.reml import RemlCriterion

_SPACING = 0.01  # in rho
# Let g be the gradient in beta of log det H through the weights. Where g' H^-1 g is under this fraction of the edf, the
# weights hardly move, and the passes are spared.
_MIN_MOVEMENT = 1e-3


def with_exact_curvature(result: SmoothingResult, reml: RemlCriterion, indices: list[int]) -> SmoothingResult:
    """Correct the Hessian's rows and columns for these entries of rho. It takes two passes for each, and two more."""
    objective, model, fit = result.objective, result.model, result.minimum.best.fit
    if not (indices and result.converged):
        return result
    g = model.log_det_gradient
    if g is None or g @ (fit.covariance @ g) < _MIN_MOVEMENT * fit.edf:
        return result

    def derivatives_at(rho: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        nearby = reml.penalties.solve(objective.at(reml.penalties.solve(model, rho).beta), rho)
        settled = objective.at(nearby.beta, nearby.covariance)
        return reml.derivatives(settled, reml.evaluate(settled, rho))[:2]

    gradient, hessian = derivatives_at(fit.rho)
    # A correction is added, since the result's Hessian may already allow for an estimated theta or power.
    correction, identity = np.zeros_like(hessian), np.eye(len(fit.rho))
    for index in indices:
        column = (derivatives_at(fit.rho + _SPACING * identity[index])[0] - gradient) / _SPACING
        correction[index] = correction[:, index] = column - hessian[index]
    if not np.isfinite(correction).all():
        return result
    return result._replace(minimum=result.minimum._replace(hessian=result.minimum.hessian + correction))
