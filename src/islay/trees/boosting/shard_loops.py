"""Boosting's passes over the rows: residuals, subsampling, partitioning, the leaves' sums, and the new scores.

The rows are cut into shards, which are runs of consecutive rows. Each function here is one thread's task on one shard,
and writes only to that shard's part of the workspace, so tasks need no locks. For each tree, the order is
`compute_residuals` (once in a round), `pack_rows`, `list_root_rows`, `partition` (once for each split), `sum_leaves`
and `update_scores`. The residuals are the loss's negative gradient.

A row has `n_outputs` scores, and tree t is fitted to output ``t % n_outputs`` in round ``t // n_outputs``. Scores and
residuals have the shape (n_outputs, n_samples). Row i's weight is ``weights[i * weight_stride]``; where all weights
are equal the stride is 0, and the array holds just one block of `BLOCK_ROWS` weights.

A node's rows are kept as indices in a list, `row_list_of`, of length n_samples. Each shard uses the positions of its
own rows there, and `row_range_of` gives two ranges of positions for each shard and node. The first holds the node's
in-bag rows, which are in the round's subsample and decide the splits and the leaves' values. The second holds its
out-of-bag rows, which are carried down the tree only so that their scores can be updated.
"""

import numpy as np

from islay.jit.linking import for_itemsizes, inline_helper
from islay.jit.pointers import Pointer, buffer_add, ptr_add
from islay.jit.random_numbers import splitmix64
from islay.jit.simd import ROUNDING_OFFSET, ROUNDING_OFFSET_BITS
from islay.trees.boosting.loss_loops import BLOCK_ROWS, leaf_sums, negative_gradient
from islay.trees.boosting.state_loops import (
    COLUMN,
    IN_BAG_START,
    IN_BAG_STOP,
    LEFT_CHILD,
    OUT_OF_BAG_START,
    OUT_OF_BAG_STOP,
    SUBSAMPLE_ALL,
    BoostingInputs,
    BoostingWorkspace,
    absolute_sums_of,
    fields_of,
    is_leaf,
    residual_scale,
    row_list_of,
    row_range_of,
)


@inline_helper
def first_row(inputs: BoostingInputs, shard: int) -> int:
    return shard * inputs.n_samples // inputs.n_shards


@inline_helper
def compute_residuals(inputs: BoostingInputs, workspace: BoostingWorkspace, shard: int, scratch: Pointer) -> None:
    """Compute every output's residuals, and their sums of weight * abs(residual), which set the scale for packing."""
    absolute_sums = absolute_sums_of(inputs, workspace, shard)
    for output in range(inputs.n_outputs):
        absolute_sums[output] = 0.0
    stop = first_row(inputs, shard + 1)
    for start in range(first_row(inputs, shard), stop, BLOCK_ROWS):
        n_rows = min(BLOCK_ROWS, stop - start)
        y = ptr_add(inputs.y, start)
        scores = ptr_add(workspace.scores, start)
        residuals = ptr_add(workspace.residuals, start)
        weights = ptr_add(inputs.weights, start * inputs.weight_stride)
        parameter = workspace.round_parameter[0]
        negative_gradient(
            inputs.loss, parameter, y, scores, residuals, n_rows, inputs.n_outputs, inputs.n_samples, scratch
        )
        for output in range(inputs.n_outputs):
            output_residuals = ptr_add(residuals, output * inputs.n_samples)
            block_sum = 0.0
            for i in range(n_rows):
                block_sum += weights[i] * abs(output_residuals[i])
            absolute_sums[output] += block_sum


@inline_helper
def pack_rows(inputs: BoostingInputs, workspace: BoostingWorkspace, shard: int, tree: int) -> None:
    """Put each row's weighted residual and its weight into one integer, so that one addition sums both.

    The integer is ``(round(residual * weight * scale) << weight_bits) + integer_weight``. The scale and the number of
    bits are such that no sum of these overflows, or carries from the weights into the residuals.
    """
    output = tree % inputs.n_outputs
    scale = residual_scale(inputs, workspace, output)
    shift = inputs.weight_bits & 63  # This changes nothing, but tells LLVM that the shift is in range.
    stop = first_row(inputs, shard + 1)
    for start in range(first_row(inputs, shard), stop, BLOCK_ROWS):
        residuals = ptr_add(workspace.residuals, output * inputs.n_samples + start)
        packed = ptr_add(workspace.packed_rows, start)
        weights = ptr_add(inputs.weights, start * inputs.weight_stride)
        integer_weights = ptr_add(inputs.integer_weights, start * inputs.weight_stride)
        for i in range(min(BLOCK_ROWS, stop - start)):
            # Floats near the offset are 1 apart, so adding it rounds to an integer, which is left in the low bits.
            # Subtracting the offset's own bits extracts it. This vectorises, and a conversion to int64 does not.
            offset_value = np.float64(residuals[i] * weights[i] * scale + ROUNDING_OFFSET)
            rounded = offset_value.view(np.int64) - ROUNDING_OFFSET_BITS
            packed[i] = (rounded << shift) + integer_weights[i]


