"""A file, a folder or a pattern as pieces, each small enough to read by itself. Together they are the whole table."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from islay.io import content
from islay.io.column_types.stored import parse_stored
from islay.io.csv.masks import CACHED_BYTES
from islay.io.examples import EXAMPLE_PREFIX, read_example
from islay.io.grid import HEAD_ROWS
from islay.io.options import ReadOptions
from islay.io.parquet import row_groups
from islay.io.sources.folders import data_files, folder_columns
from islay.io.sources.pieces import InMemoryPiece, ParquetPiece, Piece, TextPiece, whole_file_piece
from islay.io.sources.schema import KeepParsed, PieceMapper, SourceSchema
from islay.runtime.job import slices

# The size of a piece.
TEXT_BYTES = 16 << 20
PARQUET_VALUES = 8_000_000
_MIN_LAST_PIECE_FRACTION = 1 / 16
_MIN_HEAD_BYTES = 1 << 14


class TypedPieces:
    """A source's typed tables, which can be gone through once. `piece.read(types)` gives any of them again."""

    def __init__(self, schema: SourceSchema) -> None:
        self.pieces = schema.pieces
        self.types = schema.types
        self._rest = schema.tables()
        self.first = next(self._rest)

    def __len__(self) -> int:
        return len(self.pieces)

    def __iter__(self) -> Iterator[pd.DataFrame]:
        yield self.first
        yield from self._rest


def find_pieces(
    source: str, options: ReadOptions, keep: KeepParsed | None = None, mapper: PieceMapper | None = None
) -> TypedPieces:
    """Cut a source into pieces, and infer their columns' types. `keep` and `mapper` are as for `SourceSchema`."""
    pieces = [example_piece(source, options)] if source.startswith(EXAMPLE_PREFIX) else _split_source(source, options)
    return TypedPieces(SourceSchema(pieces, options, keep, mapper))


def example_piece(source: str, options: ReadOptions) -> Piece:
    return InMemoryPiece(
        Path(source), options, parse_stored(read_example(source.removeprefix(EXAMPLE_PREFIX), options), options)
    )


def _split_source(source: str, options: ReadOptions) -> list[Piece]:
    paths = data_files(source, options)
    pieces = [
        replace(piece, folder_values=folder_values)
        for path, folder_values in zip(paths, folder_columns(source, paths, options), strict=True)
        for piece in _split_file(path.absolute(), replace(options, file=repr(str(path)), may_be_empty=len(paths) > 1))
    ]
    if options.empty_rows == "within":  # only the last piece ends the table
        pieces[:-1] = [piece.with_options(empty_rows="all") for piece in pieces[:-1]]
    return pieces


def _split_file(path: Path, options: ReadOptions) -> list[Piece]:
    start = content.first_bytes(path, options)
    if start and content.is_parquet(path, start):
        return list(_parquet_pieces(path, options)) or [ParquetPiece(path, options)]
    if start and content.is_splittable(start) and path.stat().st_size > TEXT_BYTES:
        return list(_text_pieces(path, options))
    return [whole_file_piece(path, options)]


def _parquet_pieces(path: Path, options: ReadOptions) -> Iterator[Piece]:
    sizes, n_columns = row_groups(path, options)
    first_group = first_row = n_rows = 0
    for end, size in enumerate(sizes, 1):
        n_rows += size
        if (n_rows - first_row) * n_columns >= PARQUET_VALUES or end == len(sizes):
            yield ParquetPiece(path, options, range(first_group, end), first_row)
            first_group, first_row = end, n_rows


def _count(chunk: bytes, byte: bytes) -> int:
    """Do as `chunk.count(byte)`, which is several times slower."""
    return int(np.count_nonzero(np.frombuffer(chunk, np.uint8) == ord(byte))) if byte in chunk else 0


def _text_pieces(path: Path, options: ReadOptions) -> Iterator[Piece]:
    """Cut only where every quote is closed, since a line may end inside one."""
    with content.opened(path, options) as stream:

        def read_records(size: int, lines: int = 0) -> tuple[int, int]:
            """Read on by at least so many bytes and lines. Return where that stops, and the lines that it passed."""
            n_quotes = count = 0
            for part in slices(size, CACHED_BYTES):
                chunk = stream.read(part.stop - part.start) + (stream.readline() if part.stop == size else b"")
                n_quotes, count = n_quotes + _count(chunk, b'"'), count + _count(chunk, b"\n")
            while (n_quotes % 2 or count < lines) and (line := stream.readline()):
                n_quotes, count = n_quotes + line.count(b'"'), count + 1
            return stream.tell(), count

        head, _ = read_records(_MIN_HEAD_BYTES, (options.skip or 0) + 2 * HEAD_ROWS)
        size = path.stat().st_size
        start = lines = 0
        while start < size:
            stop, count = read_records(TEXT_BYTES)
            if size - stop < _MIN_LAST_PIECE_FRACTION * TEXT_BYTES:  # so that footnotes are all in the last piece
                stop = size
            yield TextPiece(path, replace(options, ends_file=stop == size), (start, stop), head if start else 0, lines)
            start, lines = stop, lines + count
