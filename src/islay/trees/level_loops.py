"""A factor's levels put in order within a node, so that it can be split like a number."""

from typing import Any

import numpy as np

from islay.runtime.jit import helper
from islay.trees.gain_loops import beats, contrast, rank_scores
from islay.trees.machine import Pointer, ahead, lowest_bit, pick

MOST_ENUMERATED = 12


@helper
def order_levels(space: Any, node: Any, keys: Pointer, codes: Pointer, least: float, is_exact: bool) -> int:
    """Give each row its level's place in the order, and return the highest place."""
    table, slots, count = space.histogram, space.slots, 0
    stride = node.stride + 2  # a level's weight, then its sum, or a spare place and its weight in each class
    for i in range(node.size):
        key = keys[i]
        is_new = slots[key] == 0
        space.keys[count] = key
        count += is_new
        slot = slots[key] = pick(is_new, count, slots[key])
        codes[i], own = slot - 1, ahead(table, (slot - 1) * stride)
        own[0] += space.pairs[2 * i]
        if node.stride:
            own[2 + space.labels[i]] += space.pairs[2 * i]
        else:
            own[1] += space.pairs[2 * i + 1]
    if not node.stride:
        for level in range(count):
            space.scores[level] = table[2 * level + 1] / table[2 * level]
    elif is_exact and count <= MOST_ENUMERATED:
        _score_by_best_set(space, node, count, least)
    else:
        _score_by_principal_axis(space, node, count, pick(is_exact, 20, 2))
    rank_scores(space.scores, count, space.places, ahead(space.scores, count))
    for i in range(node.size):
        codes[i] = space.places[codes[i]]
    for level in range(count):
        slots[space.keys[level]] = 0
    for place in range(count * stride):
        table[place] = 0.0
    return count - 1


@helper
def _score_by_best_set(space: Any, node: Any, count: int, least: float) -> None:
    """With three classes or more no order is sure to hold the best set, so try them all, moving one level a time."""
    left, members, best_members, best, weight = space.running, 0, 0, -1.0, 0.0
    for label in range(node.stride):
        left[label] = 0.0
    for step in range(1, 1 << count - 1):
        level = lowest_bit(step)
        members ^= 1 << level
        own, sign, contrasts = ahead(space.histogram, level * (node.stride + 2)), 2 * (members >> level & 1) - 1, 0.0
        weight += sign * own[0]
        for label in range(node.stride):
            left[label] += sign * own[2 + label]
            contrasts += contrast(node.weight, space.class_totals[label], weight, left[label])
        gain = contrasts / (weight * (node.weight - weight))
        if weight >= least and node.weight - weight >= least and beats(gain, best):
            best, best_members = gain, members
    for level in range(count):
        space.scores[level] = best_members >> level & 1


@helper
def _score_by_principal_axis(space: Any, node: Any, count: int, rounds: int) -> None:
    """Coppersmith, Hong and Hosking's order: along the axis on which the levels' class shares vary most.

    The power method starts from the level that stands out most.
    """
    axis, stride, farthest, start = space.running, node.stride + 2, -1.0, 0
    for level in range(count):
        own, squares = ahead(space.histogram, level * stride), 0.0
        for label in range(node.stride):
            own[2 + label] = own[2 + label] / own[0] - space.class_totals[label] / node.weight
            squares += own[0] * own[2 + label] ** 2
        if squares > farthest:
            farthest, start = squares, level
    for level in range(count):
        space.scores[level] = level == start
    for _ in range(rounds):
        for label in range(node.stride):
            axis[label] = 0.0
        for level in range(count):
            own = ahead(space.histogram, level * stride)
            for label in range(node.stride):
                axis[label] += own[0] * space.scores[level] * own[2 + label]
        squares = 1e-300
        for label in range(node.stride):
            squares += axis[label] ** 2
        for level in range(count):
            own, score = ahead(space.histogram, level * stride), 0.0
            for label in range(node.stride):
                score += axis[label] * own[2 + label]
            space.scores[level] = score / np.sqrt(squares)
