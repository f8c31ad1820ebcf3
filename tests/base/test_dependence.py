"""Permutation importance and partial dependence, against their definitions and against scikit-learn."""

import json

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn import inspection
from sklearn.base import clone, is_classifier

import islay
from islay.base.dependence.importance import draw_donors
from islay.catalog import MODELS
from islay.errors import DataError, OptionError

TERMS = "a + log(b) + g + factor(k)"
FORMULAS = [
    islay.LinearRegression("z ~ ns(a, 3) + log(b) * g + factor(k)"),
    islay.GLM("n ~ a + g + k + offset(log(b))", family="poisson"),
    islay.LogisticRegression("three ~ a * g + b + k"),
    islay.LogisticRegression(f"two ~ {TERMS}", positive="no"),
    islay.GAMRegressor("n ~ s(a, by=g, k=5) + g + s(b, k=5) + k", family="poisson"),
    islay.GAMRegressor("z ~ te(a, b, k=3) + s(g, bs='re') + k"),
    islay.ElasticNetRegressor("n ~ a + g + k + offset(log(b))", family="poisson", alpha=0.01),
    islay.ElasticNetClassifier(f"three ~ {TERMS}", alpha=0.01),
    islay.LDA(f"three ~ {TERMS}"),
    islay.SVMClassifier(f"three ~ {TERMS}", probability=True),
    islay.SVMClassifier(f"two ~ {TERMS}", kernel="linear", probability=True),
    islay.TreeClassifier(f"three ~ {TERMS}", smoothing=2),
    islay.RandomForestClassifier(f"three ~ {TERMS}", n_estimators=9, min_samples_leaf=4, smoothing=1),
    islay.RandomForestRegressor("z ~ a + I(a * b) + g + k", n_estimators=9),
    islay.BoostingClassifier(f"three ~ {TERMS}", n_estimators=40),
    islay.BoostingRegressor("n ~ a + g + k + offset(log(b))", loss="poisson", n_estimators=9),
]


@pytest.fixture(scope="module")
def table():
    generator = np.random.default_rng(1)
    a, b, g = generator.normal(size=150), generator.uniform(1, 3, 150), generator.choice(list("pqr"), 150)
    z = 2 * a + (g == "q") + generator.normal(size=150)
    three = pd.Categorical(np.array(["low", "mid", "high"])[np.digitize(z, [-1, 1])], ["low", "mid", "high"])
    columns = {"a": a, "b": b, "g": g, "k": generator.integers(1, 4, 150), "z": z, "three": three}
    return pd.DataFrame(columns | {"n": generator.poisson(b * np.exp(z / 4)), "two": np.where(z > 0, "yes", "no")})


def outputs(model, rows):
    if hasattr(model, "predict_proba"):
        return model.predict_proba(rows)
    if not is_classifier(model):
        return model.predict(rows)[:, None]
    scores = model.decision_function(rows)
    return np.c_[-scores, scores] if scores.ndim == 1 else scores


def error(model, rows, y):
    if hasattr(model, "predict_proba"):
        of_truth = model.predict_proba(rows)[np.arange(len(y)), np.searchsorted(model.classes_, y)]
        return -np.log(np.maximum(of_truth, 1e-15)).mean()
    return np.mean(model.predict(rows) != y) if is_classifier(model) else np.mean((model.predict(rows) - y) ** 2) ** 0.5


