"""The histograms from which boosting chooses its splits.

Each column's values have been replaced by small integers, its bins. A node's histogram has an entry for each bin of
each column, with column j starting at ``bin_offsets[j]``. The entry is the sum of ``packed_rows[i]`` over the node's
rows i in that bin, counting only the in-bag rows, which are those in the round's subsample. A packed row is one integer
with the row's weight in its low `weight_bits` bits and its weighted residual (negative gradient) above them, both
scaled and rounded. So a row costs one addition for each column, and the sums are exact in any order. Splits are chosen
by least squares, so no Hessians are summed. A finished histogram is cumulative within each column, which makes entry b
the left side of the split "bin <= b".

After a split, only the histogram of the lighter child, the one with less weight, is filled from rows. The heavier
child's is its parent's minus its sibling's, as in Ke et al. (2017), "LightGBM: a highly efficient gradient boosting
decision tree", NeurIPS.

Threads work in steps, which have consecutive serial numbers. A step consists of tasks that run in parallel, and all of
them end before the next step begins. The search is the step that finds each column's best gain. The rows are cut into
runs called shards and the columns into runs called groups, and a histogram is filled in one of three ways.

By column
    Each task of the search fills one group of columns, from the node's rows in every shard.
By shard (`fills_by_shard`), for tall tables
    In the step before the search, each thread adds the shards that it handles to a private histogram of all the
    columns. Each task of the search then adds up those histograms for its own columns.
Sparse (`sparse_bins.is_used`), where most rows of each column are in one bin, its default bin, such as that of 0
    This is like filling by column, but only the entries outside the default bins are visited. Each default bin then
    gets what remains of the node's total.
"""

import numpy as np

from islay.jit.linking import for_itemsizes, inline_helper, short_loop_helper
from islay.jit.pointers import Pointer, buffer_add, prefetch, ptr_add
from islay.trees.boosting.barrier_loops import PADDING
from islay.trees.boosting.split_loops import scan_column
from islay.trees.boosting.state_loops import (
    IN_BAG_START,
    IN_BAG_STOP,
    BoostingInputs,
    BoostingWorkspace,
    histogram_of,
    node_key_of,
    row_list_of,
    row_range_of,
)

MAX_GROUP_COLUMNS = 8
"""The most columns in a group of a dense table. A row's bins in a group are adjacent in memory."""

PREFETCH_ROWS = 24
"""How many rows ahead `_fill_unrolled` prefetches. It reads the list of rows that far past a node's end."""

_STAMP = -PADDING  # This entry, ahead of a thread's histogram, holds the serial of the step that filled it.


@inline_helper
def search_columns(
    inputs: BoostingInputs, workspace: BoostingWorkspace, task: int, node: int, serial: int, scratch: Pointer
) -> None:
    """For one task's columns, build the histograms of a node and its sibling, and store each column's best gains.

    `node` is the root, which is node 0 and has no sibling, or else the lighter of two new children. On entry, the
    sibling's histogram is still that of their parent. `serial` is this step's serial number, and `scratch` is this
    thread's working memory. The gains go to ``column_gains[2 * column + (node & 1)]``, and siblings differ in that bit.
    """
    offsets = inputs.bin_offsets
    first_column = inputs.search_starts[task]
    stop_column = inputs.search_starts[task + 1]
    has_sibling = node > 0
    sibling = node + 1 if node & 1 else max(node - 1, 0)  # A left child is odd, and its sibling is next.
    histogram = histogram_of(inputs, workspace, node)
    sibling_histogram = histogram_of(inputs, workspace, sibling)

    for index in range(offsets[first_column], offsets[stop_column]):
        histogram[index] = 0
    node_total = 0  # needed only for a sparse table
    if inputs.fills_by_shard:
        _add_up_threads(inputs, workspace, histogram, offsets[first_column], offsets[stop_column], serial - 1)
    else:  # The task's columns are exactly the group with the same index.
        for shard in range(inputs.n_shards):
            if inputs.sparse_bins.is_used:
                node_total += _fill_sparse_group(inputs, workspace, histogram, task, shard, node)
            else:
                _fill_dense_group(inputs, workspace, histogram, task, shard, node)

    for column in range(first_column, stop_column):
        n_bins = offsets[column + 1] - offsets[column]
        sums = ptr_add(histogram, offsets[column])
        sibling_sums = ptr_add(sibling_histogram, offsets[column])
        default_bin = 0
        if inputs.sparse_bins.is_used:
            default_bin = inputs.sparse_bins.default_bins[column]
            remainder = node_total
            for index in range(n_bins):
                remainder -= sums[index]
            sums[default_bin] += remainder
        running_total = 0
        for index in range(n_bins):
            running_total += sums[index]
            sums[index] = running_total
        if has_sibling:
            for index in range(n_bins):
                sibling_sums[index] -= sums[index]
        for is_sibling in range(2 if has_sibling else 1):
            searched = sibling if is_sibling else node
            entry = 2 * column + (searched & 1)
            gain = -1.0
            if workspace.is_drawn[entry]:
                key = node_key_of(inputs, workspace, searched)
                gain = _best_gain(
                    inputs, key, sibling_sums if is_sibling else sums, column, n_bins, default_bin, scratch
                )
            workspace.column_gains[entry] = gain


