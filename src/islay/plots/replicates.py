"""Histograms of bootstrap replicates."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from islay.plots import canvas, layout
from islay.reporting.replicates import ReplicatePanel, ReplicatePlot

_MAX_COLUMNS = 3
_MIN_BINS, _MAX_BINS = 5, 40
_MIN_RELATIVE_RANGE = 1e-9  # a smaller one is rounding error, and too narrow to cut into bins


def draw_replicates(picture: ReplicatePlot, ax: Any) -> Figure:
    n_panels = len(picture.panels)
    n_rows = -(-n_panels // _MAX_COLUMNS)
    n_columns = -(-n_panels // n_rows)
    drawn = layout.panels(ax, n_panels, n_columns, (max(3.4 * n_columns, 6), 2.5 * n_rows + 1.1), picture.title)
    for index, (axes, panel) in enumerate(zip(drawn.axes, picture.panels, strict=True)):
        _draw_panel(axes, panel, f"{100 * picture.level:g}%")
        if index % n_columns == 0:
            axes.set_ylabel("Resamples")
    handles, labels = drawn.axes[0].get_legend_handles_labels()
    drawn.add_legend(list(zip(labels, handles, strict=True)), is_below=True)
    return drawn.figure


def _draw_panel(axes: Axes, panel: ReplicatePanel, level: str) -> None:
    values = panel.values
    if np.ptp(values) <= _MIN_RELATIVE_RANGE * np.abs(values).max():
        margin = abs(values[0]) / 10 or 1
        bins = np.linspace(values[0] - margin, values[0] + margin, _MIN_BINS + 1)
    else:
        bins = np.linspace(values.min(), values.max(), int(np.clip(np.sqrt(len(values)), _MIN_BINS, _MAX_BINS)) + 1)
    axes.hist(values, bins.tolist(), color="#C8C8C8")
    axes.axvline(panel.estimate, color=canvas.INK, linewidth=1.5, label="estimate")
    for limits, colour, style, name in (
        (panel.percentile, canvas.BLUE, "--", "percentile"),
        (panel.bca, canvas.ORANGE, ":", "BCa"),
    ):
        axes.axvline(limits[0], color=colour, linestyle=style, linewidth=1.5, label=f"{level} {name}")
        axes.axvline(limits[1], color=colour, linestyle=style, linewidth=1.5)
    layout.set_title(axes, panel.term, 32, fontsize="medium")
    axes.locator_params(axis="x", nbins=4)
