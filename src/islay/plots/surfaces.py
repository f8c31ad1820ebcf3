"""Fitted surfaces over two numbers."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import Normalize

from islay.plots import canvas
from islay.plots.points import draw_points
from islay.reporting.figures import SurfacePlot

_N_CONTOURS = 14


def plot_surface(axes: Axes, picture: SurfacePlot) -> dict[str, Any]:
    """Draw into the axes, blank where the fit is NaN, and return the entries for the legend."""
    frame = picture.frame
    canvas.set_axes(axes, frame)
    if np.isfinite(picture.fit).any():
        grids = (axis.grid for axis in frame.axes)
        filled = axes.contourf(*grids, np.ma.masked_invalid(picture.fit.T), _N_CONTOURS, cmap="viridis")
        axes.figure.colorbar(filled, ax=axes).set_label(canvas.shorten(frame.response, 60))
        norm = filled.norm
    else:
        norm = Normalize()
    if frame.axes[0].points is None:
        return {}
    style: dict[str, Any] = {"c": "white", "alpha": 0.6, "edgecolors": canvas.INK, "linewidths": 0.15}
    if frame.outcomes is not None:  # A row beyond the surface's range takes the colour of its nearer end.
        style = {"c": frame.outcomes, "norm": norm, "cmap": "viridis", "edgecolors": "white", "linewidths": 0.3}
    x, y = map(canvas.point_positions, frame.axes)
    return draw_points(axes, frame, x, y, **style)
