"""Figures are checked by where their lines and marks lie."""

import io
import subprocess
import sys

import numpy as np
import pytest
from matplotlib import pyplot
from matplotlib.collections import PathCollection
from matplotlib.contour import ContourSet
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import islay


def line_points(figure, level):
    lines = [art for art in figure.axes[0].collections if isinstance(art, ContourSet) and not art.filled]
    return np.vstack([art.get_paths()[list(art.levels).index(level)].vertices for art in lines if level in art.levels])


def scatters(figure):
    return [np.asarray(art.get_offsets()) for art in figure.axes[0].collections if isinstance(art, PathCollection)]


def legend(figure):
    return [text.get_text() for text in figure.legends[0].get_texts()]


def test_the_hyperplane_its_margins_and_its_support_vectors(iris):
    table, names = iris[:100], ["sepal_length", "sepal_width"]
    model = islay.MaximalMarginClassifier("species ~ sepal_length + sepal_width").fit(table)
    figure = model.plot(table)

    assert isinstance(figure, Figure)
    for level in (-1, 0, 1):
        assert_allclose(model.decision_function(line_points(figure, level)), level * model.margin_, atol=1e-9)
    rows, ringed = scatters(figure)
    assert_array_equal(rows, table[names])
    assert_array_equal(ringed, table[names].iloc[model.support_])
    assert legend(figure) == ["setosa", "versicolor", "boundary", "margin", "support vector"]
    assert scatters(model.plot()) == []


def test_other_predictors_are_held_at_typical_values(mixed):
    model = islay.SVMClassifier("y ~ a + log(b) + g + factor(k)").fit(mixed)
    figure = model.plot(mixed, axes=["b", "a"])
    b, a = line_points(figure, 0).T
    g, k = mixed.g.mode()[0], mixed.k.mode()[0]
    assert_allclose(model.decision_function(mixed.iloc[[0] * len(a)].assign(a=a, b=b, g=g, k=k)), 0, atol=1e-3)
    assert figure.get_supxlabel() == f"Held at k = {k}, g = {g}"


def test_the_default_pair_is_the_one_that_matters(rng):
    X = rng.normal(size=(300, 6))
    axes = (
        islay.SVMClassifier().fit(sparse.csr_array(X), X[:, 4] > X[:, 2]).plot(sparse.csr_array(X), X[:, 4] > 0).axes[0]
    )
    assert (axes.get_xlabel(), axes.get_ylabel()) == ("x2", "x4")


def test_a_regression_curve_and_its_tube(mixed):
    model = islay.SVMRegressor("z ~ a").fit(mixed)
    fit, lower, upper = (line.get_xydata() for line in model.plot(mixed).axes[0].lines)
    assert_allclose(fit[:, 1], model.predict(fit[:, :1]))
    assert_allclose(upper[:, 1] - lower[:, 1], 0.2 * mixed.z.std())


@pytest.mark.parametrize("formula", ["y ~ a", "y ~ g", "g ~ a + sqrt(b - 1)", "y ~ flag + factor(k)", "z ~ a + g"])
def test_every_shape_of_model_draws(mixed, formula):
    model = (islay.SVMRegressor if formula[0] == "z" else islay.SVMClassifier)(formula).fit(mixed)
    for figure, layers in [(model.plot(mixed), 2), (model.plot(), 0)]:
        assert figure._repr_png_().startswith(b"\x89PNG")
        assert len(scatters(figure)) == layers


def test_names_stay_text(mixed):
    table = mixed.rename(columns={"a": "$\\oops$", "y": "$y^$"}).replace({"Yes": "_<b>$\\no$", "v": "$\\v$\x07"})
    figure = islay.SVMClassifier("`$y^$` ~ `$\\oops$` + g").fit(table).plot(table)
    figure.savefig(image := io.StringIO(), format="svg")
    assert "_<b>$\\no$" in legend(figure)
    assert "<b>" not in image.getvalue()


@pytest.mark.parametrize(
    ("axes", "message"), [("bb", "no predictor 'bb'"), (["a", "a"], "two different"), ([0, 5], "no predictor 5")]
)
def test_wrong_axes(mixed, axes, message):
    with pytest.raises(islay.OptionError, match=message):
        islay.SVMClassifier("y ~ a + b").fit(mixed).plot(axes=axes)


def test_show_hands_the_figure_to_pyplot_only_while_it_is_shown(iris, monkeypatch):
    shown = []
    monkeypatch.setitem(pyplot.rcParams, "backend", "agg")
    monkeypatch.setattr(pyplot, "show", lambda: shown.append([pyplot.figure(n) for n in pyplot.get_fignums()]))
    figure = islay.LDA("species ~ .").fit(iris).plot(iris)
    assert not pyplot.get_fignums()
    figure.show()
    figure.show()
    assert shown == [[figure], [figure]]
    assert not pyplot.get_fignums()
    figure.savefig(io.BytesIO())

    monkeypatch.setitem(pyplot.rcParams, "interactive", True)
    figure.show()
    assert pyplot.gcf() is figure  # its window stays open
    pyplot.close(figure)


def test_drawing_chooses_no_backend():
    script = "import sys, islay; islay.LDA().fit([[0], [1], [3], [5]], list('aabb')).plot(); print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert "matplotlib.figure" in modules
    assert "matplotlib.pyplot" not in modules


def test_every_row_of_a_long_table_is_drawn_once_in_the_colour_of_its_class():
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=61_000)
    X = rng.normal(size=(len(y), 2)) + y[:, None]
    layers = [art for art in islay.LDA().fit(X, y).plot(X, y).axes[0].collections if isinstance(art, PathCollection)]

    points = np.vstack([layer.get_offsets() for layer in layers])
    colours = np.vstack([np.broadcast_to(layer.get_facecolor(), (len(layer.get_offsets()), 4)) for layer in layers])
    drawn, given = np.argsort(points[:, 0]), np.argsort(X[:, 0])
    assert_array_equal(points[drawn], X[given])
    assert len(np.unique(colours, axis=0)) == len(np.unique(np.c_[colours[drawn], y[given]], axis=0)) == 2
    assert len(np.unique(colours[-1000:], axis=0)) == 2  # neither class hides the other
