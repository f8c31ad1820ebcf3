"""Prediction, for every kind of model: blocks of rows are sent down the trees, and their leaves added up."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

import numpy as np
from scipy import sparse

from islay.errors import DataError
from islay.runtime.job import Job, slices
from islay.trees import walk_loops
from islay.trees.layout import Trees
from islay.trees.sweeping import Sweep
from islay.trees.walk_loops import SCRATCH, SUMS, WALKERS

Result = TypeVar("Result")
_NO_BAGS = np.empty((0, 0), np.uint8)
_NODES_IN_CACHE, _KEYS_IN_CACHE = 20_000, 12_000
_FEWEST_SWEPT_ROWS, _FEWEST_SWEPT_LEAVES = 200, 50_000
_STEPS_A_CALL = 2_000_000


class Queries(NamedTuple):
    """Rows that are encoded only as their turn comes, so that memory does not grow with them."""

    size: int
    read: Callable[[slice], np.ndarray]

    @classmethod
    def of(cls, X: Any) -> "Queries":
        return cls(X.shape[0], lambda rows: X[rows].toarray() if sparse.issparse(X) else X[rows])


@dataclass(frozen=True)
class Block:
    """Some rows, ready for some trees."""

    trees: Trees
    X: np.ndarray
    keys: np.ndarray
    is_plain: bool
    rows: slice
    job: Job

    @classmethod
    def of(cls, trees: Trees, queries: Queries, rows: slice, job: Job) -> "Block":
        X = np.require(queries.read(rows), float, "A")
        if X.ndim != 2 or X.shape[1] != len(trees.levels):
            raise DataError(f"The trees take rows of {len(trees.levels):,} columns, not an array of shape {X.shape}.")
        keys = np.empty((len(X), X.shape[1] + 1), np.int64)
        faults = walk_loops.to_keys(keys, X, trees.factors, trees.levels)
        if faults > 1:
            raise DataError("Some values are infinite, or are not the places of levels.")
        return cls(trees, X, keys, not faults and not len(trees.factors), rows, job)

    @cached_property
    def _sweep(self) -> tuple[Sweep, np.ndarray] | None:
        """With the rows' codes, where that is quicker than walking. The sums are the same to the last bit."""
        trees, rows = self.trees, len(self.X)
        if rows < _FEWEST_SWEPT_ROWS or rows * len(trees) < _FEWEST_SWEPT_LEAVES or trees.sweep is None:
            return None
        return (trees.sweep, trees.sweep.codes(self.X)) if trees.sweep.is_quicker(trees.depths, self.is_plain) else None

    def add(
        self,
        totals: np.ndarray,
        which: range | None = None,
        kind: int = SUMS,
        centre: float = 0.0,
        bags: np.ndarray = _NO_BAGS,
    ) -> np.ndarray:
        """Add the leaves of those trees to the totals, which are returned. See `walk_loops.walk`."""
        trees, keys, columns = self.trees, self.keys, totals.shape[1]
        which = range(len(trees)) if which is None else which
        # Whichever is smaller stays in the cache while the other goes by.
        span = (
            min(max(_KEYS_IN_CACHE // keys.shape[1], 8), WALKERS) if len(trees.nodes) < _NODES_IN_CACHE else len(keys)
        )
        stride, scratch = (_STEPS_A_CALL // (len(keys) * columns) + 1) * columns, np.empty(SCRATCH, np.int64)
        for start in which[::stride]:
            self.job.report()
            some = slice(start, min(start + stride, which.stop))
            if kind == SUMS and not len(bags) and self._sweep:
                sweep, codes = self._sweep
                sweep.add(codes, trees.nodes, trees.sets, trees.roots[some], start, totals)
                continue
            parts = trees.nodes, trees.sets, trees.shares, trees.roots[some], trees.depths[some]
            walk_loops.walk(
                keys, *parts, self.is_plain, span, bags[some], self.rows.start, kind, centre, totals, scratch
            )
        return totals

    def totals(self, columns: int, kind: int = SUMS, centre: float = 0.0) -> np.ndarray:
        return self.add(np.zeros((len(self.keys), columns)), None, kind, centre)


def by_block(
    trees: Trees, queries: Queries, function: Callable[[Block], Result], job: Job, scratch: int = 1
) -> list[Result]:
    """`scratch` is how many values a row the function holds."""
    # A large tree should serve many rows once it is in the cache; for small trees, the rows should stay there.
    values = int(np.clip(100 * len(trees.nodes) // len(trees), 250_000, 2_000_000))
    size = min(values // (len(trees.levels) + scratch), 32_768)
    if queries.size * len(trees) > 20_000:  # enough to share out, in a number of pieces that threads divide evenly
        size = -(-queries.size // (2 * -(-queries.size // (2 * max(size, 1)))))
    return job.map_with_progress(lambda rows: function(Block.of(trees, queries, rows, job)), slices(queries.size, size))


def joined(parts: list[np.ndarray], axis: int = 0) -> np.ndarray:
    return parts[0] if len(parts) == 1 else np.concatenate(parts, axis)
