"""The best split of a boosted tree's node on one column, from that column's cumulative histogram.

The column's values have been replaced by bins in rising order, or by one bin for each level (category) of a factor
(a categorical column). Bin 0 holds the missing values. ``cumulative[b]`` is a packed sum over the node's rows in bins
0 to b: an integer with the rows' weight in its low `weight_bits` bits, and the sum of their weighted residuals
(negative gradients) in the bits above. Every row has a positive weight, so a bin is empty exactly if its entry equals
the one before. The number of bins is padded with empty ones to a multiple of 4, the number of candidate splits that
are scored at once in a SIMD vector, `f64x4`.

Let W and S be the node's weight and residual sum, and w and s those of the left side. The split lowers the residuals'
sum of squares by (s W - S w)^2 / (w (W - w) W). A gain here leaves out the last W, which all the node's splits share.
A split that leaves either side lighter than `min_leaf_weight` has the gain -1.

An L2 penalty c adds c to each side's weight, and so 2 c to W. `penalised_decrease` then takes off what a second leaf's
penalty costs, which all the node's splits share too. The sign of s W - S w says which side has the higher mean, so a
monotone constraint sets it to 0 where the sign is wrong.

A cut is the index of a candidate split.

- In a numeric column, cut c < n_bins sends bins 0 to c left, and so the missing values too. Cut n_bins + c is the same
  split with the missing values on the right.
- In a factor, the node's levels, with missing as one more, are ranked by their mean residual, and cut c sends ranks
  0 to c left. The best of all subsets of the levels is one of these: see Fisher (1958), "On grouping for maximum
  homogeneity", Journal of the American Statistical Association 53.

`scan_column` is run on every column. For the column that wins, `best_cut` finds the cut, and then `split_numeric` or
`split_factor` turns it into a threshold or a set of levels, and the flags that are stored with it. The flag
`DEFAULT_RIGHT` makes right the default direction, in which missing numbers and the levels outside the set go.
"""

import numpy as np

from islay.jit.linking import inline_helper, noinline_helper
from islay.jit.pointers import Pointer, ptr_add, ptr_cast
from islay.jit.random_numbers import splitmix64
from islay.jit.simd import f64x4, lanewise_max, lanewise_min, load_masked, load_shifted, max_of_lanes, store
from islay.trees.boosting.state_loops import BoostingInputs
from islay.trees.core.gain_loops import allowed_gains, first_best_index, rank_scores
from islay.trees.core.node_loops import DEFAULT_RIGHT, sort_key, threshold_between, write_level_set

CUTS_AT_ONCE = 4
_N_RANDOM_VALUES = 2.0**32

# The scratch space consists of sections of n_bins words. The first two hold the gain of each cut. The others serve
# factors, and are indexed by rank or by the order of the levels that are present in the node.
_CUMULATIVE_BY_RANK, _LEVEL_RANKS, _LEVEL_SUMS, _LEVEL_MEANS, _SORTING_SPACE, N_SCRATCH_SECTIONS = range(2, 8)


@inline_helper
def _integer_section(scratch: Pointer, section: int, n_bins: int) -> Pointer:
    return ptr_cast(ptr_add(scratch, section * n_bins), np.int64)


@inline_helper
def scan_column(
    inputs: BoostingInputs, node_key: int, column: int, cumulative: Pointer, n_bins: int, scratch: Pointer
) -> float:
    """Write the gain of each cut that is on offer to ``scratch[cut]``, and return the largest."""
    is_factor = inputs.n_levels[column] > 0
    cut = _random_cut(inputs, node_key, column, cumulative, n_bins) if inputs.has_random_cuts and not is_factor else -1
    limits = inputs.min_leaf_weight, inputs.split_penalty, inputs.directions[column]
    return _scan(cumulative, n_bins, is_factor, cut, inputs.weight_bits, limits, scratch)


