"""A tree's `cv` option, in any of its forms, as masks of the rows to fit and to hold out.

Fold numbers and splits refer to the rows that `fit` was given. The masks refer to the rows that it used, which leaves
out incomplete rows and those of weight 0.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from islay.base import options
from islay.base.options import Rule
from islay.data.stratification import folds_in_rotation, stratified_order
from islay.design.training import Training
from islay.errors import DataError, OptionError
from islay.trees.core.sample import TrainingSample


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


def fold_masks(cv: Any, training: Training, sample: TrainingSample, seed: int) -> list[FoldMasks]:
    """Return the folds that have both rows to fit and rows to hold out."""
    if _are_splits(cv):
        folds = [FoldMasks(_mask(train, training), _mask(test, training)) for train, test in _splits(cv, training)]
    else:
        numbers = _given_numbers(cv, training) if np.ndim(cv) > 0 else _random_numbers(cv, training, sample, seed)
        folds = [FoldMasks(numbers != number, numbers == number) for number in np.unique(numbers)]
    folds = [fold for fold in folds if fold.is_fitted.any() and fold.is_held_out.any()]
    if not folds:
        raise DataError(f"Cross-validation needs rows to fit and rows to hold out, with n_samples = {len(sample):,}.")
    return folds


def _given_numbers(cv: Sequence[float], training: Training) -> np.ndarray:
    if len(cv) != training.counts.given:
        raise OptionError(f"cv lists {len(cv):,} fold numbers, but there are {training.counts.given:,} rows.")
    return np.asarray(cv)[training.positions]


def _random_numbers(n_folds: int, training: Training, sample: TrainingSample, seed: int) -> np.ndarray:
    """Shuffle the rows and assign them to the folds in turn, stratified by class. Copies of a row stay together."""
    order = np.random.default_rng(seed).permutation(len(sample))
    if sample.n_classes:
        order = stratified_order(order, sample.y)
    groups = training.fold_groups
    if groups is None:
        return folds_in_rotation(order, n_folds)
    return folds_in_rotation(pd.unique(groups[order]), n_folds)[groups]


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
