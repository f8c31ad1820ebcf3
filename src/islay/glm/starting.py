"""The coefficients from which a GLM's IRLS starts: the constant fit, or in a long table the fit to a subsample.

They are gamma, the coefficients of the whitened columns, as in `glm.fitting`.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from islay.design.rows import Block, Rows
from islay.errors import DataError
from islay.glm import irls
from islay.glm.irls import Subsample, WorkingModel
from islay.glm.objective import GlmObjective
from islay.linalg import newton

# A table is long if it has enough rows to be worth a warm start, and the sample takes at most one row in
# _MIN_SAMPLING_INTERVAL.
MIN_LONG_ROWS, _MIN_LONG_ROWS_PER_COLUMN = 20_000, 300
_SAMPLE_ROWS_PER_COEFFICIENT = 100  # enough for a good Hessian
_MIN_SAMPLING_INTERVAL, _MAX_SAMPLE_VALUES = 6, 4_000_000  # the sample is a copy, and must stay small
_SAMPLE_TOLERANCE, _MAX_SAMPLE_STEPS = 1e-6, 16
_PATIENCE_IN_SAMPLE = 0.02  # A Hessian is reused while each step cuts the Newton decrement to this fraction.
_CLEAR_SAMPLE_INFORMATION = 1e-6  # per unit of weight; a sample's clear maximum has so much in every direction


def warm_start_rows(rows: Rows, n_equations: int, n_columns: int) -> Subsample | None:
    """Return the rows for a warm start, or None if passes over the whole table are cheap enough."""
    min_rows = max(MIN_LONG_ROWS, _MIN_LONG_ROWS_PER_COLUMN * n_columns * np.sqrt(n_equations))
    if rows.count < min_rows or rows.has_sparse_blocks:
        return None
    wanted = irls.sample_size(rows, _SAMPLE_ROWS_PER_COEFFICIENT * n_equations * n_columns)
    affordable = min(rows.count // _MIN_SAMPLING_INTERVAL, _MAX_SAMPLE_VALUES // max(rows.width, 1))
    return irls.draw_subsample(rows, min(wanted, affordable))


def starting_point(
    objective: GlmObjective, totals: tuple[np.ndarray, np.ndarray], sample: Subsample | None
) -> tuple[WorkingModel, np.ndarray | None]:
    """Return the working model to start from, and a guess at the Hessian if that model has no information."""
    family, n_kept = objective.family, len(objective.whitening.kept)
    y, weights = totals
    if not family.is_categorical and (objective.whitening.n_offsets or not objective.whitening.has_intercept):
        return _start_from_response(objective, float(y[0]), sample)
    eta = family.constant_fit(y, weights) if objective.whitening.has_intercept else np.zeros(family.n_equations)
    gamma = np.zeros(family.n_equations * n_kept)
    gamma[::n_kept] = eta  # the intercept's whitened column is 1
    constant = family.expected.terms(eta[:, None] + np.zeros(len(y)), y, None)

    if sample is not None:
        # Class totals determine the constant fit's loss, but a mean does not.
        null_loss = weights @ constant.loss if family.is_categorical else _estimated_loss(objective, gamma, sample)
        if warm := irls.warm_start(sample, partial(_fit_sample, objective, gamma), objective.working_model, null_loss):
            return warm
    if objective.ridge or objective.uses_firth:
        return objective.working_model(gamma, True), None
    # Every row has the same IRLS weights and the columns are orthonormal, so the Hessian needs no pass.
    # There is one such weight for each pair of equations.
    by_pair, identity = objective.total_weight * constant.irls_weight[:, 0], np.eye(n_kept)
    hessian = by_pair * identity if family.n_equations == 1 else np.kron(_symmetric(by_pair, len(eta)), identity)
    return objective.working_model(gamma, False), hessian


def _estimated_loss(objective: GlmObjective, gamma: np.ndarray, sample: Subsample) -> float:
    return replace(objective, rows=sample.rows).working_model(gamma, False).loss / sample.fraction


def _start_from_response(
    objective: GlmObjective, mean: float, sample: Subsample | None
) -> tuple[WorkingModel, np.ndarray | None]:
    """Start a model that has offsets or no intercept, in which the constant fit may be poor or out of range."""
    if sample is not None:
        gamma = replace(objective, rows=sample.rows).regression_on_response(mean)
        if warm := irls.warm_start(sample, partial(_fit_sample, objective, gamma), objective.working_model, np.inf):
            return warm
    start = objective.working_model(objective.regression_on_response(mean), True)
    if np.isfinite(start.loss):
        return start, None
    # Try the columns' nearest match to a constant, shifted so that the lowest or the highest offset leaves it in range.
    whitening, link = objective.whitening, objective.family.link
    sums = objective.rows.fold(
        lambda block: whitening.centred(block.X).sums(block.weighted(np.ones((1, len(block.y)))))
    )
    gram = whitening.matrix.T @ objective.rows.fold(lambda block: whitening.centred(block.X).gram(block.weights))
    constant = np.linalg.solve(gram @ whitening.matrix, sums[0] @ whitening.matrix)
    for offset in offset_range(objective.rows, whitening.n_offsets):
        start = objective.working_model((link.apply(np.array([mean])) - offset) * constant, True)
        # Columns that sum to 0 match no constant. Without offsets every mean would then lie at the end of its range.
        if np.isfinite(start.loss) and (
            start.beta.any() or whitening.n_offsets or not objective.family.has_bounded_link
        ):
            return start, None
    raise DataError(
        f"No coefficients were found that keep every mean in the range of the {objective.family.name} family with the "
        f"{link.name} link. Use a link that cannot leave it, such as {objective.family.link_names[0]!r}, or keep the "
        "intercept."
    )


def offset_range(rows: Rows, n_offsets: int) -> tuple[float, float]:
    """Return the lowest and the highest sum of a row's offsets."""
    is_offset = 1.0 * (np.arange(rows.width) >= rows.width - n_offsets)

    def extremes(block: Block) -> np.ndarray:
        offsets = block.X @ is_offset
        return np.array([-offsets.min(), offsets.max()])

    negated_low, high = rows.as_sparse().fold(extremes, lambda first, second: np.maximum(first, second))
    return -negated_low, high


