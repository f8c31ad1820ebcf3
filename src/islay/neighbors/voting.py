"""From a query's nearest neighbours to its prediction: the class with the most votes, or the mean response.

The neighbourhood for a given k is the nearest points whose weights add up to k, since a row of weight w counts as w
rows. As in R's ``class::knn``, it also has every point that is tied with the last of those. A point's vote is its
weight, or with distance weighting its weight divided by its distance. A tie in votes goes to the class whose neighbours
are nearer, and then to the larger class. So neither the order of the rows nor the names of the classes decide it.

Regression is treated as having one class: every label is 0. In classification, every response is 0.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from islay.data.columns import Matrix
from islay.jit.decorators import compiled
from islay.neighbors.search import NeighborIndex, Neighbors, NeighborSearch, find_neighbors
from islay.runtime.job import slices

WEIGHT, LABEL, RESPONSE = range(3)  # the columns of the table of point attributes

_TIE_TOLERANCE = 1e-9  # squared distances, or votes, that differ by less than this fraction are equal but for rounding
_SEARCH_GROWTH = 4  # how many times as many neighbours are sought when a tie runs past those that were found
_MAX_CHUNK_VALUES = 1 << 18  # in the arrays of one chunk of queries
_MIN_CHUNKS = 8  # so that several threads can share the work evenly
_MIN_CHUNK_SIZE = 128
_DUPLICATE_SAMPLE_SIZE = 1500
_MAX_DISTINCT_FRACTION = 0.98  # of that sample, above which merging duplicates would not repay its time


@dataclass(frozen=True)
class Votes:
    """The outcome of voting, for some queries and for one or more values of k."""

    predictions: np.ndarray  # (n_queries, n_ks): the index of the winning class, or the mean response
    totals: np.ndarray  # (n_queries, n_ks): the sum of all the votes
    by_class: np.ndarray  # (n_queries, n_classes): each class's votes, at the last k


class LeftOutRows(NamedTuple):
    """For each query, the reference point that holds the row to leave out (or -1), and that row's weight."""

    indices: np.ndarray
    weights: np.ndarray

    @classmethod
    def none(cls, n_queries: int) -> "LeftOutRows":
        return cls(np.full(n_queries, -1), np.zeros(n_queries))

    def take(self, queries: np.ndarray | slice) -> "LeftOutRows":
        return LeftOutRows(self.indices[queries], self.weights[queries])


