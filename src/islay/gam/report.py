"""A GAM's table of smooths, and its summary."""

import numpy as np
from scipy import special

from islay.base.fitted import Fitted
from islay.design.design import Design
from islay.errors import listing
from islay.gam.inference.random_effects import standard_deviations
from islay.gam.inference.significance import SmoothTest, curve_test
from islay.gam.records import AdditiveFit
from islay.glm.coefficients import Coefficients, ReferenceDistribution, table_of
from islay.glm.parameter_notes import parameter_notes
from islay.reporting.summary import Summary, SummaryTable, number
from islay.reporting.text import Cell

UNCONVERGED = "The fit did not converge, so it has no standard errors or tests. Give the smooths a df, or fewer knots."
_NEAR_MAX_DF = 0.85  # An edf above this fraction of the maximum suggests that k is too small.
_FACT_LABELS = {"total_edf": "Total edf", "conditional_aic": "Conditional AIC"}
_SMOOTHING_BOUNDED = (
    "There are so few rows for these terms that the fit would pass through every one. The smooths are held stiffer, "
    "and the tests are rough. Try select=True, or fewer terms."
)


def edf_columns(fit: AdditiveFit) -> dict[str, list | np.ndarray]:
    """Return the columns with which every table of the curves starts."""
    return {
        "term": [curve.label for curve in fit.all_curves],
        "max_df": [len(fit.effective_df.indices(curve)) for curve in fit.all_curves],
        "edf": fit.effective_df.edf,
    }


def smooth_columns(fit: AdditiveFit, reference: ReferenceDistribution) -> dict[str, list | np.ndarray]:
    """Return the columns of `smooth_table`. A curve that takes part in a separation has no test."""
    effective_df = fit.effective_df
    separated = fit.predictor.separation_directions.reshape(*fit.predictor.theta.shape, -1)[:, fit.first_smooth :]
    tests = [
        curve_test(
            effective_df, index, fit.information, fit.scale, reference.df, fit.sandwich_factor, fit.tests_fitted_values
        )
        if reference.can_test and not separated[:, curve.span].any()
        else SmoothTest(np.nan, effective_df.reference_df[index], np.nan)
        for index, curve in enumerate(fit.all_curves)
    ]
    statistics, reference_df, p_values = np.array(tests, float).reshape(-1, 3).T
    if reference.df is not None:  # An F statistic is a chi-squared over its degrees of freedom.
        statistics = statistics / np.where(reference_df > 0, reference_df, 1)
    return edf_columns(fit) | {"ref_df": reference_df, "statistic": statistics, "p_value": p_values}


def variance_columns(fit: AdditiveFit, level: float) -> dict[str, list | np.ndarray]:
    """Return the columns of `variance_components`."""
    labels, values = standard_deviations(fit, special.ndtri((1 + level) / 2))
    std_dev, lower, upper = values.T
    return {"term": labels, "variance": std_dev**2, "std_dev": std_dev, "lower": lower, "upper": upper}


def k_check_table(columns: dict[str, list | np.ndarray]) -> SummaryTable:
    return table_of("residual_pattern_along_each_smooth", columns)


def _basis_notes(fit: AdditiveFit) -> list[str]:
    notes = [note for smooth in fit.structure.smooths for note in smooth.notes()]
    if labels := [smooth.label for smooth in fit.structure.smooths if smooth.is_clipped]:
        notes.append(
            f"A few rows lie far out in {listing(labels)}, where the curves are held level. For a curve that follows "
            "such rows, write its s() in the formula."
        )
    aliased = fit.predictor.aliased - fit.first_smooth
    if labels := [
        curve.label for curve in fit.curves if ((curve.span.start <= aliased) & (aliased < curve.span.stop)).any()
    ]:
        notes.append(f"The linear part of {listing(labels)} is left out, being aliased with earlier terms.")
    if labels := [
        curve.label
        for curve, edf in zip(fit.all_curves, fit.effective_df.edf, strict=True)
        if curve.smooth.df is None
        and curve.smooth.can_raise_k
        and edf > _NEAR_MAX_DF * len(fit.effective_df.indices(curve))
    ]:
        notes.append(f"k may be too small for {listing(labels)}: the edf is near its maximum. Double k and compare.")
    return notes


