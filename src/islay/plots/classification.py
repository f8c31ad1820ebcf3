"""Decision regions, and class densities."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_hex
from matplotlib.contour import ContourSet
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patheffects import withStroke

from islay.plots import canvas, layout
from islay.plots.points import draw_points
from islay.reporting.figures import ClassDensityPlot, DecisionRegionPlot, PlotFrame

_CONTOUR_TOLERANCE = 1e-6
_PROBABILITIES = (0.01, 0.1, 0.25, 0.75, 0.9, 0.99)
_BOUNDARY_COLOURS = ("#7B3294", "#8C510A", "#C51B7D", "#01665E")  # none of them is a class's
_JUST_BELOW_ZERO = -1e-300  # so that points where classes tie are shaded too
_ABOVE_POINTS = 2.2
_HALO = [withStroke(linewidth=2.6, foreground="white")]


def draw_regions(picture: DecisionRegionPlot, ax: Any) -> Figure:
    frame = picture.frame
    n_classes = len(picture.class_names)
    drawn, axes = layout.one_panel(ax, frame.title, frame.note)
    has_regions = _n_models(axes) > 0
    layout.prepare(axes, frame, frame.axes)
    rank = np.argsort(picture.display_order)
    colours = canvas.palette(n_classes)[rank]
    scores, margin = picture.scores, picture.margin
    if len(frame.axes) == 2:
        y_grid = frame.axes[1].grid
    else:  # one predictor: the classes are on the vertical axis, and the regions are bands
        y_grid = np.array([-0.5, n_classes - 0.5])
        scores = np.repeat(scores[:, None], 2, axis=1)
        margin = None if margin is None else np.repeat(margin[:, None], 2, axis=1)
        canvas.label_axis(axes.yaxis, frame.response, [picture.class_names[k] for k in picture.display_order])
        axes.set_ylim(*y_grid)

    entries = _class_entries(picture, colours)
    entries += _draw_boundary(axes, frame, frame.axes[0].grid, y_grid, scores, None if has_regions else colours)
    if picture.probability is not None and len(frame.axes) == 2 and not has_regions:
        entries += _draw_probabilities(axes, frame, *picture.probability)
    if margin is not None and (levels := [level for level in (-1, 1) if _crosses(margin, level)]):
        axes.contour(
            frame.axes[0].grid,
            y_grid,
            margin.T,
            levels,
            colors=canvas.INK,
            linewidths=1,
            linestyles="--",
            zorder=_ABOVE_POINTS,
        )
        entries.append(("margin", canvas.line_entry("--")))
    if picture.ellipses is not None and not has_regions:
        for outline, colour in zip(picture.ellipses, colours, strict=True):
            # The white line beneath shows the ellipse among points of its own colour.
            axes.plot(*outline.T, color=colour, linestyle="--", linewidth=1.2, zorder=_ABOVE_POINTS, path_effects=_HALO)
        entries.append(("95% ellipse", canvas.line_entry("--")))
    if frame.outcomes is not None:
        y = (
            canvas.point_positions(frame.axes[1])
            if len(frame.axes) == 2
            else canvas.jittered(rank[frame.outcomes], seed=0)
        )
        entries += draw_points(axes, frame, canvas.point_positions(frame.axes[0]), y, frame.outcomes, c=colours).items()
    drawn.add_legend(entries)
    return drawn.figure


def draw_densities(picture: ClassDensityPlot, ax: Any) -> Figure:
    frame = picture.frame
    grid = frame.axes[0].grid
    drawn, axes = layout.one_panel(ax, frame.title, frame.note)
    n_earlier = _n_models(axes)
    is_overlay = layout.prepare(axes, frame, frame.axes)
    colours = canvas.palette(len(picture.class_names))[np.argsort(picture.display_order)]
    canvas.label_axis(axes.yaxis, "density times prior", None)
    top = max(1.08 * picture.densities.max(), axes.get_ylim()[1] if is_overlay else 0)
    entries = _class_entries(picture, colours)
    scores = np.repeat(picture.scores[:, None], 2, axis=1)
    heights = np.array([-10 * top, 10 * top])  # past the panel, which a later model may make taller
    entries += _draw_boundary(axes, frame, grid, heights, scores, None if n_earlier else colours)
    for density, colour in zip(picture.densities.T, colours, strict=True):
        axes.plot(grid, density, color=colour, linewidth=1.8, linestyle=canvas.DASHES[n_earlier % len(canvas.DASHES)])
    if frame.outcomes is not None:
        rug = -0.03 * top * (1 + 3 * canvas.jittered(np.zeros(len(frame.outcomes)), seed=0))
        draw_points(axes, frame, canvas.point_positions(frame.axes[0]), rug, frame.outcomes, c=colours, alpha=0.6)
    axes.set_ylim(-0.06 * top, top)
    drawn.add_legend(entries)
    return drawn.figure


def _class_entries(picture: DecisionRegionPlot | ClassDensityPlot, colours: np.ndarray) -> list[tuple[str, Line2D]]:
    return [
        (picture.class_names[k], Line2D([], [], linestyle="", marker="o", color=colours[k]))
        for k in picture.display_order[: canvas.MAX_LEGEND_ENTRIES]
    ]


def _n_models(axes: Axes) -> int:
    """Count the classifiers in some axes. The first has shaded regions, and each later one a colour of its own."""
    contours = [artist for artist in axes.collections if isinstance(artist, ContourSet)]
    colours = {to_hex(np.asarray(contour.get_edgecolor())[0]).upper() for contour in contours if not contour.filled}
    return bool(contours) + len(colours & set(_BOUNDARY_COLOURS))


def _crosses(values: np.ndarray, level: float) -> bool:
    return values.min() < level - _CONTOUR_TOLERANCE and values.max() > level + _CONTOUR_TOLERANCE


def _draw_probabilities(axes: Axes, frame: PlotFrame, label: str, values: np.ndarray) -> list[tuple[str, Line2D]]:
    """Draw labelled contours of a class's probability, since the boundary alone hides how sure the model is."""
    levels = [level for level in _PROBABILITIES if _crosses(values, level)]
    if not levels:
        return []
    grids = (axis.grid for axis in frame.axes)
    contours = axes.contour(
        *grids, values.T, levels, colors=canvas.INK, linestyles=":", linewidths=0.9, zorder=_ABOVE_POINTS
    )
    for text in axes.clabel(contours, fmt="%g", fontsize="small", inline=False):
        text.set_bbox({"facecolor": "white", "alpha": 0.8, "linewidth": 0, "pad": 1})
    return [(label, canvas.line_entry(":"))]


