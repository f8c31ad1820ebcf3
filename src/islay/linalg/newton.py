"""Newton's method with step halving, for a smooth convex loss that is a sum over rows.

Each step is H^-1 g, where g is the score (minus the gradient of the loss) and H the Hessian. Progress is measured by
the Newton decrement g' H^-1 g, which is about twice the loss that is still to be gained, and does not depend on the
coordinates (Boyd and Vandenberghe 2004, section 9.5).

The Hessian costs much more than the score. So while the steps converge quickly, the last Hessian is kept and improved
by BFGS updates (Nocedal and Wright 2006, section 6.1). The result has the exact Hessian, which inference needs.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from islay.linalg import triangular

MAX_STEPS = 200
_MAX_HALVINGS, _MAX_IDLE_HALVINGS = 60, 10
_ARMIJO = 1e-4  # the share of its promised decrease that a step must deliver
_LOSS_ROUNDING = 1e-12  # relative

# These are decrements, relative to the scale of the loss.
_SLOW_TOLERANCE = 1e-14  # enough if the decrement has stopped falling quickly
_STALLED_TOLERANCE = 1e-10  # enough if no step lowers the loss
_MIN_HESSIAN = 1e-30


class Iterate(NamedTuple):
    """The loss at the coefficients `at`. `score` is minus its gradient, and `extra` is for the caller's own use."""

    at: np.ndarray
    loss: float
    score: np.ndarray
    hessian: Any  # a matrix, None, or whatever the option `invert` takes
    extra: Any = None


Evaluate = Callable[[np.ndarray, bool], Iterate]
"""From coefficients, and whether the Hessian is wanted, to the loss there."""


@dataclass(frozen=True)
class NewtonOptions:
    """The loss is a sum over rows of total weight `scale`, in coordinates where its Hessian is of about that size.

    An older Hessian serves while each step cuts the decrement to `patience` times the last one; at 0 none is reused.
    With `is_rough` the Hessian on offer is only approximate, so near the optimum BFGS updates do better. The method
    stops when the decrement is under `tolerance` times `scale`, or the loss is under `target_loss`. A caller that will
    make a last pass of its own can turn off `ends_with_hessian`. One whose Hessian has a structure to exploit, and
    is never reused, can `invert` it in its own way, into anything that multiplies a vector.
    """

    scale: float
    patience: float = 0.0
    is_rough: bool = False
    tolerance: float = 1e-17
    max_steps: int = MAX_STEPS
    target_loss: float = -np.inf
    ends_with_hessian: bool = True
    invert: Callable[[Any], Any] | None = None


class NewtonResult(NamedTuple):
    point: Iterate
    steps: int
    converged: bool


def minimise(
    evaluate: Evaluate, start: np.ndarray, options: NewtonOptions, hessian: np.ndarray | None = None
) -> NewtonResult:
    """Minimise the loss from `start`. `hessian` is a guess that spares computing the first one."""
    point = evaluate(start, hessian is None)
    inverse = _inverse(point.hessian if hessian is None else hessian, options)
    tolerance = options.tolerance * options.scale
    last_decrement = np.inf
    n_steps = 0
    converged = False
    while n_steps < options.max_steps and point.loss > options.target_loss:
        step = inverse @ point.score
        decrement = point.score @ step
        # Under separation the decrement falls only by a constant factor, and never down to rounding error.
        if decrement <= tolerance or last_decrement / 4 < decrement <= _SLOW_TOLERANCE * options.scale:
            if point.hessian is not None or not options.ends_with_hessian:
                converged = True
                break
            # Convergence is confirmed only by the exact Hessian.
            point = evaluate(point.at + step, True)
            inverse = _inverse(point.hessian, options)
            n_steps += 1
            continue
        is_slow = not options.patience or decrement > options.patience * last_decrement
        is_last = options.ends_with_hessian and decrement <= 10 * tolerance
        following = _halve_until_lower(evaluate, point, step, wants_hessian=is_slow or is_last)
        if following is None:
            converged = decrement <= _STALLED_TOLERANCE * options.scale
            break
        if following.hessian is not None and (not options.is_rough or decrement > 1):
            inverse = _inverse(following.hessian, options)
        else:
            inverse = _bfgs_update(inverse, following.at - point.at, point.score - following.score)
        point = following
        last_decrement = decrement
        n_steps += 1
    if point.hessian is None and options.ends_with_hessian:
        point = evaluate(point.at, True)
    return NewtonResult(point, n_steps, converged)


def _halve_until_lower(evaluate: Evaluate, point: Iterate, step: np.ndarray, wants_hessian: bool) -> Iterate | None:
    """Return the first of the step, half of it and so on that meets Armijo's condition, or None if none does."""
    decrement = point.score @ step
    rounding = _LOSS_ROUNDING * (abs(point.loss) + 1)
    for n_halvings in range(_MAX_HALVINGS):
        length = 0.5**n_halvings
        if n_halvings > _MAX_IDLE_HALVINGS and length * decrement < rounding:
            break  # so short a step would pass by rounding error alone, and gain nothing
        # A step that had to be halved shows that the Hessian in use is poor.
        following = evaluate(point.at + length * step, wants_hessian or n_halvings > 0)
        if following.loss <= point.loss - _ARMIJO * length * decrement + rounding:
            return following
    return None


def _inverse(hessian: np.ndarray | None, options: NewtonOptions) -> np.ndarray:
    """Invert the Hessian with a ridge just above rounding error, so that a direction of separation stays finite."""
    assert hessian is not None
    if options.invert is not None:
        return options.invert(hessian)
    size = max(hessian.diagonal().max(), _MIN_HESSIAN * options.scale)
    inverse_factor = triangular.inverse(triangular.ridged_cholesky(hessian.copy(), size))
    return inverse_factor @ inverse_factor.T


def _bfgs_update(inverse: np.ndarray, step: np.ndarray, gradient_change: np.ndarray) -> np.ndarray:
    """Return the updated inverse Hessian. The update is written as s u' + u s', which takes one matrix product."""
    curvature = step @ gradient_change
    if not curvature > 0:
        return inverse
    predicted_step = inverse @ gradient_change
    u = (step * (1 + gradient_change @ predicted_step / curvature) / 2 - predicted_step) / curvature
    pair = np.array([step, u])
    return inverse + pair.T @ np.ascontiguousarray(pair[::-1])
