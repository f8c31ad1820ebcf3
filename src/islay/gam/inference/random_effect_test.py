"""The test that a random effect, or any curve that is penalised throughout, is 0 (Wood 2013b).

The statistic is a quadratic form b' M b in the curve's coefficients b. Under the null hypothesis their estimates have
the covariance V less what the penalties add to it. Only the penalties of other random effects stay in, since those
effects do vary. The statistic is then a sum of chi-squared variables on 1 df, weighted by the eigenvalues of M times
that covariance.

M is the inverse of V, except beside other random effects, where mgcv has another choice. That needs a matrix over all
the coefficients, so it is followed for up to a thousand of them.

Throughout, each penalised coefficient is multiplied by the root of its penalty, which makes that penalty 1.

Reference: Wood (2013b), A simple test for random effects in regression models.
"""

import numpy as np

from islay.gam.covariance import Covariance
from islay.gam.inference.edf import MAX_EXPANDED, EffectiveDf
from islay.gam.smooths.basis import SmoothCurve
from islay.linalg import triangular

_WEIGHT_RTOL, _MIN_WEIGHT = 1e-12, 1e-14  # a smaller weight is rounding error


def random_effect_statistic(
    effective_df: EffectiveDf, curve: SmoothCurve, indices: np.ndarray, sandwich_factor: np.ndarray | None
) -> tuple[float, np.ndarray]:
    """Return the statistic for a scale of 1, and its weights. `indices` are the curve's estimated coefficients."""
    covariance, roots = effective_df.covariance, np.sqrt(effective_df.penalty)
    is_other_random, is_other_fixed = np.zeros(len(roots), bool), np.zeros(len(roots), bool)
    for other in effective_df.curves:
        (is_other_random if other.smooth.is_random else is_other_fixed)[effective_df.indices(other)] = (
            other is not curve
        )
    scaled = covariance.factor * roots[:, None]
    # The curve's V is L L' + diag(diagonal), and its covariance with the other curves is `with_others`.
    L, diagonal = scaled[indices], covariance.conditional_variances[indices] * roots[indices] ** 2
    b, with_others = effective_df.beta[indices] * roots[indices], L @ scaled[is_other_fixed].T

    if len(indices) > MAX_EXPANDED and diagonal.all():
        statistic, weights = _for_many_groups(b, L, diagonal, with_others)
    else:
        variances, directions = np.linalg.eigh(L @ L.T + np.diag(diagonal))
        variances = np.maximum(variances, _MIN_WEIGHT * variances[-1])
        whitening = (directions / np.sqrt(variances)).T
        null_covariance = np.eye(len(b))
        if sandwich_factor is not None:
            sandwich = whitening @ (sandwich_factor[indices] * roots[indices, None])
            null_covariance = sandwich @ sandwich.T
        with_others, z = whitening @ with_others, whitening @ b
        null_covariance = null_covariance - np.diag(variances) - with_others @ with_others.T
        if is_other_random.any() and len(roots) <= MAX_EXPANDED:
            root = _root_of_mgcvs_matrix(effective_df, indices, is_other_random) @ (directions * np.sqrt(variances))
            z, null_covariance = root @ z, root @ null_covariance @ root.T
        statistic, weights = z @ z, np.linalg.eigvalsh(null_covariance)
    return float(statistic), weights[weights > max(_MIN_WEIGHT, _WEIGHT_RTOL * weights.max())]


def fitted_values_statistic(effective_df: EffectiveDf, indices: np.ndarray) -> tuple[float, np.ndarray]:
    """Return the same for the sum of squares of the fitted values, which weights each direction of V by its edf."""
    roots = np.sqrt(effective_df.penalty[indices])
    directions, deviations, _ = np.linalg.svd(effective_df.covariance.factor[indices] * roots[:, None], False)
    edf = np.clip(1 - deviations**2, 0, 1)
    return edf @ np.square((effective_df.beta[indices] * roots) @ directions / deviations), edf**2


def _for_many_groups(
    b: np.ndarray, L: np.ndarray, diagonal: np.ndarray, with_others: np.ndarray
) -> tuple[float, np.ndarray]:
    """Invert V by Woodbury's identity. The weights' matrix is diagonal but for a low rank, so its diagonal serves."""
    right, divided = np.column_stack([b, with_others]), L / diagonal[:, None]
    solved = right / diagonal[:, None] - divided @ np.linalg.solve(
        np.eye(L.shape[1]) + L.T @ divided, divided.T @ right
    )
    return b @ solved[:, 0], 1 - diagonal - np.square(L).sum(axis=1) - (solved[:, 1:] * with_others).sum(axis=1)


def _root_of_mgcvs_matrix(effective_df: EffectiveDf, indices: np.ndarray, is_other_random: np.ndarray) -> np.ndarray:
    """Return R with R'R = M.

    Split the penalised information H between the other random effects, 2, and the rest, 1. mgcv takes H11 + H12 H21,
    and M is what remains of that for the curve once the other coefficients are allowed for.
    """
    n_parametric = len(effective_df.parametric_factor)
    factor = np.vstack([effective_df.parametric_factor, effective_df.covariance.factor])
    factor = Covariance(factor, effective_df.covariance.conditional).without_blocks().factor
    penalty, norms = np.append(np.zeros(n_parametric), effective_df.penalty), np.linalg.norm(factor, axis=1)
    units = np.where(penalty > 0, np.sqrt(penalty), 1 / np.where(norms > 0, norms, 1))
    root = np.linalg.pinv(factor * units[:, None])  # of H
    is_random, tested = np.append(np.zeros(n_parametric, bool), is_other_random), n_parametric + indices
    order = np.append(np.setdiff1d(np.flatnonzero(~is_random & (norms > 0)), tested), tested)
    stacked = np.vstack([root[:, order], root[:, is_random].T @ root[:, order]])
    return triangular.qr_factor(stacked)[-len(tested) :, -len(tested) :]
