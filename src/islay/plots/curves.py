"""Fitted curves: one, one for each level of a factor, or a panel of them for each term."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from islay.plots import canvas, layout
from islay.plots.points import draw_points
from islay.plots.surfaces import plot_surface
from islay.reporting.figures import CurvePlot, PanelPlot, PredictorAxis, SurfacePlot

_MAX_RUG_MARKS = 2000
_MAX_SHARED_RANGE_RATIO = 20  # to the median range of the panels
_MAX_BAND_REACH = 3  # how far the axis follows a band, in ranges of the curve and the rows
_LEVEL_HALF_WIDTH = 0.35
_MAX_PANEL_LABEL = 32  # characters in a line
_BAND = "95% band"


def draw_curve(picture: CurvePlot, ax: Any) -> Figure:
    drawn, axes = layout.one_panel(ax, picture.frame.title, picture.frame.note)
    drawn.add_legend(list(_plot_curve(axes, picture, drawn.is_new).items()))
    return drawn.figure


def draw_surface(picture: SurfacePlot, ax: Any) -> Figure:
    drawn, axes = layout.one_panel(ax, picture.frame.title, picture.frame.note)
    if picture.by is None:
        drawn.add_legend(list(plot_surface(axes, picture).items()))
    else:
        drawn.add_legend(_plot_levels(axes, picture), picture.frame.axes[picture.by].label)
    return drawn.figure


def draw_panels(picture: PanelPlot, ax: Any) -> Figure:
    n_panels = len(picture.curves)
    n_rows, n_columns = layout.grid_shape(n_panels)
    # Long names of levels are slanted, and would take their room from the panels.
    names = [panel.frame.axes[0].levels or () for panel in picture.curves]
    n_slanted = len({index // n_columns for index, levels in enumerate(names) if len("".join(levels)) > 30})
    size = max(3.4 * n_columns + 1.8, 7.5), max(3 * n_rows + 0.8 * (1 + n_slanted), 5 * (n_panels == 1))
    drawn = layout.panels(ax, n_panels, n_columns, size, picture.curves[0].frame.title, picture.note)
    entries: dict[str, Any] = {}
    has_one_response = len({panel.frame.response for panel in picture.curves}) == 1
    surfaces = [panel for panel in picture.curves if isinstance(panel, SurfacePlot)]
    factors = {panel.frame.axes[panel.by].label for panel in surfaces if panel.by is not None}
    comparable, by_level = [], []
    for index, panel in enumerate(picture.curves):
        axes = drawn.panel(index)
        if isinstance(panel, CurvePlot):
            entries |= _plot_curve(axes, panel, drawn.is_new, bool(factors))
        elif panel.by is None:
            entries |= plot_surface(axes, panel)
            continue
        else:
            factor = panel.frame.axes[panel.by]
            found, n_levels = _plot_levels(axes, panel), len(factor.levels or ())
            if drawn.is_new and len(factors) == 1:
                by_level = found[:n_levels]
            else:  # a colour would stand for a level of each factor, so each panel has its own legend
                layout.extend_legend(axes, found[:n_levels], factor.label, fontsize="x-small")
            entries = dict(found[n_levels:]) | entries
        if isinstance(panel, SurfacePlot) or not panel.has_own_scale:
            comparable.append(axes)
        if drawn.is_new:
            axes.set_ylabel(canvas.wrap_lines(axes.get_ylabel(), _MAX_PANEL_LABEL if n_panels > 1 else 60))
            axes.yaxis.label.set_visible(index % n_columns == 0 or not has_one_response)
    if drawn.is_new and comparable:
        _share_scale(comparable, has_one_response)
    drawn.add_legend([*by_level, *entries.items()], factors.pop() if by_level else "")
    return drawn.figure


def _share_scale(panels: list[Axes], includes_all: bool) -> None:
    """Give the panels one vertical scale. A very wide one may keep its own, so that it does not flatten the others."""
    limits = np.array([axes.get_ylim() for axes in panels])
    ranges = np.ptp(limits, axis=1)
    is_shared = includes_all | (ranges <= _MAX_SHARED_RANGE_RATIO * np.median(ranges))
    first, *others = (axes for axes, shares in zip(panels, is_shared, strict=True) if shares)
    for axes in others:
        axes.sharey(first)
    first.set_ylim(limits[is_shared].min(), limits[is_shared].max())


def _plot_curve(axes: Axes, curve: CurvePlot, is_new: bool, has_levels: bool = False) -> dict[str, Any]:
    """Draw into the axes, and return the entries for the legend.

    `has_levels` says that colours stand for a factor's levels elsewhere in the figure, so the rows are grey.
    """
    frame, axis = curve.frame, curve.frame.axes[0]
    is_overlay = layout.prepare(axes, frame, frame.axes)
    # In a user's axes another fit may follow, so a curve and its band have one colour.
    colour = canvas.INK if is_new else layout.next_colour(axes)
    band_style: dict[str, Any] = {"color": canvas.ORANGE, "alpha": 0.4} if is_new else {"color": colour, "alpha": 0.2}
    # Adding NaN between a factor's levels breaks the line there.
    gaps = np.where(np.abs(axis.grid - axis.grid.round()) > _LEVEL_HALF_WIDTH, np.nan, 0) if axis.levels else 0
    is_unbounded = _is_unbounded(axis, curve.band)
    fit = np.where(is_unbounded, np.nan, curve.fit) + gaps
    label = layout.distinct_label(axes, frame.label or "fit")
    entries: dict[str, Any] = {
        label: axes.plot(
            axis.grid,
            fit,
            color=colour,
            linewidth=1.5,
            zorder=3,
            label=label,
            linestyle="--" if curve.is_reference else "-",
        )[0]
    }
    if curve.tube > 0:
        for side in (-1, 1):
            axes.plot(axis.grid, fit + side * curve.tube, color=colour, linestyle="--", linewidth=1, zorder=3)
        entries["tube"] = canvas.line_entry("--")
    if curve.band is not None and np.isfinite(curve.band).any():
        lower, upper = curve.band.T + gaps
        band = axes.fill_between(axis.grid, lower, upper, linewidth=0, zorder=2.5, **band_style)
        entries |= {_BAND: band} if is_new else {}
    elif curve.band is not None:
        axes.text(0.5, 0.8, "no interval", color=canvas.GREY, ha="center", transform=axes.transAxes)
    for knot in curve.knots:
        axes.axvline(knot, color=colour, linestyle=":", linewidth=1)
        entries["knot"] = canvas.line_entry(":")
    if curve.has_rug:
        _plot_rug(axes, axis)
    outcomes = frame.outcomes
    if is_unbounded.any():
        entries |= _mark_unbounded(axes, axis.grid[is_unbounded], curve.fit[is_unbounded] > np.nanmean(fit))
        if outcomes is not None and axis.points is not None and frame.points_label:  # they lie with the estimate
            outcomes = np.where(np.isin(axis.points, axis.grid[is_unbounded].round()), np.nan, outcomes)
    if outcomes is not None:
        shade = canvas.GREEN if curve.is_reference else canvas.BLUE if is_new and not has_levels else canvas.GREY
        style: dict[str, Any] = {"c": shade, "alpha": 1 if frame.marks or curve.is_reference else 0.45}
        entries |= draw_points(axes, frame, canvas.point_positions(axis), outcomes, **style)
        if frame.points_label:
            entries[frame.points_label] = Line2D([], [], linestyle="", marker="o", markersize=4, color=shade)
    if is_overlay:
        layout.widen_to_data(axes, fit)
    elif not axis.levels:
        _limit_band(axes, fit, curve.band, outcomes)
    return entries


def _plot_levels(axes: Axes, picture: SurfacePlot) -> list[tuple[str, Any]]:
    """Draw a line for each level of a factor, and return the entries for the legend."""
    frame, by = picture.frame, picture.by
    assert by is not None
    factor, axis = frame.axes[by], frame.axes[1 - by]
    levels = factor.levels or ()
    is_overlay = layout.prepare(axes, frame, (axis,))
    fits = _at_levels(picture.fit, factor, by)
    bands = None if picture.band is None else _at_levels(picture.band, factor, by)
    colours = canvas.palette(len(levels))
    dashes = canvas.DASHES[len(layout.labelled_lines(axes)) // len(levels) % len(canvas.DASHES)]
    # Along another factor the levels stand side by side, so that their intervals do not hide each other.
    shifts = 0.5 * ((np.arange(len(levels)) + 0.5) / len(levels) - 0.5)
    entries: list[tuple[str, Any]] = []
    for index, (level, colour) in enumerate(zip(levels, colours, strict=False)):
        label = layout.distinct_label(axes, f"{level}, {frame.label}" if is_overlay and frame.label else level)
        x, fit, band = axis.grid, fits[index], None if bands is None else bands[index]
        if bands is not None and np.isfinite(bands).any() and not np.isfinite(bands[index]).any():
            label, fit = f"{canvas.shorten(label, 10)} (no estimate)", np.full(len(fit), np.nan)
        if axis.levels:
            x, fit = np.arange(len(axis.levels)) + shifts[index], _at_levels(fit, axis, 0)
            if band is not None:  # An empty cell has no estimate.
                band = _at_levels(band, axis, 0)
                fit = np.where(_is_unbounded(axis, band), np.nan, fit)
                axes.vlines(x, *band.T, color=colour, linewidth=1.5, zorder=3)
        elif band is not None:
            axes.fill_between(x, *band.T, color=colour, alpha=min(0.22, 0.7 / len(levels)), linewidth=0, zorder=2.5)
        style: dict[str, Any] = {"marker": "o", "linewidth": 1} if axis.levels else {"linewidth": 1.8}
        entries.append((label, axes.plot(x, fit, color=colour, linestyle=dashes, zorder=3, label=label, **style)[0]))
    if bands is not None and np.isfinite(bands).any() and not axis.levels:
        entries.append((_BAND, Patch(color=canvas.GREY, alpha=0.3, linewidth=0)))
    if frame.outcomes is None:
        _plot_rug(axes, axis)
    else:
        assert factor.points is not None
        assert axis.points is not None
        codes = factor.points.astype(int)  # -1 is a level that the fit did not see, and is grey
        x = axis.points
        if axis.levels:
            x = x + shifts[codes] + canvas.jittered(np.zeros(len(x)), seed=0) / (1.5 * len(levels))
        shades = np.vstack([colours, to_rgba(canvas.GREY)])
        entries += draw_points(axes, frame, x, frame.outcomes, codes, c=shades, alpha=0.4).items()
        if frame.points_label:
            entries.append((frame.points_label, Line2D([], [], linestyle="", marker="o", ms=4, color=canvas.GREY)))
    if is_overlay:
        layout.widen_to_data(axes, fits)
    elif not axis.levels:
        _limit_band(axes, _within_rows(fits, axis, factor), bands, frame.outcomes)
    return entries


def _within_rows(fits: np.ndarray, axis: PredictorAxis, factor: PredictorAxis) -> np.ndarray:
    """Blank each level's line beyond that level's rows, where it may go anywhere and should not set the scale."""
    if axis.points is None or factor.points is None:
        return fits
    within = np.full_like(fits, np.nan)
    for level, fit in enumerate(fits):
        if len(x := axis.points[(factor.points == level) & np.isfinite(axis.points)]):
            within[level] = np.where((x.min() <= axis.grid) & (axis.grid <= x.max()), fit, np.nan)
    return within


def _at_levels(values: np.ndarray, factor: PredictorAxis, dimension: int) -> np.ndarray:
    """Take the point of the grid that is nearest to each level, and put that dimension first."""
    nearest = np.abs(factor.grid - np.arange(len(factor.levels or ()))[:, None]).argmin(axis=1)
    return np.moveaxis(values, dimension, 0)[nearest]


def _is_unbounded(axis: PredictorAxis, band: np.ndarray | None) -> np.ndarray:
    """Return where a factor's level has no finite estimate, as when it is separated, though other levels have one."""
    if band is None or not axis.levels:
        return np.zeros(len(axis.grid), bool)
    is_bounded = np.isfinite(band).all(axis=1)
    return ~is_bounded & is_bounded.any()


