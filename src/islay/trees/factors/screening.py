"""Testing whether a factor says anything about the response.

Three tests are tried in turn, and a factor that passes none of them is left out of the fit:

1. Do the levels differ in their mean response?
2. Do they differ in their mean residual, once the other columns are allowed for? A strong predictor can hide a factor's
   effect from the first test.
3. Does another column's effect differ among the levels? A factor may matter only in such an interaction.

The response is given as *targets*, of shape (n_samples, n_targets): a quantity, or the indicators of the classes.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from islay.design.rows import systematic_sample
from islay.runtime.job import Job
from islay.trees.core.sample import TrainingSample
from islay.trees.factors.anova import Anova, shrunken_means
from islay.trees.factors.encoding import FIRST_LEVEL, level_indices

# The harm that a useless factor does grows with its levels, so one with more must pass a stricter test.
_MAX_LEVELS_FOR_LENIENT_TEST = 12
_LENIENT_SIGNIFICANCE = 0.05
_STRICT_SIGNIFICANCE = 0.001

_N_BINS = 32
_MIN_ROWS_PER_BIN = 20
_MAX_ROWS_FOR_QUANTILES = 2_000
_MIN_PRECISION_GAIN = 2.0  # The residuals replace the response if they tell the levels apart so many times as well.
_MAX_PRECISE_PRIOR_SIZE = 1.0  # Up to this, a single row says enough of its level, and residuals are not tried.
_PRIOR_SIZE_OF_INTERACTION = 3.0


class Evidence(NamedTuple):
    """What a factor's levels differ in, and how many rows a level needs before its mean is half signal.

    `targets` is None if the factor matters only in an interaction, so that its means say nothing.
    """

    targets: np.ndarray | None
    prior_size: float


class FactorScreen:
    """Tests the factors of a sample. `other_columns` are those that a tree can use as they are."""

    def __init__(self, sample: TrainingSample, targets: np.ndarray, other_columns: Sequence[int], job: Job) -> None:
        self._sample = sample
        self._targets = targets
        self._other_columns = other_columns
        self._job = job

    def evidence(self, levels: np.ndarray, are_counts: bool, needs_means: bool) -> Evidence | None:
        """Return None if the factor passes no test. With `needs_means`, look for the most telling targets."""
        weights = self._sample.weights
        is_lenient = np.count_nonzero(np.bincount(levels)[FIRST_LEVEL:]) <= _MAX_LEVELS_FOR_LENIENT_TEST
        significance = _LENIENT_SIGNIFICANCE if is_lenient else _STRICT_SIGNIFICANCE
        marginal = Anova.of(levels, self._targets, weights, are_counts)
        found = Evidence(self._targets, marginal.prior_size) if marginal.p_value < significance else None
        if not self._other_columns or (found and (not needs_means or found.prior_size <= _MAX_PRECISE_PRIOR_SIZE)):
            return found
        adjusted = Anova.of(levels, self._residuals, weights, are_counts)
        is_better = found is None or _MIN_PRECISION_GAIN * adjusted.prior_size < found.prior_size
        if adjusted.p_value < significance and is_better:
            return Evidence(self._residuals, adjusted.prior_size)
        if found is None and self._interacts(levels, are_counts, significance):
            return Evidence(None, _PRIOR_SIZE_OF_INTERACTION)
        return found

    def _interacts(self, levels: np.ndarray, are_counts: bool, significance: float) -> bool:
        """Test whether the levels differ in the residuals' covariance with some column's upper half."""
        weights = self._sample.weights
        for bins in self._bins:
            self._job.report()
            signs = np.sign(bins - np.average(bins, weights=weights))
            products = self._residuals * (signs - np.average(signs, weights=weights))[:, None]
            if Anova.of(levels, products, weights, are_counts).p_value * len(self._bins) < significance:
                return True
        return False

    @cached_property
    def _bins(self) -> list[np.ndarray]:
        """Each other column, as the indices of its levels or of a few ranges with about equally many rows."""
        sample = self._sample
        n_bins = np.clip(len(sample) // _MIN_ROWS_PER_BIN, 2, _N_BINS)
        some_rows = systematic_sample(len(sample), _MAX_ROWS_FOR_QUANTILES)

        def binned(column: int) -> np.ndarray:
            values = np.asarray(sample.X[:, column])
            if sample.n_levels[column]:
                return level_indices(values).astype(np.uint8)
            ordered = np.sort(values[some_rows])  # NaN goes last, so it is one more value.
            edges = np.unique(ordered[np.arange(1, n_bins + 1) * len(ordered) // n_bins - 1])
            return np.searchsorted(edges, values).astype(np.uint8)

        return self._job.map(binned, self._other_columns)

    @cached_property
    def _residuals(self) -> np.ndarray:
        """The targets, less an additive model of the other columns: a step function of each, fitted one by one."""
        weights = self._sample.weights
        residuals = self._targets - np.average(self._targets, axis=0, weights=weights)
        for column_bins in self._bins:
            self._job.report()
            bins = column_bins.astype(np.intp)
            anova = Anova.of(bins, residuals, weights, are_counts=False)
            if anova.p_value < _STRICT_SIGNIFICANCE:
                residuals -= shrunken_means(bins, residuals, weights, int(bins.max()) + 1, anova.prior_size)[bins]
        return residuals
