"""Preparing a fit to a table in memory: from the arguments of `fit` to a design and the arrays that a method takes.

`prepare` chooses the columns and the rows, and summarises them. `design.learning` then makes the design from that
summary, by the same rules as for a Dask DataFrame.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from islay.data.columns import Columns
from islay.data.subsets import TableSubset, names_key
from islay.data.table import ArrayTable, InputTable, as_table, without
from islay.design.binomial import has_labels
from islay.design.clusters import cluster_keys, require_cluster_column
from islay.design.coding import MODEL_MATRIX, Coding
from islay.design.contingency import MAX_CELLS, RawColumns
from islay.design.dot import Screening, has_dot, screen
from islay.design.handling import MISSING_REMEDY, Handling
from islay.design.imputation import MissingPattern, medians_of
from islay.design.inputs import FactorLevels, known_levels, numeric_statistics, overflow_error, require_columns
from islay.design.learning import ColumnSummary, Predictors, ResponseSummary, learn_design
from islay.design.response import RawResponse
from islay.design.row_selection import select_rows
from islay.design.terms import smooth_terms
from islay.design.terms.call import Constants, Scope
from islay.design.terms.encoding import main_effects
from islay.design.terms.expressions import evaluate
from islay.design.terms.known_rows import known_rows
from islay.design.terms.variables import WeightedValues
from islay.design.training import Training
from islay.design.weights import WeightSummary, read_weights, repeats_of, with_trials
from islay.errors import FormulaError
from islay.formula.grammar import Formula, parse_formula
from islay.formula.syntax import Node, with_pi
from islay.formula.terms import FormulaTerms, expand
from islay.runtime.job import Job


def prepare(
    formula_text: str | None,
    X: Any,
    y: Any,
    sample_weight: Any,
    job: Job,
    *,
    classify: bool,
    handling: Handling,
    coding: Coding = MODEL_MATRIX,
) -> Training:
    """Check the arguments of `fit`, learn a design from them, and return it with the rows that the fit uses."""
    formula = None if formula_text is None else parse_formula(formula_text)
    table = as_table(X)
    is_subset = isinstance(table, TableSubset) and table.is_checked
    if formula is not None and formula.predictors.kind != "literal" and not is_subset and _is_sparse(table):
        raise FormulaError("A formula would make sparse input dense. Pass the matrix and y without a formula.")
    left_side = formula.response if formula else None
    classify = classify or (handling.is_binomial and has_labels(left_side, table, y))
    response = RawResponse(left_side, table, y, classify, handling.is_binomial)
    require_cluster_column(handling.cluster, table)
    terms, names, columns, screening = read_predictors(formula, table, coding, handling, sample_weight)

    name, node = response_name(left_side, y), response_node_for(left_side, y)
    summary = _SummaryInMemory(table, columns, response, name, node, sample_weight, handling, coding, job)
    predictors = Predictors(terms, names, formula.predictors.names() if formula else (), screening)
    design, counts, specials, notes, target = learn_design(table, predictors, summary, handling, coding, not is_subset)
    weights = with_trials(summary.weights, summary.trials)
    clusters = cluster_keys(handling.cluster, table, summary.columns.positions)
    return Training(
        design, summary.columns, target, weights, counts, specials, notes, trials=summary.trials, clusters=clusters
    )


class _SummaryInMemory(ColumnSummary):
    """A summary that keeps the rows used, as `columns` and `weights`, and answers each question from them."""

    def __init__(
        self,
        table: InputTable,
        columns: Columns,
        response: RawResponse,
        response_name: str,
        response_node: Node | None,
        sample_weight: Any,
        handling: Handling,
        coding: Coding,
        job: Job,
    ) -> None:
        imputes = handling.imputes_for(coding)
        columns = replace(columns, allows_missing=handling.keeps_incomplete_for(coding))
        weights = read_weights(sample_weight, table, may_be_missing=handling.missing != "raise")
        keep, tally = select_rows(columns, response, weights, handling)
        tally.require_rows()
        if tally.n_used < tally.n_given:
            columns = columns.take(keep)
            weights = weights[keep]

        self.weighting = None
        if sample_weight is not None:

            def are_cells() -> bool:
                if _is_sparse(table) or tally.n_used > MAX_CELLS:
                    return False
                return RawColumns.of(table, response, keep).are_cells()

            weight_summary = WeightSummary.of(weights, response.has_proportions(keep))
            self.weighting = weight_summary.weighting(handling, coding, sample_weight, are_cells)
            weights = self.weighting.scaled(weights)
        repeats = repeats_of(weights, self.weighting)

        # A missing or infinite number shows in its column's mean, so a sound table needs no separate search for one.
        statistics = numeric_statistics(columns, repeats, job)
        lacks_level = not columns.allows_missing and any(factor.codes.min() < 0 for factor in columns.factors.values())
        if not statistics.is_finite or lacks_level or response.invalid_values(keep):
            (columns.invalid_values() | response.invalid_values(keep)).refuse(MISSING_REMEDY)
            raise overflow_error()

        self.columns = columns
        self.weights = weights
        self.trials = None if response.trials is None else response.trials[keep]
        self._repeats = repeats
        self.tally = tally
        self.number_names = columns.number_names
        self.factor_names = columns.factors
        self.dates = columns.dates
        self.statistics = statistics._replace(median=medians_of(columns, repeats)) if imputes else statistics
        self.missing_patterns = MissingPattern.by_column(columns) if imputes else {}
        self.constants = {}
        constants: Constants = {}
        values = response.take(keep, MISSING_REMEDY, constants, repeats)
        self.response = ResponseSummary(response_name, response_node, constants, values, response.declares_classes)

    def has_many_values(self, name: str) -> bool:
        return smooth_terms.has_many_values(self.columns, name)

    def levels_of(self, name: str) -> FactorLevels:
        return FactorLevels.of(*known_levels(self.columns, name, self._repeats))

    def values_of(self, node: Node) -> WeightedValues:
        """Evaluate a variable. Its calls, such as ns(x, 4), learn their `constants` as they are evaluated."""
        scope, is_known = known_rows(node, Scope(self.columns, self.constants, self._repeats))
        weights = self._repeats if is_known is None else self._repeats[is_known]
        values = evaluate(node, scope) if len(weights) else np.empty(0)
        return WeightedValues(values, weights, 0.0 if is_known is None else self._repeats[~is_known].sum())


def _whole_table(table: InputTable) -> InputTable:
    return table.whole if isinstance(table, TableSubset) else table


def _is_sparse(table: InputTable) -> bool:
    whole = _whole_table(table)
    return isinstance(whole, ArrayTable) and sparse.issparse(whole.matrix)


def read_predictors(
    formula: Formula | None, table: InputTable, coding: Coding, handling: Handling, sample_weight: Any = None
) -> tuple[FormulaTerms | None, Sequence[str], Columns, Screening]:
    """Return the terms, the names of the columns that they read, those columns, and what `.` made of the table."""
    terms, names = choose_predictors(formula, table, coding, sample_weight=sample_weight, cluster=handling.cluster)
    whole = _whole_table(table)
    if not has_dot(formula) or isinstance(whole, ArrayTable):
        return terms, names, table.read_as_typed(names), Screening()
    leaves_out_empty = handling.missing == "impute"
    columns = None
    if isinstance(table, TableSubset):  # every fold must have the same columns, so the whole table decides
        key = "screening", formula, names_key(names), leaves_out_empty
        screening = table.cached(key, lambda: screen(whole.read_as_typed(names), formula, leaves_out_empty))
    else:
        columns = table.read_as_typed(names)
        screening = screen(columns, formula, leaves_out_empty)
    if screening:
        terms, names = choose_predictors(formula, table, coding, screening, sample_weight, handling.cluster)
    if columns is None or screening.left_out:
        columns = table.read_as_typed(names)
    return terms, names, columns, screening


def choose_predictors(
    formula: Formula | None,
    table: InputTable,
    coding: Coding,
    screening: Screening | None = None,
    sample_weight: Any = None,
    cluster: str | None = None,
) -> tuple[FormulaTerms | None, Sequence[str]]:
    """Return the terms, and the names of the columns that they read, in the table's order.

    The terms are None if there is no formula and each column is simply a predictor. `.` stands for every column but
    those of the response, the weights, the clusters, the smooths and the offsets, and those that the `screening` leaves
    out.
    """
    available = without(table.names, list(screening.left_out)) if screening else table.names
    for name in (sample_weight, cluster):
        if isinstance(name, str) and name not in (formula.predictors.names() if formula else ()):
            available = without(available, [name])
    if formula is None:
        return screening.with_calendar_terms(main_effects(available), None) if screening else None, available

    formula = replace(formula, predictors=with_pi(formula.predictors, table.names))
    require_columns(formula.predictors.names(), table, FormulaError, "The formula uses")
    outside_dot = formula.response.names() if formula.response else []
    if coding.takes_smooths or coding.takes_offsets:
        outside_dot += smooth_terms.covariate_names(formula.predictors)
    terms = expand(formula.predictors, without(available, outside_dot))
    variables = terms.variables
    if formula.response in variables:
        raise FormulaError(f"{formula.response.text!r} is the response, so it cannot be a predictor too.")
    used = {name for node in variables for name in node.names()}
    if screening:
        terms = screening.with_calendar_terms(terms, formula)
    return terms, [name for name in available if name in used]


def columns_read(formula_text: str | None, table: InputTable, coding: Coding) -> Sequence[str]:
    """Return the names of the columns that the predictors and the response read."""
    formula = None if formula_text is None else parse_formula(formula_text)
    _, names = choose_predictors(formula, table, coding)
    return [*names, *(formula.response.names() if formula and formula.response else ())]


def response_node_for(left_side: Node | None, y: Any) -> Node | None:
    """Return the formula's left side if it describes the response.

    A given `y` is used as it is, so an expression such as log(price) may not be true of it, and is dropped.
    """
    return None if y is not None and left_side and left_side.kind != "name" else left_side


def response_name(left_side: Node | None, y: Any) -> str:
    """Return the response's name for summaries and plots: the formula's left side, the name of `y`, or "y"."""
    if node := response_node_for(left_side, y):
        return node.label
    name = getattr(y, "name", None)
    return name if isinstance(name, str) and name else "y"
