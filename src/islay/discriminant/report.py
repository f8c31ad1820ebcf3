"""The summary of LDA and QDA, with the tables that MASS prints: priors, class means and linear discriminants."""

from islay.base.fitted import Fitted
from islay.discriminant.covariance import collinearity_note
from islay.discriminant.gaussians import GaussianClasses
from islay.reporting.summary import Summary, SummaryTable, number
from islay.reporting.text import Cell


def direction_names(fit: GaussianClasses) -> list[str]:
    return [f"LD{index + 1}" for index in range(len(fit.directions.proportion_of_trace))]


def summary(fitted: Fitted[GaussianClasses]) -> Summary:
    fit = fitted.solution
    classes = fitted.design.response.classes
    assert classes is not None
    terms = fitted.design.column_names()
    order = classes.display_order
    facts: dict[str, Cell] = {"priors": "estimated" if fitted.options["priors"] is None else "given"}
    by_class: dict[str, list] = {
        "class": classes.names,
        "rows": [number(total, whole=True) for total in fit.class_totals],
        "prior": fit.priors.tolist(),
    }
    if fit.is_pooled:
        facts["shrinkage"] = float(fit.shrinkages[0]) or None
    else:
        by_class["log_determinant"] = fit.log_determinants.tolist()
        if fit.shrinkages.any():
            by_class["shrinkage"] = fit.shrinkages.tolist()
    means = [(term, *fit.means[list(order), index].tolist()) for index, term in enumerate(terms)]
    tables = [
        SummaryTable("classes", tuple(by_class), [tuple(column[k] for column in by_class.values()) for k in order]),
        SummaryTable(
            "means", ("term", *(classes.names[k] for k in order)), means, names_from=1, labels={"means": "Class means"}
        ),
    ]
    if fit.is_pooled:
        tables += _direction_tables(fit, list(terms))
    notes = (collinearity_note(fit, terms),) if fit.collinear else ()
    title = f"{'Linear' if fit.is_pooled else 'Quadratic'} discriminant analysis"
    return Summary(title, facts, tuple(tables), notes=notes)


def _direction_tables(fit: GaussianClasses, terms: list[str]) -> list[SummaryTable]:
    names = direction_names(fit)
    scalings, proportions = fit.directions
    labels = {name.lower(): name for name in names} | {
        "directions": "Coefficients of linear discriminants",
        "share_of_trace": "Proportion of trace",
        "share": "Proportion",
    }
    scaling_rows = [(term, *row) for term, row in zip(terms, scalings.tolist(), strict=True)]
    trace_rows = list(zip(names, proportions.tolist(), strict=True))
    return [
        SummaryTable("directions", ("term", *map(str.lower, names)), scaling_rows, labels=labels),
        SummaryTable("share_of_trace", ("direction", "share"), list(trace_rows), labels=labels),
    ]
