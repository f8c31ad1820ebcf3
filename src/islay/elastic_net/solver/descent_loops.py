"""Coordinate descent on a penalised quadratic (Friedman, Hastie and Tibshirani 2010).

A group's step is a proximal gradient step under a bound on its curvature, which for one coordinate is exact. Every few
sweeps the iterates are extrapolated by Anderson's method (Bertrand and Massias 2021). Once the sweeps have cost as much
as a Cholesky factor would, Newton's step on the active set is tried in its place. Either is kept only if it lowers the
objective.
"""

import numpy as np

from islay.elastic_net.solver import active_set_loops, penalty_loops, quadratic_loops
from islay.elastic_net.solver.active_set_loops import Factor
from islay.elastic_net.solver.penalty_loops import Penalty, group_norm, group_penalty
from islay.elastic_net.solver.quadratic_loops import HESSIAN, Quadratic, Work, hessian_entry, move, slope_change
from islay.jit.decorators import compiled
from islay.jit.linking import noinline_helper
from islay.jit.pointers import Pointer, as_pointers, ptr_add

MEMORY = 4  # the sweeps that one extrapolation combines
_NEARLY_ACTIVE = 0.9  # of its threshold; such a group is swept too, which is cheaper than finding it in a later round
_ANDERSON_JITTER = 1e-10


@noinline_helper
def _copy(target: Pointer, source: Pointer, size: int) -> None:
    for i in range(size):
        target[i] = source[i]


@noinline_helper
def _choose_groups(
    q: Quadratic, work: Work, penalty: Penalty, n_all: int, coefs: Pointer, slopes: Pointer
) -> tuple[int, int]:
    """List the groups to sweep and their coordinates, bound their curvatures by Gershgorin, and return the counts."""
    n_groups = size = 0
    for group in range(n_all):
        first, stop = penalty.starts[group], penalty.starts[group + 1]
        is_near = q.storage == HESSIAN or group_norm(slopes, first, stop) >= _NEARLY_ACTIVE * penalty.l1[group]
        if (is_near and penalty.l1[group] < np.inf) or group_norm(coefs, first, stop):
            bound = 0.0
            for a in range(first, stop):
                row_sum = 0.0
                for b in range(first, stop):
                    row_sum += abs(hessian_entry(q, work, a, b))
                bound = row_sum if row_sum > bound else bound
                work.coordinates[size] = a
                size += 1
            work.groups[n_groups], work.curvatures[group] = group, bound
            n_groups += 1
    return n_groups, size


@noinline_helper
def _sweep(q: Quadratic, work: Work, penalty: Penalty, n_groups: int, coefs: Pointer, slopes: Pointer) -> float:
    """Update each group in turn, and return the largest optimality residual that one had when its turn came."""
    largest, unshrunk = 0.0, work.steps
    for index in range(n_groups):
        group = work.groups[index]
        first, stop, curvature = penalty.starts[group], penalty.starts[group + 1], work.curvatures[group]
        if stop == first + 1:  # the same step without loops or roots, which is much the quicker for short columns
            value, total = curvature * coefs[first] + slopes[first], curvature + penalty.l2[group]
            value += slope_change(q, work.state, first)
            excess = abs(value) - penalty.l1[group]
            value = np.copysign(excess, value) / total if excess > 0 and total > 0 else 0.0
            step, coefs[first] = value - coefs[first], value
            if step:
                move(q, work, first, step)
                largest = abs(step) * total if abs(step) * total > largest else largest
            continue
        for a in range(first, stop):
            unshrunk[a] = curvature * coefs[a] + slopes[a] + slope_change(q, work.state, a)
        norm, total = group_norm(unshrunk, first, stop), curvature + penalty.l2[group]
        multiplier = (norm - penalty.l1[group]) / (norm * total) if norm > penalty.l1[group] and total > 0 else 0.0
        for a in range(first, stop):
            step = multiplier * unshrunk[a] - coefs[a]
            if step:
                coefs[a] = multiplier * unshrunk[a]
                move(q, work, a, step)
                largest = abs(step) * total if abs(step) * total > largest else largest
    return largest


@noinline_helper
def _anderson_target(work: Work, size: int, scratch: Pointer) -> None:
    """Set the target to the mixture of the last iterates whose mixture of steps is the shortest."""
    history, mixture = work.history, ptr_add(scratch, MEMORY * MEMORY)
    for a in range(MEMORY):
        for b in range(a + 1):
            total = 0.0
            for i in range(size):
                step = history[(a + 1) * size + i] - history[a * size + i]
                total += step * (history[(b + 1) * size + i] - history[b * size + i])
            scratch[a * MEMORY + b] = total
        mixture[a] = 1.0
    active_set_loops.cholesky(scratch, MEMORY, _ANDERSON_JITTER)
    active_set_loops.solve_lower(scratch, MEMORY, mixture)
    active_set_loops.solve_upper(scratch, MEMORY, mixture)
    total = 0.0
    for a in range(MEMORY):
        total += mixture[a]
    for i in range(size):
        value = 0.0
        for a in range(MEMORY):
            value += mixture[a] * history[(a + 1) * size + i]
        value /= total
        work.target[work.coordinates[i]] = value if value * history[MEMORY * size + i] > 0 else 0.0


