"""A binomial response, which reaches a model as each row's proportion of successes and its number of trials.

As in R it may be 0 and 1, two classes, cbind(successes, failures), or a proportion whose weights are the trials. A
row's weight in the fit is its trials times any weight of its own.
"""

from typing import Any

import numpy as np

from islay.data.columns import Columns, Factor, rows_text
from islay.data.table import InputTable
from islay.data.vectors import Vector
from islay.design.terms.call import Scope
from islay.design.terms.expressions import evaluate
from islay.errors import DataError, FormulaError
from islay.formula.syntax import Node


def is_cbind(node: Node | None) -> bool:
    return node is not None and node.kind == "call" and node.value == "cbind"


def has_labels(node: Node | None, table: InputTable, y: Any) -> bool:
    """Return whether the response is text or a factor, and not numbers. It needs only the columns' types."""
    if y is not None:
        return not Vector.of("y", y).is_numeric
    if node is not None and node.kind == "name":
        return node.label in table.names and not table.vector(node.label).is_numeric
    return node is not None and node.value in ("factor", "relevel")


def successes_and_trials(node: Node, columns: Columns) -> tuple[np.ndarray, np.ndarray]:
    """Evaluate cbind(successes, failures) on complete rows."""
    if len(node.operands) != 2:
        raise FormulaError(f"{node.text!r} needs two columns. It is written cbind(successes, failures).")
    counts = []
    causes = "a negative number of successes", "more successes than trials, or a negative number of failures"
    for argument, cause in zip(node.operands, causes, strict=True):
        operand = argument.operands[0] if argument.kind == "keyword" else argument
        values = evaluate(operand, Scope(columns, {}))
        if isinstance(values, Factor) or values.ndim > 1:
            raise DataError(f"{node.text!r} needs counts, and {operand.label!r} is not one column of numbers.")
        if len(bad := np.flatnonzero(values < 0)):
            where = rows_text(columns.positions[bad[:1]])
            raise DataError(f"{node.text!r} has {cause}: {operand.label!r} is {values[bad[0]]:g} {where}.")
        counts.append(values)
    return counts[0], counts[0] + counts[1]


def require_proportions(y: np.ndarray, keep: np.ndarray) -> None:
    """Refuse a response outside [0, 1]. `keep` picks its rows from those of the table."""
    if len(bad := np.flatnonzero((y < 0) | (y > 1))):
        raise DataError(
            f"A binomial response is a proportion from 0 to 1, but it is {y[bad[0]]:g} "
            f"{rows_text(np.flatnonzero(keep)[bad[:1]])}. For counts of successes write cbind(successes, failures) on "
            "the formula's left."
        )


def has_fractions(y: Any) -> bool:
    """Return whether some row is neither all successes nor all failures, and so must have several trials."""
    return isinstance(y, np.ndarray) and bool(((y > 0) & (y < 1)).any())
