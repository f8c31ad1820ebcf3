"""The command on folders, patterns and files that it reads a piece at a time."""

import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import islay
from islay.io.options import ReadOptions
from islay.io.sources import splitting
from islay.runtime import memory

pytestmark = pytest.mark.xdist_group("cluster")
FORMULA = "y ~ a + b + g"


@pytest.fixture
def small_pieces(monkeypatch):
    monkeypatch.setattr(splitting, "TEXT_BYTES", 20_000)
    monkeypatch.setattr(splitting, "PARQUET_VALUES", 2000)


@pytest.fixture
def folder(table, run):
    """Numbered files of both kinds, one of them without rows."""
    Path("parts").mkdir()
    Path("parts/_SUCCESS.txt").write_text("done")
    for number, rows in enumerate(np.split(np.arange(len(table)), [0, *range(80, 881, 80)])):
        part = table.loc[rows, ["a", "b", "g", "y"]]
        part.to_csv(f"parts/p{number}.csv", index=False) if number % 2 == 0 else part.to_parquet(
            f"parts/p{number}.parquet"
        )
    return "parts"


@pytest.mark.parametrize("how", ["", "--out-of-core", "--scheduler"])
def test_a_folder_gives_the_model_and_the_predictions_of_its_rows(run, table, folder, how, request):
    if how == "--scheduler":
        how += " " + request.getfixturevalue("cluster").scheduler_address
    run(f"fit {folder} '{FORMULA}' --model qda -o m.islay --plot m.png {how}")
    printed = pd.read_csv(io.StringIO(run(f"predict m.islay 'parts/p*' --proba {how}").out))
    assert_allclose(printed.probability_Yes, islay.QDA(FORMULA).fit(table).predict_proba(table)[:, 1])


def test_compare_on_a_cluster(run, table, folder, cluster):
    printed = run(f"compare {folder} 'y ~ .' --models lda --cv 3 --json --scheduler {cluster.scheduler_address}").out
    wanted = islay.compare(FORMULA, table, models=["lda"], cv=3).table.error
    assert_allclose([row["error"] for row in json.loads(printed)["tables"]["ranking"]], wanted)


def test_pieces_of_a_text_file_are_the_whole(small_pieces, rng, tmp_path):
    table = pd.DataFrame(
        {"x": rng.normal(size=4000).round(3), "code": "007", "note": rng.choice(['a;"b"', "two\nlines"], 4000)}
    )
    table.loc[1000:, "code"] = "12"
    path = tmp_path / "t.csv"
    path.write_text("A title\n\n" + table.to_csv(sep=";", decimal=",", index=False), newline="\r\n")
    found = splitting.find_pieces(str(path), ReadOptions.of(path))
    assert len(found) > 3
    pd.testing.assert_frame_equal(pd.concat(found, ignore_index=True), islay.read_table(path))


def test_pieces_of_a_parquet_file_are_the_whole(small_pieces, table, tmp_path):
    table.to_parquet(path := tmp_path / "t.parquet", row_group_size=70)
    found = splitting.find_pieces(str(path), ReadOptions.of(path))
    assert len(found) > 3
    pd.testing.assert_frame_equal(pd.concat(found, ignore_index=True), islay.read_table(path))


def test_an_error_in_a_late_piece_names_its_line_or_row_and_leaves_the_old_file(small_pieces, run, table):
    run("fit data.csv 'z ~ a + b' --model linear -o m.islay")
    Path("old.csv").write_text("old")
    for value, words in [("oops", "'oops' in column 'a', line 852,"), (None, "in row 851 ")]:
        table.astype({"a": object}).assign(
            a=lambda frame, value=value: frame.a.where(frame.index != 850, value)
        ).to_csv("t.csv")
        assert words in run("predict m.islay t.csv -o old.csv", status=2).err
    assert Path("old.csv").read_text() == "old"


def test_files_that_disagree_are_named(run, folder):
    Path("parts/p20.csv").write_text("a,b,y\n1,2,No\n")
    assert "p20.csv': this file lacks 'g'" in run(f"fit {folder} 'y ~ .' --model lda --out-of-core", status=2).err
    Path("parts/p20.csv").write_text("a,b,g,y\n1,many,u,No\n")
    assert "'b' holds text here, and numbers before" in run(f"fit {folder} 'y ~ .' --model lda", status=2).err
    Path("parts/p20.csv").write_text("a,b,g,y,more\n1,2,u,No,3\n")
    assert "has 'more', which the first one lacks" in run(f"fit {folder} 'y ~ .' --model lda", status=2).err
    assert "would overwrite" in run(f"predict parts/p1.parquet {folder} -o parts/p2.csv", status=2).err
    assert "no CSV, Excel or Parquet file" in run("fit 'none*.csv' 'y ~ .' --model lda", status=2).err


def test_a_file_too_large_for_memory_gets_advice(run, mixed, monkeypatch):
    monkeypatch.setattr(memory, "usable_bytes", lambda: 5000)
    monkeypatch.setattr(memory, "_SMALL_BYTES", 0)
    mixed.to_parquet("t.parquet")
    pd.concat([mixed[:1]] * 200).to_csv("t.csv.gz", index=False)
    assert "--out-of-core" in run("fit data.csv 'y ~ a' --model lda", status=2).err
    for name in ("t.parquet", "t.csv.gz"):
        with pytest.raises(islay.DataError, match="--out-of-core, or in Python a Dask DataFrame"):
            islay.read_table(name)


@pytest.mark.parametrize("how", ["", "--out-of-core"])
def test_folders_named_for_a_columns_values_bring_that_column(run, mixed, how):
    mixed = mixed[["a", "k", "g", "y"]].replace({"v": "v w/x", "w": "NA"})
    mixed.to_parquet("by", partition_cols=["g", "k"])
    run(f"fit by 'y ~ .' --model lda -o m.islay {how}")
    wanted = islay.LDA("y ~ .").fit(mixed).predict_proba(mixed)
    assert_allclose(islay.load("m.islay").predict_proba(mixed), wanted)
    printed = pd.read_csv(io.StringIO(run("predict m.islay by/g=u --proba").out))
    assert_allclose(np.sort(printed.probability_Yes), np.sort(wanted[mixed.g == "u", 1]))


def test_a_text_column_may_be_empty_in_the_first_files(run, mixed):
    mixed = mixed[["a", "g", "z"]].assign(g=mixed.g.where(mixed.index >= 60))
    Path("late").mkdir()
    for start in range(0, 120, 30):
        mixed[start : start + 30].to_csv(f"late/{start}.csv", index=False)
    run("fit late 'z ~ .' --model linear --missing drop -o m.islay")
    assert_allclose(islay.load("m.islay").coef_, islay.LinearRegression("z ~ .").fit(mixed[60:]).coef_)


def test_a_columns_first_values_settle_its_type(tmp_path):
    pd.DataFrame({"x": [None, None], "g": ["u", "v"]}).to_parquet(tmp_path / "a.parquet")
    (tmp_path / "b.csv").write_text("x,g\n0.5,1a\n1.5,2\n2,3\n")
    table = pd.concat(splitting.find_pieces(str(tmp_path), ReadOptions.of(tmp_path)), ignore_index=True)
    assert_allclose(table.x.to_numpy(), [np.nan, np.nan, 0.5, 1.5, 2])
    assert table.g.tolist() == ["u", "v", "1a", "2", "3"]
