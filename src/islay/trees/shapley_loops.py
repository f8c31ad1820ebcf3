"""Exact interventional Shapley values of trees, for many rows against many background rows in one walk of each tree.

A row *fails* a predictor at a node if some split on that predictor, on the path to the node, sends the row elsewhere.
Let a row x fail the set A at a leaf, and a background row z the set B. A mixture of the two reaches the leaf only if it
takes all of B from x and all of A from z, so A and B must be disjoint. Each predictor of B then gains the leaf's value
times the chance that a random order has it after the rest of B and before all of A, and each predictor of A loses
likewise. See Lundberg and others (2020), From local explanations to global understanding with explainable AI for trees.

Their algorithm walks the tree for each pair of rows. Here each row carries the set of the background rows that it can
still be mixed with, as two words of bits, and leaves the walk once that is empty. What a leaf gives a row depends only
on A, so it is computed once for all the rows that share their A.
"""

import numpy as np

from islay.jit.bits import lowest_bit, select, single_bit
from islay.jit.decorators import ReadOnly, compiled
from islay.jit.linking import inline_helper, noinline_helper
from islay.jit.pointers import Pointer, as_pointers, ptr_add
from islay.trees.core.node_loops import ANY_SET, side_of_set, side_of_threshold

MAX_BACKGROUND = 128
"""The most background rows in one call."""

# An entry stands for a row at a node. It has the row, A as bits, and the two words of its background rows.
_ROW, _FAILED, _LOW, _HIGH, _ENTRY_SIZE = range(5)
# A frame stands for a node on the current path, or for the right sibling of one. It is at index 2 * depth + side.
_NODE, _N_ENTRIES, _PASSING_LOW, _PASSING_HIGH, _FRAME_SIZE = range(5)
_CACHE_BITS = 10
_HASH_MULTIPLIER = -0x61C8864680B583EB  # 2 ** 64 over the golden ratio
_WORD_BITS = 64
_LANES = 4


