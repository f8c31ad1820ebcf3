"""compare: nested tuning, the ranking, and the models that are left out."""

import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.model_selection import KFold

import islay
from examples.chapter4_scenarios import SCENARIOS
from islay.catalog import MODELS
from tests.reference import r_table


@pytest.mark.parametrize("task", ["classification", "regression"])
def test_shuffled_labels_give_every_model_the_error_of_chance(rng, task):
    X, y = rng.normal(size=(400, 6)), rng.permutation(400) % 2
    result = islay.compare(None, X, y, task=task, cv=4)
    by_default = {name for name, kind in MODELS.items() if kind.run_order and task in kind.by_task}
    assert set(result.table.model) == {"baseline", "lasso", "ridge"} | by_default
    if task == "classification":
        assert result.table.accuracy.between(0.5 - 0.08, 0.5 + 0.08).all()  # about three standard errors
    else:
        assert (result.table.mse > 0.98 * 0.25).all()
    assert result.best_name == "baseline"
    assert "No model clearly beats the baseline" in result.verdict


def test_tuning_is_nested(rng):
    """The best of many noise columns looks good to the folds that chose it, and to no others."""
    table = pd.DataFrame(rng.normal(size=(30, 101)), columns=["y", *(f"x{index}" for index in range(100))])
    model, grid = islay.LinearRegression("y ~ ."), {"formula": [f"y ~ x{index}" for index in range(100)]}
    result = islay.compare("y ~ .", table, models={"one": model}, grids={"one": grid}, cv=5, metric="mse")
    errors = result.table.set_index("model").error
    assert (
        islay.tune(model, table, grid=grid, cv=5, metric="mse").error < 0.9 * errors["baseline"] < 0.9 * errors["one"]
    )


@pytest.mark.parametrize(
    ("scenario", "shape"),
    [("normal", "linear"), ("quadratic logit", "moderately curved"), ("complicated", "complicated")],
)
def test_the_verdict_names_the_boundary(rng, scenario, shape):
    """One table may mislead, and then the verdict should admit that it might."""
    results = [
        islay.compare(None, *SCENARIOS[scenario][1](rng, 600), models=["logistic", "qda", "knn"]) for _ in range(5)
    ]
    assert sum(f"The boundary looks {shape}:" in result.verdict for result in results) >= 3
    assert all(result.shape == shape or "so it may be" in result.verdict for result in results)


def test_the_table_and_the_choice(mixed, tmp_path):
    models = {"line": islay.LinearRegression(), "near": islay.KNNRegressor(), "gam": "gam"}
    result = islay.compare("z ~ a + b + g", mixed, models=models, cv=KFold(6))
    table, folds = result.table.set_index("model"), {name: cv.fold_errors for name, cv in result.validations.items()}
    alone = islay.cross_validate(islay.KNNRegressor("z ~ a + b + g"), mixed, cv=KFold(6), metric="rmse")
    assert_allclose(folds["near"], alone.fold_errors)
    excess = folds["near"] - folds[table.index[0]]
    half = stats.t.ppf(0.975, 5) * np.sqrt((1 / 6 + 1 / 5) * excess.var(ddof=1))
    assert_allclose(
        table.loc["near", ["difference", "lower", "upper"]].astype(float), excess.mean() + half * np.array([0, -1, 1])
    )
    assert table.error.is_monotonic_increasing
    assert (result.best_name, result.best.formula) == ("gam", "z ~ s(a) + s(b) + g")
    result.best.save(tmp_path / "best")
    assert islay.load(tmp_path / "best").score(mixed) == result.best.score(mixed)


def test_the_simplest_model_that_ties_is_chosen():
    result = islay.compare("Purchase ~ .", r_table("ISLR", "OJ"), models=["knn", "lda", "logistic"], metric="error")
    table = result.table.set_index("model")
    assert 0 < table.difference["logistic"] <= table.margin["logistic"]
    assert isinstance(result.best, islay.LogisticRegression)


