"""Seeded simulations of the tests and the bands. The bounds are about three binomial standard errors wide."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import islay

GRID = np.linspace(0, 1, 100)


@pytest.mark.parametrize("smooth", ["s(x)", 's(x, bs="cc")'])
def test_noise_is_significant_one_time_in_twenty(rng, smooth):
    tables = (pd.DataFrame({"x": GRID, "y": rng.normal(size=100)}) for _ in range(600))
    tests = pd.concat(islay.GAMRegressor(f"y ~ {smooth}").fit(table).smooth_table() for table in tables)
    assert 0.025 < (tests.p_value < 0.05).mean() < 0.08
    assert tests.edf.median() == pytest.approx(1 if smooth == "s(x)" else 0, abs=0.05)


def test_a_logistic_fit_has_honest_tests_and_bands(rng):
    p_values, covered = [], []
    for _ in range(300):
        X = rng.random((400, 2))
        truth = expit(1.5 * np.sin(6 * X[:, 0]))
        model = islay.GAMClassifier().fit(X, rng.random(400) < truth)
        band = model.predict_interval(X)
        p_values.append(model.smooth_table().p_value[1])
        covered.append(np.mean((band.lower < truth) & (truth < band.upper)))
    assert 0.012 < np.mean(np.less(p_values, 0.05)) < 0.09
    assert 0.93 < np.mean(covered) < 0.98


def test_gaussian_bands_cover_the_curve_and_new_rows(rng):
    truth, covered, patterns = 100 + np.sin(6 * GRID), [], []
    for _ in range(200):
        y, new = truth + 0.3 * rng.normal(size=(2, 100))
        model = islay.GAMRegressor().fit(GRID[:, None], y)
        band, wide = (model.predict_interval(GRID[:, None], kind=kind) for kind in ("confidence", "prediction"))
        covered.append(
            [((band.lower < truth) & (truth < band.upper)).mean(), ((wide.lower < new) & (new < wide.upper)).mean()]
        )
        patterns.append(model.check_k(GRID[:, None], y).p_value.item())
    assert np.mean(covered, axis=0) == pytest.approx([0.96, 0.95], abs=0.02)
    assert np.mean(np.less(patterns, 0.05)) < 0.09


@pytest.mark.parametrize("model", [islay.GAMRegressor, islay.GAMClassifier])
def test_too_few_knots_are_found(rng, model):
    table = pd.DataFrame({"x": rng.random(3000), "z": rng.random(3000)})
    table["y"] = 1 * (rng.random(3000) < expit(2 * np.sin(25 * table.x) + table.z))
    few, many = (model(f"y ~ s(x, k={k}) + s(z)").fit(table) for k in (8, 40))
    assert (few.check_k(table).p_value < 0.001).tolist() == [True, False]
    assert (many.check_k(table).p_value > 0.001).all()
    assert "k may be too small for 's(x)':" in str(few.summary())
    assert "too small" not in str(many.summary())


def test_random_effects_and_theta_have_honest_tests_and_intervals(rng):
    """`plot` has no effect, and `site` has a standard deviation of 0.6."""
    p_values, covered = [], []
    for _ in range(120):
        table = pd.DataFrame({"x": rng.random(300), "site": np.arange(300) % 30, "plot": rng.integers(0, 12, 300)})
        mean = np.exp(1 + np.sin(5 * table.x) + 0.6 * rng.normal(size=30)[table.site])
        model = islay.GAMRegressor('~ s(x) + s(site, bs="re") + s(plot, bs="re")', family="negative_binomial")
        band = model.fit(table, rng.poisson(rng.gamma(2, mean / 2))).predict_interval(table)
        site = model.variance_components().iloc[0]
        p_values.append(model.smooth_table().p_value[2])
        covered.append([((band.lower < mean) & (mean < band.upper)).mean(), site.lower < 0.6 < site.upper])
    assert 0 < np.mean(np.less(p_values, 0.05)) < 0.11
    assert (np.abs(np.mean(covered, axis=0) - 0.95) < [0.02, 0.06]).all()


def test_the_other_kinds_of_smooth_find_noise_significant_one_time_in_twenty(rng):
    formula = 'y ~ s(a, bs="ps") + s(b, bs="tp", k=6) + ti(a, b, k=4) + s(c, d, k=10) + s(e, by=f, k=5)'
    tables = (pd.DataFrame(rng.random((120, 7)).round(2), columns=[*"abcdefy"]) for _ in range(80))
    p_values = np.array([islay.GAMRegressor(formula).fit(table).smooth_table().p_value for table in tables])
    assert 0.02 < (p_values < 0.05).mean() < 0.085
