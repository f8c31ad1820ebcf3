"""One piece of a source: a whole file, some lines of a text file, or some row groups of a Parquet file."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from islay.io import content
from islay.io.column_types.conversion import ParsedPiece, parse_columns, typed_table, usual_decimal_mark
from islay.io.column_types.inference import ColumnType
from islay.io.column_types.stored import parse_stored
from islay.io.csv.delimited import delimited_grid
from islay.io.excel.sheets import excel_grid
from islay.io.grid import CellGrid
from islay.io.layout.header import find_columns
from islay.io.layout.totals import may_have_totals
from islay.io.options import ReadOptions
from islay.io.parquet import read_parquet, row_groups

_BYTES_PER_VALUE = 16.0


@dataclass(frozen=True)
class Piece(ABC):
    """A part of a file that is small enough to read by itself."""

    path: Path
    options: ReadOptions
    folder_values: dict[str, Any] = field(
        default_factory=dict, kw_only=True
    )  # the columns that its folders' names give

    def parse(self, types_only: bool = False) -> ParsedPiece:
        """Read the columns without deciding their types. With `types_only`, Parquet may give only its first rows."""
        by_column = {name: codes for name, codes in self.options.na_by_column.items() if name not in self.folder_values}
        parsed = self.with_options(na_by_column=by_column)._parse(types_only)
        added = {name: value for name, value in self.folder_values.items() if name not in parsed.columns}
        columns = {name: pd.Series(value.repeat(parsed.n_rows)) for name, value in added.items()}
        return replace(parsed, columns=parsed.columns | columns)

    def read(self, types: Mapping[str, ColumnType]) -> pd.DataFrame:
        return typed_table(self.parse(), types, self.options)

    def with_options(self, **changes: Any) -> Self:
        return replace(self, options=replace(self.options, **changes))

    def location(self, row: int) -> str:
        """Name a row for a message. The piece is parsed again, so that its text need not be kept."""
        return self.with_options(is_quiet=True).parse().location(row)

    @abstractmethod
    def _parse(self, types_only: bool) -> ParsedPiece: ...


@dataclass(frozen=True)
class ParquetPiece(Piece):
    """Some row `groups` of a Parquet file, or None for all. `first_row` is the number of rows before them."""

    groups: range | None = None
    first_row: int = 0

    def _parse(self, types_only: bool) -> ParsedPiece:
        options = self.options
        if options.names is not None:
            raise options.error("a Parquet file names its columns itself. Leave out --names (names=).")
        if self.groups is None:
            sizes, n_columns = row_groups(self.path, options)
            n_wanted = n_columns if options.others else len(options.columns)
            content.require_memory_to_read(_BYTES_PER_VALUE * sum(sizes) * n_wanted, options)
        # Text that is to be read as numbers or dates has to be seen in full.
        types_only = types_only and not options.numeric and options.dayfirst is None
        return parse_stored(read_parquet(self.path, options, self.groups, types_only), options, self.first_row)


@dataclass(frozen=True)
class TextPiece(Piece):
    """A CSV or Excel file, or the bytes `span` of a CSV file.

    A span is read after the file's first `head` bytes, so that every piece finds the same header and marks.
    `n_skipped_lines` is how many lines stand between those and the span. `totals` are the rows to leave out.
    `piped_content` is the content of a pipe.
    """

    span: tuple[int, int] | None = None
    head: int = 0
    n_skipped_lines: int = 0
    totals: tuple[int, ...] = ()
    piped_content: bytes | None = None

    def grid(self) -> tuple[CellGrid, dict[int, str], str]:
        """Return the data rows, the name of each wanted column by its position, and the decimal mark."""
        options = self.options
        head = b""
        if self.span is None:
            data = self.piped_content or content.read_content(self.path, options)
        else:
            with content.opened(self.path, options) as stream:
                head = stream.read(self.head)
                stream.seek(self.span[0])
                data = head + stream.read(self.span[1] - self.span[0])
            options = replace(options, skipped_span=(len(head.splitlines()), self.n_skipped_lines))
        is_excel = self.span is None and content.is_excel(self.path, data)
        grid, names = find_columns((excel_grid if is_excel else delimited_grid)(data, options), options)
        mark = options.decimal_mark or usual_decimal_mark(grid)
        if head:  # whose rows belong to the first piece
            grid = grid.after_lines(options.skipped_span[0] - (options.skip or 0))
        return grid.only(np.delete(grid.rows, self.totals)) if self.totals else grid, names, mark

    def _parse(self, types_only: bool) -> ParsedPiece:
        grid, names, mark = self.grid()
        columns = parse_columns(grid, names, mark, self.options)
        has_suspect_rows = self.options.totals != "keep" and may_have_totals(
            grid, mark, is_whole_file=self.span is None
        )
        has_usual_codes = self.options.na is None and not self.options.na_by_column  # as totals are sought with
        return ParsedPiece(
            len(grid.rows),
            {name: columns[key] for key, name in names.items()},
            lambda row: grid.location(grid.rows[row]),
            mark,
            has_suspect_rows,
            grid.is_comma_separated,
            columns if has_usual_codes else {},
            grid,
        )


@dataclass(frozen=True)
class InMemoryPiece(Piece):
    """Columns that are in memory already."""

    parsed: ParsedPiece

    def _parse(self, types_only: bool) -> ParsedPiece:
        return self.parsed


def whole_file_piece(path: Path, options: ReadOptions) -> Piece:
    if content.is_parquet(path, content.first_bytes(path, options)):
        return ParquetPiece(path, options)
    return TextPiece(path, options, piped_content=None if path.is_file() else content.read_content(path, options))
