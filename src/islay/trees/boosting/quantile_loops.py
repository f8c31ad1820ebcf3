"""Weighted quantiles in linear time, for the losses whose best constant is one."""

import numpy as np

from islay.jit.linking import noinline_helper
from islay.jit.pointers import Pointer

_WEIGHT_TOLERANCE = 1e-12  # relative
_PIVOT_MULTIPLIER = 2654435761  # a prime near 2**32 / the golden ratio, which scatters consecutive integers


@noinline_helper
def weighted_quantile(pairs: Pointer, n_pairs: int, probability: float) -> float:
    """Return a weighted quantile of (value, weight) pairs, which are reordered and partly overwritten.

    If exactly that fraction of the weight lies below the gap between two values, the quantile is their midpoint.

    The method is quickselect. The quantile is always among the pairs from `low` to `high`, and `weight_before` is
    the weight of the smaller values that have been ruled out. Each pass picks a pivot, moves the smaller values to
    the front, and then either keeps the side in which the cumulative weight reaches the target or stops at the pivot.
    """
    target = 0.0
    for i in range(n_pairs):
        target += pairs[2 * i + 1] * probability
    tolerance = target * _WEIGHT_TOLERANCE
    low, high = 0, n_pairs
    weight_before = 0.0
    n_passes = 0
    while True:
        n_passes += 1
        pivot = pairs[2 * (low + n_passes * _PIVOT_MULTIPLIER % (high - low))]
        boundary = low  # The values from `low` up to here are below the pivot.
        weight_less = 0.0
        weight_equal = 0.0
        next_below, next_above = -np.inf, np.inf  # the values nearest to the pivot
        for i in range(low, high):
            # Every pair is swapped, to avoid a branch, but the boundary moves only past a smaller one.
            value, weight = pairs[2 * i], pairs[2 * i + 1]
            pairs[2 * i], pairs[2 * i + 1] = pairs[2 * boundary], pairs[2 * boundary + 1]
            pairs[2 * boundary], pairs[2 * boundary + 1] = value, weight
            boundary += value < pivot
            weight_less += weight * (value < pivot)
            weight_equal += weight * (value == pivot)
            next_below = max(next_below, value if value < pivot else next_below)
            next_above = min(next_above, value if value > pivot else next_above)

        below_pivot = weight_before + weight_less
        through_pivot = below_pivot + weight_equal
        has_smaller = boundary > low
        has_larger = next_above < np.inf
        if has_smaller and below_pivot > target + tolerance:
            high = boundary
        elif has_larger and through_pivot < target - tolerance:
            weight_before = through_pivot
            low = boundary
            for i in range(boundary, high):  # Drop the pivot and its equals, by overwriting them from the front.
                if pairs[2 * i] == pivot:
                    pairs[2 * i], pairs[2 * i + 1] = pairs[2 * low], pairs[2 * low + 1]
                    low += 1
        elif has_smaller and below_pivot >= target - tolerance:
            return next_below / 2 + pivot / 2
        elif has_larger and through_pivot <= target + tolerance:
            return pivot / 2 + next_above / 2
        else:
            return pivot
