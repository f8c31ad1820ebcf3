"""The training rows, as a family's `_solve` receives them.

`StreamingTraining` is all that a method may use if it is to work on a Dask DataFrame too: passes over blocks of rows,
and a few summaries. `Training` is the case of a table in memory, which also offers every row at once.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property, partial
from typing import NamedTuple

import numpy as np

from islay.data.columns import Columns, Matrix, rows_text
from islay.data.duplicates import duplicate_groups
from islay.data.sketches import distinct_totals
from islay.design.design import Design
from islay.design.response import Classes
from islay.design.rows import Block, Rows, RowsInMemory
from islay.design.terms.call import Scope
from islay.design.terms.expressions import evaluate
from islay.design.terms.known_rows import known_rows
from islay.design.weights import TRIALS, Weighting, repeats_of
from islay.formula.syntax import Node
from islay.records import require, stored
from islay.runtime.job import Job, slices

_MAX_CACHED_VALUES = 1 << 22  # a design matrix up to this size is encoded once, and kept for every pass
_SPARSE_BLOCK_VALUES = 1 << 17
_MIN_SPARSE_VALUES = 40_000  # in a smaller design matrix, SciPy's overhead outweighs the zeros


@dataclass(frozen=True)
class RowCounts:
    """How many rows were given and left out, and how the others were weighted, if they were."""

    given: int
    n_zero_weight: int = stored("weightless")
    incomplete: int = stored("incomplete")
    weighting: Weighting | None = stored(default=None)

    def check(self) -> None:
        require(min(self.n_zero_weight, self.incomplete) >= 0 and self.used > 0, "count of rows")
        if self.weighting is not None:
            self.weighting.check()

    @property
    def used(self) -> int:
        return self.given - self.n_zero_weight - self.incomplete

    @property
    def has_trial_weights(self) -> bool:
        return self.weighting is not None and self.weighting.type == TRIALS

    @property
    def n_observations(self) -> float:
        """What residual degrees of freedom are counted from. A binomial row is one, however many its trials."""
        return self.used if self.weighting is None or self.has_trial_weights else self.weighting.scaled_total

    @property
    def has_frequencies(self) -> bool:
        """Whether a row counts as many observations as its weight says, which holds for unweighted rows too."""
        return self.weighting is None or self.weighting.is_frequency

    @property
    def needs_sandwich(self) -> bool:
        """Whether the weights call for a sandwich covariance in place of the model-based one."""
        return self.weighting is not None and self.weighting.needs_sandwich

    def weighted_aic(self, aic: float) -> float:
        """Correct an AIC that was computed as if the weights were frequencies.

        Precisions add the sum of their logarithms to twice the log-likelihood. Sampling weights give no likelihood, and
        so no AIC.
        """
        if self.weighting is None or self.weighting.is_frequency or self.has_trial_weights:
            return aic
        return np.nan if self.weighting.needs_sandwich else aic - self.used * self.weighting.mean_log


class SortedColumn(NamedTuple):
    """A column's `distinct` values, and its `values` with the `cumulative` number of observations up to each.

    Without `cumulative`, each value is one observation. On a long Dask table both are evenly spaced quantiles.
    """

    distinct: np.ndarray
    values: np.ndarray
    cumulative: np.ndarray | None

    @property
    def n_observations(self) -> float:
        return len(self.values) if self.cumulative is None else float(self.cumulative[-1])

    def order_statistics(self, ranks: np.ndarray) -> np.ndarray:
        """Return the observations that have these whole numbers of others before them."""
        indices = ranks.astype(np.intp) if self.cumulative is None else np.searchsorted(self.cumulative, ranks, "right")
        return self.values.take(indices, mode="clip")


class StreamingTraining(ABC):
    """Training rows for a method that works by merging summaries of blocks, wherever the rows are."""

    design: Design
    counts: RowCounts
    specials: tuple[Node, ...]  # the calls to s(), te() and offset()
    notes: tuple[str, ...]  # for the summary

    @abstractmethod
    def rows(self, job: Job) -> Rows:
        """Return the encoded rows, to make passes over."""

    @property
    @abstractmethod
    def totals(self) -> tuple[np.ndarray, np.ndarray]:
        """Responses and weights that have the rows' total weight in each class, or their total weight and mean.

        They may be the rows themselves, or a summary with one entry for each class.
        """

    @property
    @abstractmethod
    def fingerprint(self) -> np.ndarray:
        """Four sums by which two fits can be seen to have used the same rows: of w, w y, w i and y i.

        Here w is the weight, y the response or the class's code, and i the row's position in the table.
        """

    @property
    @abstractmethod
    def min_response(self) -> tuple[float, str]:
        """The smallest response, and words for a message that say where it is."""

    @abstractmethod
    def response_sum(self, function: Callable[[np.ndarray], np.ndarray]) -> float:
        """Return the weighted sum of a function of the response."""

    @abstractmethod
    def sorted_column(self, node: Node) -> SortedColumn:
        """Return the known values of a smooth's covariate."""

    @property
    def classes(self) -> Classes:
        """The classes, in the order that the response's codes follow."""
        assert self.design.response.classes is not None
        return self.design.response.classes.as_modelled

    @property
    def class_totals(self) -> np.ndarray:
        """The total weight of each class."""
        return np.bincount(*self.totals)


