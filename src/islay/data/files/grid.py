"""A file's cells as untyped text in DuckDB: the form in which CSV and Excel meet."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import datetime
from typing import TYPE_CHECKING, Any
from unicodedata import normalize

import numpy as np
import pandas as pd

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

HEAD_ROWS = 200  # The header is sought among this many rows.
SPACES = " \t\n\u00a0\u202f\u200b\ufeff"


@dataclass(frozen=True)
class Grid:
    """A table with text columns c0, c1, …, in which a field that a short line lacks is NULL."""

    database: DuckDBPyConnection
    width: int
    line: Callable[[int], int]  # From a rowid to the number that an editor or spreadsheet shows.
    separator: str | None = None
    table: str = "cells"
    rows: str = "true"  # The SQL condition on the rows that count.

    @property
    def keys(self) -> list[str]:
        return [f"c{index}" for index in range(self.width)]

    def place(self, row: int) -> str:
        return f"{'line' if self.separator else 'row'} {self.line(row)}"

    def _query(self, what: str, condition: str = "true") -> str:
        return f"SELECT {what} FROM {self.table} WHERE ({self.rows}) AND ({condition})"

    def head(self, condition: str = "true", most: int = HEAD_ROWS) -> list[tuple[Any, ...]]:
        """The first rows that meet an SQL condition, each led by its rowid."""
        return self.database.sql(
            f"{self._query(', '.join(['rowid', *self.keys]), condition)} ORDER BY rowid LIMIT {most}"
        ).fetchall()

    def has(self, condition: str) -> bool:
        return bool(self.database.sql(f"{self._query('1', condition)} LIMIT 1").fetchall())

    def value(self, aggregate: str, condition: str = "true") -> Any:
        return self.database.sql(self._query(aggregate, condition)).fetchall()[0][0]

    def count(self, condition: str = "true") -> int:
        return self.value("count(*)", condition)

    def column(self, expression: str) -> pd.Series:
        # DuckDB runs IN as a join, which on several threads shuffles the rows.
        return self.database.sql(f"{self._query(f'{expression} AS cell')} ORDER BY rowid").df()["cell"]

    def arrays(self, expressions: dict[str, str]) -> dict[str, np.ndarray]:
        """Several columns that are never NULL. NumPy puts the rows in order, in less time and memory than SQL."""
        selected = ", ".join(f"{expression} AS {name}" for name, expression in expressions.items())
        found: dict[str, Any] = self.database.sql(self._query(f"rowid AS id, {selected}")).fetchnumpy()
        rows = found.pop("id")
        order = slice(None) if (rows[1:] > rows[:-1]).all() else np.argsort(rows, kind="stable")
        return {name: found.pop(name)[order] for name in expressions}

    def single(self, expression: str) -> Grid:
        """Store one computed column as c0 of a grid of its own, in place of the last such grid."""
        query = self._query(f"rowid AS rowid, {expression} AS c0")
        self.database.execute(f"CREATE OR REPLACE TABLE single AS {query}")
        return replace(self, width=1, table="single", rows="true")

    def without(self, condition: str) -> Grid:
        """Leave out rows, testing the condition once and not in every later query."""
        self.database.execute(f"CREATE TABLE left_out AS {self._query('rowid AS id', condition)}")
        return replace(self, rows="NOT EXISTS (FROM left_out WHERE id = cells.rowid)")


def connect() -> DuckDBPyConnection:
    """A database in memory that downloads nothing, prints nothing and writes no files."""
    import duckdb

    database = duckdb.connect(
        config={
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "temp_directory": "",
        }
    )
    return database.execute("SET enable_progress_bar = false")


def literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def trimmed(key: str) -> str:
    """SQL for a cell without the spaces around it; `trim` is slow, so visible ASCII ends bypass it."""
    is_bare = f"{key} BETWEEN '!' AND '~' AND right({key}, 1) BETWEEN '!' AND '~'"
    return f"(CASE WHEN {is_bare} THEN {key} ELSE trim({key}, {literal(SPACES)}) END)"


def grid_of_values(database: DuckDBPyConnection, values: pd.DataFrame, decimal: str, first_row: int) -> Grid:
    """Write typed values as a CSV file would hold them."""
    cells = pd.DataFrame(
        {f"c{index}": [cell_text(value, decimal) for value in values[key]] for index, key in enumerate(values)}
    )
    database.from_df(cells).create("cells")
    return Grid(database, values.shape[1], lambda row: first_row + row)


def cell_text(value: object, decimal: str = ".") -> str:
    """A value as a spreadsheet shows it, with every digit kept."""
    if pd.isna(value) is True:
        return ""
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, float):
        return str(value).removesuffix(".0").replace(".", decimal)
    return str(value).removesuffix(" 00:00:00") if isinstance(value, datetime) else normalize("NFC", str(value))
