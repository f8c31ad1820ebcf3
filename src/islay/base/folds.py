"""The option `cv` of a model that cross-validates within its fit: a number of folds, each row's fold, or splits.

Fold numbers and splits refer to the rows that `fit` was given. What is returned refers to the rows that it used, which
leaves out incomplete rows and those of weight 0.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple, TypeVar, cast

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from islay.base import options
from islay.base.options import Rule
from islay.data.stratification import folds_in_rotation, stratified_order
from islay.design.cells import with_divided_cells
from islay.design.folds import InnerFolds
from islay.design.training import StreamingTraining, Training
from islay.errors import DataError, OptionError

TrainingT = TypeVar("TrainingT", bound=StreamingTraining)


class FoldMasks(NamedTuple):
    is_fitted: np.ndarray
    is_held_out: np.ndarray


def are_non_negative_numbers(value: Any) -> bool:
    is_list = isinstance(value, list | tuple | np.ndarray | pd.Series) and getattr(value, "ndim", 1) == 1
    return is_list and len(value) > 0 and all(map(options.NOT_NEGATIVE.accepts, value))


def _are_splits(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return len(value) > 0 and all(isinstance(pair, list | tuple) and len(pair) == 2 for pair in value)
    return hasattr(value, "get_n_splits")


FOLD_NUMBERS = Rule("a list of each row's fold number", are_non_negative_numbers)
SPLITS = Rule("a scikit-learn splitter or a list of its splits", _are_splits)
CV = options.whole_number(2, 10**9) | FOLD_NUMBERS | SPLITS


def recorded_cv(cv: Any) -> Any:
    """Return the option as a fit records it. A model file cannot hold splits, so only their number is kept."""
    if not _are_splits(cv):
        return cv
    return max(len(cv) if isinstance(cv, Sequence) else getattr(cv, "n_splits", 10), 2)


def seed_of(random_state: int | np.random.RandomState | None) -> int:
    if isinstance(random_state, np.random.RandomState):
        return int(random_state.randint(2**31))
    return int(np.random.default_rng().integers(2**63) if random_state is None else random_state)


def rows_to_fold(cv: Any, training: TrainingT) -> TrainingT:
    """Return the rows for a fit that cross-validates. Random folds in memory part a contingency table's cells."""
    if isinstance(training, Training) and options.COUNT.accepts(cv):
        return cast(TrainingT, with_divided_cells(training))
    return training


def inner_folds(cv: Any, training: StreamingTraining, seed: int, is_stratified: bool = False) -> InnerFolds:
    """Return at least two folds that divide the rows between them, for a fit that sums its rows by fold.

    In memory, a group's rows or the copies of a row stay together, and classes can be stratified.
    """
    if not isinstance(training, Training):
        if not options.COUNT.accepts(cv):
            raise OptionError("For a Dask DataFrame, cv must be a number of folds.")
        folds = InnerFolds.at_random(int(cv), training.counts.used, seed)
    elif _are_splits(cv):
        folds = InnerFolds.of_labels(_numbers_of_splits(_split_masks(cv, training)))
    elif np.ndim(cv) > 0:
        folds = InnerFolds.of_labels(_given_numbers(cv, training))
    elif is_stratified or training.fold_groups is not None:
        folds = InnerFolds.of_labels(_random_numbers(cv, training, training.y if is_stratified else None, seed))
    else:
        folds = InnerFolds.at_random(int(cv), len(training.y), seed)
    if folds.count < 2:
        raise _too_few_rows(training)
    return folds


def fold_masks(cv: Any, training: Training, classes: np.ndarray | None, seed: int) -> list[FoldMasks]:
    """Return the folds that have both rows to fit and rows to hold out. Random ones are stratified by any `classes`."""
    if _are_splits(cv):
        folds = _split_masks(cv, training)
    else:
        numbers = _given_numbers(cv, training) if np.ndim(cv) > 0 else _random_numbers(cv, training, classes, seed)
        folds = [FoldMasks(numbers != number, numbers == number) for number in np.unique(numbers)]
    folds = [fold for fold in folds if fold.is_fitted.any() and fold.is_held_out.any()]
    if not folds:
        raise _too_few_rows(training)
    return folds


def _too_few_rows(training: StreamingTraining) -> DataError:
    n_samples = training.counts.used
    return DataError(f"Cross-validation needs rows to fit and rows to hold out, with n_samples = {n_samples:,}.")


def _given_numbers(cv: Sequence[float], training: Training) -> np.ndarray:
    if len(cv) != training.counts.given:
        raise OptionError(f"cv lists {len(cv):,} fold numbers, but there are {training.counts.given:,} rows.")
    return np.asarray(cv)[training.positions]


def _random_numbers(n_folds: int, training: Training, classes: np.ndarray | None, seed: int) -> np.ndarray:
    """Shuffle the rows and assign them to the folds in turn, stratified by class. Copies of a row stay together."""
    order = np.random.default_rng(seed).permutation(len(training.y))
    if classes is not None:
        order = stratified_order(order, classes)
    groups = training.fold_groups
    if groups is None:
        return folds_in_rotation(order, n_folds)
    groups = np.unique(groups, return_inverse=True)[1]  # the rows of an outer fold have only some of the numbers
    return folds_in_rotation(pd.unique(groups[order]), n_folds)[groups]


def _numbers_of_splits(splits: list[FoldMasks]) -> np.ndarray:
    is_held_out = np.array([split.is_held_out for split in splits])
    if (is_held_out.sum(axis=0) != 1).any() or any((split.is_fitted == split.is_held_out).any() for split in splits):
        raise OptionError(
            "cv's splits must hold out each row once, and fit all the others, as KFold's and GroupKFold's do. "
            "To choose by other splits, use islay.tune."
        )
    return is_held_out.argmax(axis=0)


def _split_masks(cv: Any, training: Training) -> list[FoldMasks]:
    return [FoldMasks(_mask(train, training), _mask(test, training)) for train, test in _splits(cv, training)]


def _splits(cv: Any, training: Training) -> Sequence[tuple[ArrayLike, ArrayLike]]:
    if isinstance(cv, list | tuple):
        return cv
    y = np.zeros(training.counts.given, training.y.dtype)
    y[training.positions] = training.y
    try:
        return list(cv.split(y[:, None], y))
    except ValueError as error:
        raise OptionError(f"cv cannot split these rows: {error} Pass a list of its splits instead.") from None


def _mask(indices: Any, training: Training) -> np.ndarray:
    mask = np.zeros(training.counts.given, bool)
    try:
        mask[indices] = True
    except IndexError:
        raise OptionError(f"cv's splits must hold indices of rows, from 0 to {len(mask) - 1:,}.") from None
    return mask[training.positions]
