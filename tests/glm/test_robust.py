"""Robust and clustered covariances, `vcov` and `bic_`."""

import json

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import islay
from islay import GLM, GAMClassifier, GAMRegressor, LinearRegression, LogisticRegression
from islay.errors import DataError, OptionError, SeparationWarning
from islay.glm import sandwich
from tests.reference import Case, case_names, r_table

TYPES = ["HC0", "HC1", "HC2", "HC3"]


@pytest.fixture(scope="module")
def chicks():
    return r_table("datasets", "ChickWeight")


@pytest.fixture(scope="module")
def cars():
    return r_table("datasets", "mtcars")


@pytest.mark.parametrize("name", case_names("robust_"))
def test_covariances_tests_and_intervals_are_those_of_sandwich_and_lmtest(name):
    case = Case(name)
    given, table = case.values, case.table

    def fit(formula, **options):
        model = getattr(islay, given["model"])(given[formula], **dict(given["options"]), **options)
        return model.fit(table, sample_weight=given["weights"])

    plain = fit("formula")
    case.check(vcov=plain.vcov(), bic=plain.bic_)
    for unit, cluster in (("rows", None), ("clusters", given["cluster"])):
        for kind, wanted in given[unit].items():
            options = {"covariance": None if kind == "default" else kind, "cluster": cluster}
            model = fit("formula", **options)
            coefficients, test = model.coefficient_table(), islay.anova(fit("smaller", **options), model).iloc[1]
            case.check(
                wanted,
                vcov=model.vcov(),
                p=coefficients["p_value"],
                lower=coefficients["lower"],
                link_se=model.predict_interval(table[:5].drop(columns=given["cluster"]))["link_se"],
                wald=test["F" if "F" in test else "chi_squared"],
                wald_p=test["p_value"],
            )
            assert model.bic_ == plain.bic_


def test_sampling_weights_with_clusters_are_a_survey_of_clusters(chicks):
    model = LinearRegression("weight ~ Time", weight_type="sampling", covariance="HC0", cluster="Chick")
    model.fit(chicks, sample_weight=chicks["Time"] + 0.5)
    Case("covariance_survey").check(vcov=model.vcov())
    assert np.isnan(model.bic_)


def test_aliased_and_separated_coefficients_have_no_covariance(cars):
    case, formula = Case("covariance_aliased"), "mpg ~ wt + I(2 * wt) + hp"
    model = LinearRegression(formula).fit(cars)
    case.check({"vcov": np.array(case.values["vcov"], float)}, vcov=model.vcov())
    robust = LinearRegression(formula, covariance="HC1").fit(cars).vcov()
    case.check(bic=model.bic_, robust=robust.dropna(how="all").dropna(axis=1))
    for options in ({"covariance": "HC3"}, {"cluster": "carb"}):
        with pytest.warns(SeparationWarning):
            model = LogisticRegression("vs ~ qsec + I(cyl == 8)", **options).fit(cars.assign(qsec=cars["drat"]))
        assert np.isnan(np.diag(model.vcov())).tolist() == [False, False, True]
        with pytest.warns(SeparationWarning):
            assert LogisticRegression("I(wt > 3) ~ wt", **options).fit(cars).vcov().isna().all(axis=None)


def test_several_classes(chicks):
    case = Case("covariance_multinomial")
    table = case.table.assign(plot=np.arange(150) % 25)
    model = LogisticRegression("Species ~ Sepal.Width").fit(table)
    case.check(vcov=model.vcov(), bic=model.bic_)
    assert list(model.vcov()) == case.values["labels"]

    residuals = pd.get_dummies(table["Species"]).to_numpy() - model.predict_proba(table)
    scores = np.einsum("ik,ij->ikj", residuals[:, 1:], np.c_[np.ones(150), table["Sepal.Width"]]).reshape(150, 4)
    influence = pd.DataFrame(scores @ model.vcov().to_numpy())
    sums = influence.groupby(table["plot"]).sum()
    for estimator in (LogisticRegression, GAMClassifier):
        found = estimator(model.formula, covariance="HC1").fit(table).vcov()
        assert_allclose(found, influence.T @ influence * 150 / 146, 1e-4)
        assert_allclose(estimator(model.formula, cluster="plot").fit(table).vcov(), sums.T @ sums * 25 / 24, 1e-4)
    with pytest.raises(OptionError, match="more than two classes"):
        LogisticRegression(model.formula, covariance="HC3").fit(table)


