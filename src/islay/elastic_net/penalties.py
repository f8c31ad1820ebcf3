"""Each fit's penalty at every alpha, on the solvers' coordinates."""

from dataclasses import dataclass

import numpy as np

from islay.elastic_net.settings import Objective
from islay.elastic_net.solver.penalty_loops import Penalty

_MIN_L1_RATIO = 1e-3  # no finite ridge penalty gives 0, so glmnet starts where this share of lasso would


@dataclass(frozen=True)
class PenaltyWeights:
    """At alpha, a group's l1 is ``alpha * l1_ratio * lasso`` and its l2 is ``alpha * (1 - l1_ratio) * ridge``.

    The arrays are of (n_fits, n_groups). A group that `is_excluded` from a fit is constant in its rows.
    """

    lasso: np.ndarray
    ridge: np.ndarray
    is_excluded: np.ndarray
    starts: np.ndarray
    l1_ratio: float

    @classmethod
    def of(
        cls, objective: Objective, lasso: np.ndarray, ridge: np.ndarray, is_excluded: np.ndarray, sizes: np.ndarray
    ) -> "PenaltyWeights":
        """Add the intercept and the classes to the weights of groups of `sizes` columns."""
        n_fits, n_classes = len(ridge), objective.loss.n_classes
        parts = [
            np.column_stack([np.full(n_fits, first), np.broadcast_to(part, ridge.shape)])
            for first, part in ((0.0, lasso), (0.0, ridge), (not objective.has_intercept, is_excluded))
        ]
        sizes = np.append(1, sizes) * n_classes
        if objective.terms is None:
            parts, sizes = [np.repeat(part, n_classes, axis=1) for part in parts], np.ones(sizes.sum(), np.int64)
        lasso, ridge, is_excluded = map(np.ascontiguousarray, parts)
        return cls(lasso, ridge, is_excluded, np.append(0, np.cumsum(sizes)), objective.l1_ratio)

    def at(self, alpha: float, n_fits: int | None = None) -> Penalty:
        l1 = self.lasso[:n_fits] * (alpha * self.l1_ratio)
        l1[self.is_excluded[:n_fits]] = np.inf
        return Penalty(l1, self.ridge[:n_fits] * (alpha * (1 - self.l1_ratio)), self.starts)

    def only(self, is_free: np.ndarray) -> Penalty:
        """Return no penalty for some groups of the first fits, with the others held at 0."""
        l1 = np.where(is_free & ~self.is_excluded[: len(is_free)], 0.0, np.inf)
        return Penalty(l1, np.zeros_like(l1), self.starts)

    def norms(self, values: np.ndarray) -> np.ndarray:
        """Return the groups' norms in each row of `values`."""
        if len(self.starts) > values.shape[1]:
            return np.abs(values)
        return np.sqrt(np.add.reduceat(np.square(values), self.starts[:-1], axis=1))


def largest_alpha(slopes: np.ndarray, lasso: np.ndarray, l1_ratio: float) -> float:
    """Return the least alpha that keeps every penalised group at 0, from the norms of their slopes there."""
    ratios = np.divide(slopes, lasso, out=np.zeros(slopes.shape), where=lasso > 0)
    return float(ratios.max(initial=0) / max(l1_ratio, _MIN_L1_RATIO))
