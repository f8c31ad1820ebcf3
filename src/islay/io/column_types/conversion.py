"""A piece's columns: as they are parsed, and then converted to the types that the whole source has."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from islay.errors import DataError, map_reporting_all
from islay.io.column_types.dates import read_dates, record_date_attrs
from islay.io.column_types.inference import FLOAT, TEXT, ColumnType, describe_non_number, refuse_rounded_codes
from islay.io.column_types.missing import missing_codes
from islay.io.column_types.numbers import MAX_EXACT_INTEGER, is_number, is_whole, python_spellings
from islay.io.column_types.spellings import SpellingCounts, UntypedColumn
from islay.io.csv.parsing import TextColumn, read_columns
from islay.io.grid import HEAD_ROWS, SPACES, CellGrid, cell_text
from islay.io.options import ReadOptions, option

ParsedColumn: TypeAlias = np.ndarray | pd.Series | TextColumn


@dataclass(frozen=True)
class ParsedPiece:
    """A piece before its types are decided.

    A column is an array where it was plainly numbers with `decimal_mark`, a Series where the file stores a type, and
    otherwise its spellings. `location` names a row's line for a message. `by_position` holds the columns that the
    search for totals can use as they are, and `grid` the rows that they came from, for as long as those are kept.
    """

    n_rows: int
    columns: dict[str, ParsedColumn]
    location: Callable[[int], str]
    decimal_mark: str = "."
    may_have_totals: bool = False
    is_comma_separated: bool = True
    by_position: Mapping[int, np.ndarray | TextColumn] = field(default_factory=dict)
    grid: CellGrid | None = None


def usual_decimal_mark(grid: CellGrid) -> str:
    """Guess the decimal mark. It is a comma if commas separate no fields, and the first rows have 2,5 but no 2.5."""
    rows = grid.rows[:HEAD_ROWS]
    if grid.is_comma_separated or not any("," in grid.text(row) for row in rows):
        return "."
    cells = {cell for row in rows for cell in grid.fields(row)}
    point, comma = (set(filter(is_number[mark], cells)) for mark in ".,")
    return "," if comma > point else "."


def parse_columns(
    grid: CellGrid, names: dict[int, str], mark: str, options: ReadOptions
) -> dict[int, np.ndarray | TextColumn]:
    """Return each named column, by its position, as an array of plain numbers, or as its spellings."""
    first = grid.fields(grid.rows[0]) if len(grid.rows) else []
    never_plain = {*options.text, *options.unused, *options.copied, *options.spelled, *options.dates}
    codes = {key: missing_codes(name, options) for key, name in names.items() if name not in never_plain}
    # pandas reads a numeric code with a decimal point whatever the file's mark, so those are matched later.
    numbers = {
        key: codes[key].words
        for key, cell in enumerate(first)
        if key in codes and _is_likely_plain(cell, codes[key].among_numbers, mark)
    }
    plain, cells = read_columns(grid, sorted(names.keys() - numbers.keys()), numbers, mark)
    return {**plain, **cells}


def _is_likely_plain(first_cell: str, missing: frozenset[str], mark: str) -> bool:
    """Guess from its first cell whether a column is plain numbers. A wrong guess costs only time."""
    return first_cell in missing or bool(is_number[mark](first_cell))


def typed_table(parsed: ParsedPiece, types: Mapping[str, ColumnType], options: ReadOptions) -> pd.DataFrame:
    """Convert a piece's columns to their types. One error lists the faults of all the columns."""

    def convert(name: str) -> np.ndarray | pd.Series:
        values = parsed.columns[name]
        column_type = types[name]
        missing = missing_codes(name, options)
        if isinstance(values, np.ndarray):
            return missing.masked(values, parsed.decimal_mark)
        if isinstance(values, pd.Series):
            return _cast_to_common_type(name, values, column_type.dtype, options)
        if column_type.decimal_mark is None and column_type.date_type is None:
            return _cast_to_common_type(name, _text(name, values, options), column_type.dtype, options)
        column = UntypedColumn(
            name, SpellingCounts.of(values), missing, lambda _, row: (options.file, parsed.location(row))
        )
        if column_type.decimal_mark is not None:
            return _numbers(column, column_type.decimal_mark, column_type.is_checked, options)[values.codes]
        return _cast_to_common_type(
            name, _dates(column, values.codes, column_type, options), column_type.dtype, options
        )

    columns = dict(zip(types, map_reporting_all(convert, types), strict=True))
    dates = {name: column_type.date_type for name, column_type in types.items() if column_type.date_type}
    orders = {name: date_type.dayfirst for name, date_type in dates.items() if date_type.dayfirst is not None}
    return record_date_attrs(pd.DataFrame(columns, index=pd.RangeIndex(parsed.n_rows), copy=False), orders, options)


