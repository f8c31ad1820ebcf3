"""Putting a report's sections in order, and filling the template report.html with them.

The figures are embedded as PNG images, and the page has no scripts and no links that leave it. Jinja escapes all text,
so the names of a user's columns and levels cannot become markup.
"""

import os

from jinja2 import Environment, PackageLoader, StrictUndefined

from islay.base.estimator import Estimator
from islay.io.atomic import atomic_write
from islay.model_selection.compare.report.blocks import Block, Facts, Notes, Paragraph, Section, Table
from islay.model_selection.compare.report.columns import MAX_PREDICTORS_LISTED, columns_table
from islay.model_selection.compare.report.effects import effect_blocks, model_blocks
from islay.model_selection.compare.report.errors import error_blocks, threshold_blocks
from islay.model_selection.compare.report.models import ranking_blocks, tuning_blocks
from islay.model_selection.compare.result import Comparison
from islay.reporting.summary import Summary
from islay.reporting.text import printable


def write_report(comparison: Comparison, path: str | os.PathLike[str]) -> None:
    environment = Environment(
        loader=PackageLoader(__package__, "."),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_without_control_characters,
        trim_blocks=True,
    )
    page = environment.get_template("report.html").render(
        response=comparison._ranking.experiment.dataset.response_name,
        headline=comparison._headline,
        sections=[section for section in _sections(comparison) if section.blocks],
    )
    with atomic_write(path) as stream:
        stream.write(page.encode())


def _sections(comparison: Comparison) -> list[Section]:
    ranking, best = comparison._ranking, comparison.best
    experiment = ranking.experiment
    effects: list[Block] = []
    model: list[Block] = [Paragraph(" ".join(repr(best).split()))]
    if isinstance(best, Estimator):
        summary = best.summary()
        effects = effect_blocks(best, summary, comparison._explanation, experiment)
        model = model_blocks(best, summary, experiment)
    data: list[Block] = [
        Facts(Summary("", {"formula": comparison.formula, **experiment.facts})._shown_facts().rows),
        Notes("Notes", [note for note in comparison.notes if note not in comparison._headline.cautions]),
        Table.of(columns_table(experiment.dataset), max_rows=MAX_PREDICTORS_LISTED + 1),
    ]
    return [
        Section("effects", "Effects", effects),
        Section("thresholds", "Thresholds", threshold_blocks(ranking)),
        Section("errors", "Errors", error_blocks(ranking)),
        Section("ranking", "Ranking", ranking_blocks(comparison)),
        Section("data", "Data", data),
        Section("model", "Fitted model", model),
        Section("tuning", "Tuning", tuning_blocks(ranking)),
    ]


def _without_control_characters(value: object) -> object:
    """Clean plain text. The output of a macro is a subclass of `str` that holds markup, and is left alone."""
    return value if hasattr(value, "__html__") or not isinstance(value, str) else printable(value)
