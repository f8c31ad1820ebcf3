"""One tree: its options, tied votes and extreme shapes."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import islay
from tests.trees.obvious import awkward_table


def test_a_leaf_has_its_fraction_of_the_weight():
    X, y, weights = awkward_table(0)
    assert islay.TreeRegressor(min_weight_fraction_leaf=0.2).fit(X, y, weights).nodes_.rows.min() >= 0.2 * weights.sum()


@pytest.mark.parametrize("names", [("a", "b", "c"), ("c", "b", "a"), ("b", "a", "c")])
def test_a_tied_leaf_follows_its_parent_and_not_a_name(names):
    y = np.array(names)[[0, 1, 1, 1, 2, 2, 2, 2, 0, 0, 0, 0]]
    X = np.array([[0, 0], [0, 0], [0, 1], [0, 1]] + [[1, 0]] * 8)
    tree = islay.TreeClassifier().fit(X, y)
    assert tree.predict(X[:1])[0] == names[1] == tree.classes_[tree.predict_proba(X[:1]).argmax()]


def test_a_tree_grows_in_full_whatever_the_weights(rng):
    X, y = rng.normal(size=(200, 2)), rng.normal(size=200)
    assert_allclose(islay.TreeRegressor().fit(X, y, rng.lognormal(0, 2, 200)).predict(X), y)


def test_a_very_deep_tree(tmp_path):
    X, y = np.arange(3000.0)[:, None], np.arange(3000) % 2
    islay.TreeClassifier().fit(X, y).save(tmp_path / "m")
    tree = islay.load(tmp_path / "m")
    assert tree.nodes_.depth.max() == 2999
    assert tree.score(X, y) == 1
    assert len(tree.rules().splitlines()) == 5999
    assert "strongest splits" in str(tree.summary())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"ccp_alpha": -1}, "ccp_alpha must be"),
        ({"ccp_alpha": "cv", "cv": [0, 1]}, "2 fold numbers, but there are 150 rows"),
        ({"ccp_alpha": "cv", "cv": [1] * 150}, "rows to fit and rows to hold out"),
        ({"ccp_alpha": "cv", "cv": [([0, 1], [150])]}, "indices of rows"),
        ({"criterion": "deviance"}, "criterion must be"),
        ({"max_leaf_nodes": 1}, "max_leaf_nodes must be"),
        ({"n_leaves": 3, "ccp_alpha": "cv"}, "only one of them"),
        ({"min_samples_split": 1}, "min_samples_split must be"),
    ],
)
def test_bad_options(options, message, iris):
    with pytest.raises(islay.IslayError, match=message):
        islay.TreeClassifier("species ~ .", **options).fit(iris)
