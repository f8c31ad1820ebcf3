"""The syntax tree of a formula, and functions that build its nodes.

Each node carries its canonical text, which parses back to the same node. The text therefore serves as the node's
identity, as its name in tables, and as its form in a model file.
"""

import math
import re
from collections.abc import Container, Iterator
from dataclasses import dataclass, field

from islay.errors import FormulaError

MAX_NESTING = 50
NAME = r"(?:[^\W\d]|\.(?!\d)(?=[\w.]))[\w.]*"
CONSTANTS: dict[str, float | bool] = {"TRUE": True, "FALSE": False, "True": True, "False": False, "Inf": math.inf}
CONTRAST_FUNCTION = "C"
_TIGHT_OPERATORS = {"^", ":", "/"}  # which R prints without spaces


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
        """Yield this node and all below it, each before its operands."""
        yield self
        for operand in self.operands:
            yield from operand.walk()

    def names(self) -> list[str]:
        """Return the columns that the expression reads, in order of first mention."""
        return list(dict.fromkeys(str(node.value) for node in self.walk() if node.kind == "name"))

    def argument(self, position: int, keyword: str) -> "Node | None":
        """Return the argument of a call that has that keyword or else that position, or None if there is none."""
        named = [
            operand.operands[0] for operand in self.operands if (operand.kind, operand.value) == ("keyword", keyword)
        ]
        if named:
            return named[0]
        positional = [operand for operand in self.operands if operand.kind != "keyword"]
        return positional[position] if position < len(positional) else None

    @property
    def label(self) -> str:
        """The text for display, in which a lone column has no backticks and outer parentheses are dropped."""
        if self.kind == "group":
            return self.operands[0].label
        if self.kind == "name":
            return str(self.value)
        return _substituted(self, PI, name("pi")).text if PI.text in self.text else self.text


PI = Node("pi()", "call", "pi")
"""The number pi. It is shown as pi, but its text differs, so that a model file tells it from a column of that name."""


def _quoted(text: str, quote: str) -> str:
    return quote + text.replace("\\", "\\\\").replace(quote, "\\" + quote) + quote


def name(column: str) -> Node:
    """Return the node for a column. Its text has backticks if the name could not be parsed without them."""
    is_plain = re.fullmatch(NAME, column) and column not in CONSTANTS
    return Node(column if is_plain else _quoted(column, "`"), "name", column)


def literal(value: float | str | bool) -> Node:
    """Return the node for a constant, which is written as in R."""
    if isinstance(value, str):
        text = _quoted(value, '"')
    elif isinstance(value, bool):
        text = "TRUE" if value else "FALSE"
    else:
        text = repr(value).removesuffix(".0").replace("inf", "Inf")
    return Node(text, "literal", value)


def compound(text: str, kind: str, value: object, *operands: Node) -> Node:
    """Return a node that has operands. Its depth is limited, so that walking it cannot overflow Python's stack."""
    depth = 1 + max((operand.depth for operand in operands), default=0)
    if depth > MAX_NESTING:
        raise FormulaError(f"The formula is nested more than {MAX_NESTING} levels deep. Simplify it.")
    return Node(text, kind, value, operands, depth)


def call(function: str, *arguments: Node) -> Node:
    return compound(f"{function}({', '.join(a.text for a in arguments)})", "call", function, *arguments)


def group(inner: Node) -> Node:
    return compound(f"({inner.text})", "group", None, inner)


def keyword(key: str, value: Node) -> Node:
    return compound(f"{key} = {value.text}", "keyword", key, value)


def prefix(operator: str, operand: Node) -> Node:
    return compound(operator + operand.text, "prefix", operator, operand)


def chain(operators: tuple[str, ...], operands: tuple[Node, ...]) -> Node:
    """Return the node for operands that are joined by operators of one precedence, such as a + b - c."""
    spaced = [operator if operator in _TIGHT_OPERATORS else f" {operator} " for operator in operators]
    text = "".join(joint + operand.text for joint, operand in zip(["", *spaced], operands, strict=True))
    return compound(text, "chain", operators, *operands)


def with_pi(node: Node, columns: Container[str]) -> Node:
    """Return the expression with the name pi read as the number, unless one of the table's `columns` has that name."""
    return node if "pi" not in node.text or "pi" in columns else _substituted(node, name("pi"), PI)


def _substituted(node: Node, old: Node, new: Node) -> Node:
    """Return the expression with `new` wherever it has `old`."""
    if node == old or not node.operands:
        return new if node == old else node
    operands = tuple(_substituted(operand, old, new) for operand in node.operands)
    if isinstance(node.value, tuple):
        return chain(node.value, operands)
    if node.kind == "call":
        return call(str(node.value), *operands)
    if node.kind == "group":
        return group(operands[0])
    return (keyword if node.kind == "keyword" else prefix)(str(node.value), operands[0])
