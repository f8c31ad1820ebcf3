"""Columns that come with their types, from Parquet or an example, under the options of `read_table`."""

from functools import partial

import numpy as np
import pandas as pd

from islay.data.date_text import looks_like_date
from islay.io.column_types.conversion import ParsedColumn, ParsedPiece, as_text, has_long_numbers
from islay.io.column_types.missing import missing_codes
from islay.io.csv.parsing import TextColumn
from islay.io.grid import SPACES, cell_text
from islay.io.options import ReadOptions


def parse_stored(table: pd.DataFrame, options: ReadOptions, first_row: int = 0) -> ParsedPiece:
    columns: dict[str, ParsedColumn] = {
        str(name): _column(str(name), values, options) for name, values in table.items()
    }
    return ParsedPiece(len(table), columns, lambda row: f"row {first_row + row + 1}", options.decimal_mark or ".")


def as_text_column(values: pd.Series, decimal: str = ".") -> TextColumn:
    """Spell a column as a CSV file would hold it."""
    hashable = values.map(partial(cell_text, decimal=decimal)) if values.dtype == object else values
    codes, distinct = pd.factorize(hashable, use_na_sentinel=False)
    return TextColumn([cell_text(value, decimal).strip(SPACES) for value in distinct.astype(object)], codes)


def _column(name: str, values: pd.Series, options: ReadOptions) -> pd.Series | TextColumn:
    if name in options.copied:
        return values
    values = _without_missing_codes(name, values, options)
    if name in options.text:
        # Stored text stays as it is, so that a prediction finds the levels that the fit saw.
        labels = values.cat.categories if isinstance(values.dtype, pd.CategoricalDtype) else values
        if pd.api.types.infer_dtype(labels) == "string":
            return values
        return as_text(values)
    if name in options.numeric and values.dtype.kind not in "iufb":
        return as_text_column(values, options.decimal_mark or ".")
    if options.dayfirst is not None and not options.keeps_as_text(name) and _starts_with_date(values):
        return as_text_column(values)
    if values.dtype.kind in "iu" and values.hasnans and not has_long_numbers(values):
        return values.astype(float)
    return values


def _without_missing_codes(name: str, values: pd.Series, options: ReadOptions) -> pd.Series:
    """Mask the codes that the caller gave. A file that stores types has no need of the usual spellings."""
    if options.na is None and name not in options.na_by_column:
        return values
    codes = missing_codes(name, options)
    if isinstance(values.dtype, pd.CategoricalDtype):
        levels = values.cat.categories
        return values.cat.remove_categories(levels[codes.find(list(map(cell_text, levels)), among_numbers=False)])
    if values.dtype.kind in "iuf":
        # A code such as -99.9 is rounded as the column's own numbers were.
        found = np.array(codes.values(options.decimal_mark or "."), values.dtype if values.dtype.kind == "f" else float)
        is_code = np.isin(values.to_numpy(found.dtype, na_value=np.nan), found)
        return (values.convert_dtypes() if values.dtype.kind in "iu" and is_code.any() else values).mask(is_code)
    if pd.api.types.infer_dtype(values) != "string":
        return values
    cells = as_text_column(values)
    return values.mask(codes.find(cells.spellings, among_numbers=False)[cells.codes])


def _starts_with_date(values: pd.Series) -> bool:
    first = values.dropna()[:1] if values.dtype.kind == "O" else ()
    return any(isinstance(value, str) and looks_like_date(value) for value in first)
