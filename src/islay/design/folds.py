"""The folds that a fit makes for itself, as a function of each row's index among the training rows.

A pass over the rows asks for the folds of one block at a time. Random folds need no array of all the rows, so they
serve a Dask DataFrame of any length, and are the same there as in memory however the table is partitioned.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd


@dataclass(frozen=True)
class InnerFolds:
    """`count` folds, numbered from 0, none of which is empty. Without `numbers` they are drawn from the `seed`."""

    count: int
    seed: int = 0
    numbers: np.ndarray | None = None  # each training row's fold

    def of_rows(self, start: int, n_rows: int) -> np.ndarray:
        """Return the folds of so many rows, from the index `start` on.

        Each run of `count` rows gives one row to every fold, in an order that a hash of the indices decides. The folds'
        sizes therefore differ by at most 1, and no period in the table keeps step with them.
        """
        if self.numbers is not None:
            return self.numbers[start : start + n_rows]
        first, stop = start // self.count * self.count, -(-(start + n_rows) // self.count) * self.count
        offset = pd.util.hash_array(np.array([self.seed], np.uint64))
        hashes = pd.util.hash_array(np.arange(first, stop, dtype=np.uint64) + offset)
        folds = hashes.reshape(-1, self.count).argsort(axis=1).ravel()
        return folds[start - first : start - first + n_rows]

    @classmethod
    def of_labels(cls, labels: np.ndarray) -> "InnerFolds":
        """Return a fold for each distinct label, in the labels' sorted order."""
        numbers, distinct = pd.factorize(labels, sort=True)
        return cls(len(distinct), numbers=numbers)

    @classmethod
    def at_random(cls, count: int, n_rows: int, seed: int) -> "InnerFolds":
        """Return `count` folds, or one for each row if there are no more rows than that."""
        return cls(count, seed) if count < n_rows else cls(n_rows, numbers=np.arange(n_rows))
