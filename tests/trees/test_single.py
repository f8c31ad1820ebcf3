"""One tree: pruning, rules and the drawing."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.model_selection import KFold
from sklearn.tree import DecisionTreeRegressor

import islay
from tests.trees.obvious import awkward_table


def test_the_pruning_path_is_scikit_learns(rng):
    X, y = rng.normal(size=(300, 3)).astype(np.float32), rng.normal(size=300)
    theirs = DecisionTreeRegressor(min_samples_leaf=3).cost_complexity_pruning_path(X, y)
    path = islay.TreeRegressor(min_samples_leaf=3).fit(X, y).pruning_path_
    assert_allclose(path.alpha, theirs.ccp_alphas, atol=1e-12)
    assert_allclose(path.error, theirs.impurities, atol=1e-12)


def least_cost(nodes, errors, alpha, node=0):
    children = nodes.index[nodes.parent == node]
    below = sum(least_cost(nodes, errors, alpha, child) for child in children) if len(children) else np.inf
    return min(errors[node] + alpha, below)


@pytest.mark.parametrize("prune_by", ["error", "gini"])
def test_a_pruned_tree_has_the_least_cost(prune_by):
    X, y, _ = awkward_table(0, rows=120, classes=2)
    whole = islay.TreeClassifier(prune_by=prune_by).fit(X, y)
    nodes, path = whole.nodes_, whole.pruning_path_
    minority = nodes.rows * (1 - np.sqrt(np.maximum(1 - 2 * nodes.deviance / nodes.rows, 0))) / 2
    errors = (minority if prune_by == "error" else nodes.deviance) / 120
    for alpha, leaves, error in path[1:][["alpha", "leaves", "error"]].to_numpy():
        pruned = clone(whole).set_params(ccp_alpha=alpha).fit(X, y)
        assert pruned.n_leaves_ == leaves
        assert error + alpha * leaves == pytest.approx(least_cost(nodes, errors, alpha), abs=1e-7)
        if prune_by == "error":
            assert 1 - pruned.score(X, y) == pytest.approx(error)


@pytest.mark.parametrize("classes", [0, 3])
def test_one_fit_predicts_along_the_path(classes):
    (X, y, weights), new = awkward_table(1, classes=classes), awkward_table(2)[0]
    whole = (islay.TreeClassifier if classes else islay.TreeRegressor)().fit(X, y, weights)
    alphas = [0.02, 0, 99, *whole.pruning_path_.alpha[1::5]]
    refitted = [clone(whole).set_params(ccp_alpha=alpha).fit(X, y, weights) for alpha in alphas]
    assert_array_equal(whole.predict_path(new, alphas), [model.predict(new) for model in refitted])
    if classes:
        assert_array_equal(whole.predict_proba_path(new, alphas), [model.predict_proba(new) for model in refitted])
    with pytest.raises(islay.OptionError, match=r"already pruned at 0\.02"):
        refitted[0].predict_path(new, [0.01])


@pytest.mark.parametrize("classes", [0, 3])
def test_cross_validation_is_that_of_refitting(classes):
    X, y, weights = awkward_table(4, rows=150, classes=classes)
    X, folds = X.drop(columns="group"), np.arange(150) % 3
    model = (islay.TreeClassifier if classes else islay.TreeRegressor)(ccp_alpha="cv", cv=folds).fit(X, y, weights)
    path = model.pruning_path_
    alphas, errors = [*np.sqrt(path.alpha * path.alpha.shift(-1))[1:-1], 1e9], 0
    for held in (folds == fold for fold in range(3)):
        tree = type(model)().fit(X[~held], y[~held], weights[~held])
        found = tree.predict_path(X[held], alphas)
        errors += (found != y[held] if classes else (found - y[held]) ** 2) @ weights[held] / weights.sum()
    assert_allclose(path.cv_error[1:], errors)
    assert model.n_leaves_ == path.leaves[np.isclose(path.cv_error, path.cv_error.min())].min()
    assert type(model)(ccp_alpha=model.ccp_alpha_).fit(X, y, weights).rules() == model.rules()
    assert clone(model).set_params(ccp_alpha="1se").fit(X, y, weights).n_leaves_ <= model.n_leaves_


def test_a_splitter_gives_the_folds(tmp_path):
    X, y, weights = awkward_table(0)
    weights[::7] = 0
    by_label = islay.TreeRegressor(ccp_alpha="cv", cv=np.arange(90) // 30).fit(X, y, weights)
    for cv in (KFold(3), list(KFold(3).split(X))):
        islay.TreeRegressor(ccp_alpha="cv", cv=cv).fit(X, y, weights).save(tmp_path / "m")
        assert_array_equal(islay.load(tmp_path / "m").pruning_path_, by_label.pruning_path_)


def test_a_leaf_has_its_share_of_the_weight():
    X, y, weights = awkward_table(0)
    assert islay.TreeRegressor(min_weight_fraction_leaf=0.2).fit(X, y, weights).nodes_.rows.min() >= 0.2 * weights.sum()


def test_cross_validation_finds_the_true_size(rng):
    X = rng.random((600, 4))
    y = 3 * (X[:, 0] > 0.5) + 3 * ((X[:, 0] > 0.5) & (X[:, 1] > 0.3)) + rng.normal(size=600)
    assert islay.TreeRegressor(ccp_alpha="1se", min_samples_leaf=5).fit(X, y).n_leaves_ == 3
    assert islay.TreeRegressor(ccp_alpha="1se").fit(X, rng.normal(size=600)).n_leaves_ == 1


def test_rules_name_levels_and_missing_values():
    table = pd.DataFrame({"g": [*"aabbccddd", None], "x": [1, 1, 1, 1, 1, 1, 1, 1, np.nan, 1]})
    rules = islay.TreeRegressor().fit(table, [0, 0, 90, 90, 80, 80, 1, 1, 5, 0]).rules()
    assert rules.splitlines() == [
        "all rows",
        "|   g in {a, d} or missing",
        "|   |   x is missing: 5 (n = 1)",
        "|   |   x is not missing",
        "|   |   |   g = a or missing: 0 (n = 3)",
        "|   |   |   g = d: 1 (n = 2)",
        "|   g in {b, c}",
        "|   |   g = c: 80 (n = 2)",
        "|   |   g = b: 90 (n = 2)",
    ]


@pytest.mark.parametrize("names", [("a", "b", "c"), ("c", "b", "a"), ("b", "a", "c")])
def test_a_tied_leaf_follows_its_parent_and_not_a_name(names):
    y = np.array(names)[[0, 1, 1, 1, 2, 2, 2, 2, 0, 0, 0, 0]]
    X = np.array([[0, 0], [0, 0], [0, 1], [0, 1]] + [[1, 0]] * 8)
    tree = islay.TreeClassifier().fit(X, y)
    assert tree.predict(X[:1])[0] == names[1] == tree.classes_[tree.predict_proba(X[:1]).argmax()]


def test_a_very_deep_tree(tmp_path):
    X, y = np.arange(3000.0)[:, None], np.arange(3000) % 2
    islay.TreeClassifier().fit(X, y).save(tmp_path / "m")
    tree = islay.load(tmp_path / "m")
    assert tree.nodes_.depth.max() == 2999
    assert tree.score(X, y) == 1
    assert len(tree.rules().splitlines()) == 5999
    assert "strongest splits" in str(tree.summary())


def test_the_drawing_has_each_condition_and_leaf_as_text(iris):
    table = iris.rename(columns={"petal_length": "$x$"})
    texts = islay.TreeClassifier("species ~ .", max_depth=1).fit(table).plot().axes[0].texts
    assert [text.get_text() for text in texts][1:3] == ["$x$ < 2.45", "setosa (100%, n = 50)"]
    assert not any(text.get_parse_math() for text in texts)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"ccp_alpha": -1}, "ccp_alpha must be"),
        ({"ccp_alpha": "cv", "cv": [0, 1]}, "2 fold numbers, but there are 150 rows"),
        ({"ccp_alpha": "cv", "cv": [1] * 150}, "rows to fit and rows to hold out"),
        ({"ccp_alpha": "cv", "cv": [([0, 1], [150])]}, "places of rows"),
        ({"min_samples_split": 1}, "min_samples_split must be"),
    ],
)
def test_bad_options(options, message, iris):
    with pytest.raises(islay.IslayError, match=message):
        islay.TreeClassifier("species ~ .", **options).fit(iris)
