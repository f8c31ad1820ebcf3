"""Penalised fits to wide or sparse tables, by coordinate descent on the columns themselves.

Few columns of a wide table are ever active. The sequential strong rule (Tibshirani et al. 2012) picks a working set
from the slopes at the last solution. After solving on that set, one product gives every fit's slopes for all the
columns, and any column that violates the optimality conditions joins the set for another round.
"""

from functools import cached_property

import numpy as np
from scipy import sparse

from islay.data.columns import Matrix
from islay.elastic_net.solver import descent
from islay.elastic_net.solver.loss_loops import Responses
from islay.elastic_net.solver.losses import Loss
from islay.elastic_net.solver.penalty_loops import Penalty
from islay.elastic_net.solver.problem import NewtonProblem, Point, Problem
from islay.runtime.job import Job, slices

_BLOCK_VALUES = 400_000
_SINGLE_PRECISION = 1e-5  # a slope in single precision is wrong by less than this share of the scores' spread
_MIN_STRONG_SHARE = 0.8  # of the threshold; after a long step the strong rule would keep every column
_MIN_ADDED_GROUPS = 1000


class _Columns(NewtonProblem):
    """The problem on a working set. `columns` is Z', with the intercept's column first."""

    def __init__(self, table: "WideTable", columns: Matrix) -> None:
        self._table, self._columns = table, columns
        self.is_quadratic = table.loss.family == "gaussian"

    def _evaluate(self, coefs: np.ndarray, fits: np.ndarray) -> Point:
        table, loss = self._table, self._table.loss
        eta = loss.by_class(coefs) @ self._columns + table.offset
        scores, table.curvature[fits], sums = loss.terms(eta, table.responses, fits, table.totals)
        table.scores[fits] = scores.reshape(len(fits), loss.n_classes, -1)
        return Point(coefs, loss.by_fit((self._columns @ scores.T).T), sums[0], sums[1])

    def _descend(self, point: Point, penalty: Penalty, fits: np.ndarray, tolerances: np.ndarray, n_steps: int) -> None:
        quadratic = descent.of_columns(self._columns, self._table.curvature)
        self._table.descent.run(quadratic, penalty, point.coefs, point.slopes, point.coefs, fits, tolerances)


class WideTable(Problem):
    """`columns` is Z', dense or CSR. `spread` is about the standard deviation of the scores."""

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
        self._columns, self._spread, self._job = columns, spread, job
        self.offset, self.responses, self.loss, self.totals = offset, responses, loss, totals
        self.descent = descent.Descent(job)
        # Each fit's scores and IRLS weights where it was last evaluated.
        self.scores, self.curvature = np.zeros((2, len(totals), loss.n_classes, len(offset)))
        self._last: tuple[np.ndarray, np.ndarray] | None = None  # the groups' slopes and thresholds

    @cached_property
    def _single_columns(self) -> np.ndarray:
        return self._columns.astype(np.float32)

    def evaluate(self, coefs: np.ndarray) -> Point:
        used = np.flatnonzero(coefs.any(axis=0).reshape(-1, self.loss.n_classes).any(axis=1))
        point = _Columns(self, self._columns[used]).evaluate(coefs[:, self._coordinates_of(used)])
        return point._replace(coefs=coefs, slopes=np.empty(0))

    def solve(self, penalty: Penalty, start: np.ndarray, tolerance: float) -> tuple[Point, np.ndarray]:
        sizes, n_classes = np.diff(penalty.starts), self.loss.n_classes
        is_kept = _norms(start.any(axis=0)[None], penalty.starts)[0] > 0
        is_kept |= self._strong_groups(penalty.l1)
        while True:
            is_column_kept = np.repeat(is_kept, sizes).reshape(-1, n_classes).any(axis=1)
            is_column_kept[0] = True
            columns, groups = np.flatnonzero(is_column_kept), is_column_kept[penalty.starts[:-1] // n_classes]
            coordinates = self._coordinates_of(columns)
            l1, l2 = (np.compress(groups, part, axis=1) for part in penalty[:2])
            problem = _Columns(self, self._columns if is_column_kept.all() else self._columns[columns])
            point, residuals = problem.solve(
                Penalty(l1, l2, np.append(0, np.cumsum(sizes[groups]))), start.take(coordinates, axis=1), tolerance
            )
            start = np.zeros_like(start)
            start[:, coordinates] = point.coefs
            slopes = point.slopes if is_column_kept.all() else self._all_slopes(len(start), tolerance)
            norms = _norms(slopes, penalty.starts)
            excess = np.where(groups, 0.0, norms - penalty.l1)
            self._last = norms, penalty.l1
            if excess.max() <= tolerance:
                return point._replace(coefs=start, slopes=slopes), np.maximum(residuals, excess.max(axis=1))
            is_kept = groups | _largest(excess.max(axis=0), max(np.count_nonzero(groups), _MIN_ADDED_GROUPS))

    def _strong_groups(self, l1: np.ndarray) -> np.ndarray:
        """Return whether a group's slope would reach its threshold in some fit, if it changed no faster than that."""
        if self._last is None:
            return (l1 == 0).any(axis=0)
        norms, last = (part[: len(l1)] for part in self._last)
        with np.errstate(invalid="ignore"):
            return (norms >= np.fmax(2 * l1 - last, _MIN_STRONG_SHARE * l1)).any(axis=0)

    def _coordinates_of(self, columns: np.ndarray) -> np.ndarray:
        return (columns[:, None] * self.loss.n_classes + np.arange(self.loss.n_classes)).ravel()

    def _all_slopes(self, n_fits: int, tolerance: float) -> np.ndarray:
        """Single precision halves the time of the product, and is used where the tolerance allows it."""
        scores, columns = self.scores[:n_fits].reshape(-1, len(self.offset)), self._columns
        if sparse.issparse(columns):
            return self.loss.by_fit((columns @ scores.T).T)
        scores = scores / self._spread
        if tolerance >= _SINGLE_PRECISION * self._spread:
            scores, columns = scores.astype(np.float32), self._single_columns
        slopes = np.empty((len(scores), len(columns)))

        def multiply(some: slice) -> None:
            np.multiply((columns[some] @ scores.T).T, self._spread, out=slopes[:, some], dtype=float)

        self._job.map(multiply, slices(len(columns), _BLOCK_VALUES // columns.shape[1]))
        return self.loss.by_fit(slopes)


def _norms(values: np.ndarray, starts: np.ndarray) -> np.ndarray:
    if len(starts) > values.shape[1]:
        return np.abs(values)
    return np.sqrt(np.add.reduceat(np.square(values, dtype=float), starts[:-1], axis=1))


def _largest(values: np.ndarray, count: int) -> np.ndarray:
    """Return whether each value is positive and among the `count` largest."""
    is_positive = values > 0
    return is_positive & (values >= np.partition(values, -count)[-count]) if is_positive.sum() > count else is_positive