def _draw_boundary(
    axes: Axes, frame: PlotFrame, x: np.ndarray, y: np.ndarray, scores: np.ndarray, colours: np.ndarray | None
) -> list[tuple[str, Line2D]]:
    """Outline each class's region, and return the entry for the legend if there is more than one.

    A class's region is where its score leads the best of the others, so its outline is the zero contour of that lead.
    The regions are shaded if `colours` are given. Over another model's regions they are not.
    """
    winners = np.unique(scores.argmax(axis=-1))
    runner_up, best = np.moveaxis(np.sort(scores, axis=-1)[..., -2:], -1, 0)
    colour: Any = canvas.INK
    if colours is None:
        colour = _BOUNDARY_COLOURS[(_n_models(axes) - 1) % len(_BOUNDARY_COLOURS)]
    width = 1.2 if colours is not None else 1.8
    for k in winners:
        lead = (scores[..., k] - np.where(scores[..., k] == best, runner_up, best)).T
        if colours is not None:
            axes.contourf(x, y, lead, [_JUST_BELOW_ZERO, np.inf], colors=[colours[k]], alpha=0.14)
        if len(winners) > 1:
            axes.contour(x, y, lead, [0], colors=[colour], linewidths=width, zorder=_ABOVE_POINTS)
    if len(winners) == 1:
        return []
    label = layout.distinct_label(axes, frame.label or "boundary")
    return [(label, Line2D([], [], color=colour, linewidth=width))]
