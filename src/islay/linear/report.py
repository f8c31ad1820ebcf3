"""The summaries of linear and logistic regression."""

import numpy as np

from islay.base.estimator import Fitted
from islay.design.design import Design
from islay.glm.causes import separation_note
from islay.glm.coefficients import Coefficients
from islay.glm.p_values import f_p_value
from islay.glm.sandwich import wald_statistic
from islay.linear.records import LinearFit, LogisticFit
from islay.reporting.summary import Summary, number
from islay.reporting.text import Cell

UNCONVERGED = (
    "The fit did not converge, so it has no standard errors or tests. Try firth=True, or a ridge with alpha > 0."
)


_LINEAR_LABELS = {
    "r_squared": "R squared",
    "adjusted_r_squared": "Adjusted R squared",
    "f_p_value": "F p-value",
}


def separation_message(design: Design, fit: LogisticFit) -> str:
    note = separation_note(design.term_columns(), fit.predictor, fit.causes)
    return f"{note} For finite estimates use firth=True, or a ridge with alpha > 0."


def _overall_f(fitted: Fitted[LinearFit], n_slopes: int) -> float:
    """Return the F statistic for all slopes being 0. With the sandwich it is the Wald statistic over their number."""
    fit = fitted.solution
    if not fit.predictor.has_sandwich:
        return (fit.fit.explained_norm / fit.sigma) ** 2 / n_slopes
    predictor = fit.predictor
    slopes = np.setdiff1d(np.arange(predictor.has_intercept, predictor.theta.shape[1]), predictor.aliased)
    return wald_statistic(predictor.theta[0, slopes] / fit.sigma, predictor.covariance_factor[slopes]) / n_slopes


def linear_summary(fitted: Fitted[LinearFit], coefficients: Coefficients) -> Summary:
    fit = fitted.solution
    df = fit.df_residual
    n_slopes = fit.predictor.rank - fit.predictor.has_intercept
    has_residual_variance = bool(df and coefficients.reference.can_test)
    has_f_test = has_residual_variance and n_slopes > 0
    f_statistic = _overall_f(fitted, n_slopes) if has_f_test else np.nan
    adjusted = 1 - (1 - fit.r_squared) * (fit.total_weight - fit.predictor.has_intercept) / df if df else np.nan
    facts: dict[str, Cell] = {
        "residual_standard_error": number(fit.sigma),
        "residual_df": number(df, whole=True),
        "r_squared": number(fit.r_squared),
        "adjusted_r_squared": number(adjusted),
        "f": number(f_statistic),
        "f_df": n_slopes if has_f_test else None,
        "f_p_value": number(f_p_value(f_statistic, n_slopes, df)) if has_f_test else None,
        "deviance": number(fit.deviance),
        "aic": number(fitted.counts.weighted_aic(fit.aic)) if has_residual_variance else None,
    }
    if has_residual_variance:
        note = "Tests are t tests, and intervals are 95%."
    else:
        note = "The fit is exact, which leaves no residual variation for standard errors or tests."
    return Summary("Linear regression", facts, (coefficients.table(),), (note, *coefficients.notes()), _LINEAR_LABELS)


def uses_firth(fitted: Fitted[LogisticFit]) -> bool:
    asked = fitted.options["firth"]
    return fitted.solution.fit.fell_back_on_firth if asked == "auto" else bool(asked)


def _penalty_name(fitted: Fitted[LogisticFit]) -> str | None:
    if uses_firth(fitted):
        return "Firth's"
    alpha = fitted.options["alpha"]
    return f"ridge, alpha = {float(alpha):g}" if alpha else None


def logistic_summary(fitted: Fitted[LogisticFit], coefficients: Coefficients) -> Summary:
    fit = fitted.solution
    assert fitted.design.response.classes is not None
    classes = fitted.design.response.classes.as_modelled.names
    facts: dict[str, Cell] = {
        "link": "logit",
        "modelled_class": classes[1] if len(classes) == 2 else None,
        "baseline_class": classes[0],
        "penalty": _penalty_name(fitted),
        "null_deviance": fit.null_deviance,
        "deviance": fit.deviance,
        "residual_df": number(fit.df_residual, whole=True),
        "aic": number(fitted.counts.weighted_aic(fit.aic)),
        "separation": fit.is_separated,
        "converged": fit.fit.converged,
    }
    if fitted.options["alpha"]:
        notes = ["A ridge biases the estimates, so they have no standard errors or tests."]
    else:
        notes = ["Tests are Wald z tests, and intervals are 95%."]
    notes += coefficients.notes()
    if fit.fit.fell_back_on_firth:
        notes.append("The classes are separated, or nearly so. Firth's penalty keeps the estimates finite.")
    if fit.is_separated:
        notes.append(separation_message(fitted.design, fit))
    if not fit.fit.converged:
        notes.append(UNCONVERGED)
    return Summary("Logistic regression", facts, (coefficients.table(),), tuple(notes))
