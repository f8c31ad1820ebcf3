"""The compiled main loop of gradient boosting, and the growth of each of its trees.

This is Algorithm 1 of Friedman (2001), "Greedy function approximation: a gradient boosting machine", Annals of
Statistics 29, with a separate line search in each leaf. The model gives each row a score F, or one for each class if
there are three or more; each score is called an output. A round computes the residuals r = -dL/dF of the loss L, and
then for each output:

1. it grows a regression tree on r by weighted least squares, on a random subsample of the rows if one is asked for;
2. it gives each leaf the learning rate times the constant that lowers L most there, or a Newton step towards that;
3. it adds the leaves' values to the scores of all the rows.

The code here runs on one thread, the leader, and only makes decisions. Each pass over the rows or the histograms is
called a step. ``lead_step(inputs, workspace, kind, argument, scratch)`` shares a step with the other threads, the
workers, and returns when it is done. The argument is a node, or the number of nodes once the tree is grown. The index
of the tree and the node being split reach the workers through the shared array `workspace.barrier`. Threads divide the
rows among them in runs called shards.

Splits are found from histograms. Each column's values have been replaced by small integers, its bins, and a node's
histogram holds the sums of the weights and of the weighted residuals of its rows in each bin. The two sums share one
integer, a packed sum, whose low `weight_bits` bits are the weight. To fit there, the residuals are multiplied by
`residual_scale` and rounded. A histogram occupies a slot of a pool for as long as its node may still be split.

Nodes are numbered as they are made. The root is 0, and a split adds the next two numbers, left and then right.
`fields_of` gives a node's record, in which a `LEFT_CHILD` of 0 marks a leaf.
"""

import numpy as np

from islay.jit.decorators import compiled
from islay.jit.linking import inline_helper
from islay.jit.pointers import Pointer, as_pointers, ptr_add
from islay.jit.random_numbers import splitmix64
from islay.trees.boosting.barrier_loops import PARENT, TREE, post_step
from islay.trees.boosting.leaf_loops import find_huber_threshold, set_leaf_values
from islay.trees.boosting.loss_loops import HUBER
from islay.trees.boosting.split_loops import best_cut, penalised_decrease, split_factor, split_numeric
from islay.trees.boosting.state_loops import (
    COLUMN,
    DEPTH,
    LEFT_CHILD,
    PACKED_SUM,
    SLOT,
    USED_NODES,
    USED_SET_WORDS,
    BoostedTreeBuffer,
    BoostingInputs,
    BoostingWorkspace,
    fields_of,
    histogram_of,
    is_leaf,
    node_key_of,
    residual_scale,
)
from islay.trees.boosting.task_loops import (
    LEADER,
    LEAF_SUMS,
    PARTITION,
    PAUSE,
    RESIDUALS,
    SEARCH,
    START_TREE,
    UPDATE_SCORES,
    follow_steps,
    lead_step,
)
from islay.trees.core.binning import BinEdges
from islay.trees.core.gain_loops import is_better_gain
from islay.trees.core.node_loops import write_leaf, write_split


@compiled
def boost(
    scratch_array: np.ndarray,
    inputs: BoostingInputs,
    workspace: BoostingWorkspace,
    edges: BinEdges,
    buffer: BoostedTreeBuffer,
    thread: int,
) -> int:
    """As the leader, grow the next ``len(buffer.roots)`` trees into `buffer`, and return 0. As a worker, help.

    A worker returns the number of steps that it saw, which tells its caller whether the leader is running. All the
    threads share `inputs` and `workspace`, and each has its own scratch array. `edges` gives the values that the bins
    stand for.
    """
    n_trees = len(buffer.roots)
    scratch = as_pointers(scratch_array)
    inputs = as_pointers(inputs)
    workspace = as_pointers(workspace)
    edges = as_pointers(edges)
    buffer = as_pointers(buffer)
    if thread != LEADER:
        return follow_steps(inputs, workspace, thread, scratch)

    root = fields_of(workspace, 0)
    for index in range(n_trees):
        tree = buffer.first_tree + index
        workspace.barrier[TREE] = tree
        if tree % inputs.n_outputs == 0:  # A round begins.
            if inputs.loss == HUBER:
                find_huber_threshold(inputs, workspace)
            lead_step(inputs, workspace, RESIDUALS, 0, scratch)
        root[DEPTH] = root[SLOT] = root[LEFT_CHILD] = 0
        lead_step(inputs, workspace, START_TREE, 0, scratch)  # This packs the residuals and draws the subsample.
        buffer.roots[index] = buffer.n_used[USED_NODES]
        n_nodes = _grow_tree(inputs, workspace, edges, buffer, tree, scratch)
        lead_step(inputs, workspace, LEAF_SUMS, n_nodes, scratch)
        _write_leaves(inputs, workspace, buffer, n_nodes)
        lead_step(inputs, workspace, UPDATE_SCORES, n_nodes, scratch)
        buffer.n_used[USED_NODES] += n_nodes
    post_step(workspace.barrier, PAUSE, 0)  # This tells the workers to return too.
    return 0


