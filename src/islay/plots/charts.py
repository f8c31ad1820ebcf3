"""Error curves, heat maps, box plots, ROC curves and residuals."""

from collections.abc import Callable, Sequence
from operator import itemgetter
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis as TickAxis
from matplotlib.cbook import boxplot_stats
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from matplotlib.ticker import MaxNLocator

from islay.plots import canvas, layout
from islay.plots.ticks import cell_labels, formula_ticks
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
_MIN_CELL_FONT_SIZE = 6.7  # smaller labels could not be read on a phone, and the colour bar then stands alone
_UNTRIED = "#BBBBBB"  # since white is the colour of the highest error
_BOX_HEIGHT = 0.55
_PALE_BLUE, _PALE_ORANGE = "#CCE3F0", "#F2BF99"


def draw_charts(picture: ChartRow, ax: Any) -> Figure:
    first = picture.charts[0]
    charts = [first] if isinstance(ax, Axes) else picture.charts
    n_charts = len(charts)
    size = (5.6 if n_charts == 1 else 4.8 * n_charts, 4.4)
    if isinstance(first, BoxChart):
        size = (7, max(0.36 * len(first.names) + 1.8, 3))
    drawn = layout.panels(ax, n_charts, n_charts, size, picture.title)
    for axes, chart in zip(drawn.axes, charts, strict=True):
        layout.set_title(axes, chart.title, 60)
        entries = _DRAWERS[type(chart)](axes, chart) or []
        if drawn.is_new:
            drawn.add_legend(entries, is_below=True)
        elif entries:
            layout.extend_legend(axes, entries)
    return drawn.figure


def _label(axes: Axes, x_label: str, y_label: str) -> None:
    canvas.label_axis(axes.xaxis, x_label, None)
    canvas.label_axis(axes.yaxis, y_label, None)


def _draw_lines(axes: Axes, chart: LineChart) -> None:
    _label(axes, chart.x_label, chart.y_label)
    n_earlier = len(layout.labelled_lines(axes))
    if not n_earlier:
        axes.axline((0, 0), slope=1, color=canvas.INK, linestyle=":", linewidth=1)
    entries = []
    colours = canvas.palette(n_earlier + len(chart.lines))[n_earlier:]
    for index, (line, colour) in enumerate(zip(chart.lines, colours, strict=False)):
        label = layout.distinct_label(axes, line.label)
        style: dict[str, Any] = {"marker": "o" if line.has_marks else "", "markersize": 4, "label": label}
        # The first line is the one that matters most, such as the chosen model's, so it lies on top.
        entries.append((label, axes.plot(line.x, line.y, color=colour, lw=1.5, zorder=2 + (index == 0), **style)[0]))
    layout.extend_legend(axes, entries, loc="lower right", fontsize="medium")


def _draw_scatter(axes: Axes, chart: ScatterChart) -> None:
    _label(axes, chart.x_label, chart.y_label)
    style: dict[str, Any] = {"s": canvas.point_size(len(chart.x)), "alpha": 0.5, "linewidths": 0}
    n_earlier = len(axes.collections)
    colour = canvas.palette(n_earlier + 1)[n_earlier]
    points = axes.scatter(chart.x, chart.y, color=colour, rasterized=len(chart.x) > canvas.MAX_VECTOR_POINTS, **style)
    canvas.space_ticks(axes, chart.x)
    middle = float(np.median(chart.x))
    axes.axline((middle, chart.slope * middle), slope=chart.slope, color=canvas.INK, linestyle=":", linewidth=1)
    if chart.label:
        layout.extend_legend(axes, [(chart.label, points)])


def _label_option(ticks: TickAxis, option: str, values: Sequence[str] | None) -> None:
    if option == "formula" and values is not None:
        option, values = formula_ticks(values)
    canvas.label_axis(ticks, option, values, width=32)


def _draw_error_curve(axes: Axes, chart: ErrorCurve) -> layout.LegendEntries:
    _label_option(axes.xaxis, chart.option, chart.ticks)
    canvas.label_axis(axes.yaxis, chart.measure, None)
    if chart.ticks is None:
        _count_along(axes)
    positions, n_earlier = np.arange(len(chart.errors)), len(axes.containers)
    colour = canvas.palette(7)[0 if not n_earlier else 2 + (n_earlier - 1) % 5]  # the second is for the chosen value
    right = max(len(positions) - 0.5, axes.get_xlim()[1] if n_earlier else 0)
    bars = axes.errorbar(
        positions, chart.errors, chart.standard_errors, color=colour, marker="o", markersize=4, elinewidth=0.8
    )
    entries: list[tuple[str, Any]] = [(chart.label, bars.lines[0])] if chart.label else []
    (chosen,) = axes.plot(chart.chosen, chart.errors[chart.chosen], "o", color=canvas.ORANGE, markersize=9, zorder=3)
    entries.append(("chosen", chosen))
    if np.isfinite(chart.bound):
        bound = axes.axhline(chart.bound, color=colour if n_earlier else canvas.INK, linestyle="--", linewidth=1)
        entries.append(("lowest error + 1 SE", bound))
    axes.set_xlim(-0.5, right)
    return entries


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
    canvas.legend(axes, drawn, [canvas.shorten(label, 32) for label, _ in chart.lines], frameon=False)
    _count_along(axes)


