"""Columns as small whole numbers in the order of their values, which is all that a split depends on."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from islay.design.encoding import MOST_VALUES
from islay.errors import DataError
from islay.runtime.job import Job, slices
from islay.trees.appending import extend, keep_in_order
from islay.trees.code_loops import TOGETHER, rank_values

_VALUES_A_TASK = 100_000


class Scales(NamedTuple):
    """Column j's code c stands for `values[starts[j] + c]`, or in a binned column for that up to the next.

    Code 0 is missing, and stands for minus infinity. A factor's code is its level's place, counted from 1.
    """

    values: Any
    starts: Any
    levels: Any  # as `layout.level_counts`
    is_binned: Any
    has_gaps: Any


@dataclass(frozen=True)
class Coded:
    codes: np.ndarray  # columns x rows
    scales: Scales

    @property
    def sizes(self) -> np.ndarray:
        """Each column's number of codes."""
        return np.diff(self.scales.starts)


def code_columns(X: Any, levels: np.ndarray, job: Job, most_bins: int | None = None, least_bytes: int = 2) -> Coded:
    """`X` is anything with a shape whose columns can be taken, such as an array or a sparse matrix."""
    rows, width = X.shape
    if rows * width > MOST_VALUES and sparse.issparse(X):
        raise DataError(f"Trees rank every value, zeros too, and these are over {MOST_VALUES:,}. Use fewer columns.")
    column = _column_reader(X)
    groups = [range(width)[group] for group in slices(width, _VALUES_A_TASK // rows)]

    values, starts = np.empty(0), np.zeros(width + 1, np.int64)
    is_binned, has_gaps = np.zeros((2, width), np.int8)

    def learn(place: int) -> np.ndarray:
        own = column(place)
        has_gaps[place] = np.isnan(own).any()
        if levels[place]:
            own = np.arange(-1.0, levels[place])
        else:
            own.sort()
            own, is_binned[place] = _values_of(own, most_bins)
        starts[place + 1] = len(own)
        return own

    keep_in_order(job.fold, lambda group: np.concatenate(list(map(learn, group))), groups, partial(extend, values))
    scales = Scales(values, np.cumsum(starts, out=starts), levels.copy(), is_binned, has_gaps)
    kind = np.promote_types(np.min_scalar_type(np.diff(starts).max() - 1), f"u{least_bytes}")
    codes = np.empty((width, rows), kind)

    def rank(group: range) -> None:
        for place in group:
            own = column(place)[:, None], np.zeros(1, np.int64), values, starts[place:]
            rank_values(codes[place : place + 1], *own, np.zeros(2 * TOGETHER))

    job.map(rank, groups)
    return Coded(codes, scales)


def _column_reader(X: Any) -> Callable[[int], np.ndarray]:
    """Each column is a copy."""
    if sparse.issparse(X):
        by_column = sparse.csc_array(X)

        def column(place: int) -> np.ndarray:
            own = slice(*by_column.indptr[place : place + 2])
            return np.bincount(by_column.indices[own], by_column.data[own], X.shape[0]).astype(float, copy=False)

        return column
    return lambda place: np.array(X[:, place], float)


def _values_of(ordered: np.ndarray, most_bins: int | None) -> tuple[np.ndarray, bool]:
    ordered = ordered[: np.searchsorted(ordered, np.nan)]
    is_new = np.ones(len(ordered), bool)
    np.not_equal(ordered[1:], ordered[:-1], out=is_new[1:])
    if most_bins is None or np.count_nonzero(is_new) <= most_bins:
        return np.append(-np.inf, ordered[is_new]), False
    firsts = _bin_starts(ordered, is_new, most_bins)
    below, above = ordered[firsts - 1], ordered[firsts]
    middles = below / 2 + above / 2
    return np.concatenate([[-np.inf, ordered[0]], np.where(middles > below, middles, above)]), True


def _bin_starts(ordered: np.ndarray, is_new: np.ndarray, bins: int) -> np.ndarray:
    """Where each bin but the first starts. Bins hold equally many rows, but a common value takes only one."""
    if is_new.all():
        return np.arange(1, bins) * len(ordered) // bins
    firsts = np.flatnonzero(is_new)
    counts = np.diff(firsts, append=len(ordered))
    for _ in range(4):
        counts = np.minimum(counts, -(-counts.sum() // bins))
    before = np.cumsum(counts) - counts
    chosen = np.searchsorted(before, np.arange(1, bins) * (counts.sum() / bins))
    return firsts[np.unique(np.minimum(chosen, len(firsts) - 1))]
