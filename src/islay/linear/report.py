"""Coefficient tables and summaries."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import stats

from islay.base.estimator import Fitted
from islay.errors import counted, listing
from islay.linear.records import LinearFit, LogisticFit
from islay.linear.separation import separation_note
from islay.results.summary import Summary, Table, number
from islay.results.text import Cell

UNCONVERGED = (
    "The fit did not converge, so it has no standard errors or tests. Try firth=True, or a ridge with alpha > 0."
)
_HEADINGS = {"std_error": "Std. error", "p_value": "p-value"}


@dataclass(frozen=True)
class Reference:
    """How to test: errors are multiplied by `scale`, and follow t with `df`, or else the normal."""

    scale: float
    df: float | None
    can_test: bool


def coefficient_columns(fitted: Fitted, reference: Reference, reach: float) -> dict[str, Any]:
    design, predictor = fitted.design, fitted.solution.predictor
    estimates, errors = (part.ravel() for part in predictor.coefficients())
    status = np.select([np.isnan(estimates), np.isinf(errors)], ["aliased", "separated"], "")
    estimates = np.where(status == "", estimates, np.nan)
    errors = np.where((status == "") & reference.can_test, errors * reference.scale, np.nan)
    statistic = estimates / errors
    law = stats.norm if reference.df is None else stats.t(reference.df or np.nan)
    terms = ["(Intercept)"] * predictor.has_intercept + list(design.column_names())
    equations = design.response.classes.names[1:] if len(predictor.theta) > 1 and design.response.classes else []
    return ({"class": [name for name in equations for _ in terms]} if equations else {}) | {
        "term": terms * len(predictor.theta),
        "estimate": estimates,
        "std_error": errors,
        "statistic": statistic,
        "p_value": 2 * law.sf(np.abs(statistic)),
        "lower": estimates - reach * errors,
        "upper": estimates + reach * errors,
        "status": status.tolist(),
    }


def _coefficient_table(fitted: Fitted, reference: Reference, reach: float) -> Table:
    columns = coefficient_columns(fitted, reference, reach)
    cells = [map(number, values) if isinstance(values, np.ndarray) else values for values in columns.values()]
    headings = tuple(_HEADINGS.get(name, name.capitalize()) for name in columns)
    return Table("Coefficients", headings, list(zip(*cells, strict=True)))


def _aliased_notes(fitted: Fitted) -> list[str]:
    predictor, names = fitted.solution.predictor, fitted.design.column_names()
    aliased = [names[place - predictor.has_intercept] for place in predictor.aliased.tolist()]
    count = counted(len(aliased), "coefficient")
    return [
        f"{count} not defined because of singularities, being aliased with earlier columns: {listing(aliased)}."
    ] * bool(aliased)


def linear_summary(fitted: Fitted[LinearFit], reference: Reference, reach: float) -> Summary:
    fit = fitted.solution
    df, slopes = fit.df_residual, fit.predictor.rank - fit.predictor.has_intercept
    can_test = bool(df and slopes and reference.can_test)
    statistic = (fit.fit.explained_norm / fit.sigma) ** 2 / slopes if can_test else np.nan
    adjusted = 1 - (1 - fit.r_squared) * (fit.total - fit.predictor.has_intercept) / df if df else np.nan
    facts: dict[str, Cell] = {
        "Residual standard error": number(fit.sigma),
        "Residual df": number(df, whole=True),
        "R squared": number(fit.r_squared),
        "Adjusted R squared": number(adjusted),
        "F": number(statistic),
        "F df": slopes if can_test else None,
        "F p-value": number(stats.f.sf(statistic, slopes, df)) if can_test else None,
        "Deviance": number(fit.deviance),
        "AIC": number(fit.aic) if df and reference.can_test else None,
    }
    notes = ["Tests are t tests, and intervals are 95%.", *_aliased_notes(fitted)]
    if not (df and reference.can_test):
        notes[0] = "The fit is exact, which leaves no residual variation for standard errors or tests."
    return Summary("Linear regression", facts, (_coefficient_table(fitted, reference, reach),), tuple(notes))


def logistic_summary(fitted: Fitted[LogisticFit], reference: Reference, reach: float) -> Summary:
    fit, options, classes = fitted.solution, fitted.options, fitted.design.response.classes
    assert classes is not None
    facts: dict[str, Cell] = {
        "Modelled class": classes.names[1] if len(classes) == 2 else None,
        "Baseline class": classes.names[0],
        "Penalty": "Firth's"
        if options["firth"]
        else f"ridge, alpha = {options['alpha']:g}"
        if options["alpha"]
        else None,
        "Null deviance": fit.null_deviance,
        "Deviance": fit.deviance,
        "Residual df": number(fit.df_residual, whole=True),
        "AIC": fit.aic,
        "Separation": fit.is_separated,
        "Converged": fit.fit.converged,
    }
    notes = ["Tests are Wald z tests, and intervals are 95%.", *_aliased_notes(fitted)]
    if options["alpha"]:
        notes[0] = "A ridge biases the estimates, so they have no standard errors or tests."
    if fit.is_separated:
        notes.append(separation_note(fitted.design, fit))
    if not fit.fit.converged:
        notes.append(UNCONVERGED)
    return Summary("Logistic regression", facts, (_coefficient_table(fitted, reference, reach),), tuple(notes))
