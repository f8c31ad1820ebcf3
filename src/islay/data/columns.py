"""The columns that a model reads, in the two forms that islay computes with: numbers and factors."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from islay.data.stack import ColumnStack
from islay.errors import DataError, counted
from islay.runtime.job import slices

Matrix = Any
"""A float64 NumPy array or SciPy CSR array, one row an observation."""

_TRUTH = ("FALSE", "TRUE")
_GLANCE = 1000  # rows, which most often show every level


def level_text(label: object) -> str:
    """One spelling for a label, so that 1, 1.0 and "1" are the same level whichever library held them."""
    if type(label) is str:
        return label
    if isinstance(label, bool | np.bool_):
        return "TRUE" if label else "FALSE"
    if isinstance(label, float | np.floating) and label.is_integer():
        return str(int(label))
    return str(label)


def level_places(levels: Sequence[str]) -> dict[str, int]:
    """Files spell truth as TRUE, True or true, so those match."""
    truths = {level.upper(): i for i, level in enumerate(levels) if level.upper() in _TRUTH}
    return truths | {level: i for i, level in enumerate(levels)}


@dataclass(frozen=True)
class Factor:
    """Row i has the label `labels[codes[i]]`; a code of -1 is a missing value."""

    codes: np.ndarray
    labels: np.ndarray

    @classmethod
    def logical(cls, truth: np.ndarray) -> "Factor":
        return cls(truth.astype(np.intp), np.array([False, True]))

    @cached_property
    def levels(self) -> tuple[str, ...]:
        return tuple(map(level_text, self.labels))

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: np.ndarray | slice) -> "Factor":
        return Factor(self.codes[rows], self.labels)

    def places_in(self, levels: Sequence[str], place: dict[str, int] | None = None) -> np.ndarray:
        """Each row's place in `levels`, or -1. A caller that asks often keeps their `level_places`."""
        if self.levels == levels:
            return self.codes
        place = place or level_places(levels)
        own = [place.get(x, place.get(x.upper(), -1) if x.upper() in _TRUTH else -1) for x in self.levels]
        return self.recoded(np.array(own, np.intp))

    def recoded(self, places: np.ndarray) -> np.ndarray:
        """The codes if each label had that place."""
        return self.codes if (places == np.arange(len(places))).all() else np.append(places, -1)[self.codes]

    @cached_property
    def is_used(self) -> np.ndarray:
        """For each label."""
        used = np.zeros(len(self.labels) + 1, bool)
        used[self.codes[:_GLANCE]] = True
        if not used[:-1].all():
            used[self.codes] = True
        return used[:-1]

    def without_unused(self) -> "Factor":
        used = self.is_used
        return self if used.all() else Factor(self.recoded(np.cumsum(used) - 1), self.labels[used])


Values = np.ndarray | Factor


def is_missing(values: Values) -> np.ndarray:
    return values.codes < 0 if isinstance(values, Factor) else np.isnan(values)


def rows_text(positions: np.ndarray) -> str:
    """Where a fault lies, for a message."""
    return f"{'the first ' if len(positions) > 1 else ''}in row {positions[0] + 1:,} (counting from 1)"


class PositionalNames(Sequence):
    """x0, x1, ...: the names of an array's columns, which may be too many to list."""

    def __init__(self, count: int) -> None:
        self._count = count

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, index: Any) -> str:
        return f"x{range(self._count)[index]}"

    def __iter__(self) -> Iterator[str]:
        return (f"x{place}" for place in range(self._count))


@dataclass
class Strangers:
    """Held-out rows with a level that a fold's training rows lack. `usual` has the columns' commonest levels."""

    usual: dict[str, str]
    rows: dict[str, set[int]] = field(default_factory=dict)

    def stand_in(self, label: str, names: Sequence[str], levels: Sequence[str], positions: np.ndarray) -> int:
        """Notes the rows, and gives the place of the commonest level, or else of the first."""
        self.rows.setdefault(label, set()).update(positions.tolist())
        return levels.index(usual) if (usual := self.usual.get(names[0], "")) in levels else 0


