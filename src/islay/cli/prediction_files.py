"""Writing predictions as CSV, JSON or Parquet."""

import json
import shutil
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

import pandas as pd

from islay.cli.delimited_text import to_delimited
from islay.cli.terminal import say
from islay.errors import OptionError, WriteError
from islay.io.atomic import atomic_write
from islay.io.grid import cell_text
from islay.reporting.summary import number
from islay.reporting.text import printable

if TYPE_CHECKING:
    from duckdb import DuckDBPyRelation

# DuckDB is to download nothing and write no files of its own accord.
_SELF_CONTAINED: dict[str, Any] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "temp_directory": "",
}


def is_parquet(path: Path) -> bool:
    return path.suffix.lower() in (".parquet", ".pq")


def is_json(path: Path | None, is_asked_for: bool) -> bool:
    if path is not None and is_asked_for and is_parquet(path):
        raise OptionError(f"--json writes JSON, which cannot be called {str(path)!r}. End the name in .json.")
    return is_asked_for or (path is not None and path.suffix.lower() == ".json")


def write_tables(
    parts: Iterator[pd.DataFrame], path: Path | None, as_json: bool, untyped: Sequence[str], what: str = "predictions"
) -> None:
    """Write each part as it comes, to standard output or to a file that appears only once it is whole.

    The `untyped` columns were copied as text from a file that has no types. In Parquet they get a type if one fits.
    """
    separator = "\t" if path is not None and path.suffix.lower() == ".tsv" else ","
    texts = (
        [_to_json(parts)]
        if as_json
        else (to_delimited(part, separator, index == 0) for index, part in enumerate(parts))
    )
    if path is None:
        for text in texts:
            rest = memoryview(("\n".join(map(printable, text.split("\n"))) if sys.stdout.isatty() else text).encode())
            while rest:  # an unbuffered stream may take only a part, and say nothing of why
                rest = rest[sys.stdout.buffer.write(rest) :]
            sys.stdout.flush()
        return
    if is_parquet(path):
        _write_parquet(parts, path, untyped)
    else:
        with atomic_write(path) as stream:
            stream.writelines(text.encode() for text in texts)
    say(f"Saved the {what} to {path}")


def _quote_identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def _write_parquet(parts: Iterator[pd.DataFrame], path: Path, untyped: Sequence[str]) -> None:
    """Write each part to a file and then join them, since a column may be integers in one and floats in the next."""
    import duckdb

    with TemporaryDirectory() as folder, duckdb.connect(config=_SELF_CONTAINED) as database:
        database.execute("SET enable_progress_bar = false")
        files: list[str] = []
        joined = Path(folder) / "all.parquet"
        try:
            for part in parts:
                if len({name.lower() for name in part}) < part.shape[1]:
                    raise OptionError("Two columns' names differ only in case, which Parquet would lose. Write CSV.")
                files.append(str(Path(folder) / f"{len(files)}.parquet"))
                database.from_df(part).write_parquet(files[-1])
            relation = database.read_parquet(files, union_by_name=True, hive_partitioning=False)
            columns = (
                _typed_column_sql(relation, name) if name in untyped else _quote_identifier(name)
                for name in relation.columns
            )
            relation.project(", ".join(columns)).write_parquet(str(joined))
        except duckdb.Error as error:
            raise WriteError(f"Cannot write {str(path)!r}: {error}") from None
        with joined.open("rb") as source, atomic_write(path) as stream:
            shutil.copyfileobj(source, stream)


def _typed_column_sql(relation: "DuckDBPyRelation", name: str) -> str:
    """Return SQL that makes a column of text one of numbers or dates, if that keeps every value as it is written."""
    column = _quote_identifier(name)
    if str(relation.types[relation.columns.index(name)]) != "VARCHAR":
        return column
    for sql_type in ("BIGINT", "DOUBLE", "DATE", "TIMESTAMP"):
        rewritten = f"TRY_CAST({column} AS {sql_type})::VARCHAR"
        is_kept = f"coalesce({rewritten} IN ({column}, {column} || '.0'), false)"
        if relation.filter(f"{column} IS NOT NULL").aggregate(f"bool_and({is_kept})").fetchall()[0][0]:
            return f"{column}::{sql_type} AS {column}"
    return column


def _to_json(parts: Iterator[pd.DataFrame]) -> str:
    columns: dict[str, list[Any]] = {}
    for part in parts:
        for name, column in part.items():
            values = column.astype(object).where(column.notna(), None).tolist()
            columns.setdefault(name, []).extend(
                number(value) if isinstance(value, float) else value for value in values
            )
    return json.dumps(columns, default=cell_text) + "\n"
