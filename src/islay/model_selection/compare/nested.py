"""Nested cross-validation of one candidate.

In each outer fold, a grid search on the training rows alone chooses a setting. The model is fitted to those rows with
that setting, and predicts the test rows. No test row affects the choice, so the error is not optimistic (Varma and
Simon 2006, "Bias in error estimation when using cross-validation for model selection").
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, cast

from islay.base.protocols import NativeEstimator
from islay.errors import DataError
from islay.evaluation.predictions import Predictions
from islay.model_selection.experiment import Experiment
from islay.model_selection.fit_warnings import collect_warnings
from islay.model_selection.fold_data import FoldData
from islay.model_selection.folds import N_INNER_FOLDS, TrainTestSplit
from islay.model_selection.learners.base import Learner
from islay.model_selection.learners.native import BaselineLearner, NativeLearner, predict_test_rows
from islay.model_selection.parallel import map_fits
from islay.model_selection.search.grid_search import GridSearch, can_use_out_of_bag
from islay.model_selection.search.grids import TuningGrid
from islay.model_selection.search.search_result import SearchResult
from islay.runtime import clock
from islay.runtime.job import Job

# A fraction of the error. Inner errors are noisy, and each extension of a grid costs more than the last.
_MIN_GAIN_TO_EXTEND = 0.002


class OuterFoldResult(NamedTuple):
    predictions: Predictions
    search: SearchResult | None  # None if the fold was not tuned
    fit_seconds: float  # not counting the search
    model: NativeEstimator | None  # None unless it is kept for the importances


@dataclass(eq=False)
class NestedRun:
    """A nested cross-validation that can be run a few outer folds at a time."""

    learner: Learner
    grid: TuningGrid
    experiment: Experiment
    is_tuned: bool  # otherwise every fold uses the middle setting of the grid
    max_fold_seconds: float = math.inf  # the grid is not extended if a fold would then take longer
    results: dict[int, OuterFoldResult] = field(default_factory=dict)  # for the folds that have finished
    warnings: list[Warning] = field(default_factory=list)

    @property
    def max_fit_seconds(self) -> float:
        return max((result.fit_seconds for result in self.results.values()), default=0.0)

    def predictions(self, folds: Iterable[int]) -> list[Predictions]:
        return [self.results[fold].predictions for fold in folds]

    def run_folds(self, folds: Sequence[int], job: Job) -> None:
        splits = [self.experiment.folds.splits[fold] for fold in folds]
        with collect_warnings(self.warnings):
            results = map_fits(job, self._run_fold, splits, self.learner.max_threads(self.experiment.dataset))
        self.results |= dict(zip(folds, results, strict=True))

    def _run_fold(self, split: TrainTestSplit, job: Job) -> OuterFoldResult:
        fold = FoldData(self.experiment.dataset, split, needs_scores=True)
        search = self._search(fold, job.part(0)) if self.is_tuned and not fold.has_one_class else None
        params = search.best_params if search else self.grid.middle
        start, kept = clock.now(), None
        # An out-of-bag search has already fitted to these rows, but a tie may have gone to a simpler setting.
        if search and search.best_model and params.items() <= search.best_model.get_params().items():
            predictions = predict_test_rows(search.best_model, fold)
        elif self._keeps_models and not fold.has_one_class:
            kept = cast(NativeLearner, self.learner).fit_fold(fold, params)
            predictions = predict_test_rows(kept, fold)
        else:
            predictions = self.learner.with_params(params).predict_fold(fold)
        self.learner.require_outputs(self.experiment.metric, predictions)
        search = replace(search, best_model=None) if search else None
        return OuterFoldResult(predictions, search, clock.now() - start, kept)

    @property
    def _keeps_models(self) -> bool:
        """Whether the folds' models are small, and may be the very fits that the importances would otherwise repeat."""
        kind = self.learner.kind
        if kind is None or kind.is_tuned or kind.averages_trees or isinstance(self.learner, BaselineLearner):
            return False
        return len(self.grid.settings) == 1 and len(self.experiment.folds.splits) == N_INNER_FOLDS

    def _search(self, fold: FoldData, job: Job) -> SearchResult | None:
        """Search the grid on the fold's training rows. Return None if they are too few to choose on."""
        splitter = self.experiment.folds.splitter
        is_out_of_bag = can_use_out_of_bag(self.experiment, self.learner, self.grid)
        try:
            # Out-of-bag predictions cost the same for all the rows as for some, so every inner fold is used.
            splits = splitter.splits(fold.train, N_INNER_FOLDS) if is_out_of_bag else splitter.inner_splits(fold.train)
            if self.grid.is_default and self.learner.kind and self.learner.kind.tunes_on_sample:
                splits = list(map(splitter.thinned, splits))
            search = GridSearch(self.learner.for_tuning(), self.experiment, splits, is_out_of_bag)
            return search.run(self.grid, job, _MIN_GAIN_TO_EXTEND, self.max_fold_seconds)
        except DataError:
            return None