@noinline_helper
def _try_target(
    q: Quadratic, work: Work, penalty: Penalty, n_groups: int, size: int, coefs: Pointer, slopes: Pointer
) -> None:
    """Move to the target if the objective is lower there. A quadratic changes by the step times its mean slope."""
    n_values, change = quadratic_loops.state_size(q), 0.0
    _copy(work.saved_state, work.state, n_values)
    for i in range(size):
        a = work.coordinates[i]
        work.steps[a] = work.target[a] - coefs[a]
        if work.steps[a]:
            move(q, work, a, work.steps[a])
    for i in range(n_values):
        work.saved_state[i] = (work.saved_state[i] + work.state[i]) / 2
    for i in range(size):
        a = work.coordinates[i]
        if work.steps[a]:
            change -= work.steps[a] * (slopes[a] + slope_change(q, work.saved_state, a))
    for index in range(n_groups):
        group = work.groups[index]
        change += group_penalty(penalty, group, work.target) - group_penalty(penalty, group, coefs)
    if change < 0:
        for i in range(size):
            coefs[work.coordinates[i]] = work.target[work.coordinates[i]]
    else:
        for i in range(n_values):
            work.state[i] = 2 * work.saved_state[i] - work.state[i]


@noinline_helper
def _minimise(
    q: Quadratic, work: Work, factor: Factor, penalty: Penalty, n_all: int, coefs: Pointer, slopes: Pointer,
    tolerance: float, max_sweeps: int,
) -> int:  # fmt: skip
    n_groups, size = _choose_groups(q, work, penalty, n_all, coefs, slopes)
    last_newton = 0
    for sweep in range(max_sweeps):
        if sweep % MEMORY == 0:
            for i in range(size):
                work.history[i] = coefs[work.coordinates[i]]
        if _sweep(q, work, penalty, n_groups, coefs, slopes) <= tolerance:
            return sweep + 1
        for i in range(size):
            work.history[(sweep % MEMORY + 1) * size + i] = coefs[work.coordinates[i]]
        if (sweep + 1) % MEMORY:
            continue
        n_active = 0
        for index in range(n_groups):
            first, stop = penalty.starts[work.groups[index]], penalty.starts[work.groups[index] + 1]
            n_active += stop - first if group_norm(coefs, first, stop) else 0
        cost_in_sweeps = n_active * n_active / (4 * q.length) + (0 if q.storage == HESSIAN else n_active / 4)
        if n_active <= factor.capacity and sweep - last_newton >= cost_in_sweeps:
            last_newton = sweep
            _copy(work.target, coefs, penalty.starts[n_all])
            active_set_loops.newton_target(q, work, factor, penalty, n_groups, coefs, slopes, n_active)
        else:
            _anderson_target(work, size, factor.vectors)
        _try_target(q, work, penalty, n_groups, size, coefs, slopes)
    return max_sweeps


@compiled
def descend(
    coefs: np.ndarray, slopes: np.ndarray, start: np.ndarray, fits: np.ndarray, tolerances: np.ndarray,
    quadratic: Quadratic, penalty: Penalty, work: Work, factor: Factor, max_sweeps: int,
) -> int:  # fmt: skip
    """Minimise each of the `fits`' quadratics, whose `slopes` are those at `coefs`, and return the number of sweeps.

    The descent begins at `start`, and overwrites `coefs`. With whole Hessians it keeps the slopes up to date too.
    """
    size, n_groups, scratch, n_sweeps = coefs.shape[1], len(penalty.starts) - 1, as_pointers(work), 0
    for fit in fits:
        q = quadratic_loops.of_fit(as_pointers(quadratic), fit)
        own = penalty_loops.of_fit(as_pointers(penalty), fit, n_groups)
        b, s = ptr_add(as_pointers(coefs), fit * size), ptr_add(as_pointers(slopes), fit * size)
        first = ptr_add(as_pointers(start), fit * size)
        quadratic_loops.reset(q, scratch)
        for a in range(size):
            if first[a] != b[a]:
                move(q, scratch, a, first[a] - b[a])
                b[a] = first[a]
        n_sweeps += _minimise(q, scratch, as_pointers(factor), own, n_groups, b, s, tolerances[fit], max_sweeps)
        for a in range(size if q.storage == HESSIAN else 0):
            s[a] += scratch.state[a]
    return n_sweeps
