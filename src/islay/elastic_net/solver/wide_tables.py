"""Penalised fits to wide or sparse tables, by coordinate descent on the columns themselves.

Few columns of a wide table are ever active. The sequential strong rule (Tibshirani et al. 2012) picks a working set
from the slopes at the last solution. After solving on that set, one product gives every fit's slopes for all the
columns, and any column that violates the optimality conditions joins the set for another round. That product is taken
in single precision, so a column that is within rounding of a violation joins too.
"""

import numpy as np

from islay.data.columns import Matrix
from islay.elastic_net.solver import descent
from islay.elastic_net.solver.columns import ColumnTable
from islay.elastic_net.solver.loss_loops import Responses
from islay.elastic_net.solver.losses import Loss
from islay.elastic_net.solver.penalties import PenaltyWeights
from islay.elastic_net.solver.penalty_loops import Penalty
from islay.elastic_net.solver.problem import NewtonProblem, Point, Problem
from islay.runtime.job import Job, slices

_MIN_VALUES_FOR_THREADS = 200_000
_SPARSE_COST = 5  # of a stored value, in dense ones
_ROUNDING = 1e-6  # of a slope in single precision, as a share of the scores' spread
_MIN_STRONG_SHARE = 0.8  # of the threshold; after a long step the strong rule would keep every column
_MIN_ADDED_GROUPS = 1000
_MAX_SCREENED_SHARE = 0.8  # of the columns; a larger working set spares nothing


