"""Thin plate splines, kinds of by, monotone smooths and dates, against their definitions."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.interpolate import RBFInterpolator
from scipy.special import expit

import islay
from islay.splines.thin_plate import _leading_eigenvectors, _radial_functions


@pytest.fixture
def field(rng):
    x, z, level = rng.random(500), rng.random(500), rng.integers(0, 3, 500)
    eta = np.sin(5 * x) * z + level * x / 2
    dose = pd.Categorical.from_codes(level, ["none", "low", "high"], ordered=True)
    table = pd.DataFrame({"x": x, "z": z, "dose": dose, "site": rng.integers(0, 120, 500)})
    table["day"] = pd.Timestamp("2020-01-01") + pd.to_timedelta((x * 900).round(), "D")
    counts = rng.poisson(np.exp(eta + rng.normal(size=120)[table.site] / 2) * rng.gamma(2, 0.5, 500))
    return table.assign(y=eta + rng.normal(size=500) / 4, hit=rng.random(500) < expit(2 * eta), count=counts)


def test_a_full_thin_plate_basis_is_the_thin_plate_smoothing_spline(field):
    table, points = field[:60], field[60:90][["x", "z"]] * 2
    model = islay.GAMRegressor("y ~ s(x, z, k=60)").fit(table)
    # SciPy's kernel is r^2 log(r), which lacks the factor 1 / (8 pi).
    exact = RBFInterpolator(table[["x", "z"]], table.y, smoothing=8 * np.pi * model.smoothing_.item())
    assert_allclose(model.predict(points), exact(points), atol=1e-7)


def test_in_one_dimension_it_is_the_cubic_smoothing_spline(field):
    table, points = field[:30], pd.DataFrame({"x": np.linspace(-2, 3, 50)})
    thin_plate, cubic = (islay.GAMRegressor(f"y ~ s(x, {k}, df=5)").fit(table) for k in ('bs="tp", k=30', 'k="all"'))
    assert_allclose(thin_plate.predict(points), cubic.predict(points), atol=1e-5)
    assert thin_plate.smoothing_.item() == pytest.approx(cubic.smoothing_.item(), rel=1e-4)


@pytest.mark.parametrize("n_covariates", [1, 2])
def test_the_krylov_eigenvectors_are_the_leading_ones(rng, n_covariates):
    knots = rng.random((400, n_covariates))
    E = _radial_functions(knots, knots)
    eigenvalues, vectors = _leading_eigenvectors(E, 20)
    assert_allclose(np.abs(eigenvalues), np.sort(np.abs(np.linalg.eigvalsh(E)))[::-1][:20], rtol=1e-6)
    assert_allclose(np.linalg.norm(E @ vectors - vectors * eigenvalues, axis=0) / eigenvalues, 0, atol=1e-3)


def test_sampled_knots_recover_a_surface(rng):
    table = pd.DataFrame(rng.random((4000, 2)), columns=["x", "z"])
    truth = np.sin(4 * table.x) * np.cos(3 * table.z)
    model = islay.GAMRegressor("y ~ s(x, z)").fit(table.assign(y=truth + rng.normal(size=4000) / 4))
    assert np.std(model.predict(table) - truth) < 0.03


def test_a_numeric_by_gives_a_varying_slope_in_any_units(field):
    model = islay.GAMRegressor("y ~ s(x, by=z)").fit(field)
    rescaled = islay.GAMRegressor("y ~ z + s(x, by=z)").fit(field.assign(z=field.z * 1e6))
    assert_allclose(rescaled.predict(field.assign(z=field.z * 1e6)), model.predict(field), atol=1e-4)
    x, drawn = model.plot().axes[0].lines[0].get_data()
    assert_allclose(drawn, model.predict(pd.DataFrame({"x": x, "z": 1.0})) - model.intercept_, atol=1e-10)


def test_an_ordered_by_gives_differences_only_beside_a_common_smooth(field):
    differences = islay.GAMRegressor("y ~ dose + s(x) + s(x, by=dose)").fit(field)
    assert differences.edf_.index.tolist() == ["s(x)", "s(x):doselow", "s(x):dosehigh"]
    separate = islay.GAMRegressor("y ~ dose + s(x, by=dose)").fit(field)
    assert separate.edf_.index.tolist() == ["s(x):dosenone", "s(x):doselow", "s(x):dosehigh"]


@pytest.mark.parametrize(("bs", "sign"), [("mpi", 1), ("mpd", -1)])
def test_a_monotone_smooth_is_monotone_everywhere(field, bs, sign):
    model = islay.GAMClassifier(f'hit ~ s(x, bs="{bs}") + s(z)').fit(field)
    scores = model.decision_function(pd.DataFrame({"x": np.linspace(-1, 2, 2000), "z": 0.5}))
    assert (sign * np.diff(scores) > -1e-10).all()
    assert model.converged_
    assert model.predict_proba(field)[:, 1].mean() == pytest.approx(field.hit.mean(), abs=1e-6)


@pytest.mark.parametrize("term", ["s({})", 's({}, bs="tp")', 's({}, bs="ps")', "ti({}, z)", "s(z, by={})"])
def test_a_date_is_smoothed_as_its_number_of_days(field, term):
    table = field.assign(number=(field.day - pd.Timestamp("1970-01-01")).dt.days)
    by_date, by_number = (islay.GAMRegressor(f"y ~ {term.format(name)}").fit(table) for name in ("day", "number"))
    assert_allclose(by_date.predict(table), by_number.predict(table), atol=1e-9)


@pytest.mark.parametrize(
    ("formula", "family"),
    [
        ('count ~ s(x, z) + s(site, bs="re") + s(x, site, bs="re")', "negative_binomial"),
        ('count ~ s(day, bs="mpi") + s(z, bs="tp", by=x) + s(dose, factor(site), bs="re")', "tweedie"),
        ('y ~ dose + s(x, bs="ps") + s(x, by=dose) + ti(x, z) + s(dose, bs="re")', "gaussian"),
    ],
)
def test_every_kind_runs_on_dask_and_is_saved_and_drawn(field, tmp_path, formula, family):
    model = islay.GAMRegressor(formula, family=family).fit(field)
    islay.GAMRegressor(formula, family=family).fit(dd.from_pandas(field, 2)).save(tmp_path / "model.islay")
    loaded = islay.load(tmp_path / "model.islay")
    assert loaded.edf_.index.tolist() == model.edf_.index.tolist()
    assert_allclose(loaded.predict_interval(field), model.predict_interval(field), rtol=1e-4, atol=1e-5)
    assert len(loaded.plot(field).axes) >= len(model.edf_)


def test_under_dot_a_far_value_does_not_ruin_a_prediction(field):
    table = field[["x", "z", "y"]]
    automatic, named = (islay.GAMRegressor(formula).fit(table) for formula in ("y ~ .", "y ~ s(x) + s(z)"))
    assert_allclose(automatic.predict(table * 1.2), named.predict(table * 1.2), atol=1e-10)
    far = pd.DataFrame({"x": [1.6, 1e9, -0.6, -1e9], "z": 0.5})
    assert_allclose(automatic.predict(far)[::2], automatic.predict(far)[1::2])
    assert np.abs(automatic.predict(far)).max() < 5 < np.abs(named.predict(far)).max()

    table = table.assign(x=np.where(table.index == 0, 999, table.x))
    model = islay.GAMRegressor("y ~ .").fit(table)
    assert np.std(model.predict(field) - automatic.predict(field)) < 0.05
    assert "far out in 's(x)'" in str(model.summary())
    assert_allclose(islay.GAMRegressor("y ~ .").fit(dd.from_pandas(table, 3)).predict(far), model.predict(far), 1e-6)


def test_a_column_that_is_nearly_constant_gives_a_step(rng):
    x = np.append(np.zeros(1985), rng.uniform(100, 800, 15))
    y = 5 * (x > 0) + rng.normal(size=2000)
    model = islay.GAMRegressor().fit(x[:, None], y)
    assert_allclose(model.predict(np.array([[0], [400], [1e6]])), [y[x == 0].mean(), *[y[x > 0].mean()] * 2])
