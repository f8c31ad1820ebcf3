"""Expanding the right side of a formula to a list of terms, by R's rules.

A term is a set of variables that are multiplied together, and an expression stands for a set of terms:

- ``a + b`` is their union, and ``a - b`` their difference.
- ``a:b`` unites each term of a with each term of b, and ``a * b`` is ``a + b + a:b``.
- ``a / b`` nests b in a. It is ``a + a:b``, where the second a is the product of all its variables.
- ``(a + b + c)^2`` crosses the sum with itself.
- ``1`` adds the intercept, and ``0`` removes it.

The notation is that of Wilkinson and Rogers (1973), "Symbolic description of factorial models for analysis of
variance".
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

from islay.errors import FormulaError
from islay.formula import syntax
from islay.formula.syntax import Node

MAX_INTERACTIONS = 100_000
_MAX_USES_OF_DOT = 10  # the limit above is raised by so many terms for each column, so that a wide table is no obstacle

_Term = frozenset[int]  # the indices of its variables, in their order of first mention
_TermSet = dict[_Term, None]  # a set that keeps its order


@dataclass(frozen=True)
class FormulaTerms:
    """A model's terms: main effects first, then pairs, and so on. Each lists its variables in order of mention.

    `nestings` has the variables on the two sides of each /, by its text. Their types tell whether a ratio was meant.
    """

    terms: tuple[tuple[Node, ...], ...]
    intercept: bool
    nestings: dict[str, tuple[Node, ...]] = field(default_factory=dict, compare=False)

    @property
    def variables(self) -> list[Node]:
        """The distinct variables of the terms, in order."""
        return list(dict.fromkeys(node for term in self.terms for node in term))


def expand(predictors: Node, dot_columns: Sequence[str]) -> FormulaTerms:
    """Expand a formula's right side. `dot_columns` are those that `.` stands for."""
    expansion = _Expansion(dot_columns)
    terms = sorted(expansion.terms_of(predictors), key=len)
    variables = list(expansion.variables)
    nestings = {text: tuple(variables[i] for i in indices) for text, indices in expansion.nestings.items()}
    products = tuple(tuple(variables[i] for i in sorted(term)) for term in terms)
    return FormulaTerms(products, expansion.intercept, nestings)


class _Expansion:
    """The state of one expansion: the variables seen so far, and whether there is an intercept."""

    def __init__(self, dot_columns: Sequence[str]) -> None:
        self.dot_columns = dot_columns
        self.variables: dict[Node, int] = {}
        self.intercept = True
        self.nestings: dict[str, _Term] = {}
        self.n_terms_allowed = MAX_INTERACTIONS + _MAX_USES_OF_DOT * len(dot_columns)

    def terms_of(self, node: Node, adding: bool = True) -> _TermSet:
        """Return the terms of an expression. `adding` is false under a minus sign, where 1 removes the intercept."""
        if node.kind in ("name", "call"):
            return self._main_effects([node])
        if node.kind == "dot":
            self._count_terms(len(self.dot_columns))
            return self._main_effects(map(syntax.name, self.dot_columns))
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
            if node.value[0] in ("*", "/", ":"):
                return self._product(node, node.value)
            if node.value == ("^",):
                return self._power(node)
        if isinstance(node.value, str) and node.kind == "literal":
            raise FormulaError(f"{node.text!r} is text, not a column. Write {syntax.name(node.value).text!r}.")
        if node.kind == "chain" and node.value == ("|",):
            raise FormulaError(
                f"{node.text!r} is not a term. For lme4's random intercepts, fit a GAM with "
                f's({node.operands[1].text}, bs="re"). A logical "or" goes inside I().'
            )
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

    def _product(self, node: Node, operators: tuple[str, ...]) -> _TermSet:
        operands = [self._operand(node, operand) for operand in node.operands]
        total = operands[0]
        for operator, (before, terms), sides in zip(
            operators, pairwise(operands), pairwise(node.operands), strict=True
        ):
            if operator == "/":
                if terms == before:
                    raise FormulaError(f"{node.text!r} nests a term in itself. For arithmetic write I({node.text}).")
                self.nestings[syntax.chain(("/",), sides).label] = frozenset().union(*before, *terms)
                total = total | self._crossed({frozenset().union(*total): None}, terms)
                continue
            if len(terms) == 1 and terms == total:
                raise _not_a_power(node)
            crossed = self._crossed(total, terms)
            total = total | terms | crossed if operator == "*" else crossed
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
        self._count_terms(len(left) * len(right))
        return {first | second: None for first in left for second in right}

    def _count_terms(self, n_terms: int) -> None:
        """Refuse an expansion that grows too large, before its terms are made."""
        self.n_terms_allowed -= n_terms
        if self.n_terms_allowed < 0:
            raise FormulaError(
                f"The formula asks for more than {MAX_INTERACTIONS:,} interactions. Cross fewer columns."
            )


def _not_a_power(node: Node) -> FormulaError:
    return FormulaError(
        f"In a formula {node.text!r} crosses a term with itself, which adds nothing. "
        "For a power write it inside I(), as in I(x^2)."
    )
