"""Fits with their bands, as plain data."""

from dataclasses import replace

import numpy as np

from islay.base.view import Evaluate, View
from islay.reporting.figures import CurvePlot, PanelPlot


def curves(view: View, interval: Evaluate, kind: str, label: str | None = None) -> CurvePlot | PanelPlot:
    """Return the fit and its band against each predictor. `interval` gives the fit, then its lower and upper ends."""
    encoding, drawn = view.design.encoding, []
    for plane in view.lines(interval):
        frame = plane.frame(kind)
        knots = np.empty(0) if encoding is None else encoding.knots(frame.axes[0].label)
        frame = replace(frame, response=label or frame.response)
        drawn.append(CurvePlot(frame, plane.values[:, 0], band=plane.values[:, 1:3], knots=knots))
    return drawn[0] if len(drawn) == 1 else PanelPlot(tuple(drawn))
