"""The charts of cross-validation and assessment, as plain data that `islay.plots` draws."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class ChartLine:
    """One line of a `LineChart`, with a marker at each point if it `has_marks`."""

    label: str
    x: np.ndarray
    y: np.ndarray
    has_marks: bool = False


@dataclass(frozen=True)
class LineChart:
    """Lines of one proportion against another, such as ROC or calibration curves, with the diagonal."""

    title: str
    x_label: str
    y_label: str
    lines: Sequence[ChartLine]


@dataclass(frozen=True)
class ScatterChart:
    """A scatter plot, with a reference line of the given slope through the origin."""

    title: str
    x_label: str
    y_label: str
    x: np.ndarray
    y: np.ndarray
    slope: float
    label: str = ""  # names the points in the legend


@dataclass(frozen=True)
class ErrorCurve:
    """The cross-validated error at each value of one option.

    `chosen` is the index of the chosen value, and `bound` is one standard error above the lowest error. Without
    `ticks`, the values are the whole numbers from 0.
    """

    title: str
    option: str
    ticks: Sequence[str] | None
    measure: str
    errors: np.ndarray
    standard_errors: np.ndarray
    chosen: int
    bound: float
    label: str = ""  # names the curve in the legend


@dataclass(frozen=True)
class HeatMap:
    """The cross-validated error over a grid of two options, of which the first is on the vertical axis."""

    title: str
    options: tuple[str, str]
    ticks: tuple[Sequence[str], Sequence[str]]
    measure: str
    errors: np.ndarray
    chosen: tuple[int, int]


@dataclass(frozen=True)
class BoxChart:
    """A box plot of each model's errors over the folds. `chosen` is the index of the chosen model."""

    title: str
    measure: str
    names: Sequence[str]
    errors: Sequence[np.ndarray]
    means: np.ndarray
    chosen: int


@dataclass(frozen=True)
class InclusionChart:
    """Whether the subset of each size, from 0, has each of some terms. `chosen` is the chosen size."""

    title: str
    x_label: str
    names: Sequence[str]
    is_included: np.ndarray  # (n_names, n_sizes)
    chosen: int


@dataclass(frozen=True)
class ShareChart:
    """Labelled lines of shares, each with a value for every size from 0. `chosen` is the chosen size."""

    title: str
    x_label: str
    y_label: str
    lines: Sequence[tuple[str, np.ndarray]]
    chosen: int


Chart = LineChart | ScatterChart | ErrorCurve | HeatMap | BoxChart | InclusionChart | ShareChart


@dataclass(frozen=True)
class ChartRow:
    """A figure of charts side by side."""

    title: str
    charts: Sequence[Chart]
