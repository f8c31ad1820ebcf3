"""Decide each column's type once for a whole source, from a summary of every piece.

The summaries are small and do not depend on where the rows are held, so a source gets the same types in memory, out
of core and on a cluster. A value that a summary left out is checked when its piece is converted.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import groupby
from typing import Any

import pandas as pd

from islay.errors import listing, map_reporting_all
from islay.io.column_types.conversion import ParsedPiece, typed_table
from islay.io.column_types.dates import warn_of_serial_dates
from islay.io.column_types.inference import ColumnType
from islay.io.column_types.summaries import ColumnSummaries, PieceSummary, summarise
from islay.io.csv.parsing import TextColumn
from islay.io.layout.totals import PieceRows, find_totals
from islay.io.options import ReadOptions
from islay.io.sources.pieces import Piece, TextPiece

KeepParsed = Callable[[int, float], bool]
PieceMapper = Callable[[Callable[[Any], Any], Sequence[Any]], Iterable[Any]]

_BYTES_PER_STRING = 70


def _summarise_piece(piece: Piece, is_sampled: bool) -> PieceSummary:
    return summarise(piece.parse(types_only=True), piece.options, is_sampled)


def _n_bytes(parsed: ParsedPiece) -> int:
    """Estimate the memory of parsed columns."""
    n_texts = sum(len(values.spellings) for values in parsed.columns.values() if isinstance(values, TextColumn))
    return 8 * parsed.n_rows * len(parsed.columns) + _BYTES_PER_STRING * n_texts


class SourceSchema:
    """A source's pieces that have rows, and the types that they share.

    Parameters
    ----------
    keep : callable, optional
        Is given the bytes of the parsed pieces so far, and the fraction of the source that they are. While it returns
        True, pieces stay in memory and are not parsed a second time.
    mapper : callable, optional
        Maps a function over pieces in their order, as on a cluster. Nothing is kept then.
    """

    def __init__(
        self,
        pieces: Sequence[Piece],
        options: ReadOptions,
        keep: KeepParsed | None = None,
        mapper: PieceMapper | None = None,
    ) -> None:
        self._options = options
        self._keep = keep
        self._mapper = mapper
        self._pieces = list(pieces)
        self._is_single = len(pieces) == 1
        self._kept: dict[int, ParsedPiece] = {}
        self._summaries: dict[int, PieceSummary] = {}
        self._summarise(range(len(pieces)))
        # Each piece has now given its warnings, and must not repeat them when it is parsed again.
        self._pieces = [piece.with_options(is_quiet=True) for piece in pieces]
        self._leave_out_totals()
        self._used = [index for index, summary in self._summaries.items() if summary.n_rows] or [0]
        self.types = self._infer_types(self._common_names())
        for index in self._used:
            self._require_spellings(index)
        if options.empty_rows == "none" and not any(summary.n_rows for summary in self._summaries.values()):
            raise options.error("the table has no rows.")

    @property
    def pieces(self) -> list[Piece]:
        return [self._pieces[index] for index in self._used]

    def tables(self) -> Iterator[pd.DataFrame]:
        """Yield each piece with its types."""
        for index in self._used:
            piece = self._pieces[index]
            parsed = self._kept.pop(index) if index in self._kept else piece.parse()
            table = typed_table(parsed, self.types, piece.options)
            if index == self._used[0]:
                warn_of_serial_dates(table, self._options)
            yield table

    def _summarise(self, indices: Sequence[int]) -> None:
        """Parse and summarise some pieces, and keep the parsed ones in memory for as long as `keep` allows."""
        if not self._is_single and (self._mapper or not self._keep):
            pieces = [self._pieces[index] for index in indices]
            summaries = (self._mapper or map)(partial(_summarise_piece, is_sampled=True), pieces)
            self._summaries |= zip(indices, summaries, strict=True)
            return
        n_bytes = sum(_n_bytes(parsed) for index, parsed in self._kept.items() if index not in indices)
        is_keeping = True
        for index in indices:
            piece = self._pieces[index]
            parsed = piece.parse(types_only=not is_keeping)
            self._summaries[index] = summarise(parsed, piece.options, not self._is_single)
            self._kept.pop(index, None)
            n_bytes += _n_bytes(parsed)
            if self._is_single:
                self._kept[index] = parsed
            elif is_keeping and self._keep and self._keep(n_bytes, len(self._summaries) / len(self._pieces)):
                self._kept[index] = replace(parsed, location=piece.location, grid=None)
            else:
                is_keeping = False

    def _leave_out_totals(self) -> None:
        """Find the totals of each file that may have some, over all its pieces, and summarise those pieces again."""
        for _, group in groupby(range(len(self._pieces)), lambda index: self._pieces[index].path):
            pieces = {index: piece for index in group if isinstance(piece := self._pieces[index], TextPiece)}
            if any(self._summaries[index].may_have_totals for index in pieces):
                options = replace(next(iter(pieces.values())).options, is_quiet=self._options.is_quiet)
                totals = find_totals(
                    [partial(self._rows_to_scan, index, piece) for index, piece in pieces.items()], options
                )
                changed = {index: rows for index, rows in zip(pieces, totals, strict=True) if rows}
                for index, rows in changed.items():
                    self._pieces[index] = replace(pieces[index], totals=rows)
                self._summarise(list(changed))

    def _rows_to_scan(self, index: int, piece: TextPiece) -> PieceRows:
        """Return what the search for totals needs of a piece, without reading or parsing what is still in memory."""
        kept = self._kept.get(index)
        grid = kept.grid if kept and kept.grid else piece.grid()[0]
        return PieceRows(grid, self._summaries[index].decimal_mark, kept.by_position if kept else {})

    def _common_names(self) -> list[str]:
        names = self._summaries[self._used[0]].columns
        for index in self._used[1:]:
            columns, options = self._summaries[index].columns, self._pieces[index].options
            if absent := [name for name in names if name not in columns]:
                raise options.error(f"this file lacks {listing(absent)}, which the first one has.")
            if extra := [name for name in columns if name not in names]:
                raise options.error(
                    f"this file has {listing(extra)}, which the first one lacks. Name the columns to use."
                )
        return list(names)

    def _infer_types(self, names: list[str]) -> dict[str, ColumnType]:
        """Infer every column's type, under one usual decimal mark for the whole source.

        A decimal comma in any piece or column makes 1.200 ambiguous in all of them, unless commas separate the fields.
        """
        summaries = [self._summaries[index] for index in self._used]
        if any(summary.decimal_mark == "," for summary in summaries):
            return self._infer_types_with_mark(names, ",", self._options)
        types = self._infer_types_with_mark(names, ".", self._options)
        has_commas = any(column_type.decimal_mark == "," for column_type in types.values())
        if has_commas and not all(summary.is_comma_separated for summary in summaries):
            return self._infer_types_with_mark(names, ",", replace(self._options, is_quiet=True))
        return types

    def _infer_types_with_mark(self, names: list[str], mark: str, options: ReadOptions) -> dict[str, ColumnType]:
        """Infer the types, after parsing again as text any plain numbers that other pieces have put in doubt."""
        summaries = {index: self._summaries[index] for index in self._used}
        doubtful = [name for name in names if ColumnSummaries(name, summaries, options).needs_spellings(mark)]
        stale = [index for index in self._used if any(summaries[index].columns[name] is None for name in doubtful)]
        for index in stale:
            piece = self._pieces[index]
            self._pieces[index] = piece.with_options(spelled=[*piece.options.spelled, *doubtful])
        self._summarise(stale)
        summaries |= {index: self._summaries[index] for index in stale}

        def decide(name: str) -> ColumnType:
            column = ColumnSummaries(name, summaries, options)
            decided = column.common_type(mark, self._locate, lambda index: self._pieces[index].options)
            return decided if self._is_single else replace(decided, times=None)

        return dict(zip(names, map_reporting_all(decide, names), strict=True))

    def _locate(self, index: int, row: int) -> tuple[str, str]:
        """Return the file and the line of a piece's row, for a message."""
        piece = self._pieces[index]
        return piece.options.file, (self._kept.get(index) or piece).location(row)

    def _require_spellings(self, index: int) -> None:
        """Let a piece take the quick route for plain numbers only where that gives the decided type."""
        summary = self._summaries[index]
        spelled = [name for name, decided in self.types.items() if decided.decimal_mark != summary.decimal_mark]
        self._pieces[index] = self._pieces[index].with_options(spelled=spelled)
        if any(summary.columns[name] is None for name in spelled):
            self._kept.pop(index, None)


def read_piece(piece: Piece) -> pd.DataFrame:
    """Read a source that is one piece."""
    return next(SourceSchema([piece], piece.options).tables())