@inline_helper
def _grow_tree(
    inputs: BoostingInputs,
    workspace: BoostingWorkspace,
    edges: BinEdges,
    buffer: BoostedTreeBuffer,
    tree: int,
    scratch: Pointer,
) -> int:
    """Make the splits of one tree, write them to `buffer`, and return the number of nodes.

    A leaf is open if it has a split that lowers the sum of squares. Each pass of the loop looks for the best splits of
    the newest leaves, and then splits one open leaf.
    """
    weight_mask = (1 << inputs.weight_bits) - 1
    scale = residual_scale(inputs, workspace, tree % inputs.n_outputs)
    gains_by_column = ptr_add(buffer.gains_by_column, (tree - buffer.first_tree) * inputs.n_features)
    max_nodes = 2 * inputs.max_leaves - 1
    n_nodes = 1
    n_open = 0
    n_slots = 1  # the number of slots that this tree has used so far
    n_free_slots = 0
    lighter = 0  # whichever of the two newest leaves has less weight, or at first the root
    may_split = True  # whether the limits on a tree allow either of them to be split
    while True:
        if may_split:
            if inputs.max_features < inputs.n_features:
                _draw_columns(inputs, workspace, n_nodes)
            lead_step(inputs, workspace, SEARCH, lighter, scratch)  # This searches its sibling too.
        for leaf in range(max(n_nodes - 2, 0), n_nodes):
            if may_split and _choose_column(inputs, workspace, leaf):
                workspace.open_leaves[n_open] = leaf
                n_open += 1
            else:
                workspace.free_slots[n_free_slots] = fields_of(workspace, leaf)[SLOT]
                n_free_slots += 1
        if n_open == 0 or n_nodes >= max_nodes:
            return n_nodes

        node = _pop_open_leaf(inputs, workspace, n_open)
        n_open -= 1
        parent = fields_of(workspace, node)
        left = fields_of(workspace, n_nodes)
        right = fields_of(workspace, n_nodes + 1)
        left[PACKED_SUM] = _write_best_split(inputs, workspace, edges, buffer, node, n_nodes, scratch)
        right[PACKED_SUM] = parent[PACKED_SUM] - left[PACKED_SUM]
        # A gain is quadratic in the residuals, so their scale is divided out twice.
        gains_by_column[parent[COLUMN]] += workspace.node_gains[node] / scale / scale
        parent[LEFT_CHILD] = n_nodes
        left[LEFT_CHILD] = right[LEFT_CHILD] = 0
        left[DEPTH] = right[DEPTH] = parent[DEPTH] + 1

        # Only the lighter child's histogram will be built from its rows, in a new slot. The heavier child takes over
        # the parent's slot, and gets its own histogram by subtracting its sibling's.
        left_weight = left[PACKED_SUM] & weight_mask
        right_weight = right[PACKED_SUM] & weight_mask
        lighter = n_nodes + 1 if right_weight < left_weight else n_nodes
        left[SLOT] = right[SLOT] = parent[SLOT]
        if n_free_slots:
            n_free_slots -= 1
            fields_of(workspace, lighter)[SLOT] = workspace.free_slots[n_free_slots]
        else:
            fields_of(workspace, lighter)[SLOT] = n_slots
            n_slots += 1

        n_nodes += 2
        is_heavy_enough = max(left_weight, right_weight) >= 2 * inputs.min_leaf_weight
        may_split = is_heavy_enough and left[DEPTH] < inputs.max_depth and n_nodes < max_nodes
        workspace.barrier[PARENT] = node
        # This divides the parent's rows. The argument is the child to be searched next, or -1 if there is none.
        lead_step(inputs, workspace, PARTITION, lighter if may_split else -1, scratch)


@inline_helper
def _draw_columns(inputs: BoostingInputs, workspace: BoostingWorkspace, n_nodes: int) -> None:
    """Draw `max_features` columns for each of the newest leaves, by selection sampling."""
    for node in range(max(n_nodes - 2, 0), n_nodes):
        node_key = node_key_of(inputs, workspace, node)
        n_wanted = inputs.max_features
        for column in range(inputs.n_features):
            is_drawn = (splitmix64(inputs.seed, node_key - column) * (inputs.n_features - column)) >> 32 < n_wanted
            workspace.is_drawn[2 * column + (node & 1)] = is_drawn
            n_wanted -= is_drawn


