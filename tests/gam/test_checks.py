"""Concurvity, tests of linearity, derivatives, differences and simultaneous bands."""

import json
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import islay
from islay.errors import OptionError
from tests.reference import Case, r_table

MEASURES = ["worst", "observed", "estimate"]
CONCURVITY = {
    "curves": islay.GAMRegressor('medv ~ s(lstat) + s(rm) + s(nox, bs="cc", k=7) + dis + factor(rad)'),
    "surface": islay.GAMRegressor("rad ~ te(lstat, rm) + s(dis)", family="poisson"),
    "by": islay.GAMRegressor("bwt ~ factor(smoke) + s(age, k=5, by=factor(smoke)) + s(lwt)"),
    "kinds": islay.GAMRegressor('medv ~ s(lstat, bs="ps") + s(rm) + ti(lstat, rm, k=4) + s(dis, by=nox, k=5)'),
}
LINEARITY = {
    "gaussian": islay.GAMRegressor("bwt ~ s(age) + s(lwt) + smoke"),
    "binomial": islay.GAMClassifier("low ~ s(age) + s(lwt)"),
    "poisson": islay.GAMRegressor("ftv ~ s(age) + s(bwt)", family="poisson"),
    "cyclic": islay.GAMRegressor('bwt ~ s(lwt, bs="cc", k=6)'),
    "thin_plate": islay.GAMRegressor('bwt ~ s(age, bs="tp") + s(lwt, bs="tp")'),
    "plane": islay.GAMRegressor("bwt ~ s(age, lwt, k=12)"),
    "random": islay.GAMRegressor('bwt ~ s(age) + s(race, bs="re")'),
}
BY_RIVER = islay.GAMRegressor("rad ~ factor(chas) + s(lstat, k=6, by=factor(chas)) + rm", family="poisson")
CURVES = {
    "slope": (islay.GAMRegressor("accel ~ s(times, k=15)"), "derivatives", {}),
    "surface": (
        islay.GAMRegressor("medv ~ te(lstat, rm)", family="gamma"),
        "derivatives",
        {"name": "lstat", "at": {"rm": 6}},
    ),
    "difference": (BY_RIVER, "curve_differences", {}),
    "centred_difference": (BY_RIVER, "curve_differences", {"means": False}),
    "multiplier": (islay.GAMRegressor('medv ~ s(lstat, by=rm, bs="tp") + s(rad, bs="re")'), "derivatives", {}),
}


@pytest.mark.parametrize("name", CONCURVITY)
def test_concurvity_is_that_of_mgcv(name):
    case = Case(f"concurvity_{name}")
    model = CONCURVITY[name].fit(case.table)
    smooths = model.edf_.index
    case.check(case.values["full"], **model.concurvity(case.table).set_index("term").loc[smooths, MEASURES])
    pairs = model.concurvity(case.table, pairwise=True).pivot(index="term", columns="other")
    case.check(case.values["pairwise"], **{key: pairs[key].loc[smooths, smooths].fillna(1) for key in MEASURES})


def test_concurvity_is_the_same_by_every_route(mixed):
    table = mixed.assign(k=mixed.k * (mixed.index >= 40), a=mixed.a.mask(mixed.index == 50))  # a partition of weight 0
    model = islay.GAMRegressor("z ~ s(a) + s(b) + g", missing="drop").fit(table, sample_weight="k")
    wanted = model.concurvity(table)
    assert_frame_equal(model.concurvity(dd.from_pandas(table, npartitions=3)), wanted)
    assert_frame_equal(model.concurvity(pl.from_pandas(table.drop(columns="z"))), wanted)
    assert_frame_equal(model.concurvity(table.loc[table.index.repeat(table.k)].assign(k=1)), wanted)


def test_concurvity_of_a_plain_term_is_its_r_squared_and_an_exact_dependence_is_1(mixed):
    table = mixed.assign(twice=2 * mixed.b, c=mixed.a + mixed.k)
    model = islay.GAMRegressor("z ~ s(b) + s(twice) + a + c").fit(table)
    found = model.concurvity(table).set_index("term")
    assert_allclose(found.loc[["s(b)", "s(twice)"]], 1)
    knots = ", ".join(map(str, model.knots_["s(b)"][1:-1]))
    explained = islay.LinearRegression(f"a ~ c + ns(b, knots=c({knots}))").fit(table)
    assert_allclose(found.loc["a"], explained.score(table, table.a))


@pytest.mark.parametrize("name", LINEARITY)
def test_linearity_is_the_test_of_mgcv_for_the_penalised_part(name):
    case = Case(f"linearity_{name}")
    tests = LINEARITY[name].fit(case.table).linearity_tests()
    case.check(edf=tests.nonlinear_edf, p_value=tests.p_value)


