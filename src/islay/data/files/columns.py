"""Give each column of a grid its type. The tests are SQL, so no Python runs once a cell."""

import re
import unicodedata
from collections.abc import Sequence

import pandas as pd

from islay.data.files.grid import SPACES, Grid, literal, trimmed
from islay.data.files.options import Options, option
from islay.data.files.plain import plain_numbers

MISSING = ("NA", "N/A", "n/a", "NaN", "nan", "#N/A", "<NA>", "NULL", "null", "?")
# Among words, each of these could be a level.
MISSING_AMONG_NUMBERS = (".", "-", "--", "\u2013", "\u2014", "None", "none", "na", "n.a.", "NAN", "Null")
GROUP_MARKS = " '\u2019\u00a0\u202f"
OTHER_MARK = {".": ",", ",": "."}
# A number in any notation, perhaps with a currency, a percent sign or an accountant's brackets.
NUMBER_LIKE = "[-+\u2212($€£¥ ]*[0-9.,]*[0-9][ \u00a0]?[%$€£)]?"
DOTTED_DATE = r"\d+\.\d\d?\.\d+"


def type_columns(grid: Grid, names: dict[str, str], options: Options) -> pd.DataFrame:
    """The data rows as a table of numbers and text."""
    usual_mark = _usual_decimal_mark(grid)
    keys = [key for key, name in names.items() if name not in options.text and name not in options.words]
    plain = plain_numbers(grid, keys, options.decimal_mark or usual_mark, _missing_numbers(options))
    columns = {
        name: plain[key] if key in plain else _typed(grid, key, name, usual_mark, options)
        for key, name in names.items()
    }
    return pd.DataFrame(columns, index=pd.RangeIndex(grid.count()), copy=False)


def _missing_numbers(options: Options) -> Sequence[str]:
    return (*MISSING, *MISSING_AMONG_NUMBERS) if options.na is None else options.na


def _number_pattern(decimal: str) -> str:
    """A regular expression, for both DuckDB and Python, of the numbers written with this decimal mark."""
    whole = f"[0-9]+|[1-9][0-9]{{0,2}}(?:[{OTHER_MARK[decimal]}{GROUP_MARKS}][0-9]{{3}})+"
    digits = f"(?:{whole})(?:[{decimal}][0-9]*)?|[{decimal}][0-9]+"
    return f"[-+\u2212]?(?:(?:{digits})(?:[eE][-+]?[0-9]+)?|[Ii]nf(?:inity)?)"


def _usual_decimal_mark(grid: Grid) -> str:
    """A comma if it separates no fields, and the first rows hold values like 2,5 and none like 2.5."""
    if grid.separator in (None, ","):
        return "."
    cells = {cell.strip(SPACES) for _, *row in grid.head() for cell in row if cell}
    point, comma = (set(filter(re.compile(_number_pattern(mark)).fullmatch, cells)) for mark in ".,")
    return "," if comma > point else "."


def _typed(grid: Grid, key: str, name: str, usual_mark: str, options: Options) -> pd.Series:
    missing = MISSING if options.na is None else options.na
    if name in options.text:
        return grid.column(_present(key, missing))
    # Trimming and looking up missing values once makes each later test a plain scan.
    cells = grid.single(_present(key, _missing_numbers(options)))
    marks = [options.decimal_mark] if options.decimal_mark else [usual_mark, OTHER_MARK[usual_mark]]
    mark = next((mark for mark in marks if not cells.has(f"NOT {_is_number(mark)}")), None)
    if name in options.words or (name not in options.numeric and _is_text(cells, mark)):
        words = grid.column(_present(key, missing))
        _refuse_case_twins(words, name, options)
        return words if words.notna().any() else words.astype(float)
    if mark is None:
        raise options.error(_describe_non_number(cells, name, marks, options))
    if not options.decimal_mark:
        _refuse_two_readings(cells, name, mark, usual_mark, options)
    return _numbers(cells, mark)


