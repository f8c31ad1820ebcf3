"""Evaluating a model on a grid of one or two predictors, with the others held at their means or commonest levels.

This is what most plots draw. A `View` holds the axes that the user chose and any rows to draw with the model. Given a
function of encoded rows, it returns `GridValues`, which become a curve, a surface or decision regions.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from islay.data.columns import Columns, Factor, Matrix, Values
from islay.data.vectors import Vector
from islay.design.design import Design
from islay.design.terms import expressions
from islay.design.terms.call import Scope
from islay.design.terms.variables import Variable
from islay.errors import DataError, OptionError, listing, suggestion
from islay.reporting.figures import (
    CurvePlot,
    DecisionRegionPlot,
    HighlightedPoints,
    PlotFrame,
    PredictorAxis,
    SurfacePlot,
)
from islay.runtime.job import slices

_MAX_COLUMNS = 10_000
_GRID_POINTS = 200
_MAX_CANDIDATES = 200
_MAX_PANELS = 9
_PADDING = 0.04  # of an axis's range, on each side
_MAX_HELD_VALUES_NAMED = 4
_N_PROBE_POINTS = 7
_BLOCK_VALUES = 4_000_000

Evaluate = Callable[[Matrix], np.ndarray]
"""Encoded rows to the model's values, of shape (rows, values)."""


@dataclass(frozen=True)
class GridValues:
    """`values` has a dimension for each axis, and a last one for the values that the model gives a row."""

    view: "View"
    axes: tuple[PredictorAxis, ...]
    values: np.ndarray

    def frame(self, kind: str, marks: HighlightedPoints | None = None) -> PlotFrame:
        view, inputs = self.view, self.view.design.inputs
        shown = [axis.label for axis in self.axes]
        held = [name for name in inputs.all_names if name not in shown]
        if len(held) > _MAX_HELD_VALUES_NAMED:
            note = f"The other {len(held):,} predictors are held at their means or commonest levels."
        else:
            note = "Held at " + ", ".join(f"{name} = {inputs.typical_text(name)}" for name in held) if held else ""
        response = view.design.response.name
        return PlotFrame(f"{response}: {kind}", note, response, self.axes, view.outcomes, marks)

    def picture(self, kind: str) -> DecisionRegionPlot | SurfacePlot | CurvePlot:
        """Return decision regions if the values are the classes' scores, and otherwise a curve or a surface."""
        frame, classes = self.frame(kind), self.view.design.response.classes
        if classes is not None:
            return DecisionRegionPlot(frame, self.values, classes.names, classes.display_order, None)
        return (SurfacePlot if len(self.axes) == 2 else CurvePlot)(frame, self.values[..., 0])


