"""Fields that begin with a zero or a space, of which the parsed numbers keep no trace."""

from typing import NamedTuple

import numpy as np

from islay.io.csv.masks import CACHED_BYTES
from islay.io.grid import CellGrid

_SPACE, _QUOTE, _ZERO, _LINE_END = b' "0\n'


class Padding(NamedTuple):
    has_spaces: bool  # whether any field may begin with a space
    zero_padded: set[int]  # the columns in which a field, or a word in it, begins with a 0 and another digit


def find_padding(grid: CellGrid) -> Padding:
    """Search the selected rows. Every row ends in a line end, so the last byte serves as the one before the first."""
    if not len(grid.rows):
        return Padding(False, set())
    content, separator = np.frombuffer(grid.content, np.uint8), ord(grid.delimiter)
    start, stop = grid.bounds.starts[[grid.rows[0], grid.rows[-1] + 1]].tolist()
    has_spaces = False
    zeros = [np.empty(0, int)]
    for first in range(start, stop - 1, CACHED_BYTES):
        last = min(first + CACHED_BYTES, stop - 1)
        data, after = content[first:last], content[first + 1 : last + 1]
        before = content[first - 1 : last - 1] if first else np.r_[content[-1], content[: last - 1]]
        follows_separator = before == separator
        if not has_spaces and grid.content.find(_SPACE, first, last) >= 0:
            has_spaces = bool(((data == _SPACE) & (follows_separator | (before == _LINE_END))).any())
        is_padded = (data == _ZERO) & (after - _ZERO < 10) & (follows_separator | (before <= _QUOTE))  # bytes wrap
        zeros.append(first + np.flatnonzero(is_padded))
    if not len(offsets := np.concatenate(zeros)):
        return Padding(has_spaces, set())
    rows, columns = grid.bounds.locate(offsets)
    return Padding(has_spaces, set(np.flatnonzero(np.bincount(columns[np.isin(rows, grid.rows)])).tolist()))