class _WorkingSet(NewtonProblem):
    """The problem on the columns that have some indices."""

    def __init__(self, whole: "WideTable", columns: np.ndarray) -> None:
        self._whole, self._columns, self._n_values = whole, columns, whole.table.n_values(columns)
        self.is_quadratic = whole.loss.family == "gaussian"

    def _evaluate(self, coefs: np.ndarray, fits: np.ndarray) -> Point:
        """The fits are taken in two halves however many threads there are, so that the rounding is always the same."""
        cost = self._n_values * (_SPARSE_COST if self._whole.table.is_sparse else 1)
        if len(fits) == 1 or cost < _MIN_VALUES_FOR_THREADS:
            return self._point(coefs, fits)
        halves = slices(len(fits), -(-len(fits) // 2))
        parts = self._whole.job.map(lambda half: self._point(coefs[half], fits[half]), halves)
        return Point(*map(np.concatenate, zip(*parts, strict=True)))

    def _point(self, coefs: np.ndarray, fits: np.ndarray) -> Point:
        whole, table, loss = self._whole, self._whole.table, self._whole.loss
        scratch = table.scratch()
        eta = table.predict(loss.by_class(coefs), self._columns, whole.offset, scratch)
        scores, curvature, sums = loss.terms(eta, whole.responses, fits, whole.totals)
        whole.curvature[fits] = curvature
        for fit, own in zip(fits.tolist(), scores.reshape(curvature.shape), strict=True):
            whole.scores[fit] = own
        return Point(coefs, loss.by_fit(table.correlate(scores, self._columns, scratch)), sums[0], sums[1])

    def _descend(self, point: Point, penalty: Penalty, fits: np.ndarray, tolerances: np.ndarray, n_steps: int) -> None:
        whole, (coefs, slopes) = self._whole, point[:2]
        quadratic, n_values = whole.table.quadratic(self._columns, whole.curvature), self._n_values
        whole.descent.run(quadratic, penalty, coefs, slopes, coefs, fits, tolerances, n_values * whole.loss.n_classes)


class WideTable(Problem):
    """`columns` is Z', dense or CSR, with the intercept's first. `spread` is about the scores' standard deviation."""

    def __init__(
        self,
        columns: Matrix,
        offset: np.ndarray,
        responses: Responses,
        loss: Loss,
        totals: np.ndarray,
        spread: float,
        job: Job,
    ) -> None:
        self.table, self._spread = ColumnTable(columns), spread
        self.offset, self.responses, self.loss, self.totals, self.job = offset, responses, loss, totals, job
        self.descent = descent.Descent(job)
        # Each fit's IRLS weights and scores where it was last evaluated.
        self.curvature = np.zeros((len(totals), loss.n_classes, len(offset)))
        self.scores = [np.empty(0)] * len(totals)
        self._reciprocals: np.ndarray | None = None  # of the path's lasso weights
        self._last: tuple[float, np.ndarray] | None = None  # a threshold, and the groups' entry thresholds there

    def affordable(self, tolerance: float, alpha: float) -> float:
        return tolerance  # every sweep reads the rows

    def slopes(self, coefs: np.ndarray) -> np.ndarray:
        return _WorkingSet(self, self.table.all_columns).evaluate(coefs).slopes

    def evaluate(self, coefs: np.ndarray) -> Point:
        columns = self._columns_of(np.logical_or.reduce(coefs, axis=0))
        point = _WorkingSet(self, columns).evaluate(coefs[:, self._coordinates_of(columns)])
        return point._replace(coefs=coefs)

    def solve(
        self, weights: PenaltyWeights, alpha: float, start: np.ndarray, tolerance: float
    ) -> tuple[Point, np.ndarray]:
        is_kept = start.any(axis=0)
        if not alpha * weights.l1_ratio:  # with no threshold to screen by, a group is either free or held at 0
            is_kept |= np.repeat((weights.lasso[: len(start)] < np.inf).any(axis=0), weights.sizes)
            return self._solve_on(is_kept, weights, alpha, start, tolerance)[:2]
        threshold = weights.threshold(alpha)
        last, entries = self._last or (threshold, self._entries(weights, len(start)))
        is_added = entries >= min(max(2 * threshold - last, _MIN_STRONG_SHARE * threshold), threshold)
        while True:
            is_added = _largest(entries * is_added, max(2 * int(np.count_nonzero(is_kept)), _MIN_ADDED_GROUPS))
            is_kept |= np.repeat(is_added, weights.sizes) if weights.is_grouped else is_added
            if weights.is_grouped:
                is_kept = np.repeat(np.logical_or.reduceat(is_kept, weights.starts[:-1]), weights.sizes)
            point, residuals, groups = self._solve_on(is_kept, weights, alpha, start, tolerance)
            if groups is None:
                return point, residuals
            start, entries = point.coefs, self._entries(weights, len(start))
            self._last, is_added = (threshold, entries), entries > threshold
            is_added[groups] = False
            if not is_added.any():
                return point, residuals

    def _solve_on(
        self, is_kept: np.ndarray, weights: PenaltyWeights, alpha: float, start: np.ndarray, tolerance: float
    ) -> tuple[Point, np.ndarray, np.ndarray | None]:
        """Solve on the columns of some coordinates, and return their groups too, or None if they were all."""
        columns = self._columns_of(is_kept)
        if len(columns) > _MAX_SCREENED_SHARE * self.table.n_columns:
            return *_WorkingSet(self, self.table.all_columns).solve(weights, alpha, start, tolerance), None
        coordinates = self._coordinates_of(columns)
        groups = np.flatnonzero(np.isin(weights.starts, coordinates)) if weights.is_grouped else coordinates
        point, residuals = _WorkingSet(self, columns).minimise(
            weights.at(alpha, len(start), groups), start.take(coordinates, axis=1), tolerance
        )
        coefs = np.zeros(start.shape)
        coefs[:, coordinates] = point.coefs
        return point._replace(coefs=coefs), residuals, groups

    def _columns_of(self, is_kept: np.ndarray) -> np.ndarray:
        """Return the intercept's column, and those of some coordinates."""
        if self.loss.n_classes > 1:
            is_kept = np.logical_or.reduce(is_kept.reshape(-1, self.loss.n_classes), axis=1)
        is_kept[0] = True
        return np.flatnonzero(is_kept)

    def _coordinates_of(self, columns: np.ndarray) -> np.ndarray:
        n_classes = self.loss.n_classes
        return columns if n_classes == 1 else (columns[:, None] * n_classes + np.arange(n_classes)).ravel()

    def _entries(self, weights: PenaltyWeights, n_fits: int) -> np.ndarray:
        """Return, for each group, the threshold below which it would enter some fit, at the present scores."""
        if self._reciprocals is None:
            self._reciprocals = (1 / np.maximum(weights.lasso, 1e-30)).astype(np.float32)
        slopes = self.table.correlate_roughly(np.concatenate(self.scores[:n_fits]) / self._spread, self.job)
        norms = weights.norms(slopes if self.loss.n_classes == 1 else self.loss.by_fit(slopes))
        norms += _ROUNDING
        norms *= self._reciprocals[:n_fits]
        return np.multiply(norms.max(axis=0), self._spread, dtype=float)


def _largest(values: np.ndarray, count: int) -> np.ndarray:
    """Return whether each value is positive and among the `count` largest."""
    is_positive = values > 0
    if np.count_nonzero(is_positive) <= count:
        return is_positive
    return values >= np.partition(values[is_positive], -count)[-count]
