"""One boosted model as it grows, with its loss on some validation rows after each round.

Boosting starts every row at the constant score that minimises the loss, plus its offset. Each round then adds a small
tree that was fitted to the loss's negative gradient: see Algorithm 8.2 of An Introduction to Statistical Learning, and
Friedman (2001), "Greedy function approximation: a gradient boosting machine", Annals of Statistics 29. With three
classes or more a row has a score for each, and a round has a tree for each. `n_outputs` is the number of scores.
"""

from typing import NamedTuple

import numpy as np

from islay.runtime.job import Job, slices
from islay.trees.boosting.booster import Booster
from islay.trees.boosting.ensemble import add_rounds, scores_by_round
from islay.trees.boosting.options import BoostingOptions
from islay.trees.core.binning import BinnedColumns, bin_columns
from islay.trees.core.layout import TreeCollector, Trees
from islay.trees.core.sample import TrainingSample

_MAX_VALIDATION_SCORES = 2_000_000  # bounds the memory for the validation rows' scores after each round


class BinnedSplit(NamedTuple):
    """Training rows with their bins, which models of different settings share, and perhaps validation rows."""

    training: TrainingSample
    binned: BinnedColumns
    validation: TrainingSample | None

    @property
    def validation_weight(self) -> float:
        return 0.0 if self.validation is None else float(self.validation.full_weights.sum())

    @classmethod
    def of(
        cls, training: TrainingSample, validation: TrainingSample | None, max_bins: int | None, job: Job
    ) -> "BinnedSplit":
        return cls(training, bin_columns(training.X, training.n_levels, job, max_bins, min_bytes=1), validation)


class BoostingRun:
    """Collects the trees that a `Booster` grows, with their gains and validation losses.

    A gain is the decrease in the residuals' sum of squares from the splits on one column.
    """

    def __init__(
        self, split: BinnedSplit, options: BoostingOptions, initial_scores: np.ndarray, max_threads: int, job: Job
    ) -> None:
        self.split = split
        self._loss = options.loss
        self._job = job.part(0)  # The caller of `grow` says what counts as progress.
        self.initial_scores = initial_scores
        self._n_outputs = len(initial_scores)
        self._collector = TreeCollector(split.training.n_levels)
        self._gains: list[np.ndarray] = []  # in arrays of n_features columns
        self._booster = Booster(
            split.training, split.binned, options, self._first_scores(split.training), max_threads, self._job
        )
        self._validation_scores = None if split.validation is None else self._first_scores(split.validation)
        self.validation_losses = np.empty(0)

    def _first_scores(self, sample: TrainingSample) -> np.ndarray:
        scores = np.tile(self.initial_scores, (len(sample), 1))
        return scores if sample.offsets is None else scores + sample.offsets[:, None]

    def grow(self, n_rounds: int, job: Job) -> None:
        """Add rounds, and report them as the progress of `job`."""
        validation = self.split.validation
        if validation is None:
            self._booster.run_with_workers(lambda: self._grow(n_rounds, self._collector, job))
            return
        for part in slices(n_rounds, _MAX_VALIDATION_SCORES // (len(validation) * self._n_outputs)):
            self._grow_and_validate(part.stop - part.start, validation)
            job.report(part.stop / n_rounds)

    def _grow_and_validate(self, n_rounds: int, validation: TrainingSample) -> None:
        assert self._validation_scores is not None
        batch = TreeCollector(validation.n_levels)
        self._booster.run_with_workers(lambda: self._grow(n_rounds, batch, self._job))
        trees = batch.trees()
        staged = scores_by_round(trees, self._validation_scores, validation.queries, self._job)
        self.validation_losses = np.append(self.validation_losses, self._loss.mean(staged, validation))
        self._validation_scores = staged[-1].copy()
        self._collector.add(trees)

    def _grow(self, n_rounds: int, collector: TreeCollector, job: Job) -> None:
        """Grow rounds in short calls, between which progress is shown and the fit can be interrupted.

        The gains need a row for each tree only if the last trees may be dropped. Otherwise a sum saves memory.
        """
        n_trees = n_rounds * self._n_outputs
        for part in slices(n_trees, self._booster.trees_per_call):
            trees, gains = self._booster.grow(part.stop - part.start)
            collector.add(trees)
            self._gains.append(gains.sum(axis=0, keepdims=True) if self.split.validation is None else gains)
            job.report(part.stop / n_trees)

    def trees(self, n_rounds: int) -> Trees:
        """Return the trees of the first rounds. The run cannot grow afterwards."""
        return self._collector.trees().first(n_rounds * self._n_outputs)

    def impurity_decrease(self, n_rounds: int) -> np.ndarray:
        return np.concatenate(self._gains)[: n_rounds * self._n_outputs].sum(axis=0)

    def training_loss(self, n_rounds: int) -> float:
        """Return the mean loss of the training rows. The booster has their scores, unless some trees are dropped."""
        sample, scores = self.split.training, self._booster.scores
        if n_rounds * self._n_outputs < self._booster.n_trees:
            scores = add_rounds(
                self.trees(n_rounds), self._first_scores(sample), sample.queries, [0, n_rounds], self._job
            )[0]
        return float(self._loss.mean(scores[None], sample)[0])
