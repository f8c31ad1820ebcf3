"""Panels of an ensemble's error as it grows, and of any model's importances and partial dependence."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from islay.plots import canvas, dependence, layout
from islay.reporting.dependence import DependenceMap, DependencePanel
from islay.reporting.tree_figures import EnsemblePlot, ErrorTracePanel, ImportancePanel


def draw_overview(picture: EnsemblePlot, ax: Any) -> Figure:
    n_rows, n_columns = layout.grid_shape(len(picture.panels))
    height = max(3.1 * n_rows + 0.8, 4.5)
    if n_rows == 1:
        height = max(height, *(dependence.height_for(_n_labels(panel)) for panel in picture.panels))
    size = max(3.7 * n_columns + 0.6, 7.5), height
    drawn = layout.panels(ax, len(picture.panels), n_columns, size, picture.title, picture.note)
    entries: dict[str, Any] = {}
    legend_title = ""
    upright: list[Axes] = []
    sideways: list[Axes] = []
    for index, (panel, axes) in enumerate(zip(picture.panels, drawn.axes, strict=True), 1):
        if isinstance(panel, DependenceMap):
            entries |= dependence.draw_map(axes, panel, index % n_columns == 0 or index == len(picture.panels))
            continue
        if isinstance(panel, ErrorTracePanel):
            _draw_trace(axes, panel)
        elif isinstance(panel, ImportancePanel):
            _draw_bars(axes, panel)
        else:
            entries |= dependence.draw_dependence(axes, panel)
            legend_title = panel.lines_title
            (sideways if dependence.is_sideways(panel) else upright).append(axes)
        axes.spines[["top", "right"]].set_visible(False)
    if drawn.is_new and len(upright) + len(sideways) > 1:
        share_range(upright, sideways)
    drawn.add_legend(list(entries.items())[: canvas.MAX_LEGEND_ENTRIES], legend_title)
    return drawn.figure


def _n_labels(panel: ErrorTracePanel | ImportancePanel | DependencePanel | DependenceMap) -> int:
    """Return how many names go down a panel's vertical axis."""
    if isinstance(panel, ImportancePanel):
        return len(panel.names)
    if isinstance(panel, DependenceMap):
        return min(max(len(axis.levels or ()) for axis in panel.axes), dependence.MAX_ROWS)
    if isinstance(panel, DependencePanel) and dependence.is_sideways(panel):
        return min(len(panel.means), dependence.MAX_ROWS)
    return 0


def share_range(upright: list[Axes], sideways: list[Axes]) -> None:
    """Give the predictions one range in all the panels, so that the sizes of the effects can be compared."""
    ranges = np.array([*(axes.get_ylim() for axes in upright), *(axes.get_xlim() for axes in sideways)])
    for axes in upright:
        axes.set_ylim(ranges.min(), ranges.max())
    for axes in sideways:
        axes.set_xlim(ranges.min(), ranges.max())


def _draw_trace(axes: Axes, trace: ErrorTracePanel) -> None:
    axes.set_title(trace.title, loc="left", fontsize="medium")
    axes.set(xlabel=trace.x_label, ylabel=trace.y_label)
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    axes.plot(trace.sizes, trace.errors, color=canvas.BLUE, marker="o" if len(trace.sizes) < 3 else None)
    if trace.chosen is not None:
        axes.axvline(trace.chosen, color=canvas.INK, linestyle=":", linewidth=1)


def _draw_bars(axes: Axes, bars: ImportancePanel) -> None:
    axes.set_title(bars.title, loc="left", fontsize="medium")
    positions = range(len(bars.names))
    axes.barh(positions, bars.lengths, xerr=bars.standard_errors, color=canvas.BLUE, error_kw={"linewidth": 1})
    axes.set_yticks(positions, [canvas.shorten(name, 30) for name in bars.names], fontsize="small", parse_math=False)
    axes.set_xlabel(bars.label)
    axes.set_ylim(len(bars.names) - 0.4, -0.6)
    axes.locator_params(axis="x", nbins=5)
