"""Finding and naming separation in a GAM of classes or of counts.

Under separation the likelihood keeps rising along some direction of the coefficients, so an estimate is infinite. A
curve is a smooth, or one level of a smooth with `by`. An equation is one linear predictor, and K classes have K - 1.

The penalty keeps the penalised coefficients finite, so only the unpenalised ones can run away: those of the parametric
columns, and of the curves' null spaces, which are most often straight lines. So the question is put to a plain logistic
regression on those columns, the linear part of the model.

Its answer is converted to two sets of coordinates. The fitted ones, beta, have whitened (orthonormalised) parametric
columns, and with more than two classes their equations are contrasts of the classes. The reported ones, theta, have the
parametric columns [1, x - center], and their equations are log odds against class 0. In both, the curves' coefficients
follow the parametric ones in each equation.
"""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import linalg

from islay.design.design import Design
from islay.design.rows import Block, Rows, RowsInMemory
from islay.gam.fit.objective import GamObjective
from islay.glm.causes import find_causes, outcome_names, separation_note, separation_remedy
from islay.glm.fitting import fit_logistic
from islay.glm.irls import WorkingModel
from islay.glm.predictor import LinearPredictor
from islay.glm.separation import as_classes, totals_of_classes

BY_SMOOTHS = (
    "Complete separation by the smooth terms: the fit puts every row on its own side, so it has no standard errors "
    "or tests, and its probabilities are too sure. Give the smooths a df, or fewer knots."
)
_RIDGE = 1e-10  # relative to the null model's information
_N_UNLENGTHENED_STEPS = 5  # a step that went beyond the ridge's minimum would be followed by one far back
_MAX_KEPT_VALUES = 1 << 22  # a linear part up to this size is computed once, and kept for every pass


class Separation(NamedTuple):
    """Columns that span the directions in which the likelihood has no maximum, and the words for the user."""

    in_beta: np.ndarray
    in_theta: np.ndarray
    parametric_means: np.ndarray | None  # over the rows that are not separated, if there are any
    note: str

    def ridge(self, information: np.ndarray) -> np.ndarray:
        """Return a small multiple of the information along those directions, too weak to move the other rows' fit."""
        projected = information @ self.in_beta
        return _RIDGE * projected @ np.linalg.solve(self.in_beta.T @ projected, projected.T)


def lengthened_step(objective: GamObjective, model: WorkingModel, beta: np.ndarray) -> np.ndarray | None:
    """Go on from `beta`, the end of a Newton step from `model`, along the directions of separation.

    The loss falls there as exp(-t), so each step adds only 1 to t, and divides the information by e, until the ridge
    takes over. So the number of steps to come is about minus the logarithm of the ridge's share of the information.
    Returns None if they are few, or if taking them at once does not lower the loss.
    """
    directions, ridge = objective.separated, objective.ridge
    if directions is None or ridge is None:
        return None
    try:
        shares, axes = linalg.eigh(directions.T @ ridge @ directions, directions.T @ model.information @ directions)
    except ValueError:  # Rounding has left the information indefinite, or a step has overflowed.
        return None
    n_steps = np.maximum(-np.log(np.maximum(shares, _RIDGE)) - _N_UNLENGTHENED_STEPS, 0)
    if n_steps.max() < 2:
        return None
    axes, further = directions @ axes, beta.copy()
    further[: len(axes)] += axes @ (n_steps * (model.score[: len(axes)] @ axes))
    loss = objective.loss_and_score(further)[0]
    return further if loss < model.loss and loss < objective.loss_and_score(beta)[0] else None


