"""Ratios, profile intervals, tests of terms, VIFs and residuals, against R and against their definitions."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special, stats

import islay
from islay.cli.commands import app
from islay.errors import DataError, OptionError, SeparationWarning
from tests.reference import Case, case_names, r_table

CUTOFF = stats.chi2.ppf(0.95, 1)
BIRTHS = "low ~ age + factor(race) * smoke + ht"


@pytest.fixture(scope="module")
def births():
    return r_table("MASS", "birthwt")


def check_tests(case, found, wanted):
    assert found["term"].tolist() == wanted["term"]
    case.check(wanted, df=found["df"], statistic=found["statistic"], p_value=found["p_value"])


def check_glm(case, model, table):
    check_tests(case, model.term_tests(), case.values["wald"])
    check_tests(case, model.term_tests(table), case.values["ratio"])
    limits = model.coefficient_table(method="profile", table=table)[["lower", "upper"]]
    case.check(gvif=model.vif()["gvif"], limits=limits)
    rows = model.diagnostics(table).head(8).drop(columns=["quantile_residual", "status"])
    if case.values["options"]["family"] == "negative_binomial":  # R's rstudent estimates a dispersion for it
        del rows["studentised_residual"]
    case.check(case.values["rows"], **rows)


@pytest.mark.parametrize("name", case_names("inference_glm_"))
def test_a_loaded_glm_agrees_with_r(name, tmp_path):
    case = Case(name)
    table = case.in_level_order()
    islay.GLM(case.values["formula"], **case.values["options"]).fit(table).save(tmp_path / "m.islay")
    check_glm(case, islay.load(tmp_path / "m.islay"), table)


def test_logistic_regression_agrees_with_r_in_any_order_of_rows(births):
    check_glm(Case("inference_glm_logit"), islay.LogisticRegression(BIRTHS).fit(births[::-1]), births)


def test_a_gam_without_smooths_has_profile_intervals():
    case = Case("inference_glm_quasi")
    table = case.with_categoricals()
    model = islay.GAMRegressor(case.values["formula"], family="quasipoisson").fit(table)
    case.check(limits=model.coefficient_table(method="profile", table=table)[["lower", "upper"]])


def test_weighted_least_squares_agrees_with_r():
    case = Case("inference_linear")
    model = islay.LinearRegression("log(mpg) ~ wt * factor(cyl) * am + poly(hp, 2)")
    model.fit(case.table, sample_weight="qsec")
    check_tests(case, model.term_tests(case.table), case.values["tests"])
    case.check(gvif=model.vif()["gvif"], limits=model.coefficient_table(0.9, True, "profile")[["lower", "upper"]])
    rows = model.diagnostics(case.table).head(8).drop(columns=["quantile_residual", "status"])
    case.check(case.values["rows"], **rows)


@pytest.mark.parametrize(
    ("name", "model", "weights", "test"),
    [
        ("empty_cell", islay.LinearRegression("Days ~ Age * Lrn + Sex"), None, "F"),
        ("multinomial", islay.LogisticRegression("Sat ~ Infl * Cont + Type"), "Freq", "LR chi-squared"),
        (
            "sampling",
            islay.LinearRegression("medv ~ lstat * factor(chas) + nox", weight_type="sampling"),
            "dis",
            "Wald F",
        ),
    ],
)
def test_term_tests_agree_with_car(name, model, weights, test):
    case = Case(f"inference_{name}")
    found = model.fit(case.table, sample_weight=weights).term_tests(case.table)
    check_tests(case, found, case.values)
    assert found.attrs["test"] == test
    assert test in repr(found)


def test_a_gam_agrees_with_mgcv():
    case = Case("inference_gam")
    model = islay.GAMRegressor("medv ~ s(lstat) + rm + factor(rad)").fit(case.table)
    tests, rows = model.term_tests(case.table), model.diagnostics(case.table).head(8)
    assert tests["term"].tolist() == ["rm", "factor(rad)", "s(lstat)"]
    case.check(df=tests["df"], statistic=tests["statistic"], **rows[["leverage", "cooks_distance"]])
    with pytest.raises(OptionError, match="smooths are penalised"):
        model.coefficient_table(method="profile", table=case.table)


def profile_deviance(table, index, value, firth=False):
    """The least deviance of y ~ x + z at one value of a coefficient, by a general optimiser."""
    Z = np.column_stack([np.ones(len(table)), table["x"], table["z"]])

    def deviance(others):
        eta = Z @ np.insert(others, index, value)
        variances = special.expit(eta) * special.expit(-eta)
        penalty = np.linalg.slogdet(Z.T * variances @ Z)[1] if firth else 0
        return 2 * np.logaddexp(0, (1 - 2 * table["y"].to_numpy()) * eta).sum() - penalty

    return optimize.minimize(deviance, np.zeros(2), method="Nelder-Mead", options={"fatol": 1e-10, "xatol": 1e-6}).fun


SEPARATED = pd.DataFrame({"x": [0] * 8 + [1] * 4, "z": [1, 2, 3, 4] * 3, "y": [0, 0, 1, 0, 0, 1, 0, 1, 1, 1, 1, 1]})


def test_a_separated_coefficient_has_a_one_sided_interval_and_a_likelihood_ratio():
    with pytest.warns(SeparationWarning):
        model = islay.LogisticRegression("y ~ x + z").fit(SEPARATED)
    found = model.coefficient_table(method="profile", table=SEPARATED)
    assert found["upper"][1] == np.inf
    for index, side in [(0, "lower"), (1, "lower"), (2, "lower"), (2, "upper")]:
        assert profile_deviance(SEPARATED, index, found[side][index]) - model.deviance_ == pytest.approx(CUTOFF)
    assert model.term_tests()["status"].tolist() == model.vif()["status"].tolist() == ["separated", ""]
    assert model.vif()["gvif"][1] == pytest.approx(1)
    assert model.term_tests(SEPARATED)["statistic"][0] == pytest.approx(
        profile_deviance(SEPARATED, 1, 0) - model.deviance_
    )
    assert model.diagnostics(SEPARATED)["status"].tolist() == [""] * 8 + ["separated"] * 4


def test_complete_separation_leaves_only_the_limits_that_exist():
    table = SEPARATED.assign(x=np.arange(12.0), y=np.arange(12) > 5)
    with pytest.warns(SeparationWarning):
        model = islay.LogisticRegression("y ~ x + z").fit(table)
    found = model.coefficient_table(method="profile", table=table)
    assert (found["lower"][0], found["upper"][1], found["lower"][2], found["upper"][2]) == (-np.inf, np.inf) * 2
    assert profile_deviance(table, 1, found["lower"][1]) == pytest.approx(CUTOFF)


def test_firth_profiles_the_penalised_likelihood():
    model = islay.LogisticRegression("y ~ x + z", firth=True).fit(SEPARATED)
    _, estimate, lower, upper = model.coefficient_table(method="profile", table=SEPARATED).loc[
        1, ["term", "estimate", "lower", "upper"]
    ]
    least, *others = (profile_deviance(SEPARATED, 1, value, firth=True) for value in (estimate, lower, upper, 0))
    assert np.array(others) - least == pytest.approx([CUTOFF, CUTOFF, model.term_tests(SEPARATED)["statistic"][0]])


def test_frequencies_on_arrays_are_repeated_rows(births):
    X, y, weights = births[["age", "lwt"]].to_numpy(), births["race"].to_numpy(), 1 + births["ftv"].to_numpy()
    repeated = np.repeat(np.arange(len(y)), weights)
    for estimator in (islay.LogisticRegression, lambda: islay.GLM(family="gamma")):
        first, second = estimator().fit(X, y, weights), estimator().fit(X[repeated], y[repeated])
        pd.testing.assert_frame_equal(
            first.coefficient_table(method="profile", table=X, y=y, sample_weight=weights),
            second.coefficient_table(method="profile", table=X[repeated], y=y[repeated]),
        )
    np.testing.assert_allclose(
        first.diagnostics(X, y, weights).iloc[repeated, :-1],
        second.diagnostics(X[repeated], y[repeated]).iloc[:, :-1],
        1e-6,
    )


def test_terms_that_stand_in_for_each_other_have_no_test_or_vif(births):
    model = islay.LogisticRegression("low ~ age + I(2 * age) + lwt").fit(births)
    plain = islay.LogisticRegression("low ~ age + lwt").fit(births)
    for report in (lambda fit: fit.term_tests(), lambda fit: fit.term_tests(births), lambda fit: fit.vif()):
        assert report(model)["status"].tolist() == ["aliased", "aliased", ""]
        assert report(model).iloc[-1, 1:4].tolist() == pytest.approx(report(plain).iloc[-1, 1:4].tolist())


def test_another_table_is_noticed(births):
    model = islay.LogisticRegression(BIRTHS).fit(births)
    for other in (births[1:], births.assign(low=1 - births["low"]), births.assign(age=births["age"].to_numpy()[::-1])):
        for method in (model.term_tests, model.diagnostics):
            with pytest.raises(DataError, match="not the table that the model was fitted to"):
                method(other)


def test_diagnostics_keep_the_index_of_the_rows_that_were_used():
    air = r_table("datasets", "airquality").rename(index=lambda day: f"day {day}")
    model = islay.LinearRegression("Ozone ~ Wind", missing="drop").fit(air)
    assert model.diagnostics(air).index.equals(air["Ozone"].dropna().index)


@pytest.mark.parametrize("unit", [1e-170, 1e170])
def test_influence_does_not_depend_on_the_unit_of_the_response(births, unit):
    tables = births, births.assign(bwt=births["bwt"] * unit)
    first, second = (islay.LinearRegression("bwt ~ age").fit(table).diagnostics(table) for table in tables)
    pd.testing.assert_frame_equal(first.iloc[:, 4:], second.iloc[:, 4:])


def test_what_cannot_apply_is_refused(births):
    for model, options, message in [
        (islay.GLM("low ~ age", family="binomial", link="probit"), {"exponentiate": True}, "probit link"),
        (islay.LinearRegression("bwt ~ age"), {"exponentiate": True}, "differences in 'bwt'"),
        (islay.LogisticRegression("low ~ age"), {"method": "profile"}, "need its training rows"),
        (islay.LogisticRegression("low ~ age", alpha=1), {"method": "profile"}, "ridge"),
        (islay.LogisticRegression("low ~ age", weight_type="sampling"), {"method": "profile"}, "sandwich"),
    ]:
        with pytest.raises(OptionError, match=message):
            model.fit(births, sample_weight="race").coefficient_table(**options)


def test_the_forest_plot_shows_reference_levels_on_a_log_axis(births):
    table = births.assign(race=births["race"].map({1: "$a$", 2: "b", 3: "c"}))
    (axes,) = islay.LogisticRegression("low ~ age + race").fit(table).plot_coefficients(exponentiate=True).axes
    assert [label.get_text() for label in axes.get_yticklabels()] == ["age", "race", "$a$", "b", "c"]
    assert (axes.get_xscale(), axes.texts[1].get_text(), axes.lines[0].get_xdata()[0]) == ("log", "reference", 1)


def test_the_commands(tmp_path, capsys):
    data, saved, figure, rows = (str(tmp_path / name) for name in ("d.csv", "m.islay", "f.svg", "r.csv"))
    SEPARATED.to_csv(data, index=False)
    with pytest.warns(SeparationWarning):
        model = islay.LogisticRegression("y ~ x + z").fit(SEPARATED)
    model.save(saved)

    def run(*arguments):
        app(list(arguments), standalone_mode=False)
        return capsys.readouterr().out

    printed = run("coefficients", saved, data, "--exponentiate", "--profile", "--plot", figure, "--format", "json")
    assert json.loads(printed)["tables"]["coefficients"][1]["upper"] == "Infinity"
    assert "Wald chi-squared" in run("tests", saved)
    assert "LR chi-squared" in run("tests", saved, data, "--format", "markdown")
    assert "GVIF" in run("vif", saved, "--format", "latex")
    run("diagnostics", saved, data, "-o", rows)
    np.testing.assert_allclose(pd.read_csv(rows)["leverage"], model.diagnostics(SEPARATED)["leverage"])
