"""Recursive binary splitting, without recursion, for a single tree and for a forest's."""

from typing import Any, NamedTuple

import numpy as np

from islay.runtime.jit import helper, kernel
from islay.trees.gain_loops import TIED, beats, first_of_best, weigh
from islay.trees.lanes import copy_pair
from islay.trees.level_loops import order_levels
from islay.trees.machine import Pointer, ahead, bare, pick, scrambled
from islay.trees.node_loops import OTHERS_GO_RIGHT, cut_between, write_leaf, write_set, write_split
from islay.trees.search_loops import (
    Node,
    bucket_present,
    bucket_shift,
    gather,
    list_class_splits,
    list_splits,
    number_distinct,
)

PENDING_SPLITS = 1024
TREE, DEPTH, NODES, SETS, SHARES, DRAWS = range(6)
"""The places in a batch's `state`: the tree in hand, the height of the stack, and how much has been used."""
FRAME = 4
_NO_RANK = 1 << 32
_WORK_BETWEEN_REPORTS = 10_000_000


class Rules(NamedTuple):
    """`classes` is 0 in regression. Sizes are weights."""

    classes: int
    columns_tried: int
    least_split: float
    least_leaf: float
    most_depth: int
    is_exact: bool


class Batch(NamedTuple):
    """Some trees: what they are grown from, and into."""

    y: Any
    weights: Any  # trees x rows
    seeds: Any
    state: Any
    roots: Any
    nodes: Any
    sets: Any
    shares: Any
    falls: Any  # in impurity, by column


@kernel
def grow(ranks: np.ndarray, scales: Any, rules: Rules, batch: Batch, space: Any, reserve: int) -> bool:
    """Go on growing, and say whether all is done. It pauses after a while, or with under `reserve` places left."""
    width, height = ranks.shape
    trees, set_limit, share_limit = len(batch.seeds), len(batch.sets) - reserve, len(batch.shares) - reserve
    half, work = len(space.labels), 0
    all_ranks, scales, batch, space = bare(ranks), bare(scales), bare(batch), bare(space)
    state = batch.state
    while work < _WORK_BETWEEN_REPORTS and state[SETS] <= set_limit and state[SHARES] <= share_limit:
        if state[DEPTH] == 0:
            if state[TREE] == trees:
                return True
            _plant(batch, space, width, height)
        state[DEPTH] -= 1
        frame = ahead(space.stack, FRAME * state[DEPTH])
        at, start, size, depth = frame[0], frame[1], frame[2], frame[3]
        rows, data, target = ahead(space.rows, start), ahead(space.data, 2 * start), ahead(batch.nodes, 2 * at)
        node, present, value = _describe(space, data, size, rules.classes)
        column, cut, gain, codes = -1, 0, 0.0, space.codes
        if present > 1 and depth < rules.most_depth and node.weight >= rules.least_split:
            column, cut, gain, codes = _search(all_ranks, scales, rules, batch, space, node, rows, width, height, half)
            work += size * rules.columns_tried + 50
        if column < 0:
            if present > 1 and rules.classes > 2:
                value = _mixed_leaf(batch, space, node, present, rules.classes)
            write_leaf(target, value)
            continue
        batch.falls[column] += gain / node.weight * (2 if rules.classes and not node.stride else 1)
        other, own_ranks = start + pick(start < half, half, -half), space.codes
        gather(ahead(all_ranks, column * height), rows, size, own_ranks)
        left, left_weight = _partition(space, rows, data, size, codes, cut, other)
        is_right_heavier, step = left_weight < node.weight * (0.5 - TIED), state[NODES] - at
        if scales.levels[column]:
            count = _lighter_levels(space, own_ranks, codes, size, cut, is_right_heavier)
            flag, length = write_set(ahead(batch.sets, state[SETS]), space.keys, count, scales.levels[column])
            write_split(target, step, column, flag | is_right_heavier, state[SETS])
            state[SETS] += length
        else:
            below, above, flags = _neighbours(own_ranks, codes, size, cut, is_right_heavier)
            values = ahead(scales.values, scales.starts[column])
            cut = cut_between(values[below], values[above] if above < _NO_RANK else np.inf)
            write_split(target, step, column, flags, cut)
        # The smaller child goes first, which keeps the stack short however deep the tree.
        right_frame, left_frame = ahead(frame, FRAME * (2 * left > size)), ahead(frame, FRAME * (2 * left <= size))
        left_frame[0], left_frame[1], left_frame[2], left_frame[3] = at + step, other, left, depth + 1
        right_frame[0], right_frame[1], right_frame[2] = at + step + 1, other + left, size - left
        right_frame[3] = depth + 1
        state[NODES] += 2
        state[DEPTH] += 2
    return False


