"""Making smooths monotone, by linear inequality constraints on their coefficients (Wood 1994).

The smoothing parameters are those of the unconstrained fit. Under them, the minimum of a working model subject to
A beta >= 0 is the allowed point nearest to its unconstrained minimum b, in the metric of the penalised information.
With the covariance C C' that point is b + C C' A' m, where the multipliers m >= 0 minimise |C^-1 b + C' A' m|. This is
a problem of non-negative least squares. IRLS repeats it until the penalised loss stops falling.

Reference: Wood (1994), Monotonic smoothing splines fitted by cross validation.
"""

import numpy as np
import scipy
from scipy import linalg

from islay.gam.fit.iteration import SmoothingResult, penalised_loss
from islay.gam.fit.penalties import PenalisedFit, Penalties
from islay.gam.smooths.basis import Reparameterisation

_MAX_STEPS, _MAX_HALVINGS = 100, 30
_TOLERANCE = 1e-12  # relative to the penalised loss
_STEPS_PER_CONSTRAINT = 30  # that non-negative least squares may take


def constraint_matrix(basis: Reparameterisation) -> np.ndarray:
    """Return A, over the dense coefficients of one equation. It has no rows if no smooth is monotone."""
    parts = [np.empty((0, basis.size))]
    for curve in basis.curves:
        if curve.smooth.is_monotone:
            rows = curve.smooth.monotone_constraints(basis.matrix[curve.banded, basis.first_smooth :][:, curve.span])
            parts.append(np.zeros((len(rows), basis.size)))
            parts[-1][:, basis.first_smooth :][:, curve.span] = rows
    return np.vstack(parts)


def constrained(
    result: SmoothingResult, fit: PenalisedFit, penalties: Penalties, A: np.ndarray
) -> tuple[SmoothingResult, PenalisedFit]:
    """Return the result with the working model at the constrained estimate, and the fit with that estimate.

    Its covariance ignores the constraints, and so errs on the wide side.
    """
    objective, rho = result.objective, fit.rho
    model, has_converged = objective.at(_nearest_allowed(fit, A)), False
    for _ in range(_MAX_STEPS):
        fit = penalties.solve(model, rho)
        step, loss = _nearest_allowed(fit, A) - model.beta, penalised_loss(model, fit)
        if has_converged := bool(step @ (model.score - fit.penalty * model.beta) <= _TOLERANCE * loss):
            break
        trials = (objective.at(model.beta + step / 2**n_halvings) for n_halvings in range(_MAX_HALVINGS))
        following = next((trial for trial in trials if penalised_loss(trial, fit) < loss), None)
        if following is None:  # the loss is flat to its rounding
            has_converged = bool(np.isfinite(loss))
            break
        model = following
    fit = fit._replace(beta=model.beta, loss=model.loss, penalised_loss=penalised_loss(model, fit))
    return result._replace(model=model, converged=result.converged and has_converged), fit


def _nearest_allowed(fit: PenalisedFit, A: np.ndarray) -> np.ndarray:
    factor, n_dense = fit.covariance.factor, A.shape[1]
    normals = (A @ factor[:n_dense]).T
    normals /= np.maximum(np.linalg.norm(normals, axis=0), np.finfo(float).tiny)
    whitened = linalg.solve_triangular(factor[:n_dense], fit.beta[:n_dense])
    multipliers = scipy.optimize.nnls(normals, -whitened, maxiter=_STEPS_PER_CONSTRAINT * len(A))[0]
    return fit.beta + factor @ (normals @ multipliers)
