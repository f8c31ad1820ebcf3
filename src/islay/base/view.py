"""Evaluating a model on a grid of one or two predictors, with the others held at their means or commonest levels.

This is what most plots draw. A `View` holds the axes that the user chose and any rows to draw with the model. Given a
function of encoded rows, it returns `GridValues`, which become a curve, a surface or decision regions.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any, Literal

import numpy as np
import pandas as pd
from scipy import special

from islay.base.grid import level_grid, log_axis
from islay.base.grid_values import MAX_PANELS, GridValues
from islay.data.columns import Columns, Factor, Matrix, Values, level_text
from islay.data.vectors import Vector
from islay.design.design import Design
from islay.design.terms import expressions
from islay.design.terms.call import Scope
from islay.design.terms.variables import Variable
from islay.errors import DataError, OptionError, listing, suggestion
from islay.reporting.figures import (
    MAX_LEVEL_CURVES,
    DecisionRegionPlot,
    Picture,
    PredictorAxis,
)
from islay.runtime.job import slices

_MAX_COLUMNS = 10_000
_GRID_POINTS = 200
_MAX_CANDIDATES = 200
_PADDING = 0.04  # of an axis's range, on each side
_N_PROBE_POINTS = 7
_BLOCK_VALUES = 4_000_000

Evaluate = Callable[[Matrix], np.ndarray]
"""Encoded rows to the model's values, of shape (rows, values)."""


