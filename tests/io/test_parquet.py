"""What a Parquet file keeps of its types."""

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pytest

import islay
from islay.errors import DataError


@pytest.fixture
def path(tmp_path):
    return tmp_path / "t.parquet"


def test_long_ids_beside_a_null_stay_apart(path):
    ids = [2**60 + 1, 2**60 + 2]
    pl.DataFrame({"id": [*ids, None]}).write_parquet(path)
    assert islay.read_table(path, text=["id"]).id.fillna("").tolist() == [*map(str, ids), ""]
    assert islay.read_table(path).id[:2].tolist() == ids


@pytest.mark.parametrize("writer", ["s", "ms", "us", "ns", "Polars", "DuckDB"])
def test_a_duration_is_the_same_in_any_unit(path, writer):
    table = pd.DataFrame({"t": pd.to_timedelta([60, 90_000, None], unit="s")})
    if writer == "Polars":
        pl.from_pandas(table).write_parquet(path)
    elif writer == "DuckDB":
        duckdb.from_df(table).write_parquet(str(path))
    else:
        table.astype(f"timedelta64[{writer}]").to_parquet(path)
    np.testing.assert_array_equal(islay.read_table(path).t.dt.total_seconds(), [60, 90_000, np.nan])


def test_levels_keep_their_order(path):
    levels = ["low", "mid", "high"]
    table = pd.DataFrame(
        {"g": pd.Categorical(["high", None, "low"], levels, ordered=True), "k": pd.Categorical([3, 1, 3])}
    )
    table.to_parquet(path, row_group_size=2)
    pd.testing.assert_frame_equal(islay.read_table(path), table)
    columns = {"g": pl.Series(["high", "low"], dtype=pl.Enum(levels)), "h": pl.Series(["b", "a"], dtype=pl.Categorical)}
    pl.DataFrame(columns).write_parquet(path)
    assert islay.read_table(path).g.cat.categories.tolist() == levels
    assert islay.read_table(path).h.dtype == pd.Series(["text"]).dtype


def test_a_categorical_gives_the_baseline_that_it_has_in_memory(run, mixed):
    table = mixed.assign(g=pd.Categorical(mixed.g, ["w", "u", "v"]))
    table.to_parquet("t.parquet")
    run("fit t.parquet 'z ~ g' -m linear -o m.islay")
    np.testing.assert_allclose(islay.load("m.islay").coef_, islay.LinearRegression("z ~ g").fit(table).coef_)


def test_only_a_file_that_is_cut_short_is_called_so(path, mixed):
    mixed.to_parquet(path)
    whole = path.read_bytes()
    path.write_bytes(whole[:-20])
    with pytest.raises(DataError, match="not a whole Parquet file"):
        islay.read_table(path)
    path.write_bytes(whole[:4] + b"\xff" * 40 + whole[44:])
    with pytest.raises(DataError, match=r"this Parquet file cannot be read: .*(thrift|page header)"):
        islay.read_table(path)
