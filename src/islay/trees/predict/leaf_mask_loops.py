"""What shuffling each predictor does to the sum of some small trees, without following any path.

A tree's leaves are the bits of one word. Each split rules out, for a row, the leaves on the side that the row does not
take, and one leaf is left in the end. The splits are grouped by predictor, so the leaf of a shuffled row is the one
that neither its donor's value of that predictor nor its own values of the others rule out.

The masks are those of Lucchese and others (2015), QuickScorer: a fast algorithm to rank documents with additive
ensembles of regression trees. The keys and the nodes are as in `row_wise_loops`.
"""

import numpy as np

from islay.jit.bits import lowest_bit, select, single_bit
from islay.jit.decorators import ReadOnly, compiled
from islay.jit.linking import inline_helper
from islay.jit.pointers import Pointer, as_pointers, ptr_add, ptr_cast
from islay.trees.core.node_loops import ANY_SET, side_of_set, side_of_threshold
from islay.trees.predict.row_wise_loops import COLUMN_SHIFT

MAX_LEAVES = 64
N_WORK_ROWS = 4
"""The rows of the scratch space, beyond one for each predictor that a tree tests."""


@compiled
def add_changes_by_masks(
    key_columns: np.ndarray,
    donors: np.ndarray,
    predictors: np.ndarray,
    nodes: ReadOnly,
    level_sets: ReadOnly,
    bounds: np.ndarray,
    first_tree: int,
    changes: np.ndarray,
    row_scratch: np.ndarray,
    tree_scratch: np.ndarray,
) -> None:
    """Add to `changes`, of shape (n_predictors, n_totals, n_repeats, n_rows), what each shuffle does to the totals.

    `key_columns` has the shape (n_keys, n_rows), and `donors` (n_repeats, n_rows). `predictors` has, for each column
    of the keys, the index of the predictor that it is shuffled with, or n_predictors if it is not. `bounds` are the
    trees' roots followed by the end of the last. `tree_scratch` has the shape (3, 2 * MAX_LEAVES).
    """
    n_predictors, n_totals, n_repeats, n_rows = changes.shape
    sets, scratch = as_pointers(level_sets), as_pointers(row_scratch)
    once, twice, by_others = scratch, ptr_add(scratch, n_rows), ptr_add(scratch, 2 * n_rows)
    own_values = ptr_cast(ptr_add(scratch, 3 * n_rows), np.float64)
    masks = ptr_add(scratch, N_WORK_ROWS * n_rows)
    leaves_under, tested = as_pointers(tree_scratch[0]), as_pointers(tree_scratch[1])
    leaf_values = ptr_cast(as_pointers(tree_scratch[2]), np.float64)
    for tree in range(len(bounds) - 1):
        tree_nodes = ptr_add(as_pointers(nodes), 2 * bounds[tree])
        n_leaves, n_tested = 0, 0
        for node in range(bounds[tree + 1] - bounds[tree] - 1, -1, -1):  # children come after their parent
            rule, link = tree_nodes[2 * node], tree_nodes[2 * node + 1]
            if not link:
                leaves_under[node] = single_bit(n_leaves)
                leaf_values[n_leaves] = ptr_cast(tree_nodes, np.float64)[2 * node]
                n_leaves += 1
                continue
            left, column = node + (link & 0xFFFFFFFF), link >> COLUMN_SHIFT
            leaves_under[node] = leaves_under[left] | leaves_under[left + 1]
            slot = 0
            while slot < n_tested and tested[slot] != predictors[column]:
                slot += 1
            mask = ptr_add(masks, slot * n_rows)
            if slot == n_tested:
                tested[slot] = predictors[column]
                n_tested += 1
                for row in range(n_rows):
                    mask[row] = 0
            keys = ptr_add(as_pointers(key_columns), column * n_rows)
            _rule_out(mask, keys, n_rows, rule, link >> 32, sets, leaves_under[left], leaves_under[left + 1])

        # These are the leaves that at least one predictor rules out, and those that at least two do.
        for row in range(n_rows):
            once[row] = twice[row] = 0
        for slot in range(n_tested):
            mask = ptr_add(masks, slot * n_rows)
            for row in range(n_rows):
                twice[row] |= once[row] & mask[row]
                once[row] |= mask[row]
        for row in range(n_rows):
            own_values[row] = leaf_values[lowest_bit(~once[row])]

        for slot in range(n_tested):
            if tested[slot] == n_predictors:
                continue
            mask = ptr_add(masks, slot * n_rows)
            for row in range(n_rows):
                by_others[row] = twice[row] | (once[row] & ~mask[row])
            first = (tested[slot] * n_totals + (first_tree + tree) % n_totals) * n_repeats
            for repeat in range(n_repeats):
                target = ptr_add(as_pointers(changes), (first + repeat) * n_rows)
                donor_of = ptr_add(as_pointers(donors), repeat * n_rows)
                for row in range(n_rows):
                    target[row] += leaf_values[lowest_bit(~(by_others[row] | mask[donor_of[row]]))] - own_values[row]


@inline_helper
def _rule_out(
    mask: Pointer, keys: Pointer, n_rows: int, rule: int, test: int, sets: Pointer, left: int, right: int
) -> None:
    """Add to each row's mask the leaves, `left` or `right`, on the side of a split that the row does not take."""
    if test & ANY_SET:
        for row in range(n_rows):
            mask[row] |= select(side_of_set(rule, test, keys[row], sets) != 0, left, right)
    else:
        for row in range(n_rows):
            mask[row] |= select(side_of_threshold(rule, test, keys[row]) != 0, left, right)
