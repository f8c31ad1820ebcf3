"""The types of a Dask DataFrame's columns, and what `.` makes of them.

Dask's schema does not say whether text holds dates, whether Python objects are numbers, or whether a column is an id.
One partition must not decide that alone. Each gives a sketch of the column, the sketches merge, and the rules for a
table in memory (`data.vectors` and `design.dot`) are applied once to the result. A column is spared that pass if the
first partition settles all that is asked about it.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from islay.data import identifiers
from islay.data.columns import Factor, is_missing
from islay.data.date_text import looks_like_date, parse_dates
from islay.data.dates import TEXT_ATTR, DateType
from islay.data.partitions import Partition, Partitions, compute, schema_of
from islay.data.table import InputTable, without
from islay.data.vectors import MIN_TEXT_DATES, N_TEXTS_CHECKED, Vector
from islay.design.dot import Calendar, Screening, ScreeningSummary, columns_to_screen, has_dot, possible_ids
from islay.design.rows import add_each
from islay.errors import DataError, map_reporting_all
from islay.formula.grammar import Formula
from islay.runtime.job import Job

_N_HASHES = 1 << 14  # the estimated number of distinct values has a relative standard error of 1 / sqrt(this)
_N_TEXTS = 1 << 11
_HASH_RANGE = 2.0**64


@dataclass(frozen=True)
class _TextSample:
    """Some texts of a column, from which the same type is inferred as from all of them. Samples merge by `+`.

    `first` holds the column's first few texts, which decide whether dates are tried at all. `sample` holds the distinct
    texts that have the smallest hashes, by hash, which makes it a random sample that does not depend on the partitions.
    `decisive` holds rare texts that a sample could miss, such as the one date that shows the day to come first.
    """

    first: tuple[str, ...]
    sample: dict[int, str]
    decisive: frozenset[str]
    is_categorical: bool

    @classmethod
    def of(cls, factor: Factor, hashes: np.ndarray, is_categorical: bool) -> "_TextSample":
        """Sample one partition. `factor` has no unused labels, and `hashes` has one value for each label."""
        labels = factor.labels
        in_order = (labels[code] for code in pd.unique(factor.codes) if code >= 0)
        first = tuple(text for text, _ in zip(filter(str.strip, in_order), range(N_TEXTS_CHECKED), strict=False))
        smallest = np.argsort(hashes)[:_N_TEXTS]
        sample = dict(zip(hashes[smallest].tolist(), labels[smallest].tolist(), strict=True))
        has_dates = any(looks_like_date(text.strip()) for text in first)
        decisive = _decisive_dates(labels.tolist()) if has_dates else ()
        return cls(first, sample, frozenset([*first, *decisive]), is_categorical)

    def __add__(self, other: "_TextSample") -> "_TextSample":
        first = tuple(dict.fromkeys(self.first + other.first))[:N_TEXTS_CHECKED]
        sample = dict(sorted((self.sample | other.sample).items())[:_N_TEXTS])
        return _TextSample(first, sample, self.decisive | other.decisive, self.is_categorical)

    def date_type(self, name: str) -> DateType | None:
        texts = list(dict.fromkeys([*self.first, *self.sample.values(), *sorted(self.decisive)]))
        vector = Vector(f"Column {name!r}", np.array(texts, object), sorted(texts) if self.is_categorical else None)
        return vector.date_type(MIN_TEXT_DATES)


def _decisive_dates(labels: list[str]) -> list[str]:
    """Return a text that cannot have the day first, one that cannot have the month first, and one that is no date."""
    labels = [label for label in labels if label.strip()]
    texts = [label.strip() for label in labels]
    day_first = parse_dates(texts, dayfirst=True)
    month_first = day_first if day_first.dayfirst is None else parse_dates(texts, dayfirst=False)
    not_day, not_month = day_first.times.isna(), month_first.times.isna()
    return [labels[mask.argmax()] for mask in (not_day, not_month, not_day & not_month) if mask.any()]


@dataclass(frozen=True)
class _ColumnSketch:
    """What is known of a column from some partitions. Sketches merge by `+`.

    `hashes` are the k smallest hashes of the distinct values. Hashes are uniform, so if the largest of these is a
    fraction u of their range, the column has about (k - 1) / u distinct values (Bar-Yossef, Jayram, Kumar, Sivakumar
    and Trevisan, 2002, "Counting distinct elements in a data stream").
    """

    n_values: int  # that are not missing
    hashes: np.ndarray | None = None  # None for a column that cannot be an id
    stored_date: DateType | None = None  # if the column has a type for dates
    texts: _TextSample | None = None
    stays_text: bool = False  # whether the user asked `read_table` not to take it for dates
    is_numeric: bool = False

    @classmethod
    def of(cls, table: InputTable, name: str, may_be_id: bool) -> "_ColumnSketch":
        vector = table.vector(name)
        if vector.is_date:
            return cls(int(np.count_nonzero(~pd.isna(vector.raw))), stored_date=table.date_type(name))
        is_numeric = vector.is_numeric
        columns = table.read([name], [], {}) if is_numeric else table.read([], [name], {})
        values = columns[name]
        n_values = len(columns) - int(np.count_nonzero(is_missing(values)))
        distinct = possible_ids(columns, name) if may_be_id or not is_numeric else np.empty(0)
        if not len(distinct):
            return cls(n_values, is_numeric=is_numeric)
        hashes = pd.util.hash_array(distinct, categorize=False)
        texts = None
        if isinstance(values, Factor) and isinstance(distinct[0], str):
            texts = _TextSample.of(values.without_unused(), hashes, vector.categories is not None)
        attrs = table.attrs
        return cls(n_values, np.sort(hashes)[:_N_HASHES], None, texts, name in attrs.get(TEXT_ATTR, ()), is_numeric)

    def __add__(self, other: "_ColumnSketch") -> "_ColumnSketch":
        if not (self.n_values and other.n_values):  # the type of a partition that has no value means little
            return self if self.n_values or (self.stored_date and not other.n_values) else other
        hashes = None
        if self.hashes is not None and other.hashes is not None:
            hashes = np.union1d(self.hashes, other.hashes)[:_N_HASHES]
        texts = self.texts + other.texts if self.texts and other.texts else None
        is_numeric = self.is_numeric and other.is_numeric
        return _ColumnSketch(
            self.n_values + other.n_values, hashes, self.stored_date, texts, self.stays_text, is_numeric
        )

    @property
    def may_be_text_dates(self) -> bool:
        """Whether the partitions that follow this one could show the column to hold dates."""
        if self.texts is None or self.stays_text:
            return not (self.n_values or self.stored_date)
        first = self.texts.first
        has_few = not first or self.n_values < N_TEXTS_CHECKED
        return has_few or any(looks_like_date(text.strip()) for text in first)

    def date_type(self, name: str) -> DateType | None:
        return self.texts.date_type(name) if self.texts and not self.stays_text else self.stored_date

    @property
    def summary(self) -> ScreeningSummary:
        if (hashes := self.hashes) is None:
            return ScreeningSummary(self.n_values)
        n_distinct = len(hashes) if len(hashes) < _N_HASHES else (_N_HASHES - 1) * _HASH_RANGE / float(hashes[-1])
        words = identifiers.mean_words(sorted(self.texts.sample.values())) if self.texts else 0
        return ScreeningSummary(self.n_values, n_distinct, words)


def _sketches(names: Sequence[str], ids: Collection[str], partition: Partition) -> tuple[_ColumnSketch, ...]:
    return tuple(map_reporting_all(lambda name: _ColumnSketch.of(partition.table, name, name in ids), names))


@dataclass(frozen=True)
class _DateSummary:
    n_values: int
    calendar: Calendar

    def __add__(self, other: "_DateSummary") -> "_DateSummary":
        return _DateSummary(self.n_values + other.n_values, self.calendar + other.calendar)


def _date_summaries(dates: dict[str, DateType], partition: Partition) -> tuple[_DateSummary, ...]:
    columns = (partition.table.vector(name).days(date_type) for name, date_type in dates.items())
    return tuple(_DateSummary(int(np.count_nonzero(~np.isnan(days))), Calendar.of(days)) for days in columns)


def screen_partitions(
    frame: Any, names: Sequence[str], formula: Formula | None, job: Job, leaves_out_empty: bool
) -> tuple[set[str], dict[str, DateType], Screening]:
    """Return the numeric columns among `names`, the date columns with their types, and what `.` makes of them all.

    This reads the first partition, then makes one pass over the columns that are still in doubt, and under `.` one more
    over the dates, whose calendars can be found only once their types are known.
    """
    schema = schema_of(frame)
    uses_dot = has_dot(formula)
    numbers = [name for name in names if schema.vector(name).is_numeric]
    others = without(names, numbers)
    ids = columns_to_screen(numbers, others, formula) if uses_dot else []
    leaves_out_empty = leaves_out_empty and uses_dot

    def sketch(names: Sequence[str], only_first: bool = False) -> dict[str, _ColumnSketch]:
        if not names:
            return {}
        partitions = Partitions(frame, names, None, None, job)
        function = partial(_sketches, names, set(ids))
        if only_first:
            found = compute(partitions.tasks(function, [0])[0], job) or [_ColumnSketch(0)] * len(names)
        else:
            found = _require_rows(partitions.fold(function, add_each))
        return dict(zip(names, found, strict=True))

    def needs_pass(name: str, first: _ColumnSketch) -> bool:
        """Return whether other partitions could change what the first one shows of a column."""
        if leaves_out_empty and not first.n_values:
            return True
        is_logical = name in others and first.n_values and schema.vector(name).raw.dtype == bool
        if first.stored_date or is_logical:
            return False
        return name in ids or (name in others and (first.is_numeric or first.may_be_text_dates))

    sketches = sketch(names if leaves_out_empty else list(dict.fromkeys([*ids, *others])), only_first=True)
    sketches |= sketch([name for name, first in sketches.items() if needs_pass(name, first)])
    date_types = map_reporting_all(lambda name: sketches[name].date_type(name), others)
    dates = {name: date_type for name, date_type in zip(others, date_types, strict=True) if date_type}
    # A column of Python objects may hold numbers, which its type does not show.
    numeric = {*numbers, *(name for name in others if sketches[name].is_numeric)}
    if not uses_dot:
        return numeric, dates, Screening()

    screened = columns_to_screen(
        [name for name in names if name in numeric], without(names, [*numeric, *dates]), formula
    )
    summaries = {name: sketches[name].summary for name in screened}
    summaries |= {name: ScreeningSummary(sketches[name].n_values) for name in without(list(sketches), screened)}
    if calendar_dates := {name: date_type for name, date_type in dates.items() if not date_type.is_duration}:
        partitions = Partitions(frame, list(calendar_dates), None, None, job)
        found = _require_rows(partitions.fold(partial(_date_summaries, calendar_dates), add_each))
        for name, summary in zip(calendar_dates, found, strict=True):
            summaries[name] = ScreeningSummary(summary.n_values, calendar=summary.calendar)
    return numeric, dates, Screening.of(summaries, formula, leaves_out_empty)


def _require_rows(found: tuple | None) -> tuple:
    if found is None:
        raise DataError("The table has no rows.")
    return found