def find_separation(
    objective: GamObjective, null_indices: np.ndarray, design: Design, class_names: Sequence[str] | None
) -> Separation | None:
    """Return the separation in the linear part of the model, or None if there is none.

    `null_indices` locate the curves' unpenalised coefficients, counted from the first curve's first coefficient. For a
    response of counts, `class_names` is None.
    """
    source, basis = objective.source, objective.basis
    n_parametric = len(source.whitening.center)
    null_functions = basis.matrix[:, basis.first_smooth + null_indices].T  # in the local spline basis

    def linear_part(block: Block) -> Block:
        lines = source.banded.evaluate(block.X, source.parametric_entries(block), null_functions)
        return block._replace(X=np.hstack([block.X[:, :n_parametric], lines.T]))

    linear_rows = source.rows.mapped(linear_part, n_parametric + len(null_indices))
    if isinstance(linear_rows, RowsInMemory) and linear_rows.count * linear_rows.width <= _MAX_KEPT_VALUES:
        linear_rows = RowsInMemory.of_block(linear_rows.read(slice(None)), linear_rows.job)
    class_rows = linear_rows.mapped(partial(as_classes, source.family)) if class_names is None else linear_rows
    classes = class_names or outcome_names(source.family, design.response)
    class_totals = totals_of_classes(class_rows, len(classes))
    logistic = fit_logistic(class_rows, source.whitening.has_intercept, class_totals, 0.0, False).predictor
    if not logistic.separation_directions.size:
        return None

    labels = [
        curve.label for curve in basis.curves for index in null_indices if curve.span.start <= index < curve.span.stop
    ]
    terms = [term for term in design.term_columns() if term[1].start < n_parametric]
    terms += [(label, slice(column, column + 1), None) for column, label in enumerate(labels, n_parametric)]
    column_names = [*list(design.column_names())[:n_parametric], *labels]
    causes = find_causes(class_rows, terms, column_names, classes, class_totals, logistic)
    # The zero of a null-space function means nothing to the user.
    causes = tuple(cause for cause in causes if not any(f"{label!r} above 0" in cause for label in labels))
    note = f"{separation_note(terms, logistic, causes)} {separation_remedy(source.family, causes)}"

    in_beta, in_theta = _converted_directions(objective, null_indices, logistic)
    return Separation(in_beta, in_theta, _means_of_unseparated(linear_rows, logistic, n_parametric), note)


def _converted_directions(
    objective: GamObjective, null_indices: np.ndarray, logistic: LinearPredictor
) -> tuple[np.ndarray, np.ndarray]:
    """Return the logistic regression's separation directions in beta and in theta."""
    whitening, basis = objective.source.whitening, objective.basis
    n_equations, n_directions = len(logistic.theta), logistic.separation_directions.shape[1]
    directions = logistic.separation_directions.reshape(n_equations, -1, n_directions).copy()
    if whitening.has_intercept:  # the two fits centre their columns differently, which changes the intercept
        center = np.append(whitening.center, np.zeros(len(null_indices)))
        directions[:, 0] += (center - logistic.center) @ directions[:, 1:]
    parametric = directions[:, : whitening.n_columns]
    smooth = np.zeros((n_equations, basis.size - basis.first_smooth, n_directions))
    smooth[:, null_indices] = directions[:, whitening.n_columns :]
    whitened = np.concatenate([whitening.inverse @ parametric, smooth], axis=1).reshape(n_equations, -1)
    in_beta = np.linalg.solve(objective.source.family.to_baseline, whitened)
    in_theta = np.concatenate([parametric, smooth], axis=1)
    return in_beta.reshape(-1, n_directions), in_theta.reshape(-1, n_directions)


def _means_of_unseparated(rows: Rows, logistic: LinearPredictor, n_parametric: int) -> np.ndarray | None:
    """Average the parametric columns over the rows whose eta has a finite standard error in every equation."""
    # One weighted sum of the equations tests them all, since unequal weights make their changes unlikely to cancel.
    combination = 1 + np.sqrt(np.arange(len(logistic.theta)))[None, None]

    def block_sums(block: Block) -> np.ndarray:
        is_unseparated = np.isfinite(logistic.errors_along(logistic.rows(block.X).full(), combination)[:, 0])
        return block.weighted(is_unseparated) @ np.column_stack([np.ones(len(block.X)), block.X[:, :n_parametric]])

    sums = rows.fold(block_sums)
    return sums[1:] / sums[0] if sums[0] else None


def is_complete(objective: GamObjective, beta: np.ndarray) -> bool:
    """Whether the fit gives every row's own class a probability above a half."""
    family = objective.source.family

    def worst_loss(eta: np.ndarray, block: Block) -> float:
        return family.terms(eta, block.y, None).loss.max()

    return bool(objective.source.fold_eta(objective.banded_coef(beta), worst_loss, max) < np.log(2))
