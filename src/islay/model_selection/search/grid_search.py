"""Estimating the error of every setting of a grid, for `tune` and for the inner loop of `compare`.

There are two estimates:

- Cross-validation. The settings that differ in only one option are fitted together, so that they share the fold's
  encoded rows and, where the model offers it, a whole path of that option's values.
- The out-of-bag error of a bagged ensemble (section 8.2.1), which takes one fit for each setting. The out-of-bag
  predictions are then cut by the folds, only to give a standard error.

If the best value of an option is at an end of a default grid, the search continues beyond that end.
"""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import cast

import numpy as np
from scipy.special import softmax

from islay.base.protocols import NativeEstimator, OutOfBagFit
from islay.errors import DataError, IslayError
from islay.evaluation.predictions import Predictions
from islay.model_selection.dataset import Dataset
from islay.model_selection.evaluation.scoring import Scorer, require_defined
from islay.model_selection.experiment import Experiment
from islay.model_selection.fold_data import FoldData
from islay.model_selection.folds import TrainTestSplit
from islay.model_selection.learners.base import Learner
from islay.model_selection.learners.native import NativeLearner
from islay.model_selection.parallel import map_fits
from islay.model_selection.search.grids import TuningGrid
from islay.model_selection.search.search_result import SearchResult
from islay.runtime import clock
from islay.runtime.job import Job
from islay.svm.calibration import fit_platt_parameters

_MAX_EXTENSIONS = 4
_MIN_ROWS_FOR_OUT_OF_BAG = 20

# What one setting gives on one fold: its loss; the reason why it could not be fitted; or its predictions, if the loss
# needs the other folds too. Predictions are kept only then, since a large grid's would fill the memory.
_FoldOutcome = float | str | Predictions


def can_use_out_of_bag(experiment: Experiment, learner: Learner, grid: TuningGrid) -> bool:
    """Return whether the out-of-bag error can stand in for cross-validation.

    It cannot with weights, since a heavy row is in nearly every bootstrap sample. Nor can it with groups or times,
    since the samples would separate rows that must stay together.
    """
    dataset = experiment.dataset
    return (
        experiment.folds.splitter.has_independent_rows
        and not dataset.is_weighted
        and learner.has_out_of_bag_error(grid.values.keys())
        and len(dataset) >= _MIN_ROWS_FOR_OUT_OF_BAG
    )


