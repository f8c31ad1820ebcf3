"""KNN against R's class::knn, and against a slow and obvious version."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

import islay
from islay.neighbors.brute_force import BruteForce
from islay.neighbors.kd_tree import KDTree
from islay.neighbors.search import find_neighbors
from tests.reference import Case


@pytest.mark.parametrize(
    ("name", "formula", "split"),
    [("knn_smarket", "Direction ~ Lag1 + Lag2", 998), ("knn_default", "default ~ balance + income", 9500)],
)
def test_against_r(name, formula, split):
    case = Case(name)
    table = case.table
    if name == "knn_default":  # R scaled by all the rows
        table[["balance", "income"]] /= table[["balance", "income"]].std()
    for fit in case.values["fits"]:
        model = islay.KNNClassifier(formula, n_neighbors=fit["k"], standardize=False).fit(table[:split])
        predicted = (model.predict(table[split:]) == model.classes_[1]).astype(int).astype(str)
        predicted[np.array(fit["excluded_rows"], int) - split] = "-"
        assert "".join(predicted) == fit["predicted"]


@pytest.mark.parametrize("order", [slice(None), slice(None, None, -1)])
def test_ties_follow_neither_rows_nor_names(order):
    labels = np.array(["a", "b"])[order]
    assert islay.KNNClassifier(n_neighbors=1).fit(np.array([[2], [6]])[order], labels).predict_proba(
        [[4]]
    ).tolist() == [[0.5, 0.5]]

    model = islay.KNNClassifier(n_neighbors=2).fit([[0], [3]], labels)
    assert model.predict([[2.9]])[0] == model.classes_[model.predict_proba([[2.9]]).argmax()] == labels[1]
    assert_allclose(model.predict_proba([[2.9]]), 0.5, rtol=1e-15)

    model = islay.KNNClassifier(n_neighbors=3).fit(np.ones((1200, 2)), np.repeat(labels, 600))
    assert model.predict_proba([[1, 1], [0, 9]]).tolist() == [[0.5, 0.5]] * 2


def slow_votes(squared, k, weights):
    """Return each training row's vote for each query, with a row for each query."""
    within = squared <= np.sort(squared, axis=1)[:, [k - 1]] * (1 + 1e-9)
    if weights == "uniform":
        return 1.0 * within
    with np.errstate(divide="ignore"):
        return np.where((squared == 0).any(axis=1, keepdims=True), squared == 0, np.where(within, squared**-0.5, 0))


def table(rng, shape, rows, columns):
    X = rng.normal(size=(rows, columns))
    return {"normal": X, "grid": X.round(), "sorted": np.sort(X, axis=0), "heavy": X / rng.normal(size=X.shape) ** 3}[
        shape
    ]


@pytest.mark.parametrize("shape", ["normal", "grid", "sorted", "heavy"])
@pytest.mark.parametrize("columns", [1, 3, 9, 50])
@pytest.mark.parametrize("weights", ["uniform", "distance"])
def test_predictions_equal_the_slow_ones(rng, shape, columns, weights):
    X, new = table(rng, shape, 900, columns), table(rng, shape, 2100, columns)
    y, z = rng.integers(0, 3, 900), rng.normal(size=900)
    votes = slow_votes(cdist(new, X, "seuclidean", V=X.var(axis=0, ddof=1)) ** 2, 7, weights)
    votes /= votes.sum(axis=1, keepdims=True)
    classifier = islay.KNNClassifier(n_neighbors=7, weights=weights).fit(X, y)
    assert_allclose(classifier.predict_proba(new), votes @ np.eye(3)[y], atol=1e-6)
    assert_array_equal(classifier.predict(new), classifier.predict_proba(new).argmax(axis=1))
    assert_allclose(islay.KNNRegressor(n_neighbors=7, weights=weights).fit(X, z).predict(new), votes @ z, atol=1e-6)


