"""How the type of the weights is decided, and that only the scale of frequencies matters."""

import json

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone, is_classifier
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline

import islay
from islay.catalog import ESTIMATORS, estimator_class
from tests.base.test_invariance import values

VARIANTS = [
    islay.KNNClassifier(n_neighbors="auto"),
    islay.SVMClassifier(probability=True),
    islay.LogisticRegression(alpha=5),
    islay.TreeRegressor(ccp_alpha="cv"),
    islay.GAMRegressor(method="loocv"),
]


def with_formula(model):
    small = {"n_estimators": 20} if hasattr(model, "n_estimators") else {}
    response = "I(a > 0)" if isinstance(model, islay.MaximalMarginClassifier) else "y" if is_classifier(model) else "z"
    curve = "a" if isinstance(model, islay.Loess) else "ns(a, 2)"  # loess finds its own curves
    return clone(model).set_params(formula=f"{response} ~ {curve} + scale(b) + k", **small)


def report(model):
    return {key: value for key, value in model.summary().to_dict().items() if key != "total_weight"}


@pytest.mark.parametrize("weight_type", ["precision", "sampling"])
@pytest.mark.parametrize("model", [estimator_class(name)() for name in ESTIMATORS] + VARIANTS, ids=repr)
def test_scaling_the_weights_changes_nothing(model, weight_type, mixed, rng, tmp_path):
    model = with_formula(model).set_params(weight_type=weight_type)
    mixed = mixed.assign(y=np.where(mixed.z + rng.normal(size=len(mixed)) > 2, "Yes", "No"))
    weights = rng.lognormal(0, 0.7, len(mixed)) * (rng.random(len(mixed)) > 0.05)
    first = clone(model).fit(mixed, sample_weight=weights)
    for multiple in (1 / weights.sum(), 977.3):
        clone(model).fit(mixed, sample_weight=weights * multiple).save(tmp_path / "m")
        other = islay.load(tmp_path / "m")
        assert_array_equal(values(other, mixed), values(first, mixed))
        assert str(report(other))[:200] == str(report(first))[:200]
        assert other.summary().to_dict()["total_weight"] == pytest.approx(weights.sum() * multiple)
        if hasattr(model, "coefficient_table"):
            pd.testing.assert_frame_equal(other.coefficient_table(), first.coefficient_table())
        if hasattr(model, "coefficient_table") and hasattr(model, "predict_interval"):
            pd.testing.assert_frame_equal(other.predict_interval(mixed), first.predict_interval(mixed))


@pytest.mark.parametrize("name", ESTIMATORS)
def test_equal_weights_of_any_size_predict_as_none(name, mixed):
    model = with_formula(estimator_class(name)())
    model.formula = model.formula.replace("y ~", "flag ~")
    weighted = clone(model).fit(mixed, sample_weight=np.full(len(mixed), 0.003))
    assert_allclose(values(weighted, mixed), values(model.fit(mixed), mixed), rtol=1e-6, atol=1e-9)


@pytest.mark.parametrize(
    ("model", "fractions"),
    [
        (islay.LinearRegression("z ~ a"), "precision"),
        (islay.GAMRegressor("b ~ a", family="gamma"), "precision"),
        (islay.GAMRegressor("k ~ a", family="poisson"), "sampling"),
        (islay.LogisticRegression("y ~ a"), "sampling"),
    ],
)
def test_the_default_type(model, fractions, mixed):
    for weights, expected in ((mixed.k, "frequency"), (mixed.b, fractions)):
        summary = model.fit(mixed, sample_weight=weights).summary().to_dict()
        assert (summary["weight_type"], summary["total_weight"]) == (expected, pytest.approx(weights.sum()))
    assert model.fit(mixed).summary().to_dict().get("weight_type") is None


def survey(rng, n_rows):
    columns = {"sex": rng.choice(["f", "m"], n_rows), "age": rng.integers(18, 80, n_rows)}
    return pd.DataFrame(columns | {"y": rng.integers(0, 2, n_rows), "w": rng.integers(500, 1500, n_rows)})


