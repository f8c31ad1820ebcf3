"""Choosing the number of rounds, and one of several settings, by the loss of held-out rows.

Each setting is boosted on every split in step, and its losses after each round are averaged over the splits. It stops
once that mean has not fallen for a while. The settings first run on a few of the splits, where any that cannot catch up
with the best is dropped, and the best then runs on all of them.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from islay.runtime.job import Job
from islay.trees.boosting.options import BoostingOptions
from islay.trees.boosting.run import BoostingRun

_N_SPLITS_TO_COMPARE = 4
_PROGRESS_PER_BATCH = 0.1  # of what is left, since the number of batches is not known

# Where the user has not said when to stop, these are divided by the learning rate to give numbers of rounds.
_MAX_TOTAL_RATE = 150
_MIN_PATIENCE = 2.5
_MAX_ROUNDS = 20_000
_PATIENCE_PER_ROUND = 0.15  # A loss that has taken long to fall is flat, and its noise hides its trend for longer.
# A fit has converged if it gains in that time less than this fraction of its loss. Outliers can make up nearly all of a
# loss, and a loss can be nearly 0, so it is taken to lie between these multiples of what has been gained so far.
_MIN_RELATIVE_GAIN = 5e-4
_LOSS_OVER_GAIN_RANGE = (0.02, 1.0)


@dataclass(frozen=True)
class StoppingRule:
    """Stop at `max_rounds`, or after `patience` rounds without a new lowest loss. With None, the patience adapts."""

    max_rounds: int | None
    patience: int | None

    def rounds_to_add(self, losses: np.ndarray, learning_rate: float) -> int:
        """Return how many more rounds must pass before the fit could stop, which is 0 if it stops now."""
        n_best = int(np.argmin(losses)) + 1 if len(losses) else 0
        n_left = (self.max_rounds or min(math.ceil(_MAX_TOTAL_RATE / learning_rate), _MAX_ROUNDS)) - len(losses)
        if self.patience is not None:
            return min(self.patience - (len(losses) - n_best), n_left)
        patience = math.ceil(max(_MIN_PATIENCE / learning_rate, _PATIENCE_PER_ROUND * n_best))
        if len(losses) > patience:
            lowest = losses[n_best - 1]
            gained = losses[0] - lowest
            typical_loss = np.clip(lowest, *np.multiply(_LOSS_OVER_GAIN_RANGE, gained))
            if losses[:-patience].min() - lowest <= _MIN_RELATIVE_GAIN * typical_loss:
                return 0
        return min(max(patience - (len(losses) - n_best), patience // 2), n_left)


@dataclass(eq=False)
class Trial:
    """One setting's runs on some splits. `index` is its place among the settings."""

    index: int
    options: BoostingOptions
    runs: list[BoostingRun]

    @property
    def losses(self) -> np.ndarray:
        """The mean loss of all the held-out rows after each round."""
        weights = [run.split.validation_weight for run in self.runs]
        return np.average([run.validation_losses for run in self.runs], axis=0, weights=weights)

    @property
    def attainable_loss(self) -> float:
        """A hopeful guess at the lowest loss: the rounds to come gain twice what the latter half so far did."""
        losses = self.losses
        return losses.min() - 2 * (losses[: len(losses) // 2 + 1].min() - losses.min())


def best_trial(
    candidates: Sequence[BoostingOptions],
    start_run: Callable[[int, BoostingOptions], BoostingRun],
    n_splits: int,
    rule: StoppingRule,
    job: Job,
) -> Trial:
    """Return the best candidate's runs on all the splits. ``start_run(split, options)`` begins one."""
    n_compared = min(n_splits, _N_SPLITS_TO_COMPARE) if len(candidates) > 1 else n_splits
    trials = [
        Trial(index, options, [start_run(split, options) for split in range(n_compared)])
        for index, options in enumerate(candidates)
    ]
    progress = job.part(n_compared / n_splits)
    best = _race(trials, rule, progress)
    del trials  # This frees the other candidates' memory.

    def catch_up(split: int) -> BoostingRun:
        run = start_run(split, best.options)
        run.grow(len(best.runs[0].validation_losses), job.part(1 / n_splits))
        return run

    best.runs += job.map(catch_up, range(n_compared, n_splits))
    return _race([best], rule, job.part(0))


def _race(trials: list[Trial], rule: StoppingRule, job: Job) -> Trial:
    """Grow the trials in batches of rounds until each has stopped or been dropped, and return the best."""
    done = 0.0
    while True:
        batches = []
        for trial in trials:
            if n_rounds := rule.rounds_to_add(trial.losses, trial.options.learning_rate):
                batches += [(run, n_rounds) for run in trial.runs]
        if not batches:
            return min(trials, key=lambda trial: trial.losses.min())
        job.map(lambda batch: batch[0].grow(batch[1], job.part(0)), batches)
        lowest = min(trial.losses.min() for trial in trials)
        trials = [trial for trial in trials if not trial.attainable_loss > lowest]
        done += _PROGRESS_PER_BATCH * (1 - done)
        job.report(done)
