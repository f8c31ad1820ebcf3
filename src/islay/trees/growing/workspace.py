"""The records that the compiled tree grower works on.

They are made of arrays in Python. Inside compiled code each array becomes a bare pointer, which has no shape and no
bounds check, so a matrix is indexed as if it were flat and every size that matters is fixed here.

Three numberings of a column's values occur. A *bin* is the value's rank in the whole table, with 0 for missing. A
*code* is what a node's search orders the rows by: the bin itself, or a number given afresh in that node. A *bucket* is
a cell of the node's histogram, which covers one code or several neighbouring ones.
"""

from typing import NamedTuple

import numpy as np

from islay.jit.pointers import Pointer, UIntBuffer
from islay.trees.core.binning import BinnedColumns
from islay.trees.core.sparse_bins import SparseBinsByColumn

MAX_BUCKETS = 256
"""The most buckets that a forest uses for one column in one node."""
MAX_PENDING_SPLITS = 1024
"""The candidate splits of several columns are scored together, once there are more than this many."""
PADDING = 8
"""The spare entries after each array of rows, since the passes over the rows take up to eight at a time."""
FRAME_SIZE = 4
"""The words for each node on the stack: its index, where its rows start, their number, and its depth."""
_MAX_FRAMES = 64  # the smaller child is grown first, so the stack holds at most log2(n_samples) + 1 nodes
_SPARE_BUCKETS = 128  # histograms are read in whole blocks of 64 buckets

# The entries of `TreeBatch.state`. The last two are the random stream, and must stay neighbours.
N_TREES_STARTED, N_FRAMES, N_NODES, N_SET_WORDS, N_PROPORTIONS, SEED, N_DRAWS = range(7)
STATE_SIZE = 7


class SplitRules(NamedTuple):
    n_classes: int  # 0 in regression
    max_features: int  # the number of columns tried at each split
    min_split_weight: float
    min_leaf_weight: float
    max_depth: int
    is_exact: bool  # whether the columns are tried in order and at every threshold, as in a single tree
    uses_entropy: bool  # whether classes are split by their entropy, and not by the Gini index


class BinMatrix(NamedTuple):
    bins: UIntBuffer  # of shape (n_features, n_samples)
    n_features: int
    n_samples: int
    sparse_bins: SparseBinsByColumn


class TreeBatch(NamedTuple):
    """The inputs, the progress and the outputs of some trees that one thread grows in turn."""

    weights: np.ndarray  # of shape (n_trees, n_samples); a row of weight 0 is not in the tree's sample
    seeds: np.ndarray  # for each tree
    state: np.ndarray  # the counters that let growing pause and go on
    roots: np.ndarray  # this and the next three become the arrays of a `Trees`
    nodes: np.ndarray
    sets: np.ndarray
    leaf_proportions: np.ndarray
    impurity_decrease: np.ndarray  # for each column, added up over the batch


class NodeRows(NamedTuple):
    """The responses of one node's rows, ready for the split search.

    In regression, and in a node with two classes, the response is one number, and `class_stride` is 0. A histogram then
    has two floats in each bucket: the weight, and the weighted sum of responses. In a node with more classes, a bucket
    has the weight of each class, and `class_stride` is their number rounded up to a multiple of 4.
    """

    n_rows: int
    weight: float  # the sum of the weights
    total: float  # the weighted sum of the responses, if there is one response
    class_stride: int
    pairs: Pointer  # for each row: its weight, and its weight times its response
    labels: Pointer  # for each row, if `class_stride` is not 0: its class, numbered among those in the node


class NodeColumn(NamedTuple):
    """One column in one node. Row i falls in bucket ``(codes[i] - low) >> shift``.

    `low` is 0 exactly when the codes were given afresh in this node, because bin 0 never serves as a code.
    """

    codes: Pointer
    low: int  # the lowest code
    high: int  # the highest code
    shift: int
    histogram_start: int  # where the buckets lie in `histogram` if they are filled already, and otherwise NOT_FILLED


NOT_FILLED = -1


