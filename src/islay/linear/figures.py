"""Fits with their bands, and residual plots, as plain data."""

from dataclasses import replace

import numpy as np
from scipy.special import ndtri

from islay.base.estimator import Fitted
from islay.base.view import Evaluate, View
from islay.data.columns import Columns
from islay.errors import DataError
from islay.glm.residuals import FULL_LEVERAGE, Residuals
from islay.reporting.figures import CurvePlot, DiagnosticsPlot, PanelPlot


def curves(view: View, interval: Evaluate, kind: str, label: str | None = None) -> CurvePlot | PanelPlot:
    """Return the fit and its band against each predictor. `interval` gives the fit, then its lower and upper ends."""
    encoding, drawn = view.design.encoding, []
    for plane in view.lines(interval):
        frame = plane.frame(kind)
        knots = np.empty(0) if encoding is None else encoding.knots(frame.axes[0].label)
        frame = replace(frame, response=label or frame.response)
        drawn.append(CurvePlot(frame, plane.values[:, 0], band=plane.values[:, 1:3], knots=knots))
    return drawn[0] if len(drawn) == 1 else PanelPlot(tuple(drawn))


def diagnostics(fitted: Fitted, columns: Columns, residuals: Residuals, fit_label: str) -> DiagnosticsPlot:
    """Return the data of R's residual plots."""
    scaled, leverage = residuals.deviance / residuals.scale, residuals.leverage
    shown = np.isfinite(scaled) & (leverage < FULL_LEVERAGE)  # a row of leverage 1 has no residual to judge
    if not shown.any():
        raise DataError("Every row has leverage 1, so there are no residuals to draw.")
    standardised = scaled[shown] / np.sqrt(1 - leverage[shown])
    count = len(standardised)
    offset = 3 / 8 if count <= 10 else 1 / 2  # the plotting positions of R's ppoints
    ranks = np.argsort(np.argsort(standardised)) + 1
    return DiagnosticsPlot(
        title=f"{fitted.design.response.name}: residuals",
        fit_label=fit_label,
        rows=columns.positions[shown] + 1,
        fit=residuals.eta[shown],
        residual=residuals.deviance[shown],
        standardised=standardised,
        normal_quantile=ndtri((ranks - offset) / (count + 1 - 2 * offset)),
        leverage=leverage[shown],
    )
