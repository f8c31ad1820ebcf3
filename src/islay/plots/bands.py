"""Curves with their bands, against a line at 0."""

from itertools import cycle

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from islay.plots import canvas
from islay.reporting.bands import BandPanel, BandPlot

_MIN_POINTS_OF_A_BAND = 6  # fewer are drawn as dots with their intervals
_MAX_LEGEND_ENTRIES = 8


def draw_bands(picture: BandPlot) -> Figure:
    n_panels = len(picture.panels)
    n_columns = {1: 1, 2: 2, 4: 2}.get(n_panels, 3 if n_panels <= 12 else 4)
    n_rows = -(-n_panels // n_columns)
    figure = canvas.new_figure(max(3.8 * n_columns, 7.5), max(3 * n_rows + 1, 5 * (n_panels == 1)), picture.note)
    figure.suptitle(canvas.shorten(picture.title, 70))
    for index, panel in enumerate(picture.panels):
        axes = figure.add_subplot(n_rows, n_columns, index + 1)
        if index % n_columns == 0:
            axes.set_ylabel(picture.quantity)
        _plot_panel(axes, panel)
    return figure


def _plot_panel(axes: Axes, panel: BandPanel) -> None:
    axes.set_title(canvas.shorten(panel.title, 44), loc="left", fontsize="medium")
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
        axes.legend(lines, [canvas.shorten(label, 30) for label in labels], fontsize="small", frameon=False)
