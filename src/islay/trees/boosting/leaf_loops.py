"""The values of a boosted tree's leaves, once its splits are made.

For most losses a leaf's value follows from two sums, which `shard_loops.sum_leaves` finds shard by shard. A quantile
cannot be added up from parts, so `find_leaf_quantiles` reads a leaf's rows from all the shards.

Monotone constraints are met in two parts. The search makes no split on a constrained column whose two sides' mean
residuals are in the wrong order. Later splits on other columns could still lift a leaf on the lower side above one on
the upper side, so every leaf is then clipped to its own side of a value between the two.
"""

from islay.jit.linking import inline_helper
from islay.jit.pointers import ptr_add
from islay.trees.boosting.loss_loops import HUBER, QUANTILE, leaf_step, shrunken_step
from islay.trees.boosting.quantile_loops import weighted_quantile
from islay.trees.boosting.shard_loops import first_row
from islay.trees.boosting.state_loops import (
    COLUMN,
    IN_BAG_START,
    IN_BAG_STOP,
    LEFT_CHILD,
    PACKED_SUM,
    BoostingInputs,
    BoostingWorkspace,
    fields_of,
    is_leaf,
    row_list_of,
    row_range_of,
)

_NO_BOUND = 1e300


@inline_helper
def find_huber_threshold(inputs: BoostingInputs, workspace: BoostingWorkspace) -> None:
    """Set the round's d to a quantile of the absolute errors, as in section 4.4 of Friedman (2001).

    Rows that are fitted exactly are left out. If they were most of the rows, d would be 0 and nothing could be learned.
    """
    pairs = workspace.quantile_pairs
    n_pairs = 0
    for row in range(inputs.n_samples):
        pairs[2 * n_pairs] = abs(inputs.y[row] - workspace.scores[row])
        pairs[2 * n_pairs + 1] = inputs.weights[row * inputs.weight_stride]
        n_pairs += pairs[2 * n_pairs] > 0
    workspace.round_parameter[0] = weighted_quantile(pairs, n_pairs, inputs.loss_parameter) if n_pairs else 0.0


@inline_helper
def find_leaf_quantiles(inputs: BoostingInputs, workspace: BoostingWorkspace, task: int, n_nodes: int) -> None:
    """Do the work of `sum_leaves` for the quantile loss and for Huber's.

    A task takes every `n_shards`-th node. It stores a leaf's value times its weight, and that weight, and zeros for the
    nodes of other tasks. So the tasks' `leaf_sums` add up as the shards' do.
    """
    sums = ptr_add(workspace.leaf_sums, 2 * task * n_nodes)
    for index in range(2 * n_nodes):
        sums[index] = 0.0
    for node in range(task, n_nodes, inputs.n_shards):
        if not is_leaf(workspace, node):
            continue
        # The leaves lie in the same order in every shard. Skipping as many pairs as there are rows before this leaf,
        # in all the shards together, therefore gives it a part of `quantile_pairs` that no other leaf uses.
        n_before = 0
        for shard in range(inputs.n_shards):
            n_before += row_range_of(inputs, workspace, shard, node)[IN_BAG_START] - first_row(inputs, shard)
        pairs = ptr_add(workspace.quantile_pairs, 2 * n_before)
        rows = row_list_of(inputs, workspace, node)
        n_pairs = 0
        weight = 0.0
        for shard in range(inputs.n_shards):
            row_range = row_range_of(inputs, workspace, shard, node)
            for i in range(row_range[IN_BAG_START], row_range[IN_BAG_STOP]):
                pairs[2 * n_pairs] = inputs.y[rows[i]] - workspace.scores[rows[i]]
                pairs[2 * n_pairs + 1] = inputs.weights[rows[i] * inputs.weight_stride]
                weight += pairs[2 * n_pairs + 1]
                n_pairs += 1
        probability = inputs.loss_parameter if inputs.loss == QUANTILE else 0.5
        quantile = weighted_quantile(pairs, n_pairs, probability) if n_pairs else 0.0
        sums[2 * node] = quantile * weight
        sums[2 * node + 1] = weight
        if inputs.loss == HUBER:
            sums[2 * node] += _sum_of_clipped_errors(inputs, workspace, node, quantile)


@inline_helper
def _sum_of_clipped_errors(inputs: BoostingInputs, workspace: BoostingWorkspace, node: int, median: float) -> float:
    threshold = workspace.round_parameter[0]
    rows = row_list_of(inputs, workspace, node)
    total = 0.0
    for shard in range(inputs.n_shards):
        row_range = row_range_of(inputs, workspace, shard, node)
        for i in range(row_range[IN_BAG_START], row_range[IN_BAG_STOP]):
            error = inputs.y[rows[i]] - workspace.scores[rows[i]] - median
            total += inputs.weights[rows[i] * inputs.weight_stride] * min(max(error, -threshold), threshold)
    return total


@inline_helper
def set_leaf_values(inputs: BoostingInputs, workspace: BoostingWorkspace, n_nodes: int) -> None:
    """Add up the shards' `leaf_sums`, and write each leaf's value to `node_values`."""
    for node in range(n_nodes):
        if is_leaf(workspace, node):
            numerator = 0.0
            denominator = 0.0
            for shard in range(inputs.n_shards):
                numerator += workspace.leaf_sums[2 * (shard * n_nodes + node)]
                denominator += workspace.leaf_sums[2 * (shard * n_nodes + node) + 1]
            step = leaf_step(inputs.loss, numerator, denominator, inputs.leaf_penalty, inputs.n_outputs)
            workspace.node_values[node] = shrunken_step(inputs.loss, step, inputs.learning_rate)
    if inputs.is_constrained:
        _clip_to_constraints(inputs, workspace, n_nodes)


@inline_helper
def _clip_to_constraints(inputs: BoostingInputs, workspace: BoostingWorkspace, n_nodes: int) -> None:
    """Give each split the weighted mean of its leaves, and use that as the bound between its two sides."""
    values, bounds = workspace.node_values, workspace.node_bounds
    weight_mask = (1 << inputs.weight_bits) - 1
    for node in range(n_nodes - 1, -1, -1):  # Children come after their parent.
        fields = fields_of(workspace, node)
        left = fields[LEFT_CHILD]
        if left:
            left_fraction = (fields_of(workspace, left)[PACKED_SUM] & weight_mask) / (fields[PACKED_SUM] & weight_mask)
            values[node] = left_fraction * values[left] + (1 - left_fraction) * values[left + 1]
    bounds[0], bounds[1] = -_NO_BOUND, _NO_BOUND
    for node in range(n_nodes):
        low, high = bounds[2 * node], bounds[2 * node + 1]
        values[node] = min(max(values[node], low), high)
        fields = fields_of(workspace, node)
        left = fields[LEFT_CHILD]
        if left:
            direction = inputs.directions[fields[COLUMN]]
            bounds[2 * left] = values[node] if direction < 0 else low
            bounds[2 * left + 1] = values[node] if direction > 0 else high
            bounds[2 * left + 2] = values[node] if direction > 0 else low
            bounds[2 * left + 3] = values[node] if direction < 0 else high
