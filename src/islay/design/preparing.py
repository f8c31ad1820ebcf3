"""From what a user passes to `fit`, to a design and the arrays that the mathematics takes."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from islay.data.columns import Factor, rows_text
from islay.data.table import ArrayTable, Table, as_table, without
from islay.data.vectors import Vector
from islay.design import smooth_terms
from islay.design.call import Constants
from islay.design.coding import MODEL_MATRIX, Coding
from islay.design.design import Design
from islay.design.encoding import learn_encoding, main_effects
from islay.design.identifiers import refuse_identifiers, refuse_numbered_rows
from islay.design.inputs import learn_inputs, profile_of, require_columns
from islay.design.response import Outcome, Response
from islay.design.training import REMEDY, RowCounts, Training
from islay.errors import DataError, FormulaError
from islay.formula.grammar import Formula, parse_formula
from islay.formula.syntax import Node
from islay.formula.terms import Terms, expand
from islay.runtime.job import Job


def prepare(
    formula_text: str | None,
    X: Any,
    y: Any,
    sample_weight: Any,
    job: Job,
    *,
    classify: bool,
    drop_missing: bool,
    coding: Coding = MODEL_MATRIX,
) -> Training:
    formula = None if formula_text is None else parse_formula(formula_text)
    table = as_table(X)
    if formula is not None and isinstance(table, ArrayTable) and sparse.issparse(table.matrix):
        raise FormulaError("A formula would make sparse input dense. Pass the matrix and y without a formula.")
    response_node = formula.response if formula else None
    outcome = Outcome(response_node, table, y, classify)
    terms, names = choose_predictors(formula, table, coding)
    columns = replace(table.read_as_typed(names), may_miss=coding.allows_missing and not drop_missing)

    weights = read_weights(sample_weight, table.n_rows)
    keep = weights > 0
    weightless = table.n_rows - int(np.count_nonzero(keep))
    if drop_missing:
        keep &= columns.complete_rows() & outcome.complete_rows()
        if not keep.any():
            columns.require_usable("With missing='drop' no row is left. Leave out the emptiest columns.")
            raise DataError("No row is left: the response is missing in every one.")
    if not keep.all():
        columns, weights = columns.take(keep), weights[keep]
    if terms is None and (columns.factors or coding.takes_smooths):
        terms = main_effects(names)
    set_aside: tuple[Node, ...] = ()
    if terms is not None and coding.takes_smooths:
        terms, set_aside = smooth_terms.set_aside(
            terms, partial(smooth_terms.has_many_values, columns), formula.predictors.names() if formula else ()
        )
    is_plain = terms is None or (not columns.factors and terms == main_effects(names))
    profile = profile_of(columns, weights, job, reads_all=not (is_plain and coding.notices_gaps))
    has_gaps = not columns.may_miss and any(factor.codes.min() < 0 for factor in columns.factors.values())
    if not profile.is_finite or has_gaps:
        columns.require_usable(REMEDY)
        raise DataError("Some values are so large that they cannot be added up. Use larger units.")

    constants: Constants = {}
    values = outcome.take(keep, REMEDY, constants, weights)
    name, response_node = response_name(response_node, y), response_node_for(response_node, y)
    classes, target = outcome.learn_classes(values, name) if isinstance(values, Factor) else (None, values)
    response = Response(name, response_node.text if response_node else None, constants, classes)

    levels = {name: own.labels[own.is_used] for name, own in columns.factors.items()}
    refuse_identifiers(levels, len(columns), formula)
    refuse_numbered_rows(columns, formula)
    encoding = None if terms is None or is_plain else learn_encoding(terms, columns, weights, coding.levels_as_codes)
    inputs = learn_inputs(table, names, columns, weights, profile, numbers_used_as_factors(terms, columns.factors))
    design = Design(inputs, encoding, response)
    counts = RowCounts(table.n_rows, weightless, table.n_rows - weightless - len(columns))
    return Training(design, columns, target, weights, counts, set_aside)


def read_weights(sample_weight: Any, n_rows: int, may_all_be_zero: bool = False) -> np.ndarray:
    if sample_weight is None:
        return np.ones(n_rows)
    if np.isscalar(sample_weight):
        sample_weight = np.full(n_rows, sample_weight)
    weights = Vector.of("sample_weight", sample_weight).numbers()
    if len(weights) != n_rows:
        raise DataError(f"X has {n_rows:,} rows, but sample_weight has {len(weights):,}. They must match.")
    if len(bad := np.flatnonzero(~(np.isfinite(weights) & (weights >= 0)))):
        raise DataError(
            f"sample_weight must be finite and not negative, but is {weights[bad[0]]:g} {rows_text(bad[:1])}."
        )
    if not (may_all_be_zero or weights.any()):
        raise DataError("Every sample_weight is zero, which leaves no rows. Give some a positive weight.")
    return weights


def response_node_for(left: Node | None, y: Any) -> Node | None:
    """y is used as it is, and may or may not be what an expression on the left describes."""
    return None if y is not None and left and left.kind != "name" else left


def response_name(left: Node | None, y: Any) -> str:
    if node := response_node_for(left, y):
        return node.label
    return name if isinstance(name := getattr(y, "name", None), str) and name else "y"


def columns_read(formula_text: str | None, table: Table, coding: Coding) -> Sequence[str]:
    """By the predictors and the response."""
    formula = None if formula_text is None else parse_formula(formula_text)
    return [
        *choose_predictors(formula, table, coding)[1],
        *(formula.response.names() if formula and formula.response else ()),
    ]


def choose_predictors(formula: Formula | None, table: Table, coding: Coding) -> tuple[Terms | None, Sequence[str]]:
    """The terms, if there is a formula, and the columns that they read, in the table's order."""
    if formula is None:
        return None, table.names
    require_columns(formula.predictors.names(), table, FormulaError, "The formula uses")
    claimed = smooth_terms.claimed_names(formula.predictors) if coding.takes_smooths else []
    terms = expand(
        formula.predictors, without(table.names, claimed + (formula.response.names() if formula.response else []))
    )
    variables = {node for term in terms.terms for node in term}
    if formula.response in variables:
        raise FormulaError(f"{formula.response.text!r} is the response, so it cannot be a predictor too.")
    used = {name for node in variables for name in node.names()}
    return terms, [name for name in table.names if name in used]


def numbers_used_as_factors(terms: Terms | None, factor_names: Collection[str]) -> list[str]:
    variables = dict.fromkeys(node for term in (terms.terms if terms else ()) for node in term)
    variables = dict.fromkeys(node.operands[0] if smooth_terms.is_carrier(node) else node for node in variables)
    names = (name for node in variables if node.kind == "call" and node.value == "factor" for name in node.names())
    return [name for name in dict.fromkeys(names) if name not in factor_names]
