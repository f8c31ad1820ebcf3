"""Columns of plainly written numbers, as most are. One query reads many, where the full tests take six a column."""

import re
from collections.abc import Sequence

import numpy as np

from islay.data.files.grid import SPACES, Grid, literal
from islay.runtime.job import slices

_COLUMNS_A_QUERY = 32  # planning takes time with the square of a query's length
_WHOLE = re.compile("-?(0|[1-9][0-9]*)")


def plain_numbers(grid: Grid, keys: list[str], decimal: str, missing: Sequence[str]) -> dict[str, np.ndarray]:
    """Those columns that prove to be such, with NaN where a value is missing."""
    spellings = {"", *(spelling.strip(SPACES) for spelling in missing)}
    fraction = re.compile(f"-?[0-9]*[{decimal}][0-9]+([eE][-+]?[0-9]+)?")
    first_rows = dict(zip(grid.keys, list(zip(*grid.head(most=50), strict=True))[1:], strict=False))
    casts, wholes = {}, set()
    for key in keys:
        cells = {cell for cell in first_rows.get(key, ()) if cell is not None} - spellings
        if any(map(fraction.fullmatch, cells)):
            casts[key] = _as_fraction(key, decimal)
        elif cells and all(map(_WHOLE.fullmatch, cells)):
            casts[key] = f"CASE WHEN try_cast({key} AS BIGINT)::VARCHAR = {key} THEN {key}::DOUBLE END"
            wholes.add(key)
    if not casts or any(re.search(r"\d", spelling) for spelling in spellings):
        return {}
    # Infinity marks a cell that needs the full tests.
    listed = ", ".join(map(literal, spellings))
    otherwise = "CASE WHEN {0} IS NULL OR list_contains([{1}], {0}) THEN 'nan'::DOUBLE ELSE 'inf'::DOUBLE END"
    expressions = [(key, f"coalesce({cast}, {otherwise.format(key, listed)})") for key, cast in casts.items()]
    columns = {}
    for some in slices(len(expressions), _COLUMNS_A_QUERY):
        for key, values in grid.arrays(dict(expressions[some])).items():
            if not (np.abs(values) >= (2**53 if key in wholes else np.inf)).any():
                columns[key] = values.astype(np.int64) if key in wholes and not np.isnan(values).any() else values
    return columns


def _as_fraction(key: str, decimal: str) -> str:
    """SQL for the number, or NULL. DuckDB would also take 1_000, +-1, and words such as nan."""
    is_odd = f"contains({key}, '_') OR contains({key}, 'n') OR contains({key}, 'N') OR contains({key}, '+-')"
    if decimal == ".":
        return f"CASE WHEN NOT ({is_odd}) THEN try_cast({key} AS DOUBLE) END"
    return f"CASE WHEN NOT ({is_odd} OR contains({key}, '.')) THEN try_cast(replace({key}, ',', '.') AS DOUBLE) END"