@compiled
def add_shapley_values(
    keys: ReadOnly,
    background_keys: ReadOnly,
    weights: ReadOnly,
    nodes: ReadOnly,
    sets: ReadOnly,
    leaf_values: ReadOnly,
    roots: ReadOnly,
    predictors: ReadOnly,
    max_depth: int,
    chances: ReadOnly,
    values: np.ndarray,
) -> None:
    """Add the Shapley values of the trees at `roots` to `values`, of shape (n_rows, n_predictors).

    The keys are those of prediction, transposed, and `predictors` has the predictor of each of their rows.
    ``chances[a, b]`` is the chance that a random order has a given predictors before one and b after it. It has a row
    for each number of distinct predictors that a path can have, from 0 up.
    """
    n_rows, n_predictors = values.shape
    n_frames, max_slots = 2 * max_depth + 2, len(chances)
    width = (max_slots + _LANES) // _LANES * _LANES
    entries = np.empty((n_frames, n_rows * _ENTRY_SIZE), np.int64)
    frames = np.empty((n_frames, _FRAME_SIZE), np.int64)
    # Whether each row fails the predictor of the split above each frame. The roots' frame has no split, and stays 0.
    has_failed = np.zeros((n_frames, n_rows), np.uint8)
    # The distinct predictors of the path each have a slot, which records the frame below their latest split.
    slot_of = np.zeros(n_predictors, np.int64)
    slot_predictors, slot_frames = np.zeros(width, np.int64), np.zeros(width, np.int64)
    split_slots, earlier_frames = np.empty(max_depth + 1, np.int64), np.empty(max_depth + 1, np.int64)
    cache_keys = np.zeros((1 << _CACHE_BITS, 2), np.int64)
    cache = np.empty((1 << _CACHE_BITS, width))
    background_fails, n_background_fails = np.empty((MAX_BACKGROUND, width)), np.empty(MAX_BACKGROUND, np.int64)
    n_leaves = 0
    for root in roots:
        frames[0, _NODE], frames[0, _N_ENTRIES] = root, n_rows
        frames[0, _PASSING_LOW] = _first_bits(len(weights))
        frames[0, _PASSING_HIGH] = _first_bits(len(weights) - _WORD_BITS)
        for row in range(n_rows):
            entry = ptr_add(as_pointers(entries), row * _ENTRY_SIZE)
            entry[_ROW], entry[_FAILED] = row, 0
            entry[_LOW], entry[_HIGH] = frames[0, _PASSING_LOW], frames[0, _PASSING_HIGH]
        frame, n_slots = 0, 0
        while True:
            node, n_entries = frames[frame, _NODE], frames[frame, _N_ENTRIES]
            here = ptr_add(as_pointers(entries), frame * entries.shape[1])
            link = nodes[node, 1]
            low, high = 0, 0
            for index in range(n_entries):
                low |= here[index * _ENTRY_SIZE + _LOW]
                high |= here[index * _ENTRY_SIZE + _HIGH]
            if n_entries and link:
                depth, test = frame >> 1, link >> 32
                column, left = test >> 3, 2 * depth + 2
                slot = slot_of[predictors[column]]
                if slot >= n_slots or slot_predictors[slot] != predictors[column]:
                    slot, n_slots = n_slots, n_slots + 1
                    slot_of[predictors[column]], slot_predictors[slot], slot_frames[slot] = slot, predictors[column], 0
                earlier = slot_frames[slot]
                split_slots[depth], earlier_frames[depth], slot_frames[slot] = slot, earlier, left
                column_keys = ptr_add(as_pointers(background_keys), column * len(weights))
                for word in range(2):
                    word_keys = ptr_add(column_keys, word * _WORD_BITS)
                    right = _going_right(high if word else low, word_keys, nodes[node, 0], test, as_pointers(sets))
                    frames[left, _PASSING_LOW + word] = frames[earlier, _PASSING_LOW + word] & ~right
                    frames[left + 1, _PASSING_LOW + word] = frames[earlier, _PASSING_LOW + word] & right
                frames[left, _NODE] = node + (link & 0xFFFFFFFF)
                frames[left + 1, _NODE] = frames[left, _NODE] + 1
                _split_entries(
                    here,
                    n_entries,
                    ptr_add(as_pointers(keys), column * n_rows),
                    nodes[node, 0],
                    test,
                    as_pointers(sets),
                    single_bit(slot),
                    ptr_add(as_pointers(has_failed), earlier * n_rows),
                    ptr_add(as_pointers(has_failed), left * n_rows),
                    ptr_add(as_pointers(frames), left * _FRAME_SIZE),
                    ptr_add(as_pointers(entries), left * entries.shape[1]),
                    n_rows,
                )
                frame = left
                continue

            if n_entries and leaf_values[node] != 0:
                n_leaves += 1
                n_lanes = (n_slots + _LANES - 1) // _LANES * _LANES
                for word in range(2):
                    remaining = high if word else low
                    while remaining:
                        bit = lowest_bit(remaining)
                        remaining &= remaining - 1
                        other, count = word * _WORD_BITS + bit, 0
                        for slot in range(n_slots):
                            fails = (~frames[slot_frames[slot], _PASSING_LOW + word] >> bit) & 1
                            background_fails[other, slot] = fails
                            count += fails
                        for slot in range(n_slots, n_lanes):
                            background_fails[other, slot] = 0
                        n_background_fails[other] = count
                for index in range(n_entries):
                    entry = ptr_add(here, index * _ENTRY_SIZE)
                    row, failed = entry[_ROW], entry[_FAILED]
                    place = ((failed * _HASH_MULTIPLIER) >> (_WORD_BITS - _CACHE_BITS)) & ((1 << _CACHE_BITS) - 1)
                    shares = ptr_add(as_pointers(cache), place * width)
                    # With more slots than bits, `failed` no longer tells the sets apart.
                    if cache_keys[place, 0] != n_leaves or cache_keys[place, 1] != failed or n_slots > _WORD_BITS:
                        cache_keys[place, 0], cache_keys[place, 1] = n_leaves, failed
                        _write_shares(
                            shares,
                            entry,
                            ptr_add(as_pointers(has_failed), row),
                            n_rows,
                            as_pointers(slot_frames),
                            n_slots,
                            as_pointers(background_fails),
                            as_pointers(n_background_fails),
                            width,
                            as_pointers(weights),
                            as_pointers(chances),
                            max_slots,
                        )
                    row_values = ptr_add(as_pointers(values), row * n_predictors)
                    _add_shares(row_values, as_pointers(slot_predictors), shares, n_slots, leaf_values[node])

            # Go back up to the nearest left child, and on to its sibling.
            while frame & 1:
                depth = (frame >> 1) - 1
                slot_frames[split_slots[depth]] = earlier_frames[depth]
                n_slots -= earlier_frames[depth] == 0
                frame = slot_frames[split_slots[depth - 1]] if depth else 0
            if frame == 0:
                break
            frame += 1
            slot_frames[split_slots[(frame >> 1) - 1]] = frame


@inline_helper
def _first_bits(count: int) -> int:
    return -1 if count >= _WORD_BITS else single_bit(max(count, 0)) - 1


@inline_helper
def _side(first_word: int, test: int, key: int, sets: Pointer) -> int:
    if test & ANY_SET:
        return side_of_set(first_word, test, key, sets)
    return side_of_threshold(first_word, test, key)