@noinline_helper
def _scan(
    cumulative: Pointer, n_bins: int, is_factor: bool, only_cut: int, weight_bits: int, limits: tuple, scratch: Pointer
) -> float:
    """Do the work of `scan_column`, for every cut if `only_cut` is -1."""
    min_leaf_weight, penalty, direction = limits
    weight_mask = (1 << weight_bits) - 1
    total = cumulative[n_bins - 1]
    missing = cumulative[0]
    if is_factor:
        cumulative = _accumulate_by_rank(cumulative, n_bins, weight_bits, scratch)
        missing = 0  # It has been ranked like any other level.
    first, stop = (0, n_bins) if only_cut < 0 else (only_cut & -CUTS_AT_ONCE, only_cut + 1)
    node_weight = f64x4((total & weight_mask) + 2 * penalty)
    node_sum = f64x4(total >> weight_bits)
    min_weight = f64x4(min_leaf_weight + penalty)
    best = f64x4(-1.0)
    for missing_go_right in range(2 if missing else 1):
        moved = missing if missing_go_right else 0
        moved_weight = f64x4((moved & weight_mask) - penalty)
        moved_sum = f64x4(moved >> weight_bits)
        for start in range(first, stop, CUTS_AT_ONCE):
            # These loads unpack the weights and the residual sums of four packed sums, as floats.
            left_weight = load_masked(ptr_add(cumulative, start), weight_mask) - moved_weight
            left_sum = load_shifted(ptr_add(cumulative, start), weight_bits) - moved_sum
            difference = left_sum * node_weight - node_sum * left_weight  # s W - S w
            if direction:
                difference = lanewise_min(difference * f64x4(direction), f64x4(0.0))
            gains = allowed_gains(difference * difference, node_weight, left_weight, min_weight)
            store(ptr_add(scratch, missing_go_right * n_bins + start), gains)
            best = lanewise_max(gains, best)
    if only_cut < 0:
        return max_of_lanes(best)
    return max(scratch[only_cut], scratch[n_bins + only_cut] if missing else -1.0)


@inline_helper
def _random_cut(inputs: BoostingInputs, node_key: int, column: int, cumulative: Pointer, n_bins: int) -> int:
    """Return a cut at a random quantile of the node's values, after Geurts, Ernst and Wehenkel (2006).

    The quantile's distribution is densest at both ends, so that the tails are split too. The random number depends only
    on the `node_key` and the column, so a second scan draws the same cut.
    """
    weight_mask = (1 << inputs.weight_bits) - 1
    total = cumulative[n_bins - 1]
    weight, missing_weight = total & weight_mask, cumulative[0] & weight_mask
    uniform = splitmix64(inputs.seed, node_key - inputs.n_features - column) / _N_RANDOM_VALUES
    target = missing_weight + uniform * uniform * (3 - 2 * uniform) * (weight - missing_weight)
    max_left_weight = weight - inputs.min_leaf_weight
    target = min(max(target, inputs.min_leaf_weight), max_left_weight)
    cut, length = 0, n_bins
    while length > 1:  # This finds the first bin at which the cumulative weight reaches the target.
        half = length >> 1
        cut += half * ((cumulative[cut + half - 1] & weight_mask) < target)
        length -= half
    # If that bin leaves too little on its right, the cut moves to before it, which is after the last bin with rows.
    if (cumulative[cut] & weight_mask) > max_left_weight:
        cut = max(cut - 1, 0)
        while cut > 0 and cumulative[cut - 1] == cumulative[cut]:
            cut -= 1
    return cut


@inline_helper
def penalised_decrease(inputs: BoostingInputs, gain: float, node_total: int) -> float:
    """Turn a gain into the decrease in the penalised sum of squares, by which different nodes can be compared."""
    weight, total = node_total & ((1 << inputs.weight_bits) - 1), float(node_total >> inputs.weight_bits)
    penalty = inputs.split_penalty
    return (gain - total * total * penalty / (weight + penalty)) / (weight + 2 * penalty)


@inline_helper
def _accumulate_by_rank(cumulative: Pointer, n_bins: int, weight_bits: int, scratch: Pointer) -> Pointer:
    """Return a factor's cumulative histogram with the levels in the order of their mean residuals.

    Levels with equal means share a rank, so no cut separates them. The histogram and the ranks stay in `scratch`.
    """
    weight_mask = (1 << weight_bits) - 1
    by_rank = _integer_section(scratch, _CUMULATIVE_BY_RANK, n_bins)
    ranks = _integer_section(scratch, _LEVEL_RANKS, n_bins)
    sums = _integer_section(scratch, _LEVEL_SUMS, n_bins)
    means = ptr_add(scratch, _LEVEL_MEANS * n_bins)
    n_present = 0
    previous = 0
    for index in range(n_bins):
        level_sum = cumulative[index] - previous
        previous = cumulative[index]
        by_rank[index] = 0
        # An empty bin is written too, to avoid a branch, and the next bin overwrites it.
        sums[n_present] = level_sum
        means[n_present] = (level_sum >> weight_bits) / (level_sum & weight_mask)
        n_present += level_sum != 0
    rank_scores(means, n_present, ranks, ptr_add(scratch, _SORTING_SPACE * n_bins))
    for level in range(n_present):
        by_rank[ranks[level]] += sums[level]
    for rank in range(1, n_bins):
        by_rank[rank] += by_rank[rank - 1]
    return by_rank


