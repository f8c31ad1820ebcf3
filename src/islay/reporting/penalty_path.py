"""The plot of a penalised fit along its path of penalties, as plain data."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class CoefficientLines:
    """One equation's standardised coefficients, with the largest at the chosen penalty first."""

    class_name: str | None
    labels: Sequence[str]
    values: np.ndarray  # (n_alphas, n_labels)
    n_columns: int  # that are ever other than 0, of which only some may be drawn


@dataclass(frozen=True)
class PathErrors:
    """The cross-validated error at each penalty. `bound` is one standard error above the lowest."""

    measure: str
    errors: np.ndarray
    standard_errors: np.ndarray
    bound: float


@dataclass(frozen=True)
class PenaltyPathPlot:
    """`alphas` decrease, `chosen` is an index among them, and `n_nonzero` counts the columns in the model at each."""

    title: str
    alphas: np.ndarray
    n_nonzero: np.ndarray
    chosen: int
    equations: Sequence[CoefficientLines]
    errors: PathErrors | None
