"""The commands for permutation importance and partial dependence."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option, Typer

from islay.cli.arguments import (
    Data,
    FigureOutput,
    Json,
    ModelFile,
    ReadingArguments,
    SummaryFormat,
    WeightColumn,
    chosen_format,
    reads_data,
)
from islay.cli.inference_commands import print_table
from islay.cli.marginal_commands import Level

if TYPE_CHECKING:
    from islay.cli.fitted_model import FittedModel


def add_to(app: Typer) -> None:
    for command in (importance, dependence):
        app.command()(command)


@reads_data
def importance(
    model: ModelFile,
    data: Data,
    *,
    metric: Annotated[str | None, Option(metavar="NAME", help="The error; by default rmse or log_loss.")] = None,
    repeats: Annotated[int, Option(help="The number of shuffles.")] = 5,
    predictor: Annotated[
        list[str] | None, Option(metavar="NAME", help="Shuffle only this predictor. Repeat for more.")
    ] = None,
    max_rows: Annotated[int | None, Option(help="Use a sample of so many rows.")] = None,
    seed: Annotated[int, Option(help="The seed of the shuffles.")] = 0,
    weights: WeightColumn = None,
    plot: FigureOutput = None,
    as_json: Json = False,
    summary_format: SummaryFormat = None,
    reading: ReadingArguments,
) -> None:
    """Print how much the error on held-out rows rises as each predictor is shuffled."""
    from islay.cli import writing
    from islay.cli.reading import read_observed

    output_format = chosen_format(summary_format, as_json)
    fitted, extra_columns = _load(model, data, weights, plot)
    table, y = read_observed(fitted.design, data, reading, optional=extra_columns)
    options: dict[str, Any] = {"metric": metric, "n_repeats": repeats, "predictors": predictor, "max_rows": max_rows}
    result = fitted.estimator.permutation_importance(table, y, sample_weight=weights, random_state=seed, **options)
    writing.write_results(None, None, result.plot, plot)
    facts = {name: result.attrs[name] for name in ("response", "metric", "error")}
    print_table("Permutation importance", "importance", result, output_format, facts, *result.notes)


@reads_data
def dependence(
    model: ModelFile,
    data: Data,
    axes: Annotated[list[str], Argument(metavar="NAME [NAME]", help="One or two predictors to vary.")],
    *,
    points: Annotated[int, Option(help="About how many values a number takes.")] = 50,
    max_rows: Annotated[int, Option(help="Average over a sample of so many rows.")] = 1000,
    level: Level = 0.95,
    individual: Annotated[bool, Option("--individual", help="Give each row's own curve.")] = False,
    centered: Annotated[bool, Option("--centered", help="Plot the changes from the first point.")] = False,
    weights: WeightColumn = None,
    plot: FigureOutput = None,
    as_json: Json = False,
    summary_format: SummaryFormat = None,
    reading: ReadingArguments,
) -> None:
    """Print the mean prediction as one or two predictors vary."""
    from islay.cli import writing
    from islay.cli.reading import columns_for_model, read_columns
    from islay.reporting.labels import LABELS_ATTR

    output_format = chosen_format(summary_format, as_json)
    fitted, extra_columns = _load(model, data, weights, plot)
    table = read_columns(data, *columns_for_model(fitted.design, reading, extra_columns))
    options: dict[str, Any] = {"points": points, "max_rows": max_rows, "level": level, "individual": individual}
    options["sample_weight"] = weights
    table.index += 1  # rows are counted from 1, as in messages
    result = fitted.estimator.partial_dependence(table, axes, **options)
    writing.write_results(
        None, None, lambda: fitted.estimator.plot_partial_dependence(table, axes, centered=centered, **options), plot
    )
    scale = "response" if fitted.classes is None else "probability" if fitted.has_probabilities else "score"
    facts = {"response": fitted.design.response.name, "scale": scale, "rows": min(len(table), max_rows)}
    result = result.rename(columns=str)
    result.attrs[LABELS_ATTR] = {name: name for name in [*axes, *(result.columns if fitted.classes else ())]}
    print_table("Partial dependence", "dependence", result, output_format, facts)


def _load(model: Path, data: str, weights: str | None, plot: Path | None) -> tuple["FittedModel", list[str]]:
    """Return the model, and the column of weights to read with its own."""
    from islay.cli import writing
    from islay.cli.fitted_model import FittedModel

    writing.check_outputs([model, data], figure=plot)
    fitted = FittedModel.load(model)
    return fitted, list(filter(None, [weights or fitted.weight_column]))
