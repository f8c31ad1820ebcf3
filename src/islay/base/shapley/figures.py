"""Turning Shapley values into the records of their figures."""

from typing import TYPE_CHECKING

import numpy as np
import scipy

from islay.data.columns import Factor, is_missing
from islay.data.vectors import Vector
from islay.design.rows import systematic_sample
from islay.reporting.digits import formatted
from islay.reporting.shapley import SwarmLine, SwarmPlot, WaterfallPlot

if TYPE_CHECKING:
    from islay.base.shapley.frame import Explanation

_MAX_DOTS = 3000  # in a line


def _leading(sizes: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the predictors that get a line each, largest first, and the rest. One alone is not worth summing."""
    order = np.argsort(-sizes, kind="stable")
    count += len(order) == count + 1
    return order[:count], order[count:]


def _value_text(explanation: "Explanation", name: str, row: int) -> str:
    values, dates = explanation.rows[name][row : row + 1], explanation.design.inputs.dates
    if is_missing(values)[0]:
        return "missing"
    if isinstance(values, Factor):
        return values.levels[values.codes[0]]
    return dates[name].labels(values)[0] if name in dates else formatted("", float(values[0]))


def waterfall(
    explanation: "Explanation", values: np.ndarray, row: int, row_label: str, max_predictors: int, note: str
) -> WaterfallPlot:
    """`values` are those of one row, with its baseline last."""
    shown, others = _leading(np.abs(values[:-1]), max_predictors)
    names = [explanation.design.inputs.all_names[index] for index in shown]
    labels = [(name, _value_text(explanation, name, row)) for name in names]
    steps, errors = values[shown], explanation.std_errors[row, shown]
    if len(others):
        labels.append((f"{len(others):,} others", ""))
        steps, errors = np.append(steps, values[others].sum()), np.append(errors, 0)
    if errors.any():
        note += " The lines reach two standard errors each way."
    quantity = explanation.quantity(slice(row, row + 1))
    return WaterfallPlot(f"Row {row_label}: Shapley values", quantity, note, float(values[-1]), labels, steps, errors)


def swarm(explanation: "Explanation", values: np.ndarray, max_predictors: int, note: str) -> SwarmPlot:
    shown, others = _leading(np.abs(values).mean(axis=0), max_predictors)
    drawn = systematic_sample(len(values), _MAX_DOTS)
    lines = [_line(explanation, int(index), values[:, index], drawn) for index in shown]
    if len(others):
        lines.append(SwarmLine(f"{len(others):,} others", values[:, others].sum(axis=1)[drawn]))
    if len(drawn) < len(values):
        note += f" The dots are {len(drawn):,} of the {len(values):,} rows."
    if any(line.levels for line in lines):
        note = f"A factor's lowest and highest levels are named. {note}"
    return SwarmPlot(f"Shapley values of {len(values):,} rows", f"change in {explanation.quantity()}", note, lines)


def _line(explanation: "Explanation", predictor: int, values: np.ndarray, drawn: np.ndarray) -> SwarmLine:
    inputs = explanation.design.inputs
    name = inputs.all_names[predictor]
    column = explanation.rows[name]
    is_known = ~is_missing(column)
    if not is_known.any():
        return SwarmLine(name, values[drawn])
    if not isinstance(column, Factor) and (name not in inputs.factor_levels or name in inputs.dates):
        # Ranks keep a long tail from giving most rows one colour.
        ranks = scipy.stats.rankdata(column, nan_policy="omit")
        low, high = np.nanmin(ranks), np.nanmax(ranks)
        return SwarmLine(name, values[drawn], ((ranks - low) / (high - low) if high > low else 0 * ranks + 0.5)[drawn])
    factor = (column if isinstance(column, Factor) else Vector(name, column).factor())[is_known].without_unused()
    means = np.bincount(factor.codes, values[is_known]) / np.bincount(factor.codes)
    ends = [means.argmin(), means.argmax()] if np.ptp(means) else []
    return SwarmLine(name, values[drawn], levels=[(factor.levels[code], float(means[code])) for code in ends])
