"""The value of an expression such as log(x) or I(wage > 250) on some rows. Functions come from a fixed table."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from inspect import signature
from typing import Any

import numpy as np

from islay.data.columns import Columns, Factor, Values, level_text, rows_text
from islay.data.vectors import Vector
from islay.design.scaling import learn_scaling
from islay.errors import DataError, FormulaError, counted, listing, suggestion
from islay.formula.syntax import Node
from islay.results.records import require

Constants = dict[str, tuple[float, ...]]
"""What calls such as scale(x) learned from the training rows, by the call's text."""


@dataclass(frozen=True)
class Scope:
    """Rows to evaluate on. With `weights` they are the training rows, and `constants` is filled in."""

    columns: Columns
    constants: Constants
    weights: np.ndarray | None = None


def evaluate(node: Node, scope: Scope) -> Values:
    if node.kind == "name":
        return scope.columns[str(node.value)]
    with np.errstate(all="ignore"):
        values = _Step(node, scope).value()
    if not isinstance(values, np.ndarray | Factor):
        raise FormulaError(f"{node.text!r} does not give one value for each row. Use a column in it.")
    return _finite(values, node, scope) if isinstance(values, np.ndarray) else values


def check_stored(node: Node, constants: Constants) -> None:
    """A loaded expression calls known functions only, and has the constants that they learned."""
    for call in (part for part in node.walk() if part.kind == "call"):
        require(call.value in FUNCTIONS, "formula")
        require(call.value != "scale" or len(constants.get(call.text, ())) == 2, "formula")


def _finite(values: Any, node: Node, scope: Scope) -> Any:
    if np.isfinite(values).all():
        return values
    rows = np.flatnonzero(~np.isfinite(np.broadcast_to(values, len(scope.columns))))
    raise DataError(
        f"{node.text!r} is infinite or undefined in {counted(len(rows), 'row')}, "
        f"{rows_text(scope.columns.positions[rows])}. Change the term or remove those rows."
    )


@dataclass(frozen=True)
class _Step:
    """Evaluates one node to numbers, a Factor, a constant or a list of constants."""

    node: Node
    scope: Scope

    def value(self) -> Any:
        node = self.node
        if node.kind == "name":
            return self.scope.columns[str(node.value)]
        if node.kind == "literal":
            return node.value
        if node.kind == "dot":
            raise FormulaError("'.' stands for other columns only as a term, not inside a function.")
        if node.kind == "call":
            return self._call()
        first, *rest = (_Step(operand, self.scope).value() for operand in node.operands)
        if node.kind == "prefix":
            return self._operate("==", first, False) if node.value == "!" else self._signed(first)
        if node.kind == "chain":
            assert isinstance(node.value, tuple)
            steps = zip(node.value, rest, strict=True)
            return reduce(lambda left, step: self._operate(step[0], left, step[1]), steps, first)
        return first

    def numbers(self, value: Any) -> Any:
        """Truth counts as 0 or 1."""
        if isinstance(value, Factor):
            truth = value.places_in(("FALSE", "TRUE"))
            if (truth >= 0).all():
                return truth.astype(float)
            raise DataError(f"{self.node.text!r} needs numbers, but gets levels such as {listing(value.levels, 3)}.")
        if isinstance(value, str | list):
            raise FormulaError(f"{self.node.text!r} needs a number in place of {value!r}.")
        return value if isinstance(value, np.ndarray) else np.float64(value)

    def column(self, value: Any) -> np.ndarray:
        if not isinstance(numbers := self.numbers(value), np.ndarray):
            raise FormulaError(f"{self.node.text!r} needs a column.")
        return _finite(numbers, self.node, self.scope)

    def learned(self, learn: Callable[[np.ndarray], tuple[float, ...]]) -> tuple[float, ...]:
        if self.scope.weights is not None:
            self.scope.constants[self.node.text] = learn(self.scope.weights)
        return self.scope.constants[self.node.text]

    def _call(self) -> Any:
        name = str(self.node.value)
        if name not in FUNCTIONS:
            raise FormulaError(f"Formulas have no function {name!r}. {suggestion(name, FUNCTIONS, 'functions')}")
        given = [(argument, _Step(argument, self.scope).value()) for argument in self.node.operands]
        positional = [value for argument, value in given if argument.kind != "keyword"]
        keywords = {str(argument.value): value for argument, value in given if argument.kind == "keyword"}
        if len(positional) + len(keywords) < len(given):
            raise FormulaError(f"{self.node.text!r} names an argument twice.")
        try:
            signature(FUNCTIONS[name]).bind(self, *positional, **keywords)
        except TypeError as error:
            raise FormulaError(f"{self.node.text!r} has the wrong arguments: {error}.") from None
        return FUNCTIONS[name](self, *positional, **keywords)

    def _signed(self, value: Any) -> Any:
        return -self.numbers(value) if self.node.value == "-" else self.numbers(value)

    def _operate(self, operator: str, left: Any, right: Any) -> Any:
        if operator in _ARITHMETIC:
            return _ARITHMETIC[operator](self.numbers(left), self.numbers(right))
        if operator == "%in%":
            truth = self._among(left, right if isinstance(right, list) else [right])
        elif operator in ("==", "!=") and not _is_numeric(left, right):
            truth = self._equal(left, right) == (operator == "==")
        elif operator in _TESTS:
            # A test would hide an undefined value, but an infinite one compares as it should.
            sides = [self.numbers(side) for side in (left, right)]
            truth = _TESTS[operator](*sides)
            _finite(np.where(np.isnan(sides[0]) | np.isnan(sides[1]), np.nan, 0), self.node, self.scope)
        else:
            raise FormulaError(f"{operator!r} crosses terms, and cannot stand inside {self.node.text!r}. Use '*'.")
        return Factor.logical(truth) if isinstance(truth, np.ndarray) else bool(truth)

    def _equal(self, left: Any, right: Any) -> Any:
        if isinstance(left, Factor) and isinstance(right, Factor):
            return left.places_in(right.levels) == right.codes
        column, constant = (left, right) if isinstance(left, Factor | np.ndarray) else (right, left)
        return self._among(column, [constant])

    def _among(self, value: Any, constants: list[Any]) -> Any:
        if any(isinstance(constant, Factor | np.ndarray | list) for constant in constants):
            raise FormulaError(f"{self.node.text!r} can compare with constants only, as in c(1, 2) or 'a'.")
        if isinstance(value, Factor):
            return value.places_in([level_text(constant) for constant in constants]) >= 0
        return np.isin(self.column(value), [self.numbers(constant) for constant in constants])


