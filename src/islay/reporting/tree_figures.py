"""What the tree methods draw, as plain data."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from islay.reporting.dependence import DependenceMap, DependencePanel


@dataclass(frozen=True)
class DiagramNode:
    """A node of a tree, with the condition that leads to it from its parent."""

    depth: int
    condition: str
    label: str
    shade: float  # what sets its colour: its mean response, or the index of its class, or NaN if that is not known
    is_open: bool  # whether its children are drawn
    is_cut_short: bool  # whether the tree has children for it, drawn or not


@dataclass(frozen=True)
class TreeDiagram:
    """A tree's nodes in depth-first order. `display_order` is that of the classes, or None in regression."""

    title: str
    note: str
    branches: Sequence[DiagramNode]
    display_order: Sequence[int] | None


@dataclass(frozen=True)
class ErrorTracePanel:
    """An error against a model's size, such as its number of trees, with the size that was chosen."""

    title: str
    x_label: str
    y_label: str
    sizes: np.ndarray
    errors: np.ndarray
    chosen: int | None = None


@dataclass(frozen=True)
class ImportancePanel:
    """A bar for each predictor's importance, largest first."""

    title: str
    label: str
    names: Sequence[str]
    lengths: np.ndarray
    standard_errors: np.ndarray | None = None


@dataclass(frozen=True)
class EnsemblePlot:
    """The panels of a forest's or a boosted model's figure, or of any model's importance or dependence."""

    title: str
    note: str
    panels: Sequence[ErrorTracePanel | ImportancePanel | DependencePanel | DependenceMap]


TreePicture = TreeDiagram | EnsemblePlot
