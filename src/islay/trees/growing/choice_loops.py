"""The choice of one node's split.

A single tree tries every column in order. A random forest draws `max_features` columns without replacement, afresh in
each node (Breiman, 2001, Random forests). Each column becomes a `NodeColumn`: integer *codes* for the node's rows, in
an order whose cuts are the candidate splits, and a grouping of the codes into the *buckets* of a histogram. The
column's *bins* are the ranks of its values in the whole table, with 0 for missing. How they become codes depends on it:

==================================  ================================================================================
Column                              Codes
==================================  ================================================================================
Sparse                              The bins of the few rows outside its default bin, and one stand-in for the rest.
Few values, none missing            The bins, added into the histogram straight from the table.
Other numbers, in a forest          The bins, grouped into at most 256 buckets that span just this node's range.
Other numbers, in a single tree     The bins, or if they are far apart, the ranks of the node's distinct values.
With missing values                 Fresh codes, searched twice: with the missing values first, and then last.
Factor                              The ranks of the levels in the order of their mean responses.
==================================  ================================================================================

`list_splits` then appends the column's candidates to a list. Most nodes are small, so the list is scored for several
columns at once. Among equal gains the first candidate wins.
"""

import numpy as np

from islay.jit.bits import select
from islay.jit.linking import inline_helper
from islay.jit.pointers import Pointer, buffer_add, ptr_add
from islay.jit.random_numbers import splitmix64
from islay.trees.core.binning import BinEdges
from islay.trees.core.gain_loops import first_best_index, is_better_gain, sums_to_gains
from islay.trees.growing.entropy_loops import sums_to_entropy_numerators
from islay.trees.growing.factor_loops import order_levels
from islay.trees.growing.row_loops import gather_bins
from islay.trees.growing.search_loops import (
    bucket_shift,
    code_by_bucket,
    code_by_distinct_value,
    fill_histogram_by_bin,
    list_splits,
)
from islay.trees.growing.sparse_loops import condense_node, stamp_rows
from islay.trees.growing.workspace import (
    MAX_BUCKETS,
    MAX_PENDING_SPLITS,
    NOT_FILLED,
    BinMatrix,
    GrowerWorkspace,
    NodeColumn,
    NodeRows,
    SplitRules,
)

_MAX_CHEAP_SPAN = 63  # one word of bits says which of this many further buckets are in use, so empty ones cost nothing


