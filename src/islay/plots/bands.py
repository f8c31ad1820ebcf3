"""Curves with their bands, against a line at 0."""

from itertools import cycle
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from islay.plots import canvas, layout
from islay.reporting.bands import BandPanel, BandPlot

_MIN_POINTS_OF_A_BAND = 6  # fewer are drawn as dots with their intervals
_MAX_LEGEND_ENTRIES = 8


def draw_bands(picture: BandPlot, ax: Any) -> Figure:
    n_panels = len(picture.panels)
    n_rows, n_columns = layout.grid_shape(n_panels)
    size = max(3.8 * n_columns, 7.5), max(3 * n_rows + 1, 5 * (n_panels == 1))
    drawn = layout.panels(ax, n_panels, n_columns, size, picture.title, picture.note)
    for index, (axes, panel) in enumerate(zip(drawn.axes, picture.panels, strict=True)):
        if index % n_columns == 0:
            axes.set_ylabel(picture.quantity)
        _plot_panel(axes, panel)
    return drawn.figure


def _plot_panel(axes: Axes, panel: BandPanel) -> None:
    layout.set_title(axes, panel.title, 44, fontsize="medium")
    canvas.label_predictor(axes.xaxis, panel.axis)
    axes.axhline(0, color=canvas.INK, linestyle=":", linewidth=1)
    labels, lines = list(dict.fromkeys(panel.series)), []
    for label, colour in zip(labels, cycle(canvas.palette(len(labels)))):
        x, (estimate, lower, upper) = panel.axis.grid[panel.series == label], panel.values[panel.series == label].T
        if len(x) < _MIN_POINTS_OF_A_BAND:
            axes.vlines(x, lower, upper, color=colour)
            lines += axes.plot(x, estimate, "o", color=colour)
        else:
            axes.fill_between(x, lower, upper, color=colour, alpha=0.25, linewidth=0)
            lines += axes.plot(x, estimate, color=colour, linewidth=1.5)
    if np.isnan(panel.values[:, 0]).all():
        axes.text(0.5, 0.7, "no estimate", ha="center", transform=axes.transAxes)
    if any(labels) and len(labels) <= _MAX_LEGEND_ENTRIES:
        canvas.legend(axes, lines, [canvas.shorten(label, 30) for label in labels], fontsize="small", frameon=False)
