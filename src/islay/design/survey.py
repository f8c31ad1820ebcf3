"""What one pass over a partitioned table finds out. Each partition gives a small summary, and those merge."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from islay.data.columns import Columns, Factor, Values
from islay.data.partitions import Partition
from islay.data.table import Table
from islay.design.basis_terms import bases_in
from islay.design.call import Call, Constants, Scope
from islay.design.expressions import evaluate
from islay.design.preparing import read_weights
from islay.design.response import MOST_CLASSES, Outcome
from islay.design.sketches import Distinct, Levels, Moments, Quantiles
from islay.design.training import REMEDY
from islay.errors import FormulaError
from islay.formula.syntax import Node


class Used(NamedTuple):
    """A partition's rows that count."""

    columns: Columns
    weights: np.ndarray
    outcome: Outcome
    keep: np.ndarray
    weightless: int

    def response(self, constants: Constants) -> Values:
        return self.outcome.take(self.keep, REMEDY, constants)


@dataclass(frozen=True)
class Reader:
    numbers: Sequence[str]
    factors: Sequence[str]
    response: Node | None
    classify: bool
    drop_missing: bool

    def read(self, part: Partition) -> Used:
        outcome, columns = (
            Outcome(self.response, part.table, part.y, self.classify),
            part.table.read(self.numbers, self.factors),
        )
        weights = read_weights(part.sample_weight, part.table.n_rows, may_all_be_zero=True)
        keep = weights > 0
        weightless = int(np.count_nonzero(~keep))
        if self.drop_missing:
            keep &= columns.complete_rows() & outcome.complete_rows()
        return Used(columns.take(keep), weights if keep.all() else weights[keep], outcome, keep, weightless)


@dataclass(frozen=True)
class Extent:
    """Of the numeric columns, and then of the weights and of a numeric response."""

    low: np.ndarray
    high: np.ndarray
    sums: np.ndarray

    def __add__(self, other: "Extent") -> "Extent":
        return Extent(np.minimum(self.low, other.low), np.maximum(self.high, other.high), self.sums + other.sums)


@dataclass(frozen=True)
class Findings:
    """`sizes` has a row for each partition: its place, its rows, and those that are used and weightless.

    The response's sums, for each class or for its one row, are of w, w y, w position, y position, and of y.
    """

    sizes: np.ndarray
    found: dict[Any, Any]

    def __add__(self, other: "Findings") -> "Findings":
        later = dict(other.found)
        if "response" in later:  # positions count from the table's first row
            sums = later["response"].sums.copy()
            sums[2:4] += self.sizes[:, 1].sum() * sums[[0, 4]]
            later["response"] = replace(later["response"], sums=sums)
        shared = {key: self.found[key] + later[key] for key in self.found.keys() & later.keys()}
        return Findings(np.vstack([self.sizes, other.sizes]), self.found | later | shared)


def learned_from(call: Node) -> Node:
    """The column that a call such as ns(x, 4) learns from."""
    positional = [operand for operand in call.operands if operand.kind != "keyword"]
    if not (found := positional or [own.operands[0] for own in call.operands if own.value == "x"]):
        raise FormulaError(f"{call.text!r} needs a column.")
    return found[0]


@dataclass(frozen=True)
class Survey:
    """A pass. Every node that it is given can be evaluated with the `constants` that are known so far."""

    reader: Reader
    constants: Constants
    learning: Sequence[Node]
    variables: Sequence[Node]
    smoothed: Sequence[Node]
    wants_response: bool

    def __call__(self, part: Partition) -> Findings:
        used = self.reader.read(part)
        sizes = np.array([[part.place, part.table.n_rows, len(used.columns), used.weightless]])
        if not len(used.columns):
            return Findings(sizes, {})
        used.columns.require_usable(REMEDY)
        scope, weights, found = Scope(used.columns, self.constants), used.weights, dict[Any, Any]()
        for call in self.learning:
            is_own = set(call.names()) <= {*self.reader.numbers, *self.reader.factors}
            x = _numbers(
                call,
                learned_from(call),
                scope if is_own else Scope(used.outcome.columns.take(used.keep), self.constants),
            )
            found["learning", call] = (Moments if call.value == "scale" else Quantiles).of(x, weights)
        for node in self.variables:
            if isinstance(values := evaluate(node, scope), Factor):
                found["levels", node] = Levels.of(node.label, values, _order(node, values, part.table), weights)
            elif values.ndim > 1:
                found["basis", node] = Quantiles.of(np.array([values.shape[1]]), np.ones(1))
        for node in self.smoothed:
            if not isinstance(values := evaluate(node, scope), Factor):
                found["distinct", node] = Distinct.of(values)
        return Findings(sizes, found | (self._response(used) if self.wants_response else {}))

    def _response(self, used: Used) -> dict[str, Any]:
        y, weights, places = used.response(self.constants), used.weights, used.columns.positions
        if isinstance(y, Factor):
            if len(y.labels) > MOST_CLASSES:
                used.outcome.learn_classes(y, "the response")
            factor, y, order = y, np.ones(len(y)), used.outcome.vector.categories if used.outcome.vector else None
        else:
            factor, order = Factor(np.zeros(len(y), np.intp), np.zeros(1)), None
        columns = [np.asarray(used.columns[name]) for name in self.reader.numbers]
        with np.errstate(over="ignore", invalid="ignore"):
            low, high, sums = np.array([(x.min(), x.max(), weights @ x) for x in (*columns, weights, y)]).T
        response = Levels.of("the response", factor, order, weights, weights * y, weights * places, y * places, y)
        return {"extent": Extent(low, high, sums), "response": response}


def _numbers(call: Node, node: Node, scope: Scope) -> np.ndarray:
    return Call(call, scope).column(evaluate(node, scope))


def _order(node: Node, values: Factor, table: Table) -> list[Any] | None:
    """Bins come in their own order, and so do a categorical's levels."""
    if any(basis.makes_bins for _, basis in bases_in(node)):
        return values.labels.tolist()
    return table.vector(node.names()[0]).categories
