"""Splitting the rows into folds (section 5.1.3).

The folds are made of *units*, whose rows always stay together. A unit is one row, a user's group, a set of exact copies
of a row, or all the rows of one time. `FoldOptions` finds the units and checks the user's options, and `FoldSplitter`
assigns the units to folds. Rows are known by their indices among the rows that are used.
"""

import math
import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Integral
from typing import Any, NamedTuple, Protocol, runtime_checkable

import numpy as np
import pandas as pd
from sklearn.utils import check_random_state

from islay.base import options
from islay.data.date_text import looks_like_date
from islay.data.duplicates import duplicate_groups
from islay.data.stratification import folds_in_rotation, stratified_order
from islay.data.vectors import Vector
from islay.design.groups import group_codes, read_fold_key
from islay.errors import DataError, OptionError, counted
from islay.model_selection.dataset import Dataset
from islay.runtime.warning_capture import recorded_warnings

N_INNER_FOLDS = 5
_DEFAULT_N_FOLDS = 10
_MIN_UNITS_FOR_FEWER_FOLDS = 5000
_MAX_REPEATS = 1000
_N_TIME_BLOCKS = 64
# Tuning uses only as many inner folds as it needs to test this many rows, and this many outside the largest class.
_ENOUGH_TEST_ROWS = 3000
_ENOUGH_MINORITY_ROWS = 300
# A thinned split keeps one in this many training rows at least, and this many in all and outside the largest class.
_MAX_THINNING = 3
_MIN_THINNED_ROWS = 1500
_MIN_THINNED_MINORITY_ROWS = 100
_MAX_SPLITS_TO_MEASURE = 50  # leave-one-out has as many splits as rows, and all are about the same size

IndexPairs = list[tuple[np.ndarray, np.ndarray]]  # each split's training rows and test rows


@runtime_checkable
class ScikitSplitter(Protocol):
    def split(self, X: Any = ..., y: Any = ..., groups: Any = ..., /) -> Iterable[tuple[np.ndarray, np.ndarray]]: ...


CVOption = int | str | ScikitSplitter | Iterable[Any] | None
Seed = int | np.random.RandomState | None


class TrainTestSplit(NamedTuple):
    """The rows of one fit and its test.

    The training rows are those of `pool` that are not in `test`. All the splits of k-fold cross-validation share one
    `pool`, so that leave-one-out takes memory in proportion to the rows, and not to their square.
    """

    pool: np.ndarray
    test: np.ndarray

    @property
    def train(self) -> np.ndarray:
        return self.pool[~np.isin(self.pool, self.test)]


