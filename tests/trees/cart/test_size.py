"""Limiting a tree's leaves as it grows, and pruning it to a size."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import islay
from tests.reference import r_table
from tests.trees.cart.test_entropy import noisy_classes
from tests.trees.obvious import awkward_table, best_first_leaves


@pytest.mark.parametrize("n_leaves", [2, 7, 20])
@pytest.mark.parametrize("criterion", ["gini", "entropy"])
def test_best_first_classes_are_scikit_learns(criterion, n_leaves, rng):
    X, y, weights = noisy_classes(rng, 4)
    options = {"criterion": criterion, "max_leaf_nodes": n_leaves}
    ours, theirs = (kind(**options).fit(X, y, weights) for kind in (islay.TreeClassifier, DecisionTreeClassifier))
    assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-12)
    whole = islay.TreeClassifier(criterion=criterion).fit(X, y, weights)
    assert whole.rules(n_leaves).replace(" ...", "") == ours.rules()


@pytest.mark.parametrize("max_depth", [None, 3])
def test_best_first_regression_is_scikit_learns(max_depth, rng):
    X, _, weights = noisy_classes(rng, 2)
    y = np.exp(X[:, 0]) + X[:, 1] + rng.normal(size=len(X))
    options = {"max_leaf_nodes": 7, "max_depth": max_depth}
    ours, theirs = (kind(**options).fit(X, y, weights) for kind in (islay.TreeRegressor, DecisionTreeRegressor))
    assert_allclose(ours.predict(X), theirs.predict(X))


def test_best_first_with_factors_and_missing_values():
    X, y, weights = awkward_table(0)
    found = islay.TreeRegressor(max_leaf_nodes=6).fit(X, y, weights).predict(X)
    for rows in best_first_leaves(X, y, weights, 6):
        assert_allclose(found[rows], np.average(y[rows], weights=weights[rows]))


def test_the_limit_holds_in_the_folds(rng):
    X, folds = rng.random((300, 2)).astype(np.float32), np.arange(300) % 3
    y = np.sin(6 * X[:, 0]) + X[:, 1]
    path = islay.TreeRegressor(max_leaf_nodes=5, ccp_alpha="cv", cv=folds).fit(X, y).pruning_path_
    alpha, errors = np.sqrt(path.alpha[1] * path.alpha[2]), np.zeros(2)
    for held in (folds == fold for fold in range(3)):
        tree = islay.TreeRegressor(max_leaf_nodes=5).fit(X[~held], y[~held])
        errors += np.square(tree.predict_path(X[held], [0, alpha]) - y[held]).sum(axis=1) / 300
    assert path.leaves[0] == 5
    assert_allclose(path.cv_error[:2], errors)


@pytest.mark.parametrize("classes", [0, 3])
def test_each_size_gives_the_smallest_subtree_that_is_large_enough(classes):
    X, y, _ = awkward_table(0, classes=classes)
    whole = (islay.TreeClassifier if classes else islay.TreeRegressor)(min_samples_leaf=4).fit(X, y)
    sizes, rules = [*whole.pruning_path_.leaves, whole.n_leaves_], whole.rules()
    assert len(set(sizes)) < whole.n_leaves_  # some size has no subtree
    for n_leaves in range(1, whole.n_leaves_ + 2):
        pruned = whole.prune(n_leaves=n_leaves)
        assert pruned.n_leaves_ == min((size for size in sizes if size >= n_leaves), default=whole.n_leaves_)
        assert pruned.rules() == clone(pruned).fit(X, y).rules() == whole.prune(ccp_alpha=pruned.ccp_alpha_).rules()
        assert ("No subtree" in str(pruned.summary())) == (n_leaves not in sizes)
    assert whole.rules() == rules
    assert whole.n_leaves is None


def test_the_subtrees_are_those_of_rs_prune_tree():
    # tree 1.0-45: prune.tree(tree(High ~ . - Sales, Carseats, mindev = 0), best = k) for k in 4:10
    carseats = r_table("ISLR", "Carseats")
    tree = islay.TreeClassifier(
        "I(Sales > 8) ~ .", criterion="entropy", prune_by="entropy", min_samples_split=10, min_samples_leaf=5
    ).fit(carseats)
    leaves = [tree.prune(n_leaves=size).nodes_.query("predictor.isna()") for size in range(4, 11)]
    assert list(map(len, leaves)) == [4, 6, 6, 7, 8, 9, 11]
    deviances = [421.9210, 379.8008, 379.8008, 360.8083, 346.4953, 333.3599, 309.4631]
    assert [round(each.deviance.sum(), 4) for each in leaves] == deviances


def test_the_books_tree_of_three_leaves_saves_and_draws(tmp_path):
    hitters = r_table("ISLR", "Hitters")
    tree = islay.TreeRegressor("log(Salary) ~ Years + Hits", ccp_alpha="cv", missing="drop").fit(hitters)
    tree.prune(n_leaves=3).save(tmp_path / "m")
    pruned = islay.load(tmp_path / "m")
    assert pruned.nodes_.threshold.dropna().tolist() == [4.5, 117.5]  # figure 8.1
    assert_array_equal(pruned.pruning_path_, tree.pruning_path_)
    assert "3 leaves" in pruned.plot().axes[0].get_title("left")
    assert "was chosen" not in str(pruned.summary())
    assert pruned.prune(n_leaves=2).n_leaves_ == 2


def test_the_size_can_be_tuned(iris):
    tuned = islay.tune(islay.TreeClassifier("species ~ ."), iris, grid={"n_leaves": [1, 2, 3]}, cv=3)
    assert tuned.best_params == {"n_leaves": 3}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "either n_leaves or ccp_alpha"),
        ({"n_leaves": 2, "ccp_alpha": 0.5}, "not both"),
        ({"n_leaves": 0}, "n_leaves must be"),
        ({"ccp_alpha": "cv"}, "ccp_alpha must be"),
        ({"n_leaves": 4}, "more than the 3 that it has left"),
        ({"ccp_alpha": 0}, "already pruned"),
    ],
)
def test_bad_requests_to_prune(arguments, message, iris):
    with pytest.raises(islay.OptionError, match=message):
        islay.TreeClassifier("species ~ .", n_leaves=3).fit(iris).prune(**arguments)
