"""A pass over the partitions of a Dask DataFrame, which gathers the statistics that a design is learned from.

In memory, knots, levels and medians are computed from whole columns. Here no process ever holds a whole column. Instead
a `FirstPass` is applied to each partition, where that partition is, and returns a small `PassStatistics`. Statistics
merge by `+`, in the partitions' order, and the result describes the whole table. Their size depends on the numbers of
columns and levels, and is bounded however many rows there are.

A pass gathers up to four things:

1. For a call that learns from its argument, such as ns(x, 4) or scale(x), a sketch of that argument.
2. For a variable of the formula, its levels with their weights, or its number of columns.
3. For a smooth's covariate, its distinct values, among which the knots are placed.
4. Once only, the `TableStatistics`: ranges, means, medians, missing values, and sums of the response.

One pass is enough unless a call that learns stands inside another expression, as in ns(scale(x), 4).
`design.dask.summary` decides which passes to make, and reads their results.

Two kinds of weight occur. `weights` are those of the model. `repeats` are the number of observations that each row
stands for: its weight if the weights are frequencies, and 1 otherwise. The design is learned from the repeats.
"""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, TypeVar

import numpy as np

from islay.data.columns import Columns, Factor, Values
from islay.data.dates import DateType
from islay.data.partitions import Partition
from islay.data.sketches import ColumnMoments, DistinctSketch, QuantileSketch
from islay.data.table import InputTable
from islay.design.coding import Coding
from islay.design.dask.sums import LevelSums, NumericSums, RangeSums, ResponseSums
from islay.design.handling import MISSING_REMEDY, Handling
from islay.design.imputation import MissingPattern
from islay.design.inputs import known_levels
from islay.design.response import MAX_CLASSES, RawResponse, learn_classes
from islay.design.row_selection import RowTally, select_rows
from islay.design.terms.basis_terms import bases_in
from islay.design.terms.call import Call, Constants, Scope
from islay.design.terms.conditional import is_conditional
from islay.design.terms.expressions import evaluate
from islay.design.terms.factor_terms import factor_calls, gives_levels, references
from islay.design.terms.known_rows import is_imputed_by_mean, known_rows
from islay.design.weights import Weighting, read_weights, repeats_of, with_trials
from islay.errors import DataError, FormulaError
from islay.formula.syntax import Node

Key = TypeVar("Key", bound=Hashable)


class UsedRows(NamedTuple):
    """The rows of one partition that the fit uses."""

    columns: Columns
    weights: np.ndarray
    repeats: np.ndarray
    raw_response: RawResponse  # of all the partition's rows
    keep: np.ndarray  # the mask that picks the used rows from those
    tally: RowTally

    @property
    def trials(self) -> np.ndarray | None:
        return None if self.raw_response.trials is None else self.raw_response.trials[self.keep]

    @property
    def model_weights(self) -> np.ndarray:
        return with_trials(self.weights, self.trials)

    def response(self, constants: Constants) -> Values:
        return self.raw_response.take(self.keep, MISSING_REMEDY, constants)


@dataclass(frozen=True)
class PartitionReader:
    """Reads each partition with the column types that were decided for the whole table."""

    number_names: Sequence[str]
    factor_names: Sequence[str]
    dates: dict[str, DateType]
    left_side: Node | None  # of the formula
    classify: bool
    handling: Handling
    coding: Coding
    weighting: Weighting | None = None

    @property
    def imputes(self) -> bool:
        return self.handling.imputes_for(self.coding)

    def read(self, partition: Partition) -> UsedRows:
        """Return the rows that the fit uses, with their weights on the scale of the fit."""
        table, missing = partition.table, self.handling.missing
        response = RawResponse(self.left_side, table, partition.y, self.classify, self.handling.is_binomial)
        columns = table.read(self.number_names, self.factor_names, self.dates)
        columns = replace(columns, allows_missing=self.handling.keeps_incomplete_for(self.coding))
        weights = read_weights(partition.sample_weight, table, may_all_be_zero=True, may_be_missing=missing != "raise")
        keep, tally = select_rows(columns, response, weights, self.handling)
        if tally.n_used < tally.n_given:
            columns = columns.take(keep)
            weights = weights[keep]
        if self.weighting:
            weights = self.weighting.scaled(weights)
        return UsedRows(columns, weights, repeats_of(weights, self.weighting), response, keep, tally)