@dataclass(frozen=True, eq=False)
class FoldSplitter:
    """Makes the folds of all the rows, and the inner folds of any subset of them."""

    units: np.ndarray  # each row's unit, numbered from 0, and in time order if `is_ordered`
    strata: np.ndarray  # each row's class, or 0 for every row if the folds are not stratified
    is_ordered: bool
    seed: int

    @property
    def n_units(self) -> int:
        return int(self.units.max()) + 1

    @property
    def has_independent_rows(self) -> bool:
        """Whether any row may be held out by itself, as a bootstrap sample does."""
        return not self.is_ordered and self.n_units == len(self.units)

    @property
    def groups(self) -> np.ndarray | None:
        """The groups for a model that makes folds of its own. Neighbours in time are alike, so they share a group."""
        if self.is_ordered:
            return self.units * _N_TIME_BLOCKS // self.n_units
        return None if self.has_independent_rows else self.units

    def splits(self, rows: np.ndarray, n_folds: int, repeat: int = 0) -> list[TrainTestSplit]:
        """Split those rows into `n_folds` folds, or into fewer if they have too few units."""
        _, first_rows, unit_of_row, unit_sizes = np.unique(
            self.units[rows], return_index=True, return_inverse=True, return_counts=True
        )
        n_units = len(unit_sizes)
        if n_units < 2:
            raise DataError("A fold has too few rows or groups to tune on.")
        if self.is_ordered:
            # Time is cut into one more period than there are folds. Each but the first is predicted from those before.
            n_folds = min(n_folds, n_units - 1)
            periods = unit_of_row * (n_folds + 1) // n_units
            return [TrainTestSplit(rows[periods < fold], rows[periods == fold]) for fold in range(1, n_folds + 1)]

        # The units are sorted by class, then by size, then at random, and go to the folds in rotation. So the folds
        # have similar sizes and classes, and a rare class reaches as many folds as it can.
        tie_breakers = np.random.default_rng([self.seed, repeat, len(rows)]).permutation(n_units)
        order = stratified_order(np.argsort(tie_breakers), self.strata[rows[first_rows]], -unit_sizes)
        fold_of_unit = folds_in_rotation(order, min(n_folds, n_units))
        fold_of_row = fold_of_unit[unit_of_row]
        tests = np.split(rows[np.argsort(fold_of_row, kind="stable")], np.bincount(fold_of_row).cumsum()[:-1])
        return [TrainTestSplit(rows, test) for test in tests]

    def parts(self, rows: np.ndarray, n_parts: int) -> list[np.ndarray]:
        """Cut those rows into parts as they would be cut into folds, but with every row in one. Times stay in order."""
        if n_parts < 2:
            return [rows]
        splits = self.splits(rows, n_parts - 1 if self.is_ordered else n_parts)
        return [*([splits[0].pool] if self.is_ordered else []), *(split.test for split in splits)]

    def thinned(self, split: TrainTestSplit) -> TrainTestSplit:
        """Return a split with the same test rows, and a half or a third of the training rows if they are many."""
        train = split.train
        n_parts = min(_MAX_THINNING, len(train) // _MIN_THINNED_ROWS, len(np.unique(self.units[train])))
        if n_minority := self._n_minority(train):
            n_parts = min(n_parts, n_minority // _MIN_THINNED_MINORITY_ROWS)
        return TrainTestSplit(self.parts(train, n_parts)[-1], split.test)

    def _n_minority(self, rows: np.ndarray) -> int:
        """Count the rows outside the largest class."""
        return len(rows) - int(np.bincount(self.strata[rows]).max())

    def inner_splits(self, rows: np.ndarray) -> list[TrainTestSplit]:
        """Split a fold's training rows for tuning. A long table gets only some splits: in time order, the latest."""
        splits = self.splits(rows, N_INNER_FOLDS)
        fraction_needed = _ENOUGH_TEST_ROWS / len(rows)
        if n_minority := self._n_minority(rows):
            fraction_needed = max(fraction_needed, _ENOUGH_MINORITY_ROWS / n_minority)
        return splits[-math.ceil(fraction_needed * len(splits)) :]


@dataclass(frozen=True, eq=False)
class Folds:
    """The splits of a cross-validation, with the splitter that makes inner folds of the same kind."""

    splits: list[TrainTestSplit]
    splitter: FoldSplitter
    description: str
    notes: tuple[str, ...] = ()

    @cached_property
    def tests(self) -> list[np.ndarray]:
        return [split.test for split in self.splits]

    @cached_property
    def test_to_train_ratio(self) -> float:
        """The test rows over the training rows, by which Nadeau and Bengio (2003) widen the error of a mean."""
        return float(np.mean([len(split.test) / len(split.train) for split in self.splits[:_MAX_SPLITS_TO_MEASURE]]))

    def min_training_weight(self, weights: np.ndarray) -> float:
        """Return the total weight of the lightest set of training rows."""
        return min(weights[split.train].sum() for split in self.splits[:_MAX_SPLITS_TO_MEASURE])


@dataclass(frozen=True)
class FoldOptions:
    """The folds that the user asked for. `groups` and `ordered` may name a column, or have a value for each row."""

    cv: CVOption
    repeats: int
    stratify: bool
    groups: Any
    ordered: Any
    random_state: Seed
    n_folds_if_long: int = _DEFAULT_N_FOLDS  # the default for a table of many units

    @property
    def keys(self) -> list[Any]:
        return [self.groups, self.ordered]

    def with_keys(self, groups: Any, ordered: Any) -> "FoldOptions":
        return replace(self, groups=groups, ordered=ordered)

    @property
    def _is_ordered(self) -> bool:
        return self.ordered is not False and self.ordered is not None

    @property
    def draws_rows_at_random(self) -> bool:
        return self.groups is None and not self._is_ordered and (self.cv is None or isinstance(self.cv, Integral))

    def make_folds(self, dataset: Dataset) -> Folds:
        options.whole_number(1, _MAX_REPEATS).enforce("repeats", self.repeats)
        options.BOOLEAN.enforce("stratify", self.stratify)
        options.SEED.enforce("random_state", self.random_state)
        if self._is_ordered and (self.groups is not None or self.repeats > 1):
            raise OptionError("Time-ordered folds are fixed by the order, so they take neither groups nor repeats.")
        units = self._units(dataset)
        strata = dataset.y if self.stratify and dataset.classes is not None else np.zeros(len(dataset), int)
        seed = int(check_random_state(self.random_state).randint(2**31))
        splitter = FoldSplitter(units, strata, self._is_ordered, seed)

        cv = self.cv
        if isinstance(cv, type):
            raise OptionError(f"cv must be a splitter, not its class. Write {cv.__name__}().")
        if not isinstance(cv, str):  # which has a method `split`, and is iterable
            if isinstance(cv, ScikitSplitter):
                return self._given_folds(self._run_splitter(cv, dataset, units), splitter, type(cv).__name__)
            if isinstance(cv, Iterable):
                return self._given_folds(_positions_to_indices(cv, dataset), splitter, "given folds")
        (options.whole_number(2, 10**9) | options.one_of("loo") | options.NONE).enforce("cv", cv)
        return self._k_folds(cv, splitter)

    def _units(self, dataset: Dataset) -> np.ndarray:
        table, positions = dataset.table.whole, dataset.training.positions
        if self.groups is not None:
            return group_codes(self.groups, table, positions)
        if self.ordered is True:
            return np.arange(len(dataset))
        if self._is_ordered:
            times = _sortable_times(read_fold_key("ordered", self.ordered, table, positions))
            return pd.factorize(times[positions], sort=True)[0]
        copies = duplicate_groups(dataset.training.columns, dataset.y)
        return np.arange(len(dataset)) if copies is None else copies

    def _k_folds(self, cv: int | str | None, splitter: FoldSplitter) -> Folds:
        n_units = splitter.n_units
        if splitter.is_ordered:
            unit, adjective = "time", "time-ordered "
        elif self.groups is not None:
            unit, adjective = "group", "grouped "
        else:
            unit, adjective = "row", "stratified " if splitter.strata.any() else ""
        max_folds = n_units - 1 if splitter.is_ordered else n_units  # the first time is never tested
        if cv is None:
            n_folds = self.n_folds_if_long if n_units >= _MIN_UNITS_FOR_FEWER_FOLDS else _DEFAULT_N_FOLDS
            n_folds = min(n_folds, max_folds)
        elif cv == "loo":
            n_folds = max_folds
        else:
            n_folds = int(cv)
        if not 2 <= n_folds <= max_folds:
            verb = "is" if n_units == 1 else "are"
            raise DataError(f"There {verb} {counted(n_units, unit)}, too few for {max(n_folds, 2)} folds.")

        rows = np.arange(len(splitter.units))
        splits = [split for repeat in range(self.repeats) for split in splitter.splits(rows, n_folds, repeat)]
        description = f"leave-one-{unit}-out" if n_folds == n_units else f"{n_folds} {adjective}folds"
        if self.repeats > 1:
            description += f", repeated {self.repeats} times"
        notes = self._copy_notes(splitter, "Each stays in the same fold as its copies.")
        return Folds(splits, splitter, description, notes)

    def _copy_notes(self, splitter: FoldSplitter, treatment: str) -> tuple[str, ...]:
        """Return a note if the units are sets of copies, and nothing otherwise."""
        n_copies = len(splitter.units) - splitter.n_units
        if self.groups is not None or splitter.is_ordered or not n_copies:
            return ()
        return (
            f"{n_copies:,} of the rows are exact copies of others, and would give their responses away. {treatment}",
        )

    def _run_splitter(self, cv: ScikitSplitter, dataset: Dataset, units: np.ndarray) -> IndexPairs:
        counts = dataset.training.counts
        if counts.used < counts.given and hasattr(cv, "test_fold"):  # a PredefinedSplit lists every row of the table
            return _positions_to_indices(cv.split(), dataset)
        order = np.argsort(units, kind="stable") if self._is_ordered else np.arange(len(dataset))
        groups = None if self.groups is None else units
        try:
            with recorded_warnings():  # it may warn that it ignores groups, which `_check_splits` tests for itself
                pairs = cv.split(np.empty((len(dataset), 0)), dataset.y[order], groups)
                return [(order[train], order[test]) for train, test in pairs]
        except ValueError as error:
            raise OptionError(f"{type(cv).__name__} cannot split these rows: {error}") from None

    def _given_folds(self, pairs: IndexPairs, splitter: FoldSplitter, source: str) -> Folds:
        self._check_splits(pairs, splitter)
        # If every split predicts later rows from earlier ones, the inner folds must do so too.
        if self.groups is None and all(train.max() < test.min() for train, test in pairs):
            inner_splitter = replace(splitter, is_ordered=True)
        else:
            inner_splitter = splitter
        notes = self._copy_notes(splitter, "So a split does not train on the copies of the rows that it tests.")
        if notes:
            units = splitter.units
            pairs = [(train[~np.isin(units[train], units[test])], test) for train, test in pairs]
            if not all(len(train) for train, _ in pairs):
                raise DataError("cv gives a split whose training rows are all copies of its test rows.")
        splits = [TrainTestSplit(np.sort(train), np.sort(test)) for train, test in pairs]
        return Folds(splits, inner_splitter, f"{source}, {counted(len(pairs), 'split')}", notes)

    def _check_splits(self, pairs: IndexPairs, splitter: FoldSplitter) -> None:
        """Refuse a user's splits if they are empty, or would leak the test rows into the training rows."""
        if self.repeats > 1:
            raise OptionError("repeats is for a number of folds. A splitter or a list does its own repeating.")
        if not pairs or not all(len(train) and len(test) for train, test in pairs):
            raise OptionError("cv must give at least one split, each with rows to train on and rows to test.")
        if any(np.isin(test, train).any() for train, test in pairs):
            raise OptionError("cv gives a split that tests a row which it trains on.")
        units = splitter.units
        if self.groups is not None and any(np.isin(units[test], units[train]).any() for train, test in pairs):
            raise OptionError(
                "cv gives a split that separates the rows of a group. Give a number, or a splitter for groups."
            )
        if splitter.is_ordered and any(units[train].max() > units[test].min() for train, test in pairs):
            raise OptionError(
                "cv gives a split that trains on later rows than it tests. Give a number, or TimeSeriesSplit."
            )


def _positions_to_indices(pairs: Iterable[Any], dataset: Dataset) -> IndexPairs:
    """Turn positions in the user's table into indices among the used rows, leaving out the rows that are not used."""
    index_at = np.full(dataset.training.counts.given, -1)
    index_at[dataset.training.positions] = np.arange(len(dataset))
    try:
        indices = [(index_at[np.asarray(train)], index_at[np.asarray(test)]) for train, test in pairs]
        return [(train[train >= 0], test[test >= 0]) for train, test in indices]
    except (TypeError, ValueError, IndexError):
        raise OptionError("A list given as cv must hold pairs: the positions to train on, and those to test.") from None


def _sortable_times(vector: Vector) -> np.ndarray:
    """Return values that sort in time order, from a column of numbers, dates or ordered labels."""
    if vector.is_numeric:
        return pd.to_numeric(vector.raw)
    if date_type := vector.date_type():
        return vector.days(date_type)
    factor = vector.factor()
    if factor.labels.dtype.kind in "biuf" or vector.is_ordered:
        return factor.codes
    with suppress(ValueError, TypeError):
        return pd.to_datetime(factor.labels, format="ISO8601", utc=True).to_numpy("datetime64[us]")[factor.codes]
    # Other levels are in alphabetical order unless someone chose their order. The alphabet's order is that of time
    # only for labels of one length that start with the year, such as 2024-Q1.
    has_chosen_order = vector.categories is not None and vector.categories != sorted(vector.categories)
    starts_with_year = all(re.match(r"\d{4}\D", level) for level in factor.levels)
    has_one_length = len(set(map(len, factor.levels))) == 1
    if (starts_with_year and has_one_length) or (has_chosen_order and not any(map(looks_like_date, factor.levels))):
        return factor.codes
    raise DataError(
        f"{vector.subject} must hold numbers, or dates such as 2024-01-31, "
        "or be an ordered categorical, to order the rows."
    )
