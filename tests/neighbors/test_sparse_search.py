"""KNN on sparse rows, against SciPy's distances and against the same rows as a dense matrix."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist

import islay
from islay.neighbors.search import find_neighbors
from islay.neighbors.sparse_search import SparseSearch


@pytest.mark.parametrize("offset", [0, 1e9], ids=["plain", "scores that cancel"])
def test_the_search_is_exact(offset):
    generator = np.random.default_rng(0)
    X = generator.normal(size=(340, 60)) * (generator.random((340, 60)) < 0.04)
    X[:, 7] = offset + generator.normal(size=340)  # a full column
    X[[5, 320]] = 0
    found = find_neighbors(SparseSearch(sparse.csr_array(X[:300])), sparse.csr_array(X[300:]), 6)
    distances = cdist(X[300:], X[:300], "sqeuclidean")
    assert_allclose(found.squared_distances, np.sort(distances)[:, :6], rtol=1e-12)
    assert_allclose(np.take_along_axis(distances, found.indices, 1), found.squared_distances, rtol=1e-12)


@pytest.mark.parametrize("n_neighbors", [4, "auto"])
@pytest.mark.parametrize("decimals", [0, 9], ids=["duplicates and ties", "distinct"])
def test_a_factor_of_many_levels_agrees_with_its_dense_dummies(n_neighbors, decimals, tmp_path):
    generator = np.random.default_rng(1)
    table = pd.DataFrame({"x": generator.normal(5, size=700).round(decimals), "shop": np.arange(700) % 150})
    table["shop"] = table.shop.map("s{:03}".format)
    y = table.x + generator.normal(size=700)
    dummies = pd.get_dummies(table, drop_first=True).to_numpy(float)
    model = islay.KNNRegressor(n_neighbors=n_neighbors, unseen="average").fit(table[:600], y[:600])
    dense = islay.KNNRegressor(n_neighbors=n_neighbors).fit(dummies[:600], y[:600])
    assert sparse.issparse(model._solution.points)
    assert model.n_neighbors_ == dense.n_neighbors_
    model.save(tmp_path / "model.islay")
    assert_allclose(islay.load(tmp_path / "model.islay").predict(table[600:]), dense.predict(dummies[600:]))
    assert_allclose(model.kneighbors(table[600:])[0], dense.kneighbors(dummies[600:])[0])

    with pytest.warns(islay.errors.UnseenLevelWarning):
        distances = model.kneighbors(table[600:].assign(shop="new"))[0]
    average = np.column_stack([dummies[600:, 0], np.tile(dummies[:600, 1:].mean(axis=0), (100, 1))])
    assert_allclose(distances, dense.kneighbors(average)[0])


def test_a_sparse_matrix_stays_sparse():
    X = sparse.random_array((250, 400), density=0.01, format="csr", rng=0)
    y = np.arange(200) % 3
    model, dense = (islay.KNNClassifier().fit(rows, y) for rows in (X[:200], X[:200].toarray()))
    assert sparse.issparse(model._solution.points)
    for queries in (X[200:], X[200:].toarray()):
        assert_array_equal(model.predict_proba(queries), dense.predict_proba(X[200:]))