def cells(rng, **levels):
    table = pd.MultiIndex.from_product(levels.values(), names=levels).to_frame(index=False)
    return table.assign(w=rng.integers(100, 20_000, len(table)))


@pytest.fixture(params=["memory", "dask"])
def source(request):
    return (lambda table: table) if request.param == "memory" else lambda table: dd.from_pandas(table, npartitions=3)


def test_large_whole_weights_that_can_hardly_be_counts_are_refused(rng, source):
    panel = cells(rng, sex=range(50), age=range(10)).assign(y=rng.integers(0, 2, 500))
    for table in (survey(rng, 500), survey(rng, 6000), panel):
        with pytest.raises(islay.OptionError, match=r"nearly all different.*weight_type"):
            islay.LogisticRegression("y ~ age").fit(source(table), sample_weight="w")
    model = islay.LogisticRegression("y ~ age", weight_type="frequency").fit(source(panel), sample_weight="w")
    assert model.df_residual_ == panel.w.sum() - 2


def test_counts_of_cells_and_ordinary_counts_are_frequencies(rng, source):
    table = cells(rng, sex=["f", "m"], age=range(90), y=[0, 1])
    small = survey(rng, 500).assign(w=rng.integers(1, 150, 500))
    for rows in (table, table.sample(frac=0.8, random_state=0), survey(rng, 60), small):
        model = islay.LogisticRegression("y ~ sex").fit(source(rows), sample_weight="w")
        assert model.df_residual_ == rows.w.sum() - 2


@pytest.mark.parametrize("weight_type", ["precision", "sampling"])
@pytest.mark.parametrize(
    "model",
    [
        islay.LinearRegression("z ~ ns(a, 3) + g"),
        islay.LogisticRegression("g ~ a + b"),
        islay.GAMRegressor("z ~ s(b) + a + g"),
        islay.QDA("y ~ a + b"),
    ],
    ids=lambda model: type(model).__name__,
)
def test_dask_agrees_with_memory(model, weight_type, mixed, rng):
    table = mixed.assign(w=rng.lognormal(size=len(mixed)) * (mixed.k > 1), a=mixed.a.mask(mixed.index % 9 == 0))
    table.loc[::17, "w"] = np.nan
    model = clone(model).set_params(weight_type=weight_type, missing="impute")
    here = clone(model).fit(table, sample_weight="w")
    there = clone(model).fit(dd.from_pandas(table, npartitions=4), sample_weight="w")
    assert_allclose(values(there, table), values(here, table), rtol=1e-6)
    if hasattr(model, "predict_interval"):
        assert_allclose(there.predict_interval(table), here.predict_interval(table), rtol=1e-5, atol=1e-8)


def test_a_named_column_of_weights_is_no_predictor(mixed):
    table = mixed[["a", "b", "z"]]
    for model, y in ((islay.LinearRegression("z ~ ."), None), (islay.TreeRegressor(), table.z)):
        model.fit(table if y is None else table[["a", "b"]], y, "b")
        assert model.feature_names_in_.tolist() == ["a"]
    assert islay.LinearRegression("z ~ a + b").fit(table, sample_weight="b").feature_names_in_.tolist() == ["a", "b"]
    best = islay.compare("z ~ .", table, sample_weight="b", models=["linear"], cv=3).best
    assert best.feature_names_in_.tolist() == ["a"]
    assert best.score(table, sample_weight="b") == best.score(table, sample_weight=table.b)
    with pytest.raises(islay.OptionError, match="sample_weight names a column that the table lacks: 'wt'"):
        best.fit(table, sample_weight="wt")


