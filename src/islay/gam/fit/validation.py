"""Choosing the smoothing of a least squares GAM by generalised or leave-one-out cross-validation.

beta holds the coefficients of the model's columns Z, in a basis that makes the penalty S = sum_k exp(rho_k) S_k
diagonal. W holds the rows' weights, whose total is n. With the information I = Z' W Z, which `model` carries, let
V = (I + S)^-1. A row z has the leverage z' V z, and the fit has trace(V I) effective degrees of freedom (edf).

Both errors depend on rho only through beta and V. A change in S_jj changes beta by -V_j beta_j and V by -V_j V_j',
where V_j is a column of V. So each error gives its gradients in beta and in V, and one chain rule turns them into the
gradient in rho.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import scipy

from islay.design.rows import Block, add_each
from islay.gam.fit import scan
from islay.gam.fit.objective import GamObjective
from islay.gam.fit.penalties import PenalisedFit, Penalties
from islay.glm.irls import WorkingModel

_MIN_RESIDUAL_DF = 1e-9  # a floor for both errors' denominators, n - edf and 1 less a row's weighted leverage
_MIN_ERROR = 1e-300  # keeps the logarithm of an exact fit's error finite
_ROUGHER_START = 4  # how far the third start lies below the second, in rho
_SEARCH_OPTIONS = {"ftol": 1e-15, "gtol": 1e-6, "maxiter": 300}


class CrossValidatedError(NamedTuple):
    """A mean squared error, and the gradients of its logarithm."""

    value: float
    gradient_in_beta: np.ndarray
    gradient_in_covariance: np.ndarray


ErrorFunction = Callable[[PenalisedFit, np.ndarray], CrossValidatedError]
"""From a fit and its V to the error."""


def generalised(model: WorkingModel, total_weight: float) -> ErrorFunction:
    """Return GCV, n RSS / (n - edf)^2 (Craven and Wahba 1979). The loss is RSS / 2, and no rows are read."""

    def error(fit: PenalisedFit, covariance: np.ndarray) -> CrossValidatedError:
        residual_df = max(total_weight - np.vdot(covariance, model.information), _MIN_RESIDUAL_DF)
        loss_gradient = -fit.penalty * fit.beta  # at the fit it balances the penalty's gradient
        return CrossValidatedError(
            2 * fit.loss * total_weight / residual_df**2,
            loss_gradient / (fit.loss + _MIN_ERROR),
            2 * model.information / residual_df,
        )

    return error


def leave_one_out(objective: GamObjective, total_weight: float, has_frequencies: bool) -> ErrorFunction:
    """Return the leave-one-out error, which takes a pass over the rows but no refitting.

    Leaving out a weight m of a row divides its residual by 1 - m z' V z. A frequency counts repeated rows, of which one
    is left out at a time. Any other row is left out whole. The sums are made in the banded design B, which has few
    non-zeros a row, and then converted: Z = B T for T = `basis.matrix`.
    """
    source, basis = objective.source, objective.basis

    def error(fit: PenalisedFit, covariance: np.ndarray) -> CrossValidatedError:
        banded_coef, forms = objective.banded_coef(fit.beta).banded, objective.leverage_forms(fit.covariance).banded

        def block_sums(block: Block) -> tuple:
            entries, left_out = source.parametric_entries(block), block.weighted(np.ones(len(block.y)))
            if has_frequencies:
                left_out = np.minimum(left_out, 1)
            fitted, leverage = source.banded.evaluate(block.X, entries, banded_coef, forms)
            inflation = 1 / np.maximum(1 - left_out * leverage, _MIN_RESIDUAL_DF)
            errors = (block.y - fitted - source.structure.offset(block.X)) * inflation
            # Half of a row's weighted squared error has these derivatives: in minus its fit, and in its leverage.
            by_fit = block.weighted(errors * inflation)[None]
            by_leverage = by_fit * errors * left_out
            return block.weighted(errors) @ errors, *source.banded.accumulate(block.X, entries, by_fit, by_leverage)

        sum_of_squares, vectors, half_grams = source.rows.fold(block_sums, add_each)
        sum_of_squares += _MIN_ERROR
        half_gram = basis.reduced(half_grams)[0]  # with its transpose, it adds up to Z' diag(by_leverage) Z
        return CrossValidatedError(
            sum_of_squares / total_weight,
            -2 * vectors[0] @ basis.matrix / sum_of_squares,
            2 * (half_gram + half_gram.T) / sum_of_squares,
        )

    return error


def minimise_error(
    error_of: ErrorFunction, penalties: Penalties, model: WorkingModel, reml_rho: np.ndarray, total_weight: float
) -> tuple[PenalisedFit, float]:
    """Return the fit with the lowest error that is found, and that error.

    L-BFGS starts from REML's choice, which is usually near. It starts from two rougher fits too, since these errors
    have plateaus and local minima. The rho of a smooth for which the user gave a df is not free, and stays as it is.
    """
    is_free = penalties.is_free

    def fit_at(free_rho: np.ndarray) -> PenalisedFit:
        rho = reml_rho.copy()
        rho[is_free] = free_rho
        return penalties.solve(model, rho)

    def criterion(free_rho: np.ndarray) -> tuple[float, np.ndarray]:
        """Return n log(error), which is on the scale of minus twice a log likelihood, and its gradient."""
        fit = fit_at(free_rho)
        V = fit.covariance.dense
        # Each name with `by_` is a gradient of log(error). The last is in the diagonal of S.
        value, by_beta, by_covariance = error_of(fit, V)
        by_penalty = -fit.beta * (V @ by_beta) - np.einsum("ij,ij->i", V @ by_covariance, V)
        gradient = total_weight * np.exp(free_rho) * (penalties.diagonals[is_free] @ by_penalty)
        return total_weight * np.log(value + _MIN_ERROR), gradient

    def descend(free_rho: np.ndarray) -> tuple[np.ndarray, float]:
        bounds = scipy.optimize.Bounds(penalties.low[is_free], penalties.high[is_free])
        result = scipy.optimize.minimize(criterion, free_rho, jac=True, bounds=bounds, options=_SEARCH_OPTIONS)
        return result.x, result.fun

    best = reml_rho[is_free]
    if len(best):
        rougher = np.minimum(best, penalties.start[is_free])
        starts = [best, *np.maximum([rougher, rougher - _ROUGHER_START], penalties.low[is_free])]
        minima = [descend(np.array(start)) for start in dict.fromkeys(map(tuple, starts))]
        best, value = min(minima, key=lambda minimum: minimum[1])
        best = scan.lowest_minimum(lambda free_rho: criterion(free_rho)[0], descend, penalties, best, value)
    fit = fit_at(best)
    return fit, float(error_of(fit, fit.covariance.dense).value)
