"""Plots that are drawn in the user's own axes."""

import numpy as np
import pytest
from matplotlib.colors import to_hex
from matplotlib.contour import ContourSet
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

import islay


def legend(axes):
    return [text.get_text() for text in axes.get_legend().get_texts()]


def line(table):
    return islay.LinearRegression("z ~ a + b + g").fit(table)


PLOTS = {
    "curves": (3, lambda table, ax: line(table).plot(table, ax=ax)),
    "surface": (1, lambda table, ax: line(table).plot(axes=["a", "b"], ax=ax)),
    "levels": (1, lambda table, ax: line(table).plot(axes=["a", "g"], ax=ax)),
    "diagnostics": (4, lambda table, ax: line(table).plot_diagnostics(table, ax=ax)),
    "coefficients": (1, lambda table, ax: line(table).plot_coefficients(ax=ax)),
    "means": (1, lambda table, ax: line(table).marginal_means(table, "g").plot(ax=ax)),
    "assessment": (2, lambda table, ax: islay.assess(line(table), table).plot(ax=ax)),
    "densities": (1, lambda table, ax: islay.LDA("y ~ a").fit(table).plot(ax=ax)),
    "distributions": (2, lambda table, ax: islay.NaiveBayes("y ~ a + g").fit(table).plot(ax=ax)),
    "terms": (2, lambda table, ax: islay.GAMRegressor("z ~ s(b) + g").fit(table).plot(ax=ax)),
    "derivatives": (1, lambda table, ax: islay.GAMRegressor("z ~ s(b)").fit(table).derivatives().plot(ax=ax)),
    "path": (2, lambda table, ax: islay.ElasticNetRegressor("z ~ a + b", cv=3).fit(table).plot(ax=ax)),
    "tree": (1, lambda table, ax: islay.TreeRegressor("z ~ a", max_depth=1).fit(table).plot(ax=ax)),
    "comparison": (1, lambda table, ax: islay.compare("z ~ a", table, models=["linear"], cv=2).plot(ax=ax)),
    "bootstrap": (1, lambda table, ax: islay.bootstrap(line(table), table, n_resamples=50).plot("a", ax=ax)),
}


@pytest.mark.parametrize("kind", PLOTS)
def test_a_plot_fills_its_axes_and_leaves_the_rest_of_the_figure(mixed, kind):
    n_panels, draw = PLOTS[kind]
    figure = Figure()
    *given, spare = figure.subplots(1, n_panels + 1)
    assert draw(mixed, [*given, spare]) is figure
    assert all(axes.has_data() for axes in given)
    assert not spare.has_data()
    assert (figure.legends, figure.get_suptitle(), figure.get_supxlabel()) == ([], "", "")


def test_wrong_axes_are_refused_before_anything_is_drawn(mixed):
    axes = Figure().subplots()
    with pytest.raises(islay.OptionError, match="3 panels, and ax has 1"):
        line(mixed).plot(ax=axes)
    with pytest.raises(islay.OptionError, match="must be Matplotlib axes"):
        line(mixed).plot(ax="a")
    assert not axes.has_data()


def test_overlaid_fits_have_their_own_colours_and_names(mixed):
    axes = Figure().subplots()
    axes.set_title("Mine")
    narrow, wide = (islay.LinearRegression("z ~ b").fit(rows) for rows in (mixed[mixed.b < 4], mixed))
    wide.plot(ax=axes)
    narrow.plot(ax=axes)
    narrow.plot(ax=axes, label="_$\\oops$")
    assert legend(axes) == ["LinearRegression: b", "LinearRegression: b (2)", "_$\\oops$"]
    assert not any(text.get_parse_math() for text in axes.get_legend().get_texts())
    assert len({drawn.get_color() for drawn in axes.lines}) == 3
    assert axes.get_xlim()[1] > mixed.b.max()
    assert (axes.get_title(), axes.get_title("left")) == ("Mine", "")


def test_one_axes_takes_the_roc_curves_of_several_models(mixed):
    axes, expected = Figure().subplots(), []
    for name in "ab":
        assessment = islay.assess(islay.LDA(f"y ~ {name}").fit(mixed), mixed)
        assessment.plot(ax=axes, label=name)
        x, y = axes.lines[-1].get_data()
        assert_allclose(np.trapezoid(y, x), assessment.metrics["auc"])
        expected.append(f"{name} ({assessment.metrics['auc']:.3f})")
    assert legend(axes) == expected
    assert len({to_hex(drawn.get_color()) for drawn in axes.lines}) == 3  # with the diagonal


def test_a_second_classifier_adds_only_its_boundary(mixed):
    axes = Figure().subplots()
    for model in (islay.LDA, islay.QDA):
        model("y ~ a + b").fit(mixed).plot(ax=axes, label=model.__name__)
    assert sum(isinstance(art, ContourSet) and art.filled for art in axes.collections) == 2  # one for each class
    assert legend(axes) == ["No", "Yes", "LDA", "95% ellipse", "QDA"]
