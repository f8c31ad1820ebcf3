"""A forest's single trees: their predictions, their rules and their first splits."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import islay
from tests.persistence.kept import KEPT, rows_of
from tests.trees.obvious import awkward_table

WHOLE = {"n_estimators": 2, "replace": False, "max_samples": 1.0, "min_samples_split": 2}


def outputs(model, X):
    return model.predict_proba(X) if hasattr(model, "predict_proba") else model.predict(X)


def follow(nodes, row):
    """The leaf of a row, found from the table of nodes alone."""
    node = 0
    while len(children := nodes[nodes.parent == node]):
        value = row[nodes.predictor[node]]
        if pd.isna(value):
            node = children.takes_missing.idxmax()
        elif isinstance(value, str):
            node = children.condition.str.contains(rf"[{{ ]{value}\b").idxmax()
        else:
            node = children.index[int(value >= nodes.threshold[node])]
    return node


@pytest.mark.parametrize("classes", [0, 2, 5])
def test_the_trees_average_to_the_forest_and_predict_as_their_nodes_say(classes, tmp_path):
    X, y, weights = awkward_table(0, classes=classes)
    kind = islay.RandomForestClassifier if classes else islay.RandomForestRegressor
    kind(n_estimators=6, min_samples_leaf=8).fit(X, y, weights).save(tmp_path / "m")
    forest = islay.load(tmp_path / "m")
    trees = forest.estimators_
    assert_allclose(np.mean([outputs(tree, X) for tree in trees], axis=0), outputs(forest, X), atol=1e-12)
    for tree in trees[::5]:
        nodes = tree.nodes_
        assert nodes.prediction[[follow(nodes, row) for _, row in X.iterrows()]].tolist() == tree.predict(X).tolist()
        assert nodes.prediction.notna().sum() == nodes.predictor.isna().sum() == tree.n_leaves_
    roots = pd.Series([tree.nodes_.predictor[0] for tree in trees])
    assert forest.top_splits_.query("trees > 0").trees.to_dict() == roots.value_counts().to_dict()


def test_a_tree_grown_on_all_rows_has_the_rules_of_a_single_tree():
    table = pd.DataFrame({"g": [*"aabbccddd", None], "x": [1, 1, 1, 1, 1, 1, 1, 1, np.nan, 1]})
    y = [0, 0, 90, 90, 80, 80, 1, 1, 5, 0]
    alone = [line.partition(" (n =")[0] for line in islay.TreeRegressor().fit(table, y).rules().splitlines()]
    assert islay.BaggingRegressor(**WHOLE).fit(table, y).estimators_[-1].rules().splitlines() == alone


@pytest.mark.parametrize("n_levels", [3, 200])
@pytest.mark.parametrize("has_missing", [False, True])
def test_rules_speak_of_missing_levels_only_if_there_were_any(n_levels, has_missing):
    table = pd.DataFrame({"g": [*map(str, range(n_levels)), None if has_missing else "0"] * 5})
    forest = islay.BaggingRegressor("~ g", **WHOLE, unseen="raise").fit(table, table.g.isna() | (table.g == "0"))
    assert ("missing" in forest.estimators_[0].rules()) == has_missing


def test_bagged_trees_share_their_top_split_and_a_forests_do_not(rng):
    X = rng.normal(size=(200, 4))
    y = 3 * X[:, 2] + X.sum(axis=1)
    assert islay.BaggingRegressor(n_estimators=20).fit(X, y).top_splits_.iloc[0].tolist() == [20, 1]
    assert islay.RandomForestRegressor(n_estimators=20).fit(X, y).top_splits_.fraction["x2"] < 0.6


def test_a_large_tree_is_drawn_from_the_top(rng):
    X = rng.normal(size=(500, 2))
    tree = islay.BaggingRegressor(n_estimators=1).fit(X, X.sum(axis=1)).estimators_[0]
    labels = [text.get_text() for text in tree.plot().axes[0].texts if text.get_bbox_patch()]
    assert len(labels) == 16
    assert sum(int(label.split()[0]) if "leaves" in label else 1 for label in labels) == tree.n_leaves_
    assert [line.count("|") for line in tree.rules(4).splitlines()] == [0, 1, 2, 2, 1, 2, 2]


def test_trees_without_a_split():
    forest = islay.BaggingRegressor(n_estimators=3).fit(np.ones((9, 1)), np.full(9, 2.0))
    assert forest.estimators_[0].rules() == "all rows: 2"
    assert len(forest.estimators_[0].nodes_) == 1
    assert forest.top_splits_.trees.tolist() == [0]


def test_the_trees_are_unsmoothed_and_outlive_a_new_fit(iris):
    forest = islay.RandomForestClassifier("species ~ .", n_estimators=3, smoothing=2).fit(iris)
    trees = forest.estimators_
    before = trees[0].predict_proba(iris)
    forest.fit(iris[:100])
    assert before.min() == 0
    assert_array_equal(trees[0].predict_proba(iris), before)
    with pytest.raises(IndexError, match="from 0 to 2"):
        trees[3]


@pytest.mark.filterwarnings("ignore::islay.errors.UnseenLevelWarning")
@pytest.mark.parametrize("name", ["v1/forest", "v1/forest-regression", "v2/forest"])
def test_older_files_have_their_trees(name):
    path = KEPT / f"{name}.islay"
    forest, X = islay.load(path), rows_of(path)
    mean = np.mean([outputs(tree, X) for tree in forest.estimators_], axis=0)
    if not forest.get_params().get("smoothing"):
        assert_allclose(mean, outputs(forest, X), atol=1e-12)
    assert forest.estimators_[0].rules().startswith("all rows")
