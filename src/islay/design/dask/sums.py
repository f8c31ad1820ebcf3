"""Exact summaries of a partition's columns, variables and response. Those of two partitions merge by `+`."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from islay.data.columns import Factor, Values, level_indices, level_text
from islay.design.terms.encoding import MAX_COLUMNS
from islay.errors import DataError

# The rows of the table of sums in `ResponseSums`.
_W, _W_Y, _W_POSITION, _Y_POSITION, _Y = range(5)


@dataclass(frozen=True)
class RangeSums:
    """The range and the weighted sum of each numeric column's known values. Each array has an entry for each column."""

    low: np.ndarray
    high: np.ndarray
    sums: np.ndarray
    known_weights: np.ndarray  # the total weight of the rows in which the column is known

    @classmethod
    def of(cls, columns: Sequence[np.ndarray], weights: np.ndarray) -> "RangeSums":
        with np.errstate(over="ignore", invalid="ignore"):
            by_column = [_range_and_sums(x, weights) for x in columns]
        return cls(*np.array(by_column).reshape(len(columns), 4).T)

    def __add__(self, other: "RangeSums") -> "RangeSums":
        return RangeSums(
            np.minimum(self.low, other.low),
            np.maximum(self.high, other.high),
            self.sums + other.sums,
            self.known_weights + other.known_weights,
        )


def _range_and_sums(x: np.ndarray, weights: np.ndarray) -> tuple[float, float, float, float]:
    if np.isnan(low := x.min()):
        is_known = ~np.isnan(x)
        x, weights = x[is_known], weights[is_known]
        low = x.min(initial=np.inf)
    return low, x.max(initial=-np.inf), weights @ x, weights.sum()


@dataclass(frozen=True)
class NumericSums:
    """The weighted sum of a numeric variable, which is a number, or a vector for a basis of several columns."""

    sums: np.ndarray
    total_weight: float

    @classmethod
    def of(cls, values: np.ndarray, weights: np.ndarray | None) -> "NumericSums":
        """Without `weights` only the variable's shape is recorded, and its mean is given as 0."""
        if weights is None:
            return cls(np.zeros(values.shape[1:]), 1.0)
        return cls(np.asarray(weights @ values), weights.sum())

    def __add__(self, other: "NumericSums") -> "NumericSums":
        return NumericSums(self.sums + other.sums, self.total_weight + other.total_weight)

    @property
    def mean(self) -> np.ndarray:
        return np.asarray(self.sums / self.total_weight)


@dataclass(frozen=True)
class LevelSums:
    """The labels that occur in a factor, with the sums of some quantities over each label's rows."""

    subject: str  # the factor's name in messages
    labels: np.ndarray  # sorted, so that two partitions can be aligned
    sums: np.ndarray  # of shape (n_quantities, n_labels); the first quantity is the weight
    order: list[Any] | None  # the levels that come first, in order, if every partition declares the same ones
    is_ordered: bool

    @classmethod
    def of(cls, subject: str, factor: Factor, order: list[Any] | None, *quantities: np.ndarray) -> "LevelSums":
        used = factor.without_unused()
        sums = np.array([np.bincount(used.codes, quantity) for quantity in quantities])
        return cls(subject, used.labels, sums, order, factor.is_ordered)._consolidated()

    def __add__(self, other: "LevelSums") -> "LevelSums":
        labels = np.append(self.labels, other.labels)
        order = self.order if self.order == other.order else None
        return LevelSums(
            self.subject, labels, np.hstack([self.sums, other.sums]), order, self.is_ordered and other.is_ordered
        )._consolidated()

    def _consolidated(self) -> "LevelSums":
        """Sort the labels, and add up the sums of equal ones."""
        try:
            labels, indices = np.unique(self.labels, return_inverse=True)
        except TypeError:
            raise DataError(
                f"{self.subject!r} is text in some partitions and not in others. Give it one type."
            ) from None
        if len(labels) > MAX_COLUMNS:
            raise DataError(f"{self.subject!r} has over {MAX_COLUMNS:,} different values, like an id. Leave it out.")
        return replace(self, labels=labels, sums=np.array([np.bincount(indices, row) for row in self.sums]))

    @property
    def weights(self) -> np.ndarray:
        return self.sums[0]

    @property
    def factor(self) -> Factor:
        """A factor with one row for each of the `labels`. With `weights` it stands for the whole column."""
        rank = level_indices(list(dict.fromkeys(map(level_text, self.order or ()))))
        order = np.argsort([rank.get(level_text(label), len(rank)) for label in self.labels.tolist()], kind="stable")
        return Factor(np.argsort(order), self.labels[order], self.is_ordered)


@dataclass(frozen=True)
class ResponseSums:
    """Sums of the response, from which come the classes, their totals and the fit's fingerprint.

    With w the weight and i the row's position in the table, `by_class` holds the sums of w, w y, w i, y i and y. A
    numeric response is treated as one class. For classes y is 1, because their codes are not known until all partitions
    have been seen; a sum over the codes is then the product of the codes with a row of this table.
    """

    by_class: LevelSums
    minimum: float

    @classmethod
    def of(cls, values: Values, order: list[Any] | None, weights: np.ndarray, positions: np.ndarray) -> "ResponseSums":
        if isinstance(values, Factor):
            classes, y = values, np.ones(len(values))
        else:
            classes, y = Factor(np.zeros(len(values), np.intp), np.zeros(1)), values
        quantities = weights, weights * y, weights * positions, y * positions, y
        return cls(LevelSums.of("the response", classes, order, *quantities), float(y.min()))

    def __add__(self, other: "ResponseSums") -> "ResponseSums":
        return ResponseSums(self.by_class + other.by_class, min(self.minimum, other.minimum))

    def shifted(self, offset: int) -> "ResponseSums":
        """Add `offset` to every position. A partition counts from its first row, and the table from an earlier one."""
        sums = self.by_class.sums.copy()
        sums[_W_POSITION] += offset * sums[_W]
        sums[_Y_POSITION] += offset * sums[_Y]
        return replace(self, by_class=replace(self.by_class, sums=sums))

    @property
    def weights(self) -> np.ndarray:
        return self.by_class.sums[_W]

    @property
    def weighted_sums(self) -> np.ndarray:
        return self.by_class.sums[_W_Y]

    def fingerprint_sums(self, codes: np.ndarray) -> tuple[float, float, float]:
        """Return the table's sums of w y, w i and y i. `codes` has each class's code, or is [1] for a number."""
        sums = self.by_class.sums
        return sums[_W_Y] @ codes, sums[_W_POSITION].sum(), sums[_Y_POSITION] @ codes
