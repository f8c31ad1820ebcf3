"""Labels tell their values apart, and do not run together."""

from itertools import pairwise

import numpy as np
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg

import islay
from islay.plots import draw
from islay.plots.ticks import formula_ticks
from islay.reporting.charts import ChartRow, HeatMap


@pytest.mark.parametrize(
    ("formulas", "label", "ticks"),
    [
        (["y ~ poly(x, 1)", "y ~ poly(x, 10)"], "y ~ poly(x, …)", ["1", "10"]),
        (["y ~ a", "y ~ a + I(b + c)"], "y ~ … (each adds to the last)", ["a", "+ I(b + c)"]),
        (["y ~ a + log(b)", "y ~ a", "y ~ `c + d` + a"], "y ~ a + …", ["log(b)", "(nothing)", "`c + d`"]),
        (["y ~ a", "log(y) ~ a"], "formula", ["y ~ a", "log(y) ~ a"]),
    ],
)
def test_formulas_are_labelled_by_what_differs(formulas, label, ticks):
    assert formula_ticks(formulas) == (label, ticks)


def test_tuning_over_formulas_ticks_the_degrees(mixed):
    grid = {"formula": [f"z ~ poly(b, {degree})" for degree in (1, 2, 3)]}
    (axes,) = islay.tune(islay.LinearRegression(), mixed, grid=grid, cv=2).plot().axes
    assert [tick.get_text() for tick in axes.get_xticklabels()] == ["1", "2", "3"]


@pytest.mark.parametrize("size", [3e-7, 2e3, 4e4, 5e9])
def test_the_cells_of_a_heat_map_are_legible_and_true(rng, size):
    errors = size * rng.uniform(1, 4, (3, 8))
    ticks = list("abc"), [f"{10.0**power:g}" for power in range(-2, 6)]
    figure = draw(ChartRow("", (HeatMap("", ("gamma", "C"), ticks, "MSE", errors, (0, 0)),)))
    FigureCanvasAgg(figure).draw()
    axes, bar = figure.axes
    boxes = [text.get_window_extent() for text in axes.texts[:8]]
    assert all(left.x1 + 2 < right.x0 for left, right in pairwise(boxes))
    unit = float(bar.get_ylabel().partition("units of ")[2].rstrip(")") or 1)
    np.testing.assert_allclose([unit * float(text.get_text()) for text in axes.texts], errors.ravel(), rtol=0.05)
    assert min(text.get_fontsize() for text in axes.texts) >= 6
