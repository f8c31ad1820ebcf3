"""The compiled search for the best subset of each size.

The search walks the dropping-columns tree of Gatu and Kontoghiorghes (2006), "Branch-and-bound algorithms for computing
the best-subset regression models". A node is a list of terms, of which the first few are fixed. It holds the R factor
of [free columns, y] after the fixed columns are regressed out, which gives the RSS of every leading part of the list.
Each child drops one free term and fixes those before it. No subset under a node has a lower RSS than the node's whole
list, so a child is skipped unless that RSS beats the best so far at some size that the child can reach.
"""

import numpy as np

from islay.jit.decorators import compiled, helper
from islay.subsets.projection_loops import dot, explained

N_FIXED, N_TERMS, N_COLUMNS, NEXT_DROP = range(4)  # a node's counts; its columns are those of its free terms
N_COUNTS = 4
UNVISITED = -2  # in place of the next position to drop
_MIN_TERMS_TO_SORT = 10
_TIE = 1e-11  # for each step in a term's number, so that of two equal subsets the one with earlier terms wins
_SLACK = 1e-20  # an RSS must fall by more than this, or an exact fit would tie with all that contain it


@helper
def _triangularise(R: np.ndarray, n_rows: int, n_columns: int, band: int) -> None:
    """Make a matrix upper triangular by Givens rotations. Only `band` diagonals below the main one may be non-zero."""
    for column in range(n_columns):
        j = np.uint64(column)
        for row in range(column + 1, min(column + band + 1, n_rows)):
            i = np.uint64(row)
            if R[i, j] != 0:
                scale = 1 / np.sqrt(R[j, j] * R[j, j] + R[i, j] * R[i, j])
                cosine, sine = R[j, j] * scale, R[i, j] * scale
                for k in range(j, np.uint64(n_columns)):
                    R[j, k], R[i, k] = cosine * R[j, k] + sine * R[i, k], cosine * R[i, k] - sine * R[j, k]
                R[i, j] = 0.0


@helper
def _sort_terms(
    R: np.ndarray, order: np.ndarray, node: np.ndarray, widths: np.ndarray, work: np.ndarray, basis: np.ndarray
) -> None:
    """Put first the free terms whose loss would raise the RSS most, so that the largest subtrees have the worst bounds.

    The rise is the square of the projection of R's last column on the term's rows of the inverse of R.
    """
    n_fixed, size = node[N_FIXED], node[N_COLUMNS]
    for i in range(size - 1, -1, -1):
        for k in range(np.uint64(size)):
            work[i, k] = 0.0
        work[i, i], work[size, i] = 1.0, R[i, size]
        for j in range(i + 1, size):
            factor = R[i, j]
            for k in range(np.uint64(j), np.uint64(size)):
                work[np.uint64(i), k] -= factor * work[np.uint64(j), k]
        for k in range(np.uint64(i), np.uint64(size)):
            work[np.uint64(i), k] /= R[i, i]
    rises, firsts, start = np.empty(node[N_TERMS]), np.empty(node[N_TERMS], np.int64), 0
    for position in range(n_fixed, node[N_TERMS]):  # an insertion sort, since the parent's order is nearly right
        term, place = order[position], position
        rise = explained(work, start, start + widths[term], size, size, 0.0, basis)
        while place > n_fixed and rises[place - 1] < rise:
            order[place], rises[place], firsts[place] = order[place - 1], rises[place - 1], firsts[place - 1]
            place -= 1
        order[place], rises[place], firsts[place] = term, rise, start
        start += widths[term]
    for i in range(size):
        column = 0
        for position in range(n_fixed, node[N_TERMS]):
            for source in range(firsts[position], firsts[position] + widths[order[position]]):
                work[0, column] = R[i, source] if source >= i else 0.0
                column += 1
        for k in range(np.uint64(size)):
            R[i, k] = work[0, k]
    _triangularise(R, size, size + 1, size)


@helper
def _keep_if_best(
    rss: float,
    order: np.ndarray,
    size: int,
    contains: np.ndarray,
    n_margins: np.ndarray,
    best_rss: np.ndarray,
    best_terms: np.ndarray,
) -> None:
    """Record the first `size` terms, if they beat the best so far and include every term that one of them contains."""
    later = 0
    for position in range(size):
        later += order[position] - best_terms[size, position]
    if rss * (1 + _TIE * later) >= best_rss[size] - _SLACK:
        return
    for position in range(size):
        n_absent = n_margins[order[position]]
        for other in range(size if n_absent else 0):
            n_absent -= contains[order[position], order[other]]
        if n_absent:
            return
    best_rss[size] = rss
    for position in range(size):
        best_terms[size, position] = order[position]


@helper
def _is_needed(order: np.ndarray, position: int, contains: np.ndarray) -> bool:
    """Return whether an earlier term contains the one at a position."""
    is_needed = False
    for earlier in range(position):
        is_needed |= contains[order[earlier], order[position]]
    return is_needed