def _text(name: str, cells: TextColumn, options: ReadOptions) -> pd.Series:
    levels = np.array(cells.spellings, object)
    is_copied = name in options.copied
    levels[levels == "" if is_copied else missing_codes(name, options).find(cells.spellings, False)] = np.nan
    return pd.Series(pd.array(levels, dtype=TEXT).take(cells.codes), dtype=TEXT, copy=False)


def _numbers(column: UntypedColumn, mark: str, is_checked: bool, options: ReadOptions) -> np.ndarray:
    """Return the number that each spelling stands for."""
    if not is_checked and not all(map(is_number[mark], column.values)):
        raise DataError(describe_non_number(column, [mark], options))
    plain = python_spellings(column.values, mark)
    numbers = None
    if column.is_present.all() and all(map(is_whole, plain)):
        with suppress(OverflowError):
            numbers = np.array(list(map(int, plain)), np.int64)
    if numbers is None:
        numbers = np.full(len(column.is_present), np.nan)
        numbers[column.is_present] = list(map(float, plain))
    numbers = column.missing.masked(numbers, mark)
    if column.name not in options.numeric and numbers.dtype == float and (np.abs(numbers) >= MAX_EXACT_INTEGER).any():
        refuse_rounded_codes(column)
    return numbers


def _dates(column: UntypedColumn, codes: np.ndarray, column_type: ColumnType, options: ReadOptions) -> pd.Series:
    times = column_type.times
    if times is None:
        parsed = read_dates(column, column_type.date_type, options)
        assert parsed is not None  # a column of a known type is dates, or an error
        times = parsed.times
    indices = np.where(column.is_present, np.cumsum(column.is_present) - 1, -1)[codes]
    return pd.Series(times.array.take(indices, allow_fill=True), copy=False)


def as_text(values: pd.Series) -> pd.Series:
    return values.astype(object).map(lambda value: cell_text(value).strip(SPACES), na_action="ignore").astype(TEXT)


def has_long_numbers(values: pd.Series) -> bool:
    """Whether a column holds whole numbers that floats would merge."""
    return values.dtype.kind in "iu" and bool((values.astype(float).abs() >= MAX_EXACT_INTEGER).any())


def kind_of(dtype: Any) -> str:
    """Name what a type holds, for messages. The pieces of a column must agree in this."""
    if getattr(dtype, "tz", None) is not None:
        return "dates with a time zone"
    return {"M": "dates", "m": "durations", "O": "text"}.get(dtype.kind, "numbers")


def type_mismatch_error(name: str, here: Any, before: Any, options: ReadOptions) -> DataError:
    return options.error(
        f"column {name!r} holds {kind_of(here)} here, and {kind_of(before)} before. "
        f"Correct it, or give {option('text', [name])}."
    )


def _cast_to_common_type(name: str, values: pd.Series, dtype: Any, options: ReadOptions) -> pd.Series:
    """Give a column that has a type already the levels, the time zone or the kind of the other pieces."""
    if values.dtype == dtype and not isinstance(dtype, pd.CategoricalDtype):
        return values
    if kind_of(values.dtype) != kind_of(dtype):
        if dtype == TEXT and options.keeps_as_text(name):
            return as_text(values)
        if values.notna().any():
            raise type_mismatch_error(name, values.dtype, dtype, options)
        return pd.Series(None, values.index, FLOAT if isinstance(dtype, np.dtype) and dtype.kind in "iub" else dtype)
    if isinstance(dtype, pd.CategoricalDtype):
        return values.astype("category").cat.set_categories(dtype.categories, ordered=dtype.ordered)
    if isinstance(dtype, pd.DatetimeTZDtype):
        return values.dt.tz_convert(dtype.tz)
    if isinstance(dtype, pd.Int64Dtype) and values.dtype.kind == "f":
        return values.convert_dtypes()  # or joining the pieces would round the long numbers of the others
    return values.astype(dtype) if dtype.kind == "O" else values
