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
from islay.svm.embedded import Embedded
from islay.svm.expansion import Expansion
from islay.svm.multiclass import MachineRows, Scheme
from islay.svm.points import Points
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
    lines: Floats | None = None  # the slope and intercept that calibrate each machine
    tube: float = 0.0  # epsilon in the response's units

    def check(self, design: Design, counts: RowCounts) -> None:
        classes = len(design.response.classes or ())
        require((self.scheme.classes if self.scheme is not None else 0) == classes, "list of classes")
        require(self.class_totals.shape == (classes,) and (self.class_totals > 0).all(), "list of classes")
        count = 1 if self.scheme is None else len(self.scheme)
        self.expansion.check(count, max(classes, 1), counts.given, design.width)
        require(self.objectives.shape == self.gaps.shape == self.steps.shape == (count,), "list of machines")
        require(self.lines is None or self.lines.shape == (count, 2), "calibration")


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
    """With `folds`, the machines are calibrated on values for rows that they were fitted without."""
    machine_rows = MachineRows(scheme, trainer.training.y)

    def fit(machine: int, limits: Limits, job: Job) -> Found:
        rows, positive = machine_rows[machine]
        return trainer.solve(rows, Problem.classification(positive, costs[rows]), limits, job)

    share = 1.0 if folds is None else 0.25
    machines = trainer.record(trainer.each(machine_rows.sizes().tolist(), fit, trainer.job.part(share)), scheme)
    if folds is None:
        return machines
    values = _out_of_fold(trainer, machine_rows, costs, folds, trainer.job.part(1 - share))
    counts = trainer.training.weights
    if scheme.classes > 2 and not scheme.one_versus_one:
        return replace(machines, lines=calibration.fit_lines(np.array(values), trainer.training.y, counts, costs))
    lines = []
    for machine, own in enumerate(values):
        rows, positive = machine_rows[machine]
        lines.append(calibration.fit_lines(own[None], (~positive).astype(np.intp), counts[rows], costs[rows]))
    return replace(machines, lines=np.vstack(lines))


def _out_of_fold(
    trainer: Trainer, machine_rows: MachineRows, costs: np.ndarray, folds: np.ndarray, job: Job
) -> list[np.ndarray]:
    """For each machine, its rows' values under a fit that left their fold out."""
    values = [np.empty(size) for size in machine_rows.sizes()]

    def fit(index: int, limits: Limits, job: Job) -> None:
        machine, fold = divmod(index, calibration.FOLDS)
        rows, positive = machine_rows[machine]
        if not (seen := folds[rows] != fold).all():
            found = trainer.solve(rows[seen], Problem.classification(positive[seen], costs[rows[seen]]), limits, job)
            values[machine][~seen] = _values(trainer.points, found, rows[~seen], job)

    trainer.each(np.repeat(machine_rows.sizes(), calibration.FOLDS).tolist(), fit, job)
    return values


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
