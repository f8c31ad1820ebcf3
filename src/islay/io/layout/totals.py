"""Find the rows that are totals or subtotals of other rows, so that they are not fitted as data.

A screen of the raw text clears most files. In the others, the rows to test are those with a label such as "Total",
those with no label, and the last row. A label only says which rows to test: the sums decide. A row that looks like a
total but is not plainly a sum is called doubtful, and is an error unless the option `totals` settles it.
"""

import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from islay.errors import counted
from islay.io.column_types.missing import USUAL_SPELLINGS
from islay.io.column_types.numbers import OTHER_MARK, is_number, is_number_like, to_number
from islay.io.csv.masks import find_word
from islay.io.csv.parsing import TextColumn, read_columns
from islay.io.grid import CellGrid
from islay.io.layout.running_sums import MAX_TERM, SumMatch, TotalCandidates, match_sums
from islay.io.options import ReadOptions, option

_TOTAL = r"(?:(?:grand|sub)[- ]?)?totals?"
_is_total_label = re.compile(
    rf"(?i)(?:{_TOTAL}(?: ?\(.*\)|,? (?:all|for|of)\b.*)?|all|sum|sub[- ]?totals?\b.*|.* sub[- ]?total) ?[:*]?"
).fullmatch
_may_be_total_label = re.compile(
    rf"(?i)(?:{_TOTAL}|all|sum)\b.{{0,60}}|.{{0,60}}\b{_TOTAL}:?|overall|summe|gesamt"
).fullmatch
# Searching for a fixed word is many times faster than searching for a pattern.
_WORDS = {
    b"otal": rb"otals?\b",
    b"OTAL": rb"OTALS?\b",
    b"All": rb'All"? *[,;|\t\n]',
    b"Sum": rb'Sum"? *[,;|\t\n]',
}
_N_ROWS_SCREENED, _N_COLUMNS_SCREENED = 50, 30
_SCREENING_TOLERANCE = 0.01
_N_ROWS_PROBED = 2000
_MIN_ROWS_OF_A_LEVEL = 20
_N_ROWS_NAMED = 5
_N_LAST_ROWS = 3
# The numbers that a row must add up before it counts as a total: with no label, and with an ordinary one.
_MIN_TERMS_IF_BLANK, _MIN_TERMS_IF_OTHER = 4, 8
_SUMS_FOR_AN_EXCEPTION = 4  # that a label such as "All" needs, for each of its rows that is no sum


class PieceRows(NamedTuple):
    """A piece's data rows, its decimal mark, and by their positions any columns that are parsed already."""

    grid: CellGrid
    mark: str
    parsed: Mapping[int, np.ndarray | TextColumn]


class _LabelKind(Enum):
    TOTAL = auto()  # such as "Total" or "All"
    POSSIBLE = auto()  # such as "East total" or "Total Recall"
    BLANK = auto()
    OTHER = auto()  # on the last row, which is tested whatever its label


@dataclass(frozen=True)
class _TestedRow:
    piece: int
    position: int
    label: _LabelKind
    column: int = -1
    text: str = ""


def may_have_totals(grid: CellGrid, mark: str, is_whole_file: bool) -> bool:
    """Screen a piece without parsing it, so that ordinary tables pay next to nothing."""
    if not len(grid.rows):
        return False
    start = int(grid.bounds.starts[grid.rows[0]])
    for word, pattern in _WORDS.items():
        found = find_word(grid.content, word, start)
        if found >= 0 and re.compile(pattern).search(grid.content, found):
            return True
    if not grid.options.ends_file or len(grid.rows) < 2:
        return False
    *above, last = (grid.fields(row)[:_N_COLUMNS_SCREENED] for row in grid.rows[-_N_ROWS_SCREENED:])
    has_all_rows = is_whole_file and len(grid.rows) <= _N_ROWS_SCREENED
    for cell, *column in zip(last, *above, strict=False):
        if _may_be_total_label(cell) or (not cell and 3 * column.count("") < len(column)):
            return True
        if 0 < (size := abs(to_number(cell, mark))) < MAX_TERM:
            numbers = np.array([to_number(text, mark) for text in column])
            numbers = np.where(np.abs(numbers) < MAX_TERM, numbers, 0)
            is_sum = abs(abs(numbers.sum()) - size) <= _SCREENING_TOLERANCE * size
            if is_sum if has_all_rows else size > 2 * np.abs(numbers).max():
                return True
    return False


