"""Following the solutions as alpha falls, with every fold in step, and choosing among them.

The grid and the rules that end it early are glmnet's. Each solution starts from a straight line through the last two,
which is exact for the lasso while its active set stays the same.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from islay.elastic_net.settings import Objective, PathSettings
from islay.elastic_net.setup import Setup
from islay.elastic_net.solver import penalty_loops
from islay.elastic_net.solver.problem import Point
from islay.runtime.job import Job

_MIN_ALPHAS = 5  # before the path may end early
_MIN_GAIN, _MAX_EXPLAINED = 1e-5, 0.999  # as shares of the null deviance
_FINAL_SHARE, _MIN_TOLERANCE = 1e-6, 1e-12  # the chosen solution is refined to this share of the tolerance
_RELAXED_SHARE = 0.3
_REFIT_RIDGE = 1e-7  # keeps a refit finite where a rare level has only one class, or only counts of 0
_MAX_EXTRAPOLATION = 1.5  # in lengths of the last step
_SPARE_ROWS = 3  # as in glmnet, a refit without the penalty needs so many more rows than columns


class Solution(NamedTuple):
    """Fit 0's coefficients, as the indices and values of those that are not 0."""

    indices: np.ndarray
    values: np.ndarray

    @classmethod
    def of(cls, coefs: np.ndarray) -> "Solution":
        indices = np.flatnonzero(coefs)
        return cls(indices, coefs[indices])

    def dense(self, size: int) -> np.ndarray:
        coefs = np.zeros((1, size))
        coefs[0, self.indices] = self.values
        return coefs


class Choice(NamedTuple):
    """The chosen model, refined."""

    alpha_index: int
    gamma: float
    coefs: np.ndarray
    loss: float
    residual: float  # of the optimality conditions, in standard deviations of the response
    converged: bool


@dataclass
class Path:
    """What has been found at each alpha so far. Errors are mean held-out deviances, with one for each gamma."""

    null_loss: float
    alphas: list[float] = field(default_factory=list)
    solutions: list[Solution] = field(default_factory=list)
    losses: list[float] = field(default_factory=list)
    errors: list[np.ndarray] = field(default_factory=list)
    standard_errors: list[np.ndarray] = field(default_factory=list)
    converged: bool = True

    def best(self, within_one_standard_error: bool) -> tuple[int, int]:
        """Return the indices of the alpha and the gamma. Of equally good models, the most penalised is taken."""
        errors = np.array(self.errors)[:, ::-1]
        best = errors.argmin()
        if within_one_standard_error:
            best = (errors <= errors.flat[best] + np.array(self.standard_errors)[:, ::-1].flat[best]).argmax()
        index, from_last = divmod(int(best), errors.shape[1])
        return index, errors.shape[1] - 1 - from_last


