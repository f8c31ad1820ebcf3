"""A forest plot of coefficients, as plain data."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar


@dataclass(frozen=True)
class ForestRow:
    """A coefficient with its interval. `status` is that of the coefficient table, or one of the two below."""

    HEADING: ClassVar[str] = "heading"
    REFERENCE: ClassVar[str] = "reference"

    label: str
    estimate: float = math.nan
    lower: float = math.nan
    upper: float = math.nan
    status: str = ""
    is_level: bool = False


@dataclass(frozen=True)
class ForestPlot:
    """`panels` has the same terms for each equation, by the panel's title. `measure` says what the estimates are."""

    panels: Mapping[str, Sequence[ForestRow]]
    measure: str
    interval: str
    are_ratios: bool
