"""Encoded rows that are read a block at a time.

A fit makes a pass over its data with `Rows.fold`, which applies a function to each block and merges the results in
order. The same code then serves rows in memory and rows in the partitions of a Dask DataFrame. The blocks depend only
on the data's shape, so the result does not depend on the number of threads.
"""

import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np
from scipy import sparse

from islay.data.columns import Matrix
from islay.runtime.job import Job, slices

Result = TypeVar("Result")
_GOLDEN_RATIO = (1 + 5**0.5) / 2

# A block should stay in the processor's cache. But it should also have several rows for each of its p columns, to repay
# the merging of a p x p result.
_BLOCK_VALUES = 200_000
_MAX_BLOCK_ROWS = 16_384
_ROWS_PER_COLUMN = 4
_MAX_ROWS_OF_WIDE_BLOCK = 4096
_MAX_BLOCK_SCALE = 4


class Block(NamedTuple):
    """Some rows of the design matrix, with their responses and weights.

    `X` is dense unless the block comes from `Rows.as_sparse`. `weights` is None where all are 1. `trials` are those of
    a binomial proportion, if it has any, and are a factor of the weights. `clusters` are the keys of the rows'
    clusters, if the model has any.
    """

    X: np.ndarray
    y: np.ndarray
    weights: np.ndarray | None
    trials: np.ndarray | None = None
    clusters: np.ndarray | None = None

    def take(self, rows: slice | np.ndarray) -> "Block":
        return Block(*(None if part is None else part[rows] for part in self))  # type: ignore[arg-type]

    def weighted(self, values: np.ndarray) -> np.ndarray:
        """Multiply by the weights. The last axis of `values` runs over the rows."""
        return values if self.weights is None else values * self.weights


@dataclass(frozen=True, eq=False)
class Rows(ABC):
    """`count` encoded rows of `width` columns. They may be on other machines, so only results come back from them."""

    count: int
    width: int
    min_weight: float
    job: Job
    transforms: tuple[Callable[[Block], Block], ...]  # applied in turn to each block as it is read

    def mapped(self, transform: Callable[[Block], Block], width: int | None = None) -> Self:
        """Return the same rows with a further transform, after which a block has `width` columns."""
        return replace(self, transforms=(*self.transforms, transform), width=self.width if width is None else width)

    @property
    def has_sparse_blocks(self) -> bool:
        """Whether a pass is known to take time in proportion to the non-zeros only."""
        return False

    @abstractmethod
    def as_sparse(self) -> "Rows":
        """Return the same rows, in sparse blocks if most values are 0."""

    def fold(
        self,
        function: Callable[[Block], Result],
        merge: Callable[[Result, Result], Result] = operator.add,
        scale: int = 1,
        finish: Callable[[Result], Any] | None = None,
    ) -> Any:
        """Apply `function` to each block, and combine the results by `merge`, in the rows' order.

        `scale` asks for blocks that are so many times as long, which pays where each result is large. `finish` is
        applied to the merged result on the machine that holds it, so that a large result need not travel.
        """
        return self.fold_with_start(lambda block, _: function(block), merge, scale, finish)

    @abstractmethod
    def fold_with_start(
        self,
        function: Callable[[Block, int], Result],
        merge: Callable[[Result, Result], Result] = operator.add,
        scale: int = 1,
        finish: Callable[[Result], Any] | None = None,
    ) -> Any:
        """Do as `fold`, and also give `function` the index of the block's first row among all these rows."""

    @abstractmethod
    def sample(self, count: int) -> "Rows":
        """Return about `count` rows from all over the table. They are always the same, and are kept for many passes."""

    @abstractmethod
    def on_sample(self, count: int, function: Callable[[Block], Result]) -> Result:
        """Apply a function to one block of about `count` rows, for a rough estimate that costs no pass."""


@dataclass(frozen=True, eq=False)
class RowsInMemory(Rows):
    """Rows that `source` encodes on demand, from a slice or from indices."""

    source: Callable[[slice | np.ndarray], Block]
    sparse_blocks: Sequence[tuple[int, Callable[[], Block]]] = ()  # each one's first row, and its encoder
    uses_sparse_blocks: bool = False

    @property
    def has_sparse_blocks(self) -> bool:
        return bool(self.sparse_blocks) and not self.transforms

    def as_sparse(self) -> Rows:
        return replace(self, uses_sparse_blocks=True) if self.has_sparse_blocks else self

    @classmethod
    def of_block(cls, block: Block, job: Job) -> "RowsInMemory":
        min_weight = 1.0 if block.weights is None else block.weights.min()
        return cls(len(block.X), block.X.shape[1], min_weight, job, (), block.take)

    def read(self, rows: slice | np.ndarray) -> Block:
        block = self.source(rows)
        for transform in self.transforms:
            block = transform(block)
        return block

    def fold_with_start(
        self,
        function: Callable[[Block, int], Result],
        merge: Callable[[Result, Result], Result] = operator.add,
        scale: int = 1,
        finish: Callable[[Result], Any] | None = None,
    ) -> Any:
        if self.uses_sparse_blocks and self.sparse_blocks:
            result = self.job.fold(lambda part: function(part[1](), part[0]), self.sparse_blocks, merge)
        else:
            blocks = slices(self.count, _block_rows(self.width) * min(scale, _MAX_BLOCK_SCALE))
            result = self.job.fold(lambda rows: function(self.read(rows), rows.start), blocks, merge)
        return result if finish is None else finish(result)

    def sample(self, count: int) -> Rows:
        return self.of_block(self.read(systematic_sample(self.count, count)), self.job)

    def on_sample(self, count: int, function: Callable[[Block], Result]) -> Result:
        return function(self.read(slice(None) if count >= self.count else systematic_sample(self.count, count)))


class QueryRows(NamedTuple):
    """The rows to predict for. Each block is encoded as its turn comes, so that memory does not grow with them."""

    size: int
    read: Callable[[Any], Matrix]  # encodes the rows of a slice, or those at some indices
    is_sparse: bool = False  # whether `read` returns sparse matrices

    @classmethod
    def of(cls, X: Matrix) -> "QueryRows":
        """Wrap a matrix that is already encoded. Its blocks are read as dense arrays."""
        return cls(X.shape[0], lambda rows: X[rows].toarray() if sparse.issparse(X) else X[rows])


def systematic_sample(rows: int, count: int) -> np.ndarray:
    """Return the indices of a sample that has one row from each of `count` equal stretches of a table's `rows`.

    The row's offset within its stretch moves on by the golden ratio, so no period in the table keeps step with it.
    """
    count = min(count, rows)
    edges, turns = np.arange(count + 1) * rows // count, np.arange(count) * _GOLDEN_RATIO
    return edges[:-1] + ((turns - np.floor(turns)) * (edges[1:] - edges[:-1])).astype(np.intp)


def _block_rows(width: int) -> int:
    within_cache = min(_BLOCK_VALUES // max(width, 1), _MAX_BLOCK_ROWS)
    return max(within_cache, min(_ROWS_PER_COLUMN * width, _MAX_ROWS_OF_WIDE_BLOCK))


def add_each(first: tuple, second: tuple) -> tuple:
    """Add two tuples entry by entry. It is the `merge` of a fold whose function returns several sums."""
    return tuple(map(operator.add, first, second))
