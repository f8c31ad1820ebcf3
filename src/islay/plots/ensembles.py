"""An ensemble in panels: its error as it grows, its predictors' importance, and partial dependence."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from islay.plots import canvas, layout
from islay.reporting.tree_figures import DependencePanel, EnsemblePlot, ErrorTracePanel, ImportancePanel


def draw_overview(picture: EnsemblePlot, ax: Any) -> Figure:
    n_panels = len(picture.panels)
    n_columns = n_panels if n_panels < 4 else 2 if n_panels == 4 else 3
    n_rows = -(-n_panels // n_columns)
    size = max(3.7 * n_columns + 0.6, 7.5), max(3.1 * n_rows + 0.8, 4.5)
    drawn = layout.panels(ax, n_panels, n_columns, size, picture.title, picture.note)
    entries: dict[str, Any] = {}
    shared_axes = None
    for axes, panel in zip(drawn.axes, picture.panels, strict=True):
        if drawn.is_new and shared_axes is not None and isinstance(panel, DependencePanel):
            axes.sharey(shared_axes)
        if isinstance(panel, ErrorTracePanel):
            _draw_trace(axes, panel)
        elif isinstance(panel, ImportancePanel):
            _draw_bars(axes, panel)
        else:
            entries |= _draw_dependence(axes, panel)
            shared_axes = axes
        axes.spines[["top", "right"]].set_visible(False)
    drawn.add_legend(list(entries.items())[: canvas.MAX_LEGEND_ENTRIES])
    return drawn.figure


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
    axes.set_yticks(positions, [canvas.shorten(name, 22) for name in bars.names], fontsize="small", parse_math=False)
    axes.set_xlabel(bars.label)
    axes.invert_yaxis()


def _draw_dependence(axes: Axes, panel: DependencePanel) -> dict[str, Any]:
    """Draw into the axes, and return the entries for the legend."""
    axis = panel.axis
    axes.set_title("Partial dependence", loc="left", fontsize="medium")
    canvas.label_predictor(axes.xaxis, axis)
    canvas.label_axis(axes.yaxis, panel.label, None)
    style: dict[str, Any] = {"marker": "o", "linestyle": ""} if axis.levels or len(axis.grid) < 3 else {}
    colours = canvas.palette(panel.means.shape[1])
    drawn = [axes.plot(axis.grid, means, color=colours[k], **style)[0] for k, means in enumerate(panel.means.T)]
    if axis.levels:
        axes.set_xlim(-0.5, len(axis.levels) - 0.5)
    elif axis.points is not None and len(axis.points):
        deciles = np.quantile(axis.points, np.linspace(0.1, 0.9, 9), method="nearest")
        axes.vlines(deciles, 0, 0.04, transform=axes.get_xaxis_transform(), color=canvas.INK, linewidth=1)
    return dict(zip(panel.lines, drawn, strict=False))
