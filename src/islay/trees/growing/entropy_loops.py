"""The decrease in entropy, which a single classification tree can choose its splits by in place of the Gini index.

Let a node have weight W, of which T_k is in class k. A child of weight w, with t_k in class k, lowers the entropy times
W by the sum over k of t_k log((t_k / w) / (T_k / W)). A split's decrease is that of its two children together. Written
so, it is not the difference of large entropies, and a split that changes no proportion gets 0.

`gain_loops` divides a *numerator* by the product of the children's weights, to get a *gain* that is the decrease times
W. The numerators here are scaled to suit, so that limits and ties are handled as they are for the Gini index.

The functions that the search calls are not inlined, which keeps their logarithms out of a forest's loops.
"""

import numpy as np

from islay.jit.linking import inline_helper, short_loop_helper
from islay.jit.pointers import Pointer

_MAX_ROUNDING_ERROR = 1e-14  # a decrease below this fraction of the node's weight counts as 0, so such splits tie


@short_loop_helper
def entropy_numerator(
    weight: float, class_totals: Pointer, left_weight: float, left_totals: Pointer, n_classes: int
) -> float:
    """Return a split's numerator, from the weight of each class in the node and on the left."""
    decrease = 0.0
    for label in range(n_classes):
        decrease += _class_decrease(weight, class_totals[label], left_weight, left_totals[label])
    return _numerator(decrease, weight, left_weight)


@short_loop_helper
def sums_to_entropy_numerators(
    left_weights: Pointer, left_sums: Pointer, n_splits: int, weight: float, total: float
) -> None:
    """Overwrite each split's entry of `left_sums` with its numerator, in a node that has two classes.

    The sums are those of a response that is 0 for one class, and 1 or -1 for the other.
    """
    for i in range(n_splits):
        left_weight, left_total = left_weights[i], abs(left_sums[i])
        decrease = _class_decrease(weight, abs(total), left_weight, left_total)
        decrease += _class_decrease(weight, weight - abs(total), left_weight, left_weight - left_total)
        left_sums[i] = _numerator(decrease, weight, left_weight)


@inline_helper
def _class_decrease(weight: float, total: float, left_weight: float, left_total: float) -> float:
    """Return one class's terms of the decrease. A child that lacks the class has none, as t log t tends to 0."""
    right_weight, right_total = weight - left_weight, total - left_total
    decrease = 0.0
    if left_total > 0 and total > 0:
        decrease += left_total * np.log(left_total * weight / (left_weight * total))
    if right_total > 0 and total > 0:
        decrease += right_total * np.log(right_total * weight / (right_weight * total))
    return decrease


@inline_helper
def _numerator(decrease: float, weight: float, left_weight: float) -> float:
    return decrease * weight * left_weight * (weight - left_weight) if decrease > _MAX_ROUNDING_ERROR * weight else 0.0
