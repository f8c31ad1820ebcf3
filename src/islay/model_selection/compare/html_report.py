"""Writing a comparison as one HTML file, from the template report.html.

The figures are embedded as PNG images, and the page has no scripts or links. Jinja escapes all text, so the names of a
user's columns and levels cannot become markup.
"""

import base64
import io
import os
from dataclasses import dataclass, replace

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.figure import Figure

from islay.base.protocols import NativeEstimator, SupervisedEstimator, is_native
from islay.data.columns import Factor, is_missing
from islay.data.dates import date_labels
from islay.errors import IslayError
from islay.io.atomic import atomic_write
from islay.model_selection.assessment import roc_chart
from islay.model_selection.compare.ranking import Ranking
from islay.model_selection.dataset import Dataset
from islay.plots import draw
from islay.reporting.charts import Chart, ChartRow
from islay.reporting.summary import Summary, SummaryTable
from islay.reporting.text import Cell, printable

_MAX_PREDICTORS_LISTED = 200
_MAX_LEVELS_LISTED = 6
_MAX_ROC_CURVES = 5
_MAX_ROWS_DRAWN = 5000
_IMAGE_DPI = 130


@dataclass(frozen=True, eq=False)
class ReportContents:
    """What a comparison supplies to its report."""

    formula: str | None
    ranking: Ranking
    best: SupervisedEstimator
    verdict: str
    cautions: list[str]  # shown in boxes at the top
    notes: list[str]
    ranking_table: SummaryTable
    box_plots: Figure


def write_report(contents: ReportContents, path: str | os.PathLike[str]) -> None:
    ranking, best = contents.ranking, contents.best
    experiment = ranking.experiment
    assessment = ranking.chosen.validation.assessment
    if is_native(best):
        best_summary, best_image = best.summary(), _model_image(best, experiment.dataset)
    else:
        best_summary, best_image = Summary(type(best).__name__, {"model": repr(best)}), None

    environment = Environment(
        loader=PackageLoader("islay.model_selection.compare", "."),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_without_control_characters,
        trim_blocks=True,
    )
    page = environment.get_template("report.html").render(
        response=experiment.dataset.response_name,
        metric=experiment.metric.description,
        facts=Summary("", {"formula": contents.formula, **experiment.facts})._shown_facts(),
        best_name=ranking.chosen.name,
        choice_note=ranking.choice_note,
        verdict=contents.verdict,
        cautions=contents.cautions,
        notes=contents.notes,
        ranking_table=contents.ranking_table,
        box_plots=_data_url(contents.box_plots),
        held_out_images=list(map(_chart_image, _held_out_charts(ranking))),
        held_out_tables=[
            replace(table, digits=3) for table in (*assessment._confusion_tables(), *assessment._threshold_tables())
        ],
        tuning_images={
            model.name: _chart_image(model.tuning._chart(model.name)) for model in ranking.models if model.tuning
        },
        best_summary=best_summary,
        best_facts=best_summary._shown_facts(),
        best_image=best_image,
        columns_table=_columns_table(experiment.dataset),
    )
    with atomic_write(path) as stream:
        stream.write(page.encode())


def _without_control_characters(value: object) -> object:
    """Clean plain text. The output of a macro is a subclass of `str` that holds markup, and is left alone."""
    return printable(value) if type(value) is str else value


def _data_url(figure: Figure) -> str:
    image = io.BytesIO()
    figure.savefig(image, format="png", dpi=_IMAGE_DPI)
    return "data:image/png;base64," + base64.b64encode(image.getvalue()).decode()


def _chart_image(chart: Chart) -> str:
    return _data_url(draw(ChartRow("", (chart,))))


def _held_out_charts(ranking: Ranking) -> list[Chart]:
    """Return the charts of the chosen model's held-out predictions. With two classes, the ROC has other models too."""
    classes = ranking.experiment.dataset.classes
    chosen = ranking.chosen.validation.assessment
    if classes is not None and chosen._predictions.scores is None:
        return []
    charts = chosen._charts()
    if classes is None or len(classes) != 2:
        return charts
    positive = chosen._positive_index()
    with_scores = [
        model
        for model in dict.fromkeys([ranking.chosen, *ranking.models])
        if not model.candidate.is_baseline and model.validation.assessment._predictions.scores is not None
    ]
    lines = [model.validation.assessment._roc_line(model.name, positive) for model in with_scores[:_MAX_ROC_CURVES]]
    if lines:
        charts[0] = roc_chart(lines, f"ROC curves for {classes.names[positive]}")
    return charts


def _model_image(model: NativeEstimator, dataset: Dataset) -> str | None:
    """Draw the model's own figure, with a sample of the rows."""
    rows = np.sort(np.random.default_rng(0).permutation(len(dataset))[:_MAX_ROWS_DRAWN])
    X, y, _ = dataset.subset(rows)
    try:
        return _data_url(model.plot(X, y))
    except IslayError:  # the baseline has nothing to draw
        return None


def _columns_table(dataset: Dataset) -> SummaryTable:
    """Describe the response and each predictor."""
    columns, inputs = dataset.training.columns, dataset.training.design.inputs
    response = dataset.y if dataset.classes is None else Factor(dataset.y, dataset.classes.array)
    rows: list[tuple[Cell, ...]] = [(dataset.response_name, "response", *_describe_column(response))]
    n_predictors = len(inputs.all_names)
    for index in range(min(n_predictors, _MAX_PREDICTORS_LISTED)):
        name = inputs.all_names[index]
        rows.append((name, "predictor", *_describe_column(columns[name], inputs.is_date(name))))
    labels = {}
    if n_predictors > _MAX_PREDICTORS_LISTED:
        labels["columns"] = f"The response, and the first {_MAX_PREDICTORS_LISTED} of {n_predictors:,} predictors"
    return SummaryTable("columns", ("name", "role", "type", "missing", "values"), rows, labels=labels)


def _describe_column(values: np.ndarray | Factor, is_date: bool = False) -> tuple[str, int, str]:
    """Return a column's type, its number of missing values, and its range or its most frequent levels."""
    is_absent = is_missing(values)
    n_missing = int(is_absent.sum())
    known = values[~is_absent]
    if isinstance(known, Factor):
        known = known.without_unused()
        counts = np.bincount(known.codes)
        most_frequent = np.argsort(-counts, kind="stable")[:_MAX_LEVELS_LISTED]
        levels = [f"{known.levels[index]} ({counts[index]:,})" for index in most_frequent]
        if len(counts) > len(levels):
            levels.append("…")
        return f"{len(counts):,} levels", n_missing, ", ".join(levels)
    if not len(known):
        return "number", n_missing, ""
    if is_date:
        return "date", n_missing, " to ".join(date_labels(np.array([known.min(), known.max()]), "s"))
    return "number", n_missing, f"{known.min():.6g} to {known.max():.6g}, median {np.median(known):.6g}"