@dataclass(frozen=True)
class Training(StreamingTraining):
    """The rows that a fit uses, in memory. `y` holds numbers or the classes' codes, and every weight is positive."""

    design: Design
    columns: Columns
    y: np.ndarray
    weights: np.ndarray
    counts: RowCounts
    specials: tuple[Node, ...] = ()
    notes: tuple[str, ...] = ()
    groups: np.ndarray | None = None  # a number for each row, shared by those that any inner folds must keep together
    trials: np.ndarray | None = None  # of cbind(successes, failures), by which the weights have been multiplied
    clusters: np.ndarray | None = None  # a key for each row, shared by those whose errors may be correlated

    @cached_property
    def X(self) -> Matrix:
        """The whole design matrix, for the methods that need every row at once."""
        return self.design.matrix(self.columns)

    @property
    def positions(self) -> np.ndarray:
        """Each row's position in the table that was given."""
        return self.columns.positions

    @cached_property
    def copies(self) -> np.ndarray | None:
        """A number for each row, shared by its exact copies, or None if the table shows no sign of such copies."""
        return duplicate_groups(self.columns, self.y)

    @property
    def fold_groups(self) -> np.ndarray | None:
        return self.copies if self.groups is None else self.groups

    @property
    def case_weights(self) -> np.ndarray:
        """The weights before they were multiplied by the trials of cbind(successes, failures)."""
        return self.weights if self.trials is None else self.weights / self.trials

    @property
    def repeats(self) -> np.ndarray:
        """How many observations each row stands for."""
        return repeats_of(self.case_weights, self.counts.weighting)

    def rows(self, job: Job) -> RowsInMemory:
        """Return the rows. A large table is encoded a block at a time on each pass, so that memory stays small."""
        n_rows, width = len(self.y), self.design.width
        source = self._all_rows.take if n_rows * width <= _MAX_CACHED_VALUES else self._block
        return RowsInMemory(n_rows, width, self.weights.min(), job, (), source, self._sparse_blocks())

    def _sparse_blocks(self) -> list[tuple[int, Callable[[], Block]]]:
        """Return each sparse block's first row and a function that gives it, or none if the rows are better dense.

        A block is encoded once and kept, since it is about as small as its rows of the table. It has at least as many
        non-zeros as the Gram matrix that a pass makes from it has entries.
        """
        n_nonzeros = self.design.nonzeros_per_row(self.columns)
        if n_nonzeros is None or len(self.y) * self.design.width < _MIN_SPARSE_VALUES:
            return []
        block_rows = int(max(_SPARSE_BLOCK_VALUES, self.design.width**2) / n_nonzeros)
        blocks = slices(len(self.y), block_rows)
        return [(rows.start, cache(partial(self._block, rows, is_sparse=True))) for rows in blocks]

    @cached_property
    def _all_rows(self) -> Block:
        return self._block(slice(None))

    @cached_property
    def _is_unweighted(self) -> bool:
        return bool(self.weights.min() == self.weights.max() == 1)

    def _block(self, rows: slice | np.ndarray, is_sparse: bool = False) -> Block:
        weights = None if self._is_unweighted else self.weights[rows]
        trials = self.weights if self.counts.has_trial_weights else self.trials
        X = self.design.matrix(self.columns.window(rows, is_sparse), is_sparse)
        clusters = None if self.clusters is None else self.clusters[rows]
        return Block(X, self.y[rows], weights, None if trials is None else trials[rows], clusters)

    @property
    def totals(self) -> tuple[np.ndarray, np.ndarray]:
        return self.y, self.weights

    @property
    def fingerprint(self) -> np.ndarray:
        weights, positions, y = self.weights, self.positions, self.y
        sums = [
            np.einsum("i,i", weights, y),
            np.einsum("i,i", weights, positions),
            np.einsum("i,i", y, positions, dtype=float),
        ]
        weighting = self.counts.weighting if self.trials is None else None
        return np.array([weighting.scaled_total if weighting else weights.sum(), *sums])

    @property
    def min_response(self) -> tuple[float, str]:
        return float(self.y.min()), rows_text(self.positions[[self.y.argmin()]])

    def response_sum(self, function: Callable[[np.ndarray], np.ndarray]) -> float:
        return float(self.weights @ function(self.y))

    def sorted_column(self, node: Node) -> SortedColumn:
        known, is_known = known_rows(
            node, Scope(self.columns, self.design.encoding.constants if self.design.encoding else {})
        )
        values = np.asarray(evaluate(node, known)).ravel()
        if self.counts.weighting is not None and self.counts.has_frequencies:
            distinct, totals = distinct_totals(values, self.repeats if is_known is None else self.repeats[is_known])
            return SortedColumn(distinct, distinct, totals.cumsum())
        ordered = np.sort(values)
        is_new = ordered[1:] != ordered[:-1]
        return SortedColumn(ordered if is_new.all() else ordered[np.append(True, is_new)], ordered, None)
