"""The types of a Dask DataFrame's columns, and what `.` makes of them.

One partition shows which columns could be ids, free text or dates. Only those cost a pass over the table.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from islay.data.dates import DateType
from islay.data.identifiers import MIN_DISTINCT_SHARE_OF_TEXT
from islay.data.partitions import Partition, Partitions, compute, outline_of
from islay.data.table import without
from islay.data.vectors import MIN_TEXT_DATES
from islay.design.dot import ColumnSummary, Screening, distinct_values, has_dot, summarise, suspects
from islay.design.rows import add_each
from islay.formula.grammar import Formula
from islay.runtime.job import Job

_N_HASHES = 1 << 14


@dataclass(frozen=True)
class _Sketch:
    """A column's summary, with the least hashes of its distinct values, from which their number can be estimated."""

    summary: ColumnSummary
    hashes: np.ndarray

    @classmethod
    def of(cls, summary: ColumnSummary, distinct: np.ndarray) -> "_Sketch":
        return cls(summary, np.unique(pd.util.hash_array(distinct))[:_N_HASHES])

    def __add__(self, other: "_Sketch") -> "_Sketch":
        first, second, hashes = self.summary, other.summary, np.union1d(self.hashes, other.hashes)[:_N_HASHES]
        n_values = first.n_values + second.n_values
        n_distinct = len(hashes) if len(hashes) < _N_HASHES else (_N_HASHES - 1) * 2.0**64 / float(hashes[-1])
        words = (first.mean_words * first.n_values + second.mean_words * second.n_values) / max(n_values, 1)
        calendar = first.calendar + second.calendar if first.calendar and second.calendar else None
        return _Sketch(ColumnSummary(n_values, n_distinct, words, calendar), hashes)


def _sketches(names: Sequence[str], numbers: Sequence[str], dates: dict[str, DateType], part: Partition) -> tuple:
    factors = without(names, [*numbers, *dates])
    columns = part.table.read(without(names, factors), factors, dates)
    distinct = {name: distinct_values(columns, name) for name in names}
    return tuple(_Sketch.of(summarise(columns, name, distinct[name]), distinct[name]) for name in names)


def _probe(
    names: Sequence[str], numbers: Sequence[str], part: Partition
) -> dict[str, tuple[DateType | None, bool, bool]]:
    """Return each column's date type if it could have one, whether it is stored as dates, and whether it is varied."""
    return {
        name: (
            None if name in numbers else part.table.date_type(name, min_text_dates=1),
            part.table.vector(name).is_date,
            sketch.summary.n_distinct >= MIN_DISTINCT_SHARE_OF_TEXT * sketch.summary.n_values,
        )
        for name, sketch in zip(names, _sketches(names, numbers, {}, part), strict=True)
        if sketch.summary.n_values or part.table.vector(name).is_date
    }


def screen_partitions(
    frame: Any, names: Sequence[str], formula: Formula | None, job: Job
) -> tuple[dict[str, DateType], Screening]:
    """Return the date columns among `names`, and the screening."""
    outline = outline_of(frame)
    numbers = [name for name in names if outline.vector(name).is_numeric]
    if not (candidates := suspects(numbers if has_dot(formula) else (), without(names, numbers), formula)):
        return {}, Screening()

    def summaries(names: Sequence[str], dates: dict[str, DateType]) -> dict[str, ColumnSummary]:
        if not names:
            return {}
        found = Partitions(frame, names, None, None, job).fold(partial(_sketches, names, numbers, dates), add_each)
        return {name: sketch.summary for name, sketch in zip(names, found, strict=True)}

    tasks = Partitions(frame, candidates, None, None, job).tasks(partial(_probe, candidates, numbers))
    probed: dict[str, tuple[DateType | None, bool, bool]] = {}
    for task in tasks:  # the first partition in which a column has values speaks for it
        probed = (compute(task, job) or {}) | probed
        if len(probed) == len(candidates):
            break
    doubtful = [
        name
        for name, (date_type, is_stored_date, is_varied) in probed.items()
        if not is_stored_date and (date_type or (is_varied and has_dot(formula)))
    ]
    found = summaries(doubtful, {})
    dates = {
        name: date_type
        for name, (date_type, is_stored_date, _) in probed.items()
        if date_type and (is_stored_date or found[name].n_distinct >= MIN_TEXT_DATES)
    }
    if not has_dot(formula):
        return dates, Screening()
    found |= summaries(list(dates), dates)
    return dates, Screening.of({name: own for name, own in found.items() if own.n_values}, formula)
