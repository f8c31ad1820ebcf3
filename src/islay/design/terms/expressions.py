"""Evaluating an expression such as log(x) or I(wage > 250) on some rows.

The parsed expression is walked with NumPy, and nothing is run as Python. Operators mean what they do in R, and a
logical result is a factor with the levels FALSE and TRUE.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import cache, reduce
from inspect import Signature, signature

import numpy as np

from islay.data.columns import Factor, Values, is_missing, level_text
from islay.design.terms.call import Call, Operand, Scope
from islay.design.terms.conditional import conditional_parts, ifelse, is_conditional
from islay.design.terms.functions import FUNCTIONS, INDICATOR, KEYWORDS, LEARNING_FUNCTIONS
from islay.design.terms.order import ranks
from islay.design.terms.statistics import is_statistic, learned_statistic
from islay.errors import FormulaError, suggestion
from islay.formula.syntax import CONTRAST_FUNCTION, Node


def is_indicator(node: Node) -> bool:
    """Whether the node is is.na() of a column."""
    return node.kind == "call" and node.value == INDICATOR and [operand.kind for operand in node.operands] == ["name"]


def evaluate(node: Node, scope: Scope) -> Values:
    """Return an expression's value in each row: finite numbers, a basis of several columns, or a factor.

    A plain column is returned as it is, with any missing values.
    """
    while node.kind == "group":
        node = node.operands[0]
    if node.kind == "name":
        return scope.columns[str(node.value)]
    if is_indicator(node):
        return is_missing(scope.columns[node.operands[0].label]).astype(float)
    call, values = Call(node, scope), operand_value(node, scope)
    if not isinstance(values, np.ndarray | Factor):
        raise call.misuse("does not give one value for each row. Use a column in it")
    return call.finite(values) if isinstance(values, np.ndarray) else values


def constant(node: Node, call: Call) -> Operand:
    """Evaluate an argument of a call that may not read any column, such as the 5 of k = 5."""
    if names := node.names():
        raise call.misuse(f"needs a number, or text in quotes, in place of {names[0]!r}")
    return operand_value(node, call.scope)


def operand_value(node: Node, scope: Scope) -> Operand:
    """Return the value of a part of an expression, which may be a constant and need not be finite."""
    with np.errstate(all="ignore"):
        return _Evaluator(node, scope).value()


def holds(test: Node, call: Call) -> np.ndarray:
    """Return whether the test of a call to ifelse() is true in each row."""
    return call.column(operand_value(test, call.scope)) != 0


def learning_calls(node: Node) -> list[Node]:
    """Return the calls in an expression that learn from the training rows, each after those within it."""
    return [part for part in node.walk() if part.kind == "call" and part.value in LEARNING_FUNCTIONS][::-1]


@cache
def _signature(function: Callable[..., Operand]) -> Signature:
    return signature(function)


class _Evaluator(Call):
    """Evaluates one node, after its operands. It is also the `Call` that the node's function receives."""

    def value(self) -> Operand:
        node = self.node
        if node.kind == "name":
            return self.scope.columns[str(node.value)]
        if node.kind == "literal":
            return node.value
        if node.kind == "dot":
            raise FormulaError("'.' stands for other columns only as a term, not inside a function.")
        if any((operand.kind, operand.value) == ("call", CONTRAST_FUNCTION) for operand in node.operands):
            raise self.misuse('would lose its contrast. Put C() outermost, as in C(relevel(g, "b"), sum)')
        if is_statistic(node) and node.text in self.scope.constants:
            return learned_statistic(self)
        if node.kind == "call":
            return self._conditional() if is_conditional(node) else self._call()
        first, *rest = (_Evaluator(operand, self.scope).value() for operand in node.operands)
        if node.kind == "prefix":
            return self._operate("==", first, False) if node.value == "!" else self._signed(first)
        if node.kind == "chain":
            assert isinstance(node.value, tuple)
            steps = zip(node.value, rest, strict=True)
            return reduce(lambda left, step: self._operate(step[0], left, step[1]), steps, first)
        return first  # a group or a keyword has the value of its one operand

    def _call(self) -> Operand:
        name = str(self.node.value)
        if name not in FUNCTIONS:
            raise FormulaError(f"Formulas have no function {name!r}. {suggestion(name, FUNCTIONS, 'functions')}")
        function = FUNCTIONS[name]
        positional, keywords = [], {}
        for argument in self.node.operands:
            value = _Evaluator(argument, self.scope).value()
            if argument.kind == "keyword":
                keywords[KEYWORDS.get(str(argument.value), str(argument.value))] = value
            else:
                positional.append(value)
        if len(positional) + len(keywords) < len(self.node.operands):
            raise FormulaError(f"{self.node.text!r} names an argument twice.")
        try:
            _signature(function).bind(self, *positional, **keywords)
        except TypeError as error:
            r_names = {python_name: r_name for r_name, python_name in KEYWORDS.items()}
            usage = ", ".join(r_names.get(key, key) for key in list(_signature(function).parameters)[1:])
            raise self.misuse(f"has the wrong arguments: {error}. It is written {name}({usage})") from None
        return function(self, *positional, **keywords)

    def _conditional(self) -> Operand:
        """Evaluate each branch of ifelse() on its own rows alone, since it may be missing or undefined in others."""
        test, yes, no = conditional_parts(self)
        if self.scope.weights is not None:  # a call in a branch still learns from all the rows
            for call in learning_calls(self.node):
                if call.text not in self.scope.constants:
                    operand_value(call, self.scope)
        scope = replace(self.scope, weights=None)
        is_true = holds(test, Call(self.node, scope))
        return ifelse(self, is_true, operand_value(yes, scope.take(is_true)), operand_value(no, scope.take(~is_true)))

    def _signed(self, value: Operand) -> Operand:
        return -self.numbers(value) if self.node.value == "-" else self.numbers(value)

    def _operate(self, operator: str, left: Operand, right: Operand) -> Operand:
        if operator in _ARITHMETIC:
            return _ARITHMETIC[operator](self.numbers(left), self.numbers(right))
        if operator == "%in%":
            result = self._is_in(left, right if isinstance(right, list) else [right])
        elif operator in ("==", "!=") and not _compare_as_numbers(left, right):
            result = self._equal(left, right) == (operator == "==")
        elif operator in ("<", "<=", ">", ">=") and (positions := ranks(self, left, right)):
            result = _LOGICAL[operator](*positions)
        elif operator in _LOGICAL:
            # A comparison would turn NaN into FALSE, so NaN is refused. An infinite value compares as it should.
            sides = [self.numbers(side) for side in (left, right)]
            result = _LOGICAL[operator](*sides)
            self.finite(np.where(np.isnan(sides[0]) | np.isnan(sides[1]), np.nan, 0))
        else:
            raise FormulaError(f"{operator!r} crosses terms, and cannot stand inside {self.node.text!r}. Use '*'.")
        return Factor.logical(result) if isinstance(result, np.ndarray) else bool(result)

    def _equal(self, left: Operand, right: Operand) -> Operand:
        if isinstance(left, Factor) and isinstance(right, Factor):
            return left.indices_in(right.levels) == right.codes
        column, constant = (left, right) if isinstance(left, Factor | np.ndarray) else (right, left)
        return self._is_in(column, [constant])

    def _is_in(self, value: Operand, constants: list[Operand]) -> Operand:
        if any(isinstance(constant, Factor | np.ndarray | list) for constant in constants):
            raise FormulaError(f"{self.node.text!r} can compare with constants only, as in c(1, 2) or 'a'.")
        if isinstance(value, Factor):
            return value.indices_in([level_text(constant) for constant in constants]) >= 0
        return np.isin(self.column(value), [self.numbers(constant) for constant in constants])


def _compare_as_numbers(*values: Operand) -> bool:
    """Return whether all values are numbers or logical. Text and other factors compare by their labels."""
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
_LOGICAL: dict[str, np.ufunc] = {
    "==": np.equal,
    "!=": np.not_equal,
    "<": np.less,
    "<=": np.less_equal,
    ">": np.greater,
    ">=": np.greater_equal,
    "&": np.logical_and,
    "|": np.logical_or,
}
