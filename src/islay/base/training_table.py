"""Reading a likelihood model's training table again, and checking that it is the same."""

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from islay.data.table import as_table
from islay.design.training import Training
from islay.errors import DataError, OptionError, counted
from islay.glm.families import BaselineMultinomial, Family
from islay.linalg.triangular import column_norms

if TYPE_CHECKING:
    from islay.base.likelihood import LikelihoodModel

_SUM_TOLERANCE = 1e-8
_DEVIANCE_TOLERANCE = 1e-6  # relative, of its root
_RESPONSE_ROUNDING = 1e-11


class TrainingTable(NamedTuple):
    """What a user gives as the arguments of an earlier `fit`."""

    table: Any
    y: Any
    sample_weight: Any

    @property
    def is_given(self) -> bool:
        if self.table is None and not (self.y is None and self.sample_weight is None):
            raise OptionError("y and sample_weight belong to the training rows. Give the table too.")
        return self.table is not None


def row_family(model: "LikelihoodModel") -> Family:
    """Return the family whose equations are those that the model reports."""
    family = model._family
    return family if family.n_equations == 1 else BaselineMultinomial(n_equations=family.n_equations)


def read_again(model: "LikelihoodModel", given: TrainingTable) -> Training:
    """Return the rows under the fitted design, with their weights on the scale of the fit."""
    design = model._fitted.design
    columns, truth, weights = model._training_rows(*given)
    classes = design.response.classes
    y = np.asarray(truth) if classes is None else classes.as_modelled.indices_of(truth)
    trials = design.response.trials_in(as_table(given.table), given.y)
    trials = None if trials is None else trials[columns.positions]
    return Training(design, columns, y, weights, model._fitted.counts, trials=trials)


def as_fitted(model: "LikelihoodModel", given: TrainingTable) -> Training:
    """Read the rows, and refuse any that are not those of the fit. Their order does not matter."""
    training = read_again(model, given)
    if difference := _difference(model, training):
        raise DataError(
            f"This is not the table that the model was fitted to: {difference}. Give the same table, y and "
            "sample_weight as for the fit."
        )
    return training


def _difference(model: "LikelihoodModel", training: Training) -> str | None:
    y, weights, family = training.y, training.weights, row_family(model)
    if len(y) != training.counts.used:
        return f"it has {counted(len(y), 'usable row')}, and the fit had {training.counts.used:,}"
    total_weight, total_response = model._solution.fingerprint[:2]
    if abs(weights.sum() - total_weight) > _SUM_TOLERANCE * total_weight:
        return "its weights differ"
    size = weights @ np.abs(y)
    if abs(weights @ y - total_response) > _SUM_TOLERANCE * size:
        return "its responses or weights differ"
    # The deviance depends on every value that the model reads.
    eta = np.ascontiguousarray(model._by_block(training.columns, lambda X: model._eta(X).T).T)
    with np.errstate(all="ignore"):
        if family.is_least_squares:
            root = column_norms(np.sqrt(weights) * (y - eta[0]))
            rounding = _RESPONSE_ROUNDING * column_norms(np.sqrt(weights) * y)
        else:
            root = np.sqrt(max(2 * weights @ family.terms(eta, y, None).loss, 0))
            rounding = _DEVIANCE_TOLERANCE * np.sqrt(total_weight + size * (not family.has_scale))
        fitted_root = np.sqrt(model.deviance_)
        if family.is_least_squares and model.df_residual_:  # the sum of squares itself may overflow or underflow
            fitted_root = model._reference.scale * np.sqrt(model.df_residual_)
        if not abs(root - fitted_root) <= _DEVIANCE_TOLERANCE * fitted_root + rounding:
            return f"its values give a deviance of {root * root:.7g}, and the fit had {model.deviance_:.7g}"
    return None
