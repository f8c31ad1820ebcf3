"""The plots of importance and partial dependence show the tables' numbers, and their labels can be read."""

from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from matplotlib.collections import LineCollection, QuadMesh
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

import islay


def test_two_numbers_give_a_map_of_probabilities(mixed):
    model = islay.RandomForestClassifier("y ~ a + b + g", n_estimators=10).fit(mixed)
    (mesh,) = (each for each in model.plot(mixed, axes=["a", "b"]).axes[0].collections if isinstance(each, QuadMesh))
    assert_allclose(mesh.get_array().T.ravel(), model.partial_dependence(mixed, ["a", "b"])["Yes"])


def test_a_number_by_a_factor_gives_a_line_and_a_band_for_each_level(mixed):
    model = islay.LinearRegression("z ~ a * g").fit(mixed)
    axes = Figure().subplots()
    assert model.plot_partial_dependence(mixed, ["g", "a"], ax=axes) is axes.figure
    assert [text.get_text() for text in axes.get_legend().get_texts()] == ["u", "v", "w"]
    for line, band, (_, wanted) in zip(
        axes.lines, axes.collections, model.partial_dependence(mixed, ["g", "a"]).groupby("g"), strict=False
    ):
        assert_allclose(line.get_ydata(), wanted.prediction)
        assert band.get_paths()[0].vertices[:, 1].max() == pytest.approx(wanted.upper.max())


def test_centered_curves_start_at_0_and_overlays_differ_in_colour(mixed):
    model, axes = islay.LinearRegression("z ~ a * g").fit(mixed), Figure().subplots()
    model.plot_partial_dependence(mixed[:30], "a", individual=True, centered=True, ax=axes)
    curves = np.array(next(each for each in axes.collections if isinstance(each, LineCollection)).get_segments())
    assert len(curves) == 30
    assert not curves[:, 0, 1].any()
    assert_allclose(curves[..., 1].mean(axis=0), axes.lines[0].get_ydata())
    model.plot_partial_dependence(mixed, "a", ax=axes)
    assert tuple(axes.lines[0].get_color()) != tuple(axes.lines[1].get_color())


@pytest.mark.parametrize("axes", ["g", ["g", "a"]])
def test_many_levels_do_not_overlap(axes, rng):
    codes = rng.integers(60, size=600)
    table = pd.DataFrame({"g": [f"$the level^{code}$" for code in codes], "a": rng.normal(size=600), "z": codes})
    figure = islay.TreeRegressor("z ~ g + a", max_depth=4).fit(table).plot_partial_dependence(table, axes, points=9)
    figure.draw_without_rendering()
    labels = figure.axes[0].get_yticklabels()
    assert "30 commonest of 60 levels" in figure.axes[0].get_title("left")
    assert not any(label.get_parse_math() for label in labels)
    assert not any(a.get_window_extent().overlaps(b.get_window_extent()) for a, b in pairwise(labels))


def test_bars_are_the_importances(mixed):
    importance = islay.KNNRegressor("z ~ a + b + g").fit(mixed).permutation_importance(mixed)
    axes = Figure().subplots()
    importance.plot(max_bars=2, ax=axes)
    assert_allclose([bar.get_width() for bar in axes.patches], importance.importance[:2])
    assert [label.get_text() for label in axes.get_yticklabels()] == list(importance.index[:2])
    assert "first 2 of 3" in axes.get_title("left")
