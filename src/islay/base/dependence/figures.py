"""What a plot of partial dependence shows: which outputs, in which panels, and in what words."""

from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from islay.base.dependence.partial import Dependence
from islay.base.grid import log_axis
from islay.base.marginal.predictors import variables_reading
from islay.design.binomial import is_cbind
from islay.design.design import Design
from islay.design.response import Response
from islay.reporting.dependence import DependenceMap, DependencePanel
from islay.reporting.figures import PredictorAxis
from islay.reporting.tree_figures import EnsemblePlot

if TYPE_CHECKING:
    from islay.base.estimator import Estimator

_MAX_INDIVIDUAL_CURVES = 100
_MAX_LINES = 7  # as many as there are colours that stay apart
_MAX_CLASS_PANELS = 12


class _Shown(NamedTuple):
    """The outputs that are drawn. `names` are their classes if there are several."""

    indices: list[int]
    names: list[str]
    label: str
    boundary: float | None = None


def dependence_picture(model: "Estimator", dependence: Dependence, centered: bool = False) -> EnsemblePlot:
    """Return the whole figure, with a note on what was averaged."""
    shown = _shown_outputs(model)
    notes = [f"Partial dependence: the mean prediction over {dependence.sample.description}."]
    if centered:
        individual = None if dependence.individual is None else dependence.individual - dependence.individual[:1]
        dependence = replace(dependence, means=dependence.means - dependence.means[:1], individual=individual)
        shown = shown._replace(label=f"change in {shown.label}")
    panels: list[DependencePanel | DependenceMap]
    if len(dependence.axes) == 1 and dependence.individual is None:
        panels = [curve_panel(model, dependence, shown)]
    else:
        if len(shown.indices) > _MAX_CLASS_PANELS:
            notes.append(f"These are the first {_MAX_CLASS_PANELS} of {len(shown.indices):,} classes.")
        titles = shown.names[:_MAX_CLASS_PANELS] or ["Partial dependence"]
        panels = [_panel(dependence, shown, *output) for output in zip(shown.indices, titles, strict=False)]
    if dependence.individual is not None:
        notes.append(f"Thin lines are {min(len(dependence.sample.rows), _MAX_INDIVIDUAL_CURVES):,} single rows.")
    if isinstance(first := panels[0], DependencePanel):
        if first.limits is not None and dependence.level is not None:
            kind = "Intervals" if first.axis.levels else "Pointwise bands"
            notes.append(f"{kind} are at {100 * dependence.level:.6g}%.")
        if not first.axis.levels:
            notes.append("Ticks mark the deciles.")
    elif not any(axis.levels for axis in first.axes):
        notes.append("Dots are rows; far from them the model extrapolates.")
    return EnsemblePlot(dependence.design.response.name, " ".join(notes), panels)


def curve_panel(model: "Estimator", dependence: Dependence, shown: _Shown | None = None) -> DependencePanel:
    """Return the panel of one predictor, with a line for each class if there are more than two."""
    (axis,), shown = dependence.axes, shown or _shown_outputs(model)
    limits = None if dependence.limits is None else dependence.limits[:, shown.indices]
    means, is_ordered = dependence.means[:, shown.indices], _is_ordered(dependence.design, axis)
    return DependencePanel(_as_drawn(axis), shown.label, means, shown.names, limits=limits, is_ordered=is_ordered)


def quantity_name(response: Response) -> str:
    """Return what a regression predicts, which for a binomial response is not what its formula says."""
    if response.outcomes is not None:
        return f"probability of {response.outcomes.as_modelled.names[1]}"
    if response.node is None or not is_cbind(response.node):
        return response.name
    successes = response.node.operands[0]
    return f"proportion of {successes.value if successes.kind == 'name' else 'successes'}"


def _shown_outputs(model: "Estimator") -> _Shown:
    response = model._fitted.design.response
    if (classes := response.classes) is None:
        return _Shown([0], [], quantity_name(response))
    kind, boundary = ("probability", 0.5) if hasattr(model, "predict_proba") else ("score", 0.0)
    if len(classes) > 2:
        return _Shown(list(classes.display_order), [classes.names[index] for index in classes.display_order], kind)
    positive = classes.positive_index(model._fitted.options["positive"])
    assert positive is not None
    return _Shown([positive], [], f"{kind} of {classes.names[positive]}", boundary)


def _panel(dependence: Dependence, shown: _Shown, output: int, title: str) -> DependencePanel | DependenceMap:
    """Return one output's panel of individual curves, or of two predictors."""
    design, axes, means = dependence.design, tuple(map(_as_drawn, dependence.axes)), dependence.means[..., output]
    limits = None if dependence.limits is None else dependence.limits[..., output, :]
    if dependence.individual is not None:
        n_rows = dependence.individual.shape[1]
        rows = np.random.default_rng(0).choice(n_rows, min(n_rows, _MAX_INDIVIDUAL_CURVES), replace=False)
        limits = None if limits is None else limits[:, None]
        curves, is_ordered = dependence.individual[:, rows, output], _is_ordered(design, axes[0])
        return DependencePanel(axes[0], shown.label, means[:, None], (), title, "", limits, curves, is_ordered)
    has_few_values = [len(axis.grid) <= _MAX_LINES and not axis.is_date for axis in axes]
    if not any(has_few_values):
        drawn = dependence.means[..., shown.indices[:_MAX_CLASS_PANELS]]
        value_range = (drawn.min(), drawn.max()) if shown.names else None
        return DependenceMap(axes, title, shown.label, means, value_range, shown.boundary)
    if not has_few_values[1] or (has_few_values[0] and axes[0].levels and not axes[1].levels):
        axes, means, limits = axes[::-1], means.T, None if limits is None else limits.swapaxes(0, 1)
    along, by = axes
    lines = by.levels or [f"{value:.6g}" for value in by.grid]
    return DependencePanel(along, shown.label, means, lines, title, by.label, limits, None, _is_ordered(design, along))


def _as_drawn(axis: PredictorAxis) -> PredictorAxis:
    """Put a skewed predictor on a logarithmic axis, with the same grid."""
    if axis.levels or axis.points is None or len(axis.grid) < 3:
        return axis
    logarithmic = log_axis(axis, axis.grid[0], float(np.nanmean(axis.points)), axis.grid[-1], 0)
    return axis if logarithmic is None else replace(logarithmic, grid=axis.grid)


def _is_ordered(design: Design, axis: PredictorAxis) -> bool:
    variables = variables_reading(design, axis.label)
    return axis.label not in design.inputs.factor_names or any(variable.is_ordered for variable in variables)
