"""Which solver runs when, and why. Every such choice is made in this module.

A machine is one two-class or regression fit, with n rows and p columns. Its problem is a quadratic programme in n
multipliers alpha, with the kernel matrix K. There are three solvers, and none is best everywhere.

Batched SMO (``batched_smo``)
    Sequential minimal optimisation of the dual, for many machines in one compiled call. It has almost no overhead, but
    suits only small, easy machines.
Decomposition (``decomposition``)
    SMO on working sets, with shrinking and a cache, for any kernel and any n. It is the quickest on well-conditioned
    problems, but can need millions of steps at a high cost C or with a polynomial kernel.
Interior point (``primal``)
    Newton steps on the primal. A few dozen suffice however ill-conditioned the problem is, and the result is exact to
    rounding. But it needs explicit features, and each step costs O(n p^2).

How hard a problem is cannot be told beforehand. So the rule is to give the solver that may be quicker about as much
time as the safer one would need, and then to switch. All limits count steps or estimated work and never read a clock,
so the results are reproducible.

The dual solvers stop on the *violation*, the largest failure of the optimality conditions. A solution has converged if
that is within ``limits.tolerance``, but they aim for ``limits.preferred_tolerance``. *Full precision is preferred* if
the second is smaller than the first, as the estimators arrange for data with few rows.

An ordinary fit enters at ``solve_machines``:

1. Small machines with dense rows and a built-in kernel get a short trial of batched SMO. Most pairs of classes in a
   one-versus-one fit end here. Each of the others starts afresh at 2 or 3.
2. A linear kernel (``_solve_linear``):
   a. If p x p systems are too large, decomposition runs as in 3.
   b. If full precision is preferred, the interior-point method runs at once.
   c. Otherwise decomposition gets a trial, and if that does not converge the interior-point method starts afresh.
3. Any other kernel (``_solve_dual``):
   a. Decomposition runs in float32, which is about twice as fast, if the tolerance and the kernel's values allow it.
   b. If that has not converged, decomposition goes on in float64, up to a limit on its steps.
   c. Slow convergence suggests that K has low numerical rank. So K is factored as L L', and the interior-point method
      solves the linear machine on the rows of L. If the rank proves too high, b and c are tried once more with higher
      limits.
   d. Decomposition finishes on K itself, from the better of its own iterate and that solution.

There are two other entries:

``solve_along_costs``
    Tuning solves one machine at rising costs. Each goes to 3, starting from the previous solution and reusing its
    kernel values. A linear kernel on many rows goes to 2 instead, since that is quicker even without a warm start.
``ExactLinearSolver``
    The maximal margin and support vector classifiers report exactly which rows are on the margin, so they use the
    interior-point method with no trial of SMO. They fall back on 3 only if p x p systems are too large.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np
from scipy import sparse

from islay.data.columns import Matrix
from islay.errors import DataError
from islay.runtime.job import Job, slices
from islay.svm.kernels.inner_product import DenseKernelMatrix, InnerProductKernelMatrix
from islay.svm.kernels.matrix import KernelMatrix
from islay.svm.solvers import batched_smo, precision, warm_starts
from islay.svm.solvers.decomposition import DecompositionSolver, DualIterate, SharedKernelValues
from islay.svm.solvers.primal import PrimalSolver
from islay.svm.solvers.problem import CompactSolutions, ProblemBatch, SolverLimits, SVMProblem, SVMSolution
from islay.svm.solvers.scheduling import machine_kernel_matrix, run_machines

# Step 1. A machine's trial gets about the nanoseconds that decomposition would take: a fixed part, which is larger when
# full precision is preferred, and a part for each row. The trial is skipped if that pays for too few rows of K.
_TRIAL_NS = 200_000
_FULL_PRECISION_TRIAL_NS = 3_000_000
_TRIAL_NS_PER_ROW = 500
_MIN_TRIAL_KERNEL_ROWS = 24
# A batch is one thread's task. It has about this many rows in all, unless that would be too few machines.
_ROWS_PER_BATCH = 6000
_MIN_MACHINES_PER_BATCH = 12

# Step 2. The data are *tall* if they have enough rows, both in all and for each column.
_MAX_PRIMAL_COLUMNS = 2000
_MIN_TALL_ROWS = 1000
_MIN_TALL_ROWS_PER_COLUMN = 4
_TALL_TRIAL_STEPS = 400
_NEWTON_ENTRIES_PER_TRIAL_STEP = 100  # A trial on tall data gets one more step for this many of the p x p entries.
_LARGE_NEWTON_SYSTEM = 1000  # If the data are not tall and both n and p exceed this, the trial is longer.

# Step 3. For each of the two attempts: the SMO steps for each row, counted from the start of the fit, and the highest
# rank that is worth trying once they are spent.
_SHORT_STEPS_PER_ROW = 40
_LONG_STEPS_PER_ROW = 400
_ATTEMPTS = ((_SHORT_STEPS_PER_ROW, 400), (_LONG_STEPS_PER_ROW, 2500))
# Float32 is tried only above this tolerance, and if the widest interval for a multiplier lies between these two costs.
_MIN_TOLERANCE_TO_TRY_FLOAT32 = 1e-9
_MIN_FLOAT32_COST = 1e-12
_MAX_FLOAT32_COST = 1e12
_HOPELESS_ROUNDING_ERROR = 0.05  # in the units of the decision function, whose margins are at -1 and 1

_MAX_WARM_STARTED_LINEAR_ROWS = 1500


def solve_machines(
    K: KernelMatrix,
    is_linear: bool,
    sizes: np.ndarray,
    make_batch: Callable[[np.ndarray], ProblemBatch],
    limits: SolverLimits,
    job: Job,
) -> CompactSolutions:
    """Solve all the machines of a fit.

    ``K`` is the kernel matrix of all the training rows, and ``sizes`` has each machine's number of rows. ``make_batch``
    builds the problems of the machines with the given indices, so that only those being solved take up memory.
    A solution keeps only the support vectors' multipliers, and the decision values of rows held out for calibration.
    """
    parts = _try_batched_smo(K, is_linear, sizes, make_batch, limits, job)
    is_unsolved = np.ones(len(sizes), bool)
    for part in parts:
        is_unsolved[part.machines] = False
    unsolved = np.flatnonzero(is_unsolved)

    def solve_one(index: int, limits: SolverLimits, job: Job) -> CompactSolutions:
        batch = make_batch(unsolved[index : index + 1])
        solve = _solve_linear if is_linear else _solve_dual
        solution = solve(machine_kernel_matrix(K, batch.rows), batch.problem, limits, job)
        held_out_values = solution.decision_values[batch.is_held_out]
        return CompactSolutions.of(unsolved[index], solution, batch.rows, solution.alpha != 0, held_out_values)

    if len(unsolved):
        parts += run_machines(solve_one, sizes[unsolved].tolist(), limits, job.part(len(unsolved) / len(sizes)))
    return CompactSolutions.concatenate(parts)


def solve_along_costs(
    K: KernelMatrix, is_linear: bool, problem: SVMProblem, costs: Sequence[float], limits: SolverLimits, job: Job
) -> list[SVMSolution]:
    """Solve one machine at each of some rising costs. ``problem`` is its problem at a cost of 1."""
    if is_linear and len(K) > _MAX_WARM_STARTED_LINEAR_ROWS:
        return [_solve_linear(K, problem.with_costs_times(cost), limits, job) for cost in costs]
    solutions: list[SVMSolution] = []
    shared_values: SharedKernelValues = {}
    previous = None
    for cost in costs:
        current = problem.with_costs_times(cost)
        start = None if previous is None else warm_starts.from_lower_cost(solutions[-1], previous, current)
        solutions.append(_solve_dual(K, current, limits, job, start, shared_values))
        previous = current
    return solutions


class ExactLinearSolver:
    """Solves one linear machine to full precision, at any number of costs. ``problem`` is at a cost of 1."""

    def __init__(self, K: InnerProductKernelMatrix, problem: SVMProblem, limits: SolverLimits, job: Job) -> None:
        self._K = K
        self._problem = problem
        self._limits = limits
        self._job = job
        self._primal = PrimalSolver(K.coordinates, problem, job) if _is_primal_affordable(K.coordinates) else None

    def solve(self, cost: float) -> SVMSolution:
        if self._primal is not None:
            return self._primal.solve(cost)
        return _solve_linear_dual(self._K, self._problem.with_costs_times(cost), self._limits, self._job)

    def total_slack(self, solution: SVMSolution) -> float:
        """Return the sum of the rows' hinge losses at a cost of 1, which is their slacks times their weights."""
        return float(self._problem.losses(self._problem.target - solution.decision_values).sum())

    def min_total_slack(self, huge_cost: float) -> float:
        """Return the least total slack of any hyperplane, which is its limit as the cost grows.

        That is a linear programme, which only the primal can solve. In the dual, ``huge_cost`` stands in for infinity.
        """
        if self._primal is not None:
            return self._primal.min_loss()
        return self.total_slack(self.solve(huge_cost))