def _symmetric(upper_triangle: np.ndarray, size: int) -> np.ndarray:
    matrix = np.empty((size, size))
    rows, columns = np.triu_indices(size)
    matrix[rows, columns] = matrix[columns, rows] = upper_triangle
    return matrix


def _fit_sample(objective: GlmObjective, gamma: np.ndarray, sample: Subsample) -> tuple[np.ndarray, np.ndarray] | None:
    """Return a subsample's estimate and its Hessian scaled up to the table, or None if it has no clear maximum."""
    on_sample = replace(objective, rows=sample.rows, ridge=objective.ridge * sample.fraction)
    weight = objective.total_weight * sample.fraction
    start = on_sample.working_model(gamma, True)
    if not 0 < start.loss < np.inf:
        return None
    loss_scale = weight
    if not objective.family.is_categorical:  # the loss and the information then have the response's units
        loss_scale, weight = start.loss, start.information.diagonal().max()
    options = newton.NewtonOptions(
        loss_scale, _PATIENCE_IN_SAMPLE, tolerance=_SAMPLE_TOLERANCE, max_steps=_MAX_SAMPLE_STEPS
    )
    model, _, converged = irls.irls(on_sample.working_model, start, options, on_sample.penalty)
    hessian = on_sample.hessian(model)
    if converged and information_exceeds(hessian, _CLEAR_SAMPLE_INFORMATION * weight):
        return model.beta, hessian / sample.fraction
    return None


def information_exceeds(information: np.ndarray, minimum: float) -> bool:
    """Whether there is more information than `minimum` in every direction."""
    return irls.is_positive_definite(information - minimum * np.eye(len(information)))
