"""A fitted boosting model, and its predictions after any number of rounds.

After M rounds, a row's score is F(x) = F_0 + f_1(x) + ... + f_M(x), plus its offset. F_0 is a constant, and each f_m is
a tree whose leaves have already been multiplied by the learning rate (section 8.2.3 of An Introduction to Statistical
Learning).

In regression F is the prediction or its logarithm, and with two classes it is the log odds of the second. With more
classes there is a score for each, and so a tree for each in every round. `n_outputs` is the number of scores.

A model that was cross-validated is the mean of `n_models` such sums, one from each fold, and its leaves have been
divided by that number. The trees are stored round by round, and within a round model by model. So tree t adds to score
``t % n_outputs``.

The rows to predict for, `queries`, are handled in blocks. ``block.add(totals, which)`` adds to `totals` the values of
the leaves that a block's rows reach, in the trees `which` or by default in all of them, and returns `totals`.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from islay.design.design import Design
from islay.design.offsets import offset_names
from islay.design.rows import QueryRows
from islay.design.training import RowCounts
from islay.records import Floats, require, stored
from islay.runtime.job import Job
from islay.trees.boosting.offsets import read_offsets
from islay.trees.boosting.settings import TreeSettings
from islay.trees.core.layout import Trees
from islay.trees.factors.encoding import FactorEncoding, encoded_queries, tree_level_counts
from islay.trees.predict.blocks import PredictionBlock, concatenate_blocks, map_prediction_blocks


@dataclass(frozen=True)
class BoostedTrees:
    """The result of boosting, as a model file holds it.

    A numeric response was divided by `response_scale` before the fit, to keep its squares in range. The leaves, the
    scores and the losses are all those of that scaled response. In classification the scale is 1.

    The argument of `stored` is the field's key in the file, where that differs from its name.
    """

    trees: Trees
    initial_scores: Floats = stored("start")  # F_0, of shape (n_outputs,)
    response_scale: float = stored("unit")
    max_bins: int = stored("bins")  # the limit on a column's bins, or 0 if every split was exact
    impurity_decrease: Floats = stored("falls")  # by column: how much its splits lowered the residuals' sum of squares
    training_loss: float = stored()
    validation_losses: Floats = stored("held_out_losses")  # after each round tried; empty if no rows were held out
    n_models: int = stored(default=1)
    has_log_link: bool = stored(default=False)
    n_offsets: int = stored(default=0)  # They are the design's last columns.
    encoding: FactorEncoding | None = stored(default=None)  # the columns that the trees see, if not the design's
    chosen: TreeSettings | None = stored(default=None)  # None if the options alone gave the settings

    def check(self, design: Design, counts: RowCounts) -> None:
        """Refuse a loaded model whose parts do not fit together."""
        n_classes = len(design.response.classes or ())
        n_outputs = n_classes if n_classes > 2 else 1
        self.trees.check(tree_level_counts(design, self.encoding))
        require(self.initial_scores.shape == (n_outputs,) and self.response_scale > 0, "starting score")
        require(self.n_models > 0 and len(self.trees) % self._trees_per_round == 0, "list of trees")
        require(self.impurity_decrease.shape == (design.width,), "list of trees")
        require(self.n_offsets == len(offset_names(design)) and not (self.has_log_link and n_classes), "formula")
        losses = self.validation_losses
        require(losses.ndim == 1 and (len(losses) == 0 or len(losses) >= self.n_rounds), "losses")

    @property
    def n_outputs(self) -> int:
        return len(self.initial_scores)

    @property
    def _trees_per_round(self) -> int:
        return self.n_outputs * self.n_models

    @property
    def n_rounds(self) -> int:
        return len(self.trees) // self._trees_per_round

    def predict(
        self, queries: QueryRows, job: Job, transform: Callable[[np.ndarray], np.ndarray] = np.asarray
    ) -> np.ndarray:
        """Return the rows' `outputs`.

        `transform` is applied to each block of rows, so that the scores of all the rows need never exist at once.
        """

        def block_outputs(block: PredictionBlock) -> np.ndarray:
            return transform(self.outputs(block.add(self.first_scores(queries, block.rows))))

        encoded = encoded_queries(queries, self.encoding)
        return concatenate_blocks(map_prediction_blocks(self.trees, encoded, block_outputs, job, self.n_outputs))

    def first_scores(self, queries: QueryRows, rows: slice) -> np.ndarray:
        """Return those rows' scores before any tree, of shape (n_rows, n_outputs)."""
        scores = np.tile(self.initial_scores, (rows.stop - rows.start, 1))
        if self.n_offsets:
            unit = 1.0 if self.has_log_link else self.response_scale
            scores[:, 0] += read_offsets(queries.read(rows), self.n_offsets) / unit
        return scores

    def staged_scores(
        self, queries: QueryRows, job: Job, stages: Sequence[int], first_scores: np.ndarray | None
    ) -> np.ndarray:
        """Return the scores after each of the rising numbers of rounds in ``stages[1:]``, along a first axis.

        `first_scores` are those after ``stages[0]`` rounds. They may be None if that is 0.
        """
        if first_scores is None:
            first_scores = self.first_scores(queries, slice(0, queries.size))
        stops = [stage * self.n_models for stage in stages]
        return add_rounds(self.trees, first_scores, encoded_queries(queries, self.encoding), stops, job)

    def outputs(self, scores: np.ndarray) -> np.ndarray:
        """Return a new array of predictions in the response's units, of log odds, or of a score for each class."""
        if self.n_outputs > 1:
            return scores.copy()
        return (np.exp(scores[..., 0]) if self.has_log_link else scores[..., 0]) * self.response_scale


def add_rounds(
    trees: Trees, first_scores: np.ndarray, queries: QueryRows, stages: Sequence[int], job: Job
) -> np.ndarray:
    """From the scores after ``stages[0]`` rounds, compute those after each later stage, in one pass over the trees.

    `first_scores` has the shape (n_samples, n_outputs), and the result (len(stages) - 1, n_samples, n_outputs).
    """
    n_outputs = first_scores.shape[1]
    staged = np.empty((len(stages) - 1, *first_scores.shape))

    def fill(block: PredictionBlock) -> None:
        totals = first_scores[block.rows].copy()
        for index, (start, stop) in enumerate(pairwise(stages)):
            staged[index, block.rows] = block.add(totals, range(start * n_outputs, stop * n_outputs))

    map_prediction_blocks(trees, queries, fill, job, n_outputs)
    return staged


def scores_by_round(trees: Trees, first_scores: np.ndarray, queries: QueryRows, job: Job) -> np.ndarray:
    """Do as `add_rounds` for every round, but in one call of compiled code, which is quicker for a few rows."""

    def accumulate(block: PredictionBlock) -> np.ndarray:
        # With as many totals as trees, each tree adds to its own.
        steps = block.totals(len(trees)).reshape(len(block.X), -1, first_scores.shape[1])
        steps[:, 0] += first_scores[block.rows]
        return np.cumsum(steps, axis=1, out=steps)

    return concatenate_blocks(map_prediction_blocks(trees, queries, accumulate, job, len(trees))).swapaxes(0, 1)
