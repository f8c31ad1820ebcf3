"""Overdispersion is judged by Pearson's statistic."""

import numpy as np
import pandas as pd
import pytest

import islay
from tests.reference import r_table


def test_small_counts_are_overdispersed_though_their_deviance_is_low():
    table = r_table("AER", "NMES1988")
    formula = "hospital ~ health + chronic + gender + school + insurance"
    model = islay.GAMRegressor(formula, family="poisson").fit(table)
    means = model.predict(table)
    assert model.deviance_ < model.df_residual_
    assert round(np.sum((table.hospital - means) ** 2 / means) / model.df_residual_, 2) == 1.63
    assert "The dispersion is 1.63" in str(model.summary())


def test_counts_that_are_not_overdispersed_get_the_poisson_fit(rng):
    table = pd.DataFrame({"x": rng.random(400)})
    table["y"] = rng.binomial(10, 0.2 + 0.5 * table.x**2)
    model, poisson = (
        islay.GAMRegressor("y ~ s(x)", family=name).fit(table) for name in ("negative_binomial", "poisson")
    )
    assert model.theta_ == np.inf
    assert model.predict(table) == pytest.approx(poisson.predict(table), rel=1e-3)
    assert "theta is infinite" in str(model.summary())


@pytest.mark.parametrize(
    ("package", "item", "formula", "family"),
    [
        ("wooldridge", "ncaa_rpi", 'coachexper ~ s(winperc) + s(team, bs="re")', "negative_binomial"),
        ("Ecdat", "PatentsRD", 'patent ~ s(rdexp) + s(sector, bs="re")', "negative_binomial"),
        ("stevedata", "EBJ", 'econ_devel ~ s(xr) + s(kaopen, bs="re")', "tweedie"),
    ],
)
def test_the_estimated_parameter_minimises_reml_far_from_its_start(package, item, formula, family):
    table, name = r_table(package, item), "power" if family == "tweedie" else "theta"
    model = islay.GAMRegressor(formula, family=family, missing="impute").fit(table)
    score, estimate = model.summary().to_dict()["smoothing_score"], getattr(model, f"{name}_")
    assert model.converged_
    for value in (0.98 * estimate, min(1.02 * estimate, 1.99 if name == "power" else np.inf)):
        assert model.set_params(**{name: value}).fit(table).summary().to_dict()["smoothing_score"] > score - 1e-4
