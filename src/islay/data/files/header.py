"""Find the header row of a grid, and the data rows below it."""

import re
from statistics import median_high
from typing import Any

from islay.data.files.grid import SPACES, Grid, trimmed
from islay.data.files.options import Options, option
from islay.errors import counted, listing


def find_columns(grid: Grid, options: Options) -> tuple[Grid, dict[str, str]]:
    """Narrow the grid to its data rows, and map the key of each wanted column to its name."""
    blank = _all_empty(grid.keys)
    header, names = _header(grid, grid.head(f"NOT ({blank})"), options)
    is_one_column = len(names) == 1
    if is_one_column and grid.separator:
        # pandas writes a missing value as "" where it would otherwise leave an empty line.
        blank += " AND NOT (c0 = '' AND c1 IS NULL)"
    grid = grid.without(f"rowid <= {header} OR ({blank})")
    if not (row_count := grid.count()):
        if options.is_part:
            return grid, options.choose({key: name for key, name in zip(grid.keys, names, strict=False) if name})
        raise options.error(f"there are no rows below the header on {grid.place(header)}.")
    if grid.separator:
        names = _match_fields(grid, header, names, options)
    last_row = grid.value("max(rowid)")
    if is_one_column and grid.line(last_row) - grid.line(header) - options.gap[1] > row_count:
        options.warn("the blank lines in its one column were left out. Write NA where a value is missing.")

    in_use = [(key, name) for key, name in zip(grid.keys, names, strict=False) if name or _holds(grid, key)]
    is_total = f"regexp_full_match({in_use[0][0]}, '(?i) *(grand )?(totals?|sum):? *')"
    if grid.has(f"rowid = {last_row} AND {is_total}") and grid.count(is_total) == 1:
        options.warn(f"{grid.place(last_row)} looks like a total, but was read as data. If it is one, remove it.")
    if in_use[0][1] in ("", "Unnamed: 0") and in_use[0][1] not in options.named:
        del in_use[0]  # Row names, from R or pandas.
    for key, name in in_use:
        if not name and options.others:
            raise options.error(
                f"column {grid.keys.index(key) + 1} has values but no name on {grid.place(header)}. "
                f"Name it, or give {option('skip', grid.line(header))} if the header is further down."
            )
    return grid, options.choose(dict(in_use))


def _header(grid: Grid, head: list[tuple[Any, ...]], options: Options) -> tuple[int, list[str]]:
    """The row with most of the expected names; failing that, the first too wide to be a title."""
    rows = {row: [cell.strip(SPACES) for cell in cells if cell is not None] for row, *cells in head}
    if not rows:
        raise options.error("the file is empty.")
    if options.skip is not None:
        return next(iter(rows.items()))
    used = [[index for index, cell in enumerate(cells) if cell] for cells in rows.values()]
    margin = min(indices[0] for indices in used)
    width = median_high(len(indices) for indices in used)
    # A row that leaves only its first cell empty may be a header over row names.
    wide = {row: len(indices) + (indices[0] == margin + 1) > width / 2 for row, indices in zip(rows, used, strict=True)}
    header = max(rows, key=lambda row: (len(options.named.intersection(rows[row])), wide[row]))
    names = rows[header]
    is_expected = not options.named.isdisjoint(names)
    if not is_expected and _are_values(names):
        raise options.error(
            f"{grid.place(header)} holds numbers ({listing(names, 4)}) where the column names should be. "
            f"Add a header, or give {option('skip', grid.line(header) - 1)} if these are the names."
        )
    above = [row for row in rows if row < header]
    if any(wide[row] for row in above) or (above and not is_expected and grid.line(header) - grid.line(above[-1]) == 1):
        options.warn(
            f"{grid.place(header)} was taken as the header, and all above it left out. "
            f"Confirm that with {option('skip', grid.line(header) - 1)}, or give another number."
        )
    return header, names


def _are_values(cells: list[str]) -> bool:
    """Whole numbers beside words may be names, as years are; fractions may not."""
    has_fraction = any(re.fullmatch(r"-?\d+[.,]\d+", cell) for cell in cells)
    return has_fraction or all(re.fullmatch(r"-?\d+", cell) for cell in cells if cell)


def _match_fields(grid: Grid, header: int, names: list[str], options: Options) -> list[str]:
    """Refuse a ragged line. R's write.table leaves the header one field short, which is made good."""
    extra = grid.keys[len(names) :]
    lacks_first_name = len(names) > 1 and all(names) and not grid.has(f"{extra[0]} IS NULL")
    if lacks_first_name and _holds(grid, extra[0]) and grid.value("count(DISTINCT c0) = count(*)"):
        if not grid.value(f"bool_and(c0 = (rowid - {header})::VARCHAR)"):
            options.warn("every row has one field more than the header, so the first was taken as a row name.")
        names, extra = ["", *names], extra[1:]
    last_named = max(index for index, name in enumerate(names) if name)
    for row, *padded in grid.head(f"c{last_named} IS NULL OR NOT ({_all_empty(extra)})", 1):
        fields = [field for field in padded if field is not None]
        raise options.error(
            f"{grid.place(row)} has {counted(len(fields), 'field')} ({listing(fields, 4)}), but the "
            f"header on {grid.place(header)} has {len(names)}. Mend or remove that line, quoting any value "
            f"that holds {grid.separator!r}; or give {option('sep', ';')} or "
            f"{option('skip', grid.line(header))} if the separator or the header is another."
        )
    return names


def _holds(grid: Grid, key: str) -> bool:
    return grid.has(f"{trimmed(key)} <> ''")


def _all_empty(keys: list[str]) -> str:
    """SQL that joins the cells only where the first is empty, as it seldom is."""
    joined = f"concat({', '.join(keys)})"
    return f"CASE WHEN {trimmed(keys[0])} <> '' THEN false ELSE {trimmed(joined)} = '' END"