def test_a_gam_has_mgcvs_sandwich_and_uses_it_for_its_smooths(chicks):
    case, formula = Case("covariance_additive"), "weight ~ factor(Diet) + s(Time, k=6)"
    plain, robust = (GAMRegressor(formula, covariance=kind).fit(chicks) for kind in (None, "HC1"))
    case.check(vcov=plain.vcov().iloc[1:, 1:], bic=plain.bic_, robust=robust.vcov().iloc[1:, 1:])
    case.check(link_se=robust.predict_interval(chicks[:12])["link_se"])

    clustered = GAMRegressor(formula, cluster="Chick").fit(chicks)
    assert clustered.edf_.equals(plain.edf_)
    assert clustered.smooth_table()["statistic"][0] < robust.smooth_table()["statistic"][0] / 2
    assert "chi-squared" in str(clustered.summary())
    with pytest.raises(OptionError, match="cannot compare GAMs"):
        islay.anova(GAMRegressor("weight ~ s(Time, k=6)", cluster="Chick").fit(chicks), clustered)


@pytest.mark.parametrize("cluster", [None, "ID"])
@pytest.mark.parametrize("kind", TYPES)
def test_frequencies_are_repeated_rows(kind, cluster):
    table = r_table("MASS", "OME")[:200].assign(n=np.arange(200) % 4)
    repeated = table.loc[table.index.repeat(table["n"])]
    for model in (
        LinearRegression("Correct ~ Loud"),
        GLM("cbind(Correct, Trials - Correct) ~ Loud", family="binomial"),
    ):
        model.set_params(covariance=kind, cluster=cluster)
        wanted, bic = model.fit(repeated).vcov(), model.bic_
        assert_allclose(model.fit(table, sample_weight="n").vcov(), wanted, 1e-6)
        assert model.bic_ == pytest.approx(bic)


def test_rows_of_leverage_1(cars):
    formula = "mpg ~ wt + factor(carb)"
    plain, first, third = (LinearRegression(formula, covariance=kind).fit(cars) for kind in (None, "HC1", "HC3"))
    Case("covariance_leverage").check(vcov=first.vcov())
    assert "The leverage is 1 in 2 rows" in str(first.summary())
    assert_allclose(third.predict_interval(cars[cars["carb"] > 4])["link_se"], plain.sigma_)
    with pytest.raises(DataError, match="alone determines"):
        LinearRegression(formula, covariance="HC2", cluster="gear").fit(cars)


def test_few_clusters_are_noted_and_give_no_joint_test_beyond_their_rank(cars, chicks):
    summary = LinearRegression("mpg ~ wt + hp + qsec", cluster="cyl").fit(cars).summary()
    assert [summary.facts[key] for key in ("covariance", "cluster", "clusters", "f")] == ["HC1", "cyl", 3, None]
    assert "only 3 clusters" in str(summary)
    assert "singular" in str(summary)
    assert "only" not in str(LinearRegression("weight ~ Time", cluster="Chick").fit(chicks).summary())


