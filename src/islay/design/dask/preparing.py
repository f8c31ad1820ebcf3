"""Preparing a fit to a Dask DataFrame. The design is learned from summaries, and the rows stay where they are.

`prepare_partitions` decides the columns' types, then the type of the weights, and then summarises the columns.
`design.learning` makes the design from that summary, by the same rules as for a table in memory. Each later pass of the
fit encodes a partition afresh with that design.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from islay.data.partitions import Partition, Partitions, schema_of
from islay.data.table import without
from islay.design.binomial import has_labels, is_cbind
from islay.design.clusters import cluster_keys, require_cluster_column
from islay.design.coding import Coding
from islay.design.contingency import MAX_CELLS, RawColumns
from islay.design.dask.dot import screen_partitions
from islay.design.dask.first_pass import PartitionReader
from islay.design.dask.rows import PartitionedRows
from islay.design.dask.summary import PartitionedSummary
from islay.design.design import Design
from islay.design.handling import Handling
from islay.design.inputs import require_columns
from islay.design.learning import Predictors, learn_design
from islay.design.preparing import choose_predictors, response_name, response_node_for
from islay.design.response import RawResponse
from islay.design.rows import Rows, RowsInMemory
from islay.design.training import RowCounts, SortedColumn, StreamingTraining, Training
from islay.design.weights import Weighting, WeightSummary
from islay.errors import OptionError
from islay.formula.grammar import parse_formula
from islay.formula.syntax import Node
from islay.runtime.job import Job, serial_job


@dataclass(frozen=True)
class PartitionedTraining(StreamingTraining):
    """Training rows that stay in their partitions. Only `rows` and `response_sum` make a pass over them."""

    design: Design
    counts: RowCounts
    specials: tuple[Node, ...]
    notes: tuple[str, ...]
    _rows: Rows
    _summary: PartitionedSummary
    _class_codes: np.ndarray  # the model's code for each class of the response's sums, or [1] for a number

    def rows(self, job: Job) -> Rows:
        return self._rows

    @property
    def totals(self) -> tuple[np.ndarray, np.ndarray]:
        sums = self._summary.table.response
        has_classes = self.design.response.classes or self.design.response.outcomes
        return self._class_codes if has_classes else sums.weighted_sums / sums.weights, sums.weights

    @property
    def fingerprint(self) -> np.ndarray:
        sums = self._summary.table.response
        weighting = None if is_cbind(self.design.response.node) else self.counts.weighting
        total_weight = weighting.scaled_total if weighting else sums.weights.sum()
        return np.array([total_weight, *sums.fingerprint_sums(self._class_codes)])

    @property
    def min_response(self) -> tuple[float, str]:
        return self._summary.table.response.minimum, "in some row"

    def response_sum(self, function: Callable[[np.ndarray], np.ndarray]) -> float:
        return float(self._rows.fold(lambda block: block.weighted(function(block.y)).sum()))

    def sorted_column(self, node: Node) -> SortedColumn:
        return self._summary.sorted_column(node)


def prepare_partitions(
    formula_text: str | None,
    frame: Any,
    y: Any,
    sample_weight: Any,
    job: Job,
    *,
    classify: bool,
    handling: Handling,
    coding: Coding,
) -> PartitionedTraining:
    """Check the arguments of `fit`, learn a design from them, and return it with a way to pass over the rows."""
    formula = None if formula_text is None else parse_formula(formula_text)
    schema = schema_of(frame)
    left_side = formula.response if formula else None
    response_columns = RawResponse.require(left_side, schema).names() if y is None else []
    classify = classify or (handling.is_binomial and has_labels(left_side, schema, getattr(y, "_meta", y)))
    if isinstance(sample_weight, str):
        require_columns([sample_weight], schema, OptionError, "sample_weight names")
    require_cluster_column(cluster := handling.cluster, schema)

    _, candidates = choose_predictors(formula, schema, coding, sample_weight=sample_weight, cluster=cluster)
    numeric, dates, screening = screen_partitions(frame, candidates, formula, job, handling.missing == "impute")
    terms, names = choose_predictors(formula, schema, coding, screening, sample_weight, cluster)
    predictors = Predictors(terms, names, formula.predictors.names() if formula else (), screening)
    number_names = [name for name in names if name in numeric or name in dates]
    reader = PartitionReader(number_names, without(names, number_names), dates, left_side, classify, handling, coding)
    partitions = Partitions(
        frame, [*names, *response_columns, *([] if cluster is None else [cluster])], y, sample_weight, job
    )
    if sample_weight is not None:
        reader = replace(reader, weighting=_learn_weighting(partitions, reader, coding, frame, y, sample_weight))

    name, node = response_name(left_side, y), response_node_for(left_side, y)
    summary = PartitionedSummary(partitions, reader, predictors, coding, name, node, has_y=y is not None)
    design, counts, specials, notes, class_codes = learn_design(schema, predictors, summary, handling, coding, True)

    def encode(partition: Partition) -> RowsInMemory:
        used = reader.read(partition)
        values, classes = design.response.as_modelled(used.response(design.response.constants)), design.response.classes
        target = np.asarray(values) if classes is None else classes.as_modelled.indices_of(values)
        clusters = cluster_keys(cluster, partition.table, used.columns.positions)
        training = Training(
            design, used.columns, target, used.model_weights, counts, trials=used.trials, clusters=clusters
        )
        return training.rows(serial_job())

    rows = PartitionedRows.of(partitions, encode, summary.n_used_by_partition, design.width, summary.table.min_weight)
    notes += summary.sketch_notes(specials)
    return PartitionedTraining(design, counts, specials, notes, rows, summary, class_codes)


def _learn_weighting(
    partitions: Partitions, reader: PartitionReader, coding: Coding, frame: Any, y: Any, sample_weight: Any
) -> Weighting | None:
    """Decide the weights' type and scale. That takes a separate pass, since every other summary depends on them."""

    def summarise(partition: Partition) -> WeightSummary:
        used = reader.read(partition)
        return WeightSummary.of(used.weights, used.raw_response.has_proportions(used.keep))

    summary = partitions.fold(summarise)
    if summary is None or not summary.n_rows:
        return None  # the next pass says why no row is left

    def raw_columns(partition: Partition) -> RawColumns:
        used = reader.read(partition)
        return RawColumns.of(partition.table, used.raw_response, used.keep)

    def are_cells() -> bool:
        all_columns = Partitions(frame, schema_of(frame).names, y, sample_weight, partitions.job)
        return summary.n_rows <= MAX_CELLS and all_columns.fold(raw_columns).are_cells()

    return summary.weighting(reader.handling, coding, sample_weight, are_cells)
