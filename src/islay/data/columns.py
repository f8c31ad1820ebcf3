"""The columns that a model reads, in the two forms that islay computes with: numbers and factors.

Numbers are float64, with NaN for a missing value, and dates are among them as days. A factor is an array of integer
codes with a label for each code. A label keeps its Python type, and a level is a label's text. Levels are what a model
stores, and what the labels of new rows are matched with.
"""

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
"""A float64 NumPy array or SciPy CSR array, with a row for each observation. SciPy has no type hints to name it by."""

LOGICAL_LEVELS = ("FALSE", "TRUE")
_WHOLE_WITH_DECIMALS = re.compile(r"(-?\d+)\.0+")
_MAX_DETAILED_COLUMNS = 3
_MAX_NAMED_COLUMNS = 100
_BLOCK_VALUES = 500_000
_N_CACHED_LOOKUPS = 16  # enough for the folds that run side by side
_N_ROWS_TRIED_FIRST = 1000  # these mostly show every level, which spares looking at the others


def level_text(label: object) -> str:
    """Return a label's level. It has one spelling, so that 1, 1.0 and "1" match whichever library held them."""
    if type(label) is str:
        return label
    if isinstance(label, bool | np.bool_):
        return "TRUE" if label else "FALSE"
    if isinstance(label, float | np.floating) and label.is_integer():
        return str(int(label))
    return str(label)


def level_indices(levels: Sequence[str]) -> dict[str, int]:
    """Map each level to its index, under its given spelling and under its canonical one.

    A factor of FALSE and TRUE also matches 0 and 1, and the other way round.
    """
    indices = {_canonical(level): i for i, level in enumerate(standard_spellings(levels))}
    if indices.keys() == set(LOGICAL_LEVELS):
        indices |= {"0": indices["FALSE"], "1": indices["TRUE"]}
    elif indices.keys() == {"0", "1"}:
        indices |= {"FALSE": indices["0"], "TRUE": indices["1"]}
    return indices | {level: i for i, level in enumerate(levels)}


def _canonical(level: str) -> str:
    """Respell a level: files have TRUE, True or true, and pandas writes 1 as 1.0 in a column that has a blank."""
    if level.upper() in LOGICAL_LEVELS:
        return level.upper()
    return match[1] if level.endswith("0") and (match := _WHOLE_WITH_DECIMALS.fullmatch(level)) else level


@dataclass(frozen=True)
class Factor:
    """A categorical column. Row i has the label `labels[codes[i]]`, and a code of -1 is a missing value."""

    codes: np.ndarray
    labels: np.ndarray
    is_ordered: bool = False  # whether the order of the labels means something, as in R's ordered factors
    declared_levels: tuple[str, ...] = ()  # all of an ordered categorical's levels, with those that no row has
    # Results that depend only on the labels, shared by all subsets of the rows. With thousands of levels, computing
    # them for each block would cost more than the block's rows do.
    _cache: dict[str, Any] = field(default_factory=dict, repr=False, compare=False)

    @classmethod
    def logical(cls, values: np.ndarray) -> "Factor":
        return cls(values.astype(np.intp), np.array([False, True]))

    @property
    def levels(self) -> tuple[str, ...]:
        """The labels as text."""
        if "levels" not in self._cache:
            self._cache["levels"] = tuple(map(level_text, self.labels))
        return self._cache["levels"]

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: np.ndarray | slice) -> "Factor":
        return Factor(self.codes[rows], self.labels, self.is_ordered, self.declared_levels, self._cache)

    def indices_in(self, levels: Sequence[str], lookup: dict[str, int] | None = None) -> np.ndarray:
        """Return each row's index in `levels`, or -1 if it is missing or not among them.

        `lookup` is `level_indices(levels)`. A caller that asks often passes the same dict each time, and the matching
        of the labels is then cached under that dict's identity.
        """
        if self.levels == levels:
            return self.codes
        lookup = lookup or level_indices(levels)
        recent = self._cache.get("lookups", ())
        indices = next((cached for cached_lookup, cached in recent if cached_lookup is lookup), None)
        if indices is None:
            indices = np.array([lookup.get(level, -1) for level in self.levels], np.intp)
            if (indices < 0).any():
                respelled = [lookup.get(_canonical(level), -1) for level in standard_spellings(self.levels)]
                indices = np.where(indices < 0, respelled, indices)
            self._cache["lookups"] = ((lookup, indices), *recent[: _N_CACHED_LOOKUPS - 1])
        return self.recoded(indices)

    def recoded(self, new_codes: np.ndarray) -> np.ndarray:
        """Return the rows' codes after giving each label its entry of `new_codes`. A missing row stays -1."""
        return self.codes if (new_codes == np.arange(len(new_codes))).all() else np.append(new_codes, -1)[self.codes]

    @cached_property
    def is_used(self) -> np.ndarray:
        """Whether each label occurs in some row."""
        used = np.zeros(len(self.labels) + 1, bool)  # the last entry takes the code -1
        used[self.codes[:_N_ROWS_TRIED_FIRST]] = True
        if not used[:-1].all():
            used[self.codes] = True
        return used[:-1]

    def filled_with(self, level: str) -> "Factor":
        """Give that level to the rows that are missing."""
        if self.codes.min(initial=0) >= 0:
            return self
        if level in self.levels:
            return replace(self, codes=np.where(self.codes < 0, self.levels.index(level), self.codes))
        return Factor(np.where(self.codes < 0, len(self.labels), self.codes), np.array([*self.levels, level], object))

    def without_unused(self) -> "Factor":
        used = self.is_used
        if used.all():
            return self
        return Factor(self.recoded(np.cumsum(used) - 1), self.labels[used], self.is_ordered, self.declared_levels)


