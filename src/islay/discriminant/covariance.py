"""The covariances of LDA and QDA, from the classes' scatter matrices, with optional shrinkage.

The estimate is the scatter divided by its degrees of freedom. Shrinkage s replaces it by ``(1 - s) S + s diag(S)``, so
that the columns' units do not matter. All of this works on Cholesky factors: the factor of a sum of two matrices is the
R factor of their stacked factors. LDA takes the pseudo-inverse of a singular covariance. For QDA one is an error that
names the class and the columns, because a density needs its determinant.

Chen, Wiesel, Eldar and Hero (2010), "Shrinkage algorithms for MMSE covariance estimation", IEEE Transactions on Signal
Processing 58(10), gives the automatic choice of s.
"""

import warnings
from collections.abc import Sequence

import numpy as np

from islay.discriminant.gaussians import GaussianClasses, covariance_dfs
from islay.discriminant.moments import ClassMoments
from islay.errors import DataError, IslayWarning, counted, listing
from islay.linalg import triangular

_CONSTANT_TOLERANCE = 1e-14  # variation below this fraction of a column's magnitude is rounding error
_MIN_DIVISOR = 1e-300
_STACK_LEVEL_OF_FIT = 6


def fit_gaussians(
    moments: ClassMoments,
    class_totals: np.ndarray,
    priors: np.ndarray,
    shrinkage: float | None,
    class_names: Sequence[str],
    column_names: Sequence[str],
    is_missing_indicator: np.ndarray,
) -> GaussianClasses:
    """Estimate the covariances. If `shrinkage` is None, it is chosen from the data for each of them.

    `is_missing_indicator` marks the columns that imputation added. The user did not choose those, and a class often has
    no missing value. So where they make a covariance singular, the target of shrinkage is added to their variances.
    The same is done for a column that is constant within each of LDA's classes and tells them apart.
    """
    is_pooled = len(moments.scatter_factors) == 1
    dfs = covariance_dfs(class_totals, is_pooled)
    if class_totals.sum() <= len(class_totals):
        raise DataError(
            f"The rows' weights add up to {class_totals.sum():.3g}, at most 1 sample a class, which leaves no degrees "
            "of freedom for a covariance. Add rows, or change weight_type if the weights do not count repeated rows."
        )
    # About the norm that centring took from each column. A constant column keeps a rounding error in proportion to it.
    magnitudes = np.abs(moments.means).max(axis=0) * np.sqrt(class_totals.sum())
    n_features = len(magnitudes)
    target_std = _shrinkage_targets(moments, dfs, magnitudes)
    is_separating = _separating_columns(moments, magnitudes) & (is_pooled and shrinkage == 0)
    _warn_of_separating_columns(np.flatnonzero(is_separating & ~is_missing_indicator), column_names)
    is_widened = is_missing_indicator | is_separating
    factors, shrinkages = [], []
    collinear: tuple[int, ...] = ()
    for group, (scatter_factor, df) in enumerate(zip(moments.scatter_factors, dfs, strict=True)):
        factor = scatter_factor / np.sqrt(df) if df > 0 else np.zeros_like(scatter_factor)
        amount = _oas_shrinkage(factor / target_std[group], df) if shrinkage is None else shrinkage
        if amount:
            target_factor = np.diag(np.sqrt(amount) * target_std[group])
            factor = triangular.merge_factors(np.sqrt(1 - amount) * factor, target_factor)
        else:
            independent = triangular.drop_aliased(scatter_factor, magnitudes)[0] if df > 0 else np.empty(0, int)
            if len(independent) < n_features and df > 0 and is_widened.any():
                factor = triangular.merge_factors(factor, np.diag(is_widened * target_std[group]))
                scatter_factor = factor * np.sqrt(df)
                independent = triangular.drop_aliased(scatter_factor, magnitudes)[0]
            if is_pooled and len(independent):
                collinear = tuple(np.delete(np.arange(n_features), independent).tolist())
            elif len(independent) < n_features:
                causes = _describe_dependent_columns(scatter_factor, magnitudes, independent, column_names)
                raise _singular_error(None if is_pooled else group, class_totals, class_names, n_features, causes)
        factors.append(factor)
        shrinkages.append(amount)
    estimates = moments.means, np.array(factors), np.array(shrinkages, float), target_std, collinear
    fit = GaussianClasses(class_totals, priors, *estimates)
    if fit.ignores_differences:
        warnings.warn(collinearity_note(fit, column_names), IslayWarning, stacklevel=_STACK_LEVEL_OF_FIT)
    return fit