@inline_helper
def _going_right(rows: int, keys: Pointer, first_word: int, test: int, sets: Pointer) -> int:
    """Return those of a word of rows that a split sends right."""
    right = 0
    while rows:
        bit = lowest_bit(rows)
        rows &= rows - 1
        right |= _side(first_word, test, keys[bit], sets) << bit
    return right


@noinline_helper
def _split_entries(
    entries: Pointer,
    n_entries: int,
    keys: Pointer,
    first_word: int,
    test: int,
    sets: Pointer,
    slot_bit: int,
    failed_earlier: Pointer,
    has_failed: Pointer,
    frames: Pointer,
    left: Pointer,
    n_rows: int,
) -> None:
    """Write the entries of both children. `has_failed`, `frames` and `left` point to the left child's parts."""
    right = ptr_add(left, n_rows * _ENTRY_SIZE)
    left_low, left_high = frames[_PASSING_LOW], frames[_PASSING_HIGH]
    right_low, right_high = frames[_FRAME_SIZE + _PASSING_LOW], frames[_FRAME_SIZE + _PASSING_HIGH]
    n_left, n_right = 0, 0
    for index in range(n_entries):
        entry = ptr_add(entries, index * _ENTRY_SIZE)
        row, failed, low, high = entry[_ROW], entry[_FAILED], entry[_LOW], entry[_HIGH]
        side, earlier = _side(first_word, test, keys[row], sets), np.int64(failed_earlier[row])
        fails_left, fails_right = earlier | side, earlier | (side ^ 1)
        has_failed[row], has_failed[n_rows + row] = fails_left, fails_right
        n_left += _write_entry(left, n_left, row, failed, low, high, fails_left, slot_bit, left_low, left_high)
        n_right += _write_entry(right, n_right, row, failed, low, high, fails_right, slot_bit, right_low, right_high)
    frames[_N_ENTRIES], frames[_FRAME_SIZE + _N_ENTRIES] = n_left, n_right


@inline_helper
def _write_entry(
    entries: Pointer,
    index: int,
    row: int,
    failed: int,
    low: int,
    high: int,
    fails: int,
    slot_bit: int,
    passing_low: int,
    passing_high: int,
) -> int:
    """Write an entry, and return 1 if it has any background rows. To avoid a branch, any other is overwritten later."""
    entry = ptr_add(entries, index * _ENTRY_SIZE)
    low, high = low & (passing_low | (fails - 1)), high & (passing_high | (fails - 1))
    entry[_ROW], entry[_FAILED], entry[_LOW], entry[_HIGH] = row, failed | (slot_bit & -fails), low, high
    return select((low | high) != 0, 1, 0)


@inline_helper
def _write_shares(
    shares: Pointer,
    entry: Pointer,
    has_failed: Pointer,
    n_rows: int,
    slot_frames: Pointer,
    n_slots: int,
    background_fails: Pointer,
    n_background_fails: Pointer,
    width: int,
    weights: Pointer,
    chances: Pointer,
    max_slots: int,
) -> None:
    """Write the multiple of a leaf's value that each slot's predictor gets, summed over an entry's background rows."""
    n_failed = 0
    for slot in range(n_slots):
        n_failed += has_failed[slot_frames[slot] * n_rows]
    gain_chances = ptr_add(chances, n_failed * max_slots)
    loss_chances = ptr_add(chances, max(n_failed - 1, 0) * max_slots)
    loss = 0.0
    for start in range(0, n_slots, _LANES):
        first, second, third, fourth, loss = 0.0, 0.0, 0.0, 0.0, 0.0
        for word in range(2):
            remaining = entry[_LOW + word]
            while remaining:
                other = word * _WORD_BITS + lowest_bit(remaining)
                remaining &= remaining - 1
                count, fails = n_background_fails[other], ptr_add(background_fails, other * width + start)
                gain = weights[other] * gain_chances[max(count - 1, 0)]
                loss += weights[other] * loss_chances[count]
                first, second = first + gain * fails[0], second + gain * fails[1]
                third, fourth = third + gain * fails[2], fourth + gain * fails[3]
        shares[start], shares[start + 1], shares[start + 2], shares[start + 3] = first, second, third, fourth
    for slot in range(n_slots):
        shares[slot] -= loss * has_failed[slot_frames[slot] * n_rows]


@inline_helper
def _add_shares(values: Pointer, predictors: Pointer, shares: Pointer, n_slots: int, leaf_value: float) -> None:
    for slot in range(n_slots):
        values[predictors[slot]] += leaf_value * shares[slot]
