"""A table in which most rows have each column's usual code, as the list of those that do not.

Histograms then cost only those entries, and each usual code gets what is left of the node's sum.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from islay.design.rows import spaced
from islay.runtime.job import Job, slices

_FEWEST_COLUMNS, _MOST_SHARE = 48, 0.1
_SAMPLE_ROWS = 101
_ENTRIES_FOR_A_BIN = 15  # a tree's search of one bin takes as long as its sums of so many


class Departures(NamedTuple):
    """For each group of columns and each row in turn, the histograms' places of its unusual codes."""

    is_used: bool
    usual: Any  # by column
    starts: Any
    places: Any


NO_DEPARTURES = Departures(False, np.zeros(1, np.int64), np.zeros(1, np.int64), np.zeros(1, np.uint32))


def find_departures(
    codes: np.ndarray, offsets: np.ndarray, groups: int, job: Job
) -> tuple[Departures, np.ndarray] | None:
    """Also the columns at which groups of even work start. None if reading every code is the quicker."""
    width, height = codes.shape
    if width < _FEWEST_COLUMNS:
        return None
    sample = np.sort(codes[:, spaced(height, _SAMPLE_ROWS)], axis=1)
    usual = sample[:, [sample.shape[1] // 2]]
    if (sample != usual).mean() > _MOST_SHARE:
        return None

    def entries(some: slice) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        columns, rows = np.divmod(np.flatnonzero(codes[some] != usual[some]) + some.start * height, height)
        return columns, rows, (offsets[columns] + codes[columns, rows]).astype(np.uint32)

    columns, rows, places = map(np.concatenate, zip(*job.map(entries, slices(width, 1_000_000 // height)), strict=True))
    work = np.searchsorted(columns, np.arange(width + 1)) + _ENTRIES_FOR_A_BIN * offsets[: width + 1]
    edges = np.unique(np.searchsorted(work, np.linspace(0, work[-1], groups + 1)))
    turns = (np.searchsorted(edges, columns, "right") - 1) * height + rows
    listed = sparse.csr_array((places, (turns, columns)), ((len(edges) - 1) * height, width))
    return Departures(True, usual[:, 0].astype(np.int64), listed.indptr.astype(np.int64), listed.data), edges
