"""A source of encoded rows, with one verb: apply a function to each block, and merge the results in order."""

import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

import numpy as np

from islay.runtime.job import Job, slices

Result = TypeVar("Result")


class Block(NamedTuple):
    """Dense rows. `weights` is None where all are 1."""

    X: np.ndarray
    y: np.ndarray
    weights: np.ndarray | None

    def take(self, rows: slice | np.ndarray) -> "Block":
        return Block(*(None if part is None else part[rows] for part in self))  # type: ignore[arg-type]

    def weighted(self, values: np.ndarray) -> np.ndarray:
        """`values` has rows along its last axis."""
        return values if self.weights is None else values * self.weights


@dataclass(frozen=True, eq=False)
class Rows:
    count: int
    width: int
    lightest: float  # the least weight
    read: Callable[[slice | np.ndarray], Block]
    job: Job

    @classmethod
    def of_block(cls, block: Block, job: Job) -> "Rows":
        lightest = 1.0 if block.weights is None else block.weights.min()
        return cls(len(block.X), block.X.shape[1], lightest, block.take, job)

    def fold(
        self,
        function: Callable[[Block], Result],
        merge: Callable[[Result, Result], Result] = operator.add,
        scale: int = 1,
    ) -> Result:
        """`scale` asks for taller blocks, where each result is large."""
        blocks = slices(self.count, _block_rows(self.width) * min(scale, 4))
        return self.job.fold(lambda rows: function(self.read(rows)), blocks, merge)

    def sample(self, count: int) -> Block:
        """About so many rows from all over the table, always the same ones."""
        if count >= self.count:
            return self.read(slice(None))
        # One row from each stretch, by the golden ratio, which no period in the table keeps step with.
        stride, steps = self.count // count, np.arange(count)
        return self.read(steps * stride + (steps * 0.6180339887 % 1 * stride).astype(np.intp))


def _block_rows(width: int) -> int:
    """Blocks stay in the processor's cache, and are tall enough to repay merging their p x p results."""
    return max(min(200_000 // max(width, 1), 16_384), min(4 * width, 4096))


def add_each(first: tuple, second: tuple) -> tuple:
    return tuple(map(operator.add, first, second))
