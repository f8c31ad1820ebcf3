"""Each term's contribution to the linear predictor, centred so that it averages 0 over the training rows.

Z is the dense model matrix of some rows, as `AdditiveFit.design` gives it. A term is a run of its columns.
"""

from typing import NamedTuple

import numpy as np

from islay.design.design import Design
from islay.gam.records import AdditiveFit
from islay.gam.smooths.basis import SmoothCurve
from islay.gam.smooths.random_effect import RandomEffect
from islay.glm.predictor import standard_errors


class AdditiveTerm(NamedTuple):
    """`span` are its columns of Z, and `names` the table's columns that it reads. A parametric term has no `curve`."""

    label: str
    span: slice
    names: list[str]
    curve: SmoothCurve | None = None

    @property
    def is_random(self) -> bool:
        return self.curve is not None and self.curve.smooth.is_random


def terms_of(design: Design, fit: AdditiveFit, with_absorbed: bool = False) -> list[AdditiveTerm]:
    """Return a term for each curve, and then the parametric terms. An absorbed effect's span is past the end of Z."""
    encoded_terms = design.term_columns()
    if design.encoding is None:
        names_read = [[label] for label, _, _ in encoded_terms]
    else:
        variables = design.encoding.variables
        names_read = [
            [name for index in term.variables for name in variables[index].names] for term in design.encoding.terms
        ]
    names_at = {span.start: names for (_, span, _), names in zip(encoded_terms, names_read, strict=True)}
    terms = []
    for curve in fit.all_curves if with_absorbed else fit.curves:
        names = [name for column in curve.smooth.covariates for name in names_at[column]]
        span = slice(curve.span.start + fit.first_smooth, curve.span.stop + fit.first_smooth)
        terms.append(AdditiveTerm(curve.label, span, list(dict.fromkeys(names)), curve))
    first = int(fit.predictor.has_intercept)
    for (label, span, _), names in zip(encoded_terms, names_read, strict=True):
        if span.start < span.stop <= fit.structure.n_parametric:
            terms.append(AdditiveTerm(label, slice(span.start + first, span.stop + first), list(dict.fromkeys(names))))
    return terms


def average_row(fit: AdditiveFit) -> np.ndarray:
    """Return the row of Z at which every term contributes 0. The smooths' columns are centred already."""
    first = int(fit.predictor.has_intercept)
    n_parametric = fit.structure.n_parametric
    row = np.zeros(fit.predictor.theta.shape[1])
    row[:first] = 1
    row[first : first + n_parametric] = fit.parametric_means - fit.predictor.center[:n_parametric]
    return row


def centred_columns(fit: AdditiveFit, Z: np.ndarray, term: AdditiveTerm) -> np.ndarray:
    return Z[:, term.span] - average_row(fit)[term.span]


def values_and_errors(fit: AdditiveFit, Z: np.ndarray, term: AdditiveTerm) -> tuple[np.ndarray, np.ndarray]:
    """Return a term's contribution and its standard errors for a scale of 1, of shape (n_equations, n_samples)."""
    columns = centred_columns(fit, Z, term)
    part = fit.predictor.part(term.span)
    factors = np.split(part.covariance_factor, len(part.theta))
    directions = np.split(part.separation_directions, len(part.theta))
    errors = [standard_errors(columns, *pair) for pair in zip(factors, directions, strict=True)]
    return part.theta @ columns.T, np.array(errors)


def absorbed_values_and_errors(fit: AdditiveFit, X: np.ndarray, term: AdditiveTerm) -> tuple[np.ndarray, np.ndarray]:
    """Return the same for an absorbed random effect, from encoded rows."""
    assert term.curve is not None
    assert isinstance(term.curve.smooth, RandomEffect)
    groups, values = term.curve.smooth.grouped(X)
    indices, effective_df = term.curve.span.start + groups, fit.effective_df
    return (values * effective_df.beta[indices])[None], (np.abs(values) * np.sqrt(effective_df.variances[indices]))[
        None
    ]