class GrowerWorkspace(NamedTuple):
    """One thread's scratch arrays. Several have two or three parts, each with room for all the rows.

    `histogram`, `bin_bits`, `is_level_seen` and `class_numbers` are all 0 between uses. Whatever writes to them clears
    just what it wrote, so that a small node never pays for their size.
    """

    part_size: int  # n_samples + PADDING

    # The tree. A node's rows lie together in one of two parts, and its children's go to the same span of the other.
    rows: np.ndarray  # the rows' indices in the table
    row_data: np.ndarray  # beside each of those: its weight and its response
    stack: np.ndarray  # the nodes that wait to be split
    column_order: np.ndarray  # a permutation of the columns, which is shuffled further in each node
    constant_spans: np.ndarray  # for each column: the start and size of the last node in which it was constant

    # The node.
    pairs: np.ndarray  # two parts: `NodeRows.pairs` of the node, and of its condensed form for a sparse column
    labels: np.ndarray  # likewise for `NodeRows.labels`
    class_numbers: np.ndarray  # for each class: 1 + its number in the node, while the classes are being numbered
    present_classes: np.ndarray  # the class that has each number
    class_totals: np.ndarray  # the weight of the class that has each number
    row_stamps: np.ndarray  # for each row of the table: its position in the node, plus the node's first stamp
    next_stamp: np.ndarray  # one entry: the lowest stamp that no node has used

    # The column.
    codes: np.ndarray  # three parts: the rows' bins, their fresh codes, and the codes of the best column so far
    indices: np.ndarray  # a short-lived list, with room for an entry for each row
    histogram: np.ndarray
    histogram_size: int
    class_sums: np.ndarray  # for each class in the node: its weight on the left so far, or its part in an axis
    bin_bits: np.ndarray  # a bit for each bin, and then a bit for each word of those
    code_map: np.ndarray  # from bins to fresh codes, or from a factor's codes to the ranks of its levels

    # The levels of a factor that are present in the node.
    is_level_seen: np.ndarray  # by bin
    level_keys: np.ndarray
    level_scores: np.ndarray  # with as much room again for sorting them
    level_weights: np.ndarray

    # The candidate splits that wait to be scored.
    left_weights: np.ndarray
    left_sums: np.ndarray
    split_tags: np.ndarray  # column << 32, plus the last code that goes left


def new_workspace(binned: BinnedColumns, n_classes: int) -> GrowerWorkspace:
    """Allocate for the worst case. Pages that no tree touches take no memory."""
    n_features, n_samples = binned.bin_indices.shape
    part_size = n_samples + PADDING
    max_level_keys = int(binned.bin_edges.n_levels.max()) + 2
    max_bins = int(binned.n_bins.max())
    max_buckets = max(n_samples, MAX_BUCKETS) + _SPARE_BUCKETS
    # A numeric column needs a pair for each bucket, or four copies of a small histogram. With many classes it is
    # searched in several passes, but a factor is not: it needs each class of each level, before and after ordering.
    numeric_size = 2 * max_buckets + 8 * MAX_BUCKETS
    factor_buckets = 2 * min(max_level_keys, n_samples) + MAX_BUCKETS + _SPARE_BUCKETS
    histogram_size = max(numeric_size, factor_buckets * (n_classes + 5) + 9 * MAX_BUCKETS)
    max_splits = MAX_PENDING_SPLITS + max_buckets
    return GrowerWorkspace(
        part_size=part_size,
        rows=np.zeros(2 * part_size, np.uint32),  # zeros, so that the padding holds valid rows too
        row_data=np.empty((2 * part_size, 2)),
        stack=np.empty(_MAX_FRAMES * FRAME_SIZE, np.int64),
        column_order=np.empty(n_features, np.int64),
        constant_spans=np.zeros(2 * n_features, np.int64),
        pairs=np.empty((2 * part_size, 2)),
        labels=np.zeros(2 * part_size, np.int32),
        class_numbers=np.zeros(n_classes + 1, np.int64),
        present_classes=np.empty(n_classes + 1, np.int64),
        class_totals=np.empty(n_classes + 4),
        row_stamps=np.zeros(n_samples, np.int64),
        next_stamp=np.ones(1, np.int64),
        codes=np.empty(3 * part_size, np.int32),
        indices=np.empty(part_size, np.uint32),
        histogram=np.zeros(histogram_size),
        histogram_size=histogram_size,
        class_sums=np.empty(n_classes + 4),
        bin_bits=np.zeros(max_bins // 60 + 4, np.int64),  # 1/64 + 1/64**2 is below 1/60
        code_map=np.empty(max_bins, np.int32),
        is_level_seen=np.zeros(max_level_keys, np.int64),
        level_keys=np.empty(max_level_keys, np.int64),
        level_scores=np.empty(2 * max_level_keys),
        level_weights=np.empty(max_level_keys),
        left_weights=np.empty(max_splits),
        left_sums=np.zeros(max_splits),
        split_tags=np.empty(max_splits, np.int64),
    )
