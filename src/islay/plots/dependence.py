"""Partial dependence: curves along a number, dots for a factor's levels, and maps of two predictors."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis as TickAxis
from matplotlib.axis import XAxis
from matplotlib.collections import LineCollection
from matplotlib.colors import Normalize

from islay.plots import canvas, layout
from islay.reporting.dependence import DependenceMap, DependencePanel
from islay.reporting.figures import PredictorAxis

_INCHES_PER_ROW = 0.17  # for a label in small type
MAX_ROWS = 30
"""The most levels that go down a vertical axis."""
_MAX_LABEL_WIDTH = 26
_MAX_CHARACTERS_ACROSS = 30  # in all the labels of a factor that stays on the horizontal axis
_MAX_SHORT_LABEL = 4
_DODGE = 0.5  # the width, in levels, over which the dots of several lines are spread
_MAX_MAP_POINTS = 500
_FAINT = "#999999"


def is_sideways(panel: DependencePanel) -> bool:
    """Return whether a factor's levels go down the vertical axis, since they would crowd the horizontal one."""
    if not (levels := panel.axis.levels):
        return False
    longest = max(map(len, levels))
    return (longest + 1) * len(levels) > _MAX_CHARACTERS_ACROSS and not (
        panel.is_ordered and longest <= _MAX_SHORT_LABEL
    )


def height_for(n_rows: int) -> float:
    """Return the inches that a figure needs for so many labels, one above another."""
    return 1.6 + 1.25 * _INCHES_PER_ROW * n_rows


def draw_dependence(axes: Axes, panel: DependencePanel) -> dict[str, Any]:
    """Draw into the axes, and return the entries for the legend."""
    n_lines = panel.means.shape[1]
    # A single line takes the axes' next colour, so that several models can share them.
    n_earlier = sum(line.get_gid() == "dependence" for line in axes.lines)
    colours = canvas.palette(n_lines) if n_lines > 1 else np.roll(canvas.palette(1), -n_earlier, axis=0)
    drawn = (_draw_levels if panel.axis.levels else _draw_curves)(axes, panel, colours)
    return dict(zip(panel.lines, drawn, strict=False))


def _draw_curves(axes: Axes, panel: DependencePanel, colours: np.ndarray) -> list[Any]:
    axis = panel.axis
    layout.set_title(axes, panel.title, 40, fontsize="medium")
    canvas.label_predictor(axes.xaxis, axis)
    canvas.label_axis(axes.yaxis, panel.label, None)
    style: dict[str, Any] = {"marker": "o", "gid": "dependence"} if len(axis.grid) < 3 else {"gid": "dependence"}
    drawn = [axes.plot(axis.grid, means, color=colours[k], **style)[0] for k, means in enumerate(panel.means.T)]
    if panel.individual is not None:
        _draw_individual(axes, *np.broadcast_arrays(axis.grid[:, None], panel.individual))
        drawn[0].set_linewidth(2.5)
    for line, limits in enumerate(_visible_limits(panel)):
        axes.fill_between(axis.grid, *limits.T, color=colours[line], alpha=0.2, linewidth=0)
    axes.margins(x=0.02)
    if axis.points is not None and len(known := axis.points[~np.isnan(axis.points)]):
        deciles = np.quantile(known, np.linspace(0.1, 0.9, 9), method="nearest")
        axes.vlines(deciles, 0, 0.04, transform=axes.get_xaxis_transform(), color=canvas.INK, linewidth=1)
    return drawn


def _visible_limits(panel: DependencePanel) -> np.ndarray:
    """Return the limits by line, with NaN for one that is infinite."""
    if panel.limits is None:
        return np.empty((0, len(panel.means), 2))
    return np.where(np.isfinite(panel.limits), panel.limits, np.nan).swapaxes(0, 1)


