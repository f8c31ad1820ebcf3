"""The algebra between LAPACK's calls in a step of REML. On a few dozen coefficients NumPy's overhead would dominate.

The coefficients are in a basis that makes every penalty diagonal. Row k of `diagonals` is S_k, and D_k is
exp(rho_k) S_k. `penalty` is the diagonal of their sum S. A working model is a quadratic approximation to half the
deviance, with a score and an information. H is that information plus S, and V is its inverse. beta minimises the
working model plus beta' S beta / 2, and F is that minimum. The criterion (Wood 2011) is

    tau F + (log det H - log det S) / 2 + g . beta / 2

and terms that do not depend on rho. Here tau is 1 / scale, and g the gradient of log det H in beta through the IRLS
weights. Only the non-zeros of S count in its determinant and in its pseudo-inverse S+.
"""

import numpy as np

from islay.jit.decorators import AnyLayout, ReadOnly, compiled, helper

# Steps in rho. The plateau is where rho is so large that a smooth is nearly a line, and the criterion levels off.
_MAX_STEP = 5.0
_MAX_RISE = 2.0  # a longer step upwards may pass over the minimum and land on the plateau
_STEP_OFF_PLATEAU = -2.0

_MIN_EIGENVALUE = 1e-11  # a floor for those of the Hessian in rho
_MAX_PLATEAU_DF = 0.2  # on the plateau, a penalty has fewer degrees of freedom than this left to shrink away
_PLATEAU_TOLERANCE = 0.2  # on the ratio of the second derivative to the first, which is -1 on the plateau


@helper
def _dot(left: np.ndarray, right: np.ndarray) -> float:
    total = 0.0
    for i in range(len(left)):
        total += left[i] * right[i]
    return total


@helper
def _add_multiple(target: np.ndarray, factor: float, source: np.ndarray) -> None:
    for i in range(len(target)):
        target[i] += factor * source[i]


@compiled
def add_penalties(rho: AnyLayout, diagonals: ReadOnly, penalty: np.ndarray, hessian: np.ndarray) -> None:
    """Sum the diagonal of S into `penalty`, which starts at 0, and add that to the diagonal of `hessian`."""
    for k in range(len(rho)):
        _add_multiple(penalty, np.exp(rho[k]), diagonals[k])
    for i in range(len(hessian)):
        hessian[i, i] += penalty[i]


@compiled
def penalised_step(
    lower: ReadOnly, start: ReadOnly, score: ReadOnly, information: ReadOnly, penalty: ReadOnly, beta: np.ndarray
) -> tuple[float, float, float, float]:
    """Fill in beta = start + V (score - S start), where V = lower' lower and `lower` is lower triangular.

    Returns the decrease of the working model, beta' S beta / 2, Newton's decrement, and (log det H - log det S) / 2.
    """
    size = len(start)
    loss_decrease = penalty_value = decrement = half_log_det_ratio = 0.0
    penalised_score, step = np.empty(size), np.zeros(size)
    for i in range(size):
        penalised_score[i] = score[i] - penalty[i] * start[i]
        whitened_score = _dot(lower[i, : i + 1], penalised_score)
        _add_multiple(step[: i + 1], whitened_score, lower[i])
        decrement += whitened_score * whitened_score
        half_log_det_ratio -= np.log(lower[i, i] * (np.sqrt(penalty[i]) if penalty[i] else 1.0))
    for i in range(size):
        beta[i] = start[i] + step[i]
        loss_decrease += step[i] * (score[i] - _dot(information[i], step) / 2)
        penalty_value += penalty[i] * beta[i] * beta[i] / 2
    return loss_decrease, penalty_value, decrement, half_log_det_ratio