def _is_numeric(*values: Any) -> bool:
    """Whether values compare as numbers, as truth does, or as labels."""
    return all(
        value.labels.dtype == bool if isinstance(value, Factor) else not isinstance(value, str) for value in values
    )


_ARITHMETIC: dict[str, np.ufunc] = {
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "/": np.divide,
    "^": np.power,
    "%%": np.mod,
    "%/%": np.floor_divide,
}
_TESTS: dict[str, np.ufunc] = {
    "==": np.equal,
    "!=": np.not_equal,
    "<": np.less,
    "<=": np.less_equal,
    ">": np.greater,
    ">=": np.greater_equal,
    "&": np.logical_and,
    "|": np.logical_or,
}


def _elementwise(function: np.ufunc) -> Callable[..., Any]:
    return lambda step, /, x: function(step.numbers(x))


def _log(step: _Step, /, x: Any, base: Any = np.e) -> Any:
    return np.log(step.numbers(x)) / np.log(step.numbers(base))


def _factor(step: _Step, /, x: Any) -> Factor:
    if isinstance(x, Factor):
        return x
    numbers = step.column(x)
    if np.abs(numbers).max() >= 2**53:
        raise DataError(f"The codes in {step.node.text!r} are too long to be exact as numbers. Make them text.")
    factor = Vector(step.node.text, numbers).factor()
    whole = (factor.labels % 1 == 0).all()
    return Factor(factor.codes, factor.labels.astype(np.int64)) if whole else factor


def _scale(step: _Step, /, x: Any) -> np.ndarray:
    numbers = step.column(x)

    def learn(weights: np.ndarray) -> tuple[float, ...]:
        scaling = learn_scaling(numbers[:, None], weights)
        return scaling.center.item(), scaling.multiplier.item()

    center, multiplier = step.learned(learn)
    return (numbers - center) * multiplier


def _offset(step: _Step, /, x: Any) -> None:
    raise FormulaError(f"This model takes no offset. Remove {step.node.text!r}, or use it as a predictor.")


FUNCTIONS: dict[str, Callable[..., Any]] = {
    "I": lambda step, /, x: x,
    "c": lambda step, /, *items: list(items),
    "factor": _factor,
    "scale": _scale,
    "offset": _offset,
    "log": _log,
    **{function.__name__: _elementwise(function) for function in (np.log2, np.log10, np.log1p, np.exp, np.sqrt)},
    "abs": _elementwise(np.abs),
}
