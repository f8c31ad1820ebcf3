"""The table of a linear predictor's coefficients, with Wald tests and intervals."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special

from islay.errors import counted, listing
from islay.glm.predictor import LinearPredictor
from islay.reporting.labels import interval_labels
from islay.reporting.summary import SummaryTable, number
from islay.reporting.text import Cell

TableColumns = Mapping[str, Sequence[Cell] | np.ndarray]
"""A table's columns by their keys: lists of cells, or arrays of numbers that may be NaN."""


@dataclass(frozen=True)
class ReferenceDistribution:
    """How a fit's Wald statistics are made and judged.

    The predictor's standard errors are multiplied by `scale`, which is the residual standard deviation or its like. If
    that was estimated, the statistics follow t on `df` degrees of freedom; if `df` is None, they are normal. `can_test`
    is false where standard errors would mean nothing, as after an exact fit.
    """

    scale: float
    df: float | None
    can_test: bool

    def p_values(self, statistics: np.ndarray) -> np.ndarray:
        """Return the two-sided p-values."""
        below = -np.abs(statistics)
        return 2 * (special.ndtr(below) if self.df is None else special.stdtr(self.df or np.nan, below))

    def critical_value(self, level: float) -> float:
        """Return half the width of an interval, in standard errors."""
        tail = (1 - level) / 2
        return -float(special.ndtri(tail) if self.df is None else special.stdtrit(self.df or np.nan, tail))


@dataclass(frozen=True)
class Coefficients:
    """The coefficients of the intercept and of the predictor's first columns, which are called `names`.

    With more than two classes, `equations` names the class of each equation. Otherwise it is empty.
    """

    predictor: LinearPredictor
    names: Sequence[str]
    equations: Sequence[str]
    reference: ReferenceDistribution

    def columns(self, level: float) -> TableColumns:
        predictor, reference = self.predictor, self.reference
        terms = ["(Intercept)", *self.names] if predictor.has_intercept else list(self.names)
        estimates, errors = (array[:, : len(terms)].ravel() for array in predictor.coefficients())
        status = np.select([np.isnan(estimates), np.isinf(errors)], ["aliased", "separated"], "")
        estimates = np.where(status == "", estimates, np.nan)
        errors = np.where((status == "") & reference.can_test, errors * reference.scale, np.nan)
        statistic = estimates / errors
        half_width = reference.critical_value(level) * errors
        class_column = {"class": [name for name in self.equations for _ in terms]} if self.equations else {}
        return {
            **class_column,
            "term": terms * len(predictor.theta),
            "estimate": estimates,
            "std_error": errors,
            "statistic": statistic,
            "p_value": reference.p_values(statistic),
            "lower": estimates - half_width,
            "upper": estimates + half_width,
            "status": status.tolist(),
        }

    def table(self) -> SummaryTable:
        return table_of("coefficients", self.columns(0.95), self.labels(0.95))

    def labels(self, level: float) -> dict[str, str]:
        """Return the headings of those columns that depend on the fit or on the level."""
        return {"statistic": "z value" if self.reference.df is None else "t value", **interval_labels(level)}

    def notes(self) -> list[str]:
        notes = []
        if self.predictor.model_covariance_factor is not None and self.reference.can_test:
            notes.append("The standard errors come from the sandwich estimator.")
        indices = (self.predictor.aliased - self.predictor.has_intercept).tolist()
        if aliased := [self.names[index] for index in indices if index < len(self.names)]:
            notes.append(
                f"{counted(len(aliased), 'coefficient')} not defined because of singularities, being aliased with "
                f"earlier columns: {listing(aliased)}."
            )
        return notes


def table_of(key: str, columns: TableColumns, labels: Mapping[str, str] | None = None) -> SummaryTable:
    """Return a summary's table, in which NaN is an empty cell. `labels` are the words to show for some of the keys."""
    cells = [map(number, values) if isinstance(values, np.ndarray) else values for values in columns.values()]
    return SummaryTable(key, tuple(columns), list(zip(*cells, strict=True)), labels=labels or {})
