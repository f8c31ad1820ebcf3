"""The parts of a parsed formula. Each carries its canonical text, which parses back to the same part."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from islay.errors import FormulaError

MOST_NESTING = 50
NAME = r"(?:[^\W\d]|\.(?!\d)(?=[\w.]))[\w.]*"
CONSTANTS: dict[str, float | bool] = {"TRUE": True, "FALSE": False, "True": True, "False": False, "Inf": math.inf}
_TIGHT_OPERATORS = {"^", ":", "/"}


@dataclass(frozen=True)
class Node:
    """One part of an expression. Two nodes with the same text are the same.

    `kind` says what `value` holds: a "name" or "literal" has its value, a "call" its function's name,
    a "prefix" its operator, and a "chain" such as `a + b - c` the operators between its operands.
    A "group" is in parentheses, a "keyword" names its operand, and a "dot" is `.`.
    """

    text: str
    kind: str = field(compare=False)
    value: object = field(compare=False, default=None)
    operands: tuple["Node", ...] = field(compare=False, default=())
    depth: int = field(compare=False, default=0)

    def walk(self) -> Iterator["Node"]:
        yield self
        for operand in self.operands:
            yield from operand.walk()

    def names(self) -> list[str]:
        """The columns that the expression reads."""
        return list(dict.fromkeys(str(node.value) for node in self.walk() if node.kind == "name"))

    @property
    def label(self) -> str:
        """The text for people: a lone column needs no backticks."""
        if self.kind == "group":
            return self.operands[0].label
        return str(self.value) if self.kind == "name" else self.text


def _quoted(text: str, quote: str) -> str:
    return quote + text.replace("\\", "\\\\").replace(quote, "\\" + quote) + quote


def name(column: str) -> Node:
    plain = re.fullmatch(NAME, column) and column not in CONSTANTS
    return Node(column if plain else _quoted(column, "`"), "name", column)


def literal(value: float | str | bool) -> Node:
    if isinstance(value, str):
        return Node(_quoted(value, '"'), "literal", value)
    return Node(
        repr(value).upper() if isinstance(value, bool) else repr(value).removesuffix(".0").replace("inf", "Inf"),
        "literal",
        value,
    )


def compound(text: str, kind: str, value: object, *operands: Node) -> Node:
    depth = 1 + max((operand.depth for operand in operands), default=0)
    if depth > MOST_NESTING:
        raise FormulaError(f"The formula is nested more than {MOST_NESTING} levels deep. Simplify it.")
    return Node(text, kind, value, operands, depth)


def call(function: str, *arguments: Node) -> Node:
    return compound(f"{function}({', '.join(a.text for a in arguments)})", "call", function, *arguments)


def chain(operators: tuple[str, ...], operands: tuple[Node, ...]) -> Node:
    spaced = [operator if operator in _TIGHT_OPERATORS else f" {operator} " for operator in operators]
    text = "".join(joint + operand.text for joint, operand in zip(["", *spaced], operands, strict=True))
    return compound(text, "chain", operators, *operands)