@dataclass(frozen=True)
class View:
    """`chosen` names the axes, or is None to pick them. `columns` and `outcomes` are the rows to draw, if any.

    Where some predictors are held, a numeric response is drawn as a partial residual: the curve's value, moved by the
    row's "difference" from its own fitted value or by its "ratio" to it, as `residual` says. `fitted` gives those
    values, if it is cheaper than the function that is drawn. `at_population` sets the random effects of the held rows
    to 0.
    """

    design: Design
    chosen: tuple[str, ...] | None
    columns: Columns | None = None
    outcomes: np.ndarray | None = None
    padding: float = _PADDING
    residual: Literal["difference", "ratio"] | None = "difference"
    fitted: Evaluate | None = None
    at_population: Callable[[np.ndarray], np.ndarray] | None = None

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

    def probability_labels(self, order: Sequence[int] = ()) -> dict[int, str]:
        """Return labels by class, in the model's order by default. Of two classes, only the second has one."""
        response, classes = self.design.response, self.design.response.classes
        if classes is None:
            return {}
        shown = (order or classes.model_order or range(len(classes)))[len(classes) == 2 :]
        return {index: f"P({response.name} = {classes.names[index]})" for index in shown}

    def for_link(self, link: str) -> "View":
        """Choose the partial residuals that suit a link. Proportions are drawn as they are, since they are bounded."""
        if self.design.response.is_binomial:
            return replace(self, residual=None)
        return replace(self, residual="difference" if link == "identity" else "ratio")

    def line_names(self, evaluate: Evaluate) -> tuple[str, ...]:
        """Return the chosen predictor, or else those that matter most."""
        return self.chosen or self._most_influential(lambda X: evaluate(X)[:, :1], MAX_PANELS)

    def lines(self, evaluate: Evaluate) -> list[GridValues]:
        """Evaluate the model along the chosen predictor, or else along each of those that matter most."""
        return [replace(self, chosen=(name,)).plane(evaluate) for name in self.line_names(evaluate)]

    def plane(self, evaluate: Evaluate) -> GridValues:
        """Evaluate the model over the chosen predictors, or else over the two that matter most."""
        names = self.chosen or self._most_influential(evaluate, 2)
        return self._grid_values(names, _GRID_POINTS * (4 if len(names) == 1 else 1), (), evaluate)

    def has_few_levels(self, name: str) -> bool:
        """Return whether a predictor can have a line for each level. A number can if its rows have two values."""
        inputs = self.design.inputs
        if name in inputs.factor_levels:
            return len(inputs.factor_levels[name].levels) <= MAX_LEVEL_CURVES
        return self.columns is not None and not inputs.is_date(name) and len(self._known_values(name)) == 2

    def pair_by_level(self) -> tuple[str, str] | None:
        """Return a predictor to draw along and one to give a line for each level of, or None if there is no such pair.

        They are the two that were chosen, or else the model's only two.
        """
        names = self.chosen or self.design.inputs.all_names
        if len(names) != 2:
            return None
        first, second = names
        return (
            (first, second) if self.has_few_levels(second) else (second, first) if self.has_few_levels(first) else None
        )

    def by_level(self, pair: tuple[str, str], evaluate: Evaluate) -> GridValues:
        """Evaluate the model along the first predictor, at each level of the second."""
        name = pair[1]
        if name in self.design.inputs.factor_levels:
            factor = self._axis(name, 2, 0)
            factor = replace(factor, grid=np.arange(len(factor.levels or ()), dtype=float))
            return self._grid_values(pair[:1], 2 * _GRID_POINTS, (factor,), evaluate)
        assert self.columns is not None
        values, points = self._known_values(name), np.asarray(self.columns[name])
        grid = self._grid_values(pair[:1], 2 * _GRID_POINTS, (PredictorAxis(name, values, None, points),), evaluate)
        factor = PredictorAxis(
            name, np.arange(2.0), list(map(level_text, values)), pd.Index(values).get_indexer(points)
        )
        return replace(grid, axes=(grid.axes[0], factor))

    def class_picture(self, scores: Evaluate, kind: str, interval: Evaluate | None = None) -> Picture:
        """Return a classifier's probabilities by level if the axes allow it, and otherwise its decision regions.

        `scores` gives each of two classes' log odds, or with more their log probabilities up to a constant for each
        row. `interval` gives the columns of `predict_interval`.
        """
        classes = self.design.response.classes
        assert classes is not None
        by_class = self.probability_labels(() if interval else classes.model_order or classes.display_order)
        shown, labels = list(by_class), list(by_class.values())

        def probabilities(values: np.ndarray) -> np.ndarray:
            return (special.expit(values) if len(classes) == 2 else special.softmax(values, axis=-1))[..., shown]

        if (pair := self.pair_by_level()) is not None:
            grid = self.by_level(pair, interval or (lambda X: probabilities(scores(X))))
            return grid.level_curves(kind, labels, shown)
        plane = self.plane(scores)
        probability = (labels[0], probabilities(plane.values)[..., 0]) if len(classes) == 2 else None
        return DecisionRegionPlot(
            plane.frame(kind), plane.values, classes.names, classes.display_order, None, probability=probability
        )

    def _known_values(self, name: str) -> np.ndarray:
        assert self.columns is not None
        values = np.unique(np.asarray(self.columns[name]))
        return values[~np.isnan(values)]

    def _grid_values(
        self, names: Sequence[str], count: int, more_axes: tuple[PredictorAxis, ...], evaluate: Evaluate
    ) -> GridValues:
        for padding in (self.padding, 0):  # the padding may reach past where a term such as log(x) is defined
            axes = (*(self._axis(name, count, padding) for name in names), *more_axes)
            with suppress(DataError):
                return GridValues(self, axes, self._on_grid(axes, evaluate), self._partial_residuals(axes, evaluate))
        raise DataError(
            f"Cannot draw against {listing(names)}: the formula is undefined somewhere in that range when the "
            "other predictors are at typical values. Choose other axes, or make the term a column of its own."
        )

    def _partial_residuals(self, axes: tuple[PredictorAxis, ...], evaluate: Evaluate) -> np.ndarray | None:
        """Return what each row's response would be if its other predictors were typical, or None if none is held."""
        design, columns, fitted = self.design, self.columns, self.fitted or evaluate
        if columns is None or self.outcomes is None or self.residual is None or design.response.classes is not None:
            return None
        if len(axes) == len(design.inputs.all_names):
            return None
        points = {axis.label: np.asarray(axis.points) for axis in axes}
        # A row whose value is missing, or is a level that the fit did not see, has no place on the axis.
        placed = np.all([points[axis.label] >= 0 if axis.levels else ~np.isnan(points[axis.label]) for axis in axes], 0)
        positions, result = np.flatnonzero(placed), np.full(len(columns), np.nan)
        for block in slices(len(positions), self._block_rows):
            rows = positions[block]
            typical = self._held_rows({name: values[rows] for name, values in points.items()})
            at_rows, drawn = (fitted(each)[:, 0] for each in (design.encode(columns.window(rows)), typical))
            y = self.outcomes[rows]
            with np.errstate(divide="ignore", invalid="ignore"):
                result[rows] = drawn * (y / at_rows) if self.residual == "ratio" else drawn + (y - at_rows)
        return result

    def _held_rows(self, varied: dict[str, np.ndarray]) -> Matrix:
        """Return encoded rows that have these values, with the other predictors held."""
        rows = self.design.encode(self.design.inputs.typical_rows(varied))
        return rows if self.at_population is None else self.at_population(rows)

    @property
    def _block_rows(self) -> int:
        return _BLOCK_VALUES // max(self.design.width, len(self.design.inputs.all_names))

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
        levels, grid = [(variable.levels or ())[code] for code in shown], level_grid(len(shown), 4 * _GRID_POINTS)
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
            return PredictorAxis(name, level_grid(len(levels), count), inputs.shown_levels(name), points)
        assert not isinstance(points, Factor)
        index = inputs.number_names.index(name)
        known = np.empty(0) if points is None else points[~np.isnan(points)]
        low, high = (known.min(), known.max()) if len(known) else (inputs.low[index], inputs.high[index])
        margin = padding * (high - low) if high > low else 1 if inputs.is_date(name) else max(abs(low), 1) * _PADDING
        axis = PredictorAxis(name, np.linspace(low - margin, high + margin, count), None, points, inputs.is_date(name))
        return log_axis(axis, low, known.mean() if len(known) else inputs.mean[index], high, padding) or axis

    def _on_grid(self, axes: tuple[PredictorAxis, ...], evaluate: Evaluate) -> np.ndarray:
        mesh = np.meshgrid(*(axis.grid.round() if axis.levels else axis.grid for axis in axes), indexing="ij")
        parts = []
        for rows in slices(mesh[0].size, self._block_rows):
            varied = {axis.label: grid.ravel()[rows] for axis, grid in zip(axes, mesh, strict=True)}
            parts.append(evaluate(self._held_rows(varied)))
        return np.concatenate(parts).reshape(*mesh[0].shape, -1)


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
