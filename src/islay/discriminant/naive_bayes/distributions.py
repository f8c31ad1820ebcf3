"""Each predictor's distribution in each class, and the scores that they give to new rows."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from islay.design.design import Design
from islay.design.training import RowCounts
from islay.discriminant.naive_bayes import loops
from islay.records import Floats, Integers, are_indices, require

FLOOR = 0.001
"""e1071's `threshold`. It replaces a probability of 0, so that no single predictor can rule a class out."""

_LOG_ROOT_TWO_PI = 0.5 * np.log(2 * np.pi)


@dataclass(frozen=True)
class KernelDensities:
    """Log densities on a grid for each class and number. `grids` is as `loops.add_binned` takes it."""

    bandwidths: Floats  # (n_classes, n_numbers)
    grids: Floats  # (n_classes, n_numbers, 2)
    tables: Floats  # (n_classes, n_numbers, n_knots)


@dataclass(frozen=True)
class Numbers:
    """The numeric columns that vary. The other arrays have a row for each class and a column for each of those."""

    columns: Integers
    means: Floats
    stds: Floats
    is_adjusted: Integers  # 1 where the class has too few distinct values for a standard deviation of its own
    floors: Floats  # the least density, which is 0 unless the class has several values and all are equal
    kernels: KernelDensities | None

    def check(self, n_classes: int, width: int) -> None:
        shape = n_classes, self.columns.size
        require(are_indices(self.columns, width), "list of numeric predictors")
        require(
            self.means.shape == self.stds.shape == self.is_adjusted.shape == self.floors.shape == shape,
            "table of means",
        )
        require((self.stds > 0).all() and (self.floors >= 0).all(), "table of standard deviations")
        if (kernels := self.kernels) is not None:
            require(kernels.bandwidths.shape == shape and kernels.grids.shape == (*shape, 2), "table of densities")
            require(kernels.tables.ndim == 3 and kernels.tables.shape[:2] == shape, "table of densities")

    @cached_property
    def log_peaks(self) -> np.ndarray:
        """The log of each normal density at its mean."""
        return -np.log(self.stds) - _LOG_ROOT_TWO_PI

    @cached_property
    def log_floors(self) -> np.ndarray:
        with np.errstate(divide="ignore"):
            return np.log(self.floors)

    def add_scores(self, X: np.ndarray, scores: np.ndarray, chosen: slice = slice(None)) -> None:
        """Add the log densities of the `chosen` numbers. Beyond a kernel density's grid, its floor goes on."""
        if self.kernels is None:
            log_peaks, grids, tables = self.log_peaks, *np.empty((2, 0, 0, 0))
        else:
            log_peaks, grids, tables = self.log_peaks + np.log(FLOOR), self.kernels.grids, self.kernels.tables
        parts = self.means, self.stds, log_peaks, self.log_floors, grids, tables
        chosen_parts = (np.ascontiguousarray(part[:, chosen]) for part in parts)
        loops.add_log_densities(X, self.columns[chosen], *chosen_parts, scores)


@dataclass(frozen=True)
class Factors:
    """The columns of codes. Each one's levels are those from its entry of `starts` to the next."""

    columns: Integers
    starts: Integers
    probabilities: Floats  # (n_classes, n_levels)

    def check(self, n_classes: int, design: Design) -> None:
        require(are_indices(self.columns, design.width), "list of factors")
        levels = design.column_levels()
        ends = np.cumsum([0, *(len(levels[column] or ()) for column in self.columns)])
        require(np.array_equal(self.starts, ends), "list of factors")
        require(self.probabilities.shape == (n_classes, ends[-1]) and (self.probabilities >= 0).all(), "list of levels")

    def table(self, index: int) -> np.ndarray:
        """Return one factor's probabilities, with a row for each class."""
        return self.probabilities[:, self.starts[index] : self.starts[index + 1]]

    @cached_property
    def log_probabilities(self) -> np.ndarray:
        return np.log(np.where(self.probabilities > 0, self.probabilities, FLOOR))


@dataclass(frozen=True)
class IndependentClasses:
    """What a naive Bayes model saves."""

    class_totals: Floats
    priors: Floats
    numbers: Numbers
    factors: Factors

    def check(self, design: Design, counts: RowCounts) -> None:
        n_classes = len(design.response.classes or ())
        require(self.class_totals.shape == self.priors.shape == (n_classes,) and (self.priors > 0).all(), "priors")
        self.numbers.check(n_classes, design.width)
        self.factors.check(n_classes, design)

    def scores(self, X: np.ndarray) -> np.ndarray:
        """Return the log of each class's prior times its density, or with two classes the log odds of the second."""
        X, factors = as_floats(X), self.factors
        scores = np.repeat(np.log(self.priors)[:, None], len(X), axis=1)
        self.numbers.add_scores(X, scores)
        if len(factors.columns):
            loops.add_log_probabilities(X, factors.columns, factors.starts, factors.log_probabilities, scores)
        return scores[1] - scores[0] if len(scores) == 2 else scores.T


def as_floats(X: np.ndarray) -> np.ndarray:
    """Return encoded rows in the one type for which the loops are compiled."""
    return np.require(X, float, "A")
