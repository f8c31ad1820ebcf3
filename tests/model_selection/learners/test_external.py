"""scikit-learn's estimators and Pipelines get the errors that scikit-learn's own tools give them."""

import pickle
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn import metrics
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV, KFold, cross_val_predict
from sklearn.naive_bayes import MultinomialNB
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler
from sklearn.svm import LinearSVC

import islay

FOLDS = KFold(4, shuffle=True, random_state=0)
PIPELINE = make_pipeline(
    make_column_transformer((OneHotEncoder(), ["g"]), (StandardScaler(), ["a", "b"])), LogisticRegression()
)


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas])
def test_a_pipeline_gets_the_tables_own_columns(mixed, convert, tmp_path):
    if convert is not pd.DataFrame and sklearn.__version__.startswith("1.6."):
        pytest.skip("This release of scikit-learn cannot pick the columns of a Polars 2 table by name.")
    expected = cross_val_predict(PIPELINE, mixed, mixed.y, cv=FOLDS, method="predict_proba")
    alone = islay.cross_validate(PIPELINE, convert(mixed[["a", "b", "g"]]), mixed.y, cv=FOLDS)
    assert_allclose(alone.predictions.filter(like="probability"), expected)
    result = islay.compare("y ~ . - z", convert(mixed), models={"today": PIPELINE, "tree": "tree"}, cv=FOLDS)
    assert_allclose(result.validations["today"].predictions.filter(like="probability"), expected)
    assert (result.best_name, result.shape) == ("today", None)
    best = pickle.loads(pickle.dumps(result.best))
    assert_allclose(
        best.predict_proba(convert(mixed.drop(columns="y"))), PIPELINE.fit(mixed, mixed.y).predict_proba(mixed)
    )
    result.report(tmp_path / "r.html")
    assert "The chosen model is Pipeline (today)" in (tmp_path / "r.html").read_text()


@pytest.mark.parametrize("formula", ["z ~ a + g", "z ~ ns(b, 3) * flag"])
def test_an_estimator_that_cannot_read_the_table_gets_the_model_matrix(mixed, rng, formula):
    mixed.loc[::10, "a"] = np.nan
    result = islay.compare(
        formula, mixed, sample_weight=rng.integers(1, 4, len(mixed)), models=[LinearRegression(), "linear"]
    )
    assert_allclose(*(result.validations[name].fold_errors for name in ("LinearRegression", "linear")))
    assert "LinearRegression: It gets the formula's model matrix" in str(result)


