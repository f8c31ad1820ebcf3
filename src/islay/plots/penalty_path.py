"""Coefficient paths and the error curve, against the penalty (figures 6.4, 6.6 and 6.13)."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from islay.plots import canvas, layout
from islay.reporting.penalty_path import CoefficientLines, PathErrors, PenaltyPathPlot

_MAX_EQUATIONS = 8
_PANELS_PER_ROW = 3
_N_LABELLED = 6
_N_COUNTS = 6
_GREY = "#BBBBBB"


def draw_path(picture: PenaltyPathPlot, ax: Any) -> Figure:
    equations, errors = picture.equations[:_MAX_EQUATIONS], picture.errors
    if isinstance(ax, Axes):  # one axes takes the coefficients alone
        errors = None
    n_panels = len(equations) + (errors is not None)
    n_rows = -(-n_panels // _PANELS_PER_ROW)
    n_columns = -(-n_panels // n_rows)
    note = "The numbers above a panel count the columns in the model. The dotted line marks the chosen alpha."
    if len(picture.equations) > len(equations):
        note += f" Only the first {len(equations)} of {len(picture.equations)} classes are drawn."
    size = max(5.0 * n_columns, 7.5), 0.6 + 4.0 * n_rows
    drawn = layout.panels(ax, n_panels, n_columns, size, picture.title, note)
    panels = drawn.axes
    for axes, lines in zip(panels, equations, strict=False):
        _draw_coefficients(axes, picture.alphas, lines)
    if errors is not None:
        _draw_errors(panels[-1], picture.alphas, errors)
    for axes in panels:
        _draw_penalties(axes, picture)
    return drawn.figure


def _draw_penalties(axes: Axes, picture: PenaltyPathPlot) -> None:
    alphas = picture.alphas
    if alphas[-1] > 0:
        axes.set_xscale("log")
    elif len(alphas) > 1:
        axes.set_xscale("symlog", linthresh=alphas[-2])
    axes.set_xlabel("alpha")
    axes.axvline(alphas[picture.chosen], color=canvas.INK, linestyle=":", linewidth=1.2, zorder=1)
    shown = np.unique(np.linspace(0, len(alphas) - 1, _N_COUNTS).round().astype(int))
    counts = axes.secondary_xaxis("top")
    counts.set_xticks(alphas[shown], [f"{count:,}" for count in picture.n_nonzero[shown]])
    counts.minorticks_off()


def _draw_coefficients(axes: Axes, alphas: np.ndarray, lines: CoefficientLines) -> None:
    title = "Coefficients" if lines.class_name is None else canvas.shorten(lines.class_name)
    if lines.n_columns > len(lines.labels):
        title += f": the largest {len(lines.labels):,} of {lines.n_columns:,}"
    layout.set_title(axes, title, 80)
    axes.set_ylabel("Standardised coefficient")
    axes.axhline(0, color=canvas.INK, linewidth=0.6)
    marker = "o" if len(alphas) == 1 else ""
    if len(lines.labels) > _N_LABELLED:
        axes.plot(alphas, lines.values[:, _N_LABELLED:], color=_GREY, linewidth=0.7, marker=marker)
    labelled = zip(lines.values.T[:_N_LABELLED], canvas.palette(_N_LABELLED), strict=False)
    drawn = [axes.plot(alphas, values, color=colour, linewidth=1.5, marker=marker)[0] for values, colour in labelled]
    if drawn:
        labels = [canvas.shorten(label, 24) for label in lines.labels[:_N_LABELLED]]
        canvas.legend(axes, drawn, labels, loc="upper right", fontsize="small", framealpha=0.7, edgecolor="none")


def _draw_errors(axes: Axes, alphas: np.ndarray, curve: PathErrors) -> None:
    layout.set_title(axes, "Error curve", 80)
    axes.set_ylabel(curve.measure)
    style = {"color": canvas.BLUE, "ecolor": _GREY, "marker": "o", "markersize": 2.5, "elinewidth": 0.8}
    axes.errorbar(alphas, curve.errors, curve.standard_errors, **style)  # type: ignore[arg-type]
    bound = axes.axhline(curve.bound, color=canvas.INK, linestyle="--", linewidth=1)
    axes.legend([bound], ["lowest error + 1 SE"], loc="upper center", fontsize="small", frameon=False)