@inline_helper
def _pop_open_leaf(inputs: BoostingInputs, workspace: BoostingWorkspace, n_open: int) -> int:
    """Remove the next leaf to split from the list of open leaves, and return it.

    If the number of leaves is limited, it is the one with the largest gain. Otherwise every open leaf will be split in
    the end, and taking the newest grows the tree depth first, which keeps the fewest histograms alive.
    """
    open_leaves = workspace.open_leaves
    last = n_open - 1
    chosen = last
    if inputs.is_best_first:
        for other in range(last):
            if is_better_gain(workspace.node_gains[open_leaves[other]], workspace.node_gains[open_leaves[chosen]]):
                chosen = other
    leaf = open_leaves[chosen]
    open_leaves[chosen] = open_leaves[last]
    return leaf


@inline_helper
def _choose_column(inputs: BoostingInputs, workspace: BoostingWorkspace, node: int) -> bool:
    """Record the best column and the gain of a node that was just searched, and return whether that gain is positive.

    `column_gains` holds the gain of each column in both siblings, by ``node & 1``. Of tied columns, the first wins.
    """
    fields = fields_of(workspace, node)
    best_gain = 0.0
    for column in range(inputs.n_features):
        gain = workspace.column_gains[2 * column + (node & 1)]
        if is_better_gain(gain, best_gain):
            best_gain = gain
            fields[COLUMN] = column
    if node == 0:
        # The root has no parent to give it its sum. Histograms are cumulative, so it is in any column's last bin.
        fields[PACKED_SUM] = histogram_of(inputs, workspace, node)[inputs.bin_offsets[1] - 1]
    if best_gain == 0:
        return False
    workspace.node_gains[node] = penalised_decrease(inputs, best_gain, fields[PACKED_SUM])
    return workspace.node_gains[node] > 0


@inline_helper
def _write_best_split(
    inputs: BoostingInputs,
    workspace: BoostingWorkspace,
    edges: BinEdges,
    buffer: BoostedTreeBuffer,
    node: int,
    left_child: int,
    scratch: Pointer,
) -> int:
    """Write a node's split to `buffer`, and each bin's side to `goes_right`. Return the left child's packed sum.

    The search kept only each column's best gain, so the chosen column is scanned again to find where it is cut.
    """
    column = fields_of(workspace, node)[COLUMN]
    cumulative = ptr_add(histogram_of(inputs, workspace, node), inputs.bin_offsets[column])
    n_bins = inputs.bin_offsets[column + 1] - inputs.bin_offsets[column]
    n_levels = inputs.n_levels[column]
    cut = best_cut(inputs, node_key_of(inputs, workspace, node), column, cumulative, n_bins, scratch)
    # A factor is a categorical column, and its levels are its categories. A stored split's first word is the position
    # of its set of levels, or else its threshold. Its flags say how any set is stored, and which side is the default.
    if n_levels:
        first_word = buffer.n_used[USED_SET_WORDS]
        level_set = ptr_add(buffer.level_sets, first_word)
        left_sum, n_words, flags = split_factor(
            cumulative, n_bins, n_levels, inputs.weight_bits, cut, scratch, workspace.goes_right, level_set
        )
        buffer.n_used[USED_SET_WORDS] += n_words
    else:
        bin_values = ptr_add(edges.values, edges.starts[column])
        left_sum, first_word, flags = split_numeric(
            cumulative, n_bins, bin_values, edges.is_binned[column], inputs.weight_bits, cut, workspace.goes_right
        )
    write_split(_stored_node(buffer, node), left_child - node, column, flags, first_word)
    return left_sum


@inline_helper
def _write_leaves(
    inputs: BoostingInputs, workspace: BoostingWorkspace, buffer: BoostedTreeBuffer, n_nodes: int
) -> None:
    set_leaf_values(inputs, workspace, n_nodes)
    for node in range(n_nodes):
        if is_leaf(workspace, node):
            write_leaf(_stored_node(buffer, node), workspace.node_values[node])


@inline_helper
def _stored_node(buffer: BoostedTreeBuffer, node: int) -> Pointer:
    """Return the two 64-bit words of `buffer` that hold a node of the tree being grown."""
    return ptr_add(buffer.nodes, 2 * (buffer.n_used[USED_NODES] + node))
