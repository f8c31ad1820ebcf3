"""More than two classes (section 9.4): which rows each machine sees, and how the machines choose a class.

A machine separates a positive class from a negative one. One-versus-one has a machine for each pair of classes, and
they vote. One-versus-all has a machine for each class against the rest, and the largest decision value wins. Two
classes have one machine under either scheme.

Here ``values`` are decision values, of shape (n_machines, n_samples), and ``scores`` have shape (n_classes, n_samples).
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from islay.jit.decorators import compiled
from islay.records import stored

REST = -1
"""The negative class of a one-versus-all machine."""

# An arctangent divided by this is under a quarter, so it cannot overturn even the half vote of a decision value of 0.
_TIE_BREAK_DIVISOR = 2.1 * np.pi
_MIN_TIE_INCREMENT = 1e-300  # for a score of 0, whose successor is subnormal


@dataclass(frozen=True)
class MulticlassScheme:
    """The machines that a number of classes needs. Its length is the number of machines."""

    n_classes: int = stored("classes")
    one_versus_one: bool = stored()

    def __len__(self) -> int:
        if self.is_pairwise:
            return self.n_classes * (self.n_classes - 1) // 2
        return self.n_classes if self.n_classes > 2 else 1

    @property
    def is_pairwise(self) -> bool:
        """Whether there are several machines, each fitted to the rows of two classes."""
        return self.one_versus_one and self.n_classes > 2

    @cached_property
    def class_pairs(self) -> np.ndarray:
        """Each machine's positive and negative class, with the signs of scikit-learn, in shape (n_machines, 2)."""
        if self.n_classes == 2:
            return np.array([[1, 0]])
        if self.one_versus_one:
            return np.column_stack(np.triu_indices(self.n_classes, 1))
        return np.column_stack([np.arange(self.n_classes), np.full(self.n_classes, REST)])

    def _tally(self, values: np.ndarray, margins: np.ndarray) -> np.ndarray:
        """Return three totals over each class's machines, each of shape (n_classes, n_samples).

        They are its wins by more than the row's margin, its losses by more than that, and its values.
        """
        totals = np.zeros((3, self.n_classes, values.shape[1]))
        _tally_pairs(np.ascontiguousarray(values, float), np.ascontiguousarray(margins, float), *totals)
        return totals

    def scores(self, values: np.ndarray) -> np.ndarray:
        """Return the classes' scores. Under one-versus-one they are votes, with the summed values to break ties."""
        if self.n_classes == 2:
            return np.concatenate([-values, values])
        if not self.one_versus_one:
            return values
        wins, losses, sums = self._tally(values, np.zeros(values.shape[1]))
        votes = (self.n_classes - 1 + wins - losses) / 2
        return votes + np.arctan(sums) / _TIE_BREAK_DIVISOR

    def is_uncertain(self, values: np.ndarray, error: np.ndarray) -> np.ndarray:
        """Mark the rows whose predicted class could change if each of their values were off by the row's ``error``."""
        if self.is_pairwise:
            min_scores, losses, _ = self._tally(values, error)
            max_scores = self.n_classes - 1 - losses
        else:
            scores = self.scores(values)
            min_scores, max_scores = scores - error, scores + error
        return np.count_nonzero(max_scores >= min_scores.max(axis=0), axis=0) != 1


@compiled
def _tally_pairs(
    values: np.ndarray, margins: np.ndarray, wins: np.ndarray, losses: np.ndarray, sums: np.ndarray
) -> None:
    """Add each pair's outcomes and values to the totals of its two classes, in one pass over the values."""
    machine = 0
    for positive in range(len(sums)):
        for negative in range(positive + 1, len(sums)):
            for label, sign in ((positive, 1.0), (negative, -1.0)):
                for i in range(len(margins)):
                    value = sign * values[machine, i]
                    wins[label, i] += value > margins[i]
                    losses[label, i] += value < -margins[i]
                    sums[label, i] += value
            machine += 1


def break_exact_ties(scores: np.ndarray, class_totals: np.ndarray) -> np.ndarray:
    """Where a row's top scores are equal, raise that of the largest class among them by the least amount, in place."""
    is_top = scores == scores.max(axis=0)
    if np.count_nonzero(is_top) > scores.shape[1]:
        rows = np.flatnonzero(is_top.sum(axis=0) > 1)
        winners = (is_top[:, rows] * class_totals[:, None]).argmax(axis=0)
        tied = scores[winners, rows]
        scores[winners, rows] = tied + np.maximum(np.spacing(np.abs(tied)), _MIN_TIE_INCREMENT)
    return scores


class MachineRows:
    """The training rows that each machine is fitted to. ``y`` has each row's class, as an index."""

    def __init__(self, scheme: MulticlassScheme, y: np.ndarray) -> None:
        self._scheme = scheme
        self._y = y
        self._class_sizes = np.bincount(y, minlength=scheme.n_classes)
        self._rows_by_class = np.argsort(y, kind="stable")
        self._class_ends = np.cumsum(self._class_sizes)

    def of(self, machines: Sequence[int] | np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return some machines' rows concatenated, which of those are positive, and where each machine's rows start."""
        pairs = self._scheme.class_pairs[machines]
        if self._scheme.is_pairwise:
            lengths = self._class_sizes[pairs.ravel()]
            # A class's rows are a run in the sorted rows, and a run in the result, which ends at the running total.
            shifts = self._class_ends[pairs.ravel()] - np.cumsum(lengths)
            rows = self._rows_by_class[np.arange(lengths.sum()) + np.repeat(shifts, lengths)]
        else:
            rows = np.tile(np.arange(len(self._y)), len(pairs))
        sizes = self.sizes[machines]
        is_positive = self._y[rows] == np.repeat(pairs[:, 0], sizes)
        return rows, is_positive, np.concatenate([[0], np.cumsum(sizes)])

    @cached_property
    def sizes(self) -> np.ndarray:
        """Each machine's number of rows."""
        if self._scheme.is_pairwise:
            return self._class_sizes[self._scheme.class_pairs].sum(axis=1)
        return np.full(len(self._scheme), len(self._y))
