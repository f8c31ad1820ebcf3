"""The commands that choose and judge models: compare, tune and assess."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

import islay
from islay.catalog import model_named
from islay.cli import arguments
from islay.cli.terminal import print_summary, say
from islay.errors import IslayError

if TYPE_CHECKING:
    from islay.model_selection.assessment import Assessment


def _library_cv_options(cv_options: dict[str, Any]) -> dict[str, Any]:
    """Give the options of cross-validation the names and types that the library takes."""
    renamed = {"random_state" if name == "seed" else name: value for name, value in cv_options.items()}
    return renamed | ({"cv": arguments.parse_value(renamed["cv"])} if "cv" in renamed else {})


def _threshold(rule: float | dict[str, float] | None, assessment: "Assessment") -> float | None:
    return assessment.choose_threshold(**rule) if isinstance(rule, dict) else rule


@arguments.reads_data
@arguments.cross_validates
def compare(
    data: arguments.Data,
    formula: arguments.FormulaText,
    *,
    models: Annotated[str | None, Option(metavar="NAME,NAME", help="By default, every model that suits.")] = None,
    family: Annotated[
        str | None,
        Option(metavar="NAME", help="A GLM's family. By default it follows from the table."),
    ] = None,
    report: Annotated[Path | None, Option(help="Write a report to this HTML file.")] = None,
    output: arguments.ModelOutput = None,
    plot: arguments.FigureOutput = None,
    time_limit: Annotated[float, Option(metavar="SECONDS", help="For the whole comparison.")] = 600,
    threshold: arguments.ThresholdRule = None,
    task: arguments.TaskChoice = None,
    weights: arguments.WeightColumn = None,
    weight_type: arguments.WeightTypeName = None,
    missing: arguments.MissingPolicy = None,
    unseen: arguments.UnseenPolicy = None,
    positive: arguments.PositiveClass = None,
    out_of_core: arguments.OutOfCore = False,
    scheduler: arguments.Scheduler = None,
    as_json: arguments.Json = False,
    summary_format: arguments.SummaryFormat = None,
    cv_options: dict[str, Any],
    reading: arguments.ReadingArguments,
) -> None:
    """Find which model suits a table, by cross-validation with each model tuned."""
    from islay.cli import fitting, writing
    from islay.cli.dask_support import connected

    summary_format = arguments.chosen_format(summary_format, as_json)
    rule = arguments.parse_threshold(threshold)
    names = None if models is None else models.replace(",", " ").split()
    for name in set(names or ()) - {"baseline"}:
        model_named(name)
    writing.check_outputs([data], model=output, figure=plot, page=report)
    request = fitting.FitRequest(
        data,
        formula,
        task,
        weights,
        reading,
        out_of_core or bool(scheduler),
        (cv_options.get("groups"), cv_options.get("ordered")),
    )
    with connected(scheduler):
        training = fitting.load_table(request)
        library_options = {
            "task": fitting.choose_task(request, training, ("regression", "as --family asks") if family else None),
            "family": family,
            **arguments.given(missing=missing, unseen=unseen, weight_type=weight_type, positive=positive),
            **_library_cv_options(cv_options),
        }
        result = islay.compare(
            formula, training.table, None, weights, models=names, time_limit=time_limit, **library_options
        )
    try:
        print_summary(result.summary(_threshold(rule, result.assessment())), summary_format)
    except IslayError:  # a threshold that cannot be met must not cost the comparison
        print_summary(result.summary(), summary_format)
        raise
    finally:
        writing.write_results(result.best, output, result.plot, plot)
        if report is not None:
            result.report(report)
            say(f"Saved the report to {report}")


@arguments.reads_data
@arguments.cross_validates
def tune(
    data: arguments.Data,
    formula: arguments.FormulaText,
    *,
    model: arguments.ModelName,
    grid: Annotated[
        list[str] | None, Option(metavar="NAME=VALUE,VALUE", help="Values to try, in place of the default grid.")
    ] = None,
    rule: Annotated[str, Option(metavar="min|1se", help="The lowest error, or the simplest that is near it.")] = "min",
    settings: arguments.SetOptions = None,
    output: arguments.ModelOutput = None,
    plot: arguments.FigureOutput = None,
    task: arguments.TaskChoice = None,
    weights: arguments.WeightColumn = None,
    weight_type: arguments.WeightTypeName = None,
    missing: arguments.MissingPolicy = None,
    unseen: arguments.UnseenPolicy = None,
    positive: arguments.PositiveClass = None,
    out_of_core: arguments.OutOfCore = False,
    scheduler: arguments.Scheduler = None,
    as_json: arguments.Json = False,
    summary_format: arguments.SummaryFormat = None,
    cv_options: dict[str, Any],
    reading: arguments.ReadingArguments,
) -> None:
    """Choose a model's options by cross-validation, and fit it with them."""
    from islay.cli import fitting, writing
    from islay.cli.dask_support import connected

    summary_format = arguments.chosen_format(summary_format, as_json)
    options = arguments.parse_set_options(settings or []) | arguments.given(missing=missing)
    library_options = {
        "grid": arguments.parse_grid(grid) if grid else None,
        "rule": rule,
        **_library_cv_options(cv_options),
    }
    library_options |= arguments.given(
        unseen=unseen or options.get("unseen"), weight_type=weight_type, positive=positive
    )
    writing.check_outputs([data], model=output, figure=plot)
    other_formulas = tuple(map(str, (library_options["grid"] or {}).get("formula", ())))
    request = fitting.FitRequest(
        data,
        formula,
        task,
        weights,
        reading,
        out_of_core or bool(scheduler),
        (cv_options.get("groups"), cv_options.get("ordered")),
        other_formulas,
    )
    with connected(scheduler):
        estimator, training = fitting.prepare_model(request, model, options)
        if "seed" in cv_options and "random_state" in estimator.get_params():
            estimator.set_params(random_state=options.get("random_state", cv_options["seed"]))
        result = islay.tune(estimator, training.table, None, weights, **library_options)
    writing.write_results(result.best, output, result.plot, plot)
    print_summary(result.summary(), summary_format)


@arguments.reads_data
def assess(
    model: arguments.ModelFile,
    data: arguments.Data,
    *,
    threshold: arguments.ThresholdRule = None,
    positive: arguments.PositiveClass = None,
    weights: arguments.WeightColumn = None,
    plot: arguments.FigureOutput = None,
    as_json: arguments.Json = False,
    summary_format: arguments.SummaryFormat = None,
    reading: arguments.ReadingArguments,
) -> None:
    """Judge a saved model on a table: confusion, ROC and calibration, or residuals."""
    from islay.cli import writing
    from islay.cli.fitted_model import FittedModel
    from islay.cli.reading import read_observed

    summary_format = arguments.chosen_format(summary_format, as_json)
    writing.check_outputs([model, data], figure=plot)
    fitted = FittedModel.load(model)
    table, y = read_observed(fitted.design, data, reading, [weights] if weights else [])
    result = islay.assess(fitted.estimator, table, y, weights, positive=positive)
    summary = result.summary(_threshold(arguments.parse_threshold(threshold), result))
    writing.write_results(None, None, result.plot, plot)
    print_summary(summary, summary_format)
