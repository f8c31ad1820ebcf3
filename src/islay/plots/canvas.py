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
from matplotlib.backend_bases import FigureCanvasBase
from matplotlib.colors import to_rgba_array
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.legend import Legend
from matplotlib.lines import Line2D
from matplotlib.ticker import FixedLocator, FuncFormatter, NullLocator

from islay.reporting.figures import PlotFrame, PredictorAxis
from islay.reporting.text import printable

INK = "#222222"
BLUE, ORANGE, GREEN, GREY = "#0072B2", "#D55E00", "#009E73", "#999999"
# Okabe and Ito's colours, which stay apart for colour-blind readers.
_COLOURS = [BLUE, ORANGE, GREEN, "#CC79A7", "#E69F00", "#56B4E9", GREY]
DASHES = ("-", "--", ":", "-.")
_MAX_TICKS = 30
MAX_LEGEND_ENTRIES = 37  # with the three kinds of line, this fills two columns
_LEGEND_ROWS = 20
_CHARACTERS_PER_INCH = 10.5  # in the labels of a horizontal axis
_MAX_LOG_TICKS = 6
_MAX_TICK_LINES = 3
_MIN_LABEL_WIDTH = 26
_MIN_HEIGHT_KEPT = 0.8  # of a panel, once the layout has made room for slanted ticks below it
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

        dpi = self.dpi  # which a window on a dense screen changes
        pyplot.figure(FigureClass=lambda **_: self)  # type: ignore[arg-type]
        try:
            pyplot.show()
        finally:
            if not pyplot.isinteractive():  # its window is closed by now, or there was none
                pyplot.close(self)
                self.set_dpi(dpi)
                FigureCanvasBase(self)  # in place of the window's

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
    for axis, ticks in zip(frame.axes, (axes.xaxis, axes.yaxis), strict=False):
        set_axis(ticks, axis)


def set_axis(ticks: TickAxis, axis: PredictorAxis) -> None:
    label_predictor(ticks, axis)
    ticks.axes.set(**{"xlim" if isinstance(ticks, XAxis) else "ylim": (axis.grid[0], axis.grid[-1])})


def label_predictor(ticks: TickAxis, axis: PredictorAxis) -> None:
    label_axis(ticks, axis.label, axis.levels)
    if axis.is_date:  # Matplotlib counts days from 1970 too
        ticks.set_major_locator(locator := AutoDateLocator(minticks=3, maxticks=6))
        ticks.set_major_formatter(ConciseDateFormatter(locator))
    elif axis.is_log:
        _use_log_scale(ticks, axis)
    elif axis.levels is None and isinstance(ticks, XAxis):
        space_ticks(ticks.axes, axis.grid)


def space_ticks(axes: Axes, x: np.ndarray) -> None:
    """Use fewer ticks for long numbers. Matplotlib allows for about four characters, so more would run together."""
    n_digits = np.log10(np.clip(np.abs(x).max(initial=0), 1, 1e6))
    if n_digits >= 4 and axes.get_xscale() == "linear":
        axes.locator_params(axis="x", nbins=int(np.clip(room(axes.xaxis) / (n_digits + 3), 2, 9)))


