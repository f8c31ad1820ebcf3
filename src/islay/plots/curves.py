"""Fitted curves and surfaces."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import Normalize
from matplotlib.figure import Figure

from islay.plots import canvas, layout
from islay.reporting.figures import CurvePlot, PanelPlot, SurfacePlot

_MAX_RUG_MARKS = 2000
_MAX_SHARED_RANGE_RATIO = 20  # to the median range of the panels
_LEVEL_HALF_WIDTH = 0.35
_N_CONTOURS = 14


def draw_curve(picture: CurvePlot, ax: Any) -> Figure:
    drawn, axes = layout.framed_panel(ax, picture.frame)
    drawn.add_legend(list(_plot_curve(axes, picture).items()))
    return drawn.figure


def draw_panels(picture: PanelPlot, ax: Any) -> Figure:
    n_panels = len(picture.curves)
    n_rows, n_columns = layout.grid_shape(n_panels)
    size = max(3.4 * n_columns + 1.4, 7.5), max(3 * n_rows + 0.8, 5 * (n_panels == 1))
    drawn = layout.panels(ax, n_panels, n_columns, size, picture.curves[0].frame.title, picture.note)
    entries: dict[str, Any] = {}
    shared_axes = None
    has_one_response = len({panel.frame.response for panel in picture.curves}) == 1
    # A term with a very wide band gets its own vertical scale, so that it does not flatten the others.
    ranges = [_vertical_range(panel) for panel in picture.curves if isinstance(panel, CurvePlot)]
    max_shared_range = np.inf if has_one_response or not ranges else _MAX_SHARED_RANGE_RATIO * np.median(ranges)
    for index, (axes, panel) in enumerate(zip(drawn.axes, picture.curves, strict=True)):
        is_shared = isinstance(panel, CurvePlot) and _vertical_range(panel) <= max_shared_range
        if drawn.is_new and is_shared and shared_axes is not None:
            axes.sharey(shared_axes)
        canvas.set_axes(axes, panel.frame)
        if isinstance(panel, SurfacePlot):
            entries |= _plot_surface(axes, panel)
            continue
        entries |= _plot_curve(axes, panel)
        axes.yaxis.label.set_visible(index % n_columns == 0 or not has_one_response)
        shared_axes = axes if is_shared else shared_axes
    drawn.add_legend(list(entries.items()))
    return drawn.figure


def _vertical_range(curve: CurvePlot) -> float:
    values = curve.fit if curve.band is None else np.append(curve.fit, curve.band[np.isfinite(curve.band)])
    return float(np.ptp(values))


def _plot_curve(axes: Axes, curve: CurvePlot) -> dict[str, Any]:
    """Draw into the axes, and return the entries for the legend."""
    frame = curve.frame
    grid = frame.axes[0].grid
    canvas.label_axis(axes.yaxis, frame.response, None)
    # Adding NaN between a factor's levels breaks the line there.
    gaps = np.where(np.abs(grid - grid.round()) > _LEVEL_HALF_WIDTH, np.nan, 0) if frame.axes[0].levels else 0
    axes.plot(grid, curve.fit + gaps, color=canvas.INK, linewidth=1.5, zorder=3)
    entries: dict[str, Any] = {"fit": canvas.line_entry("-")}
    if curve.tube > 0:
        for side in (-1, 1):
            edge = curve.fit + side * curve.tube + gaps
            axes.plot(grid, edge, color=canvas.INK, linestyle="--", linewidth=1, zorder=3)
        entries["tube"] = canvas.line_entry("--")
    if curve.band is not None and np.isfinite(curve.band).any():
        lower, upper = curve.band.T + gaps
        entries["95% band"] = axes.fill_between(
            grid, lower, upper, color=canvas.ORANGE, alpha=0.4, linewidth=0, zorder=2.5
        )
    for knot in curve.knots:
        axes.axvline(knot, color=canvas.INK, linestyle=":", linewidth=1)
        entries["knot"] = canvas.line_entry(":")
    if curve.has_rug and frame.axes[0].points is not None:
        rug = canvas.point_positions(frame.axes[0])
        rug = (
            rug if len(rug) <= _MAX_RUG_MARKS else np.quantile(rug, np.linspace(0, 1, _MAX_RUG_MARKS), method="nearest")
        )
        axes.vlines(rug, 0, 0.025, transform=axes.get_xaxis_transform(), color=canvas.INK, linewidth=0.5, alpha=0.4)
    if frame.outcomes is not None:
        style = {"c": canvas.BLUE, "alpha": 1 if frame.marks else 0.45}
        entries |= canvas.draw_points(axes, frame, canvas.point_positions(frame.axes[0]), frame.outcomes, **style)
    return entries


def draw_surface(picture: SurfacePlot, ax: Any) -> Figure:
    drawn, axes = layout.framed_panel(ax, picture.frame)
    drawn.add_legend(list(_plot_surface(axes, picture).items()))
    return drawn.figure


def _plot_surface(axes: Axes, picture: SurfacePlot) -> dict[str, Any]:
    """Draw into the axes, and return the entries for the legend."""
    frame = picture.frame
    values = np.append(picture.fit, [] if frame.outcomes is None else frame.outcomes)
    norm = Normalize(values.min(), values.max())
    filled = axes.contourf(*(axis.grid for axis in frame.axes), picture.fit.T, _N_CONTOURS, norm=norm, cmap="viridis")
    axes.figure.colorbar(filled, ax=axes).set_label(canvas.shorten(frame.response, 60))
    if frame.axes[0].points is None:
        return {}
    style: dict[str, Any] = {"c": "white", "alpha": 0.6}
    if frame.outcomes is not None:
        style = {"c": frame.outcomes, "norm": norm, "cmap": "viridis", "edgecolors": "white", "linewidths": 0.3}
    x, y = map(canvas.point_positions, frame.axes)
    return canvas.draw_points(axes, frame, x, y, **style)
