"""Where a plot is drawn: in a new figure, or in the axes that the user passed as `ax`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from islay.errors import OptionError, counted
from islay.plots import canvas
from islay.reporting.figures import PlotFrame

LegendEntries = Sequence[tuple[str, Any]]


@dataclass(frozen=True)
class Layout:
    """A figure, and the axes of each panel. Of a user's figure, nothing outside those axes is changed."""

    figure: Figure
    axes: list[Axes]
    is_new: bool

    def add_legend(self, entries: LegendEntries, title: str = "", *, is_below: bool = False) -> None:
        """Put one legend beside or below a new figure's panels, or else add to the legend of the user's last axes."""
        if not entries:
            return
        if not self.is_new:
            extend_legend(self.axes[-1], entries, title)
        elif is_below:
            labels, handles = zip(*entries, strict=True)
            self.figure.legend(handles, labels, loc="outside lower center", ncols=len(labels), frameon=False)
        else:
            canvas.add_legend(self.figure, entries, title)


def panels(
    ax: Any, n_panels: int, n_columns: int, size: tuple[float, float], title: str = "", note: str = ""
) -> Layout:
    """Return the user's axes, or else those of a new figure of `size` inches, with the title and the note."""
    if ax is not None:
        given = _given_axes(ax, n_panels)
        figure = given[0].get_figure(root=True)
        assert figure is not None
        return Layout(figure, given, is_new=False)
    figure = canvas.new_figure(*size, note)
    if title:
        figure.suptitle(canvas.shorten(title, 70))
    n_rows = -(-n_panels // n_columns)
    return Layout(figure, [figure.add_subplot(n_rows, n_columns, index + 1) for index in range(n_panels)], is_new=True)


def one_panel(ax: Any, title: str, note: str = "", size: tuple[float, float] = (7.5, 5)) -> tuple[Layout, Axes]:
    layout = panels(ax, 1, 1, size, note=note)
    set_title(layout.axes[0], title, 70)
    return layout, layout.axes[0]


def framed_panel(ax: Any, frame: PlotFrame) -> tuple[Layout, Axes]:
    """Return one panel with the frame's predictors on its axes."""
    layout, axes = one_panel(ax, frame.title, frame.note)
    canvas.set_axes(axes, frame)
    return layout, axes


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
    if (legend := axes.get_legend()) is not None:
        merged = dict(zip((text.get_text() for text in legend.get_texts()), legend.legend_handles, strict=True))
        title = title or legend.get_title().get_text()
    for label, handle in entries:
        merged.setdefault(canvas.shorten(label, 48), handle)
    style = {"fontsize": "small", "framealpha": 0.7, "edgecolor": "none"} | style
    axes.legend(merged.values(), merged.keys(), title=canvas.shorten(title, 24) or None, **style)


def _given_axes(ax: Any, n_panels: int) -> list[Axes]:
    given = list(np.ravel(np.array(ax, object))) if isinstance(ax, list | tuple | np.ndarray) else [ax]
    for axes in given:
        if not isinstance(axes, Axes):
            raise OptionError(f"ax must be Matplotlib axes, or a list or array of them, not {type(axes).__name__}.")
    if len(given) < n_panels:
        raise OptionError(
            f"This plot has {counted(n_panels, 'panel')}, and ax has {len(given)}. Pass axes for each panel, such as "
            f"those of pyplot.subplots{grid_shape(n_panels)}, or ask for fewer panels."
        )
    return given[:n_panels]
