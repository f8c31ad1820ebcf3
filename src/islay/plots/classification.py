"""Decision regions, and class densities."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from islay.plots import canvas, layout
from islay.reporting.figures import ClassDensityPlot, DecisionRegionPlot

_CONTOUR_TOLERANCE = 1e-6
_JUST_BELOW_ZERO = -1e-300  # so that points where classes tie are shaded too


def draw_regions(picture: DecisionRegionPlot, ax: Any) -> Figure:
    frame = picture.frame
    n_classes = len(picture.class_names)
    drawn, axes = layout.framed_panel(ax, frame)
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
    if _shade_regions(axes, frame.axes[0].grid, y_grid, scores, colours):
        entries.append(("boundary", canvas.line_entry("-")))
    if margin is not None and (levels := [level for level in (-1, 1) if _crosses(margin, level)]):
        axes.contour(frame.axes[0].grid, y_grid, margin.T, levels, colors=canvas.INK, linestyles="--", linewidths=1)
        entries.append(("margin", canvas.line_entry("--")))
    if picture.ellipses is not None:
        for outline, colour in zip(picture.ellipses, colours, strict=True):
            axes.plot(*outline.T, color=colour, linestyle="--", linewidth=1.2)
        entries.append(("95% ellipse", canvas.line_entry("--")))
    if frame.outcomes is not None:
        y = (
            canvas.point_positions(frame.axes[1])
            if len(frame.axes) == 2
            else canvas.jittered(rank[frame.outcomes], seed=0)
        )
        entries += canvas.draw_points(
            axes, frame, canvas.point_positions(frame.axes[0]), y, c=colours[frame.outcomes]
        ).items()
    drawn.add_legend(entries)
    return drawn.figure


def draw_densities(picture: ClassDensityPlot, ax: Any) -> Figure:
    frame = picture.frame
    grid = frame.axes[0].grid
    drawn, axes = layout.framed_panel(ax, frame)
    colours = canvas.palette(len(picture.class_names))[np.argsort(picture.display_order)]
    canvas.label_axis(axes.yaxis, "density times prior", None)
    top = 1.08 * picture.densities.max()
    entries = _class_entries(picture, colours)
    if _shade_regions(axes, grid, np.array([-0.06 * top, top]), np.repeat(picture.scores[:, None], 2, axis=1), colours):
        entries.append(("boundary", canvas.line_entry("-")))
    for density, colour in zip(picture.densities.T, colours, strict=True):
        axes.plot(grid, density, color=colour, linewidth=1.8)
    if frame.outcomes is not None:
        rug = -0.03 * top * (1 + 3 * canvas.jittered(np.zeros(len(frame.outcomes)), seed=0))
        canvas.draw_points(
            axes, frame, canvas.point_positions(frame.axes[0]), rug, c=colours[frame.outcomes], alpha=0.6
        )
    axes.set_ylim(-0.06 * top, top)
    drawn.add_legend(entries)
    return drawn.figure


def _class_entries(picture: DecisionRegionPlot | ClassDensityPlot, colours: np.ndarray) -> list[tuple[str, Line2D]]:
    return [
        (picture.class_names[k], Line2D([], [], linestyle="", marker="o", color=colours[k]))
        for k in picture.display_order[: canvas.MAX_LEGEND_ENTRIES]
    ]


def _crosses(values: np.ndarray, level: float) -> bool:
    return values.min() < level - _CONTOUR_TOLERANCE and values.max() > level + _CONTOUR_TOLERANCE


def _shade_regions(axes: Axes, x: np.ndarray, y: np.ndarray, scores: np.ndarray, colours: np.ndarray) -> bool:
    """Shade and outline each class's region, and return whether there is more than one.

    A class's region is where its score leads the best of the others, so its outline is the zero contour of that lead.
    """
    winners = np.unique(scores.argmax(axis=-1))
    runner_up, best = np.moveaxis(np.sort(scores, axis=-1)[..., -2:], -1, 0)
    for k in winners:
        lead = (scores[..., k] - np.where(scores[..., k] == best, runner_up, best)).T
        axes.contourf(x, y, lead, [_JUST_BELOW_ZERO, np.inf], colors=[colours[k]], alpha=0.14)
        if len(winners) > 1:
            axes.contour(x, y, lead, [0], colors=canvas.INK, linewidths=1.2)
    return len(winners) > 1