def test_by_absolute_error_the_baseline_is_the_median(rng):
    X, skewed = rng.normal(size=(51, 1)), rng.lognormal(size=51)
    result = islay.compare(None, X, skewed, models=[islay.KNNRegressor(n_neighbors=1)], metric="mae", cv="loo")
    medians = [np.quantile(np.delete(skewed, row), 0.5, method="inverted_cdf") for row in range(51)]
    assert_allclose(result.validations["baseline"].predictions.prediction, medians)
    assert_allclose(result.best.predict(X), np.median(skewed))


def test_one_outlier_does_not_hide_a_relationship(rng):
    x = rng.normal(size=(300, 1))
    y = np.append(200, 3 * x[1:, 0] + rng.normal(size=299))
    assert islay.compare(None, x, y, models=["linear"]).best_name == "linear"


@pytest.mark.parametrize(("formula", "shape"), [("z ~ a * b", "moderately curved"), ("z ~ I(a / 2) + b + g", "linear")])
def test_a_formula_can_curve_a_linear_model(mixed, formula, shape):
    assert islay.compare(formula, mixed, models=["linear"], cv=3).shape == shape


def test_folds_too_small_to_tune_on_keep_the_models_own_options(iris):
    result = islay.compare("species ~ petal_width", iris.sample(frac=1, random_state=0), models=["lda"], ordered=True)
    assert result.best_name == "lda"


def test_other_models_take_a_smooths_columns(mixed):
    result = islay.compare("z ~ s(a, by=g) + te(b, k + 1)", mixed, models=["linear"], cv=3)
    assert result.best.formula == "z ~ a + g + b + I(k + 1)"


def test_models_that_cannot_fit_are_listed_with_the_reason(mixed):
    mixed.loc[7, "a"] = np.nan
    result = islay.compare("y ~ a + b", mixed, models=["lda", "qda", "tree"], cv=3, missing="raise")
    assert re.search("'a' has 1 missing value .* row 8 .*missing='drop'", result.left_out["lda"])
    assert result.table.set_index("model").error.isna().to_dict() == {
        "tree": False,
        "baseline": False,
        "lda": True,
        "qda": True,
    }
    assert str(result).count("has 1 missing value") == 1
    dropped = islay.compare("y ~ a + b", mixed, models=["margin", "svc", "lda"], cv=3, missing="drop", metric="brier")
    assert dropped.left_out.keys() == {"margin"}
    assert dropped.best.summary().to_dict()["rows_dropped_as_incomplete"] == 1


def test_the_result_does_not_depend_on_the_threads(rng):
    X, y = SCENARIOS["complicated"][1](rng, 800)
    one, two = (islay.compare(None, X, y, models=["svm", "boosting"], cv=2, n_jobs=jobs) for jobs in (1, 2))
    assert_array_equal(one.table.error, two.table.error)


def test_groups_are_kept_apart_in_tuning_too(rng):
    """Each row has a near twin, so that one neighbour is perfect unless twins stay together."""
    table = pd.DataFrame({"x": rng.normal(size=100), "who": range(100)})
    table = pd.concat([table.assign(y=table.x + rng.normal(size=100))] * 2)
    table["x"] += 1e-6 * rng.normal(size=200)
    free = islay.compare("y ~ x", table, models=["knn"], cv=4)
    grouped = islay.compare("y ~ .", table, models=["knn"], cv=4, groups="who")
    assert free.best.n_neighbors == 1
    assert grouped.best.n_neighbors > 5
    assert grouped.best.feature_names_in_.tolist() == ["x"]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"models": ["lad"]}, "There is no model 'lad'"),
        ({"models": ["linear"]}, "does not do classification"),
        ({"models": []}, "at least one model"),
        ({"models": [islay.LDA(), islay.LDA()]}, "one name"),
        ({"models": ["lda"], "grids": {"qda": {}}}, "not 'qda'"),
        ({"models": ["lda"], "grids": {"lda": {"C": [1]}}}, "no option 'C'"),
        ({"models": ["lda"], "grids": {"lda": {"formula": ["g ~ ."]}}}, "one response"),
        ({"models": ["margin"]}, "No model could be run. margin: "),
        ({"time_limit": 0}, "time_limit must be"),
        ({"missing": "fill"}, "missing must be"),
    ],
)
def test_mistakes_are_named(mixed, options, words):
    with pytest.raises(islay.IslayError, match=words):
        islay.compare("y ~ a", mixed, **options)
