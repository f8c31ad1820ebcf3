"""Decide a column's type from its distinct spellings: dates if they plainly are, and otherwise numbers or text.

A column that is mostly numbers but has a few other values is an error, since reading it as text would silently turn a
quantity into a factor. Codes such as 007 and ranges such as 3+ are text.
"""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from islay.data.dates import DateType
from islay.data.identifiers import MIN_SHARE_OF_CODES, are_codes, has_id_name
from islay.errors import DataError
from islay.io.column_types.dates import read_dates
from islay.io.column_types.numbers import OTHER_MARK, is_fraction, is_number, is_number_like, is_whole
from islay.io.column_types.spellings import UntypedColumn
from islay.io.options import ReadOptions, option

_is_code = re.compile("0[0-9]+").fullmatch
_is_range = re.compile(r"[<>]=? ?[0-9]+|[0-9]+ ?(?:\+|-[0-9]+|(?:or )?more|or (?:less|fewer))").fullmatch
_MAX_MIXED_LEVELS = 30  # of a column that has numbers beside ranges or words
_MIN_ROWS_OF_A_LABEL = 5  # a rarer word may be a slip
_MAX_LEVELS_TO_PROOFREAD = 50
_MAX_EXACT_DIGITS = 15  # of a whole number in a float


@dataclass(frozen=True)
class ColumnType:
    """How every piece of a source reads a column. Whole numbers may have a narrower type than `dtype`.

    `is_checked` says that every spelling of the column is known to fit. `times` are its parsed dates, where a source
    of one piece can use them again.
    """

    dtype: Any
    decimal_mark: str | None = None
    date_type: DateType | None = None
    is_checked: bool = False
    times: pd.Index | None = None


TEXT = pd.Series([""]).dtype  # "str" from pandas 3, and object before
FLOAT = np.dtype(float)


def infer_type(column: UntypedColumn, usual_mark: str, options: ReadOptions) -> ColumnType:
    """Decide among dates, numbers and text. `usual_mark` is the decimal mark that the source's first rows show."""
    if options.keeps_as_text(column.name):
        return ColumnType(TEXT)
    try:
        return _dates(column, options) or _numbers_or_text(column, usual_mark, options)
    except DataError:
        if column.name in options.named or not (has_id_name(column.name) and column.is_like_ids):
            raise
        return ColumnType(TEXT)  # no formula's dot will use it


def _dates(column: UntypedColumn, options: ReadOptions) -> ColumnType | None:
    if column.name in options.numeric:
        return None
    parsed = read_dates(column, options.dates.get(column.name), options)
    if parsed is None:
        return None
    zone = "UTC" if getattr(parsed.times, "tz", None) else None
    date_type = DateType(isinstance(parsed.times, pd.TimedeltaIndex), zone, parsed.dayfirst)
    return ColumnType(parsed.times.dtype, date_type=date_type, times=parsed.times)


def _numbers_or_text(column: UntypedColumn, usual_mark: str, options: ReadOptions) -> ColumnType:
    name = column.name
    marks = [options.decimal_mark] if options.decimal_mark else [usual_mark, OTHER_MARK[usual_mark]]
    mark = next((mark for mark in marks if all(map(is_number[mark], column.values))), None)
    if name not in options.numeric and _is_text(column, mark) and (levels := column.levels()):
        _refuse_case_variants(levels, column, options)
        return ColumnType(TEXT)
    if mark is None and name not in options.named and (label := _label_among_few_numbers(column)):
        options.warn_at(
            f"{column.describe(label)} is a word among a few numbers, so they are all read as levels. "
            f"Give {option('na', [label])} if it means missing."
        )
        return ColumnType(TEXT)
    if mark is None:
        raise DataError(describe_non_number(column, marks, options))
    if not options.decimal_mark and mark == usual_mark:
        _refuse_ambiguous_mark(column, OTHER_MARK[mark])
    if (
        name not in options.numeric
        and not column.is_present.all()
        and max(map(len, column.values), default=0) > _MAX_EXACT_DIGITS
    ):
        refuse_rounded_codes(column)  # the missing value that makes them floats may be in another piece
    return ColumnType(FLOAT, mark, is_checked=not column.spellings.n_omitted)


