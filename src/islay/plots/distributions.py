"""Densities and bar charts of the predictors, class by class."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from islay.plots import canvas, layout
from islay.reporting.distributions import ClassDistributions, DistributionPanel

_MAX_RUG_MARKS = 1000
_GROUP_WIDTH = 0.8  # of a level's bars together
_MAX_PEAK_RATIO = 10  # to the lowest class's peak; a higher spike is cut off, so that it does not flatten the others


def draw_distributions(picture: ClassDistributions, ax: Any) -> Figure:
    n_panels = len(picture.panels)
    n_columns = 2 if n_panels == 4 else min(n_panels, 3)
    n_rows = -(-n_panels // n_columns)
    size = max(3.4 * n_columns + 1.4, 7.5), max(2.7 * n_rows + 0.8, 4)
    drawn = layout.panels(ax, n_panels, n_columns, size, picture.title, picture.note)
    ranks = np.argsort(picture.display_order)
    colours = canvas.palette(len(ranks))[ranks]
    for axes, panel in zip(drawn.axes, picture.panels, strict=True):
        canvas.label_predictor(axes.xaxis, panel.axis)
        if panel.axis.levels is None:
            _plot_densities(axes, panel, colours, picture.outcomes)
        else:
            _plot_bars(axes, panel, colours, ranks)
    shown = picture.display_order[: canvas.MAX_LEGEND_ENTRIES]
    drawn.add_legend([(picture.class_names[k], Patch(color=colours[k])) for k in shown])
    return drawn.figure


def _plot_densities(axes: Axes, panel: DistributionPanel, colours: np.ndarray, outcomes: np.ndarray | None) -> None:
    canvas.label_axis(axes.yaxis, "density", None)
    for density, colour in zip(panel.heights, colours, strict=True):
        axes.plot(panel.axis.grid, density, color=colour, linewidth=1.6)
    if not panel.axis.is_date:
        axes.locator_params(axis="x", nbins=4)
    peaks = panel.heights.max(axis=1)
    top = 1.05 * min(peaks.max(), _MAX_PEAK_RATIO * peaks.min())
    axes.set_ylim(-0.06 * top, top)
    if panel.axis.points is not None and outcomes is not None:
        rows = slice(None, None, -(-len(outcomes) // _MAX_RUG_MARKS))
        axes.vlines(panel.axis.points[rows], -0.05 * top, -0.01 * top, colours[outcomes[rows]], lw=0.6, alpha=0.6)


def _plot_bars(axes: Axes, panel: DistributionPanel, colours: np.ndarray, ranks: np.ndarray) -> None:
    canvas.label_axis(axes.yaxis, "probability", None)
    width = _GROUP_WIDTH / len(ranks)
    for probabilities, colour, rank in zip(panel.heights, colours, ranks, strict=True):
        axes.bar(panel.axis.grid + width * (rank + 0.5) - _GROUP_WIDTH / 2, probabilities, width, color=colour)
