"""The tables and the note on a rare class that summaries and the HTML report make from an assessment."""

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from islay.reporting.summary import SummaryTable, number
from islay.reporting.text import Cell

if TYPE_CHECKING:
    from islay.model_selection.assessment import Assessment

_MAX_MINORITY_PROPORTION = 0.2  # the classes are imbalanced if all but the largest have at most this much of the weight
_COUNT_DECIMALS = 6  # repeated folds divide each row's weight among its tests, which leaves rounding errors in counts


class Imbalance(NamedTuple):
    """The classes' shares of the weight, with the indices of the commonest and of the rarest that has any rows."""

    proportions: np.ndarray
    commonest: int
    rarest: int


def find_imbalance(assessment: "Assessment") -> Imbalance | None:
    """Return the imbalance if one class has nearly all the rows, since a low error rate then means little."""
    if assessment._classes is None:
        return None
    totals = np.bincount(assessment._y, assessment._weights, len(assessment._classes))
    proportions = totals / totals.sum()
    if not 0 < 1 - proportions.max() <= _MAX_MINORITY_PROPORTION:
        return None
    return Imbalance(proportions, int(totals.argmax()), int(np.where(totals > 0, totals, np.inf).argmin()))


def imbalance_note(
    assessment: "Assessment", model_name: str, threshold: float | None = None, positive: Any = None
) -> str | None:
    if (imbalance := find_imbalance(assessment)) is None:
        return None
    proportions, commonest, rarest = imbalance
    names = assessment._require_classes().names
    sensitivities = assessment.rates(threshold, positive)["sensitivity"].to_numpy()
    error = 1 - np.nansum(proportions * sensitivities)
    note = (
        f"{names[rarest]!r} is rare, at {proportions[rarest]:.1%} of the rows. "
        f"Always answering {names[commonest]!r} is wrong only {1 - proportions[commonest]:.1%} of the time, against "
        f"{error:.1%} for {model_name}, which finds {sensitivities[rarest]:.0%} of {names[rarest]!r}. "
        "Judge by log loss or the AUCs, and choose a threshold."
    )
    if not assessment._has_positive(positive) or assessment._positive_index(positive) != rarest:
        note += f" For its rates, give positive={names[rarest]!r} (--positive)."
    return note


def best_round_threshold(assessment: "Assessment") -> "pd.Series | None":
    """Return the row of `thresholds` with the best F1, or None if none finds a row of the positive class."""
    if assessment._predictions.scores is None or not ((rates := assessment.thresholds())["f1"] > 0).any():
        return None
    return rates.loc[rates["f1"].idxmax()]


def confusion_tables(
    assessment: "Assessment", threshold: float | None = None, positive: Any = None
) -> tuple[SummaryTable, ...]:
    """Return the confusion matrix and the classes' rates, or nothing for a regression."""
    if assessment._classes is None:
        return ()
    names = assessment._classes.names
    confusion, rates = assessment.confusion(threshold, positive), assessment.rates(threshold, positive)

    def rows_of(frame: pd.DataFrame) -> list[tuple[Cell, ...]]:
        return [(name, *_cells(row)) for name, row in zip(names, frame.to_numpy().tolist(), strict=True)]

    columns = ("true_class", *(f"predicted {name}" for name in names))
    return (
        SummaryTable("confusion", columns, rows_of(confusion), names_from=1, labels={"confusion": "Confusion matrix"}),
        SummaryTable("rates", ("class", *rates.columns), rows_of(rates)),
    )


def threshold_tables(
    assessment: "Assessment", threshold: float | None = None, positive: Any = None
) -> tuple[SummaryTable, ...]:
    """Return the rates at the default thresholds and the given one, or nothing if there can be no threshold."""
    if assessment._predictions.scores is None or not assessment._has_positive(positive):
        return ()
    analysis = assessment._threshold_analysis(positive)
    rates = analysis.rates_at(np.union1d(analysis.default_thresholds(), [] if threshold is None else [threshold]))
    rates = rates.round(dict.fromkeys(("false_positives", "false_negatives"), _COUNT_DECIMALS))
    rows = [(row[0], *_cells(row[1:])) for row in rates.to_numpy().tolist()]
    return (SummaryTable("thresholds", tuple(rates.columns), rows, digits=3),)


def _cells(values: list[float]) -> list[Cell]:
    return [number(value, whole=True) for value in values]
