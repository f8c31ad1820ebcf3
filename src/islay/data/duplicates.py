"""Finding duplicated rows, which cross-validation must keep in one fold.

A duplicate among the training rows would give a test row's response away.
"""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy import sparse

from islay.data.columns import Columns, Matrix
from islay.runtime.job import slices

_MIN_DUPLICATED_FRACTION = 0.05  # fewer copies lower no model's error by enough to matter
_MIN_DISTINCT_ROWS = 20
_MAX_MEAN_COPIES = 10
_MIN_KAPPA = 0.9
_MIN_EXCESS_OVER_INDEPENDENCE = 10
_MAX_ROWS_OF_A_SMALL_TABLE = 200
_N_FIRST_COLUMNS = 4
_BLOCK_VALUES, _MIN_BLOCK_ROWS = 1 << 15, 256
_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)  # odd, so that multiplying by it loses no bit


def duplicate_groups(columns: Columns, y: np.ndarray) -> np.ndarray | None:
    """Return a group number for each row, shared by equal rows, or None if equal rows are no sign of duplication.

    Rows of a few discrete columns are equal by coincidence, and new rows will be too, so those are left alone. Such a
    table shows in one of three ways: each row is repeated many times, equal predictors have different responses, or
    independent columns would give about as many equal pairs.
    """
    n_rows, n_numbers = columns.numbers.shape
    if not n_numbers + len(columns.factors):
        return None
    if _has_distinct_values(columns):
        return None
    groups = _row_groups(columns)
    n_distinct = groups.max() + 1
    if not max(_MIN_DISTINCT_ROWS, n_rows / _MAX_MEAN_COPIES) <= n_distinct <= (1 - _MIN_DUPLICATED_FRACTION) * n_rows:
        return None
    if not _responses_agree(groups, y):
        return None
    if n_numbers == 1 and not columns.factors:  # a lone column shows no excess, so only fractions tell
        return groups if (np.asarray(columns[columns.number_names[0]]) % 1 > 0).any() else None
    # The probability that two different rows are equal, and what it would be if the columns were independent.
    observed = (_match_probability(groups) * n_rows - 1) / (n_rows - 1)
    expected = 1.0
    for probability in _match_probabilities(columns):
        expected *= probability
        if _MIN_EXCESS_OVER_INDEPENDENCE * expected < observed:
            return groups
    return None


def are_cells(columns: Columns, y: np.ndarray, weights: np.ndarray) -> bool:
    """Return whether the rows cross the predictors with the values of the response, as a contingency table does.

    Most of the weight is then in rows whose predictors occur with another response too. Unlike a survey's respondents,
    no two rows are alike, unless the formula leaves out some of the columns of a small table.
    """
    responses = pd.factorize(y)[0]
    n_responses = responses.max() + 1
    if n_responses > len(y) / 2 or _has_distinct_values(columns):
        return False
    groups = _row_groups(columns)
    combinations = pd.unique(groups * n_responses + responses)
    if len(combinations) < len(y) and len(y) > _MAX_ROWS_OF_A_SMALL_TABLE:
        return False
    has_several_responses = np.bincount(combinations // n_responses) > 1
    return bool(weights @ has_several_responses[groups] > weights.sum() / 2)


def _has_distinct_values(columns: Columns) -> bool:
    """Return whether the first few numbers already tell nearly all rows apart, which spares hashing a wide table."""
    numbers = columns.numbers
    if sparse.issparse(numbers) or numbers.shape[1] <= _N_FIRST_COLUMNS:
        return False
    first = np.column_stack([numbers[:, index] for index in range(_N_FIRST_COLUMNS)])
    return len(pd.unique(_row_hashes(first))) > (1 - _MIN_DUPLICATED_FRACTION) * len(columns)


def _responses_agree(groups: np.ndarray, y: np.ndarray) -> bool:
    """Return whether equal rows have equal responses, by Cohen's kappa between random pairs within the groups."""
    shuffled = np.random.default_rng(0).permutation(len(y))
    order = shuffled[np.argsort(groups[shuffled], kind="stable")]
    is_pair = groups[order[:-1]] == groups[order[1:]]
    disagreement = np.mean(y[order[:-1]][is_pair] != y[order[1:]][is_pair])
    return bool(disagreement <= (1 - _MIN_KAPPA) * (1 - _match_probability(y)))


def _row_groups(columns: Columns) -> np.ndarray:
    """Return a group number for each row, from a 64-bit hash of its values."""
    numbers = columns.numbers
    hashes = np.zeros(len(columns), np.uint64)
    if sparse.issparse(numbers):
        entries = numbers.tocoo()
        np.add.at(
            hashes, entries.row, pd.util.hash_array(pd.util.hash_array(entries.data) + entries.col.astype(np.uint64))
        )
    else:
        hashes = _row_hashes(numbers)
    for factor in columns.factors.values():
        hashes *= _HASH_MULTIPLIER
        hashes += pd.util.hash_array(np.ascontiguousarray(factor.codes))
    return pd.factorize(hashes)[0]


def _row_hashes(numbers: Matrix) -> np.ndarray:
    n_rows, n_numbers = numbers.shape
    multipliers = np.cumprod(np.full(n_numbers, _HASH_MULTIPLIER))
    blocks = (numbers[rows] for rows in slices(n_rows, max(_BLOCK_VALUES // max(n_numbers, 1), _MIN_BLOCK_ROWS)))
    return np.concatenate([pd.util.hash_array(block.ravel()).reshape(block.shape) @ multipliers for block in blocks])


def _match_probabilities(columns: Columns) -> Iterator[float]:
    """Yield each column's `_match_probability`."""
    yield from (_match_probability(factor.codes) for factor in columns.factors.values())
    if not sparse.issparse(columns.numbers):
        yield from (_match_probability(columns.numbers[:, index]) for index in range(len(columns.number_names)))
        return
    entries, n_columns = columns.numbers.tocoo(), len(columns.number_names)
    is_stored = entries.data != 0
    values = pd.factorize(entries.data[is_stored], use_na_sentinel=False)[0]
    keys, counts = np.unique(values * n_columns + entries.col[is_stored], return_counts=True)
    owners, shares = keys % n_columns, counts / len(columns)
    yield from np.bincount(owners, shares**2, n_columns) + (1 - np.bincount(owners, shares, n_columns)) ** 2


def _match_probability(values: np.ndarray) -> float:
    """Return the probability that two rows, drawn with replacement, have the same value."""
    return float(np.square(np.bincount(pd.factorize(values, use_na_sentinel=False)[0]) / len(values)).sum())
