"""Splitting rows into folds."""

import warnings
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.utils import check_random_state

from islay.base import options
from islay.data.columns import missing_error
from islay.data.table import Table
from islay.data.vectors import Vector
from islay.errors import DataError, OptionError, counted
from islay.selection.study import Study

USUAL_FOLDS, INNER_FOLDS = 10, 5
MOST_REPEATS = 1000


class Split(NamedTuple):
    """`among` are the rows to train on, but for any that are tested. That keeps leave-one-out small."""

    among: np.ndarray
    test: np.ndarray

    @property
    def train(self) -> np.ndarray:
        return self.among[~np.isin(self.among, self.test)]


@dataclass(frozen=True)
class Folding:
    """What the user asked for. `groups` and `ordered` are column names or a value for each row."""

    cv: Any
    repeats: int
    stratify: bool
    groups: Any
    ordered: Any
    random_state: Any

    @property
    def keys(self) -> list[Any]:
        return [self.groups, self.ordered]

    def apply(self, study: Study, table: Table) -> "Folds":
        options.whole_number(1, MOST_REPEATS).enforce("repeats", self.repeats)
        options.TRUTH.enforce("stratify", self.stratify)
        options.SEED.enforce("random_state", self.random_state)
        is_ordered = self.ordered is not False and self.ordered is not None
        if is_ordered and (self.groups is not None or self.repeats > 1):
            raise OptionError("Time-ordered folds are fixed by the order, so they take neither groups nor repeats.")
        units = np.arange(len(study))
        if self.groups is not None:
            units = _ranks("groups", self.groups, study, table)
        elif is_ordered and self.ordered is not True:
            units = _ranks("ordered", self.ordered, study, table)
        strata = study.y if self.stratify and study.classes is not None else np.zeros(len(study), int)
        dealer = Dealer(units, strata, is_ordered, int(check_random_state(self.random_state).randint(2**31)))
        if isinstance(self.cv, type):
            raise OptionError(f"cv must be a splitter, not its class. Write {self.cv.__name__}().")
        if hasattr(self.cv, "split") and not isinstance(self.cv, str):
            return self._given(self._by_splitter(study, units), dealer, type(self.cv).__name__)
        if isinstance(self.cv, Iterable) and not isinstance(self.cv, str):
            return self._given(_used_rows(self.cv, study), dealer, "given folds")
        return self._dealt(dealer, int(units.max()) + 1)

    def _dealt(self, dealer: "Dealer", units: int) -> "Folds":
        (options.whole_number(2, 10**9) | options.one_of("loo") | options.NONE).enforce("cv", self.cv)
        most, unit = (
            units - dealer.is_ordered,
            "time" if dealer.is_ordered else "row" if self.groups is None else "group",
        )
        count = most if self.cv == "loo" else min(USUAL_FOLDS, most) if self.cv is None else int(self.cv)
        if not 2 <= count <= most:
            raise DataError(
                f"There {'is' if units == 1 else 'are'} {counted(units, unit)}, too few for {max(count, 2)} folds."
            )
        rows = np.arange(len(dealer.units))
        splits = [split for repeat in range(self.repeats) for split in dealer.splits(rows, count, repeat)]
        kind = (
            "time-ordered "
            if dealer.is_ordered
            else "grouped "
            if unit == "group"
            else "stratified " * bool(dealer.strata.any())
        )
        words = f"leave-one-{unit}-out" if count == units else f"{count} {kind}folds"
        return Folds(splits, dealer, words + f", repeated {self.repeats} times" * (self.repeats > 1))

    def _by_splitter(self, study: Study, units: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
        if study.training.counts.used < study.training.counts.given and hasattr(self.cv, "test_fold"):
            return _used_rows(self.cv.split(), study)
        order = np.argsort(units, kind="stable") if self.groups is None else np.arange(len(study))
        try:
            with warnings.catch_warnings(action="ignore"):  # that it ignores groups is checked for afterwards
                pairs = self.cv.split(np.empty((len(study), 0)), study.y[order], None if self.groups is None else units)
                return [(order[train], order[test]) for train, test in pairs]
        except ValueError as error:
            raise OptionError(f"{type(self.cv).__name__} cannot split these rows: {error}") from None

    def _given(self, pairs: list[tuple[np.ndarray, np.ndarray]], dealer: "Dealer", words: str) -> "Folds":
        if self.repeats > 1:
            raise OptionError("repeats is for a number of folds. A splitter or a list does its own repeating.")
        if not pairs or not all(len(train) and len(test) for train, test in pairs):
            raise OptionError("cv must give at least one split, each with rows to train on and rows to test.")
        if any(np.isin(test, train).any() for train, test in pairs):
            raise OptionError("cv gives a split that tests a row which it trains on.")
        units = dealer.units
        if self.groups is not None and any(np.isin(units[test], units[train]).any() for train, test in pairs):
            raise OptionError(
                "cv gives a split that parts the rows of a group. Give a number, or a splitter for groups."
            )
        if dealer.is_ordered and any(units[train].max() > units[test].min() for train, test in pairs):
            raise OptionError(
                "cv gives a split that trains on later rows than it tests. Give a number, or TimeSeriesSplit."
            )
        # Tuning inside folds that look forward must look forward too.
        is_ordered = dealer.is_ordered or (
            self.groups is None and all(train.max() < test.min() for train, test in pairs)
        )
        return Folds(
            [Split(*pair) for pair in pairs],
            replace(dealer, is_ordered=is_ordered),
            f"{words}, {counted(len(pairs), 'split')}",
        )


def _used_rows(pairs: Iterable[Any], study: Study) -> list[tuple[np.ndarray, np.ndarray]]:
    """From positions in the table to places among the rows that are used."""
    places = np.full(study.training.counts.given, -1)
    places[study.training.positions] = np.arange(len(study))
    try:
        found = [(places[np.asarray(train)], places[np.asarray(test)]) for train, test in pairs]
        return [(train[train >= 0], test[test >= 0]) for train, test in found]
    except (TypeError, ValueError, IndexError):
        raise OptionError("A list given as cv must hold pairs: the positions to train on, and those to test.") from None


def _ranks(option: str, given: Any, study: Study, table: Table) -> np.ndarray:
    vector = table.vector(given) if isinstance(given, str) else Vector.of(option, given)
    if len(vector) != table.n_rows:
        raise DataError(f"X has {table.n_rows:,} rows, but {option} has {len(vector):,}. They must match.")
    values = pd.Series(vector.raw[study.training.positions])
    if values.isna().any():
        raise missing_error(vector.subject, study.training.positions[values.isna()], "The folds need every value.")
    if option == "groups":
        return pd.factorize(values)[0]
    if vector.categories is not None:
        values = values.map({level: place for place, level in enumerate(vector.categories)})
    elif vector.is_numeric:
        values = pd.to_numeric(values)
    else:
        try:
            values = pd.to_datetime(values, format="ISO8601", utc=True)
        except (ValueError, TypeError):
            raise DataError(
                f"{vector.subject} must hold numbers, or dates such as 2024-01-31, to order the rows."
            ) from None
    return pd.factorize(values, sort=True)[0]


@dataclass(frozen=True, eq=False)
class Dealer:
    """The rows of a unit stay together. Units are rows, groups, or times in their order."""

    units: np.ndarray
    strata: np.ndarray
    is_ordered: bool
    seed: int

    @property
    def has_free_rows(self) -> bool:
        """Whether any row may be held out by itself, as a bootstrap does."""
        return not self.is_ordered and self.units.max() + 1 == len(self.units)

    def splits(self, rows: np.ndarray, count: int, repeat: int = 0) -> list[Split]:
        """So many folds of those rows, or as many as there can be."""
        _, firsts, units, sizes = np.unique(
            self.units[rows], return_index=True, return_inverse=True, return_counts=True
        )
        if (count := min(count, len(sizes) - self.is_ordered)) < 2 - self.is_ordered:
            raise DataError("A fold has too few rows or groups to tune on.")
        if self.is_ordered:  # each stretch is tested by a fit to all that came before it
            folds = units * (count + 1) // len(sizes)
            return [Split(rows[folds < fold], rows[folds == fold]) for fold in range(1, count + 1)]
        # Dealt in turn by class and by size, so that the folds are alike and a rare class is spread as far as it goes.
        shuffled = np.random.default_rng([self.seed, repeat, len(rows)]).permutation(len(sizes))
        turns = np.empty(len(sizes), np.intp)
        turns[np.lexsort((shuffled, -sizes, self.strata[rows[firsts]]))] = np.arange(len(sizes)) % count
        folds = turns[units]
        tests = np.split(rows[np.argsort(folds, kind="stable")], np.bincount(folds).cumsum()[:-1])
        return [Split(rows, test) for test in tests]


@dataclass(frozen=True, eq=False)
class Folds:
    splits: list[Split]
    dealer: Dealer
    words: str

    @property
    def overlap(self) -> float:
        """Test rows over training rows, by which Nadeau and Bengio (2003) widen the error of a mean over folds."""
        return float(np.mean([len(split.test) / len(split.train) for split in self.splits[:50]]))
