"""From training rows to the record of a fit.

A *machine* is one fitted function f. Regression and two classes need one, and more classes need one for each pair or
for each class. This module states each machine's problem, hands them all to the solvers' dispatcher, and collects the
solutions. For probabilities it does so again with each fold held out.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import sparse
from sklearn.utils import check_random_state

from islay.data.columns import Matrix
from islay.data.scaling import learn_scaling
from islay.design.design import Design
from islay.design.training import RowCounts, Training
from islay.errors import DataError
from islay.records import Floats, Integers, require, stored
from islay.runtime.job import Job
from islay.svm import calibration
from islay.svm.expansion import KernelExpansion
from islay.svm.kernels.feature_map import FeatureMap, learn_feature_map, precomputed_training_matrix
from islay.svm.kernels.functions import Kernel
from islay.svm.kernels.matrix import KernelMatrix
from islay.svm.multiclass import MachineRows, MulticlassScheme
from islay.svm.solvers.dispatch import solve_machines
from islay.svm.solvers.problem import CompactSolutions, ProblemBatch, SolverLimits, SVMProblem

# Dense rows get their kernel values from BLAS, so they are quicker unless they are this much wider than sparse ones.
_MIN_COLUMNS_PER_NONZERO = 15
# Sparse rows also cost each machine more overhead, which only this many products in its dense kernel matrix repay.
_MIN_DENSE_PRODUCTS = 100_000_000


@dataclass(frozen=True)
class FittedMachines:
    """The record of a fit. Every array but ``class_totals`` has an entry for each machine."""

    expansion: KernelExpansion
    scheme: MulticlassScheme | None  # None in regression
    class_totals: Floats  # the total weight of each class's rows
    dual_objectives: Floats = stored("objectives")
    duality_gaps: Floats = stored("gaps")
    n_iter: Integers = stored("steps")
    n_unconverged: int = stored("unconverged")
    platt_parameters: Floats | None = stored("lines")  # each machine's slope and intercept, if it is calibrated
    epsilon: float = stored("tube")  # in the response's units

    def check(self, design: Design, counts: RowCounts) -> None:
        n_classes = len(design.response.classes or ())
        require((self.scheme.n_classes if self.scheme is not None else 0) == n_classes, "list of classes")
        require(self.class_totals.shape == (n_classes,) and (self.class_totals > 0).all(), "list of classes")
        n_machines = 1 if self.scheme is None else len(self.scheme)
        self.expansion.check(n_machines, max(n_classes, 1), counts.given, design.width)
        shapes = {self.dual_objectives.shape, self.duality_gaps.shape, self.n_iter.shape}
        require(shapes == {(n_machines,)}, "list of machines")
        require(self.platt_parameters is None or self.platt_parameters.shape == (n_machines, 2), "calibration")


@dataclass(frozen=True)
class SVMTraining:
    """What all the machines of one fit share: the training rows, their kernel matrix, and the solvers' limits."""

    training: Training
    X: Matrix  # the encoded rows
    feature_map: FeatureMap
    K: KernelMatrix
    limits: SolverLimits

    @classmethod
    def of(cls, training: Training, kernel: Kernel, standardize: bool, limits: SolverLimits) -> Self:
        has_sparse_dummies = _prefers_sparse_dummies(training, kernel)
        X = training.design.matrix(training.columns, is_sparse=True) if has_sparse_dummies else training.X
        feature_map, K = learn_feature_map(X, training.weights, kernel, standardize, may_densify=has_sparse_dummies)
        if kernel.name == "precomputed":
            K = precomputed_training_matrix(X, training.positions, training.counts.given)
        return cls(training, X, feature_map, K, limits)

    @property
    def is_linear(self) -> bool:
        return self.feature_map.kernel.name == "linear"

    def solve(self, sizes: np.ndarray, make_batch: Callable[[np.ndarray], ProblemBatch], job: Job) -> CompactSolutions:
        return solve_machines(self.K, self.is_linear, sizes, make_batch, self.limits, job)


def _prefers_sparse_dummies(training: Training, kernel: Kernel) -> bool:
    """Whether to encode a table as a sparse matrix, which pays if it has factors of many levels."""
    design, columns = training.design, training.columns
    if design.encoding is None or kernel.name in ("function", "precomputed"):
        return False
    rows_per_machine = 2 * len(columns) / max(len(design.response.classes or ()), 2)
    if kernel.name == "linear" and rows_per_machine < design.width:  # The primal solver reduces only dense wide rows.
        return False
    return (
        design.width > _MIN_COLUMNS_PER_NONZERO * design.encoding.nonzeros_per_row
        and rows_per_machine**2 * design.width > _MIN_DENSE_PRODUCTS
        and not design.has_average_rows(columns)
    )


def collect_machines(
    data: SVMTraining, solutions: CompactSolutions, scheme: MulticlassScheme | None, epsilon: float = 0.0
) -> FittedMachines:
    """Combine the machines' solutions into one record, over the union of their support vectors."""
    training = data.training
    order = np.argsort(solutions.machines)
    is_support = np.bincount(solutions.support, minlength=len(training.y)) > 0
    support = np.flatnonzero(is_support)
    columns = (np.cumsum(is_support) - 1)[solutions.support]
    expansion = KernelExpansion(
        feature_map=data.feature_map,
        support=training.positions[support],
        support_classes=np.zeros_like(support) if scheme is None else training.y[support],
        support_vectors=None if data.feature_map.kernel.name == "precomputed" else data.X[support],
        dual_coef=sparse.csr_array(
            (solutions.alpha, (solutions.support_machines, columns)), (len(order), len(support))
        ),
        intercepts=solutions.intercepts[order],
        coef=solutions.coef[order] if data.is_linear else None,
    )
    return FittedMachines(
        expansion,
        scheme,
        class_totals=np.empty(0) if scheme is None else np.bincount(training.y, training.weights),
        dual_objectives=solutions.dual_objectives[order],
        duality_gaps=solutions.duality_gaps[order],
        n_iter=solutions.n_iter[order],
        n_unconverged=int(np.count_nonzero(~solutions.converged)),
        platt_parameters=None,
        epsilon=epsilon,
    )