def test_the_dot_leaves_out_the_cluster_and_a_saved_model_needs_none(chicks, tmp_path):
    model = GLM("weight ~ .", family="poisson", cluster="Chick").fit(chicks)
    assert list(model.vcov()) == ["(Intercept)", "Time", "Diet"]
    assert "overdispersed" not in str(model.summary())
    unnamed = GLM(family="poisson", cluster="Chick").fit(chicks.drop(columns="weight"), chicks["weight"])
    assert_allclose(unnamed.vcov(), model.vcov())
    model.save(tmp_path / "model.islay")
    loaded = islay.load(tmp_path / "model.islay")
    assert str(loaded.summary()) == str(model.summary())
    assert loaded.predict_interval(chicks[["Time", "Diet"]]).equals(model.predict_interval(chicks))


@pytest.mark.parametrize("labels", [lambda ids: ids / 2, lambda ids: "c" + ids.astype(str), lambda ids: ids + 2**60])
def test_clusters_may_span_partitions_and_passes(chicks, labels, monkeypatch):
    model = GLM("weight ~ Time", family="poisson", covariance="HC2", cluster="Chick")
    wanted = model.fit(chicks).vcov()
    table = chicks.assign(Chick=labels(chicks["Chick"])).sort_values("Time", ignore_index=True)
    monkeypatch.setattr(sandwich, "_MAX_CLUSTER_VALUES", 160)
    assert_allclose(model.fit(dd.from_pandas(table, 3)).vcov(), wanted, 1e-6)
    assert model.summary().facts["clusters"] == 50


def test_folds_have_the_clusters(chicks):
    clustered, plain = LinearRegression("weight ~ .", cluster="Chick"), LinearRegression("weight ~ Time + Diet")
    for groups in (None, "Chick"):
        found, wanted = (islay.cross_validate(model, chicks, cv=3, groups=groups) for model in (clustered, plain))
        assert_allclose(found.predictions, wanted.predictions)
    pairs = chicks.assign(Chick=(chicks.index // 2).astype(str) + "th")
    assert "Chick" not in str(islay.cross_validate(clustered, pairs, cv=3))
    lazy = islay.cross_validate(plain.set_params(cluster="Chick"), dd.from_pandas(chicks, 2), cv=3)
    assert_allclose(lazy.predictions, islay.cross_validate(clustered, chicks, cv=3).predictions)


def test_bad_input_names_its_cause(chicks):
    model = LinearRegression("weight ~ Time", cluster="Chick", missing="drop")
    blank = chicks.assign(Chick=chicks["Chick"].where(chicks.index != 7))
    for table, message in ((chicks.assign(Chick=1), "only one cluster"), (blank, r"(?s)'Chick'.*needs a cluster")):
        for form in (table, dd.from_pandas(table, 2)):
            with pytest.raises(DataError, match=message):
                model.fit(form)
    model.fit(blank.assign(Time=blank["Time"].where(blank.index != 7)))  # a row that is dropped needs no cluster
    with pytest.raises(DataError, match="no variation between clusters"):
        LinearRegression("weight ~ factor(Diet)", cluster="Diet").fit(chicks)
    for options, message in (
        ({"cluster": "chick"}, "cluster names a column that the table lacks"),
        ({"cluster": [1, 2]}, "the name of a column"),
        ({"covariance": "HC4"}, "covariance must be"),
    ):
        with pytest.raises(OptionError, match=message):
            LinearRegression("weight ~ Time", **options).fit(chicks)
    with pytest.raises(OptionError, match="different covariances"):
        islay.anova(LinearRegression("weight ~ 1").fit(chicks), model.fit(chicks))


@pytest.mark.parametrize("more", ["", "--out-of-core"])
def test_the_command_takes_both_options(run, chicks, more):
    chicks.to_csv("chicks.csv", index=False)
    printed = run(f"fit chicks.csv 'weight ~ Time' --model linear --covariance HC2 --cluster Chick --json {more}").out
    wanted = LinearRegression("weight ~ Time", covariance="HC2", cluster="Chick").fit(chicks).summary()
    found = json.loads(printed)
    assert (found["covariance"], found["clusters"], found["f"]) == ("HC2", 50, pytest.approx(wanted.facts["f"]))
