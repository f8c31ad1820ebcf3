"""On Dask, each row of X meets its own response, weight and group, or the fit is refused."""

import itertools

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import islay
from islay.base.lazy import gathered
from islay.data.partitions import Partitions
from islay.runtime.job import serial_job

pytestmark = pytest.mark.xdist_group("cluster")


@pytest.fixture
def line(rng):
    """y is 3 a in the rows that have weight, so that any wrong pair spoils an exact fit."""
    table = pd.DataFrame({"a": rng.normal(size=240), "b": rng.normal(size=240), "w": rng.integers(0, 3, 240)})
    return table.assign(y=np.where(table.w > 0, 3 * table.a, 100.0), group=np.arange(240) % 6)


def test_fit_and_score_pair_the_rows(line, rearranged):
    frame = rearranged(line)
    arguments = frame[["a", "b"]], frame.y, frame.w
    model = islay.LinearRegression().fit(*arguments)
    assert_allclose(model.coef_, [3, 0], atol=1e-9)
    assert model.score(*arguments) == pytest.approx(1)
    used = line[line.w > 0]
    assert_allclose(islay.KNNRegressor(n_neighbors=1).fit(*arguments).predict(used[["a", "b"]]), used.y)


def test_rows_are_paired_where_the_optimiser_would_shuffle_twice(line, rearranged):
    frame = rearranged(line)
    X = frame.map_partitions(lambda part: part[["a", "b"]])
    assert_allclose(islay.LinearRegression().fit(X, frame.y, frame.w).coef_, [3, 0], atol=1e-9)


def test_selection_pairs_the_rows(line, rearranged):
    frame = rearranged(line)
    X, options = frame[["a", "b"]], {"y": frame.y, "sample_weight": frame.w, "cv": 2}
    assert islay.cross_validate(islay.LinearRegression(), X, **options).error < 1e-9
    assert islay.compare(None, X, models=["linear"], **options).table.error.min() < 1e-9
    grid = {"formula": ["~ a", "~ b"]}
    assert islay.tune(islay.LinearRegression(), X, grid=grid, **options).table.error.min() < 1e-9


def test_gathering_keeps_every_column_with_its_row(line, rearranged):
    frame = rearranged(line)
    data, keys = (frame[["a", "b"]], frame.y, frame.w), [frame.group, frame.b]
    with gathered("A test", data, [None], serial_job(), keys) as (X, y, weights, groups, times):
        found = np.column_stack([X, y, weights, groups, times])
    assert_array_equal(found[found[:, 0].argsort()], line.sort_values("a")[["a", "b", "y", "w", "group", "b"]])


def test_a_shuffle_on_a_cluster_pairs_the_rows_in_every_pass(line, client, rng):
    line["c"] = line.a + rng.normal(size=len(line)) > 0
    frame = dd.from_pandas(line, 3).merge(dd.from_pandas(pd.DataFrame({"group": range(6)}), 3), broadcast=False)
    found = islay.LogisticRegression().fit(frame[["a", "b"]], frame.c, frame.w)
    assert_allclose(found.coef_, islay.LogisticRegression().fit(line[["a", "b"]], line.c, line.w).coef_)


def test_the_order_within_a_partition_may_change_between_passes(rng):
    table = pd.DataFrame({"a": rng.normal(size=24_000).round(1), "w": rng.integers(0, 40, 24_000) > 0})
    table["y"], seeds = np.sin(table.a) > rng.logistic(size=len(table)), itertools.count()
    frame = dd.from_pandas(table, 3).map_partitions(lambda part: part.sample(frac=1, random_state=next(seeds)))
    for model in (islay.LogisticRegression("~ a"), islay.GAMClassifier("~ s(a)")):
        wanted = model.fit(table[["a"]], table.y, table.w).predict_proba(table[:50])
        assert_allclose(model.fit(frame[["a"]], frame.y, frame.w).predict_proba(table[:50]), wanted, atol=1e-4)


def test_rows_that_change_between_passes_are_refused(line):
    lengths = itertools.count(100)
    frame = dd.from_pandas(line, 1).map_partitions(lambda part: part[: next(lengths)], meta=line[:0])
    with pytest.raises(islay.DataError, match="must give the same rows each time"):
        islay.LinearRegression("y ~ a").fit(frame)


