"""Forest plots of coefficients or ratios."""

import textwrap
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullFormatter

from islay.plots import canvas, layout
from islay.reporting.digits import formatted_rows
from islay.reporting.forest import ForestPlot, ForestRow

_LABEL_WIDTH = 44  # characters in each of a label's two lines
_INCHES_PER_LINE, _INCHES_PER_CHARACTER = 0.17, 0.08
_MARGIN = 0.08  # of the axis, on each side
_MAX_LOG_RATIO = 40  # an axis ends here, and an interval that goes further ends in an arrow
_GREY = "#666666"


def draw_forest(picture: ForestPlot, ax: Any) -> Figure:
    labels = [_label(row) for row in next(iter(picture.panels.values()))]
    heights = np.array([1.5 + label.count("\n") for label in labels])
    positions = np.cumsum(heights) - heights / 2
    longest = max(len(line) for label in labels for line in label.split("\n"))
    n_panels = len(picture.panels)
    size = 6.8 + _INCHES_PER_CHARACTER * longest, n_panels * (1.2 + _INCHES_PER_LINE * max(heights.sum(), 4))
    drawn = layout.panels(ax, n_panels, 1, size)
    limits = _axis_limits(picture)
    for axes, (title, rows) in zip(drawn.axes, picture.panels.items(), strict=True):
        layout.set_title(axes, title, 56, fontsize="medium")
        _set_scale(axes, picture, limits)
        axes.set_ylim(heights.sum(), 0)
        axes.set_yticks(positions, labels, parse_math=False)
        for tick, row in zip(axes.get_yticklabels(), rows, strict=True):
            tick.set_fontweight("normal" if row.is_level else "bold")
        axes.tick_params(axis="y", length=0, pad=7)
        axes.spines[["left", "right", "top"]].set_visible(False)
        _draw_rows(axes, rows, positions, float(picture.are_ratios))
    return drawn.figure


def _label(row: ForestRow) -> str:
    """Wrap a long name, and cut out the middle of a very long one, since names of one term differ at their ends."""
    label = canvas.shorten(row.label, len(row.label) * 10 + 1)
    if len(label) > 2 * _LABEL_WIDTH:
        return f"{label[: _LABEL_WIDTH - 1]}…\n{label[-_LABEL_WIDTH:]}"
    return textwrap.fill(label, _LABEL_WIDTH)


def _axis_limits(picture: ForestPlot) -> np.ndarray:
    """Return a range that holds every finite estimate and limit, and the value of no effect."""
    values = np.array([(row.estimate, row.lower, row.upper) for rows in picture.panels.values() for row in rows])
    if picture.are_ratios:
        values = np.clip(np.log(values[np.isfinite(values) & (values > 0)]), -_MAX_LOG_RATIO, _MAX_LOG_RATIO)
    values = np.append(values[np.isfinite(values)], 0)
    margin = _MARGIN * np.ptp(values) or 1
    limits = np.array([values.min() - margin, values.max() + margin])
    return np.exp(limits) if picture.are_ratios else limits


def _set_scale(axes: Axes, picture: ForestPlot, limits: np.ndarray) -> None:
    axes.set_xlabel(f"{picture.measure} ({picture.interval})")
    if picture.are_ratios:
        use_ratio_axis(axes, limits)
    axes.set_xlim(*limits)


def use_ratio_axis(axes: Axes, limits: np.ndarray) -> None:
    """Put a ratio and its inverse equally far from 1, and label the axis with plain numbers that suit its limits."""
    axes.set_xscale("log")
    n_decades = np.ptp(np.log10(np.maximum(limits, np.finfo(float).tiny)))
    by_decade = LogLocator(subs=(1, 2, 5) if n_decades < 2.7 else (1,), numticks=8)
    axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]) if n_decades < 0.9 else by_decade)
    axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    axes.xaxis.set_minor_formatter(NullFormatter())


def _draw_rows(axes: Axes, rows: Sequence[ForestRow], positions: np.ndarray, no_effect: float) -> None:
    left, right = axes.get_xlim()
    axes.axvline(no_effect, color=_GREY, linestyle="--", linewidth=1)
    for row, y in zip(rows, positions, strict=True):
        if row.status == ForestRow.HEADING:
            continue
        axes.axhline(y, color="#EEEEEE", linewidth=0.8, zorder=0)
        if row.status == ForestRow.REFERENCE:
            axes.plot(no_effect, y, "s", color=_GREY, markerfacecolor="white", markersize=5)
        axes.plot(np.clip([row.lower, row.upper], left, right), [y, y], color=canvas.BLUE, linewidth=1.5)
        axes.plot(row.estimate, y, "s", color=canvas.BLUE, markersize=5)
        for is_cut, end, arrow in ((row.lower < left, left, "<"), (row.upper > right, right, ">")):
            if is_cut:
                axes.plot(end, y, arrow, color=canvas.BLUE, markersize=5, clip_on=False)
        colour = _GREY if row.status else canvas.INK
        axes.text(1.03, y, _in_words(row), transform=axes.get_yaxis_transform(), va="center", color=colour, size=9)


def _in_words(row: ForestRow) -> str:
    ((estimate, lower, upper),) = formatted_rows(
        ["estimate", "lower", "upper"], [[row.estimate, row.lower, row.upper]], 3
    )
    text = row.status if np.isnan(row.estimate) else estimate
    return text if np.isnan(row.lower) and np.isnan(row.upper) else f"{text} ({lower} to {upper})"
