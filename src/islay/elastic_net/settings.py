"""The options of a fit, as the mathematics takes them."""

from dataclasses import dataclass

import numpy as np

from islay.elastic_net.solver.losses import Loss

GAMMAS = (0.0, 0.25, 0.5, 0.75, 1.0)


@dataclass(frozen=True)
class Objective:
    """What is minimised, apart from alpha."""

    loss: Loss
    l1_ratio: float
    factors: np.ndarray  # each column's penalty factor, with a mean of 1
    terms: np.ndarray | None  # under the grouped penalty, each term's first column and then the number of columns
    standardizes: bool
    has_intercept: bool
    n_offsets: int  # the design's last columns


@dataclass(frozen=True)
class PathSettings:
    """Which penalties are tried, and how one is chosen."""

    alpha: float | str
    alphas: int | np.ndarray  # how many, or the values in decreasing order
    min_ratio: float
    gammas: tuple[float, ...]  # in increasing order; a gamma of 1 is the penalised fit itself
    tolerance: float
    patience: int | None

    @property
    def needs_folds(self) -> bool:
        return isinstance(self.alpha, str) or len(self.gammas) > 1

    @property
    def is_relaxed(self) -> bool:
        return self.gammas != (1.0,)