def _draw_heat_map(axes: Axes, chart: HeatMap) -> None:
    image = axes.imshow(chart.errors, origin="lower", aspect="auto", cmap="Blues_r")
    labels, power = cell_labels(chart.errors)
    axes.set_facecolor(_UNTRIED)
    colour_bar = axes.figure.colorbar(image, ax=axes)
    for ticks, option, names in zip((axes.yaxis, axes.xaxis), chart.options, chart.ticks, strict=True):
        _label_option(ticks, option, names)
    middle = np.interp(0.4, (0, 1), image.get_clim())
    # Long ticks and the colour bar take some of the room, and a digit is 0.64 of the font's size wide.
    n_characters = chart.errors.shape[1] * (max(map(len, labels.flat)) + 1)
    longest_tick = max(len(tick.get_text()) for tick in axes.get_yticklabels())
    room = max(canvas.room(axes.xaxis) * 0.85 - max(longest_tick - 6, 0), 8)
    size = min(9, 10.7 * room / n_characters)
    is_annotated = chart.errors.size <= _MAX_ANNOTATED_CELLS and size >= _MIN_CELL_FONT_SIZE
    colour_bar.set_label(chart.measure + (f" (cells in units of 1e{power})" if power and is_annotated else ""))
    for (row, column), label in np.ndenumerate(labels) if is_annotated else ():
        if label:
            colour = "white" if chart.errors[row, column] < middle else canvas.INK
            axes.text(column, row, label, color=colour, fontsize=size, ha="center", va="center")
    corner = (chart.chosen[1] - 0.5, chart.chosen[0] - 0.5)
    axes.add_patch(Rectangle(corner, 1, 1, fill=False, edgecolor=canvas.ORANGE, linewidth=2.5, clip_on=False))


def _draw_box(axes: Axes, statistics: dict[str, Any], position: int, colour: str) -> Rectangle:
    """Matplotlib's own `boxplot` has no option for a horizontal box that all of its supported releases take."""
    low, q1, median, q3, high, outliers = itemgetter("whislo", "q1", "med", "q3", "whishi", "fliers")(statistics)
    bottom = position - _BOX_HEIGHT / 2
    box = Rectangle((q1, bottom), q3 - q1, _BOX_HEIGHT, facecolor=colour, edgecolor=canvas.INK, zorder=2)
    axes.plot([low, high], [position] * 2, marker="|", color=canvas.INK, linewidth=1, zorder=1)
    axes.add_patch(box)
    axes.plot([median] * 2, [bottom, bottom + _BOX_HEIGHT], color=canvas.INK, linewidth=1)
    axes.plot(outliers, [position] * len(outliers), "o", color=canvas.INK, fillstyle="none")
    return box


def _draw_boxes(axes: Axes, chart: BoxChart) -> layout.LegendEntries:
    positions = np.arange(len(chart.names))
    boxes = [
        _draw_box(axes, statistics, index, _PALE_ORANGE if index == chart.chosen else _PALE_BLUE)
        for index, statistics in enumerate(boxplot_stats(chart.errors))
    ]
    (means,) = axes.plot(chart.means, positions, "D", color=canvas.INK, markersize=4, zorder=3)
    # A box may have no width, so the chosen row is shaded too.
    axes.axhspan(chart.chosen - 0.42, chart.chosen + 0.42, color=_PALE_ORANGE, alpha=0.35, linewidth=0, zorder=0)
    minimum_line = axes.axvline(chart.means.min(), color=canvas.INK, linestyle="--", linewidth=1)
    canvas.label_axis(axes.xaxis, chart.measure, None)
    canvas.space_ticks(axes, chart.means)
    canvas.label_axis(axes.yaxis, "", chart.names)
    axes.set_ylim(len(positions) - 0.5, -0.5)
    return [("chosen", boxes[chart.chosen]), ("mean", means), ("lowest error", minimum_line)]


_DRAWERS: dict[type, Callable[[Axes, Any], layout.LegendEntries | None]] = {
    LineChart: _draw_lines,
    ScatterChart: _draw_scatter,
    ErrorCurve: _draw_error_curve,
    HeatMap: _draw_heat_map,
    BoxChart: _draw_boxes,
    InclusionChart: _draw_inclusion,
    ShareChart: _draw_shares,
}
