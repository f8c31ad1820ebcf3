"""The panels of a GAM's plot, as plain data: each term's contribution and its band, against its covariates."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy import special

from islay.base.view import View
from islay.design.terms.functions import INDICATOR
from islay.design.terms.variables import Variable
from islay.errors import DataError, OptionError, counted, listing
from islay.gam.inference.bands import Band
from islay.gam.inference.contributions import AdditiveTerm, average_row, centred_columns, terms_of, values_and_errors
from islay.gam.inference.random_effects import predicted_effects
from islay.gam.records import AdditiveFit
from islay.reporting.figures import CurvePlot, PanelPlot, PlotFrame, PredictorAxis, SurfacePlot

_MAX_PANELS = 24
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
        if response.classes is None:
            return [response.name]
        return [f"P({response.name} = {name})" for name in classes[len(classes) == 2 :]]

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
        by = term.curve.smooth.by if term.curve else None
        if X is not None and view.columns is not None:
            in_level = np.ones(len(X), bool) if by is None or term.curve is None else X[:, by] == term.curve.level
            view = replace(view, columns=view.columns.take(in_level) if in_level.any() else None)
            if residuals is not None and in_level.any():
                points = residuals[in_level] + self._values(term, X[in_level])[:, 0]
        evaluate = partial(self._values, term, is_along_axis=len(term.names) == 1)
        variable = self._calendar_factor(term)
        plane = view.by_calendar_level(variable, evaluate) if variable else view.plane(evaluate)
        frame = plane.frame("")
        panels: list[CurvePlot | SurfacePlot] = []
        for index, label in enumerate(labels):
            values = plane.values[..., 3 * index : 3 * index + 3]
            if self.intervals is None:
                label = term.label + label
            elif (term.curve and term.curve.smooth.by_name) or len(term.names) > 1:
                label = f"{label}, {term.label}"
            if len(term.names) == 1:
                curve_frame = replace(frame, response=label, note="", outcomes=points)
                panels.append(CurvePlot(curve_frame, values[:, 0], band=values[:, 1:], has_rug=True))
            else:
                panels.append(SurfacePlot(replace(frame, response=label, note="", outcomes=None), values[..., 0]))
        return panels

    def _normal_quantile_panels(self, term: AdditiveTerm) -> list[CurvePlot | SurfacePlot]:
        """Draw a random effect's predicted values against normal quantiles, with a line for their mean and spread."""
        effects = next(effects for effects in predicted_effects(self.fit) if effects.curve is term.curve)
        n_groups = effects.estimates.shape[1]
        quantiles = special.ndtri((np.arange(n_groups) + 0.5) / n_groups)
        axis = PredictorAxis("normal quantile", quantiles[[0, -1]], None, quantiles)
        labels = replace(self, intervals=None)._labels()
        return [
            CurvePlot(
                PlotFrame("", "", term.label + label, (axis,), np.sort(estimates), None),
                estimates.mean() + estimates.std(ddof=1) * axis.grid,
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
        return intervals.reshape(len(X), -1, 5)[..., :3].reshape(len(X), -1)
