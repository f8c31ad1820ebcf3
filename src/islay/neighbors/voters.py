"""The training rows as voters. Equal rows are merged, so that a large tie costs no more than a small one."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from islay.neighbors import vote_loops
from islay.neighbors.index import Index, Search, nearest
from islay.runtime.job import Job, slices

_SAMPLED_FOR_REPEATS = 1500
_MOST_VALUES = 1 << 18  # in one chunk's tables


@dataclass(frozen=True)
class Ballot:
    """Queries x ks, but `votes`, which is queries x classes for the last k."""

    decisions: np.ndarray
    says: np.ndarray
    votes: np.ndarray


class Voters:
    """`labels` are all 0 in regression, and `values` in classification."""

    def __init__(self, points: np.ndarray, weights: np.ndarray, labels: np.ndarray, values: np.ndarray) -> None:
        self.class_totals = np.bincount(labels, weights)
        self.scatter: np.ndarray = np.zeros(len(points))  # of the values within each merged point
        groups = _equal_rows(points, labels)
        self.is_merged = groups is not None
        if groups is not None:
            group, firsts = groups
            totals = np.bincount(group, weights)
            means = np.bincount(group, weights * values) / totals
            with np.errstate(over="ignore"):  # only leaving one out needs it, and that comes in safe units
                self.scatter = np.bincount(group, weights * (values - means[group]) ** 2)
            points, weights, labels, values = points[firsts], totals, labels[firsts], means
        self.index = Index(points)
        self._table = np.column_stack([weights, labels, values])  # side by side, to be fetched together
        self.weights, self.labels, self.values = self._table.T

    def chunks(self, search: Search, count: int, k: int) -> list[slice]:
        """Enough for several threads to share evenly, and each of bounded memory."""
        most = min(search.chunk, _MOST_VALUES // (k + len(self.class_totals)))
        return slices(count, min(most, max(-(-count // 8), 128)))

    def ballot(
        self,
        search: Search,
        queries: np.ndarray,
        ks: np.ndarray,
        by_distance: bool,
        left_out: np.ndarray,
        count: int,
        found: Any = None,
    ) -> Ballot:
        """`count` neighbours are tried first, and more for the queries whose ties go on past them.

        They are searched for unless they were already `found`.
        """
        count = min(count, len(self.weights))
        decisions, says = np.empty((2, len(queries), len(ks)))
        ballot = Ballot(decisions, says, np.empty((len(queries), len(self.class_totals))))
        is_open = np.empty(len(queries), bool)
        voters, outputs = self._table, (decisions, says, ballot.votes, is_open)
        vote_loops.decide(
            *(found or nearest(search, queries, count)), voters, self.class_totals, left_out, ks, by_distance, *outputs
        )
        if count < len(self.weights):
            rows = np.flatnonzero(is_open)
            for part in slices(len(rows), _MOST_VALUES // (4 * count)):
                some = rows[part]
                again = self.ballot(search, queries[some], ks, by_distance, left_out[some], 4 * count)
                decisions[some], says[some], ballot.votes[some] = again.decisions, again.says, again.votes
        return ballot

    def leave_one_out_errors(self, most: int, by_distance: bool, job: Job) -> np.ndarray:
        """The share misclassified, or the mean squared error, for each k up to `most`, from one search."""
        points, ks = self.index.points, np.arange(1.0, most + 1)
        search = self.index.search_for(len(points), points.__getitem__, most + 2)
        chunks = self.chunks(search, len(points), 3 * most)

        def errors(rows: slice) -> np.ndarray:
            ballot = self.ballot(search, points[rows], ks, by_distance, np.arange(rows.start, rows.stop), most + 2)
            job.part(1 / len(chunks)).report(1)
            if len(self.class_totals) > 1:
                return self.weights[rows] @ (ballot.decisions != self.labels[rows, None])
            # Within a merged point, leaving out a row moves the others' mean away from it.
            within = self.scatter[rows] @ (1 + 1 / ballot.says) ** 2
            return self.weights[rows] @ (ballot.decisions - self.values[rows, None]) ** 2 + within

        return job.fold(errors, chunks) / self.weights.sum()


def _equal_rows(points: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
    """Each row's group and each group's first row; or None if a sample shows too few repeats to matter."""
    direction = np.random.default_rng(0).uniform(1, 2, points.shape[1])
    sample = points[:: len(points) // _SAMPLED_FOR_REPEATS + 1]
    if len(np.unique(np.einsum("ij,j->i", sample, direction))) > 0.98 * len(sample):
        return None
    group = pd.factorize(pd.factorize(np.einsum("ij,j->i", points, direction))[0] * (labels.max() + 1) + labels)[0]
    firsts = np.empty(group.max() + 1, np.intp)
    firsts[group[::-1]] = np.arange(len(group))[::-1]
    # Different rows can share a projection; those keep groups of their own.
    strangers = np.flatnonzero((points != points[firsts[group]]).any(axis=1))
    group[strangers] = len(firsts) + np.arange(len(strangers))
    return group, np.r_[firsts, strangers]