@helper
def _drop_term(
    factors: np.ndarray,
    orders: np.ndarray,
    nodes: np.ndarray,
    depth: int,
    position: int,
    widths: np.ndarray,
    contains: np.ndarray,
) -> None:
    """Make the child that lacks the term at a position and the later ones that contain it, one level down."""
    child, dropped, first = depth + 1, orders[depth, position], 0
    for k in range(np.uint64(position)):
        orders[np.uint64(child), k] = orders[np.uint64(depth), k]
    for earlier in range(nodes[depth, N_FIXED], position):
        first += widths[orders[depth, earlier]]
    n_terms, last = position, nodes[depth, N_COLUMNS]
    n_rows, source, n_columns = last + 1 - first, first + widths[dropped], 0
    run = source  # the first of the neighbouring columns that are yet to be copied
    for later in range(position + 1, nodes[depth, N_TERMS] + 1):
        is_response = later == nodes[depth, N_TERMS]
        term = dropped if is_response else orders[depth, later]
        if is_response or contains[term, dropped]:
            length = source + is_response - run
            for i in range(np.uint64(n_rows)):
                for k in range(np.uint64(length)):
                    value = factors[np.uint64(depth), np.uint64(first) + i, np.uint64(run) + k]
                    factors[np.uint64(child), i, np.uint64(n_columns) + k] = value
            n_columns += length
            run = source + widths[term]
        else:
            orders[child, n_terms] = term
            n_terms += 1
        source += widths[term]
    _triangularise(factors[child], n_rows, n_columns, n_rows - n_columns)
    nodes[child, N_FIXED], nodes[child, N_TERMS] = position, n_terms
    nodes[child, N_COLUMNS], nodes[child, NEXT_DROP] = n_columns - 1, UNVISITED


@compiled
def search_subsets(
    factors: np.ndarray,
    orders: np.ndarray,
    nodes: np.ndarray,
    depth: int,
    widths: np.ndarray,
    contains: np.ndarray,
    n_margins: np.ndarray,
    best_rss: np.ndarray,
    best_terms: np.ndarray,
    budget: int,
) -> int:
    """Go on with a depth-first search for about `budget` operations. Return the new depth, which is -1 at the end.

    The first three arrays are the stack of nodes. The last two hold the best subset so far of each size.
    """
    max_size, size = len(best_rss) - 1, factors.shape[1]
    has_margins = n_margins.sum() > 0
    near = 1 + _TIE * size * size  # an RSS above the best by this factor cannot win a tie
    work, basis = np.empty((size, size)), np.empty((size, size))
    while depth >= 0 and budget > 0:
        n_fixed, n_terms, last = nodes[depth, N_FIXED], nodes[depth, N_TERMS], nodes[depth, N_COLUMNS]
        if n_fixed == max_size - 1:  # there is room for one more term, so each is tried without making a child
            order, start = orders[depth], 0
            for i in range(last + 1):
                for j in range(last + 1):
                    work[i, j] = factors[depth, j, i]
            total = dot(work, last, work, last, last + 1)
            for position in range(n_fixed, n_terms):
                order[n_fixed] = order[position]
                stop = start + widths[order[n_fixed]]
                rss, start = total - explained(work, start, stop, last, stop, 0.0, basis), stop
                if rss < best_rss[max_size] * near:
                    _keep_if_best(rss, order, max_size, contains, n_margins, best_rss, best_terms)
            depth -= 1
            continue
        if nodes[depth, NEXT_DROP] == UNVISITED:
            rss, row = factors[depth, last, last] ** 2, last
            reach = n_fixed + _MIN_TERMS_TO_SORT // 2
            if n_terms - n_fixed >= _MIN_TERMS_TO_SORT and reach <= max_size and rss < best_rss[reach]:
                _sort_terms(factors[depth], orders[depth], nodes[depth], widths, work, basis)
                budget -= last * last * last // 4
            for count in range(n_terms, n_fixed, -1):
                if count <= max_size and rss < best_rss[count] * near:
                    _keep_if_best(rss, orders[depth], count, contains, n_margins, best_rss, best_terms)
                for _ in range(widths[orders[depth, count - 1]]):
                    row -= 1
                    rss += factors[depth, row, last] ** 2
            nodes[depth, NEXT_DROP] = min(n_terms - 2, max_size - 1)
        position = nodes[depth, NEXT_DROP]
        if position < n_fixed:
            depth -= 1
            continue
        nodes[depth, NEXT_DROP] -= 1
        # The best RSS of a size is never above that of a smaller one, so the child's smallest size is the test.
        bound = best_rss[position + 1] * (1 - _TIE) - _SLACK
        if factors[depth, last, last] ** 2 >= bound:
            continue
        if has_margins and _is_needed(orders[depth], position, contains):
            continue
        budget -= last * last + 100
        _drop_term(factors, orders, nodes, depth, position, widths, contains)
        last = nodes[depth + 1, N_COLUMNS]
        if factors[depth + 1, last, last] ** 2 >= bound:
            continue
        if position > n_fixed:
            depth += 1
            continue
        # The last child takes its parent's place, so the stack is no deeper than the largest subset.
        for i in range(np.uint64(last + 1)):
            for k in range(np.uint64(last + 1)):
                factors[np.uint64(depth), i, k] = factors[np.uint64(depth + 1), i, k]
        for k in range(n_terms):
            orders[depth, k] = orders[depth + 1, k]
        for k in range(N_COUNTS):
            nodes[depth, k] = nodes[depth + 1, k]
    return depth
