"""The subset of each size with the lowest RSS, by branch and bound, and the limits of that search."""

import math

import numpy as np

from islay.errors import DataError
from islay.linalg import triangular
from islay.runtime.job import Job
from islay.subsets import search_loops
from islay.subsets.stepwise import forward_steps, regular_factor
from islay.subsets.terms import Terms

MAX_TERMS = 50  # unless the subsets are small
MIN_ROWS_PER_COLUMN = 1.5  # with fewer, every large subset fits almost exactly, and the bounds rule out little
_OPERATIONS_PER_CALL = 20_000_000
_OPERATIONS_WITHOUT_BOUNDS, _UNASKED_OPERATIONS_WITHOUT_BOUNDS = 5e9, 5e8  # for a size that was given, and otherwise
_MAX_OPERATIONS = 4e10  # about a minute
_OPERATIONS_BEFORE_FORECAST = 1e9  # most searches end sooner
_SAMPLED_TERMS, _N_SAMPLES, _MIN_HARD_SAMPLES, _CALLS_PER_SAMPLE = 14, 256, 8, 2000
_FORECAST_MARGIN = 1.5  # a forecast is rough, so a search that is near the limit is left to run
_MIN_COSINE_OF_COPIES = 1 - 1e-14
_MAX_STACK_VALUES = 100_000_000


def feasible_size(terms: Terms, n_rows: int, max_size: int, may_be_less: bool) -> int:
    """Return the largest size to search. A search that cannot be expected to end is refused before any pass.

    Where it is only rows that are lacking, large subsets are of no use, and the size is cut if it `may_be_less`.
    """
    n_columns, has_few_terms = int(terms.starts[-1]), len(terms) <= MAX_TERMS
    has_bounds = has_few_terms and n_rows >= MIN_ROWS_PER_COLUMN * n_columns
    may_be_cut = may_be_less and has_few_terms and not has_bounds
    limit = math.inf if has_bounds else _UNASKED_OPERATIONS_WITHOUT_BOUNDS if may_be_cut else _OPERATIONS_WITHOUT_BOUNDS
    largest, n_nodes = 0, 0
    while largest < max_size and _stack_depth(terms, largest + 1) * n_columns**2 <= _MAX_STACK_VALUES:
        n_nodes += math.comb(len(terms), largest)
        if n_nodes * n_columns**2 > limit:
            break
        largest += 1
    if largest == max_size or (may_be_cut and largest):
        return largest
    smaller = f", or search only small subsets with max_size={largest}" if largest else ""
    raise DataError(
        f"There are too many predictors for the exact search: {len(terms):,} terms in {n_columns:,} columns, on "
        f"{n_rows:,} rows. It takes up to {MAX_TERMS} terms, with {MIN_ROWS_PER_COLUMN} rows for each column. "
        f"Use method='forward' (--set method=forward) or the lasso{smaller}."
    )


