"""The quadratic approximation of one fit's loss, as coordinate descent reads and changes it.

The Hessian H is either given whole, or as Z' W Z through dense or sparse columns Z. A coordinate's *slope* is minus the
derivative of the approximation. Moving the coefficients by d changes the slopes by -H d. `state` holds that change, or
for columns the vector -W Z d, whose product with a column is the change in its slope.

A multinomial row has W = diag(a) - a p', where p are its probabilities and a = w p. The state then has -a_k Z d_k for
each class, and a last part for the sum of p_k Z d_k, so that a move costs two passes over a column and not K.
"""

from typing import NamedTuple

from islay.jit.linking import inline_helper, noinline_helper, short_loop_helper
from islay.jit.pointers import Pointer, ptr_add

HESSIAN, DENSE, SPARSE = range(3)


class Quadratic(NamedTuple):
    """The Hessians of all fits, or of one once `of_fit` has picked it."""

    storage: int
    n_classes: int  # 1 unless the response is multinomial and the storage has columns
    length: int  # of a row of a Hessian, or of a column
    values: Pointer  # a Hessian for each fit, or the columns one after another
    indices: Pointer  # the row of each value of a sparse column
    indptr: Pointer  # where each column starts among the values
    columns: Pointer  # the working set, which the coordinates count through
    weights: Pointer  # (n_fits, n_classes, length): the IRLS weights or a; for Hessians, a multiplier for each fit


class Work(NamedTuple):
    """Scratch space for one fit at a time."""

    state: Pointer
    saved_state: Pointer
    probabilities: Pointer  # (n_classes, length)
    history: Pointer  # the last few iterates
    target: Pointer  # coefficients to try
    steps: Pointer
    curvatures: Pointer  # for each group, a bound on the eigenvalues of its block of H
    groups: Pointer  # those that the sweeps visit
    coordinates: Pointer  # of those groups


@inline_helper
def of_fit(q: Quadratic, fit: int) -> Quadratic:
    is_whole = q.storage == HESSIAN
    values = ptr_add(q.values, fit * q.length * q.length if is_whole else 0)
    weights = ptr_add(q.weights, fit if is_whole else fit * q.n_classes * q.length)
    return Quadratic(q.storage, q.n_classes, q.length, values, q.indices, q.indptr, q.columns, weights)


@inline_helper
def state_size(q: Quadratic) -> int:
    return q.length if q.n_classes == 1 else (q.n_classes + 1) * q.length


@noinline_helper
def reset(q: Quadratic, work: Work) -> None:
    n = q.length
    for i in range(state_size(q)):
        work.state[i] = 0.0
    for i in range(n if q.n_classes > 1 else 0):
        total = 1e-300
        for k in range(q.n_classes):
            total += q.weights[k * n + i]
        for k in range(q.n_classes):
            work.probabilities[k * n + i] = q.weights[k * n + i] / total