@helper
def _plant(batch: Any, space: Any, width: int, height: int) -> None:
    state, size = batch.state, 0
    weights = ahead(batch.weights, state[TREE] * height)
    for row in range(height):
        space.rows[size], space.data[2 * size], space.data[2 * size + 1] = row, weights[row], batch.y[row]
        size += weights[row] > 0
    for column in range(width):
        space.columns[column] = column
    batch.roots[state[TREE]] = space.stack[0] = state[NODES]
    space.stack[1], space.stack[2], space.stack[3] = 0, size, 0
    state[TREE], state[DEPTH], state[NODES], state[DRAWS] = state[TREE] + 1, 1, state[NODES] + 1, 0


@helper
def _describe(space: Any, data: Pointer, size: int, classes: int) -> tuple[Node, int, float]:
    """The node, how many classes it has (in regression, 1 or 2), and its mean. Fills in `pairs` and `labels`.

    Responses are measured from the first, so that no digit is lost and a pure node's mean is exact.
    """
    first, weight, total, pairs = data[1], 0.0, 0.0, space.pairs
    if classes < 3:
        spread = 0.0
        for i in range(size):
            own, distance = data[2 * i], data[2 * i + 1] - first
            pairs[2 * i], pairs[2 * i + 1] = own, own * distance
            weight, total, spread = weight + own, total + own * distance, spread + abs(distance)
        return Node(size, weight, total, 0), 1 + (spread > 0), first + total / weight
    present, places, labels = 0, space.class_places, ahead(space.class_places, classes)
    for i in range(size):
        own, label = data[2 * i], np.int64(data[2 * i + 1])
        is_new = places[label] == 0
        labels[present], space.class_totals[present] = label, 0.0
        present += is_new
        place = places[label] = pick(is_new, present, places[label])
        space.labels[i] = place - 1
        space.class_totals[place - 1] += own
        pairs[2 * i], pairs[2 * i + 1] = own, own * (place - 1)
        weight += own
    for place in range(present):
        places[labels[place]] = 0
    for place in range(3):
        space.class_totals[present + place] = 0.0
    return Node(size, weight, space.class_totals[1], pick(present > 2, present + 3 & ~3, 0)), present, first


@helper
def _mixed_leaf(batch: Any, space: Any, node: Any, present: int, classes: int) -> float:
    start, labels = batch.state[SHARES], ahead(space.class_places, classes)
    for place in range(present):
        batch.shares[2 * (start + place)] = pick(place < present - 1, labels[place], ~labels[place])
        batch.shares[2 * (start + place) + 1] = space.class_totals[place] / node.weight
    batch.state[SHARES] += present
    return -1.0 - start


