"""The training rows as arrays, in the form that single trees, forests and boosting are all fitted to."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import sparse

from islay.design.rows import QueryRows
from islay.errors import DataError

_MAX_TOTAL_WEIGHT = 1e15  # a float still counts single rows exactly at this total
_MIN_MEAN_COUNT = 1.5
_MAX_RECURRING_FRACTION = 0.75  # of a table of counts' rows: the most that have one response, or new predictors


@dataclass(frozen=True)
class TrainingSample:
    """Predictors, response and weights.

    Attributes
    ----------
    X : array, sparse matrix or stack of columns, of shape (n_samples, n_features)
        A missing value is NaN, and a factor's value is the index of its level.
    n_levels : ndarray of shape (n_features,)
        The number of each factor's levels, and 0 for a column that is split as a number.
    y : ndarray of shape (n_samples,)
        The index of each row's class as a float, or in regression the response divided by `unit`.
    n_classes : int
        The number of classes, which is 0 in regression.
    unit : float
        A power of two near the largest response, or 1 for classes. Dividing by it changes no digit, and keeps sums of
        squares from overflowing.
    weights : ndarray of shape (n_samples,)
        The sample weights, all above 0. The limits on a node's size treat them as counts of repeated rows.
    class_weights : ndarray of shape (n_samples,) or None
        The weight of each row's class, scaled so that the smallest is 1.
    has_frequencies : bool
        Whether `weights` really are counts, rather than precisions or sampling weights.
    offsets : ndarray of shape (n_samples,) or None
        A known part of each row's score, which only boosting takes.
    groups : ndarray of shape (n_samples,) or None
        A number for each row. Rows that share one are not independent, and stay together in any folds.
    """

    X: Any
    n_levels: np.ndarray
    y: np.ndarray
    n_classes: int
    unit: float
    weights: np.ndarray
    class_weights: np.ndarray | None
    has_frequencies: bool
    offsets: np.ndarray | None = None
    groups: np.ndarray | None = None

    @classmethod
    def of(
        cls,
        X: Any,
        y: np.ndarray,
        n_classes: int = 0,
        n_levels: np.ndarray | None = None,
        weights: np.ndarray | None = None,
        class_weights: np.ndarray | None = None,
        has_frequencies: bool = True,
    ) -> Self:
        """Return the sample, with the response and both kinds of weight scaled as the attributes describe."""
        unit = 1.0 if n_classes else float(np.ldexp(1.0, int(np.frexp(np.abs(y).max())[1]) - 1))
        weights = np.ones(len(y)) if weights is None else np.require(weights, float, ["C", "W"])
        if weights.max() <= _MAX_TOTAL_WEIGHT and weights.mean() < 1:
            # These are proportions. Taken as counts, they would leave every node too small to split.
            relative = weights / weights.max()
            weights = relative / relative.mean()
        if class_weights is not None:
            class_weights = class_weights / class_weights.min()
        n_levels = np.zeros(X.shape[1], np.int64) if n_levels is None else np.array(n_levels, np.int64)
        sample = cls(X, n_levels, y / unit, n_classes, unit, weights, class_weights, has_frequencies)
        if weights.max() > _MAX_TOTAL_WEIGHT or sample.full_weights.sum() > _MAX_TOTAL_WEIGHT:
            raise DataError(
                f"Weights count repeated rows, and these add up to more than {_MAX_TOTAL_WEIGHT:g}. Scale them down."
            )
        return sample

    def __len__(self) -> int:
        return len(self.y)

    @property
    def n_outputs(self) -> int:
        """The number of values that are predicted for a row: one for each of three classes or more, and else one."""
        return self.n_classes if self.n_classes > 2 else 1

    @property
    def queries(self) -> QueryRows:
        """The training rows, as rows to predict."""
        return QueryRows.of(self.X)

    @cached_property
    def full_weights(self) -> np.ndarray:
        """Each row's sample weight times its class weight."""
        return self.weights if self.class_weights is None else self.weights * self.class_weights

    @cached_property
    def class_totals(self) -> np.ndarray:
        """The sum of `full_weights` in each class. It is empty in regression."""
        return np.bincount(self.y.astype(np.intp), self.full_weights, self.n_classes) if self.n_classes else np.empty(0)

    @cached_property
    def rows_are_cells(self) -> bool:
        """Whether the rows are a table of counts, in which the same predictors recur with each of a few responses.

        One such row says the opposite of the next, so neither can be predicted from the other.
        """
        if not self.has_frequencies or self.weights.mean() < _MIN_MEAN_COUNT or sparse.issparse(self.X):
            return False
        n_by_response = pd.Series(self.y).value_counts()
        if len(n_by_response) > len(self) / 2 or n_by_response.max() > _MAX_RECURRING_FRACTION * len(self):
            return False
        predictors = pd.DataFrame({column: self.X[:, column] for column in range(len(self.n_levels))})
        return len(predictors.drop_duplicates()) <= _MAX_RECURRING_FRACTION * len(self)

    def take(self, rows: np.ndarray) -> Self:
        optional = {"class_weights": self.class_weights, "offsets": self.offsets, "groups": self.groups}
        taken = {name: values[rows] for name, values in optional.items() if values is not None}
        return replace(self, X=self.X[rows], y=self.y[rows], weights=self.weights[rows], **taken)


def in_squared_units(values: ArrayLike, unit: float) -> np.ndarray:
    """Convert squares of the scaled response to the user's units. What overflows becomes the largest float."""
    with np.errstate(over="ignore"):
        return np.clip(np.multiply(values, unit) * unit, -np.finfo(float).max, np.finfo(float).max)
