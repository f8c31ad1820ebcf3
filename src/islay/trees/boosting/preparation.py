"""Laying out the arrays on which boosting's compiled code works, and dividing its work among threads.

The compiled code allocates nothing and checks no bounds, so every size is settled here. `state_loops` says what each
array holds. Three ideas decide the layout.

Histograms
    Each column's values have been replaced by small integers, its bins. A node's histogram has an int64 for each bin
    of each column, which packs together the total weight and the total weighted residual of the node's rows in that
    bin. The weights are therefore turned into integers, and take as many of the low bits as their total needs.
Shards
    The rows are cut into runs, called shards, which threads handle separately. Floats are summed shard by shard, so
    the number of shards depends only on the number of rows. Any number of threads then gives the same model.
Groups
    The columns are cut into runs, called groups, and one pass over a node's rows fills the histograms of one group.
    Integer sums are the same in any order, so the groups are free to depend on the number of threads.

A residual is the loss's negative gradient, and the search is the scan of the histograms for the best split. A factor
is a categorical column, and its levels are its categories. A row has `n_outputs` scores: one for each class if there
are three or more, and otherwise one. Residuals are computed in blocks of `BLOCK_ROWS` rows.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from islay.errors import OptionError
from islay.jit.pointers import UIntBuffer
from islay.runtime.cores import usable_cores
from islay.runtime.job import Job
from islay.trees.boosting.barrier_loops import PADDING
from islay.trees.boosting.histogram_loops import MAX_GROUP_COLUMNS, PREFETCH_ROWS
from islay.trees.boosting.loss_loops import BLOCK_ROWS, HUBER, QUANTILE
from islay.trees.boosting.options import BoostingOptions
from islay.trees.boosting.split_loops import CUTS_AT_ONCE, N_SCRATCH_SECTIONS
from islay.trees.boosting.state_loops import (
    N_NODE_FIELDS,
    N_RANGE_FIELDS,
    SUBSAMPLE_ALL,
    BoostedTreeBuffer,
    BoostingInputs,
    BoostingWorkspace,
)
from islay.trees.core.binning import BinnedColumns
from islay.trees.core.gain_loops import TIE_TOLERANCE
from islay.trees.core.node_loops import MIN_LISTED_LEVELS
from islay.trees.core.sample import TrainingSample
from islay.trees.core.sparse_bins import NO_SPARSE_BINS, SparseBinsByRow, sparse_bins_by_row

# A value here is one cell of the table, which has n_samples * n_features of them.
_MAX_THREADS = 16
_VALUES_PER_THREAD = 8_000  # A smaller part of the table does not repay the cost of synchronising.
_VALUES_PER_COPYING_THREAD = 1_000_000
_SPARSE_GROUPS_PER_THREAD = 2

_MIN_ROWS_TO_SHARD = 2_000
_ROWS_FOR_FOUR_SHARDS = 50_000
_MAX_SHARDS = 32
_MIN_ROWS_PER_BIN_TO_FILL_BY_SHARD = 5  # With fewer, adding up the threads' histograms costs more than it saves.

_MAX_EXACT_TOTAL_WEIGHT = 1 << 30  # Whole-number weights with a smaller total are used as they are.
_ROUNDED_TOTAL_WEIGHT = 1 << 26  # Other weights are scaled to between half of this total and all of it.
_MIN_ROUNDED_MEAN_WEIGHT = 64  # That total is raised, if need be, to this much for each row.
_MIN_ROUNDING_TOLERANCE = 1e-4  # A leaf may fall short of the minimum weight by this fraction, to allow for rounding.
_MIN_LEAF_WEIGHT = 0.5  # Integer weights are at least 1, so this forbids only an empty leaf.

_MAX_HISTOGRAM_BYTES = 1 << 33
_DEPTH_BEYOND_ANY_TABLE = 40  # No table has 2**40 rows.


class _ColumnLayout(NamedTuple):
    """The fields of `BoostingInputs` that say how histograms are filled."""

    fills_by_shard: bool
    bins_by_group: np.ndarray
    sparse_bins: SparseBinsByRow
    group_starts: np.ndarray
    search_starts: np.ndarray


def prepare_inputs(
    sample: TrainingSample, options: BoostingOptions, binned: BinnedColumns, max_threads: int, job: Job
) -> tuple[BoostingInputs, float]:
    """Return the constant inputs of the compiled code, and the number by which the integer weights were scaled."""
    n_features, n_samples = binned.bin_indices.shape

    weights = sample.full_weights  # each row's sample weight times its class weight
    has_equal_weights = weights.min() == weights.max()
    if has_equal_weights:
        # One block of weights then serves every block of rows, and stays in the cache.
        integer_weight, weight_scale = _integer_weights(weights[:1], n_copies=n_samples)
        total_weight = int(integer_weight[0]) * n_samples
        weights = np.full(BLOCK_ROWS, weights[0])
        integer_weights = np.full(BLOCK_ROWS, integer_weight[0])
    else:
        integer_weights, weight_scale = _integer_weights(weights, n_copies=1)
        total_weight = int(integer_weights.sum())
    # A leaf of exactly the minimum weight must still be allowed after each weight has been rounded by up to a half.
    tolerance = TIE_TOLERANCE if weight_scale == 1 else max(0.5 * n_samples / total_weight, _MIN_ROUNDING_TOLERANCE)
    min_leaf_weight = max(options.min_leaf_weight * weight_scale * (1 - tolerance), _MIN_LEAF_WEIGHT)

    # The search takes `CUTS_AT_ONCE` bins at a time, so a column's bins are padded to a multiple of that. The offsets
    # are padded too, because the loop that fills histograms reads `MAX_GROUP_COLUMNS` of them for any group.
    padded_n_bins = -(-binned.n_bins // CUTS_AT_ONCE) * CUTS_AT_ONCE
    bin_offsets = np.cumsum([0, *padded_n_bins, *[0] * MAX_GROUP_COLUMNS])
    # The threads poll while they wait, so more of them than cores would only take time from those that have work.
    n_threads = int(min(max_threads, usable_cores(), 1 + n_samples * n_features // _VALUES_PER_THREAD, _MAX_THREADS))
    layout = _lay_out_columns(binned.bin_indices, bin_offsets, n_threads, job)

    max_depth = min(options.max_depth or n_samples, n_samples)
    possible_leaves = min(1 << min(max_depth, _DEPTH_BEYOND_ANY_TABLE), n_samples)
    max_leaves = max(min(options.max_leaves or n_samples, possible_leaves), 2)

    # The conversions give each field the same Numba type in every fit, since there is only one compiled version.
    inputs = BoostingInputs(
        loss=options.loss.code,
        loss_parameter=float(options.loss.parameter),
        n_outputs=sample.n_outputs,
        learning_rate=float(options.learning_rate),
        max_depth=int(max_depth),
        max_leaves=int(max_leaves),
        is_best_first=bool(max_leaves < possible_leaves),  # Only then does the order of the splits matter.
        min_leaf_weight=float(min_leaf_weight),
        leaf_penalty=float(options.l2_penalty and options.l2_penalty * options.loss.curvature(sample)),
        split_penalty=float(options.l2_penalty * weight_scale),
        max_features=int(options.max_features),
        has_random_cuts=bool(options.has_random_cuts),
        is_constrained=bool(options.directions.any()),
        weight_bits=total_weight.bit_length(),
        subsample_threshold=int(float(options.subsample) * SUBSAMPLE_ALL),  # a bound on 32-bit random numbers
        seed=int(np.random.SeedSequence(options.seed).generate_state(1, np.uint64)[0] >> 1),  # 63 bits fit an int64.
        n_samples=n_samples,
        n_features=n_features,
        n_shards=_n_shards(n_samples),
        n_groups=len(layout.group_starts) - 1,
        n_threads=n_threads,
        fills_by_shard=layout.fills_by_shard,
        n_search_tasks=len(layout.search_starts) - 1,
        weight_stride=0 if has_equal_weights else 1,
        y=sample.y,
        weights=weights,
        integer_weights=integer_weights,
        bins_by_column=UIntBuffer.of(binned.bin_indices),
        bins_by_group=UIntBuffer.of(layout.bins_by_group),
        sparse_bins=layout.sparse_bins,
        group_starts=layout.group_starts,
        search_starts=layout.search_starts,
        bin_offsets=bin_offsets,
        n_levels=binned.bin_edges.n_levels,
        directions=np.array(options.directions, np.int64),
    )
    return inputs, weight_scale


def _integer_weights(weights: np.ndarray, n_copies: int) -> tuple[np.ndarray, float]:
    """Return the weights as positive integers, and the power of two by which they were multiplied.

    Each weight stands for `n_copies` rows. Whole numbers with a moderate total are kept exactly. Other weights are
    scaled to a total that leaves most of an int64 for the residuals. Only the choice of splits sees the rounding.
    """
    total = weights.sum() * n_copies
    if total < _MAX_EXACT_TOTAL_WEIGHT and (weights == np.rint(weights)).all():
        return weights.astype(np.int64), 1.0
    target_total = max(_ROUNDED_TOTAL_WEIGHT, _MIN_ROUNDED_MEAN_WEIGHT * len(weights) * n_copies)
    scale = 2.0 ** np.floor(np.log2(target_total / total))
    return np.maximum(np.rint(weights * scale), 1).astype(np.int64), float(scale)


def _n_shards(n_samples: int) -> int:
    """Return 1 for a short table. A longer one has 2 shards, then 4, and twice as many each time its rows double."""
    if n_samples < _MIN_ROWS_TO_SHARD:
        return 1
    return min(2 << (n_samples // _ROWS_FOR_FOUR_SHARDS).bit_length(), _MAX_SHARDS)


def _lay_out_columns(bins: np.ndarray, bin_offsets: np.ndarray, n_threads: int, job: Job) -> _ColumnLayout:
    """Choose how histograms are filled, from the table's `bins` of shape (n_features, n_samples).

    Threads divide that work by groups of columns, unless the table is dense and tall. Then they divide it by shards
    of rows, each into a histogram of its own, and only the search for splits is divided by columns.
    """
    # If most rows of each column are in one bin, it is quicker to list only the others, as a sparse matrix does.
    if sparse := sparse_bins_by_row(bins, bin_offsets, _SPARSE_GROUPS_PER_THREAD * n_threads, job):
        sparse_bins, group_starts = sparse
        return _ColumnLayout(False, bins, sparse_bins, group_starts, group_starts)

    n_features, n_samples = bins.shape
    n_bins = int(bin_offsets[-1])
    fills_by_shard = n_samples > _MIN_ROWS_PER_BIN_TO_FILL_BY_SHARD * n_bins and n_samples >= _MIN_ROWS_TO_SHARD
    n_groups = -(-n_features // MAX_GROUP_COLUMNS)
    if not fills_by_shard:  # Give every thread the same number of groups.
        n_groups = min(-(-n_groups // n_threads) * n_threads, n_features)
    group_starts = np.arange(n_groups + 1) * n_features // n_groups
    search_starts = group_starts
    if fills_by_shard:  # Give every thread about the same number of bins to search.
        search_starts = np.unique(np.searchsorted(bin_offsets, np.linspace(0, n_bins, n_threads + 1)))
    bins_by_group = _interleaved(bins, group_starts, job)
    return _ColumnLayout(fills_by_shard, bins_by_group, NO_SPARSE_BINS, group_starts, search_starts)


def _interleaved(bins: np.ndarray, group_starts: np.ndarray, job: Job) -> np.ndarray:
    """Return a flat copy of `bins` with each group transposed, so that a row's bins in a group are adjacent."""
    n_samples = bins.shape[1]
    interleaved = np.empty(bins.size, bins.dtype)

    def copy_group(bounds: tuple[int, int]) -> None:
        start, stop = bounds
        target = interleaved[start * n_samples : stop * n_samples].reshape(n_samples, -1)
        for index, column in enumerate(bins[start:stop]):
            target[:, index] = column

    job.map(copy_group, list(pairwise(group_starts)), 1 + bins.size // _VALUES_PER_COPYING_THREAD)
    return interleaved


def new_workspace(inputs: BoostingInputs, initial_scores: np.ndarray) -> BoostingWorkspace:
    """Allocate the shared arrays, with the rows at `initial_scores`, of shape (n_samples, n_outputs).

    `PADDING` keeps what different threads write in different cache lines.
    """
    n_samples = inputs.n_samples
    max_nodes = 2 * inputs.max_leaves
    n_bins = int(inputs.bin_offsets[-1])
    # Any leaf that may yet be split keeps its histogram. Depth-first growth leaves only one waiting at each depth.
    max_open_leaves = inputs.max_leaves if inputs.is_best_first else min(inputs.max_leaves, inputs.max_depth + 1)
    n_slots = max_open_leaves + 1  # A slot holds one histogram, and a split needs one more than its parent's.
    pool_bytes = 8 * n_slots * n_bins
    if pool_bytes > _MAX_HISTOGRAM_BYTES:
        raise OptionError(
            f"Trees so large on {n_bins:,} bins would need {pool_bytes / 1e9:,.0f} GB. "
            "Lower max_bins, max_leaf_nodes or max_depth."
        )
    n_thread_histograms = inputs.n_threads if inputs.fills_by_shard else 0
    return BoostingWorkspace(
        # The threads synchronise through one record for each parallel task, and one that announces the work.
        barrier=np.zeros(PADDING * (max(inputs.n_shards, inputs.n_search_tasks) + 1), np.int64),
        scores=initial_scores.T.flatten(),
        residuals=np.empty(inputs.n_outputs * n_samples),
        packed_rows=np.empty(n_samples, np.int64),
        row_lists=np.zeros(2 * n_samples + PREFETCH_ROWS, np.uint32),  # A split copies rows from one list to the other.
        row_ranges=np.empty(inputs.n_shards * max_nodes * N_RANGE_FIELDS, np.int64),
        node_fields=np.empty(max_nodes * N_NODE_FIELDS, np.int64),
        node_gains=np.empty(max_nodes),
        node_values=np.empty(max_nodes),
        node_bounds=np.empty(2 * max_nodes),
        histogram_pool=np.empty(n_slots * n_bins, np.int64),
        thread_histograms=np.zeros(n_thread_histograms * (n_bins + 2 * PADDING), np.int64),
        free_slots=np.empty(max_nodes, np.int64),
        open_leaves=np.empty(max_nodes, np.int64),
        column_gains=np.empty(2 * inputs.n_features),  # Two siblings are searched together.
        is_drawn=np.ones(2 * inputs.n_features, np.uint8),
        goes_right=np.empty(_max_column_bins(inputs), np.uint8),
        absolute_sums=np.empty(inputs.n_shards * (inputs.n_outputs + PADDING)),
        leaf_sums=np.empty(inputs.n_shards * max_nodes * 2),  # A leaf's value has a numerator and a denominator.
        quantile_pairs=np.empty(2 * n_samples if inputs.loss in (QUANTILE, HUBER) else 0),
        round_parameter=np.array([inputs.loss_parameter]),
    )


def new_scratch(inputs: BoostingInputs) -> np.ndarray:
    """Allocate one thread's private space, for scanning any column and for the softmax of a block of rows."""
    return np.zeros(N_SCRATCH_SECTIONS * _max_column_bins(inputs) + 2 * BLOCK_ROWS)


def new_tree_buffer(inputs: BoostingInputs, first_tree: int, n_trees: int) -> BoostedTreeBuffer:
    """Allocate room for trees of the largest size, in which every split is on the factor with the most levels."""
    total_leaves = n_trees * inputs.max_leaves
    max_levels = int(inputs.n_levels.max())
    # A set of levels is stored in 64-bit words, and missing counts as one more level. If the factor has very many, the
    # set is its size and then a word for each member. Otherwise it is one bit for each level.
    max_set_words = max_levels + 2 if max_levels >= MIN_LISTED_LEVELS else max_levels // 64 + 1
    return BoostedTreeBuffer(
        first_tree=first_tree,
        roots=np.empty(n_trees, np.int64),
        nodes=np.empty((2 * total_leaves, 2), np.int64),  # A node is two words.
        level_sets=np.empty(total_leaves * max_set_words, np.int64),
        n_used=np.zeros(2, np.int64),
        gains_by_column=np.zeros((n_trees, inputs.n_features)),
    )


def _max_column_bins(inputs: BoostingInputs) -> int:
    return int(np.diff(inputs.bin_offsets).max())
