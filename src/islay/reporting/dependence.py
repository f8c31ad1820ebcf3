"""The panels of partial dependence, as plain data."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from islay.reporting.figures import PredictorAxis

MAX_COMPACT_LEVELS = 15
"""The levels that a figure of the report has room for, and so the most that a sentence beside it considers."""


@dataclass(frozen=True)
class DependencePanel:
    """The partial dependence on one predictor.

    `means` has a column for each of the classes or levels that `lines` names. If it has only one, `lines` is empty.
    """

    axis: PredictorAxis
    label: str
    means: np.ndarray
    lines: Sequence[str]
    title: str = "Partial dependence"
    lines_title: str = ""
    limits: np.ndarray | None = None  # (n_grid, n_lines, 2)
    individual: np.ndarray | None = None  # (n_grid, n_rows)
    is_ordered: bool = True  # whether the order of a factor's levels means something


@dataclass(frozen=True)
class DependenceMap:
    """The partial dependence on two predictors. `boundary` is a value whose contour is drawn, such as 0.5."""

    axes: tuple[PredictorAxis, ...]
    title: str
    label: str
    means: np.ndarray
    value_range: tuple[float, float] | None  # that the colours span, if other panels share them
    boundary: float | None = None