@noinline_helper
def _change_for_class(q: Quadratic, state: Pointer, coordinate: int) -> float:
    j, k, n = q.columns[coordinate // q.n_classes], coordinate % q.n_classes, q.length
    own, shared, weights = ptr_add(state, k * n), ptr_add(state, q.n_classes * n), ptr_add(q.weights, k * n)
    total = 0.0
    if q.storage == DENSE:
        for i in range(n):
            total += q.values[j * n + i] * (own[i] + weights[i] * shared[i])
    else:
        for entry in range(q.indptr[j], q.indptr[j + 1]):
            i = q.indices[entry]
            total += q.values[entry] * (own[i] + weights[i] * shared[i])
    return total


@noinline_helper
def dot(first: Pointer, second: Pointer, size: int) -> float:
    total = 0.0
    for i in range(size):
        total += first[i] * second[i]
    return total


@noinline_helper
def add_multiple(target: Pointer, multiplier: float, source: Pointer, size: int) -> None:
    for i in range(size):
        target[i] += multiplier * source[i]


@noinline_helper
def _subtract_dense(column: Pointer, size: int, step: float, weights: Pointer, target: Pointer) -> None:
    for i in range(size):
        target[i] -= step * weights[i] * column[i]


@short_loop_helper
def _sparse_dot(values: Pointer, rows: Pointer, size: int, other: Pointer) -> float:
    """Keep two sums, so that an addition need not wait for the one before."""
    even, odd = values[size - 1] * other[rows[size - 1]] if size & 1 else 0.0, 0.0
    for entry in range(0, size - 1, 2):
        even += values[entry] * other[rows[entry]]
        odd += values[entry + 1] * other[rows[entry + 1]]
    return even + odd


@short_loop_helper
def _subtract_sparse(values: Pointer, rows: Pointer, size: int, step: float, weights: Pointer, target: Pointer) -> None:
    for entry in range(size):
        target[rows[entry]] -= step * weights[rows[entry]] * values[entry]


@inline_helper
def slope_change(q: Quadratic, state: Pointer, coordinate: int) -> float:
    """Return how much all the moves so far have changed a coordinate's slope."""
    if q.storage == HESSIAN:
        return state[coordinate]
    if q.n_classes > 1:
        return _change_for_class(q, state, coordinate)
    first = q.indptr[q.columns[coordinate]]
    column, size = ptr_add(q.values, first), q.indptr[q.columns[coordinate] + 1] - first
    if q.storage == DENSE:
        return dot(column, state, size)
    return _sparse_dot(column, ptr_add(q.indices, first), size, state)


@inline_helper
def _subtract_column(q: Quadratic, j: int, step: float, weights: Pointer, target: Pointer) -> None:
    first, size = q.indptr[j], q.indptr[j + 1] - q.indptr[j]
    if q.storage == DENSE:
        _subtract_dense(ptr_add(q.values, first), size, step, weights, target)
    else:
        _subtract_sparse(ptr_add(q.values, first), ptr_add(q.indices, first), size, step, weights, target)


@noinline_helper
def _move_class(q: Quadratic, work: Work, coordinate: int, step: float) -> None:
    j, first = q.columns[coordinate // q.n_classes], coordinate % q.n_classes * q.length
    _subtract_column(q, j, step, ptr_add(q.weights, first), ptr_add(work.state, first))
    _subtract_column(q, j, -step, ptr_add(work.probabilities, first), ptr_add(work.state, q.n_classes * q.length))


@inline_helper
def move(q: Quadratic, work: Work, coordinate: int, step: float) -> None:
    """Update the state for a step along one coordinate."""
    if q.storage == HESSIAN:
        add_multiple(work.state, -step * q.weights[0], ptr_add(q.values, coordinate * q.length), q.length)
    elif q.n_classes == 1:
        _subtract_column(q, q.columns[coordinate], step, q.weights, work.state)
    else:
        _move_class(q, work, coordinate, step)


@noinline_helper
def hessian_entry(q: Quadratic, work: Work, a: int, b: int) -> float:
    """Return H[a, b]. With sparse storage the two coordinates must belong to one column."""
    n, total = q.length, 0.0
    if q.storage == HESSIAN:
        return q.weights[0] * q.values[a * n + b]
    if q.storage == SPARSE and q.n_classes == 1:
        for entry in range(q.indptr[q.columns[a]], q.indptr[q.columns[a] + 1]):
            total += q.values[entry] * q.values[entry] * q.weights[q.indices[entry]]
        return total
    j, other = q.columns[a // q.n_classes], q.columns[b // q.n_classes]
    weights, probabilities = ptr_add(q.weights, a % q.n_classes * n), ptr_add(work.probabilities, b % q.n_classes * n)
    is_same_class = 1.0 if a % q.n_classes == b % q.n_classes else 0.0
    if q.storage == SPARSE:
        for entry in range(q.indptr[j], q.indptr[j + 1]):
            i = q.indices[entry]
            total += q.values[entry] * q.values[entry] * weights[i] * (is_same_class - probabilities[i])
    elif q.n_classes == 1:
        for i in range(n):
            total += q.values[j * n + i] * q.values[other * n + i] * weights[i]
    else:
        for i in range(n):
            total += q.values[j * n + i] * q.values[other * n + i] * weights[i] * (is_same_class - probabilities[i])
    return total
