"""Learning a design from a summary of the training columns.

A fit is prepared in two steps. The first looks at the rows and yields a `ColumnSummary`: `design.preparing` does this
for a table in memory, and `design.dask.preparing` for a Dask DataFrame. The second step, `learn_design`, sees only that
summary. It holds every rule about classes, smooths, levels, imputation and notes, so the two kinds of table cannot be
treated differently.
"""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from islay.data.columns import Factor, Values
from islay.data.dates import DateType
from islay.data.table import InputTable
from islay.design.coding import Coding
from islay.design.design import Design
from islay.design.dot import Screening
from islay.design.handling import Handling
from islay.design.imputation import MissingPattern, imputation_notes, with_indicators
from islay.design.inputs import FactorLevels, Inputs, NumericStatistics
from islay.design.response import Response, learn_classes
from islay.design.row_selection import RowTally
from islay.design.terms import smooth_terms
from islay.design.terms.call import Constants
from islay.design.terms.conditional import is_conditional
from islay.design.terms.encoding import Encoding, assemble, main_effects
from islay.design.terms.factor_terms import factor_calls, gives_levels, require_references
from islay.design.terms.variables import Variable, WeightedValues, learn_variable, no_values, pooling_notes
from islay.design.training import RowCounts
from islay.design.weights import Weighting, frequency_notes
from islay.errors import DataError, listing, map_reporting_all
from islay.formula.syntax import Node
from islay.formula.terms import FormulaTerms


class Predictors(NamedTuple):
    """What the formula asks for, before any row is summarised."""

    terms: FormulaTerms | None  # None if there is no formula, and each column is simply a predictor
    names: Sequence[str]  # the columns that the terms read, in the table's order
    named: Collection[str]  # the columns that the formula mentions, as opposed to those that come from `.`
    screening: Screening


class ResponseSummary(NamedTuple):
    """The response, as far as the design needs it. `values` has each row's value, or one entry for each class."""

    name: str
    node: Node | None  # the formula's left side, if it describes the response
    constants: Constants  # what calls in it, such as scale(y), have learned
    values: Values
    declares_classes: bool  # whether it is a categorical or a call to factor()


class ColumnSummary(ABC):
    """What is known about the columns of the rows that a fit uses.

    Rows count by their frequency weights, and once each under any other weights. The methods answer questions about
    single columns and expressions, so that a table in memory computes only what is asked of it.
    """

    tally: RowTally
    weighting: Weighting | None
    number_names: Sequence[str]  # the numeric columns, dates included
    factor_names: Collection[str]
    dates: Mapping[str, DateType]
    statistics: NumericStatistics
    missing_patterns: Mapping[str, MissingPattern]  # of the incomplete columns, if the model imputes
    constants: Constants  # what calls such as ns(x, 4) have learned; complete once `values_of` has seen each variable
    response: ResponseSummary

    @abstractmethod
    def has_many_values(self, name: str) -> bool:
        """Return whether a column is numeric and has enough distinct values for a smooth."""

    @abstractmethod
    def levels_of(self, name: str) -> FactorLevels:
        """Return the levels of a factor, or of a numeric column that the formula uses as one."""

    @abstractmethod
    def values_of(self, node: Node) -> WeightedValues:
        """Return the values of a variable on the rows where its columns are known, or a summary of them."""


class LearnedDesign(NamedTuple):
    """A design, and the rest of what a fit keeps from preparing its rows."""

    design: Design
    counts: RowCounts
    specials: tuple[Node, ...]  # the calls to s(), te() and offset()
    notes: tuple[str, ...]
    target: np.ndarray  # the summary's response values, with each class replaced by its index in the model's order


