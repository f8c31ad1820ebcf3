"""Sharing a comparison's time limit among its candidates.

1. Every main model gets a *pilot*: one fold, with the middle setting of its grid. That shows what a fit costs. A slow
   model that has nothing to tune, and does far worse there than the baseline does on any fold, is dropped.
2. The main models then run, the cheapest first. Each leaves the time that the later ones need untuned, and is tuned
   only if its share of the rest pays for that. Time is kept for the final fit too.
3. If time is left, those that had to go untuned are run again with tuning, the best first.
4. The optional models, which the catalog marks, then go through the same steps.

The forest and the optional models are *screened*: each is dropped as soon as screening.py finds it far behind the
best of the other main models. So the forest runs after those.

A model is ranked only if it has run on every fold in the same way. An error from fewer folds would not be comparable
with the others, and would be too high where those very folds caused the model to be dropped.

Work is stopped by giving it a job with a deadline, which raises OutOfTimeError. Without a time limit every number of
seconds here is infinite, there are no pilots, and every model is tuned.
"""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass

import numpy as np

from islay.errors import IslayError
from islay.model_selection.compare.candidates import Candidate
from islay.model_selection.compare.nested import NestedRun
from islay.model_selection.compare.screening import reason_to_drop
from islay.model_selection.experiment import Experiment
from islay.reporting.text import printable
from islay.runtime import clock
from islay.runtime.job import Job, OutOfTimeError

_RESERVED_SHARE = 0.03  # of the limit, for stopping a model and for collecting the results
_FINAL_FIT_COST = 1.5  # in fits to one fold
_MAX_PARALLEL_SPEEDUP = 2  # the most that folds side by side are expected to gain over a pilot, which runs alone
_OPTIONAL_PILOT_SHARE = 0.25  # of the time that a main model's pilot would get
_RETUNING_SHARE = 2 / 3  # of the time that is left
_EXTERNAL_RELATIVE_COST = 10  # for the progress bar, since the catalog does not know another library's model

# Dropping a model after its pilot.
_SLOW_SECONDS = 30  # for all the folds
_MAX_RATIO_TO_BASELINE = 2

# Dropping a model after one of its first folds.
_N_SCREENING_FOLDS = 3
_MIN_ROWS_TO_SCREEN = 2000  # on fewer, every model is quick and a few folds say little


@dataclass(eq=False)
class CandidateProgress:
    """How far one candidate has come."""

    candidate: Candidate
    job: Job  # its part of the progress bar
    share_left: float = 1.0  # of that part
    run: NestedRun | None = None  # None until it has finished a fold
    pilot_seconds: float = 0.0  # the time of one untuned fold, or of as much of it as ran
    pilot_timed_out: bool = False
    seconds: float = 0.0  # in total
    reason_left_out: str = ""  # empty unless it will not be ranked
    is_dropped: bool = False  # it was left out for being far behind

    @property
    def is_tunable(self) -> bool:
        return self.candidate.grid is not None and len(self.candidate.grid.settings) > 1

    def progress_part(self, share: float) -> Job:
        """Return a job for that share of the model's part of the progress bar, or for as much as is left of it."""
        share = min(share, self.share_left)
        self.share_left -= share
        return self.job.part(share)

    def drop(self, reason: str) -> None:
        self.reason_left_out = reason
        self.is_dropped = True

    @contextmanager
    def running(self) -> Iterator[None]:
        """Count the time of some work, and leave the candidate out if that work fails."""
        start = clock.now()
        try:
            yield
        except OutOfTimeError:
            self.reason_left_out = "Not every fold could be finished by the time limit. Raise it, or list fewer models."
        except IslayError as error:
            self.reason_left_out = str(error)
        self.seconds += clock.now() - start


