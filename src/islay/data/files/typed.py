"""Sources that come with their own types: Parquet files and scikit-learn's tables."""

import glob
import re
from pathlib import Path

import pandas as pd

from islay.data.files.columns import type_columns
from islay.data.files.grid import SPACES, cell_text, connect, grid_of_values
from islay.data.files.options import Options
from islay.errors import suggestion

EXAMPLE_RESPONSES = {
    "iris": "species",
    "wine": "cultivar",
    "breast_cancer": "diagnosis",
    "digits": "digit",
    "diabetes": "progression",
}


def read_example(name: str, options: Options) -> pd.DataFrame:
    """A table that scikit-learn ships, with names that a formula can use unquoted."""
    if name not in EXAMPLE_RESPONSES:
        raise options.error(f"there is no such example. {suggestion(name, EXAMPLE_RESPONSES, 'examples')}")
    from sklearn import datasets

    unscaled = {"scaled": False} if name == "diabetes" else {}
    example = getattr(datasets, f"load_{name}")(as_frame=True, **unscaled)
    table = example.data.rename(columns=lambda column: re.sub(r"\W+", "_", column.removesuffix(" (cm)")))
    labels = dict(enumerate(map(str, example.get("target_names", ()))))
    table[EXAMPLE_RESPONSES[name]] = example.target.map(labels) if labels else example.target
    return _with_given_types(table, {column: column for column in table}, options)


def read_parquet(path: Path, options: Options) -> pd.DataFrame:
    """A Parquet file, with NaN for a missing number."""
    import duckdb

    only_this_file = glob.escape(str(path.resolve()))
    try:
        with connect() as database:
            table = database.read_parquet(only_this_file, hive_partitioning=False).df()
            schema = database.execute("SELECT name FROM parquet_schema(?)", [only_this_file]).fetchall()
    except (duckdb.Error, UnicodeDecodeError) as error:
        raise options.error("this is not a whole Parquet file. Copy or write it again.") from error
    if table.empty:
        raise options.error("the table has no rows.")
    # DuckDB adds a number to a name that it has seen before, even in another case.
    names = {key: key if (key,) in schema else re.sub(r"_\d+$", "", key) for key in table}
    names = {key: name for key, name in names.items() if not re.fullmatch(r"__index_level_\d+__", name)}
    for key in table.select_dtypes("integer"):
        if table[key].hasnans:
            table[key] = table[key].astype(float)
    return _with_given_types(table, names, options)


def _with_given_types(table: pd.DataFrame, names: dict[str, str], options: Options) -> pd.DataFrame:
    columns = {}
    for key, name in options.choose(names).items():
        column = table[key]
        if name in options.text:
            column = column.astype(object).map(lambda value: cell_text(value).strip(SPACES), na_action="ignore")
        elif name in options.numeric and column.dtype.kind not in "iufb":
            with connect() as database:
                grid = grid_of_values(database, column.to_frame(), options.decimal_mark or ".", 1)
                column = type_columns(grid, {"c0": name}, options)[name]
        columns[name] = column
    return pd.DataFrame(columns, index=table.index, copy=False)
