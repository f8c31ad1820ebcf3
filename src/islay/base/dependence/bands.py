"""Pointwise confidence bands for partial dependence, by the delta method.

At a point, the dependence is m = sum_i w_i mu(theta . z_i), whose gradient in theta is sum_i w_i mu'(eta_i) z_i. The
rows count as fixed. The interval is made on the link's scale and taken back, so that it stays in the mean's range.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from islay.base.dependence.additive import AdditiveVariations
from islay.base.dependence.variations import with_values
from islay.base.marginal.tables import errors_and_status
from islay.data.columns import Columns
from islay.glm.links import Logit
from islay.glm.logit import log_class_probabilities
from islay.runtime.job import slices

if TYPE_CHECKING:
    from islay.base.likelihood import LikelihoodModel

_BLOCK_VALUES = 1_000_000
_NEGLIGIBLE_DERIVATIVE = 1e-6


def dependence_bands(
    model: "LikelihoodModel",
    variations: AdditiveVariations,
    names: Sequence[str],
    points: Columns,
    shares: np.ndarray,
    level: float,
) -> np.ndarray:
    """Return the limits, of the shape (n_points, n_outputs, 2). `shares` are the rows' weights, and add up to 1.

    The limits are NaN where aliasing or separation leaves the mean undetermined.
    """
    means, gradients = _means_and_gradients(model, variations, names, points, shares)
    errors = errors_and_status(model, gradients.reshape(means.size, -1))[0].reshape(means.shape)
    if model._has_absorbed_effects:
        for point in np.flatnonzero(~np.isnan(errors[:, 0])):
            X = _encoded_pairs(variations, names, points, slice(point, point + 1))
            derivatives = _means_and_jacobians(model, variations.score(X)[None], shares)[1].ravel()
            variance = model._absorbed_variance(X, derivatives, gradients[point].ravel())
            errors[point] = model._reference.scale * np.sqrt(variance)
            variations.job.report()
    if model._predictor.separation_directions.size:
        errors[errors == 0] = np.nan  # every row is held at an end of the range
    link = model._family.link if means.shape[1] == 1 else Logit()
    with np.errstate(all="ignore"):
        eta = link.apply(means)
        half_width = model._critical_value(level) * errors / np.abs(link.inverse_derivatives(eta)[0])
        ends = np.stack([np.maximum(eta - half_width, link.eta_range[0]), eta + half_width], axis=-1)
        limits = np.sort(link.inverse(ends), axis=-1)
    if (classes := model._fitted.design.response.classes) is None:
        return limits
    if len(classes) == 2:
        limits = np.concatenate([1 - limits[..., ::-1], limits], axis=1)
    return limits[:, classes.model_codes]


def _means_and_gradients(
    model: "LikelihoodModel", variations: AdditiveVariations, names: Sequence[str], points: Columns, shares: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return arrays of the shapes (n_points, n_means) and (n_points, n_means, n_equations, n_columns of Z)."""
    n_rows = len(shares)
    if (eta := variations.scores_at(names, points)) is not None:
        # The design of a pair is then that of its row at the first point, plus the change from that point to its own.
        means, jacobians = _means_and_jacobians(model, eta, shares)
        at_points = model._model_matrix(variations.encoded_points(names, points))
        from_rows = jacobians.reshape(-1, n_rows) @ model._model_matrix(
            _encoded_pairs(variations, names, points, slice(0, 1))
        )
        from_points = jacobians.sum(axis=-1)[..., None] * (at_points - at_points[0])[:, None, None]
        return means, from_rows.reshape(from_points.shape) + from_points

    def of_block(chosen: slice) -> tuple[np.ndarray, np.ndarray]:
        X, shape = _encoded_pairs(variations, names, points, chosen), (chosen.stop - chosen.start, n_rows, -1)
        means, jacobians = _means_and_jacobians(model, variations.score(X).reshape(shape), shares)
        return means, jacobians @ np.ascontiguousarray(model._model_matrix(X)).reshape(shape)[:, None]

    blocks = slices(len(points), _BLOCK_VALUES // (n_rows * model._predictor.theta.shape[1]))
    all_means, gradients = zip(*variations.job.map(of_block, blocks), strict=True)
    return np.concatenate(all_means), np.concatenate(gradients)


def _encoded_pairs(variations: AdditiveVariations, names: Sequence[str], points: Columns, chosen: slice) -> np.ndarray:
    """Return the design matrix of all the rows at each of some points in turn."""
    n_rows = len(variations.rows)
    donors, rows = np.divmod(np.arange(chosen.start * n_rows, chosen.stop * n_rows), n_rows)
    return variations.design.matrix(with_values(variations.rows, rows, names, points, donors))


def _means_and_jacobians(
    model: "LikelihoodModel", eta: np.ndarray, shares: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Average the means over the rows, and return their derivatives in each row's eta too.

    `eta` has the shape (n_points, n_rows, n_equations), and the derivatives (n_points, n_means, n_equations, n_rows).
    """
    n_points, n_rows, n_equations = eta.shape
    if n_equations > 1:
        means = np.exp(log_class_probabilities(eta.reshape(-1, n_equations).T))
        means = means.reshape(-1, n_points, n_rows).swapaxes(0, 1)
        jacobians = means[:, :, None] * (np.eye(n_equations + 1)[:, 1:, None] - means[:, None, 1:])
    else:
        link, values = model._family.link, eta.swapaxes(1, 2)
        with np.errstate(all="ignore"):
            means, jacobians = link.inverse(values), link.inverse_derivatives(values)[0][:, None]
    if model._predictor.separation_directions.size:  # a row that separation holds at an end adds no uncertainty
        jacobians = np.where(np.abs(jacobians) < _NEGLIGIBLE_DERIVATIVE, 0, jacobians)
    return means @ shares, jacobians * shares
