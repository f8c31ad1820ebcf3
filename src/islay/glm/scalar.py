"""Maximising a likelihood in the logarithm of one parameter, with a pass over the rows at each step."""

from collections.abc import Callable

import numpy as np

_MAX_STEPS = 100
_MAX_STEP_LENGTH = 2.0
_LAST_STEP_LENGTH = 1e-5  # Newton's method then leaves an error of about its square


def maximise(derivatives: Callable[[float], tuple[float, float]], start: float, upper: float = np.inf) -> float:
    """Return the maximum, or `upper` if the likelihood still rises there.

    `derivatives` gives the score and the information. A step is Newton's if that stays between the points that are
    known to bracket the maximum, and otherwise bisects them.
    """
    at, low, high = min(start, upper), -np.inf, np.inf
    for _ in range(_MAX_STEPS):
        score, information = derivatives(at)
        if score > 0 and at >= upper:
            break
        low, high = (at, high) if score > 0 else (low, at)
        step = score / information if information > 0 else np.copysign(np.inf, score)
        following = min(at + np.clip(step, -_MAX_STEP_LENGTH, _MAX_STEP_LENGTH), upper)
        if not low <= following <= high:
            following = (low + high) / 2
        at, step = following, following - at
        if not abs(step) > _LAST_STEP_LENGTH:
            break
    return float(at)
