"""A data frame's numeric columns as a matrix, without copying them."""

from typing import Any

import numpy as np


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
