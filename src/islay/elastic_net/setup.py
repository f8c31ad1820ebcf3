"""From the training rows to a solver's problem: choosing the solver, standardising, and weighting the penalty."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy import sparse

from islay.data.columns import Matrix
from islay.design.folds import InnerFolds
from islay.design.rows import Rows, RowsInMemory
from islay.design.training import StreamingTraining, Training
from islay.elastic_net import weighting
from islay.elastic_net.settings import Objective
from islay.elastic_net.solver.least_squares import LeastSquares
from islay.elastic_net.solver.long_tables import LongTable
from islay.elastic_net.solver.penalties import PenaltyWeights
from islay.elastic_net.solver.problem import Problem
from islay.elastic_net.solver.wide_tables import WideTable
from islay.elastic_net.standardising import Moments, Standardising
from islay.errors import DataError
from islay.glm.fold_sums import FoldSums, rough_centers, sum_by_fold
from islay.linalg.triangular import centred, overflow_error
from islay.runtime import memory
from islay.runtime.job import Job

_MAX_HESSIAN_VALUES = 50_000_000  # over all the fits, in memory
_FEW_COORDINATES = 64
_MIN_ROWS_PER_COORDINATE = 2  # for a family other than the Gaussian to be solved by Hessians
_MAX_HESSIAN_TO_NONZEROS = 8
_N_SQUARE_ARRAYS, _N_LONG_ARRAYS = 4, 6  # that each fit holds at once
_MIN_CHECKED_BYTES = 1e9
_MIN_SQUARE_WIDTH, _MAX_SQUARE_LENGTH = 200, 16_000


@dataclass(frozen=True)
class Setup:
    """A problem with its penalty, and what turns its solutions into coefficients of the design's columns."""

    problem: Problem
    weights: PenaltyWeights
    standardising: Standardising
    totals: np.ndarray  # the weight of each fit's rows
    spread: float  # the standard deviation of the response, which is the unit of the optimality residual
    null_intercept: float  # where the intercept starts
    y_center: float = 0.0  # what the solver has subtracted from a Gaussian response
    unrotated: PenaltyWeights | None = None  # for a rotated ridge, the weights of the design's columns

    def largest_alpha(self, slopes: np.ndarray, n_classes: int) -> float:
        """Return the alpha at which the path starts, from fit 0's slopes where only the unpenalised columns are in."""
        weights, mixing = self.unrotated or self.weights, self.standardising.mixing
        if self.unrotated and mixing is not None:
            by_column = np.vstack([np.zeros(n_classes), mixing @ slopes.reshape(-1, n_classes)[1:]])
            slopes = by_column.ravel() * weights.ridge[0]
        return weighting.largest_alpha(slopes, weights)


def set_up(training: StreamingTraining, objective: Objective, folds: InnerFolds | None, job: Job) -> Setup:
    n_fits, n_classes = 1 if folds is None else folds.count + 1, objective.loss.n_classes
    size = (training.design.width + 1) * n_classes
    if isinstance(training, Training) and not _suits_hessians(training, objective, n_fits):
        _require_memory(_N_LONG_ARRAYS * n_fits * (size + len(training.y) * n_classes), n_fits)
        return _on_columns(training, objective, folds, job)
    _require_memory(_N_SQUARE_ARRAYS * n_fits * size**2, n_fits)
    return _on_hessians(training, objective, folds, job)


def _suits_hessians(training: Training, objective: Objective, n_fits: int) -> bool:
    n_samples, size = len(training.y), (training.design.width + 1) * objective.loss.n_classes
    if n_fits * size**2 > _MAX_HESSIAN_VALUES:
        return False
    nonzeros = training.design.nonzeros_per_row(training.columns)
    if nonzeros is not None and objective.terms is None:
        return size**2 <= _MAX_HESSIAN_TO_NONZEROS * nonzeros * n_samples * objective.loss.n_classes
    rows_needed = size / 2 if objective.loss.family == "gaussian" else size * _MIN_ROWS_PER_COORDINATE
    return size <= _FEW_COORDINATES or n_samples >= rows_needed


def _require_memory(n_values: float, n_fits: int) -> None:
    if (needed := 8 * n_values) > _MIN_CHECKED_BYTES and needed > (free := memory.free_bytes()):
        raise DataError(
            f"{n_fits:,} fits side by side need about {memory.size_text(needed)} of memory, and there is room for "
            f"{memory.size_text(free)}. Use fewer folds or columns, or pool rare levels with max_levels=."
        )


