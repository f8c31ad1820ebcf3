"""The rows of a table, as points beside a model."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from islay.plots import canvas
from islay.reporting.figures import PlotFrame

_N_LAYERS, _TOP_LAYER_POINTS = 20, 1000
_MIN_POINTS_PER_COLOUR = 30_000  # with fewer, making the layers takes longer than it saves


def draw_points(
    axes: Axes, frame: PlotFrame, x: np.ndarray, y: np.ndarray, codes: np.ndarray | None = None, **style: Any
) -> dict[str, Line2D]:
    """Draw the rows and ring the marked ones. Return the legend's entry for the rings.

    With `codes`, the style's `c` has a colour for each code.
    """
    size = canvas.point_size(len(x))
    common: dict[str, Any] = {"rasterized": len(x) > canvas.MAX_VECTOR_POINTS, "linewidths": 0, "s": size, "zorder": 2}
    if codes is None:
        axes.scatter(x, y, **common | style)
    else:
        for rows, colours in _layers(codes, style.pop("c")):
            axes.scatter(x[rows], y[rows], c=colours, **common | style)
    if frame.marks is None or not frame.marks.is_marked.any():
        return {}
    marked = frame.marks.is_marked
    ring: dict[str, Any] = common | {"facecolors": "none", "edgecolors": canvas.INK, "linewidths": min(size / 25, 0.8)}
    ring |= {"s": 3.2 * size, "zorder": 2.1}
    axes.scatter(x[marked], y[marked], **ring)
    return {frame.marks.label: Line2D([], [], linestyle="", marker="o", color=canvas.INK, markerfacecolor="none")}


def _layers(codes: np.ndarray, colours: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield rows with their colours, from the bottom of the picture to the top.

    Matplotlib draws points of one colour about eight times as fast as a mixture. But a colour that is drawn last hides
    the others, so many rows are drawn in layers that each hold every colour, and that get thinner towards the top.
    """
    present = np.unique(codes)
    if len(codes) < _MIN_POINTS_PER_COLOUR * len(present):
        yield np.arange(len(codes)), colours[codes]
        return
    starts = len(codes) - np.geomspace(len(codes), _TOP_LAYER_POINTS, _N_LAYERS).astype(int)
    for index, (start, stop) in enumerate(pairwise([*starts, len(codes)])):
        for code in np.roll(present, index):
            yield start + np.flatnonzero(codes[start:stop] == code), colours[[code]]
