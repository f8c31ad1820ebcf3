"""One sheet of a workbook, as a grid of text."""

from __future__ import annotations

import io
from typing import TYPE_CHECKING

import pandas as pd

from islay.data.files.grid import Grid, grid_of_values
from islay.data.files.options import Options, option
from islay.errors import OptionError, listing

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection


def excel_grid(database: DuckDBPyConnection, content: bytes, options: Options) -> Grid:
    """Read the chosen sheet with no header and no types, which are found as they are for CSV."""
    from python_calamine import CalamineError

    try:
        with pd.ExcelFile(io.BytesIO(content), engine="calamine") as book:
            sheet = _sheet_name(book.sheet_names, options)
            values = pd.read_excel(book, sheet, header=None, dtype=object, na_filter=False)
    except CalamineError as error:
        raise options.error("this is not a whole Excel workbook, or it has a password. Save it again.") from error
    skip = options.skip or 0
    if len(values) <= skip:
        after = f" after {option('skip', skip)}" if skip else ""
        raise options.error(f"sheet {sheet!r} is empty{after}.")
    return grid_of_values(database, values.iloc[skip:], options.decimal_mark or ".", skip + 1)


def _sheet_name(names: list[str], options: Options) -> str:
    if options.sheet is None:
        if len(names) > 1:
            options.warn(
                f"the first of the sheets {listing(names)} was read. Choose one with {option('sheet', names[1])}."
            )
        return names[0]
    # The command line gives a position as text, and a sheet with that very name comes first.
    known = {str(position): name for position, name in enumerate(names)} | {name: name for name in names}
    if isinstance(options.sheet, int) and 0 <= options.sheet < len(names):
        return names[options.sheet]
    if str(options.sheet) not in known:
        raise OptionError(f"{options.file} has no sheet {options.sheet!r}. The sheets are {listing(names, 20)}.")
    return known[str(options.sheet)]