def _is_text(column: UntypedColumn, mark: str | None) -> bool:
    """Whether the column is empty, holds codes such as 007 or A5, holds a few ranges such as 3+, or is mostly words."""
    values = column.values
    if not values or (not any(map(is_fraction, values)) and any(map(_is_code, values))):
        return True
    if mark:
        return False
    others = [value for value in values if not is_whole(value)]
    is_stray = len(others) < MIN_SHARE_OF_CODES * len(values) and column.count(_is_range) < _MIN_ROWS_OF_A_LABEL
    has_ranges = len(values) <= _MAX_MIXED_LEVELS and any(map(_is_range, others)) and not is_stray
    if not any(map(is_fraction, others)) and (has_ranges or are_codes(others, len(values))):
        return True
    return 2 * column.count(is_number_like) < column.count(bool)


def _label_among_few_numbers(column: UntypedColumn) -> str | None:
    """Return a word of a column such as 1, 2, 5 and "some". Levels suit it, whether or not the word means missing."""
    if len(column.values) > _MAX_MIXED_LEVELS:
        return None
    words = [value for value in column.values if not is_number["."](value)]
    are_labels = all(
        word.replace(" ", "").isalpha() and column.count(word.__eq__) >= _MIN_ROWS_OF_A_LABEL for word in words
    )
    return words[0] if words and are_labels else None


def _refuse_ambiguous_mark(column: UntypedColumn, unusual: str) -> None:
    """Refuse 1,234 in a file of decimal points, and 1.234 in one of decimal commas."""
    value = next((value for value in column.values if unusual in value), None)
    if value and all(map(is_number[unusual], column.values)):
        raise DataError(
            f"{column.describe(value)} has two readings. Give "
            f"{option('decimal', unusual)} for a fraction, or else {option('thousands', unusual)}."
        )


def refuse_rounded_codes(column: UntypedColumn) -> None:
    """Refuse two whole numbers, most likely identifiers, that are so long that they round to the same float."""
    seen: dict[float, int] = {}
    for value in column.values if all(map(is_whole, column.values)) else ():
        if (earlier := seen.setdefault(float(value), int(value))) != int(value):
            raise DataError(
                f"{column.describe(value)} has too many digits to be told from {earlier} as a number. Give "
                f"{option('text', [column.name])} for codes, or {option('numeric', [column.name])} to round them."
            )


def describe_non_number(column: UntypedColumn, marks: list[str], options: ReadOptions) -> str:
    mark = max(marks, key=lambda mark: column.count(is_number[mark]))
    value = next(value for value in column.values if not is_number[mark](value))
    remedies = [f"{option('na', [value])} if it means missing"]
    if is_number[OTHER_MARK[mark]](value):
        remedies = [f"{option('decimal', OTHER_MARK[mark])} if all numbers are written that way"]
    if column.name not in options.numeric:
        remedies.append(f"{option('text', [column.name])} if the column holds labels")
    return f"{column.describe(value)} is not a plain number. Correct it, or give {', or '.join(remedies)}."


def _refuse_case_variants(levels: Sequence[str], column: UntypedColumn, options: ReadOptions) -> None:
    """Refuse levels that differ only in case. Among many typed names these are usual, and get only a warning."""
    seen: dict[str, str] = {}
    for level in () if column.is_like_ids else levels:
        if (earlier := seen.setdefault(unicodedata.normalize("NFKC", level).casefold(), level)) != level:
            fault = f"column {column.name!r} holds both {earlier!r} and {level!r}, which differ only in case or width."
            if len(levels) <= _MAX_LEVELS_TO_PROOFREAD:
                raise options.error(
                    f"{fault} Spell them alike, or give {option('text', [column.name])} to keep them apart."
                )
            options.warn(f"{fault} They are kept apart.")
            return
