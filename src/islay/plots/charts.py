"""Error curves, heat maps, box plots, ROC curves and residuals."""

from collections.abc import Callable
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from matplotlib.ticker import MaxNLocator

from islay.plots import canvas, layout
from islay.reporting.charts import (
    BoxChart,
    ChartRow,
    ErrorCurve,
    HeatMap,
    InclusionChart,
    LineChart,
    ScatterChart,
    ShareChart,
)

_MAX_ANNOTATED_CELLS = 48
_PALE_BLUE, _PALE_ORANGE = "#CCE3F0", "#F2BF99"


def draw_charts(picture: ChartRow, ax: Any) -> Figure:
    first = picture.charts[0]
    n_charts = len(picture.charts)
    size = (5.6 if n_charts == 1 else 4.8 * n_charts, 4.4)
    if isinstance(first, BoxChart):
        size = (7, max(0.36 * len(first.names) + 1.8, 3))
    drawn = layout.panels(ax, n_charts, n_charts, size, picture.title)
    for axes, chart in zip(drawn.axes, picture.charts, strict=True):
        layout.set_title(axes, chart.title, 60)
        _DRAWERS[type(chart)](axes, chart)
    return drawn.figure


def _label(axes: Axes, x_label: str, y_label: str) -> None:
    canvas.label_axis(axes.xaxis, x_label, None)
    canvas.label_axis(axes.yaxis, y_label, None)


def _draw_lines(axes: Axes, chart: LineChart) -> None:
    _label(axes, chart.x_label, chart.y_label)
    axes.axline((0, 0), slope=1, color=canvas.INK, linestyle=":", linewidth=1)
    drawn = [
        axes.plot(line.x, line.y, color=colour, linewidth=1.5, marker="o" if line.has_marks else "", markersize=4)[0]
        for line, colour in zip(chart.lines, canvas.palette(len(chart.lines)), strict=False)
    ]
    axes.legend(drawn, [canvas.shorten(line.label, 32) for line in chart.lines], loc="lower right", frameon=False)


def _draw_scatter(axes: Axes, chart: ScatterChart) -> None:
    _label(axes, chart.x_label, chart.y_label)
    size = canvas.point_size(len(chart.x))
    is_rasterized = len(chart.x) > canvas.MAX_VECTOR_POINTS
    axes.scatter(chart.x, chart.y, s=size, c=canvas.BLUE, alpha=0.5, linewidths=0, rasterized=is_rasterized)
    middle = float(np.median(chart.x))
    axes.axline((middle, chart.slope * middle), slope=chart.slope, color=canvas.INK, linestyle=":", linewidth=1)


def _draw_error_curve(axes: Axes, chart: ErrorCurve) -> None:
    canvas.label_axis(axes.xaxis, chart.option, chart.ticks)
    canvas.label_axis(axes.yaxis, chart.measure, None)
    if chart.ticks is None:
        _count_along(axes)
    positions = np.arange(len(chart.errors))
    axes.errorbar(
        positions, chart.errors, chart.standard_errors, color=canvas.BLUE, marker="o", markersize=4, elinewidth=0.8
    )
    axes.plot(
        chart.chosen, chart.errors[chart.chosen], "o", color=canvas.ORANGE, markersize=9, label="chosen", zorder=3
    )
    if np.isfinite(chart.bound):
        axes.axhline(chart.bound, color=canvas.INK, linestyle="--", linewidth=1, label="lowest error + 1 SE")
    axes.set_xlim(-0.5, len(positions) - 0.5)
    axes.figure.legend(loc="outside lower center", ncols=2, frameon=False)


def _count_along(axes: Axes) -> None:
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))


