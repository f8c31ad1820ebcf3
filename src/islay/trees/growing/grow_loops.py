"""Recursive binary splitting (section 8.1.1), with an explicit stack in place of recursion.

Each turn of the main loop takes a node from the stack, and then:

1. sums its rows' weights and responses;
2. asks `choose_split` for its best split, unless it is pure, too deep or too light;
3. writes it as a leaf, or else partitions its rows, writes it as a split, and puts its children on the stack.

The search sees a column as *bins*, which are the ranks of its values with 0 for missing, or as *codes* that it gave the
node's rows afresh. It reports a split as the last code that goes left. This module turns that into what prediction
needs: a threshold or a set of levels, and the *default direction*, which missing values and absent levels take.

`workspace.rows` and `workspace.row_data` have two parts. A node's rows lie together in one, and partitioning writes
them to the same span of the other, so no node needs memory of its own.

See Breiman, Friedman, Olshen and Stone (1984), Classification and Regression Trees.
"""

import numpy as np

from islay.jit.bits import select
from islay.jit.decorators import compiled
from islay.jit.linking import inline_helper, short_loop_helper
from islay.jit.pointers import Pointer, as_pointers, buffer_add, prefetch, ptr_add
from islay.jit.simd import f64x4, store
from islay.trees.core.binning import BinEdges
from islay.trees.core.gain_loops import TIE_TOLERANCE
from islay.trees.core.node_loops import DEFAULT_RIGHT, threshold_between, write_leaf, write_level_set, write_split
from islay.trees.growing.choice_loops import choose_split
from islay.trees.growing.row_loops import centre_responses, min_and_max, number_classes, pad_pairs, partition
from islay.trees.growing.search_loops import sum_over_classes
from islay.trees.growing.workspace import (
    FRAME_SIZE,
    N_DRAWS,
    N_FRAMES,
    N_NODES,
    N_PROPORTIONS,
    N_SET_WORDS,
    N_TREES_STARTED,
    SEED,
    BinMatrix,
    GrowerWorkspace,
    NodeRows,
    SplitRules,
    TreeBatch,
)

_NO_BIN = 1 << 32  # above every bin
_MAX_FLOAT = float(np.finfo(float).max)
# Work is counted in values read.
_WORK_PER_CALL = 10_000_000
_WORK_PER_NODE = 50


@compiled
def grow(
    y: np.ndarray,
    matrix: BinMatrix,
    edges: BinEdges,
    rules: SplitRules,
    batch: TreeBatch,
    workspace: GrowerWorkspace,
    reserve: int,
) -> bool:
    """Go on growing the batch's trees, and say whether all are finished.

    It returns early after a while, so that Python can see Ctrl-C, and also when `batch.sets` or
    `batch.leaf_proportions` has under `reserve` entries left, so that Python can enlarge them.
    """
    limits = len(batch.seeds), len(batch.sets) - reserve, len(batch.leaf_proportions) - reserve
    return _grow(
        as_pointers(y),
        as_pointers(matrix),
        as_pointers(edges),
        rules,
        as_pointers(batch),
        as_pointers(workspace),
        limits,
    )


