"""Newton's method with a line search, for a smooth convex loss that is a sum over rows.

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
from scipy import linalg

from islay.linalg import line_search, triangular
from islay.linalg.line_search import Evaluate, Iterate, Line

MAX_STEPS = 200

# These are decrements, relative to the scale of the loss.
_SLOW_TOLERANCE = 1e-14  # enough if the decrement has stopped falling quickly
_STALLED_TOLERANCE = 1e-10  # enough if no step lowers the loss
_MIN_HESSIAN = 1e-30


@dataclass(frozen=True)
class NewtonOptions:
    """The loss is a sum over rows of total weight `scale`, in coordinates where its Hessian is of about that size.

    An older Hessian serves while each step cuts the decrement to `patience` times the last one; at 0 none is reused.
    With `is_rough` the Hessian on offer is only approximate, so near the optimum BFGS updates do better. The method
    stops when the decrement is under `tolerance` times `scale`, or the loss is under `target_loss`. A caller that will
    make a last pass of its own can turn off `ends_with_hessian`. One whose Hessian has a structure to exploit, and
    is never reused, can `invert` it in its own way, into anything that multiplies a vector. `searches_lines` replaces
    step halving by `line_search.search`, which suits a loss like the logistic. A result under `target_loss` may lack
    its Hessian. The first `n_bfgs_steps` ask for no Hessian, however slow they are.
    """

    scale: float
    patience: float = 0.0
    is_rough: bool = False
    tolerance: float = 1e-17
    max_steps: int = MAX_STEPS
    target_loss: float = -np.inf
    ends_with_hessian: bool = True
    invert: Callable[[Any], Any] | None = None
    searches_lines: bool = False
    n_bfgs_steps: int = 0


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
    length = 1.0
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
        is_slow &= n_steps >= options.n_bfgs_steps
        is_last = options.ends_with_hessian and decrement <= 10 * tolerance
        uses_hessian = not options.is_rough or decrement > 1
        wants_hessian = (is_slow or is_last) and (uses_hessian or options.ends_with_hessian)
        line = Line(evaluate, point, step)
        if options.searches_lines:
            # A longer step spoils the coefficients that have converged, so the last steps are Newton's own.
            if options.is_rough or decrement <= _SLOW_TOLERANCE * options.scale:
                length = 1
            following, length = line_search.search(line, length, wants_hessian, not options.is_rough)
        else:
            following = line_search.halve(line, wants_hessian)
        if following is None:
            converged = decrement <= _STALLED_TOLERANCE * options.scale
            break
        if following.hessian is not None and uses_hessian:
            inverse = _inverse(following.hessian, options)
        else:
            inverse = inverse.updated(following.at - point.at, point.score - following.score)
        point = following
        last_decrement = decrement
        n_steps += 1
    if point.hessian is None and options.ends_with_hessian and not point.loss <= options.target_loss:
        point = evaluate(point.at, True)
    return NewtonResult(point, n_steps, converged)


class _InverseHessian(NamedTuple):
    """The inverse of R'R, plus BFGS updates. The inverse itself would cost twice as much again as R does.

    An update is s u' + u s', for a step s. `left` has the rows s and u of each, and `right` has u and s.
    """

    r_factor: np.ndarray
    left: np.ndarray
    right: np.ndarray

    def __matmul__(self, vector: np.ndarray) -> np.ndarray:
        product = linalg.blas.dtrsv(self.r_factor, linalg.blas.dtrsv(self.r_factor, vector, trans=1))
        return product + (self.right @ vector) @ self.left if len(self.left) else product

    def updated(self, step: np.ndarray, gradient_change: np.ndarray) -> "_InverseHessian":
        curvature = step @ gradient_change
        if not curvature > 0:
            return self
        predicted_step = self @ gradient_change
        u = (step * (1 + gradient_change @ predicted_step / curvature) / 2 - predicted_step) / curvature
        left, right = np.concatenate([self.left, [step, u]]), np.concatenate([self.right, [u, step]])
        return _InverseHessian(self.r_factor, left, right)


def _inverse(hessian: np.ndarray | None, options: NewtonOptions) -> _InverseHessian:
    """Invert the Hessian with a ridge just above rounding error, so that a direction of separation stays finite."""
    assert hessian is not None
    if options.invert is not None:
        return options.invert(hessian)
    size = max(hessian.diagonal().max(), _MIN_HESSIAN * options.scale)
    no_updates = np.empty((0, len(hessian)))
    return _InverseHessian(triangular.ridged_cholesky(hessian.copy(), size), no_updates, no_updates)
