"""From training rows to the record of a fit: one machine, or one for each pair or class."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np
from scipy import sparse

from islay.design.design import Design
from islay.design.scaling import learn_scaling
from islay.design.training import RowCounts, Training
from islay.results.records import Floats, Integers, require
from islay.runtime.job import Job
from islay.svm import calibration
from islay.svm.expansion import Expansion
from islay.svm.multiclass import MachineRows, Scheme
from islay.svm.points import Embedded, Points
from islay.svm.problem import Limits, Machine, Problem
from islay.svm.solver import solve, solve_linear
from islay.svm.space import Kernel, Space, learn_space, training_table

Result = TypeVar("Result")
_SHARES_OF_CACHE = 4


@dataclass(frozen=True)
class Machines:
    """A fit. The arrays have one entry a machine, but for `class_totals`, the weight of each class's rows."""

    expansion: Expansion
    scheme: Scheme | None  # None in regression
    class_totals: Floats
    objectives: Floats
    gaps: Floats
    steps: Integers
    unconverged: int
    sigmoids: Floats | None = None  # slope and intercept of the log odds
    tube: float = 0.0  # epsilon in the response's units

    def check(self, design: Design, counts: RowCounts) -> None:
        classes = len(design.response.classes or ())
        require((self.scheme.classes if self.scheme is not None else 0) == classes, "list of classes")
        require(self.class_totals.shape == (classes,) and (self.class_totals > 0).all(), "list of classes")
        count = 1 if self.scheme is None else len(self.scheme)
        self.expansion.check(count, max(classes, 1), counts.given, design.width)
        require(self.objectives.shape == self.gaps.shape == self.steps.shape == (count,), "list of machines")
        require(self.sigmoids is None or self.sigmoids.shape == (count, 2), "calibration")


@dataclass(frozen=True)
class Found:
    """What is kept of a machine: its support vectors' places among the training rows, and their multipliers."""

    rows: np.ndarray
    machine: Machine

    @classmethod
    def of(cls, rows: np.ndarray, machine: Machine, also: np.ndarray | bool = False) -> "Found":
        is_support = (machine.alpha != 0) | also
        return cls(rows[is_support], replace(machine, alpha=machine.alpha[is_support]))