def _present(key: str, missing: Sequence[str]) -> str:
    """SQL for a trimmed cell, or NULL where it is missing."""
    spellings = ", ".join(literal(spelling.strip(SPACES)) for spelling in ("", *missing))
    return f"CASE WHEN {trimmed(key)} NOT IN ({spellings}) THEN {trimmed(key)} END"


def _matches(pattern: str) -> str:
    return f"regexp_full_match(c0, {literal(pattern)})"


def _is_number(decimal: str) -> str:
    return _matches(_number_pattern(decimal))


def _is_text(cells: Grid, mark: str | None) -> bool:
    """Whether the column is empty, holds codes such as 007, or is mostly words."""
    if not cells.has("c0 IS NOT NULL"):
        return True
    if not cells.has(_matches("-?[0-9]*[.,][0-9]+")) and cells.has(_matches("0[0-9]+")):
        return True
    if mark:
        return False
    number_like = f"{_is_number('.')} OR {_is_number(',')} OR {_matches(NUMBER_LIKE)}"
    return 2 * cells.count(f"({number_like}) AND NOT {_matches(DOTTED_DATE)}") < cells.value("count(c0)")


def _numbers(cells: Grid, decimal: str) -> pd.Series:
    replaced = literal(f"{decimal}\u2212{OTHER_MARK[decimal]}{GROUP_MARKS}")
    plain = f"translate(c0, {replaced}, '.-')"
    if decimal == "." and not cells.has("try_cast(c0 AS DOUBLE) IS NULL AND c0 IS NOT NULL"):
        plain = "c0"  # Rewriting is slow, and most columns need none.
    is_whole = f"regexp_full_match({plain}, '[-+]?[0-9]+') AND try_cast({plain} AS BIGINT) IS NOT NULL"
    needs_floats = cells.has(f"c0 IS NULL OR NOT ({is_whole})")
    return cells.column(f"CAST({plain} AS {'DOUBLE' if needs_floats else 'BIGINT'})")


def _refuse_two_readings(cells: Grid, name: str, mark: str, usual_mark: str, options: Options) -> None:
    """Refuse 1,234 in a file of decimal points, and 1.234 in one of decimal commas."""
    unusual = OTHER_MARK[usual_mark]
    if mark != usual_mark or cells.has(f"NOT {_is_number(unusual)}"):
        return
    for row, value in cells.head(f"contains(c0, '{unusual}')", 1):
        raise options.error(
            f"{value!r} in column {name!r}, {cells.place(row)}, has two readings. Give "
            f"{option('decimal', unusual)} for a fraction, or else {option('thousands', unusual)}."
        )


def _describe_non_number(cells: Grid, name: str, marks: list[str], options: Options) -> str:
    mark = max(marks, key=lambda mark: cells.count(_is_number(mark)))
    [(row, value)] = cells.head(f"NOT {_is_number(mark)}", 1)
    remedies = [f"{option('na', [value])} if it means missing"]
    if re.fullmatch(_number_pattern(OTHER_MARK[mark]), value):
        remedies = [f"{option('decimal', OTHER_MARK[mark])} if all numbers are written that way"]
    if name not in options.numeric:
        remedies.append(f"{option('text', [name])} if the column holds labels")
    return (
        f"{value!r} in column {name!r}, {cells.place(row)}, is not a plain number. "
        f"Correct it, or give {', or '.join(remedies)}."
    )


def _refuse_case_twins(words: pd.Series, name: str, options: Options) -> None:
    seen: dict[str, str] = {}
    for level in words.dropna().unique():
        if (twin := seen.setdefault(unicodedata.normalize("NFKC", level).casefold(), level)) != level:
            raise options.error(
                f"column {name!r} holds both {twin!r} and {level!r}, which differ only in case or width. "
                f"Spell them alike, or give {option('text', [name])} to keep them apart."
            )
