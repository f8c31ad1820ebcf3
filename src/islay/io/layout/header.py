"""Find the header row of a grid, and the data rows below it.

A file may have titles above its header, blank rows among its data, notes below them, and an unnamed first column of row
names. The header is the row with the most names that the caller expects, or else the first that is about as wide as the
data. Where the choice is in doubt there is a warning or an error, which names the option that settles it.
"""

from statistics import median_high

import numpy as np

from islay.errors import counted, listing
from islay.io.column_types.numbers import is_number_like
from islay.io.csv.parsing import read_texts
from islay.io.grid import HEAD_ROWS, CellGrid
from islay.io.layout.footnotes import count_footnotes
from islay.io.layout.headerless import are_names, are_values
from islay.io.options import BLANK, ReadOptions, option

_NAMES_OPTION = "--names a,b,c (names=['a', 'b', 'c'])"


def find_columns(grid: CellGrid, options: ReadOptions) -> tuple[CellGrid, dict[int, str]]:
    """Narrow the grid to its data rows, and map the position of each wanted column to its name."""
    filled = grid.filled_rows()
    if not len(filled):
        raise options.error("the file is empty.")
    first_rows = {row: grid.fields(row) for row in filled[:HEAD_ROWS].tolist()}
    header, names = (
        _find_header(grid, first_rows, options)
        if options.names is None
        else _apply_given_names(grid, first_rows, options)
    )
    grid = grid.only(_data_rows(grid, filled[filled > header], header, names, options))
    if not len(grid.rows):
        if options.may_be_empty or options.empty_rows != "none":
            return grid, options.choose({key: name for key, name in enumerate(names) if name})
        raise options.error(f"there are no rows below the header on {grid.location(header)}.")
    names = _check_field_counts(grid, header, names, options)
    if len(names) == 1 and grid.rows[-1] - header > len(grid.rows):
        options.warn("the blank lines in its one column were left out. Write NA where a value is missing.")

    unnamed = read_texts(grid, [key for key, name in enumerate(names) if not name])
    in_use = [(key, name) for key, name in enumerate(names) if name or any(unnamed[key].spellings)]
    if in_use[0][1] in ("", "Unnamed: 0") and in_use[0][1] not in options.named:
        del in_use[0]  # Row names, from R or pandas.
    for key, name in in_use:
        if not name and options.others:
            raise options.error(
                f"column {key + 1} has values but no name on {grid.location(header)}. "
                f"Name it, or give {option('skip', grid.line(header))} if the header is further down."
            )
    return grid, options.choose(dict(in_use))


def _data_rows(grid: CellGrid, filled: np.ndarray, header: int, names: list[str], options: ReadOptions) -> np.ndarray:
    """Return the `filled` rows without the footnotes, and with those empty rows that count."""
    end = len(grid.rows)
    is_one_column = len(names) == 1
    n_notes = count_footnotes(grid, filled, names) if options.ends_file else 0
    if n_notes:
        filled, end = filled[:-n_notes], filled[-n_notes]
        first_words = grid.text(end).strip(f'" {grid.delimiter}')[:40]
        options.warn(f"the notes below the table, from {grid.location(end)} ({first_words!r}), were left out.")
    rows = filled
    if is_one_column and not grid.is_sheet:
        # pandas writes a missing value as "" where it would otherwise leave an empty line.
        is_quoted = (grid.byte(grid.bounds.starts[:-1]) == ord('"')) & (grid.bounds.widths == 1)
        rows = np.union1d(rows, np.flatnonzero(is_quoted[header + 1 : end]) + header + 1)
    if options.empty_rows == "none":
        return rows
    is_empty = grid.bounds.widths[:end] >= len(names)
    is_empty[: header + 1] = is_empty[rows] = False
    empty = np.flatnonzero(is_empty)
    is_last = empty > (rows[-1] if len(rows) else header)
    if is_one_column:  # where a blank line may as well be a margin
        empty = empty[(empty > (rows[0] if len(rows) else end)) & ~(is_last & options.ends_file)]
    elif n_notes or options.empty_rows == "within":
        if is_last.any() and not n_notes:
            options.warn(f"the empty rows at the end, from {grid.location(empty[is_last][0])}, get no prediction.")
        empty = empty[~is_last]
    return np.union1d(rows, empty) if len(empty) else rows


