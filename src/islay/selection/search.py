"""The errors of a grid's candidates on some folds, and the choice among them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from islay.errors import DataError, IslayError, OptionError
from islay.runtime.job import Job
from islay.selection.folds import Split
from islay.selection.grids import Grid
from islay.selection.metrics import Forecast, Judge, Metric
from islay.selection.paths import forecasts_along, path_of
from islay.selection.study import Study
from islay.selection.trials import Trial, with_settings


@dataclass(frozen=True, eq=False)
class Search:
    """A candidate that some fold cannot fit has an error of NaN, and a reason."""

    grid: Grid
    errors: np.ndarray
    standard_errors: np.ndarray
    reasons: dict[int, str]
    fitted: Any = None  # the least error's model on all these rows, where the search had to make it

    @property
    def least(self) -> int:
        """Of equal errors, the simplest."""
        return simplest_within(self.errors, self.grid.complexity, np.nanmin(self.errors))

    def choice(self, rule: str) -> int:
        margin = np.nan_to_num(self.standard_errors[self.least]) * (rule == "1se")
        return simplest_within(self.errors, self.grid.complexity, self.errors[self.least] + margin)


def simplest_within(errors: np.ndarray, complexity: np.ndarray, bound: float) -> int:
    within = np.flatnonzero(errors <= bound * (1 + 1e-12))
    return int(within[np.lexsort((errors[within], complexity[within].round(9)))[0]])


def in_turn(job: Job, function: Callable[[Any, Job], Any], items: Sequence[Any], most: int) -> list[Any]:
    """On the job's threads, which the fits that each item makes share."""

    def run(item: Any) -> Any:
        part = job.part(1 / len(items))
        with part.hosting():
            result = function(item, part)
        part.report(1)
        return result

    return job.spread(run, items, most)


def require_suited(metric: Metric, forecast: Forecast, model: Any) -> Forecast:
    if not metric.suits(forecast):
        remedy = " Set probability=True." if hasattr(model, "probability") else ""
        raise OptionError(f"{type(model).__name__} gives no probabilities, which {metric.name} needs.{remedy}")
    return forecast


def by_folds(model: Any, grid: Grid, study: Study, splits: Sequence[Split], metric: Metric, job: Job) -> Search:
    judge, path = Judge(metric, study.y, study.weights, [split.test for split in splits]), path_of(model)
    names = list(grid.values)
    along = path[0] if path and path[0] in names else names[-1]
    runs = np.moveaxis(np.arange(len(grid.candidates)).reshape(grid.shape), names.index(along), -1)
    runs, losses, reasons = runs.reshape(-1, runs.shape[-1]), np.empty((runs.size, len(splits))), dict[int, str]()

    def run(task: tuple[int, np.ndarray], _: Job) -> list[float | str]:
        """Each value's loss, or the reason why there is none."""
        trial, own = (
            Trial(study, splits[task[0]], metric.needs != "values"),
            with_settings(model, grid.candidates[task[1][0]]),
        )
        return [
            str(found)
            if isinstance(found, IslayError)
            else judge.of_fold(task[0], require_suited(metric, found, model))
            for found in forecasts_along(own, along, grid.values[along], trial)
        ]

    tasks = [(fold, places) for fold in range(len(splits)) for places in runs]
    for (fold, places), results in zip(tasks, in_turn(job, run, tasks, study.threads_for(model)), strict=True):
        for place, result in zip(places.tolist(), results, strict=True):
            if isinstance(result, str):
                reasons.setdefault(place, result)
            else:
                losses[place, fold] = result
    losses[list(reasons)] = np.nan
    return _judged(grid, judge, losses, reasons)


def can_use_bags(model: Any, grid: Grid) -> bool:
    """Whether nearly every row is out of some trees' bags, however the grid sets the model."""
    is_sampled = getattr(model, "replace", False) and model.max_samples is None and model.n_estimators >= 50
    return is_sampled and not {"replace", "max_samples", "n_estimators"} & grid.values.keys()


def by_bags(model: Any, grid: Grid, study: Study, splits: Sequence[Split], metric: Metric, job: Job) -> Search:
    """One forest a candidate, judged on its out-of-bag rows. The folds only give the standard errors."""
    rows, judge = splits[0].among, Judge(metric, study.y, study.weights, [split.test for split in splits])
    trial = Trial(study, Split(rows, rows[:0]), True)
    losses, least, best = np.empty((len(grid.candidates), len(splits))), np.inf, None
    for place, settings in enumerate(grid.candidates):
        with job.hosting():
            fitted = trial.fitted(model, settings)
        job.report((place + 1) / len(grid.candidates))
        outputs = fitted.oob_prediction_ if study.classes is None else fitted.oob_decision_function_
        for fold, split in enumerate(splits):
            own = outputs[np.searchsorted(rows, split.test)]
            losses[place, fold] = judge.of_fold(fold, trial.from_probabilities(own) if study.classes else Forecast(own))
        if (error := float(judge.mean(losses[place]))) < least:
            least, best = error, fitted
    return _judged(grid, judge, losses, {}, best)


def _judged(grid: Grid, judge: Judge, losses: np.ndarray, reasons: dict[int, str], fitted: Any = None) -> Search:
    if len(reasons) == len(losses):
        raise DataError(reasons[int(grid.complexity.argmin())])
    errors = judge.by_fold(losses)
    return Search(grid, require_measured(judge.mean(errors)), judge.standard_error(errors), reasons, fitted)


def require_measured(errors: Any) -> Any:
    if np.isnan(errors).all():
        raise DataError("No fold tests two classes, so there is no AUC. Use fewer folds, or another metric.")
    return errors
