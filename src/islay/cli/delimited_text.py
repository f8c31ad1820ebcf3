"""A table as the text of a CSV or TSV file.

Arrow spells and joins whole columns, which is several times faster than the `csv` module, a cell at a time.
"""

import re
from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd
import pyarrow as pa  # type: ignore[import-untyped]
import pyarrow.compute as pc  # type: ignore[import-untyped]

from islay.io.grid import cell_text
from islay.runtime.job import slices, start_job

_TEXT = pa.large_string()
_BLOCK_ROWS = 1 << 15
_PLAIN_NUMBER = re.compile(r"[+-][0-9]*\.?[0-9]+([eE][+-]?[0-9]+)?")
_POSITIONAL_RANGE = (1e-4, 1e9)  # in which neither Arrow nor Python writes an exponent


def to_delimited(table: pd.DataFrame, separator: str, with_header: bool) -> str:
    """Write numbers with the fewest digits that read back exactly, and a missing value as an empty cell."""
    header = [_lines([_labels([name], separator) for name in table], separator)] if with_header else []
    columns = [_prepared(column, separator) for _, column in table.items()]

    def block(rows: slice) -> str:
        return _lines([_cells(column[rows]) for column in columns], separator)

    with start_job("Writing", None) as job:
        return "".join(header + job.map(block, slices(len(table), _BLOCK_ROWS)))


def _prepared(column: pd.Series, separator: str) -> np.ndarray | pa.Array:
    """Return floats that include fractions as they are, and any other column as integers or text in Arrow."""
    if column.dtype.kind in "iu" and not column.hasnans:
        return pa.array(column.to_numpy())
    if column.dtype.kind == "f":
        values = column.to_numpy(float, na_value=np.nan)
        if not (np.isnan(values) | (values == values.round())).all():
            return values
    codes, labels = pd.factorize(column)
    return _labels(labels.tolist(), separator).take(pa.array(codes, mask=codes < 0))


def _cells(values: np.ndarray | pa.Array) -> pa.Array:
    if not isinstance(values, np.ndarray):
        return values.cast(_TEXT)
    low, high = _POSITIONAL_RANGE
    # Arrow writes 1 and 1e-7 for Python's 1.0 and 1e-07, which leaves those to Python.
    differs = (np.abs(values) < low) | (np.abs(values) >= high) | (values == values.round())
    cells = pa.array(values, mask=differs | np.isnan(values)).cast(_TEXT)
    return pc.replace_with_mask(cells, differs, pa.array(map(repr, values[differs].tolist()), _TEXT))


def _labels(labels: Iterable[object], separator: str) -> pa.Array:
    needs_quotes = re.compile(f'[{separator}"\r\n]').search
    texts = (_escape_formula(label if isinstance(label, str) else cell_text(label)) for label in labels)
    return pa.array(['"' + text.replace('"', '""') + '"' if needs_quotes(text) else text for text in texts], _TEXT)


def _escape_formula(label: str) -> str:
    """Put an apostrophe before text that starts like a formula, which a spreadsheet would otherwise run."""
    is_formula = len(label) > 1 and label.lstrip().startswith(("=", "+", "-", "@"))
    return "'" + label if is_formula and not _PLAIN_NUMBER.fullmatch(label) else label


def _lines(columns: Sequence[pa.Array], separator: str) -> str:
    lines = pc.binary_join_element_wise(*columns, pa.scalar(separator, _TEXT), null_handling="replace")
    if len(columns) == 1:  # where an empty line would be no row
        lines = pc.if_else(pc.equal(lines, ""), '""', lines)
    whole = pa.LargeListArray.from_arrays([0, len(lines)], lines)
    return str(pc.binary_join(whole, pa.scalar("\n", _TEXT))[0].as_py()) + "\n"