def check_definitions(model, rows, y, all_axes, n_repeats=2, points=4):
    for axes in all_axes:
        curves = model.partial_dependence(rows, axes, points=points, individual=True)
        means = model.partial_dependence(rows, axes, points=points, level=None)
        grid = means.index.to_frame(index=False).astype({name: rows[name].dtype for name in axes if name == "k"})
        wanted = outputs(model, rows.drop(columns=axes).merge(grid, how="cross"))
        assert_allclose(curves, wanted, atol=1e-9)
        assert_allclose(means, wanted.reshape(len(rows), len(grid), -1).mean(axis=0), atol=1e-9)
    found = model.permutation_importance(rows, y, n_repeats=n_repeats)
    assert sorted(found.index) == sorted(model.feature_names_in_)
    assert found.importance.is_monotonic_decreasing
    assert found.attrs["error"] == pytest.approx(error(model, rows, y))
    donors = draw_donors(np.ones(len(rows)), n_repeats, 0)
    for name, (importance, std_error) in found.iterrows():
        errors = [error(model, rows.assign(**{name: rows[name].to_numpy()[order]}), y) for order in donors]
        assert importance == pytest.approx(np.mean(errors) - found.attrs["error"], abs=1e-9)
        assert std_error == pytest.approx(np.std(errors, ddof=1) / n_repeats**0.5, abs=1e-9)


@pytest.mark.parametrize("model", FORMULAS, ids=lambda model: type(model).__name__)
def test_every_term_moves_with_its_predictor(model, table):
    y = table[model.formula.split()[0]].to_numpy()[110:]
    check_definitions(clone(model).fit(table[:110]), table[110:], y, [["a"], ["b"], ["k", "g"], ["a", "b"]])


@pytest.mark.parametrize(
    "name", sorted({name for kind in MODELS.values() for name in (kind.classification, kind.regression) if name})
)
def test_every_model(name, table):
    model = getattr(islay, name)()
    model.set_params(**{"n_estimators": 5} if "n_estimators" in model.get_params() else {})
    y = np.where(table.a > 0, "yes", "no") if "Margin" in name else table["two" if is_classifier(model) else "z"]
    X, y = table[["a", "b"]], np.asarray(y)
    check_definitions(model.fit(X[:110], y[:110]), X[130:], y[130:], [["a"]])


@pytest.mark.parametrize(
    "model",
    [
        islay.RandomForestRegressor(n_estimators=110),
        islay.RandomForestClassifier(n_estimators=5, smoothing=1),
        islay.BoostingRegressor(n_estimators=60, max_leaf_nodes=64, min_samples_leaf=1),
        islay.BoostingClassifier(n_estimators=35, max_leaf_nodes=70, min_samples_leaf=1),
    ],
    ids=lambda model: type(model).__name__,
)
def test_large_trees_with_blanks_many_levels_many_points_and_many_shuffles(model):
    generator = np.random.default_rng(0)
    g = generator.integers(70, size=700)
    rows = pd.DataFrame({"a": generator.normal(size=700), "g": [f"l{code}" for code in g], "k": g % 3})
    y = g % 7 + rows.a.to_numpy()
    rows.loc[::9, "a"] = np.nan
    if is_classifier(model):
        y = np.digitize(y + generator.normal(0, 3, 700), [2, 4])
    model = clone(model).fit(rows, y)
    check_definitions(model, rows[:70], y[:70], [["a"], ["g"]], n_repeats=9, points=100)


def test_agreement_with_scikit_learn(table):
    X = table[["a", "b"]].round(1).to_numpy()
    model = islay.GAMRegressor().fit(X, table.z)
    theirs = inspection.partial_dependence(model, X, [1], method="brute")
    assert_allclose(model.partial_dependence(X, 1).prediction, theirs.average[0])
    theirs = inspection.permutation_importance(
        model, X, table.z, scoring="neg_mean_squared_error", n_repeats=30, random_state=0
    )
    ours = model.permutation_importance(X, table.z, metric="mse", n_repeats=30).loc[["x0", "x1"]]
    assert (abs(ours.importance - theirs.importances_mean) < 5 * ours.std_error).all()


@pytest.mark.parametrize(
    "model",
    [*FORMULAS[:2], *FORMULAS[3:6], islay.LinearRegression("z ~ a * g + b", covariance="HC3")],
    ids=lambda model: type(model).__name__,
)
def test_the_band_of_one_row_is_its_confidence_interval(model, table):
    model, row = clone(model).fit(table), table[:1]
    for name in "abg":
        found = model.partial_dependence(row, name, level=0.9)
        wanted = model.predict_interval(row.drop(columns=name).merge(found.index.to_frame(), how="cross"), level=0.9)
        prefix = "no_" if is_classifier(model) else ""
        assert_allclose(found[[f"{prefix}lower", f"{prefix}upper"]], wanted[["lower", "upper"]], rtol=1e-7)