def test_the_response_and_the_groups_are_never_given_to_it(mixed):
    table = mixed[["a", "z"]].assign(who=mixed.z.rank() // 10)
    result = islay.compare("z ~ .", table, models=[LinearRegression(), "linear"], groups="who")
    assert_allclose(*(result.validations[name].fold_errors for name in ("LinearRegression", "linear")))


@pytest.mark.parametrize("form", [np.asarray, sparse.coo_array])
def test_tune_agrees_with_a_grid_search(mixed, form):
    X, grid = mixed[["a", "b"]].to_numpy(), {"ridge__alpha": [0.1, 10, 1000]}
    model = make_pipeline(StandardScaler(with_mean=False), Ridge(solver="lsqr", tol=1e-12))
    search = GridSearchCV(model, grid, cv=FOLDS, scoring="neg_mean_squared_error").fit(X, mixed.z)
    tuned = islay.tune(model, form(X), mixed.z, grid=grid, cv=FOLDS)
    assert_allclose(tuned.table.error**2, -search.cv_results_["mean_test_score"])
    assert_allclose(tuned.best.predict(X), search.predict(X))
    simplest = islay.tune(model, X, mixed.z, grid={"ridge__alpha": [0.01, 0.1]}, rule="1se")
    assert simplest.best_params == {"ridge__alpha": 0.1}


def test_input_that_is_not_a_table(mixed):
    documents = [f"it was {'good' if label == 'Yes' else 'bad'}" for label in mixed.y]
    model = make_pipeline(CountVectorizer(), MultinomialNB())
    assert islay.cross_validate(model, documents, mixed.y).error == 0
    assert islay.compare(None, documents, mixed.y, models=[model]).best.predict(["good"]) == ["Yes"]


def test_scores_are_calibrated_and_the_task_follows_the_estimator(mixed):
    X = mixed[["a", "b"]]
    result = islay.compare(None, X, pd.qcut(mixed.z, 3, labels=False), models=[LinearSVC()], cv=3)
    assert result.best.predict_proba(X).shape == (120, 3)


def test_assess(mixed, rng):
    y, weights = pd.Categorical(mixed.y, ["Yes", "No"]), rng.integers(0, 3, len(mixed))
    fitted = PIPELINE.fit(mixed, mixed.y)
    found = islay.assess(fitted, mixed, y, weights)
    assert found.positive == "No"
    assert found.metrics["log_loss"] == pytest.approx(
        metrics.log_loss(mixed.y, fitted.predict_proba(mixed), sample_weight=weights)
    )
    ridge = Ridge().fit(mixed[["a"]], mixed.z)
    assert islay.assess(ridge, mixed[["a"]], mixed.z).metrics["r_squared"] == pytest.approx(
        ridge.score(mixed[["a"]], mixed.z)
    )


def test_a_failure_leaves_the_model_out_with_its_reason(mixed):
    models = {"deep": KNeighborsRegressor(500), "linear": "linear"}
    assert "n_neighbors" in islay.compare("z ~ a", mixed, models=models, cv=3).left_out["deep"]
    assert (
        "takes no sample_weight" in islay.compare("z ~ a", mixed, None, mixed.k, models=models, cv=3).left_out["deep"]
    )
    with pytest.raises(islay.InputTypeError, match="not a StandardScaler"):
        islay.cross_validate(StandardScaler(), mixed)
    with pytest.raises(islay.OptionError, match="Did you mean 'alpha'"):
        islay.tune(Ridge(), mixed[["a"]], mixed.z, grid={"alpah": [1]})


def test_a_pipeline_that_asks_for_free_text_does_not_get_the_id_too(rng):
    notes = [" ".join(rng.choice(list("abcdefgh"), 6)) for _ in range(100)]
    table = pd.DataFrame({"id": np.arange(100), "note": notes, "x": rng.normal(size=100), "y": np.arange(100) >= 50})
    columns = make_column_transformer((CountVectorizer(analyzer="char"), "note"), remainder="passthrough")
    result = islay.compare("y ~ .", table, models={"mine": make_pipeline(columns, LogisticRegression(max_iter=999))})
    assert result.validations["mine"].metrics["auc"] < 0.75
    assert any("mine: It could not be fitted without 'note'" in note for note in result.notes)


def test_the_column_of_the_folds_goes_only_to_a_model_that_asks_for_it(rng):
    X = pd.DataFrame({"g": np.repeat(np.arange(10.0), 10), "b": rng.normal(size=100)})
    asking = make_pipeline(make_column_transformer(("passthrough", ["g", "b"])), LinearRegression())
    assert islay.cross_validate(asking, X, X.g, ordered="g", cv=3).error < 1e-9
    X.loc[0, "b"] = np.inf
    clipping = make_pipeline(FunctionTransformer(np.tanh), LinearRegression())
    assert islay.cross_validate(clipping, X, np.tanh(X.g), groups="g").error > 0.05


def test_weights_reach_a_calibrated_pipeline_and_a_search(mixed):
    pipeline = make_pipeline(StandardScaler(), LinearSVC())
    models = {"plain": pipeline, "searched": GridSearchCV(PIPELINE, {"logisticregression__C": [1]}, cv=2)}
    weights = np.where(mixed.y == "Yes", 1000.0, 1)
    with warnings.catch_warnings(action="ignore"):
        result = islay.compare("y ~ a + b + g", mixed, sample_weight=weights, models=models, cv=FOLDS)
    assert result.left_out == {}
    assert "incorrect" not in str(result)
    expected = cross_val_predict(
        PIPELINE, mixed, mixed.y, cv=FOLDS, params={"logisticregression__sample_weight": weights}
    )
    assert result.validations["searched"].predictions.prediction.tolist() == expected.tolist()


def test_the_chosen_pipeline_can_refuse_a_new_level(mixed):
    best = islay.compare("z ~ a + g", mixed, models=[Ridge()], unseen="raise").best
    with pytest.raises(islay.DataError, match="has not seen"):
        best.predict(mixed.assign(g="new"))


def test_a_nullable_boolean_response_is_assessed(mixed):
    X, y = mixed[["a", "b"]], (mixed.y == "Yes").astype("boolean")
    model = LogisticRegression().fit(X, y)
    assert_allclose(islay.assess(model, X, y).metrics["accuracy"], model.score(X, y))