def fit_classifier(data: SVMTraining, row_costs: np.ndarray, scheme: MulticlassScheme, job: Job) -> FittedMachines:
    nothing_held_out = np.zeros(len(row_costs))
    results = _solve_classifiers(data, row_costs, np.ones(len(scheme)), nothing_held_out, scheme, job)
    return collect_machines(data, results, scheme)


def _solve_classifiers(
    data: SVMTraining,
    row_costs: np.ndarray,
    machine_costs: np.ndarray,
    held_out: np.ndarray,
    scheme: MulticlassScheme,
    job: Job,
) -> CompactSolutions:
    """Solve every machine, with the fraction ``held_out`` of each row left out.

    A row is left out by lowering its cost. It stays in the problem, so the solver gives its decision value for free.
    """
    machine_rows = MachineRows(scheme, data.training.y)
    remaining_costs = row_costs * (1 - held_out)
    is_held_out = held_out > 0

    def make_batch(machines: np.ndarray) -> ProblemBatch:
        rows, is_positive, starts = machine_rows.of(machines)
        costs = remaining_costs[rows] * np.repeat(machine_costs[machines], np.diff(starts))
        return ProblemBatch(rows, starts, SVMProblem.classification(is_positive, costs), is_held_out[rows])

    return data.solve(machine_rows.sizes, make_batch, job)


def calibrate(
    machines: FittedMachines,
    data: SVMTraining,
    row_costs: np.ndarray,
    machine_costs: np.ndarray,
    random_state: int | np.random.RandomState | None,
    job: Job,
) -> FittedMachines:
    """Return the machines with Platt parameters, fitted to cross-validated decision values.

    A row's cost in a machine is its entry of ``row_costs`` times the machine's entry of ``machine_costs``.
    """
    y = data.training.y
    counts = data.training.repeats
    scheme = machines.scheme
    assert scheme is not None
    folds = calibration.held_out_fractions(y, counts, check_random_state(random_state))
    if not len(folds):
        raise DataError("Probabilities cannot be calibrated, since every class has only one row. Add rows.")
    by_fold = [
        _solve_classifiers(data, row_costs, machine_costs, held_out, scheme, job.part(1 / len(folds)))
        for held_out in folds
    ]
    # For each machine, the values of its held-out rows, fold after fold.
    solutions = CompactSolutions.concatenate(by_fold)
    order = np.argsort(solutions.held_out_machines, kind="stable")
    cuts = np.searchsorted(solutions.held_out_machines[order], np.arange(1, len(scheme)))
    held_out_values = np.split(solutions.held_out_values[order], cuts)
    machine_rows = MachineRows(scheme, y)

    def fit_platt(machine: int, values: np.ndarray) -> np.ndarray:
        """Calibrate, together, the machines that have a row in ``values``. They all have the rows of ``machine``."""
        rows, is_positive, _ = machine_rows.of([machine])
        fold, index = np.nonzero(folds[:, rows])
        rows = rows[index]
        labels = y[rows] if len(values) > 1 else 1 - is_positive[index]  # A single machine's positive class is class 0.
        fractions = folds[fold, rows]
        return calibration.fit_with_prior(values, labels, counts[rows] * fractions, row_costs[rows] * fractions)

    if scheme.n_classes > 2 and not scheme.one_versus_one:
        return replace(machines, platt_parameters=fit_platt(0, np.array(held_out_values)))
    parameters = [fit_platt(machine, values[None]) for machine, values in enumerate(held_out_values)]
    return replace(machines, platt_parameters=np.vstack(parameters))


def regression_problem(
    y: np.ndarray, weights: np.ndarray, cost: float, epsilon: float, standardize: bool
) -> tuple[SVMProblem, float, float]:
    """Return the problem for the response (y - center) / scale, and that centre and scale.

    The response is always standardised, so that the solvers' tolerances have a fixed meaning. Without ``standardize``,
    the cost and epsilon are in the response's units, and are divided by the scale so that the solution is unchanged.
    """
    # Where the scale is only for the solver's benefit, small weights must not leave it without degrees of freedom.
    scaling = learn_scaling(y[:, None], weights if standardize else 2 * weights / weights.min())
    center = scaling.center.item()
    scale = scaling.scale.item() or 1.0
    divisor = 1.0 if standardize else scale
    return SVMProblem.regression((y - center) / scale, weights * (cost / divisor), epsilon / divisor), center, scale


def fit_regressor(data: SVMTraining, cost: float, epsilon: float, standardize: bool, job: Job) -> FittedMachines:
    """Fit one machine. Its function is in the response's units, and its objective in those of the cost and epsilon."""
    y = data.training.y
    problem, center, scale = regression_problem(y, data.training.weights, cost, epsilon, standardize)
    batch = ProblemBatch(np.arange(len(y)), np.array([0, len(y)]), problem, np.zeros(len(y), bool))
    solution = data.solve(np.array([len(y)]), lambda _: batch, job)
    objective_scale = 1.0 if standardize else scale**2
    unscaled = solution._replace(
        alpha=solution.alpha * scale,
        intercepts=solution.intercepts * scale + center,
        coef=solution.coef * scale,
        dual_objectives=solution.dual_objectives * objective_scale,
        duality_gaps=solution.duality_gaps * objective_scale,
    )
    return collect_machines(data, unscaled, None, problem.epsilon * scale)
