"""The one optimisation problem that both classification and regression reduce to, and the record of its solution.

A machine is one function f(x) = b + w . phi(x), where phi maps a row into the kernel's feature space. Each training row
has a target t_i and two bounds, lower_i <= 0 <= upper_i. With residuals r_i = t_i - f(x_i), the primal problem is

    minimise  |w|^2 / 2 + sum_i [ upper_i max(r_i - epsilon, 0) - lower_i max(-r_i - epsilon, 0) ].

So upper_i is the cost for each unit by which f falls short of the target, and -lower_i for each unit of overshoot.
With K the kernel matrix of the rows, the dual problem is

    maximise    alpha . t - epsilon sum_i |alpha_i| - alpha' K alpha / 2
    subject to  lower <= alpha <= upper  and  sum(alpha) = 0,

and f(x) = b + sum_i alpha_i K(x, x_i). The multipliers alpha are signed, as in equation 9.23 of James, Witten, Hastie
and Tibshirani (2021), "An Introduction to Statistical Learning". For a row of cost C:

    positive class    t = +1    lower = 0     upper = C    epsilon = 0    the hinge loss C max(1 - f, 0)
    negative class    t = -1    lower = -C    upper = 0    epsilon = 0    the hinge loss C max(1 + f, 0)
    regression        t = y     lower = -C    upper = C                   the loss C max(|y - f| - epsilon, 0)

Throughout the solvers, "the gradient" is t - K alpha, that of the dual's smooth part. It is the residual plus b.

Cortes and Vapnik (1995), "Support-vector networks", Machine Learning 20.
Smola and Schölkopf (2004), "A tutorial on support vector regression", Statistics and Computing 14.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

DEFAULT_CACHE_MEGABYTES = 512

DualBounds = tuple[np.ndarray, np.ndarray, float]
"""A problem's ``lower``, ``upper`` and ``epsilon``, in a form that compiled functions can take."""


@dataclass(frozen=True)
class SVMProblem:
    """All of a problem but its kernel matrix. Each array has an entry for each row."""

    target: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    epsilon: float = 0.0

    @classmethod
    def classification(cls, is_positive: np.ndarray, costs: np.ndarray) -> Self:
        target = np.where(is_positive, 1.0, -1.0)
        return cls(target, np.where(is_positive, 0.0, -costs), np.where(is_positive, costs, 0.0))

    @classmethod
    def regression(cls, y: np.ndarray, costs: np.ndarray, epsilon: float) -> Self:
        return cls(y, -costs, costs, epsilon)

    def __len__(self) -> int:
        return len(self.target)

    @property
    def bounds(self) -> DualBounds:
        return self.lower, self.upper, self.epsilon

    @property
    def box_widths(self) -> np.ndarray:
        """The length of the interval for each multiplier: the row's cost in classification, and twice it otherwise."""
        return self.upper - self.lower

    def take(self, rows: np.ndarray | slice) -> "SVMProblem":
        return SVMProblem(self.target[rows], self.lower[rows], self.upper[rows], self.epsilon)

    def with_costs_times(self, factor: float) -> Self:
        return replace(self, lower=self.lower * factor, upper=self.upper * factor)

    def losses(self, residual: np.ndarray) -> np.ndarray:
        """Return each row's term of the sum in the primal objective."""
        shortfall = np.maximum(residual - self.epsilon, 0)
        overshoot = np.maximum(-residual - self.epsilon, 0)
        return self.upper * shortfall - self.lower * overshoot

    def objective_terms(self, alpha: np.ndarray, gradient: np.ndarray, intercept: np.ndarray | float) -> np.ndarray:
        """Return each row's term of the dual objective and of the duality gap, as an array of shape (2, n_rows).

        Neither needs the kernel, since K alpha = t - gradient. Given sum(alpha) = 0, the primal objective less the dual
        is the sum of loss_i - alpha_i r_i + epsilon |alpha_i|. No term is negative, and all are 0 at the optimum.
        """
        l1_penalty = self.epsilon * np.abs(alpha)
        residual = gradient - intercept
        gap = np.maximum(self.losses(residual) - alpha * residual + l1_penalty, 0)
        return np.array([alpha * (self.target + gradient) / 2 - l1_penalty, gap])


