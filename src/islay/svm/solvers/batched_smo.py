"""The batched solver: many small machines by plain SMO, with little Python overhead for each.

A machine is one two-class or regression SVM, and SMO is sequential minimal optimisation of its dual.

The machines' problems are concatenated, and one compiled call (``batched_smo_loops``) tries them in turn, each within a
limit on its work. This module checks the results and keeps those of the solved machines, using array
operations on the whole batch. ``dispatch`` chooses the machines and the limits, and passes on those that fail.

The solver gives the signed multipliers alpha, the intercept b and the gradient target - K alpha, where K is the kernel
matrix and the target is the label, +1 or -1, or the response. So the decision values, K alpha + b, need no further
kernel values. A solution keeps those of the rows that are held out for calibration, and the support vectors' alpha.
"""

import numpy as np
from scipy import sparse

from islay.svm.kernels.inner_product import DenseKernelMatrix
from islay.svm.solvers import batched_smo_loops
from islay.svm.solvers.problem import CompactSolutions, ProblemBatch, SolverLimits
from islay.svm.solvers.smo_loops import MAX_SMO_ROWS

MAX_ROWS = MAX_SMO_ROWS
"""The most rows that a machine may have, since SMO takes all of them as one working set."""

_RELATIVE_ROUNDING = 1e-15  # of one update of the gradient
_NEGLIGIBLE_ERROR = 1e-9  # An error in the gradient that is smaller than this is accepted at any tolerance.


def kernel_row_ns(K: DenseKernelMatrix, n_rows: np.ndarray) -> np.ndarray:
    """Return the estimated nanoseconds for one row of the kernel matrix of each machine, given its rows."""
    n_columns = K.coordinates.shape[1]
    return n_rows * (batched_smo_loops.NS_PER_VALUE + batched_smo_loops.NS_PER_VALUE_AND_COLUMN * n_columns)


def solve_batch(
    K: DenseKernelMatrix,
    is_linear: bool,
    machines: np.ndarray,
    batch: ProblemBatch,
    max_ns: np.ndarray,
    limits: SolverLimits,
) -> CompactSolutions:
    """Return the solutions of those of the ``machines`` that need no other solver.

    ``K`` is the kernel matrix of all the training rows, and ``max_ns`` limits each machine's estimated work, in
    nanoseconds. Machine m has the entries from ``batch.starts[m]`` to ``batch.starts[m + 1]`` of the batch's arrays,
    and ``batch.rows`` gives each entry's index among the training rows.
    """
    problem, rows, starts = batch.problem, batch.rows, batch.starts
    n_machines = len(starts) - 1
    alpha, gradient = np.zeros((2, len(rows)))
    intercepts = np.zeros(n_machines)
    n_iter = np.zeros(n_machines, np.int64)  # It stays 0 for a machine that is not solved.
    kernel = (K.coordinates, K.offsets, K.degree)
    problems = (rows, starts, problem.target, problem.bounds)
    outputs = (alpha, gradient, intercepts, n_iter)
    batched_smo_loops.solve_batch(*kernel, *problems, limits.preferred_tolerance, max_ns, *outputs)

    # SMO updates the gradient and never recomputes it, so its rounding errors add up, as the square root of the number
    # of steps. Each is proportional to the size of the terms of K alpha, and ``K.magnitudes`` has each row's factor in
    # that size. If the errors could exceed the tolerance, the result is rejected.
    weighted_magnitudes = np.add.reduceat(np.abs(alpha) * K.magnitudes[rows], starts[:-1])
    error = _RELATIVE_ROUNDING * np.sqrt(n_iter) * K.magnitudes.max() * weighted_magnitudes
    is_accurate = error < max(limits.preferred_tolerance, _NEGLIGIBLE_ERROR)
    is_solved = (n_iter > 0) & (n_iter <= limits.max_iter) & is_accurate

    sizes = np.diff(starts)
    row_intercepts, row_machines = np.repeat(intercepts, sizes), np.repeat(machines, sizes)
    is_row_solved = np.repeat(is_solved, sizes)
    alpha[~is_row_solved] = gradient[~is_row_solved] = 0
    terms = problem.objective_terms(alpha, gradient, row_intercepts)
    objectives, gaps = np.add.reduceat(terms, starts[:-1], axis=1)
    coef = np.empty((n_machines, 0))
    if is_linear:  # w = X' alpha
        coef = sparse.csr_array((alpha, rows, starts), (n_machines, len(K))) @ K.coordinates
    support, held_out = np.flatnonzero(alpha), np.flatnonzero(batch.is_held_out & is_row_solved)
    return CompactSolutions(
        machines=machines[is_solved],
        intercepts=intercepts[is_solved],
        dual_objectives=objectives[is_solved],
        duality_gaps=gaps[is_solved],
        n_iter=n_iter[is_solved],
        converged=is_solved[is_solved],
        coef=coef[is_solved],
        support_machines=row_machines[support],
        support=rows[support],
        alpha=alpha[support],
        held_out_machines=row_machines[held_out],
        held_out_values=problem.target[held_out] - gradient[held_out] + row_intercepts[held_out],
    )