def _draw_levels(axes: Axes, panel: DependencePanel, colours: np.ndarray) -> list[Any]:
    levels, sideways = panel.axis.levels or (), is_sideways(panel)
    shown, title = np.arange(len(levels)), panel.title
    if sideways:
        shown = _commonest(panel.axis, _room(axes))
        if not panel.is_ordered:
            shown = shown[np.argsort(-panel.means[shown, 0], kind="stable")]
        if len(shown) < len(levels):
            cut = f"{len(shown)} commonest of {len(levels):,} levels"
            title = f"The {cut}" if title in ("", DependencePanel.title) else f"{title}: the {cut}"
    for_axes = slice(None, None, -1 if sideways else 1)  # turns (level, value) into (x, y)
    positions, n_lines = np.arange(len(shown)), panel.means.shape[1]
    layout.set_title(axes, title, 60, fontsize="medium")
    _label_levels(axes.yaxis if sideways else axes.xaxis, panel.axis.label, [levels[int(k)] for k in shown])
    canvas.label_axis(axes.xaxis if sideways else axes.yaxis, panel.label, None)
    if sideways:
        axes.grid(axis="y", color="#e6e6e6", linewidth=0.6)
        axes.set_axisbelow(True)
        axes.locator_params(axis="x", nbins=4)
    if panel.individual is not None:
        _draw_individual(axes, *np.broadcast_arrays(positions[:, None], panel.individual[shown])[for_axes])
    drawn, all_limits = [], _visible_limits(panel)
    for line, means in enumerate(panel.means[shown].T):
        places = positions + _DODGE * ((line + 0.5) / n_lines - 0.5)
        style: dict[str, Any] = {"marker": "o", "markersize": 5, "linestyle": "", "gid": "dependence"}
        drawn += axes.plot(*(places, means)[for_axes], color=colours[line], **style)
        if len(all_limits):
            (axes.hlines if sideways else axes.vlines)(places, *all_limits[line, shown].T, color=colours[line])
    return drawn


def _draw_individual(axes: Axes, x: np.ndarray, y: np.ndarray) -> None:
    """Draw a line for each column of `x` and `y`."""
    axes.add_collection(LineCollection(list(np.stack([x.T, y.T], axis=-1)), colors=_FAINT, alpha=0.35, linewidths=0.6))
    axes.autoscale_view()


def draw_map(axes: Axes, panel: DependenceMap, has_colour_bar: bool) -> dict[str, Any]:
    """Draw into the axes, and return the entries for the legend."""
    (across, up), means, title = panel.axes, panel.means, panel.title
    if across.levels and (not up.levels or len(across.levels) > len(up.levels)):  # labels have more room at the side
        across, up, means = up, across, means.T
    if up.levels:
        shown = _commonest(up, _room(axes))
        if len(shown) < len(up.levels):
            title += f": the {len(shown)} commonest of {len(up.levels):,} levels"
        up, means = replace(up, grid=up.grid[: len(shown)], levels=[up.levels[k] for k in shown]), means[:, shown]
    layout.set_title(axes, title, 70, fontsize="medium")
    norm, entries = Normalize(*panel.value_range or ()), {}
    mesh = axes.pcolormesh(_edges(across), _edges(up), means.T, norm=norm, rasterized=True)
    if not up.levels:
        if panel.boundary is not None and means.min() < panel.boundary < means.max():
            axes.contour(
                across.grid, up.grid, means.T, [panel.boundary], colors=canvas.ORANGE, linewidths=2.5, zorder=3
            )
            entries[f"{panel.boundary:g}"] = canvas.line_entry("-")
            entries[f"{panel.boundary:g}"].set_color(canvas.ORANGE)
        if across.points is not None and up.points is not None:
            step = -(-len(up.points) // _MAX_MAP_POINTS)
            axes.scatter(
                across.points[::step], up.points[::step], s=7, c="white", edgecolors=canvas.INK, linewidths=0.3
            )
    for ticks, axis in ((axes.xaxis, across), (axes.yaxis, up)):
        if axis.levels:
            _label_levels(ticks, axis.label, axis.levels)
        else:
            canvas.set_axis(ticks, axis)
    if has_colour_bar:
        axes.figure.colorbar(mesh, ax=axes).set_label(canvas.shorten(panel.label, 50))
    return entries


def _edges(axis: PredictorAxis) -> np.ndarray:
    """Return the edges of the cells, each of which reaches halfway to the next point."""
    grid = axis.grid
    margin = 0.5 if axis.levels else 0
    return np.r_[grid[0] - margin, grid[:-1] / 2 + grid[1:] / 2, grid[-1] + margin]


def _commonest(axis: PredictorAxis, count: int) -> np.ndarray:
    """Return the indices of so many levels that have the most rows, in the levels' order."""
    codes = np.empty(0, np.intp) if axis.points is None else axis.points[axis.points >= 0]
    return np.sort(np.argsort(-np.bincount(codes, minlength=len(axis.grid)), kind="stable")[:count])


def _room(axes: Axes) -> int:
    """Return how many labels fit down the vertical axis."""
    return int(np.clip(axes.bbox.height / axes.figure.dpi / _INCHES_PER_ROW, 2, MAX_ROWS))


def _label_levels(ticks: TickAxis, label: str, levels: Sequence[str]) -> None:
    canvas.label_axis(ticks, label, levels, _MAX_LABEL_WIDTH)
    ticks.set_tick_params(labelsize="small")
    if isinstance(ticks, XAxis):
        ticks.axes.set_xlim(-0.5, len(levels) - 0.5)
    else:
        ticks.axes.set_ylim(len(levels) - 0.5, -0.5)