def _fold_sums(rows: Rows, folds: InnerFolds | None) -> FoldSums:
    """A table that is about as wide as it is long makes only one block, so there the folds go to the threads."""
    is_square = rows.width >= _MIN_SQUARE_WIDTH and rows.count <= _MAX_SQUARE_LENGTH
    if folds is None or not is_square or not isinstance(rows, RowsInMemory) or rows.has_sparse_blocks:
        return sum_by_fold(rows, folds)
    (center, y_center), numbers = rough_centers(rows), folds.of_rows(0, rows.count)
    grams = np.empty((folds.count, rows.width + 2, rows.width + 2))

    def summarise(fold: int) -> None:
        block = rows.read(np.flatnonzero(numbers == fold))
        Z = np.column_stack([np.ones(len(block.y)), centred(block.X, center), block.y - y_center])
        with np.errstate(over="ignore", invalid="ignore"):
            Z = Z if block.weights is None else Z * np.sqrt(block.weights)[:, None]
            np.matmul(Z.T, Z, out=grams[fold])

    rows.job.map(summarise, range(folds.count))
    if not np.isfinite(grams.diagonal(axis1=1, axis2=2)).all():
        raise overflow_error()
    return FoldSums(center, y_center, grams)


def _on_hessians(training: StreamingTraining, objective: Objective, folds: InnerFolds | None, job: Job) -> Setup:
    rows, width = training.rows(job), len(objective.factors)
    sums = _fold_sums(rows, folds)
    whole, inputs = sums.grams.sum(axis=0), slice(width + 1)
    totals = whole[0, 0] - np.append(0, [] if folds is None else sums.grams[:, 0, 0])

    # Of the columns [1, X - center, offsets - center, y - y_center], this combination is the response.
    is_gaussian, offset_center = objective.loss.family == "gaussian", sums.center[width:].sum()
    response = np.r_[np.zeros(width + 1), np.full(objective.n_offsets, -1.0 * is_gaussian), 1]
    y_center = sums.y_center - is_gaussian * offset_center
    if not objective.has_intercept:
        response[0], y_center = y_center, 0.0

    def of_fits(function: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        """Return a linear function of each fit's Gram matrix, divided by its weight."""
        on_all = function(whole)
        parts = [on_all, *([] if folds is None else (on_all - function(gram) for gram in sums.grams))]
        return np.array(parts) / totals[:, None]

    moments = Moments.of(
        of_fits(lambda gram: gram[0, 1 : width + 1]), of_fits(lambda gram: gram.diagonal()[inputs][1:])
    )
    products = of_fits(lambda gram: gram @ response)
    squares = products @ response
    y_moments = Moments.of(products[:, :1] * objective.has_intercept, squares[:, None])

    center = sums.center[:width]
    standardising = Standardising.of((moments.means[0] + center) * objective.has_intercept, moments.variances[0])
    correlations = None
    if objective.terms is not None:
        gram = standardising.about(center).gram(whole[inputs, inputs].copy(), totals[0])[1:, 1:]
        correlations = [gram[first:stop, first:stop] for first, stop in pairwise(objective.terms)]
    standardising, weights = weighting.weighted(objective, standardising, moments, y_moments, correlations)
    from_sums, y_mean = standardising.about(center), y_center + products[0, 0]
    spread = _spread(y_moments, y_mean)

    if not is_gaussian:
        fixed = np.r_[offset_center, np.zeros(width), np.ones(objective.n_offsets)]
        problem = LongTable(rows, folds, objective.loss, sums.center, from_sums, fixed, totals)
        offset_mean = offset_center + whole[0, width + 1 : -1].sum() / totals[0]
        return Setup(problem, weights, standardising, totals, spread, _null_intercept(objective, y_mean, offset_mean))

    grams = np.empty((len(totals), from_sums.n_columns, from_sums.n_columns))

    def standardise(fit: int) -> None:
        left_out, out = sums.grams[fit - 1, inputs, inputs] if fit else 0.0, grams[fit]
        own = np.subtract(whole[inputs, inputs], left_out, out=out if from_sums.mixing is None else None)
        if (standardised := from_sums.gram(own, totals[fit])) is not out:
            out[:] = standardised

    job.map(standardise, range(len(totals)))
    least_squares = LeastSquares(
        grams, np.ascontiguousarray(from_sums.slopes(products[:, inputs])), squares, totals, job
    )
    return Setup(least_squares, weights, standardising, totals, spread, 0.0, y_center)


def _on_columns(training: Training, objective: Objective, folds: InnerFolds | None, job: Job) -> Setup:
    design, width, loss, n_samples = training.design, len(objective.factors), objective.loss, len(training.y)
    is_sparse = design.nonzeros_per_row(training.columns) is not None and not design.has_average_rows(training.columns)
    if is_sparse and objective.terms is not None and np.diff(objective.terms).max() > 1:
        is_sparse = False  # a group is made orthonormal, which fills it
    X = design.matrix(training.columns, is_sparse)
    X = X.toarray() if sparse.issparse(X) and not is_sparse else X
    offset = np.asarray(X[:, width:].sum(axis=1)).ravel()
    X = X[:, :width] if objective.n_offsets else X

    numbers = None if folds is None else folds.of_rows(0, n_samples)
    shares = training.weights * (np.arange(-1, folds.count)[:, None] != numbers if folds else np.ones((1, 1)))
    totals = shares.sum(axis=1)
    shares /= totals[:, None]
    is_gaussian = loss.family == "gaussian"
    y, offset = (training.y - offset, np.zeros(n_samples)) if is_gaussian else (training.y, offset)
    y_mean = float(shares[0] @ y)
    deviations = (y - y_mean * objective.has_intercept)[:, None]
    y_moments = Moments.of(shares @ deviations * objective.has_intercept, shares @ deviations**2)
    y_center = y_mean * (is_gaussian and objective.has_intercept)

    with np.errstate(over="ignore", invalid="ignore"):
        columns, standardising, moments = (_sparse_columns if is_sparse else _dense_columns)(X, shares, objective)
    if not (np.isfinite(moments.variances).all() and np.isfinite(y_moments.variances).all()):
        raise overflow_error()
    correlations = None
    if objective.terms is not None:
        blocks = (columns[first + 1 : stop + 1] for first, stop in pairwise(objective.terms))
        varies = standardising.multiplier[:, None, None] > 0
        correlations = list(1.0 * varies) if is_sparse else [block * shares[0] @ block.T for block in blocks]
    standardising, weights = weighting.weighted(objective, standardising, moments, y_moments, correlations)

    unrotated = None
    if objective.l1_ratio == 0 and objective.terms is None and not is_sparse and width > n_samples:
        unrotated = weights
        standardising, weights = weighting.rotated(objective, standardising, weights, y_moments, columns[1:])
    if standardising.mixing is not None:
        stack = sparse.vstack if is_sparse else np.vstack
        columns = stack([columns[:1], standardising.mixing.T @ columns[1:]])
        columns = sparse.csr_array(columns) if is_sparse else np.ascontiguousarray(columns)

    responses, spread = loss.responses(y - y_center, training.weights, numbers), _spread(y_moments, y_mean)
    problem = WideTable(columns, offset, responses, loss, totals, spread, job)
    null_intercept = _null_intercept(objective, y_mean, float(shares[0] @ offset))
    return Setup(problem, weights, standardising, totals, spread, null_intercept, y_center, unrotated)


def _dense_columns(X: Matrix, shares: np.ndarray, objective: Objective) -> tuple[Matrix, Standardising, Moments]:
    """Return Z', the standardising that gives it, and the columns' moments."""
    columns = np.ones((X.shape[1] + 1, X.shape[0]))
    deviations = np.subtract(X.T, X[0][:, None], out=columns[1:])  # so that a constant column is exactly 0
    mean = deviations @ shares[0]
    deviations -= mean[:, None]
    moments = Moments.of(shares @ deviations.T, shares @ np.square(deviations).T)
    mean += X[0]
    if not objective.has_intercept:
        deviations += mean[:, None]
    standardising = Standardising.of(mean * objective.has_intercept, moments.variances[0])
    deviations *= standardising.multiplier[:, None]
    return columns, standardising, moments


def _sparse_columns(X: Matrix, shares: np.ndarray, objective: Objective) -> tuple[Matrix, Standardising, Moments]:
    """Do the same, but centre only the columns that are mostly not 0, and so nearly collinear with the intercept."""
    X = sparse.csr_array(X, dtype=float)
    mean = shares[0] @ X
    center = np.where(2 * mean**2 > shares[0] @ X.power(2), mean, 0.0) * objective.has_intercept
    columns = sparse.csr_array(centred(X, center).T)
    columns.eliminate_zeros()
    moments = Moments.of((columns @ shares.T).T, (columns.power(2) @ shares.T).T)
    standardising = Standardising.of(center, moments.variances[0])
    columns.data *= np.repeat(standardising.multiplier, np.diff(columns.indptr))
    return sparse.vstack([sparse.csr_array(np.ones((1, X.shape[0]))), columns], "csr"), standardising, moments


def _spread(y_moments: Moments, y_mean: float) -> float:
    return float(np.sqrt(y_moments.variances[0, 0]) or abs(y_mean) or 1)


def _null_intercept(objective: Objective, y_mean: float, offset_mean: float) -> float:
    family = objective.loss.family
    if family in ("gaussian", "multinomial") or not objective.has_intercept:
        return 0.0
    return float(np.log(y_mean if family == "poisson" else y_mean / (1 - y_mean)) - offset_mean)
