"""Estimating each predictor's distribution in each class, from sums over blocks of rows that may be elsewhere."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from islay.design.rows import Block, Rows, add_each
from islay.discriminant.naive_bayes import loops
from islay.discriminant.naive_bayes.distributions import FLOOR, Factors, Numbers, as_floats
from islay.linalg.triangular import overflow_error


@dataclass(frozen=True)
class Moments:
    """The known values of each class and number. Those of two blocks merge by `+`, as in Chan, Golub and LeVeque."""

    n_rows: np.ndarray
    weights: np.ndarray
    means: np.ndarray
    squares: np.ndarray  # about the means
    low: np.ndarray
    high: np.ndarray

    @classmethod
    def of(cls, sums: np.ndarray) -> "Moments":
        """Convert what `loops.add_moments` gathered."""
        n_rows, weights, first, differences, squares, low, high = sums.transpose(2, 0, 1)
        is_known = n_rows > 0
        with np.errstate(over="ignore", invalid="ignore"):
            shift = differences / np.where(is_known, weights, 1)
            means, squares = first + shift, np.maximum(squares - shift * differences, 0)
        return cls(n_rows, weights, means, squares, np.where(is_known, low, np.inf), np.where(is_known, high, -np.inf))

    def __add__(self, other: "Moments") -> "Moments":
        weights = self.weights + other.weights
        share = other.weights / np.where(weights > 0, weights, 1)
        with np.errstate(over="ignore", invalid="ignore"):
            gap = other.means - self.means
            means, squares = self.means + share * gap, self.squares + other.squares + self.weights * share * gap * gap
        low, high = np.minimum(self.low, other.low), np.maximum(self.high, other.high)
        return Moments(self.n_rows + other.n_rows, weights, means, squares, low, high)

    def of_columns(self, is_kept: np.ndarray) -> "Moments":
        return Moments(*(values.compress(is_kept, axis=1) for values in vars(self).values()))


def loop_arguments(block: Block) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return a block's rows, classes and weights, as the loops take them."""
    weights = np.ones(len(block.y)) if block.weights is None else np.ascontiguousarray(block.weights)
    return as_floats(block.X), np.ascontiguousarray(block.y, np.int64), weights


def fit_distributions(
    rows: Rows, n_classes: int, n_levels: Sequence[int], laplace: float, has_frequencies: bool, finds_range: bool
) -> tuple[Numbers, Factors, Moments]:
    """Return normal densities, the factors' tables, and the moments of the numbers that vary.

    `n_levels` has an entry for each column, which is 0 for a number. The moments have the true `low` and `high` only
    with `finds_range`.
    """
    sizes = np.array(n_levels, np.int64)
    numbers, factors = np.flatnonzero(sizes == 0), np.flatnonzero(sizes)
    starts = np.append(0, sizes[factors].cumsum())

    def block_sums(block: Block) -> tuple[Moments, np.ndarray]:
        arguments = loop_arguments(block)
        sums, counts = np.zeros((n_classes, len(numbers), 7)), np.zeros((n_classes, starts[-1]))
        loops.add_moments(*arguments, numbers, finds_range, sums)
        if len(factors):
            loops.add_level_counts(*arguments, factors, starts, counts)
        return Moments.of(sums), counts

    moments, counts = rows.fold(block_sums, add_each, scale=2)
    varies = moments.squares.any(axis=0) | (moments.high.max(axis=0) > moments.low.min(axis=0))
    moments = moments.of_columns(varies)
    tables = Factors(factors, starts, _level_probabilities(counts, starts, laplace))
    return _normal_densities(numbers[varies], moments, has_frequencies), tables, moments


def _normal_densities(columns: np.ndarray, moments: Moments, has_frequencies: bool) -> Numbers:
    """Return each class's mean and standard deviation, with divisor n - 1.

    A class with no known value takes the mean of all the rows. One whose n values are equal takes their standard
    deviation over the root of n, as if it had one more value at that distance. If n is above 1, its density is also at
    least `FLOOR` in units of that standard deviation. e1071 takes `FLOOR` for both, and so depends on the units.
    """
    weights = moments.weights
    sizes = weights if has_frequencies else moments.n_rows
    with np.errstate(over="ignore", invalid="ignore", divide="ignore"):
        overall_means = (weights * moments.means).sum(axis=0) / weights.sum(axis=0)
        squares = moments.squares + weights * np.square(moments.means - overall_means)
        overall_stds = np.sqrt(squares.sum(axis=0) / weights.sum(axis=0))
        stds = np.sqrt(moments.squares / weights * sizes / (sizes - 1))
    if not np.isfinite(overall_stds).all() or not overall_stds.all():
        raise overflow_error()
    is_adjusted = (sizes <= 1) | (moments.squares == 0)
    floors = np.where(is_adjusted & (sizes > 1), FLOOR / overall_stds, 0)
    stds = np.where(is_adjusted, overall_stds / np.sqrt(np.maximum(sizes, 1)), stds)
    means = np.where(weights > 0, moments.means, overall_means)
    return Numbers(columns, means, stds, is_adjusted.astype(np.int64), floors, None)


def _level_probabilities(counts: np.ndarray, starts: np.ndarray, laplace: float) -> np.ndarray:
    """Return each level's share of each class. A class in which a factor is always missing takes all rows' shares."""
    if not counts.size:
        return counts

    def factor_totals(values: np.ndarray) -> np.ndarray:
        return np.add.reduceat(values, starts[:-1], axis=1).repeat(np.diff(starts), axis=1)

    counts = np.where(factor_totals(counts) + laplace > 0, counts + laplace, counts.sum(axis=0))
    totals = factor_totals(counts)
    return counts / np.where(totals > 0, totals, 1)