@inline_helper
def _best_gain(
    inputs: BoostingInputs,
    node_key: int,
    cumulative: Pointer,
    column: int,
    n_bins: int,
    default_bin: int,
    scratch: Pointer,
) -> float:
    """Return the gain of a column's best split, or -1 if no split leaves enough weight on both sides.

    One side of any split lacks the default bin, so the scan is skipped if all the other bins together are too light.
    That saves most of the scans of a sparse table. The argument holds for any bin, so a dense table passes bin 0.

    A column with `n_levels` above 0 is categorical, and `scan_column` sorts its bins by their mean residual first.
    """
    weight_mask = (1 << inputs.weight_bits) - 1
    total = cumulative[n_bins - 1]
    outside_default = total - cumulative[default_bin] + (cumulative[default_bin - 1] if default_bin else 0)
    min_weight = inputs.min_leaf_weight
    if (total & weight_mask) < 2 * min_weight or (outside_default & weight_mask) < min_weight:
        return -1.0
    return scan_column(inputs, node_key, column, cumulative, n_bins, scratch)


@inline_helper
def _thread_histogram(inputs: BoostingInputs, workspace: BoostingWorkspace, thread: int) -> Pointer:
    """Return a thread's private histogram, with `PADDING` int64s on either side to prevent false sharing."""
    padded_length = inputs.bin_offsets[inputs.n_features] + 2 * PADDING
    return ptr_add(workspace.thread_histograms, thread * padded_length + PADDING)


@inline_helper
def add_to_thread_histogram(
    inputs: BoostingInputs, workspace: BoostingWorkspace, shard: int, node: int, serial: int, thread: int
) -> None:
    """Add a node's rows from one shard to a thread's histogram, which is cleared at its first use in each step."""
    histogram = _thread_histogram(inputs, workspace, thread)
    if histogram[_STAMP] != serial:
        histogram[_STAMP] = serial
        for index in range(inputs.bin_offsets[inputs.n_features]):
            histogram[index] = 0
    for group in range(inputs.n_groups):
        _fill_dense_group(inputs, workspace, histogram, group, shard, node)


@inline_helper
def _add_up_threads(
    inputs: BoostingInputs, workspace: BoostingWorkspace, histogram: Pointer, start: int, stop: int, serial: int
) -> None:
    """Add to `histogram` the entries from `start` to `stop` of each thread's histogram that step `serial` filled."""
    for thread in range(inputs.n_threads):
        part = _thread_histogram(inputs, workspace, thread)
        if part[_STAMP] == serial:
            for index in range(start, stop):
                histogram[index] += part[index]


@inline_helper
def _fill_sparse_group(
    inputs: BoostingInputs, workspace: BoostingWorkspace, histogram: Pointer, group: int, shard: int, node: int
) -> int:
    """Add a node's rows from one shard to a group's bins, except the default bins. Return those rows' packed sum.

    The table is stored like a CSR matrix: for each group and row, it lists the histogram indices to add to.
    """
    row_starts = ptr_add(inputs.sparse_bins.starts, group * inputs.n_samples)
    indices = inputs.sparse_bins.histogram_indices
    row_range = row_range_of(inputs, workspace, shard, node)
    rows = row_list_of(inputs, workspace, node)
    total = 0
    for i in range(row_range[IN_BAG_START], row_range[IN_BAG_STOP]):
        row = np.int64(rows[i])
        packed = workspace.packed_rows[row]
        for entry in range(row_starts[row], row_starts[row + 1]):
            histogram[indices[entry]] += packed
        total += packed
    return total


