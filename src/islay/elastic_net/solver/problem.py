"""What the path asks of a solver, and the proximal Newton method that two of the solvers share."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from islay.elastic_net.solver import penalty_loops
from islay.elastic_net.solver.penalties import PenaltyWeights
from islay.elastic_net.solver.penalty_loops import Penalty

MAX_STEPS = 100
_MAX_HALVINGS = 40
_LOSS_ROUNDING = 1e-11  # relative
_FORCING = 0.05  # a quadratic that only approximates the loss is minimised to this share of the present residual
_FIRST_SHARE, _TIGHTENING, _MIN_SHARE = 0.7, 0.3, 1e-3


class Point(NamedTuple):
    """Each fit's coefficients, and its loss there."""

    coefs: np.ndarray  # (n_fits, n_coordinates)
    slopes: np.ndarray  # minus the gradient of the loss
    loss: np.ndarray  # the weighted mean over the fit's rows of half the deviance
    held_out: np.ndarray  # the weighted sum of the same over the rows that the fit leaves out


class Problem(ABC):
    """The losses of all the fits. A method that gets fewer rows of coefficients works on the first fits only."""

    @abstractmethod
    def solve(
        self, weights: PenaltyWeights, alpha: float, start: np.ndarray, tolerance: float
    ) -> tuple[Point, np.ndarray]:
        """Minimise each penalised loss from `start`, and return the solutions with their optimality residuals."""

    @abstractmethod
    def evaluate(self, coefs: np.ndarray) -> Point:
        """Return the losses at some coefficients."""

    def affordable(self, tolerance: float, alpha: float) -> float:
        """Return a tighter tolerance if that costs little. One above alpha could not tell small alphas apart."""
        return min(tolerance, alpha / 2)

    def twin(self) -> "Problem":
        """Return the same problem for a second sequence of solutions, which would spoil what this one remembers."""
        return self

    def slopes(self, coefs: np.ndarray) -> np.ndarray:
        """Return the slopes of every coordinate, which a wide table's points leave out."""
        return self.evaluate(coefs).slopes


def inner_tolerance(tolerance: float, n_steps: int) -> float:
    """Return the tolerance of the sweeps, which tightens with each step that has left the true residual too large.

    A sweep sees each residual before the later coordinates have moved. With correlated columns those moves add up.
    """
    return tolerance * max(_FIRST_SHARE * _TIGHTENING**n_steps, _MIN_SHARE)


def penalties_and_residuals(point: Point, penalty: Penalty) -> np.ndarray:
    out = np.empty((2, len(point.coefs)))
    penalty_loops.measure(point.coefs, point.slopes, penalty, out)
    return out


class NewtonProblem(Problem):
    """Minimises the penalised quadratic approximation, halves the step while it is worse, and repeats."""

    is_quadratic = False

    @abstractmethod
    def _evaluate(self, coefs: np.ndarray, fits: np.ndarray) -> Point:
        """Return the point of some fits, which `coefs` has a row for, and keep their curvature for `_descend`."""

    @abstractmethod
    def _descend(self, point: Point, penalty: Penalty, fits: np.ndarray, tolerances: np.ndarray, n_steps: int) -> None:
        """Overwrite those fits' coefficients with the minima of their penalised approximations."""

    def _note_overshoot(self, fits: np.ndarray) -> None:
        """Learn that those fits' steps had to be halved."""

    def evaluate(self, coefs: np.ndarray) -> Point:
        return self._evaluate(coefs, np.arange(len(coefs)))

    def _evaluated_again(self, point: Point, fits: np.ndarray) -> Point:
        if len(fits) == len(point.coefs):
            return self._evaluate(point.coefs, fits)
        for whole, part in zip(point, self._evaluate(point.coefs[fits], fits), strict=True):
            whole[fits] = part
        return point

    def solve(
        self, weights: PenaltyWeights, alpha: float, start: np.ndarray, tolerance: float
    ) -> tuple[Point, np.ndarray]:
        return self.minimise(weights.at(alpha, len(start)), start, tolerance)

    def minimise(self, penalty: Penalty, start: np.ndarray, tolerance: float) -> tuple[Point, np.ndarray]:
        point = self.evaluate(start.copy())
        penalties, residuals = penalties_and_residuals(point, penalty)
        for n_steps in range(MAX_STEPS):
            fits = np.flatnonzero(residuals > tolerance)
            if not len(fits):
                break
            before, bound = point.coefs.copy(), (point.loss + penalties) * (1 + _LOSS_ROUNDING) + tolerance**2
            least = inner_tolerance(tolerance, n_steps)
            tolerances = np.maximum(residuals * (0 if self.is_quadratic else _FORCING), least)
            self._descend(point, penalty, fits, tolerances, n_steps)
            for _ in range(_MAX_HALVINGS):
                point = self._evaluated_again(point, fits)
                penalties, residuals = penalties_and_residuals(point, penalty)
                fits = np.flatnonzero(~(point.loss + penalties <= bound) & (residuals > tolerance))
                if not len(fits):
                    break
                self._note_overshoot(fits)
                point.coefs[fits] = (point.coefs[fits] + before[fits]) / 2
            else:
                point = self.evaluate(point.coefs)
                return point, penalties_and_residuals(point, penalty)[1]
        return point, residuals