@inline_helper
def choose_split(
    matrix: BinMatrix,
    edges: BinEdges,
    rules: SplitRules,
    stream: Pointer,
    workspace: GrowerWorkspace,
    node: NodeRows,
    start: int,
) -> tuple[int, int, float, float, bool]:
    """Find the best split of the node whose rows begin at `start` in `workspace.rows`.

    Return its column, or -1 if there is no split; the last code that goes left; the gain; the left side's weight; and
    whether the codes are fresh ones, which are then in the third part of `workspace.codes`.

    As in R's randomForest, a node is a leaf if none of its drawn columns can be split. But buckets may hide the only
    allowed split, so before giving up the same columns are searched again, exactly.
    """
    rows = ptr_add(workspace.rows, start)
    n_rows = node.n_rows
    position = start - select(start < workspace.part_size, 0, workspace.part_size)  # within either part
    sparse_bins = matrix.sparse_bins
    first_stamp = 0  # the rows are stamped only once a sparse column needs it

    best_gain = -1.0
    best_tag = -1 << 32  # column -1
    best_left_weight = 0.0
    best_has_fresh_codes = False

    is_exact = rules.is_exact
    may_have_missed = False
    n_tried = n_pending = column = 0
    coded = NodeColumn(workspace.codes, 0, 0, 0, NOT_FILLED)
    needs_missing_last = False  # whether the next turn is the same column's second search
    while True:
        if not needs_missing_last:
            column = _draw_column(stream, workspace, n_tried, matrix.n_features, is_exact)
            n_tried += 1
        n_earlier = n_pending
        has_fresh_codes = False

        # A column that was constant in a node is constant in its descendants, whose rows lie within the node's span.
        constant_span = ptr_add(workspace.constant_spans, 2 * column)
        if np.uint64(position - constant_span[0]) >= np.uint64(constant_span[1]):
            column_bins = buffer_add(matrix.bins, column * matrix.n_samples)
            is_factor = edges.n_levels[column] > 0
            last_bin = edges.starts[column + 1] - edges.starts[column] - 1
            has_few_bins = last_bin <= min(n_rows // 2, MAX_BUCKETS)
            searched_rows = node
            if needs_missing_last:
                coded = _with_missing_last(workspace, n_rows, coded.high)
                needs_missing_last = False
            elif (
                sparse_bins.default_bins[column]
                and sparse_bins.starts[column + 1] - sparse_bins.starts[column] + node.class_stride < n_rows
            ):
                if not first_stamp:
                    first_stamp = workspace.next_stamp[0]
                    workspace.next_stamp[0] += n_rows
                    stamp_rows(rows, n_rows, workspace.row_stamps, first_stamp)
                searched_rows, low, high = condense_node(sparse_bins, column, workspace, node, first_stamp)
                shift = select(is_exact | has_few_bins, 0, bucket_shift(high - low, n_rows))
                coded = NodeColumn(workspace.codes, low, high, shift, NOT_FILLED)
            elif has_few_bins and not (is_factor or edges.has_missing[column]):
                coded = fill_histogram_by_bin(workspace, node, column_bins, rows, last_bin)
            else:
                low, high = gather_bins(column_bins, rows, n_rows, workspace.codes)
                coded, needs_missing_last = _code_gathered_bins(workspace, node, low, high, is_factor, rules, is_exact)
            has_fresh_codes = coded.low == 0
            may_have_missed |= (coded.shift > 0) | has_fresh_codes
            if coded.low < coded.high or coded.histogram_start >= 0:
                n_pending = list_splits(workspace, searched_rows, coded, column << 32, n_pending, rules.uses_entropy)
            if n_pending == n_earlier and not has_fresh_codes:
                constant_span[0], constant_span[1] = position, n_rows

        # The next column would overwrite fresh codes, so their splits are scored at once.
        is_last = n_tried >= rules.max_features and not needs_missing_last
        if n_pending and (is_last or has_fresh_codes or n_pending > MAX_PENDING_SPLITS):
            gains, left_weights = workspace.left_sums, workspace.left_weights
            if rules.uses_entropy and not node.class_stride:
                sums_to_entropy_numerators(left_weights, gains, n_pending, node.weight, node.total)
            are_numerators = rules.uses_entropy or node.class_stride != 0
            gain = sums_to_gains(
                left_weights, gains, n_pending, node.weight, node.total, rules.min_leaf_weight, are_numerators
            )
            if is_better_gain(gain, best_gain):
                best = first_best_index(gains, gain)
                best_gain, best_tag, best_left_weight = gain, workspace.split_tags[best], left_weights[best]
                best_has_fresh_codes = has_fresh_codes and best >= n_earlier
                if best_has_fresh_codes:
                    _keep_codes(workspace, coded, n_rows)
            n_pending = 0
        if is_last:
            if best_gain >= 0 or is_exact or not may_have_missed:
                return best_tag >> 32, best_tag & 0xFFFFFFFF, best_gain, best_left_weight, best_has_fresh_codes
            n_tried = 0
            is_exact = True


@inline_helper
def _draw_column(stream: Pointer, workspace: GrowerWorkspace, n_tried: int, n_features: int, in_order: bool) -> int:
    """Return the next column, after one step of a Fisher-Yates shuffle unless they are taken `in_order`.

    `stream` points to the tree's seed, and after it the number of draws so far.
    """
    order = workspace.column_order
    if not in_order:
        stream[1] += 1
        other = n_tried + ((splitmix64(stream[0], stream[1]) * (n_features - n_tried)) >> 32)
        order[n_tried], order[other] = order[other], order[n_tried]
    return order[n_tried]


@inline_helper
def _code_gathered_bins(
    workspace: GrowerWorkspace,
    node: NodeRows,
    low: int,
    high: int,
    is_factor: bool,
    rules: SplitRules,
    is_exact: bool,
) -> tuple[NodeColumn, bool]:
    """Code a column whose bins, from `low` to `high`, are in the first part of `workspace.codes`.

    Also say whether it has missing values. They come first in these codes, and need a second search in which they come
    last. In a factor they are just another level.
    """
    n_rows = node.n_rows
    bins = workspace.codes
    fresh_codes = ptr_add(workspace.codes, workspace.part_size)
    is_spread_out = high - low > max(n_rows, _MAX_CHEAP_SPAN)  # a bucket for each bin would leave most of them empty
    has_missing = low == 0 and not is_factor
    if low == high:
        return NodeColumn(bins, 1, 1, 0, NOT_FILLED), False
    if not (is_factor or has_missing or (is_exact and is_spread_out)):
        return NodeColumn(bins, low, high, select(is_exact, 0, bucket_shift(high - low, n_rows)), NOT_FILLED), False
    coded = NodeColumn(bins, low, high, 0, NOT_FILLED)
    if has_missing and not is_exact:
        coded = NodeColumn(fresh_codes, 0, code_by_bucket(bins, n_rows, high, fresh_codes), 0, NOT_FILLED)
    elif is_spread_out or has_missing:
        last_code = code_by_distinct_value(workspace, bins, n_rows, low, high, fresh_codes)
        coded = NodeColumn(fresh_codes, 0, last_code, 0, NOT_FILLED)
    if is_factor:
        coded = order_levels(workspace, node, coded, rules, is_exact)
    return coded, has_missing


@inline_helper
def _with_missing_last(workspace: GrowerWorkspace, n_rows: int, last_code: int) -> NodeColumn:
    """Change the fresh codes, in which missing values have 0, so that those come after `last_code`."""
    codes = ptr_add(workspace.codes, workspace.part_size)
    for i in range(n_rows):
        codes[i] = select(codes[i] > 0, codes[i], last_code + 1)
    return NodeColumn(codes, 0, last_code + 1, 0, NOT_FILLED)


@inline_helper
def _keep_codes(workspace: GrowerWorkspace, coded: NodeColumn, n_rows: int) -> None:
    """Copy the best column's fresh codes to the third part of `workspace.codes`, for partitioning the rows.

    Only a factor has both fresh codes and a filled histogram. Its rows get the ranks of their levels only now.
    """
    kept = ptr_add(workspace.codes, 2 * workspace.part_size)
    for i in range(n_rows):
        kept[i] = coded.codes[i] if coded.histogram_start < 0 else workspace.code_map[coded.codes[i]]
