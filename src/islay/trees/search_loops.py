"""The best split of one node of a tree or a forest.

Each candidate column gives the node's rows small codes in the order of its values, or of its levels' means. The rows
are added up by code, and every boundary between codes is a candidate. In a forest, the codes are buckets of the
ranks that the node spans, so the resolution grows with depth and no tail is lost.
"""

from typing import Any, NamedTuple

import numpy as np

from islay.runtime.jit import helper
from islay.trees.gain_loops import contrast
from islay.trees.lanes import add_pair, lanes, load, store, summed
from islay.trees.machine import Pointer, ahead, bit, bit_length, lowest_bit, pick

FEW_BUCKETS = 64
MOST_BUCKETS = 256
_ROWS_FOR_MOST_BUCKETS = 400


class Node(NamedTuple):
    """With a `stride` of 0 the rows have one response, in `pairs`; otherwise they have `labels`."""

    size: int
    weight: float
    total: float
    stride: int


class Space(NamedTuple):
    """One thread's scratch arrays. `histogram`, `marks` and `slots` are all 0 between uses."""

    rows: Any  # two halves: a node's children are written to the half that it is not in
    data: Any  # likewise: each row's weight and response
    pairs: Any  # the node's weights, and their products with its centred responses
    labels: Any  # the node's classes, renumbered
    class_places: Any
    class_totals: Any
    running: Any
    codes: Any  # three parts: ranks, codes, and the best column's codes
    histogram: Any
    capacity: int  # of the histogram
    marks: Any
    slots: Any
    keys: Any
    places: Any
    scores: Any
    left_weights: Any
    left_sums: Any
    tags: Any
    columns: Any
    stack: Any


@helper
def gather(ranks: Pointer, rows: Pointer, count: int, target: Pointer) -> tuple[int, int]:
    """Returns the lowest and the highest."""
    low, high = 1 << 32, 0
    for i in range(count):
        rank = np.int64(ranks[rows[i]])
        target[i], low, high = rank, pick(rank < low, rank, low), pick(rank > high, rank, high)
    return low, high


@helper
def bucket_shift(span: int, size: int) -> int:
    return max(bit_length(span) - pick(size < _ROWS_FOR_MOST_BUCKETS, 6, 8), 0)


@helper
def number_distinct(space: Any, ranks: Pointer, size: int, low: int, high: int, codes: Pointer) -> int:
    """Number the distinct ranks from 0 without sorting, by bits in two tiers. Returns the highest code."""
    words = (high - low >> 6) + 1
    marks, upper_marks, count = space.marks, ahead(space.marks, words), 0
    for i in range(size):
        rank = ranks[i] - low
        marks[rank >> 6] |= bit(rank)
        upper_marks[rank >> 12] |= bit(rank >> 6)
    for upper in range((words >> 6) + 1):
        while upper_marks[upper]:
            word = 64 * upper + lowest_bit(upper_marks[upper])
            upper_marks[upper] &= upper_marks[upper] - 1
            while marks[word]:
                space.places[64 * word + lowest_bit(marks[word])] = count
                marks[word] &= marks[word] - 1
                count += 1
    for i in range(size):
        codes[i] = space.places[ranks[i] - low]
    return count - 1


@helper
def bucket_present(ranks: Pointer, size: int, high: int, codes: Pointer) -> int:
    """Buckets from 1, with 0 for missing values alone. Returns the highest code."""
    low = high
    for i in range(size):
        low = min(low, pick(ranks[i] > 0, ranks[i], high))
    shift = bucket_shift(high - low + (high - low >> 4) + 2, size)  # leaves room for missing at either end
    for i in range(size):
        codes[i] = pick(ranks[i] > 0, (ranks[i] - low >> shift) + 1, 0)
    return (high - low >> shift) + 1


@helper
def list_splits(space: Any, node: Any, codes: Pointer, low: int, high: int, shift: int, tag: int, count: int) -> int:
    """Append each boundary's left weight and sum, tagged with the last code on the left. Returns the new count."""
    histogram, seen, shift = space.histogram, 0, shift & 63
    for i in range(node.size):
        bucket = codes[i] - low >> shift
        add_pair(ahead(histogram, 2 * bucket), ahead(space.pairs, 2 * i))
        seen |= bit(bucket)
    weight = total = 0.0
    tag += low + (1 << shift) - 1
    for first in range(0, (high - low >> shift) + 1, 64):
        left = seen  # the words share one mask, which is exact if there is one word
        while left:
            bucket, left = first + lowest_bit(left), left & left - 1
            weight, total = weight + histogram[2 * bucket], total + histogram[2 * bucket + 1]
            histogram[2 * bucket] = histogram[2 * bucket + 1] = 0.0
            space.left_weights[count], space.left_sums[count] = weight, total
            space.tags[count] = tag + (bucket << shift)
            count += 1
    return count


@helper
def list_class_splits(
    space: Any, node: Any, codes: Pointer, low: int, high: int, shift: int, tag: int, count: int
) -> int:
    """`list_splits` for three classes or more, with contrasts in place of sums. Many codes take several passes."""
    histogram, stride, shift = space.histogram, node.stride, shift & 63
    buckets = (high - low >> shift) + 1
    window = buckets if (buckets + 64) * stride <= space.capacity else space.capacity // stride & ~63
    tag += low + (1 << shift) - 1
    running, weight = space.running, 0.0
    for label in range(0, stride, 4):
        store(ahead(running, label), lanes(0.0))
    for start in range(0, buckets, window):
        seen = 0
        for i in range(node.size):
            bucket = (codes[i] - low >> shift) - start
            if np.uint64(bucket) < np.uint64(window):
                histogram[bucket * stride + space.labels[i]] += space.pairs[2 * i]
                seen |= bit(bucket)
        for first in range(0, min(window, buckets - start), 64):
            left = seen
            while left:
                bucket, left = first + lowest_bit(left), left & left - 1
                own, added, contrasts = ahead(histogram, bucket * stride), lanes(0.0), lanes(0.0)
                for label in range(0, stride, 4):
                    added = added + load(ahead(own, label))
                weight += summed(added)
                for label in range(0, stride, 4):
                    sums = load(ahead(running, label)) + load(ahead(own, label))
                    store(ahead(running, label), sums)
                    store(ahead(own, label), lanes(0.0))
                    totals = load(ahead(space.class_totals, label))
                    contrasts = contrasts + contrast(lanes(node.weight), totals, lanes(weight), sums)
                space.left_weights[count], space.left_sums[count] = weight, summed(contrasts)
                space.tags[count] = tag + (start + bucket << shift)
                count += 1
    return count
