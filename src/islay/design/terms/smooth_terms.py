"""Separating a GAM's special terms, s(), te(), ti() and offset(), from its parametric terms.

The GAM builds the specials' columns itself, and the design has only to deliver their covariates. Each covariate is
therefore added as a term in parentheses, such as (x) for s(x). No formula can give such a term, because expanding a
formula removes its parentheses. A block of encoded rows then holds the parametric columns first, and the covariates
last, as they are.
"""

from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from functools import lru_cache
from inspect import signature

import numpy as np

from islay.data.columns import Columns
from islay.design.terms.factor_terms import is_factor_call
from islay.errors import FormulaError
from islay.formula import syntax
from islay.formula.syntax import Node
from islay.formula.terms import FormulaTerms

MIN_VALUES_TO_SMOOTH = 10
_N_ROWS_TRIED_FIRST = 5 * MIN_VALUES_TO_SMOOTH  # these mostly have enough distinct values, which spares a long sort
_SIGNATURES = {
    "s": signature(lambda x, z=None, *, k=None, df=None, by=None, bs=None, knots=None, winsorize=None: None),
    "te": signature(lambda x, z, *, k=None, by=None, bs=None: None),
    "ti": signature(lambda x, z=None, *, k=None, by=None, bs=None: None),
    "offset": signature(lambda x: None),
}


def is_special(node: Node) -> bool:
    """Return whether a node is a call to s(), te(), ti() or offset()."""
    return node.kind == "call" and node.value in _SIGNATURES


def is_offset(node: Node) -> bool:
    return node.kind == "call" and node.value == "offset"


def is_random_effect(node: Node) -> bool:
    return is_special(node) and arguments(node).get("bs") == syntax.literal("re")


@lru_cache(maxsize=1024)
def arguments(node: Node) -> Mapping[str, Node]:
    """Return the arguments that a special term was given, unevaluated and by the parameter's name."""
    positional = [operand for operand in node.operands if operand.kind != "keyword"]
    keywords = {str(operand.value): operand.operands[0] for operand in node.operands if operand.kind == "keyword"}
    if len(positional) + len(keywords) < len(node.operands):
        raise FormulaError(f"{node.text!r} names an argument twice.")
    if node.value == "s" and len(positional) == 2 and isinstance(positional[1].value, float):
        x, df = (operand.text for operand in positional)
        raise FormulaError(
            f"{node.text!r} needs a name for its number. For the book's {df} degrees of freedom write s({x}, df={df}), "
            f"and for mgcv's basis dimension s({x}, k={df})."
        )
    expected = _SIGNATURES[str(node.value)]
    try:
        return expected.bind(*positional, **keywords).arguments
    except TypeError as error:
        usage = ", ".join(name if name in ("x", "z") else f"{name}=" for name in expected.parameters)
        message = f"{node.text!r} has the wrong arguments: {error}. It is written {node.value}({usage})."
        raise FormulaError(message) from None


def covariates(special: Node) -> list[Node]:
    """Return the expressions that a special term is a function of. Its `by` is not among them."""
    given = arguments(special)
    return [given[key] for key in ("x", "z") if key in given]


def covariate_names(predictors: Node) -> list[str]:
    """Return the columns that a formula's smooths and offsets are made from, which `.` then leaves out."""
    specials = filter(is_special, predictors.walk())
    return [name for special in specials for node in covariates(special) for name in node.names()]


def random_covariate_terms(specials: Collection[Node]) -> set[Node]:
    """Return the covariate terms that only random effects read. A new level of one of these needs no estimate."""
    random = {node for special in specials if is_random_effect(special) for node in covariates(special)}
    return set(map(covariate_term, random - {arguments(special).get("by") for special in specials}))


def covariate_term(node: Node) -> Node:
    """Return the term that delivers an expression to a special term."""
    return syntax.group(node)


def is_covariate_term(node: Node) -> bool:
    return node.kind == "group"


def split_specials(
    terms: FormulaTerms,
    can_smooth: Callable[[str], bool],
    named: Collection[str],
    factor_names: Collection[str] = (),
    is_taken: Callable[[Node], bool] = is_special,
) -> tuple[FormulaTerms, tuple[Node, ...]]:
    """Return the terms to encode, with the covariates last, and the special terms that the model takes.

    A column x that comes from `.`, and so is not `named` in the formula, becomes a winsorized s(x) if `can_smooth` says
    so and it is in no interaction.
    """
    parametric, specials = [], []
    in_interactions = {node for term in terms.terms if len(term) > 1 for node in term}
    for term in terms.terms:
        node = term[0]
        if len(term) > 1 and any(map(is_taken, term)):
            raise FormulaError(
                f"{':'.join(part.text for part in term)!r} crosses a smooth or an offset with another term. "
                "For a curve in each level write g + s(x, by=g), and for a surface te(x, z)."
            )
        if is_taken(node):
            specials.append(node)
        elif node.kind == "name" and node.value not in named and node not in in_interactions and can_smooth(node.label):
            specials.append(syntax.call("s", node, syntax.keyword("winsorize", syntax.literal(True))))
        else:
            parametric.append(term)
    specials = _with_grouping_factors(specials, factor_names)
    needed = dict.fromkeys(given[key] for given in map(arguments, specials) for key in ("x", "z", "by") if key in given)
    return replace(terms, terms=(*parametric, *((covariate_term(node),) for node in needed))), tuple(specials)


def _with_grouping_factors(specials: list[Node], factor_names: Collection[str]) -> list[Node]:
    """Put inside factor() each numeric column that stands alone in a random effect, since its numbers name groups.

    A factor that is also some smooth's `by` goes inside it too, which gives the random effect codes of its own.
    """
    factors = set(map(syntax.name, factor_names))
    lone = (covariates(special) for special in specials if is_random_effect(special))
    wrapped = {nodes[0] for nodes in lone if len(nodes) == 1 and nodes[0].kind == "name"} - factors
    by_nodes = (arguments(special).get("by") for special in specials)
    wrapped |= {by for by in by_nodes if by and (by in factors or is_factor_call(by))}

    def rewritten(special: Node) -> Node:
        operands = (syntax.call("factor", operand) if operand in wrapped else operand for operand in special.operands)
        return syntax.call(str(special.value), *operands)

    return [rewritten(special) if wrapped and is_random_effect(special) else special for special in specials]


def has_many_values(columns: Columns, name: str) -> bool:
    """Return whether a column is numeric and has enough distinct values for a smooth."""
    values = columns[name]
    if not isinstance(values, np.ndarray):
        return False
    return any(len(np.unique(x[~np.isnan(x)])) >= MIN_VALUES_TO_SMOOTH for x in (values[:_N_ROWS_TRIED_FIRST], values))