@inline_helper
def list_root_rows(inputs: BoostingInputs, workspace: BoostingWorkspace, shard: int, tree: int) -> None:
    """Draw the subsample, and list the shard's rows at the root: those in the bag first, and then the others.

    Each row is drawn independently. Its random number depends only on the seed, the round and the row, so all the
    trees of a round have the same subsample.
    """
    rows = workspace.row_lists
    start = first_row(inputs, shard)
    stop = first_row(inputs, shard + 1)
    if inputs.subsample_threshold >= SUBSAMPLE_ALL:
        for row in range(start, stop):
            rows[row] = row
        front = stop
    else:
        first_draw = tree // inputs.n_outputs * inputs.n_samples
        front = start
        back = stop - 1
        for row in range(start, stop):
            is_in_bag = splitmix64(inputs.seed, first_draw + row) < inputs.subsample_threshold
            # To avoid a branch, the row is written at both ends of the gap, and only one end moves past it.
            rows[front] = rows[back] = row
            front += is_in_bag
            back += is_in_bag - 1
    row_range = row_range_of(inputs, workspace, shard, 0)
    row_range[IN_BAG_START] = start
    row_range[IN_BAG_STOP] = row_range[OUT_OF_BAG_START] = front
    row_range[OUT_OF_BAG_STOP] = stop


@inline_helper
def partition(inputs: BoostingInputs, workspace: BoostingWorkspace, shard: int, node: int) -> None:
    """Divide a node's rows between its children, by the side that `goes_right` gives each bin of the split column.

    A bin is the small integer that stands for a row's value in a column. The children take over the node's positions,
    with the left child first, in the other of two alternating lists.
    """
    fields = fields_of(workspace, node)
    left_child = fields[LEFT_CHILD]
    bins = buffer_add(inputs.bins_by_column, fields[COLUMN] * inputs.n_samples)
    source = row_list_of(inputs, workspace, node)
    target = row_list_of(inputs, workspace, left_child)
    parent_range = row_range_of(inputs, workspace, shard, node)
    left_range = row_range_of(inputs, workspace, shard, left_child)
    right_range = row_range_of(inputs, workspace, shard, left_child + 1)
    for field in range(IN_BAG_START, OUT_OF_BAG_STOP, 2):  # the in-bag range, and then the out-of-bag one
        start, stop = parent_range[field], parent_range[field + 1]
        middle = _partition_range(bins, workspace.goes_right, source, target, start, stop)
        left_range[field], left_range[field + 1] = start, middle
        right_range[field], right_range[field + 1] = middle, stop


@for_itemsizes(1, 2, 4)
def _partition_range(
    bins: Pointer, goes_right: Pointer, source: Pointer, target: Pointer, start: int, stop: int
) -> int:
    """Write the left child's rows forwards from `start` and the right's backwards, and return where the two meet."""
    front = start
    back = stop - 1
    for i in range(start, stop):
        row = source[i]
        is_right = int(np.int64(goes_right[bins[row]]))
        target[front] = target[back] = row  # As in `list_root_rows`, this avoids a branch.
        front += 1 - is_right
        back -= is_right
    return front


@inline_helper
def sum_leaves(inputs: BoostingInputs, workspace: BoostingWorkspace, shard: int, n_nodes: int, tree: int) -> None:
    """Store the shard's part of the numerator and the denominator of each leaf's value, in `leaf_sums`.

    These sums use the residuals themselves. The rounded ones serve only to choose the splits.
    """
    residuals = ptr_add(workspace.residuals, tree % inputs.n_outputs * inputs.n_samples)
    for node in range(n_nodes):
        if is_leaf(workspace, node):
            row_range = row_range_of(inputs, workspace, shard, node)
            rows = ptr_add(row_list_of(inputs, workspace, node), row_range[IN_BAG_START])
            n_rows = row_range[IN_BAG_STOP] - row_range[IN_BAG_START]
            sums = ptr_add(workspace.leaf_sums, 2 * (shard * n_nodes + node))
            sums[0], sums[1] = leaf_sums(
                inputs.loss,
                inputs.loss_parameter,
                residuals,
                workspace.scores,
                inputs.weights,
                inputs.weight_stride,
                rows,
                n_rows,
            )


@inline_helper
def update_scores(inputs: BoostingInputs, workspace: BoostingWorkspace, shard: int, n_nodes: int, tree: int) -> None:
    """Add each leaf's value to the scores of its rows, both in and out of the bag."""
    scores = ptr_add(workspace.scores, tree % inputs.n_outputs * inputs.n_samples)
    for node in range(n_nodes):
        if is_leaf(workspace, node):
            row_range = row_range_of(inputs, workspace, shard, node)
            rows = row_list_of(inputs, workspace, node)
            value = workspace.node_values[node]
            for field in range(IN_BAG_START, OUT_OF_BAG_STOP, 2):  # the in-bag range, and then the out-of-bag one
                for i in range(row_range[field], row_range[field + 1]):
                    scores[rows[i]] += value