def find_totals(readers: Sequence[Callable[[], PieceRows]], options: ReadOptions) -> list[tuple[int, ...]]:
    """Return the positions of the totals in each piece of a file, and say which they are."""
    rows, candidates = _scan(readers)
    totals, doubtful = _classify_rows(rows, candidates) if rows else ([], [])

    def location(row: _TestedRow) -> str:
        grid = readers[row.piece]().grid
        return grid.location(grid.rows[row.position]) + (f" ({row.text!r})" if row.text else "")

    if doubtful and options.totals != "drop":
        raise options.error(
            f"{location(doubtful[0])} looks like a total or a summary, but is not plainly the sum of other rows. "
            f"Give {option('totals', 'drop')} to leave out such rows, or {option('totals', 'keep')} if they are data."
        )
    found = sorted({*totals, *doubtful}, key=lambda row: (row.piece, row.position))
    if found:
        rest = f" and {counted(len(found) - _N_ROWS_NAMED, 'more row')}" if len(found) > _N_ROWS_NAMED else ""
        options.warn(
            f"{', '.join(map(location, found[:_N_ROWS_NAMED]))}{rest} "
            f"{'was left out as a total' if len(found) == 1 else 'were left out as totals'} of other rows. "
            f"Give {option('totals', 'keep')} to keep every row."
        )
    return [tuple(row.position for row in found if row.piece == piece) for piece in range(len(readers))]


def _scan(readers: Sequence[Callable[[], PieceRows]]) -> tuple[list[_TestedRow], TotalCandidates]:
    """Find the rows to test. Every column is read, so that the result does not depend on a formula."""
    rows: list[_TestedRow] = []
    candidates = TotalCandidates()
    width = 0
    levels: set[tuple[int, str]] = set()
    for piece, read in enumerate(readers):
        grid, mark, parsed = read()
        if not len(grid.rows):
            continue
        width = width or int(grid.bounds.widths[grid.rows].max())
        if not candidates.n_rows and len(grid.rows) > _N_ROWS_PROBED:
            levels = _ordinary_levels(grid.only(grid.rows[:_N_ROWS_PROBED]), width, mark)
        numbers, cells = _read(grid, width, mark, parsed)
        found = _labelled_rows(piece, numbers, cells, levels)
        if grid.options.ends_file:
            found.setdefault(len(grid.rows) - 1, _TestedRow(piece, len(grid.rows) - 1, _LabelKind.OTHER))
        rows += [found[position] for position in sorted(found)]
        candidates.add(numbers, sorted(found))
    return rows, candidates


def _read(
    grid: CellGrid, width: int, mark: str, parsed: Mapping[int, np.ndarray | TextColumn]
) -> tuple[np.ndarray, dict[int, TextColumn]]:
    """Return all columns as numbers, with NaN for anything else, and the spellings of those that are not plain."""
    texts = {key for key, cell in enumerate(grid.fields(grid.rows[0])[:width]) if not is_number[mark](cell)}
    others = set(range(width)) - texts
    cells = {key: column for key in texts if isinstance(column := parsed.get(key), TextColumn)}
    plain = {key: column for key in others if isinstance(column := parsed.get(key), np.ndarray)}
    more_plain, more_cells = read_columns(
        grid, sorted(texts - cells.keys()), dict.fromkeys(sorted(others - plain.keys()), USUAL_SPELLINGS), mark
    )
    plain, cells = plain | more_plain, cells | more_cells
    columns = [plain[key] if key in plain else _numbers(cells[key], mark) for key in range(width)]
    return np.stack(columns, dtype=float).T, cells  # each column is contiguous, since the sums run down them


def _ordinary_levels(first_rows: CellGrid, width: int, mark: str) -> set[tuple[int, str]]:
    """Return the columns and labels that are frequent in the first rows without being totals there."""
    numbers, cells = _read(first_rows, width, mark, {})
    found, candidates = _labelled_rows(0, numbers, cells, set()), TotalCandidates()
    candidates.add(numbers, sorted(found))
    rows = [found[position] for position in sorted(found)]
    counts = Counter((row.column, row.text) for row in rows)
    suspects = {(row.column, row.text) for judged in _classify_rows(rows, candidates) for row in judged}
    return {label for label, count in counts.items() if count >= _MIN_ROWS_OF_A_LEVEL} - suspects


def _numbers(cells: TextColumn, mark: str) -> np.ndarray:
    """Read a column with the decimal mark that suits more of it. A currency's sign does not hide a sum."""
    if not any(map(is_number_like, cells.spellings[:_N_ROWS_PROBED])):
        return np.full(len(cells.codes), np.nan)
    texts = [text.strip("$€£¥ ") for text in cells.spellings]
    mark = max((mark, OTHER_MARK[mark]), key=lambda each: sum(bool(is_number[each](text)) for text in texts))
    return np.array([to_number(text, mark) if is_number[mark](text) else np.nan for text in texts])[cells.codes]