@compiled
def derivatives(
    scaled: ReadOnly,
    penalty: ReadOnly,
    beta: ReadOnly,
    g: ReadOnly,
    products: AnyLayout,
    tau: float,
    profiling: float,
    gradient: np.ndarray,
    hessian: np.ndarray,
    remaining_df: np.ndarray,
) -> None:
    """Complete the last three arrays, which become the criterion's derivatives in rho.

    Row k of `scaled` is D_k. The derivative of beta in rho_k is -u_k, with u_k = V D_k beta, and that of F is
    q_k = beta' D_k beta / 2. `products` has a column for each u_k, and a last one for V g. Let
    r_k = trace(S+ D_k) - trace(V D_k), which is `remaining_df`: what penalty k has not yet shrunk away. Then

        gradient_k = tau q_k - (r_k + g . u_k) / 2,
        hessian_km = [k = m] gradient_k - tau beta' D_k u_m + (trace(S+ D_k S+ D_m) - trace(V D_k V D_m)) / 2
                     + (g' V D_k u_m + g' V D_m u_k) / 2 - profiling tau q_k q_m.

    The last term is the effect of re-estimating the scale. `profiling` is 1 / F, or 0 if the scale is known. The arrays
    arrive with only their terms in the traces of V.
    """
    n_penalties, size = scaled.shape
    q = np.zeros(n_penalties)
    for k in range(n_penalties):
        for i in range(size):
            d = scaled[k, i]
            if not d:
                continue
            q[k] += d * beta[i] * beta[i] / 2
            remaining_df[k] += d / penalty[i]
            half_Vg = products[i, n_penalties] / 2
            for m in range(n_penalties):
                hessian[k, m] += d * (
                    scaled[m, i] / penalty[i] / penalty[i] / 2 + (half_Vg - tau * beta[i]) * products[i, m]
                )
                hessian[m, k] += d * half_Vg * products[i, m]
        gradient[k] = tau * q[k] - (remaining_df[k] + _dot(products[:, k], g)) / 2
        hessian[k, k] += gradient[k]
    for k in range(n_penalties):
        for m in range(n_penalties):
            hessian[k, m] -= (profiling * q[k]) * (tau * q[m]) if profiling and q[m] else 0.0


@compiled
def freeze(
    rho: AnyLayout, low: AnyLayout, high: AnyLayout, is_free: ReadOnly, gradient: np.ndarray, hessian: np.ndarray
) -> None:
    """Give each rho that is fixed, or pressed against a bound, a gradient of 0 and the identity's row and column."""
    for k in range(len(rho)):
        if not is_free[k] or (rho[k] >= high[k] if gradient[k] < 0 else rho[k] <= low[k]):
            for m in range(len(rho)):
                hessian[k, m] = hessian[m, k] = 0
            hessian[k, k] = 1
            gradient[k] = 0


@compiled
def newton_step(
    eigenvalues: np.ndarray,
    eigenvectors: AnyLayout,
    gradient: ReadOnly,
    hessian: ReadOnly,
    remaining_df: ReadOnly,
    step: np.ndarray,
) -> float:
    """Fill `step`, which starts at 0, with Newton's step in rho, shortened if need be.

    The Hessian's eigenvalues are made positive, so that the step goes downhill. Returns minus the gradient times the
    unshortened step, which is twice the gain that a Newton step promises.
    """
    n_penalties = len(step)
    for k in range(n_penalties):
        length = -_dot(gradient, eigenvectors[:, k]) / max(abs(eigenvalues[k]), _MIN_EIGENVALUE)
        _add_multiple(step, length, eigenvectors[:, k])
    decrement, overshoot = 0.0, 1.0
    for k in range(n_penalties):
        # Where a smooth is nearly a line the criterion is a + c exp(-rho), along which Newton's steps would crawl by 1.
        is_exponential = abs(gradient[k] + hessian[k, k]) < _PLATEAU_TOLERANCE * abs(gradient[k])
        is_on_plateau = remaining_df[k] < _MAX_PLATEAU_DF and is_exponential
        if is_on_plateau:
            step[k] = _MAX_STEP if gradient[k] < 0 else _STEP_OFF_PLATEAU
        step[k] *= gradient[k] != 0  # a frozen rho must not move even by rounding
        decrement -= gradient[k] * step[k]
        overshoot = max(overshoot, abs(step[k]) / (_MAX_STEP if is_on_plateau or step[k] < 0 else _MAX_RISE))
    for k in range(n_penalties):
        step[k] /= overshoot
    return decrement
