"""Inferring from the response whether a task is classification or regression."""

from typing import Any

import numpy as np

from islay.data.columns import Factor, Values
from islay.data.table import InputTable
from islay.data.vectors import Vector
from islay.design.binomial import is_cbind
from islay.design.inputs import require_columns
from islay.design.terms.call import Scope
from islay.design.terms.expressions import evaluate
from islay.errors import DataError, FormulaError
from islay.formula.grammar import parse_formula
from islay.formula.syntax import Node


def infer_task(response: Node, table: InputTable) -> tuple[str, str]:
    """Return the task, and the reason for it as the end of a sentence about the response."""
    names = response.names()
    require_columns(names, table, FormulaError, "The response uses")
    if is_cbind(response):
        return "regression", "is a proportion of successes"
    columns = table.read_as_typed(names)
    columns = columns.take(columns.complete_rows())
    if not len(columns):
        raise DataError(f"The response {response.label!r} is missing in every row.")
    return _task_for(evaluate(response, Scope(columns, {}, np.ones(len(columns)))))


def task_of(formula: str | None, table: InputTable, y: Any) -> str:
    """Return "classification" or "regression" for the arguments of a fit."""
    if y is not None:
        vector = Vector.of("y", y)
        if not vector.is_numeric:
            return "classification"
        numbers = vector.numbers()
        return _task_for(numbers[~np.isnan(numbers)])[0]
    if formula is None or (response := parse_formula(formula).response) is None:
        raise FormulaError("The formula needs the response on its left, as in 'y ~ .', or else y must be given.")
    return infer_task(response, table)[0]


def _task_for(values: Values) -> tuple[str, str]:
    """A factor calls for classification, and so do at most two whole numbers, such as 0 and 1."""
    if isinstance(values, Factor):
        return "classification", "is categorical"
    distinct = np.unique(values)
    if len(distinct) <= 2 and np.isfinite(distinct).all() and (distinct % 1 == 0).all():
        return "classification", "takes only the whole numbers " + " and ".join(f"{value:.0f}" for value in distinct)
    return "regression", f"is numeric, with {len(distinct):,} different values"