@dataclass(frozen=True)
class View:
    """`chosen` names the axes, or is None to pick them. `columns` and `outcomes` are the rows to draw, if any."""

    design: Design
    chosen: tuple[str, ...] | None
    columns: Columns | None = None
    outcomes: np.ndarray | None = None
    padding: float = _PADDING

    @classmethod
    def of(cls, design: Design, axes: Any, observed: tuple[Columns, Values] | None) -> "View":
        if design.width > _MAX_COLUMNS:
            raise DataError(f"A model of {design.width:,} columns is too wide to draw; the limit is {_MAX_COLUMNS:,}.")
        chosen = None if axes is None else _axis_names(design, axes)
        if observed is None:
            return cls(design, chosen)
        columns, outcomes = observed
        classes = design.response.classes
        return cls(design, chosen, columns, np.asarray(outcomes) if classes is None else classes.indices_of(outcomes))

    @property
    def classes(self) -> np.ndarray | None:
        return None if self.design.response.classes is None else self.outcomes

    def lines(self, evaluate: Evaluate) -> list[GridValues]:
        """Evaluate the model along the chosen predictor, or else along each of those that matter most."""
        names = self.chosen or self._most_influential(lambda X: evaluate(X)[:, :1], _MAX_PANELS)
        return [replace(self, chosen=(name,)).plane(evaluate) for name in names]

    def plane(self, evaluate: Evaluate) -> GridValues:
        """Evaluate the model over the chosen predictors, or else over the two that matter most."""
        names = self.chosen or self._most_influential(evaluate, 2)
        try:
            axes = tuple(self._axis(name, _GRID_POINTS * (4 if len(names) == 1 else 1), self.padding) for name in names)
            return GridValues(self, axes, self._on_grid(axes, evaluate))
        except DataError:  # the padding reached past where a term such as log(x) is defined
            axes = tuple(self._axis(name, _GRID_POINTS, 0) for name in names)
        try:
            return GridValues(self, axes, self._on_grid(axes, evaluate))
        except DataError:
            raise DataError(
                f"Cannot draw against {listing(names)}: the formula is undefined somewhere in that range when the "
                "other predictors are at typical values. Choose other axes, or make the term a column of its own."
            ) from None

    def by_calendar_level(self, variable: Variable, evaluate: Evaluate) -> GridValues:
        """Draw a term such as factor(weekday(day)) against its levels. Along the dates it would be a smear."""
        inputs, name = self.design.inputs, variable.names[0]
        low, high = (end[inputs.number_names.index(name)] for end in (inputs.low, inputs.high))
        days = np.r_[low + np.arange(24) / 24, low + np.arange(366), np.linspace(low, high, _GRID_POINTS)]

        def codes(columns: Columns) -> np.ndarray:
            known, is_known = columns.where_known([name])
            found = np.full(len(columns), -1)
            values = expressions.evaluate(variable.node, Scope(known, {}))
            assert isinstance(values, Factor)
            found[slice(None) if is_known is None else is_known] = variable.codes_of(values)
            return found

        shown, firsts = np.unique(codes(inputs.typical_rows({name: days})), return_index=True)
        shown, firsts = shown[shown >= 0], firsts[shown >= 0]
        levels, grid = [(variable.levels or ())[code] for code in shown], _level_grid(len(shown), 4 * _GRID_POINTS)
        points = None if self.columns is None else pd.Index(shown).get_indexer(codes(self.columns))
        values = evaluate(self.design.encode(inputs.typical_rows({name: days[firsts]})))
        axis = PredictorAxis(variable.node.operands[0].label, grid, levels, points)
        return GridValues(self, (axis,), values[grid.round().astype(int)])

    def _most_influential(self, evaluate: Evaluate, count: int) -> tuple[str, ...]:
        """Return the predictors along which the model changes most, with numbers before factors."""
        inputs = self.design.inputs
        names = [inputs.all_names[index] for index in range(min(len(inputs.all_names), _MAX_CANDIDATES))]
        if not names:
            raise DataError("The model has no predictor to draw against.")
        if len(names) <= count:
            return tuple(names)
        change = dict.fromkeys(names, 0.0)
        for name in names:
            with suppress(DataError):
                change[name] = np.ptp(self._on_grid((self._probe(name),), evaluate), axis=0).sum()
        best = sorted(names, key=lambda name: (name in inputs.factor_levels, -change[name]))[:count]
        return tuple(name for name in names if name in best)

    def _probe(self, name: str) -> PredictorAxis:
        """Return a few values on both sides of the mean. A long tail must not make a column look influential."""
        axis, inputs = self._axis(name, _N_PROBE_POINTS, 0), self.design.inputs
        if axis.levels:
            return axis
        index = inputs.number_names.index(name)
        mean = inputs.mean[index]
        half_width = 0.999 * min(mean - inputs.low[index], inputs.high[index] - mean)
        return replace(axis, grid=np.linspace(mean - half_width, mean + half_width, _N_PROBE_POINTS))

    def _axis(self, name: str, count: int, padding: float) -> PredictorAxis:
        inputs = self.design.inputs
        points = None if self.columns is None else self.columns[name]
        if name in inputs.factor_levels:
            levels = inputs.factor_levels[name].levels
            if points is not None:
                points = (points if isinstance(points, Factor) else Vector(name, points).factor()).indices_in(levels)
            return PredictorAxis(name, _level_grid(len(levels), count), inputs.shown_levels(name), points)
        assert not isinstance(points, Factor)
        index = inputs.number_names.index(name)
        known = np.empty(0) if points is None else points[~np.isnan(points)]
        low, high = (known.min(), known.max()) if len(known) else (inputs.low[index], inputs.high[index])
        margin = padding * (high - low) if high > low else 1 if inputs.is_date(name) else max(abs(low), 1) * _PADDING
        return PredictorAxis(name, np.linspace(low - margin, high + margin, count), None, points, inputs.is_date(name))

    def _on_grid(self, axes: tuple[PredictorAxis, ...], evaluate: Evaluate) -> np.ndarray:
        design = self.design
        mesh = np.meshgrid(*(axis.grid.round() if axis.levels else axis.grid for axis in axes), indexing="ij")
        parts = []
        for rows in slices(mesh[0].size, _BLOCK_VALUES // max(design.width, len(design.inputs.all_names))):
            varied = {axis.label: grid.ravel()[rows] for axis, grid in zip(axes, mesh, strict=True)}
            parts.append(evaluate(design.encode(design.inputs.typical_rows(varied))))
        return np.concatenate(parts).reshape(*mesh[0].shape, -1)


def _level_grid(n_levels: int, count: int) -> np.ndarray:
    """Return points along a factor's axis, each of which rounds to the code of a level."""
    return np.linspace(-0.499, n_levels - 0.501, count)


def _axis_names(design: Design, axes: Any) -> tuple[str, ...]:
    known = design.inputs.all_names
    names = []
    for axis in axes if isinstance(axes, list | tuple | np.ndarray) else [axes]:
        if isinstance(axis, Integral) and 0 <= int(axis) < len(known):
            axis = known[int(axis)]
        if not isinstance(axis, str) or axis not in known:
            raise OptionError(f"The model has no predictor {axis!r}. {suggestion(str(axis), known, 'predictors')}")
        names.append(str(axis))
    if len(names) not in (1, 2) or len(set(names)) < len(names):
        raise OptionError(f"axes must name one predictor or two different ones, not {listing(names) or 'none'}.")
    return tuple(names)
