"""A file's rows, located but not yet parsed. A sheet is rewritten as CSV, so that both are read by the same code."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from unicodedata import normalize

import numpy as np
import pandas as pd

from islay.io.csv.bounds import RowBounds, find_bounds
from islay.io.options import ReadOptions

HEAD_ROWS = 200  # The header is sought among this many rows.
SPACES = " \t\n\u00a0\u202f\u200b\ufeff"
_PLACEHOLDER = "\x1f"  # for a separator of several bytes, which pandas cannot take


@dataclass(frozen=True)
class CellGrid:
    """Delimited UTF-8 text, with the position of each of its rows.

    Rows are numbered from 0, blank ones too. A row may span several lines, if a quoted field holds a line end. `rows`
    lists the rows that are selected: at first all, and later only the data. Selecting rows never copies `content`.
    """

    content: bytes
    separator: str
    bounds: RowBounds
    rows: np.ndarray
    options: ReadOptions
    is_sheet: bool

    @classmethod
    def of(cls, text: str, separator: str, options: ReadOptions, is_sheet: bool = False) -> CellGrid:
        content = (text if text.endswith("\n") else text + "\n").replace(separator, _one_byte(separator)).encode()
        bounds = find_bounds(content, _one_byte(separator), options)
        return cls(content, separator, bounds, np.arange(len(bounds.widths)), options, is_sheet)

    @property
    def delimiter(self) -> str:
        """The one-byte separator that `content` has in place of the file's own."""
        return _one_byte(self.separator)

    @property
    def is_comma_separated(self) -> bool:
        """Whether the file's author separated fields by commas, which is not so for a sheet."""
        return self.separator == "," and not self.is_sheet

    def clean_cells(self, cells: list[str]) -> list[str]:
        """Return cells as the file wrote them, but without the spaces around them."""
        if self.delimiter != self.separator:
            cells = [cell.replace(self.delimiter, self.separator) for cell in cells]
        joined = "".join(cells)  # one search is many times faster than stripping each cell
        return [cell.strip(SPACES) for cell in cells] if any(space in joined for space in SPACES) else cells

    def line(self, row: int) -> int:
        """Return the line or row number that an editor or a spreadsheet shows."""
        return self.options.line(row if self.is_sheet else self.content.count(b"\n", 0, self.bounds.starts[row]))

    def location(self, row: int) -> str:
        """Name a row for a message, as in "line 12"."""
        return f"{'row' if self.is_sheet else 'line'} {self.line(row)}"

    def text(self, row: int) -> str:
        return self.content[self.bounds.starts[row] : self.bounds.starts[row + 1] - 1].decode()

    def fields(self, row: int) -> list[str]:
        text = self.text(row)
        mark = re.escape(self.delimiter)
        if '"' not in text:
            return self.clean_cells(text.split(self.delimiter))
        # Not by `csv`, whose limit on a field's length holds for the whole process.
        pairs = re.findall(f'(?:(?!{mark}) )*+(?:"((?:[^"]++|"")*+)")?([^{mark}]*){mark}', text + self.delimiter)
        return self.clean_cells([quoted.replace('""', '"') + bare for quoted, bare in pairs])

    def byte(self, offsets: np.ndarray) -> np.ndarray:
        return np.frombuffer(self.content, np.uint8)[offsets]

    def only(self, rows: np.ndarray) -> CellGrid:
        return replace(self, rows=rows)

    def after_lines(self, n_lines: int) -> CellGrid:
        """Leave out the rows that stand in the first lines."""
        offset = 0
        for _ in range(n_lines):
            offset = self.content.index(b"\n", offset) + 1
        return self.only(self.rows[self.bounds.starts[self.rows] >= offset])

    def filled_rows(self) -> np.ndarray:
        """Return the rows that hold more than spaces, quotes and separators.

        The first two bytes and the last settle it for nearly every row, and only the other rows are split into fields.
        """
        first, last = self.bounds.starts[:-1], self.bounds.starts[1:] - 1
        is_filler = np.isin(np.arange(256), list(f'{SPACES}"{self.delimiter}'.encode()))
        is_blank = is_filler[self.byte(first)]
        rows = np.flatnonzero(is_blank)
        for offsets in (np.minimum(first[rows] + 1, last[rows]), np.maximum(last[rows] - 1, first[rows])):
            is_blank[rows] &= is_filler[self.byte(offsets)]
        for row in np.flatnonzero(is_blank & (first < last)).tolist():
            is_blank[row] = not any(self.fields(row))
        return np.flatnonzero(~is_blank)


def _one_byte(separator: str) -> str:
    return separator if separator.isascii() else _PLACEHOLDER


def normalize_text(text: str) -> str:
    """Use one kind of line end, and compose the accents that macOS writes apart from their letters."""
    return normalize("NFC", io.IncrementalNewlineDecoder(None, translate=True).decode(text, final=True))


def grid_of_values(rows: Iterable[Iterable[object]], options: ReadOptions) -> CellGrid:
    """Write typed values as a CSV file would hold them."""
    text = io.StringIO()
    decimal = options.decimal_mark or "."
    csv.writer(text).writerows([cell_text(value, decimal) for value in row] for row in rows)
    return CellGrid.of(normalize_text(text.getvalue()).replace("\0", "\ufffd"), ",", options, is_sheet=True)


def cell_text(value: object, decimal: str = ".") -> str:
    """Write a value as a spreadsheet shows it, with every digit kept."""
    if isinstance(value, str):
        return normalize("NFC", value)
    if isinstance(value, float) and value == value:
        return str(int(value)) if value.is_integer() and abs(value) < 2**63 else str(value).replace(".", decimal)
    if pd.isna(value) is True:
        return ""
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, timedelta) and value.days > 0:
        hours, rest = str(value - timedelta(value.days)).removeprefix("0 days ").split(":", 1)
        return f"{24 * value.days + int(hours)}:{rest}"
    return str(value).removesuffix(" 00:00:00") if isinstance(value, datetime) else str(value)
