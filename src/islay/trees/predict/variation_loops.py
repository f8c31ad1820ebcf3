"""The sums of the leaves that rows reach once some of their columns have other values.

A row's leaf can change only below a node that tests a changed column, so the paths of all a row's variations are
followed together until they part. The rows are keys and the nodes are pairs of int64, as in `row_wise_loops`. Tree t
adds to total ``t % n_totals``, unless `has_classes` says that each leaf adds its classes' proportions.
"""

import numpy as np

from islay.jit.bits import lowest_bit, select
from islay.jit.decorators import ReadOnly, compiled
from islay.jit.linking import inline_helper
from islay.jit.pointers import Pointer, as_pointers, ptr_add, ptr_cast
from islay.trees.core.node_loops import ANY_SET, side_of_set, side_of_threshold
from islay.trees.predict.row_wise_loops import COLUMN_SHIFT

MAX_POINTS = 64
"""The points of a grid that are handled at once, each as a bit of one word."""
MAX_REPEATS = 8
"""The shuffles that are handled at once."""
N_PATHS = 256
"""The number of unfinished paths at which they all take their steps together."""
PATH_FIELDS = 5
_OFFSET = 0xFFFFFFFF


@compiled
def add_grid_steps(
    keys: np.ndarray,
    point_keys: np.ndarray,
    is_varied: np.ndarray,
    nodes: ReadOnly,
    level_sets: ReadOnly,
    proportions: ReadOnly,
    bounds: np.ndarray,
    first_tree: int,
    has_classes: bool,
    steps: np.ndarray,
    scratch: np.ndarray,
) -> None:
    """Add to `steps`, of shape (n_rows, n_points + 1, n_totals), how each row's totals change from point to point.

    Their cumulative sums are the totals. `is_varied` marks the columns of the keys that come from `point_keys`, and
    `bounds` are the trees' roots followed by the end of the last. `scratch` has six rows, each longer than the
    largest tree, the rows and the points.

    Each tree takes all the rows at once. They are partitioned at a node that tests their own columns, and the points,
    which are the bits of a mask, at a node that tests a varied one.
    """
    flat_nodes, sets, flat_keys = as_pointers(nodes), as_pointers(level_sets), as_pointers(keys)
    n_rows, n_keys = keys.shape
    n_points, n_totals = len(point_keys), steps.shape[2]
    stack_nodes, stack_masks = as_pointers(scratch[0]), as_pointers(scratch[1])
    stack_starts, stack_stops = as_pointers(scratch[2]), as_pointers(scratch[3])
    rows, edges = as_pointers(scratch[4]), as_pointers(scratch[5])
    for i in range(n_rows):
        rows[i] = i
    for tree in range(len(bounds) - 1):
        total = (first_tree + tree) % n_totals
        stack_nodes[0], stack_starts[0], stack_stops[0] = bounds[tree], 0, n_rows
        stack_masks[0] = -1 if n_points == MAX_POINTS else (1 << n_points) - 1
        height = 1
        while height:
            height -= 1
            node, mask, start, stop = (
                stack_nodes[height],
                stack_masks[height],
                stack_starts[height],
                stack_stops[height],
            )
            rule, link = flat_nodes[2 * node], flat_nodes[2 * node + 1]
            if not link:
                # The edges are the points at which a run of the mask's bits starts or has ended, in turn.
                n_edges, remaining = 0, mask ^ (mask << 1)
                while remaining:
                    edges[n_edges] = lowest_bit(remaining)
                    n_edges += 1
                    remaining &= remaining - 1
                value = ptr_cast(flat_nodes, np.float64)[2 * node]
                for edge in range(n_edges):
                    at_edge, sign = ptr_add(as_pointers(steps), edges[edge] * n_totals), 1.0 - 2 * (edge & 1)
                    for i in range(start, stop):
                        target = ptr_add(at_edge, rows[i] * (n_points + 1) * n_totals)
                        _add_leaf(target, total, value, sign, has_classes, as_pointers(proportions))
                continue
            column, right_mask, left_mask, left_stop, right_start = link >> COLUMN_SHIFT, mask, mask, stop, start
            if is_varied[column]:
                right_mask, remaining = 0, mask
                while remaining:
                    point = lowest_bit(remaining)
                    right_mask |= _side(rule, link, point_keys[point, column], sets) << point
                    remaining &= remaining - 1
                left_mask = mask & ~right_mask
            else:
                left_stop = start
                for i in range(start, stop):
                    row = rows[i]
                    rows[i] = rows[left_stop]
                    rows[left_stop] = row
                    left_stop += 1 - _side(rule, link, flat_keys[row * n_keys + column], sets)
                right_start = left_stop
            left = node + (link & _OFFSET)
            stack_nodes[height], stack_masks[height] = left + 1, right_mask
            stack_starts[height], stack_stops[height] = right_start, stop
            height += (right_mask != 0) & (right_start < stop)
            stack_nodes[height], stack_masks[height] = left, left_mask
            stack_starts[height], stack_stops[height] = start, left_stop
            height += (left_mask != 0) & (start < left_stop)