class ReferenceSet:
    """The training rows as the points that vote.

    Where duplicates are common, rows with the same predictors and class become one point, which has their total weight
    and their mean response. A tie among thousands of equal rows then costs no more than a small one. `point_of_row`
    maps each training row to its point, and `weights`, `labels` and `responses` are those of the points.
    """

    def __init__(self, points: Matrix, weights: np.ndarray, labels: np.ndarray, responses: np.ndarray) -> None:
        self.class_totals = np.bincount(labels, weights)
        duplicates = _group_duplicates(points, labels)
        self.is_merged = duplicates is not None
        if duplicates is None:
            self.point_of_row = np.arange(len(labels))
        else:
            self.point_of_row, first_rows = duplicates
            response_sums = np.bincount(self.point_of_row, weights * responses)
            weights = np.bincount(self.point_of_row, weights)
            responses = response_sums / weights
            points = points[first_rows]
            labels = labels[first_rows]
        self.index = NeighborIndex(points)
        # A point's three attributes are side by side, so that one read of memory fetches them all.
        self._attributes = np.column_stack([weights, labels, responses])
        self.weights, self.labels, self.responses = self._attributes.T

    def chunks(self, search: NeighborSearch, n_queries: int, n_values_per_query: int) -> list[slice]:
        """Divide the queries into chunks of bounded memory, and into enough of them for several threads."""
        max_size = min(search.chunk_size, _MAX_CHUNK_VALUES // (n_values_per_query + len(self.class_totals)))
        return slices(n_queries, min(max_size, max(math.ceil(n_queries / _MIN_CHUNKS), _MIN_CHUNK_SIZE)))

    def vote(
        self,
        search: NeighborSearch,
        queries: Matrix,
        ks: np.ndarray,
        by_distance: bool,
        left_out: LeftOutRows,
        n_neighbors: int,
        neighbors: Neighbors | None = None,
    ) -> Votes:
        """Count the votes for each query at each of the increasing `ks`.

        The count starts from each query's `n_neighbors` nearest points, which are searched for unless the caller has
        them in `neighbors`. A query that uses them all may have a larger neighbourhood, and is done again with more.
        """
        n_queries, n_neighbors = queries.shape[0], min(n_neighbors, len(self.weights))
        if neighbors is None:
            neighbors = find_neighbors(search, queries, n_neighbors)
        predictions, totals = np.empty((2, n_queries, len(ks)))
        by_class = np.empty((n_queries, len(self.class_totals)))
        is_exhausted = np.empty(n_queries, bool)
        outputs = predictions, totals, by_class, is_exhausted
        _count_votes(*neighbors, self._attributes, self.class_totals, *left_out, ks, by_distance, *outputs)
        if n_neighbors < len(self.weights):
            exhausted = np.flatnonzero(is_exhausted)
            n_wider = _SEARCH_GROWTH * n_neighbors
            for chunk in slices(len(exhausted), _MAX_CHUNK_VALUES // n_wider):
                rows = exhausted[chunk]
                wider = self.vote(search, queries[rows], ks, by_distance, left_out.take(rows), n_wider)
                predictions[rows], totals[rows], by_class[rows] = wider.predictions, wider.totals, wider.by_class
        return Votes(predictions, totals, by_class)


def _group_duplicates(points: Matrix, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
    """Return each row's group of equal rows and each group's first row, or None if a sample shows few duplicates.

    Rows are hashed by their projection on a random direction, which is much quicker than sorting them.
    """
    generator = np.random.default_rng(0)
    direction = generator.uniform(1, 2, points.shape[1])

    def project(rows: Matrix) -> np.ndarray:
        return rows @ direction if sparse.issparse(rows) else np.einsum("ij,j->i", rows, direction)

    # The sample is random, since in a sorted table an evenly spaced one would step over the runs of equal rows.
    sample_size = min(len(labels), _DUPLICATE_SAMPLE_SIZE)
    sample = points[generator.choice(len(labels), sample_size, replace=False, shuffle=False)]
    if len(np.unique(project(sample))) > _MAX_DISTINCT_FRACTION * sample_size:
        return None
    projection_codes = pd.factorize(project(points))[0]
    groups = pd.factorize(projection_codes * (labels.max() + 1) + labels)[0]
    first_rows = np.empty(groups.max() + 1, np.intp)
    first_rows[groups[::-1]] = np.arange(len(groups))[::-1]  # written backwards, so that the first row is kept
    # Different rows can have the same projection. Each such row becomes a group by itself.
    collisions = np.flatnonzero((points != points[first_rows[groups]]).sum(axis=1))
    groups[collisions] = len(first_rows) + np.arange(len(collisions))
    return groups, np.r_[first_rows, collisions]


@compiled
def _count_votes(
    squared_distances: np.ndarray,
    indices: np.ndarray,
    attributes: np.ndarray,
    class_totals: np.ndarray,
    left_out_indices: np.ndarray,
    left_out_weights: np.ndarray,
    ks: np.ndarray,
    by_distance: bool,
    predictions: np.ndarray,
    totals: np.ndarray,
    by_class: np.ndarray,
    is_exhausted: np.ndarray,
) -> None:
    """Fill in the three arrays of `Votes`, and mark in `is_exhausted` the queries that used all their neighbours.

    The first two arguments are those of `Neighbors`, and `attributes` has a row for each point. The neighbourhoods of
    increasing `ks` are nested, so one pass over a query's sorted neighbours serves them all. While the weight taken is
    short of k, each neighbour extends the `radius`. After that, only neighbours within the radius are taken: the ties.
    """
    distance_sums = np.empty(len(class_totals))  # for each class, the sum of vote times distance
    for q in range(len(squared_distances)):
        class_votes = by_class[q]
        for label in range(len(class_votes)):
            class_votes[label] = distance_sums[label] = 0
        n_taken = 0
        weight_taken = total = response_sum = 0.0
        radius = -1.0  # squared
        has_exact_match = False
        for k_index in range(len(ks)):
            while n_taken < squared_distances.shape[1]:
                distance, point = squared_distances[q, n_taken], indices[q, n_taken]
                if weight_taken < ks[k_index] * (1 - _TIE_TOLERANCE):
                    radius = distance * (1 + _TIE_TOLERANCE)
                elif distance > radius:
                    break
                label = int(attributes[point, LABEL])
                vote = attributes[point, WEIGHT]
                if point == left_out_indices[q]:
                    vote -= left_out_weights[q]
                if vote > 0:
                    weight_taken += vote
                    has_exact_match = has_exact_match or distance == 0
                    if by_distance and distance > 0:  # 1 / 0 outweighs everything, so exact matches alone vote
                        vote = 0.0 if has_exact_match else vote / np.sqrt(distance)
                    class_votes[label] += vote
                    distance_sums[label] += vote * np.sqrt(distance)
                    total += vote
                    response_sum += vote * attributes[point, RESPONSE]
                n_taken += 1
            best = 0
            for label in range(1, len(class_votes)):
                lead = class_votes[label] - class_votes[best]
                if abs(lead) <= _TIE_TOLERANCE * class_votes[best]:
                    lead = distance_sums[best] - distance_sums[label]
                    if not abs(lead) > _TIE_TOLERANCE * distance_sums[best]:
                        lead = class_totals[label] - class_totals[best]
                best = label if lead > 0 else best
            predictions[q, k_index] = best if len(class_votes) > 1 else response_sum / total
            totals[q, k_index] = total
        is_exhausted[q] = n_taken == squared_distances.shape[1]
