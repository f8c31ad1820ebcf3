"""The candidate splits of one column in one node, found from a histogram and without sorting.

The node's rows have integer *codes* in the order of the column's values. A code is the value's *bin*, its rank in the
whole table with 0 for missing, or a fresh number that one of the `code_by_` functions gives it. The rows are added up
in the *buckets* of a histogram, and every boundary between two buckets that have rows is a candidate split. One
cumulative pass gives each candidate's left weight w and left sum s, from which `gain_loops` computes its gain.

In a single tree each code has its own bucket, so the search is exact. In a forest a bucket covers 2**shift codes, with
the shift chosen for the range that this node spans. So the resolution grows with depth, and any two values can still
be parted further down.

With one response, a bucket is a pair: the weight and the weighted sum. With three classes or more it is the weight of
each class, padded to `class_stride` floats. The histogram is all 0 between uses, and is cleared as it is read.
"""

from islay.jit.bits import bit_length, lowest_bit, select, single_bit
from islay.jit.linking import inline_helper
from islay.jit.pointers import Pointer, UIntBuffer, ptr_add
from islay.jit.simd import f64x4, load, store, sum_of_lanes
from islay.trees.core.gain_loops import gain_numerator
from islay.trees.growing.entropy_loops import entropy_numerator
from islay.trees.growing.row_loops import add_classes_by_bin, add_classes_by_code, add_pairs_by_bin, add_pairs_by_code
from islay.trees.growing.workspace import GrowerWorkspace, NodeColumn, NodeRows

# A forest gives a node up to 2**8 buckets, which is `MAX_BUCKETS`, and a small node up to 2**6.
_BUCKET_BITS = 8
_SMALL_NODE_BUCKET_BITS = 6
_MIN_LARGE_NODE_ROWS = 400


@inline_helper
def bucket_shift(span: int, n_rows: int) -> int:
    """Return the smallest shift that fits codes from 0 to `span` into the buckets of a forest's node."""
    return max(bit_length(span) - select(n_rows < _MIN_LARGE_NODE_ROWS, _SMALL_NODE_BUCKET_BITS, _BUCKET_BITS), 0)


@inline_helper
def code_by_distinct_value(
    workspace: GrowerWorkspace, bins: Pointer, n_rows: int, low: int, high: int, codes: Pointer
) -> int:
    """Number the node's distinct bins from 0 in ascending order, write each row's number, and return the highest.

    A bit is set for each bin that is present, and the bits are read in order. A second tier has a bit for each word of
    the first, so that long gaps are skipped 4096 bins at a time. Reading the bits clears them.
    """
    n_words = ((high - low) >> 6) + 1
    bin_bits = workspace.bin_bits
    word_bits = ptr_add(workspace.bin_bits, n_words)
    for i in range(n_rows):
        offset = bins[i] - low
        bin_bits[offset >> 6] |= single_bit(offset)
        word_bits[offset >> 12] |= single_bit(offset >> 6)
    n_distinct = 0
    for group in range((n_words >> 6) + 1):
        while word_bits[group]:
            word = 64 * group + lowest_bit(word_bits[group])
            word_bits[group] &= word_bits[group] - 1
            while bin_bits[word]:
                workspace.code_map[64 * word + lowest_bit(bin_bits[word])] = n_distinct
                bin_bits[word] &= bin_bits[word] - 1
                n_distinct += 1
    for i in range(n_rows):
        codes[i] = workspace.code_map[bins[i] - low]
    return n_distinct - 1


@inline_helper
def code_by_bucket(bins: Pointer, n_rows: int, high: int, codes: Pointer) -> int:
    """Give missing values the code 0 to themselves, and the other rows their bucket from 1. Return the highest code."""
    low = high
    for i in range(n_rows):
        low = min(low, select(bins[i] > 0, bins[i], high))
    span = high - low
    shift = bucket_shift(span + (span >> 4) + 2, n_rows)  # leaves a bucket for missing values at either end
    for i in range(n_rows):
        codes[i] = select(bins[i] > 0, ((bins[i] - low) >> shift) + 1, 0)
    return (span >> shift) + 1


@inline_helper
def fill_histogram_by_bin(
    workspace: GrowerWorkspace, node: NodeRows, column_bins: UIntBuffer, rows: Pointer, last_bin: int
) -> NodeColumn:
    """Fill a bucket for each bin straight from the table, for a column of few values of which none is missing."""
    histogram = workspace.histogram
    if node.class_stride:
        add_classes_by_bin(
            column_bins, rows, node.n_rows, last_bin, node.class_stride, node.labels, node.pairs, histogram
        )
    else:
        add_pairs_by_bin(column_bins, rows, node.n_rows, last_bin, node.pairs, histogram)
    return NodeColumn(workspace.codes, 1, last_bin, 0, max(node.class_stride, 2))  # it starts after bin 0's bucket


