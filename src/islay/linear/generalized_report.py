"""The summary of a `GLM`, and its cautions."""

import numpy as np

from islay.base.estimator import Fitted
from islay.design.offsets import offset_names
from islay.glm.coefficients import Coefficients
from islay.glm.p_values import chi_squared_p_value
from islay.glm.parameter_notes import parameter_notes
from islay.glm.statistics import overdispersion_note
from islay.linear.generalized_fit import GeneralizedFit
from islay.reporting.summary import Summary, number
from islay.reporting.text import Cell

_LABELS = {"theta_std_error": "Std. error of theta", "lack_of_fit_p_value": "Lack-of-fit p-value"}
_MAX_SPARSE_SHARE = 0.2  # Cochran's rule for a chi-squared test


def unconverged_note(fit: GeneralizedFit) -> str:
    family = fit.family
    if family.has_bounded_link:
        what = "reached the edge of" if fit.statistics.is_at_edge else "may be leaving"
        return (
            f"The fit did not converge: under the {family.link.name} link some fitted means {what} the {family.name} "
            "family's range, so there are no standard errors or tests. Use a link that keeps them inside it, such as "
            f"link={family.link_names[0]!r}."
        )
    return "The fit did not converge, so it has no standard errors or tests. Look for extreme rows, or use fewer terms."


def overdispersion(fitted: Fitted[GeneralizedFit]) -> str | None:
    """Return a caution, unless the sandwich already allows for it. Single trials cannot show overdispersion."""
    fit = fitted.solution
    if (
        fit.predictor.has_sandwich
        or fit.has_estimated_parameter
        or not (fit.family.is_count or fit.statistics.is_grouped)
    ):
        return None
    return overdispersion_note(fit.family, fit.statistics.pearson, fit.df_residual)


def summary(fitted: Fitted[GeneralizedFit], coefficients: Coefficients) -> Summary:
    fit, response = fitted.solution, fitted.design.response
    family, statistics, df = fit.family, fit.statistics, fit.df_residual
    outcomes = response.outcomes.as_modelled.names if response.outcomes else (None, None)
    offsets = offset_names(fitted.design)
    tests_fit = statistics.is_grouped and not (family.has_scale or fit.predictor.has_sandwich) and df > 0
    facts: dict[str, Cell] = {
        "predictor_columns": fitted.design.width - len(offsets),
        "family": fitted.options["family"],
        "link": family.link.name,
        "offset": " + ".join(offsets) or None,
        "modelled_class": outcomes[1],
        "baseline_class": outcomes[0],
        "trials": number(fit.fingerprint[0], whole=True) if tests_fit else None,
        "theta": fit.family_parameters.get("theta"),
        "theta_std_error": fit.theta_error,
        "power": fit.family_parameters.get("power"),
        "dispersion": number(fit.dispersion),
        "null_deviance": statistics.null_deviance,
        "null_df": number(np.float64(fit.n_observations - fit.predictor.has_intercept), whole=True),
        "deviance": fit.deviance,
        "residual_df": number(df, whole=True),
        "lack_of_fit_p_value": number(chi_squared_p_value(fit.deviance, df)) if tests_fit else None,
        "aic": number(fitted.counts.weighted_aic(fit.aic)),
        "separation": fit.separation is not None if family.can_separate else None,
        "converged": fit.converged,
    }
    notes: list[str | None] = []
    if fit.can_test:
        notes.append(
            f"Coefficients are on the scale of the {family.link.name} link. Tests are Wald "
            f"{'z' if coefficients.reference.df is None else 't'} tests, and intervals are 95%."
        )
    elif fit.converged:
        notes.append("The fit is exact, which leaves no residual variation for standard errors or tests.")
    if tests_fit:
        notes.append("The lack-of-fit test refers the deviance to chi-squared on the residual df.")
        if statistics.sparse_share > _MAX_SPARSE_SHARE:
            notes[-1] = f"{notes[-1]} It is rough here, since many rows expect under 5 successes or failures."
    if statistics.has_fractional_counts:
        notes.append("Some counts are not whole numbers, so there is no likelihood or AIC. A quasi family suits those.")
    notes += [*coefficients.notes(), *(parameter_notes(family) if fit.has_estimated_parameter else [])]
    notes += [overdispersion(fitted), fit.separation]
    if not fit.converged:
        notes.append(unconverged_note(fit))
    return Summary("Generalized linear model", facts, (coefficients.table(),), tuple(filter(None, notes)), _LABELS)
