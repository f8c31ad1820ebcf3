"""The figures of Shapley values, as plain data that `islay.plots` draws."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class WaterfallPlot:
    """One row's `steps` from the baseline to its prediction. A label is a predictor's name and the row's value."""

    title: str
    scale: str
    note: str
    baseline: float
    labels: Sequence[tuple[str, str]]
    steps: np.ndarray
    std_errors: np.ndarray


@dataclass(frozen=True)
class SwarmLine:
    """One predictor's Shapley values.

    A number has `ranks` from 0 to 1, which are NaN where it is missing. A factor has the `levels` whose mean values are
    lowest and highest, with those means.
    """

    label: str
    values: np.ndarray
    ranks: np.ndarray | None = None
    levels: Sequence[tuple[str, float]] = ()


@dataclass(frozen=True)
class SwarmPlot:
    """The Shapley values of many rows, with a line of dots for each predictor."""

    title: str
    scale: str
    note: str
    lines: Sequence[SwarmLine]