@pytest.mark.parametrize("terms", ["a + b", "a * b"])
def test_bands_follow_the_delta_method(terms, table):
    model = islay.LogisticRegression(f"three ~ {terms}").fit(table)
    theta = model.coefficient_table().estimate.to_numpy()

    def log_odds(theta, a):
        Z = np.c_[np.ones(len(table)), np.full(len(table), a), table.b, a * table.b][:, : len(theta) // 2]
        odds = np.c_[np.ones(len(Z)), np.exp(Z @ theta.reshape(2, -1).T)]
        means = (odds / odds.sum(axis=1, keepdims=True)).mean(axis=0)
        return np.log(means / (1 - means))

    for a, found in model.partial_dependence(table, "a", points=4).iterrows():
        gradients = (
            np.array([log_odds(theta + h, a) - log_odds(theta - h, a) for h in 1e-5 * np.eye(len(theta))]) / 2e-5
        )
        errors = np.sqrt(np.diag(gradients.T @ model.vcov().to_numpy() @ gradients))
        wanted = 1 / (1 + np.exp(1.959964 * errors - log_odds(theta, a)))
        assert_allclose(found[["low_lower", "mid_lower", "high_lower"]], wanted, rtol=1e-4)


def test_a_penalised_fit_has_no_band_and_a_separated_level_has_none_of_its_own(table):
    assert list(islay.LogisticRegression("two ~ a", alpha=1).fit(table).partial_dependence(table, "a")) == ["no", "yes"]
    separated = table.assign(two=table.two.where(table.g != "r", "no"))
    with pytest.warns(islay.SeparationWarning):
        model = islay.LogisticRegression("two ~ b + g").fit(separated)
    assert model.partial_dependence(separated, "g").yes_upper.isna().tolist() == [False, False, True]
    assert model.partial_dependence(separated, "b").notna().all(axis=None)


def test_weights_count_as_repeated_rows(table):
    weighted = table.assign(w=np.where(table.a > 0, 6, 1) * (table.k > 1))
    repeated = table.loc[table.index.repeat(weighted.w)]
    model = islay.LinearRegression("z ~ a * g").fit(weighted, sample_weight="w")
    assert_allclose(model.partial_dependence(weighted, "g"), model.partial_dependence(repeated, "g"))
    found, wanted = (model.permutation_importance(rows, metric="mse", n_repeats=200) for rows in (weighted, repeated))
    assert found.attrs["error"] == pytest.approx(wanted.attrs["error"])
    assert (abs(found.importance - wanted.importance) < 4 * np.hypot(found.std_error, wanted.std_error)).all()


def test_kinds_of_table_and_threads_agree_and_nothing_is_changed(table):
    X, y = table[["a", "b"]], table.z.to_numpy()
    for model in (islay.KNNRegressor(), islay.RandomForestRegressor(n_estimators=5), islay.LinearRegression()):
        model.set_params(n_jobs=2).fit(X, y)
        importance, dependence = model.permutation_importance(X, y), model.partial_dependence(X, "a", points=4)
        array = X.to_numpy(copy=True)
        model.set_params(n_jobs=1)
        for rows in (array, sparse.csr_array(array), pl.from_pandas(X)):
            assert_allclose(model.permutation_importance(rows, y), importance)
            assert_allclose(model.partial_dependence(rows, 0, points=4), dependence)
        assert (array == X).all(axis=None)
    model = islay.LinearRegression("z ~ a + g").fit(table)
    assert_allclose(model.permutation_importance(dd.from_pandas(table, 2)), model.permutation_importance(table))


@pytest.mark.parametrize("missing", ["impute", "drop"])
def test_blanks_are_treated_as_in_the_fit(missing, table):
    gappy = table.assign(a=table.a.mask(table.k == 1), g=table.g.mask(table.b > 2.7)).set_axis(table.index + 500)
    model = islay.LinearRegression("z ~ a + g + b", missing=missing).fit(gappy)
    used = gappy.dropna() if missing == "drop" else gappy
    check_definitions(model, used, used.z.to_numpy(), [["a"], ["g"]])
    assert model.partial_dependence(gappy, "b", individual=True).index.unique("row").equals(used.index)


@pytest.mark.parametrize("metric", ["error", "balanced_error", "auc", "brier", "f1"])
def test_the_error_is_that_of_scikit_learn(metric, table):
    from sklearn import metrics

    model = islay.LogisticRegression("two ~ a + g").fit(table)
    y, p = table.two == "yes", model.predict_proba(table)[:, 1]
    wanted = {
        "error": 1 - metrics.accuracy_score(y, p > 0.5),
        "balanced_error": 1 - metrics.balanced_accuracy_score(y, p > 0.5),
        "auc": 1 - metrics.roc_auc_score(y, p),
        "brier": metrics.brier_score_loss(y, p),
        "f1": 1 - metrics.f1_score(y, p > 0.5),
    }
    assert model.permutation_importance(table, metric=metric).attrs["error"] == pytest.approx(wanted[metric])


def test_refusals(table):
    model = islay.LinearRegression("z ~ log(b - c) + a").fit(table := table.assign(c=table.b - 0.1 * table.k))
    classifier = islay.SVMClassifier("two ~ a").fit(table)
    wide = np.ones((3, 10_001)).cumsum(axis=0)
    for call, kind, message in [
        (lambda: model.permutation_importance(table, predictors="b"), DataError, "other values of 'b'"),
        (lambda: model.partial_dependence(table, "c"), DataError, "other values of 'c'"),
        (lambda: model.permutation_importance(table[:1]), DataError, "only one"),
        (lambda: model.permutation_importance(table, metric="auc"), OptionError, "no regression metric"),
        (lambda: model.permutation_importance(table, n_repeats=0), OptionError, "n_repeats"),
        (lambda: model.partial_dependence(table, "g"), OptionError, "no predictor 'g'"),
        (lambda: model.partial_dependence(table, "a", sample_weight=np.zeros(150)), DataError, "weight"),
        (lambda: model.plot_partial_dependence(table, ["a", "b"], individual=True), OptionError, "one predictor"),
        (lambda: classifier.permutation_importance(table, metric="log_loss"), OptionError, "probability=True"),
        (lambda: classifier.permutation_importance(table, table.g), DataError, "has not seen"),
        (
            lambda: islay.KNNRegressor(n_neighbors=1).fit(wide, wide[:, 0]).permutation_importance(wide),
            DataError,
            "limit",
        ),
    ]:
        with pytest.raises(kind, match=message):
            call()


def test_the_command_line(run, mixed):
    model = islay.LogisticRegression("y ~ a + b + g").fit(mixed)
    model.save("model.islay")
    printed = json.loads(run("importance model.islay data.csv --json --repeats 3").out)
    wanted = model.permutation_importance(mixed, n_repeats=3)
    assert [row["predictor"] for row in printed["tables"]["importance"]] == list(wanted.index)
    assert_allclose([row["importance"] for row in printed["tables"]["importance"]], wanted.importance)
    printed = json.loads(run("dependence model.islay data.csv a g --points 4 --json --plot a.svg").out)
    wanted = model.partial_dependence(mixed, ["a", "g"], points=4)
    assert_allclose(pd.DataFrame(printed["tables"]["dependence"]).iloc[:, 2:], wanted)
    assert "\ng " in run("dependence model.islay data.csv g").out  # the user's name is not made a heading
    assert "no predictor 'c'" in run("dependence model.islay data.csv c", 2).err
