"""Lines by level, partial residuals, logarithmic axes and the panels of GAMs are held to the models' predictions."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.collections import PathCollection
from matplotlib.contour import ContourSet
from numpy.testing import assert_allclose

import islay


def points(axes):
    return next(np.asarray(art.get_offsets()) for art in axes.collections if isinstance(art, PathCollection))


def legend(figure):
    return [text.get_text() for text in figure.legends[0].get_texts()]


@pytest.mark.parametrize("axes", [["a", "g"], ["g", "a"]])
@pytest.mark.parametrize(
    "model",
    [
        islay.LinearRegression("z ~ a * g"),
        islay.LogisticRegression("flag ~ a * g"),
        islay.GLM("k ~ a * g", family="poisson"),
        islay.GAMRegressor("b ~ g + s(a, by=g, k=4)", family="gamma"),
        islay.GAMClassifier("flag ~ g + s(a, k=4)"),
    ],
)
def test_a_number_by_a_factor_has_a_line_and_a_band_for_each_level(mixed, model, axes):
    figure = model.fit(mixed).plot(mixed, axes=axes)
    (panel,) = figure.axes
    assert legend(figure) == ["u", "v", "w", "95% band"]
    for level, line, band in zip("uvw", panel.lines, panel.collections[:3], strict=True):
        x, y = line.get_data()
        expected = model.predict_interval(pd.DataFrame({"a": x, "g": level}))
        assert_allclose(y, expected.fit)
        heights = band.get_paths()[0].vertices[:, 1]
        assert_allclose([heights.min(), heights.max()], [expected.lower.min(), expected.upper.max()])


def test_interactions_are_split_by_default(mixed):
    assert [len(axes.lines) for axes in islay.LinearRegression("z ~ a * g").fit(mixed).plot().axes] == [3]
    model = islay.LinearRegression("z ~ a * g + b").fit(mixed)
    assert {axes.get_xlabel(): len(axes.lines) for axes in model.plot().axes} == {"a": 3, "b": 1, "g": 1}
    assert len(model.plot(axes="a").axes[0].lines) == 1
    table = mixed.assign(flag=5 * mixed.flag)
    model = islay.LinearRegression("z ~ a * flag").fit(table)
    x, y = model.plot(table).axes[0].lines[1].get_data()
    assert_allclose(y, model.predict(pd.DataFrame({"a": x, "flag": 5})))


@pytest.mark.parametrize("kind", [islay.LogisticRegression, islay.LDA])
def test_each_of_several_classes_has_a_panel_in_the_order_of_its_categories(mixed, kind):
    table = mixed.assign(g=pd.Categorical(mixed.g, ["w", "u", "v"]))
    model = kind("g ~ a + y").fit(table)
    for name, axes in zip("wuv", model.plot(table, axes=["a", "y"]).axes, strict=True):
        x, y = axes.lines[1].get_data()
        assert axes.get_ylabel() == f"P(g = {name})"
        assert_allclose(y, model.predict_proba(pd.DataFrame({"a": x, "y": "Yes"}))[:, "uvw".index(name)])
        assert_allclose(points(axes)[:, 1], table.g == name)


def test_a_model_without_bands_draws_the_probability_of_the_positive_class(mixed):
    model = islay.LDA("y ~ a + g").fit(mixed.assign(y=pd.Categorical(mixed.y, ["Yes", "No"])))
    (axes,) = model.plot(axes=["a", "g"]).axes
    x, y = axes.lines[0].get_data()
    assert axes.get_ylabel() == "P(y = No)"
    assert_allclose(y, model.predict_proba(pd.DataFrame({"a": x, "g": "u"}))[:, 0], atol=1e-12)


def test_regions_have_contours_of_the_probability(mixed):
    model = islay.LogisticRegression("y ~ a * b").fit(mixed)
    contours = [art for art in model.plot(axes=["a", "b"]).axes[0].collections if isinstance(art, ContourSet)][-1]
    assert len(contours.levels) == 6
    for level, path in zip(contours.levels, contours.get_paths(), strict=True):
        assert_allclose(model.predict_proba(path.vertices)[:, 1], level, atol=1e-3)


def test_multiple_regression_draws_partial_residuals(mixed):
    model = islay.LinearRegression("z ~ a + log(b) + g").fit(mixed)
    figure = model.plot(mixed, axes="a")
    held = mixed.assign(b=mixed.b.mean(), g=mixed.g.mode()[0])
    assert_allclose(points(figure.axes[0])[:, 1], model.predict(held) + mixed.z - model.predict(mixed))
    assert "partial residual" in legend(figure)

    for kind in (islay.GLM, islay.ElasticNetRegressor):
        counts = kind("k ~ a + offset(log(b))", family="poisson").fit(mixed)
        assert_allclose(points(counts.plot(mixed, axes="a").axes[0])[:, 1], mixed.k * mixed.b.mean() / mixed.b)

    simple = islay.LinearRegression("z ~ a").fit(mixed).plot(mixed)
    assert_allclose(points(simple.axes[0])[:, 1], mixed.z)
    assert "partial residual" not in legend(simple)


@pytest.mark.parametrize(("shift", "scale"), [(0, "log"), (-1, "asinh"), (1e6, "linear")])
def test_a_skewed_predictor_is_spread_over_its_axis(rng, shift, scale):
    table = pd.DataFrame({"x": np.maximum(np.exp(2 * rng.normal(size=500) + 2) + shift, 0), "y": rng.normal(size=500)})
    model = islay.LinearRegression("y ~ x").fit(table)
    (axes,) = model.plot(table).axes
    assert axes.get_xscale() == model.plot().axes[0].get_xscale() == scale
    x, y = axes.lines[0].get_data()
    assert_allclose(y, model.predict(x[:, None]))
    if scale != "linear":
        assert axes.get_xlabel() == "x (log scale)"
        assert 0.25 < (axes.transData - axes.transAxes).transform((table.x.median(), 0))[0] < 0.75


def test_a_rare_indicator_keeps_a_linear_axis(mixed):
    table = mixed.assign(rare=1.0 * (np.arange(len(mixed)) < 3))
    model = islay.LinearRegression("z ~ rare").fit(table)
    assert model.plot(table).axes[0].get_xscale() == model.plot().axes[0].get_xscale() == "linear"


@pytest.mark.parametrize("term", ["te(a, c, k=3)", "s(a, c, k=8)"])
@pytest.mark.parametrize("axes", [None, ["a", "c"]])
def test_a_surface_is_blank_far_from_the_rows(mixed, term, axes):
    table = mixed.assign(c=mixed.a + mixed.b / 10)
    picture = islay.GAMRegressor(f"z ~ {term}").fit(table)._figure(table, None, axes)
    surface = picture if axes else picture.curves[0]
    assert np.isnan(surface.fit[[0, -1], [-1, 0]]).all()
    cells = tuple(np.searchsorted(axis.grid, axis.points) for axis in surface.frame.axes)
    assert np.isfinite(surface.fit[cells]).all()


@pytest.mark.parametrize(("scale", "most"), [("link", 10), ("response", 0.9)])
def test_a_separated_level_does_not_set_the_scale(mixed, scale, most):
    table = mixed.assign(flag=mixed.flag & (mixed.g != "u") & (mixed.k > 1))
    with pytest.warns(islay.SeparationWarning):
        model = islay.GAMClassifier("flag ~ s(b, k=4) + g").fit(table)
    figure = model.plot(table, scale=scale)
    assert all(np.ptp(axes.get_ylim()) < most for axes in figure.axes)
    assert "no estimate (low)" in legend(figure)
    assert figure.axes[1].lines[-1].get_xdata().tolist() == [0]


def test_a_cyclic_smooth_is_drawn_over_one_period(mixed):
    table = mixed.assign(day=pd.date_range("2020-01-01", periods=len(mixed), freq="9D"))
    model = islay.GAMRegressor("z ~ s(b, bs='cc', k=5) + s(month(day), bs='cc', k=5)").fit(table)
    plain, monthly = model.plot(table).axes
    assert_allclose(plain.get_xlim(), [table.b.min(), table.b.max()])
    assert (monthly.get_xlabel(), monthly.get_xlim()) == ("month(day)", (1, 12))
    x, y = plain.lines[0].get_data()
    assert_allclose(y, model.predict_terms(pd.DataFrame({"b": x, "day": table.day[0]}))["s(b)"], atol=1e-12)


def test_slopes_and_random_effects_have_their_own_scales_and_words(mixed):
    model = islay.GAMRegressor("z ~ s(a, k=4) + s(b, by=k, k=4) + s(g, bs='re')").fit(mixed)
    figure = model.plot(mixed, residuals=True)
    curve, slope, effects = figure.axes
    assert not any(curve.get_shared_y_axes().joined(curve, other) for other in (slope, effects))
    assert not any(isinstance(art, PathCollection) for art in slope.collections)
    assert legend(figure)[-2:] == ["if effects were normal", "group's effect"]
