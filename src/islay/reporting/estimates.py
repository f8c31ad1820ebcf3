"""A figure of estimates with their intervals, as plain data that `islay.plots` draws."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class EstimatePlot:
    """Each estimate has a label in `rows` and in `series`, and a row of `values`: itself and its two limits.

    `null` is the value of no effect, if there is one. Where it is 1 the estimates are ratios.
    """

    title: str
    scale: str
    note: str
    series_title: str
    rows: Sequence[str]
    series: Sequence[str]
    values: np.ndarray
    null: float | None
