"""What `plot()` draws, as plain data. A model builds one of these records, and `islay.plots` draws it.

An array over a grid has a dimension for each of the plot's one or two predictors, in their order.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

MAX_LEVEL_CURVES = 10
"""A factor of up to so many levels can be drawn as a line for each."""


@dataclass(frozen=True)
class PredictorAxis:
    """A predictor on an axis. A factor's levels stand at 0, 1, 2, ..., and a date at its days since 1970."""

    label: str
    grid: np.ndarray  # where the model is evaluated
    levels: Sequence[str] | None  # of a factor
    points: np.ndarray | None  # the rows' values, if rows are drawn
    is_date: bool = False
    is_log: bool = False
    linear_width: float = 0.0  # if it is positive, a logarithmic axis is linear within so much of 0


@dataclass(frozen=True)
class HighlightedPoints:
    """The rows to ring, such as the support vectors, and their label in the legend."""

    label: str
    is_marked: np.ndarray


@dataclass(frozen=True)
class PlotFrame:
    """What every plot against predictors has. `outcomes` are the rows' responses, or their classes' indices."""

    title: str
    note: str
    response: str
    axes: tuple[PredictorAxis, ...]
    outcomes: np.ndarray | None
    marks: HighlightedPoints | None
    label: str = ""  # names the fit in the legend
    points_label: str = ""  # names the `outcomes` in the legend, where they are not the responses themselves


@dataclass(frozen=True)
class DecisionRegionPlot:
    """The region of each class, which is where it has the highest score.

    `scores` is over the grid, with a last dimension for the classes. `margin` is an SVM's decision function over the
    grid, and is drawn dashed where it is -1 or 1.
    """

    frame: PlotFrame
    scores: np.ndarray
    class_names: Sequence[str]
    display_order: Sequence[int]  # the indices of the classes, in the order of the legend
    margin: np.ndarray | None
    ellipses: np.ndarray | None = None  # (n_classes, n_points, 2)
    probability: tuple[str, np.ndarray] | None = None  # of one of two classes: its label, and its values over the grid


@dataclass(frozen=True)
class ClassDensityPlot:
    """Each class's score along one predictor, and its density times its prior."""

    frame: PlotFrame
    scores: np.ndarray
    class_names: Sequence[str]
    display_order: Sequence[int]  # the indices of the classes, in the order of the legend
    densities: np.ndarray  # (n_grid, n_classes)


@dataclass(frozen=True)
class CurvePlot:
    """The fitted values over the grid of one predictor."""

    frame: PlotFrame
    fit: np.ndarray
    tube: float = 0.0  # the half-width of a support vector regression's epsilon tube
    band: np.ndarray | None = None  # (n_grid, 2): the lower and upper confidence limits
    knots: Sequence[float] | np.ndarray = ()
    has_rug: bool = False
    has_own_scale: bool = False  # whether its units differ from those of the other panels
    is_reference: bool = False  # whether the line is only there to compare the points with


@dataclass(frozen=True)
class PanelPlot:
    """Several curves or surfaces, such as the terms of a GAM. The first panel's title is the figure's."""

    curves: tuple["CurvePlot | SurfacePlot", ...]
    note: str = "In each panel the other predictors are held at their means or commonest levels."


@dataclass(frozen=True)
class DiagnosticsPlot:
    """The data of the four residual plots. Each array has an entry for each row, and `rows` count from 1."""

    title: str
    fit_label: str
    rows: np.ndarray
    fit: np.ndarray
    residual: np.ndarray
    standardised: np.ndarray
    normal_quantile: np.ndarray
    leverage: np.ndarray
    quantile: np.ndarray | None  # the quantile residuals, if they are to be drawn; `normal_quantile` is then theirs
    residual_label: str
    note: str


@dataclass(frozen=True)
class SurfacePlot:
    """The fitted values over the grid of two predictors, which are NaN where nothing is to be drawn.

    If one is a factor of few levels, each level is drawn as a line, with its `band`.
    """

    frame: PlotFrame
    fit: np.ndarray
    band: np.ndarray | None = None  # over the grid, with a last dimension for the lower and upper limits

    @property
    def by(self) -> int | None:
        """The index of the axis whose levels are drawn as lines, or None for a map."""
        levels = [axis.levels for axis in self.frame.axes]
        return next((index for index in (1, 0) if 0 < len(levels[index] or ()) <= MAX_LEVEL_CURVES), None)


Picture = DecisionRegionPlot | ClassDensityPlot | CurvePlot | PanelPlot | SurfacePlot | DiagnosticsPlot


def labelled(picture: Any, label: str | None) -> Any:
    """Give a name to the curves or the boundary of a picture that has them."""
    if label and isinstance(picture, PanelPlot):
        return replace(picture, curves=tuple(labelled(panel, panel.frame.label or label) for panel in picture.curves))
    if label and isinstance(picture, DecisionRegionPlot | ClassDensityPlot | CurvePlot | SurfacePlot):
        return replace(picture, frame=replace(picture.frame, label=label))
    return picture