def test_a_row_with_no_weight_is_incomplete(mixed):
    weights = mixed.b.mask(mixed.index < 5)
    with pytest.raises(islay.DataError, match="missing='drop'"):
        islay.LinearRegression("z ~ a").fit(mixed, sample_weight=weights)
    dropped = islay.LinearRegression("z ~ a", missing="drop").fit(mixed, sample_weight=weights)
    assert_allclose(dropped.coef_, islay.LinearRegression("z ~ a").fit(mixed[5:], sample_weight=weights[5:]).coef_)


def test_diagnostics_need_the_weights_and_leave_out_rows_of_weight_0(mixed):
    table = mixed.assign(z=mixed.z.mask(mixed.index < 3, 1e6), w=1 * (mixed.index >= 3))
    model = islay.LinearRegression("z ~ a").fit(table, sample_weight=table.w)
    with pytest.raises(islay.DataError, match="same sample_weight"):
        model.plot_diagnostics(table)
    points = model.plot_diagnostics(table, sample_weight=table.w).axes[0].collections[0].get_offsets()
    assert_allclose(np.sort(points[:, 1]), np.sort(table.z[3:] - model.predict(table[3:])))


@pytest.mark.parametrize("kind", [islay.KNNClassifier, islay.KNNRegressor])
@pytest.mark.parametrize("repeats", [[2], [1, 2, 3]])
def test_knn_leaves_out_a_row_whole(kind, repeats, rng):
    X, weights = rng.integers(0, 6, (60, 2)) * [1, 1.37], rng.choice(repeats, 60)
    y = rng.integers(0, 2, 60) if kind is islay.KNNClassifier else rng.normal(size=60)
    found = kind(n_neighbors="auto", standardize=False).fit(X, y, weights).leave_one_out_errors_
    for k in (1, 7, 30):
        fits = (kind(n_neighbors=k, standardize=False).fit(X, y, weights * (np.arange(60) != i)) for i in range(60))
        predictions = np.array([fit.predict(X[[i]])[0] for i, fit in enumerate(fits)])
        assert found[k - 1] == pytest.approx(np.average((predictions - y) ** 2, weights=weights))
    assert found.min() > 0.25


def test_copies_of_noise_do_not_pass_for_skill(rng):
    X, y = rng.normal(size=(150, 3)), rng.integers(0, 2, 150)
    twice = np.tile(X, (2, 1)), np.tile(y, 2)
    copied, weighted = (islay.KNNClassifier(n_neighbors="auto").fit(*data) for data in (twice, (X, y, 2)))
    assert_allclose(copied.leave_one_out_errors_, weighted.leave_one_out_errors_)
    assert copied.leave_one_out_errors_.min() > 0.35
    assert islay.TreeClassifier(ccp_alpha="cv").fit(*twice).pruning_path_.cv_error.min() > 0.35


def test_qda_takes_a_lightly_weighted_class_at_its_number_of_rows(mixed):
    weights = np.where(mixed.y == "Yes", 0.001, 1.5)
    model, plain = islay.QDA("y ~ a + b").fit(mixed, sample_weight=weights), islay.QDA("y ~ a + b").fit(mixed)
    assert_allclose(model.covariance_, plain.covariance_)
    assert_allclose(model.priors_, np.array([1.5, 0.001]) / 1.501)


