"""Small summaries of a numeric column, from which knots and medians are learned when its rows are never together.

Each partition of a table gives a sketch, and sketches merge by `+`. `ColumnMoments` and `QuantileSketch` offer `values`
and `weights`, a short weighted column that can be used in place of the whole one.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

MAX_EXACT_VALUES = 1 << 17  # a column with no more distinct values is summarised without loss
_N_QUANTILES = MAX_EXACT_VALUES // 4  # that stand for a column with more
_SAMPLE_SIZE = 1 << 17
_SAMPLED_PER_STRETCH = 64


def distinct_totals(x: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the sorted distinct values, and the total weight of each."""
    if (weights == 1).all():  # sorting the values alone is several times quicker
        values, counts = np.unique(x, return_counts=True)
        return values, counts.astype(float)
    values, indices = np.unique(x, return_inverse=True)
    return values, np.bincount(indices, weights)


@dataclass(frozen=True)
class ColumnMoments:
    """A column's total weight, its mean, and its sum of squares about the mean.

    They merge by the update of Chan, Golub and LeVeque (1983), "Algorithms for computing the sample variance", which
    avoids the cancellation of raw sums of squares.
    """

    total: float
    mean: float
    squares: float

    is_exact = True

    @classmethod
    def of(cls, x: np.ndarray, weights: np.ndarray) -> "ColumnMoments":
        mean = x[0] + np.average(x - x[0], weights=weights)  # which is exact for a constant column
        return cls(weights.sum(), mean, weights @ np.square(x - mean))

    def __add__(self, other: "ColumnMoments") -> "ColumnMoments":
        total = self.total + other.total
        difference = other.mean - self.mean
        between = difference * difference * self.total * other.total / total
        mean = self.mean + difference * other.total / total
        return ColumnMoments(total, mean, self.squares + other.squares + between)

    @property
    def values(self) -> np.ndarray:
        """Two values that, with `weights`, have these moments."""
        return self.mean + np.array([-1, 1]) * np.sqrt(self.squares / self.total)

    @property
    def weights(self) -> np.ndarray:
        return np.full(2, self.total / 2)


@dataclass(frozen=True)
class QuantileSketch:
    """A column's sorted distinct values with their total weights, or evenly spaced quantiles if there are too many."""

    values: np.ndarray
    weights: np.ndarray
    is_exact: bool

    @classmethod
    def of(cls, x: np.ndarray, weights: np.ndarray, is_exact: bool = True) -> "QuantileSketch":
        return cls.of_sorted(*distinct_totals(x, weights), is_exact)

    @classmethod
    def of_sorted(cls, values: np.ndarray, weights: np.ndarray, is_exact: bool) -> "QuantileSketch":
        """Sketch values that are sorted and distinct.

        If there are too many, the minimum and the maximum are kept, since they are the boundary knots. The weight
        between them is cut into equal slices, and each slice's weight goes to the value at its middle.
        """
        if len(values) <= MAX_EXACT_VALUES:
            return cls(values, weights, is_exact)
        cumulative = weights[1:-1].cumsum()
        middles = (np.arange(_N_QUANTILES) + 0.5) * cumulative[-1] / _N_QUANTILES
        kept, n_slices = np.unique(np.searchsorted(cumulative, middles), return_counts=True)
        inner_weights = n_slices * cumulative[-1] / _N_QUANTILES
        return cls(values[np.r_[0, kept + 1, -1]], np.r_[weights[0], inner_weights, weights[-1]], False)

    def __add__(self, other: "QuantileSketch") -> "QuantileSketch":
        values, weights = np.append(self.values, other.values), np.append(self.weights, other.weights)
        return QuantileSketch.of(values, weights, self.is_exact and other.is_exact)


@dataclass(frozen=True)
class DistinctSketch:
    """A sketch of a column's distinct values, each counted once. A smooth's knots are quantiles of those.

    A partition cannot know which of its values occur elsewhere, so `quantiles` counts a value once for every partition
    that has it. While that sketch is exact, the counts can be ignored. Beyond that they are divided out with the help
    of `sample`, the values with the smallest hashes. Every partition that has such a value keeps it, so `n_partitions`
    counts exactly how many do. `rows` sketches the same column with each value counted as often as it occurs.
    """

    rows: QuantileSketch
    quantiles: QuantileSketch
    sample: np.ndarray  # sorted
    n_partitions: np.ndarray

    @classmethod
    def of(cls, x: np.ndarray, weights: np.ndarray) -> "DistinctSketch":
        values, totals = distinct_totals(x, weights)
        values, ones = values + 0.0, np.ones(len(values))  # turns -0.0 into 0.0, which has another hash
        rows = QuantileSketch.of_sorted(values, totals, True)
        return cls(rows, QuantileSketch.of_sorted(values, ones, True), *_sample_by_hash(values, ones))

    def __add__(self, other: "DistinctSketch") -> "DistinctSketch":
        values, indices = np.unique(np.append(self.sample, other.sample), return_inverse=True)
        n_partitions = np.bincount(indices, np.append(self.n_partitions, other.n_partitions))
        return DistinctSketch(
            self.rows + other.rows, self.quantiles + other.quantiles, *_sample_by_hash(values, n_partitions)
        )

    @property
    def is_exact(self) -> bool:
        return self.quantiles.is_exact

    @cached_property
    def values(self) -> np.ndarray:
        """The sorted distinct values, or evenly spaced quantiles of them if the sketch is not exact."""
        values = self.quantiles.values
        if self.is_exact:
            return values
        # Repeats may be commoner in some parts of the range, so their mean is estimated in each stretch of the sample.
        starts = np.arange(0, len(self.sample), _SAMPLED_PER_STRETCH)
        mean_repeats = np.add.reduceat(self.n_partitions, starts) / np.diff(starts, append=len(self.sample))
        weights = self.quantiles.weights / mean_repeats[np.searchsorted(self.sample[starts[1:]], values, side="right")]
        ranks = weights.cumsum() - weights / 2
        return np.interp(np.linspace(ranks[0], ranks[-1], _N_QUANTILES), ranks, values)


def _sample_by_hash(values: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Keep the values that have the smallest hashes, in their order, with their counts."""
    if len(values) <= _SAMPLE_SIZE:
        return values, counts
    hashes = pd.util.hash_array(values)
    is_kept = hashes <= np.partition(hashes, _SAMPLE_SIZE - 1)[_SAMPLE_SIZE - 1]
    return values[is_kept], counts[is_kept]