def _draw_inclusion(axes: Axes, chart: InclusionChart) -> None:
    shades = chart.is_included * np.where(np.arange(chart.is_included.shape[1]) == chart.chosen, 2, 1)
    colours = ListedColormap(["white", canvas.BLUE, canvas.ORANGE])
    axes.imshow(shades, cmap=colours, vmin=0, vmax=2, aspect="auto", interpolation="nearest")
    axes.hlines(np.arange(len(shades) - 1) + 0.5, *axes.get_xlim(), color="white", linewidth=1.5)
    canvas.label_axis(axes.xaxis, chart.x_label, None)
    canvas.label_axis(axes.yaxis, "", chart.names)
    axes.tick_params(axis="y", labelsize=min(10, 200 / len(shades)))
    _count_along(axes)


def _draw_shares(axes: Axes, chart: ShareChart) -> None:
    _label(axes, chart.x_label, chart.y_label)
    drawn = []
    for (_, shares), colour in zip(chart.lines, (canvas.INK, canvas.BLUE), strict=True):
        drawn += axes.plot(shares, color=colour, marker="o", markersize=4)
        axes.plot(chart.chosen, shares[chart.chosen], "o", color=canvas.ORANGE, markersize=9)
    axes.set_ylim(-0.03, 1.03)
    axes.legend(drawn, [canvas.shorten(label, 32) for label, _ in chart.lines], frameon=False)
    _count_along(axes)


def _draw_heat_map(axes: Axes, chart: HeatMap) -> None:
    image = axes.imshow(chart.errors, origin="lower", aspect="auto", cmap="Blues_r")
    for ticks, option, names in zip((axes.yaxis, axes.xaxis), chart.options, chart.ticks, strict=True):
        canvas.label_axis(ticks, option, names)
    axes.figure.colorbar(image, ax=axes).set_label(chart.measure)
    middle = np.interp(0.4, (0, 1), image.get_clim())
    for (row, column), error in np.ndenumerate(chart.errors) if chart.errors.size <= _MAX_ANNOTATED_CELLS else ():
        if np.isfinite(error):
            colour = "white" if error < middle else canvas.INK
            size = min(9, 62 / chart.errors.shape[1])
            axes.text(column, row, f"{error:.3g}", color=colour, fontsize=size, ha="center", va="center")
    corner = (chart.chosen[1] - 0.5, chart.chosen[0] - 0.5)
    axes.add_patch(Rectangle(corner, 1, 1, fill=False, edgecolor=canvas.ORANGE, linewidth=2.5, clip_on=False))


def _draw_boxes(axes: Axes, chart: BoxChart) -> None:
    positions = np.arange(len(chart.names))
    drawn = axes.boxplot(
        chart.errors,
        positions=positions,
        orientation="horizontal",
        widths=0.55,
        patch_artist=True,
        medianprops={"color": canvas.INK},
        manage_ticks=False,
    )
    for index, box in enumerate(drawn["boxes"]):
        box.set_facecolor(_PALE_ORANGE if index == chart.chosen else _PALE_BLUE)
    (means,) = axes.plot(chart.means, positions, "D", color=canvas.INK, markersize=4, zorder=3)
    # A box may have no width, so the chosen row is shaded too.
    axes.axhspan(chart.chosen - 0.42, chart.chosen + 0.42, color=_PALE_ORANGE, alpha=0.35, linewidth=0, zorder=0)
    minimum_line = axes.axvline(chart.means.min(), color=canvas.INK, linestyle="--", linewidth=1)
    canvas.label_axis(axes.xaxis, chart.measure, None)
    canvas.label_axis(axes.yaxis, "", chart.names)
    axes.set_ylim(len(positions) - 0.5, -0.5)
    handles, labels = [drawn["boxes"][chart.chosen], means, minimum_line], ["chosen", "mean", "lowest error"]
    axes.figure.legend(handles, labels, loc="outside lower center", ncols=3, frameon=False)


_DRAWERS: dict[type, Callable[[Axes, Any], None]] = {
    LineChart: _draw_lines,
    ScatterChart: _draw_scatter,
    ErrorCurve: _draw_error_curve,
    HeatMap: _draw_heat_map,
    BoxChart: _draw_boxes,
    InclusionChart: _draw_inclusion,
    ShareChart: _draw_shares,
}
