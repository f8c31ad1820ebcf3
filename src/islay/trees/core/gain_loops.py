"""The usual split criterion: the decrease in the weighted sum of squares.

Let a node have total weight W and weighted sum of responses S, of which w and s go left. Fitting a mean on each side
lowers the sum of squares by

    (s W - S w)^2 / (w (W - w) W).

The *gain* is this decrease times W, which all splits of a node share: (s W - S w)^2 / (w (W - w)). A gain of -1 marks a
split that is not allowed.

One formula serves all models. The Gini index times W is the sum of squares of the classes' indicators, so with classes
the numerator is added up over the indicators. Boosting fits its gradient by least squares. The only other
criterion is the entropy, in `growing.entropy_loops`.

See Breiman, Friedman, Olshen and Stone (1984), Classification and Regression Trees.
"""

from typing import Any

from islay.jit.bits import lowest_bit
from islay.jit.linking import inline_helper
from islay.jit.pointers import Pointer, ptr_add
from islay.jit.simd import f64x4, lanewise_max, load, mask_at_least, max_of_lanes, store, where_at_least
from islay.trees.core.node_loops import count_up_to, shell_sort

TIE_TOLERANCE = 1e-10
"""Gains, weights or errors within this relative distance count as equal, so that rounding decides nothing."""
_MAX_PAIRWISE_RANKED = 160  # up to this many scores, comparing every pair is quicker than sorting

_Lanes = Any  # a SIMD vector of four floats, a type that exists only in compiled code


@inline_helper
def gain_numerator(weight: _Lanes, total: _Lanes, left_weight: _Lanes, left_total: _Lanes) -> _Lanes:
    """Return (s W - S w)^2, for floats or for vectors of them."""
    difference = left_total * weight - total * left_weight
    return difference * difference


@inline_helper
def allowed_gains(numerators: _Lanes, weight: _Lanes, left_weight: _Lanes, min_leaf_weight: _Lanes) -> _Lanes:
    """Return the gains of four splits, with -1 for those that leave a side lighter than `min_leaf_weight`."""
    right_weight = weight - left_weight
    gains = numerators / (left_weight * right_weight)
    return where_at_least(left_weight, min_leaf_weight, where_at_least(right_weight, min_leaf_weight, gains))


@inline_helper
def first_best_index(gains: Pointer, best_gain: float) -> int:
    """Return the index of the first gain that ties with `best_gain`, which must be among them and not negative."""
    floor = f64x4(best_gain * (1 - TIE_TOLERANCE))
    start = 0
    while True:
        tied_lanes = mask_at_least(load(ptr_add(gains, start)), floor)
        if tied_lanes:
            return start + lowest_bit(tied_lanes)
        start += 4


@inline_helper
def is_better_gain(gain: float, best_gain: float) -> bool:
    """Say whether a split is allowed, and better than the best so far by more than rounding. That starts at -1."""
    return gain >= 0 and gain * (1 - TIE_TOLERANCE) > best_gain


@inline_helper
def sums_to_gains(
    left_weights: Pointer,
    left_sums: Pointer,
    n_splits: int,
    weight: float,
    total: float,
    min_leaf_weight: float,
    are_numerators: bool,
) -> float:
    """Overwrite each split's entry of `left_sums` with its gain, and return the largest gain.

    An entry is the sum s, or with `are_numerators` the gain's whole numerator. Both arrays need four spare entries.
    """
    store(ptr_add(left_weights, n_splits), f64x4(0.0))  # lanes past the last split are too light to be allowed
    best = f64x4(-1.0)
    for start in range(0, n_splits, 4):
        left_weight = load(ptr_add(left_weights, start))
        numerators = load(ptr_add(left_sums, start))
        if not are_numerators:
            numerators = gain_numerator(f64x4(weight), f64x4(total), left_weight, numerators)
        gains = allowed_gains(numerators, f64x4(weight), left_weight, f64x4(min_leaf_weight))
        store(ptr_add(left_sums, start), gains)
        best = lanewise_max(gains, best)
    return max_of_lanes(best)


@inline_helper
def rank_scores(scores: Pointer, n_scores: int, ranks: Pointer, scratch: Pointer) -> None:
    """Write the rank of each of a factor's scores, counted from 0. `scratch` has room for the scores.

    When a level's score is its mean response, the best of all sets of levels is a cut of this order (Fisher, 1958, On
    grouping for maximum homogeneity). Equal scores share the highest of their ranks, so that no split parts them and
    the levels' names decide nothing.
    """
    if n_scores <= _MAX_PAIRWISE_RANKED:
        for i in range(n_scores):
            score = scores[i]
            rank = -1
            for other in range(n_scores):
                rank += scores[other] <= score
            ranks[i] = max(rank, 0)
        return
    for i in range(n_scores):
        scratch[i] = scores[i]
    shell_sort(scratch, n_scores)
    for i in range(n_scores):
        ranks[i] = max(count_up_to(scratch, n_scores, scores[i]) - 1, 0)
