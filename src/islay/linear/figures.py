"""Fits with their bands, as plain data."""

from dataclasses import replace

import numpy as np

from islay.base.grid import band_of
from islay.base.view import Evaluate, View
from islay.reporting.figures import CurvePlot, PanelPlot, SurfacePlot


def curves(view: View, interval: Evaluate, kind: str, label: str | None = None) -> CurvePlot | SurfacePlot | PanelPlot:
    """Return the fit and its band against each predictor. `interval` gives the fit, then its lower and upper ends.

    A number that interacts with a factor has a line for each level, unless the user named the one axis.
    """
    labels = [label or view.design.response.name]
    if (pair := view.pair_by_level()) is not None:
        return view.by_level(pair, interval).level_curves(kind, labels)
    encoding = view.design.encoding
    drawn: list[CurvePlot | SurfacePlot | PanelPlot] = []
    for name in view.line_names(interval):
        if view.chosen is None and (factor := _interacting_factor(view, name)) is not None:
            drawn.append(view.by_level((name, factor), interval).level_curves(kind, labels))
            continue
        plane = replace(view, chosen=(name,)).plane(interval)
        knots = np.empty(0) if encoding is None else encoding.knots(name)
        frame = replace(plane.frame(kind), response=labels[0])
        drawn.append(CurvePlot(frame, plane.values[:, 0], band=band_of(plane.values), knots=knots))
    return drawn[0] if len(drawn) == 1 else PanelPlot(tuple(each for each in drawn if not isinstance(each, PanelPlot)))


def _interacting_factor(view: View, name: str) -> str | None:
    """Return the first factor of few levels that shares a term with a number."""
    encoding = view.design.encoding
    if encoding is None or view.has_few_levels(name) or name in view.design.inputs.factor_levels:
        return None
    for term in encoding.terms:
        names = [read for index in term.variables for read in encoding.variables[index].names]
        if name in names and (factors := [read for read in names if view.has_few_levels(read)]):
            return factors[0]
    return None
