"""The sections on the chosen model's held-out predictions: its thresholds, and its errors."""

from dataclasses import replace

import numpy as np

from islay.base.dependence.figures import quantity_name
from islay.model_selection.assessment import Assessment
from islay.model_selection.assessment_charts import assessment_charts, calibration_chart, drawn_classes, roc_line
from islay.model_selection.assessment_tables import best_round_threshold, confusion_tables, threshold_tables
from islay.model_selection.compare.headline import DIGITS
from islay.model_selection.compare.ranking import Ranking
from islay.model_selection.compare.report import definitions
from islay.model_selection.compare.report.blocks import Block, Image, Images, Paragraph, Table
from islay.plots.compact import compact_chart
from islay.reporting.charts import ChartLine, LineChart, ScatterChart
from islay.reporting.digits import formatted
from islay.reporting.summary import number
from islay.reporting.table import SummaryTable

_MAX_ROC_CURVES = 4
_MAX_CLASSES_IN_FULL = 7  # more get a list of mistakes in place of a matrix, and no curves
_MAX_MISTAKES = 10
_MAX_POINTS = 5000
_ROC_CAPTION = "Each point is a threshold. A better curve is nearer the top left, and guessing is the dotted line."


def threshold_blocks(ranking: Ranking) -> list[Block]:
    assessment, classes = ranking.chosen.validation.assessment, ranking.experiment.dataset.classes
    positive = ranking.experiment.metric.positive
    if classes is None or positive is None or ranking.chosen.candidate.is_baseline:
        return []
    if not (tables := threshold_tables(assessment)):
        return []
    text = (
        f"A row is flagged as {classes.names[positive]!r} if its probability of that class is above the threshold. A "
        "lower threshold finds more such rows, and raises more false alarms. Unless it is given one, the saved model "
        f"{'uses 0.5' if len(classes) == 2 else 'predicts the likeliest class'}."
    )
    marked = None
    if (best := best_round_threshold(assessment)) is not None:
        marked = [row[0] for row in tables[0].rows].index(best["threshold"])
        text += f" The marked threshold, {formatted('threshold', best['threshold'], DIGITS)}, has the best F1 of these."
    table = Table.of(replace(tables[0], key=""), definitions.RATES, marked=marked)
    return [Paragraph(text), table, Images([_roc_image(_model_curves(ranking, positive))])]


def _model_curves(ranking: Ranking, positive: int) -> list[ChartLine]:
    models = [
        model
        for model in dict.fromkeys([ranking.chosen, *ranking.models])
        if not model.candidate.is_baseline and model.validation.assessment._predictions.scores is not None
    ]
    return [roc_line(model.validation.assessment, model.name, positive) for model in models[:_MAX_ROC_CURVES]]


def _roc_image(lines: list[ChartLine]) -> Image:
    """The legend has no AUC, since that of the pooled rows would differ from the ranking's mean over the folds."""
    return Image.of(compact_chart(LineChart("", "1 - specificity", "sensitivity", lines)), "ROC curves", _ROC_CAPTION)


def error_blocks(ranking: Ranking) -> list[Block]:
    assessment, dataset = ranking.chosen.validation.assessment, ranking.experiment.dataset
    if (classes := dataset.classes) is None:
        return _regression_blocks(replace(assessment, _response_name=quantity_name(dataset.training.design.response)))
    confusion, rates = (replace(table, digits=DIGITS) for table in confusion_tables(assessment))
    is_in_full = len(classes) <= _MAX_CLASSES_IN_FULL
    blocks: list[Block] = [
        Paragraph("Each row was predicted by a fit that had not seen it, and was given its likeliest class."),
        Table.of(confusion if is_in_full else _commonest_mistakes(assessment, list(classes.names))),
        Table.of(replace(rates, labels={"rates": "Rates of each class"}), definitions.RATES, max_rows=50),
    ]
    if not is_in_full or not assessment._predictions.has_probabilities or ranking.chosen.candidate.is_baseline:
        return blocks
    calibration = calibration_chart(assessment, classes.names)
    caption = "If the probabilities can be taken at their word, the points lie near the dotted line."
    images = [Image.of(compact_chart(replace(calibration, title="")), "Calibration", caption)]
    if ranking.experiment.metric.positive is None:
        images.append(_roc_image([roc_line(assessment, classes.names[k], k) for k in drawn_classes(assessment)]))
    return [*blocks, Images(images)]


def _commonest_mistakes(assessment: Assessment, names: list[str]) -> SummaryTable:
    counts = assessment.confusion().to_numpy() * ~np.eye(len(names), dtype=bool)
    cells = zip(*np.divmod(np.argsort(-counts, axis=None, kind="stable")[:_MAX_MISTAKES], len(names)), strict=True)
    rows = [(names[true], names[k], number(counts[true, k], whole=True)) for true, k in cells if counts[true, k]]
    return SummaryTable("commonest_mistakes", ("true_class", "predicted_class", "rows"), list(rows), digits=DIGITS)


def _regression_blocks(assessment: Assessment) -> list[Block]:
    misses = np.abs(assessment._y - assessment._predictions.values)
    quantiles = np.quantile(misses, [0.5, 0.9], weights=assessment._weights, method="inverted_cdf")
    half, most = (formatted("", float(quantile), DIGITS) for quantile in quantiles)
    text = (
        f"Each row was predicted by a fit that had not seen it. Half of the predictions are within {half} of the true "
        f"{assessment._response_name}, and nine in ten are within {most}."
    )
    if len(misses) > _MAX_POINTS:
        text += f" The figures show a sample of {_MAX_POINTS:,} rows."
    rows = np.random.default_rng(0).permutation(len(misses))[:_MAX_POINTS]
    captions = {
        "Predictions": "Perfect predictions would lie on the dotted line.",
        "Residuals": "A residual is the response less its prediction. A funnel shows where the misses are larger.",
    }
    images = []
    for chart, (title, caption) in zip(assessment_charts(assessment), captions.items(), strict=True):
        assert isinstance(chart, ScatterChart)
        images.append(Image.of(compact_chart(replace(chart, x=chart.x[rows], y=chart.y[rows])), title, caption))
    return [Paragraph(text), Images(images)]
