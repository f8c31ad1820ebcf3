"""Some rows of a table, for fitting many models to parts of it. Its columns are read and typed only once."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from islay.data.columns import Columns, Matrix, PositionalNames, Strangers
from islay.data.table import Table, without
from islay.data.vectors import Vector


class Part(Table):
    """All the rows to begin with. Columns that are `hidden` are not there for a formula's dot."""

    def __init__(self, whole: Table, hidden: Collection[str] = ()) -> None:
        self._whole, self._read = whole, dict[Any, Any]()
        self.names = without(whole.names, list(hidden)) if hidden else whole.names
        self.has_names, self.n_rows = whole.has_names, whole.n_rows
        self._rows: np.ndarray | slice = slice(None)
        self._strangers: Strangers | None = None

    def of(self, rows: np.ndarray, strangers: Strangers | None = None) -> "Part":
        part = Part.__new__(Part)
        vars(part).update(vars(self), _rows=rows, n_rows=len(rows), _strangers=strangers)
        return part

    def rename(self, names: Sequence[str]) -> None:
        """A model that was fitted to a part already knows its names."""

    def vector(self, name: str) -> Vector:
        whole = self._whole.vector(name)
        return Vector(whole.subject, whole.raw[self._rows], whole.categories)

    def _numeric(self, names: Sequence[str]) -> Sequence[str]:
        if (key := _key(names)) not in self._read:
            self._read[key] = self._whole._numeric(names)
        return self._read[key]

    def _matrix(self, names: Sequence[str]) -> Matrix:
        return self.read(names, ()).numbers

    def read(self, numbers: Sequence[str], factors: Sequence[str]) -> Columns:
        if (key := (_key(numbers), tuple(factors))) not in self._read:
            whole = self._whole.read(self._whole.names if isinstance(numbers, PositionalNames) else numbers, factors)
            self._read[key] = replace(whole, numbers=whole.matrix)
        whole = self._read[key]
        own = {name: factor[self._rows] for name, factor in whole.factors.items()}
        return Columns(whole.numbers[self._rows], numbers, np.arange(self.n_rows), own, False, self._strangers)


def _key(names: Sequence[str]) -> Any:
    return len(names) if isinstance(names, PositionalNames) else tuple(names)