def _try_batched_smo(
    K: KernelMatrix,
    is_linear: bool,
    sizes: np.ndarray,
    make_batch: Callable[[np.ndarray], ProblemBatch],
    limits: SolverLimits,
    job: Job,
) -> list[CompactSolutions]:
    """Step 1. Return, for each batch, the solutions of the machines that converge within their trials."""
    if not isinstance(K, DenseKernelMatrix):
        return []
    max_ns = (_FULL_PRECISION_TRIAL_NS if limits.prefers_full_precision else _TRIAL_NS) + _TRIAL_NS_PER_ROW * sizes
    is_worth_trying = _MIN_TRIAL_KERNEL_ROWS * batched_smo.kernel_row_ns(K, sizes) <= max_ns
    candidates = np.flatnonzero((sizes <= batched_smo.MAX_ROWS) & is_worth_trying)

    def try_batch(part: slice) -> CompactSolutions:
        machines = candidates[part]
        solved = batched_smo.solve_batch(K, is_linear, machines, make_batch(machines), max_ns[machines], limits)
        job.part(len(solved.machines) / len(sizes)).report(1)
        return solved

    machines_per_batch = max(_ROWS_PER_BATCH * len(sizes) // int(sizes.sum()), _MIN_MACHINES_PER_BATCH)
    return job.map(try_batch, slices(len(candidates), machines_per_batch))


def _solve_linear(K: KernelMatrix, problem: SVMProblem, limits: SolverLimits, job: Job) -> SVMSolution:
    """Step 2. Solve a machine with a linear kernel. The solution includes its coefficients w."""
    assert isinstance(K, InnerProductKernelMatrix)
    X = K.coordinates  # the rows, with K = X X'
    if not _is_primal_affordable(X):
        return _solve_linear_dual(K, problem, limits, job)
    if not limits.prefers_full_precision:
        trial_limits = replace(limits, max_iter=min(_linear_trial_steps(*X.shape), limits.max_iter))
        # The dual refuses columns in such large units that rounding swamps it. The primal rescales them.
        with suppress(DataError):
            solution = _solve_linear_dual(K, problem, trial_limits, job)
            if solution.converged or trial_limits.max_iter == limits.max_iter:  # or the user's max_iter is spent
                return solution
    return PrimalSolver(X, problem, job, limits.max_iter).solve()


def _is_primal_affordable(X: Matrix) -> bool:
    """Whether the p x p Newton systems are small enough. Dense rows with p > n are first reduced to n columns."""
    return (X.shape[1] if sparse.issparse(X) else min(X.shape)) <= _MAX_PRIMAL_COLUMNS


def _linear_trial_steps(n_rows: int, n_columns: int) -> int:
    """Return the number of SMO steps that take about as long as the interior-point method would."""
    if n_rows >= max(_MIN_TALL_ROWS, _MIN_TALL_ROWS_PER_COLUMN * n_columns):
        # On tall data SMO wins only if few rows are support vectors, and that soon shows.
        return _TALL_TRIAL_STEPS + n_columns**2 // _NEWTON_ENTRIES_PER_TRIAL_STEP
    is_newton_slow = min(n_rows, n_columns) > _LARGE_NEWTON_SYSTEM
    return (_LONG_STEPS_PER_ROW if is_newton_slow else _SHORT_STEPS_PER_ROW) * n_rows


def _solve_linear_dual(K: InnerProductKernelMatrix, problem: SVMProblem, limits: SolverLimits, job: Job) -> SVMSolution:
    """Solve a linear machine as in step 3, and add its coefficients w = X' alpha."""
    solution = _solve_dual(K, problem, limits, job)
    return solution._replace(coef=K.coordinates.T @ solution.alpha)


def _solve_dual(
    K: KernelMatrix,
    problem: SVMProblem,
    limits: SolverLimits,
    job: Job,
    start: DualIterate | None = None,
    shared_values: SharedKernelValues | None = None,
) -> SVMSolution:
    """Step 3. Solve a machine with any kernel, from ``start`` or else from alpha = 0."""
    iterate = start or DualIterate(problem, np.zeros(len(problem)), problem.target.copy())
    solver = DecompositionSolver(job, min(_SHORT_STEPS_PER_ROW * len(problem), limits.max_iter), shared_values)
    converged = False
    if (K_float32 := _in_float32_if_adequate(K, problem, limits)) is not None:
        precision.run_in_float32(solver, K, K_float32, iterate, limits)
        converged = iterate.violation <= limits.preferred_tolerance
    if not converged:
        iterate = _run_in_float64(solver, K, iterate, limits)
        # A small violation proves nothing if the gradient's rounding error is larger than the tolerance.
        converged = max(iterate.violation, precision.gradient_noise(K, iterate)) <= limits.tolerance
    return iterate.to_solution(max(solver.n_steps, 1), bool(converged))


def _in_float32_if_adequate(K: KernelMatrix, problem: SVMProblem, limits: SolverLimits) -> KernelMatrix | None:
    """Step 3a. Return K in float32, or None if that precision would bring the solver nowhere near the solution."""
    if limits.preferred_tolerance <= _MIN_TOLERANCE_TO_TRY_FLOAT32 or (K_float32 := K.to_float32()) is None:
        return None
    max_alpha = problem.box_widths  # each multiplier's upper bound less its lower one
    if not _MIN_FLOAT32_COST < max_alpha.max() < _MAX_FLOAT32_COST:
        return None
    # This bounds each row's rounding error with all n multipliers at their largest. Float32 is hopeless if even one
    # multiplier's share of that, 1 / n, is too much for every row.
    if K_float32.rounding_bound(max_alpha).min() > _HOPELESS_ROUNDING_ERROR * len(problem):
        return None
    return K_float32


def _run_in_float64(
    solver: DecompositionSolver, K: KernelMatrix, iterate: DualIterate, limits: SolverLimits
) -> DualIterate:
    """Steps 3b to 3d. Return the last iterate, which is a new object if the low-rank solution was adopted.

    No run is asked for a violation below the gradient's rounding error, which it could never reach.
    """
    for steps_per_row, max_rank in _ATTEMPTS:
        solver.max_steps = min(steps_per_row * len(K), limits.max_iter)
        tolerance = max(limits.preferred_tolerance, precision.gradient_noise(K, iterate))
        solver.run(K, iterate, tolerance, limits.cache_bytes)
        if iterate.violation <= limits.tolerance or solver.n_steps >= limits.max_iter:
            return iterate
        restart = warm_starts.from_low_rank_factor(K, iterate.problem, max_rank, limits, solver.job)
        if restart is not None:
            if precision.gradient_noise(K, restart) > _HOPELESS_ROUNDING_ERROR:
                raise DataError(
                    "The kernel's values are so large that rounding swamps the fit. "
                    "Standardize the columns, or lower gamma, degree or C."
                )
            iterate = min(iterate, restart, key=DualIterate.duality_gap)
            break
    solver.max_steps = limits.max_iter
    solver.run(K, iterate, max(limits.tolerance, precision.gradient_noise(K, iterate)), limits.cache_bytes)
    return iterate