@inline_helper
def best_cut(
    inputs: BoostingInputs, node_key: int, column: int, cumulative: Pointer, n_bins: int, scratch: Pointer
) -> int:
    """Return the first cut whose gain ties with the largest. The column must have an allowed split."""
    best_gain = scan_column(inputs, node_key, column, cumulative, n_bins, scratch)
    if inputs.has_random_cuts and not inputs.n_levels[column]:
        cut = _random_cut(inputs, node_key, column, cumulative, n_bins)
        return cut if scratch[cut] >= best_gain else n_bins + cut
    return first_best_index(scratch, best_gain)


@inline_helper
def split_numeric(
    cumulative: Pointer,
    n_bins: int,
    bin_values: Pointer,
    is_binned: bool,
    weight_bits: int,
    cut: int,
    goes_right: Pointer,
) -> tuple[int, int, int]:
    """Set `goes_right` for each bin, and return the left side's packed sum, the threshold and the node's flags.

    ``bin_values[b]`` is the one value in bin b or, if the column `is_binned`, the lower edge of a range of values.
    The threshold is returned as a key, which is an unsigned integer in the same order as the floats. A value goes left
    if its key, from `sort_key`, is at most the threshold.
    """
    missing_go_right = cut >= n_bins
    last_left = cut - n_bins if missing_go_right else cut
    left_sum = cumulative[last_left] - cumulative[0] if missing_go_right else cumulative[last_left]

    # The threshold lies midway between the node's nearest values on either side. If only missing values go right,
    # there is no value above it.
    first_right = last_left
    while first_right < n_bins and cumulative[first_right] == cumulative[last_left]:
        first_right += 1
    has_right_values = first_right < n_bins
    threshold = threshold_between(bin_values[last_left], bin_values[first_right] if has_right_values else np.inf)

    # The bins between those two are empty in the histogram, but may hold rows that are outside the subsample. Those
    # must go the way that the threshold will send them in prediction.
    while last_left + 1 < first_right and (
        not has_right_values or np.uint64(sort_key(bin_values[last_left + 1])) <= np.uint64(threshold)
    ):
        last_left += 1
    # For the same reason, a threshold may not fall inside a bin's range. It moves up to just below the next edge.
    if is_binned and last_left > 0 and has_right_values:
        threshold = sort_key(bin_values[last_left + 1]) - 1

    for index in range(n_bins):
        goes_right[index] = index > last_left
    # If the node has no missing values, any that come later follow the heavier side.
    is_right_heavier = _is_right_heavier(left_sum, cumulative[n_bins - 1], weight_bits)
    goes_right[0] = missing_go_right if cumulative[0] else is_right_heavier
    return left_sum, threshold, DEFAULT_RIGHT * goes_right[0]


@inline_helper
def split_factor(
    cumulative: Pointer,
    n_bins: int,
    n_levels: int,
    weight_bits: int,
    cut: int,
    scratch: Pointer,
    goes_right: Pointer,
    level_set: Pointer,
) -> tuple[int, int, int]:
    """Set `goes_right` for each bin, and write the levels of the lighter side to `level_set`.

    The heavier side is the default direction, so every other level goes there, including those that the node has no
    rows of. `scratch` must be as `best_cut` left it. Return the left side's packed sum, the number of 64-bit words
    written, and the node's flags, which also say how the set is stored.
    """
    left_sum = _integer_section(scratch, _CUMULATIVE_BY_RANK, n_bins)[cut]
    ranks = _integer_section(scratch, _LEVEL_RANKS, n_bins)
    members = _integer_section(scratch, _LEVEL_SUMS, n_bins)  # The sums are no longer needed.
    is_right_heavier = _is_right_heavier(left_sum, cumulative[n_bins - 1], weight_bits)
    n_present = 0
    n_members = 0
    previous = 0
    for index in range(n_bins):
        is_present = cumulative[index] != previous
        previous = cumulative[index]
        goes_right[index] = ranks[n_present] > cut if is_present else is_right_heavier
        n_present += is_present
        members[n_members] = index
        n_members += goes_right[index] != is_right_heavier
    set_flag, n_words = write_level_set(level_set, members, n_members, n_levels)
    return left_sum, n_words, set_flag | (DEFAULT_RIGHT * is_right_heavier)


@inline_helper
def _is_right_heavier(left_sum: int, total: int, weight_bits: int) -> bool:
    weight_mask = (1 << weight_bits) - 1
    return 2 * (left_sum & weight_mask) < (total & weight_mask)
