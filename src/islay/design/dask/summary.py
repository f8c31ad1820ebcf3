"""The summary of a Dask DataFrame's columns: which passes are made to gather it, and how their results are read.

A call such as ns(x, 4) learns its knots from its argument. A pass sketches that argument as a short weighted column,
and the call is then evaluated on the sketch, by the same code that would see the whole column in memory. Until then an
expression that contains the call cannot be evaluated, so it waits for the next pass. There are therefore as many passes
as such calls are nested deep, and nearly always just one.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from islay.data.columns import Columns, Values
from islay.data.partitions import Partitions
from islay.data.sketches import ColumnMoments, DistinctSketch, QuantileSketch
from islay.design.coding import Coding
from islay.design.dask.first_pass import FirstPass, PartitionReader, PassStatistics, TableStatistics, learned_argument
from islay.design.dask.sums import LevelSums, NumericSums
from islay.design.imputation import median_of
from islay.design.inputs import FactorLevels, NumericStatistics, overflow_error
from islay.design.learning import ColumnSummary, Predictors, ResponseSummary, numbers_used_as_factors
from islay.design.terms import smooth_terms
from islay.design.terms.call import Scope
from islay.design.terms.encoding import main_effects
from islay.design.terms.expressions import evaluate, is_indicator, learning_calls, operand_value
from islay.design.terms.factor_terms import is_factor_call
from islay.design.terms.statistics import is_statistic
from islay.design.terms.variables import NO_LEVELS, WeightedValues
from islay.design.training import SortedColumn
from islay.errors import DataError, listing
from islay.formula import syntax
from islay.formula.syntax import Node


class PartitionedSummary(ColumnSummary):
    """A summary that is gathered when it is made, and answers every question without another pass.

    `response_node` describes the response. It is evaluated on the table unless `has_y`.
    """

    table: TableStatistics
    n_used_by_partition: np.ndarray

    def __init__(
        self,
        partitions: Partitions,
        reader: PartitionReader,
        predictors: Predictors,
        coding: Coding,
        response_name: str,
        response_node: Node | None,
        has_y: bool,
    ) -> None:
        self.weighting = reader.weighting
        self.number_names = reader.number_names
        self.factor_names = reader.factor_names
        self.dates = reader.dates
        self.constants = {}
        self._arguments: dict[Node, ColumnMoments | QuantileSketch] = {}
        self._learned_calls: dict[Node, Values] = {}  # each call's values on the sketch of its argument
        self._variables: dict[Node, LevelSums | NumericSums] = {}
        self._covariates: dict[Node, DistinctSketch] = {}

        self._make_passes(partitions, reader, predictors, coding, None if has_y else response_node)
        self.missing_patterns = self.table.missing_patterns
        self.statistics = self._numeric_statistics(reader.imputes)
        self.response = self._response_summary(response_name, response_node, reader.classify)

    def _make_passes(
        self,
        partitions: Partitions,
        reader: PartitionReader,
        predictors: Predictors,
        coding: Coding,
        response: Node | None,
    ) -> None:
        """Make passes until every expression has been summarised. Each takes all that can be evaluated so far."""
        variables, covariates, numbers_as_factors = self._wanted(predictors, coding)
        responses = [response] if response else []
        table = None
        while variables or covariates or table is None:
            pending = [*variables, *covariates, *(responses if table is None else ())]
            calls = dict.fromkeys(call for node in pending for call in self._unlearned_calls(node))
            first_pass = FirstPass(
                reader,
                dict(self.constants),
                learning_calls=[call for call in calls if self._unlearned_calls(call) == [call]],  # the innermost
                variables=[node for node in variables if not self._unlearned_calls(node)],
                covariates=[node for node in covariates if not self._unlearned_calls(node)],
                numbers_as_factors=numbers_as_factors,
                gathers_table=table is None and not any(map(self._unlearned_calls, responses)),
            )
            statistics = partitions.fold(first_pass)
            if statistics is None:
                raise DataError("The table has no rows.")
            self._record(statistics, len(partitions))
            table = table or statistics.table
            for call in first_pass.learning_calls:
                self._learn(call)
            # A variable that is itself a call that learns is now known from its sketch, and needs no further pass.
            finished = {*first_pass.variables, *self._learned_calls}
            variables = [node for node in variables if node not in finished]
            covariates = [node for node in covariates if node not in first_pass.covariates]
        self.table = table

    def _wanted(self, predictors: Predictors, coding: Coding) -> tuple[list[Node], list[Node], list[str]]:
        """Return all that the design may ask about: variables, smooths' covariates and numbers used as factors.

        A GAM makes a smooth of each column under `.` that has enough distinct values. That is not known yet, so such a
        column is summarised both as a variable and as a covariate.
        """
        terms = predictors.terms or main_effects(predictors.names)
        covariates = []
        if coding.takes_smooths:
            terms, specials = smooth_terms.split_specials(terms, lambda _: False, predictors.named, self.factor_names)
            splines = [call for call in specials if call.value != "offset" and not smooth_terms.is_random_effect(call)]
            covariates = [node for call in splines for node in smooth_terms.covariates(call)]
            covariates += [syntax.name(name) for name in self.number_names if name not in predictors.named]
        elif coding.takes_offsets:
            terms, _ = smooth_terms.split_specials(terms, lambda _: False, (), is_taken=smooth_terms.is_offset)
        variables = [*terms.variables, *map(syntax.name, self.factor_names)]
        return (
            [node for node in dict.fromkeys(variables) if not is_indicator(node)],
            list(dict.fromkeys(covariates)),
            numbers_used_as_factors(terms, self.factor_names, self.dates),
        )

    def _unlearned_calls(self, node: Node) -> list[Node]:
        """Return the calls in an expression, itself included, that have yet to learn from their arguments."""
        calls = learning_calls(node)
        return [call for call in calls if call not in self._learned_calls and call.text not in self.constants]

    def _record(self, statistics: PassStatistics, n_partitions: int) -> None:
        # Messages list the columns in the order that a table in memory gives.
        n_missing = statistics.tally.n_missing
        names = [name for name in (*self.number_names, *self.factor_names) if name in n_missing]
        self.tally = statistics.tally._replace(n_missing={name: n_missing[name] for name in names})
        self.tally.require_rows()
        n_used = statistics.n_used_by_partition
        self.n_used_by_partition = np.array([n_used.get(number, 0) for number in range(n_partitions)], np.int64)
        self.constants |= statistics.orders
        self._arguments |= statistics.arguments
        self._variables |= statistics.variables
        self._covariates |= statistics.covariates

    def _learn(self, call: Node) -> None:
        """Evaluate a call on the sketch of its argument, which adds what it learns to the `constants`.

        The argument may be an expression, as in ns(log(x), 4). The sketch holds that expression's values, so it is put
        in a column that is named by the expression's text, and the call is rewritten to read that column. The call
        keeps its text, under which its constants are stored.
        """
        if call not in self._arguments:
            raise DataError(f"{call.label!r} is missing in every row. Leave it out.")
        sketch = self._arguments[call]
        argument = learned_argument(call)
        column = syntax.name(argument.text)

        def substituted(operand: Node) -> Node:
            if operand.kind == "keyword" and operand.operands == (argument,):
                return replace(operand, operands=(column,))
            return column if operand == argument else operand

        dates = {argument.text: self.dates[argument.label]} if argument.label in self.dates else {}
        columns = Columns(sketch.values[:, None], [argument.text], np.arange(len(sketch.values)), dates=dates)
        rewritten = replace(call, operands=tuple(map(substituted, call.operands)))
        scope = Scope(columns, self.constants, sketch.weights)
        if is_statistic(call):
            operand_value(rewritten, scope)
        else:
            self._learned_calls[call] = evaluate(rewritten, scope)

    def _numeric_statistics(self, imputes: bool) -> NumericStatistics:
        """Return the ranges, means and medians. All are 0 for a column that is missing in every row."""
        ranges = self.table.ranges
        if not (np.isfinite(ranges.sums).all() and np.isfinite(self.table.response.weighted_sums).all()):
            raise overflow_error()
        has_values = ranges.known_weights > 0
        low, high = np.where(has_values, ranges.low, 0), np.where(has_values, ranges.high, 0)
        mean = np.clip(ranges.sums / np.where(has_values, ranges.known_weights, 1), low, high)
        if not imputes:
            return NumericStatistics(low, high, mean)
        sketches = map(self.table.quantiles.get, self.number_names)
        medians = [median_of(sketch.values, sketch.weights) if sketch else 0.0 for sketch in sketches]
        return NumericStatistics(low, high, mean, np.array(medians))

    def _response_summary(self, name: str, node: Node | None, classify: bool) -> ResponseSummary:
        by_class = self.table.response.by_class
        texts = [part.text for part in node.walk()] if node else []
        constants = {text: learned for text, learned in self.constants.items() if text in texts}
        declares_classes = by_class.order is not None or bool(node and is_factor_call(node))
        return ResponseSummary(name, node, constants, by_class.factor if classify else np.ones(1), declares_classes)

    def has_many_values(self, name: str) -> bool:
        sketch = self._covariates.get(syntax.name(name))
        return sketch is not None and len(sketch.values) >= smooth_terms.MIN_VALUES_TO_SMOOTH

    def levels_of(self, name: str) -> FactorLevels:
        levels = self.table.numeric_levels.get(name) or self._variables.get(syntax.name(name))
        if isinstance(levels, LevelSums):
            return FactorLevels.of(levels.factor, levels.weights)
        return FactorLevels.of(NO_LEVELS, np.empty(0))

    def values_of(self, node: Node) -> WeightedValues:
        """Return a few weighted rows that have the variable's levels and their totals, or its shape and its mean."""
        if is_indicator(node):
            return WeightedValues(np.zeros(1), np.ones(1), 0.0)
        if smooth_terms.is_covariate_term(node) and node not in self._variables:
            node = node.operands[0]  # a column under `.` that became a smooth was summarised under its name
        summary = self._variables.get(node)
        if node in self._learned_calls:
            values, weights = self._learned_calls[node], self._arguments[node].weights
        elif isinstance(summary, LevelSums):
            values, weights = summary.factor, summary.weights
        elif isinstance(summary, NumericSums):
            return WeightedValues(summary.mean[None], np.ones(1), 0.0)  # only a factor needs its missing weight
        else:
            values, weights = np.empty(0), np.empty(0)
        is_incomplete = not len(weights) or any(name in self.missing_patterns for name in node.names())
        missing_weight = max(self.table.n_observations - weights.sum(), 0.0) if is_incomplete else 0.0
        return WeightedValues(values, weights, missing_weight)

    def sorted_column(self, covariate: Node) -> SortedColumn:
        """Return the values of a smooth's covariate, or quantiles of them if they are very many."""
        sketch = self._covariates[covariate]
        return SortedColumn(sketch.values, sketch.rows.values, sketch.rows.weights.cumsum())

    def sketch_notes(self, specials: Sequence[Node]) -> tuple[str, ...]:
        """Return a note that names the terms whose knots or cuts are approximate, if there are any."""
        approximate = [call.text for call, sketch in self._arguments.items() if not sketch.is_exact]
        for call in specials:
            sketches = map(self._covariates.get, smooth_terms.arguments(call).values())
            if call.value != "offset" and any(sketch and not sketch.is_exact for sketch in sketches):
                approximate.append(call.text)
        if not approximate:
            return ()
        return (
            f"The columns of {listing(sorted(approximate))} have too many different values to count, "
            "so knots, cuts, medians and polynomials come from a sketch of their quantiles.",
        )
