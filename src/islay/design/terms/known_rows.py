"""Finding the rows in which an expression has a value.

As in R, most expressions are missing wherever one of their columns is. But is.na(x) and mean(x) always have a value,
and ifelse() needs only its test and the branch that the test picks.
"""

from dataclasses import replace

import numpy as np

from islay.data.columns import is_missing
from islay.design.terms.call import Call, Scope
from islay.design.terms.conditional import conditional_parts, is_conditional
from islay.design.terms.expressions import holds, is_indicator, learning_calls, operand_value
from islay.design.terms.statistics import is_statistic
from islay.errors import DataError
from islay.formula.syntax import Node


def known_rows(node: Node, scope: Scope) -> tuple[Scope, np.ndarray | None]:
    """Return the rows in which an expression has a value, and their mask, or None if that is all rows."""
    if not scope.columns.allows_missing:
        return scope, None
    if not any(is_statistic(part) or is_conditional(part) or is_indicator(part) for part in node.walk()):
        columns, is_known = scope.columns.where_known(node.names())
        weights = scope.weights if scope.weights is None or is_known is None else scope.weights[is_known]
        return Scope(columns, scope.constants, weights), is_known
    if scope.weights is not None:
        _learn_ahead(node, scope)
    is_known = _is_known(node, replace(scope, weights=None))
    return (scope, None) if is_known.all() else (scope.take(is_known), is_known)


def is_imputed_by_mean(node: Node) -> bool:
    """Return whether a numeric variable's missing values become its mean, and not its value at the columns' medians.

    The medians of several columns could give it a value that no row has, and ifelse() and is.na() must see the gaps.
    """
    below = (part for operand in node.operands for part in operand.walk())
    return len(node.names()) > 1 or any(map(is_conditional, node.walk())) or any(map(is_indicator, below))


def _learn_ahead(node: Node, scope: Scope) -> None:
    """Let each call learn from all the rows in which its own arguments are known, whatever else those rows lack."""
    for call in learning_calls(node):
        if call.text not in scope.constants:
            rows = scope.take(_all_known(call.operands, replace(scope, weights=None)))
            if not len(rows.columns):
                raise DataError(f"{call.label!r} is missing in every row. Leave it out.")
            operand_value(call, rows)


def _all_known(nodes: tuple[Node, ...], scope: Scope) -> np.ndarray:
    is_known = np.ones(len(scope.columns), bool)
    for node in nodes:
        is_known &= _is_known(node, scope)
    return is_known


def _is_known(node: Node, scope: Scope) -> np.ndarray:
    if node.kind == "name":
        return ~is_missing(scope.columns[str(node.value)])
    if not is_conditional(node):
        return _all_known(() if is_statistic(node) or is_indicator(node) else node.operands, scope)
    test, yes, no = conditional_parts(Call(node, scope))
    is_known = _is_known(test, scope)
    tested = scope.take(is_known)
    is_true = holds(test, Call(node, tested))
    has_branch = np.empty(len(is_true), bool)
    for rows, branch in ((is_true, yes), (~is_true, no)):
        has_branch[rows] = _is_known(branch, tested.take(rows))
    is_known[np.flatnonzero(is_known)] = has_branch
    return is_known
