"""The book's figures for section 4.4: densities for one column, regions and ellipses for two.

More columns are first projected onto the leading discriminant directions.
"""

from dataclasses import replace

import numpy as np
import scipy

from islay.base.tasks import column_per_class
from islay.base.view import View
from islay.discriminant.gaussians import GaussianClasses
from islay.linalg import triangular
from islay.reporting.figures import ClassDensityPlot, DecisionRegionPlot, PlotFrame, PredictorAxis

_N_STD_SHOWN = 3.2  # on each side of a class mean
_PADDING = 0.03  # as a fraction of an axis
_GRID_SIZE_1D, _GRID_SIZE_2D = 800, 200
_ELLIPSE_COVERAGE = 0.95
_N_ELLIPSE_POINTS = 120


def class_picture(view: View, fit: GaussianClasses, model_name: str) -> ClassDensityPlot | DecisionRegionPlot:
    design = view.design
    note = ""
    assert design.response.classes is not None
    labels = list(design.column_names())
    points = None if view.columns is None else design.encode(view.columns.window(slice(None)))
    if design.width > 2:
        directions, proportions = (part[..., :2] for part in fit.directions)
        labels = [f"LD{index + 1} ({proportion:.1%} of trace)" for index, proportion in enumerate(proportions)]
        points = None if points is None else (points - fit.center) @ directions
        if not fit.is_pooled or len(fit.directions.proportion_of_trace) > 2:
            note = "The boundary is that of the classes as they look in these directions alone."
        # Projected on D, a class is normal with covariance D'R'RD, whose Cholesky factor is the R factor of RD.
        factors = np.array([triangular.qr_factor(factor @ directions) for factor in fit.cholesky_factors])
        fit = replace(fit, means=(fit.means - fit.center) @ directions, cholesky_factors=factors)

    factors = np.broadcast_to(fit.cholesky_factors, (len(fit.means), *fit.cholesky_factors.shape[1:]))
    std = np.array([triangular.column_norms(factor) for factor in factors])
    extremes = np.vstack(
        [fit.means - _N_STD_SHOWN * std, fit.means + _N_STD_SHOWN * std, *([] if points is None else [points])]
    )
    padding = _PADDING * np.ptp(extremes, axis=0)
    grid_size = _GRID_SIZE_2D if len(labels) == 2 else _GRID_SIZE_1D
    grids = np.linspace(extremes.min(axis=0) - padding, extremes.max(axis=0) + padding, grid_size).T
    axes = tuple(
        PredictorAxis(label, grids[i], None, None if points is None else points[:, i], design.inputs.is_date(label))
        for i, label in enumerate(labels)
    )
    frame = PlotFrame(f"{design.response.name}: {model_name}", note, design.response.name, axes, view.outcomes, None)
    mesh = np.stack(np.meshgrid(*grids, indexing="ij"), axis=-1)
    scores = column_per_class(fit.scores(mesh.reshape(-1, len(labels)))).reshape(*mesh.shape[:-1], -1)
    names, order = design.response.classes.names, design.response.classes.display_order
    if len(labels) == 1:
        densities = fit.priors * scipy.stats.norm.pdf(grids.T, fit.means[:, 0], std[:, 0])
        return ClassDensityPlot(frame, scores, names, order, densities)
    angles = np.linspace(0, 2 * np.pi, _N_ELLIPSE_POINTS)
    circle = np.sqrt(scipy.stats.chi2.ppf(_ELLIPSE_COVERAGE, 2)) * np.column_stack([np.cos(angles), np.sin(angles)])
    return DecisionRegionPlot(frame, scores, names, order, None, ellipses=fit.means[:, None] + circle @ factors)