class Scheduler:
    """Runs the candidates of one comparison. If it `drops_early`, it drops hopeless ones even with time to spare."""

    def __init__(self, experiment: Experiment, start: float, time_limit: float | None, drops_early: bool) -> None:
        self._experiment = experiment
        self._deadline = start + (time_limit or math.inf) * (1 - _RESERVED_SHARE)
        self._drops_early = drops_early and time_limit is not None
        # Time-ordered folds differ in size. The largest runs first, so that a pilot does not underestimate the rest.
        sizes = [len(split.pool) for split in experiment.folds.splits]
        self._folds: list[int] = np.argsort(np.negative(sizes), kind="stable").tolist()
        self._finished: list[CandidateProgress] = []  # the baseline is the first

    def run(self, candidates: Sequence[Candidate], job: Job) -> list[CandidateProgress]:
        """Run the candidates, of which the first is the baseline, and return what became of each."""
        kinds = [candidate.learner.kind for candidate in candidates]
        costs = [kind.relative_cost if kind else _EXTERNAL_RELATIVE_COST for kind in kinds]
        baseline, *models = (
            CandidateProgress(candidate, job.part(cost / sum(costs)))
            for candidate, cost in zip(candidates, costs, strict=True)
        )
        baseline.run = self._new_run(baseline, is_tuned=False)
        baseline.run.run_folds(self._folds, baseline.job)
        self._finished.append(baseline)

        main = [model for model in models if not model.candidate.is_optional]
        optional = [model for model in models if model.candidate.is_optional]
        for group, share in ((main, 1.0), (optional, _OPTIONAL_PILOT_SHARE if main else 1.0)):
            self._run_pilots(group, share)
            self._run_group(group)
        return [baseline, *models]

    def _run_pilots(self, models: Sequence[CandidateProgress], share: float) -> None:
        for index, model in enumerate(models):
            with model.running():
                job = self._job(model, self._seconds_left)
                job.report()
                model.candidate = model.candidate.prepared(self._experiment, job)
                self._run_pilot(model, share * self._pilot_allowance(n_waiting=len(models) - index))
            if model.reason_left_out:
                model.progress_part(1).report(1)

    def _run_group(self, models: Sequence[CandidateProgress]) -> None:
        """Take steps 2 and 3 for the main models, or for the optional ones."""
        queue = [model for model in models if not model.reason_left_out]
        queue.sort(key=lambda model: (self._stage(model), model.pilot_timed_out, model.pilot_seconds))
        for index, model in enumerate(queue):
            with model.running():
                self._run_in_full(model, later=queue[index + 1 :])
            model.progress_part(1).report(1)
        for model in sorted((model for model in queue if not model.reason_left_out), key=self._error):
            with model.running():
                self._rerun_with_tuning(model)

    @property
    def _seconds_left(self) -> float:
        """The time until the deadline, less enough for the final fit of the slowest model that has finished."""
        slowest = max(max(model.run.max_fit_seconds, model.pilot_seconds) for model in self._finished if model.run)
        return self._deadline - clock.now() - _FINAL_FIT_COST * slowest

    def _new_run(self, model: CandidateProgress, is_tuned: bool) -> NestedRun:
        assert model.candidate.grid is not None
        return NestedRun(model.candidate.learner, model.candidate.grid, self._experiment, is_tuned)

    def _job(self, model: CandidateProgress, seconds: float, n_folds: int = 0) -> Job:
        """Return a job that stops after that time, and moves the progress bar by that many folds."""
        description = f"Comparing: {printable(model.candidate.name)}"
        return model.progress_part(n_folds / len(self._folds)).within(seconds, description)

    def _pilot_allowance(self, n_waiting: int) -> float:
        """Return the time for one pilot. A model that needs more could not finish, or would leave others no time."""
        return self._seconds_left / max(n_waiting + 1, (len(self._folds) + 1) / _MAX_PARALLEL_SPEEDUP)

    def _run_pilot(self, model: CandidateProgress, seconds: float) -> None:
        if math.isinf(seconds):
            return
        run = self._new_run(model, is_tuned=False)
        start = clock.now()
        try:
            run.run_folds(self._folds[:1], self._job(model, seconds))
            model.run = run
            model.pilot_timed_out = False
        except OutOfTimeError:
            model.pilot_timed_out = True
        except IslayError:
            if not model.is_tunable:  # otherwise another setting may fit
                raise
        model.pilot_seconds = clock.now() - start

    def _untuned_seconds(self, model: CandidateProgress) -> float:
        """Estimate the time for a model's remaining folds and its final fit. None is kept if its pilot timed out."""
        n_finished_folds = 0 if model.run is None else 1
        n_fits = len(self._folds) + _FINAL_FIT_COST - n_finished_folds
        return 0.0 if model.pilot_timed_out else model.pilot_seconds * n_fits

    def _run_in_full(self, model: CandidateProgress, later: Sequence[CandidateProgress]) -> None:
        """Run a model on all the folds, with tuning if the time allows it, and leave time for the `later` models."""
        # A pilot that timed out is repeated if it can now have much longer.
        if model.pilot_timed_out:
            allowance = self._pilot_allowance(n_waiting=1)
            if allowance > _MAX_PARALLEL_SPEEDUP * model.pilot_seconds:
                self._run_pilot(model, allowance)
        seconds_left = self._seconds_left
        needed = self._untuned_seconds(model)
        if self._drops_early and needed > _SLOW_SECONDS and self._is_far_behind_baseline(model):
            model.drop("It is slow, and on its first fold its error was over twice the baseline's on any fold.")
            return
        if model.pilot_timed_out or needed > _MAX_PARALLEL_SPEEDUP * seconds_left:
            raise OutOfTimeError

        # The spare time is what remains after this model, and each later one that fits, has run untuned. For tuning,
        # this model gets an equal share of it with the later tunable ones, and never more than half.
        needed_later = [self._untuned_seconds(other) for other in later]
        spare = max(seconds_left - needed, 0.0)
        for seconds in needed_later:
            if seconds <= spare:
                spare -= seconds
        deadline = clock.now() + min(needed + spare, seconds_left) - _FINAL_FIT_COST * model.pilot_seconds
        n_tunable = 1 + sum(other.is_tunable for other in later)
        tuned_run = self._start_tuned_run(model, needed + spare / max(n_tunable, 2))
        run = model.run = tuned_run or model.run or self._new_run(model, is_tuned=False)

        is_short_of_time = needed + sum(needed_later) > seconds_left / 2
        may_drop = self._is_always_screened(model) or (model.candidate.is_optional and is_short_of_time)
        if may_drop and (reason := self._screen(model, run, deadline)):
            model.drop(reason)
            return
        self._run_folds(model, run, self._folds, deadline)
        self._finished.append(model)

    def _is_always_screened(self, model: CandidateProgress) -> bool:
        is_long = len(self._experiment.dataset) >= _MIN_ROWS_TO_SCREEN
        return self._drops_early and is_long and model.candidate.is_screened

    def _screen(self, model: CandidateProgress, run: NestedRun, deadline: float) -> str | None:
        """Run the first folds one at a time, and return a reason as soon as the model is far behind."""
        # The order within a group depends on the clock, so the rival is among the models that finish first in any case.
        earlier = [other for other in self._finished if self._stage(other) < self._stage(model)]
        rival = min(earlier, key=lambda other: (self._error(other), other.candidate.complexity))
        assert rival.run is not None
        for fold in self._folds[: min(_N_SCREENING_FOLDS, len(self._folds) - 1)]:
            self._run_folds(model, run, [fold], deadline)
            if reason := reason_to_drop(run, rival.run, rival.candidate.name):
                return reason
        return None

    def _stage(self, model: CandidateProgress) -> tuple[bool, bool]:
        """Return a key that puts the optional models last, and before them the others that may be dropped."""
        return model.candidate.is_optional, self._is_always_screened(model)

    def _rerun_with_tuning(self, model: CandidateProgress) -> None:
        """Replace an untuned run by a tuned one if that finishes. Keeping the better of the two would be biased."""
        if model.run is None or model.run.is_tuned:
            return
        deadline = clock.now() + self._seconds_left
        with suppress(OutOfTimeError, IslayError):
            if run := self._start_tuned_run(model, self._seconds_left * _RETUNING_SHARE):
                self._run_folds(model, run, self._folds, deadline - _FINAL_FIT_COST * run.max_fit_seconds)
                model.run = run

    def _start_tuned_run(self, model: CandidateProgress, seconds: float) -> NestedRun | None:
        """Run the first fold with tuning. Return None if that shows that all the folds would take over `seconds`."""
        run = self._new_run(model, is_tuned=True)
        run.max_fold_seconds = seconds / (len(self._folds) + 1)
        if not model.is_tunable or run.max_fold_seconds < model.pilot_seconds:
            return None
        with suppress(OutOfTimeError):
            if not math.isinf(seconds):
                run.run_folds(self._folds[:1], self._job(model, run.max_fold_seconds, n_folds=1))
            return run
        return None

    def _run_folds(self, model: CandidateProgress, run: NestedRun, folds: Sequence[int], deadline: float) -> None:
        """Run those of the folds that have not finished."""
        if waiting := [fold for fold in folds if fold not in run.results]:
            run.run_folds(waiting, self._job(model, deadline - clock.now(), len(waiting)))

    def _error(self, model: CandidateProgress) -> float:
        assert model.run is not None
        return self._experiment.scorer.overall_error(model.run.predictions(range(len(self._folds))))

    def _is_far_behind_baseline(self, model: CandidateProgress) -> bool:
        """Judge a pilot. That of a tunable model says too little, since another setting may do much better."""
        baseline, scorer = self._finished[0].run, self._experiment.scorer
        if model.run is None or baseline is None or model.is_tunable:
            return False
        pilot_fold = self._folds[0]
        pilot_loss = scorer.fold_loss(pilot_fold, model.run.results[pilot_fold].predictions)
        baseline_losses = [scorer.fold_loss(fold, result.predictions) for fold, result in baseline.results.items()]
        max_ratio = _MAX_RATIO_TO_BASELINE**2 if scorer.metric.is_root else _MAX_RATIO_TO_BASELINE
        return bool(pilot_loss > max_ratio * np.fmax.reduce(baseline_losses))
