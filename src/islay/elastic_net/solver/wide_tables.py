"""Penalised fits to wide or sparse tables, by coordinate descent on the columns themselves.

Few columns of a wide table are ever active. The sequential strong rule (Tibshirani et al. 2012) picks a working set
from the slopes at the last solution. After solving on that set, one product gives every fit's slopes for all the
columns, and any column that violates the optimality conditions joins the set for another round. That product is taken
in single precision, so a column that is within rounding of a violation joins too.
"""

from functools import cached_property

import numpy as np
from scipy import sparse

from islay.data.columns import Matrix
from islay.elastic_net.solver import descent
from islay.elastic_net.solver.loss_loops import Responses
from islay.elastic_net.solver.losses import Loss
from islay.elastic_net.solver.penalties import PenaltyWeights
from islay.elastic_net.solver.penalty_loops import Penalty
from islay.elastic_net.solver.problem import NewtonProblem, Point, Problem
from islay.runtime.job import Job, slices

_BLOCK_VALUES = 400_000
_MIN_VALUES_FOR_THREADS = 50_000
_ROUNDING = 1e-6  # of a slope in single precision, as a share of the scores' spread
_MIN_STRONG_SHARE = 0.8  # of the threshold; after a long step the strong rule would keep every column
_MIN_ADDED_GROUPS = 1000
_MAX_SCREENED_SHARE = 0.8  # of the columns; a larger working set spares nothing


class _WorkingSet(NewtonProblem):
    """The problem on some of a table's columns."""

    def __init__(self, table: "WideTable", columns: Matrix) -> None:
        self._table, self._columns = table, columns
        self.is_quadratic = table.loss.family == "gaussian"

    def _evaluate(self, coefs: np.ndarray, fits: np.ndarray) -> Point:
        """The fits go to the threads in two halves, whatever the number of threads, so that the rounding is the same."""
        if len(fits) == 1 or self._columns.size < _MIN_VALUES_FOR_THREADS:
            return self._point(coefs, fits)
        halves = slices(len(fits), -(-len(fits) // 2))
        parts = self._table.job.map(lambda half: self._point(coefs[half], fits[half]), halves)
        return Point(*map(np.concatenate, zip(*parts, strict=True)))

    def _point(self, coefs: np.ndarray, fits: np.ndarray) -> Point:
        table, loss = self._table, self._table.loss
        eta = np.add(loss.by_class(coefs) @ self._columns, table.offset, order="C")
        scores, table.curvature[fits], sums = loss.terms(eta, table.responses, fits, table.totals)
        for fit, own in zip(fits.tolist(), scores.reshape(len(fits), loss.n_classes, -1), strict=True):
            table.scores[fit] = own
        return Point(coefs, loss.by_fit((self._columns @ scores.T).T), sums[0], sums[1])

    def _descend(self, point: Point, penalty: Penalty, fits: np.ndarray, tolerances: np.ndarray, n_steps: int) -> None:
        quadratic = descent.of_columns(self._columns, self._table.curvature)
        self._table.descent.run(quadratic, penalty, point.coefs, point.slopes, point.coefs, fits, tolerances)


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
        self._columns, self._spread = columns, spread
        self.offset, self.responses, self.loss, self.totals, self.job = offset, responses, loss, totals, job
        self.descent = descent.Descent(job)
        # Each fit's IRLS weights and scores where it was last evaluated.
        self.curvature = np.zeros((len(totals), loss.n_classes, len(offset)))
        self.scores = [np.empty(0)] * len(totals)
        self._reciprocals: np.ndarray | None = None  # of the path's lasso weights
        self._last: tuple[float, np.ndarray] | None = None  # a threshold, and the groups' entry thresholds there

    def slopes(self, coefs: np.ndarray) -> np.ndarray:
        return _WorkingSet(self, self._columns).evaluate(coefs).slopes

    def evaluate(self, coefs: np.ndarray) -> Point:
        columns = self._columns_of(coefs.any(axis=0))
        point = _WorkingSet(self, self._columns[columns]).evaluate(coefs[:, self._coordinates_of(columns)])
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
            is_added = _largest(entries * is_added, max(2 * np.count_nonzero(is_kept), _MIN_ADDED_GROUPS))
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
        if len(columns) > _MAX_SCREENED_SHARE * self._columns.shape[0]:
            return *_WorkingSet(self, self._columns).solve(weights, alpha, start, tolerance), None
        coordinates = self._coordinates_of(columns)
        groups = np.flatnonzero(np.isin(weights.starts, coordinates)) if weights.is_grouped else coordinates
        point, residuals = _WorkingSet(self, self._columns[columns]).minimise(
            weights.at(alpha, len(start), groups), start.take(coordinates, axis=1), tolerance
        )
        coefs = np.zeros(start.shape)
        coefs[:, coordinates] = point.coefs
        return point._replace(coefs=coefs), residuals, groups

    def _columns_of(self, is_kept: np.ndarray) -> np.ndarray:
        """Return the intercept's column, and those of some coordinates."""
        is_kept = is_kept if self.loss.n_classes == 1 else is_kept.reshape(-1, self.loss.n_classes).any(axis=1)
        is_kept[0] = True
        return np.flatnonzero(is_kept)

    def _coordinates_of(self, columns: np.ndarray) -> np.ndarray:
        n_classes = self.loss.n_classes
        return columns if n_classes == 1 else (columns[:, None] * n_classes + np.arange(n_classes)).ravel()

    @cached_property
    def _single_blocks(self) -> list[Matrix]:
        """Z in single precision, as blocks of columns."""
        columns = self._columns
        blocks = slices(columns.shape[0], int(_BLOCK_VALUES / columns.size * columns.shape[0]))
        if sparse.issparse(columns):
            return [columns[block].astype(np.float32).T for block in blocks]
        return [np.array(columns[block].T, np.float32, order="C") for block in blocks]

    def _entries(self, weights: PenaltyWeights, n_fits: int) -> np.ndarray:
        """Return, for each group, the threshold below which it would enter some fit, at the present scores."""
        if self._reciprocals is None:
            self._reciprocals = (1 / np.maximum(weights.lasso, 1e-30)).astype(np.float32)
        scores = (np.concatenate(self.scores[:n_fits]) / self._spread).astype(np.float32)
        slopes = np.hstack(self.job.map(lambda block: scores @ block, self._single_blocks))
        norms = weights.norms(self.loss.by_fit(slopes))
        norms += _ROUNDING
        norms *= self._reciprocals[:n_fits]
        return np.multiply(norms.max(axis=0), self._spread, dtype=float)


def _largest(values: np.ndarray, count: int) -> np.ndarray:
    """Return whether each value is positive and among the `count` largest."""
    is_positive = values > 0
    if np.count_nonzero(is_positive) <= count:
        return is_positive
    return values >= np.partition(values[is_positive], -count)[-count]
