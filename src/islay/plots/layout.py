"""Where a plot is drawn: in a new figure, or in the axes that the user passed as `ax`."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain, count
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from islay.errors import OptionError, counted
from islay.plots import canvas
from islay.reporting.figures import PlotFrame, PredictorAxis

_LABEL_WIDTH = 56

LegendEntries = Sequence[tuple[str, Any]]


@dataclass(frozen=True)
class Layout:
    """A figure, and the axes of each panel. Of a user's figure, nothing outside those axes is changed."""

    figure: Figure
    is_new: bool
    n_panels: int
    n_columns: int
    _made: list[Axes]

    def panel(self, index: int) -> Axes:
        """Return a panel's axes. New ones are made when first needed, so a colour bar follows its map in the figure."""
        while len(self._made) <= index:
            n_rows = -(-self.n_panels // self.n_columns)
            self._made.append(self.figure.add_subplot(n_rows, self.n_columns, len(self._made) + 1))
        return self._made[index]

    @property
    def axes(self) -> list[Axes]:
        return [self.panel(index) for index in range(self.n_panels)]

    def add_legend(self, entries: LegendEntries, title: str = "", *, is_below: bool = False) -> None:
        """Put one legend beside or below a new figure's panels, or else add to the legend of the user's last axes."""
        if not entries:
            return
        if not self.is_new:
            extend_legend(self.axes[-1], entries, title)
        elif is_below:
            labels, handles = zip(*entries, strict=True)
            canvas.legend(self.figure, handles, labels, loc="outside lower center", ncols=len(labels), frameon=False)
        else:
            canvas.add_legend(self.figure, entries, title)


def panels(
    ax: Any, n_panels: int, n_columns: int, size: tuple[float, float], title: str = "", note: str = ""
) -> Layout:
    """Return the user's axes, or else those of a new figure of `size` inches, with the title and the note."""
    if ax is not None:
        given = _given_axes(ax, n_panels)
        return Layout(canvas.whole_figure(given[0]), False, n_panels, n_columns, given)
    figure = canvas.new_figure(*size, note)
    if title:
        figure.suptitle(canvas.shorten(title, 70))
    return Layout(figure, True, n_panels, n_columns, [])


def one_panel(ax: Any, title: str, note: str = "", size: tuple[float, float] = (7.5, 5)) -> tuple[Layout, Axes]:
    layout = panels(ax, 1, 1, size, note=note)
    set_title(layout.axes[0], title, 70)
    return layout, layout.axes[0]


def prepare(axes: Axes, frame: PlotFrame, predictors: Sequence[PredictorAxis]) -> bool:
    """Put the predictors and the response on the axes, and return whether those hold an earlier plot.

    If they do, they keep their scales and any labels, and are widened if a new curve needs it.
    """
    is_overlay = axes.has_data()
    pairs = zip(predictors, (axes.xaxis, axes.yaxis), ("xlim", "ylim"), strict=False)
    for axis, ticks, name in pairs:
        if not is_overlay:
            label = ticks.get_label_text()
            canvas.set_axis(ticks, axis)
            if label:
                ticks.set_label_text(label)
            continue
        if not ticks.get_label_text():
            canvas.label_predictor(ticks, replace(axis, is_log=False))
        if ticks.get_scale() == "linear" and len(predictors) == 1:  # beyond a map there would be blank strips
            ends = np.append(ticks.get_view_interval(), axis.grid[[0, -1]])
            axes.set(**{name: (ends.min(), ends.max())})
    if len(predictors) == 1 and not axes.get_ylabel():
        canvas.label_axis(axes.yaxis, frame.response, None)
    # A title such as "mpg: least squares" names one kind of model, and would be wrong for another.
    response, title = frame.title.rpartition(": ")[0], axes.get_title("left")
    if is_overlay and title != canvas.shorten(frame.title, 70) and title.startswith(f"{response}: "):
        axes.set_title(canvas.shorten(response, 70), loc="left")
    return is_overlay


def widen_to_data(axes: Axes, values: np.ndarray) -> None:
    """Make room for a curve in axes whose vertical limits an earlier plot has fixed."""
    if not axes.get_autoscaley_on():
        ends = np.append(axes.get_ylim(), values[np.isfinite(values)])
        axes.set_ylim(ends.min(), ends.max())


def labelled_lines(axes: Axes) -> list[Line2D]:
    """Return the lines that stand for fits. Matplotlib has its own names for the lines that were given none."""
    return [line for line in axes.lines if not str(line.get_label()).startswith(("_child", "_nolegend_"))]


def next_colour(axes: Axes) -> str:
    return canvas.overlay_colour(len(labelled_lines(axes)))


def distinct_label(axes: Axes, label: str) -> str:
    """Number a label that these axes have already, so that each has its entry in the legend."""
    label, taken = canvas.shorten(label, _LABEL_WIDTH - 5), {line.get_label() for line in axes.lines}
    if (legend := axes.get_legend()) is not None:
        taken |= {text.get_text() for text in legend.get_texts()}
    return next(name for name in chain([label], (f"{label} ({n})" for n in count(2))) if name not in taken)


def grid_shape(n_panels: int) -> tuple[int, int]:
    """Return the numbers of rows and of columns."""
    n_columns = {1: 1, 2: 2, 4: 2}.get(n_panels, 3 if n_panels <= 12 else 4)
    return -(-n_panels // n_columns), n_columns


def set_title(axes: Axes, title: str, width: int, **style: Any) -> None:
    """Give the axes a title, unless they have one from the user or from an earlier plot."""
    if not (axes.get_title() or axes.get_title("left")):
        axes.set_title(canvas.shorten(title, width), loc="left", **style)


def extend_legend(axes: Axes, entries: LegendEntries, title: str = "", **style: Any) -> None:
    """Add entries to the legend inside the axes. One that it has already is not repeated."""
    merged: dict[str, Any] = {}
    parses_math = []  # a user's own entries may be mathematics
    if (legend := axes.get_legend()) is not None:
        merged = dict(zip((text.get_text() for text in legend.get_texts()), legend.legend_handles, strict=True))
        parses_math = [text.get_parse_math() for text in legend.get_texts()]
        title = title or legend.get_title().get_text()
    for label, handle in entries:
        merged.setdefault(canvas.shorten(label, _LABEL_WIDTH), handle)
    defaults: dict[str, Any] = {"fontsize": "small", "framealpha": 0.85, "edgecolor": "none"}
    style = defaults | style
    style |= {"title": canvas.shorten(title, 24) or None, "title_fontsize": style["fontsize"]}
    legend = canvas.legend(axes, list(merged.values()), list(merged), **style)
    for text, is_math in zip(legend.get_texts(), parses_math, strict=False):
        text.set_parse_math(is_math)


def _given_axes(ax: Any, n_panels: int) -> list[Axes]:
    given = list(np.ravel(np.array(ax, object))) if isinstance(ax, list | tuple | np.ndarray) else [ax]
    for axes in given:
        if not isinstance(axes, Axes):
            raise OptionError(f"ax must be Matplotlib axes, or a list or array of them, not {type(axes).__name__}.")
    if len(given) < n_panels:
        raise OptionError(
            f"This plot has {counted(n_panels, 'panel')}, and ax has {len(given)}. Pass axes for each panel, such as "
            f"those of pyplot.subplots{grid_shape(n_panels)}, or name one predictor as axes, where the plot takes that."
        )
    return given[:n_panels]
