"""A model's values on a grid of one or two predictors, and the pictures that are made of them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from islay.base.grid import band_of, is_far_from_rows
from islay.base.marginal.predictors import grouping_names
from islay.reporting.figures import (
    CurvePlot,
    DecisionRegionPlot,
    HighlightedPoints,
    PanelPlot,
    PlotFrame,
    PredictorAxis,
    SurfacePlot,
)

if TYPE_CHECKING:
    from islay.base.view import View

MAX_PANELS = 9
PARTIAL_RESIDUAL = "partial residual"
_MAX_HELD_VALUES_NAMED = 4


@dataclass(frozen=True)
class GridValues:
    """`values` has a dimension for each axis, and a last one for the values that the model gives a row."""

    view: "View"
    axes: tuple[PredictorAxis, ...]
    values: np.ndarray
    partial_residuals: np.ndarray | None = None  # drawn in place of the responses

    def frame(self, kind: str, marks: HighlightedPoints | None = None) -> PlotFrame:
        view, inputs = self.view, self.view.design.inputs
        shown = [axis.label for axis in self.axes]
        held = [name for name in inputs.all_names if name not in shown]
        groupings = grouping_names(view.design) if view.at_population else []
        held = [name for name in held if name not in groupings]
        if len(held) > _MAX_HELD_VALUES_NAMED:
            note = f"The other {len(held):,} predictors are held at their means or commonest levels."
        else:
            note = "Held at " + ", ".join(f"{name} = {inputs.typical_text(name)}" for name in held) if held else ""
        if groupings:
            note = f"{note.removesuffix('.')}. " * bool(note) + "The random effects are 0."
        response = view.design.response.name
        frame = PlotFrame(f"{response}: {kind}", note, response, self.axes, view.outcomes, marks)
        if self.partial_residuals is None:
            return frame
        return replace(frame, outcomes=self.partial_residuals, points_label=PARTIAL_RESIDUAL)

    def near_rows(self) -> "GridValues":
        """Blank the values over two numbers that are far from every row, where a smooth surface means little."""
        return replace(self, values=np.where(is_far_from_rows(self.axes)[..., None], np.nan, self.values))

    def level_curves(self, kind: str, labels: Sequence[str], classes: Sequence[int] = ()) -> SurfacePlot | PanelPlot:
        """Return a line for each level of the second axis, in a panel for each label.

        A label's values are the fit and, if there are more, the ends of its band. A classifier gives the index of
        each label's class as `classes`.
        """
        frame, parts = self.frame(kind), np.split(self.values, len(labels), axis=-1)
        panels = []
        for index, (label, part) in enumerate(zip(labels, parts, strict=True)):
            outcomes = frame.outcomes
            if classes and outcomes is not None:  # whether the row is of the panel's class
                outcomes = 1.0 * (outcomes == classes[index])
            band = band_of(part) if part.shape[-1] > 1 else None
            panels.append(SurfacePlot(replace(frame, response=label, outcomes=outcomes), part[..., 0], band))
        return panels[0] if len(panels) == 1 else PanelPlot(tuple(panels[:MAX_PANELS]), _panel_note(frame, len(panels)))

    def picture(self, kind: str) -> DecisionRegionPlot | SurfacePlot | CurvePlot:
        """Return decision regions if the values are the classes' scores, and otherwise a curve or a surface."""
        frame, classes = self.frame(kind), self.view.design.response.classes
        if classes is not None:
            return DecisionRegionPlot(frame, self.values, classes.names, classes.display_order, None)
        return (SurfacePlot if len(self.axes) == 2 else CurvePlot)(frame, self.values[..., 0])


def _panel_note(frame: PlotFrame, n_panels: int) -> str:
    cut = f"The first {MAX_PANELS} of {n_panels} classes are drawn. " if n_panels > MAX_PANELS else ""
    return cut + frame.note
