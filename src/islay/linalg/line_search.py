"""Choosing how far to go along a step of Newton's method (Nocedal and Wright 2006, chapter 3).

A length is a multiple of the step. The slope at a point is its score times the step, which is the rate at which the
loss falls with the length. At a length of 0 it is the Newton decrement.

Halving serves most losses. The logistic loss is nearly linear on one side of a bend and exponential on the other, which
makes Newton's steps poor in two ways. Under separation a step adds only 1 to the log odds, which must grow by about 30.
And a far row adds nothing to the Hessian until its bend is reached, so steps overshoot it, halving stops short of it,
and the next step does the same. `search` lengthens the first kind of step, and ends the second on the bend.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

_MAX_TRIALS, _MAX_IDLE_TRIALS = 60, 10
_ARMIJO = 1e-4  # the share of its promised decrease that a step must deliver
_WOLFE = 0.9  # the share of the slope that may remain at the end of a shortened step
_LOSS_ROUNDING = 1e-12  # relative
_SHORT_STEP_SLOPE = 0.3  # a step that leaves this share of the slope is short; on exp(-x) Newton's leaves 1 / e
_MAX_LENGTH = 8
_BISECTION_INTERVAL = 3  # one trial in so many bisects, so that the bracket is sure to shrink


class Iterate(NamedTuple):
    """The loss at the coefficients `at`. `score` is minus its gradient, and `extra` is for the caller's own use."""

    at: np.ndarray
    loss: float
    score: np.ndarray
    hessian: Any  # a matrix, None, or whatever the option `invert` takes
    extra: Any = None


Evaluate = Callable[[np.ndarray, bool], Iterate]
"""The loss at given coefficients. If the second argument is false it may leave out the Hessian."""


class Line(NamedTuple):
    """The loss along `step` from `point`."""

    evaluate: Evaluate
    point: Iterate
    step: np.ndarray

    def at(self, length: float, with_hessian: bool) -> Iterate:
        return self.evaluate(self.point.at + length * self.step, with_hessian)

    def slope(self, trial: Iterate) -> float:
        return trial.score @ self.step

    @property
    def rounding(self) -> float:
        return _LOSS_ROUNDING * (abs(self.point.loss) + 1)

    def is_lower(self, trial: Iterate, length: float) -> bool:
        """Whether Armijo's condition holds."""
        return trial.loss <= self.point.loss - _ARMIJO * length * self.slope(self.point) + self.rounding

    def is_idle(self, n_trials: int, length: float) -> bool:
        """Whether so short a length would pass by rounding error alone, and gain nothing."""
        return n_trials > _MAX_IDLE_TRIALS and length * self.slope(self.point) < self.rounding


def halve(line: Line, wants_hessian: bool) -> Iterate | None:
    """Return the first of the step, half of it and so on that meets Armijo's condition, or None if none does."""
    for n_halvings in range(_MAX_TRIALS):
        length = 0.5**n_halvings
        if line.is_idle(n_halvings, length):
            break
        # A step that had to be halved shows that the Hessian in use is poor.
        trial = line.at(length, wants_hessian or n_halvings > 0)
        if line.is_lower(trial, length):
            return trial
    return None


def search(line: Line, length: float, wants_hessian: bool, is_convex: bool) -> tuple[Iterate | None, float]:
    """Try `length`, then the whole step, then less. Return the point found, or None, and the next length to try."""
    decrement = line.slope(line.point)
    if length > 1:
        trial = line.at(length, True)
        if line.is_lower(trial, 1) and line.slope(trial) > -decrement:
            return trial, min(2 * length, _MAX_LENGTH) if line.slope(trial) > 0 else 1
    trial = line.at(1, wants_hessian)
    if line.is_lower(trial, 1):
        # A step from an older Hessian may be short merely because of that.
        is_newton_step = length == 1 and line.point.hessian is not None
        is_short = is_newton_step and wants_hessian and line.slope(trial) > _SHORT_STEP_SLOPE * decrement
        return trial, 2 if is_short else 1
    shortened = _shorten(line, trial, is_convex)
    return None if shortened is None else line.evaluate(shortened.at, True), 1


def _shorten(line: Line, at_high: Iterate, is_convex: bool) -> Iterate | None:
    """Narrow a bracket until a length meets Armijo's condition, and on a convex loss Wolfe's too.

    The trial is where the tangents at the two ends cross. That is the middle for a quadratic, and the bend for a loss
    that is linear on each side of one.
    """
    low, high, at_low = 0.0, 1.0, line.point
    for n_trials in range(1, _MAX_TRIALS):
        width, falling, rising = high - low, line.slope(at_low), -line.slope(at_high)
        if line.is_idle(n_trials, width):
            break
        share = 0.25  # for an end that tells nothing, such as an overflow
        if np.isfinite(at_high.loss) and rising > 0:
            share = (rising - (at_high.loss - at_low.loss) / width) / (rising + falling)
            # Where the loss rises exponentially, the tangents cross just short of the far end.
            if not 0 < share < (1 if low else 0.5) or n_trials % _BISECTION_INTERVAL == 0:
                share = 0.5
        length = low + share * width
        trial = line.at(length, False)
        if not line.is_lower(trial, length):
            high, at_high = length, trial
            continue
        low, at_low = length, trial
        if not is_convex or line.slope(trial) < _WOLFE * line.slope(line.point):
            break
    return at_low if low else None
