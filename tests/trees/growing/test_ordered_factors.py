"""An ordered factor is split by its order, as its ranks would be, and is shown and matched by its levels' names."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.tree import DecisionTreeRegressor

import islay
from islay.errors import UnseenLevelWarning

SIZES = ["tiny", "small", "medium", "large", "huge"]
MEANS = np.array([0.0, 9, 1, 8, 7])  # the best set of levels is not a run of neighbours
STUMP = islay.TreeRegressor("y ~ size", max_depth=1)
MODELS = [
    islay.TreeRegressor("y ~ .", max_depth=2),
    islay.BaggingRegressor("y ~ .", n_estimators=5, max_depth=2),
    islay.RandomForestRegressor("y ~ .", n_estimators=5, max_depth=2),
    islay.BoostingRegressor("y ~ .", n_estimators=5, max_depth=1),
]


def sized_table(n_rows=200, missing=0.0):
    rng = np.random.default_rng(0)
    codes = rng.integers(5, size=n_rows)
    y = MEANS[codes] + rng.normal(size=n_rows)
    size = pd.Categorical.from_codes(np.where(rng.random(n_rows) < missing, -1, codes), SIZES, ordered=True)
    return pd.DataFrame({"size": size, "x": rng.normal(size=n_rows), "y": y})


def as_ranks(table):
    return table.assign(size=table["size"].cat.codes.where(table["size"].notna()).astype(float))


def conditions(model):
    return model.nodes_.condition.tolist()[1:]


@pytest.mark.parametrize("missing", [0, 0.2])
@pytest.mark.parametrize("model", MODELS, ids=lambda model: type(model).__name__)
def test_the_levels_are_split_as_their_ranks_are(model, missing, tmp_path):
    table = sized_table(missing=missing)
    clone(model).fit(table).save(tmp_path / "m")
    loaded = islay.load(tmp_path / "m")
    expected = clone(model).fit(as_ranks(table)).predict(as_ranks(table))
    backwards = table["size"].cat.reorder_categories(SIZES[::-1])
    for size in (table["size"], backwards, table["size"].astype(object)):
        assert_array_equal(loaded.predict(table.assign(size=size)), expected)
    assert loaded.partial_dependence(table, "size").index.tolist() == SIZES


def test_scikit_learn_on_the_ranks_agrees():
    table = sized_table()
    ranks = as_ranks(table)[["size"]]
    theirs = DecisionTreeRegressor(max_depth=2).fit(ranks, table.y)
    assert_allclose(islay.TreeRegressor("y ~ size", max_depth=2).fit(table).predict(table), theirs.predict(ranks))


@pytest.mark.parametrize("n_rows", [200, 11_000])  # a long column is read by another route
def test_every_library_can_declare_the_order(n_rows, tmp_path):
    table = sized_table(n_rows)
    arrow = pa.Table.from_pandas(table)
    pq.write_table(arrow.replace_schema_metadata(), tmp_path / "t.parquet", row_group_size=n_rows // 2)
    polars = pl.DataFrame({"size": pl.Series(list(table["size"]), dtype=pl.Enum(SIZES)), "y": table.y.to_numpy()})
    wrapped = arrow.to_pandas(types_mapper=pd.ArrowDtype)
    for source in (table, arrow, wrapped, polars, islay.read_table(tmp_path / "t.parquet"), dd.from_pandas(table, 3)):
        assert conditions(clone(STUMP).fit(source)) == ["size = tiny", "size >= small"]
    unordered = table.assign(size=table["size"].cat.as_unordered())
    for source in (unordered, pa.Table.from_pandas(unordered)):
        assert conditions(clone(STUMP).fit(source))[0] == "size in {tiny, medium}"


def test_folds_keep_the_order():
    table = sized_table()
    found, expected = (islay.cross_validate(STUMP, rows, cv=4) for rows in (table, as_ranks(table)))
    assert found.error == pytest.approx(expected.error)


def test_rules_and_nodes_show_names_and_no_codes():
    size = pd.Categorical([*SIZES, None], SIZES, ordered=True)
    table = pd.DataFrame({"size": size, "y": [0, 0, 5, 5, 5, 0]})
    tree = clone(STUMP).fit(table)
    assert conditions(tree) == ["size <= small or missing", "size >= medium"]
    assert tree.nodes_.threshold.isna().all()
    assert "size >= medium" in str(tree.summary())
    assert set(conditions(clone(STUMP).fit(table.assign(y=[0, 0, 0, 0, 0, 9])))) == {
        "size is missing",
        "size is not missing",
    }


@pytest.mark.parametrize("term", ["cut(x, c(-1, 0, 1, 2, 3, 4))", "step(x, cuts=c(1, 2, 3, 4))", "bins"])
def test_bins_are_ordered(term):
    table = pd.DataFrame({"x": np.arange(5.0), "y": MEANS, "bins": pd.cut(np.arange(5.0), 5)})
    assert_allclose(islay.TreeRegressor(f"y ~ {term}", max_depth=1).fit(table).predict(table), [0, *[6.25] * 4])


def test_an_unseen_level_follows_the_heavier_side():
    tree = clone(STUMP).fit(sized_table())
    with pytest.warns(UnseenLevelWarning):
        unseen, missing, heavier = tree.predict(pd.DataFrame({"size": ["vast", None, "huge"]}))
    assert unseen == missing == heavier


def test_pooling_and_interactions_ignore_the_order():
    table = sized_table()
    unordered = table.assign(size=table["size"].cat.as_unordered())
    for model in (clone(STUMP).set_params(max_levels=4), islay.TreeRegressor("y ~ size * x", max_depth=2)):
        assert clone(model).fit(table).rules() == clone(model).fit(unordered).rules()


def test_other_families_ignore_the_order():
    table = sized_table()
    unordered = table.assign(size=table["size"].cat.as_unordered())
    assert_array_equal(*(islay.LinearRegression("y ~ .").fit(rows).coef_ for rows in (table, unordered)))
