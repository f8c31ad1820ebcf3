"""Each predictor's distribution in each class, as plain data that `islay.plots` draws."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from islay.reporting.figures import PredictorAxis


@dataclass(frozen=True)
class DistributionPanel:
    """A number's densities over its grid, or the probabilities of a factor's levels."""

    axis: PredictorAxis
    heights: np.ndarray  # (n_classes, n_grid)


@dataclass(frozen=True)
class ClassDistributions:
    """A panel for each predictor. `outcomes` are the indices of the rows' classes, if rows are drawn."""

    title: str
    note: str
    class_names: Sequence[str]
    display_order: Sequence[int]  # the indices of the classes, in the order of the legend
    panels: tuple[DistributionPanel, ...]
    outcomes: np.ndarray | None
