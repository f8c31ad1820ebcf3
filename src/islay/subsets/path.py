"""A subset of each size from 0, and its least squares fit: steps 1 and 2 of the book's algorithms 6.1 to 6.3."""

from dataclasses import dataclass

import numpy as np

from islay.runtime.job import Job
from islay.subsets.best import best_subsets
from islay.subsets.projection_loops import refit
from islay.subsets.stepwise import ALIASING_TOLERANCE, backward_order, forward_steps
from islay.subsets.terms import Terms


@dataclass(frozen=True)
class SubsetPath:
    """Each array has a row for each size. The slopes and the RSS are those of columns and a response of unit length."""

    has_term: np.ndarray
    slopes: np.ndarray
    ranks: np.ndarray  # the number of slopes that are not aliased
    rss: np.ndarray


def select(root: np.ndarray, terms: Terms, method: str, max_size: int, job: Job) -> SubsetPath:
    """Find the subsets, from a root of the scatter of [X, y]."""
    if method == "best":
        has_term = best_subsets(root, terms, max_size, job)
    else:
        if method == "forward":
            order = forward_steps(root, terms, max_size, job, ALIASING_TOLERANCE)[0]
        else:
            order = backward_order(root, terms, job)[:max_size]
        entry = np.full(len(terms), max_size)
        entry[order] = np.arange(max_size)
        has_term = entry < np.arange(max_size + 1)[:, None]
    return SubsetPath(has_term, *fit_each(root, has_term.take(terms.of_column, axis=1), job))


def fit_each(root: np.ndarray, has_column: np.ndarray, job: Job) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the slopes, rank and RSS of the fit to each subset of the columns. Each fit starts from the one before."""
    vectors, max_rank = np.array(root.T, order="C"), min(has_column.sum(axis=1).max(), len(root))
    fitted, R = np.full(max_rank + 1, -1), np.empty((max_rank, max_rank + 1))
    basis, residuals = np.empty((max_rank, len(root))), np.empty((max_rank + 1, len(root)))
    residuals[0] = vectors[-1]
    slopes, ranks, rss = np.zeros(has_column.shape), np.empty(len(has_column), np.int64), np.empty(len(has_column))
    for index, is_wanted in enumerate(has_column):
        job.report()
        ranks[index] = rank = refit(vectors, is_wanted, ALIASING_TOLERANCE, fitted, basis, R, residuals, slopes[index])
        rss[index] = residuals[rank] @ residuals[rank]
    return slopes, ranks, rss
