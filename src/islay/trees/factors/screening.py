"""Testing whether a factor says anything about the response.

Three tests are tried in turn, and a factor that passes none of them is left out of the fit:

1. Do the levels differ in their mean response?
2. Do they differ in their mean residual, once the other columns are allowed for? A strong predictor can hide a factor's
   effect from the first test.
3. Does another column's effect differ among the levels? A factor may matter only in such an interaction.

The response is given as *targets*, of shape (n_samples, n_targets): a quantity, or the indicators of the classes. The
other columns are cut into *bins*: a factor's well-filled levels, or ranges of a number with about equally many rows.
"""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from islay.design.rows import systematic_sample
from islay.runtime.job import Job
from islay.trees.core.sample import TrainingSample
from islay.trees.factors.anova import Anova, shrunken_means
from islay.trees.factors.encoding import FIRST_LEVEL, level_indices

# The harm that a useless factor does grows with its levels, so one with more must pass a stricter test.
MAX_MODERATE_LEVELS = 12
_LENIENT_SIGNIFICANCE = 0.05
_STRICT_SIGNIFICANCE = 0.001

_MAX_BINS = 32
_MIN_ROWS_PER_BIN = 10
_MIN_ROWS_PER_CELL = 4  # of a level and a bin
_MAX_ROWS_FOR_QUANTILES = 2_000
_N_BACKFITTING_PASSES = 2
_MAX_LEVELS_PER_GROUP = 1.2  # on average, for the groups to count as nested in the levels

_MIN_PRECISION_GAIN = 2.0  # The residuals replace the response if they tell the levels apart so many times as well.
_MAX_PRECISE_PRIOR_SIZE = 1.0  # Up to this, a single row says enough of its level, and residuals are not tried.
_PRIOR_SIZE_OF_INTERACTION = 1.0


class Evidence(NamedTuple):
    """What a factor's levels differ in, and how many rows a level needs before its mean is half signal.

    `targets` is None if the factor matters only in an interaction, so that its means say nothing.
    """

    targets: np.ndarray | None
    prior_size: float


