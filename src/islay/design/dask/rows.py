"""Encoded rows that stay in the partitions of a Dask DataFrame.

On each pass a worker reads a partition, encodes it as `RowsInMemory`, and folds the fit's function over its blocks. The
partitions' results are merged in order, and only the final one comes back to the client.
"""

import operator
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from islay.data.partitions import Partition, Partitions, Task, compute, merged, persist, then
from islay.design.rows import Block, Result, Rows, RowsInMemory, systematic_sample
from islay.errors import DataError
from islay.runtime.job import serial_job

PartitionFunction = Callable[[int, RowsInMemory], Any]
"""A function of a partition's number and its encoded rows."""


@dataclass(frozen=True, eq=False)
class PartitionedRows(Rows):
    """The rows of a Dask DataFrame, or a sample of them that is kept on one worker."""

    make_tasks: Callable[[PartitionFunction, list[int]], list[Task]]  # applies a function to the numbered partitions
    sizes: np.ndarray  # the number of rows that each partition contributes
    uses_sparse_blocks: bool = False

    @classmethod
    def of(
        cls,
        partitions: Partitions,
        encode: Callable[[Partition], RowsInMemory],
        sizes: np.ndarray,
        width: int,
        min_weight: float,
    ) -> "PartitionedRows":
        """Return rows that `encode` makes afresh on each pass. `sizes` are those that the first pass found."""

        def encode_checked(partition: Partition) -> RowsInMemory:
            rows, expected = encode(partition), sizes[partition.number]
            if rows.count != expected:
                raise DataError(
                    f"The fit's first pass used {expected:,} rows, and a later one found {rows.count:,}. "
                    "The Dask DataFrame must give the same rows each time. Persist it, or write it to Parquet first."
                )
            return rows

        def make_tasks(function: PartitionFunction, numbers: list[int]) -> list[Task]:
            return partitions.tasks(lambda partition: function(partition.number, encode_checked(partition)), numbers)

        return cls(int(sizes.sum()), width, min_weight, partitions.job, (), make_tasks, sizes)

    def __getstate__(self) -> dict[str, Any]:
        """Leave the Dask graph out of a pickle. A function that goes to a worker may hold these rows for their size."""
        return vars(self) | {"make_tasks": None, "transforms": ()}

    def _tasks(self, function: PartitionFunction, numbers: np.ndarray) -> list[Task]:
        """Return a task for each numbered partition, whose rows first get this object's transforms."""
        settings: dict[str, Any] = {
            "transforms": self.transforms,
            "width": self.width,
            "uses_sparse_blocks": self.uses_sparse_blocks,
        }
        return self.make_tasks(lambda number, rows: function(number, replace(rows, **settings)), numbers.tolist())

    def as_sparse(self) -> Rows:
        return replace(self, uses_sparse_blocks=not self.transforms)

    def fold_with_start(
        self,
        function: Callable[[Block, int], Result],
        merge: Callable[[Result, Result], Result] = operator.add,
        scale: int = 1,
        finish: Callable[[Result], Any] | None = None,
    ) -> Any:
        starts = [0, *self.sizes.cumsum().tolist()]

        def fold_partition(number: int, rows: RowsInMemory) -> Result:
            return rows.fold_with_start(lambda block, start: function(block, starts[number] + start), merge, scale)

        tasks = self._tasks(fold_partition, np.flatnonzero(self.sizes))
        task = merged(tasks, merge)
        return compute(task if finish is None else then(finish, task), self.job)

    def sample(self, count: int) -> Rows:
        """Gather on one worker the very rows that the same table would give in memory, as a single partition."""
        n_rows = self.count
        starts = np.append(0, self.sizes.cumsum())

        def sampled_blocks(number: int, rows: RowsInMemory) -> list[Block]:
            chosen = systematic_sample(n_rows, count) - starts[number]
            chosen = chosen[(chosen >= 0) & (chosen < rows.count)]
            return [rows.read(chosen)] if len(chosen) else []

        blocks = merged(self._tasks(sampled_blocks, np.flatnonzero(self.sizes)), operator.add)
        sample = persist(then(_concatenated, blocks), self.job)

        def make_tasks(function: PartitionFunction, _: list[int]) -> list[Task]:
            return [then(lambda rows: function(0, rows), sample)]

        n_sampled = min(count, n_rows)
        return replace(self, count=n_sampled, transforms=(), make_tasks=make_tasks, sizes=np.array([n_sampled]))

    def on_sample(self, count: int, function: Callable[[Block], Result]) -> Result:
        """Sample the largest partition only, which spares a pass over the others."""
        (task,) = self._tasks(lambda _, rows: rows.on_sample(count, function), np.array([self.sizes.argmax()]))
        return compute(task, self.job)


def _concatenated(blocks: list[Block]) -> RowsInMemory:
    weights = None
    if any(block.weights is not None for block in blocks):
        weights = np.concatenate([block.weighted(np.ones(len(block.y))) for block in blocks])
    X = np.concatenate([block.X for block in blocks])
    y = np.concatenate([block.y for block in blocks])
    return RowsInMemory.of_block(Block(X, y, weights), serial_job())
