"""The book's linear classifiers (sections 9.1 and 9.2): exact hyperplanes, with their margins and each row's slack.

The solvers give f(x) = b + w . x, scaled so that the edges of the margin are at f = -1 and 1. The book's margin is then
M = 1 / |w|, and the slack of a row with label y = -1 or 1 is max(1 - y f(x), 0). Every row on or inside the margin
counts as a support vector, as in the book, even if its multiplier is 0.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from islay.design.design import Design
from islay.design.training import RowCounts
from islay.errors import listing
from islay.records import Floats, Integers, are_indices, require
from islay.runtime.job import Job
from islay.svm.fitting import FittedMachines, SVMTraining, collect_machines
from islay.svm.kernels.inner_product import InnerProductKernelMatrix, squared_norms
from islay.svm.multiclass import MachineRows, MulticlassScheme
from islay.svm.solvers.budget import CostSearch
from islay.svm.solvers.dispatch import ExactLinearSolver
from islay.svm.solvers.problem import CompactSolutions, SolverLimits, SVMProblem, SVMSolution
from islay.svm.solvers.scheduling import machine_kernel_matrix, run_machines

SIDES = ("outside margin", "on margin", "inside margin", "wrong side")
_SLACK_TOLERANCE = 1e-8
_CANCELLATION_TOLERANCE = 1e-9  # for |w|, relative to the size of the terms that add up to w


@dataclass(frozen=True)
class FittedHyperplanes:
    """The record of a fit, with a hyperplane for each pair of classes."""

    machines: FittedMachines
    costs: Floats  # for each machine
    budgets: Floats  # each machine's total slack
    slacks: Floats  # each support vector's largest slack in any machine; other rows have none
    left_out: Integers  # the positions of the rows that were given but not used

    def check(self, design: Design, counts: RowCounts) -> None:
        expansion = self.machines.expansion
        self.machines.check(design, counts)
        require(expansion.coef is not None, "kernel")
        require(self.costs.shape == self.budgets.shape == expansion.intercepts.shape, "list of machines")
        require(self.slacks.shape == expansion.support.shape, "list of slacks")
        require(are_indices(self.left_out, counts.given), "list of rows left out")

    @property
    def coef_norms(self) -> np.ndarray:
        """Each machine's |w|, which is 1 / margin."""
        assert self.machines.expansion.coef is not None
        return np.linalg.norm(self.machines.expansion.coef, axis=1)

    def support_sides(self) -> np.ndarray:
        """Return each support vector's side of the margin, as an index into ``SIDES``."""
        return 1 + (self.slacks > 0) + (self.slacks > 1 + _SLACK_TOLERANCE)


class _PairHyperplane(NamedTuple):
    result: CompactSolutions
    slacks: np.ndarray  # of its support vectors
    cost: float
    total_slack: float


def fit_hyperplanes(
    data: SVMTraining, weights: np.ndarray, cost: float | None, budget: float | None, job: Job
) -> FittedHyperplanes:
    """Fit a hyperplane to each pair of classes, at a cost or a budget. With neither, fit the maximal margin."""
    training = data.training
    scheme = MulticlassScheme(len(training.classes), one_versus_one=True)
    machine_rows = MachineRows(scheme, training.y)
    names = training.classes.names

    def fit_pair(machine: int, limits: SolverLimits, job: Job) -> _PairHyperplane:
        rows, is_positive, _ = machine_rows.of([machine])
        problem = SVMProblem.classification(is_positive, weights[rows])
        K = machine_kernel_matrix(data.K, rows)
        assert isinstance(K, InnerProductKernelMatrix)
        if cost is not None:
            solution = _zero_if_cancelled(ExactLinearSolver(K, problem, limits, job).solve(cost), K)
            pair_cost = cost
        else:
            class_names = " and ".join(listing([names[k]]) for k in sorted(scheme.class_pairs[machine]))
            search = CostSearch(K, problem, class_names, limits, job)
            solution, pair_cost = search.maximal_margin() if budget is None else search.for_budget(budget)
        slacks = 1 - problem.target * solution.decision_values
        is_support = (slacks >= -_SLACK_TOLERANCE) | (solution.alpha != 0)
        slacks[slacks <= _SLACK_TOLERANCE] = 0
        result = CompactSolutions.of(machine, solution, rows, is_support, np.empty(0))
        return _PairHyperplane(result, slacks[is_support], pair_cost, float(weights[rows] @ slacks))

    pairs = run_machines(fit_pair, machine_rows.sizes.tolist(), data.limits, job)
    solutions = CompactSolutions.concatenate([pair.result for pair in pairs])
    machines = collect_machines(data, solutions, scheme)
    support = machines.expansion.support
    positions = training.positions[solutions.support]
    max_slacks = np.zeros(len(support))
    np.maximum.at(max_slacks, np.searchsorted(support, positions), np.concatenate([pair.slacks for pair in pairs]))
    return FittedHyperplanes(
        machines,
        costs=np.array([pair.cost for pair in pairs]),
        budgets=np.array([pair.total_slack for pair in pairs]),
        slacks=max_slacks,
        left_out=np.setdiff1d(np.arange(training.counts.given), training.positions, assume_unique=True),
    )


def _zero_if_cancelled(solution: SVMSolution, K: InnerProductKernelMatrix) -> SVMSolution:
    """Set w to exactly 0 if the terms of sum(alpha_i x_i) cancel, or its rounding error would pass for a direction."""
    assert solution.coef is not None
    size_of_terms = np.abs(solution.alpha) @ np.sqrt(squared_norms(K.coordinates))
    is_constant = np.ptp(solution.decision_values) <= _SLACK_TOLERANCE
    if is_constant and np.linalg.norm(solution.coef) <= _CANCELLATION_TOLERANCE * size_of_terms:
        return solution._replace(coef=np.zeros_like(solution.coef))
    return solution