Values = np.ndarray | Factor


def is_missing(values: Values) -> np.ndarray:
    return values.codes < 0 if isinstance(values, Factor) else np.isnan(values)


def rows_text(positions: np.ndarray) -> str:
    """Return words for a message that say where the first of some rows is."""
    return f"{'the first ' if len(positions) > 1 else ''}in row {positions[0] + 1:,} (counting from 1)"


class PositionalNames(Sequence):
    """The names x0, x1, ... of an array's columns. They are made on demand, since there may be millions."""

    def __init__(self, count: int) -> None:
        self._count = count

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, index: Any) -> str:  # an int, since the names are never sliced
        return f"x{range(self._count)[index]}"

    def __iter__(self) -> Iterator[str]:
        return (f"x{index}" for index in range(self._count))


@dataclass(frozen=True)
class Columns:
    """Some rows of a table's columns. Indexing by a name gives that column's numbers or its factor."""

    numbers: Matrix  # or a ColumnStack; of shape (n_rows, len(number_names))
    number_names: Sequence[str]
    positions: np.ndarray  # of the rows in the table, for messages and for `support_`
    factors: dict[str, Factor] = field(default_factory=dict)
    allows_missing: bool = False  # whether the model can use a missing value
    dates: Mapping[str, DateType] = field(default_factory=dict)  # the numeric columns that hold days

    def __len__(self) -> int:
        return len(self.positions)

    @cached_property
    def number_indices(self) -> dict[str, int]:
        return {name: index for index, name in enumerate(self.number_names)}

    def __getitem__(self, name: str) -> Values:
        if name in self.factors:
            return self.factors[name]
        index = self.number_indices[name]
        return self.matrix[:, [index]].toarray()[:, 0] if sparse.issparse(self.numbers) else self.numbers[:, index]

    @property
    def matrix(self) -> Matrix:
        """The numeric columns as one dense or sparse array."""
        return self.numbers[:] if isinstance(self.numbers, ColumnStack) else self.numbers

    def window(self, rows: slice | np.ndarray, keeps_sparse: bool = False) -> "Columns":
        """Return some rows, with their numbers as one array. That is dense, unless it is sparse and is to stay so."""
        subset = self._rows(rows)
        densifies = sparse.issparse(subset.numbers) and not keeps_sparse
        return replace(subset, numbers=subset.numbers.toarray() if densifies else subset.matrix)

    def _rows(self, rows: slice | np.ndarray) -> "Columns":
        factors = {name: factor[rows] for name, factor in self.factors.items()}
        return Columns(
            self.numbers[rows], self.number_names, self.positions[rows], factors, self.allows_missing, self.dates
        )

    def take(self, keep: np.ndarray) -> "Columns":
        """Return the rows where the mask `keep` is true."""
        return self if keep.all() else self._rows(np.flatnonzero(keep))

    def where_known(self, names: Sequence[str]) -> tuple["Columns", np.ndarray | None]:
        """Return the rows in which none of the named columns is missing, and their mask, or None if that is all rows.

        If any row is left out, the result has only the named columns.
        """
        masks = [mask for name in names if (mask := is_missing(self[name])).any()] if self.allows_missing else []
        if not masks:
            return self, None
        is_known = ~np.any(masks, axis=0)
        factors = {name: self.factors[name][is_known] for name in names if name in self.factors}
        numbers = {name: self[name][is_known] for name in names if name not in factors}
        matrix = np.reshape(list(numbers.values()), (len(numbers), np.count_nonzero(is_known))).T
        return Columns(matrix, list(numbers), self.positions[is_known], factors, False, self.dates), is_known

    def complete_rows(self) -> np.ndarray:
        """Return a mask of the rows that have no missing value."""
        complete = np.ones(len(self), bool)
        for _, rows in self.missing_rows():
            complete[rows] = False
        return complete

    def require_usable(self, remedy: str) -> None:
        """Refuse infinite values, and missing ones unless they are allowed. `remedy` says what to do about those."""
        if not (self._all_finite and (self.allows_missing or self.is_complete)):
            self.invalid_values().refuse(remedy)

    @property
    def is_complete(self) -> bool:
        """Whether every value is known and finite."""
        return self._all_finite and all(factor.codes.min(initial=0) >= 0 for factor in self.factors.values())

    def invalid_values(self) -> "InvalidValues":
        """Find the infinite values, and the missing ones unless they are allowed."""

        def by_subject(found: Iterator[tuple[str, np.ndarray]]) -> dict[str, np.ndarray]:
            return {f"Column {name!r}": self.positions[rows] for name, rows in found}

        return InvalidValues(
            {} if self.allows_missing else by_subject(self.missing_rows()), by_subject(self._numbers_where(np.isinf))
        )

    @cached_property
    def _all_finite(self) -> bool:
        if sparse.issparse(self.numbers):
            return bool(np.isfinite(self.numbers.data).all())
        blocks = slices(len(self), _BLOCK_VALUES // max(self.numbers.shape[1], 1))
        return all(np.isfinite(self.numbers[rows]).all() for rows in blocks)

    def missing_rows(self) -> Iterator[tuple[str, np.ndarray]]:
        """Yield the name of each incomplete column, and the rows in which it is missing."""
        yield from self._numbers_where(np.isnan)
        for name, factor in self.factors.items():
            if len(rows := np.flatnonzero(factor.codes < 0)):
                yield name, rows

    def _numbers_where(self, test: np.ufunc) -> Iterator[tuple[str, np.ndarray]]:
        """Yield the name of each column in which `test`, which is isnan or isinf, holds, and the rows where it does."""
        if self._all_finite:
            return
        if sparse.issparse(self.numbers):
            entries = self.numbers.tocoo()
            rows, columns = (index[test(entries.data)] for index in entries.coords)
        else:
            rows, columns = np.nonzero(test(self.matrix))
        order = np.argsort(columns, kind="stable")
        distinct, starts = np.unique(columns[order], return_index=True)
        for column, rows_of_column in zip(distinct, np.split(rows[order], starts[1:]), strict=False):
            yield self.number_names[column], rows_of_column


@dataclass(frozen=True)
class InvalidValues:
    """The rows of a table's missing and infinite values. The keys are the words that name each column in a message."""

    missing: dict[str, np.ndarray] = field(default_factory=dict)
    infinite: dict[str, np.ndarray] = field(default_factory=dict)

    def __bool__(self) -> bool:
        return bool(self.missing or self.infinite)

    def __or__(self, other: "InvalidValues") -> "InvalidValues":
        return InvalidValues(self.missing | other.missing, self.infinite | other.infinite)

    def sentences(self, remedy: str) -> list[str]:
        """Return the sentences of a message. `remedy` says what to do about missing values."""
        return [
            *_described(self.missing, "missing value", "NaN", remedy),
            *_described(self.infinite, "infinite value", "inf", "Replace infinite values or remove their rows."),
        ]

    def refuse(self, remedy: str) -> None:
        """Raise one error that lists them all, if there are any."""
        if sentences := self.sentences(remedy):
            raise DataError(" ".join(sentences))


def _described(found: dict[str, np.ndarray], noun: str, spelling: str, remedy: str) -> list[str]:
    """Describe one kind of invalid value, in detail for the columns that have the most and briefly for the others."""
    subjects = sorted(found, key=lambda subject: -len(found[subject]))
    sentences = [
        f"{subject} has {counted(len(found[subject]), noun)} ({spelling}), {rows_text(found[subject])}."
        for subject in subjects[:_MAX_DETAILED_COLUMNS]
    ]
    if others := subjects[_MAX_DETAILED_COLUMNS:_MAX_NAMED_COLUMNS]:
        counts = ", ".join(f"{subject.removeprefix('Column ')} ({len(found[subject]):,})" for subject in others)
        if len(subjects) > _MAX_NAMED_COLUMNS:
            counts += f" and {len(subjects) - _MAX_NAMED_COLUMNS:,} more"
        sentences.append(f"There are also {noun}s in {counts}.")
    return [*sentences, remedy] if sentences else []
