"""Which rows each machine sees, and how the machines' values become one score a class (section 9.4)."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import numpy as np
from scipy import sparse

REST = -1


@dataclass(frozen=True)
class Scheme:
    classes: int
    one_versus_one: bool

    def __len__(self) -> int:
        if self.is_pairwise:
            return self.classes * (self.classes - 1) // 2
        return self.classes if self.classes > 2 else 1

    @property
    def is_pairwise(self) -> bool:
        return self.one_versus_one and self.classes > 2

    @cached_property
    def sides(self) -> list[tuple[int, int]]:
        """Each machine's positive and negative class. Pairs follow R and scikit-learn: the first is positive."""
        if self.classes == 2:
            return [(1, 0)]
        if self.one_versus_one:
            return list(combinations(range(self.classes), 2))
        return [(positive, REST) for positive in range(self.classes)]

    @cached_property
    def _memberships(self) -> tuple[sparse.csr_array, ...]:
        """Classes x machines: where a class is the positive one, and where the negative."""
        shape, machines = (self.classes, len(self)), np.arange(len(self))
        return tuple(sparse.csr_array((np.ones(len(self)), (side, machines)), shape) for side in np.array(self.sides).T)

    def _tally(self, for_positive: np.ndarray, for_negative: np.ndarray) -> np.ndarray:
        positive, negative = self._memberships
        return positive @ for_positive + negative @ for_negative

    def scores(self, margins: np.ndarray) -> np.ndarray:
        """Classes x rows, from machines x rows. For pairs: votes, with their summed values to settle a tie."""
        if self.classes == 2:
            return np.concatenate([-margins, margins])
        if not self.one_versus_one:
            return margins
        won = (np.sign(margins) + 1) / 2
        # Within a quarter vote either way, so that it cannot overturn even the half vote of a value of 0.
        return self._tally(won, 1 - won) + np.arctan(self._tally(margins, -margins)) / (2.1 * np.pi)

    def untied(self, scores: np.ndarray, class_totals: np.ndarray) -> np.ndarray:
        """Where top scores are exactly equal, raise that of the largest class among them by the least step."""
        is_top = scores == scores.max(axis=0)
        if np.count_nonzero(is_top) > scores.shape[1]:
            rows = np.flatnonzero(is_top.sum(axis=0) > 1)
            winners = (is_top[:, rows] * class_totals[:, None]).argmax(axis=0)
            tied = scores[winners, rows]
            scores[winners, rows] = tied + np.maximum(np.spacing(np.abs(tied)), 1e-300)
        return scores

    def in_doubt(self, margins: np.ndarray, error: np.ndarray) -> np.ndarray:
        """The rows whose class could change if each value were off by that row's error."""
        if self.is_pairwise:
            surely = self._tally(margins > error, margins < -error)
            possibly = self._tally(margins >= -error, margins <= error)
        else:
            surely, possibly = self.scores(margins) - error, self.scores(margins) + error
        return np.count_nonzero(possibly >= surely.max(axis=0), axis=0) != 1


class MachineRows:
    """The rows that each machine is fitted to."""

    def __init__(self, scheme: Scheme, y: np.ndarray) -> None:
        self._scheme, self._y = scheme, y
        self._class_sizes = np.bincount(y, minlength=scheme.classes)
        self._members = np.split(np.argsort(y, kind="stable"), np.cumsum(self._class_sizes)[:-1])

    def of(self, machines: Sequence[int]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Some machines' rows end to end, which of them are positive, and where each machine's rows start."""
        sides = [self._scheme.sides[machine] for machine in machines]
        if self._scheme.is_pairwise:
            rows = np.concatenate([self._members[side] for pair in sides for side in pair])
        else:
            rows = np.tile(np.arange(len(self._y)), len(sides))
        sizes = self.sizes[machines]
        positive = self._y[rows] == np.repeat([positive for positive, _ in sides], sizes)
        return rows, positive, np.concatenate([[0], np.cumsum(sizes)])

    @cached_property
    def sizes(self) -> np.ndarray:
        if self._scheme.is_pairwise:
            return self._class_sizes[np.array(self._scheme.sides)].sum(axis=1)
        return np.full(len(self._scheme), len(self._y))