class FactorScreen:
    """Tests the factors among a sample's first `n_columns`. With `are_counts`, a row counts as often as it weighs."""

    def __init__(self, sample: TrainingSample, targets: np.ndarray, n_columns: int, are_counts: bool, job: Job) -> None:
        self._sample = sample
        self._targets = targets
        self._n_columns = n_columns
        self._are_counts = are_counts
        self._job = job

    def evidence(self, column: int, levels: np.ndarray, needs_means: bool) -> Evidence | None:
        """Return None if the factor passes no test. With `needs_means`, look for the most telling targets."""
        is_moderate = np.count_nonzero(np.bincount(levels)[FIRST_LEVEL:]) <= MAX_MODERATE_LEVELS
        significance = _LENIENT_SIGNIFICANCE if is_moderate else _STRICT_SIGNIFICANCE
        marginal = self._anova(levels, self._targets)
        found = Evidence(self._targets, marginal.prior_size) if marginal.p_value < significance else None
        if self._n_columns == 1 or (found and (not needs_means or found.prior_size <= _MAX_PRECISE_PRIOR_SIZE)):
            return found
        residuals, effects = self._additive_fit
        if column in effects:
            residuals = residuals + effects[column][self._bins[column]]
        adjusted = self._anova(levels, residuals)
        is_better = found is None or _MIN_PRECISION_GAIN * adjusted.prior_size < found.prior_size
        if adjusted.p_value < significance and is_better:
            return Evidence(residuals, adjusted.prior_size)
        if found:
            return found
        n_tests = 2 * (self._n_columns - 1)
        if any(anova.p_value * n_tests < significance for anova in self._interactions(column, levels, residuals)):
            return Evidence(None, _PRIOR_SIZE_OF_INTERACTION)
        return None

    def _anova(self, levels: np.ndarray, targets: np.ndarray) -> Anova:
        """Where a group's rows share a level, as a row's copies do, the group is a single observation of it."""
        weights, groups = self._sample.weights, self._sample.groups
        if groups is not None:
            cells = _crossed(levels, groups)
            if cells.max() + 1 <= _MAX_LEVELS_PER_GROUP * len(pd.unique(groups)):
                first_rows = np.unique(cells, return_index=True)[1]
                means = shrunken_means(cells, targets, weights, len(first_rows), prior_size=0)
                anova = Anova.of(levels[first_rows], means, weights[first_rows], are_counts=False)
                return anova._replace(typical_size=anova.typical_size * len(levels) / len(first_rows))
        return Anova.of(levels, targets, weights, self._are_counts)

    def _interactions(self, column: int, levels: np.ndarray, residuals: np.ndarray) -> Iterator[Anova]:
        """Yield two tests for each other column: whether the levels differ in its slope, and in its effect's shape."""
        weights = self._sample.weights
        residuals = _centred_by(levels, residuals, weights)
        n_observations = weights.sum() if self._are_counts else len(levels)
        max_bins = int(n_observations / np.count_nonzero(np.bincount(levels)) / _MIN_ROWS_PER_CELL)
        for other, stored_bins in enumerate(self._bins):
            if other == column:
                continue
            self._job.report()
            bins = stored_bins.astype(np.intp)
            yield self._anova(levels, residuals * (bins - np.average(bins, weights=weights))[:, None])
            if not self._sample.n_levels[other]:  # Neighbouring ranges are merged, so that the cells have some rows.
                bins = bins * min(max_bins, bins.max() + 1) // (bins.max() + 1)
            if max_bins > 1 and bins.any():
                yield self._anova(_crossed(levels, bins), _centred_by(bins, residuals, weights))

    @cached_property
    def _bins(self) -> list[np.ndarray]:
        sample = self._sample
        n_bins = np.clip(len(sample) // _MIN_ROWS_PER_BIN, 2, _MAX_BINS)
        some_rows = systematic_sample(len(sample), _MAX_ROWS_FOR_QUANTILES)

        def binned(column: int) -> np.ndarray:
            values = np.asarray(sample.X[:, column])
            if sample.n_levels[column]:
                # The effect of a rare level would hold much of each of its rows' responses, so those share a bin.
                levels = level_indices(values)
                sizes = np.bincount(levels, sample.weights if self._are_counts else None)
                is_filled = sizes >= _MIN_ROWS_PER_BIN
                bins = (np.cumsum(is_filled) * is_filled)[levels]
            else:
                ordered = np.sort(values[some_rows])  # NaN goes last, so it is one more value.
                bins = np.searchsorted(
                    np.unique(ordered[np.arange(1, n_bins + 1) * len(ordered) // n_bins - 1]), values
                )
            return bins.astype(np.min_scalar_type(bins.max()))

        return self._job.map(binned, range(self._n_columns))

    @cached_property
    def _additive_fit(self) -> tuple[np.ndarray, dict[int, np.ndarray]]:
        """The residuals of a model with a step function of each column that has an effect, and those functions."""
        weights = self._sample.weights
        residuals = self._targets - np.average(self._targets, axis=0, weights=weights)
        effects: dict[int, np.ndarray] = {}
        for _ in range(_N_BACKFITTING_PASSES):
            for column, stored_bins in enumerate(self._bins):
                self._job.report()
                bins = stored_bins.astype(np.intp)
                if column in effects:
                    residuals += effects.pop(column)[bins]
                anova = Anova.of(bins, residuals, weights, self._are_counts)
                if anova.p_value < _STRICT_SIGNIFICANCE:
                    effects[column] = shrunken_means(bins, residuals, weights, int(bins.max()) + 1, anova.prior_size)
                    residuals -= effects[column][bins]
        return residuals, effects


def _crossed(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Number the combinations of two codes that occur, from 0."""
    return pd.factorize(first * (second.max() + 1) + second)[0]


def _centred_by(levels: np.ndarray, targets: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return targets - shrunken_means(levels, targets, weights, int(levels.max()) + 1, prior_size=0)[levels]