@dataclass(frozen=True)
class TableStatistics:
    """The statistics that do not depend on the formula's terms. The dicts are by the column's name."""

    ranges: RangeSums  # of the numeric columns
    response: ResponseSums
    n_observations: float  # the sum of the repeats
    min_weight: float
    numeric_levels: dict[str, LevelSums]  # of the numeric columns that the formula uses as factors
    missing_patterns: dict[str, MissingPattern]  # only if the model imputes
    quantiles: dict[str, QuantileSketch]  # for the medians, only if the model imputes

    def followed_by(self, later: "TableStatistics", offset: int) -> "TableStatistics":
        """Merge with the statistics of rows that start `offset` rows further down the table."""
        return TableStatistics(
            self.ranges + later.ranges,
            self.response + later.response.shifted(offset),
            self.n_observations + later.n_observations,
            min(self.min_weight, later.min_weight),
            _merged(self.numeric_levels, later.numeric_levels),
            _merged(self.missing_patterns, later.missing_patterns),
            _merged(self.quantiles, later.quantiles),
        )


@dataclass(frozen=True)
class PassStatistics:
    """What a pass found in one partition, or in several consecutive ones.

    An expression is absent from its dict if its columns are known in none of these rows.
    """

    tally: RowTally
    n_used_by_partition: dict[int, int]
    arguments: dict[Node, ColumnMoments | QuantileSketch] = field(default_factory=dict)  # by the call that learns
    variables: dict[Node, LevelSums | NumericSums] = field(default_factory=dict)
    covariates: dict[Node, DistinctSketch] = field(default_factory=dict)
    table: TableStatistics | None = None  # None if it was not asked for, or if no row is used
    orders: Constants = field(default_factory=dict)  # the levels that comparisons found in their ordered factors

    def __add__(self, later: "PassStatistics") -> "PassStatistics":
        offset = self.tally.n_given
        if later.table is None:
            table = self.table
        elif self.table is None:
            table = replace(later.table, response=later.table.response.shifted(offset))
        else:
            table = self.table.followed_by(later.table, offset)
        for text in self.orders.keys() & later.orders.keys():
            if self.orders[text] != later.orders[text]:
                raise DataError(
                    f"The partitions give {text!r} different levels. List them with ordered(x, levels = c(...))."
                )
        return PassStatistics(
            self.tally.merge(later.tally),
            self.n_used_by_partition | later.n_used_by_partition,
            _merged(self.arguments, later.arguments),
            _merged(self.variables, later.variables),
            _merged(self.covariates, later.covariates),
            table,
            self.orders | later.orders,
        )


def _merged(first: Mapping[Key, Any], second: Mapping[Key, Any]) -> dict[Key, Any]:
    """Unite two dicts, adding the values of the keys that both have."""
    return {**first, **{key: first[key] + value if key in first else value for key, value in second.items()}}


