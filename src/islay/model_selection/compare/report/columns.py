"""A table that describes the response and each predictor."""

import numpy as np

from islay.data.columns import Factor, is_missing
from islay.data.dates import date_labels
from islay.model_selection.dataset import Dataset
from islay.reporting.digits import formatted_together
from islay.reporting.table import SummaryTable
from islay.reporting.text import Cell

MAX_PREDICTORS_LISTED = 200
_MAX_LEVELS_LISTED = 6


def columns_table(dataset: Dataset) -> SummaryTable:
    columns, inputs = dataset.training.columns, dataset.training.design.inputs
    response = dataset.y if dataset.classes is None else Factor(dataset.y, dataset.classes.array)
    rows: list[tuple[Cell, ...]] = [(dataset.response_name, "response", *_describe_column(response))]
    n_predictors = len(inputs.all_names)
    for index in range(min(n_predictors, MAX_PREDICTORS_LISTED)):
        name = inputs.all_names[index]
        rows.append((name, "predictor", *_describe_column(columns[name], inputs.is_date(name))))
    labels = {}
    if n_predictors > MAX_PREDICTORS_LISTED:
        labels["columns"] = f"The response, and the first {MAX_PREDICTORS_LISTED} of {n_predictors:,} predictors"
    return SummaryTable("columns", ("name", "role", "type", "missing", "values"), rows, labels=labels)


def _describe_column(values: np.ndarray | Factor, is_date: bool = False) -> tuple[str, int, str]:
    """Return a column's type, its number of missing values, and its range or its most frequent levels."""
    is_absent = is_missing(values)
    n_missing = int(is_absent.sum())
    known = values[~is_absent]
    if isinstance(known, Factor):
        known = known.without_unused()
        counts = np.bincount(known.codes)
        most_frequent = np.argsort(-counts, kind="stable")[:_MAX_LEVELS_LISTED]
        levels = [f"{known.levels[index]} ({counts[index]:,})" for index in most_frequent]
        if len(counts) > len(levels):
            levels.append("…")
        return f"{len(counts):,} levels", n_missing, ", ".join(levels)
    if not len(known):
        return "number", n_missing, ""
    if is_date:
        return "date", n_missing, " to ".join(date_labels(np.array([known.min(), known.max()]), "s"))
    lowest, median, highest = formatted_together(np.quantile(known, [0, 0.5, 1]), 3)
    return "number", n_missing, f"{lowest} to {highest}, median {median}"
