"""The columns of a GAM's design that belong to dense smooths. They are built for a chunk of rows at a time."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from islay.gam.smooths.dense import DenseSmooth

_MAX_CHUNK_VALUES = 1 << 18  # 2 MB
_MAX_KEPT_VALUES = 1 << 25  # 270 MB


class DenseColumns:
    """Takes each dense smooth with its first column in the design. Rows are encoded ones, from `first_column` on.

    `columns` are the indices in the design of all their columns, and `chunk_size` is how many rows to build at once.
    With `keeps_chunks`, the columns are kept for the next pass over the same rows, up to a limit of memory.
    """

    def __init__(self, smooths: Sequence[tuple[DenseSmooth, int]], first_column: int) -> None:
        self._smooths = [smooth for smooth, _ in smooths]
        self._first_column = first_column
        self.columns = np.concatenate(
            [np.arange(start, start + smooth.n_levels * smooth.n_columns) for smooth, start in smooths]
        )
        self.chunk_size = max(_MAX_CHUNK_VALUES // len(self.columns), 1)
        self.keeps_chunks = False
        self._kept: dict[bytes, np.ndarray] = {}  # by the values that they were built from
        self._n_kept_values = 0
        read = {at for smooth in self._smooths for at in (*smooth.covariates, smooth.by, smooth.multiplier)}
        self._read = [at - first_column for at in read if at is not None]

    def __getstate__(self) -> dict[str, Any]:
        """A copy that goes to a Dask worker serves for one pass, so it keeps nothing."""
        return vars(self) | {"keeps_chunks": False, "_kept": {}}

    def transposed(self, X: np.ndarray) -> np.ndarray:
        """Return the columns' values in these rows, as an array of shape (n_columns, n_samples)."""
        if not self.keeps_chunks:
            return self._built(X)
        key = X[:, self._read].tobytes()
        if (columns := self._kept.get(key)) is None:
            columns = self._built(X)
            if self._n_kept_values < _MAX_KEPT_VALUES:
                self._kept[key] = columns
                self._n_kept_values += columns.size
        return columns

    def _built(self, X: np.ndarray) -> np.ndarray:
        parts = []
        for smooth in self._smooths:
            basis = smooth.basis(X[:, [column - self._first_column for column in smooth.covariates]]).T
            if smooth.multiplier is not None:
                basis = basis * X[:, smooth.multiplier - self._first_column]
            if smooth.by is None:
                parts.append(basis)
            else:
                parts += [basis * weights for weights in smooth.level_weights(X, self._first_column)]
        return np.concatenate(parts)
