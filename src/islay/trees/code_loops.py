"""Values to their ranks, and rows into bags."""

import numpy as np

from islay.runtime.jit import ReadOnly, kernel
from islay.trees.machine import bare, pick, scrambled

_TOGETHER = 64


@kernel
def rank_values(codes: np.ndarray, column: ReadOnly, values: ReadOnly) -> None:
    """How many of the sorted values are at most each entry; 0 for NaN. Many searches take each step together."""
    places = np.empty(_TOGETHER, np.int64)
    known, entries = bare(values), bare(column)
    for start in range(0, len(column), _TOGETHER):
        count, left = min(_TOGETHER, len(column) - start), len(values) + 1
        places[:] = 0
        while left > 1:
            half = left >> 1
            for i in range(count):
                places[i] += pick(known[places[i] + half - 1] <= entries[start + i], half, 0)
            left -= half
        for i in range(count):
            codes[start + i] = places[i]


@kernel
def draw_bags(counts: np.ndarray, seeds: ReadOnly, draws: int) -> None:
    """How often each row is in each tree's bootstrap sample."""
    rows = np.uint64(counts.shape[1])
    for tree in range(len(counts)):
        own = bare(counts[tree])
        for step in range(draws):
            own[np.uint64(scrambled(seeds[tree], step)) * rows >> np.uint64(32)] += 1
