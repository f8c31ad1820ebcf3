"""What `.` in a formula makes of a table's columns: it leaves out ids and free text, and adds the parts of dates.

An id predicts nothing about new rows, or leaks the table's order, so it must be asked for by name. A date gives a
trend, and also its month, weekday and hour as factors where the data cover their cycles. The rules are applied to a
`ScreeningSummary` of each column, which `screen` computes in memory and `design.dask.dot` from partitions.
"""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from islay.data import identifiers
from islay.data.columns import Columns, Factor, is_missing
from islay.data.dates import calendar_part
from islay.errors import listing
from islay.formula import syntax
from islay.formula.grammar import Formula
from islay.formula.syntax import Node
from islay.formula.terms import FormulaTerms

# The days that dates must span for a calendar part to have gone through all its values. Over a shorter time the part
# only repeats the trend, and its next value would be an unseen level.
_CYCLE_DAYS = {"month": 334, "weekday": 6, "hour": 23 / 24}
_SPAN_TOLERANCE = 1e-6  # in days, for the rounding of times of day
_MIN_ROWS_PER_VALUE = 3
_MAX_NAMED_COLUMNS = 100
_MONTH_ENDS = frozenset({28, 29, 30, 31})


@dataclass(frozen=True)
class Calendar:
    """The range of a column of dates, and the values that its parts take. Those of partitions merge by `+`."""

    first: float
    last: float
    values: dict[str, frozenset[float]]

    @classmethod
    def of(cls, days: np.ndarray) -> "Calendar":
        distinct = np.unique(days[np.isfinite(days)])
        values = {part: frozenset(np.unique(calendar_part(distinct, part))) for part in (*_CYCLE_DAYS, "mday")}
        return cls(distinct.min(initial=math.inf), distinct.max(initial=-math.inf), values)

    def __add__(self, other: "Calendar") -> "Calendar":
        values = {part: found | other.values[part] for part, found in self.values.items()}
        return Calendar(min(self.first, other.first), max(self.last, other.last), values)

    def varying_parts(self, n_values: int) -> tuple[str, ...]:
        """Return the calendar parts that are worth a factor, in a column that has `n_values` dates."""
        # The weekday of a monthly series varies, but means nothing.
        is_monthly = len(self.values["mday"]) == 1 or self.values["mday"] <= _MONTH_ENDS
        return tuple(
            part
            for part, cycle in _CYCLE_DAYS.items()
            if self.last - self.first >= cycle - _SPAN_TOLERANCE
            and 1 < len(self.values[part]) <= n_values / _MIN_ROWS_PER_VALUE
            and not (part == "weekday" and is_monthly)
        )


@dataclass(frozen=True)
class ScreeningSummary:
    """What the rules for `.` need to know about a column."""

    n_values: int  # that are not missing
    n_distinct: float = 0  # 0 for a column that cannot be an id
    mean_words: float = 0  # in a distinct value
    calendar: Calendar | None = None  # for a column of dates

    @property
    def reason_to_leave_out(self) -> str | None:
        if identifiers.is_free_text(self.n_distinct, self.n_values, self.mean_words):
            return "free text"
        return "ids" if identifiers.is_nearly_unique(self.n_distinct, self.n_values) else None


