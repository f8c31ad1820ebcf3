"""The four residual plots of R's plot.lm: against the fit, normal Q-Q, scale-location, and against leverage."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from islay.plots import canvas, layout
from islay.reporting.figures import DiagnosticsPlot

_N_LABELLED_ROWS = 3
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
        if x is picture.normal_quantile:
            axes.axline((0, 0), slope=1, color=canvas.INK, linestyle=":", linewidth=1)
        else:
            axes.plot(*_binned_means(x, y), color=canvas.ORANGE, linewidth=1.5)
        if index in (0, 3):  # the panels whose residuals should scatter about 0
            axes.axhline(0, color=canvas.INK, linestyle=":", linewidth=1)
        for rank, row in enumerate(np.argsort(-priority)[:_N_LABELLED_ROWS]):
            offset = (4 if rank % 2 else -22, -4 - 5 * rank)  # apart, since such rows often lie together
            axes.annotate(
                str(picture.rows[row]), (x[row], y[row]), offset, textcoords="offset points", fontsize="small"
            )
    return drawn.figure


def _binned_means(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Return the means of x and of y in bins of equal size along x, which show the trend."""
    groups = np.array_split(np.argsort(x), max(min(_MAX_BINS, len(x) // _MIN_BIN_SIZE), 1))
    return np.array([[x[rows].mean(), y[rows].mean()] for rows in groups]).T
