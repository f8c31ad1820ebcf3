"""Fitting a boosting model to arrays: for a given number of rounds, or for as many as some held-out rows support.

The model of a validated fit is the mean of those that were fitted to the splits. It is not refitted to all the rows.
With several folds every row is in most of those models, and their mean varies less than one model of all rows would.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from islay.runtime.job import Job
from islay.trees.boosting.ensemble import BoostedTrees
from islay.trees.boosting.losses import Loss
from islay.trees.boosting.options import BoostingOptions
from islay.trees.boosting.run import BinnedSplit, BoostingRun
from islay.trees.boosting.validation import StoppingRule, best_trial
from islay.trees.core.layout import TreeCollector, Trees
from islay.trees.core.sample import TrainingSample
from islay.trees.factors.encoder import FactorEncoder, encode_sample
from islay.trees.factors.encoding import by_source


@dataclass(frozen=True)
class BoostingProblem:
    """The training rows, and what is the same in every model that is fitted to some of them."""

    encoder: FactorEncoder
    loss: Loss
    max_bins: int | None
    seed: int

    def all_rows(self, validation: TrainingSample | None, job: Job) -> BinnedSplit:
        """Return the split that trains on every row, and validates on other rows if there are any."""
        training, encoding = self.encoder.cross_fitted(self.seed)
        return BinnedSplit.of(training, validation and encode_sample(validation, encoding), self.max_bins, job)

    def splits(self, holdouts: Sequence[np.ndarray], job: Job) -> list[BinnedSplit]:
        """Return a split for each hold-out. Its factors are encoded, and its bins found, from its training rows."""
        sample = self.encoder.sample

        def split(index: int) -> BinnedSplit:
            held_out = holdouts[index]
            kept = sample.weights - held_out
            training, encoding = self.encoder.cross_fitted(self.seed + index, np.flatnonzero(kept))
            validation = replace(sample.take(np.flatnonzero(held_out)), weights=held_out[held_out > 0])
            training = replace(training, weights=kept[kept > 0])
            return BinnedSplit.of(training, encode_sample(validation, encoding), self.max_bins, job)

        return job.map(split, range(len(holdouts)))

    def fit(self, split: BinnedSplit, options: BoostingOptions, n_rounds: int, job: Job) -> BoostedTrees:
        run = BoostingRun(split, options, self.loss.best_constant(split.training), job.threads, job)
        run.grow(n_rounds, job)
        return self._mean_model([run], n_rounds, run.validation_losses, job)

    def fit_validated(
        self, splits: Sequence[BinnedSplit], candidates: Sequence[BoostingOptions], rule: StoppingRule, job: Job
    ) -> tuple[BoostedTrees, int]:
        """Return the model of the candidate and the rounds with the lowest validation loss, and that one's index."""
        # A split that lacks a rare class would start with a probability of 0 for it, and outvote all the others.
        has_all_classes = all(split.training.class_totals.all() for split in splits)
        initial_scores = self.loss.best_constant(
            splits[0].training if len(splits) == 1 and has_all_classes else self.encoder.sample
        )
        n_threads = -(-job.threads // len(splits))

        def start_run(split: int, options: BoostingOptions) -> BoostingRun:
            return BoostingRun(
                splits[split], replace(options, seed=options.seed + split), initial_scores, n_threads, job
            )

        best = best_trial(candidates, start_run, len(splits), rule, job)
        losses = best.losses
        return self._mean_model(best.runs, int(losses.argmin()) + 1, losses, job), best.index

    def _mean_model(
        self, runs: Sequence[BoostingRun], n_rounds: int, validation_losses: np.ndarray, job: Job
    ) -> BoostedTrees:
        sample, encoding = self.encoder.sample, self.encoder.encoding()
        training_loss = float(np.mean(job.map(lambda run: run.training_loss(n_rounds), runs)))
        impurity_decrease = np.mean([run.impurity_decrease(n_rounds) for run in runs], axis=0)
        is_binned = any(run.split.binned.bin_edges.is_binned.any() for run in runs)
        return BoostedTrees(
            trees=_averaged([run.trees(n_rounds) for run in runs], n_rounds),
            initial_scores=runs[0].initial_scores,
            response_scale=sample.unit,
            max_bins=self.max_bins if self.max_bins and is_binned else 0,
            impurity_decrease=by_source(impurity_decrease, encoding, len(sample.n_levels)),
            training_loss=training_loss,
            validation_losses=validation_losses,
            n_models=len(runs),
            has_log_link=self.loss.has_log_link,
            encoding=encoding,
        )


def _averaged(models: Sequence[Trees], n_rounds: int) -> Trees:
    """Return the trees of the models' mean, in the order that `ensemble` describes. The models are used up."""
    if len(models) == 1:
        return models[0]
    collector = TreeCollector(models[0].n_levels)
    for model in models:
        collector.add(model)
    trees = collector.trees()
    trees = trees.reordered(np.arange(len(trees)).reshape(len(models), n_rounds, -1).swapaxes(0, 1).ravel())
    trees.values[trees.child_offsets == 0] /= len(models)
    return trees
