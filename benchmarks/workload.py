"""What a family tells the runner."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from scipy import sparse


@dataclass(frozen=True)
class Workload:
    """A table, how many of its rows to fit, and the settings that every contender gets."""

    name: str
    table: Callable
    train_rows: int
    settings: dict = field(default_factory=dict)
    regression: bool = False
    left_out: tuple[str, ...] = ()  # contenders that would be far too slow, or lack the method
    test_rows: int = 20_000

    def split(self):
        """Shuffled training and test rows, standardised if dense, so that every contender solves one problem."""
        X, y = self.table()
        if not self.regression:
            y = np.unique(y, return_inverse=True)[1]
        order = np.random.default_rng(0).permutation(len(y))
        train, test = order[: self.train_rows], order[self.train_rows :][: self.test_rows]
        if not sparse.issparse(X):
            X = X[:, np.ptp(X[train], axis=0) > 0]
            X = (X - X[train].mean(axis=0)) / X[train].std(axis=0, ddof=1)
        return {"X": X[train], "y": y[train], "X_test": X[test], "y_test": y[test]}

    def loss(self, truth, prediction):
        """Mean squared error, or the share misclassified."""
        return float(np.mean((truth - prediction) ** 2 if self.regression else truth != prediction))


@dataclass(frozen=True)
class Family:
    """Workloads, and for each contender a function from (workload, columns) to an unfitted estimator."""

    workloads: list[Workload]
    contenders: dict[str, Callable]
    not_compared: tuple[str, ...] = ()  # shown, but they solve another problem
    is_lazy: bool = False  # the work may fall in either call, so "fit" is timed with the prediction
