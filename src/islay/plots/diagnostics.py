"""The four residual plots of R's plot.lm: against the fit, normal Q-Q, scale-location, and against leverage."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from islay.plots import canvas, layout
from islay.reporting.figures import DiagnosticsPlot

_N_LABELLED_ROWS = 3
_NEAR = 0.12, 0.08  # the shares of a panel's width and height within which two labels could touch
_LINE_POINTS = 9
_MAX_BINS = 12
_MIN_BIN_SIZE = 15


def draw_diagnostics(picture: DiagnosticsPlot, ax: Any) -> Figure:
    note = f"{picture.note} Numbers are rows, counted from 1: the largest residuals, and the most influential."
    drawn = layout.panels(ax, 4, 2, (9, 7), picture.title, note.strip())
    influence = picture.standardised**2 * picture.leverage / (1 - picture.leverage)  # in proportion to Cook's distance
    residual, residual_label = picture.residual, picture.residual_label
    scaled, scaled_label = picture.standardised, f"standardised {residual_label}"
    if picture.quantile is not None:
        residual = scaled = picture.quantile
        residual_label = scaled_label = "quantile residual"
    magnitude = np.abs(scaled)
    panels = [
        (picture.fit, picture.fit_label, residual, residual_label, magnitude),
        (picture.normal_quantile, "normal quantile", scaled, scaled_label, magnitude),
        (picture.fit, picture.fit_label, np.sqrt(magnitude), f"root of |{scaled_label}|", magnitude),
        (picture.leverage, "leverage", scaled, scaled_label, influence),
    ]
    for index, (x, x_label, y, y_label, priority) in enumerate(panels):
        axes = drawn.axes[index]
        axes.set(xlabel=x_label, ylabel=y_label)
        axes.scatter(
            x,
            y,
            s=canvas.point_size(len(x)),
            c=canvas.BLUE,
            alpha=0.5,
            linewidths=0,
            rasterized=len(x) > canvas.MAX_VECTOR_POINTS,
        )
        canvas.space_ticks(axes, x)
        if x is picture.normal_quantile:
            axes.axline((0, 0), slope=1, color=canvas.INK, linestyle=":", linewidth=1)
        else:
            axes.plot(*_binned_means(x, y), color=canvas.ORANGE, linewidth=1.5)
        if index in (0, 3):  # the panels whose residuals should scatter about 0
            axes.axhline(0, color=canvas.INK, linestyle=":", linewidth=1)
        labelled = np.argsort(-priority)[:_N_LABELLED_ROWS]
        _label_rows(axes, x[labelled], y[labelled], np.asarray(picture.rows)[labelled])
    return drawn.figure


def _label_rows(axes: Axes, x: np.ndarray, y: np.ndarray, rows: np.ndarray) -> None:
    """Write each row's number on the side that faces the panel's middle, and stack those of rows that lie together."""
    limits = np.array([axes.get_xlim(), axes.get_ylim()])
    places = (np.c_[x, y] - limits.mean(axis=1)) / np.ptp(limits, axis=1)  # as shares of the panel, from its middle
    order = np.argsort(-np.abs(places[:, 1]))
    for rank, index in enumerate(order):
        n_near = (np.abs(places[order[:rank]] - places[index]) < _NEAR).all(axis=1).sum()
        right, up = np.where(places[index] > 0, -1, 1)
        axes.annotate(
            str(rows[index]),
            (x[index], y[index]),
            (4 * right, _LINE_POINTS * n_near * up),
            textcoords="offset points",
            fontsize="small",
            ha="left" if right > 0 else "right",
            va="center",
        )


def _binned_means(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Return the means of x and of y in bins of equal size along x, which show the trend."""
    groups = np.array_split(np.argsort(x), max(min(_MAX_BINS, len(x) // _MIN_BIN_SIZE), 1))
    return np.array([[x[rows].mean(), y[rows].mean()] for rows in groups]).T
