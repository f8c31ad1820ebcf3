"""Splitting by the entropy, against a slow search, scikit-learn and rpart."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.special import xlogy
from sklearn.tree import DecisionTreeClassifier

import islay
from tests.reference import r_table
from tests.trees.growing.test_splits import rows_by_node
from tests.trees.obvious import awkward_table, left_sides


def deviance(y, weights):
    totals = np.bincount(y, weights)
    return -2 * xlogy(totals, totals / totals.sum()).sum()


def noisy_classes(rng, n_classes):
    X = rng.normal(size=(1500, 4)).astype(np.float32)
    score = X @ [2, 1, 1, 0] + rng.normal(size=1500)
    return X, np.digitize(score, np.linspace(-3, 3, n_classes + 1)[1:-1]), rng.uniform(1, 3, 1500)


@pytest.mark.parametrize("classes", [2, 3, 7])
@pytest.mark.parametrize("seed", range(2))
def test_every_split_lowers_the_entropy_most(seed, classes):
    X, y, weights = awkward_table(seed, rows=130, classes=classes)
    model = islay.TreeClassifier(criterion="entropy", max_depth=4).fit(X, y, weights)
    nodes = model.nodes_
    for node, rows in rows_by_node(model, X).items():
        y_node, w = y[rows], weights[rows]
        assert nodes.deviance[node] == pytest.approx(deviance(y_node, w))
        if len(children := nodes[nodes.parent == node]):
            sides = (left for name in X for left in left_sides(X[name].iloc[rows]) if 0 < left.sum() < len(left))
            best = min(deviance(y_node[left], w[left]) + deviance(y_node[~left], w[~left]) for left in sides)
            assert children.deviance.sum() == pytest.approx(best)


@pytest.mark.parametrize("n_classes", [2, 6])
def test_splits_importances_and_pruning_are_scikit_learns(n_classes, rng, tmp_path):
    X, y, weights = noisy_classes(rng, n_classes)
    options = {"criterion": "entropy", "max_depth": 4, "min_weight_fraction_leaf": 0.02}
    islay.TreeClassifier(**options, prune_by="entropy").fit(X, y, weights).save(tmp_path / "m")
    ours, theirs = islay.load(tmp_path / "m"), DecisionTreeClassifier(**options).fit(X, y, weights)
    assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-12)
    assert_allclose(ours.feature_importances_, theirs.feature_importances_, atol=1e-12)
    path = theirs.cost_complexity_pruning_path(X, y, weights)
    assert_allclose(ours.pruning_path_.alpha, path.ccp_alphas, atol=1e-12)
    assert_allclose(ours.pruning_path_.error, path.impurities)


@pytest.mark.parametrize("n_classes", [2, 5])
def test_sparse_columns_give_the_same_tree(n_classes, rng):
    X = rng.normal(size=(400, 50)) * (rng.random((400, 50)) < 0.05)
    y = rng.integers(n_classes, size=400)
    ours = islay.TreeClassifier(criterion="entropy", max_depth=1).fit(sparse.csr_array(X), y)
    theirs = DecisionTreeClassifier(criterion="entropy", max_depth=1, random_state=0).fit(X, y).tree_
    expected = 2 * np.log(2) * theirs.impurity[1:] @ theirs.n_node_samples[1:]
    assert ours.nodes_.deviance[1:].sum() == pytest.approx(expected)


def test_rparts_information_splits():
    # rpart 4.1.27: rpart(Kyphosis ~ ., kyphosis, parms = list(split = "information"), cp = -1)
    model = islay.TreeClassifier("Kyphosis ~ .", criterion="entropy", min_samples_split=20, min_samples_leaf=7)
    nodes = model.fit(r_table("rpart", "kyphosis")).nodes_.dropna()
    splits = set(zip(nodes.predictor, nodes.threshold, nodes.rows, strict=True))
    assert splits == {("Start", 12.5, 81), ("Start", 14.5, 46), ("Age", 34.5, 35), ("Number", 4.5, 25)}
