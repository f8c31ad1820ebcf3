"""Ordering a factor's levels within a node, so that the factor can be searched like a number.

L levels can be split in 2**(L - 1) - 1 ways. Each level gets a score, and only the L - 1 cuts of their order are tried:

- With one response or two classes the score is the level's mean response. The best of all splits is then one of those
  cuts (Fisher, 1958, On grouping for maximum homogeneity). That holds for the entropy too (Breiman, Friedman, Olshen
  and Stone, 1984, Classification and Regression Trees).
- With more classes no such order is known. If the search is exact and the levels are few, every split is tried, and a
  level's score is 1 or 0 according to its side in the best.
- Otherwise the score is the first principal component of the levels' class proportions (Coppersmith, Hong and Hosking,
  1999, Partitioning nominal attributes in decision trees).

A histogram has a bucket for each level: its weight and weighted sum, or with more classes the weight of each class.
Below, `level` counts only the levels that are in the node, and ``workspace.level_keys[level]`` is its bucket.
"""

import numpy as np

from islay.jit.bits import lowest_bit, select
from islay.jit.linking import inline_helper
from islay.jit.pointers import Pointer, ptr_add
from islay.jit.simd import add_pair
from islay.trees.core.gain_loops import gain_numerator, is_better_gain, rank_scores
from islay.trees.growing.entropy_loops import entropy_numerator
from islay.trees.growing.search_loops import fill_histogram, sum_over_classes
from islay.trees.growing.workspace import GrowerWorkspace, NodeColumn, NodeRows, SplitRules

_MAX_ENUMERATED_LEVELS = 12
# The steps of the power method. A forest's many trees make up for a rough order in each.
_N_STEPS_EXACT = 20
_N_STEPS_FOREST = 2
_SCORE_RESOLUTION = 1e9
_MIN_SQUARED_NORM = 1e-300  # avoids 0 / 0 when all levels have the same class proportions


@inline_helper
def order_levels(
    workspace: GrowerWorkspace, node: NodeRows, coded: NodeColumn, rules: SplitRules, is_exact: bool
) -> NodeColumn:
    """Return the factor with a filled histogram, whose buckets are its levels in the order of their scores.

    The rows keep their codes. `workspace.code_map` gets the rank of each code's level, which is its new bucket.
    """
    histogram = workspace.histogram
    stride = max(node.class_stride, 2)
    n_buckets = coded.high - coded.low + 1
    used_bits = fill_histogram(workspace, node, coded, 0, n_buckets)  # bit b stands for buckets b, b + 64, ...
    n_present = 0
    for block_start in range(0, n_buckets, 64):
        unread = used_bits
        while unread:
            bucket = block_start + lowest_bit(unread)
            unread &= unread - 1
            sums = ptr_add(histogram, bucket * stride)
            weight = sum_over_classes(sums, stride) if node.class_stride else sums[0]
            mean_response = sums[1] / weight  # with more classes, a proper score replaces it below
            workspace.level_keys[n_present] = bucket
            workspace.level_weights[n_present] = weight
            workspace.level_scores[n_present] = mean_response
            n_present += weight > 0
    if node.class_stride and is_exact and n_present <= _MAX_ENUMERATED_LEVELS:
        _score_by_best_subset(workspace, node, n_present, rules)
    elif node.class_stride:
        _score_by_principal_component(workspace, node, n_present, select(is_exact, _N_STEPS_EXACT, _N_STEPS_FOREST))
    ranks = workspace.indices
    rank_scores(workspace.level_scores, n_present, ranks, ptr_add(workspace.level_scores, n_present))

    # Move each level's sums to the bucket of its rank, in a second histogram that starts after the first.
    ordered_start = (n_buckets + 64) * stride
    for level in range(n_present):
        workspace.code_map[coded.low + workspace.level_keys[level]] = ranks[level]
        source = ptr_add(histogram, workspace.level_keys[level] * stride)
        target = ptr_add(histogram, ordered_start + ranks[level] * stride)
        for offset in range(0, stride, 2):
            add_pair(ptr_add(target, offset), ptr_add(source, offset))
            source[offset] = source[offset + 1] = 0.0
    return NodeColumn(coded.codes, 0, n_present - 1, 0, ordered_start)


