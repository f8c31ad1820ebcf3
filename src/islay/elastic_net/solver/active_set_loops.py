"""Newton's step on the coordinates that are not 0, for correlated columns on which coordinate descent crawls.

While no sign changes, the lasso's penalty is linear, so one Cholesky factor L gives the minimum. A coefficient that
would change sign stops at 0 and is held there. In the coordinates y = L' step, holding it is a projection, so the
factor is never computed again (the range-space form of an active-set method; Nocedal and Wright 2006, chapter 16).
"""

from typing import NamedTuple

import numpy as np

from islay.elastic_net.solver.penalty_loops import Penalty, group_norm
from islay.elastic_net.solver.quadratic_loops import Quadratic, Work, add_multiple, dot, hessian_entry, slope_change
from islay.jit.linking import noinline_helper
from islay.jit.pointers import Pointer, ptr_add

MAX_HELD = 32
_JITTER = 1e-12  # relative; along a direction that the loss ignores, the step then runs on to the first change of sign


class Factor(NamedTuple):
    """Scratch space for up to `capacity` coordinates."""

    capacity: int
    lower: Pointer  # L, by rows
    vectors: Pointer  # y, the step, and then an orthonormal vector for each coefficient that is held
    members: Pointer  # the coordinates
    has_kink: Pointer  # whether the penalty has a kink where that coordinate is 0


@noinline_helper
def cholesky(lower: Pointer, size: int, jitter: float) -> None:
    """Factor a positive semidefinite matrix in place, with its diagonal raised by the share `jitter`."""
    for a in range(size):
        row = ptr_add(lower, a * size)
        for b in range(a):
            row[b] = (row[b] - dot(row, ptr_add(lower, b * size), b)) / lower[b * size + b]
        remainder = row[a] - dot(row, row, a)
        row[a] = np.sqrt((remainder if remainder > 0 else 0.0) + jitter * row[a] + 1e-300)


@noinline_helper
def solve_lower(lower: Pointer, size: int, values: Pointer) -> None:
    for a in range(size):
        values[a] = (values[a] - dot(ptr_add(lower, a * size), values, a)) / lower[a * size + a]


@noinline_helper
def solve_upper(lower: Pointer, size: int, values: Pointer) -> None:
    for a in range(size - 1, -1, -1):
        values[a] /= lower[a * size + a]
        add_multiple(values, -values[a], ptr_add(lower, a * size), a)


@noinline_helper
def _fill_system(
    q: Quadratic,
    work: Work,
    factor: Factor,
    penalty: Penalty,
    n_groups: int,
    coefs: Pointer,
    slopes: Pointer,
    size: int,
) -> None:
    """Fill in the objective's Hessian and minus its gradient, for the groups that are not 0."""
    a = 0
    for index in range(n_groups):
        group = work.groups[index]
        first, stop = penalty.starts[group], penalty.starts[group + 1]
        norm = group_norm(coefs, first, stop)
        for coordinate in range(first, stop if norm else first):
            row, shrinkage = ptr_add(factor.lower, a * size), penalty.l1[group] / norm
            factor.members[a], factor.has_kink[a] = coordinate, stop == first + 1 and shrinkage > 0
            slope = slopes[coordinate] + slope_change(q, work.state, coordinate)
            factor.vectors[a] = slope - (shrinkage + penalty.l2[group]) * coefs[coordinate]
            for b in range(a + 1):
                other = factor.members[b]
                row[b] = hessian_entry(q, work, coordinate, other)
                if other >= first and stop > first + 1:
                    row[b] += shrinkage * ((a == b) - coefs[coordinate] * coefs[other] / (norm * norm))
            row[a] += penalty.l2[group]
            a += 1


@noinline_helper
def newton_target(
    q: Quadratic,
    work: Work,
    factor: Factor,
    penalty: Penalty,
    n_groups: int,
    coefs: Pointer,
    slopes: Pointer,
    size: int,
) -> None:
    """Move `work.target`, which comes as a copy of `coefs`, by Newton's step on its `size` active coordinates."""
    _fill_system(q, work, factor, penalty, n_groups, coefs, slopes, size)
    y, step, target = factor.vectors, ptr_add(factor.vectors, size), work.target
    cholesky(factor.lower, size, _JITTER)
    solve_lower(factor.lower, size, y)
    for n_held in range(MAX_HELD):
        for a in range(size):
            step[a] = y[a]
        solve_upper(factor.lower, size, step)
        share, blocking = 1.0, -1
        for a in range(size):
            value = target[factor.members[a]]
            if factor.has_kink[a] and value * (value + share * step[a]) < 0:
                share, blocking = -value / step[a], a
        for a in range(size):
            if target[factor.members[a]] or not factor.has_kink[a]:
                target[factor.members[a]] += share * step[a]
        if blocking < 0:
            return
        target[factor.members[blocking]] = 0.0
        normal = ptr_add(factor.vectors, (2 + n_held) * size)
        for a in range(size):
            normal[a] = a == blocking
            y[a] *= 1 - share
        solve_lower(factor.lower, size, normal)
        for earlier in range(n_held):
            other = ptr_add(factor.vectors, (2 + earlier) * size)
            add_multiple(normal, -dot(normal, other, size), other, size)
        length = np.sqrt(dot(normal, normal, size))
        for a in range(size):
            normal[a] /= length
        add_multiple(y, -dot(y, normal, size), normal, size)
