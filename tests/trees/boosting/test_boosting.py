"""Boosting: its losses, bins, stages and early stopping."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax
from sklearn.base import clone
from sklearn.ensemble import GradientBoostingClassifier, GradientBoostingRegressor
from sklearn.metrics import log_loss

import islay
from tests.trees.obvious import awkward_table, best_first_leaves


@pytest.mark.parametrize("classes", [0, 2, 4])
def test_exact_boosting_is_scikit_learns(classes, rng):
    X = rng.normal(size=(2500, 4)).astype(np.float32)
    y = X[:, 0] * X[:, 1] + X[:, 2] + rng.normal(size=2500)
    options = {"n_estimators": 6, "max_depth": 2, "min_samples_leaf": 30}
    if not classes:
        ours, theirs = islay.BoostingRegressor(**options).fit(X, y), GradientBoostingRegressor(**options).fit(X, y)
        assert_allclose(ours.predict(X), theirs.predict(X), atol=1e-9)
        assert ours.training_loss_ == pytest.approx(np.mean((y - theirs.predict(X)) ** 2))
    else:
        y = np.digitize(y, [0.3, 1, 2][: classes - 1])
        ours, theirs = islay.BoostingClassifier(**options).fit(X, y), GradientBoostingClassifier(**options).fit(X, y)
        assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-9)
        assert ours.training_loss_ == pytest.approx(log_loss(y, theirs.predict_proba(X)))
    assert_allclose(ours.feature_importances_, theirs.feature_importances_, atol=1e-8)


@pytest.mark.parametrize("rows", [91, 2400])
def test_absolute_loss_steps_to_the_leaves_medians(rows):
    X, y, weights = awkward_table(1, rows)
    X, y = X[["few", "pair"]], y.round(1)
    model = islay.BoostingRegressor(loss="absolute_error", n_estimators=1, learning_rate=1, max_leaf_nodes=4)
    predicted = model.fit(X, y, weights).predict(X)
    start = np.median(np.repeat(y, weights))
    for leaf in best_first_leaves(X, np.sign(y - start), weights, 4, min_leaf_weight=10):
        assert_allclose(predicted[leaf], np.median(np.repeat(y[leaf], weights[leaf])), atol=1e-12)


def test_absolute_loss_ignores_outliers(rng):
    X = rng.random((500, 1))
    y = np.where(rng.random(500) < 0.1, 1e9, X[:, 0])
    assert np.abs(islay.BoostingRegressor(loss="absolute_error").fit(X, y).predict(X) - X[:, 0]).mean() < 0.03


@pytest.mark.parametrize("max_bins", [3, 255, 1000, None])
@pytest.mark.parametrize("loss", ["squared_error", "absolute_error"])
def test_predictions_reproduce_the_training_loss(max_bins, loss):
    X, y, weights = awkward_table(2, rows=3000, levels=30)
    model = islay.BoostingRegressor(n_estimators=15, max_depth=5, subsample=0.3, max_bins=max_bins, loss=loss)
    errors = np.abs(model.fit(X, y, weights / 1.7).predict(X) - y) ** (2 if loss == "squared_error" else 1)
    assert model.training_loss_ == pytest.approx(np.average(errors, weights=weights), rel=1e-12)


@pytest.mark.parametrize("options", [{"max_depth": 2}, {"max_leaf_nodes": 30, "max_bins": None}])
@pytest.mark.parametrize("classes", [0, 3])
def test_level_wise_and_row_wise_predictions_are_identical(classes, options):
    """Many rows are predicted level-wise, on bins of one byte or of two, and a few rows row-wise."""
    X, y, _ = awkward_table(3, rows=2100, levels=70, classes=classes)
    model = (islay.BoostingClassifier if classes else islay.BoostingRegressor)(n_estimators=60, **options).fit(X, y)
    method = model.decision_function if classes else model.predict
    assert_array_equal(method(X), np.concatenate([method(X[start : start + 150]) for start in range(0, 2100, 150)]))
    trees = model._solution.trees
    assert trees.sweep.dtype.itemsize == 1 + ("max_bins" in options)
    assert trees.sweep.beats_row_wise(trees.depths, has_factors=True)


def test_bins_are_used_on_large_tables_only(rng):
    x = np.append(np.zeros(5000), rng.random(1000))
    model = islay.BoostingRegressor(n_estimators=1, max_depth=20, min_samples_leaf=1)
    assert len(np.unique(model.fit(x[-1000:, None], x[-1000:]).predict(x[:, None]))) == 1000
    assert model.summary().to_dict()["splits"] == "exact"
    # The common value takes one bin, and leaves the others to the rest.
    assert 240 < len(np.unique(model.fit(x[:, None], x).predict(x[:, None]))) <= 255
    assert len(np.unique(model.set_params(max_bins=4).fit(x[-1000:, None], x[-1000:]).predict(x[:, None]))) == 4


def test_a_subsample_has_its_fraction_of_the_rows():
    # Only the rows in the subsample get leaves of their own.
    X = np.arange(4000.0)[:, None]
    model = islay.BoostingRegressor(n_estimators=1, max_depth=30, min_samples_leaf=1, subsample=0.25)
    assert len(np.unique(model.fit(X, X[:, 0]).predict(X))) == pytest.approx(1000, abs=90)


@pytest.mark.parametrize("classes", [2, 3])
def test_stages_are_shorter_fits(classes, monkeypatch):
    monkeypatch.setattr("islay.trees.boosting.base._MAX_STAGED_SCORES", 600)
    X, y, _ = awkward_table(0, classes=classes)
    model = islay.BoostingClassifier(n_estimators=12, subsample=0.8).fit(X, y)
    shorter = [clone(model).set_params(n_estimators=count).fit(X, y) for count in (1, 7, 12)]
    assert_array_equal(list(model.staged_predict(X, [1, 7, 12])), [each.predict(X) for each in shorter])
    assert_array_equal(list(model.staged_predict_proba(X))[6], shorter[1].predict_proba(X))
    *_, scores = model.staged_decision_function(X)
    assert_array_equal(scores, model.decision_function(X))
    assert_allclose(softmax(scores if classes > 2 else np.c_[0 * scores, scores], axis=1), model.predict_proba(X))
    for stages in ([13], [3, 2], [1.5], 4):
        with pytest.raises(islay.OptionError, match="stages must be"):
            model.staged_predict(X, stages)


@pytest.mark.parametrize("classes", [0, 3])
def test_early_stopping_keeps_the_best_round(classes):
    X, y, _ = awkward_table(0, rows=400, classes=classes)
    model = (islay.BoostingClassifier if classes else islay.BoostingRegressor)(n_estimators=2000, n_iter_no_change=25)
    overfitted = clone(model).fit(X[:250], y[:250])
    losses = model.set_params(early_stopping=True, validation_fraction=0.3).fit(X[:250], y[:250]).validation_losses_
    assert model.n_estimators_ == losses.argmin() + 1 == len(losses) - 25
    if classes:
        assert log_loss(y[250:], model.predict_proba(X[250:])) < log_loss(y[250:], overfitted.predict_proba(X[250:]))
    else:
        assert model.score(X[250:], y[250:]) > overfitted.score(X[250:], y[250:])
    with pytest.raises(islay.DataError, match="no row to hold out"):
        model.fit(X[:3], y[:3] + np.arange(3))


def test_separable_and_rare_classes_stay_finite(rng):
    X = rng.normal(size=(3000, 2))
    y = np.digitize(X[:, 0], [0, 3])
    model = islay.BoostingClassifier(n_estimators=400, learning_rate=1, min_samples_leaf=1).fit(X, y)
    assert np.isfinite(model.decision_function(X)).all()
    assert model.score(X, y) == 1


@pytest.mark.parametrize("classes", [0, 3])
def test_any_number_of_threads_gives_one_model(classes, monkeypatch):
    monkeypatch.setattr("islay.trees.boosting.preparation.usable_cores", lambda: 5)
    X, y, weights = awkward_table(0, rows=12_000, levels=40, classes=classes)
    model = (islay.BoostingClassifier if classes else islay.BoostingRegressor)(n_estimators=8, subsample=0.6)
    fits = [clone(model).set_params(n_jobs=count, max_leaf_nodes=9).fit(X, y, weights) for count in (1, 2, 5)]
    for other in fits[1:]:
        assert_array_equal(other._solution.trees.nodes, fits[0]._solution.trees.nodes)
        assert other.summary().to_dict() == fits[0].summary().to_dict()
