"""Choosing the rows that a fit holds out for validation.

A hold-out is given as the weight that each row gives up. That is all of its weight or none, except in a table of
counts, whose observations are held out one by one. The rows of a group always stay together.
"""

import numpy as np
import pandas as pd

from islay.data.stratification import folds_in_rotation, stratified_order
from islay.errors import DataError
from islay.trees.core.sample import TrainingSample

_N_FOLDS = 8
_MAX_VALIDATION_ROWS = 25_000  # A longer table has more folds, so that it gives up fewer of its rows.
_MAX_HELD_OUT_FRACTION = 0.6
_MIN_OBSERVATIONS = 40  # five for each fold
# Averaging the folds' models gains less on a long table, and costs more. So only enough are used to fit so many rows.
_TOTAL_ROWS_TO_FIT = 120_000


def single_holdout(sample: TrainingSample, fraction: float, seed: int) -> np.ndarray:
    """Hold out about that fraction. Each class gives up the fraction rounded down, so that none vanishes."""
    generator = np.random.default_rng(seed)
    if sample.groups is not None:
        groups = pd.factorize(sample.groups)[0]
        if (n_groups := groups.max() + 1) < 2:
            raise DataError("Early stopping has no group to hold out, since all the rows are in one.")
        others = np.delete(np.arange(n_groups), np.bincount(groups).argmax())  # The largest may be most of the rows.
        return sample.weights * np.isin(groups, generator.permutation(others)[: max(round(fraction * n_groups), 1)])
    if sample.rows_are_cells:
        held_out = generator.binomial(sample.weights.astype(np.int64), fraction).astype(float)
    else:
        order = generator.permutation(len(sample))
        strata = [order]
        if sample.n_classes:
            strata = np.split(stratified_order(order, sample.y), np.bincount(sample.y.astype(np.intp)).cumsum()[:-1])
        held_out = np.zeros(len(sample))
        for rows in strata:
            chosen = rows[: int(fraction * len(rows))]
            held_out[chosen] = sample.weights[chosen]
    if not held_out.any():
        raise DataError(
            f"Early stopping has no row to hold out with n_samples = {len(sample):,}. "
            "Raise validation_fraction, or set early_stopping=False."
        )
    return held_out


def fold_holdouts(sample: TrainingSample, seed: int) -> list[np.ndarray]:
    """Return the hold-outs of some or all folds of a cross-validation, or none if the rows are too few."""
    generator = np.random.default_rng(seed)
    n_folds = max(_N_FOLDS, len(sample) // _MAX_VALIDATION_ROWS)
    n_used = min(-(-_TOTAL_ROWS_TO_FIT // len(sample)), n_folds)
    if sample.groups is None and sample.rows_are_cells:
        counts = generator.multinomial(sample.weights.astype(np.int64), np.full(n_folds, 1 / n_folds))
        holdouts = [held_out.astype(float) for held_out in counts.T[:n_used] if held_out.any()]
        return holdouts if counts.sum() >= _MIN_OBSERVATIONS else []

    units = np.arange(len(sample)) if sample.groups is None else pd.factorize(sample.groups)[0]
    sizes = np.bincount(units)
    # The units are sorted by class and by size, so that the folds are alike in both.
    keys = [] if sample.groups is None else [-sizes]
    if sample.n_classes:
        keys.insert(0, np.rint(np.bincount(units, sample.y) / sizes))
    folds = folds_in_rotation(stratified_order(generator.permutation(len(sizes)), *keys), n_folds)[units]
    # A fold with most of the rows would leave too few to learn from.
    fold_sizes = np.bincount(folds)
    usable = np.flatnonzero(fold_sizes <= _MAX_HELD_OUT_FRACTION * len(sample))
    if fold_sizes[usable].sum() < _MIN_OBSERVATIONS:
        return []
    return [sample.weights * (folds == fold) for fold in usable[:n_used]]