def _use_log_scale(ticks: TickAxis, axis: PredictorAxis) -> None:
    """Label a logarithmic axis with plain numbers. One that reaches 0 is linear near there."""
    set_scale = ticks.axes.set_xscale if isinstance(ticks, XAxis) else ticks.axes.set_yscale
    width, (low, high) = axis.linear_width, axis.grid[[0, -1]]
    if width:
        set_scale("asinh", linear_width=width)
    else:
        set_scale("log")
    powers = 10.0 ** np.arange(np.floor(np.log10(width or low)), np.log10(max(high, width)) + 1)
    if not width and high < 300 * low:
        powers = np.outer(powers, [1, 3]).ravel()
    powers = powers[(low <= powers) & (powers <= high)]
    if width and len(powers) > 2:  # the first would touch the label of 0
        powers = powers[powers > 2 * width]
    n_ticks = min(_MAX_LOG_TICKS, max(int(room(ticks) / 6), 3))
    powers = powers[:: -max(-(-len(powers) // n_ticks), 1)]
    positions = np.r_[-powers, 0, powers] if width else powers
    ticks.set_major_locator(FixedLocator(np.sort(positions[positions >= low]).tolist()))
    ticks.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,g}".replace("e+0", "e").replace("e+", "e")))
    ticks.set_minor_locator(NullLocator())
    _set_label(ticks, f"{shorten(axis.label, 48)} (log scale)")


def _set_label(ticks: TickAxis, label: str) -> None:
    """Wrap a label that is longer than its axis, since it would reach another panel or the figure's edge."""
    width = max(int(room(ticks) * (1 if isinstance(ticks, XAxis) else _MIN_HEIGHT_KEPT)), _MIN_LABEL_WIDTH)
    ticks.set_label_text(label if len(label) <= width else textwrap.fill(label, width))


def wrap_lines(text: str, width: int) -> str:
    """Wrap each line of a text by itself, since joining them would put a space into a name that was broken."""
    return "\n".join(textwrap.fill(line, width) for line in text.splitlines())


def room(ticks: TickAxis) -> float:
    """Return about how many characters fit along an axis."""
    box = ticks.axes.get_position().transformed(ticks.axes.figure.transSubfigure)
    return _CHARACTERS_PER_INCH * (box.width if isinstance(ticks, XAxis) else box.height) / ticks.axes.figure.dpi


def label_axis(ticks: TickAxis, label: str, levels: Sequence[str] | None, width: int = 20) -> None:
    _set_label(ticks, shorten(label, 60))
    if levels is not None:
        # A slanted label takes as much room as two characters.
        n_ticks = int(np.clip(room(ticks) / 2, 2, _MAX_TICKS)) if isinstance(ticks, XAxis) else _MAX_TICKS
        positions = range(0, len(levels), -(-len(levels) // n_ticks))
        names = distinct_names([levels[index] for index in positions], width)
        is_crowded = isinstance(ticks, XAxis) and (max(map(len, names)) + 1) * len(names) > room(ticks)
        if is_crowded and (wrapped := _wrapped(names, int(room(ticks) / len(names)) - 1)):
            names, is_crowded = wrapped, False
        slant: dict[str, Any] = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if is_crowded else {}
        ticks.set_ticks(positions, names, parse_math=False, **slant)


def _wrapped(names: Sequence[str], width: int) -> list[str] | None:
    """Break some labels at their spaces, or return None if they would not fit in a few lines of that width."""
    lines = [textwrap.wrap(name, max(width, 1), break_long_words=False) for name in names]
    fits = all(len(each) <= _MAX_TICK_LINES and all(len(line) <= width for line in each) for each in lines)
    return ["\n".join(each) for each in lines] if fits else None


def distinct_names(labels: Sequence[str], width: int) -> list[str]:
    """Shorten some labels, in the middle if they differ only at their ends."""
    names = [shorten(label, width) for label in labels]
    if len(set(names)) == len(set(labels)):
        return names
    half = width // 2
    return [name if len(name) <= width else f"{name[: half - 1]}…{name[-half:]}" for name in map(printable, labels)]


def point_positions(axis: PredictorAxis) -> np.ndarray:
    assert axis.points is not None
    return axis.points if axis.levels is None else jittered(axis.points, seed=len(axis.label))


def jittered(positions: np.ndarray, seed: int) -> np.ndarray:
    """Spread the rows of each level, which would otherwise hide each other."""
    return positions + np.random.default_rng(seed).uniform(-_JITTER, _JITTER, len(positions))


def overlay_colour(index: int) -> str:
    """Return a colour for one of several fits in the same axes. Orange is first, since rows are often blue."""
    return [ORANGE, GREEN, BLUE, *_COLOURS[3:-1], INK][index % len(_COLOURS)]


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


def legend(owner: Axes | Figure, handles: Sequence[Any], labels: Sequence[str], **style: Any) -> Legend:
    """Make a legend, and only then label it, since Matplotlib 3.9 leaves out a label that starts with an underscore."""
    made = owner.legend(handles, [" "] * len(labels), **style)
    for text, label in zip(made.get_texts(), labels, strict=True):
        text.set_text(label)
    return made


def whole_figure(axes: Axes) -> Figure:
    """Return the figure that holds the axes, even if they are in a subfigure."""
    return axes.figure.figure


def add_legend(figure: Figure, entries: Sequence[tuple[str, Any]], title: str = "") -> None:
    if entries:
        labels, handles = zip(*entries, strict=True)
        columns = -(-len(entries) // _LEGEND_ROWS)
        names, heading = [shorten(label, 24) for label in labels], shorten(title, 24) or None
        legend(figure, handles, names, title=heading, loc="outside right center", ncols=columns, frameon=False)