@inline_helper
def _class_weights_of(workspace: GrowerWorkspace, node: NodeRows, level: int) -> Pointer:
    return ptr_add(workspace.histogram, workspace.level_keys[level] * node.class_stride)


@inline_helper
def _score_by_best_subset(workspace: GrowerWorkspace, node: NodeRows, n_present: int, rules: SplitRules) -> None:
    """Try every subset of the levels, and give the score 1 to those in the best and 0 to the others.

    The subsets are visited in Gray code order, so each differs from the last by one level, and the left side's sums
    need only one update. The last level always stays out, since a subset and its complement are the same split.
    """
    left_sums, min_leaf_weight = workspace.class_sums, rules.min_leaf_weight
    for label in range(node.class_stride):
        left_sums[label] = 0.0
    left_weight = 0.0
    subset = best_subset = 0  # a bit for each level
    best_gain = -1.0
    for step in range(1, 1 << (n_present - 1)):
        level = lowest_bit(step)
        subset ^= 1 << level
        sign = 2 * ((subset >> level) & 1) - 1  # 1 if the level has joined, and -1 if it has left
        class_weights = _class_weights_of(workspace, node, level)
        left_weight += sign * workspace.level_weights[level]
        numerator = 0.0
        for label in range(node.class_stride):
            left_sums[label] += sign * class_weights[label]
            numerator += gain_numerator(node.weight, workspace.class_totals[label], left_weight, left_sums[label])
        if rules.uses_entropy:
            numerator = entropy_numerator(
                node.weight, workspace.class_totals, left_weight, left_sums, node.class_stride
            )
        right_weight = node.weight - left_weight
        gain = numerator / (left_weight * right_weight)
        if left_weight >= min_leaf_weight and right_weight >= min_leaf_weight and is_better_gain(gain, best_gain):
            best_gain, best_subset = gain, subset
    for level in range(n_present):
        workspace.level_scores[level] = (best_subset >> level) & 1


@inline_helper
def _score_by_principal_component(workspace: GrowerWorkspace, node: NodeRows, n_present: int, n_steps: int) -> None:
    """Score each level by its class proportions' position on the axis along which the levels differ most.

    Let level l have weight w_l and class proportions p_l, and let the node have proportions p. The axis is the leading
    eigenvector of the sum of w_l (p_l - p)(p_l - p)'. The power method finds it without forming that matrix, by
    alternating between axis = sum of score_l w_l (p_l - p) and score_l = (p_l - p)' axis / |axis|.
    """
    # Start from the level with the largest w_l |p_l - p|^2.
    max_distance = -1.0
    farthest_level = 0
    for level in range(n_present):
        class_weights = _class_weights_of(workspace, node, level)
        distance = _project_level(workspace, node, level, class_weights) / workspace.level_weights[level]
        distance -= _project_level(workspace, node, level, workspace.class_totals) / node.weight
        if distance > max_distance:
            max_distance, farthest_level = distance, level
    scores = workspace.level_scores
    for level in range(n_present):
        scores[level] = level == farthest_level

    axis = workspace.class_sums
    for _ in range(n_steps):
        for label in range(node.class_stride):
            axis[label] = 0.0
        for level in range(n_present):
            class_weights = _class_weights_of(workspace, node, level)
            fraction = workspace.level_weights[level] / node.weight
            for label in range(node.class_stride):
                axis[label] += scores[level] * (class_weights[label] - fraction * workspace.class_totals[label])
        squared_norm = _MIN_SQUARED_NORM
        for label in range(node.class_stride):
            squared_norm += axis[label] ** 2
        for level in range(n_present):
            projection = _project_level(workspace, node, level, axis)
            scores[level] = projection / workspace.level_weights[level] / np.sqrt(squared_norm)
    for level in range(n_present):  # Scores that differ only by rounding must tie, or it would decide the split.
        scores[level] = np.rint(scores[level] * _SCORE_RESOLUTION)


@inline_helper
def _project_level(workspace: GrowerWorkspace, node: NodeRows, level: int, direction: Pointer) -> float:
    """Return w_l (p_l - p)' direction: the level's class weights, less what its weight predicts, along a direction."""
    class_weights = _class_weights_of(workspace, node, level)
    fraction = workspace.level_weights[level] / node.weight
    projection = 0.0
    for label in range(node.class_stride):
        projection += direction[label] * (class_weights[label] - fraction * workspace.class_totals[label])
    return projection
