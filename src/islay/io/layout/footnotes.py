"""Notes below a table, such as its source. A row that could be data, even with faults, is never taken for one."""

import re
from functools import cached_property
from itertools import takewhile, zip_longest

import numpy as np

from islay.data.date_text import looks_like_date
from islay.io.column_types.missing import USUAL_SPELLINGS
from islay.io.column_types.numbers import is_number_like
from islay.io.grid import HEAD_ROWS, CellGrid

_MAX_NOTES = 1000
_N_FIRST_ROWS = 10
_MIN_WORDS_OF_PROSE, _MIN_WORDS_OF_SENTENCE = 3, 6

has_note_label = re.compile(
    r"(?i)(?:(?:data )?sources?|(?:foot)?notes?|n\.?b\.?|legend|remarks?|quelle|fuente|fonte|bron) ?[0-9]* ?:"
    r"|©|copyright (?:©|\(c\)|[0-9])"
).match
_has_note_sign = re.compile(
    r"(?i)(?:[*†‡#¹²³]+ ?(?!n/a)|\(\w\) |\[\w\] |[0-9a-z]\) )[^\W\d]|(?:foot)?notes?$|[^\W\d][^:]*: \S"
).match


def count_footnotes(grid: CellGrid, rows: np.ndarray, names: list[str]) -> int:
    """Return how many of the filled `rows` below the header, counted from the end, are notes."""
    if len(rows) < 2:
        return 0
    table = _TableProfile(grid, rows, names)
    n_notes = 0
    for count in range(1, min(len(rows), _MAX_NOTES)):
        cells = grid.fields(rows[-count])
        if table.is_data(cells):
            break
        if table.starts_notes(cells, follows_blank=rows[-count] - rows[-count - 1] > 1):
            n_notes = count
    return n_notes


def _is_value(cell: str) -> bool:
    return bool(is_number_like(cell) or looks_like_date(cell))


def _n_words(text: str) -> int:
    return len(text.split())


class _TableProfile:
    """What a table's first rows show of its data."""

    def __init__(self, grid: CellGrid, rows: np.ndarray, names: list[str]) -> None:
        self._grid, self._rows, self._width = grid, rows, len(names)
        self._min_width = max(index for index, name in enumerate(names) if name) + 1
        first = [cells for cells in map(grid.fields, rows[:_N_FIRST_ROWS]) if self._fits(cells)]
        self._has_note_labels = any(has_note_label(cell) for cells in first[:1] for cell in cells)
        self._value_columns = {
            index for index, cells in enumerate(zip_longest(*first, fillvalue="")) if any(map(_is_value, cells))
        }

    @cached_property
    def _first_block(self) -> list[list[str]]:
        """The first rows, down to a blank line or to the first that is plainly a note."""
        rows = self._rows[: min(HEAD_ROWS, len(self._rows) - 1)]
        rows = rows[rows - rows[0] == np.arange(len(rows))]
        return list(takewhile(self._is_filled_in, map(self._grid.fields, rows)))

    @cached_property
    def _max_words_in_row(self) -> int:
        return max((_n_words(" ".join(cells)) for cells in self._first_block), default=0)

    def _is_filled_in(self, cells: list[str]) -> bool:
        return self._fits(cells) and sum(map(bool, cells)) >= min(2, self._width)

    def _labels(self, column: int) -> list[str]:
        return [cells[column] for cells in self._first_block if len(cells) > column]

    def _max_words(self, column: int) -> int:
        return max(map(_n_words, self._labels(column)), default=0)

    def _fits(self, cells: list[str]) -> bool:
        """Whether a row has the table's number of fields, or one more for row names that the header lacks."""
        return len(cells) >= self._min_width and not any(cells[self._width + 1 :])

    def is_data(self, cells: list[str]) -> bool:
        filled = [cell for cell in cells if cell]
        if not filled or filled[0] in USUAL_SPELLINGS or _is_value(filled[0]):
            return True
        if has_note_label(filled[0]):
            return self._has_note_labels
        if not self._fits(cells):
            # A ragged row of numbers is a fault in the table, and is reported as such.
            return 2 * sum(map(_is_value, filled)) >= len(filled) and _n_words(filled[0]) < _MIN_WORDS_OF_PROSE
        if self._value_columns:
            return any(_is_value(cell) for index, cell in enumerate(cells) if index in self._value_columns)
        # In a table of words, only its length tells a sentence with commas from a row.
        n_words = _n_words(" ".join(cells))
        is_sentence = self._width > 1 and n_words >= _MIN_WORDS_OF_SENTENCE and n_words >= 2 * self._max_words_in_row
        return self._is_filled_in(cells) and not any(cells[self._width :]) and not is_sentence

    def starts_notes(self, cells: list[str], follows_blank: bool) -> bool:
        """Whether a row that holds no data is plainly a note, and not a label whose values are missing."""
        column, text = next(index for index, cell in enumerate(cells) if cell), " ".join(filter(None, cells))
        if has_note_label(text):
            return True
        has_sign, n_words, fits = bool(_has_note_sign(text)), _n_words(text), self._fits(cells)
        is_alone = sum(map(bool, cells)) == 1
        if fits and not is_alone:
            return follows_blank and (has_sign or n_words >= max(_MIN_WORDS_OF_SENTENCE, self._max_words(column)))
        if column in self._value_columns:
            return has_sign or n_words >= (2 if follows_blank else _MIN_WORDS_OF_PROSE)
        if has_sign and not any(map(_has_note_sign, self._labels(column))):
            return True
        if follows_blank:
            as_label = max(_MIN_WORDS_OF_PROSE, self._max_words(column) + 2)
            return n_words >= (min(as_label, _MIN_WORDS_OF_SENTENCE) if fits else 2)
        return n_words >= max(_MIN_WORDS_OF_SENTENCE, 2 * self._max_words(column))
