"""The outputs of tree models for rows that have been given other values, for partial dependence and importance.

Every such model turns sums of leaves into its outputs, and `predict/variation_loops.py` finds the sums for all of a
row's variations at once. For shuffles of small trees, `predict/leaf_mask_loops.py` is quicker still.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from islay.base.dependence.variations import Variations
from islay.data.columns import Columns
from islay.design.offsets import offset_names
from islay.design.rows import QueryRows
from islay.runtime.job import Job, slices
from islay.trees.core.layout import Trees
from islay.trees.factors.encoding import FactorEncoding, encoded_queries
from islay.trees.predict.blocks import PredictionBlock, concatenate_blocks, map_prediction_blocks
from islay.trees.predict.leaf_mask_loops import MAX_LEAVES, N_WORK_ROWS, add_changes_by_masks
from islay.trees.predict.row_wise_loops import ADD_PROPORTIONS, ADD_VALUES
from islay.trees.predict.variation_loops import (
    MAX_POINTS,
    MAX_REPEATS,
    N_PATHS,
    PATH_FIELDS,
    add_grid_steps,
    add_shuffled_changes,
)

_GRID_ROWS = 512
_SHUFFLED_VALUES = 60_000  # the keys and the changes of a block of rows, which should stay in the cache
_MIN_SHUFFLED_ROWS = 32
# Compiled code cannot be interrupted, so each call is kept short.
_TREES_PER_CALL = 100
_PATHS_PER_CALL = 5_000_000
_TREES_PER_TASK = 50
_MAX_TASKS = 8  # each has totals of its own, which must be added up


class LeafSums(NamedTuple):
    """How a model adds up its leaves. `finish` takes totals of the shape (n_rows, n_totals) to the outputs.

    `has_classes` says that a leaf adds its classes' proportions, and not its value.
    """

    trees: Trees
    n_totals: int
    has_classes: bool
    finish: Callable[[np.ndarray], np.ndarray]
    offsets: Callable[[np.ndarray], np.ndarray] | None = None  # takes encoded rows to what they add to the totals

    def totals(self, queries: QueryRows, encoding: FactorEncoding | None, job: Job) -> np.ndarray:
        accumulation = ADD_PROPORTIONS if self.has_classes else ADD_VALUES
        blocks = map_prediction_blocks(
            self.trees, encoded_queries(queries, encoding), lambda block: block.totals(self.n_totals, accumulation), job
        )
        return concatenate_blocks(blocks)


@dataclass(frozen=True)
class TreeVariations(Variations):
    sums: LeafSums
    encoding: FactorEncoding | None

    def at(self, names: Sequence[str], points: Columns) -> np.ndarray:
        if (own := self.own_columns(names)) is None:
            return super().at(names, points)
        trees, n_totals, has_classes, *_ = self.sums
        keys, point_keys = self._keys, self._block(self.encoded_points(names, points)).keyed[0]
        is_varied = np.r_[False, np.isin(self._sources, own)]
        bounds = self._bounds
        totals = np.empty((len(points), len(keys), n_totals))

        def fill(task: tuple[slice, slice]) -> None:
            some_points, rows = task
            steps = np.zeros((rows.stop - rows.start, some_points.stop - some_points.start + 1, n_totals))
            scratch = np.empty((6, max(np.diff(bounds).max(), len(steps), MAX_POINTS) + 2), np.int64)
            for batch in slices(len(trees), _TREES_PER_CALL):
                self.job.report()
                forest = trees.nodes, trees.sets, trees.leaf_proportions, bounds[batch.start : batch.stop + 1]
                varied = keys[rows], point_keys[some_points], is_varied
                add_grid_steps(*varied, *forest, batch.start, has_classes, steps, scratch)
            totals[some_points, rows] = np.cumsum(steps[:, :-1], axis=1).swapaxes(0, 1)

        blocks = slices(len(keys), _GRID_ROWS)
        self.job.map(fill, [(some, rows) for some in slices(len(points), MAX_POINTS) for rows in blocks])
        if self.sums.offsets is not None:
            totals += self.sums.offsets(self.encoded)
        return self._outputs_of(totals)

    def shuffled(self, names: Sequence[str], donors: np.ndarray) -> list[np.ndarray]:
        own = {name: columns for name in names if (columns := self.own_columns([name])) is not None}
        found = {name: self._shuffled(name, donors) for name in names if name not in own}
        if own:
            predictors = np.full(self.design.width, len(own))
            for index, columns in enumerate(own.values()):
                predictors[columns] = index
            predictors = np.r_[len(own), predictors[self._sources]]
            if not self.sums.has_classes and np.diff(self._bounds).max() < 2 * MAX_LEAVES:
                changes = self._changes_by_masks(predictors, donors)
            else:
                batches = slices(len(donors), MAX_REPEATS)
                changes = np.concatenate([self._changes_by_paths(predictors, donors[some]) for some in batches], axis=1)
            changes += self._totals
            found.update(zip(own, self.job.map(self._outputs_of, list(changes)), strict=True))
        return [found[name] for name in names]

    def own_columns(self, names: Sequence[str]) -> np.ndarray | None:
        """An offset acts outside the trees, so its predictor is varied in the plain way."""
        own, n_offsets = super().own_columns(names), len(offset_names(self.design))
        return None if own is None or (own >= self.design.width - n_offsets).any() else own

    def _changes_by_masks(self, predictors: np.ndarray, donors: np.ndarray) -> np.ndarray:
        """Do as `_changes_by_paths`, for small trees whose leaves hold values."""
        trees, n_predictors, key_columns = self.sums.trees, predictors[0], np.ascontiguousarray(self._keys.T)
        shuffles = key_columns, np.ascontiguousarray(donors), predictors

        def of_trees(task: slice) -> np.ndarray:
            changes = np.zeros((n_predictors, self.sums.n_totals, *donors.shape))
            row_scratch = np.empty((N_WORK_ROWS + min(n_predictors + 1, MAX_LEAVES), donors.shape[1]), np.int64)
            scratch = row_scratch, np.empty((3, 2 * MAX_LEAVES), np.int64)
            trees_per_call = max(_PATHS_PER_CALL // donors.size, 1)
            for start in range(task.start, task.stop, trees_per_call):
                self.job.report()
                bounds = self._bounds[start : min(start + trees_per_call, task.stop) + 1]
                add_changes_by_masks(*shuffles, trees.nodes, trees.sets, bounds, start, changes, *scratch)
            return changes

        tasks = slices(len(trees), max(_TREES_PER_TASK, -(-len(trees) // _MAX_TASKS)))
        return self.job.fold(of_trees, tasks).transpose(0, 2, 3, 1)

    def _changes_by_paths(self, predictors: np.ndarray, donors: np.ndarray) -> np.ndarray:
        """Return the changes in the totals, of the shape (n_predictors, n_repeats, n_rows, n_totals)."""
        (trees, n_totals, has_classes, *_), keys, n_predictors = self.sums, self._keys, predictors[0]
        is_shuffled = predictors < n_predictors
        changes = np.empty((n_predictors, *donors.shape, n_totals))

        def fill(rows: slice) -> None:
            # A repeat or a column that is not in use keeps the row's own keys, and so never leaves its path.
            donor_keys = np.repeat(keys[rows, :, None], MAX_REPEATS, axis=2)
            np.copyto(
                donor_keys[..., : len(donors)], keys[donors[:, rows]].transpose(1, 2, 0), where=is_shuffled[:, None]
            )
            block = np.zeros((len(donor_keys), n_predictors + 1, MAX_REPEATS, n_totals))
            paths = np.empty((N_PATHS + n_predictors * MAX_REPEATS) * (PATH_FIELDS + 1), np.int64)
            for batch in slices(len(trees), _TREES_PER_CALL):
                self.job.report()
                forest = trees.nodes, trees.sets, trees.leaf_proportions, trees.roots[batch]
                scratch = np.zeros(n_predictors + 1, np.int64), paths
                add_shuffled_changes(
                    keys[rows], donor_keys, predictors, *forest, batch.start, has_classes, block, *scratch
                )
            changes[:, :, rows] = block[:, :-1, : len(donors)].transpose(1, 2, 0, 3)

        values_per_row = MAX_REPEATS * (keys.shape[1] + n_predictors * n_totals)
        self.job.map(fill, slices(len(keys), max(_SHUFFLED_VALUES // values_per_row, _MIN_SHUFFLED_ROWS)))
        return changes

    def _outputs_of(self, totals: np.ndarray) -> np.ndarray:
        return self.sums.finish(totals.reshape(-1, totals.shape[2])).reshape(*totals.shape[:2], -1)

    def _block(self, X: np.ndarray) -> PredictionBlock:
        queries = encoded_queries(QueryRows.of(X), self.encoding)
        return PredictionBlock.of(self.sums.trees, queries, slice(0, len(X)), self.job)

    @cached_property
    def _bounds(self) -> np.ndarray:
        """Each tree's first node, and then the number of nodes."""
        return np.append(self.sums.trees.roots, len(self.sums.trees.nodes))

    @cached_property
    def _keys(self) -> np.ndarray:
        return self._block(self.encoded).keyed[0]

    @cached_property
    def _totals(self) -> np.ndarray:
        totals = self.sums.totals(QueryRows.of(self.encoded), self.encoding, self.job.part(0))
        return totals if self.sums.offsets is None else totals + self.sums.offsets(self.encoded)

    @cached_property
    def outputs(self) -> np.ndarray:
        if self.own_columns([]) is None:  # the rows are too many to encode at once
            return self._predicted(self.rows)
        return self.sums.finish(self._totals.copy())

    @property
    def _sources(self) -> np.ndarray:
        """The design's column from which each of the trees' columns is made."""
        return np.arange(self.design.width) if self.encoding is None else self.encoding.sources
