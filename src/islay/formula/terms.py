"""The right side of a formula, expanded to terms by R's rules."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from islay.errors import FormulaError
from islay.formula import syntax
from islay.formula.syntax import Node

MOST_INTERACTIONS = 100_000

# The variables that are multiplied together, by their place in `Terms.variables`.
_Term = frozenset[int]
_TermSet = dict[_Term, None]


@dataclass(frozen=True)
class Terms:
    """Main effects first, then pairs, and so on. Each term lists its variables in order of first mention."""

    terms: tuple[tuple[Node, ...], ...]
    intercept: bool


def expand(predictors: Node, others: Sequence[str]) -> Terms:
    """Expand the operators; `others` are the columns that `.` stands for."""
    expansion = _Expansion(others)
    terms = sorted(expansion.terms_of(predictors), key=len)
    variables = list(expansion.variables)
    return Terms(tuple(tuple(variables[i] for i in sorted(term)) for term in terms), expansion.intercept)


class _Expansion:
    def __init__(self, others: Sequence[str]) -> None:
        self.others = others
        self.variables: dict[Node, int] = {}
        self.intercept = True
        self.allowance = MOST_INTERACTIONS + 10 * len(others)

    def terms_of(self, node: Node, adding: bool = True) -> _TermSet:
        if node.kind in ("name", "call"):
            return self._main_effects([node])
        if node.kind == "dot":
            self._spend(len(self.others))
            return self._main_effects(map(syntax.name, self.others))
        if node.kind == "group":
            return self.terms_of(node.operands[0], adding)
        if node.kind == "literal" and node.text in ("0", "1"):
            self.intercept = adding == (node.text == "1")
            return {}
        if node.kind == "prefix" and node.value in ("+", "-"):
            return self._sum([str(node.value)], node.operands, adding)
        if node.kind == "chain":
            assert isinstance(node.value, tuple)
            if node.value[0] in ("+", "-"):
                return self._sum(["+", *node.value], node.operands, adding)
            if set(node.value) in ({"*"}, {":"}):
                return self._product(node, keep_margins=node.value[0] == "*")
            if node.value == ("^",):
                return self._power(node)
        if isinstance(node.value, str) and node.kind == "literal":
            raise FormulaError(f"{node.text!r} is text, not a column. Write {syntax.name(node.value).text!r}.")
        raise FormulaError(f"{node.text!r} is not a term. Put arithmetic and comparisons inside I(), as in I(x/2).")

    def _main_effects(self, nodes: Iterable[Node]) -> _TermSet:
        return {frozenset([self.variables.setdefault(node, len(self.variables))]): None for node in nodes}

    def _sum(self, signs: list[str], operands: tuple[Node, ...], adding: bool) -> _TermSet:
        total: _TermSet = {}
        for sign, operand in zip(signs, operands, strict=True):
            if sign == "+":
                total |= self.terms_of(operand, adding)
            else:
                for term in self.terms_of(operand, not adding):
                    total.pop(term, None)
        return total

    def _product(self, node: Node, keep_margins: bool) -> _TermSet:
        total, *factors = (self._operand(node, operand) for operand in node.operands)
        for factor in factors:
            if len(factor) == 1 and factor == total:
                raise _not_a_power(node)
            crossed = self._crossed(total, factor)
            total = total | factor | crossed if keep_margins else crossed
        return total

    def _power(self, node: Node) -> _TermSet:
        base, order = self._operand(node, node.operands[0]), node.operands[1].value
        if len(base) == 1 and node.operands[0].kind != "dot":
            raise _not_a_power(node)
        if not (isinstance(order, float) and order.is_integer() and order >= 1):
            raise FormulaError(f"In {node.text!r} the order of the interactions must be a whole number from 1.")
        total = base
        for _ in range(min(int(order), len(base)) - 1):
            total = total | self._crossed(total, base)
        return total

    def _operand(self, node: Node, operand: Node) -> _TermSet:
        if operand.kind == "literal":
            raise FormulaError(f"{node.text!r} is not a term. For arithmetic write I({node.text}).")
        return self.terms_of(operand)

    def _crossed(self, left: _TermSet, right: _TermSet) -> _TermSet:
        self._spend(len(left) * len(right))
        return {first | second: None for first in left for second in right}

    def _spend(self, terms: int) -> None:
        self.allowance -= terms
        if self.allowance < 0:
            raise FormulaError(
                f"The formula asks for more than {MOST_INTERACTIONS:,} interactions. Cross fewer columns."
            )


def _not_a_power(node: Node) -> FormulaError:
    return FormulaError(
        f"In a formula {node.text!r} crosses a term with itself, which adds nothing. "
        "For a power write it inside I(), as in I(x^2)."
    )
