"""Subsets of a table's rows, such as the folds of a cross-validation.

The whole table's columns are typed and read only once. Every subset therefore agrees on their types and labels, and
costs no more than taking its rows.
"""

from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from islay.data.columns import Columns, Matrix, PositionalNames
from islay.data.dates import DateType
from islay.data.table import InputTable, without
from islay.data.vectors import MIN_TEXT_DATES, Vector

Result = TypeVar("Result")


class TableSubset(InputTable):
    """Some rows of a `whole` table: all of them at first, and fewer after `of`.

    Columns that are `hidden` are left out of `names`, so a formula's `.` does not stand for them. With `is_checked`,
    the whole table's faults have been warned about, so a fit to a subset does not warn again.
    """

    def __init__(self, whole: InputTable, hidden: Collection[str] = (), is_checked: bool = True) -> None:
        self.is_checked = is_checked
        self.whole = whole
        self._cache: dict[Hashable, Any] = {}
        self.names = without(whole.names, list(hidden)) if hidden else whole.names
        self.has_names = whole.has_names
        self.n_rows = whole.n_rows
        self._rows: np.ndarray | slice = slice(None)

    def of(self, rows: np.ndarray) -> "TableSubset":
        """Return the subset that has these rows of the whole table. It shares this one's cache."""
        subset = TableSubset.__new__(TableSubset)
        vars(subset).update(vars(self), _rows=rows, n_rows=len(rows), warns_of_unseen=False)
        return subset

    def cached(self, key: Hashable, compute: Callable[[], Result]) -> Result:
        """Compute something about the whole table once, for all of its subsets."""
        if key not in self._cache:
            self._cache[key] = compute()
        return self._cache[key]

    def rename(self, names: Sequence[str]) -> None:
        """Do nothing, since a model that was fitted to another subset already has the same names."""

    def vector(self, name: str) -> Vector:
        whole = self.whole.vector(name)
        if isinstance(self._rows, slice):
            return whole
        return Vector(whole.subject, whole.raw[self._rows], whole.categories, whole.is_ordered)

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
        subset_factors = {name: factor[self._rows] for name, factor in whole.factors.items()}
        return Columns(whole.numbers[self._rows], numbers, np.arange(self.n_rows), subset_factors, dates=dates)


def names_key(names: Sequence[str]) -> Hashable:
    """Return a cache key for some names, without listing those of an array, which may be millions."""
    return len(names) if isinstance(names, PositionalNames) else tuple(names)
