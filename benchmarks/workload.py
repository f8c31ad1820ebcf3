"""What a family tells the runner."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer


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
        """Shuffled training and test rows."""
        X, y = self.table()
        if not self.regression:
            y = np.unique(y, return_inverse=True)[1]
        order = np.random.default_rng(0).permutation(len(y))
        train, test = order[: self.train_rows], order[self.train_rows :][: self.test_rows]
        X, X_test = self.rows(X, train, test)
        return {"X": X, "y": y[train], "X_test": X_test, "y_test": y[test]}

    def rows(self, X, train, test):
        """Standardised if dense, so that every contender solves one problem."""
        if not sparse.issparse(X):
            X = X[:, np.ptp(X[train], axis=0) > 0]
            X = (X - X[train].mean(axis=0)) / X[train].std(axis=0, ddof=1)
        return X[train], X[test]

    def width(self, X):
        return X.shape[1]

    def for_peer(self, name, estimator):
        return estimator

    def loss(self, truth, prediction):
        """Mean squared error, or the share misclassified."""
        return float(np.mean((truth - prediction) ** 2 if self.regression else truth != prediction))


class RawWorkload(Workload):
    """A matrix in its own units and type."""

    def rows(self, X, train, test):
        return X[train], X[test]


class FrameWorkload(Workload):
    """A data frame with its factors and missing values left as they are."""

    def rows(self, X, train, test):
        return X.iloc[train], X.iloc[test]


class DummiesWorkload(FrameWorkload):
    """A data frame for methods whose peers mostly take only numbers. Their times include encoding it, as islay's do."""

    def width(self, X):
        return _dummies(X[:1]).shape[1]

    def for_peer(self, name, estimator):
        return estimator if name == "glum" else make_pipeline(FunctionTransformer(_dummies), estimator)


class ScaledDummiesWorkload(DummiesWorkload):
    def for_peer(self, name, estimator):
        return _OnScaledDummies(estimator)


def _dummies(X):
    return pd.get_dummies(X, drop_first=True).to_numpy(float)


class _OnScaledDummies:
    def __init__(self, estimator):
        self.estimator = estimator

    def fit(self, X, y):
        X = _dummies(X)
        self.center, self.spread = X.mean(axis=0), np.maximum(X.std(axis=0, ddof=1), 1e-9)
        self.estimator.fit((X - self.center) / self.spread, y)
        return self

    def predict(self, X):
        return self.estimator.predict((_dummies(X) - self.center) / self.spread)


@dataclass(frozen=True)
class Family:
    """Workloads, and for each contender a function from (workload, columns) to an unfitted estimator."""

    workloads: list[Workload]
    contenders: dict[str, Callable]
    not_compared: tuple[str, ...] = ()  # shown, but they solve another problem
    is_lazy: bool = False  # the work may fall in either call, so "fit" is timed with the prediction
