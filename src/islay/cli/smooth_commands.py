"""The commands that check a saved GAM and report on its curves. Each imports its work when it runs."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option, Typer

from islay.cli.arguments import (
    Data,
    FigureOutput,
    FormatName,
    Json,
    ModelFile,
    OutOfCore,
    ReadingArguments,
    Scheduler,
    SummaryFormat,
    WeightColumn,
    chosen_format,
    reads_data,
)
from islay.cli.inference_commands import TableOutput, print_table, require_one_destination
from islay.cli.marginal_commands import Level, parse_at
from islay.errors import OptionError

if TYPE_CHECKING:
    from islay.gam.base import AdditiveModel

_CurveName = Annotated[str | None, Argument(metavar="[NAME]", help="A covariate or a smooth; by default each in turn.")]
_At = Annotated[list[str] | None, Option(metavar="NAME=VALUE", help="Use this value of a covariate. Repeat for more.")]
_Points = Annotated[int, Option(metavar="NUMBER", help="How many values to use along each curve.")]
_Simultaneous = Annotated[bool, Option("--simultaneous", help="Make the intervals hold a whole curve at once.")]


def add_to(app: Typer) -> None:
    for command in (concurvity, linearity, derivatives, differences, random_effects):
        app.command()(command)


def _load_gam(path: Path) -> "AdditiveModel":
    from islay.catalog import load
    from islay.gam.base import AdditiveModel

    if not isinstance(model := load(path), AdditiveModel):
        raise OptionError(f"This is for a GAM, not a {type(model).__name__}.")
    return model


@reads_data
def concurvity(
    model: ModelFile,
    data: Data,
    *,
    pairwise: Annotated[bool, Option("--pairwise", help="Measure each term against each other one.")] = False,
    weights: WeightColumn = None,
    out_of_core: OutOfCore = False,
    scheduler: Scheduler = None,
    as_json: Json = False,
    summary_format: SummaryFormat = None,
    reading: ReadingArguments,
) -> None:
    """Print how much of each term of a GAM the others could reproduce."""
    from islay.cli.dask_support import as_dask, connected
    from islay.cli.fitted_model import FittedModel
    from islay.cli.reading import columns_for_model, read_observed, read_pieces

    summary_format = chosen_format(summary_format, as_json)
    estimator = _load_gam(model)
    fitted = FittedModel(estimator)
    weights = weights or fitted.weight_column
    extra = [weights] if weights else []
    with connected(scheduler):
        if out_of_core or scheduler:
            response = fitted.design.response.node
            names = [*extra, *(response.names() if response else ())]
            table, y = as_dask(read_pieces(data, *columns_for_model(fitted.design, reading, names))), None
        else:
            table, y = read_observed(fitted.design, data, reading, extra)
        result = estimator.concurvity(table, y, weights, pairwise=pairwise)
    print_table("Concurvity", "terms", result, summary_format, {})


def linearity(model: ModelFile, as_json: Json = False, summary_format: SummaryFormat = None) -> None:
    """Test whether each smooth of a GAM is more than a line."""
    summary_format = chosen_format(summary_format, as_json)
    table = _load_gam(model).linearity_tests()
    print_table("Tests of linearity", "terms", table, summary_format, {}, *table.notes)


def derivatives(
    model: ModelFile,
    name: _CurveName = None,
    *,
    order: Annotated[int, Option(metavar="0|1|2", help="1 gives slopes, and 0 the curves themselves.")] = 1,
    at: _At = None,
    points: _Points = 100,
    level: Level = 0.95,
    simultaneous: _Simultaneous = False,
    plot: FigureOutput = None,
    output: TableOutput = None,
    as_json: Json = False,
    summary_format: SummaryFormat = None,
) -> None:
    """Give the slopes of a GAM's smooths, with intervals."""
    options = {"name": name, "at": parse_at(at), "n_points": points, "level": level, "simultaneous": simultaneous}
    _report("derivatives", options | {"order": order}, model, plot, output, as_json, summary_format)


def differences(
    model: ModelFile,
    name: _CurveName = None,
    *,
    by: Annotated[str | None, Option(metavar="NAME", help="The factor, if smooths have several.")] = None,
    reference: Annotated[str | None, Option(metavar="LEVEL", help="Compare each level with this one only.")] = None,
    means: Annotated[bool, Option(help="Whether to include the levels' means.")] = True,
    at: _At = None,
    points: _Points = 100,
    level: Level = 0.95,
    simultaneous: _Simultaneous = False,
    plot: FigureOutput = None,
    output: TableOutput = None,
    as_json: Json = False,
    summary_format: SummaryFormat = None,
) -> None:
    """Give the differences between the levels' curves in a GAM, with intervals."""
    options = {"name": name, "at": parse_at(at), "n_points": points, "level": level, "simultaneous": simultaneous}
    options |= {"by": by, "reference": reference, "means": means}
    _report("curve_differences", options, model, plot, output, as_json, summary_format)


def _report(
    method: str,
    options: dict[str, Any],
    model: Path,
    plot: Path | None,
    output: Path | None,
    as_json: bool,
    summary_format: FormatName | None,
) -> None:
    """Call a method of a saved GAM, and write, draw or print its table of curves."""
    from islay.cli import prediction_files, writing

    chosen = chosen_format(summary_format, as_json)
    require_one_destination(output, summary_format)
    writing.check_outputs([model], figure=plot, table=output)
    writes_json = prediction_files.is_json(output, chosen == FormatName.json)
    table = getattr(_load_gam(model), method)(**options)
    writing.write_results(None, None, table.plot, plot)
    if output is not None:
        prediction_files.write_tables(iter([table]), output, writes_json, (), "curves")
    elif plot is None or as_json or summary_format is not None:
        print_table(table.title, "curves", table, chosen, {}, *table.notes)


def random_effects(model: ModelFile, as_json: Json = False, summary_format: SummaryFormat = None) -> None:
    """Print the predicted effect of each group of a GAM's random effects."""
    table = _load_gam(model).random_effects()
    print_table("Random effects", "groups", table, chosen_format(summary_format, as_json), {})