@dataclass(frozen=True)
class ProblemBatch:
    """The problems of several machines, concatenated.

    Machine m has the entries from ``starts[m]`` to ``starts[m + 1]`` of ``rows``, ``problem`` and ``is_held_out``.

    To calibrate probabilities, a fit is repeated with some rows *held out*. Such a row stays in the problem with all or
    part of its cost removed, so that the solver gives its decision value.
    """

    rows: np.ndarray  # the index of each entry among the training rows
    starts: np.ndarray
    problem: SVMProblem
    is_held_out: np.ndarray  # the entries whose decision values the caller wants


class SVMSolution(NamedTuple):
    """The solution of one machine's problem."""

    alpha: np.ndarray
    decision_values: np.ndarray  # f at the problem's rows
    intercept: float
    dual_objective: float
    duality_gap: float
    n_iter: int
    converged: bool
    coef: np.ndarray | None = None  # w, which is given only for a linear kernel


class CompactSolutions(NamedTuple):
    """Some machines' solutions, cut down to what a fit needs and held in flat arrays, since there may be a million."""

    # An entry for each machine, in any order.
    machines: np.ndarray  # its index
    intercepts: np.ndarray
    dual_objectives: np.ndarray
    duality_gaps: np.ndarray
    n_iter: np.ndarray
    converged: np.ndarray
    coef: np.ndarray  # w for a linear kernel; it has no columns for any other
    # An entry for each support vector of each machine.
    support_machines: np.ndarray
    support: np.ndarray  # its index among the training rows
    alpha: np.ndarray
    # An entry for each held-out row of each machine.
    held_out_machines: np.ndarray
    held_out_values: np.ndarray

    @classmethod
    def of(
        cls, machine: int, solution: SVMSolution, rows: np.ndarray, is_support: np.ndarray, held_out_values: np.ndarray
    ) -> "CompactSolutions":
        """Cut down the solution of one machine, which was fitted to the training rows with the indices ``rows``."""
        return cls(
            machines=np.array([machine]),
            intercepts=np.array([solution.intercept]),
            dual_objectives=np.array([solution.dual_objective]),
            duality_gaps=np.array([solution.duality_gap]),
            n_iter=np.array([solution.n_iter]),
            converged=np.array([solution.converged]),
            coef=np.empty((1, 0)) if solution.coef is None else solution.coef[None],
            support_machines=np.full(np.count_nonzero(is_support), machine),
            support=rows[is_support],
            alpha=solution.alpha[is_support],
            held_out_machines=np.full(len(held_out_values), machine),
            held_out_values=held_out_values,
        )

    @classmethod
    def concatenate(cls, parts: Sequence["CompactSolutions"]) -> "CompactSolutions":
        return cls(*map(np.concatenate, zip(*parts, strict=True)))


@dataclass(frozen=True)
class SolverLimits:
    """When a solver stops, and how much memory it may use.

    The tolerances are for the largest violation of the optimality conditions, in the units of f.
    """

    tolerance: float  # A solution has converged if it meets this.
    preferred_tolerance: float  # The solver goes on to this, which is no larger, if that takes few steps.
    max_iter: int  # for one machine's SMO steps, or the Newton steps of one interior-point run
    cache_bytes: int  # for kernel values

    @property
    def prefers_full_precision(self) -> bool:
        """Whether the solver is to aim beyond the tolerance, which the estimators ask for on data with few rows."""
        return self.preferred_tolerance < self.tolerance


def default_max_iter(n_rows: int) -> int:
    """Return the limit on steps for a fit that is given none."""
    return max(50_000_000, 1000 * n_rows)
