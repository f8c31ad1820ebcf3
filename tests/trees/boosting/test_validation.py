"""How boosting chooses its rounds and settings: by folds, by groups, or by a validation table."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.metrics import log_loss

import islay
from tests.trees.obvious import awkward_table


def test_the_depth_and_the_rounds_follow_the_data(rng):
    X, noise = rng.uniform(-1, 1, (3000, 6)), rng.normal(size=3000)
    additive, interacting, constant = (
        islay.BoostingRegressor().fit(X[:1000], (signal + noise)[:1000])
        for signal in ((X > 0).sum(axis=1), 5 * (X[:, :3] > 0).prod(axis=1), 0)
    )
    assert additive.best_params_["max_depth"] == 2 < interacting.best_params_["max_depth"]
    assert np.std(interacting.predict(X[1000:]) - 5 * (X[1000:, :3] > 0).prod(axis=1)) < 0.55
    assert np.std(constant.predict(X[1000:])) < 0.1
    assert additive.n_estimators_ == additive.validation_losses_.argmin() + 1 > 3 * constant.n_estimators_


@pytest.mark.parametrize("classes", [0, 3])
def test_the_mean_of_the_folds_models_has_stages_and_saves(classes, tmp_path):
    X, y, weights = awkward_table(0, rows=600, levels=150, classes=classes)
    model = (islay.BoostingClassifier if classes else islay.BoostingRegressor)().fit(X, y, weights)
    model.save(tmp_path / "m")
    loaded = islay.load(tmp_path / "m")
    predict = "predict_proba" if classes else "predict"
    first, last = getattr(loaded, f"staged_{predict}")(X, [0, model.n_estimators_])
    assert_allclose(first[0], np.average(np.eye(3)[y] if classes else y, axis=0, weights=weights))
    assert_array_equal(last, getattr(model, predict)(X))
    assert (loaded.n_models_, loaded.best_params_) == (8, model.best_params_)
    assert loaded.summary().to_dict() == model.summary().to_dict()
    for n_jobs in (1, 3, 20):
        assert_array_equal(getattr(clone(model).set_params(n_jobs=n_jobs).fit(X, y, weights), predict)(X), last)


@pytest.mark.parametrize("options", [{"max_depth": 3}, {"learning_rate": 0.1}, {"early_stopping": False}])
def test_a_given_tuning_parameter_leaves_the_others_fixed(options):
    X, y, _ = awkward_table(0)
    spelled_out = islay.BoostingRegressor(
        n_estimators=100, learning_rate=0.1, max_depth=3, min_samples_leaf=10, subsample=1
    )
    assert_array_equal(islay.BoostingRegressor(**options).fit(X, y).predict(X), spelled_out.fit(X, y).predict(X))


def test_cross_validation_keeps_the_settings_that_are_given():
    X, y, _ = awkward_table(0, rows=200)
    model = islay.BoostingRegressor(n_estimators="cv", max_depth=1, subsample=1.0).fit(X, y)
    assert {"max_depth": 1, "subsample": 1.0}.items() <= model.best_params_.items()
    assert model._solution.trees.mean_leaves <= 2 < model.n_models_
    with pytest.raises(islay.OptionError, match="only one"):
        model.set_params(early_stopping=True).fit(X, y)


def test_a_table_too_short_for_folds_says_so():
    model = islay.BoostingRegressor().fit(np.arange(20.0)[:, None], np.arange(20.0))
    assert model.n_estimators_ == 100
    assert any("too few rows" in note for note in model.summary().notes)


def grouped_table(rng, n_groups):
    """The predictors tell a row's group, and the groups' responses are unrelated."""
    groups = np.repeat(np.arange(n_groups), 15)
    table = pd.DataFrame(
        rng.normal(size=(n_groups, 4))[groups] + rng.normal(scale=0.01, size=(len(groups), 4)), columns=[*"abcd"]
    )
    return table.assign(patient=groups, y=rng.normal(size=n_groups)[groups] + rng.normal(scale=0.1, size=len(groups)))


@pytest.mark.parametrize("options", [{}, {"early_stopping": True, "n_estimators": 300, "validation_fraction": 0.3}])
def test_rows_are_held_out_by_their_groups(options, rng):
    table, new = grouped_table(rng, 60), grouped_table(rng, 400)
    constant = np.mean((new.y - table.y.mean()) ** 2)
    model = islay.BoostingRegressor("y ~ .", **options).fit(table, groups="patient")
    assert model.feature_names_in_.tolist() == [*"abcd"]
    assert np.mean((model.predict(new) - new.y) ** 2) < 1.1 * constant
    unnamed = table.drop(columns="patient")
    assert_array_equal(clone(model).fit(unnamed, groups=table.patient).predict(new), model.predict(new))
    assert np.mean((clone(model).fit(unnamed).predict(new) - new.y) ** 2) > 1.2 * constant


@pytest.mark.parametrize("options", [{}, {"early_stopping": True}])
@pytest.mark.parametrize("sizes", [(595, 5), (540, 30, 30), (597, 1, 1, 1)])
def test_the_largest_group_is_not_held_out_if_it_is_most_of_the_rows(sizes, options, rng):
    X = rng.normal(size=(600, 1))
    model = islay.BoostingRegressor(**options).fit(X, 2 * X[:, 0], groups=np.repeat(np.arange(len(sizes)), sizes))
    assert model.score(X, 2 * X[:, 0]) > 0.9


def test_a_comparison_passes_its_groups_on_and_does_not_tune_again(rng):
    table = grouped_table(rng, 60).eval("y = y + 2 * a")
    result = islay.compare("y ~ .", table, models=["boosting"], groups="patient", cv=3)
    assert result.best.n_estimators is None
    assert result.best.validation_losses_.min() > 0.5  # With the groups split, it would be near 0.01.


def test_copies_of_a_row_are_held_out_together(rng):
    X, y = np.tile(rng.normal(size=(200, 3)), (3, 1)), np.tile(rng.normal(size=200), 3)
    assert islay.BoostingRegressor().fit(X, y).validation_losses_.min() > 0.9 * y.var()


def test_a_table_of_counts_is_held_out_by_observation():
    cells = pd.MultiIndex.from_product([[*"abcd"], [*"uvw"], [0, 1]], names=["g", "h", "y"]).to_frame(index=False)
    risks = np.linspace(0.1, 0.9, 12)
    counts = np.rint(300 * np.column_stack([1 - risks, risks])).ravel()
    model = islay.BoostingClassifier("y ~ g + h").fit(cells, sample_weight=counts)
    assert_allclose(model.predict_proba(cells[::2])[:, 1], risks, atol=0.03)


def test_a_class_of_one_row_keeps_a_probability(rng):
    X = rng.normal(size=(200, 2))
    y = np.append(X[:-1, 0] > 0, 2)
    assert islay.BoostingClassifier().fit(X, y).predict_proba(X)[-1, 2] > 1e-3


@pytest.mark.parametrize("options", [{}, {"n_estimators": 400}, {"n_estimators": 30, "early_stopping": False}])
def test_a_validation_table_takes_the_place_of_held_out_rows(options):
    X, y, weights = awkward_table(0, rows=500, levels=100, classes=2)
    table = X.assign(y=y, w=weights)
    model = islay.BoostingClassifier("y ~ .", **options).fit(table[:300], sample_weight="w", X_val=table[300:])
    with pytest.warns(islay.UnseenLevelWarning):
        stages = list(model.staged_predict_proba(table[300:]))
    losses = [log_loss(y[300:], stage, sample_weight=weights[300:]) for stage in stages[-3:]]
    assert_allclose(model.validation_losses_[: len(stages)][-3:], losses)
    assert model.n_estimators_ == (30 if "early_stopping" in options else model.validation_losses_.argmin() + 1)


def test_a_bad_validation_table_is_named():
    X, y, _ = awkward_table(0)
    model = islay.BoostingRegressor()
    with pytest.raises(islay.DataError, match=r"validation table.*smooth"):
        model.fit(X, y, X_val=X.drop(columns="smooth"), y_val=y)
    with pytest.raises(islay.OptionError, match="y_val"):
        model.fit(X, y, X_val=X)
    with pytest.raises(islay.DataError, match="groups has 3"):
        model.fit(X, y, groups=[1, 2, 3])
