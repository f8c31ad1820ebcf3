"""The charts of an assessment, for its plot and for the HTML report: ROC and calibration curves, or residuals."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from islay.evaluation.curves import roc_curve
from islay.reporting.charts import Chart, ChartLine, LineChart, ScatterChart

if TYPE_CHECKING:
    from islay.model_selection.assessment import Assessment

_MAX_CURVES = 10


def assessment_charts(assessment: "Assessment", label: str = "") -> list[Chart]:
    """Return a regression's predictions and residuals, or the ROC curves and then any calibration curves."""
    if assessment._classes is None:
        predicted, y = assessment._predictions.values, assessment._y
        return [
            ScatterChart("", "predicted", assessment._response_name, predicted, y, slope=1, label=label),
            ScatterChart("", "predicted", "residual", predicted, y - predicted, slope=0, label=label),
        ]
    names = assessment._classes.names
    if label:
        names = [label if len(names) == 2 else f"{label}: {name}" for name in names]
    curves = [roc_line(assessment, names[index], index) for index in drawn_classes(assessment)]
    curves = [replace(curve, label=f"{curve.label} ({np.trapezoid(curve.y, curve.x):.3f})") for curve in curves]
    charts: list[Chart] = [LineChart("ROC curve (AUC)", "false positive rate", "true positive rate", curves)]
    if assessment._predictions.has_probabilities:
        charts.append(calibration_chart(assessment, names))
    return charts


def drawn_classes(assessment: "Assessment") -> list[int]:
    """Return the indices of the classes that get a curve."""
    classes = assessment._require_classes()
    if len(classes) == 2:
        return [assessment._positive_index()]
    return [index for index in classes.display_order if (assessment._y == index).any()][:_MAX_CURVES]


def roc_line(assessment: "Assessment", label: str, index: int) -> ChartLine:
    _, false_positive_rates, true_positive_rates = roc_curve(*assessment._one_versus_rest(index))
    return ChartLine(label, false_positive_rates, true_positive_rates)


def calibration_chart(assessment: "Assessment", names: Sequence[str]) -> LineChart:
    """`names` has a label for each class."""
    lines = []
    for index in drawn_classes(assessment):
        curve = assessment.calibration(assessment._require_classes().labels[index])
        lines.append(ChartLine(names[index], curve["predicted"].to_numpy(), curve["observed"].to_numpy(), True))
    return LineChart("Calibration", "predicted probability", "observed proportion", lines)