def _labelled_rows(
    piece: int, numbers: np.ndarray, cells: dict[int, TextColumn], levels: set[tuple[int, str]]
) -> dict[int, _TestedRow]:
    """Return the rows that have a total's label in any column, or no label in the table's first column of labels."""
    found: dict[int, _TestedRow] = {}
    filled = [key for key in range(numbers.shape[1]) if key not in cells or any(cells[key].spellings)]
    texts = [key for key in filled if key in cells and np.isnan(numbers[:, key]).mean() > 0.5]
    for key in {*filled[:1], *texts[:1]}:
        is_blank = (
            np.isnan(numbers[:, key])
            if key not in cells
            else (np.array(cells[key].spellings, object) == "")[cells[key].codes]
        )
        if is_blank.mean() <= 0.5 and (-1, "") not in levels:
            found |= {
                position: _TestedRow(piece, position, _LabelKind.BLANK)
                for position in np.flatnonzero(is_blank).tolist()
            }
    for key in sorted(cells, reverse=True):
        spellings, codes = cells[key].spellings, cells[key].codes
        joined = "\n".join(spellings).lower()
        if not any(word in joined for word in ("total", "all", "sum", "gesamt")):
            continue
        labels = {
            code: _LabelKind.TOTAL if _is_total_label(text) else _LabelKind.POSSIBLE
            for code, text in enumerate(spellings)
            if _may_be_total_label(text) and (key, text) not in levels
        }
        for position in np.flatnonzero(np.isin(codes, list(labels))).tolist():
            found[position] = _TestedRow(piece, position, labels[codes[position]], key, spellings[codes[position]])
    return found


def _is_total(row: _TestedRow, match: SumMatch) -> bool:
    """The less that a row's label says, the more its numbers must show."""
    if row.label is _LabelKind.TOTAL:
        return match.n_terms > match.n_columns or match.is_complete
    if row.label is _LabelKind.POSSIBLE:
        return match.is_complete or (match.n_terms > match.n_columns and (match.is_largest or match.is_majority))
    if row.label is _LabelKind.BLANK:
        return match.n_terms >= _MIN_TERMS_IF_BLANK and (match.is_largest or match.is_complete)
    return (
        match.is_of_all_rows
        and match.n_terms >= _MIN_TERMS_IF_OTHER
        and match.is_complete
        and (match.is_largest or match.n_columns > 1)
    )


def _classify_rows(rows: list[_TestedRow], candidates: TotalCandidates) -> tuple[list[_TestedRow], list[_TestedRow]]:
    """Return the totals and the doubtful rows among the tested `rows`.

    Each row is compared with the rows above it and, if it has a label, with those below. A row that is a sum is a total
    if the labels in its column usually mark sums, or if it ends the table and sums all of it. A row that is no sum is
    doubtful if its label or its position strongly suggests a total all the same.
    """

    def passes(index: int, match: SumMatch) -> bool:
        return _is_total(rows[index], match)

    is_labelled = [row.label in (_LabelKind.TOTAL, _LabelKind.POSSIBLE) for row in rows]
    below, above = (match_sums(candidates, passes, is_labelled, reverse) for reverse in (False, True))
    are_sums = [
        passes(index, below[index]) or (is_labelled[index] and passes(index, above[index]))
        for index in range(len(rows))
    ]
    # The rows labelled in one column are judged together, since a level such as "All" may be a sum by chance.
    n_sums, n_others = Counter[int](), Counter[int]()
    for row, is_sum, *matches in zip(rows, are_sums, below, above, strict=True):
        if is_sum:
            n_sums[row.column] += max(match.n_terms for match in matches) > 1
        elif not matches[0].is_zero:
            n_others[row.column] += 1 if "total" in row.text.lower() else _SUMS_FOR_AN_EXCEPTION
    n_with_text = Counter((row.column, row.text) for row in rows)
    totals, doubtful = [], []
    for index, (row, match) in enumerate(zip(rows, below, strict=True)):
        label_marks_totals = 0 < n_sums[row.column] >= n_others[row.column]
        is_at_end = candidates.n_rows_below(index) < _N_LAST_ROWS
        is_unique = n_with_text[row.column, row.text] == 1
        if are_sums[index]:
            if label_marks_totals or (is_at_end and match.is_of_all_rows):
                totals.append(row)
            if is_at_end and match.is_of_all_rows and row.label is _LabelKind.TOTAL:
                # What follows the grand total is most likely a mean or a percentage.
                n_below = candidates.n_rows_below(index)
                doubtful += [
                    _TestedRow(row.piece, row.position + 1 + step, _LabelKind.OTHER) for step in range(n_below)
                ]
        elif is_labelled[index] and label_marks_totals and match.is_zero:
            totals.append(row)
        elif row.label is _LabelKind.TOTAL:
            is_last = not candidates.n_rows_below(index)
            if candidates.has_numbers and (label_marks_totals or "sub" in row.text.lower() or (is_last and is_unique)):
                doubtful.append(row)
        elif row.label is _LabelKind.POSSIBLE:
            is_subtotal = label_marks_totals and n_sums[row.column] > 1 and row.text.lower().endswith("total")
            if is_subtotal or (is_at_end and is_unique and "total" in row.text.lower() and match.exceeds_all):
                doubtful.append(row)
        elif is_at_end and match.is_of_all_rows and match.n_terms >= _MIN_TERMS_IF_OTHER and match.is_largest:
            doubtful.append(row)
    settled = {(row.piece, row.position) for row in totals}
    unsettled = {(row.piece, row.position): row for row in doubtful}
    return totals, [row for key, row in unsettled.items() if key not in settled]