@dataclass(frozen=True, eq=False)
class GridSearch:
    """A search on `splits`, which are the experiment's folds for `tune`, and one fold's inner folds for `compare`."""

    learner: Learner
    experiment: Experiment
    splits: Sequence[TrainTestSplit]
    prefers_out_of_bag: bool

    def run(self, grid: TuningGrid, job: Job, min_gain: float = 0.0, seconds: float = math.inf) -> SearchResult:
        """Search the grid, and extend it while a value at an end beats its neighbour by the fraction `min_gain`."""
        # An extension may take as long as all the work before it, so none starts after a third of the time.
        last_start = clock.now() + seconds / 3
        result = self._evaluate(grid, job)
        for _ in range(_MAX_EXTENSIONS if grid.is_default else 0):
            n_tried = result.is_tried.sum()
            for option in grid.values:
                if clock.now() < last_start:
                    result = self._extend(result, option, min_gain, job.part(0))
            if result.is_tried.sum() == n_tried:
                break
        return result

    def _extend(self, result: SearchResult, option: str, min_gain: float, job: Job) -> SearchResult:
        """Try one more value of an option, with the others at their best, if the error is still falling that way."""
        best, grid = result.best_params, result.grid
        if (beyond := grid.next_beyond(option, best[option])) is None:
            return result
        neighbor = best | {option: grid.inner_neighbor(option, best[option])}
        if result.error_at(neighbor) <= result.error_at(best) * (1 + min_gain):
            return result
        extension = {name: [value] for name, value in (best | {option: beyond}).items()}
        path_option = self.learner.path_option
        if path_option in extension and path_option != option:  # all of its values cost no more than one
            extension[path_option] = grid.values[path_option]
        with suppress(DataError):  # the new value is more than the rows or the columns allow
            return result.merged(self._evaluate(TuningGrid(extension), job))
        return result

    def _evaluate(self, grid: TuningGrid, job: Job) -> SearchResult:
        dataset = self.experiment.dataset
        scorer = self.experiment.scorer_for([split.test for split in self.splits])
        best_model = None
        if self.prefers_out_of_bag and (dataset.classes is None or len(np.unique(dataset.y[self.splits[0].pool])) > 1):
            losses, failures, best_model = self._out_of_bag_losses(grid, scorer, job)
        else:
            losses, failures = self._cross_validated_losses(grid, scorer, job)
        if len(failures) == len(grid.settings):
            raise DataError(failures[int(grid.complexity.argmin())])
        errors = scorer.errors(losses)
        mean_errors = scorer.mean(errors)
        require_defined(mean_errors, scorer.metric)
        return SearchResult(grid, mean_errors, scorer.standard_error(errors), failures, best_model)

    def _cross_validated_losses(self, grid: TuningGrid, scorer: Scorer, job: Job) -> tuple[np.ndarray, dict[int, str]]:
        """Return the losses, of shape (n_settings, n_folds), and the reason for each setting that failed."""
        learner, dataset, metric = self.learner, self.experiment.dataset, scorer.metric
        options = list(grid.values)
        path_option = learner.path_option
        option = path_option if path_option is not None and path_option in options else options[-1]
        # Each row of `paths` has the indices of the settings that differ only in `option`.
        paths = np.moveaxis(np.arange(len(grid.settings)).reshape(grid.shape), options.index(option), -1)
        paths = paths.reshape(-1, paths.shape[-1])

        def run_path(task: tuple[int, np.ndarray], _: Job) -> list[_FoldOutcome]:
            fold, indices = task
            data = FoldData(dataset, self.splits[fold], needs_scores=metric.needs != "values")
            outcomes: list[_FoldOutcome] = []
            for result in learner.with_params(grid.settings[indices[0]]).predict_path(
                option, grid.values[option], data
            ):
                if isinstance(result, IslayError):
                    outcomes.append(str(result))
                elif metric.accepts(result) and not metric.is_pooled:
                    outcomes.append(scorer.fold_loss(fold, result))
                else:
                    outcomes.append(result)
            return outcomes

        tasks = [(fold, indices) for fold in range(len(self.splits)) for indices in paths]
        by_task = map_fits(job, run_path, tasks, learner.max_threads(dataset))
        by_setting: list[list[_FoldOutcome]] = [[] for _ in grid.settings]
        for (_, indices), outcomes in zip(tasks, by_task, strict=True):
            for index, outcome in zip(indices.tolist(), outcomes, strict=True):
                by_setting[index].append(outcome)

        losses = np.full((len(grid.settings), len(self.splits)), np.nan)
        failures = {}
        for index, by_fold in enumerate(by_setting):
            if reason := next((outcome for outcome in by_fold if isinstance(outcome, str)), None):
                failures[index] = reason
            else:
                losses[index] = self._finish_losses(by_fold, scorer)
        return losses, failures

    def _finish_losses(self, by_fold: list[_FoldOutcome], scorer: Scorer) -> np.ndarray:
        """Return one setting's losses, computing those that had to wait: pooled ones, and those of raw scores."""
        waiting = {fold: outcome for fold, outcome in enumerate(by_fold) if isinstance(outcome, Predictions)}
        if waiting and scorer.metric.needs == "probabilities":
            rows = np.concatenate([self.splits[fold].test for fold in waiting])
            calibrated = _calibrate(list(waiting.values()), self.experiment.dataset, rows)
            waiting = dict(zip(waiting, calibrated, strict=True))
        for predictions in waiting.values():
            self.learner.require_outputs(scorer.metric, predictions)
        if scorer.metric.is_pooled:
            return scorer.losses(list(waiting.values()))
        return np.array(
            [scorer.fold_loss(fold, waiting[fold]) if fold in waiting else loss for fold, loss in enumerate(by_fold)]
        )

    def _out_of_bag_losses(
        self, grid: TuningGrid, scorer: Scorer, job: Job
    ) -> tuple[np.ndarray, dict[int, str], NativeEstimator | None]:
        """Return the losses and the failures as cross-validation does, and the fitted model with the lowest loss."""
        assert isinstance(self.learner, NativeLearner)
        dataset = self.experiment.dataset
        rows = self.splits[0].pool  # the rows of all the splits, in increasing order
        data = FoldData(dataset, TrainTestSplit(rows, test=rows[:0]), needs_scores=True)
        losses = np.full((len(grid.settings), len(self.splits)), np.nan)
        failures = {}
        best_model, best_loss = None, np.inf
        for index, params in enumerate(grid.settings):
            try:
                with job.hosting():
                    model = self.learner.fit_fold(data, params)
            except IslayError as error:
                failures[index] = str(error)
                continue
            job.report((index + 1) / len(grid.settings))
            ensemble = cast(OutOfBagFit, model)
            outputs = ensemble.oob_prediction_ if dataset.classes is None else ensemble.oob_decision_function_
            by_fold = [data.from_outputs(outputs[np.searchsorted(rows, split.test)]) for split in self.splits]
            losses[index] = scorer.losses(by_fold)
            if (loss := float(scorer.mean(losses[index]))) < best_loss:
                best_model, best_loss = model, loss
        return losses, failures, best_model


def _calibrate(by_fold: list[Predictions], dataset: Dataset, rows: np.ndarray) -> list[Predictions]:
    """Turn scores into probabilities by Platt scaling, fitted to the test `rows` of all the folds together.

    The probabilities are a softmax of a slope and an intercept for each class (Platt 1999, "Probabilistic outputs for
    support vector machines and comparisons to regularized likelihood methods"). Fitting those to the test rows makes
    every setting's loss a little optimistic, but about equally so.
    """
    if (scores := Predictions.concatenate(by_fold).scores) is None:
        return by_fold
    is_possible = np.isfinite(scores)  # a fold never predicts a class that its training rows lack
    scores = np.where(is_possible, scores, scores[is_possible].min())
    y, weights, repeats = dataset.y[rows], dataset.weights[rows], dataset.training.repeats[rows]
    if scores.shape[1] == 2:
        slope, intercept = fit_platt_parameters(scores[:, :1].T, y, repeats, weights)[0]
        logits = np.column_stack([slope * scores[:, 0] + intercept, np.zeros(len(y))])
    else:
        slopes, intercepts = fit_platt_parameters(scores.T, y, repeats, weights).T
        logits = scores * slopes + intercepts
    probabilities = softmax(np.where(is_possible, logits, -np.inf), axis=1)
    parts = np.split(probabilities, np.cumsum([len(predictions.values) for predictions in by_fold])[:-1])
    return [
        Predictions(predictions.values, part, has_probabilities=True)
        for predictions, part in zip(by_fold, parts, strict=True)
    ]
