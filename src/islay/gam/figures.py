"""The panels of a GAM's plot, as plain data: each term's contribution and its band, against its covariates."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy import special

from islay.base.grid import band_of
from islay.base.grid_values import PARTIAL_RESIDUAL, GridValues
from islay.base.marginal.predictors import grouping_names
from islay.base.view import Evaluate, View
from islay.design.design import Design
from islay.design.terms.functions import CALENDAR_PARTS, INDICATOR
from islay.design.terms.variables import Variable
from islay.errors import DataError, OptionError, counted, listing
from islay.formula.syntax import Node
from islay.gam.inference.bands import Band
from islay.gam.inference.contributions import AdditiveTerm, average_row, centred_columns, terms_of, values_and_errors
from islay.gam.inference.random_effects import predicted_effects
from islay.gam.records import AdditiveFit
from islay.gam.smooths.call import covariate_columns
from islay.gam.smooths.cubic import CubicSmooth
from islay.reporting.figures import CurvePlot, PanelPlot, PlotFrame, PredictorAxis, SurfacePlot

_MAX_PANELS = 24
_CURVE_POINTS, _SURFACE_POINTS = 800, 200
_MIN_IRLS_WEIGHT = 1e-300  # so that a working residual is never divided by 0


@dataclass(frozen=True)
class TermPlots:
    """Makes the panels for the terms that `view` chooses.

    Without `intervals`, panels are on the link's scale. With it they are on the response's: it takes rows of the model
    matrix, their linear predictors and a critical value, and gives the columns of `predict_interval` for the mean, or
    for each class.
    """

    fit: AdditiveFit
    view: View
    band: Band
    intervals: Callable[[np.ndarray, np.ndarray, float], np.ndarray] | None
    with_residuals: bool

    def panels(self) -> PanelPlot:
        view = self.view
        labels = self._labels()
        terms = terms_of(view.design, self.fit, with_absorbed=True)
        terms = [term for term in terms if view.chosen is None or view.chosen[0] in term.names]
        if self.intervals is not None and not all(term.is_random for term in terms):
            terms = [term for term in terms if not term.is_random]  # they are 0 in the other terms' panels
        # An indicator of missing values has no axis to be drawn against.
        terms = [term for term in terms if not term.label.startswith(f"{INDICATOR}(")]
        drawable = [term for term in terms if len(term.names) <= 2][: max(_MAX_PANELS // len(labels), 1)]
        if not drawable:
            raise DataError("The model has no term of one or two columns to draw.")
        X = None if view.columns is None else view.design.encode(view.columns)
        residuals = self._residuals(X) if self.with_residuals else None
        drawn = [panel for term in drawable for panel in self._panels_of(term, labels, X, residuals)]
        note = "Each term averages 0 over the training rows."
        if any(smooth.multiplier is not None and not smooth.is_random for smooth in self.fit.structure.smooths):
            note = "A smooth with a numeric by is drawn as that column's slope. The other terms average 0."
        if self.intervals is not None:
            offset = ", and the offset is 0" if self.fit.structure.offsets else ""
            note = f"In each panel the other terms are at their averages{offset}."
        if self.band.is_simultaneous:
            note += " The bands are simultaneous along each curve."
        if any(isinstance(panel, SurfacePlot) and panel.by is None for panel in drawn):
            note += (
                " Pass the rows to blank a surface far from them."
                if X is None
                else " Blank areas are far from any row."
            )
        if self.fit.separation:
            note += " Separated rows are left out of the averages, and have no finite estimate."
        if left_out := [term.label for term in terms if term not in drawable]:
            note += f" {counted(len(left_out), 'term')} not drawn: {listing(left_out, 4)}."
        frame = replace(drawn[0].frame, title=f"{view.design.response.name}: additive model")
        return PanelPlot((replace(drawn[0], frame=frame), *drawn[1:]), note)

    def _labels(self) -> list[str]:
        """Return a label for each of a term's panels, of which there is one for each equation or class."""
        response = self.view.design.response
        classes = response.classes.as_modelled.names if response.classes else []
        if self.intervals is None:
            return [""] if len(self.fit.predictor.theta) == 1 else [f", {name}" for name in classes[1:]]
        return list(self.view.probability_labels().values()) or [response.name]

    def _residuals(self, X: np.ndarray | None) -> np.ndarray:
        """Return the working residuals. Adding a term's contribution gives its partial residuals."""
        if X is None or self.view.outcomes is None or self.intervals is not None or len(self.fit.predictor.theta) > 1:
            raise OptionError("Partial residuals need a table, the link's scale, and two classes at most.")
        classes = self.view.design.response.classes
        y = self.view.outcomes if classes is None else classes.model_codes[self.view.outcomes]
        terms = self.fit.family.expected.terms(self.fit.eta(X), y, None)
        return (terms.score / np.maximum(terms.irls_weight, _MIN_IRLS_WEIGHT))[0]

    def _panels_of(
        self, term: AdditiveTerm, labels: list[str], X: np.ndarray | None, residuals: np.ndarray | None
    ) -> list[CurvePlot | SurfacePlot]:
        """Return a term's panels. A level's curve has the rug and the residuals of that level's rows only."""
        if term.is_random:
            return self._normal_quantile_panels(term)
        view = replace(self.view, chosen=tuple(term.names), outcomes=None)
        points = None
        # A slope is not in the units of the other terms, nor in those of the residuals.
        is_slope = self.intervals is None and term.curve is not None and term.curve.smooth.multiplier is not None
        by = term.curve.smooth.by if term.curve else None
        if X is not None and view.columns is not None:
            in_level = np.ones(len(X), bool) if by is None or term.curve is None else X[:, by] == term.curve.level
            view = replace(view, columns=view.columns.take(in_level) if in_level.any() else None)
            if residuals is not None and in_level.any() and not is_slope:
                points = residuals[in_level] + self._values(term, X[in_level])[:, 0]
        plane = self._grid_values(term, view)
        frame = replace(plane.frame(""), note="")
        panels: list[CurvePlot | SurfacePlot] = []
        for index, label in enumerate(labels):
            values = plane.values[..., 3 * index : 3 * index + 3]
            if self.intervals is None:
                label = term.label + label
            elif (term.curve and term.curve.smooth.by_name) or len(term.names) > 1:
                label = f"{label}, {term.label}"
            if len(plane.axes) == 1:
                points_label = "" if points is None else PARTIAL_RESIDUAL
                named = replace(frame, response=label, outcomes=points, points_label=points_label)
                panels.append(CurvePlot(named, values[:, 0], band=values[:, 1:], has_rug=True, has_own_scale=is_slope))
            else:
                panels.append(SurfacePlot(replace(frame, response=label), values[..., 0], values[..., 1:]))
        return panels

    def _grid_values(self, term: AdditiveTerm, view: View) -> GridValues:
        smooth = term.curve.smooth if term.curve else None
        is_periodic = isinstance(smooth, CubicSmooth) and self._is_periodic(smooth)
        n_axes = len(smooth.covariates) if smooth and is_periodic else len(term.names)
        evaluate = partial(self._values, term, is_along_axis=n_axes == 1)
        if isinstance(smooth, CubicSmooth) and is_periodic:
            plane = _over_knots(smooth, view, evaluate)
        elif variable := self._calendar_factor(term):
            plane = view.by_calendar_level(variable, evaluate)
        elif smooth is None and (pair := view.pair_by_level()):
            plane = view.by_level(pair, evaluate)
        else:
            plane = view.plane(evaluate)
        return plane.near_rows() if n_axes == 2 else plane

    def _is_periodic(self, smooth: CubicSmooth) -> bool:
        """Return whether a smooth would repeat along its column, as a cyclic one does, or one of month(day)."""
        nodes = _covariate_nodes(self.view.design)
        return any(
            margin.is_cyclic or (nodes[margin.column].kind == "call" and nodes[margin.column].value in CALENDAR_PARTS)
            for margin in smooth.margins
        )

    def _normal_quantile_panels(self, term: AdditiveTerm) -> list[CurvePlot | SurfacePlot]:
        """Draw a random effect's predicted values against normal quantiles, with a line for their mean and spread."""
        effects = next(effects for effects in predicted_effects(self.fit) if effects.curve is term.curve)
        n_groups = effects.estimates.shape[1]
        quantiles = special.ndtri((np.arange(n_groups) + 0.5) / n_groups)
        axis = PredictorAxis("normal quantile", 1.08 * quantiles[[0, -1]], None, quantiles)
        labels = replace(self, intervals=None)._labels()
        return [
            CurvePlot(
                PlotFrame(
                    "",
                    "",
                    term.label + label,
                    (axis,),
                    np.sort(estimates),
                    None,
                    "if effects were normal",
                    "group's effect",
                ),
                estimates.mean() + estimates.std(ddof=1) * axis.grid,
                has_own_scale=True,
                is_reference=True,
            )
            for label, estimates in zip(labels, effects.estimates, strict=True)
        ]

    def _calendar_factor(self, term: AdditiveTerm) -> Variable | None:
        """Return the term's variable if it is a factor made from a date, whose levels are then the axis."""
        design = self.view.design
        if design.encoding is None or not design.inputs.is_date(term.names[0]):
            return None
        variables = design.encoding.variables
        return next(
            (variable for variable in variables if variable.node.label == term.label and variable.is_calendar_factor),
            None,
        )

    def _values(self, term: AdditiveTerm, X: np.ndarray, is_along_axis: bool = False) -> np.ndarray:
        """Return three columns for each panel: the fit at these encoded rows, and its band's lower and upper ends."""
        fit, band = self.fit, self.band if is_along_axis else self.band._replace(is_simultaneous=False)
        if term.curve is not None and term.curve.smooth.by is not None:
            X = X.copy()
            X[:, term.curve.smooth.by] = term.curve.level
        if term.curve is not None and term.curve.smooth.multiplier is not None:  # the curve is that column's slope
            X = X.copy()
            X[:, term.curve.smooth.multiplier] = 1
        Z = fit.design(X)
        if self.intervals is None:
            values, errors = values_and_errors(fit, Z, term)
            critical_value = band.critical_value(centred_columns(fit, Z, term), fit.predictor.part(term.span))
            margins = critical_value * band.error_unit * errors
            return np.stack([values, values - margins, values + margins]).T.reshape(len(X), -1)
        rows = np.tile(average_row(fit), (len(X), 1))
        rows[:, term.span] += centred_columns(fit, Z, term)
        if term.curve is not None:  # A level's curve goes with that level's mean, and not with the average level's.
            for label, span, levels in self.view.design.term_columns():
                if label == term.curve.smooth.by_name and levels and span.stop <= fit.structure.n_parametric:
                    dummies = np.eye(len(levels))[term.curve.level, len(levels) - (span.stop - span.start) :]
                    rows[:, fit.predictor.has_intercept :][:, span] = dummies - fit.predictor.center[span]
        intervals = self.intervals(rows, fit.predictor.theta @ rows.T, band.critical_value(rows, fit.predictor))
        intervals = intervals.reshape(len(X), -1, 5)
        return np.concatenate([intervals[..., :1], band_of(intervals)], axis=-1).reshape(len(X), -1)


