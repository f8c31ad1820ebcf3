"""The settings by which each boosted tree is grown."""

from dataclasses import dataclass

import numpy as np

from islay.trees.boosting.losses import Loss


@dataclass(frozen=True)
class BoostingOptions:
    """A limit of None means no limit."""

    loss: Loss
    learning_rate: float
    max_depth: int | None
    max_leaves: int | None
    min_leaf_weight: float
    l2_penalty: float  # in units of weight: a leaf's step is shrunk as if it had so many more typical rows
    subsample: float  # the probability that a row takes part in a round
    max_features: int  # the number of columns that are drawn for each node
    has_random_cuts: bool  # whether a numeric column offers one random cut, and not its best
    directions: np.ndarray  # for each column: 1 if the score may only rise with it, -1 if only fall, and else 0
    seed: int