def test_the_books_lab_finds_a_line_enough_for_year_but_not_for_age():
    model = islay.GAMRegressor("wage ~ s(year, df=4) + s(age, df=5) + education").fit(r_table("ISLR", "Wage"))
    year, age = model.linearity_tests().itertuples()
    assert (year.nonlinear_edf, age.nonlinear_edf) == pytest.approx((3, 4), abs=0.02)
    assert 0.3 < year.p_value < 0.6  # The book's test has another statistic, and gives 0.35.
    assert age.p_value < 2e-16


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_a_line_is_rejected_one_time_in_twenty(rng, family):
    p_values = []
    for _ in range(80):
        X = rng.random((150, 4))
        eta = X @ [1, -1, 0.5, 0]
        y = eta + rng.normal(size=150) if family == "gaussian" else rng.poisson(np.exp(eta))
        p_values.append(islay.GAMRegressor(family=family).fit(X, y).linearity_tests().p_value)
    assert 0.02 < np.mean(np.less(p_values, 0.05)) < 0.09


@pytest.mark.parametrize("name", CURVES)
def test_curves_and_their_bands_agree_with_mgcv(name):
    case, (model, method, options) = Case(f"curve_{name}"), CURVES[name]
    found = getattr(model.fit(case.table), method)(simultaneous=True, **options)
    case.check(estimate=found.estimate[::11], std_error=found.std_error[::11])
    # The tube formula is an upper bound, and R's value has the error of a simulation.
    ratios = (found.upper - found.estimate) / found.std_error / case.values["critical_value"]
    assert ratios.between(0.995, 1.035).all()


def test_simultaneous_bands_hold_whole_curves(rng):
    def bumps(x):  # Gu and Wahba's test function
        return 0.2 * x**11 * (10 * (1 - x)) ** 6 + 10 * (10 * x) ** 3 * (1 - x) ** 10

    x, grid, covered = np.linspace(0, 1, 200), np.linspace(0, 1, 100), []
    table = pd.DataFrame({"x": np.tile(x, 2), "g": np.repeat(["a", "b"], 200)})
    for _ in range(100):
        table["y"] = np.r_[x, bumps(x)] + 2 * rng.normal(size=400)
        model = islay.GAMRegressor("y ~ g + s(x, by=g, k=20)").fit(table)
        bands = (
            (model.derivatives("s(x):ga", simultaneous=True), 1),
            (model.derivatives("s(x):gb", order=0, simultaneous=True), bumps(grid) - bumps(x).mean()),
            (model.curve_differences(simultaneous=True), grid - bumps(grid)),
            (model.curve_differences(), grid - bumps(grid)),
        )
        covered.append([((band.lower < truth) & (truth < band.upper)).all() for band, truth in bands])
    *simultaneous, pointwise = np.mean(covered, axis=0)
    assert simultaneous == pytest.approx([0.95] * 3, abs=0.04)
    assert pointwise < 0.7


@pytest.mark.parametrize("scale", ["link", "response"])
def test_the_term_plot_widens_its_bands(mixed, scale):
    model = islay.GAMRegressor("z ~ s(b) + a + flag").fit(mixed)
    pointwise, whole = (model._figure(None, None, None, scale, False, choice) for choice in (False, True))
    ratios = [np.ptp(b.band[0]) / np.ptp(a.band[0]) for a, b in zip(pointwise.curves, whole.curves, strict=True)]
    assert 1.2 < ratios[0] < 1.6
    if scale == "link":  # A line about its mean, and a factor of two levels, have one coefficient each.
        assert ratios[1:] == pytest.approx([1, 1])
    assert "simultaneous" in model.plot(scale=scale, simultaneous=True).get_supxlabel()


def test_derivatives_follow_the_predictions_in_any_units(mixed):
    table = mixed.assign(day=pd.Timestamp("2020-01-01") + pd.to_timedelta(mixed.b * 100, "D"), tiny=mixed.b * 1e-9)
    plain, dated, tiny = (islay.GAMRegressor(f"z ~ s({x}) + a").fit(table) for x in ("b", "day", "tiny"))
    low, middle, high = plain.predict(pd.DataFrame({"b": [2.999, 3, 3.001], "a": 0}))
    assert plain.derivatives(at={"b": 3}).estimate.item() == pytest.approx((high - low) / 0.002, rel=1e-5)
    second = plain.derivatives(at={"b": 3}, order=2).estimate.item()
    assert second == pytest.approx((high - 2 * middle + low) / 1e-6, rel=1e-4)
    assert_allclose(dated.derivatives().upper * 100, plain.derivatives().upper, 1e-4)
    assert_allclose(tiny.derivatives().upper * 1e-9, plain.derivatives().upper, 1e-4)
    assert dated.derivatives(at={"day": "2021-03-01"}).day.item() == pd.Timestamp("2021-03-01")
    logged = islay.GAMRegressor("z ~ s(log(b)) + a + g").fit(table).derivatives("b")
    assert logged["log(b)"].iloc[[0, -1]].tolist() == pytest.approx(np.log([table.b.min(), table.b.max()]))
    assert_allclose(logged.estimate, 1, atol=0.15)


