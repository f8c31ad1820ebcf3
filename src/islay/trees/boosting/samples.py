"""What boosting adds to the sample that every tree model has: offsets, and the rows of a validation table."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from islay.data.partitions import is_partitioned
from islay.data.table import as_table
from islay.design.design import Design
from islay.design.handling import Handling
from islay.design.offsets import offset_names
from islay.design.weights import read_weights
from islay.errors import IslayError
from islay.trees.boosting.losses import Loss
from islay.trees.boosting.offsets import read_offsets, require_logarithms, require_usable_offsets
from islay.trees.core.sample import TrainingSample


class ValidationTable(NamedTuple):
    """The arguments `X_val`, `y_val` and `sample_weight_val` of `fit`."""

    X: Any
    y: Any
    sample_weight: Any


def with_offsets(sample: TrainingSample, design: Design, loss: Loss) -> TrainingSample:
    """Return the sample with its offsets on the scale of the scores."""
    if not (n_offsets := len(offset_names(design))):
        return sample
    require_usable_offsets(design)
    offsets = read_offsets(sample.X, n_offsets)
    if loss.has_log_link or sample.n_classes:
        require_logarithms(offsets)
        return replace(sample, offsets=offsets)
    return replace(sample, offsets=offsets / sample.unit)


def validation_sample(
    given: ValidationTable, design: Design, training: TrainingSample, loss: Loss, options: Mapping[str, Any]
) -> TrainingSample:
    """Read a validation table by the design of the training rows, and scale and weigh it as they are."""
    try:
        table = as_table(given.X.compute() if is_partitioned(given.X) else given.X)
        weights = read_weights(given.sample_weight, table, may_be_missing=options["missing"] != "raise")
        columns = replace(design.inputs.read(table, "The fit"), allows_missing=True)
        handling = Handling(options["missing"], options["unseen"], options["max_levels"])
        columns, response = design.observed(table, columns, given.y, handling, weights > 0)
        design.screen_levels(columns, options["unseen"], warns=False)
        classes = design.response.classes
        y = np.asarray(response) if classes is None else classes.indices_of(response)
        loss.require_valid(y, options.get("loss", ""))
        class_weights = None
        if training.class_weights is not None:
            by_class = np.ones(training.n_classes)
            by_class[training.y.astype(np.intp)] = training.class_weights
            class_weights = by_class[y]
        rows = {"X": design.matrix(columns), "y": y / training.unit, "weights": weights[columns.positions]}
        return with_offsets(replace(training, **rows, class_weights=class_weights, groups=None), design, loss)
    except IslayError as error:
        raise type(error)(f"In the validation table: {error}") from None
