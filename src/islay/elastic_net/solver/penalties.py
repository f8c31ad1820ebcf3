"""Each fit's penalty at every alpha, on the solvers' coordinates."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from islay.elastic_net.solver.penalty_loops import Penalty

_TINY = 1e-300  # in place of 0, so that an infinite weight stays infinite


@dataclass(frozen=True)
class PenaltyWeights:
    """At alpha, a group's l1 is ``alpha * l1_ratio * lasso`` and its l2 is ``alpha * (1 - l1_ratio) * ridge``.

    The arrays are of (n_fits, n_groups). An infinite `lasso` keeps a group out of a fit, as when it is constant there.
    """

    lasso: np.ndarray
    ridge: np.ndarray
    starts: np.ndarray  # each group's first coordinate, and then the number of coordinates
    l1_ratio: float

    def threshold(self, alpha: float) -> float:
        return max(alpha * self.l1_ratio, _TINY)

    def at(self, alpha: float, n_fits: int, groups: np.ndarray | None = None) -> Penalty:
        """Return the penalty of the first fits, on all the groups or on those with the given indices."""
        lasso, ridge, starts = self.lasso[:n_fits], self.ridge[:n_fits], self.starts
        if groups is not None:
            lasso, ridge = lasso.take(groups, axis=1), ridge.take(groups, axis=1)
            starts = np.append(0, np.cumsum(self.sizes[groups])) if self.is_grouped else starts[: len(groups) + 1]
        l1 = lasso * self.threshold(alpha) if alpha * self.l1_ratio else np.where(lasso < np.inf, 0.0, np.inf)
        return Penalty(l1, ridge * (alpha * (1 - self.l1_ratio)), starts)

    def only(self, is_free: np.ndarray) -> "PenaltyWeights":
        """Return weights that hold all but some groups of the first fits at 0. Alpha is then a plain ridge on those."""
        lasso = np.where(is_free & (self.lasso[: len(is_free)] < np.inf), 0.0, np.inf)
        return PenaltyWeights(lasso, 1.0 * (self.ridge[: len(is_free)] > 0), self.starts, 0.0)

    @cached_property
    def sizes(self) -> np.ndarray:
        return np.diff(self.starts)

    @cached_property
    def is_grouped(self) -> bool:
        return bool(self.starts[-1] >= len(self.starts))

    def norms(self, values: np.ndarray) -> np.ndarray:
        """Return the groups' norms in each row of `values`."""
        if not self.is_grouped:
            return np.abs(values)
        return np.sqrt(np.add.reduceat(np.square(values, dtype=float), self.starts[:-1], axis=1))
