"""Cross-validating a sequence of linear fits of sizes 0, 1, 2 and so on, which is made afresh without each fold."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from islay.glm.scatter import FoldScatters, Scatter
from islay.records import Floats, require
from islay.runtime.job import Job

_TIE = 1e-12  # errors that differ by less than this share of the first one differ only by rounding


@dataclass(frozen=True)
class ValidationCurve:
    """The mean squared error on held-out rows at each size, and its standard error over the folds.

    Both are in multiples of the square of `unit`, so that they can neither overflow nor underflow.
    """

    errors: Floats
    standard_errors: Floats
    unit: float
    n_folds: int

    def check(self, n_sizes: int) -> None:
        require(self.errors.shape == self.standard_errors.shape == (n_sizes,) and self.n_folds > 1, "error curve")

    def bound(self, smallest: int = 0) -> float:
        """Return the lowest error among the sizes from `smallest` up, plus its standard error."""
        lowest = smallest + self.errors[smallest:].argmin()
        return float(self.errors[lowest] + self.standard_errors[lowest])

    def best_size(self, within_standard_error: bool, smallest: int = 0) -> int:
        """Return the least size, from `smallest` up, whose error is the lowest or within a standard error of it."""
        errors = self.errors[smallest:]
        limit = self.bound(smallest) if within_standard_error else errors.min()
        return smallest + int(np.argmax(errors <= limit + _TIE * self.errors[0]))

    def in_units(self, values: np.ndarray | float) -> np.ndarray:
        with np.errstate(over="ignore"):
            return np.asarray(values) * self.unit * self.unit


def validate_sizes(
    scatters: FoldScatters,
    n_folds: int,
    whole: Scatter,
    fit_slopes: Callable[[Scatter, Job], np.ndarray],
    n_sizes: int,
    job: Job,
) -> ValidationCurve:
    """Cross-validate `fit_slopes`, which returns a row of slopes for each size, for the scaled columns of a scatter.

    If a fold's sequence ends early, its last fit stands for the larger sizes.
    """
    unit = float(whole.norms[-1] / whole.total_weight**0.5) or 1.0

    def errors_of(fold: int) -> tuple[float, np.ndarray]:
        scatter, part = scatters.scatter(without=fold), job.part(1 / n_folds)
        weight, squares = scatters.held_out_errors(fold, scatter.in_units(fit_slopes(scatter, part)), unit)
        part.report(1)
        return weight, squares[np.minimum(np.arange(n_sizes), len(squares) - 1)] / weight

    weights, by_fold = map(np.array, zip(*job.map(errors_of, range(n_folds)), strict=True))
    shares = weights / weights.sum()
    errors = shares @ by_fold
    return ValidationCurve(errors, np.sqrt(shares @ np.square(by_fold - errors) / (n_folds - 1)), unit, n_folds)
