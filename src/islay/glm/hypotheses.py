"""Type II tests of a model's terms, and their generalised variance inflation factors (Fox and Monette 1992).

A type II test respects marginality. It compares the model without the term's relatives, which are the interactions that
contain it, with the model that lacks the term too. So its statistic is the difference of two: that for dropping the
term with its relatives, and that for dropping the relatives alone. This holds for Wald and likelihood-ratio tests.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy import linalg

from islay.design.rows import Rows
from islay.glm.families import Family
from islay.glm.fitting import fit_to_rows
from islay.glm.predictor import LinearPredictor, standard_errors
from islay.glm.sandwich import wald_statistic
from islay.linalg.triangular import column_norms

_RANK_TOLERANCE = 1e-9

Indices = tuple[int, ...]


class TermColumns(NamedTuple):
    """The columns of Z = [1, X - center] that a term has, and those that its relatives have."""

    label: str
    columns: Indices
    of_relatives: Indices


class ChiSquared(NamedTuple):
    """A statistic for a scale of 1. If it is NaN, `status` says why."""

    statistic: float
    df: int
    status: str = ""


def type_ii_tests(terms: Sequence[TermColumns], drop: Callable[[Indices], ChiSquared]) -> Iterator[ChiSquared]:
    """Test each term, given the test of the whole model against the one that lacks some columns."""
    drop = cache(drop)
    for term in terms:
        both = drop(tuple(sorted(term.columns + term.of_relatives)))
        relatives = drop(term.of_relatives) if term.of_relatives else ChiSquared(0.0, 0)
        df = both.df - relatives.df
        status = (both.status or relatives.status) if df else "aliased"
        yield ChiSquared(np.nan if status else max(both.statistic - relatives.statistic, 0.0), df, status)


def _unchanged_by(directions: np.ndarray) -> np.ndarray:
    """Return rows that span the contrasts c for which c @ directions is 0."""
    directions = directions[:, directions.any(axis=0)]
    is_moved = directions.any(axis=1)
    identity = np.eye(len(directions))
    if not is_moved.any():
        return identity
    # Rows and columns are scaled, so that the rank does not depend on the columns' units.
    moved = directions[is_moved] / column_norms(directions)
    sizes = column_norms(moved.T)
    mixed = linalg.null_space((moved / sizes[:, None]).T, _RANK_TOLERANCE).T / sizes
    return np.vstack([identity[~is_moved], mixed @ identity[is_moved]])


def _in_each_equation(predictor: LinearPredictor, columns: Sequence[int]) -> np.ndarray:
    """Return the positions of some columns in the flattened theta."""
    return np.arange(predictor.theta.size).reshape(predictor.theta.shape)[:, list(columns)].ravel()


def estimable_contrasts(predictor: LinearPredictor, n_unpenalised: int, columns: Indices) -> np.ndarray:
    """Return the contrasts of some columns' coefficients that are 0 if the other columns are enough, as rows.

    A column that the others can stand in for adds none. A smooth's aliased part is no part of the model.
    """
    null_space = predictor.null_space[list(columns)][:, predictor.aliased < n_unpenalised]
    return np.kron(np.eye(len(predictor.theta)), _unchanged_by(null_space))


def wald_test(predictor: LinearPredictor, n_unpenalised: int, scale: float, columns: Indices) -> ChiSquared:
    """Test that some columns can be dropped. `scale` multiplies the predictor's standard errors."""
    contrasts, indices = estimable_contrasts(predictor, n_unpenalised, columns), _in_each_equation(predictor, columns)
    df, factor = len(contrasts), predictor.covariance_factor[indices]
    if not df:
        return ChiSquared(0.0, 0)
    if np.isinf(standard_errors(contrasts, factor, predictor.separation_directions[indices])).any():
        return ChiSquared(np.nan, df, "separated")
    estimates = contrasts @ predictor.theta.ravel()[indices] / scale
    statistic = wald_statistic(estimates, contrasts @ factor) if df <= factor.shape[1] else np.nan
    return ChiSquared(statistic, df, "singular covariance" if np.isnan(statistic) else "")


def deviance_without(rows: Rows, family: Family, has_intercept: bool, n_offsets: int, columns: Indices) -> float:
    """Return the deviance of the fit that lacks some columns of Z, or NaN if it does not converge."""
    kept = np.delete(np.arange(rows.width), np.array(columns, int) - has_intercept)
    rows = rows.mapped(lambda block: block._replace(X=block.X[:, kept]), len(kept))
    if has_intercept or len(kept) > n_offsets:
        solution = fit_to_rows(rows, family, has_intercept, n_offsets)
        return solution.deviance if solution.converged else np.nan
    with np.errstate(all="ignore"):  # nothing is left to estimate, and the offsets alone may be out of range
        loss = rows.fold(
            lambda block: block.weighted(
                family.terms(np.tile(block.X.sum(axis=1), (family.n_equations, 1)), block.y, None).loss
            ).sum()
        )
    return 2 * float(loss) if np.isfinite(loss) else np.nan


def variance_inflation(
    predictor: LinearPredictor, n_unpenalised: int, terms: Sequence[TermColumns]
) -> Iterator[tuple[float, int, str]]:
    """Return each term's generalised VIF, its degrees of freedom, and why the VIF is NaN if it is.

    The VIF is det(V) det(H), where V is the covariance of the term's coefficients, and H is the information that they
    would have beside the intercept alone. Unlike Fox and Monette's ratio of determinants, to which it is equal, that
    stays defined when other terms are separated.
    """
    errors = column_norms(predictor.covariance_factor.T)
    is_free = (errors > 0) | predictor.separation_directions.any(axis=1)  # neither aliased nor an offset
    units = np.where(errors > 0, errors, 1)[:, None]
    factor = predictor.covariance_factor / units
    contrasts = _unchanged_by((predictor.separation_directions / units)[is_free])
    information_factor = np.zeros(factor.shape)
    information_factor[is_free] = contrasts.T @ np.linalg.pinv(contrasts @ factor[is_free]).T
    if predictor.has_intercept and factor.size:
        intercepts = linalg.orth(information_factor[_in_each_equation(predictor, [0])].T)
        information_factor -= information_factor @ intercepts @ intercepts.T
    is_separated = np.isinf(predictor.coefficients()[1]).ravel()
    for term in terms:
        indices = _in_each_equation(predictor, term.columns)
        if len(estimable_contrasts(predictor, n_unpenalised, term.columns)) < len(indices):
            yield np.nan, len(indices), "aliased"
        elif is_separated[indices].any():
            yield np.nan, len(indices), "separated"
        else:
            singular_values = [linalg.svdvals(matrix[indices]) for matrix in (factor, information_factor)]
            yield float(np.exp(2 * np.log(singular_values).sum())), len(indices), ""
