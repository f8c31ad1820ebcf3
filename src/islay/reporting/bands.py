"""A figure of curves with their bands, as plain data that `islay.plots` draws."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from islay.reporting.figures import PredictorAxis


@dataclass(frozen=True)
class BandPanel:
    """Each point of the axis's grid has the label of its curve in `series`, and its estimate and limits in `values`."""

    title: str
    axis: PredictorAxis
    series: np.ndarray
    values: np.ndarray


@dataclass(frozen=True)
class BandPlot:
    """`quantity` labels the vertical axes."""

    title: str
    quantity: str
    note: str
    panels: Sequence[BandPanel]
