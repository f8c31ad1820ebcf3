"""Quantile residuals: R's distribution functions, normality under the model, and the plots."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, special, stats

import islay
from islay.glm.families import Tweedie
from islay.glm.quantile_residuals import FittedRows, quantile_residuals
from islay.glm.tweedie import log_density
from tests.reference import Case, r_table

MODELS = {
    "gaussian": islay.GLM("bwt ~ lwt", link="log"),
    "gamma": islay.GLM("bwt ~ lwt", family="gamma", link="log"),
    "inverse_gaussian": islay.GLM("bwt ~ lwt", family="inverse_gaussian", link="log"),
    "poisson": islay.GLM("Days ~ Age + Eth", family="poisson"),
    "negative_binomial": islay.GLM("Days ~ Age + Eth", family="negative_binomial", theta=1.3),
    "tweedie": islay.GLM("ftv ~ age", family="tweedie", power=1.4),
    "logistic": islay.LogisticRegression("smoke ~ lwt"),
    "trials": islay.GLM("cbind(Menarche, Total - Menarche) ~ Age", family="binomial", link="probit"),
}


@pytest.mark.parametrize("name", MODELS)
def test_the_residuals_span_the_probabilities_that_r_gives(name, monkeypatch):
    case = Case(f"quantile_{name}")
    weights = case.table.age / 7 if name == "gamma" else None
    model = MODELS[name].fit(case.table, sample_weight=weights)
    for key, end in (("below", 1e-12), ("up_to", 1 - 1e-12)):

        def at_the_end(family, rows, uniform, end=end):
            return quantile_residuals(family, rows, np.full_like(uniform, end))

        monkeypatch.setattr("islay.base.diagnostics.quantile_residuals", at_the_end)
        residuals = model.diagnostics(case.table, sample_weight=weights).quantile_residual
        case.check(**{key: special.ndtr(residuals[:25])})


@pytest.mark.parametrize(("power", "scale"), [(1.05, 0.002), (1.5, 0.001), (1.5, 0.5), (1.95, 0.01), (1.95, 1.0)])
def test_tweedie_tails_are_the_integral_of_the_density(power, scale):
    y, deviation = 1 + np.sqrt(scale) * np.array([-0.6, 0.5, 9]), np.sqrt(scale)
    rows = FittedRows(y, np.zeros(3), np.full(3, scale), np.ones(3))
    found = special.ndtr(-quantile_residuals(Tweedie(power=power), rows, np.full(3, 0.5)))
    for start, tail in zip(y, found, strict=True):
        x = start + np.linspace(0, 25 * deviation, 2001)
        density = np.exp(log_density(x, np.ones_like(x), np.full_like(x, scale), power)[0])
        assert tail == pytest.approx(integrate.simpson(density, x=x), rel=1e-4, abs=0)


@pytest.mark.parametrize("family", ["poisson", "negative_binomial", "tweedie", "binomial", "classes"])
def test_a_true_gam_has_normal_residuals(rng, family):
    x = rng.random(3000)
    mean, trials = np.exp(np.sin(6 * x)), rng.integers(1, 6, 3000)
    y = {
        "poisson": rng.poisson(mean),
        "negative_binomial": rng.negative_binomial(2, 2 / (2 + mean)),
        "tweedie": rng.gamma(rng.poisson(2 * np.sqrt(mean)), np.sqrt(mean) / 2),
        "binomial": rng.binomial(trials, mean / 3) / trials,
        "classes": rng.random(3000) < mean / 3,
    }[family]
    model = islay.GAMClassifier() if family == "classes" else islay.GAMRegressor(family=family)
    rows = x[:, None], y, trials if family == "binomial" else None
    residuals = model.fit(*rows).diagnostics(*rows).quantile_residual
    assert stats.kstest(residuals, "norm").pvalue > 0.05
    assert abs(np.corrcoef(x, residuals)[0, 1]) < 0.05
    assert residuals.equals(model.diagnostics(*rows).quantile_residual)
    assert not residuals.equals(model.diagnostics(*rows, random_state=1).quantile_residual)


def test_far_counts_keep_finite_residuals_in_order():
    table = pd.DataFrame({"y": np.r_[np.tile([1, 2, 3], 2000), 40, 120, 5000]})
    residuals = islay.GLM("y ~ 1", family="poisson").fit(table).diagnostics(table).quantile_residual.to_numpy()
    lower, upper = stats.norm.isf(stats.poisson.sf([[39, 119], [40, 120]], table.y.mean()))
    assert ((lower < residuals[-3:-1]) & (residuals[-3:-1] < upper)).all()
    assert residuals[-2] < residuals[-1] < np.inf


def test_the_plots_draw_them_or_say_why_not():
    school = r_table("MASS", "quine")
    model = islay.GLM("Days ~ Age", family="poisson").fit(school)
    rows = model.diagnostics(school)
    for kind in ("quantile", "deviance"):
        axes = model.plot_diagnostics(school, residuals=kind).axes[0]
        assert axes.get_ylabel() == f"{kind} residual"
        assert_allclose(axes.collections[0].get_offsets()[:, 1], rows[f"{kind}_residual"])
    for formula, family, reason in (
        ("Days ~ Age", "quasipoisson", "the quasipoisson family has no distribution"),
        ("I(Days / 7) ~ Age", "poisson", "some counts are not whole"),
    ):
        model = islay.GAMRegressor(formula, family=family).fit(school)
        assert model.diagnostics(school).quantile_residual.isna().all()
        assert f"deviance residuals, since {reason}" in model.plot_diagnostics(school).get_supxlabel()
