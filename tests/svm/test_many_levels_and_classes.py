"""The routes for a factor of many levels and for many classes, against dense dummies and against libsvm."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.svm import SVC

import islay


@pytest.fixture(scope="module")
def shops():
    generator = np.random.default_rng(0)
    table = pd.DataFrame({"x": generator.normal(5, size=1200), "shop": np.arange(1200) % 120})
    y = table.x + np.sin(table.shop) + generator.normal(size=1200) > 5
    table["shop"] = table.shop.map("s{:03}".format)
    return table, pd.get_dummies(table, drop_first=True).to_numpy(float), y


@pytest.mark.parametrize("settings", [{}, {"kernel": "linear"}, {"kernel": "polynomial", "degree": 2, "gamma": 0.01}])
def test_a_factor_of_many_levels_agrees_with_its_dense_dummies(shops, settings, tmp_path):
    table, dummies, y = shops
    model, dense = (islay.SVMClassifier(tol=1e-8, unseen="average", **settings).fit(X, y) for X in (table, dummies))
    assert model._expansion.feature_map.is_sparse
    assert_array_equal(model.support_vectors_, dummies[model.support_])
    model.save(tmp_path / "model.islay")
    assert_allclose(islay.load(tmp_path / "model.islay").margins(table), dense.margins(dummies), atol=1e-5)

    with pytest.warns(islay.errors.UnseenLevelWarning):
        margins = model.margins(table[:20].assign(shop="new"))
    average = np.column_stack([dummies[:20, 0], np.tile(dummies[:, 1:].mean(axis=0), (20, 1))])
    assert_allclose(margins, dense.margins(average), atol=1e-5)


def test_large_units_beside_sparse_dummies_keep_their_digits(shops):
    table, dummies, y = shops
    far = 1e7 * (np.arange(len(y)) % 2)
    tables = table.assign(x=table.x + far), np.column_stack([dummies[:, 0] + far, dummies[:, 1:]])
    margins = [islay.SVMClassifier(standardize=False, gamma=1, tol=1e-8).fit(X, y).margins(X[:50]) for X in tables]
    assert_allclose(*margins, atol=1e-5)


def test_partial_dependence_with_sparse_dummies_is_the_mean_margin(shops):
    table, _, y = shops
    model = islay.SVMClassifier().fit(table, y)
    assert sparse.issparse(model._expansion.support_vectors)
    rows = table[:40]
    dependence = model.partial_dependence(rows, "x", points=3)
    assert_allclose(dependence.iloc[:, 1], [model.margins(rows.assign(x=x)).mean() for x in dependence.index])


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_many_classes_agree_with_libsvm(kernel):
    generator = np.random.default_rng(0)
    y = generator.permutation(np.repeat(np.arange(70), generator.integers(2, 6, 70)))
    X = generator.normal(size=(70, 4))[y] + generator.normal(size=(len(y), 4)) / 4
    new = generator.normal(size=(40, 4))
    settings = {"kernel": kernel, "gamma": 0.3, "C": 5.0, "tol": 1e-9}
    model = islay.SVMClassifier(standardize=False, **settings).fit(X, y)
    libsvm = SVC(decision_function_shape="ovo", **settings).fit(X, y)
    assert_allclose(model.margins(new), libsvm.decision_function(new), atol=1e-3)
    votes = libsvm.set_params(decision_function_shape="ovr").decision_function(new).round()
    assert_array_equal(model.decision_function(new).round(), votes)
