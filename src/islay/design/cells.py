"""Dividing the cells of a table of counts among the folds of a cross-validation.

A row with a frequency usually stays whole in one fold, since its repeats would give its response away. In a contingency
table that fails: with a cell held out, the same predictors are left with only the other responses, and so every model
predicts the cell worse than a constant does. Such rows stand for separate observations, which folds may part.
"""

from dataclasses import replace

import numpy as np

from islay.data.duplicates import are_cells
from islay.design.training import Training

# Counts are divided into single observations, unless that would give more parts than both of these allow.
_MAX_PARTS = 5000
_MAX_PARTS_PER_ROW = 10


def with_divided_cells(training: Training) -> Training:
    """Return rows that are repeated, with their counts divided among the repeats, or else the same rows."""
    weights, counts = training.weights, training.counts
    if counts.weighting is None or not counts.weighting.is_frequency or training.groups is not None:
        return training
    is_divided = len(weights) > counts.used
    if is_divided or weights.max() < 2 or (weights % 1).any():
        return training
    if not are_cells(training.columns, training.y, weights):
        return training
    part_size = np.ceil(weights.sum() / max(_MAX_PARTS, _MAX_PARTS_PER_ROW * len(weights)))
    n_parts = np.ceil(weights / part_size).astype(np.intp)
    rows = np.repeat(np.arange(len(weights)), n_parts)
    ranks = np.arange(len(rows)) - (np.cumsum(n_parts) - n_parts)[rows]
    quotients, remainders = np.divmod(weights, n_parts)
    return replace(
        training,
        columns=training.columns.window(rows, keeps_sparse=True),
        y=training.y[rows],
        weights=quotients[rows] + (ranks < remainders[rows]),
        clusters=None if training.clusters is None else training.clusters[rows],
    )