def whole_model_view(view: View, fit: AdditiveFit) -> View:
    """Return the view for a plot of the whole model, in which a cyclic smooth stops where its rows do.

    The plot is of a typical group, as adjusted means are, unless the groups are on an axis.
    """
    smooths = [smooth for smooth in fit.structure.smooths if isinstance(smooth, CubicSmooth)]
    is_cyclic = any(margin.is_cyclic for smooth in smooths for margin in smooth.margins)
    view, groupings = view.for_link(fit.family.link.name), set(grouping_names(view.design))
    if groupings and groupings.isdisjoint(view.chosen or ()):
        view = replace(view, at_population=fit.structure.at_population)
    return replace(view, padding=0) if is_cyclic else view


def _covariate_nodes(design: Design) -> dict[int, Node]:
    """Return the expression that is smoothed, by its index in an encoded row."""
    return {column: node.operands[0] for node, column in covariate_columns(design).items()}


def _over_knots(smooth: CubicSmooth, view: View, evaluate: Evaluate) -> GridValues:
    """Evaluate a smooth against its covariates themselves, between the outer knots, which bound one period."""
    design, nodes = view.design, _covariate_nodes(view.design)
    X = None if view.columns is None else design.encode(view.columns)
    axes = []
    for margin in smooth.margins:
        low, high = margin.knots[[0, -1]]
        label, points = nodes[margin.column].label, None if X is None else X[:, margin.column]
        if points is not None and margin.is_cyclic:
            points = np.where((points < low) | (points > high), low + (points - low) % (high - low), points)
        grid = np.linspace(low, high, _CURVE_POINTS if len(smooth.margins) == 1 else _SURFACE_POINTS)
        axes.append(PredictorAxis(label, grid, None, points, design.inputs.is_date(label)))
    mesh = np.stack(np.meshgrid(*(axis.grid for axis in axes), indexing="ij"), axis=-1)
    typical = design.encode(design.inputs.typical_rows({}))
    parts = []
    for part in mesh.reshape(-1, _CURVE_POINTS, len(axes)):  # one curve is one part, as its simultaneous band needs
        rows = np.repeat(typical, len(part), axis=0)
        rows[:, smooth.covariates] = part
        parts.append(evaluate(rows))
    return GridValues(view, tuple(axes), np.concatenate(parts).reshape(*mesh.shape[:-1], -1))
