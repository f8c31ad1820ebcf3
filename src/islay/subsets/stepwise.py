"""Forward and backward selection, on a root of the scatter of [X, y] with columns of unit length.

Forward selection regresses each chosen term out of the others, by modified Gram-Schmidt. Backward selection is the same
process on other vectors. With R the triangular factor of X and z the effects of y, dropping a term raises the RSS by
the squared projection of z on that term's rows of R^-1, and takes that projection out of z and the other rows.
"""

from collections.abc import Iterator

import numpy as np

from islay.linalg import triangular
from islay.runtime.job import Job
from islay.subsets.projection_loops import take_step
from islay.subsets.terms import Terms

ALIASING_TOLERANCE = 1e-7  # the share of a column that the chosen ones must leave unexplained, as in R's lm
_RELATIVE_TIE = 1e-9
_RIDGE_TIE = 1e-12  # the ridge alone makes it cost about a hundredth of this to drop an aliased term


def regular_factor(root: np.ndarray) -> np.ndarray:
    """Return the R factor of [X, y], with a ridge as small as the tolerance for aliasing on each aliased column.

    R then has an inverse however the columns depend on each other, and an aliased column explains nothing. A ridge on
    the other columns would be enough to change a choice among nearly dependent ones, such as those of a spectrum.
    """
    R, n_columns = triangular.qr_factor(root), root.shape[1] - 1
    kept = triangular.drop_aliased(R, np.zeros(n_columns))[0]
    if len(kept) == n_columns:
        return R
    return triangular.merge_factors(R, ALIASING_TOLERANCE * np.delete(np.eye(n_columns, n_columns + 1), kept, axis=0))


def forward_steps(root: np.ndarray, terms: Terms, n_steps: int, job: Job, tolerance: float) -> tuple[np.ndarray, ...]:
    """Return the terms in the order in which they enter, and the RSS before the first step and after each."""
    vectors = np.array(root.T, order="C")
    order, rss = np.empty(n_steps, np.int64), np.full(n_steps + 1, vectors[-1] @ vectors[-1])
    for step, term in enumerate(_steps(vectors, terms, n_steps, tolerance, is_forward=True)):
        order[step], rss[step + 1] = term, vectors[-1] @ vectors[-1]
        job.report(step / n_steps)
    return order, rss


def backward_order(root: np.ndarray, terms: Terms, job: Job) -> np.ndarray:
    """Return the terms in the reverse of the order in which they leave."""
    R = regular_factor(root)
    vectors = np.ascontiguousarray(np.vstack([triangular.inverse(R[:-1, :-1]), R[:-1, -1]]))
    order = np.empty(len(terms), np.int64)
    for step, term in enumerate(_steps(vectors, terms, len(terms), 0.0, is_forward=False)):
        order[-1 - step] = term
        job.report(step / len(terms))
    return order


def _steps(vectors: np.ndarray, terms: Terms, n_steps: int, tolerance: float, is_forward: bool) -> Iterator[int]:
    """Yield the term of each step, once it is regressed out of `vectors`. A tie favours keeping the earlier term."""
    is_left, gains = np.ones(len(terms), bool), np.zeros(len(terms))
    waiting, awaited = terms.margins.T if is_forward else terms.margins.T[::-1]
    barred = -np.inf if is_forward else np.inf
    take_step(vectors, terms.starts, -1, is_left, tolerance, gains)
    for _ in range(n_steps):
        allowed_gains = gains
        if len(waiting):
            allowed_gains = gains.copy()
            allowed_gains[waiting[is_left[awaited]]] = barred
        if is_forward:
            term = int(
                (
                    allowed_gains >= allowed_gains[allowed_gains.argmax()] * (1 - _RELATIVE_TIE) - ALIASING_TOLERANCE**3
                ).argmax()
            )
        else:
            term = int(
                (allowed_gains <= allowed_gains[allowed_gains.argmin()] * (1 + _RELATIVE_TIE) + _RIDGE_TIE).nonzero()[
                    0
                ][-1]
            )
        is_left[term], gains[term] = False, barred
        take_step(vectors, terms.starts, term, is_left, tolerance, gains)
        yield term
