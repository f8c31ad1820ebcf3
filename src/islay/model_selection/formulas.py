"""Rewriting one formula to suit each kind of model in a comparison."""

from functools import partial

from islay.design.coding import Coding
from islay.design.dot import has_dot
from islay.design.handling import Handling
from islay.design.preparing import read_predictors
from islay.design.terms import smooth_terms
from islay.design.terms.factor_terms import FACTOR_FUNCTIONS
from islay.design.terms.statistics import STATISTICS
from islay.formula import syntax
from islay.formula.grammar import parse_formula
from islay.formula.syntax import Node
from islay.formula.terms import FormulaTerms
from islay.model_selection.dataset import Dataset

# Calls that do not by themselves make a model nonlinear. `s` is here because a smooth is judged after it is fitted.
_LINEAR_CALLS = (*FACTOR_FUNCTIONS, *STATISTICS, "scale", "c", "pi", "s", "I", "is.na")


def has_nonlinear_terms(formula: str | None) -> bool:
    """Return whether a formula has a basis, a transformation, a power or a product, which curve a linear model."""
    return formula is not None and _has_nonlinear_part(parse_formula(formula).predictors)


def offsets_of(formula: str | None) -> list[Node]:
    """Return a formula's calls to offset()."""
    nodes = () if formula is None else parse_formula(formula).predictors.walk()
    return list(dict.fromkeys(node for node in nodes if smooth_terms.is_offset(node) and node.operands))


def _has_nonlinear_part(node: Node) -> bool:
    if smooth_terms.is_offset(node):  # it has no coefficient, so its logarithm says nothing of the shape
        return False
    return _is_nonlinear(node) or any(map(_has_nonlinear_part, node.operands))


def _is_nonlinear(node: Node) -> bool:
    if node.kind == "call":
        return node.value not in _LINEAR_CALLS
    if node.kind != "chain" or not isinstance(node.value, tuple):
        return False
    operators = set(node.value)
    if operators <= {"+", "-"}:
        return False
    if not operators <= {"*", "/"}:
        return True
    # A column stays linear when it is multiplied or divided by constants.
    with_columns = [
        index
        for index, operand in enumerate(node.operands)
        if any(part.kind in ("name", "dot") for part in operand.walk())
    ]
    return len(with_columns) > 1 or ("/" in operators and with_columns != [0])


def adapt_formula(text: str | None, dataset: Dataset, fits_smooths: bool) -> str | None:
    """Return the formula for a GAM, or for any other model.

    For a GAM, ``y ~ x + g`` gets a winsorized s(x). For the others, ``y ~ s(x, by=g)`` becomes ``y ~ x + g``.
    """
    if text is None:
        return None
    formula = parse_formula(text)
    has_smooths = any(map(_is_smooth, formula.predictors.walk()))
    if has_smooths == fits_smooths or (fits_smooths and has_dot(formula)):  # a GAM smooths the columns of `.` itself
        return text
    coding = Coding(takes_offsets=bool(offsets_of(text)))  # so that `.` leaves out the exposure
    terms, _, columns, _ = read_predictors(formula, dataset.table, coding, Handling(dataset.arguments.missing))
    assert terms is not None
    if fits_smooths:
        _, calls = smooth_terms.split_specials(terms, partial(smooth_terms.has_many_values, columns), ())
        smooth_of: dict[tuple[Node, ...], tuple[Node, ...]] = {
            (call.operands[0],): (call,) for call in calls if call.value == "s"
        }
        adapted = [smooth_of.get(term, term) for term in terms.terms]
    else:
        smooths = [term[0] for term in terms.terms if len(term) == 1 and _is_smooth(term[0])]
        grouped = dict(zip(smooths, smooth_terms.with_grouping_factors(smooths, columns.factors), strict=True))
        with_factors = (tuple(grouped.get(node, node) for node in term) for term in terms.terms)
        adapted = [parametric for term in with_factors for parametric in _parametric_terms(term)]
    return formula_text(formula.response, FormulaTerms(tuple(dict.fromkeys(adapted)), terms.intercept))


def _is_smooth(node: Node) -> bool:
    return smooth_terms.is_special(node) and node.value != "offset"


def _parametric_terms(term: tuple[Node, ...]) -> list[tuple[Node, ...]]:
    """Return a main effect for each variable of a smooth, or any other term as it is."""
    if len(term) > 1 or not _is_smooth(term[0]):
        return [term]
    arguments = smooth_terms.arguments(term[0])
    variables = [arguments[name] for name in ("x", "z", "by") if name in arguments]
    return [(node if node.kind in ("name", "call") else syntax.call("I", node),) for node in variables]


def formula_text(response: Node | None, terms: FormulaTerms) -> str:
    """Write expanded terms as a formula."""
    left_side = f"{response.text} " if response else ""
    right_side = " + ".join(":".join(node.text for node in term) for term in terms.terms) or "1"
    return f"{left_side}~ {right_side}{'' if terms.intercept else ' - 1'}"
