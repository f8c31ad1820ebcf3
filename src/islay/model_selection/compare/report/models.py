"""The sections on all the models: their ranking, and their tuning."""

from dataclasses import replace

from islay.evaluation.metrics import METRIC_LABELS
from islay.model_selection.compare.headline import DIGITS
from islay.model_selection.compare.ranking import RankedModel, Ranking
from islay.model_selection.compare.report import definitions
from islay.model_selection.compare.report.blocks import Block, Image, Images, Paragraph, Table
from islay.model_selection.compare.result import Comparison
from islay.model_selection.search.tuning import params_text
from islay.plots.compact import compact_chart
from islay.reporting.summary import number
from islay.reporting.table import SummaryTable
from islay.reporting.text import Cell

_OTHER_METRICS = ("accuracy", "auc", "pr_auc", "f1", "brier", "rmse", "mae", "r_squared")
_MAX_MODELS = 100


def ranking_blocks(comparison: Comparison) -> list[Block]:
    ranking = comparison._ranking
    metric, marked = ranking.experiment.metric, ranking.models.index(ranking.chosen)
    errors = comparison._ranking_table(())
    rows = [
        (_name(model), *row[1:], _status(model, ranking))
        for model, row in zip(ranking.models, errors.rows, strict=True)
    ]
    errors = replace(errors, key="", columns=(*errors.columns, "status"), rows=rows)
    meaning = definitions.METRICS[metric.name]
    if metric.score_name == metric.name:
        meaning = f"One less this score, so that lower is better: {meaning[0].lower()}{meaning[1:]}"
    introduction = (
        "Every model was tested on the same folds, and was tuned on each fold's training rows alone. The baseline "
        "ignores the predictors."
    )
    boxes = replace(comparison._box_chart(), title="")
    return [
        Paragraph(f"{ranking.choice_note} {comparison.verdict}"),
        Paragraph(introduction),
        Table.of(errors, {"error": meaning, **definitions.RANKING}, marked=marked, max_rows=_MAX_MODELS),
        Images([Image.of(compact_chart(boxes), "The error on each fold", "Each box holds half of the folds.")]),
        Table.of(_other_metrics(ranking), definitions.METRICS, marked=marked, max_rows=_MAX_MODELS),
    ]


def _name(model: RankedModel) -> str:
    text = model.candidate.description.removeprefix("a ").removeprefix("the ")
    return text[0].upper() + text[1:]


def _status(model: RankedModel, ranking: Ranking) -> str:
    if model is ranking.chosen:
        return "chosen"
    if model is ranking.leader:
        return "lowest error"
    return "ties" if ranking.differences[model.name].is_tie else "behind"


def _other_metrics(ranking: Ranking) -> SummaryTable:
    available = ranking.chosen.validation.metrics
    names = [name for name in _OTHER_METRICS if name in available and name != ranking.experiment.metric.name]
    rows: list[tuple[Cell, ...]] = [
        (_name(model), *(number(model.validation.metrics[name]) for name in names)) for model in ranking.models
    ]
    return SummaryTable("other_metrics", ("model", *names), rows, digits=DIGITS, labels=METRIC_LABELS)


def tuning_blocks(ranking: Ranking) -> list[Block]:
    models = [model for model in ranking.models if not model.candidate.is_baseline]
    rows: list[tuple[Cell, ...]] = [(_name(model), model.seconds, params_text(model.params)) for model in models]
    table = SummaryTable("", ("model", "seconds", "settings"), rows, digits=2)
    blocks: list[Block] = [Table.of(table, definitions.TUNING, max_rows=_MAX_MODELS)]
    images = [Image.of(compact_chart(model.tuning._chart("")), _name(model)) for model in models if model.tuning]
    if images:
        text = (
            "These errors come from a cross-validation inside each fold's training rows, or for a forest usually from "
            "its out-of-bag rows, so they differ a little from the ranking's. The chosen setting is marked in orange."
        )
        blocks += [Paragraph(text), Images(images)]
    return blocks
