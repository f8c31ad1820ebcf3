"""CSV and its kin, from bytes to a grid of text."""

from __future__ import annotations

import io
import re
from collections import Counter
from itertools import islice
from typing import TYPE_CHECKING
from unicodedata import normalize

from islay.data.files.grid import HEAD_ROWS, Grid
from islay.data.files.options import Options, option

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

SEPARATORS = "\t;|,"  # A tie goes to the one that is least likely to be part of a value.
END_MARK = "\u200b"  # On a last line of its own; as a kind of space, it makes a blank row.


def delimited_grid(database: DuckDBPyConnection, content: bytes, options: Options) -> Grid:
    """Split the file into fields, keeping titles and short lines for the header search to judge."""
    import duckdb

    skip = options.skip or 0
    *above, text = _decode(content, options).split("\n", min(skip, len(content)))
    if len(above) < skip or not text or text.isspace():
        raise options.error(f"nothing is left after {option('skip', skip)}." if skip else "the file is empty.")
    text += f"\n{END_MARK}\n"
    head = "".join(line[0] for line in islice(re.finditer(".+\n", text), HEAD_ROWS))
    separator = options.sep or _separator(head)
    # Spare columns catch the extra fields of a ragged line.
    width = max(line.count(separator) for line in head.split("\n")) + 3
    try:
        # DuckDB's own detection is off: it takes a file with a title or one ragged line for a single column.
        database.read_csv(
            io.BytesIO(text.encode()),
            auto_detect=False,
            header=False,
            sep=separator,
            quotechar='"',
            escapechar='"',
            columns={f"c{index}": "VARCHAR" for index in range(width)},
            null_padding=True,
            na_values=["\n"],  # No bare field equals this, so an empty field stays apart from an absent one.
            allow_quoted_nulls=False,
            parallel='"' not in text,  # Padding and quoted line ends do not mix on several threads.
        ).create("cells")
    except duckdb.InvalidInputException as error:
        found = re.search(r"Line: (\d+)", str(error))
        place = f"line {_in_file(int(found[1]) + skip, options)}" if found else "a line"
        raise options.error(
            f"{place} has too many fields or a quote that is not closed. Mend it, "
            f"or give {option('sep', ';')} or {option('skip', 1)} if the separator or a title is the cause."
        ) from error
    grid = Grid(database, width, lambda row: _in_file(_line_number(database, text, skip, row), options), separator)
    # When it pads lines, DuckDB drops without a word all that follows a quote left open.
    last_row = grid.count() - 1
    if not grid.has(f"rowid = {last_row} AND c0 = '{END_MARK}'"):
        raise options.error(f"a quote on or just after {grid.place(max(last_row, 0))} is never closed. Mend it.")
    return grid


def _in_file(line: int, options: Options) -> int:
    return line + options.gap[1] * (line > options.gap[0])


def _decode(content: bytes, options: Options) -> str:
    from bs4 import UnicodeDammit

    given = [options.encoding] if options.encoding else []
    decoded = UnicodeDammit(content, known_definite_encodings=given, user_encodings=["utf-8", "windows-1252"])
    text, used = decoded.unicode_markup, decoded.original_encoding
    if text is None or decoded.contains_replacement_characters or "\0" in text:
        raise options.error(
            "this is not CSV, Excel or Parquet, or its encoding is unusual. "
            f"If it is text, name the encoding, as in {option('encoding', 'utf-16-le')}."
        )
    if options.encoding and used != options.encoding.lower():
        raise options.error(f"the text is not valid {options.encoding!r}. Correct --encoding (encoding=).")
    if not options.encoding and not str(used).startswith("utf"):
        options.warn(
            f"the text is not UTF-8, so {str(used).title()} was assumed. "
            f"If letters look wrong, name the encoding, as in {option('encoding', 'cp1250')}."
        )
    # macOS writes an accent apart from its letter.
    return normalize("NFC", text.replace("\r\n", "\n").replace("\r", "\n"))


def _separator(head: str) -> str:
    """The mark that gives the header and the most lines with it the same number of fields."""
    lines = re.sub(r'(?<![^\t;|,\n]) ?"(?:[^"]|"")*"', "", head).split("\n")

    def agreeing_lines(mark: str) -> int:
        return max(Counter(line.count(mark) for line in lines if mark in line).values(), default=0)

    return max(SEPARATORS, key=agreeing_lines)


def _line_number(database: DuckDBPyConnection, text: str, skip: int, row: int) -> int:
    """Where a row starts, counting the empty lines that DuckDB drops and the line ends inside quotes."""
    joined = f"SELECT concat(*COLUMNS(*)) AS fields FROM cells WHERE rowid < {row}"
    inside_quotes = database.sql(f"SELECT fields FROM ({joined}) WHERE contains(fields, chr(10))").fetchall()
    continued = sum(len(re.findall("\n+", fields)) for (fields,) in inside_quotes)
    return [number for number, line in enumerate(text.split("\n"), skip + 1) if line][row + continued]