def test_differences_are_those_of_the_predictions_for_each_class(rng):
    table = pd.DataFrame({"x": rng.random(400), "g": rng.choice(["u", "$v$", "w"], 400), "y": rng.integers(0, 3, 400)})
    model = islay.GAMClassifier("y ~ g * z + s(x, by=g, k=4)").fit(table := table.assign(z=rng.normal(3, 1, 400)))
    found = model.curve_differences(reference="u", at={"x": [0.5]})
    log_p = np.log(model.predict_proba(pd.DataFrame({"x": 0.5, "z": table.z.mean(), "g": ["$v$", "w", "u"]})))
    odds = log_p[:, 1:] - log_p[:, :1]
    assert_allclose(found.estimate, (odds[:2] - odds[2]).ravel())
    assert found.plot().axes[1].get_title("left") == "2, s(x):g, $v$ - u"


def test_an_ordered_factor_has_its_difference_smooths_as_differences(mixed):
    table = mixed.assign(g=pd.Categorical(mixed.g, ordered=True))
    model = islay.GAMRegressor("z ~ g + s(b) + s(b, by=g)").fit(table)
    found = model.curve_differences(reference="u", means=False)
    assert_allclose(found[["estimate", "upper"]], model.derivatives(order=0)[["estimate", "upper"]][100:])


def test_blanks_in_the_factor_are_not_compared(mixed):
    table = mixed.assign(g=mixed.g.mask(mixed.g == "w"))
    model = islay.GAMRegressor("z ~ g + s(b, by=g)", missing="impute").fit(table)
    first, second = model.predict(pd.DataFrame({"b": 4, "g": ["u", "v"]}))
    assert model.curve_differences(at={"b": 4}).estimate.item() == pytest.approx(first - second)


def test_many_random_effects_are_left_out_but_count_in_the_residuals(rng):
    site = np.repeat(np.arange(300), 4)
    table = pd.DataFrame({"site": site, "x": rng.random(1200), "z": rng.random(1200)})
    table["y"] = np.sin(6 * table.x) + table.z + rng.normal(size=300)[site] + 0.3 * rng.normal(size=1200)
    model = islay.GAMRegressor('y ~ s(x) + s(z) + s(site, bs="re")').fit(table)
    without = islay.GAMRegressor("y ~ s(x) + s(z)").fit(table)
    assert_allclose(model.concurvity(table).worst, without.concurvity(table).worst)
    assert model.linearity_tests().term.tolist() == model.derivatives().term.unique().tolist() == ["s(x)", "s(z)"]
    assert model.diagnostics(table).leverage.sum() == pytest.approx(1 + model.edf_.sum())


@pytest.mark.parametrize(
    ("formula", "ask", "message"),
    [
        ("z ~ a", lambda model: model.linearity_tests(), "has no smooth"),
        ("z ~ s(a)", lambda model: model.derivatives("b"), "no such curve for 'b'"),
        ("z ~ s(a)", lambda model: model.derivatives(at={"b": 1}), "'b', which is not smoothed"),
        ("z ~ s(a)", lambda model: model.derivatives(order=3), "order must be"),
        ("z ~ s(a)", lambda model: model.curve_differences(), "no curves for a factor's levels"),
        ("z ~ g + s(a, by=g)", lambda model: model.curve_differences(by="k"), "No smooth has by='k'"),
        ("z ~ g + s(a, by=g)", lambda model: model.curve_differences(reference="x"), "no level 'x'"),
    ],
)
def test_what_cannot_apply_is_refused(mixed, formula, ask, message):
    with pytest.raises(OptionError, match=message):
        ask(islay.GAMRegressor(formula).fit(mixed))


def test_the_commands(run, mixed):
    model = islay.GAMClassifier("y ~ g + s(b, by=g, k=4) + s(k, k=3)").fit(mixed)
    model.save("m.islay")

    def column(command, table, name):
        return [row[name] for row in json.loads(run(f"{command} --json").out)["tables"][table]]

    for option in ("", "--out-of-core"):
        assert_allclose(
            column(f"concurvity m.islay data.csv {option}", "terms", "worst"), model.concurvity(mixed).worst
        )
    assert_allclose(column("linearity m.islay", "terms", "p_value"), model.linearity_tests().p_value)
    wanted = model.curve_differences(reference="u", means=False, at={"b": [2, 4]}).upper
    assert_allclose(column("differences m.islay --reference u --no-means --at b=2 --at b=4", "curves", "upper"), wanted)
    run("derivatives m.islay k --simultaneous -o slopes.csv --plot slopes.svg")
    assert_allclose(pd.read_csv("slopes.csv").upper, model.derivatives("k", simultaneous=True).upper)
    run("diagnostics m.islay data.csv --seed 3 -o rows.csv --plot rows.svg")
    wanted = model.diagnostics(mixed, random_state=3).quantile_residual
    assert_allclose(pd.read_csv("rows.csv").quantile_residual, wanted)
    assert "quantile residual" in Path("rows.svg").read_text()
    run("plot m.islay --axis k --simultaneous -o terms.svg")
    assert "simultaneous" in Path("terms.svg").read_text()
