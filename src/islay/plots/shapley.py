"""Shapley values: a waterfall for one row, and a beeswarm for many."""

import textwrap
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from islay.plots import canvas, layout
from islay.reporting.digits import formatted
from islay.reporting.shapley import SwarmPlot, WaterfallPlot

_GREY = "#8C8C8C"
_RANK_COLOURS = LinearSegmentedColormap.from_list("ranks", [canvas.BLUE, "#D9C9A3", canvas.ORANGE]).with_extremes(
    bad=canvas.INK
)
_N_BINS = 80
_HALF_HEIGHT = 0.27  # of a swarm, in lines
_MAX_DOT_SPACING = 0.06
_CHARACTER_SHARE = 0.012  # of the width of the axes


def draw_waterfall(picture: WaterfallPlot, ax: Any) -> Figure:
    steps, n_lines = picture.steps, len(picture.steps) + 2
    drawn, axes = layout.one_panel(ax, canvas.shorten(picture.title, 48), picture.note, (8, 1.7 + 0.3 * n_lines))
    ends = picture.baseline + np.cumsum(np.append(0, steps))
    y = np.arange(1, n_lines - 1)
    axes.barh(y, steps, 0.64, ends[:-1], color=[canvas.ORANGE if step > 0 else canvas.BLUE for step in steps])
    axes.vlines(ends, np.append(0, y - 0.32), np.append(y + 0.32, n_lines - 1), color=_GREY, linewidth=0.7)
    axes.plot(ends[[0, -1]], [0, n_lines - 1], "o", color=canvas.INK, markersize=5)
    reach = 2 * picture.std_errors
    if reach.any():
        axes.hlines(y, ends[1:] - reach, ends[1:] + reach, color=canvas.INK, linewidth=1.2)
    texts = [formatted("", float(ends[0])), *map(_signed, steps), formatted("", float(ends[-1]))]
    for height, (text, x) in enumerate(
        zip(texts, [ends[0], *np.maximum(ends[:-1], ends[1:] + reach), ends[-1]], strict=True)
    ):
        axes.annotate(text, (x, height), (5, 0), textcoords="offset points", va="center", size="small")
    low, high = (ends - np.append(0, reach)).min(), (ends + np.append(0, reach)).max()
    width = (high - low) or abs(high) or 1
    axes.set_xlim(low - 0.04 * width, high + 0.2 * width)
    axes.ticklabel_format(axis="x", useOffset=False)
    labels = [
        f"{canvas.shorten(name, 28)} = {canvas.shorten(value, 20)}" if value else name for name, value in picture.labels
    ]
    _label(axes, ["baseline", *labels, "this row"], picture.scale)
    for label in axes.get_yticklabels()[:: n_lines - 1]:
        label.set_fontweight("bold")
    return drawn.figure


def _signed(step: float) -> str:
    return "+" * int(step > 0) + formatted("", float(step), 3)


def draw_swarm(picture: SwarmPlot, ax: Any) -> Figure:
    lines = picture.lines
    drawn, axes = layout.one_panel(ax, picture.title, picture.note, (8.5, max(1.7 + 0.42 * len(lines), 3)))
    values = np.array([line.values for line in lines])
    edges = np.linspace(values.min(), values.max(), _N_BINS)
    style: dict[str, Any] = {"s": min(canvas.point_size(values.shape[1]), 14), "linewidths": 0}
    style["rasterized"] = values.size > canvas.MAX_VECTOR_POINTS
    order = np.random.default_rng(0).permutation(values.shape[1])  # so that no kind of row is always on top
    axes.axvline(0, color=_GREY, linewidth=0.8, zorder=0)
    for height, line in enumerate(lines):
        x = line.values[order]
        colours = _GREY if line.ranks is None else _RANK_COLOURS(line.ranks[order])
        axes.scatter(x, height + _swarm_offsets(np.searchsorted(edges, x)), color=colours, **style)
        if line.levels:
            _name_levels(axes, line.levels, height - _HALF_HEIGHT, edges[0], edges[-1])
    _label(axes, [canvas.shorten(line.label, 32) for line in lines], picture.scale)
    ranks = [line.ranks for line in lines if line.ranks is not None]
    keys = {"high": 1.0, "middle": 0.5, "low": 0.0} if ranks else {}
    if np.isnan(ranks).any():
        keys["missing"] = np.nan
    entries = [(key, Line2D([], [], linestyle="", marker="o", color=_RANK_COLOURS(rank))) for key, rank in keys.items()]
    drawn.add_legend(entries, "Predictor")
    return drawn.figure


def _name_levels(axes: Axes, levels: Sequence[tuple[str, float]], y: float, low: float, high: float) -> None:
    """Write the lower level's name so that it ends at its mean, and the upper one's so that it starts at its own.

    The two then never overlap. Near an edge of the axes, they move inwards by as much as they need.
    """
    names = [canvas.shorten(name, 16) for name, _ in levels]
    left_room, right_room = (_CHARACTER_SHARE * len(name) * (high - low) for name in names)
    end = min(max(levels[0][1], low + left_room), high - right_room)
    start = max(min(levels[1][1], high - right_room), end)
    for name, x, shift, side in zip(names, (end, start), (-3, 3), ("right", "left"), strict=True):
        axes.annotate(name, (x, y), (shift, 2), textcoords="offset points", ha=side, size="x-small")


def _swarm_offsets(bins: np.ndarray) -> np.ndarray:
    """Stack the dots of each bin about the line, above and below it in turn."""
    order = np.argsort(bins, kind="stable")
    places = np.empty(len(bins), np.intp)
    places[order] = np.arange(len(bins)) - np.searchsorted(bins[order], bins[order])
    offsets = (places + 1) // 2 * np.where(places % 2, 1, -1)
    return offsets * min(_HALF_HEIGHT / max(offsets.max(), 1), _MAX_DOT_SPACING)


def _label(axes: Axes, labels: Sequence[str], scale: str) -> None:
    axes.set_yticks(range(len(labels)), labels, parse_math=False)
    axes.set_ylim(len(labels) - 0.4, -0.7)
    axes.set_xlabel(textwrap.fill(canvas.shorten(scale, 120), 50))
    axes.locator_params(axis="x", nbins=6)
    axes.grid(axis="x", color="#E5E5E5")
    axes.set_axisbelow(True)