@inline_helper
def _fill_dense_group(
    inputs: BoostingInputs, workspace: BoostingWorkspace, histogram: Pointer, group: int, shard: int, node: int
) -> None:
    """Add a node's rows from one shard to the bins of a group's columns."""
    first_column = inputs.group_starts[group]
    n_columns = inputs.group_starts[group + 1] - first_column
    bins = buffer_add(inputs.bins_by_group, first_column * inputs.n_samples)  # of shape (n_samples, n_columns)
    row_range = row_range_of(inputs, workspace, shard, node)
    rows = ptr_add(row_list_of(inputs, workspace, node), row_range[IN_BAG_START])
    n_rows = row_range[IN_BAG_STOP] - row_range[IN_BAG_START]
    arguments = (histogram, ptr_add(inputs.bin_offsets, first_column), workspace.packed_rows, rows, n_rows)
    if bins.itemsize == 1:
        _fill_from_bytes(bins.data, n_columns, arguments)
    else:
        _fill_from_wider_bins(bins, n_columns, arguments)


@for_itemsizes(2, 4)
def _fill_from_wider_bins(bins: Pointer, n_columns: int, arguments: tuple) -> None:
    """Fill a group's histograms by the plain loop, for a table in which some column has more than 256 bins."""
    histogram, offsets, packed_rows, rows, n_rows = arguments
    for i in range(n_rows):
        row_bins = ptr_add(bins, rows[i] * n_columns)
        packed = packed_rows[rows[i]]
        for column in range(n_columns):
            histogram[offsets[column] + row_bins[column]] += packed


@short_loop_helper
def _fill_from_bytes(bins: Pointer, n_columns: int, arguments: tuple) -> None:
    """Inline `_fill_unrolled` once for each number of columns. With that number constant, its `if`s compile away."""
    if n_columns == 1:
        _fill_unrolled(bins, 1, arguments)
    elif n_columns == 2:
        _fill_unrolled(bins, 2, arguments)
    elif n_columns == 3:
        _fill_unrolled(bins, 3, arguments)
    elif n_columns == 4:
        _fill_unrolled(bins, 4, arguments)
    elif n_columns == 5:
        _fill_unrolled(bins, 5, arguments)
    elif n_columns == 6:
        _fill_unrolled(bins, 6, arguments)
    elif n_columns == 7:
        _fill_unrolled(bins, 7, arguments)
    else:
        _fill_unrolled(bins, 8, arguments)


@inline_helper
def _fill_unrolled(bins: Pointer, n_columns: int, arguments: tuple) -> None:
    """Do what `_fill_from_wider_bins` does, with the loop over the columns unrolled. This is the hottest loop.

    `offsets` is padded, so that eight of them can be read for any group.
    """
    histogram, offsets, packed_rows, rows, n_rows = arguments
    sums0, sums1 = ptr_add(histogram, offsets[0]), ptr_add(histogram, offsets[1])
    sums2, sums3 = ptr_add(histogram, offsets[2]), ptr_add(histogram, offsets[3])
    sums4, sums5 = ptr_add(histogram, offsets[4]), ptr_add(histogram, offsets[5])
    sums6, sums7 = ptr_add(histogram, offsets[6]), ptr_add(histogram, offsets[7])
    for i in range(n_rows):
        row_bins = ptr_add(bins, rows[i] * n_columns)
        packed = packed_rows[rows[i]]
        prefetch(ptr_add(bins, rows[i + PREFETCH_ROWS] * n_columns))
        prefetch(ptr_add(packed_rows, rows[i + PREFETCH_ROWS]))
        sums0[row_bins[0]] += packed
        if n_columns > 1:
            sums1[row_bins[1]] += packed
        if n_columns > 2:
            sums2[row_bins[2]] += packed
        if n_columns > 3:
            sums3[row_bins[3]] += packed
        if n_columns > 4:
            sums4[row_bins[4]] += packed
        if n_columns > 5:
            sums5[row_bins[5]] += packed
        if n_columns > 6:
            sums6[row_bins[6]] += packed
        if n_columns > 7:
            sums7[row_bins[7]] += packed