@short_loop_helper
def _grow(
    y: Pointer,
    matrix: BinMatrix,
    edges: BinEdges,
    rules: SplitRules,
    batch: TreeBatch,
    workspace: GrowerWorkspace,
    limits: tuple[int, int, int],
) -> bool:
    n_trees, max_set_words, max_proportions = limits
    state = batch.state
    stream = ptr_add(state, SEED)
    part_size = workspace.part_size
    work = 0
    is_finished = False
    # The two values that a threshold lies between are seldom in the cache. So they are prefetched, and the threshold
    # is written only at the next numeric split. Until there is one to write, the pointers are harmless dummies.
    pending_node = workspace.split_tags
    pending_below = pending_above = edges.values
    while work < _WORK_PER_CALL and state[N_SET_WORDS] <= max_set_words and state[N_PROPORTIONS] <= max_proportions:
        if state[N_FRAMES] == 0:
            is_finished = state[N_TREES_STARTED] == n_trees
            if is_finished:
                break
            _start_tree(y, batch, workspace, matrix.n_features, matrix.n_samples)
        state[N_FRAMES] -= 1
        frame = ptr_add(workspace.stack, FRAME_SIZE * state[N_FRAMES])
        index, start, n_rows, depth = frame[0], frame[1], frame[2], frame[3]
        row_data = ptr_add(workspace.row_data, 2 * start)
        target = ptr_add(batch.nodes, 2 * index)

        node, n_present, leaf_value = _sum_node(workspace, row_data, n_rows, rules.n_classes)
        split = -1, 0, 0.0, 0.0, False
        if n_present > 1 and depth < rules.max_depth and node.weight >= rules.min_split_weight:
            split = choose_split(matrix, edges, rules, stream, workspace, node, start)
            work += n_rows * rules.max_features + _WORK_PER_NODE
        column, last_left, gain, left_weight, has_fresh_codes = split
        if column < 0:
            if n_present > 1 and rules.n_classes > 2:
                leaf_value = _write_proportions(batch, workspace, node, n_present)
            write_leaf(target, leaf_value)
            continue
        # With two classes the gain is that of one indicator, and the Gini index counts both.
        counts_twice = rules.n_classes > 0 and not node.class_stride and not rules.uses_entropy
        batch.impurity_decrease[column] += gain / node.weight * (2 if counts_twice else 1)

        # Partitioning gathers the rows' bins, which serve as the codes unless the search kept fresh ones.
        bins = workspace.codes
        codes = ptr_add(workspace.codes, 2 * part_size * has_fresh_codes)
        child_start = start + select(start < part_size, part_size, -part_size)
        column_bins = buffer_add(matrix.bins, column * matrix.n_samples)
        rows = ptr_add(workspace.rows, start)
        n_left = partition(column_bins, rows, row_data, n_rows, bins, codes, last_left, child_start - start)

        is_right_heavier = left_weight < node.weight * (0.5 - TIE_TOLERANCE)
        child_offset = state[N_NODES] - index
        if edges.n_levels[column]:
            n_keys = _list_lighter_levels(workspace, bins, codes, n_rows, last_left, is_right_heavier)
            level_set = ptr_add(batch.sets, state[N_SET_WORDS])
            set_flag, n_words = write_level_set(level_set, workspace.level_keys, n_keys, edges.n_levels[column])
            write_split(target, child_offset, column, set_flag | (DEFAULT_RIGHT * is_right_heavier), state[N_SET_WORDS])
            state[N_SET_WORDS] += n_words
        else:
            if has_fresh_codes:
                below, above, flags = _neighbours_of_codes(bins, codes, n_rows, last_left, is_right_heavier)
            else:
                below, above = _neighbours_of_bin(bins, n_rows, last_left)
                flags = DEFAULT_RIGHT * is_right_heavier
            # This threshold sends every number left. It stands if only missing values go right.
            write_split(target, child_offset, column, flags, threshold_between(_MAX_FLOAT, np.inf))
            if above < _NO_BIN:
                pending_node[0] = threshold_between(pending_below[0], pending_above[0])
                values = ptr_add(edges.values, edges.starts[column])
                pending_node, pending_below, pending_above = target, ptr_add(values, below), ptr_add(values, above)
                prefetch(pending_below)
                prefetch(pending_above)

        # The smaller child goes on top, which keeps the stack short however deep the tree.
        left_frame = ptr_add(frame, FRAME_SIZE * (2 * n_left <= n_rows))
        right_frame = ptr_add(frame, FRAME_SIZE * (2 * n_left > n_rows))
        _write_frame(left_frame, index + child_offset, child_start, n_left, depth + 1)
        _write_frame(right_frame, index + child_offset + 1, child_start + n_left, n_rows - n_left, depth + 1)
        state[N_NODES] += 2
        state[N_FRAMES] += 2
    pending_node[0] = threshold_between(pending_below[0], pending_above[0])
    return is_finished


@inline_helper
def _write_frame(frame: Pointer, index: int, start: int, n_rows: int, depth: int) -> None:
    frame[0], frame[1], frame[2], frame[3] = index, start, n_rows, depth


@inline_helper
def _start_tree(y: Pointer, batch: TreeBatch, workspace: GrowerWorkspace, n_features: int, n_samples: int) -> None:
    """Put the next tree's root on the stack, with the rows whose weight in that tree is above 0."""
    state = batch.state
    tree = state[N_TREES_STARTED]
    weights = ptr_add(batch.weights, tree * n_samples)
    n_rows = 0
    for row in range(n_samples):
        # Every row is written, and the next overwrites one of weight 0. That avoids a branch on random data.
        workspace.rows[n_rows] = row
        workspace.row_data[2 * n_rows], workspace.row_data[2 * n_rows + 1] = weights[row], y[row]
        n_rows += weights[row] > 0
    for column in range(n_features):
        workspace.column_order[column] = column
        workspace.constant_spans[2 * column + 1] = 0
    batch.roots[tree] = state[N_NODES]
    _write_frame(workspace.stack, state[N_NODES], 0, n_rows, 0)
    state[SEED] = ~batch.seeds[tree]  # the bootstrap sample was drawn from the seed itself
    state[N_DRAWS] = 0
    state[N_TREES_STARTED] += 1
    state[N_FRAMES] = 1
    state[N_NODES] += 1