@compiled
def add_shuffled_changes(
    keys: np.ndarray,
    donor_keys: np.ndarray,
    predictors: np.ndarray,
    nodes: ReadOnly,
    level_sets: ReadOnly,
    proportions: ReadOnly,
    roots: ReadOnly,
    first_tree: int,
    has_classes: bool,
    changes: np.ndarray,
    on_path_array: np.ndarray,
    paths_array: np.ndarray,
) -> None:
    """Add to `changes`, of shape (n_rows, n_predictors + 1, MAX_REPEATS, n_totals), what each shuffle does to totals.

    `donor_keys` has the shape (n_rows, n_keys, MAX_REPEATS). `predictors` has, for each column of the keys, the index
    of the predictor that it is shuffled with, or n_predictors if it is not. A shuffled row leaves the row's own path at
    the first node that sends it the other way. From there it is one of the `paths`, which step together so that their
    loads overlap. A path is its node, the starts of its keys and of its donor's, its predictor and its place in
    `changes`. `on_path_array` has an entry for each predictor, and `paths_array` room for a row's paths and `N_PATHS`.
    """
    flat_nodes, sets, flat_keys = as_pointers(nodes), as_pointers(level_sets), as_pointers(keys)
    values, donors, flat_changes = ptr_cast(flat_nodes, np.float64), as_pointers(donor_keys), as_pointers(changes)
    on_path, paths, predictor_of = as_pointers(on_path_array), as_pointers(paths_array), as_pointers(predictors)
    shares = as_pointers(proportions)
    n_rows, n_keys = keys.shape
    n_slots, n_totals = changes.shape[1], changes.shape[3]
    for tree in range(len(roots)):
        total, n_paths = (first_tree + tree) % n_totals, 0
        for row in range(n_rows):
            stamp = (tree * n_rows + row + 1) << MAX_REPEATS  # an entry of `on_path` with another stamp is stale
            node, first_path = roots[tree], n_paths
            while flat_nodes[2 * node + 1]:
                rule, link = flat_nodes[2 * node], flat_nodes[2 * node + 1]
                column = link >> COLUMN_SHIFT
                key_at, predictor = row * n_keys + column, predictor_of[column]
                side, left = _side(rule, link, flat_keys[key_at], sets), node + (link & _OFFSET)
                parting = _sides(rule, link, ptr_add(donors, key_at * MAX_REPEATS), sets) ^ -side
                following = select(on_path[predictor] >= stamp, on_path[predictor], stamp | ((1 << MAX_REPEATS) - 1))
                parting &= following & ((1 << MAX_REPEATS) - 1)
                on_path[predictor] = following & ~parting
                while parting:
                    repeat = lowest_bit(parting)
                    parting &= parting - 1
                    path = ptr_add(paths, n_paths * PATH_FIELDS)
                    path[0], path[1], path[2], path[3] = left + 1 - side, row * n_keys, repeat, predictor
                    path[4] = ((row * n_slots + predictor) * MAX_REPEATS + repeat) * n_totals
                    n_paths += 1
                node = left + side
            for index in range(first_path, n_paths):
                target = ptr_add(flat_changes, paths[index * PATH_FIELDS + 4])
                _add_leaf(target, total, values[2 * node], -1.0, has_classes, shares)
            if n_paths >= N_PATHS or row == n_rows - 1:
                _descend(flat_nodes, sets, flat_keys, donors, predictor_of, paths, n_paths)
                for index in range(n_paths):
                    leaf, place = paths[index * PATH_FIELDS], paths[index * PATH_FIELDS + 4]
                    _add_leaf(ptr_add(flat_changes, place), total, values[2 * leaf], 1.0, has_classes, shares)
                n_paths = 0


@inline_helper
def _descend(
    nodes: Pointer, sets: Pointer, keys: Pointer, donors: Pointer, predictor_of: Pointer, paths: Pointer, n_paths: int
) -> None:
    """Take every path to its leaf. The list of the unfinished ones lies after the paths."""
    unfinished = ptr_add(paths, n_paths * PATH_FIELDS)
    for index in range(n_paths):
        unfinished[index] = index * PATH_FIELDS
    while n_paths:
        n_kept = 0
        for index in range(n_paths):
            start = unfinished[index]
            path = ptr_add(paths, start)
            rule, link = nodes[2 * path[0]], nodes[2 * path[0] + 1]
            column = link >> COLUMN_SHIFT
            key_at = path[1] + column
            key = select(predictor_of[column] == path[3], donors[key_at * MAX_REPEATS + path[2]], keys[key_at])
            path[0] += (link & _OFFSET) + _side(rule, link, key, sets)  # a leaf leads to itself
            unfinished[n_kept] = start
            n_kept += link != 0
        n_paths = n_kept


@inline_helper
def _side(rule: int, link: int, key: int, sets: Pointer) -> int:
    test = link >> 32
    return side_of_set(rule, test, key, sets) if test & ANY_SET else side_of_threshold(rule, test, key)


@inline_helper
def _sides(rule: int, link: int, keys: Pointer, sets: Pointer) -> int:
    """Return a bit for each of `MAX_REPEATS` keys, which is set if it goes right."""
    test, sides = link >> 32, 0
    if test & ANY_SET:
        for repeat in range(MAX_REPEATS):
            sides |= side_of_set(rule, test, keys[repeat], sets) << repeat
    else:
        for repeat in range(MAX_REPEATS):
            sides |= side_of_threshold(rule, test, keys[repeat]) << repeat
    return sides


@inline_helper
def _add_leaf(totals: Pointer, total: int, value: float, sign: float, has_classes: bool, proportions: Pointer) -> None:
    """Add a leaf to a row's totals, or with a `sign` of -1 take it away. `Trees` says how a leaf holds its classes."""
    if not has_classes:
        totals[total] += sign * value
    elif value >= 0:
        totals[np.int64(value)] += sign
    else:
        pair = ptr_add(proportions, -2 * np.int64(value + 1))
        while pair[0] >= 0:
            totals[np.int64(pair[0])] += sign * pair[1]
            pair = ptr_add(pair, 2)
        totals[-1 - np.int64(pair[0])] += sign * pair[1]
