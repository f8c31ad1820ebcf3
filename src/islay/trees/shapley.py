"""Exact Shapley values of a sum of trees. `shapley_loops` has the algorithm."""

from dataclasses import dataclass

import numpy as np

from islay.base.shapley.game import Game, order_probability
from islay.base.shapley.structure import column_predictors
from islay.design.design import Design
from islay.design.rows import QueryRows
from islay.runtime.job import Job, slices
from islay.trees.core.layout import Trees
from islay.trees.factors.encoding import FactorEncoding, encoded_queries
from islay.trees.predict.blocks import PredictionBlock
from islay.trees.shapley_loops import MAX_BACKGROUND, add_shapley_values

_BLOCK_ROWS = 2048
_MAX_ENTRIES = 500_000  # that the walk of a very deep tree holds at once
_N_GROUPS = 8  # of trees, which threads share. Their number is fixed, so that the sums do not depend on the threads.
_VISITS_PER_CALL = 20_000_000  # of a row to a node. Compiled code cannot be interrupted, so each call is kept short.


@dataclass(frozen=True)
class TreeSum:
    """A score that is a constant, plus the `leaf_values` of the trees at `roots`, plus the last `n_offsets` columns."""

    trees: Trees
    roots: np.ndarray
    leaf_values: np.ndarray  # for each node
    multiplier: float = 1.0  # of the leaves
    n_offsets: int = 0
    offset_sign: float = 1.0


def class_proportions(trees: Trees, index: int) -> np.ndarray:
    """Return one class's proportion in each leaf of a forest of three classes or more."""
    proportions = 1.0 * (trees.values == index)
    labels, shares = trees.leaf_proportions.T
    is_last = labels < 0
    leaves = np.cumsum(is_last) - is_last
    by_leaf = np.bincount(leaves, shares * (np.where(is_last, -1 - labels, labels) == index))
    is_mixed = (trees.child_offsets == 0) & (trees.values < 0)
    proportions[is_mixed] = by_leaf[leaves[(-1 - trees.values[is_mixed]).astype(np.intp)]]
    return proportions


def tree_values(score: TreeSum, design: Design, encoding: FactorEncoding | None, game: Game) -> np.ndarray | None:
    """Return the values, of shape (n_rows, n_predictors), or None if some column is made from several predictors."""
    by_column = column_predictors(design)
    if any(len(predictors) != 1 for predictors in by_column):
        return None
    predictors = np.array(by_column, np.int64)[:, 0]
    X, n_rows = design.matrix(game.pool), game.n_rows
    block = PredictionBlock.of(score.trees, encoded_queries(QueryRows.of(X), encoding), slice(0, len(X)), game.job)
    key_predictors = np.append(0, predictors if encoding is None else predictors[encoding.sources])
    values = _walk_trees(score, block.keyed[0], key_predictors, game.weights, game.n_predictors, game.job)
    values *= score.multiplier
    for column in range(design.width - score.n_offsets, design.width):
        values[:, predictors[column]] += score.offset_sign * (X[:n_rows, column] - game.weights @ X[n_rows:, column])
    return values


def _max_depth(trees: Trees, nodes: np.ndarray) -> int:
    depth, offsets = 0, trees.child_offsets
    while (steps := offsets[nodes]).any():
        left_children = np.compress(steps > 0, nodes + steps)
        depth, nodes = depth + 1, np.concatenate([left_children, left_children + 1])
    return depth


def _walk_trees(
    score: TreeSum, keys: np.ndarray, predictors: np.ndarray, weights: np.ndarray, n_predictors: int, job: Job
) -> np.ndarray:
    """`keys` are those of the rows and then of the background, and `predictors` has the predictor of each column."""
    trees, n_rows = score.trees, len(keys) - len(weights)
    depth = _max_depth(trees, score.roots)
    counts = np.arange(min(depth, n_predictors) + 1)
    chances = order_probability(counts[:, None], counts)
    leaf_values = np.ascontiguousarray(score.leaf_values, float)
    backgrounds = [
        (np.ascontiguousarray(keys[n_rows:][part].T), weights[part]) for part in slices(len(weights), MAX_BACKGROUND)
    ]
    groups = [score.roots[group] for group in slices(len(score.roots), -(-len(score.roots) // _N_GROUPS))]
    values = np.empty((n_rows, n_predictors))
    for rows in slices(n_rows, min(_BLOCK_ROWS, _MAX_ENTRIES // (2 * depth + 2))):
        row_keys = np.ascontiguousarray(keys[rows].T)

        def of_group(roots: np.ndarray, row_keys: np.ndarray = row_keys) -> np.ndarray:
            totals = np.zeros((row_keys.shape[1], n_predictors))
            visits_per_tree = (len(totals) + MAX_BACKGROUND) * len(trees.nodes) // len(trees)
            for batch in slices(len(roots), _VISITS_PER_CALL // visits_per_tree):
                forest = (trees.nodes, trees.sets, leaf_values, np.ascontiguousarray(roots[batch]))
                for background in backgrounds:
                    job.report()
                    add_shapley_values(row_keys, *background, *forest, predictors, depth, chances, totals)
            return totals

        values[rows] = sum(job.part((rows.stop - rows.start) / n_rows).map_with_progress(of_group, groups))
    return values
