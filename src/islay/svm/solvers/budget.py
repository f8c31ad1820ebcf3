"""The hard-margin and slack-budget forms of the linear classifier, solved by searching for the cost that gives them.

Both are from James, Witten, Hastie and Tibshirani (2021), "An Introduction to Statistical Learning". The maximal margin
classifier (equations 9.9 to 9.11) allows no slack. The support vector classifier (9.12 to 9.15) has the widest margin
whose total slack is within a *budget*. The slack of a row with label y = +1 or -1 is max(1 - y f(x), 0), and the total
multiplies it by the row's weight. The solvers take a *cost* instead, the usual C of an SVM, and minimise

    |w|^2 / 2 + cost * total slack,    where f(x) = b + w . x and the margin is 1 / |w|.

The cost is the Lagrange multiplier of the budget, so the two forms have the same solutions. As the cost rises, the
total slack falls continuously between two limits:

- As the cost goes to 0, so does w. The best intercept then gives every row to the heavier class, and each row of the
  lighter class has a slack of 2. So the upper limit is twice that class's weight, where the margin is infinite.
- At a high enough cost, the total slack is the least of any hyperplane. That is 0 if the classes are separable.

So a budget between the limits is met by bracketing the cost and finding a root, and the maximal margin by raising the
cost until it no longer matters.
"""

import math

import numpy as np
import scipy

from islay.errors import NotSeparableError, OptionError
from islay.runtime.job import Job
from islay.svm.kernels.inner_product import InnerProductKernelMatrix, squared_norms
from islay.svm.solvers.dispatch import ExactLinearSolver
from islay.svm.solvers.problem import SolverLimits, SVMProblem, SVMSolution

_BRACKET_FACTOR = 30.0  # between successive costs
_MAX_BRACKET_STEPS = 40
_HUGE_COST_FACTOR = 1e6  # times the first cost that the search tries, for a solver that cannot take an infinite one
_LOG_COST_TOLERANCE = 1e-13
# Both are relative. The first is for comparing a budget with its limits, and the second for accepting a root.
_LIMIT_TOLERANCE = 1e-9
_BUDGET_TOLERANCE = 1e-11
_CLEAR_OF_BOUND = 0.99  # A multiplier under this fraction of its bound is not held back by it.


class CostSearch:
    """The search for one pair of classes. Its public methods return a solution, and a cost that gives it.

    ``problem`` is at a cost of 1, so a row's signed multiplier lies in [0, weight] in the positive class and in
    [-weight, 0] in the other, and ``box_widths`` has the weights. ``class_names`` names the pair in error messages.
    """

    def __init__(
        self, K: InnerProductKernelMatrix, problem: SVMProblem, class_names: str, limits: SolverLimits, job: Job
    ) -> None:
        self._solver = ExactLinearSolver(K, problem, limits, job)
        self._problem = problem
        self._class_names = class_names
        self._min_weight = float(problem.box_widths.min())
        # At about this cost, the penalty and one row's slack are of the same size, whatever the columns' units.
        self._unit_cost = 1 / (float(squared_norms(K.coordinates).mean()) or 1.0)

    def maximal_margin(self) -> tuple[SVMSolution, float]:
        """Find the separating hyperplane with the widest margin."""
        if self._min_total_slack() > self._min_weight:
            raise NotSeparableError(
                f"The classes {self._class_names} are not separable: no hyperplane has each on its own side, so there "
                "is no maximal margin. Use the soft margin, SupportVectorClassifier (--model svc)."
            )
        return self._raise_cost_until_within(0.0)

    def for_budget(self, budget: float) -> tuple[SVMSolution, float]:
        """Find the hyperplane whose total slack equals the budget."""
        solver = self._solver
        min_slack = self._min_total_slack()
        if min_slack < self._min_weight:
            min_slack = 0.0
        self._require_in_range(budget, min_slack)

        solution, high_cost = self._raise_cost_until_within(budget)
        if budget <= min_slack * (1 + _LIMIT_TOLERANCE) or self._meets(solution, budget):
            return solution, high_cost
        # The slack is under the budget at ``high_cost``. Go down to a cost at which it is over.
        low_cost = high_cost / _BRACKET_FACTOR
        for _ in range(_MAX_BRACKET_STEPS):
            if solver.total_slack(solver.solve(low_cost)) > budget:
                break
            high_cost = low_cost
            low_cost /= _BRACKET_FACTOR

        def excess_slack(log_cost: float) -> float:
            """Return the total slack less the budget, or exactly 0 if the budget is met.

            An exact 0 ends the search, which matters where a whole interval of costs meets the budget.
            """
            trial = solver.solve(math.exp(log_cost))
            return 0.0 if self._meets(trial, budget) else solver.total_slack(trial) - budget

        bracket = math.log(low_cost), math.log(high_cost)
        cost = math.exp(scipy.optimize.brentq(excess_slack, *bracket, xtol=_LOG_COST_TOLERANCE, disp=False))
        return solver.solve(cost), cost

    def _min_total_slack(self) -> float:
        """Return the least total slack of any hyperplane.

        If the classes' convex hulls meet, the slacks of the rows that make up a common point add to at least 2. So the
        true value is either 0 or at least twice the smallest weight, and that weight is a safe threshold between them.
        """
        return self._solver.min_total_slack(huge_cost=_HUGE_COST_FACTOR * self._unit_cost / self._min_weight)

    def _require_in_range(self, budget: float, min_slack: float) -> None:
        max_slack = 2 * min(self._problem.upper.sum(), -self._problem.lower.sum())
        if min_slack >= max_slack * (1 - _LIMIT_TOLERANCE):
            raise OptionError(
                f"No budget can be solved for the classes {self._class_names}: no hyperplane has less slack than "
                f"{max_slack:.6g}, the range's upper end, at which the margin is infinite. Enlarge the features, "
                "or use class_weight='balanced'."
            )
        if not min_slack * (1 - _LIMIT_TOLERANCE) <= budget < max_slack:
            raise OptionError(
                f"budget={budget:g} is outside the range that can be solved for the classes {self._class_names}: from "
                f"{min_slack:.10g} (the least total slack of any hyperplane) up to, but not including, "
                f"{max_slack:.10g} (where the margin becomes infinite)."
            )

    def _meets(self, solution: SVMSolution, budget: float) -> bool:
        return abs(self._solver.total_slack(solution) - budget) <= _BUDGET_TOLERANCE * budget

    def _raise_cost_until_within(self, budget: float) -> tuple[SVMSolution, float]:
        """Try rising costs until the total slack is within the budget. If it never is, mark the last unconverged."""
        cost = self._unit_cost / self._min_weight
        for _ in range(_MAX_BRACKET_STEPS):
            solution = self._solver.solve(cost)
            if budget == 0:
                # Rounding keeps the slack from being exactly 0. But only a row whose multiplier is at its bound can
                # have slack, so if there is none, this is the maximal margin.
                is_within = (np.abs(solution.alpha) < _CLEAR_OF_BOUND * cost * self._problem.box_widths).all()
            else:
                is_within = self._solver.total_slack(solution) <= budget * (1 + 2 * _LIMIT_TOLERANCE)
            if is_within:
                return solution, cost
            cost *= _BRACKET_FACTOR
        return solution._replace(converged=False), cost / _BRACKET_FACTOR