@inline_helper
def _sum_node(
    workspace: GrowerWorkspace, row_data: Pointer, n_rows: int, n_classes: int
) -> tuple[NodeRows, int, float]:
    """Prepare a node's responses for the search.

    Also return the number of classes in the node (in regression: 1 if the responses are equal, and otherwise 2), and
    its value as a leaf. That is the mean response, which with two classes is the second's proportion. With more classes
    it is the first row's class, which is right if the node is pure.
    """
    first_response = row_data[1]
    pairs, labels, class_totals = workspace.pairs, workspace.labels, workspace.class_totals
    pad_pairs(pairs, n_rows)
    if n_classes < 3:
        weight, total, varies = centre_responses(row_data, n_rows, pairs)
        return NodeRows(n_rows, weight, total, 0, pairs, labels), 1 + varies, first_response + total / weight
    n_present = number_classes(
        row_data, n_rows, workspace.class_numbers, workspace.present_classes, class_totals, labels, pairs
    )
    store(ptr_add(class_totals, n_present), f64x4(0.0))  # the sums over classes take four at a time
    weight = sum_over_classes(class_totals, n_present)
    # Two classes are searched as one response of 0 or 1, whose total is the second's weight.
    class_stride = select(n_present > 2, (n_present + 3) & ~3, 0)
    return NodeRows(n_rows, weight, class_totals[1], class_stride, pairs, labels), n_present, first_response


@inline_helper
def _write_proportions(batch: TreeBatch, workspace: GrowerWorkspace, node: NodeRows, n_present: int) -> float:
    """Append a mixed leaf's pairs of class and proportion, and return the leaf's value, which points to them."""
    start = batch.state[N_PROPORTIONS]
    for i in range(n_present):
        label = workspace.present_classes[i]
        batch.leaf_proportions[2 * (start + i)] = select(i < n_present - 1, label, ~label)  # negative marks the last
        batch.leaf_proportions[2 * (start + i) + 1] = workspace.class_totals[i] / node.weight
    batch.state[N_PROPORTIONS] += n_present
    return -1.0 - start


@inline_helper
def _neighbours_of_bin(bins: Pointer, n_rows: int, last_left: int) -> tuple[int, int]:
    """Return the node's highest bin on the left of a split, and its lowest on the right. No value may be missing."""
    # Counted from just past the split and modulo 2**32, the bins on the left wrap round to the top.
    origin = last_left + 1
    above, below = min_and_max(bins, n_rows, origin)
    return below + origin - (1 << 32), above + origin


@inline_helper
def _neighbours_of_codes(
    bins: Pointer, codes: Pointer, n_rows: int, last_left: int, is_right_heavier: bool
) -> tuple[int, int, int]:
    """Return the bins on either side of a split that was found on fresh codes, and the flag of its default direction.

    A side that has only missing values gives bin 0 on the left, or `_NO_BIN` on the right. The default direction is the
    side of the node's missing values, or the heavier side if it has none.
    """
    below = 0
    above = min_bin = _NO_BIN
    is_missing_right = False
    for i in range(n_rows):
        row_bin = bins[i]
        is_left = codes[i] <= last_left
        below = max(below, select(is_left, row_bin, 0))
        above = min(above, select(is_left | (row_bin == 0), _NO_BIN, row_bin))
        min_bin = min(min_bin, row_bin)
        is_missing_right |= (row_bin == 0) & (not is_left)
    return below, above, DEFAULT_RIGHT * (is_missing_right if min_bin == 0 else is_right_heavier)


@inline_helper
def _list_lighter_levels(
    workspace: GrowerWorkspace, bins: Pointer, codes: Pointer, n_rows: int, last_left: int, is_right_heavier: bool
) -> int:
    """Write the bins of the lighter child's levels to `workspace.level_keys`, and return their number.

    These become the split's set, so that every other level, even one that the node lacks, goes to the heavier child.
    """
    n_keys = n_seen = 0
    for i in range(n_rows):
        key = bins[i]
        if not workspace.is_level_seen[key]:
            workspace.is_level_seen[key] = 1
            workspace.level_keys[n_keys] = key
            workspace.indices[n_seen] = key
            n_keys += (codes[i] <= last_left) == is_right_heavier
            n_seen += 1
    for i in range(n_seen):
        workspace.is_level_seen[workspace.indices[i]] = 0
    return n_keys