class PathFollower:
    def __init__(self, setup: Setup, objective: Objective, settings: PathSettings, n_samples: int, job: Job) -> None:
        self._setup, self._loss, self._settings, self._job = setup, objective.loss, settings, job
        self._problem, self._weights, self._n_samples = setup.problem, setup.weights, n_samples
        self._tolerance = settings.tolerance * setup.spread
        self._final_tolerance = max(settings.tolerance * _FINAL_SHARE, _MIN_TOLERANCE) * setup.spread
        self._refit_problem = setup.problem.twin() if settings.is_relaxed else setup.problem
        self._refits: tuple[np.ndarray, np.ndarray] | None = None  # the last active groups and unpenalised refits

    def follow(self) -> tuple[Path, Choice]:
        null_loss, first = self._null_fits()
        largest = self._setup.largest_alpha(self._problem.slopes(first.coefs[:1])[0], self._loss.n_classes)
        alphas = self._grid(largest if largest > self._final_tolerance else self._setup.spread)
        path, last, earlier = Path(null_loss), first.coefs, first.coefs
        for index, alpha in enumerate(alphas.tolist()):
            start = last
            if index > 1:
                ratio = min((alpha - alphas[index - 1]) / (alphas[index - 1] - alphas[index - 2]), _MAX_EXTRAPOLATION)
                start = np.empty_like(last)
                penalty_loops.extrapolate(last.reshape(-1), earlier.reshape(-1), float(ratio), start.reshape(-1))
            tolerance = self._tolerance_at(alpha, path)
            point, residuals = self._problem.solve(self._weights, alpha, start, tolerance)
            last, earlier = point.coefs, last
            self._record(path, alpha, point)
            path.converged &= bool(residuals.max() <= self._tolerance)
            self._job.report((index + 1) / len(alphas))
            if self._is_finished(path):
                break
        return path, self._choose(path)

    def _tolerance_at(self, alpha: float, path: Path) -> float:
        """Tighten the tolerance as a deviance falls, since its curvature falls too and a residual then hides more."""
        tolerance = self._tolerance
        if path.losses and path.null_loss > 0 and self._loss.family != "gaussian":
            tolerance *= min(max(path.losses[-1], 0) / path.null_loss, 1) ** 0.5
        return max(self._problem.affordable(tolerance, alpha), self._final_tolerance)

    def _null_fits(self) -> tuple[float, Point]:
        """Return the loss with only the intercept and any offset, and the fits with the unpenalised columns too."""
        weights = self._weights
        start = np.zeros((len(weights.lasso), weights.starts[-1]))
        start[:, 0] = self._setup.null_intercept
        is_intercept = np.broadcast_to(weights.starts[:-1] < self._loss.n_classes, weights.lasso.shape)
        null, _ = self._problem.solve(weights.only(is_intercept), 0.0, start, self._final_tolerance)
        is_free = weights.lasso == 0
        if not (is_free & ~is_intercept).any():
            return float(null.loss[0]), null
        first, _ = self._problem.solve(weights.only(is_free), 0.0, null.coefs, self._final_tolerance)
        return float(null.loss[0]), first

    def _grid(self, largest: float) -> np.ndarray:
        alphas, alpha = self._settings.alphas, self._settings.alpha
        if isinstance(alphas, int):
            alphas = largest * self._settings.min_ratio ** np.linspace(0, 1, alphas)
        return alphas if isinstance(alpha, str) else np.append(alphas[alphas > alpha], alpha)

    def _record(self, path: Path, alpha: float, point: Point) -> None:
        path.alphas.append(alpha)
        path.solutions.append(Solution.of(point.coefs[0]))
        path.losses.append(float(point.loss[0]))
        if not self._settings.needs_folds:
            return
        held_out = [point.held_out]
        if self._settings.is_relaxed:
            refit, can_refit, _ = self._refit(point.coefs, self._tolerance * _RELAXED_SHARE)
            refits = np.where(can_refit[:, None], refit.coefs, point.coefs)
            known = {0.0: np.where(can_refit, refit.held_out, point.held_out), 1.0: point.held_out}
            held_out = [
                known[gamma]
                if gamma in known
                else self._problem.evaluate(gamma * point.coefs + (1 - gamma) * refits).held_out
                for gamma in self._settings.gammas
            ]
        totals = self._setup.totals
        fold_weights = totals[0] - totals[1:]
        by_fold, shares = 2 * np.array(held_out)[:, 1:] / fold_weights, fold_weights / totals[0]
        errors = by_fold @ shares
        path.errors.append(errors)
        with np.errstate(over="ignore"):
            variances = np.square(by_fold - errors[:, None]) @ shares / (len(shares) - 1)
        path.standard_errors.append(np.minimum(np.sqrt(variances), np.finfo(float).max))

    def _refit(self, coefs: np.ndarray, tolerance: float) -> tuple[Point, np.ndarray, np.ndarray]:
        """Return each fit's unpenalised refit on its active groups, whether it may be used, and its residual.

        It may not if the fit has too few rows for it, or if it separates the classes.
        """
        weights, n_classes = self._weights, self._loss.n_classes
        is_kept = (coefs != 0).reshape(len(coefs), -1, n_classes).any(axis=2)  # a column is refitted for every class
        is_active = (weights.norms(np.repeat(is_kept, n_classes, axis=1)) > 0) | (weights.lasso[: len(coefs)] == 0)
        n_rows = self._n_samples * self._setup.totals[: len(coefs)] / self._setup.totals[0]
        can_refit = (is_kept[:, 1:].sum(axis=1) <= n_rows - _SPARE_ROWS)[:, None]
        is_active &= can_refit
        start = coefs * can_refit
        if self._refits is not None and len(coefs) > 1:
            was_active, earlier = self._refits
            start = np.where((was_active <= is_active).all(axis=1)[:, None], earlier, start)
        ridge = 0.0 if self._loss.family == "gaussian" else _REFIT_RIDGE * self._setup.spread
        point, residuals = self._refit_problem.solve(weights.only(is_active), ridge, start, tolerance)
        self._refits = is_active, point.coefs
        if self._loss.family in ("binomial", "multinomial"):
            # A loss this small means that every row is classified correctly.
            can_refit &= (point.loss * self._n_samples > np.log(2) / 100)[:, None]
        return point, can_refit[:, 0], residuals

    def _is_finished(self, path: Path) -> bool:
        settings, n_alphas = self._settings, len(path.alphas)
        if not isinstance(settings.alpha, str) or n_alphas < _MIN_ALPHAS:
            return False
        if settings.patience is not None and n_alphas > settings.patience:
            best = path.best(False)
            if n_alphas - 1 - best[0] >= settings.patience and (
                path.errors[-1].min() > path.errors[best[0]][best[1]] + path.standard_errors[best[0]][best[1]]
            ):
                return True
        if not isinstance(settings.alphas, int):
            return False
        is_poisson = self._loss.family == "poisson"
        explained = path.null_loss - path.losses[-1]
        gain = path.losses[-_MIN_ALPHAS if is_poisson else -2] - path.losses[-1]
        unit = {"gaussian": explained, "poisson": 10 * explained}.get(self._loss.family, path.null_loss)
        # On a weak signal, ridge's first gains are tiny but growing, and glmnet would give up there.
        is_slowing = path.losses[-2] - path.losses[-1] <= path.losses[-3] - path.losses[-2]
        return (gain < _MIN_GAIN * unit and is_slowing) or explained >= _MAX_EXPLAINED * path.null_loss

    def _choose(self, path: Path) -> Choice:
        settings = self._settings
        index, gamma_index = len(path.alphas) - 1, 0
        if isinstance(settings.alpha, str):
            index, gamma_index = path.best(settings.alpha == "1se")
        elif settings.needs_folds:
            gamma_index = len(settings.gammas) - 1 - int(path.errors[-1][::-1].argmin())
        start = path.solutions[index].dense(self._weights.starts[-1])
        point, residuals = self._problem.solve(self._weights, path.alphas[index], start, self._final_tolerance)
        path.solutions[index], path.losses[index] = Solution.of(point.coefs[0]), float(point.loss[0])
        if (gamma := settings.gammas[gamma_index]) < 1:
            refit, can_refit, refit_residuals = self._refit(point.coefs, self._final_tolerance)
            if can_refit[0]:
                point = self._problem.evaluate(gamma * point.coefs + (1 - gamma) * refit.coefs)
                residuals = np.maximum(residuals, refit_residuals)
        converged = path.converged and bool(residuals[0] <= self._tolerance)
        return Choice(index, gamma, point.coefs[0], float(point.loss[0]), residuals[0] / self._setup.spread, converged)