def _cautions(fit: AdditiveFit, design: Design) -> list[str]:
    notes = [_SMOOTHING_BOUNDED] if fit.has_bounded_smoothing else []
    if by_factors := {
        smooth.by: smooth.by_name for smooth in fit.structure.smooths if smooth.levels and not smooth.is_random
    }:
        assert design.encoding is not None
        sources = design.encoding.column_sources()
        intercepts = (effect.factors[0] for effect in fit.structure.random_effects if effect.multiplier is None)
        with_means = [sources[column] for column in (*range(fit.structure.n_parametric), *intercepts)]
        notes += [
            f"Curves are centred, so the levels of {name!r} share one mean unless it is a term too."
            for column, name in by_factors.items()
            if column is not None and sources[column] not in with_means
        ]
    for smooth in fit.structure.smooths:
        if smooth.multiplier is not None and not smooth.is_random:
            notes.append(
                f"{smooth.curve_label(0)} is {smooth.by_name!r} times a curve. If its numbers stand for levels, "
                "put it inside factor()."
            )
    if monotone := [smooth.label for smooth in fit.structure.smooths if smooth.is_monotone]:
        notes.append(f"The edf, errors and tests of {listing(monotone)} ignore the constraint, and are conservative.")
    if fit.has_estimated_parameter:
        notes += parameter_notes(fit.family)
    if fit.overdispersion:
        notes.append(f"{fit.overdispersion} Until then the curves are too rough.")
    return notes


def summary(fitted: Fitted[AdditiveFit], coefficients: Coefficients) -> Summary:
    fit = fitted.solution
    family = fit.family
    classes = fitted.design.response.classes
    reference = coefficients.reference
    method = fitted.options.get("method", "reml")
    is_chosen = any(fit.all_curves[index].smooth.df is None for index in fit.effective_df.penalty_curves)
    facts: dict[str, Cell] = {
        "predictor_columns": fit.structure.n_parametric + (fit.all_curves[-1].span.stop if fit.all_curves else 0),
        "family": fitted.options["family"] if fit.has_estimated_parameter else family.name,
        "link": family.link.name,
        "theta": fit.family_parameters.get("theta"),
        "power": fit.family_parameters.get("power"),
        "modelled_class": classes.as_modelled.names[1] if classes and len(classes) == 2 else None,
        "baseline_class": classes.as_modelled.names[0] if classes else None,
        "smoothing": method.upper() if is_chosen else None,
        "smoothing_score": fit.statistics.smoothing_score if reference.can_test and not fit.separation else None,
        "null_deviance": fit.statistics.null_deviance,
        "deviance": fit.statistics.deviance,
        "deviance_explained": number(fit.deviance_explained),
        "scale": number(fit.scale) if family.has_scale else None,
        "total_edf": fit.effective_df.total,
        "residual_df": fit.df_residual,
        "aic": number(fitted.counts.weighted_aic(fit.aic)),
        "conditional_aic": number(fitted.counts.weighted_aic(fit.aic_on(fit.effective_df.total))),
        "separation": None if family.has_scale else fit.separation is not None,
        "converged": fit.converged,
    }
    coefficient_test, smooth_test = ("t", "F") if reference.df is not None else ("z", "chi-squared")
    notes = []
    if reference.can_test:
        notes.append(
            f"Coefficients have {coefficient_test} tests and 95% intervals. "
            f"Smooths have approximate {smooth_test} tests."
        )
    elif family.has_scale and fit.converged:
        notes.append("The fit is exact, which leaves no residual variation for standard errors or tests.")
    notes += [*coefficients.notes(), *_basis_notes(fit), *_cautions(fit, fitted.design)]
    if fit.separation:
        notes.append(fit.separation)
    if not fit.converged:
        notes.append(UNCONVERGED)
    smooths = table_of("smooths", smooth_columns(fit, reference), {"statistic": smooth_test.capitalize()})
    tables = tuple(table for table in (coefficients.table(), smooths) if table.rows)
    if fit.structure.random_effects:
        tables += (table_of("variance_components", variance_columns(fit, 0.95), {"std_dev": "Std. dev."}),)
    return Summary("Generalized additive model", facts, tables, tuple(notes), _FACT_LABELS)
