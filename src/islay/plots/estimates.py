"""Estimates as dots, with their intervals as lines."""

import textwrap
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from islay.errors import OptionError
from islay.plots import canvas, layout
from islay.plots.forest import use_ratio_axis
from islay.reporting.estimates import EstimatePlot

_MAX_ESTIMATES = 500
_LABEL_WIDTH = 42
_MARKERS = "osD^v"
_ROW_INCHES, _LINE_INCHES, _SERIES_INCHES = 0.08, 0.16, 0.11


def draw_estimates(picture: EstimatePlot, ax: Any) -> Figure:
    rows, series = (dict.fromkeys(labels) for labels in (picture.rows, picture.series))
    if len(picture.rows) > _MAX_ESTIMATES or len(series) > canvas.MAX_LEGEND_ENTRIES:
        raise OptionError(
            f"A figure has room for {_MAX_ESTIMATES} estimates in {canvas.MAX_LEGEND_ENTRIES} series, and this has "
            f"{len(picture.rows):,} in {len(series):,}. Ask for fewer levels or predictors."
        )
    labels = [textwrap.fill(canvas.shorten(label, 3 * _LABEL_WIDTH), _LABEL_WIDTH) for label in rows]
    n_lines = 1 + max(label.count("\n") for label in labels)
    row_height = _ROW_INCHES + max(_LINE_INCHES * n_lines, _SERIES_INCHES * len(series))
    size = 8.5, max(1.6 + row_height * len(rows), 3)
    drawn, axes = layout.one_panel(ax, canvas.shorten(picture.title, 55), picture.note, size)
    positions = np.array([list(rows).index(label) for label in picture.rows], float)
    entries = []
    for index, (name, colour) in enumerate(zip(series, canvas.palette(len(series)), strict=False)):
        is_member = np.array(picture.series) == name
        y = positions[is_member] + 0.7 * ((index + 0.5) / len(series) - 0.5)
        estimates, lower, upper = picture.values[is_member].T
        axes.hlines(y, lower, upper, color=colour, linewidth=1.5)
        entries.append((name, axes.plot(estimates, y, _MARKERS[index % len(_MARKERS)], color=colour, markersize=5)[0]))
        for height in y[np.isnan(estimates)]:
            axes.text(
                0.01, height, "no estimate", color=colour, size=8, va="center", transform=axes.get_yaxis_transform()
            )
    if picture.null is not None:
        axes.axvline(picture.null, color=canvas.INK, linestyle="--", linewidth=0.8, zorder=1)
    if picture.null == 1:
        use_ratio_axis(axes, axes.dataLim.intervalx)
    axes.set_yticks(range(len(rows)), labels, parse_math=False)
    axes.set_ylim(len(rows) - 0.5, -0.5)
    axes.set_xlabel(textwrap.fill(canvas.shorten(picture.scale, 120), 60))
    axes.grid(axis="x", color="#E5E5E5")
    axes.set_axisbelow(True)
    if picture.series_title:
        drawn.add_legend(entries, picture.series_title)
    return drawn.figure