def _stack_depth(terms: Terms, max_size: int) -> int:
    """Each level fixes one more term and drops one, and one level more holds the child that is being tried."""
    return min(max_size, len(terms) // 2) + 2


def best_subsets(root: np.ndarray, terms: Terms, max_size: int, job: Job) -> np.ndarray:
    """Return whether the best subset of each size from 0 has each term.

    Each copy of a column would double the search, and the indicators of missing values are often copies. They add
    nothing, so they join the subsets only after every other term.
    """
    is_searched = ~_are_copies(root, terms)
    n_searched = int(is_searched.sum())
    size = min(max_size, n_searched)
    has_term = np.zeros((max_size + 1, len(terms)), bool)
    if size:
        searched = root[:, np.append(is_searched[terms.of_column], True)]
        has_term[: size + 1, is_searched] = _search(searched, terms.only(is_searched), size, job)
    has_term[size + 1 :] = is_searched | ((~is_searched).cumsum() <= np.arange(1, max_size - size + 1)[:, None])
    return has_term


def _are_copies(root: np.ndarray, terms: Terms) -> np.ndarray:
    """Return whether each term is one column that is constant or repeats an earlier term, and is in no interaction."""
    is_single, is_copy = terms.widths == 1, np.zeros(len(terms), bool)
    is_single[terms.margins[:, 0]] = False
    columns = root[:, terms.starts[:-1][is_single]]
    products = np.abs(columns.T @ columns)
    is_copy[is_single] = (products.diagonal() == 0) | (np.tril(products, -1) > _MIN_COSINE_OF_COPIES).any(axis=1)
    is_copy[terms.margins[:, 1]] = False
    return is_copy


def _search(root: np.ndarray, terms: Terms, max_size: int, job: Job) -> np.ndarray:
    """Do the branch and bound. Forward selection gives the first bounds."""
    R, n_terms, depth = regular_factor(root), len(terms), 0
    order, best_rss = forward_steps(R, terms, max_size, job.part(0), 0.0)
    best_terms = np.tile(order, (max_size + 1, 1))
    contains = np.zeros((n_terms, n_terms), bool)
    contains[tuple(terms.margins.T)] = True

    stack = _new_stack(R, np.arange(n_terms), 0, terms, max_size)
    problem = terms.widths, contains, contains.sum(axis=1), best_rss, best_terms, _OPERATIONS_PER_CALL
    for call in range(int(_MAX_OPERATIONS / _OPERATIONS_PER_CALL)):
        job.report()
        if (depth := search_loops.search_subsets(*stack, depth, *problem)) < 0:
            break
        if call == _OPERATIONS_BEFORE_FORECAST // _OPERATIONS_PER_CALL and _is_hopeless(
            R, terms, contains, best_rss.copy(), best_terms.copy(), job
        ):
            break
    if depth >= 0:
        raise DataError(
            f"The exact search among {n_terms:,} terms would take too long, since too many subsets fit about equally "
            "well. Use method='forward' (--set method=forward), or give a small max_size."
        )
    has_term = np.zeros((max_size + 1, n_terms), bool)
    for size, chosen in enumerate(best_terms):
        has_term[size, chosen[:size]] = True
    return has_term


def _new_stack(R: np.ndarray, order: np.ndarray, n_fixed: int, terms: Terms, max_size: int) -> tuple[np.ndarray, ...]:
    """Return the factors, orders and counts of a search that starts at one node, whose factor is `R`."""
    n_levels, width = _stack_depth(terms, max_size), terms.starts[-1] + 1
    factors, orders = np.zeros((n_levels, width, width)), np.tile(order, (n_levels, 1))
    nodes = np.zeros((n_levels, search_loops.N_COUNTS), np.int64)
    factors[0, : len(R), : len(R)], nodes[0] = R, (n_fixed, len(order), len(R) - 1, search_loops.UNVISITED)
    return factors, orders, nodes


def _is_hopeless(
    R: np.ndarray, terms: Terms, contains: np.ndarray, best_rss: np.ndarray, best_terms: np.ndarray, job: Job
) -> bool:
    """Forecast whether the search would pass its limit, from a random sample of its branches.

    A branch fixes or drops each of the leading terms. Each one's work is capped, so that a few hard branches, which
    may be the only ones, cannot condemn a search.
    """
    max_size, rng = len(best_rss) - 1, np.random.default_rng(0)
    order = forward_steps(R, terms, len(terms), job.part(0), 0.0)[0]
    allowance = _FORECAST_MARGIN * _MAX_OPERATIONS * _N_SAMPLES / 2**_SAMPLED_TERMS
    budget, n_calls = math.ceil(allowance / _MIN_HARD_SAMPLES / _CALLS_PER_SAMPLE), 0
    problem = terms.widths, contains, contains.sum(axis=1), best_rss, best_terms, budget
    leading, others = order[:_SAMPLED_TERMS], order[_SAMPLED_TERMS:]
    for is_fixed in rng.random((_N_SAMPLES, len(leading))) < 0.5:
        job.report()
        is_barred = contains[:, leading[~is_fixed]].sum(axis=1) > 0
        fixed, free = leading[is_fixed], others[~is_barred[others]]
        if len(fixed) >= max_size or is_barred[fixed].any() or not len(free):
            continue
        kept, first, depth = np.append(fixed, free), terms.widths[fixed].sum(), 0
        columns = np.concatenate([*(np.arange(terms.starts[term], terms.starts[term + 1]) for term in kept), [-1]])
        factor = triangular.qr_factor(R[:, columns])[first:, first:]
        stack = _new_stack(factor, kept, len(fixed), terms, max_size)
        for _ in range(_CALLS_PER_SAMPLE):
            if (depth := search_loops.search_subsets(*stack, depth, *problem)) < 0:
                break
            n_calls += 1
        if n_calls * budget >= allowance:
            return True
    return False
