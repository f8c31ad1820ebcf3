"""The summary and the charts of PCR and PLS."""

from typing import Any

import numpy as np

from islay.base.fitted import Fitted
from islay.base.model_size import CURVE_LABELS, curve_columns, table_of, validation_chart
from islay.components.fitting import ComponentFit
from islay.errors import counted
from islay.reporting.charts import Chart, ChartRow, ShareChart
from islay.reporting.summary import Summary, SummaryTable, number
from islay.reporting.text import Cell

_RULES = {"cv": "the lowest cross-validated error", "1se": "the one-standard-error rule"}
_LABELS = {
    "path": "Variance explained",
    "n_components": "Components",
    "x_variance_explained": "Share of the predictors' variance",
    "r_squared": "R squared",
}


def path_columns(fit: ComponentFit) -> dict[str, Any]:
    """Return the table that has a row for each number of components. Its shares of variance are cumulative."""
    return {
        "n_components": np.arange(len(fit.x_shares) + 1),
        "x_variance_explained": np.minimum(np.append(0.0, fit.x_shares.cumsum()), 1),
        "r_squared": np.minimum(np.append(0.0, fit.y_shares.cumsum()), 1),
        **curve_columns(fit.curve),
    }


def component_summary(fitted: Fitted[ComponentFit], title: str, coefficients: SummaryTable) -> Summary:
    fit, asked, columns = fitted.solution, fitted.options["n_components"], path_columns(fitted.solution)
    chosen = fit.n_components
    facts: dict[str, Cell] = {
        "standardized": bool(fitted.options["standardize"]),
        "n_components": chosen,
        "components_chosen_by": _RULES.get(asked),
        "folds": fit.curve.n_folds if fit.curve else None,
        "x_variance_explained": number(columns["x_variance_explained"][chosen]),
        "r_squared": number(columns["r_squared"][chosen]),
        "cv_error": number(columns["cv_error"][chosen]) if fit.curve else None,
    }
    notes = ["The coefficients are in the columns' own units. They are shrunk, so they have no standard errors."]
    if asked not in _RULES and chosen < asked:
        notes.append(f"The fit has {counted(chosen, 'component')} and not {asked:,}, since no more would change it.")
    if fit.curve and chosen == fitted.options["max_components"] < fitted.design.width:
        notes.append("The chosen number of components is the largest that was tried, so more may be better.")
    if fit.curve and fit.curve.errors[0] < fit.curve.errors[1:].min(initial=np.inf):
        notes.append("On held-out rows, no number of components predicted as well as the mean of the response.")
    return Summary(
        title, facts, (table_of("path", columns, _LABELS), coefficients), tuple(notes), _LABELS | CURVE_LABELS
    )


def component_charts(fitted: Fitted[ComponentFit], title: str) -> ChartRow:
    """Return the validation plot, if the fit cross-validated, beside the variance explained."""
    fit, response, x_label = fitted.solution, fitted.design.response.name, "number of components"
    columns, charts = path_columns(fit), list[Chart]()
    if fit.curve is not None:
        charts.append(validation_chart(fit.curve, x_label, fit.n_components, smallest=min(fit.n_components, 1)))
    shares = [("predictors", columns["x_variance_explained"]), (response, columns["r_squared"])]
    charts.append(ShareChart("Variance explained", x_label, "share of the variance", shares, fit.n_components))
    return ChartRow(f"{response}: {title.lower()}", charts)
