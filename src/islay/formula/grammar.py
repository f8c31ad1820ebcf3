"""Parsing a formula's text to a syntax tree, with R's operators and their precedence.

The grammar's rules run from the loosest operator to the tightest. The text is never evaluated as Python.
"""

import math
import re
from dataclasses import dataclass
from functools import cache, lru_cache

from lark import Lark, Token, Transformer, UnexpectedInput, v_args

from islay.errors import FormulaError
from islay.formula import syntax
from islay.formula.syntax import Node

MAX_CHARACTERS = 200_000
LOGICAL_ARGUMENTS = frozenset(
    {"intercept", "raw", "right", "include.lowest", "include_lowest", "ordered", "na.rm", "na_rm"}
)
"""The arguments that take only TRUE or FALSE. There T and F are R's short forms, and anywhere else they are columns."""
_N_QUOTED_CHARACTERS = 20  # of the formula, in a message

_GRAMMAR = rf"""
formula: [either] "~" either
expression: either

?either: both (OR both)*
?both: negated (AND negated)*
?negated: NOT negated -> prefix
        | comparison
?comparison: sum (COMPARE sum)?
?sum: product ((PLUS | MINUS) product)*
?product: special ((TIMES | DIVIDE) special)*
?special: interaction (PERCENT interaction)*
?interaction: signed (COLON signed)*
?signed: (PLUS | MINUS) signed -> prefix
       | power
?power: atom (POWER signed)?
?atom: NAME -> name
     | QUOTED_NAME -> quoted_name
     | NUMBER -> number
     | STRING -> string
     | "." -> dot
     | "(" either ")" -> group
     | NAME "(" (argument ("," argument)*)? ")" -> call
     | "[" (either ("," either)*)? "]" -> vector
?argument: either
         | NAME "=" either -> keyword

OR: "|"
AND: "&"
NOT: "!"
COMPARE.2: "==" | "!=" | "<=" | ">=" | "<" | ">"
PLUS: "+"
MINUS: "-"
TIMES: "*"
DIVIDE: "/"
PERCENT: "%in%" | "%%" | "%/%"
COLON: ":"
POWER.2: "^" | "**"
NAME: /{syntax.NAME}/
NUMBER: /([0-9]+(\.[0-9]*)?|\.[0-9]+)([eE][+-]?[0-9]+)?/
QUOTED_NAME: /`([^`\\]|\\.)*`/s
STRING: /"([^"\\]|\\.)*"/s | /'([^'\\]|\\.)*'/s
%ignore /\s+/
"""


@dataclass(frozen=True)
class Formula:
    """The two sides of a parsed formula. `response` is None if nothing stands before the ~."""

    response: Node | None
    predictors: Node


def _unquoted(token: Token) -> str:
    return re.sub(r"\\([\\`'\"])", r"\1", token[1:-1])


def _as_word(argument: Node) -> Node:
    """Read a bare name, such as the sum of C(g, sum), as text and not as a column."""
    if (argument.kind, argument.value) == ("keyword", "contr"):
        return syntax.keyword("contr", _as_word(argument.operands[0]))
    return Node(argument.text, "literal", argument.value) if argument.kind == "name" else argument


@v_args(inline=True)
class _Builder(Transformer):
    """Builds a node for each rule of the grammar as it is parsed. Lark calls the method that has the rule's name."""

    formula = Formula

    def expression(self, node: Node) -> Node:
        return node

    def name(self, token: Token) -> Node:
        return syntax.literal(syntax.CONSTANTS[token]) if token in syntax.CONSTANTS else syntax.name(str(token))

    def quoted_name(self, token: Token) -> Node:
        return syntax.name(_unquoted(token))

    def number(self, token: Token) -> Node:
        if math.isinf(float(token)):
            raise FormulaError(f"The number {token[:_N_QUOTED_CHARACTERS]} in the formula is too large.")
        return syntax.literal(float(token))

    def string(self, token: Token) -> Node:
        return syntax.literal(_unquoted(token))

    def dot(self) -> Node:
        return Node(".", "dot")

    def group(self, inner: Node) -> Node:
        return syntax.group(inner)

    def call(self, function: Token, *arguments: Node) -> Node:
        if function == syntax.CONTRAST_FUNCTION:
            arguments = (*arguments[:1], *map(_as_word, arguments[1:]))
        return syntax.call(str(function), *arguments)

    def vector(self, *items: Node) -> Node:
        return syntax.call("c", *items)

    def keyword(self, key: Token, value: Node) -> Node:
        if value.text in ("T", "F") and key in LOGICAL_ARGUMENTS:
            value = syntax.literal(value.text == "T")
        return syntax.keyword(str(key), value)

    def prefix(self, operator: Token, operand: Node) -> Node:
        return syntax.prefix(str(operator), operand)

    def _chain(self, *parts: Node) -> Node:
        """Join operands of one precedence. `parts` alternates between operands and operators."""
        return syntax.chain(tuple(str(operator).replace("**", "^") for operator in parts[1::2]), parts[::2])

    either = both = comparison = sum = product = special = interaction = power = _chain


@cache
def _parser() -> Lark:
    return Lark(_GRAMMAR, parser="lalr", start=["formula", "expression"], transformer=_Builder())


@lru_cache(maxsize=64)  # cross-validation fits one formula many times
def _parse(text: str, start: str) -> object:
    if len(text) > MAX_CHARACTERS:
        raise FormulaError(
            f"The formula has {len(text):,} characters, and the limit is {MAX_CHARACTERS:,}. "
            "Write '.' for all other columns."
        )
    try:
        return _parser().parse(text, start=start)
    except UnexpectedInput as error:
        if getattr(error, "token", None) is not None and error.token.type == "$END":  # type: ignore[attr-defined]
            problem = "ends too soon" if "~" in text else "has no '~'"
        else:
            position = error.pos_in_stream or 0
            excerpt = text[position : position + _N_QUOTED_CHARACTERS]
            problem = f"cannot be read from character {position + 1}, at {excerpt!r}"
        raise FormulaError(
            f"The formula {problem}. Write it like 'y ~ x1 + x2', "
            "with backticks around a name that has spaces or signs, as in `unit price`."
        ) from None


def parse_formula(text: str) -> Formula:
    """Parse text such as "y ~ x + log(z)", or raise a FormulaError that says where it cannot be read."""
    formula = _parse(text, "formula")
    assert isinstance(formula, Formula)
    return formula


def parse_expression(text: str) -> Node:
    """Parse one expression, such as a variable's text in a model file."""
    node = _parse(text, "expression")
    assert isinstance(node, Node)
    return node