@dataclass(frozen=True)
class Screening:
    """The columns that `.` leaves out, each with the reason, and the calendar parts that it adds for each date."""

    left_out: dict[str, str] = field(default_factory=dict)
    calendar_parts: dict[str, tuple[str, ...]] = field(default_factory=dict)

    @classmethod
    def of(
        cls, summaries: Mapping[str, ScreeningSummary], formula: Formula | None, leaves_out_empty: bool
    ) -> "Screening":
        """Apply the rules to the columns' summaries. A column that the formula names is never left out."""
        named = set(formula.predictors.names()) if formula else set()
        reasons = {name: reason for name, summary in summaries.items() if (reason := summary.reason_to_leave_out)}
        if leaves_out_empty:
            # An empty column has no type to be ordered by, so these go by name, in memory and on Dask alike.
            reasons |= {name: "empty" for name in sorted(summaries) if not summaries[name].n_values}
        reasons |= {name: "ids" for name in summaries if identifiers.is_stored_index(name)}
        calendar_parts = {
            name: summary.calendar.varying_parts(summary.n_values)
            for name, summary in summaries.items()
            if summary.calendar
        }
        return cls(
            {name: reason for name, reason in reasons.items() if name not in named},
            {name: parts for name, parts in calendar_parts.items() if parts},
        )

    def __bool__(self) -> bool:
        return bool(self.left_out or self.calendar_parts)

    def with_calendar_terms(self, terms: FormulaTerms, formula: Formula | None) -> FormulaTerms:
        """Add terms such as factor(month(day)) after each date's main effect.

        A part that the formula mentions, as a term or in order to remove it, is left to the formula.
        """
        mentioned = set(formula.predictors.walk()) if formula else set()
        expanded: list[tuple[Node, ...]] = []
        for term in terms.terms:
            expanded.append(term)
            if len(term) == 1 and term[0].kind == "name":
                calls = (syntax.call(part, term[0]) for part in self.calendar_parts.get(term[0].label, ()))
                expanded += [(syntax.call("factor", call),) for call in calls if call not in mentioned]
        return replace(terms, terms=tuple(expanded))

    @property
    def notes(self) -> tuple[str, ...]:
        """A note for the summary that names the columns left out, if there are any."""
        by_reason: dict[str, list[str]] = {}
        for name, reason in self.left_out.items():
            by_reason.setdefault(reason, []).append(name)
        groups = [f"{listing(names, _MAX_NAMED_COLUMNS)} ({reason})" for reason, names in by_reason.items()]
        return (f"'.' leaves out {'; '.join(groups)}. To keep a column, name it in the formula.",) if groups else ()


def has_dot(formula: Formula | None) -> bool:
    """Return whether the predictors include `.`. Having no formula is like having the formula `~ .`."""
    return formula is None or any(node.kind == "dot" for node in formula.predictors.walk())


def columns_to_screen(numbers: Sequence[str], others: Collection[str], formula: Formula | None) -> list[str]:
    """Return the columns that the rules must look at: all that are not numeric, and numbers that are named like ids.

    Only its name tells a numeric id from a measurement. That guess is made in a formula's `.`, but not without a
    formula.
    """
    ids = (name for name in numbers if (formula and identifiers.has_id_name(name)) or identifiers.is_stored_index(name))
    return list(dict.fromkeys([*ids, *others]))


def possible_ids(columns: Columns, name: str) -> np.ndarray:
    """Return the distinct values of a factor or of whole numbers. Other columns cannot be ids, and get none."""
    values = columns[name]
    if isinstance(values, Factor):
        return values.labels[values.is_used]
    known = values[~np.isnan(values)]
    return np.unique(known) if name not in columns.dates and (known == np.round(known)).all() else np.empty(0)


def _summarise(columns: Columns, name: str, distinct: np.ndarray) -> ScreeningSummary:
    values = columns[name]
    n_values = len(columns) - int(np.count_nonzero(is_missing(values)))
    if name in columns.dates:
        return ScreeningSummary(
            n_values, calendar=None if columns.dates[name].is_duration else Calendar.of(np.asarray(values))
        )
    is_varied = len(distinct) > identifiers.MIN_DISTINCT_SHARE_OF_TEXT * n_values
    return ScreeningSummary(n_values, len(distinct), identifiers.mean_words(distinct.tolist()) if is_varied else 0)


def screen(columns: Columns, formula: Formula | None, leaves_out_empty: bool) -> Screening:
    """Decide what `.` makes of columns in memory. With `leaves_out_empty`, a column with no value is left out too."""
    names = columns_to_screen(columns.number_names, [*columns.dates, *columns.factors], formula)
    summaries = {name: _summarise(columns, name, possible_ids(columns, name)) for name in names}
    if leaves_out_empty:
        summaries |= {name: ScreeningSummary(0) for name, rows in columns.missing_rows() if len(rows) == len(columns)}
    return Screening.of(summaries, formula, leaves_out_empty)
