"""The choice of k by leave-one-out cross-validation (ISL section 5.1.2).

KNN needs no refitting for this. Each training row is a query whose own weight is taken out of the vote, and one search
for its nearest neighbours gives its prediction at every k. The scaling of the columns stays that of all the rows.
"""

from dataclasses import replace

import numpy as np
import pandas as pd

from islay.data.duplicates import duplicate_groups
from islay.design.training import Training
from islay.neighbors.fitted import SUM_TOLERANCE, FittedKNN
from islay.neighbors.voting import LeftOutRows
from islay.runtime.job import Job

MAX_K = 100


def choose_k(fit: FittedKNN, training: Training, job: Job) -> FittedKNN:
    """Return the fit with its leave-one-out errors, and with the k that minimises them."""
    unit = float(np.ptp(fit.responses)) or 1.0  # in this unit, squared errors can neither overflow nor underflow
    distinct = _merge_copies(replace(fit, responses=fit.responses / unit), training)
    min_remaining_weight = fit.weights.sum() * (1 + SUM_TOLERANCE) - distinct.weights.max()
    errors = _leave_one_out_errors(distinct, int(np.clip(min_remaining_weight, 1, MAX_K)), job)
    # Among equal errors, the largest k gives the smoothest fit.
    k = int(np.flatnonzero(errors <= errors.min() * (1 + SUM_TOLERANCE))[-1]) + 1
    with np.errstate(over="ignore"):
        return replace(fit, k=k, leave_one_out_errors=np.nan_to_num(errors * unit * unit))


def _merge_copies(fit: FittedKNN, training: Training) -> FittedKNN:
    """Make the exact copies of a row into one weighted row, since a copy would give the left-out response away."""
    if (groups := duplicate_groups(training.columns, training.y)) is None:
        return fit
    keys = np.column_stack([groups, training.y])
    _, first_rows, merged_rows = np.unique(keys, return_index=True, return_inverse=True, axis=0)
    return replace(
        fit,
        points=fit.points[first_rows],
        weights=np.bincount(merged_rows, fit.weights),
        labels=fit.labels[first_rows],
        responses=fit.responses[first_rows],
    )


def _leave_one_out_errors(fit: FittedKNN, max_k: int, job: Job) -> np.ndarray:
    """Return the weighted error rate, or mean squared error, for each k from 1 to `max_k`.

    A row is left out with all of its weight. Rows with equal predictors may have been merged into one reference point,
    which has their mean response m. Those of them that also have the same weight w share one query.

    In regression such rows have different responses y. The vote takes out weight w at the response m, and predicts p
    with a total vote of V. Taking it out at y instead predicts ``p - w (y - m) / V``, so the row's residual is
    ``(y - m) (1 + w / V) - (p - m)``. That is linear in y. Hence the squared residuals of a query's rows add up from
    their total weight, their mean response and their sum of squares about that mean.
    """
    references = fit.references
    points = references.index.points
    ks = np.arange(1.0, max_k + 1)
    n_neighbors = max_k + 2  # the row's own point, and one more to show whether the last is tied

    weight_codes = pd.factorize(fit.weights)[0]
    query_of_row = pd.factorize(weight_codes * points.shape[0] + references.point_of_row)[0]
    query_weights = np.bincount(query_of_row, fit.weights)
    query_means = np.bincount(query_of_row, fit.weights * fit.responses) / query_weights
    query_squares = np.bincount(query_of_row, fit.weights * (fit.responses - query_means[query_of_row]) ** 2)
    first_rows = np.unique(query_of_row, return_index=True)[1]
    all_left_out = LeftOutRows(references.point_of_row[first_rows], fit.weights[first_rows])

    search = references.index.choose_search(points.shape[0], points.__getitem__, n_neighbors)
    chunks = references.chunks(search, len(query_weights), 3 * max_k)

    def total_loss(chunk: slice) -> np.ndarray:
        left_out = all_left_out.take(chunk)
        votes = references.vote(search, points[left_out.indices], ks, fit.by_distance, left_out, n_neighbors)
        job.part(1 / len(chunks)).report(1)
        if len(references.class_totals) > 1:
            return query_weights[chunk] @ (votes.predictions != references.labels[left_out.indices, None])
        point_means = references.responses[left_out.indices, None]
        slopes = 1 + left_out.weights[:, None] / votes.totals
        mean_residuals = (query_means[chunk, None] - point_means) * slopes - (votes.predictions - point_means)
        return query_weights[chunk] @ mean_residuals**2 + query_squares[chunk] @ slopes**2

    return job.fold(total_loss, chunks) / references.weights.sum()
