"""A file's columns of dates and times."""

import re

import numpy as np
import pandas as pd

from islay.data.date_text import ParsedDates, are_plainly_dates, looks_like_date, parse_dates
from islay.data.dates import DAYFIRST_ATTR, TEXT_ATTR, DateType
from islay.errors import DataError
from islay.io.column_types.spellings import UntypedColumn
from islay.io.options import ReadOptions, option

_N_VALUES_GLANCED = 10
_has_date_name = re.compile(r"(?i:(.*[_ .])?(date|datum)([_ .].*)?|day|when)|.*[a-z]Date").fullmatch
_SERIAL_DAYS = (25_569, 54_789)  # a spreadsheet's numbers for 1970-01-01 and 2050-01-01


def read_dates(column: UntypedColumn, known: DateType | None, options: ReadOptions) -> ParsedDates | None:
    """Parse a column's values, or return None if they are not dates. `known` is the type that they must have."""
    name, values, describe = column.name, column.values, column.describe
    if not values:
        if known is None:
            return None
        return ParsedDates(pd.TimedeltaIndex([]) if known.is_duration else pd.DatetimeIndex([], tz=known.time_zone))
    if not known and not (any(map(looks_like_date, values[:_N_VALUES_GLANCED])) and are_plainly_dates(values)):
        return None
    parsed = parse_dates(values, known.dayfirst if known and options.dayfirst is None else options.dayfirst)
    if len(invalid := np.flatnonzero(parsed.times.isna())):
        # Ratios and ranges look like times, so one value that is not a time makes the column text.
        is_time = isinstance(parsed.times, pd.TimedeltaIndex)
        if not known and (is_time or 2 * _n_dates_in_either_order(values) <= len(values)):
            return None
        value = values[invalid[0]]
        order = "" if parsed.dayfirst is None else f" with the {'day' if parsed.dayfirst else 'month'} first"
        remedies = [
            f"{option('na', [value])} if it means missing",
            f"{option('text', [name])} if the column holds labels",
        ]
        if order and not parse_dates(values, not parsed.dayfirst).times.hasnans:
            remedies = [_order_option(not parsed.dayfirst)]
        raise DataError(
            f"{describe(value)} is not a date{order or ' in the form of the others'}. "
            f"Correct it, or give {', or '.join(remedies[: 1 if known else 2])}."
        )
    if parsed.ambiguous:
        raise DataError(
            f"{describe(parsed.ambiguous)} may have the day or the month first, and no other date there tells. "
            f"Give {_order_option(True)} or {_order_option(False)}. If the year is first, write it with four digits."
        )
    return parsed


def _n_dates_in_either_order(values: list[str]) -> int:
    return int(np.count_nonzero(parse_dates(values, True).times.notna() | parse_dates(values, False).times.notna()))


def _order_option(dayfirst: bool) -> str:
    return f"--{'day' if dayfirst else 'month'}first (dayfirst={dayfirst})"


def warn_of_serial_dates(table: pd.DataFrame, options: ReadOptions) -> None:
    """Warn of a column that is named as a date and holds what may be a spreadsheet's serial numbers for days."""
    for name in filter(_has_date_name, table):
        if table[name].dtype.kind in "if" and name not in options.numeric:
            numbers = table[name].dropna()
            if len(numbers) and numbers.between(*_SERIAL_DAYS).all():
                options.warn(
                    f"column {name!r} was read as numbers, but {numbers.iloc[0]:g} may be a spreadsheet's number for "
                    f"a date. Format its cells as dates, or confirm with {option('numeric', [name])}."
                )


def record_date_attrs(table: pd.DataFrame, orders: dict[str, bool], options: ReadOptions) -> pd.DataFrame:
    """Record how dates were read, so that a model reads new rows alike and leaves a `text` column as text."""
    firsts = {name: table[name].dropna()[:1].tolist() for name in options.text if name in table}
    as_text = [name for name, first in firsts.items() if first and looks_like_date(str(first[0]))]
    table.attrs |= {key: value for key, value in {DAYFIRST_ATTR: orders, TEXT_ATTR: as_text}.items() if value}
    return table