class Trainer:
    """The training rows as points, and the means to fit machines on subsets of them."""

    def __init__(self, training: Training, kernel: Kernel, standardize: bool, limits: Limits, job: Job) -> None:
        self.training, self.limits, self.job = training, limits, job
        self.space: Space
        self.space, self.points = learn_space(training.X, training.weights, kernel, standardize)
        if kernel.name == "precomputed":
            self.points = training_table(training.X, training.positions, training.counts.given)

    def subset(self, rows: np.ndarray) -> Points:
        return self.points if len(rows) == len(self.points) else self.points.take(rows)

    def solve(self, rows: np.ndarray, problem: Problem, limits: Limits, job: Job) -> Found:
        points = self.subset(rows)
        if self.space.kernel.name == "linear":
            assert isinstance(points, Embedded)
            return Found.of(rows, solve_linear(points, problem, limits, job))
        return Found.of(rows, solve(points, problem, limits, job))

    def each(self, sizes: Sequence[int], fit: Callable[[int, Limits, Job], Result], job: Job) -> list[Result]:
        """Run fits side by side, the largest first, and never so many that their caches exceed the limit."""
        limits = replace(self.limits, memory=self.limits.memory // min(len(sizes), _SHARES_OF_CACHE))
        most = self.limits.memory // max(min(limits.memory, 8 * int(max(sizes)) ** 2), 1)
        total = sum(sizes)

        def run(index: int) -> Result:
            part = job.part(sizes[index] / total)
            result = fit(index, limits, part)
            part.report(1)
            return result

        order = sorted(range(len(sizes)), key=lambda index: -sizes[index])
        results = dict(zip(order, job.map(run, order, most), strict=True))
        return [results[index] for index in range(len(sizes))]

    def record(self, found: list[Found], scheme: Scheme | None) -> Machines:
        training, machines = self.training, [each.machine for each in found]
        support, columns = np.unique(np.concatenate([each.rows for each in found]), return_inverse=True)
        starts = np.cumsum([0, *(len(each.rows) for each in found)])
        multipliers = np.concatenate([machine.alpha for machine in machines])
        expansion = Expansion(
            space=self.space,
            support=training.positions[support],
            groups=np.zeros_like(support) if scheme is None else training.y[support],
            vectors=None if self.space.kernel.name == "precomputed" else training.X[support],
            dual=sparse.csr_array((multipliers, columns, starts), shape=(len(found), len(support))),
            intercepts=np.array([machine.intercept for machine in machines]),
            normals=None if machines[0].normal is None else np.array([machine.normal for machine in machines]),
        )
        return Machines(
            expansion,
            scheme,
            class_totals=np.empty(0) if scheme is None else np.bincount(training.y, training.weights),
            objectives=np.array([machine.objective for machine in machines]),
            gaps=np.array([machine.gap for machine in machines]),
            steps=np.array([machine.steps for machine in machines]),
            unconverged=sum(not machine.converged for machine in machines),
        )


def fit_classifier(trainer: Trainer, costs: np.ndarray, scheme: Scheme, folds: np.ndarray | None) -> Machines:
    """With `folds`, each machine is also fitted without each fold, to calibrate it on rows that it has not seen."""
    machine_rows = MachineRows(scheme, trainer.training.y)
    rounds = 1 if folds is None else 1 + calibration.FOLDS

    def fit(index: int, limits: Limits, job: Job) -> Found | np.ndarray:
        machine, fold = divmod(index, rounds)
        rows, positive = machine_rows[machine]
        if folds is None or fold == 0:
            return trainer.solve(rows, Problem.classification(positive, costs[rows]), limits, job)
        seen = folds[rows] != fold - 1
        if seen.all():
            return np.empty(0)
        found = trainer.solve(rows[seen], Problem.classification(positive[seen], costs[rows[seen]]), limits, job)
        return _values(trainer.points, found, rows[~seen], job)

    results = trainer.each(np.repeat(machine_rows.sizes(), rounds).tolist(), fit, trainer.job)
    machines = trainer.record([result for result in results if isinstance(result, Found)], scheme)
    if folds is None:
        return machines
    sigmoids = np.empty((len(scheme), 2))
    for machine in range(len(scheme)):
        rows, positive = machine_rows[machine]
        by_fold = np.argsort(folds[rows], kind="stable")
        rows, positive = rows[by_fold], positive[by_fold]
        values = np.hstack(results[machine * rounds + 1 : (machine + 1) * rounds])  # type: ignore[arg-type]
        sigmoids[machine] = calibration.fit_sigmoid(values, positive, trainer.training.weights[rows], costs[rows])
    return replace(machines, sigmoids=sigmoids)


def _values(points: Points, found: Found, rows: np.ndarray, job: Job) -> np.ndarray:
    machine, unseen = found.machine, points.take(rows)
    if machine.normal is not None and isinstance(unseen, Embedded):
        return unseen.coordinates @ machine.normal + machine.intercept
    return unseen.sums(points.take(found.rows), machine.alpha[None], job)[0] + machine.intercept


def fit_regressor(trainer: Trainer, cost: float, epsilon: float, standardize: bool) -> Machines:
    """The solver always sees a standardised response; `standardize` says which units cost and epsilon are in."""
    y, weights = trainer.training.y, trainer.training.weights
    scaling = learn_scaling(y[:, None], weights if standardize else 2 * weights / weights.min())
    center, unit = scaling.center.item(), scaling.scale.item() or 1.0
    given_unit = 1.0 if standardize else unit
    problem = Problem.regression((y - center) / unit, weights * (cost / given_unit), epsilon / given_unit)
    found = trainer.solve(np.arange(len(y)), problem, trainer.limits, trainer.job)
    machine = found.machine
    in_own_units = replace(
        machine,
        alpha=machine.alpha * unit,
        intercept=machine.intercept * unit + center,
        normal=None if machine.normal is None else machine.normal * unit,
        objective=machine.objective * given_unit**2,
        gap=machine.gap * given_unit**2,
    )
    return replace(trainer.record([Found(found.rows, in_own_units)], None), tube=problem.epsilon * unit)
