"""Parse a grid's columns with pandas, a block of rows to a thread, either as plain numbers or as text."""

import io
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from islay.io.column_types.numbers import MAX_EXACT_INTEGER
from islay.io.csv.padding import find_padding
from islay.io.grid import CellGrid
from islay.runtime.job import slices, start_job

_BLOCK_BYTES = 4 << 20
_MIN_BLOCK_ROWS = 4000  # each column of each block has a fixed cost
# Before 3.1, pandas misreads the last bit of many numbers with 17 digits, unless it is given this option.
_PANDAS_RELEASE = tuple(map(int, pd.__version__.split(".")[:2]))
_EXACT_FLOATS = {"float_precision": "round_trip"} if _PANDAS_RELEASE < (3, 1) else {}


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
    dtypes = dict.fromkeys(map(str, texts), object) or None  # with a dict, pandas makes a Series of every column
    settings = {"dtype": dtypes, "na_values": missing, "decimal": decimal, **_EXACT_FLOATS}

    def read(rows: slice) -> dict[int, np.ndarray]:
        block = grid.only(grid.rows[rows])
        padding = find_padding(block)
        columns = _parse_block(block, [*texts, *numbers], padding.has_spaces, settings)
        return {
            key: values
            for key, values in columns.items()
            if key not in numbers or _is_plain(values, key in padding.zero_padded)
        }

    def join(key: int) -> np.ndarray:
        return np.concatenate([part.pop(key) for part in parts])

    block_rows = max(_MIN_BLOCK_ROWS, _BLOCK_BYTES * len(grid.rows) // len(grid.content))
    with start_job("Reading", None) as job:
        parts = job.map(read, slices(len(grid.rows), block_rows) or [slice(0)])
        keys = [key for key in numbers if all(key in part for part in parts)]
        joined = job.map(join, keys) if len(parts) > 1 else map(parts[0].pop, keys)
    plain = {key: values for key, values in zip(keys, joined, strict=True) if not _is_empty(values)}
    cells = {key: _factorize(grid, join(key)) for key in texts}
    parts.clear()
    return plain, cells | read_texts(grid, [key for key in numbers if key not in plain])


def _parse_block(block: CellGrid, keys: list[int], has_spaces: bool, settings: dict[str, Any]) -> dict[int, np.ndarray]:
    """Parse the selected rows under a header of positions, so that a row may end early."""
    rows, starts, content = block.rows, block.bounds.starts, memoryview(block.content)
    header = block.delimiter.join(f'"{key}"' for key in range(max(keys) + 1)).encode() + b"\n"
    # Blank rows lie between the runs.
    firsts, lasts = rows[np.diff(rows, prepend=-2) > 1], rows[np.diff(rows, append=len(starts) + 1) > 1]
    runs = zip(starts[firsts].tolist(), starts[lasts + 1].tolist(), strict=True)
    table = pd.read_csv(
        io.BytesIO(b"".join([header, *(content[start:stop] for start, stop in runs)])),
        sep=block.delimiter,
        usecols=keys,
        index_col=False,
        skipinitialspace=has_spaces and block.delimiter != " ",  # which slows the parser
        skip_blank_lines=False,
        keep_default_na=False,
        low_memory=False,
        **settings,
    )
    return {int(key): np.asarray(column.array) for key, column in table.items()}


def _is_plain(values: np.ndarray, is_zero_padded: bool) -> bool:
    """Whether pandas cannot have misread a column: it converts TRUE, INF and 007, and rounds long integers."""
    return values.dtype.kind in "if" and not _has_huge(values) and (not is_zero_padded or _has_fraction(values))


def _is_empty(values: np.ndarray) -> bool:
    return bool(np.isnan(values[:1]).all() and np.isnan(values).all())


def _has_huge(values: np.ndarray) -> bool:
    return bool(((values >= MAX_EXACT_INTEGER) | (values <= -MAX_EXACT_INTEGER)).any())


def _has_fraction(values: np.ndarray) -> bool:
    return values.dtype.kind == "f" and bool((np.floor(values) < values).any())


def _factorize(grid: CellGrid, values: np.ndarray) -> TextColumn:
    codes, spellings = pd.factorize(values)
    return TextColumn(grid.clean_cells(spellings.tolist()), codes)