def learn_design(
    table: InputTable, predictors: Predictors, summary: ColumnSummary, handling: Handling, coding: Coding, warns: bool
) -> LearnedDesign:
    """Make the design from a summary of the columns. Only the names of the `table` are used, and none of its rows."""
    tally, patterns = summary.tally, summary.missing_patterns
    dropped_notes = tally.dropped_rows_notes(warns)

    terms = predictors.terms
    needs_encoding = bool(summary.factor_names or patterns)
    if terms is None and (needs_encoding or coding.takes_smooths):
        terms = main_effects(predictors.names)
    specials: tuple[Node, ...] = ()
    if terms is not None and coding.takes_smooths:
        terms, specials = smooth_terms.split_specials(
            terms, summary.has_many_values, predictors.named, summary.factor_names
        )
    elif terms is not None and coding.takes_offsets:
        terms, specials = smooth_terms.split_specials(terms, lambda _: False, (), is_taken=smooth_terms.is_offset)

    response, target = _learn_response(summary.response, handling, coding)
    # Numeric columns that are used as they are need no encoding, and are never copied.
    encoding = None
    if terms is not None and (needs_encoding or terms != main_effects(predictors.names)):
        encoding = _learn_encoding(terms, specials, summary, handling, coding)
    with_levels = [*summary.factor_names, *numbers_used_as_factors(terms, summary.factor_names, summary.dates)]
    factor_levels = {name: summary.levels_of(name) for name in with_levels}
    variables = encoding.variables if encoding else ()
    factor_levels |= _in_formula_order(factor_levels, variables)
    if warns:  # a fold may lack a reference level that the whole table has
        _require_reference_levels(variables, response)
    inputs = Inputs.of(table, predictors.names, summary.factor_names, factor_levels, summary.statistics, summary.dates)

    notes = (
        *predictors.screening.notes,
        *dropped_notes,
        *frequency_notes(summary.weighting, tally.n_used, handling),
        *imputation_notes(patterns),
        *pooling_notes(variables),
    )
    counts = RowCounts(tally.n_given, tally.n_zero_weight, tally.n_incomplete, summary.weighting)
    return LearnedDesign(Design(inputs, encoding, response), counts, specials, notes, target)


def _in_formula_order(levels: Mapping[str, FactorLevels], variables: Sequence[Variable]) -> dict[str, FactorLevels]:
    """Return the levels of each column that the formula lists with levels=, in that order, which plots then follow."""
    return {
        name: levels[name].in_order_of(variable.kept_levels)
        for variable in variables
        if len(variable.names) == 1 and any(map(gives_levels, factor_calls(variable.node)))
        for name in levels.keys() & variable.names
    }


def _require_reference_levels(variables: Sequence[Variable], response: Response) -> None:
    for variable in variables:
        require_references(variable.node, (*variable.kept_levels, *variable.pooled))
    if response.classes is not None:
        require_references(response.node, response.classes.names)


def _learn_response(summary: ResponseSummary, handling: Handling, coding: Coding) -> tuple[Response, np.ndarray]:
    classes = None
    expression = summary.node.text if summary.node else None
    if isinstance(summary.values, Factor):
        classes, target = learn_classes(summary.values, summary.name, summary.declares_classes)
        if coding.orders_classes or handling.is_binomial:
            classes = classes.ordered_as_in_r(handling.positive)
            if classes.model_order:
                target = classes.model_codes[target]
    else:
        target = summary.values
    if not handling.is_binomial:
        return Response(summary.name, expression, summary.constants, classes), target
    if classes is not None and len(classes) > 2:
        raise DataError(
            f"The binomial family needs two classes, and {summary.name!r} has {len(classes):,}: "
            f"{listing(classes.names)}. Use LogisticRegression, or compare it with one class inside I()."
        )
    return Response(summary.name, expression, summary.constants, None, True, classes), np.asarray(target, float)


def _learn_encoding(
    terms: FormulaTerms, specials: Sequence[Node], summary: ColumnSummary, handling: Handling, coding: Coding
) -> Encoding:
    nodes, random = terms.variables, smooth_terms.random_covariate_terms(specials)
    in_interactions = {node for term in terms.terms if len(term) > 1 for node in term}

    def learn(node: Node) -> Variable:
        known = summary.values_of(node)
        if not len(known.weights):
            known = known._replace(values=no_values(node, node.label in summary.factor_names, handling))
        as_codes = smooth_terms.is_covariate_term(node) or (coding.levels_as_codes and node not in in_interactions)
        if node in random:  # its penalty shrinks a rare level, which therefore needs no pooling
            variable = learn_variable(node, known, as_codes, replace(handling, max_levels=None), coding)
            return replace(variable, is_random=variable.levels is not None)
        return learn_variable(node, known, as_codes, handling, coding)

    variables = dict(zip(nodes, map_reporting_all(learn, nodes), strict=True))
    terms, variables = with_indicators(terms, variables, summary.missing_patterns, summary.tally.n_used)
    return assemble(terms, variables, summary.constants, len(summary.number_names))


def numbers_used_as_factors(
    terms: FormulaTerms | None, factor_names: Collection[str], dates: Collection[str]
) -> list[str]:
    """Return the numeric columns that stand in a call to factor(). Plots vary them by level, and not along a grid.

    A date stays a number if only a part of it is a factor, as in factor(month(date)), and so does a column
    that only ifelse() reads.
    """
    names = []
    for variable in terms.variables if terms else ():
        for call in factor_calls(variable)[-1:]:
            argument = call.argument(0, "x")
            if call.value in ("factor", "ordered") and argument is not None and not is_conditional(argument):
                names += [name for name in argument.names() if name not in dates or argument.kind == "name"]
    return [name for name in dict.fromkeys(names) if name not in factor_names]
