"""The rows of a user's table over which importance and dependence are averaged."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from islay.base.lazy import gathered
from islay.data.columns import Columns, Values
from islay.data.partitions import is_partitioned
from islay.data.table import as_table
from islay.design.weights import read_weights
from islay.errors import DataError
from islay.runtime.job import Job

if TYPE_CHECKING:
    from islay.base.estimator import Estimator


@dataclass(frozen=True)
class Sample:
    """Rows with their weights, and their responses if those are needed. They were drawn from `n_usable` rows."""

    rows: Columns
    weights: np.ndarray
    response: Values | None
    n_usable: int

    @classmethod
    def with_response(cls, model: "Estimator", X: Any, y: Any, sample_weight: Any, job: Job) -> "Sample":
        X, y, sample_weight = _in_memory(model, X, y, sample_weight, job)
        rows, response, weights = model._weighted(X, y, sample_weight)
        return cls(rows, weights, response, len(rows))

    @classmethod
    def without_response(cls, model: "Estimator", X: Any, sample_weight: Any, job: Job) -> "Sample":
        X, _, sample_weight = _in_memory(model, X, None, sample_weight, job)
        fitted, missing = model._fitted, model._fitted.options["missing"]
        rows = model._read(X)
        weights = read_weights(sample_weight, X, may_be_missing=missing != "raise")
        is_kept = weights > 0
        if missing == "drop" and not model._takes_missing:
            is_kept &= rows.complete_rows()
        rows = rows.take(is_kept)
        fitted.design.screen_levels(rows, fitted.options["unseen"], X.warns_of_unseen)
        fitted.design.require_usable(rows)
        return cls(rows, weights[is_kept], None, len(rows))

    def __post_init__(self) -> None:
        if not self.n_usable:
            raise DataError("No row is left: each is incomplete or has a weight of 0.")

    def at_most(self, n_rows: int | None) -> "Sample":
        """Return a fixed random sample of so many rows, if there are more."""
        if n_rows is None or len(self.rows) <= n_rows:
            return self
        chosen = fixed_sample(np.arange(len(self.rows)), n_rows)
        response = None if self.response is None else self.response[chosen]
        return Sample(self.rows.window(chosen, keeps_sparse=True), self.weights[chosen], response, self.n_usable)

    @property
    def description(self) -> str:
        if len(self.rows) == self.n_usable:
            return f"{self.n_usable:,} row{'s' * (self.n_usable > 1)}"
        return f"a sample of {len(self.rows):,} of the {self.n_usable:,} rows"


def fixed_sample(rows: np.ndarray, n_rows: int) -> np.ndarray:
    """Return at most so many of some sorted indices, drawn at random but the same each time."""
    return rows if len(rows) <= n_rows else np.sort(np.random.default_rng(0).choice(rows, n_rows, replace=False))


def _in_memory(model: "Estimator", X: Any, y: Any, sample_weight: Any, job: Job) -> tuple[Any, Any, Any]:
    """Return the table, the response and the weights. Those are by default the fit's column, if the table has it."""
    if not is_partitioned(X):
        X = as_table(X)
    column = model._training_weights(None)
    if sample_weight is None and column is not None and column in (X.columns if is_partitioned(X) else X.names):
        sample_weight = column
    with gathered("Explaining a model", (X, y, sample_weight), [None], job) as (X, y, sample_weight):
        return as_table(X), y, sample_weight
