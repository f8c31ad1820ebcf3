"""`prepare` for a Dask DataFrame: the design is learned from summaries, and the rows stay where they are."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from islay.data.columns import Columns
from islay.data.partitions import Partition, Partitions, outline_of
from islay.data.table import without
from islay.design import preparing, smooth_terms
from islay.design.call import Constants, Scope
from islay.design.coding import Coding
from islay.design.design import Design
from islay.design.encoding import Variable, assemble, main_effects, variable_of
from islay.design.expressions import evaluate
from islay.design.functions import LEARNING
from islay.design.identifiers import refuse_identifiers
from islay.design.inputs import Choices, Profile, inputs_of
from islay.design.partitioned_rows import PartitionedRows
from islay.design.response import Outcome, Response, learn_classes
from islay.design.rows import Rows, RowsInMemory
from islay.design.survey import Findings, Reader, Survey, learned_from
from islay.design.training import RowCounts, Streaming, Training
from islay.errors import DataError, listing
from islay.formula import syntax
from islay.formula.grammar import parse_formula
from islay.formula.syntax import Node
from islay.runtime.job import Job, lone_job


@dataclass(frozen=True)
class PartitionedTraining(Streaming):
    design: Design
    counts: RowCounts
    set_aside: tuple[Node, ...]
    notes: tuple[str, ...]
    _rows: Rows
    _found: dict[Any, Any]
    _values: np.ndarray  # of the response, for each column of its sums: a class's place, or else 1

    def rows(self, job: Job) -> Rows:
        return self._rows

    @property
    def totals(self) -> tuple[np.ndarray, np.ndarray]:
        weights, sums = self._found["response"].sums[:2]
        return self._values if self.design.response.classes else sums / weights, weights

    @property
    def fingerprint(self) -> np.ndarray:
        weights, sums, places, products, _ = self._found["response"].sums
        return np.array([weights.sum(), sums @ self._values, places.sum(), products @ self._values])

    @property
    def least_response(self) -> tuple[float, str]:
        return float(self._found["extent"].low[-1]), "in some row"

    def response_sum(self, function: Callable[[np.ndarray], np.ndarray]) -> float:
        return float(self._rows.fold(lambda block: block.weighted(function(block.y)).sum()))

    def distinct(self, node: Node) -> np.ndarray:
        return self._found["distinct", node].values

    def require_usable(self) -> None:
        """The first pass saw to that."""


def prepare_partitions(
    formula_text: str | None,
    frame: Any,
    y: Any,
    sample_weight: Any,
    job: Job,
    *,
    classify: bool,
    drop_missing: bool,
    coding: Coding,
) -> PartitionedTraining:
    formula, outline = None if formula_text is None else parse_formula(formula_text), outline_of(frame)
    left = formula.response if formula else None
    if y is None:
        Outcome.require(left, outline)
    given, names = preparing.choose_predictors(formula, outline, coding)
    terms, named = given or main_effects(names), formula.predictors.names() if formula else []
    numbers = [name for name in names if outline.vector(name).is_numeric]
    reader = Reader(numbers, without(names, numbers), left, classify, drop_missing)
    response_node = left if y is None else None
    partitions = Partitions(frame, [*names, *(response_node.names() if response_node else ())], y, sample_weight, job)

    own, calls = smooth_terms.set_aside(terms, lambda _: False, named) if coding.takes_smooths else (terms, ())
    as_factors = preparing.numbers_used_as_factors(own, reader.factors)
    choices = {name: syntax.name(name) for name in reader.factors} | {
        name: syntax.call("factor", syntax.name(name)) for name in as_factors
    }
    smoothed = [smooth_terms.arguments(call).get(key) for call in calls if call.value != "offset" for key in ("x", "z")]
    smoothed += [syntax.name(name) for name in without(numbers, named) if coding.takes_smooths]
    wanted = [*(node for term in own.terms for node in term), *choices.values()]
    learner = _Learner(partitions, reader, response_node)
    found = learner.run(list(dict.fromkeys(wanted)), list(dict.fromkeys(filter(None, smoothed))))

    def is_rich(name: str) -> bool:
        key = "distinct", syntax.name(name)
        return key in found and len(found[key].values) >= smooth_terms.FEWEST_VALUES_TO_SMOOTH

    terms, calls = smooth_terms.set_aside(terms, is_rich, named) if coding.takes_smooths else (terms, ())
    _, given_rows, used_rows, weightless = learner.sizes.sum(axis=0).tolist()
    refuse_identifiers(
        {name: found["levels", choices[name]].factor.labels for name in reader.factors}, used_rows, formula
    )
    encoding = None
    if reader.factors or terms != main_effects(names):
        variables = {node: learner.variable(node) for term in terms.terms for node in term}
        encoding = assemble(terms, variables, learner.constants, len(numbers))
    extent, total = found["extent"], found["response"].sums[0].sum()
    if not np.isfinite(extent.sums).all():
        raise DataError("Some values are so large that they cannot be added up. Use larger units.")
    profile = Profile(extent.low[:-2], extent.high[:-2], np.clip(extent.sums / total, extent.low, extent.high)[:-2])
    inputs = inputs_of(
        outline,
        names,
        reader.factors,
        {
            name: Choices.of(found["levels", node].factor, found["levels", node].sums[0])
            for name, node in choices.items()
        },
        profile,
    )
    response, values = learner.response(preparing.response_node_for(left, y), preparing.response_name(left, y))
    design, counts = (
        Design(inputs, encoding, response),
        RowCounts(given_rows, weightless, given_rows - weightless - used_rows),
    )

    def encode(part: Partition) -> RowsInMemory:
        used = reader.read(part)
        own = used.response(response.constants)
        target = np.asarray(own) if response.classes is None else response.classes.places(own)
        return Training(design, used.columns, target, used.weights, counts).rows(lone_job())

    sizes = np.bincount(learner.sizes[:, 0], learner.sizes[:, 2], len(partitions)).astype(np.int64)
    rows = PartitionedRows.of(partitions, encode, sizes, design.width, float(extent.low[-2]))
    return PartitionedTraining(design, counts, calls, learner.notes(calls), rows, found, values)


class _Learner:
    """One pass does, but for a call such as ns(scale(x), 4), which must wait for the one inside it."""

    def __init__(self, partitions: Partitions, reader: Reader, response: Node | None) -> None:
        self._partitions, self._reader, self._response = partitions, reader, response
        self.constants: Constants = {}
        self._found: dict[Any, Any] = {}
        self._variables: dict[Node, Variable] = {}
        self._learned: set[Node] = set()
        self.sizes = np.empty((0, 4), np.int64)

    def _waiting(self, node: Node) -> list[Node]:
        return [own for own in node.walk() if own.kind == "call" and own.value in LEARNING and own not in self._learned]

    def run(self, variables: list[Node], smoothed: list[Node]) -> dict[Any, Any]:
        while variables or smoothed or "response" not in self._found:
            left = [] if self._response is None or "response" in self._found else [self._response]
            calls = dict.fromkeys(call for node in (*variables, *smoothed, *left) for call in self._waiting(node))
            ready = [[node for node in nodes if not self._waiting(node)] for nodes in (variables, smoothed)]
            wants_response = "response" not in self._found and not any(map(self._waiting, left))
            learning = [call for call in calls if self._waiting(call) == [call]]
            self._take(
                self._partitions.fold(
                    Survey(self._reader, dict(self.constants), learning, ready[0], ready[1], wants_response)
                )
            )
            for call in learning:
                self._learn(call)
            variables = [node for node in variables if node not in ready[0] and node not in self._variables]
            smoothed = [node for node in smoothed if node not in ready[1]]
        return self._found

    def _take(self, findings: Findings | None) -> None:
        if findings is None:
            raise DataError("The table has no rows.")
        if not findings.found:
            raise DataError("No row is left: each is incomplete or has a weight of 0.")
        self.sizes, self._found = findings.sizes, self._found | findings.found

    def _learn(self, call: Node) -> None:
        """The call itself learns, from a short weighted column that stands for the whole."""
        sketch, column, constants = self._found["learning", call], learned_from(call), Constants()
        stand_in = syntax.name(column.text)

        def swapped(own: Node) -> Node:
            return (
                stand_in
                if own == column
                else replace(own, operands=(stand_in,))
                if own.operands == (column,) and own.kind == "keyword"
                else own
            )

        columns = Columns(sketch.values[:, None], [column.text], np.arange(len(sketch.values)))
        values = evaluate(
            replace(call, operands=tuple(map(swapped, call.operands))), Scope(columns, constants, sketch.weights)
        )
        self.constants |= constants
        self._learned.add(call)
        self._variables[call] = variable_of(call, values, as_codes=False)

    def variable(self, node: Node) -> Variable:
        if node in self._variables:
            return self._variables[node]
        if ("levels", node) in self._found:
            return variable_of(node, self._found["levels", node].factor, smooth_terms.is_carrier(node))
        return Variable.of(
            node, None, int(self._found["basis", node].values[0]) if ("basis", node) in self._found else None
        )

    def response(self, node: Node | None, name: str) -> tuple[Response, np.ndarray]:
        levels, classes, values = self._found["response"], None, np.ones(1)
        if self._reader.classify:
            classes, values = learn_classes(
                levels.factor, name, levels.order is not None or bool(node and node.value == "factor")
            )
        own = {
            text: value
            for text, value in self.constants.items()
            if node and text in (part.text for part in node.walk())
        }
        return Response(name, node.text if node else None, own, classes), values

    def notes(self, calls: Sequence[Node]) -> tuple[str, ...]:
        rough = [call.text for call in self._learned if not self._found["learning", call].is_exact]
        for call in calls:
            sketches = (self._found.get(("distinct", node)) for node in smooth_terms.arguments(call).values())
            rough += [call.text] * (call.value != "offset" and any(own and not own.is_exact for own in sketches))
        note = (
            f"The columns of {listing(sorted(rough))} have too many different values to count, "
            "so knots, cuts and polynomials come from a sketch of their quantiles."
        )
        return (note,) * bool(rough)
