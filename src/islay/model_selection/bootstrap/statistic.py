"""The numbers that are read from each fit: the coefficients, or what a user's function returns."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.pipeline import Pipeline

from islay.base.likelihood import LikelihoodModel
from islay.errors import DataError, InputTypeError, OptionError, counted, listing
from islay.reporting.text import Cell

_INTERCEPT = "(Intercept)"


class LabelledValues(NamedTuple):
    """A statistic of one fit."""

    terms: list[str]
    values: np.ndarray

    @classmethod
    def of(cls, returned: Any) -> "LabelledValues":
        """Label what a user's function returned."""
        if isinstance(returned, dict):
            returned = pd.Series(returned)
        try:
            values = np.array(returned, float)
        except (TypeError, ValueError):
            values = np.empty(0)
        if returned is None or not values.size:
            raise InputTypeError(
                f"statistic must return a number, an array or a Series of numbers, not this {type(returned).__name__}."
            )
        if isinstance(returned, pd.Series):
            terms = list(map(str, returned.index))
        elif isinstance(returned, pd.DataFrame):
            terms = [f"{row}: {column}" for row in returned.index for column in returned.columns]
        else:
            terms = [f"statistic{list(index) if index else ''}" for index in np.ndindex(values.shape)]
        return cls(terms, values.ravel())

    def aligned_to(self, terms: list[str], by_label: bool) -> np.ndarray:
        """Return a value for each of the whole table's terms, which is NaN where this fit has no finite one."""
        values = self.values
        if self.terms != terms:
            by_term = dict(zip(self.terms, values, strict=True))
            if not by_label or len(by_term) < len(values) or len(set(terms)) < len(terms):
                raise DataError(
                    f"The statistic has {counted(len(values), 'value')}, which cannot be matched to the {len(terms):,} "
                    "of the whole table. Return a Series whose labels are all different."
                )
            values = np.array([by_term.get(term, np.nan) for term in terms])
        return np.where(np.isfinite(values), values, np.nan)


def coefficients(model: Any, original: Any, column_names: Sequence[str] | None) -> LabelledValues:
    """Return a fit's coefficients, intercept first. `original` is the fit to the whole table."""
    if isinstance(model, LikelihoodModel):
        return _estimable_coefficients(model, original)
    final = model
    while isinstance(final, Pipeline):
        final = final[-1]
    if not hasattr(final, "coef_"):
        raise OptionError(
            f"{type(final).__name__} has no coefficients. Give a statistic, which is a function of the fitted model, "
            "such as statistic=lambda model: model.predict(new_rows)."
        )
    # An SVM standardises its columns, by other amounts in each resample.
    prefix = "unscaled_" if hasattr(final, "unscaled_coef_") else ""
    slopes = np.atleast_2d(getattr(final, f"{prefix}coef_"))
    names = _column_names(model, column_names)
    if names is None or len(names) != slopes.shape[1]:
        names = [f"x{index}" for index in range(slopes.shape[1])]
    if getattr(final, "fit_intercept", True) and hasattr(final, "intercept_"):
        intercepts = np.broadcast_to(getattr(final, f"{prefix}intercept_"), len(slopes))
        slopes, names = np.column_stack([intercepts, slopes]), [_INTERCEPT, *names]
    return LabelledValues(_terms(_equation_names(final, len(slopes)), names), slopes.ravel().astype(float))


def _column_names(model: Any, given: Sequence[str] | None) -> Sequence[str] | None:
    if isinstance(model, Pipeline) and len(model) > 1:
        try:
            return model[:-1].get_feature_names_out(given)
        except AttributeError:  # some step does not name its output
            return None
    return getattr(model, "design_names_", getattr(model, "feature_names_in_", given))


def _equation_names(model: Any, n_equations: int) -> list[str]:
    if n_equations == 1:
        return []
    # An SVM may have an equation for each pair of classes, and three classes have three pairs.
    is_by_class = len(getattr(model, "classes_", ())) == n_equations and not hasattr(model, "support_")
    return list(map(str, model.classes_)) if is_by_class else [f"equation {index}" for index in range(n_equations)]


def _terms(equations: Sequence[str], names: Sequence[str]) -> list[str]:
    return [f"{equation}: {name}" for equation in equations for name in names] or list(map(str, names))


def _estimable_coefficients(model: LikelihoodModel, original: LikelihoodModel) -> LabelledValues:
    """Return the coefficients of `coefficient_table`, with NaN for those that the resample does not determine.

    If a resample lacks a factor's baseline, the fit drops the last level's column, and the other coefficients become
    contrasts with that level. So it is not enough to leave out the aliased ones: every coefficient that changes along a
    new direction of the null space has lost its meaning. Those directions are handled as a separation's are.
    """
    table = model._coefficients
    predictor = table.predictor
    is_new = ~np.isin(predictor.aliased, original._predictor.aliased)
    undetermined = np.kron(np.eye(len(predictor.theta)), predictor.null_space[:, is_new])
    directions = np.hstack([predictor.separation_directions, undetermined])
    estimates, errors = replace(predictor, separation_directions=directions).coefficients()
    names = [_INTERCEPT] * predictor.has_intercept + list(table.names)
    values = np.where(np.isinf(errors), np.nan, estimates)[:, : len(names)]
    return LabelledValues(_terms(table.equations, names), values.ravel())


def scale_facts(model: Any) -> dict[str, Cell]:
    """Return those facts of a model's summary that say what its coefficients measure."""
    facts = model.summary().facts if isinstance(model, LikelihoodModel) else {}
    return {key: facts[key] for key in ("link", "modelled_class", "baseline_class") if key in facts}


def require_some_estimate(estimate: LabelledValues) -> None:
    if not np.isfinite(estimate.values).any():
        raise DataError(
            f"The fit to the whole table gives no finite value of {listing(estimate.terms)}, so there is nothing to "
            "bootstrap. If the classes are separated, use firth=True."
        )
