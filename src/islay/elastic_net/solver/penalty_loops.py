"""The penalty, and how far some coefficients are from the optimum under it."""

from typing import NamedTuple

import numpy as np

from islay.jit.decorators import compiled
from islay.jit.linking import inline_helper
from islay.jit.pointers import Pointer, as_pointers, ptr_add


class Penalty(NamedTuple):
    """The sum over groups of coordinates of l1 |b| + l2 |b|^2 / 2, where |b| is the group's Euclidean norm.

    Unless the penalty is grouped, each coordinate is a group. An infinite `l1` holds a group at 0.
    """

    l1: Pointer  # (n_fits, n_groups)
    l2: Pointer
    starts: Pointer  # each group's first coordinate, and then the number of coordinates


@inline_helper
def of_fit(penalty: Penalty, fit: int, n_groups: int) -> Penalty:
    return Penalty(ptr_add(penalty.l1, fit * n_groups), ptr_add(penalty.l2, fit * n_groups), penalty.starts)


@inline_helper
def group_norm(values: Pointer, first: int, stop: int) -> float:
    if stop == first + 1:
        return abs(values[first])
    squares = 0.0
    for coordinate in range(first, stop):
        squares += values[coordinate] * values[coordinate]
    return np.sqrt(squares)


@inline_helper
def group_penalty(penalty: Penalty, group: int, coefs: Pointer) -> float:
    norm = group_norm(coefs, penalty.starts[group], penalty.starts[group + 1])
    return norm * (penalty.l1[group] + penalty.l2[group] * norm / 2) if norm else 0.0


@compiled
def measure(coefs: np.ndarray, slopes: np.ndarray, penalty: Penalty, out: np.ndarray) -> None:
    """Set out[0] to each fit's penalty, and out[1] to its optimality residual.

    That is the largest distance, over the groups, from minus the loss's gradient to the penalty's subdifferential.
    """
    n_groups = len(penalty.starts) - 1
    for fit in range(len(coefs)):
        own = of_fit(as_pointers(penalty), fit, n_groups)
        b, s = ptr_add(as_pointers(coefs), fit * coefs.shape[1]), ptr_add(as_pointers(slopes), fit * coefs.shape[1])
        total = largest = 0.0
        for group in range(n_groups):
            first, stop = own.starts[group], own.starts[group + 1]
            norm = group_norm(b, first, stop)
            if norm:
                total += group_penalty(own, group, b)
                multiplier, squares = own.l1[group] / norm + own.l2[group], 0.0
                for coordinate in range(first, stop):
                    difference = s[coordinate] - multiplier * b[coordinate]
                    squares += difference * difference
                distance = np.sqrt(squares)
            else:
                distance = group_norm(s, first, stop) - own.l1[group]
            largest = distance if distance > largest else largest
        out[0, fit], out[1, fit] = total, largest


@compiled
def extrapolate(last: np.ndarray, earlier: np.ndarray, ratio: float, out: np.ndarray) -> None:
    """Continue the path in a straight line, and stop a coefficient at 0. One that has just left 0 goes on too."""
    for i in range(len(last)):
        value = last[i] + ratio * (last[i] - earlier[i])
        out[i] = value if value * last[i] > 0 else 0.0
