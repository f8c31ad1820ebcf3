"""Draws the records of `islay.reporting` with matplotlib, which is imported only when this package is."""

from collections.abc import Callable
from typing import Any

from matplotlib import rc_context
from matplotlib.figure import Figure

from islay.plots import (
    bands,
    charts,
    classification,
    curves,
    diagnostics,
    distributions,
    ensembles,
    estimates,
    forest,
    penalty_path,
    replicates,
    shapley,
    tree_diagram,
)
from islay.reporting import figures, tree_figures
from islay.reporting.bands import BandPlot
from islay.reporting.charts import ChartRow
from islay.reporting.distributions import ClassDistributions
from islay.reporting.estimates import EstimatePlot
from islay.reporting.forest import ForestPlot
from islay.reporting.penalty_path import PenaltyPathPlot
from islay.reporting.replicates import ReplicatePlot
from islay.reporting.shapley import SwarmPlot, WaterfallPlot

PLAIN_TEXT: dict[Any, bool] = {"text.parse_math": False, "text.usetex": False}
"""The settings under which a name such as $x$ is text, and not mathematics."""

_DRAWERS: dict[type, Callable[[Any, Any], Figure]] = {
    figures.DecisionRegionPlot: classification.draw_regions,
    figures.ClassDensityPlot: classification.draw_densities,
    figures.CurvePlot: curves.draw_curve,
    figures.PanelPlot: curves.draw_panels,
    figures.SurfacePlot: curves.draw_surface,
    figures.DiagnosticsPlot: diagnostics.draw_diagnostics,
    tree_figures.TreeDiagram: tree_diagram.draw_diagram,
    tree_figures.EnsemblePlot: ensembles.draw_overview,
    ClassDistributions: distributions.draw_distributions,
    ForestPlot: forest.draw_forest,
    BandPlot: bands.draw_bands,
    ChartRow: charts.draw_charts,
    EstimatePlot: estimates.draw_estimates,
    PenaltyPathPlot: penalty_path.draw_path,
    ReplicatePlot: replicates.draw_replicates,
    WaterfallPlot: shapley.draw_waterfall,
    SwarmPlot: shapley.draw_swarm,
}


def draw(
    picture: figures.Picture
    | tree_figures.TreePicture
    | ChartRow
    | ForestPlot
    | ReplicatePlot
    | EstimatePlot
    | WaterfallPlot
    | SwarmPlot
    | BandPlot,
    ax: Any = None,
) -> Figure:
    with rc_context(PLAIN_TEXT):
        return _DRAWERS[type(picture)](picture, ax)
