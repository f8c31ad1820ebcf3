"""Some rows of a table, for fitting many models to parts of it. Its columns are read and typed only once."""

from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from islay.data.columns import Columns, Matrix, PositionalNames
from islay.data.dates import DateType
from islay.data.table import Table, without
from islay.data.vectors import MIN_TEXT_DATES, Vector

Result = TypeVar("Result")


class Part(Table):
    """All the rows to begin with. Columns that are `hidden` are not there for a formula's dot."""

    def __init__(self, whole: Table, hidden: Collection[str] = ()) -> None:
        self.whole, self._cache = whole, dict[Hashable, Any]()
        self.names = without(whole.names, list(hidden)) if hidden else whole.names
        self.has_names, self.n_rows = whole.has_names, whole.n_rows
        self._rows: np.ndarray | slice = slice(None)

    def of(self, rows: np.ndarray) -> "Part":
        part = Part.__new__(Part)
        vars(part).update(vars(self), _rows=rows, n_rows=len(rows), warns_of_unseen=False)
        return part

    def cached(self, key: Hashable, compute: Callable[[], Result]) -> Result:
        """Compute something about the whole table once, for all of its parts."""
        if key not in self._cache:
            self._cache[key] = compute()
        return self._cache[key]

    def rename(self, names: Sequence[str]) -> None:
        """A model that was fitted to a part already knows its names."""

    def vector(self, name: str) -> Vector:
        whole = self.whole.vector(name)
        return (
            whole if isinstance(self._rows, slice) else Vector(whole.subject, whole.raw[self._rows], whole.categories)
        )

    def _numeric(self, names: Sequence[str]) -> Sequence[str]:
        return self.cached(("numeric", names_key(names)), lambda: self.whole._numeric(names))

    def date_type(self, name: str, min_text_dates: int = MIN_TEXT_DATES) -> DateType | None:
        return self.cached(("dates", name), lambda: self.whole.date_type(name, min_text_dates))

    def _matrix(self, names: Sequence[str], dates: Mapping[str, DateType]) -> Matrix:
        return self.read(names, (), dates).numbers

    def read(self, numbers: Sequence[str], factors: Sequence[str], dates: Mapping[str, DateType]) -> Columns:
        def read_whole() -> Columns:
            whole = self.whole.read(
                self.whole.names if isinstance(numbers, PositionalNames) else numbers, factors, dates
            )
            return replace(whole, numbers=whole.matrix)

        whole = self.cached(("columns", names_key(numbers), tuple(factors)), read_whole)
        own = {name: factor[self._rows] for name, factor in whole.factors.items()}
        return Columns(whole.numbers[self._rows], numbers, np.arange(self.n_rows), own, dates=dates)


def names_key(names: Sequence[str]) -> Hashable:
    """An array's columns may be too many to list."""
    return len(names) if isinstance(names, PositionalNames) else tuple(names)
