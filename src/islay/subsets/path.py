"""A subset of each size from 0, and its least squares fit: steps 1 and 2 of the book's algorithms 6.1 to 6.3."""

from dataclasses import dataclass

import numpy as np
from scipy import linalg

from islay.linalg import triangular
from islay.runtime.job import Job
from islay.subsets.best import best_subsets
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
        columns = [np.flatnonzero(own) for own in has_term[:, terms.of_column]]
        fits = [leading_fits(root, own, np.array([len(own)])) for own in columns]
        return SubsetPath(has_term, *map(np.concatenate, zip(*fits, strict=True)))
    if method == "forward":
        order = forward_steps(root, terms, max_size, job, ALIASING_TOLERANCE)[0]
    else:
        order = backward_order(root, terms, job)[:max_size]
    entry = np.full(len(terms), max_size)
    entry[order] = np.arange(max_size)
    counts = np.append(0, terms.widths[order].cumsum())
    in_order = np.argsort(entry[terms.of_column], kind="stable")[: counts[-1]]
    return SubsetPath(entry < np.arange(max_size + 1)[:, None], *leading_fits(root, in_order, counts))


def leading_fits(root: np.ndarray, columns: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, ...]:
    """Return the slopes, rank and RSS of the fit to the first so many `columns`, for each of the `counts`.

    The inverse of a leading part of R is that part of its inverse, so one factorisation serves them all. A column that
    earlier ones explain has a slope of 0.
    """
    size = len(columns) + 1
    R = np.zeros((size, size))
    R[: len(root)] = np.triu(linalg.lapack.dgeqrf(root[:, np.append(columns, -1)], 32 * size)[0][:size])
    kept = np.arange(size - 1)
    if not (np.abs(R.diagonal()[:-1]) > ALIASING_TOLERANCE).all():
        kept, R = triangular.drop_aliased(R, np.zeros(size - 1))
    ranks, effects = np.searchsorted(kept, counts), R[:, -1]
    is_fitted = np.arange(len(effects)) < ranks[:, None]
    slopes = np.zeros((len(counts), root.shape[1] - 1))
    slopes[:, columns[kept]] = (is_fitted * effects)[:, :-1] @ triangular.inverse(R[:-1, :-1]).T
    return slopes, ranks, ~is_fitted @ np.square(effects)
