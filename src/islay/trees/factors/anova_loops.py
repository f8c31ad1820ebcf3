"""The compiled sums for a one-way analysis of variance. Screening a factor takes dozens of those."""

import numpy as np

from islay.jit.decorators import ReadOnly, compiled


@compiled
def add_level_sums(
    level_weights: np.ndarray,
    sums: np.ndarray,
    moments: np.ndarray,
    levels: ReadOnly,
    targets: ReadOnly,
    weights: ReadOnly,
) -> None:
    """Fill three arrays of zeros with weighted sums over the rows.

    `level_weights`, of shape (2, n_levels), gets each level's sum of the weights and of their squares. `sums`, of shape
    (n_levels, n_targets), gets its sums of the targets' deviations from their means. `moments`, of shape
    (3, n_targets), gets those means, and the sums of the deviations' squares and fourth powers.
    """
    total_weight = 0.0
    for row in range(len(levels)):
        total_weight += weights[row]
        level_weights[0, levels[row]] += weights[row]
        level_weights[1, levels[row]] += weights[row] * weights[row]
    for column in range(targets.shape[1]):
        origin = targets[0, column]  # Measured from this, a constant's deviations are exactly 0.
        shift = squares = fourth_powers = 0.0
        for row in range(len(levels)):
            shift += weights[row] * (targets[row, column] - origin)
        shift /= total_weight
        for row in range(len(levels)):
            deviation = targets[row, column] - origin - shift
            square = deviation * deviation
            sums[levels[row], column] += weights[row] * deviation
            squares += weights[row] * square
            fourth_powers += weights[row] * square * square
        moments[0, column] = origin + shift
        moments[1, column] = squares
        moments[2, column] = fourth_powers
