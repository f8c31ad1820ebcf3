"""Penalised binomial, multinomial and Poisson fits to many more rows than columns, by passes over blocks of rows.

A gradient costs n p, and a Hessian n p^2. Along the path a Hessian changes slowly, and mostly by a factor, so an old
one is scaled by the mean IRLS weight and used again. A fit gets a new one when the extra steps that it has taken with
the old one have cost about as much. Every gradient is exact, so none of this changes the solution.
"""

import copy
from collections.abc import Callable
from functools import partial
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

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
_HALVINGS_PER_HESSIAN = 3


class _Batch(NamedTuple):
    matrix: AugmentedMatrix  # [1, X - center]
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

    def twin(self) -> "LongTable":
        twin = copy.copy(self)
        twin._hessians, twin._curvatures, twin._extra_steps = map(
            np.copy, (self._hessians, self._curvatures, self._extra_steps)
        )
        return twin

    def _theta(self, coefs: np.ndarray) -> np.ndarray:
        """Return the coefficients of a batch's columns, with a row for each fit and class."""
        theta = np.tile(self._fixed, (len(coefs) * self._loss.n_classes, 1))
        theta[:, : self._standardising.n_inputs + 1] += self._standardising.coefficients(self._loss.by_class(coefs))
        return theta

    def _evaluate(self, coefs: np.ndarray, fits: np.ndarray) -> Point:
        slopes, sums = self._pass(partial(_sums, self._loss, self._theta(coefs), fits, self._totals))
        self._curvatures[fits] = sums[2]
        slopes = self._standardising.slopes(slopes[:, : self._standardising.n_inputs + 1])
        return Point(coefs, self._loss.by_fit(slopes), sums[0], sums[1])

    def _renew_hessians(self, coefs: np.ndarray, fits: np.ndarray) -> None:
        own = slice(self._standardising.n_inputs + 1)
        by_fit = self._pass(partial(_grams, self._loss, self._theta(coefs[fits]), fits, self._totals))
        for fit, grams in zip(fits, by_fit, strict=True):
            self._hessians[fit] = self._hessian(grams[:, own, own]) / self._curvatures[fit]
        self._extra_steps[fits] = 0

    def _note_overshoot(self, fits: np.ndarray) -> None:
        self._extra_steps[fits] += max(self._hessian_cost / _HALVINGS_PER_HESSIAN, 1)

    def _hessian(self, grams: np.ndarray) -> np.ndarray:
        """A multinomial Hessian is the sum over pairs of classes of their Gram matrix times (e_k - e_l)(e_k - e_l)'."""
        n_classes, size = self._loss.n_classes, self._standardising.n_columns
        if n_classes == 1:
            return self._standardising.gram(grams[0])
        for _ in range(2):  # the rows and then the columns of all the pairs' matrices, which are many and small
            halves = self._standardising.slopes(grams.reshape(-1, grams.shape[2]))
            grams = halves.reshape(len(grams), -1, size).swapaxes(1, 2)
        hessian, classes = np.zeros((size, n_classes, size, n_classes)), np.arange(n_classes)
        own, other = np.triu_indices(n_classes, 1)
        hessian[:, own, :, other] = hessian[:, other, :, own] = -grams
        hessian[:, classes, :, classes] = -hessian.sum(axis=3).swapaxes(0, 1)
        return hessian.reshape(size * n_classes, -1)

    def _descend(self, point: Point, penalty: Penalty, fits: np.ndarray, tolerances: np.ndarray, n_steps: int) -> None:
        if not self._has_hessians:  # the fits all begin at the null model, where one Hessian serves them
            self._renew_hessians(point.coefs, np.arange(1))
            self._hessians[1:], self._has_hessians = self._hessians[0], True
        self._extra_steps[fits] += n_steps
        if len(due := fits[self._extra_steps[fits] >= self._hessian_cost]):
            self._renew_hessians(point.coefs, due)
        quadratic = descent.of_hessians(self._hessians, self._curvatures)
        coefs, slopes = point[:2]
        self._descent.run(quadratic, penalty, coefs, slopes, coefs, fits, tolerances, self._hessians[0].size)


def _batch(loss: Loss, folds: InnerFolds | None, center: np.ndarray, block: Block, start: int) -> _Batch:
    numbers = None if folds is None else folds.of_rows(start, len(block.y))
    return _Batch(
        AugmentedMatrix(centred(block.X, center), np.zeros(len(center)), True),
        loss.responses(block.y, block.weights, numbers),
    )


def _passes(rows: Rows, prepare: Callable[[Block, int], _Batch]) -> Callable[[Callable[[_Batch], tuple]], Any]:
    """Return a function that adds up a function of every block. In memory, the blocks are prepared only once."""
    if not isinstance(rows, RowsInMemory):
        return lambda function: rows.fold_with_start(lambda block, start: function(prepare(block, start)), add_each)
    batches = rows.fold_with_start(lambda block, start: [prepare(block, start)])
    return lambda function: rows.job.fold(function, batches, add_each)


def _sums(loss: Loss, theta: np.ndarray, fits: np.ndarray, totals: np.ndarray, batch: _Batch) -> tuple:
    """Return a block's slopes and losses."""
    scores, _, sums = loss.terms(batch.matrix.times(theta), batch.responses, fits, totals)
    return batch.matrix.sums(scores), sums


def _grams(loss: Loss, theta: np.ndarray, fits: np.ndarray, totals: np.ndarray, batch: _Batch) -> tuple:
    """Return each fit's weighted Gram matrices of a block: one, or one for each pair of classes."""

    def of_fit(curvature: np.ndarray) -> np.ndarray:
        if loss.n_classes == 1:
            return batch.matrix.gram(curvature[0])[None]
        probabilities = curvature / (curvature.sum(axis=0) + np.finfo(float).tiny)
        pairs = combinations(range(loss.n_classes), 2)
        return np.array([batch.matrix.gram(curvature[own] * probabilities[other]) for own, other in pairs])

    return tuple(map(of_fit, loss.terms(batch.matrix.times(theta), batch.responses, fits, totals)[1]))
