"""The summary and the charts of subset selection."""

from typing import Any

import numpy as np

from islay.base.fitted import Fitted
from islay.base.model_size import curve_columns, table_of, validation_chart
from islay.errors import counted
from islay.reporting.charts import Chart, ChartRow, ErrorCurve, InclusionChart
from islay.reporting.summary import Summary, SummaryTable, number
from islay.reporting.text import Cell
from islay.subsets.fitting import SubsetFit
from islay.subsets.terms import term_labels

_TITLES = {"best": "Best subset selection", "forward": "Forward selection", "backward": "Backward selection"}
_CRITERIA = {
    "cv": "the lowest cross-validated error",
    "1se": "the one-standard-error rule",
    "cp": "Cp",
    "aic": "AIC",
    "bic": "BIC",
    "adjr2": "adjusted R squared",
}
_LABELS = {"r_squared": "R squared", "adjusted_r_squared": "Adj. R squared", "path": "The subset of each size"}
_MAX_TERMS_DRAWN = 30


def path_columns(fitted: Fitted[SubsetFit]) -> dict[str, Any]:
    """Return the numbers of the table that has a row for each size."""
    fit = fitted.solution
    criteria = fit.criteria(fitted.counts)
    with np.errstate(over="ignore"):
        rss = fit.unexplained * fit.total_norm * fit.total_norm
    return {
        "size": np.arange(len(rss)),
        "n_coefficients": fit.n_coefficients,
        "rss": rss,
        "r_squared": 1 - fit.unexplained,
        "adjusted_r_squared": criteria.pop("adjr2"),
        **criteria,
        **curve_columns(fit.curve),
    }


def _changes(fit: SubsetFit, labels: list[str]) -> list[str]:
    """Say how each subset differs from the one before it. That takes far less room than its list of terms."""
    return [""] + [
        " ".join(f"{sign} {labels[term]}" for sign, step in (("+", 1), ("-", -1)) for term in fit.terms[steps == step])
        for steps in np.diff(fit.has_term, axis=0)
    ]


def subset_summary(fitted: Fitted[SubsetFit], coefficients: SummaryTable, n_aliased: int) -> Summary:
    fit, options, labels = fitted.solution, fitted.options, term_labels(fitted.design)
    columns = path_columns(fitted)
    facts: dict[str, Cell] = {
        "method": options["method"],
        "candidate_terms": len(labels),
        "size": fit.size,
        "size_chosen_by": _CRITERIA[options["criterion"]] if options["size"] is None else None,
        "folds": fit.curve.n_folds if fit.curve else None,
        "r_squared": number(columns["r_squared"][fit.size]),
        "cv_error": number(columns["cv_error"][fit.size]) if fit.curve else None,
    }
    notes = [
        "The terms were chosen because they fit these rows, so the usual standard errors and p-values would overstate "
        "the evidence, and none is given. To test the terms, fit LinearRegression to other rows."
    ]
    if fit.curve:
        notes.append(
            "The selection was repeated without each fold, so the cross-validated errors allow for it. "
            "Only the choice of the size makes the lowest of them a little optimistic."
        )
    if options["size"] is None and (largest := len(fit.unexplained) - 1) < len(labels):
        if options["max_size"] is None:
            notes.append(f"The rows are few for so many columns, so the search stopped at {counted(largest, 'term')}.")
        if fit.size == largest:
            notes.append("The chosen subset is the largest that was searched, so a larger one may be better.")
    if n_aliased:
        notes.append(f"The chosen terms have {counted(n_aliased, 'column')} that others explain, with a slope of 0.")
    shown = {key: column for key, column in columns.items() if key not in ("n_coefficients", "r_squared")}
    path = table_of("path", shown | {"change": _changes(fit, labels)}, _LABELS)
    title = _TITLES[options["method"]]
    return Summary(title, facts, (coefficients, path), tuple(notes), _LABELS | {"cv_error": "CV error (MSE)"})


def subset_charts(fitted: Fitted[SubsetFit]) -> ChartRow:
    """Return the criterion at each size, beside the terms of each subset."""
    fit, options, labels = fitted.solution, fitted.options, term_labels(fitted.design)
    if fit.curve is not None:
        curve = validation_chart(fit.curve, "number of terms", fit.size)
    else:
        criterion = "adjr2" if options["criterion"] in ("cv", "1se") else options["criterion"]
        values, name = fit.criteria(fitted.counts)[criterion], _CRITERIA[criterion]
        curve = ErrorCurve("The criterion", "number of terms", None, name, values, 0 * values, fit.size, np.nan)
    drawn = np.argsort(-fit.has_term.sum(axis=0), kind="stable")[:_MAX_TERMS_DRAWN]
    is_cut = len(drawn) < len(fit.terms)
    title = f"The {len(drawn)} terms in most subsets" if is_cut else "The terms in each subset"
    names = [labels[term] for term in fit.terms[drawn]]
    inclusion = InclusionChart(title, "number of terms", names, fit.has_term[:, drawn].T > 0, fit.size)
    charts: list[Chart] = [curve, inclusion] if names else [curve]
    return ChartRow(f"{fitted.design.response.name}: {_TITLES[options['method']].lower()}", charts)