@pytest.mark.parametrize("kind", [islay.LDA, islay.QDA])
def test_discriminant_analysis_leaves_out_a_sampled_row_whole(kind, mixed):
    weights = mixed.b.to_numpy() * (mixed.index > 0)
    model = kind("y ~ a + k").fit(mixed, sample_weight=weights)
    found = model.leave_one_out_proba(mixed, sample_weight=weights)
    assert np.isnan(found[0]).all()
    groups = mixed.y if kind is islay.QDA else np.zeros(len(mixed))
    scaled = weights / pd.Series(weights).replace(0, np.nan).groupby(groups).transform("mean").to_numpy()
    for row in (1, 50, 119):
        # The other rows keep their scale, and the covariance that held the row has one degree of freedom fewer.
        X, y, others = mixed[["a", "k"]].to_numpy(), mixed.y.to_numpy(), scaled * (mixed.index != row)
        members = [(y == label) & (others > 0) for label in model.classes_]
        means = [np.average(X[rows], axis=0, weights=others[rows]) for rows in members]
        scatters = [(X[r] - m).T @ ((X[r] - m) * others[r, None]) for r, m in zip(members, means, strict=True)]
        dfs = [rows.sum() - 1 for rows in members]
        covariances = [sum(scatters) / sum(dfs)] * 2 if kind is islay.LDA else list(map(np.divide, scatters, dfs))
        densities = [
            np.exp(-(X[row] - m) @ np.linalg.solve(c, X[row] - m) / 2) / np.linalg.det(c) ** 0.5
            for m, c in zip(means, covariances, strict=True)
        ]
        assert_allclose(found[row], model.priors_ * densities / (model.priors_ @ densities), rtol=1e-7)


def test_selection_does_not_depend_on_the_scale_and_decides_the_type_once(mixed, rng):
    weights = np.where(mixed.index == 0, 1.5, mixed.k)  # most folds have whole weights only
    models = {"knn": "knn", "svm": islay.SVMRegressor(), "ridge": Ridge(30)}
    tables = [
        islay.compare("z ~ a + b", mixed, sample_weight=weights * multiple, models=models, cv=3).table
        for multiple in (1, 0.0007)
    ]
    assert_allclose(tables[0].error, tables[1].error)
    table = survey(rng, 300)
    with pytest.raises(islay.OptionError, match="weight_type"):
        islay.cross_validate(islay.LDA("y ~ age"), table, sample_weight="w")
    tuned = islay.tune(islay.LDA("y ~ age"), table, sample_weight="w", weight_type="sampling", cv=3)
    assert tuned.best.summary().to_dict()["weight_type"] == tuned.summary().to_dict()["weight_type"] == "sampling"


def test_the_command_line_takes_the_type(run):
    summary = json.loads(run("fit data.csv 'z ~ . - y' -m linear --weights k --weight-type sampling --json").out)
    assert (summary["weight_type"], summary["predictor_columns"]) == ("sampling", 5)
    assert "weight_type must be" in run("fit data.csv 'z ~ a' -m linear --weights k --weight-type survey", 2).err
    run("fit data.csv 'z ~ a' -m linear --weights b -o m.islay")
    assert "p.png" in run("plot m.islay data.csv --residuals -o p.png").err


def test_skewed_sampling_weights_leave_an_out_of_bag_error(rng):
    X, weights = rng.normal(size=(600, 2)), rng.lognormal(0, 1.2, 600)
    forest = islay.RandomForestRegressor(n_estimators=100, max_features=2, weight_type="sampling")
    assert 0.8 < forest.fit(X, 3 * X[:, 0] + rng.normal(size=600), weights).oob_error_ < 2


def test_the_type_reaches_a_model_inside_a_pipeline(rng):
    table = survey(rng, 300)
    data = table[["age"]], table.y * 1.5, table.w
    alone = islay.cross_validate(islay.LinearRegression(), *data, weight_type="frequency").error
    outside = islay.cross_validate(make_pipeline(islay.LinearRegression()), *data, weight_type="frequency")
    inside = islay.cross_validate(make_pipeline(islay.LinearRegression(weight_type="sampling")), *data)
    assert_allclose([outside.error, inside.error], alone)


def test_the_summary_says_what_large_frequencies_amount_to(rng):
    model = islay.LinearRegression("y ~ age").fit(survey(rng, 50), sample_weight="w")
    assert "the 50 rows count as" in str(model.summary())


def test_dask_arrays_are_not_computed_apart(mixed):
    frame = dd.from_pandas(mixed, npartitions=3).shuffle("k")
    with pytest.raises(islay.InputTypeError, match="different orders"):
        islay.LinearRegression().fit(frame[["a"]].values, frame.z.values)
