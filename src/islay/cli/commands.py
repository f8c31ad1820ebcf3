"""The commands' interfaces. Each imports its work when it runs, so that --help stays quick."""

from pathlib import Path
from typing import Annotated, Any, cast

from typer import Argument, Context, Exit, Option, Typer

import islay
from islay.catalog import load, model_named
from islay.cli import (
    dependence_commands,
    inference_commands,
    marginal_commands,
    selection_commands,
    shapley_commands,
    smooth_commands,
)
from islay.cli.arguments import (
    AxisNames,
    Data,
    FigureOutput,
    FormulaText,
    Json,
    MissingPolicy,
    ModelFile,
    ModelName,
    ModelOutput,
    OptionalData,
    OutOfCore,
    PositiveClass,
    ReadingArguments,
    Scheduler,
    SetOptions,
    SummaryFormat,
    TaskChoice,
    UnseenPolicy,
    WeightColumn,
    WeightTypeName,
    chosen_format,
    given,
    parse_set_options,
    reads_data,
)
from islay.cli.startup import import_sklearn
from islay.cli.terminal import print_summary
from islay.errors import OptionError

app = Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)


def _show_version(is_asked: bool) -> None:
    if is_asked:
        print(f"islay {islay.__version__}")
        raise Exit


@app.callback()
def _main(
    version: Annotated[
        bool, Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """The methods of An Introduction to Statistical Learning, on your tables."""


app.command()(selection_commands.compare)
app.command()(selection_commands.tune)


# Extra arguments let one --set take several settings.
@app.command(context_settings={"allow_extra_args": True})
@reads_data
def fit(
    context: Context,
    data: Data,
    formula: FormulaText,
    *,
    model: ModelName,
    settings: SetOptions = None,
    family: Annotated[str | None, Option(metavar="NAME", help="The family of a GLM or a GAM.")] = None,
    task: TaskChoice = None,
    weights: WeightColumn = None,
    weight_type: WeightTypeName = None,
    covariance: Annotated[
        str | None, Option(metavar="TYPE", help="Robust standard errors: HC0, HC1, HC2 or HC3.")
    ] = None,
    cluster: Annotated[
        str | None, Option(metavar="NAME", help="Cluster the standard errors by the values of this column.")
    ] = None,
    missing: MissingPolicy = None,
    unseen: UnseenPolicy = None,
    positive: PositiveClass = None,
    output: ModelOutput = None,
    plot: FigureOutput = None,
    axes: AxisNames = None,
    groups: Annotated[
        str | None, Option(metavar="NAME", help="Boosting holds out rows by the groups of this column.")
    ] = None,
    validation: Annotated[str | None, Option(metavar="FILE", help="Boosting chooses its rounds on this table.")] = None,
    out_of_core: OutOfCore = False,
    scheduler: Scheduler = None,
    as_json: Json = False,
    summary_format: SummaryFormat = None,
    reading: ReadingArguments,
) -> None:
    """Fit a model to a table and print its summary."""
    from islay.cli import fitting, writing
    from islay.cli.dask_support import connected

    summary_format = chosen_format(summary_format, as_json)
    options = parse_set_options([*(settings or []), *context.args]) | given(
        family=family,
        missing=missing,
        unseen=unseen,
        weight_type=weight_type,
        positive=positive,
        covariance=covariance,
        cluster=cluster,
    )
    writing.check_outputs([data, *filter(None, [validation])], model=output, figure=plot)
    if (groups or validation) and not model_named(model).holds_out_rows:
        raise OptionError(f"--groups and --validation are for boosting, and the model {model!r} takes neither.")
    keys = groups, options["cluster"] if isinstance(options.get("cluster"), str) else None
    request = fitting.FitRequest(data, formula, task, weights, reading, out_of_core or bool(scheduler), keys)
    with connected(scheduler):
        estimator, training = fitting.prepare_model(request, model, options)
        held_out = given(groups=groups, X_val=validation and fitting.read_validation(validation, training, reading))
        summary = fitting.fit_summary(estimator.fit(training.table, sample_weight=weights, **held_out), training)
    writing.write_results(estimator, output, lambda: estimator.plot(training.in_memory, axes=axes), plot)
    print_summary(summary, summary_format)


@app.command()
@reads_data
def predict(
    model: ModelFile,
    data: Data,
    *,
    output: Annotated[Path | None, Option("--output", "-o", help="Write to this CSV, TSV or Parquet file.")] = None,
    keep: Annotated[list[str] | None, Option(metavar="NAME", help="Copy this column of DATA. Repeat for more.")] = None,
    threshold: Annotated[
        float | None, Option(help="Predict the positive class where its probability is above this.")
    ] = None,
    positive: PositiveClass = None,
    marks: Annotated[
        bool | None,
        Option(help="Add the columns missing and unseen always, or never. By default they come if any row needs them."),
    ] = None,
    proba: Annotated[bool, Option("--proba", help="Add each class's probability.")] = False,
    interval: Annotated[bool, Option("--interval", help="Add a confidence interval.")] = False,
    prediction: Annotated[bool, Option("--prediction", help="Add an interval for a new response instead.")] = False,
    terms: Annotated[bool, Option("--terms", help="Add each of a GAM's terms, with its standard error.")] = False,
    level: Annotated[float, Option(help="The interval's coverage.")] = 0.95,
    out_of_core: Annotated[bool, Option("--out-of-core", help="It always reads a piece at a time.")] = False,
    scheduler: Scheduler = None,
    as_json: Json = False,
    reading: ReadingArguments,
) -> None:
    """Predict each row of a table."""
    from islay.cli import predicting, prediction_files, writing
    from islay.cli.dask_support import connected
    from islay.cli.fitted_model import FittedModel
    from islay.io.sources.folders import files_in

    writing.check_outputs([data, model], table=output)
    interval_options: dict[str, Any] = {"level": level} | ({"kind": "prediction"} if prediction else {})
    as_json = prediction_files.is_json(output, as_json)
    prediction_request = predicting.PredictionRequest(
        FittedModel.load(model),
        proba,
        terms,
        interval_options if interval or prediction else None,
        tuple(dict.fromkeys(keep or ())),
        threshold,
        positive,
        marks,
    )
    with connected(scheduler) as client:
        pieces = predicting.predict_pieces(prediction_request, data, reading, client)
        has_types = all(map(prediction_files.is_parquet, files_in(data)))
        prediction_files.write_tables(pieces, output, as_json, () if has_types else prediction_request.keep)


@app.command()
def summary(model: ModelFile, as_json: Json = False, summary_format: SummaryFormat = None) -> None:
    """Print a saved model's summary."""
    import_sklearn()
    summary_format = chosen_format(summary_format, as_json)
    print_summary(load(model).summary(), summary_format)


@app.command()
@reads_data
def plot(
    model: ModelFile,
    data: OptionalData = None,
    *,
    output: Annotated[Path, Option("--output", "-o", help="The PNG, SVG or PDF file to write.")],
    axes: AxisNames = None,
    residuals: Annotated[bool, Option("--residuals", help="Draw DATA's residuals; for a GAM, partial ones.")] = False,
    scale: Annotated[str | None, Option(metavar="link|response", help="The scale of a GAM's terms.")] = None,
    simultaneous: Annotated[bool, Option("--simultaneous", help="Give a GAM's terms simultaneous bands.")] = False,
    tree: Annotated[int | None, Option(metavar="NUMBER", help="Draw this tree of a forest, counting from 0.")] = None,
    reading: ReadingArguments,
) -> None:
    """Draw a saved model, with a table's rows if one is given."""
    from islay.cli import writing
    from islay.cli.fitted_model import FittedModel, HasDiagnostics, HasTerms
    from islay.cli.reading import read_observed

    writing.check_outputs([model, *([data] if data else [])], figure=output)
    fitted = FittedModel.load(model)
    estimator = fitted.estimator
    if simultaneous and not isinstance(estimator, HasTerms):
        raise OptionError("--simultaneous is for a GAM.")
    if tree is not None:
        if data or axes or residuals or scale:
            raise OptionError("--tree draws the tree alone, so it takes no DATA, --axis, --residuals or --scale.")
        writing.write(output, writing.render(fitted.tree(tree).plot(), output), "figure")
        return
    weights = fitted.weight_column if residuals and not isinstance(estimator, HasTerms) else None
    rows = read_observed(fitted.design, data, reading, [weights] if weights else []) if data else ()
    if residuals and not (rows and isinstance(estimator, HasTerms | HasDiagnostics)):
        raise OptionError("--residuals needs a linear or logistic model or a GAM, and DATA.")
    if isinstance(estimator, HasTerms):
        figure = cast(HasTerms, estimator).plot(
            *rows, axes=axes, scale=scale or "link", residuals=residuals, simultaneous=simultaneous
        )
    elif scale is not None:
        raise OptionError("--scale is for a GAM.")
    else:
        figure = estimator.plot_diagnostics(*rows) if residuals else estimator.plot(*rows, axes=axes)
    writing.write(output, writing.render(figure, output), "figure")


@app.command()
def anova(
    models: Annotated[
        list[Path], Argument(metavar="MODEL...", help="Two or more saved linear, logistic or GAM models.")
    ],
    as_json: Json = False,
    summary_format: SummaryFormat = None,
) -> None:
    """Test nested models against each other."""
    from islay.reporting.summary import Summary, SummaryTable, number

    summary_format = chosen_format(summary_format, as_json)
    table = islay.anova(*map(load, models))
    rows = [(name, *(number(value, whole=True) for value in values)) for name, *values in table.to_numpy()]
    models_table = SummaryTable("models", tuple(map(str.lower, table.columns)), rows)
    print_summary(Summary("Analysis of variance", {}, (models_table,)), summary_format)


inference_commands.add_to(app)
app.command()(selection_commands.assess)
app.command()(shapley_commands.explain)
marginal_commands.add_to(app)
smooth_commands.add_to(app)
dependence_commands.add_to(app)


@app.command()
def warmup() -> None:
    """Compile every model's inner loops now, as for a container image."""
    from islay.cli.warming import warm_up

    warm_up()
