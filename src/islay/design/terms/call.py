"""The context in which a formula's function runs: its rows, what it has learned, and checks of its arguments."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from islay.data.columns import LOGICAL_LEVELS, Columns, Factor, rows_text
from islay.data.date_text import looks_like_date, parse_dates
from islay.data.dates import DateType, to_days
from islay.errors import DataError, FormulaError, counted, listing
from islay.formula.syntax import Node

Constants = dict[str, tuple[float | str, ...]]
"""What calls such as scale(x) learned from the training rows, by the call's text. R keeps the same in `predvars`.

They are numbers, except that a comparison with an ordered factor keeps that factor's levels.
"""

Operand = Any
"""The value of a part of an expression: an array with a row for each row, a Factor, a number, text, a bool or a list.

A formula may pass any of these anywhere, so a function checks and converts each argument through its `Call`.
"""


@dataclass(frozen=True)
class Scope:
    """The rows to evaluate an expression on. With `weights` they are the training rows, and `constants` is filled."""

    columns: Columns
    constants: Constants
    weights: np.ndarray | None = None

    def take(self, keep: np.ndarray) -> "Scope":
        """Return the rows where the mask `keep` is true."""
        return Scope(self.columns.take(keep), self.constants, None if self.weights is None else self.weights[keep])


@dataclass(frozen=True)
class Call:
    """One node of an expression on some rows. It is the first argument of each function that a formula may call."""

    node: Node
    scope: Scope

    @property
    def date_type(self) -> DateType | None:
        """The type of the call's first argument, if that is a column of dates or durations."""
        first = self.node.operands[0]
        return self.scope.columns.dates.get(first.label) if first.kind == "name" else None

    @property
    def is_of_date(self) -> bool:
        return self.date_type is not None and not self.date_type.is_duration

    def as_days(self, value: Operand) -> Operand:
        """Convert text such as "2024-01-31" or "08:30" to days, and pass on anything else."""
        if not (isinstance(value, str) and looks_like_date(value)):
            return value
        parsed = parse_dates([value])
        if parsed.ambiguous or parsed.times.hasnans:
            raise self.misuse(f"needs the date {value!r} to be written as year-month-day, such as '2024-01-31'")
        return float(to_days(parsed.times)[0])

    def numbers(self, value: Operand) -> Operand:
        """Convert an argument to a number or a column of them. TRUE counts as 1, and a date in quotes as its days."""
        value = self.as_days(value)
        if isinstance(value, Factor):
            codes = value.indices_in(LOGICAL_LEVELS)
            if (codes >= 0).all():
                return codes.astype(float)
            raise DataError(f"{self.node.text!r} needs numbers, but gets levels such as {listing(value.levels, 3)}.")
        if isinstance(value, str | list):
            raise self.misuse(f"needs a number in place of {'a list' if isinstance(value, list) else repr(value)}")
        if np.ndim(value) > 1:
            raise self.misuse("cannot take a term of several columns")
        return value if isinstance(value, np.ndarray) else np.float64(value)

    def column(self, value: Operand) -> np.ndarray:
        """Convert an argument to a column of finite numbers."""
        if not isinstance(numbers := self.numbers(value), np.ndarray):
            raise self.misuse("needs a column")
        return self.finite(numbers)

    def logical(self, name: str, value: Operand) -> bool:
        """Check that the argument `name` is TRUE or FALSE, and return it."""
        if not isinstance(value, bool):
            raise self.misuse(f"needs {name} to be TRUE or FALSE")
        return value

    def finite(self, values: np.ndarray) -> np.ndarray:
        """Return the values, or raise an error that names the first row in which one is not finite."""
        if np.isfinite(values).all():
            return values
        columns = self.scope.columns
        is_bad = ~np.isfinite(values)
        rows = np.flatnonzero(is_bad.any(axis=1) if is_bad.ndim > 1 else np.broadcast_to(is_bad, len(columns)))
        raise DataError(
            f"{self.node.text!r} is infinite or undefined in {counted(len(rows), 'row')}, "
            f"{rows_text(columns.positions[rows])}. Change the term or remove those rows."
        )

    def learned(self, learn: Callable[[np.ndarray], Iterable[float]]) -> np.ndarray:
        """Return the call's constants. On the training rows, `learn` first computes them from the rows' weights."""
        if self.scope.weights is not None:
            self.scope.constants[self.node.text] = tuple(map(float, learn(self.scope.weights)))
        return np.array(self.scope.constants[self.node.text], float)

    def misuse(self, what: str) -> FormulaError:
        """Return an error whose message is the call's text followed by `what`."""
        return FormulaError(f"{self.node.text!r} {what}.")
