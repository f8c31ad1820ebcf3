"""The arrays that boosting's compiled functions share, and how to find things in them.

`preparation` allocates them. In compiled code each array has become a flat pointer, so the shapes given here say how
to index it: element (i, j) of shape (m, n) is at ``i * n + j``.

Terms
-----
output
    One of a row's scores. There is one for each class if there are three classes or more, and otherwise only one.
    A round grows a tree for each output, so tree t belongs to round ``t // n_outputs`` and output ``t % n_outputs``.
residual
    The negative gradient of the loss at a row's score. Each tree is fitted to the residuals by least squares.
factor
    A categorical column. Its categories are called levels.
bin
    A value's rank among the distinct values, the quantile ranges or the levels of its column. Bin 0 means missing.
shard
    A run of consecutive rows. Threads divide the work on rows by shard.
group
    A run of consecutive columns whose histograms are filled in one pass over the rows.
packed sum
    One int64 that holds two sums over some rows: that of their integer weights in its low `weight_bits` bits, and
    that of their scaled and rounded weighted residuals in the bits above. Adding packed sums adds both parts, exactly.
histogram
    A packed sum for each bin of each column, over the rows of one node.
node
    The nodes of the tree being grown are numbered as they are made. The root is 0, and each split adds the next two
    numbers, so a left child is odd and its sibling follows it.
"""

from typing import NamedTuple

import numpy as np

from islay.jit.linking import inline_helper
from islay.jit.pointers import Pointer, UIntBuffer, ptr_add
from islay.trees.boosting.barrier_loops import PADDING, TREE
from islay.trees.core.sparse_bins import SparseBinsByRow

DEPTH, PACKED_SUM, SLOT, COLUMN, LEFT_CHILD, N_NODE_FIELDS = range(6)
"""The fields of a node: its depth, the packed sum of its rows, the slot of the histogram pool that holds its histogram,
the column of its best split, and its left child, which is 0 in a leaf."""

IN_BAG_START, IN_BAG_STOP, OUT_OF_BAG_START, OUT_OF_BAG_STOP, N_RANGE_FIELDS = range(5)
"""Where a node's rows from one shard are listed: first those in the round's subsample, and then the others."""

SUBSAMPLE_ALL = 1 << 32
"""The `subsample_threshold` that selects all the rows, since every 32-bit random number is below it."""

_MAX_RESIDUAL_BITS = 49
"""A sum of scaled residuals must stay below 2**51, even after rounding, for its conversion to a float to be exact."""

_PACKED_BITS = 61  # of an int64's 64, which leaves room for the sign and for rounding
_MIN_ABSOLUTE_SUM = 1e-280  # keeps the scale finite when every residual is 0


class BoostingInputs(NamedTuple):
    """The options and the data of a fit, none of which changes during it."""

    loss: int  # one of the constants of `loss_loops`
    loss_parameter: float  # a quantile's probability or a Tweedie power; for Huber's loss, the quantile that sets d
    n_outputs: int
    learning_rate: float
    max_depth: int
    max_leaves: int
    is_best_first: bool  # whether `max_leaves` can stop a tree, so that the order of its splits matters
    min_leaf_weight: float  # in the units of `integer_weights`
    leaf_penalty: float  # the L2 penalty, in the units of sum(w h)
    split_penalty: float  # the same, in the units of `integer_weights`
    max_features: int  # the number of columns that are drawn for each node
    has_random_cuts: bool  # whether a numeric column offers one random cut, and not its best
    is_constrained: bool  # whether any of the `directions` is not 0
    weight_bits: int  # the number of bits in the total of the rows' integer weights
    subsample_threshold: int  # a row is in a round's subsample if a 32-bit random number is below this
    seed: int
    n_samples: int
    n_features: int
    n_shards: int
    n_groups: int
    n_threads: int
    fills_by_shard: bool  # whether threads divide the filling of a histogram by rows, rather than by columns
    n_search_tasks: int  # the number of runs of columns that threads search for splits in parallel
    weight_stride: int  # row i has the weight at `i * weight_stride`, so 0 means that all the weights are equal
    y: np.ndarray  # (n_samples,): the response, or the index of the class
    weights: np.ndarray  # (n_samples,), or only `loss_loops.BLOCK_ROWS` of them if they are all equal
    integer_weights: np.ndarray  # the same, scaled and rounded for packed sums
    bins_by_column: UIntBuffer  # (n_features, n_samples)
    bins_by_group: UIntBuffer  # for each group in turn, (n_samples, the group's number of columns)
    sparse_bins: SparseBinsByRow  # if it is used, it takes the place of `bins_by_group`
    group_starts: np.ndarray  # (n_groups + 1,): the first column of each group
    search_starts: np.ndarray  # (n_search_tasks + 1,): the first column of each task of the split search
    bin_offsets: np.ndarray  # where each column starts in a histogram; entry `n_features` is a histogram's length
    n_levels: np.ndarray  # (n_features,): a factor's number of levels, or 0 for a column split as a number
    directions: np.ndarray  # (n_features,): 1 if the score may only rise with the column, -1 if only fall, and else 0


