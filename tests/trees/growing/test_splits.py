"""The compiled split search against a slow, obvious one, and the inputs on which other libraries go wrong."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.tree import DecisionTreeClassifier

import islay
from tests.trees.obvious import awkward_table, best_first_leaves, best_split

WHOLE = {"n_estimators": 1, "replace": False, "max_samples": 1.0, "min_samples_split": 2}
ONE_STEP = {"n_estimators": 1, "learning_rate": 1, "min_samples_leaf": 1, "max_depth": 30}
FULL_TREES = [islay.TreeRegressor(), islay.BaggingRegressor(**WHOLE), islay.BoostingRegressor(**ONE_STEP)]


def rows_by_node(model, X):
    nodes, rows = model.nodes_, {}
    for row, node in enumerate(model.apply(X)):
        while node >= 0:
            rows.setdefault(node, []).append(row)
            node = nodes.parent[node]
    return rows


@pytest.mark.parametrize("classes", [0, 2, 3, 7])
@pytest.mark.parametrize("seed", range(3))
def test_every_split_of_a_tree_is_the_best(seed, classes):
    X, y, weights = awkward_table(seed, rows=130, classes=classes)
    model = (islay.TreeClassifier if classes else islay.TreeRegressor)(max_depth=4).fit(X, y, weights)
    nodes, Y = model.nodes_, np.eye(classes)[y] if classes else y[:, None]
    for node, rows in rows_by_node(model, X).items():
        assert nodes.rows[node] == weights[rows].sum()
        if nodes.depth[node] < 4:
            children = nodes[nodes.parent == node]
            decrease = nodes.deviance[node] - children.deviance.sum() if len(children) else 0
            assert decrease == pytest.approx(best_split(X.iloc[rows], Y[rows], weights[rows])[0], abs=1e-9)


@pytest.mark.parametrize("seed", range(3))
def test_a_minimum_leaf_size_gives_the_best_allowed_split(seed):
    X, y, weights = awkward_table(seed)
    X = X.drop(columns="group")
    nodes = islay.TreeRegressor(max_depth=1, min_samples_leaf=75).fit(X, y, weights).nodes_
    assert nodes.deviance[0] - nodes.deviance[1:].sum() == pytest.approx(best_split(X, y[:, None], weights, 75)[0])


@pytest.mark.parametrize("classes", [0, 5])
def test_a_forest_is_exact_on_few_values(classes):
    X, y, _ = awkward_table(1, rows=60, classes=classes)
    X = X.drop(columns="group") if classes else X
    task = "Classifier" if classes else "Regressor"
    tree = getattr(islay, "Tree" + task)(max_depth=2).fit(X.round(1), y)
    bagged = getattr(islay, "Bagging" + task)(**WHOLE, max_depth=2).fit(X.round(1), y)
    method = "predict_proba" if classes else "predict"
    assert_allclose(getattr(bagged, method)(X.round(1)), getattr(tree, method)(X.round(1)), atol=1e-12)


@pytest.mark.parametrize("seed", range(4))
def test_boosting_splits_the_best_leaf_first(seed):
    X, y, weights = awkward_table(seed)
    weights = weights + 0.5 * (seed == 3)
    model = islay.BoostingRegressor(
        n_estimators=3, learning_rate=0.5, max_leaf_nodes=5, min_samples_leaf=1, weight_type="frequency"
    )
    fit = np.full(len(y), np.average(y, weights=weights))
    for found in model.fit(X, y, weights).staged_predict(X):
        residuals = y - fit
        for rows in best_first_leaves(X, residuals, weights, 5):
            fit[rows] += 0.5 * np.average(residuals[rows], weights=weights[rows])
        assert_allclose(found, fit, atol=1e-10)


def test_many_classes_on_many_values_agree_with_scikit_learn(rng):
    X = rng.normal(size=(6000, 3)).astype(np.float32)
    y = (X @ [9, 5, 1] + rng.normal(size=6000)).round().clip(-25, 25).astype(int)
    theirs = DecisionTreeClassifier(max_depth=3).fit(X, y)
    assert_allclose(islay.TreeClassifier(max_depth=3).fit(X, y).predict_proba(X), theirs.predict_proba(X), atol=1e-12)


@pytest.mark.parametrize("levels", [3, 70, 300, 700])
@pytest.mark.parametrize("model", FULL_TREES, ids=repr)
def test_one_split_finds_any_set_of_levels(model, levels, rng, tmp_path):
    is_high = np.append([False, True], rng.random(levels - 2) < 0.4)
    codes = np.tile(np.arange(levels), 12)
    X = pd.DataFrame({"g": [f"level {code}" for code in codes]})
    clone(model).set_params(max_depth=1).fit(X, 1.0 * is_high[codes]).save(tmp_path / "m")
    assert_allclose(islay.load(tmp_path / "m").predict(X), is_high[codes], atol=1e-12)


def test_many_levels_and_many_classes(rng):
    labels = rng.integers(5, size=200)
    codes = np.tile(np.arange(200), 5)
    X = pd.DataFrame({"g": codes.astype(str)})
    assert islay.TreeClassifier().fit(X, labels[codes]).n_leaves_ == 5
    assert islay.RandomForestClassifier(n_estimators=50).fit(X, labels[codes]).score(X, labels[codes]) == 1


@pytest.mark.parametrize(("x", "cut"), [(1.7e9 + np.arange(4), 1.7e9 + 1.5), (1e-9 * np.arange(4), 1.5e-9)])
def test_no_digit_of_a_column_is_lost(x, cut):
    tree = islay.TreeClassifier().fit(x[:, None], [0, 0, 1, 1])
    assert tree.n_leaves_ == 2
    assert tree.nodes_.threshold[0] == pytest.approx(cut, rel=1e-15)


@pytest.mark.parametrize("model", FULL_TREES, ids=repr)
@pytest.mark.parametrize(
    ("x", "y"),
    [
        ([7, 7, 7, np.nan, np.nan, np.nan], [0, 0, 0, 1, 1, 1]),
        (np.arange(2000), 100 * (np.arange(2000) >= 1997)),
        ([1, np.nextafter(1, 2), -1.7e308, 1.7e308, 0, 5e-324], [1, 2, 3, 4, 5, 6]),
    ],
    ids=["missing", "tail", "neighbours"],
)
def test_a_full_tree_tells_all_values_apart(model, x, y):
    X = np.array(x, float)[:, None]
    assert_allclose(clone(model).fit(X, y).predict(X), y, atol=1e-12)


def test_buckets_hide_no_split_from_a_minimum_leaf_size():
    # One far rank puts a node's other rows in one bucket, and cannot be split off by itself.
    x = np.arange(5000.0)
    is_inside = (x < 20) | (x == 4999)
    X, y = np.c_[x, is_inside], np.where(is_inside, 50 + 1.0 * (x >= 10), 0)
    assert_allclose(islay.BaggingRegressor(**WHOLE, min_samples_leaf=5).fit(X, y).predict(X), y)


@pytest.mark.parametrize("model", FULL_TREES, ids=repr)
def test_what_a_node_never_saw_follows_the_majority(model):
    X = pd.DataFrame({"x": [1.0, 2, 3, 4, 5], "g": ["a", "a", "b", "b", "c"]})
    for y in ([0, 0, 9, 9, 9], [9, 9, 9, 9, 0]):
        assert clone(model).fit(X[["x"]], y).predict(pd.DataFrame({"x": [np.nan]})) == pytest.approx(9)
        assert clone(model).fit(X[["g"]], y).predict(pd.DataFrame({"g": [None]})) == pytest.approx(9)