def _mark_unbounded(axes: Axes, grid: np.ndarray, is_high: np.ndarray) -> dict[str, Any]:
    """Point past the top or the bottom of the panel. The fitted value is only where the iterations stopped."""
    entries = {}
    for is_side, height, marker, side in ((is_high, 0.96, "^", "high"), (~is_high, 0.1, "v", "low")):
        if len(levels := np.unique(grid[is_side].round())):
            heights, transform = np.full(len(levels), height), axes.get_xaxis_transform()
            (entries[f"no estimate ({side})"],) = axes.plot(levels, heights, marker, c=canvas.INK, transform=transform)
    return entries


def _limit_band(axes: Axes, fit: np.ndarray, band: np.ndarray | None, outcomes: np.ndarray | None) -> None:
    """Let a band that flares where the rows are few run off the panel, since it would flatten the curve."""
    if band is None or not np.isfinite(fit).any() or not np.isfinite(band).all(axis=-1).any():
        return
    values = np.append(fit, [] if outcomes is None else outcomes)
    values, widths = values[np.isfinite(values)], np.ptp(band[np.isfinite(band).all(axis=-1)], axis=-1)
    reach = _MAX_BAND_REACH * max(np.ptp(values), np.quantile(widths, 0.25))
    bottom, top = axes.get_ylim()
    if reach > 0 and (bottom < values.min() - reach or top > values.max() + reach):
        shown = np.append(band[np.isfinite(band)], values)
        low, high = np.clip([shown.min(), shown.max()], values.min() - reach, values.max() + reach)
        axes.set_ylim(low - 0.04 * (high - low), high + 0.04 * (high - low))


def _plot_rug(axes: Axes, axis: PredictorAxis) -> None:
    if axis.points is None:
        return
    rug = canvas.point_positions(axis)
    if len(rug) > _MAX_RUG_MARKS:
        rug = np.nanquantile(rug, np.linspace(0, 1, _MAX_RUG_MARKS), method="nearest")
    axes.vlines(rug, 0, 0.025, transform=axes.get_xaxis_transform(), color=canvas.INK, linewidth=0.5, alpha=0.4)
