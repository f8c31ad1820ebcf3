"""Sample weights: reading them, deciding their type, and scaling those that are not frequencies.

A frequency weight counts repeated rows. A precision weight is inversely proportional to the row's variance, as in R's
lm. A sampling weight is inversely proportional to the probability that the row was sampled. Only the ratios of the
last two mean anything, so they are scaled to a mean of 1 before any model sees them. Whole weights beside a binomial
proportion are its numbers of trials, as in R's glm.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import linalg

from islay.data.columns import rows_text
from islay.data.sketches import QuantileSketch
from islay.data.subsets import TableSubset
from islay.data.table import InputTable
from islay.data.vectors import Vector
from islay.design.coding import Coding
from islay.design.handling import Handling
from islay.design.inputs import require_columns
from islay.errors import DataError, OptionError
from islay.records import require

FREQUENCY, PRECISION, SAMPLING = WEIGHT_TYPES = ("frequency", "precision", "sampling")
TRIALS = "trials"  # which the response decides, so no option names it

# Whole weights are doubtful as counts if all three hold: the table has at least this many rows, most of the weights are
# large, and two large weights are equal with less than this probability. A survey's rounded weights look like that.
_MIN_DOUBTFUL_ROWS = 200
_LARGE_WEIGHT = 100
_MAX_TIE_PROBABILITY = 1 / 250

# Scaled weights are rounded to so many bits. Two multiples of the same weights then become the very same numbers, and
# no tie between splits or neighbours is decided by rounding error.
_SCALED_BITS = 36
_MIN_SCALED_WEIGHT = 1e-300


@dataclass(frozen=True)
class Weighting:
    """How the rows of a fit were weighted.

    `total` is the sum of the given weights over the rows used, and `scaled_total` is their sum as the model sees them.
    `mean_log` is the mean logarithm of the scaled weights, which the likelihood of precisions needs. `column` is the
    name that was given as `sample_weight`, if one was.
    """

    type: str
    total: float
    scaled_total: float
    mean_log: float
    needs_sandwich: bool
    column: str | None

    def check(self) -> None:
        require(self.type in (*WEIGHT_TYPES, TRIALS) and min(self.total, self.scaled_total) > 0, "type of weight")

    @property
    def is_frequency(self) -> bool:
        return self.type == FREQUENCY

    def scaled(self, weights: np.ndarray) -> np.ndarray:
        """Return the weights of some rows on the scale of the fit, rounded to `_SCALED_BITS`. A weight of 0 stays 0."""
        if self.type in (FREQUENCY, TRIALS):
            return weights
        mantissas, exponents = np.frexp(weights / self.total * self.scaled_total)
        rounded = np.ldexp(np.rint(mantissas * 2.0**_SCALED_BITS), exponents - _SCALED_BITS)
        return np.maximum(rounded, _MIN_SCALED_WEIGHT * (weights > 0))


def frequency_notes(weighting: Weighting | None, n_rows: int, handling: Handling) -> tuple[str, ...]:
    """Return a note if large whole weights were taken as frequencies by default, since they may be populations."""
    if (
        weighting is None
        or not weighting.is_frequency
        or handling.weight_type
        or weighting.total < _LARGE_WEIGHT * n_rows
    ):
        return ()
    return (
        f"The weights are whole numbers, so the {n_rows:,} rows count as {weighting.total:,.0f} observations. If they "
        "are populations or a survey's weights, give weight_type='precision' or 'sampling' (--weight-type).",
    )


def repeats_of(weights: np.ndarray, weighting: Weighting | None) -> np.ndarray:
    """Return how many observations each row stands for. As in R, knots and levels are learned from these."""
    return weights if weighting is None or weighting.is_frequency else np.ones(len(weights))


def with_trials(weights: np.ndarray, trials: np.ndarray | None) -> np.ndarray:
    """Return the weights that a model sees. Those of cbind(successes, failures) are multiplied by its trials."""
    return weights if trials is None else weights * trials


@dataclass(frozen=True)
class WeightSummary:
    """The statistics of some positive weights that decide their type and scale. Those of partitions merge by `+`."""

    n_rows: int
    total: float
    norm: float  # the root of the sum of squares
    sum_of_logs: float
    large_counts: QuantileSketch | None  # how often each large weight occurs, or None unless all weights are whole
    has_proportions: bool = False  # whether the response is binomial, and is a fraction in some row that has no trials

    @classmethod
    def of(cls, weights: np.ndarray, has_proportions: bool = False) -> "WeightSummary":
        large_counts = None
        if (weights == np.rint(weights)).all():
            large = weights[weights >= _LARGE_WEIGHT]
            large_counts = QuantileSketch.of(large, np.ones(len(large)))
        with np.errstate(over="ignore"):
            total = float(weights.sum())
        return cls(
            len(weights), total, linalg.norm(weights), float(np.log(weights).sum()), large_counts, has_proportions
        )

    def __add__(self, other: "WeightSummary") -> "WeightSummary":
        return WeightSummary(
            self.n_rows + other.n_rows,
            self.total + other.total,
            float(np.hypot(self.norm, other.norm)),
            self.sum_of_logs + other.sum_of_logs,
            self.large_counts + other.large_counts if self.large_counts and other.large_counts else None,
            self.has_proportions or other.has_proportions,
        )

    @property
    def _are_doubtful_counts(self) -> bool:
        assert self.large_counts is not None
        counts = self.large_counts.weights
        n_large = counts.sum()
        if self.n_rows < _MIN_DOUBTFUL_ROWS or n_large < self.n_rows / 2:
            return False
        return bool(counts @ (counts - 1) < _MAX_TIE_PROBABILITY * n_large * (n_large - 1))

    def _default_type(self, has_scale: bool, are_cells: Callable[[], bool]) -> str:
        """Take whole weights as frequencies, and others as precisions if the model has a scale, or else as sampling."""
        if self.large_counts is None:
            return PRECISION if has_scale else SAMPLING
        if self.has_proportions:
            return TRIALS
        if self._are_doubtful_counts and not are_cells():
            raise OptionError(
                f"The weights are whole numbers, but they are large and nearly all different, and would make "
                f"{self.n_rows:,} rows count as {self.total:,.0f}. Say what they are with weight_type (--weight-type): "
                "'sampling' for a survey's weights, 'precision' if the rows are means of so many values, or "
                "'frequency' if each row was observed so many times."
            )
        return FREQUENCY

    def weighting(
        self, handling: Handling, coding: Coding, sample_weight: Any, are_cells: Callable[[], bool]
    ) -> Weighting:
        """Decide the type and the scale. `are_cells` says whether the rows are the cells of a contingency table."""
        if not np.isfinite(self.total):
            raise DataError("The weights are so large that they cannot be added up. Divide them by a constant.")
        weight_type = handling.weight_type or self._default_type(handling.has_scale, are_cells)
        # Where the family fixes the variance, there is no scale to make up for the arbitrary one of the precisions.
        needs_sandwich = weight_type == SAMPLING or (weight_type == PRECISION and not handling.has_scale)
        if weight_type in (FREQUENCY, TRIALS):
            scaled_total = self.total
        elif needs_sandwich and coding.uses_effective_size:
            # Kish's effective sample size, (sum w)^2 / sum w^2. Single precision removes the noise of summation.
            scaled_total = float(np.float32((self.total / self.norm) ** 2))
        else:
            scaled_total = float(self.n_rows)
        mean_log = self.sum_of_logs / self.n_rows + np.log(scaled_total) - np.log(self.total)
        column = sample_weight if isinstance(sample_weight, str) else None
        return Weighting(weight_type, self.total, scaled_total, float(mean_log), needs_sandwich, column)


def read_weights(
    sample_weight: Any, table: InputTable, *, may_all_be_zero: bool = False, may_be_missing: bool = False
) -> np.ndarray:
    """Return a weight for each row, from None, one number, a column's name or a vector. A missing one is NaN."""
    n_rows = table.n_rows
    if sample_weight is None:
        return np.ones(n_rows)
    if isinstance(sample_weight, str):
        require_columns(
            [sample_weight],
            table.whole if isinstance(table, TableSubset) else table,
            OptionError,
            "sample_weight names",
        )
        vector = table.vector(sample_weight)
    else:
        vector = Vector.of(
            "sample_weight", np.full(n_rows, sample_weight) if np.isscalar(sample_weight) else sample_weight
        )
    weights = vector.numbers()
    if len(weights) != n_rows:
        raise DataError(f"X has {n_rows:,} rows, but sample_weight has {len(weights):,}. They must match.")
    is_valid = (np.isfinite(weights) & (weights >= 0)) | (may_be_missing & np.isnan(weights))
    if len(bad := np.flatnonzero(~is_valid)):
        message = f"sample_weight must be finite and not negative, but is {weights[bad[0]]:g} {rows_text(bad[:1])}."
        if np.isnan(weights[bad[0]]):
            message += " To leave out rows with no weight, use missing='drop' or 'impute'."
        raise DataError(message)
    if not (may_all_be_zero or (weights > 0).any()):
        raise DataError("Every sample_weight is zero or missing, which leaves no rows. Give some a positive weight.")
    return weights
