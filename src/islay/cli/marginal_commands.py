"""The commands for adjusted means, contrasts and marginal effects."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option, Typer

from islay.cli.arguments import (
    Data,
    FigureOutput,
    FormatName,
    Json,
    ModelFile,
    ReadingArguments,
    SummaryFormat,
    WeightColumn,
    chosen_format,
    reads_data,
)
from islay.cli.inference_commands import load_likelihood_model, print_table
from islay.errors import OptionError


class AverageName(StrEnum):
    equal = "equal"
    proportional = "proportional"


FactorName = Annotated[str, Argument(metavar="NAME", help="The factor's column.")]
By = Annotated[
    list[str] | None, Option(metavar="NAME", help="Give results within this column's levels. Repeat for more.")
]
At = Annotated[
    list[str] | None, Option(metavar="NAME=VALUE", help="Hold a predictor here. Repeat for more values or predictors.")
]
Average = Annotated[AverageName, Option(help="The weights of the other factors' levels.")]
Scale = Annotated[str, Option(metavar="response|link", help="The scale of the results.")]
Level = Annotated[float, Option(help="The intervals' coverage.")]


def add_to(app: Typer) -> None:
    for command in (means, contrasts, effects):
        app.command()(command)


@reads_data
def means(
    model: ModelFile,
    data: Data,
    name: FactorName,
    *,
    by: By = None,
    at: At = None,
    average: Average = AverageName.equal,
    scale: Scale = "response",
    level: Level = 0.95,
    weights: WeightColumn = None,
    plot: FigureOutput = None,
    as_json: Json = False,
    summary_format: SummaryFormat = None,
    reading: ReadingArguments,
) -> None:
    """Print the adjusted mean of each level of a factor."""
    options = {"name": name, "by": by, "at": parse_at(at), "weights": average, "scale": scale, "level": level}
    _report("marginal_means", options, model, data, reading, weights, plot, chosen_format(summary_format, as_json))


@reads_data
def contrasts(
    model: ModelFile,
    data: Data,
    name: FactorName,
    *,
    by: By = None,
    reference: Annotated[str | None, Option(metavar="LEVEL", help="Compare each level with this one only.")] = None,
    adjust: Annotated[
        str | None, Option(metavar="tukey|holm|bonferroni|none", help="By default tukey, or holm with --reference.")
    ] = None,
    at: At = None,
    average: Average = AverageName.equal,
    scale: Scale = "response",
    level: Level = 0.95,
    weights: WeightColumn = None,
    plot: FigureOutput = None,
    as_json: Json = False,
    summary_format: SummaryFormat = None,
    reading: ReadingArguments,
) -> None:
    """Compare the adjusted means of a factor's levels."""
    options = {"name": name, "by": by, "at": parse_at(at), "weights": average, "scale": scale, "level": level}
    options |= {"reference": reference, "adjust": adjust}
    _report("contrasts", options, model, data, reading, weights, plot, chosen_format(summary_format, as_json))


@reads_data
def effects(
    model: ModelFile,
    data: Data,
    name: Annotated[str | None, Argument(metavar="[NAME]", help="The predictor; by default each in turn.")] = None,
    *,
    by: By = None,
    level: Level = 0.95,
    weights: WeightColumn = None,
    plot: FigureOutput = None,
    as_json: Json = False,
    summary_format: SummaryFormat = None,
    reading: ReadingArguments,
) -> None:
    """Print the average marginal effects of predictors."""
    options = {"name": name, "by": by, "level": level}
    _report("marginal_effects", options, model, data, reading, weights, plot, chosen_format(summary_format, as_json))


def parse_at(settings: list[str] | None) -> dict[str, list[str]]:
    at: dict[str, list[str]] = {}
    for setting in settings or ():
        name, equals, value = setting.partition("=")
        if not equals:
            raise OptionError(f"Cannot use {setting!r}. A predictor is held by --at NAME=VALUE.")
        at.setdefault(name.strip(), []).append(value.strip())
    return at


def _report(
    method: str,
    options: dict[str, Any],
    model: Path,
    data: str,
    reading: ReadingArguments,
    weights: str | None,
    plot: Path | None,
    summary_format: FormatName,
) -> None:
    """Call a method of a saved model on a table, and print and draw its result."""
    from islay.cli import writing
    from islay.cli.fitted_model import FittedModel
    from islay.cli.reading import read_observed

    writing.check_outputs([model, data], figure=plot)
    fitted = FittedModel(load_likelihood_model(model))
    weights = weights or fitted.weight_column
    groups = options["by"] or () if method == "marginal_effects" else ()
    table, y = read_observed(fitted.design, data, reading, [*filter(None, [weights]), *groups])
    result = getattr(fitted.estimator, method)(table, y=y, sample_weight=weights, **options)
    writing.write_results(None, None, result.plot, plot)
    caption = result.caption
    print_table(
        caption.title, "estimates", result, summary_format, {"scale": caption.scale}, caption.note, *result.notes[1:]
    )
