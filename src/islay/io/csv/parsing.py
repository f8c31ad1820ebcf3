"""Parse a grid's columns with pandas, a block of rows to a thread, either as plain numbers or as text."""

import io
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from islay.io.column_types.numbers import MAX_EXACT_INTEGER
from islay.io.csv.masks import CACHED_BYTES
from islay.io.grid import CellGrid
from islay.runtime.job import slices, start_job

_BLOCK_BYTES = 4 << 20
_MIN_BLOCK_ROWS = 4000  # each column of each block has a fixed cost
Result = TypeVar("Result")


@dataclass(frozen=True)
class TextColumn:
    """A column of text as its distinct spellings, in order of first appearance, and each row's index among them."""

    spellings: list[str]
    codes: np.ndarray


def read_texts(grid: CellGrid, keys: Sequence[int]) -> dict[int, TextColumn]:
    return read_columns(grid, keys, {}, ".")[1]


def read_columns(
    grid: CellGrid, texts: Sequence[int], numbers: Mapping[int, Collection[str]], decimal: str
) -> tuple[dict[int, np.ndarray], dict[int, TextColumn]]:
    """Return the columns of plain numbers and the columns of text, each by its position.

    `texts` are the positions to read as text. `numbers` maps each position to try as numbers to its spellings of a
    missing value. A column that proves not to be plain numbers is read again as text.
    """
    if not texts and not numbers:
        return {}, {}
    missing: Any = {str(key): spellings for key, spellings in numbers.items()}
    if not texts and len(shared := set(map(frozenset, numbers.values()))) == 1:
        missing = list(shared.pop())  # pandas prepares a dict's lists one by one, which slows a wide table
    settings = {"dtype": dict.fromkeys(map(str, texts), object), "na_values": missing, "decimal": decimal}

    def read(block: bytes) -> dict[int, np.ndarray]:
        columns = _parse_block(block, grid.delimiter, [*texts, *numbers], settings)
        for key in _not_plain(block, grid.delimiter, {key: columns[key] for key in numbers}):
            del columns[key]
        return columns

    parts = _map_blocks(grid, max([*texts, *numbers]) + 1, read)
    found = {key: [part.pop(key) for part in parts if key in part] for key in (*texts, *numbers)}
    plain = {key: np.concatenate(found.pop(key)) for key in numbers if len(found[key]) == len(parts)}
    plain = {key: values for key, values in plain.items() if not np.isnan(values).all()}
    cells = {key: _factorize(grid, np.concatenate(found.pop(key))) for key in texts}
    return plain, cells | read_texts(grid, [key for key in numbers if key not in plain])


def _map_blocks(grid: CellGrid, width: int, read: Callable[[bytes], Result]) -> list[Result]:
    """Apply `read` to blocks of the selected rows. Each gets a header of positions, so that a row may end early."""
    starts, content = grid.bounds.starts, memoryview(grid.content)
    header = grid.delimiter.join(f'"{key}"' for key in range(width)).encode() + b"\n"

    def read_rows(block: slice) -> Result:
        rows = grid.rows[block]
        # Blank rows lie between the runs.
        firsts, lasts = rows[np.diff(rows, prepend=-2) > 1], rows[np.diff(rows, append=len(starts) + 1) > 1]
        runs = zip(starts[firsts].tolist(), starts[lasts + 1].tolist(), strict=True)
        return read(b"".join([header, *(content[start:stop] for start, stop in runs)]))

    size = max(_MIN_BLOCK_ROWS, _BLOCK_BYTES * len(grid.rows) // len(grid.content))
    with start_job("Reading", None) as job:
        return job.map(read_rows, slices(len(grid.rows), size) or [slice(0)])


def _parse_block(block: bytes, separator: str, keys: list[int], settings: dict[str, Any]) -> dict[int, np.ndarray]:
    table = pd.read_csv(
        io.BytesIO(block),
        sep=separator,
        usecols=keys,
        index_col=False,
        skipinitialspace=separator != " " and b" " in block,  # which slows the parser
        skip_blank_lines=False,
        keep_default_na=False,
        low_memory=False,
        **settings,
    )
    return {int(key): np.asarray(column.array) for key, column in table.items()}


def _not_plain(block: bytes, separator: str, columns: dict[int, np.ndarray]) -> list[int]:
    """Return the columns that pandas may have misread: it converts TRUE, INF and 007, and rounds long integers.

    Leading zeros leave no trace in the numbers. So if any field of the block may have one, the first two bytes of
    the columns of whole numbers are parsed again.
    """
    not_plain = [key for key, values in columns.items() if values.dtype.kind not in "if" or _has_huge(values)]
    whole = [key for key in columns.keys() - not_plain if not _has_fraction(columns[key])]
    if whole and _may_have_padded_field(block, separator):
        for key, values in _parse_block(block, separator, whole, {"dtype": "S2"}).items():
            first, second = values.view(np.uint8).reshape(-1, 2).T
            if (_is_padded(first, second) | ((first <= ord(" ")) & (first > 0))).any():
                not_plain.append(key)
    return not_plain


def _may_have_padded_field(block: bytes, separator: str) -> bool:
    """Whether a 0 and another digit follow a separator, a quote or a space, other than the space in a date and time."""
    for start in range(0, len(block), CACHED_BYTES):
        data = np.frombuffer(block, np.uint8)[start : start + CACHED_BYTES + 3]
        before = data[1:-2]
        found = np.flatnonzero(_is_padded(data[2:-1], data[3:]) & ((before <= ord('"')) | (before == ord(separator))))
        if not ((before[found] == ord(" ")) & _is_digit(data[found]) & (separator not in " 0123456789")).all():
            return True
    return False


def _has_huge(values: np.ndarray) -> bool:
    return bool(((values >= MAX_EXACT_INTEGER) | (values <= -MAX_EXACT_INTEGER)).any())


def _has_fraction(values: np.ndarray) -> bool:
    return values.dtype.kind == "f" and bool((np.floor(values) < values).any())


def _is_padded(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Whether each pair of bytes is a 0 and then another digit."""
    return (first == ord("0")) & _is_digit(second)


def _is_digit(data: np.ndarray) -> np.ndarray:
    return data - ord("0") < 10  # bytes wrap around


def _factorize(grid: CellGrid, values: np.ndarray) -> TextColumn:
    codes, spellings = pd.factorize(values)
    return TextColumn(grid.clean_cells(spellings.tolist()), codes)
