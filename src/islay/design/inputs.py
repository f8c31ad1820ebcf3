"""The columns that a model reads from a table, with a few statistics of each.

The statistics let a fitted model impute missing values, and draw itself without its training rows.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from islay.data.columns import Columns, Factor, PositionalNames
from islay.data.dates import DateType, date_labels
from islay.data.scaling import ranges_and_sums
from islay.data.table import InputTable, without
from islay.data.vectors import Vector
from islay.errors import DataError, IslayError, counted, listing, suggestion
from islay.records import Floats, require, stored
from islay.runtime.job import Job, slices

_BLOCK_VALUES = 250_000
_MIN_BLOCK_ROWS = 64
_MAX_ROWS_OF_EXACT_MEANS = 4000  # files of format 1 hold the means of a sample of a longer table
_MEAN_TOLERANCE = 1e-10  # two means of the same column differ by less, relative to its largest absolute value

_RangesAndSums = tuple[np.ndarray, np.ndarray, np.ndarray]


@dataclass(frozen=True)
class FactorLevels:
    """The levels of a factor, or of a numeric column that the formula uses as one."""

    levels: tuple[str, ...]
    mode: str = stored("commonest")  # the level with the most weight

    @classmethod
    def of(cls, factor: Factor, weights: np.ndarray) -> "FactorLevels":
        """Find the levels that occur in a factor, which must have no missing value."""
        used = factor.without_unused()
        if not len(used):  # the column is missing in every row of a fold, but a typical row needs some value
            return cls(("NaN",), "NaN")
        return cls(used.levels, used.levels[np.bincount(used.codes, weights).argmax()])

    def in_order_of(self, levels: tuple[str, ...]) -> "FactorLevels":
        """Put the levels in the order of a variable that is made from the column, if it has the very same ones."""
        return replace(self, levels=levels) if sorted(levels) == sorted(self.levels) else self

    @property
    def mode_index(self) -> int:
        return self.levels.index(self.mode)


class NumericStatistics(NamedTuple):
    """The range, the weighted mean and, if the model imputes, the weighted median of each numeric column."""

    low: np.ndarray
    high: np.ndarray
    mean: np.ndarray
    median: np.ndarray | None = None

    @property
    def is_finite(self) -> bool:
        return bool(np.isfinite(self.mean).all())


@dataclass(frozen=True)
class Inputs:
    """The columns that a model reads, before any encoding.

    `low`, `high`, `mean` and `median` have an entry for each of the `number_names`. Dates are among those, as days.
    """

    width: int  # the number of columns that a table must have if they are taken by position
    names: tuple[str, ...] | None  # None where the columns had no names and all are used
    by_name: bool  # whether the training table had names
    factor_names: tuple[str, ...]
    factor_levels: dict[str, FactorLevels] = stored("choices")  # also of the numbers that are used as factors
    low: Floats = stored("low")
    high: Floats = stored("high")
    mean: Floats = stored("mean")
    median: Floats | None = stored(default=None)  # None unless the model imputes
    dates: dict[str, DateType] = stored(default_factory=dict)

    @classmethod
    def of(
        cls,
        table: InputTable,
        names: Sequence[str],
        factor_names: Collection[str],
        factor_levels: dict[str, FactorLevels],
        statistics: NumericStatistics,
        dates: Mapping[str, DateType],
    ) -> "Inputs":
        """Record the columns of a training table that have the given `names`."""
        return cls(
            width=len(names) if table.has_names else len(table.names),
            names=None if isinstance(names, PositionalNames) and not factor_levels else tuple(names),
            by_name=table.has_names,
            factor_names=tuple(factor_names),
            factor_levels=factor_levels,
            low=statistics.low,
            high=statistics.high,
            mean=statistics.mean,
            median=statistics.median,
            dates=dict(dates),
        )

    def check(self) -> None:
        require(self.names is not None or not (self.by_name or self.factor_levels), "list of columns")
        require(self.low.shape == self.high.shape == self.mean.shape == (len(self.number_names),), "column ranges")
        require(len(self.number_names) + len(self.factor_names) == len(self.all_names) <= self.width, "columns")
        require(set(self.factor_names) <= set(self.factor_levels) <= set(self.names or ()), "list of factors")
        require(all(factor.mode in factor.levels for factor in self.factor_levels.values()), "list of levels")
        require(self.median is None or self.median.shape == self.mean.shape, "list of medians")
        require(not self.dates or self.dates.keys() <= set(self.number_names), "list of dates")

    @cached_property
    def all_names(self) -> Sequence[str]:
        return PositionalNames(self.width) if self.names is None else self.names

    @cached_property
    def number_names(self) -> Sequence[str]:
        return without(self.all_names, self.factor_names) if self.factor_names else self.all_names

    def read(self, table: InputTable, model: str) -> Columns:
        """Read the model's columns from new rows: by name if both tables have names, and otherwise by position."""
        if self.by_name and table.has_names:
            require_columns(self.all_names, table, DataError, "The model needs")
        elif len(table.names) != self.width:
            raise DataError(
                f"X has {len(table.names)} features, but {model} is expecting {self.width} features as input."
            )
        elif _are_shuffled_numbers(self.all_names if self.by_name else table.names):
            raise DataError("The columns are numbered, but not in the order of the fit. Put them in the same order.")
        else:
            table.rename(self.all_names if self.by_name or self.names is None else PositionalNames(self.width))
        return table.read(self.number_names, self.factor_names, self.dates)

    def imputed(self, columns: Columns) -> Columns | None:
        """Fill in missing values with medians and modes. Return None if the model does not impute."""
        if self.median is None:
            return None
        if columns.is_complete:
            return replace(columns, allows_missing=False)
        numbers = columns.matrix
        if sparse.issparse(numbers):
            numbers = numbers.copy()
            numbers.data = np.where(np.isnan(numbers.data), self.median[numbers.indices], numbers.data)
        else:
            numbers = np.where(np.isnan(numbers), self.median, numbers)
        factors = {name: factor.filled_with(self.factor_levels[name].mode) for name, factor in columns.factors.items()}
        return replace(columns, numbers=numbers, factors=factors, allows_missing=False)

    def is_date(self, name: str) -> bool:
        """Return whether a column holds dates, and not durations or anything else."""
        return name in self.dates and not self.dates[name].is_duration

    def shown_levels(self, name: str) -> Sequence[str]:
        """Return a column's levels for display. Those of a date are stored as days, and shown as dates."""
        levels = self.factor_levels[name].levels
        return self.dates[name].labels(np.array(levels, float)) if name in self.dates else levels

    def differing_columns(self, other: "Inputs", rows: int) -> list[str]:
        """Return the shared numeric columns whose means show that two fits, each to so many rows, saw other values."""
        if not (self.by_name and other.by_name) or rows >= _MAX_ROWS_OF_EXACT_MEANS:
            return []
        other_means = dict(zip(other.number_names, other.mean, strict=True))
        tolerances = _MEAN_TOLERANCE * np.maximum(-self.low, self.high)
        return [
            name
            for name, mean, tolerance in zip(self.number_names, self.mean, tolerances, strict=True)
            if name in other_means and abs(mean - other_means[name]) > tolerance
        ]

    def typical_text(self, name: str) -> str:
        """Return, for display, the value at which `typical_rows` holds a column."""
        if name in self.factor_levels:
            return self.shown_levels(name)[self.factor_levels[name].mode_index]
        mean = self.mean[[self.number_names.index(name)]]
        return date_labels(mean, "D")[0] if self.is_date(name) else f"{mean[0]:.4g}"

    def typical_rows(self, varied: dict[str, np.ndarray]) -> Columns:
        """Return rows in which each column is at its mean or its mode, apart from the `varied` ones.

        `varied` gives values for a numeric column, and indices of levels for one that is in `factor_levels`.
        """
        n_rows = max(map(len, varied.values()), default=1)
        columns = Columns(np.tile(self.mean, (n_rows, 1)), self.number_names, np.arange(n_rows), {}, dates=self.dates)
        for name, factor in self.factor_levels.items():
            codes = varied.get(name, np.full(n_rows, factor.mode_index)).astype(np.intp)
            if name in self.factor_names:
                columns.factors[name] = Factor(codes, np.array(factor.levels, dtype=object))
            else:
                columns.numbers[:, columns.number_indices[name]] = np.array(factor.levels, float)[codes]
        for name in varied.keys() - self.factor_levels.keys():
            columns.numbers[:, columns.number_indices[name]] = varied[name]
        return columns