class BoostingWorkspace(NamedTuple):
    """All that a fit changes as it goes. Of the results, only `scores` carries over from one round to the next.

    `max_nodes` stands for twice `max_leaves`, and `n_nodes` for the number of nodes in the finished tree.
    `PADDING` keeps what different threads write in different cache lines.
    """

    barrier: np.ndarray  # the words through which the threads synchronise; see `barrier_loops`
    scores: np.ndarray  # (n_outputs, n_samples): the model so far, at each row
    residuals: np.ndarray  # (n_outputs, n_samples): the loss's negative gradient at the start of the round
    packed_rows: np.ndarray  # (n_samples,): each row as a packed sum, for the current tree
    row_lists: np.ndarray  # (2, n_samples): row indices by node; see `row_list_of`
    row_ranges: np.ndarray  # (n_shards, max_nodes, N_RANGE_FIELDS)
    node_fields: np.ndarray  # (max_nodes, N_NODE_FIELDS)
    node_gains: np.ndarray  # (max_nodes,): how much the node's best split lowers the scaled sum of squares
    node_values: np.ndarray  # (max_nodes,): what a leaf adds to the scores; see `leaf_loops` for the other nodes
    node_bounds: np.ndarray  # (max_nodes, 2): the least and the most that monotone constraints let a node's value be
    histogram_pool: np.ndarray  # (n_slots, a histogram's length)
    thread_histograms: np.ndarray  # with `fills_by_shard`, a padded histogram for each thread
    free_slots: np.ndarray  # a stack of the pool's slots that can be used again
    open_leaves: np.ndarray  # the leaves that have a useful split, which has not been made yet
    column_gains: np.ndarray  # (n_features, 2): each column's best gain in the two newest nodes, by `node & 1`
    is_drawn: np.ndarray  # (n_features, 2): whether each column may split those nodes
    goes_right: np.ndarray  # for each bin of the column being split, 1 if it goes to the right child
    absolute_sums: np.ndarray  # (n_shards, n_outputs + PADDING): the sums of weight * abs(residual)
    leaf_sums: np.ndarray  # (n_shards, n_nodes, 2): the numerator and the denominator of each leaf's value
    quantile_pairs: np.ndarray  # (n_samples, 2): room for (value, weight) pairs, for the losses that need quantiles
    round_parameter: np.ndarray  # (1,): the `parameter` of `loss_loops` in this round


class BoostedTreeBuffer(NamedTuple):
    """Room for the trees that one call of the compiled code grows, in the format of `core.layout.Trees`."""

    first_tree: int  # the number of trees that earlier calls grew
    roots: np.ndarray  # (n_trees,): the index of each tree's root in `nodes`
    nodes: np.ndarray  # (room for all the nodes, 2)
    level_sets: np.ndarray  # the sets of levels of the splits on factors, which become `Trees.sets`
    n_used: np.ndarray  # (2,): how much of `nodes` and of `level_sets` is filled, at USED_NODES and USED_SET_WORDS
    gains_by_column: np.ndarray  # (n_trees, n_features): the decrease in the residuals' sum of squares


USED_NODES, USED_SET_WORDS = range(2)


@inline_helper
def fields_of(workspace: BoostingWorkspace, node: int) -> Pointer:
    return ptr_add(workspace.node_fields, N_NODE_FIELDS * node)


@inline_helper
def is_leaf(workspace: BoostingWorkspace, node: int) -> bool:
    return workspace.node_fields[N_NODE_FIELDS * node + LEFT_CHILD] == 0


@inline_helper
def histogram_of(inputs: BoostingInputs, workspace: BoostingWorkspace, node: int) -> Pointer:
    slot = workspace.node_fields[N_NODE_FIELDS * node + SLOT]
    return ptr_add(workspace.histogram_pool, slot * inputs.bin_offsets[inputs.n_features])


@inline_helper
def row_list_of(inputs: BoostingInputs, workspace: BoostingWorkspace, node: int) -> Pointer:
    """Return the list that holds a node's rows, at the positions that `row_range_of` gives.

    A split copies its node's rows into the same positions of the other list, so the depth says which list is meant.
    """
    return ptr_add(workspace.row_lists, (workspace.node_fields[N_NODE_FIELDS * node + DEPTH] & 1) * inputs.n_samples)


@inline_helper
def row_range_of(inputs: BoostingInputs, workspace: BoostingWorkspace, shard: int, node: int) -> Pointer:
    return ptr_add(workspace.row_ranges, N_RANGE_FIELDS * (shard * 2 * inputs.max_leaves + node))


@inline_helper
def absolute_sums_of(inputs: BoostingInputs, workspace: BoostingWorkspace, shard: int) -> Pointer:
    return ptr_add(workspace.absolute_sums, shard * (inputs.n_outputs + PADDING))


@inline_helper
def residual_scale(inputs: BoostingInputs, workspace: BoostingWorkspace, output: int) -> float:
    """Return the number by which an output's weighted residuals are multiplied before they are rounded and packed.

    No sum of residuals exceeds the sum of their absolute values, so that is scaled to fill the available bits.
    """
    absolute_sum = _MIN_ABSOLUTE_SUM
    for shard in range(inputs.n_shards):
        absolute_sum += absolute_sums_of(inputs, workspace, shard)[output]
    return (1 << min(_MAX_RESIDUAL_BITS, _PACKED_BITS - inputs.weight_bits)) / absolute_sum


@inline_helper
def node_key_of(inputs: BoostingInputs, workspace: BoostingWorkspace, node: int) -> int:
    """Return the counter of a node's first random number. It has two for each column, counting downwards from there.

    These counters are negative, since the subsamples use the others.
    """
    return -1 - (2 * workspace.barrier[TREE] * inputs.max_leaves + node) * 2 * inputs.n_features
