"""Random effects: the mixed model's equations, new groups, and absorbed effects against the same ones kept dense."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

import islay
from islay.gam.inference import random_effect_test
from islay.gam.smooths import terms

BOTH = 's(g, bs="re") + s(z, g, bs="re")'


@pytest.fixture
def sites(rng):
    n, g, h = 600, rng.integers(0, 60, 600), rng.integers(0, 7, 600)
    x, z = rng.random(n), rng.normal(size=n)
    eta = np.sin(5 * x) + rng.normal(size=60)[g] * 0.7 + rng.normal(size=60)[g] * z * 0.4 + rng.normal(size=7)[h] / 2
    table = pd.DataFrame({"x": x, "z": z, "g": [f"site {i}" for i in g], "h": h, "w": rng.integers(1, 4, n)})
    table["many"], table["skewed"] = rng.integers(0, 90, n).astype(str), np.exp(8 * x)
    counts = rng.poisson(np.exp(eta) * rng.gamma(4, 0.25, n))
    return table.assign(y=eta + rng.normal(size=n) / 2, count=counts, hit=rng.random(n) < expit(eta))


@pytest.fixture(params=["dense", "absorbed"])
def route(request, monkeypatch):
    monkeypatch.setattr(terms, "_MIN_ABSORBED_COEFFICIENTS", 1 if request.param == "absorbed" else 10**6)


def test_a_balanced_design_has_the_variances_of_anova(rng, route):
    y = rng.normal(size=(30, 1)) * 2 + rng.normal(size=(30, 5))
    model = islay.GAMRegressor('y ~ s(g, bs="re")').fit(pd.DataFrame({"y": y.ravel(), "g": np.arange(150) // 5}))
    within, between = y.var(axis=1, ddof=1).mean(), 5 * y.mean(axis=1).var(ddof=1)
    assert_allclose(model.variance_components().variance, [(between - within) / 5, within], rtol=1e-5)
    effects = model.random_effects()
    assert effects.group.tolist() == list(map(str, range(30)))
    assert_allclose(effects.estimate, (1 - within / between) * (y.mean(axis=1) - y.mean()), rtol=1e-5)
    assert model.smooth_table().p_value.item() == pytest.approx(
        islay.LinearRegression("y ~ factor(g)")
        .fit(pd.DataFrame({"y": y.ravel(), "g": np.arange(150) // 5}))
        .term_tests()
        .p_value.item(),
        abs=1e-12,
    )


def test_the_fit_solves_the_mixed_model_equations(sites, route):
    model = islay.GAMRegressor(f"y ~ x + {BOTH}").fit(sites)
    dummies = pd.get_dummies(sites.g).to_numpy(float)
    Z = np.c_[np.ones(600), sites.x, dummies, dummies * sites.z.to_numpy()[:, None]]
    V = np.linalg.inv(Z.T @ Z + np.diag(np.r_[0, 0, np.repeat(model.smoothing_, 60)]))
    effects = model.random_effects().sort_values(["term", "group"])
    assert_allclose(effects.estimate, (V @ Z.T @ sites.y)[2:], atol=1e-8)
    assert_allclose(effects.std_error**2, model.scale_ * V.diagonal()[2:], rtol=1e-7)
    assert_allclose(model.diagnostics(sites).leverage, (Z @ V * Z).sum(axis=1), rtol=1e-7)
    assert_allclose(model.predict_interval(sites).link_se ** 2, model.scale_ * (Z @ V * Z).sum(axis=1), rtol=1e-7)
    parts = model.predict_terms(sites)
    assert_allclose(parts[["(Constant)", "x", "s(g)", "s(z, g)"]].sum(axis=1), model.predict(sites))


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        (f'y ~ s(x) + x + s(h, bs="re") + {BOTH}', {}),
        (f'count ~ s(x, z, k=12) + s(h, bs="re") + {BOTH}', {"family": "negative_binomial"}),
        ('hit ~ s(skewed) + s(g, bs="re")', {"family": "binomial", "link": "probit"}),
        ('count ~ many + s(x, df=3) + offset(z / 9) + s(g, bs="re")', {"family": "poisson"}),
        ('count ~ s(x, bs="mpd") + s(g, bs="re")', {"family": "tweedie"}),
    ],
)
def test_absorbing_changes_nothing(sites, monkeypatch, formula, options):
    def results(threshold):
        monkeypatch.setattr(terms, "_MIN_ABSORBED_COEFFICIENTS", threshold)
        model = islay.GAMRegressor(formula, **options).fit(sites, sample_weight="w")
        assert (model._solution.absorbed is not None) == (threshold == 1)
        frames = (
            model.smooth_table(),
            model.variance_components(),
            model.random_effects(),
            model.predict_interval(sites),
        )
        return [*(frame.select_dtypes("number") for frame in frames), model.coefficient_table().std_error, model.aic_]

    for absorbed, dense in zip(results(1), results(10**6), strict=True):
        assert_allclose(absorbed, dense, rtol=2e-3, atol=1e-4)


def test_the_test_for_thousands_of_groups_is_near_the_exact_one(rng, monkeypatch):
    table = pd.DataFrame({"g": rng.integers(0, 400, 2000), "x": rng.random(2000)})
    table["y"] = np.sin(5 * table.x) + rng.normal(size=400)[table.g] * 0.2 + rng.normal(size=2000)
    model = islay.GAMRegressor('y ~ s(x) + s(g, bs="re")').fit(table)
    exact = model.smooth_table().iloc[1]
    monkeypatch.setattr(random_effect_test, "MAX_EXPANDED", 10)
    quick = model.smooth_table().iloc[1]
    assert 1e-4 < exact.p_value < 0.5
    assert quick.p_value == pytest.approx(exact.p_value, rel=0.02)
    assert quick.statistic * quick.ref_df == pytest.approx(exact.statistic * exact.ref_df)


def test_a_new_group_gets_the_populations_prediction(sites, route, tmp_path):
    islay.GAMRegressor(f"y ~ s(x) + {BOTH}").fit(sites).save(tmp_path / "model.islay")
    model, rows = islay.load(tmp_path / "model.islay"), sites[:5]
    parts, population = model.predict_terms(rows), model.predict_interval(rows, random_effects=False)
    assert_allclose(population.fit, parts["(Constant)"] + parts["s(x)"])
    with pytest.warns(islay.UnseenLevelWarning, match="'elsewhere'"):
        new = model.predict_interval(rows.assign(g="elsewhere"), kind="prediction")
    intercepts, slopes, residual = model.variance_components().variance
    variances = population.link_se**2 + intercepts + slopes * rows.z**2 + residual
    assert_allclose(new.fit, population.fit)
    assert_allclose(new.upper - new.fit, model._critical_value(0.95) * np.sqrt(variances), rtol=1e-5)


def test_a_new_pair_of_known_levels_has_no_effect(sites):
    kept = sites[(sites.g != "site 1") | (sites.h != 2)]
    model = islay.GAMRegressor('y ~ s(factor(h), g, bs="re")').fit(kept)
    assert len(model.random_effects()) == len(kept.groupby(["h", "g"]))
    assert model.predict(pd.DataFrame({"g": ["site 1"], "h": [2]})).item() == pytest.approx(model.intercept_)


def test_means_and_effects_are_for_the_population(sites, route):
    model = islay.GAMRegressor('count ~ x + factor(h) + s(g, bs="re")', family="poisson").fit(sites)
    rows = pd.DataFrame({"h": range(7), "x": sites.x.mean(), "g": "site 1"})
    wanted = model.predict_interval(rows, random_effects=False)
    assert_allclose(model.marginal_means(sites, "h")[["estimate", "lower"]], wanted[["fit", "lower"]])
    slope = model.coef_[0] * model.predict_interval(sites, random_effects=False).fit.mean()
    assert model.marginal_effects(sites).set_index("term").estimate["x"] == pytest.approx(slope)
    with pytest.raises(islay.OptionError, match=r"random_effects\(\)"):
        model.marginal_means(sites, "g")


def test_a_factor_may_both_choose_a_curve_and_have_random_effects(sites):
    model = islay.GAMRegressor('y ~ s(x, by=factor(h), k=4) + s(factor(h), bs="re")').fit(sites)
    effects = model.random_effects().estimate.to_numpy()
    assert_allclose(model.predict(sites) - model.predict_interval(sites, random_effects=False).fit, effects[sites.h])


def test_each_level_of_by_has_its_own_variance(rng):
    g = np.arange(2000) // 10
    table = pd.DataFrame({"g": g, "arm": np.where(g % 2, "wide", "narrow")})
    table["y"] = rng.normal(size=200)[g] * np.where(g % 2, 3, 1) + rng.normal(size=2000)
    deviations = islay.GAMRegressor('y ~ s(g, bs="re", by=arm)').fit(table).variance_components().std_dev
    assert_allclose(deviations, [1, 3, 1], rtol=0.25)


def test_three_classes_and_a_sandwich_take_random_effects(sites):
    table = sites.assign(kind=np.digitize(sites.y, [-0.5, 0.7]))
    model = islay.GAMClassifier('kind ~ s(x) + s(g, bs="re")').fit(table)
    assert model.random_effects()["class"].tolist() == ["1"] * 60 + ["2"] * 60
    assert (model.smooth_table().p_value < 1e-4).all()
    plain, robust = (islay.GAMRegressor(f"y ~ x + {BOTH}", covariance=kind).fit(sites) for kind in (None, "HC1"))
    assert_allclose(robust.predict(sites), plain.predict(sites), atol=1e-5)
    assert_allclose(robust.coefficient_table().std_error, plain.coefficient_table().std_error, rtol=0.2)


def test_too_many_dense_effects_are_refused_with_the_reason(rng):
    table = pd.DataFrame({"g": np.arange(10_000) // 2, "y": rng.normal(size=10_000)})
    with pytest.raises(islay.DataError, match="Thousands of random effects need method='reml'"):
        islay.GAMRegressor('y ~ s(g, bs="re")', method="gcv").fit(table)


def test_the_plot_has_normal_quantiles_for_each_effect(sites, route):
    model = islay.GAMRegressor(f"y ~ s(x) + {BOTH}").fit(sites)
    panel = model.plot(sites).axes[2]
    assert (panel.get_xlabel(), panel.get_ylabel()) == ("normal quantile", "s(z, g)")
    drawn = np.sort(panel.collections[0].get_offsets()[:, 1])
    assert_allclose(drawn, np.sort(model.random_effects().estimate[60:]))


def test_a_plot_over_two_columns_is_of_a_typical_group(sites, route):
    sites = sites.assign(arm=np.where(sites.z > 0, "a", "b"))
    model = islay.GAMRegressor('count ~ s(x) + arm + s(g, bs="re")', family="poisson").fit(sites)
    figure = model.plot(sites, axes=["x", "arm"])
    assert figure.get_supxlabel() == "The random effects are 0."
    x, drawn = figure.axes[0].lines[0].get_data()
    typical = model.predict_interval({"x": x, "arm": "a", "g": "site 1"}, random_effects=False)
    assert_allclose(drawn, typical.fit)


def test_small_binary_groups_have_the_exact_curvature_in_their_interval(rng, route):
    g = np.arange(240) // 4
    y = rng.random(240) < expit(1 + 1.5 * rng.normal(size=60)[g])
    model = islay.GAMClassifier('y ~ s(g, bs="re")').fit(pd.DataFrame({"y": y, "g": g}))
    Z = np.c_[np.ones(240), np.eye(60)[g]]

    def laplace(log_deviation):
        penalty, beta = np.r_[0, np.full(60, np.exp(-2 * log_deviation))], np.zeros(61)
        for _ in range(12):
            p = expit(Z @ beta)
            H = Z.T * (p * (1 - p)) @ Z + np.diag(penalty)
            beta += np.linalg.solve(H, Z.T @ (y - p) - penalty * beta)
        loss = -np.log(np.where(y, p, 1 - p)).sum()
        return loss + penalty @ beta**2 / 2 + np.linalg.slogdet(H).logabsdet / 2 + 60 * log_deviation

    row = model.variance_components().iloc[0]
    curvature = np.diff([laplace(np.log(row.std_dev) + step) for step in (-0.01, 0, 0.01)], 2).item() / 0.01**2
    assert np.log(row.upper / row.std_dev) == pytest.approx(1.96 / np.sqrt(curvature), rel=0.01)


def test_numbered_plots_do_not_pass_silently_for_a_slope(sites):
    with pytest.warns(islay.IslayWarning, match=r"write factor\(h\)"):
        ambiguous = islay.GAMRegressor('y ~ s(g, h, bs="re")').fit(sites)
    assert_allclose(ambiguous.predict(sites), islay.GAMRegressor('y ~ s(h, g, bs="re")').fit(sites).predict(sites))
    nested = islay.GAMRegressor('y ~ s(g, factor(h), bs="re")').fit(sites)
    assert len(nested.random_effects()) == sites.groupby(["g", "h"]).ngroups


def test_a_trend_can_have_a_random_effect_for_each_year(sites):
    model = islay.GAMRegressor('y ~ s(h, k=4) + s(h, bs="re")').fit(sites)
    copied = islay.GAMRegressor('y ~ s(h, k=4) + s(copy, bs="re")').fit(sites.assign(copy=sites.h))
    assert model.edf_.index.tolist() == ["s(h)", "s(factor(h))"]
    assert_allclose(model.edf_, copied.edf_)


def test_a_group_is_listed_only_in_the_arms_that_have_it(sites):
    trial = sites.assign(arm=sites.g < "site 3")
    effects = islay.GAMRegressor('y ~ arm + s(g, bs="re", by=arm)').fit(trial).random_effects()
    assert sorted(effects.group) == sorted(set(sites.g))


def test_the_commands_print_the_effects_and_mark_a_new_group(run, mixed):
    assert 's(g, bs="re")' in run('fit data.csv "z ~ a + (1 | g)" -m linear', status=2).err
    run("""fit data.csv 'z ~ a + s(g, bs="re")' --model gam -o model.islay""")
    assert '"group": "w"' in run("random-effects model.islay --json").out
    mixed[:2].assign(g=["u", "new"]).to_csv("new.csv", index=False)
    printed = run("predict model.islay new.csv")
    assert [line.split(",")[-1] for line in printed.out.splitlines()] == ["unseen", "", "g"]
    assert "'new'" in printed.err
