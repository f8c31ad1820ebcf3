"""Deciding from a model's first folds that it is too far behind to be worth the others.

The model is compared with a rival that has finished, on the rows that both have predicted. One fold gives no standard
error, so each fold's test rows are cut into blocks, in the way that the table was cut into folds. The blocks then stand
for the folds in the paired comparison of paired.py, which widens the standard error as it would for whole folds. This
is a race in the sense of Maron and Moore (1997), "The racing algorithm: model selection for lazy learners".
"""

from collections.abc import Iterator

import numpy as np

from islay.errors import counted
from islay.evaluation.predictions import Predictions
from islay.model_selection.compare.nested import NestedRun
from islay.model_selection.compare.paired import paired_difference
from islay.model_selection.experiment import Experiment
from islay.reporting.digits import formatted_rows

_MAX_STANDARD_ERRORS_BEHIND = 2
_N_BLOCKS = 20  # in all the folds so far
_MIN_BLOCK_ROWS = 10
_MIN_BLOCKS = 10  # fewer give too rough a standard error
_DIGITS = 3


def reason_to_drop(run: NestedRun, rival: NestedRun, rival_name: str) -> str | None:
    """Return a reason if a partial run is far behind its rival on the same rows."""
    experiment, folds = run.experiment, list(run.results)
    blocks = [(fold, rows) for fold in folds for rows in _blocks(experiment, fold, -(-_N_BLOCKS // len(folds)))]
    if len(blocks) < _MIN_BLOCKS:
        return None
    tests = experiment.folds.tests
    scorer = experiment.scorer_for([tests[fold][rows] for fold, rows in blocks])

    def by_block(of_run: NestedRun) -> list[Predictions]:
        return [of_run.results[fold].predictions.take(rows) for fold, rows in blocks]

    ratio = experiment.folds.test_to_train_ratio * len(folds) / len(blocks)
    difference = paired_difference(scorer.losses(by_block(run)), scorer.losses(by_block(rival)), scorer, ratio)
    if not difference.mean > _MAX_STANDARD_ERRORS_BEHIND * difference.standard_error:
        return None
    fold_scorer = experiment.scorer_for([tests[fold] for fold in folds])
    errors = [[fold_scorer.overall_error(each.predictions(folds))] for each in (run, rival)]
    (error,), (rival_error,) = formatted_rows(["error"], errors, _DIGITS)
    after = counted(len(folds), "fold")
    return f"After {after} its error was {error}, against {rival_error} for {rival_name}, so it was dropped."


def _blocks(experiment: Experiment, fold: int, max_blocks: int) -> Iterator[np.ndarray]:
    """Yield the blocks of a fold, as indices among its test rows."""
    splitter, test = experiment.folds.splitter, experiment.folds.tests[fold]
    n_blocks = min(max_blocks, len(test) // _MIN_BLOCK_ROWS, len(np.unique(splitter.units[test])))
    for rows in splitter.parts(test, n_blocks):
        yield np.searchsorted(test, rows)
