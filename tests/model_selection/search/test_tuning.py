"""Tuning's shortcuts give the errors of fitting every setting."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone, is_classifier

import islay
from islay.catalog import ESTIMATORS, estimator_class
from islay.model_selection.search.hyperparameters import HYPERPARAMETERS

COSTS = {"gamma": [0.1, 1], "C": [10, 0.1, 1, 100]}


@pytest.mark.parametrize(
    ("model", "grid", "metric", "tolerance"),
    [
        (
            islay.KNNClassifier("g ~ k + flag + z"),
            {"n_neighbors": [9, 1, 4], "weights": ["uniform", "distance"]},
            "brier",
            0,
        ),
        (islay.KNNClassifier("y ~ k + g"), {"n_neighbors": [1, 2, 30]}, "error", 0),
        (islay.KNNRegressor("z ~ a + g"), {"n_neighbors": [2, "auto", 20]}, "mse", 0),
        (islay.TreeRegressor("z ~ a + b + g"), {"ccp_alpha": [0.1, 0, 0.01]}, "mse", 0),
        (islay.TreeClassifier("y ~ a + b + g"), {"ccp_alpha": [0.1, 0.005, 0.02]}, "brier", 0),
        (islay.BoostingClassifier("g ~ a + z"), {"n_estimators": [30, 5], "max_depth": [1, 2]}, "log_loss", 0),
        (islay.BoostingRegressor("z ~ a + g", subsample=0.5), {"n_estimators": [30, 5]}, "mae", 0),
        (islay.SVMRegressor("z ~ a + b + g", tol=1e-8), COSTS, "mse", 1e-6),
        (islay.SVMClassifier("y ~ a + b"), COSTS, "auc", 1e-6),
        (islay.SVMClassifier("g ~ a + b + z", class_weight={"u": 2}), COSTS, "error", 0),
        (islay.SVMClassifier("g ~ a + z", kernel="poly", multiclass="ova"), {"C": [0.01, 0.1]}, "error", 0),
        (islay.SupportVectorClassifier("y ~ a + b"), {"C": [0.1, 1, 10]}, "error", 0),
        (islay.QDA("y ~ a + b"), {"shrinkage": [0, 0.5]}, "log_loss", 0),
    ],
    ids=lambda value: type(value).__name__,
)
def test_shared_work_gives_each_settings_own_error(mixed, rng, model, grid, metric, tolerance):
    options = {"sample_weight": rng.integers(1, 3, len(mixed)), "metric": metric, "cv": 3}
    table = islay.tune(model, mixed, grid=grid, **options).table
    each = [
        islay.cross_validate(clone(model).set_params(**params), mixed, **options)
        for params in table[list(grid)].to_dict("records")
    ]
    assert_allclose(table.error, [cv.error for cv in each], 1e-9, tolerance)
    assert_allclose(table.standard_error, [cv.standard_error for cv in each], 1e-9, tolerance)


@pytest.mark.parametrize("kernel", ["radial", "linear"])
def test_warm_starts_on_a_long_table(rng, kernel):
    X = rng.normal(size=(3400, 4))
    y, model = np.sin(2 * X[:, 0]) + X[:, 1] + rng.normal(size=3400), islay.SVMRegressor(kernel=kernel, tol=2e-4)
    found = islay.tune(model, X, y, grid={"C": [0.1, 1, 5]}, cv=2, metric="mse").table.error
    assert_allclose(found, [islay.cross_validate(model.set_params(C=C), X, y, cv=2).error for C in (0.1, 1, 5)], 1e-4)


def test_a_forest_is_tuned_out_of_bag_unless_rows_belong_together(mixed):
    model = islay.RandomForestRegressor("z ~ a + b + g + k", n_estimators=60)
    tuned = islay.tune(model, mixed)
    oob_errors = [clone(model).set_params(max_features=m).fit(mixed).oob_error_ for m in tuned.table.max_features]
    assert_allclose(tuned.table.error**2, oob_errors)
    assert "grouped folds" in str(islay.tune(model, mixed, groups=mixed.index // 4))


@pytest.mark.filterwarnings("ignore::islay.errors.SeparationWarning")
@pytest.mark.parametrize("name", sorted(ESTIMATORS.keys() - {"GLM", "LinearRegression", "MaximalMarginClassifier"}))
def test_every_model_has_a_default_grid(mixed, name, tmp_path):
    model = estimator_class(name)()
    tuned = islay.tune(model.set_params(formula=("y" if is_classifier(model) else "z") + " ~ a + b + g"), mixed, cv=3)
    assert len(tuned.table) > 1
    assert tuned.error == pytest.approx(tuned.table.error.min(), rel=1e-12)
    for_log_loss = {"prune_by": "gini", "smoothing": 1, "probability": True}
    adjusted = {option: value for option, value in for_log_loss.items() if hasattr(model, option)}
    assert tuned.best.get_params() == model.get_params() | tuned.best_params | adjusted | {"unseen": "average"}
    assert all(f"{option}={value}" in tuned.notes[0] for option, value in adjusted.items())
    assert tuned.best.score(mixed) > 0.7
    assert tuned.plot().axes[0].get_xlabel() in tuned.best_params
    assert not hasattr(model, "n_features_in_")


def test_the_one_standard_error_rule_takes_the_simplest(mixed):
    lowest, simple = (islay.tune(islay.KNNRegressor("z ~ a"), mixed, rule=rule) for rule in ("min", "1se"))
    (bound,) = lowest.table.query("chosen").eval("error + standard_error")
    assert simple.best_params["n_neighbors"] == lowest.table.n_neighbors[lowest.table.error <= bound].max()
    assert simple.best_params["n_neighbors"] > lowest.best_params["n_neighbors"]


def test_the_rule_knows_which_way_every_option_makes_a_model_simpler(mixed):
    grid = {"min_weight_fraction_leaf": [0.05, 0.06]}
    assert islay.tune(islay.TreeRegressor("z ~ a"), mixed, grid=grid, rule="1se").best_params == {
        "min_weight_fraction_leaf": 0.06
    }
    numeric = {
        option
        for estimator in map(estimator_class, ESTIMATORS)
        for option in estimator().get_params()
        if any(map(estimator._rules[option].accepts, (0.25, 3)))
    }
    assert numeric - HYPERPARAMETERS.keys() == {"cache_size", "cv", "n_jobs", "positive", "quantile", "random_state"}


def test_only_a_default_grid_is_extended(rng):
    X = rng.uniform(-1, 1, (400, 1))
    model, y = islay.SVMRegressor(), np.sin(18 * X[:, 0]) + rng.normal(size=400) / 10
    tuned = islay.tune(model, X, y, cv=3)
    assert 4 < tuned.best_params["gamma"] < tuned.table.gamma.max()
    assert tuned.table.error.notna().all()
    given = islay.tune(model, X, y, grid={"gamma": [0.2, 1, 4]}, cv=3)
    assert given.table.gamma.tolist() == [0.2, 1, 4]


def test_scores_are_tuned_by_the_log_loss_of_their_calibration(mixed):
    grid = {"C": [0.01, 1.0]}
    tuned = islay.tune(islay.SVMClassifier("y ~ a + b + g"), mixed, grid=grid)
    exact = islay.tune(islay.SVMClassifier("y ~ a + b + g", probability=True), mixed, grid=grid)
    assert_allclose(tuned.table.error, exact.table.error, atol=0.1)
    assert tuned.best_params == exact.best_params


def test_formulas_are_compared_on_the_same_rows(mixed):
    mixed.loc[:9, "b"] = np.nan
    model, grid = islay.LinearRegression(missing="drop"), {"formula": ["z ~ a", "z ~ a + log(b)"]}
    tuned = islay.tune(model, mixed, grid=grid)
    assert_allclose(tuned.table.error, islay.tune(model, mixed[10:], grid=grid).table.error)
    assert tuned.best.formula == "z ~ a + log(b)"


def test_a_setting_that_cannot_be_fitted_is_listed(mixed):
    tuned = islay.tune(islay.KNNClassifier("y ~ a"), mixed, grid={"n_neighbors": [5, 115]})
    assert tuned.table.error.isna().tolist() == [False, True]
    assert "needs more rows" in tuned.table.note[1]


@pytest.mark.parametrize(
    ("model", "grid", "words"),
    [
        (islay.LinearRegression("z ~ a"), None, "nothing to tune"),
        (islay.LDA("y ~ a"), {"shrinkge": [0]}, "Did you mean 'shrinkage'"),
        (islay.LDA("y ~ a"), {"shrinkage": [0, 7]}, "shrinkage must be"),
        (islay.LDA("y ~ a"), {"shrinkage": []}, "no values"),
        (islay.LDA(), {"formula": ["y ~ a", "g ~ a"]}, "one response"),
        (islay.KNNClassifier("y ~ a"), {"n_neighbors": [500]}, "needs more rows"),
        ("lda", None, "one of islay's"),
    ],
)
def test_mistakes_are_named(mixed, model, grid, words):
    with pytest.raises(islay.IslayError, match=words):
        islay.tune(model, mixed, grid=grid)


def test_a_summary_has_stable_keys_and_shows_options_as_they_are_typed(mixed):
    summary = islay.tune(islay.SVMRegressor("z ~ a"), mixed, grid={"C": [1, 2], "gamma": [1]}, cv=2).summary()
    assert list(summary.to_dict()["tables"]["settings_best_first"][0]) == ["c", "gamma", "error", "standard_error"]
    assert summary.tables[0].headings == ["C", "gamma", "Error", "Standard error"]
