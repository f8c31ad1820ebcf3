"""Sums within clusters, whose rows may lie in any blocks and partitions."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse


@dataclass(frozen=True)
class ClusterSums:
    """Pairs of clusters' keys and a row of sums for each. Those of blocks merge by `+`."""

    parts: tuple[tuple[np.ndarray, np.ndarray], ...]

    @classmethod
    def of(cls, keys: np.ndarray, values: np.ndarray) -> "ClusterSums":
        """Add up the rows of `values` that have the same key."""
        distinct, codes = np.unique(keys, return_inverse=True)
        indicators = sparse.csc_array((np.ones(len(keys)), codes, np.arange(len(keys) + 1)), (len(distinct), len(keys)))
        return cls(((distinct, indicators @ values),))

    def __add__(self, later: "ClusterSums") -> "ClusterSums":
        """Merge. The parts are added up only once they have doubled in size, so the work is linear in the rows."""
        joined = ClusterSums(self.parts + later.parts)
        sizes = [len(keys) for keys, _ in joined.parts]
        return ClusterSums((joined.totals(),)) if sum(sizes) > 2 * sizes[0] else joined

    def totals(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the sorted keys, and each one's sums."""
        return self.of(*map(np.concatenate, zip(*self.parts, strict=True))).parts[0]