@pytest.mark.parametrize("model", [islay.LinearRegression(), islay.KNNRegressor()], ids=repr)
def test_a_response_from_another_frame_is_paired_or_refused(line, model, tmp_path):
    line.index = line.index // 3
    X, wanted = dd.from_pandas(line[["a", "b"]], 4), model.fit(line[["a", "b"]], line.y).predict(line)
    X.to_parquet(tmp_path / "X")
    dd.from_pandas(line, 4).to_parquet(tmp_path / "all")
    y = dd.from_pandas(line.y, 4)
    for pair in (
        (X, y),
        (X.clear_divisions(), y),
        (X.reset_index(drop=True), y),
        (dd.read_parquet(tmp_path / "X"), dd.read_parquet(tmp_path / "all").y),
    ):
        assert_allclose(model.fit(*pair).predict(line), wanted)

    frame, lookup = dd.from_pandas(line, 4), dd.from_pandas(pd.DataFrame({"group": range(6)}), 4)
    merged = [frame[[name, "group"]].merge(lookup, broadcast=False)[name] for name in ("a", "y")]
    for pair, words in (
        ((X, y.map_partitions(lambda part: part[::-1])), "different indexes"),
        ((X, y[y < 50]), "rows, but y has"),
        ((X[X.a > 9], y), "X has 0 rows, but y has"),
        ((X, y.repartition(npartitions=2)), "the same partitions"),
        ((merged[0].to_frame(), merged[1]), "do not come from the same merge"),
    ):
        with pytest.raises(islay.DataError, match=words):
            model.fit(*pair)


def test_a_lookup_that_dask_shuffles_does_not_count_as_reordering(line):
    frame = dd.from_pandas(line, 4)
    X = frame[["a"]].assign(
        n=frame.w.map(frame.w.value_counts().repartition(npartitions=1), meta=("n", int)), b=frame.b / frame.w.nunique()
    )
    if not X.compute().index.equals(line.index):
        pytest.skip("This release of Dask reorders the rows themselves for a lookup.")
    assert_allclose(islay.LinearRegression().fit(X, frame.y, frame.w).coef_, [3, 0, 0], atol=1e-9)


def test_groups_and_times_may_be_dask_series(line, rearranged):
    line["y"] += line.group
    frame, model = rearranged(line), islay.LinearRegression("y ~ a")
    for option in ("groups", "ordered"):
        found = islay.cross_validate(model, frame, cv="loo", **{option: frame.group})
        assert found.error == pytest.approx(islay.cross_validate(model, line, cv="loo", **{option: "group"}).error)


def test_groups_in_memory_are_refused_after_a_shuffle(line):
    frame, model = dd.from_pandas(line, 4), islay.LinearRegression("y ~ a")
    wanted = islay.cross_validate(model, line, groups="group").error
    assert islay.cross_validate(model, frame, groups=line.group).error == pytest.approx(wanted)
    with pytest.raises(islay.DataError, match="no fixed order to pair with groups"):
        islay.cross_validate(model, frame.shuffle("w"), groups=line.group)


def test_the_name_of_a_weight_keeps_its_column_and_is_handed_on(line):
    frame = dd.from_pandas(line, 2)
    found = Partitions(frame, ["a"], None, "w", serial_job()).fold(
        lambda part: [(part.table.names, part.sample_weight)]
    )
    assert found == [(["a", "w"], "w")] * 2
    with gathered("A test", (frame, None, "w"), ["y ~ a"], serial_job()) as (X, y, weights):
        assert (list(X), y, weights) == (["a", "w", "y"], None, "w")


def test_an_error_names_the_partition_as_the_user_counts_them(line, tmp_path):
    line.loc[181, "a"] = np.nan
    dd.from_pandas(line, 4).to_parquet(tmp_path)
    with pytest.raises(islay.DataError, match=r"partition 3 .* row 2 "):
        islay.LinearRegression("y ~ a").fit(dd.read_parquet(tmp_path))
