"""The columns that a model reads, in the two forms that islay computes with: numbers and factors."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from islay.data.date_text import standard_spellings
from islay.data.dates import DateType
from islay.data.stack import ColumnStack
from islay.errors import DataError, counted
from islay.runtime.job import slices

Matrix = Any
"""A float64 NumPy array or SciPy CSR array, one row an observation."""

_TRUTH = ("FALSE", "TRUE")
_WHOLE_WITH_DECIMALS = re.compile(r"(-?\d+)\.0+")
_MAX_DETAILED_COLUMNS, _MAX_NAMED_COLUMNS = 3, 100
_N_MEMOISED = 16  # enough for the folds that run side by side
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
    """Map each level to its index, and also the canonical spelling of each level that has another."""
    places = {_canonical(level): i for i, level in enumerate(standard_spellings(levels))}
    if places.keys() == set(_TRUTH):
        places |= {"0": places["FALSE"], "1": places["TRUE"]}
    elif places.keys() == {"0", "1"}:
        places |= {"FALSE": places["0"], "TRUE": places["1"]}
    return places | {level: i for i, level in enumerate(levels)}


def _canonical(level: str) -> str:
    """Files spell truth as TRUE, True or true, and pandas writes 1 as 1.0 in a column that has a blank."""
    if level.upper() in _TRUTH:
        return level.upper()
    return match[1] if level.endswith("0") and (match := _WHOLE_WITH_DECIMALS.fullmatch(level)) else level


@dataclass(frozen=True)
class Factor:
    """Row i has the label `labels[codes[i]]`; a code of -1 is a missing value."""

    codes: np.ndarray
    labels: np.ndarray
    # Work on the labels, which blocks of the rows share. With thousands of levels it would cost more than their rows.
    _memo: dict[Any, Any] = field(default_factory=dict, repr=False, compare=False)

    @classmethod
    def logical(cls, truth: np.ndarray) -> "Factor":
        return cls(truth.astype(np.intp), np.array([False, True]))

    @property
    def levels(self) -> tuple[str, ...]:
        if "levels" not in self._memo:
            self._memo["levels"] = tuple(map(level_text, self.labels))
        return self._memo["levels"]

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: np.ndarray | slice) -> "Factor":
        return Factor(self.codes[rows], self.labels, self._memo)

    def places_in(self, levels: Sequence[str], place: dict[str, int] | None = None) -> np.ndarray:
        """Each row's place in `levels`, or -1. A caller that asks often keeps their `level_places`."""
        if self.levels == levels:
            return self.codes
        place = place or level_places(levels)
        latest = self._memo.get("places", ())
        if (places := next((found for known, found in latest if known is place), None)) is None:
            places = np.array([place.get(level, -1) for level in self.levels], np.intp)
            if (places < 0).any():
                respelled = [place.get(_canonical(level), -1) for level in standard_spellings(self.levels)]
                places = np.where(places < 0, respelled, places)
            self._memo["places"] = ((place, places), *latest[: _N_MEMOISED - 1])
        return self.recoded(places)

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

    def filled_with(self, level: str) -> "Factor":
        """Give that level to the rows that are missing."""
        if self.codes.min(initial=0) >= 0:
            return self
        if level in self.levels:
            return Factor(np.where(self.codes < 0, self.levels.index(level), self.codes), self.labels, self._memo)
        return Factor(np.where(self.codes < 0, len(self.labels), self.codes), np.array([*self.levels, level], object))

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


@dataclass(frozen=True)
class Columns:
    """Some rows of a table. `positions` are their places in it, for messages and for `support_`."""

    numbers: Matrix  # or a ColumnStack
    number_names: Sequence[str]
    positions: np.ndarray
    factors: dict[str, Factor] = field(default_factory=dict)
    may_miss: bool = False  # whether the model can use a missing value
    dates: Mapping[str, DateType] = field(default_factory=dict)  # the numeric columns that hold days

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
        return Columns(self.numbers[rows], self.number_names, self.positions[rows], factors, self.may_miss, self.dates)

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
        return Columns(matrix, list(numbers), self.positions[known], factors, False, self.dates), known

    def complete_rows(self) -> np.ndarray:
        complete = np.ones(len(self), bool)
        for _, rows in self.missing_rows():
            complete[rows] = False
        return complete

    def require_usable(self, remedy: str) -> None:
        """Refuse missing and infinite values; `remedy` says what to do about missing ones."""
        if not (self._all_finite and (self.may_miss or self.is_complete)):
            self.faults().refuse(remedy)

    @property
    def is_complete(self) -> bool:
        """Whether every value is known and finite."""
        return self._all_finite and all(factor.codes.min(initial=0) >= 0 for factor in self.factors.values())

    def faults(self) -> "Faults":
        def by_subject(found: Iterator[tuple[str, np.ndarray]]) -> dict[str, np.ndarray]:
            return {f"Column {name!r}": self.positions[rows] for name, rows in found}

        return Faults(
            {} if self.may_miss else by_subject(self.missing_rows()), by_subject(self._numbers_where(np.isinf))
        )

    @cached_property
    def _all_finite(self) -> bool:
        if sparse.issparse(self.numbers):
            return bool(np.isfinite(self.numbers.data).all())
        blocks = slices(len(self), 500_000 // max(self.numbers.shape[1], 1))
        return all(np.isfinite(self.numbers[rows]).all() for rows in blocks)

    def missing_rows(self) -> Iterator[tuple[str, np.ndarray]]:
        """Yield the name of each incomplete column, and the rows in which it is missing."""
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
        order = np.argsort(places, kind="stable")
        distinct, starts = np.unique(places[order], return_index=True)
        for place, own in zip(distinct, np.split(rows[order], starts[1:]), strict=False):
            yield self.number_names[place], own


@dataclass(frozen=True)
class Faults:
    """The positions of a table's missing and infinite values, by the words that name each column in a message."""

    missing: dict[str, np.ndarray] = field(default_factory=dict)
    infinite: dict[str, np.ndarray] = field(default_factory=dict)

    def __bool__(self) -> bool:
        return bool(self.missing or self.infinite)

    def __or__(self, other: "Faults") -> "Faults":
        return Faults(self.missing | other.missing, self.infinite | other.infinite)

    def sentences(self, remedy: str) -> list[str]:
        """`remedy` says what to do about missing values."""
        return [
            *_described(self.missing, "missing value", "NaN", remedy),
            *_described(self.infinite, "infinite value", "inf", "Replace infinite values or remove their rows."),
        ]

    def refuse(self, remedy: str) -> None:
        """Raise one error that lists them all, if there are any."""
        if sentences := self.sentences(remedy):
            raise DataError(" ".join(sentences))


def _described(found: dict[str, np.ndarray], noun: str, spelling: str, remedy: str) -> list[str]:
    """The columns with the most such values come first."""
    subjects = sorted(found, key=lambda subject: -len(found[subject]))
    sentences = [
        f"{subject} has {counted(len(found[subject]), noun)} ({spelling}), {rows_text(found[subject])}."
        for subject in subjects[:_MAX_DETAILED_COLUMNS]
    ]
    if others := subjects[_MAX_DETAILED_COLUMNS:_MAX_NAMED_COLUMNS]:
        counts = ", ".join(f"{subject.removeprefix('Column ')} ({len(found[subject]):,})" for subject in others)
        rest = f" and {len(subjects) - _MAX_NAMED_COLUMNS:,} more" * (len(subjects) > _MAX_NAMED_COLUMNS)
        sentences.append(f"There are also {noun}s in {counts}{rest}.")
    return [*sentences, remedy] if sentences else []
