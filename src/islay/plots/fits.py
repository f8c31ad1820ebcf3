"""Fitted curves and surfaces."""

import numpy as np
from matplotlib.colors import Normalize
from matplotlib.figure import Figure

from islay.plots import canvas
from islay.results.figures import Curve, Surface


def draw_curve(picture: Curve) -> Figure:
    frame = picture.frame
    figure, axes = canvas.new_axes(frame)
    canvas.label_axis(axes.yaxis, frame.response, None)
    grid = frame.axes[0].grid
    axes.plot(grid, picture.fit, color=canvas.INK, linewidth=1.5, zorder=3)
    entries = [("fit", canvas.line_entry("-"))]
    if picture.tube > 0:
        for side in (-1, 1):
            axes.plot(grid, picture.fit + side * picture.tube, color=canvas.INK, linestyle="--", linewidth=1, zorder=3)
        entries.append(("tube", canvas.line_entry("--")))
    if frame.outcomes is not None:
        entries += canvas.draw_points(axes, frame, canvas.positions(frame.axes[0]), frame.outcomes, c="#0072B2").items()
    canvas.add_legend(figure, entries)
    return figure


def draw_surface(picture: Surface) -> Figure:
    frame = picture.frame
    figure, axes = canvas.new_axes(frame)
    values = np.append(picture.fit, [] if frame.outcomes is None else frame.outcomes)
    norm = Normalize(values.min(), values.max())
    filled = axes.contourf(*(axis.grid for axis in frame.axes), picture.fit.T, 14, norm=norm, cmap="viridis")
    if frame.outcomes is not None:
        x, y = map(canvas.positions, frame.axes)
        style = {"c": frame.outcomes, "norm": norm, "cmap": "viridis", "edgecolors": "white", "linewidths": 0.3}
        canvas.add_legend(figure, list(canvas.draw_points(axes, frame, x, y, **style).items()))
    figure.colorbar(filled, ax=axes).set_label(canvas.text(frame.response, 60))
    return figure