def collinearity_note(fit: GaussianClasses, column_names: Sequence[str]) -> str:
    """Return the text for the summary of an LDA whose columns are collinear, and for a warning if that does harm."""
    note = (
        f"Within the classes, {counted(len(fit.collinear), 'column')} cannot vary apart from earlier ones: "
        f"{listing(column_names[index] for index in fit.collinear)}. The covariance's pseudo-inverse is used."
    )
    if not fit.ignores_differences:
        return note
    return (
        f"{note} It ignores directions in which the classes differ, as it must when the rows are fewer than the "
        "columns. shrinkage='auto' (--set shrinkage=auto) uses those too."
    )


def _separating_columns(moments: ClassMoments, magnitudes: np.ndarray) -> np.ndarray:
    """Return whether each column is constant within every class, but not the same in all."""
    rounding = _CONSTANT_TOLERANCE * magnitudes
    is_constant = triangular.column_norms(moments.scatter_factors[0]) <= rounding
    return is_constant & (np.ptp(moments.means, axis=0) > rounding)


def _warn_of_separating_columns(indices: np.ndarray, column_names: Sequence[str]) -> None:
    if len(indices):
        warnings.warn(
            f"Some columns are constant within each class, and so tell classes apart without error: "
            f"{listing(column_names[index] for index in indices.tolist())}. Their standard deviation is taken to be a "
            "tenth of their range. Leave them out if they give the response away.",
            IslayWarning,
            stacklevel=_STACK_LEVEL_OF_FIT + 1,
        )


def _shrinkage_targets(moments: ClassMoments, dfs: np.ndarray, magnitudes: np.ndarray) -> np.ndarray:
    """Return the standard deviations to shrink towards, of shape (n_covariances, n_features), which are all positive.

    A column that is constant within a class takes the pooled standard deviation. If that is 0 too, it takes a tenth of
    the range of the class means. A column that is constant everywhere affects no posterior, and takes any large value.
    """
    rounding = _CONSTANT_TOLERANCE * magnitudes
    norms = np.array([triangular.column_norms(factor) for factor in moments.scatter_factors])
    norms[norms <= rounding] = 0
    within_std = norms / np.sqrt(np.maximum(dfs, _MIN_DIVISOR))[:, None]
    pooled_std = triangular.column_norms(norms) / np.sqrt(max(dfs.sum(), 1))
    range_of_means = np.ptp(moments.means, axis=0)
    last_resort = np.where(range_of_means > rounding, range_of_means / 10, np.maximum(magnitudes, 1))
    return np.where((norms > 0) & (dfs > 0)[:, None], within_std, np.where(pooled_std > 0, pooled_std, last_resort))


def _oas_shrinkage(correlation_factor: np.ndarray, df: float) -> float:
    """Return the oracle approximating shrinkage of Chen and others for a correlation matrix, given its factor."""
    correlation = correlation_factor.T @ correlation_factor
    p = len(correlation)
    trace = np.trace(correlation)
    trace_of_square = np.square(correlation).sum()
    denominator = (df + 1 - 2 / p) * (trace_of_square - trace**2 / p)
    return min(((1 - 2 / p) * trace_of_square + trace**2) / denominator, 1.0) if denominator > 0 else 1.0


def _describe_dependent_columns(
    scatter_factor: np.ndarray, magnitudes: np.ndarray, independent: np.ndarray, column_names: Sequence[str]
) -> str:
    dependent = np.setdiff1d(np.arange(len(magnitudes)), independent)
    is_constant = triangular.column_norms(scatter_factor)[dependent] <= _CONSTANT_TOLERANCE * magnitudes[dependent]
    by_cause = {"constant there": dependent[is_constant], "explained by earlier columns": dependent[~is_constant]}
    return "; ".join(
        f"{cause}: {listing(column_names[index] for index in indices.tolist())}"
        for cause, indices in by_cause.items()
        if len(indices)
    )


def _singular_error(
    k: int | None, class_totals: np.ndarray, class_names: Sequence[str], n_features: int, causes: str
) -> DataError:
    """Return the error for the covariance of class `k`, or for the pooled covariance if `k` is None."""
    subject = "The covariance within classes" if k is None else f"The covariance of class {class_names[k]!r}"
    n_rows = class_totals.sum() if k is None else class_totals[k]
    n_needed = n_features + (len(class_totals) if k is None else 1)
    shortage = f" It has {n_rows:g} of the {counted(n_needed, 'row')} that its columns need."
    return DataError(
        f"{subject} is singular.{shortage if n_rows < n_needed else ''} Columns {causes}. "
        "Leave those columns out, or use shrinkage='auto' (--set shrinkage=auto)."
    )
