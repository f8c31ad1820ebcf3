"""Penalised least squares from Gram matrices, at a cost that does not depend on the number of rows."""

import numpy as np

from islay.elastic_net.solver import descent
from islay.elastic_net.solver.penalties import PenaltyWeights
from islay.elastic_net.solver.problem import MAX_STEPS, Point, Problem, inner_tolerance, penalties_and_residuals
from islay.runtime.job import Job, slices

_BLOCK_COLUMNS = 300
_FEW_COORDINATES, _SHARE_FOR_FEW = 64, 0.01


class LeastSquares(Problem):
    """The loss is (squares - 2 b . products + b' gram b) / 2, with each of these a mean over the fit's rows."""

    def __init__(
        self, grams: np.ndarray, products: np.ndarray, squares: np.ndarray, totals: np.ndarray, job: Job
    ) -> None:
        self._grams, self._products, self._squares, self._totals = grams, products, squares, totals
        self._quadratic = descent.of_hessians(grams, np.ones(len(grams)))
        self._descent, self._job = descent.Descent(job), job
        # The descent keeps the slopes up to date, so they are never computed afresh.
        self._coefs, self._slopes = np.zeros_like(products), products.copy()

    def solve(
        self, weights: PenaltyWeights, alpha: float, start: np.ndarray, tolerance: float
    ) -> tuple[Point, np.ndarray]:
        penalty = weights.at(alpha, len(start))
        coefs, slopes, fits = self._coefs[: len(start)], self._slopes[: len(start)], np.arange(len(start))
        unscored = np.empty(0)
        for n_steps in range(MAX_STEPS):
            tolerances = np.full(len(coefs), inner_tolerance(tolerance, n_steps))
            self._descent.run(self._quadratic, penalty, coefs, slopes, start, fits, tolerances, self._grams[0].size)
            residuals = penalties_and_residuals(Point(coefs, slopes, unscored, unscored), penalty)[1]
            fits, start = np.flatnonzero(residuals > tolerance), coefs
            if not len(fits):
                break
        return self._point(coefs.copy(), slopes.copy()), residuals

    def affordable(self, tolerance: float, alpha: float) -> float:
        is_small = self._grams.shape[1] <= _FEW_COORDINATES
        return super().affordable(tolerance, alpha) * (_SHARE_FOR_FEW if is_small else 1)

    def evaluate(self, coefs: np.ndarray) -> Point:
        explained = self._grams[: len(coefs)] @ coefs[..., None]
        return self._point(coefs, self._products[: len(coefs)] - explained[..., 0])

    def _point(self, coefs: np.ndarray, slopes: np.ndarray) -> Point:
        """A fit's loss on the rows that it leaves out is its loss on all rows, less that on its own."""
        n_fits, products = len(coefs), self._products
        loss = np.maximum(self._squares[:n_fits] - np.vecdot(coefs, products[:n_fits] + slopes), 0) / 2
        on_all_rows = (self._squares[0] + self._quadratic_forms(coefs)) / 2 - coefs @ products[0]
        return Point(coefs, slopes, loss, np.maximum(self._totals[0] * on_all_rows - self._totals[:n_fits] * loss, 0))

    def _quadratic_forms(self, coefs: np.ndarray) -> np.ndarray:
        """Return b' gram b with the Gram matrix of all the rows. It is symmetric, so about half of it is read."""
        gram = self._grams[0]

        def of_block(own: slice) -> np.ndarray:
            doubled = np.hstack([2 * coefs[:, : own.start], coefs[:, own]])
            return np.vecdot(coefs[:, own], doubled @ gram[own, : own.stop].T)

        return self._job.fold(of_block, slices(len(gram), _BLOCK_COLUMNS)[::-1])