@dataclass(frozen=True)
class FirstPass:
    """What one pass is to gather. It is sent to the workers, and called on each partition.

    `constants` holds what earlier passes have learned. It must be enough to evaluate the `variables`, the `covariates`
    and the arguments of the `learning_calls`, and also the response if the pass `gathers_table`.
    """

    reader: PartitionReader
    constants: Constants
    learning_calls: Sequence[Node]
    variables: Sequence[Node]
    covariates: Sequence[Node]
    numbers_as_factors: Sequence[str]
    gathers_table: bool

    def __call__(self, partition: Partition) -> PassStatistics:
        copy = replace(self, constants=dict(self.constants))  # a comparison adds to them, and threads share this object
        statistics = copy._summarise(partition)
        return replace(
            statistics, orders={text: copy.constants[text] for text in copy.constants.keys() - self.constants.keys()}
        )

    def _summarise(self, partition: Partition) -> PassStatistics:
        used = self.reader.read(partition)
        statistics = PassStatistics(used.tally, {partition.number: used.tally.n_used})
        if not used.tally.n_used:
            return statistics
        (used.columns.invalid_values() | used.raw_response.invalid_values(used.keep)).refuse(MISSING_REMEDY)
        return replace(
            statistics,
            arguments=self._sketch_arguments(used),
            variables=self._summarise_variables(used, partition.table),
            covariates=self._sketch_covariates(used),
            table=self._summarise_table(used, partition) if self.gathers_table else None,
        )

    def _known_rows(self, node: Node, columns: Columns, repeats: np.ndarray) -> tuple[Scope, np.ndarray]:
        """Return the rows in which an expression's columns are known, ready to evaluate it on, and their repeats."""
        scope, is_known = known_rows(node, Scope(columns, self.constants))
        return scope, repeats if is_known is None else repeats[is_known]

    def _sketch_arguments(self, used: UsedRows) -> dict[Node, ColumnMoments | QuantileSketch]:
        """Sketch the argument of each call that learns. scale() and mean() need moments, and the others quantiles."""
        sketches: dict[Node, ColumnMoments | QuantileSketch] = {}
        predictor_names = {*self.reader.number_names, *self.reader.factor_names}
        for call in self.learning_calls:
            is_predictor = predictor_names.issuperset(call.names())  # or else it is in the response, as in scale(y)
            columns = used.columns if is_predictor else used.raw_response.columns.take(used.keep)
            scope, repeats = self._known_rows(learned_argument(call), columns, used.repeats)
            if len(repeats):
                x = Call(call, scope).column(evaluate(learned_argument(call), scope))
                sketches[call] = (ColumnMoments if call.value in ("scale", "mean") else QuantileSketch).of(x, repeats)
        return sketches

    def _summarise_variables(self, used: UsedRows, table: InputTable) -> dict[Node, LevelSums | NumericSums]:
        summaries: dict[Node, LevelSums | NumericSums] = {}
        for node in self.variables:
            scope, repeats = self._known_rows(node, used.columns, used.repeats)
            if not len(repeats):
                continue
            values = evaluate(node, scope)
            if isinstance(values, Factor):
                summaries[node] = LevelSums.of(node.label, values, _declared_order(node, values, table), repeats)
            else:
                needs_mean = self.reader.imputes and is_imputed_by_mean(node)
                summaries[node] = NumericSums.of(values, repeats if needs_mean else None)
        return summaries

    def _sketch_covariates(self, used: UsedRows) -> dict[Node, DistinctSketch]:
        sketches = {}
        for node in self.covariates:
            scope, repeats = self._known_rows(node, used.columns, used.repeats)
            if len(repeats) and not isinstance(values := evaluate(node, scope), Factor):
                sketches[node] = DistinctSketch.of(values, repeats)
        return sketches

    def _summarise_table(self, used: UsedRows, partition: Partition) -> TableStatistics:
        columns, repeats = used.columns, used.repeats
        numbers = {name: np.asarray(columns[name]) for name in self.reader.number_names}
        numeric_levels = {}
        for name in self.numbers_as_factors:
            factor, known_repeats = known_levels(columns, name, repeats)
            if len(factor):
                numeric_levels[name] = LevelSums.of(name, factor, None, known_repeats)
        missing_patterns, quantiles = {}, {}
        if self.reader.imputes:
            missing_patterns = MissingPattern.by_column(columns, partition.number)
            for name, x in numbers.items():
                if (is_known := ~np.isnan(x)).any():
                    quantiles[name] = QuantileSketch.of(x[is_known], repeats[is_known])
        return TableStatistics(
            ranges=RangeSums.of(list(numbers.values()), repeats),
            response=self._sum_response(used, partition.table),
            n_observations=float(repeats.sum()),
            min_weight=float(used.model_weights.min()),
            numeric_levels=numeric_levels,
            missing_patterns=missing_patterns,
            quantiles=quantiles,
        )

    def _sum_response(self, used: UsedRows, table: InputTable) -> ResponseSums:
        y, raw = used.response(self.constants), used.raw_response
        if isinstance(y, Factor) and len(y.labels) > MAX_CLASSES:
            learn_classes(y, "the response", raw.declares_classes)  # raises before so many labels are sent anywhere
        order = raw.vector.categories if isinstance(y, Factor) and raw.vector else None
        if isinstance(y, Factor) and raw.node is not None and raw.vector is None:
            order = _declared_order(raw.node, y, table)
        return ResponseSums.of(y, order, used.model_weights, used.columns.positions)


def learned_argument(call: Node) -> Node:
    """Return the argument that a call learns from, such as the x of ns(x, 4) or of ns(df=4, x=x)."""
    if (argument := call.argument(0, "x")) is None:
        raise FormulaError(f"{call.text!r} needs a column.")
    return argument


def _declared_order(node: Node, values: Factor, table: InputTable) -> list[Any] | None:
    """Return the levels of a variable that come first, in order, or None if all of them are to be sorted."""
    calls = factor_calls(node)
    if any(map(gives_levels, calls)):
        return values.labels.tolist()
    source = (calls[-1].argument(0, "x") if calls else None) or node
    is_computed = any(map(is_conditional, source.walk())) or (values.labels.dtype == bool and source.kind != "name")
    if not is_computed and any(basis.makes_bins for _, basis in bases_in(node)):
        return values.labels.tolist()
    order = None if is_computed else table.vector(node.names()[0]).categories
    first = references(node)
    return [*first, *(order or ())] if first else order
