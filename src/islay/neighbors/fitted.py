"""A fitted nearest-neighbour model, which is its scaled training rows, and the loop that answers queries in chunks."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

import numpy as np
from scipy import sparse

from islay.data.affine import shift_and_scale
from islay.data.columns import Matrix
from islay.data.scaling import Scaling
from islay.design.design import Design
from islay.design.rows import QueryRows
from islay.design.training import RowCounts
from islay.neighbors.search import NeighborIndex, NeighborSearch, find_neighbors
from islay.neighbors.voting import LeftOutRows, ReferenceSet, Votes
from islay.records import Floats, Integers, are_indices, require, stored
from islay.runtime.job import Job

ChunkResult = TypeVar("ChunkResult")

SUM_TOLERANCE = 1e-12  # relative, for comparing sums that may differ by rounding alone


@dataclass(frozen=True)
class FittedKNN:
    """What a KNN model saves. The arrays have an entry for each training row, except the last."""

    scaling: Scaling
    points: Floats | sparse.csr_array  # the encoded rows, after `scaling`
    weights: Floats
    labels: Integers  # indices of classes, which are all 0 in regression
    responses: Floats = stored("values")  # all 0 in classification
    row_positions: Integers = stored("positions")  # in the table that was given to `fit`
    k: int = stored()
    by_distance: bool = stored()
    leave_one_out_errors: Floats = stored("errors")  # for k = 1, 2, ..., or empty if k was given

    def check(self, design: Design, counts: RowCounts) -> None:
        self.scaling.check(design.width)
        n_samples = counts.used
        n_classes = len(design.response.classes or [0])
        require(self.points.shape == (n_samples, design.width), "rows")
        per_row = self.weights, self.labels, self.responses, self.row_positions
        require(all(array.shape == (n_samples,) for array in per_row), "rows")
        require(are_indices(self.labels, n_classes) and len(np.unique(self.labels)) == n_classes, "list of classes")
        max_k = self.weights.sum() * (1 + SUM_TOLERANCE)
        require((self.weights > 0).all() and 1 <= self.k <= max_k, "number of neighbours")
        errors = self.leave_one_out_errors
        require(errors.ndim == 1 and (not len(errors) or self.k <= len(errors)), "list of errors")

    def vote(
        self, queries: QueryRows, ks: Sequence[int], output: Callable[[Votes], np.ndarray], job: Job
    ) -> list[np.ndarray]:
        """Return the `output` of the queries' votes for each of `ks`, from one search. No k may exceed the model's."""
        references = self.references
        n_neighbors = min(self.k + 1, len(references.weights))  # the extra one shows whether the k-th is tied

        def vote_on_chunk(search: NeighborSearch, chunk: Matrix) -> list[np.ndarray]:
            left_out = LeftOutRows.none(chunk.shape[0])
            neighbors = find_neighbors(search, chunk, n_neighbors)
            return [
                output(
                    references.vote(
                        search, chunk, np.array([float(k)]), self.by_distance, left_out, n_neighbors, neighbors
                    )
                )
                for k in ks
            ]

        by_chunk = self._map_chunks(vote_on_chunk, queries, references.index, self.k, job)
        return [np.concatenate(outputs) for outputs in zip(*by_chunk, strict=True)]

    def nearest_rows(self, queries: QueryRows, n_neighbors: int, job: Job) -> tuple[np.ndarray, np.ndarray]:
        """Return the distances to each query's nearest training rows, and those rows' positions in their table."""
        by_chunk = self._map_chunks(
            lambda search, chunk: find_neighbors(search, chunk, n_neighbors), queries, self._row_index, n_neighbors, job
        )
        squared_distances, indices = (np.concatenate(arrays) for arrays in zip(*by_chunk, strict=True))
        return np.sqrt(squared_distances), self.row_positions[indices]

    def _map_chunks(
        self,
        function: Callable[[NeighborSearch, Matrix], ChunkResult],
        queries: QueryRows,
        index: NeighborIndex,
        k: int,
        job: Job,
    ) -> list[ChunkResult]:
        """Choose a search of `index`, and call `function` with it and each chunk of scaled queries."""
        center, multiplier = self.scaling.center, self.scaling.multiplier

        def read_scaled(rows: slice | np.ndarray) -> Matrix:
            return shift_and_scale(queries.read(rows), center, multiplier, sparse.issparse(self.points))

        search = index.choose_search(queries.size, read_scaled, k + 1)
        chunks = self.references.chunks(search, queries.size, k)
        return job.map_with_progress(lambda rows: function(search, read_scaled(rows)), chunks)

    @cached_property
    def references(self) -> ReferenceSet:
        return ReferenceSet(self._writable_points, self.weights, self.labels, self.responses)

    @cached_property
    def _row_index(self) -> NeighborIndex:
        """An index in which every training row is a point, even where the reference set has merged duplicates."""
        return NeighborIndex(self._writable_points) if self.references.is_merged else self.references.index

    @property
    def _writable_points(self) -> Matrix:
        """Compiled functions take writable arrays, and those of a memory-mapped pickle are read-only."""
        return self.points if sparse.issparse(self.points) else np.require(self.points, requirements=["C", "W"])

    def __getstate__(self) -> dict[str, object]:
        """Leave the search structures out of a pickle. They are built again on first use."""
        return {name: value for name, value in vars(self).items() if name not in ("references", "_row_index")}
