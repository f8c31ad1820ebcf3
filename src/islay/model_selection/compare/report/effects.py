"""The section on what drives the chosen model, and the section that gives that model in full."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from islay.base.dependence.figures import curve_panel
from islay.base.dependence.partial import Dependence
from islay.base.estimator import Estimator
from islay.catalog import MODELS, short_name
from islay.errors import IslayError
from islay.evaluation.metrics import METRIC_LABELS
from islay.model_selection.compare.directions import direction
from islay.model_selection.compare.explanation import Explanation
from islay.model_selection.compare.headline import DIGITS
from islay.model_selection.compare.report import definitions
from islay.model_selection.compare.report.blocks import Bars, Block, Facts, Image, Images, Notes, Paragraph, Table
from islay.model_selection.dataset import Dataset
from islay.model_selection.experiment import Experiment
from islay.plots.compact import compact_effects
from islay.reporting.dependence import DependencePanel
from islay.reporting.digits import formatted
from islay.reporting.labels import scale_of_estimates
from islay.reporting.summary import Summary
from islay.reporting.table import SummaryTable

_MAX_BARS = 12
_MAX_CLASS_LINES = 4
_MAX_COEFFICIENTS = 15
_MAX_ROWS_DRAWN = 5000
_TRAINING_METRICS = {*METRIC_LABELS, *definitions.METRICS, "deviance_ratio"}


def effect_blocks(model: Estimator, summary: Summary, explanation: Explanation, experiment: Experiment) -> list[Block]:
    blocks: list[Block] = []
    if explanation.effects:
        blocks += [
            _importance_bars(explanation, experiment),
            *_dependence_blocks(model, explanation.effects, experiment),
        ]
    if (coefficients := _tested_coefficients(summary)) is not None:
        blocks.append(Table.of(coefficients, definitions.COEFFICIENTS, max_rows=_MAX_COEFFICIENTS))
        if "link" in summary.facts:
            blocks.append(Paragraph(f"The estimates are changes in the {scale_of_estimates(summary.facts)}."))
    return blocks


def _importance_bars(explanation: Explanation, experiment: Experiment) -> Bars:
    importances = explanation.importances
    shown = importances[importances > 0].head(_MAX_BARS)
    caption = f"The increase in the {experiment.metric.description} of held-out rows when a predictor is shuffled."
    if len(shown) < len(importances):
        caption += f" These are the first {len(shown)} of {len(importances):,} predictors."
    bars = [
        (name, formatted("", float(f"{value:.2g}"), 2, has_commas=True), value / shown.iloc[0])
        for name, value in shown.items()
    ]
    return Bars("Permutation importance", caption, bars)


def _dependence_blocks(model: Estimator, effects: Sequence[Dependence], experiment: Experiment) -> list[Block]:
    panels = [_panel(model, effect, experiment.metric.positive) for effect in effects]
    images = [
        Image.of(figure, effect.axes[0].label, direction(effect, experiment.metric.positive))
        for figure, effect in zip(compact_effects(panels), effects, strict=True)
    ]
    sentences = ["Each figure shows the partial dependence: the mean prediction if every row had that value."]
    if any(len(effect.sample.rows) < effect.sample.n_usable for effect in effects):
        sentences.append("It is estimated from a sample of the rows.")
    if any(panel.limits is not None for panel in panels):
        sentences.append("Bands and bars are 95% confidence intervals.")
    if not all(panel.axis.levels for panel in panels):
        sentences.append("Ticks mark the deciles.")
        sentences.append("A number's lowest and highest 1% are left out, unless all the rest are equal.")
    if effects[0].means.shape[1] > _MAX_CLASS_LINES:
        sentences.append(f"The lines are the {_MAX_CLASS_LINES} classes that change most.")
    sentences.append("These describe the model, and do not show what causes the response.")
    return [Paragraph(" ".join(sentences)), Images(images)]


def _panel(model: Estimator, effect: Dependence, positive: int | None) -> DependencePanel:
    panel = replace(curve_panel(model, effect), title="")
    if len(panel.lines) <= _MAX_CLASS_LINES:
        return panel
    changes = np.ptp(panel.means, axis=0)
    if positive is not None and (classes := effect.design.response.classes) is not None:
        changes[list(classes.display_order).index(positive)] = np.inf
    kept = np.sort(np.argsort(-changes, kind="stable")[:_MAX_CLASS_LINES])
    limits = None if panel.limits is None else panel.limits[:, kept]
    return replace(panel, means=panel.means[:, kept], limits=limits, lines=[panel.lines[index] for index in kept])


def _tested_coefficients(summary: Summary) -> SummaryTable | None:
    """Return the coefficients, from the one that is most standard errors away from 0, if they have standard errors."""
    table = next((table for table in summary.tables if table.key == "coefficients"), None)
    if table is None or not {"term", "estimate", "std_error"} <= set(table.columns):
        return None
    records = table.records()
    if all(record["term"] == "(Intercept)" for record in records):
        return None

    def strength(index: int) -> float:
        estimate, std_error = records[index]["estimate"], records[index]["std_error"]
        if records[index]["term"] == "(Intercept)":
            return -2
        if isinstance(estimate, float) and isinstance(std_error, float) and std_error > 0:
            return abs(estimate) / std_error
        return -1

    rows = [table.rows[index] for index in sorted(range(len(records)), key=strength, reverse=True)]
    labels = {**table.labels, "coefficients": "Coefficients, from the most significant"}
    return replace(table, rows=rows, digits=DIGITS, labels=labels)


def model_blocks(model: Estimator, summary: Summary, experiment: Experiment) -> list[Block]:
    """Return the model's own summary, less what the report has already and the errors on its training rows."""
    shown = {"importance"}  # by impurity, which would rank the predictors a second time
    if (coefficients := _tested_coefficients(summary)) is not None and len(coefficients.rows) <= _MAX_COEFFICIENTS:
        shown.add("coefficients")
    tables = [table for table in summary.tables if table.key not in shown]
    kind = MODELS[short_name(model)]
    is_ensemble = kind.averages_trees or kind.holds_out_rows  # whose figure repeats the section on effects
    return [
        Paragraph(f"{summary.title}, as it was fitted to all rows and saved. Its figures are not those of the folds."),
        Facts(summary._shown_facts(hidden={"formula", *experiment.facts, *_TRAINING_METRICS}).rows),
        *([] if is_ensemble else _model_figure(model, experiment.dataset)),
        *(Table.of(replace(table, digits=DIGITS), max_rows=50) for table in tables),
        Notes("", summary.notes),
    ]


def _model_figure(model: Estimator, dataset: Dataset) -> list[Block]:
    rows = np.sort(np.random.default_rng(0).permutation(len(dataset))[:_MAX_ROWS_DRAWN])
    X, y, _ = dataset.subset(rows)
    try:
        return [Images([Image.of(model.plot(X, y), "The model's own figure")], is_wide=True)]
    except IslayError:  # the baseline has nothing to draw
        return []
