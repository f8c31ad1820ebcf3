"""Predicting in blocks of rows that fit the processor's cache."""

from collections.abc import Callable

import numpy as np

from islay.data.columns import Columns, Matrix
from islay.design.design import Design
from islay.errors import DataError
from islay.runtime.job import Job, slices

# A block has so many encoded values, and so many of scratch space.
_BLOCK_VALUES, _BLOCK_SCRATCH_VALUES = 600_000, 100_000
_MIN_SCRATCH_PER_ROW, _MIN_BLOCK_ROWS = 3, 128
_MIN_VALUES_FOR_SPARSE_BLOCKS = 100_000


def map_blocks(
    design: Design, columns: Columns, function: Callable[[Matrix], np.ndarray], job: Job, cost: int, takes_sparse: bool
) -> np.ndarray:
    """Apply a function to blocks of encoded rows, and join the results.

    `cost` is the function's scratch space for a row, in values. With `takes_sparse` it may get sparse blocks. It
    must raise DataError if a missing or infinite value spoils its result, which spares a pass to look for them.
    """
    n_nonzeros = None
    if takes_sparse and len(columns) * design.width > _MIN_VALUES_FOR_SPARSE_BLOCKS:
        n_nonzeros = design.nonzeros_per_row(columns)
    is_sparse = n_nonzeros is not None and not design.has_average_rows(columns)
    values_per_row = n_nonzeros if n_nonzeros and is_sparse else max(design.width, 1)
    block_rows = min(int(_BLOCK_VALUES / values_per_row), _BLOCK_SCRATCH_VALUES // max(cost, _MIN_SCRATCH_PER_ROW))
    blocks = slices(len(columns), max(block_rows, _MIN_BLOCK_ROWS))

    def apply(rows: slice) -> np.ndarray:
        window = columns.window(rows, is_sparse)
        with np.errstate(over="ignore", invalid="ignore"):
            if design.encoding is not None or columns.allows_missing:
                design.require_usable(window)
            return function(design.matrix(window, is_sparse))

    try:
        results = job.map_with_progress(apply, blocks)
    except DataError:
        design.require_usable(columns)  # counts the fault in the whole table, and not in one block
        raise
    return results[0] if len(results) == 1 else np.concatenate(results)
