"""A table of curves with their intervals, which can draw itself."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from islay.data.dates import date_labels, to_days
from islay.docstrings import fill_docstring
from islay.errors import OptionError, counted
from islay.gam.checks.grids import Grid
from islay.reporting.bands import BandPanel, BandPlot
from islay.reporting.figures import PredictorAxis
from islay.reporting.frames import NOTES_ATTR, ReportFrame
from islay.reporting.labels import LABELS_ATTR, interval_labels

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_LAYOUT_ATTR = "islay_curves"
_KEYS = "class", "term", "contrast", "along"
_RESULTS = "estimate", "std_error", "lower", "upper", "status"
_MAX_PANELS = 24


class CurveEstimate(NamedTuple):
    """One curve of the table. `keys` name it, and each array has an entry for each point of the grid."""

    keys: dict[str, str]
    grid: Grid
    values: np.ndarray
    errors: np.ndarray
    critical_value: float
    status: np.ndarray


class CurveFrame(ReportFrame):
    """A table of curves with their intervals."""

    @property
    def title(self) -> str:
        return self.attrs[_LAYOUT_ATTR]["title"]

    @fill_docstring()
    def plot(self, *, ax: Any = None) -> "Figure":
        """Draw each curve with its band, and a line at 0.

        Parameters
        ----------
        {ax}

        Returns
        -------
        matplotlib.figure.Figure
            Up to 24 panels. A surface has a curve for each value at which its other covariate is held.
        """
        from islay.plots import draw

        layout = self.attrs[_LAYOUT_ATTR]
        keys = [key for key in _KEYS if key in self.columns]
        groups = list(pd.DataFrame(self).groupby(keys, sort=False))
        if not groups:
            raise OptionError("The table has no rows to draw.")
        panels = [
            _panel(*map(str, names), rows=rows, columns=layout["columns"]) for names, rows in groups[:_MAX_PANELS]
        ]
        note = " ".join(self.notes[:1])
        if len(groups) > _MAX_PANELS:
            note += f" {counted(len(groups) - _MAX_PANELS, 'more curve')} not drawn."
        return draw(BandPlot(layout["title"], layout["quantity"], note, panels), ax)


def _panel(*names: str, rows: pd.DataFrame, columns: dict[str, str]) -> BandPanel:
    """`names` are the panel's keys, of which the last is the covariate on its axis."""
    *titles, along = names

    def numbers(label: str) -> tuple[np.ndarray, bool]:
        column = rows[columns[label]]
        return column.to_numpy(float) if column.dtype.kind == "f" else to_days(
            pd.Index(column)
        ), column.dtype.kind == "M"

    x, is_date = numbers(along)
    series = np.full(len(rows), "", object)
    for label, column in columns.items():
        if label != along and rows[column].notna().any():
            values, are_dates = numbers(label)
            texts = date_labels(values, "m") if are_dates else [f"{value:.6g}" for value in values]
            series = np.array([f"{label} = {text}" for text in texts], object)
    values = rows[["estimate", "lower", "upper"]].to_numpy(float)
    return BandPanel(", ".join(titles), PredictorAxis(along, x, None, None, is_date), series, values)


def curve_frame(
    estimates: Sequence[CurveEstimate], level: float, title: str, quantity: str, notes: list[str]
) -> CurveFrame:
    """Stack the curves. Each covariate has a column, whose name gets the ending _value if it is taken."""
    covariates = {
        covariate.label: covariate
        for estimate in estimates
        for covariate in (estimate.grid.along, *(other for other, _ in estimate.grid.held))
    }
    names = {label: f"{label}_value" if label in (*_KEYS, *_RESULTS) else label for label in covariates}
    parts = []
    for keys, grid, values, errors, critical_value, status in estimates:
        columns = keys | {"along": grid.along.label, names[grid.along.label]: grid.along.shown(grid.values)}
        held = {names[other.label]: other.shown(np.full(len(values), value)) for other, value in grid.held}
        results = values, errors, values - critical_value * errors, values + critical_value * errors, status
        parts.append(pd.DataFrame(columns | held | dict(zip(_RESULTS, results, strict=True))))
    order = [*estimates[0].keys, "along", *names.values(), *_RESULTS]
    frame = CurveFrame(pd.concat(parts, ignore_index=True)[order])
    frame.attrs[LABELS_ATTR] = interval_labels(level) | {"estimate": quantity} | {v: k for k, v in names.items()}
    frame.attrs[NOTES_ATTR] = notes
    frame.attrs[_LAYOUT_ATTR] = {"title": title, "quantity": quantity.lower(), "columns": names}
    return frame