@dataclass(frozen=True)
class Columns:
    """Some rows of a table. `positions` are their places in it, for messages and for `support_`."""

    numbers: Matrix  # or a ColumnStack
    number_names: Sequence[str]
    positions: np.ndarray
    factors: dict[str, Factor] = field(default_factory=dict)
    may_miss: bool = False  # whether the model can use a missing value
    strangers: "Strangers | None" = None  # where a level that the model has not seen is no error

    def __len__(self) -> int:
        return len(self.positions)

    @cached_property
    def number_places(self) -> dict[str, int]:
        return {name: place for place, name in enumerate(self.number_names)}

    def __getitem__(self, name: str) -> Values:
        if name in self.factors:
            return self.factors[name]
        place = self.number_places[name]
        return self.matrix[:, [place]].toarray()[:, 0] if sparse.issparse(self.numbers) else self.numbers[:, place]

    @property
    def matrix(self) -> Matrix:
        return self.numbers[:] if isinstance(self.numbers, ColumnStack) else self.numbers

    def window(self, rows: slice | np.ndarray, keeps_sparse: bool = False) -> "Columns":
        """Few enough rows to hold as a dense array."""
        part = self._rows(rows)
        return replace(
            part, numbers=part.numbers.toarray() if sparse.issparse(part.numbers) and not keeps_sparse else part.matrix
        )

    def _rows(self, rows: slice | np.ndarray) -> "Columns":
        factors = {name: factor[rows] for name, factor in self.factors.items()}
        return Columns(
            self.numbers[rows], self.number_names, self.positions[rows], factors, self.may_miss, self.strangers
        )

    def take(self, keep: np.ndarray) -> "Columns":
        """The rows where `keep` is true."""
        return self if keep.all() else self._rows(np.flatnonzero(keep))

    def where_known(self, names: Sequence[str]) -> tuple["Columns", np.ndarray | None]:
        """Those columns on the rows where none of them is missing, and which rows those are unless they are all."""
        gaps = [own for name in names if (own := is_missing(self[name])).any()] if self.may_miss else []
        if not gaps:
            return self, None
        known = ~np.any(gaps, axis=0)
        factors = {name: self.factors[name][known] for name in names if name in self.factors}
        numbers = {name: self[name][known] for name in names if name not in factors}
        matrix = np.reshape(list(numbers.values()), (len(numbers), np.count_nonzero(known))).T
        return Columns(matrix, list(numbers), self.positions[known], factors, False, self.strangers), known

    def complete_rows(self) -> np.ndarray:
        complete = np.ones(len(self), bool)
        for _, rows in self._missing():
            complete[rows] = False
        return complete

    def require_usable(self, remedy: str) -> None:
        """Refuse missing and infinite values; `remedy` says what to do about missing ones."""
        if self._all_finite and all(factor.codes.min(initial=0) >= 0 for factor in self.factors.values()):
            return
        for name, rows in () if self.may_miss else self._missing():
            raise missing_error(f"Column {name!r}", self.positions[rows], remedy)
        for name, rows in self._numbers_where(np.isinf):
            raise infinite_error(f"Column {name!r}", self.positions[rows])

    @cached_property
    def _all_finite(self) -> bool:
        if sparse.issparse(self.numbers):
            return bool(np.isfinite(self.numbers.data).all())
        blocks = slices(len(self), 500_000 // max(self.numbers.shape[1], 1))
        return all(np.isfinite(self.numbers[rows]).all() for rows in blocks)

    def _missing(self) -> Iterator[tuple[str, np.ndarray]]:
        yield from self._numbers_where(np.isnan)
        for name, factor in self.factors.items():
            if len(rows := np.flatnonzero(factor.codes < 0)):
                yield name, rows

    def _numbers_where(self, test: np.ufunc) -> Iterator[tuple[str, np.ndarray]]:
        if self._all_finite:
            return
        if sparse.issparse(self.numbers):
            entries = self.numbers.tocoo()
            rows, places = (index[test(entries.data)] for index in entries.coords)
        else:
            rows, places = np.nonzero(test(self.matrix))
        for place in np.unique(places):
            yield self.number_names[place], rows[places == place]


def missing_error(subject: str, positions: np.ndarray, remedy: str) -> DataError:
    return DataError(
        f"{subject} has {counted(len(positions), 'missing value')} (NaN), {rows_text(positions)}. {remedy}"
    )


def infinite_error(subject: str, positions: np.ndarray) -> DataError:
    return DataError(
        f"{subject} has {counted(len(positions), 'infinite value')} (inf), {rows_text(positions)}. "
        "Replace infinite values or remove their rows."
    )
