"""Compiled least squares by modified Gram-Schmidt, for the steps of stepwise selection and for each subset's fit.

A column of the model is a row of these matrices, so that it is contiguous. The response is the last row.
"""

import numpy as np

from islay.jit.decorators import compiled, helper


@helper
def dot(rows: np.ndarray, first: int, others: np.ndarray, second: int, length: int) -> float:
    total = 0.0
    for k in range(np.uint64(length)):
        total += rows[np.uint64(first), k] * others[np.uint64(second), k]
    return total


@helper
def _project_out(rows: np.ndarray, row: int, basis: np.ndarray, rank: int, length: int) -> None:
    """Take from a row its part along each of the first `rank` rows of an orthonormal basis."""
    for direction in range(rank):
        size = dot(rows, row, basis, direction, length)
        for k in range(np.uint64(length)):
            rows[np.uint64(row), k] -= size * basis[np.uint64(direction), k]


@helper
def _orthonormalise(rows: np.ndarray, start: int, stop: int, length: int, tolerance: float, basis: np.ndarray) -> int:
    """Fill `basis` from some rows by Gram-Schmidt, and return its rank. A row with no norm left is passed over."""
    rank = 0
    for row in range(start, stop):
        for k in range(np.uint64(length)):
            basis[np.uint64(rank), k] = rows[np.uint64(row), k]
        _project_out(basis, rank, basis, rank, length)
        norm = np.sqrt(dot(basis, rank, basis, rank, length))
        if norm > tolerance:
            for k in range(np.uint64(length)):
                basis[np.uint64(rank), k] /= norm
            rank += 1
    return rank


@helper
def explained(
    rows: np.ndarray, start: int, stop: int, target: int, length: int, tolerance: float, basis: np.ndarray
) -> float:
    """Return the squared norm of the projection of the row `target` on the span of some rows."""
    if stop == start + 1:
        square = dot(rows, start, rows, start, length)
        return dot(rows, start, rows, target, length) ** 2 / square if square > tolerance * tolerance else 0.0
    total = 0.0
    for direction in range(_orthonormalise(rows, start, stop, length, tolerance, basis)):
        total += dot(basis, direction, rows, target, length) ** 2
    return total


@compiled
def take_step(
    vectors: np.ndarray, starts: np.ndarray, taken: int, is_left: np.ndarray, tolerance: float, gains: np.ndarray
) -> None:
    """Regress the term `taken`, unless it is -1, out of the others, and set the sum of squares that each would explain.

    A term's vectors are the rows from its start to the next term's. The last row is the target.
    """
    target, length, widest = len(vectors) - 1, vectors.shape[1], 1
    for term in range(len(gains)):
        widest = max(widest, starts[term + 1] - starts[term])
    basis, scratch = np.empty((widest, length)), np.empty((widest, length))
    rank = 0 if taken < 0 else _orthonormalise(vectors, starts[taken], starts[taken + 1], length, tolerance, basis)
    _project_out(vectors, target, basis, rank, length)
    for term in range(len(gains)):
        if is_left[term]:
            for row in range(starts[term], starts[term + 1]):
                _project_out(vectors, row, basis, rank, length)
            gains[term] = explained(vectors, starts[term], starts[term + 1], target, length, tolerance, scratch)


@compiled
def refit(
    vectors: np.ndarray,
    is_wanted: np.ndarray,
    tolerance: float,
    fitted: np.ndarray,
    basis: np.ndarray,
    R: np.ndarray,
    residuals: np.ndarray,
    slopes: np.ndarray,
) -> int:
    """Set the slopes of the wanted columns, and return their rank. A column that others explain is passed over.

    The next four arrays carry the last call's factorisation, of which the leading part that is still wanted is kept.
    `fitted` lists its columns, and ends with -1. Row k of R has column k's coordinates in the `basis`, and ends with
    the response's coordinate k. Row k of `residuals` is what the first k columns leave of the response.
    """
    rank, length, is_new = 0, vectors.shape[1], is_wanted.copy()
    while fitted[rank] >= 0 and is_wanted[fitted[rank]]:
        is_new[fitted[rank]] = False
        rank += 1
    for column in range(len(is_new)):
        if not is_new[column] or rank == len(basis):
            continue
        for k in range(np.uint64(length)):
            basis[np.uint64(rank), k] = vectors[np.uint64(column), k]
        for direction in range(rank):
            R[rank, direction] = size = dot(basis, rank, basis, direction, length)
            for k in range(np.uint64(length)):
                basis[np.uint64(rank), k] -= size * basis[np.uint64(direction), k]
        R[rank, rank] = norm = np.sqrt(dot(basis, rank, basis, rank, length))
        if norm > tolerance:
            R[rank, -1] = effect = dot(basis, rank, residuals, rank, length) / norm
            for k in range(np.uint64(length)):
                basis[np.uint64(rank), k] /= norm
                residuals[np.uint64(rank + 1), k] = residuals[np.uint64(rank), k] - effect * basis[np.uint64(rank), k]
            fitted[rank] = column
            rank += 1
    fitted[rank] = -1
    effects = np.empty(rank)
    for direction in range(rank):
        effects[direction] = R[direction, -1]
    for direction in range(rank - 1, -1, -1):
        slopes[fitted[direction]] = slope = effects[direction] / R[direction, direction]
        for k in range(np.uint64(direction)):
            effects[k] -= slope * R[np.uint64(direction), k]
    return rank