@pytest.mark.parametrize("search", [KDTree, BruteForce])
@pytest.mark.parametrize("unit", [1e-100, 1, 1e100])
def test_neighbours_are_exact_where_rounding_cannot_tell_them_apart(rng, search, unit):
    X = unit * (rng.choice([-1, 1], (3000, 1)) + 1e-6 * rng.normal(size=(3000, 8)))
    new = np.r_[X[:200] + 1e-7 * unit, np.full((1, 8), 1e40 * unit)]
    distances, _ = find_neighbors(search(X), new, 11)
    assert_allclose(distances, np.sort(cdist(new, X, "sqeuclidean"), axis=1)[:, :11], rtol=1e-12)


@pytest.mark.parametrize("n_features", [1, 2, 7, 64, 301])
@pytest.mark.parametrize("kind", ["standard_normal", "standard_cauchy", "mostly zero", "constant"])
def test_brute_force_is_exact_whatever_the_spread_of_the_rows(rng, n_features, kind):
    shape = 500, n_features
    if kind == "constant":
        X = np.full(shape, 3.0)
    else:
        X = (
            rng.normal(size=shape) * (rng.random((500, 1)) < 0.02)
            if kind == "mostly zero"
            else getattr(rng, kind)(shape)
        )
    new = np.r_[X[:50] + rng.normal(size=(50, n_features)) / 100, -1000 * X[:13]]
    distances, _ = find_neighbors(BruteForce(X), new, 5)
    assert_allclose(distances, np.sort(cdist(new, X, "sqeuclidean"), axis=1)[:, :5], rtol=1e-12)


def test_kneighbors_gives_positions_in_the_table(rng):
    X, weights = rng.normal(size=(60, 2)).round(), np.arange(60) % 3
    distances, positions = islay.KNNRegressor(standardize=False).fit(X, X[:, 0], weights).kneighbors(X + 0.1, 9)
    every = cdist(X + 0.1, X)
    assert_allclose(distances, np.sort(every[:, weights > 0], axis=1)[:, :9])
    assert_allclose(np.take_along_axis(every, positions, axis=1), distances)
    assert (weights[positions] > 0).all()


@pytest.mark.parametrize("shape", ["normal", "grid"])
@pytest.mark.parametrize("weights", ["uniform", "distance"])
def test_automatic_k_has_every_leave_one_out_error(rng, shape, weights):
    X = table(rng, shape, 150, 2)
    z = np.sin(2 * X[:, 0]) + 0.5 * rng.normal(size=150)
    settings = {"n_neighbors": "auto", "weights": weights, "standardize": False}
    regressor, classifier = islay.KNNRegressor(**settings).fit(X, z), islay.KNNClassifier(**settings).fit(X, z > 0)
    squared = cdist(X, X, "sqeuclidean") + np.diag(np.full(150, np.inf))
    for k in (1, 2, 7, 100):
        votes = slow_votes(squared, k, weights)
        assert regressor.leave_one_out_errors_[k - 1] == pytest.approx(
            np.mean((votes @ z / votes.sum(axis=1) - z) ** 2)
        )
        # Whichever way ties in votes go, the error lies between these.
        lead = (2 * (z > 0) - 1) * (votes @ (2 * (z > 0) - 1))
        assert np.mean(lead < -1e-9) <= classifier.leave_one_out_errors_[k - 1] + 1e-12 <= np.mean(lead <= 1e-9) + 2e-12
    assert regressor.leave_one_out_errors_[regressor.n_neighbors_ - 1] == regressor.leave_one_out_errors_.min()


def test_memory_does_not_grow_with_the_queries(rng):
    model, new = (
        islay.KNNRegressor(n_neighbors=60).fit(rng.normal(size=(300, 2)), np.arange(300)),
        rng.normal(size=(100_000, 2)),
    )
    model.predict(new[:10])
    tracemalloc.start()
    model.predict(new)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 30e6  # the neighbours of all the queries would take 98 MB


def test_too_few_rows():
    with pytest.raises(islay.DataError, match="n_neighbors=5 needs more rows"):
        islay.KNNClassifier().fit([[1], [2], [3]], [0, 1, 1])
