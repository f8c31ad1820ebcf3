"""What the bootstrap draws, as plain data."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class ReplicatePanel:
    """One term's finite replicates, with its estimate and the limits of its intervals."""

    term: str
    values: np.ndarray
    estimate: float
    percentile: tuple[float, float]
    bca: tuple[float, float]


@dataclass(frozen=True)
class ReplicatePlot:
    """A histogram for each of some terms. `level` is that of the intervals."""

    title: str
    level: float
    panels: Sequence[ReplicatePanel]
