"""Test whether rows are the sums of the rows next to them, from running sums that are gathered a piece at a time.

Only a few candidate rows are tested. For each, the sums of all the rows above it are kept, so the sum of any block of
rows between two candidates is a difference of running sums. Each running sum has shape (2, n_columns): the columns'
sums, and their counts of non-zero terms. Memory therefore does not grow with the rows that are not candidates.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

MAX_TERM = 1e200  # larger numbers are codes, and their sums would overflow
_MAX_STARTS = 100
_MAX_FAILURES = 200  # after which a label is plainly an ordinary level
_FAILURES_PER_TOTAL = 10  # each total that is found allows so many more
_MAX_DECIMALS = 6
# The most that rounding may part a total from its sum, as a fraction of the total.
_MAX_ROUNDING_IF_LABELLED, _MAX_ROUNDING = 0.01, 0.001
_RELATIVE_TOLERANCE = 1e-9
_CANCELLATION_TOLERANCE = 1e-13  # relative to the whole column, since a block's sum is a difference of running sums
_MAX_WITH_DECIMALS = 1e15
_WHOLE_NUMBER_TOLERANCE = 1e-6


class SumMatch(NamedTuple):
    """How a row compares with the block of adjacent rows that it sums best."""

    n_columns: int = 0  # in which it is the sum, and not zero
    n_terms: int = 0  # the numbers other than zero that those sums add up
    is_complete: bool = False  # it is the sum in every column in which it has a number
    is_majority: bool = False  # or in at least half of them
    is_largest: bool = False  # one of its sums is larger than every number of that column in its block
    is_zero: bool = False  # it sums nothing, but is zero where its block is
    is_of_all_rows: bool = False
    exceeds_all: bool = False  # in most columns, it is larger than every row that is not tested


class TotalCandidates:
    """The rows to test. For each, `before` holds the sums of all rows above it, and their counts of terms."""

    def __init__(self) -> None:
        self.values: list[np.ndarray] = []
        self.before: list[np.ndarray] = []
        self.positions: list[int] = []
        self.n_rows = 0
        self.column_totals = np.zeros((2, 1))
        self.largest = np.zeros(1)  # each column's largest magnitude outside the candidates

    def add(self, numbers: np.ndarray, positions: list[int]) -> None:
        """Take a piece's numbers, with NaN for anything else, and the positions of its rows to test."""
        is_term = (numbers < MAX_TERM) & (numbers > -MAX_TERM)
        terms = np.where(is_term, numbers, 0)
        chosen = terms[positions]
        running = np.stack([_running_sums(terms, positions), _running_sums(terms != 0, positions)], 1)
        self.values.extend(np.where(is_term[positions], chosen, np.nan))
        self.before.extend(running[:-1] + self.column_totals)
        self.positions.extend(self.n_rows + position for position in positions)
        self.n_rows += len(numbers)
        self.column_totals = self.column_totals + running[-1]
        terms[positions] = 0
        self.largest = np.maximum(self.largest, np.maximum(terms.max(0), -terms.min(0)))

    @property
    def has_numbers(self) -> bool:
        return bool(self.column_totals[1].any())

    def n_rows_below(self, index: int) -> int:
        return self.n_rows - 1 - self.positions[index]


def _running_sums(terms: np.ndarray, positions: list[int]) -> np.ndarray:
    """Return the sums of the rows above each of the rising `positions`, and then those of all the rows."""
    blocks = np.add.reduceat(terms, [0, *positions], 0)
    if positions[:1] == [0]:
        blocks[0] = 0  # NumPy gives an empty block the value of the next row
    return np.cumsum(blocks, 0)


def match_sums(
    candidates: TotalCandidates, is_total: Callable[[int, SumMatch], bool], is_labelled: Sequence[bool], reverse: bool
) -> list[SumMatch]:
    """Compare each candidate with the rows above it, or with those below if `reverse`.

    A block starts at the table's edge or next to an earlier total or label. Totals that were found are no part of
    later sums, so a grand total matches across subtotals.
    """
    matches = [SumMatch()] * len(candidates.values)
    order = range(len(matches))[:: -1 if reverse else 1]
    removed = np.zeros_like(candidates.column_totals)  # the running sum of the totals found so far
    starts = [np.zeros_like(removed)]  # the running sums, without those totals, where a block may start
    n_totals = 0
    for n_tested, index in enumerate(order):
        if n_tested - _FAILURES_PER_TOTAL * n_totals > _MAX_FAILURES and index != order[-1]:
            continue
        values = candidates.values[index]
        terms = np.stack([np.nan_to_num(values), np.nan_to_num(values) != 0])
        before = candidates.column_totals - candidates.before[index] - terms if reverse else candidates.before[index]
        start, matches[index] = _best_match(values, before - removed - np.array(starts), candidates, is_labelled[index])
        if is_total(index, matches[index]):
            starts[start + 1 :] = [before - removed]
            removed, n_totals = removed + terms, n_totals + 1
        elif is_labelled[index]:
            starts[1:] = [before - removed + terms]  # each further start would be a chance to match by accident
        del starts[1:-_MAX_STARTS]
    return matches


def _best_match(
    values: np.ndarray, blocks: np.ndarray, candidates: TotalCandidates, is_labelled: bool
) -> tuple[int, SumMatch]:
    """Return the index of the block that a row's `values` sum in the most columns, and how well they match it.

    `blocks` has shape (n_blocks, 2, n_columns), with the longest block first.
    """
    sums, counts = blocks[:, 0], blocks[:, 1]
    size = np.abs(values)
    # Published figures are rounded one by one, so that their sum drifts from the rounded total.
    max_rounding = (_MAX_ROUNDING_IF_LABELLED if is_labelled else _MAX_ROUNDING) * size
    rounding = np.minimum(_last_digit(values) * np.sqrt(counts), max_rounding)
    tolerance = rounding + _RELATIVE_TOLERANCE * size + _CANCELLATION_TOLERANCE * np.abs(candidates.column_totals[0])
    is_close = np.abs(sums - values) <= tolerance
    is_sum = is_close & (size > 0) & (counts > 0)
    # Of equally good blocks, the shortest is taken, which has the latest start.
    start = len(blocks) - 1 - int(np.argmax(is_sum.sum(1)[::-1]))
    is_sum, counts = is_sum[start], counts[start]
    n_columns, n_filled = int(is_sum.sum()), int(np.count_nonzero(size > 0))
    return start, SumMatch(
        n_columns,
        int(counts[is_sum].sum()),
        is_complete=0 < n_columns == n_filled,
        is_majority=2 * n_columns >= n_filled,
        is_largest=bool((size > candidates.largest)[is_sum & (counts > 1)].any()),
        is_zero=not n_columns and bool((is_close[start] & (size == 0)).any()),
        is_of_all_rows=start == 0,
        exceeds_all=2 * int(np.count_nonzero(size > candidates.largest)) > n_filled,
    )


def _last_digit(values: np.ndarray) -> np.ndarray:
    """Return the place value of each number's last digit, such as 0.01 for 3.14."""
    units = 10.0 ** -np.arange(_MAX_DECIMALS + 1)[:, None]
    scaled = np.minimum(np.abs(values), _MAX_WITH_DECIMALS) / units
    return np.where(np.abs(scaled - np.round(scaled)) < _WHOLE_NUMBER_TOLERANCE, units, 0).max(0)
