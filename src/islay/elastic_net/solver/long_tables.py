"""Penalised binomial, multinomial and Poisson fits to many more rows than columns, by passes over blocks of rows.

A gradient costs n p, and a Hessian n p^2. Along the path a Hessian changes slowly, and mostly by a factor, so an old
one is scaled by the mean IRLS weight and used again. A fit gets a new one when the extra steps that it has taken with
the old one have cost about as much. Every gradient is exact, so none of this changes the solution.
"""

from collections.abc import Callable
from functools import partial
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from islay.data.columns import Matrix
from islay.design.folds import InnerFolds
from islay.design.rows import Block, Rows, RowsInMemory, add_each
from islay.elastic_net.solver import descent
from islay.elastic_net.solver.loss_loops import Responses
from islay.elastic_net.solver.losses import Loss
from islay.elastic_net.solver.penalty_loops import Penalty
from islay.elastic_net.solver.problem import NewtonProblem, Point
from islay.elastic_net.standardising import Standardising
from islay.linalg.triangular import AugmentedMatrix, centred

_COORDINATES_PER_STEP = 12  # a Hessian of so many coordinates costs about as much as one more step


class _Batch(NamedTuple):
    X: Matrix  # roughly centred
    responses: Responses


class LongTable(NewtonProblem):
    """`standardising` leads to coefficients of [1, X - center], to which `fixed` adds those of the offsets."""

    def __init__(
        self,
        rows: Rows,
        folds: InnerFolds | None,
        loss: Loss,
        center: np.ndarray,
        standardising: Standardising,
        fixed: np.ndarray,
        totals: np.ndarray,
    ) -> None:
        self._loss, self._standardising, self._fixed, self._totals = loss, standardising, fixed, totals
        self._descent = descent.Descent(rows.job)
        self._pass = _passes(rows.as_sparse(), partial(_batch, loss, folds, center))
        size = standardising.n_columns * loss.n_classes
        self._hessians = np.zeros((len(totals), size, size))  # each divided by its total IRLS weight
        self._curvatures = np.ones(len(totals))
        self._hessian_cost = max(size / _COORDINATES_PER_STEP, 1)
        self._extra_steps = np.zeros(len(totals))
        self._has_hessians = False

    def _evaluate(self, coefs: np.ndarray, fits: np.ndarray) -> Point:
        loss, standardising, n_columns = self._loss, self._standardising, self._standardising.n_inputs + 1
        theta = np.tile(self._fixed, (len(fits) * loss.n_classes, 1))
        theta[:, :n_columns] += standardising.coefficients(loss.by_class(coefs))
        due = np.flatnonzero(self._extra_steps[fits] >= self._hessian_cost) if self._has_hessians else np.arange(1)
        slopes, sums, *grams = self._pass(partial(_sums, loss, theta, fits, self._totals, due))
        self._curvatures[fits] = sums[2]
        for index, own in zip(due, grams, strict=True):
            # At first every fit is at the null model, where one Hessian serves them all.
            receivers = fits[index] if self._has_hessians else slice(None)
            self._hessians[receivers] = self._hessian(own[:, :n_columns, :n_columns]) / sums[2, index]
            self._extra_steps[receivers] = 0
        self._has_hessians = True
        return Point(coefs, loss.by_fit(standardising.slopes(slopes[:, :n_columns])), sums[0], sums[1])

    def _hessian(self, grams: np.ndarray) -> np.ndarray:
        """A multinomial Hessian is the sum over pairs of classes of their Gram matrix times (e_k - e_l)(e_k - e_l)'."""
        n_classes, size = self._loss.n_classes, self._standardising.n_columns
        if n_classes == 1:
            return self._standardising.gram(grams[0])
        hessian = np.zeros((size, n_classes, size, n_classes))
        for pair, gram in zip(combinations(range(n_classes), 2), map(self._standardising.gram, grams), strict=True):
            for own, other in (pair, pair[::-1]):
                hessian[:, own, :, own] += gram
                hessian[:, own, :, other] = -gram
        return hessian.reshape(size * n_classes, -1)

    def _descend(self, point: Point, penalty: Penalty, fits: np.ndarray, tolerances: np.ndarray, n_steps: int) -> None:
        self._extra_steps[fits] += n_steps
        quadratic = descent.of_hessians(self._hessians, self._curvatures)
        self._descent.run(quadratic, penalty, point.coefs, point.slopes, point.coefs, fits, tolerances)


def _batch(loss: Loss, folds: InnerFolds | None, center: np.ndarray, block: Block, start: int) -> _Batch:
    numbers = None if folds is None else folds.of_rows(start, len(block.y))
    return _Batch(centred(block.X, center), loss.responses(block.y, block.weights, numbers))


def _passes(rows: Rows, prepare: Callable[[Block, int], _Batch]) -> Callable[[Callable[[_Batch], tuple]], Any]:
    """Return a function that adds up a function of every block. In memory, the blocks are prepared only once."""
    if not isinstance(rows, RowsInMemory):
        return lambda function: rows.fold_with_start(lambda block, start: function(prepare(block, start)), add_each)
    batches = rows.fold_with_start(lambda block, start: [prepare(block, start)])
    return lambda function: rows.job.fold(function, batches, add_each)


def _sums(loss: Loss, theta: np.ndarray, fits: np.ndarray, totals: np.ndarray, due: np.ndarray, batch: _Batch) -> tuple:
    """Return a block's slopes and losses, and then the Gram matrices of each fit that is `due` a Hessian."""
    matrix = AugmentedMatrix(batch.X, np.zeros(batch.X.shape[1]), has_ones=True)
    scores, curvature, sums = loss.terms(matrix.times(theta), batch.responses, fits, totals)
    return matrix.sums(scores), sums, *(_grams(matrix, curvature[index]) for index in due)


def _grams(matrix: AugmentedMatrix, curvature: np.ndarray) -> np.ndarray:
    if len(curvature) == 1:
        return matrix.gram(curvature[0])[None]
    probabilities = curvature / (curvature.sum(axis=0) + np.finfo(float).tiny)
    pairs = combinations(range(len(curvature)), 2)
    return np.array([matrix.gram(curvature[own] * probabilities[other]) for own, other in pairs])
