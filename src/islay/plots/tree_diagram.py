"""A tree, drawn from its root on the left, so that every condition and leaf has a line of its own."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure

from islay.plots import canvas, layout
from islay.reporting.tree_figures import TreeDiagram

# In inches.
_LINE_HEIGHT = 0.42
_CHARACTER_WIDTH = 0.072

_MAX_CONDITION_LENGTH = 44
_GREY = "#888888"


def draw_diagram(picture: TreeDiagram, ax: Any) -> Figure:
    nodes = picture.branches
    conditions = [canvas.shorten(node.condition, _MAX_CONDITION_LENGTH) for node in nodes]
    labels = [canvas.shorten(node.label, 60) for node in nodes]
    parents, x, y = _lay_out(picture, [0.25 + _CHARACTER_WIDTH * len(condition) for condition in conditions])
    width = max(max(end + 0.3 + _CHARACTER_WIDTH * len(label) for end, label in zip(x, labels, strict=True)), 5.5)
    height = y.max() + 1.3 * _LINE_HEIGHT
    size = width + 0.2, height + 0.6 + 0.3 * bool(picture.note)
    drawn, axes = layout.one_panel(ax, picture.title, picture.note, size)
    axes.set(xlim=(0, width), ylim=(height - 0.7 * _LINE_HEIGHT, -0.7 * _LINE_HEIGHT))
    axes.set_axis_off()
    for index, (node, colour) in enumerate(zip(nodes, _colours(picture), strict=True)):
        start, fork = (x[parents[index]], y[parents[index]]) if index else (0, y[0])
        axes.plot([start, start, x[index]], [fork, y[index], y[index]], color=_GREY, linewidth=1)
        axes.text(start + 0.07, y[index] - 0.03, conditions[index], fontsize=8.5, va="bottom", color=canvas.INK)
        if not node.is_open:
            box = {"boxstyle": "round", "facecolor": (*colour[:3], 0.35), "edgecolor": colour, "linewidth": 1}
            box["linestyle"] = "--" if node.is_cut_short else "-"
            axes.text(x[index] + 0.04, y[index], labels[index], fontsize=8.5, va="center", bbox=box)
    return drawn.figure


def _lay_out(picture: TreeDiagram, lengths: list[float]) -> tuple[list[int], np.ndarray, np.ndarray]:
    """Return each node's parent and coordinates, given the `lengths` of the edges that lead to the nodes.

    Leaves are evenly spaced down the page, and any other node is midway between its two children.
    """
    nodes = picture.branches
    parents = []
    path: list[int] = []  # from the root to the current node
    x, y = np.array(lengths), np.zeros(len(nodes))
    for index, node in enumerate(nodes):
        parents.append(path[node.depth - 1] if index else -1)
        path[node.depth :] = [index]
        x[index] += x[parents[index]] if index else 0
    leaves = [index for index, node in enumerate(nodes) if not node.is_open]
    y[leaves] = _LINE_HEIGHT * np.arange(len(leaves))
    for index in range(len(nodes) - 1, 0, -1):
        y[parents[index]] += y[index] / 2
    return parents, x, y


def _colours(picture: TreeDiagram) -> np.ndarray:
    shades = np.array([node.shade for node in picture.branches])
    is_known = ~np.isnan(shades)
    colours = np.tile(to_rgb(_GREY), (len(shades), 1))
    if is_known.any():
        colours[is_known] = _shade_colours(shades[is_known], picture.display_order)[:, :3]
    return colours


def _shade_colours(shades: np.ndarray, display_order: Sequence[int] | None) -> np.ndarray:
    if display_order is not None:
        return canvas.palette(len(display_order))[np.argsort(display_order)][shades.astype(int)]
    shades = shades / (np.abs(shades).max() or 1)
    return colormaps["viridis"]((shades - shades.min()) / (np.ptp(shades) or 1))