@inline_helper
def fill_histogram(
    workspace: GrowerWorkspace, node: NodeRows, coded: NodeColumn, first_bucket: int, n_buckets: int
) -> int:
    """Add up the rows of `n_buckets` buckets. `first_bucket` may be above 0 only with classes and a shift of 0.

    Return a word in which bit b is set if a row fell in bucket b, or in b + 64, b + 128 and so on.
    """
    codes, low, shift = coded.codes, coded.low + first_bucket, coded.shift
    cells, histogram = workspace.indices, workspace.histogram
    if node.class_stride:
        return add_classes_by_code(
            codes, node.n_rows, low, shift, n_buckets, node.class_stride, node.labels, node.pairs, cells, histogram
        )
    return add_pairs_by_code(codes, node.n_rows, low, shift, n_buckets - 1, node.pairs, cells, histogram)


@inline_helper
def list_splits(
    workspace: GrowerWorkspace, node: NodeRows, coded: NodeColumn, column_tag: int, n_splits: int, uses_entropy: bool
) -> int:
    """Append the column's candidates to the `n_splits` in the workspace, and return the new number.

    A candidate is its left weight, its left sum, and a tag: `column_tag` plus the last code that goes left. With three
    classes or more, the gain's numerator takes the place of the sum. If the classes of all buckets do not fit in the
    histogram, the buckets are filled and read a window at a time.
    """
    histogram = ptr_add(workspace.histogram, max(coded.histogram_start, 0))
    stride = node.class_stride
    shift = coded.shift & 63  # changes nothing, but tells the compiler that the shifts below are in range
    n_buckets = ((coded.high - coded.low) >> shift) + 1
    fits_at_once = (n_buckets + 65) * stride <= workspace.histogram_size
    window = n_buckets if fits_at_once else (workspace.histogram_size // stride - 1) & ~63
    first_tag = column_tag + coded.low + (1 << shift) - 1  # has the last code of bucket 0
    left_weight = left_sum = 0.0
    for label in range(0, stride, 4):
        store(ptr_add(workspace.class_sums, label), f64x4(0.0))
    window_start = 0
    while window_start < n_buckets:
        if coded.histogram_start < 0:
            used_bits = fill_histogram(workspace, node, coded, window_start, window)
        else:
            used_bits = select(n_buckets < 64, single_bit(n_buckets) - 1, -1)
        # Only buckets whose bit is set are visited. One that proves empty is written too, but the next overwrites it.
        for block_start in range(0, min(window, n_buckets - window_start), 64):
            unread = used_bits
            while unread and not stride:
                bucket = block_start + lowest_bit(unread)
                unread &= unread - 1
                bucket_weight = histogram[2 * bucket]
                left_weight += bucket_weight
                left_sum += histogram[2 * bucket + 1]
                histogram[2 * bucket] = histogram[2 * bucket + 1] = 0.0
                workspace.left_weights[n_splits], workspace.left_sums[n_splits] = left_weight, left_sum
                workspace.split_tags[n_splits] = first_tag + (bucket << shift)
                n_splits += bucket_weight > 0
            while unread:  # three classes or more
                bucket = block_start + lowest_bit(unread)
                unread &= unread - 1
                bucket_weight = sum_over_classes(ptr_add(histogram, bucket * stride), stride)
                left_weight += bucket_weight
                left_sum = _move_bucket_left(workspace, node, ptr_add(histogram, bucket * stride), left_weight)
                if uses_entropy:
                    left_sum = entropy_numerator(
                        node.weight, workspace.class_totals, left_weight, workspace.class_sums, stride
                    )
                workspace.left_weights[n_splits], workspace.left_sums[n_splits] = left_weight, left_sum
                workspace.split_tags[n_splits] = first_tag + ((window_start + bucket) << shift)
                n_splits += bucket_weight > 0
        window_start += window
    return n_splits - 1  # the last candidate has nothing on its right


@inline_helper
def sum_over_classes(class_weights: Pointer, n_classes: int) -> float:
    """Add up the weights, which must be padded with zeros to a multiple of 4."""
    sums = f64x4(0.0)
    for label in range(0, n_classes, 4):
        sums = sums + load(ptr_add(class_weights, label))
    return sum_of_lanes(sums)


@inline_helper
def _move_bucket_left(workspace: GrowerWorkspace, node: NodeRows, bucket: Pointer, left_weight: float) -> float:
    """Empty a bucket's classes into the left side, which then weighs `left_weight`. Return the gain's numerator."""
    numerators = f64x4(0.0)
    for label in range(0, node.class_stride, 4):
        left_sums = load(ptr_add(workspace.class_sums, label)) + load(ptr_add(bucket, label))
        store(ptr_add(workspace.class_sums, label), left_sums)
        store(ptr_add(bucket, label), f64x4(0.0))
        totals = load(ptr_add(workspace.class_totals, label))
        numerators = numerators + gain_numerator(f64x4(node.weight), totals, f64x4(left_weight), left_sums)
    return sum_of_lanes(numerators)
