"""The summary of naive Bayes, with the tables that e1071 prints, and its picture of the distributions."""

import numpy as np

from islay.base.fitted import Fitted
from islay.base.view import View
from islay.discriminant.naive_bayes.distributions import FLOOR, IndependentClasses, Numbers
from islay.errors import DataError, listing
from islay.reporting.distributions import ClassDistributions, DistributionPanel
from islay.reporting.figures import PredictorAxis
from islay.reporting.summary import Summary, SummaryTable, number
from islay.reporting.text import Cell

_MAX_PANELS = 9
_MAX_CANDIDATES = 500
_MAX_LEVELS_SHOWN = 12
_N_STD_SHOWN = 3.2  # on each side of a class mean
_GRID_SIZE = 400
_LABELS = {
    "means": "Class means",
    "standard_deviations": "Class standard deviations",
    "bandwidths": "Bandwidths",
    "level_probabilities": "Probability of each level within a class",
}


def summary(fitted: Fitted[IndependentClasses]) -> Summary:
    fit, design, classes = fitted.solution, fitted.design, fitted.design.response.classes
    assert classes is not None
    numbers, factors, order = fit.numbers, fit.factors, list(classes.display_order)
    terms, levels = design.column_names(), design.column_levels()
    facts: dict[str, Cell] = {
        "priors": "estimated" if fitted.options["priors"] is None else "given",
        "density": fitted.options["density"] if len(numbers.columns) else None,
        "laplace": number(fitted.options["laplace"], whole=True) if len(factors.columns) else None,
    }
    by_class = [(classes.names[k], number(fit.class_totals[k], whole=True), float(fit.priors[k])) for k in order]
    tables = [SummaryTable("classes", ("class", "rows", "prior"), list(by_class))]

    def add_table(key: str, headings: tuple[str, ...], labels: list[tuple], values: np.ndarray) -> None:
        rows = [(*label, *row) for label, row in zip(labels, values[order].T.tolist(), strict=True)]
        columns = (*headings, *(classes.names[k] for k in order))
        tables.extend([SummaryTable(key, columns, rows, names_from=len(headings), labels=_LABELS)] if rows else [])

    number_labels = [(terms[column],) for column in numbers.columns]
    add_table("means", ("term",), number_labels, numbers.means)
    add_table("standard_deviations", ("term",), number_labels, numbers.stds)
    if numbers.kernels is not None:
        add_table("bandwidths", ("term",), number_labels, numbers.kernels.bandwidths)
    level_labels = [(terms[column], level) for column in factors.columns for level in levels[column] or ()]
    add_table("level_probabilities", ("term", "level"), level_labels, factors.probabilities)
    return Summary("Naive Bayes", facts, tuple(tables), _notes(fit, list(terms)))


def _notes(fit: IndependentClasses, terms: list[str]) -> tuple[str, ...]:
    numbers, factors = fit.numbers, fit.factors
    constant = np.setdiff1d(np.arange(len(terms)), np.append(numbers.columns, factors.columns))
    has_zero = [not factors.table(index).all() for index in range(len(factors.columns))]
    columns_by_note = {
        "These do not vary, and play no part: {}.": constant,
        "In some class these have fewer than two distinct values, so its standard deviation comes from all the rows: "
        "{}.": numbers.columns[numbers.is_adjusted.any(axis=0)],
        f"In some class these have a level that never occurs, whose probability counts as {FLOOR}: "
        "{}. laplace=1 smooths the counts instead.": factors.columns[np.array(has_zero, bool)],
    }
    return tuple(
        note.format(listing([terms[i] for i in columns])) for note, columns in columns_by_note.items() if len(columns)
    )


def distributions(view: View, fit: IndependentClasses) -> ClassDistributions:
    """Return a panel for each of the predictors whose distributions differ most between the classes."""
    design, classes = view.design, view.design.response.classes
    assert classes is not None
    terms, levels, numbers = design.column_names(), design.column_levels(), fit.numbers
    rows = None if view.columns is None else design.encode(view.columns.window(slice(None)))
    panels, separations = {}, {}
    # A wide table's numbers are screened by the gaps between their class means.
    gaps = np.ptp(numbers.means, axis=0) / numbers.stds.mean(axis=0)
    for index in np.argsort(-gaps, kind="stable")[:_MAX_CANDIDATES]:
        column = numbers.columns[index]
        points = None if rows is None else rows[:, column]
        grid, densities = _densities(numbers, index, points)
        axis = PredictorAxis(terms[column], grid, None, points, design.inputs.is_date(terms[column]))
        panels[column] = DistributionPanel(axis, densities)
        separations[column] = _separation(densities)
    for index, column in enumerate(fit.factors.columns):
        table, names = fit.factors.table(index), levels[column] or ()
        shown = np.sort(np.argsort(-table.sum(axis=0), kind="stable")[:_MAX_LEVELS_SHOWN])
        label = terms[column] + f" ({len(shown)} of {len(names):,} levels)" * (len(shown) < len(names))
        axis = PredictorAxis(label, np.arange(len(shown)), [names[level] for level in shown], None)
        panels[column] = DistributionPanel(axis, table[:, shown])
        separations[column] = _separation(table)
    if not panels:
        raise DataError("No predictor varies, so there is nothing to draw.")
    chosen = sorted(sorted(panels, key=lambda column: -separations[column])[:_MAX_PANELS])
    note = f"These are the {len(chosen)} predictors that differ most between the classes." * (len(chosen) < len(panels))
    title, shown_panels = f"{design.response.name}: naive Bayes", tuple(panels[column] for column in chosen)
    return ClassDistributions(title, note, classes.names, classes.display_order, shown_panels, view.outcomes)


def _densities(numbers: Numbers, index: int, points: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    """Return a grid over one number, and each class's density on it."""
    means, reach = numbers.means[:, index], _N_STD_SHOWN * numbers.stds[:, index]
    ends = np.concatenate([means - reach, means + reach, [] if points is None else points])
    grid = np.union1d(np.linspace(np.nanmin(ends), np.nanmax(ends), _GRID_SIZE), means)
    log_densities = np.zeros((len(means), len(grid)))
    rows = np.broadcast_to(grid[:, None], (len(grid), numbers.columns[index] + 1))
    numbers.add_scores(rows, log_densities, slice(index, index + 1))
    return grid, np.exp(log_densities)


def _separation(heights: np.ndarray) -> float:
    """Return the sum over a grid of the largest class's share. It is least, at 1, for equal distributions."""
    totals = heights.sum(axis=1, keepdims=True)
    return float((heights / np.where(totals > 0, totals, 1)).max(axis=0).sum())