def _apply_given_names(grid: CellGrid, rows: dict[int, list[str]], options: ReadOptions) -> tuple[int, list[str]]:
    """Place the names that the caller gave just above the first row, unless that row repeats them."""
    names = list(options.names or ())
    first, cells = next(iter(rows.items()))
    if grid.is_sheet:  # a table need not start in the first column
        names = [""] * min(next(index for index, cell in enumerate(row) if cell) for row in rows.values()) + names
    if cells[: len(names)] == names:
        return first, names
    if len(cells) < len(names) or any(cells[len(names) :]):
        raise options.error(
            f"{grid.location(first)} has {counted(len(cells), 'field')} ({listing(cells, 4)}), but --names (names=) "
            f"gives {len(options.names or ())}. Name every column, or give {option('skip', grid.line(first))} for a "
            "title."
        )
    if options.skip is None and are_names(cells, list(rows.values())[1:]):
        raise options.error(
            f"{grid.location(first)} seems to be a header ({listing(cells, 4)}). "
            f"Give {option('skip', grid.line(first))} to put the given names in its place, "
            f"or {option('skip', grid.line(first) - 1)} if it is data."
        )
    return (first - 1 if len(names) == 1 or grid.is_sheet else -1), names


def _find_header(grid: CellGrid, rows: dict[int, list[str]], options: ReadOptions) -> tuple[int, list[str]]:
    """Return the row with most of the expected names, or failing that the first that is too wide to be a title."""
    if options.skip is not None:
        return next(iter(rows.items()))
    n_used = {row: len(cells) - cells.count("") for row, cells in rows.items()}
    indent = {row: next(index for index, cell in enumerate(cells) if cell) for row, cells in rows.items()}
    margin = min(indent.values())
    # Titles and notes may outnumber the rows of a short table, but they seldom have a field that is a number.
    typical = [row for row, cells in rows.items() if any(map(is_number_like, cells))]
    if len(typical) < 2:
        typical = [row for row in rows if n_used[row] > 1]
    width = median_high(n_used[row] for row in (typical if len(typical) > 1 else rows))
    # A row that leaves only its first cell empty may be a header over row names.
    wide = {row: n_used[row] + (indent[row] == margin + 1) > width / 2 for row in rows}
    named = options.named
    header = max(rows, key=lambda row: (len(named.intersection(rows[row])), wide[row]))
    names = rows[header]
    is_expected = not named.isdisjoint(names)
    if not is_expected and are_values(names, [cells for row, cells in rows.items() if row > header]):
        raise options.error(
            f"{grid.location(header)} holds values ({listing(names, 4)}) where the column names should be. If there is "
            f"no header, give {_NAMES_OPTION}; if these are the names, give {option('skip', grid.line(header) - 1)}."
        )
    above = [row for row in rows if row < header]
    if any(wide[row] for row in above) or (above and not is_expected and grid.line(header) - grid.line(above[-1]) == 1):
        options.warn(
            f"{grid.location(header)} was taken as the header, and all above it left out. "
            f"Confirm that with {option('skip', grid.line(header) - 1)}, or give another number."
        )
    return header, names


def _check_field_counts(grid: CellGrid, header: int, names: list[str], options: ReadOptions) -> list[str]:
    """Refuse a ragged line. Return the names, with an empty one added for R's unnamed column of row names."""
    widths = grid.bounds.widths[grid.rows]
    may_be_short = options.names is None and all(names) and (len(names) > 1 or grid.separator == " ")
    if may_be_short and (widths > len(names)).all() and _first_too_long(grid, len(names)):
        names = ["", *names] if _has_row_names(grid, options) else names
    last_named = max(index for index, name in enumerate(names) if name)
    if ragged := [*grid.rows[widths <= last_named][:1], *_first_too_long(grid, len(names))]:
        fields = grid.fields(min(ragged))
        source = "--names (names=)" if options.names else f"the header on {grid.location(header)}"
        raise options.error(
            f"{grid.location(min(ragged))} has {counted(len(fields), 'field')} ({listing(fields, 4)}), but {source} "
            f"has {len(names)}. Mend or remove that line, quoting any value that holds {grid.separator!r}; or give "
            f"{option('sep', ';')}, {option('sep', BLANK)} or {option('skip', grid.line(max(header, 0)))} if the "
            "separator or the header is another."
        )
    return names


def _has_row_names(grid: CellGrid, options: ReadOptions) -> bool:
    """Whether the first fields can be row names. Bare numbers in no order are values, under a header that is short."""
    [first] = read_texts(grid, [0]).values()
    labels = first.spellings
    if len(labels) < len(grid.rows):
        return False
    if grid.separator == " " or grid.text(grid.rows[0]).startswith('"'):  # as R writes them
        return True
    if all(map(str.isdecimal, labels)):
        return labels == sorted(labels, key=lambda label: (len(label), label))
    if all(map(is_number_like, labels)):
        return False
    options.warn("every row has one field more than the header, so the first was taken as a row name.")
    return True


def _first_too_long(grid: CellGrid, width: int) -> list[int]:
    """Return a list of the first row that has a value beyond `width` fields, or an empty list."""
    rows = grid.rows[grid.bounds.widths[grid.rows] > width]
    ends_in_separator = grid.byte(grid.bounds.starts[rows + 1] - 2) == ord(grid.delimiter)
    doubtful = rows[(grid.bounds.widths[rows] > width + 1) | ~ends_in_separator]
    return next(([row] for row in doubtful if any(grid.fields(row)[width:])), [])
