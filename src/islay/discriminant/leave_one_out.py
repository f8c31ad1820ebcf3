"""Exact leave-one-out posteriors for LDA and QDA, without refitting, as ``MASS::lda(CV = TRUE)`` gives them.

Take weight w of a row x out of its class, which has total weight n and mean m. Write r = x - m and g = n / (n - w).
The row's residual from the new mean is g r, and the scatter loses the rank-one term w g r'r. So the new covariance is
``A - c r'r``. Here A is the covariance with the divisor df - 1 in place of df, and ``c = (1 - s) w g / (df - 1)`` under
shrinkage s. In coordinates that whiten A, the determinant lemma and the Sherman-Morrison formula give::

    det(I - c r'r) = 1 - c |r|^2        d (I - c r'r)^-1 d' = |d|^2 + c (d . r)^2 / (1 - c |r|^2)

for the row's offset d from any class mean. The priors, and the amount and target of shrinkage, stay as fitted.
"""

import numpy as np
from scipy.special import softmax

from islay.discriminant.gaussians import GaussianClasses
from islay.errors import DataError
from islay.linalg import triangular
from islay.runtime.job import Job, slices

_BLOCK_ROWS = 20_000
_MIN_DETERMINANT_RATIO = 1e-10
# Rows are taken for the training rows if they give the fit's class totals and means to within these.
_TOTAL_TOLERANCE = 1e-9
_MEAN_TOLERANCE = 1e-6  # in standard deviations
_MEAN_ROUNDING = 1e-12  # relative to the mean


def leave_one_out_posteriors(
    fit: GaussianClasses,
    X: np.ndarray,
    y: np.ndarray,
    weights: np.ndarray,
    has_frequencies: bool,
    class_names: list[str],
    job: Job,
) -> np.ndarray:
    """Return the posteriors of the encoded training rows `X`, whose classes have the indices `y`.

    A row with a frequency weight loses one of its repeats. Any other row loses all of its weight.
    """
    if not (fit.is_pooled or has_frequencies):  # QDA was fitted with weights of mean 1 in each class
        weights = weights * np.bincount(y)[y] / np.bincount(y, weights)[y]
    removed = np.ones(len(X)) if has_frequencies else weights
    if not _reproduces_fit(fit, X, y, weights) or (weights < removed).any():
        raise DataError("Leaving one out needs the very rows and weights of the fit, and no frequency below 1.")
    class_sizes = np.bincount(y, weights / removed)
    if class_sizes.min() < 2 or fit.dfs.min() <= 1:
        raise DataError(f"Class {class_names[class_sizes.argmin()]!r} has too few rows to leave one out.")
    scores = job.map(lambda rows: _scores(fit, X[rows], y[rows], removed[rows]), slices(len(X), _BLOCK_ROWS))
    return softmax(np.concatenate(scores), axis=1)


def _reproduces_fit(fit: GaussianClasses, X: np.ndarray, y: np.ndarray, weights: np.ndarray) -> bool:
    class_totals = np.bincount(y, weights, len(fit.class_totals))
    weights_by_class = weights * (y == np.arange(len(class_totals))[:, None])
    mean_residuals = weights_by_class @ (X - fit.means[y]) / fit.class_totals[:, None]
    tolerances = _MEAN_TOLERANCE * fit.target_std.max(axis=0) + _MEAN_ROUNDING * np.abs(fit.means)
    has_same_totals = np.allclose(class_totals, fit.class_totals, rtol=_TOTAL_TOLERANCE, atol=0)
    return bool(has_same_totals and (np.abs(mean_residuals) <= tolerances).all())


def _scores(fit: GaussianClasses, X: np.ndarray, y: np.ndarray, removed: np.ndarray) -> np.ndarray:
    """Return each row's discriminant functions under the fit without `removed` of its weight."""
    n_classes = len(fit.means)
    distances = np.empty((len(X), n_classes))  # the squared Mahalanobis distance plus the log determinant
    g = fit.class_totals[y] / (fit.class_totals[y] - removed)
    for group, df in enumerate(fit.dfs):
        is_member = np.ones(len(X), bool) if fit.is_pooled else y == group
        if not fit.is_pooled:  # a row of another class leaves this class's mean and covariance as they are
            whitened = (X[~is_member] - fit.means[group]) @ fit.whitenings[group]
            distances[~is_member, group] = np.square(whitened).sum(axis=1) + fit.log_determinants[group]
        shrinkage = fit.shrinkages[group]
        if shrinkage:
            target = np.diag(shrinkage * fit.target_std[group] ** 2)
            factor_of_a = np.linalg.cholesky((fit.covariances[group] - target) * df / (df - 1) + target).T
            whitening = triangular.inverse(factor_of_a)
        else:
            whitening = fit.whitenings[group] * np.sqrt((df - 1) / df)
        log_det_a = 0.0 if fit.is_pooled else -2 * np.log(np.abs(whitening.diagonal())).sum()  # LDA's cancels
        labels = y[is_member]
        means = (fit.means - fit.center) @ whitening
        r = (X[is_member] - fit.means[labels]) @ whitening
        c = (1 - shrinkage) * removed[is_member] * g[is_member] / (df - 1)
        determinant_ratio = 1 - c * np.square(r).sum(axis=1)
        if determinant_ratio.min() < _MIN_DETERMINANT_RATIO:
            raise DataError("Without one of the rows the covariance is singular. Use shrinkage='auto'.")
        for k in range(n_classes) if fit.is_pooled else [group]:
            d = np.where((labels == k)[:, None], r * g[is_member, None], r + means[labels] - means[k])
            mahalanobis = np.square(d).sum(axis=1) + c * (d * r).sum(axis=1) ** 2 / determinant_ratio
            distances[is_member, k] = mahalanobis + np.log(determinant_ratio) + log_det_a
    return np.log(fit.priors) - distances / 2
