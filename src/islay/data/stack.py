"""A data frame's numeric columns as a matrix, without copying them."""

from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided


def as_matrix(columns: list[np.ndarray]) -> Any:
    """A view where the columns are evenly spaced in one array, as pandas mostly keeps them; else a stack."""
    first = columns[0]
    is_shared = first.base is not None and all(
        column.base is first.base and column.dtype == float and column.strides == first.strides for column in columns
    )
    steps = np.unique(np.diff([column.ctypes.data for column in columns])) if is_shared else np.empty(0)
    if len(steps) != 1 or steps[0] <= 0:
        return ColumnStack(columns)
    return as_strided(first, (len(first), len(columns)), (first.strides[0], int(steps[0])), writeable=False)


class ColumnStack:
    """Indexed as a 2D array is, by `[:, column]` or by rows. A slice of rows is a real array."""

    def __init__(self, columns: list[np.ndarray]) -> None:
        self._columns = columns
        self.shape = (len(columns[0]), len(columns))

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, tuple):
            return self._columns[key[1]].astype(float, copy=False)
        parts = [column[key] for column in self._columns]
        return np.array(parts, dtype=float).T if isinstance(key, slice) else ColumnStack(parts)
