"""What every figure shares: its frame, its points and its legend."""

import io
import textwrap
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.axis import Axis as TickAxis
from matplotlib.axis import XAxis
from matplotlib.colors import to_rgba_array
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from islay.reporting.figures import PlotFrame, PredictorAxis
from islay.reporting.text import printable

INK = "#222222"
BLUE, ORANGE = "#0072B2", "#D55E00"
# Okabe and Ito's colours, which stay apart for colour-blind readers.
_COLOURS = [BLUE, ORANGE, "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#999999"]
_MAX_TICKS = 30
MAX_LEGEND_ENTRIES = 37  # with the three kinds of line, this fills two columns
_LEGEND_ROWS = 20
_MAX_UNSLANTED_CHARACTERS = 40  # in all the labels of a horizontal axis
_JITTER = 0.25
MAX_VECTOR_POINTS = 5000  # more are drawn as a bitmap, to keep SVG and PDF files small


class _StandaloneFigure(Figure):
    """A figure that can show itself in a notebook or a window, without pyplot keeping it alive."""

    def show(self, warn: bool = True) -> None:
        """Show the figure as `pyplot.show` does, which in a script waits until the window is closed."""
        if self.canvas.manager is not None:  # the caller has handed it to pyplot
            super().show(warn)
            return
        from matplotlib import pyplot

        pyplot.figure(self)
        try:
            pyplot.show()
        finally:
            if not pyplot.isinteractive():  # its window is closed by now, or there was none
                pyplot.close(self)

    def _repr_png_(self) -> bytes:
        image = io.BytesIO()
        self.savefig(image, format="png")
        return image.getvalue()


def shorten(label: str, width: int = 40) -> str:
    """Make a label printable, and cut it to at most `width` characters."""
    label = printable(label)
    return label if len(label) <= width else label[: width - 1] + "…"


def new_figure(width: float = 7.5, height: float = 5, note: str = "") -> Figure:
    figure = _StandaloneFigure(figsize=(width, height), dpi=120, layout="constrained")
    if note:
        figure.supxlabel(textwrap.fill(shorten(note, 300), 110), fontsize="small", color="#555555")
    return figure


def set_axes(axes: Axes, frame: PlotFrame) -> None:
    for axis, ticks, limits in zip(frame.axes, (axes.xaxis, axes.yaxis), ("xlim", "ylim"), strict=False):
        label_predictor(ticks, axis)
        axes.set(**{limits: (axis.grid[0], axis.grid[-1])})


def label_predictor(ticks: TickAxis, axis: PredictorAxis) -> None:
    label_axis(ticks, axis.label, axis.levels)
    if axis.is_date:  # Matplotlib counts days from 1970 too
        ticks.set_major_locator(locator := AutoDateLocator(minticks=3, maxticks=6))
        ticks.set_major_formatter(ConciseDateFormatter(locator))


def label_axis(ticks: TickAxis, label: str, levels: Sequence[str] | None) -> None:
    ticks.set_label_text(shorten(label, 60))
    if levels is not None:
        positions = range(0, len(levels), -(-len(levels) // _MAX_TICKS))
        names = [shorten(levels[index], 20) for index in positions]
        is_crowded = isinstance(ticks, XAxis) and max(map(len, names)) * len(names) > _MAX_UNSLANTED_CHARACTERS
        slant: dict[str, Any] = {"rotation": 35, "horizontalalignment": "right"} if is_crowded else {}
        ticks.set_ticks(positions, names, parse_math=False, **slant)


def point_positions(axis: PredictorAxis) -> np.ndarray:
    assert axis.points is not None
    return axis.points if axis.levels is None else jittered(axis.points, seed=len(axis.label))


def jittered(positions: np.ndarray, seed: int) -> np.ndarray:
    """Spread the rows of each level, which would otherwise hide each other."""
    return positions + np.random.default_rng(seed).uniform(-_JITTER, _JITTER, len(positions))


def palette(n_colours: int) -> np.ndarray:
    if n_colours <= len(_COLOURS):
        return to_rgba_array(_COLOURS)
    return (
        colormaps["tab10"](np.arange(10)) if n_colours <= 10 else colormaps["turbo"](np.linspace(0.05, 0.95, n_colours))
    )


def point_size(n_points: int) -> float:
    """Return the area of a marker, which is smaller where there are many."""
    return float(np.clip(6000 / n_points, 3, 24))


def draw_points(axes: Axes, frame: PlotFrame, x: np.ndarray, y: np.ndarray, **style: Any) -> dict[str, Line2D]:
    """Draw the rows and ring the marked ones. Return the legend's entry for the rings."""
    size = point_size(len(x))
    is_rasterized = len(x) > MAX_VECTOR_POINTS
    style.setdefault("linewidths", 0)
    axes.scatter(x, y, s=size, zorder=2, rasterized=is_rasterized, **style)
    if frame.marks is None or not frame.marks.is_marked.any():
        return {}
    marked = frame.marks.is_marked
    ring: dict[str, Any] = {"facecolors": "none", "edgecolors": INK, "linewidths": min(size / 25, 0.8)}
    axes.scatter(x[marked], y[marked], s=3.2 * size, zorder=2.1, rasterized=is_rasterized, **ring)
    return {frame.marks.label: Line2D([], [], linestyle="", marker="o", color=INK, markerfacecolor="none")}


def line_entry(style: Literal["-", "--", ":"]) -> Line2D:
    return Line2D([], [], color=INK, linestyle=style, linewidth=1.2)


def add_legend(figure: Figure, entries: Sequence[tuple[str, Any]], title: str = "") -> None:
    if entries:
        labels, handles = zip(*entries, strict=True)
        columns = -(-len(entries) // _LEGEND_ROWS)
        names, heading = [shorten(label, 24) for label in labels], shorten(title, 24) or None
        figure.legend(handles, names, title=heading, loc="outside right center", ncols=columns, frameon=False)