@helper
def _search(
    all_ranks: Pointer,
    scales: Any,
    rules: Any,
    batch: Any,
    space: Any,
    node: Any,
    rows: Pointer,
    width: int,
    height: int,
    half: int,
) -> tuple[int, int, float, Pointer]:
    """The best column or -1, its last code on the left, its gain, and where its codes are.

    More columns than the rules ask for are tried while none can be split, and then all again without buckets.
    """
    ranks, codes, kept = space.codes, ahead(space.codes, half), ahead(space.codes, 2 * half)
    best, best_tag, best_codes, size = -1.0, -1 << 32, ranks, node.size
    tried, count, is_exact, has_bucketed, is_second_view = 0, 0, rules.is_exact, False, False
    column = top = 0
    while True:
        source, low, high, shift = codes, 0, 0, 0
        if is_second_view:  # missing values were first, and are now last
            for i in range(size):
                codes[i] = pick(ranks[i] > 0, (kept if best_tag >> 32 == column else codes)[i], top + 1)
            high, is_second_view = top + 1, False
        else:
            if not rules.is_exact:
                batch.state[DRAWS] += 1
                chance = scrambled(~batch.seeds[batch.state[TREE] - 1], batch.state[DRAWS])
                other = tried + (chance * (width - tried) >> 32)
                space.columns[tried], space.columns[other] = space.columns[other], space.columns[tried]
            column, tried = space.columns[tried], tried + 1
            lowest, highest = gather(ahead(all_ranks, column * height), rows, size, ranks)
            if lowest == highest:
                pass
            elif scales.levels[column]:
                high = order_levels(space, node, ranks, codes, rules.least_leaf, is_exact)
            elif is_exact and (lowest == 0 or highest - lowest > max(size, 63)):
                high = top = number_distinct(space, ranks, size, lowest, highest, codes)
                is_second_view = lowest == 0
            elif lowest == 0:
                high = top = bucket_present(ranks, size, highest, codes)
                is_second_view = has_bucketed = True
            else:
                source, low, high = ranks, lowest, highest
                shift = pick(is_exact, 0, bucket_shift(high - low, size))
                has_bucketed |= shift > 0
        is_recoded, earlier = high > 0 and low == 0, count
        if high > low and node.stride:
            count = list_class_splits(space, node, source, low, high, shift, column << 32, count)
        elif high > low:
            count = list_splits(space, node, source, low, high, shift, column << 32, count)
        is_enough = tried >= rules.columns_tried and not is_second_view
        if is_enough or is_recoded or count > PENDING_SPLITS:
            gain = weigh(
                space.left_weights, space.left_sums, count, node.weight, node.total, rules.least_leaf, not node.stride
            )
            if beats(gain, best):
                place = first_of_best(space.left_sums, gain)
                best, best_tag, best_codes = gain, space.tags[place], ranks
                if is_recoded and place >= earlier:
                    best_codes, codes, kept = codes, kept, codes
            count = 0
        if is_enough and (best >= 0 or tried == width):
            if best >= 0 or is_exact or not has_bucketed:
                return best_tag >> 32, best_tag & 0xFFFFFFFF, best, best_codes
            tried, is_exact = 0, True


@helper
def _partition(
    space: Any, rows: Pointer, data: Pointer, size: int, codes: Pointer, cut: int, other: int
) -> tuple[int, float]:
    """Write the left child forwards from `other`, and the right one backwards. Returns the left's size and weight."""
    left, right, left_weight = other, other + size - 1, 0.0
    for i in range(size):
        is_left = codes[i] <= cut
        place = pick(is_left, left, right)
        space.rows[place] = rows[i]
        copy_pair(ahead(space.data, 2 * place), ahead(data, 2 * i))
        left, right, left_weight = left + is_left, right - 1 + is_left, left_weight + data[2 * i] * is_left
    return left - other, left_weight


@helper
def _neighbours(ranks: Pointer, codes: Pointer, size: int, cut: int, is_right_heavier: bool) -> tuple[int, int, int]:
    """The ranks either side of a cut, and its flags. Where no value is missing, later ones follow the majority."""
    below, above, lowest, gaps_on_right = 0, _NO_RANK, _NO_RANK, False
    for i in range(size):
        rank, is_left = ranks[i], codes[i] <= cut
        below, lowest = max(below, pick(is_left, rank, 0)), min(lowest, rank)
        above = min(above, pick(is_left | (rank == 0), _NO_RANK, rank))
        gaps_on_right |= (rank == 0) & (not is_left)
    return below, above, OTHERS_GO_RIGHT * (gaps_on_right if lowest == 0 else is_right_heavier)


@helper
def _lighter_levels(space: Any, keys: Pointer, codes: Pointer, size: int, cut: int, is_right_heavier: bool) -> int:
    """List the lighter child's levels, so that those that the node lacks follow the majority."""
    count = 0
    for i in range(size):
        is_member = (codes[i] <= cut) == is_right_heavier
        space.keys[count] = keys[i]
        count += is_member & (space.slots[keys[i]] == 0)
        space.slots[keys[i]] = is_member
    for i in range(count):
        space.slots[space.keys[i]] = 0
    return count