def _are_shuffled_numbers(names: Sequence[str]) -> bool:
    """Return whether the names are 0, 1, 2 and so on in another order, so that name and position would disagree."""
    if isinstance(names, PositionalNames) or not names or not names[0].isdigit():
        return False
    in_order = [str(index) for index in range(len(names))]
    return list(names) != in_order and set(names) == set(in_order)


def require_columns(names: Sequence[str], table: InputTable, error: type[IslayError], who: str) -> None:
    """Raise an `error` if the table lacks any of the columns. `who` opens the message, as in "The formula uses"."""
    present = set(table.names)
    if absent := [name for name in names if name not in present]:
        what = "a column" if len(absent) == 1 else counted(len(absent), "column")
        raise error(
            f"{who} {what} that the table lacks: {listing(absent)}. {suggestion(absent[0], table.names, 'columns')}"
        )


def overflow_error() -> DataError:
    return DataError("Some values are so large that they cannot be added up. Use larger units.")


def numeric_statistics(columns: Columns, weights: np.ndarray, job: Job) -> NumericStatistics:
    """Return each numeric column's range and weighted mean, from one pass over blocks of rows.

    An infinite value makes its column's mean infinite or NaN. So does a missing one, unless the columns allow those;
    they are then skipped, and a column that has no known value gets 0 throughout.
    """
    numbers = columns.numbers
    is_sparse = sparse.issparse(numbers)

    def summarise(rows: slice) -> _RangesAndSums:
        block = numbers if is_sparse else numbers[rows]  # a sparse matrix is one block, and slicing would copy it
        return ranges_and_sums(block, weights[rows])

    def merge(first: _RangesAndSums, second: _RangesAndSums) -> _RangesAndSums:
        with np.errstate(invalid="ignore", over="ignore"):
            return np.minimum(first[0], second[0]), np.maximum(first[1], second[1]), first[2] + second[2]

    block_rows = len(columns) if is_sparse else max(_BLOCK_VALUES // max(numbers.shape[1], 1), _MIN_BLOCK_ROWS)
    low, high, sums = job.fold(summarise, slices(len(columns), block_rows), merge)
    mean = sums / weights.sum()
    if columns.allows_missing:
        for index in np.flatnonzero(np.isnan(low + mean)).tolist():
            values = np.asarray(columns[columns.number_names[index]])
            is_known = ~np.isnan(values)
            if not is_known.any():
                low[index] = high[index] = mean[index] = 0
                continue
            known, known_weights = values[is_known], weights[is_known]
            low[index], high[index] = known.min(), known.max()
            with np.errstate(invalid="ignore", over="ignore"):
                mean[index] = known_weights @ known / known_weights.sum()
    # Rounding can put the mean of a constant column just outside its range.
    return NumericStatistics(np.minimum(low, mean), np.maximum(high, mean), mean)


def known_levels(columns: Columns, name: str, weights: np.ndarray) -> tuple[Factor, np.ndarray]:
    """Return a column of either type as a factor, on the rows where it is known, and those rows' weights."""
    values = columns[name]
    factor = values if isinstance(values, Factor) else Vector(name, values).factor()
    known = factor.codes >= 0 if columns.allows_missing else slice(None)
    return factor[known], weights[known]
