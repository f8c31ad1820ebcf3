"""Choosing the size of the subset, which is step 3 of the book's algorithms, and the record of the whole fit."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from islay.design.design import Design
from islay.design.folds import InnerFolds
from islay.design.rows import Rows
from islay.design.training import RowCounts
from islay.errors import DataError, counted
from islay.glm.predictor import LinearPredictor
from islay.glm.scatter import Scatter, scatter_by_fold
from islay.glm.size_validation import ValidationCurve, validate_sizes
from islay.records import Floats, Integers, are_indices, require
from islay.runtime.job import Job
from islay.subsets.best import MIN_ROWS_PER_COLUMN, feasible_size
from islay.subsets.path import fit_each, select
from islay.subsets.terms import Terms, term_labels

_EXACT = 1e-24  # an RSS under this share of the total sum of squares is rounding error


class Search(NamedTuple):
    """What to search, and how to choose. With a `size`, the criterion plays no part."""

    method: str
    max_size: int
    may_be_less: bool  # whether the user left the largest size open
    criterion: str
    size: int | None


@dataclass(frozen=True)
class SubsetFit:
    """The solution of `SubsetRegression`. Its arrays have a row for each size, from 0.

    `terms` and `columns` list those that are in the subset of some size. `has_term` has a 0 or a 1 for each of those
    terms, and `coefficients` has the intercept and then a slope for each of those columns. `unexplained` is the RSS as
    a share of the total sum of squares, whose root is `total_norm`. `full_variance` is the residual variance with every
    term, on that scale, or 0 if there is none to be had.
    """

    predictor: LinearPredictor
    size: int
    terms: Integers
    has_term: Integers
    columns: Integers
    coefficients: Floats
    n_coefficients: Integers
    unexplained: Floats
    total_norm: float
    full_variance: float
    curve: ValidationCurve | None

    def check(self, design: Design, counts: RowCounts) -> None:
        n_sizes = self.unexplained.size
        self.predictor.check(1, design.width)
        require(self.predictor.has_intercept == design.has_intercept, "coefficients")
        require(are_indices(self.terms, len(term_labels(design))), "list of terms")
        require(self.has_term.shape == (n_sizes, len(self.terms)) and 0 <= self.size < n_sizes, "list of subsets")
        require(are_indices(self.columns, design.width), "list of columns")
        require(self.coefficients.shape == (n_sizes, len(self.columns) + 1), "coefficients")
        require(self.n_coefficients.shape == self.unexplained.shape == (n_sizes,), "list of subsets")
        require((self.unexplained >= 0).all() and min(self.total_norm, self.full_variance) >= 0, "sum of squares")
        if self.curve is not None:
            self.curve.check(n_sizes)

    def terms_at(self, size: int) -> np.ndarray:
        return self.terms[self.has_term[size] > 0]

    def criteria(self, counts: RowCounts) -> dict[str, np.ndarray]:
        """Return each criterion at each size, as leaps defines it. It is NaN where it has no meaning."""
        n, k = counts.n_observations, self.n_coefficients
        unexplained = np.where(k < n, np.maximum(self.unexplained, _EXACT), np.nan)
        # Sampling weights give neither a likelihood nor a variance that is common to the rows.
        modelled = unexplained * np.nan if counts.needs_sandwich else unexplained
        return {
            "adjr2": 1 - unexplained * (n - self.predictor.has_intercept) / (n - k),
            "cp": modelled / (self.full_variance or np.nan) - n + 2 * k,
            "aic": n * np.log(modelled) + 2 * k,
            "bic": n * np.log(modelled) + np.log(n) * k,
        }


def fit_subsets(
    rows: Rows, terms: Terms, has_intercept: bool, counts: RowCounts, search: Search, folds: InnerFolds | None, job: Job
) -> SubsetFit:
    """Search all the rows and, with `folds`, the rows outside each fold."""
    scatters = scatter_by_fold(rows, folds, has_intercept, needs_all_digits=True)
    whole, share = scatters.scatter(), 1 / (1 if folds is None else folds.count + 1)
    root = whole.as_root()
    df_total, max_size = counts.n_observations - has_intercept, search.max_size
    full_rank, full_rss = _full_fit(root, df_total, job)
    if search.method == "best" and full_rss == _EXACT and MIN_ROWS_PER_COLUMN * full_rank < rows.width:
        # Copies of a few rows give the search no better bounds than those rows alone.
        max_size = feasible_size(terms, full_rank + has_intercept, max_size, search.may_be_less)
    path = select(root, terms, search.method, max_size, job.part(share))
    n_coefficients = path.ranks + has_intercept
    # A fit that leaves no degrees of freedom is kept only if it was asked for.
    n_sizes = max(int((n_coefficients < counts.n_observations).sum()), (search.size or 0) + 1)

    curve = None
    if folds is not None:

        def fit_slopes(scatter: Scatter, part: Job) -> np.ndarray:
            return select(scatter.as_root(), terms, search.method, n_sizes - 1, part).slopes

        curve = validate_sizes(scatters, folds.count, whole, fit_slopes, n_sizes, job.part(1 - share))

    theta = whole.in_units(path.slopes[:n_sizes])
    used = path.has_term[:n_sizes].max(axis=0)
    columns = np.flatnonzero(used[terms.of_column])
    intercepts = theta[:, 0] + scatters.center[-1] - theta[:, 1:] @ scatters.center[:-1]
    fit = SubsetFit(
        predictor=scatters.predictor(theta[0]),
        size=0,
        terms=np.flatnonzero(used),
        has_term=path.has_term[:n_sizes, used].astype(np.int64),
        columns=columns,
        coefficients=np.column_stack([intercepts, theta[:, 1 + columns]]),
        n_coefficients=n_coefficients[:n_sizes],
        unexplained=path.rss[:n_sizes] / path.rss[0] if path.rss[0] else np.ones(n_sizes),
        total_norm=float(whole.norms[-1]),
        full_variance=full_rss and full_rss / (df_total - full_rank),
        curve=curve,
    )
    size = _chosen_size(fit, counts, search.criterion) if search.size is None else search.size
    return replace(fit, size=size, predictor=scatters.predictor(theta[size]))


def _full_fit(root: np.ndarray, df_total: float, job: Job) -> tuple[int, float]:
    """Return the rank of all the columns and the RSS that they leave, or zeros if they outnumber the observations."""
    width = root.shape[1] - 1
    if width >= df_total:
        return 0, 0.0
    _, (rank,), (rss,) = fit_each(root, np.ones((1, width), bool), job)
    return int(rank), float(max(rss, _EXACT))


def _chosen_size(fit: SubsetFit, counts: RowCounts, criterion: str) -> int:
    if fit.curve is not None:
        return fit.curve.best_size(within_standard_error=criterion == "1se")
    losses = fit.criteria(counts)[criterion] * (-1 if criterion == "adjr2" else 1)
    if np.isnan(losses).all():
        raise DataError(f"{criterion} needs more rows than coefficients, and there is {counted(counts.used, 'row')}.")
    # An aliased term adds no coefficient, and changes the criterion only by rounding. The smaller subset then wins.
    best = int(np.nanargmin(losses))
    is_same_fit = np.isclose(fit.unexplained, fit.unexplained[best], rtol=1e-9, atol=_EXACT)
    return int(np.argmax(is_same_fit & (fit.n_coefficients <= fit.n_coefficients[best])))
