"""Monotone constraints, column sampling and random cuts."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import islay
from tests.trees.obvious import awkward_table


def changes_along(predict, X, name):
    """The changes in 40 rows' predictions as one predictor rises."""
    grid = np.linspace(X[name].min(), X[name].max(), 60)
    return np.diff(predict(X.iloc[np.repeat(np.arange(40), 60)].assign(**{name: np.tile(grid, 40)})).reshape(40, -1))


@pytest.mark.parametrize("options", [{}, {"n_estimators": 30, "max_depth": 6, "min_samples_leaf": 1, "subsample": 0.5}])
@pytest.mark.parametrize("loss", ["squared_error", "huber", "quantile", "gamma"])
def test_constraints_hold_for_every_row(loss, options):
    X, y, weights = awkward_table(0, rows=300)
    y = np.exp((y + np.sin(4 * X.smooth) - 3 * X.gappy.fillna(0)) / 5)
    model = islay.BoostingRegressor(loss=loss, monotonic_cst={"smooth": 1, "gappy": -1}, **options).fit(X, y, weights)
    for name, direction in model.monotonic_cst.items():
        changes = direction * changes_along(model.predict, X, name)
        assert changes.min() >= -1e-12
        assert changes.sum(axis=1).mean() > 0.2


def test_a_constraint_against_the_data_gives_a_constant():
    X = np.arange(100.0)[:, None]
    assert_allclose(islay.BoostingRegressor(n_estimators=5, monotonic_cst=[-1]).fit(X, X[:, 0]).predict(X), 49.5)


@pytest.mark.parametrize("positive", ["no", "yes"])
def test_a_constraint_is_on_the_positive_class(positive, rng, tmp_path):
    X = pd.DataFrame({"z": rng.normal(size=300), "x": rng.normal(size=300)})
    y = np.where(np.abs(X.x) + X.z > 1, "yes", "no")
    islay.BoostingClassifier("~ x + z", n_estimators=30, monotonic_cst=[0, 1], positive=positive).fit(X, y).save(
        tmp_path / "m"
    )
    model = islay.load(tmp_path / "m")
    changes = changes_along(lambda rows: model.predict_proba(rows)[:, int(positive == "yes")], X, "x")
    assert changes.min() >= 0 < changes.max()
    assert model.summary().to_dict()["monotone"] == "rising in x"


@pytest.mark.parametrize(
    ("formula", "constraints", "message"),
    [
        ("~ .", {"smoth": 1}, "smooth"),
        ("~ .", {"group": 1}, "no order"),
        ("~ .", [1, 0], "lists 2 directions, but there are 5"),
        ("~ .", {"smooth": 2}, "1, -1 or 0"),
        ("~ smooth * few", {"smooth": 1}, "other terms too"),
        ("~ .", {"smooth": 1}, "more classes"),
    ],
)
def test_a_constraint_that_cannot_hold_is_refused(formula, constraints, message):
    X, y, _ = awkward_table(0, classes=3 if message == "more classes" else 2)
    with pytest.raises(islay.OptionError, match=message):
        islay.BoostingClassifier(formula, monotonic_cst=constraints).fit(X, y)


@pytest.mark.parametrize(("max_features", "fraction"), [(1, 0.2), (0.6, 0.6), (None, 1)])
def test_the_best_column_is_drawn_in_its_fraction_of_the_splits(max_features, fraction, rng):
    X = rng.normal(size=(300, 5))
    model = islay.BoostingRegressor(n_estimators=600, learning_rate=1e-4, max_depth=1, max_features=max_features)
    trees = model.fit(X, X[:, 3])._solution.trees
    assert np.mean(trees.split_columns[trees.roots] == 3) == pytest.approx(fraction, abs=0.06)


def test_random_cuts_cover_the_range_and_respect_the_size_of_a_leaf():
    X = np.arange(200.0)[:, None]
    model = islay.BoostingRegressor(n_estimators=2000, learning_rate=1e-4, max_depth=1, splitter="random").fit(
        X, X[:, 0]
    )
    trees = model._solution.trees
    thresholds = trees.thresholds[trees.roots]
    assert (thresholds.min(), thresholds.max()) == (9.5, 189.5)
    assert len(np.unique(thresholds)) > 170


@pytest.mark.parametrize("max_bins", [8, None])
def test_random_cuts_send_the_training_rows_where_prediction_does(max_bins):
    X, y, weights = awkward_table(1, rows=500)
    model = islay.BoostingRegressor(n_estimators=20, max_depth=6, splitter="random", subsample=0.5, max_bins=max_bins)
    errors = (model.fit(X, y, weights).predict(X) - y) ** 2
    assert model.training_loss_ == pytest.approx(np.average(errors, weights=weights), rel=1e-12)
    assert model.training_loss_ < y.var() / 2
