"""The commands that report on a saved linear, logistic, GLM or GAM fit. Each imports its work when it runs."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option, Typer

from islay.cli.arguments import (
    FigureOutput,
    FormatName,
    Json,
    ModelFile,
    ReadingArguments,
    SummaryFormat,
    chosen_format,
    reads_data,
)
from islay.cli.terminal import print_summary
from islay.errors import OptionError

if TYPE_CHECKING:
    import pandas as pd

    from islay.base.likelihood import LikelihoodModel

_DATA_HELP = "The table that the model was fitted to."
_TrainingData = Annotated[str, Argument(metavar="DATA", help=_DATA_HELP)]
_OptionalTrainingData = Annotated[str | None, Argument(metavar="[DATA]", help=_DATA_HELP)]
TableOutput = Annotated[Path | None, Option("--output", "-o", help="Write to this CSV, TSV or Parquet file.")]
_Weights = Annotated[
    str | None, Option(metavar="NAME", help="DATA's column of weights, if the fit had them but not by name.")
]


def add_to(app: Typer) -> None:
    for name, command in (
        ("coefficients", coefficients),
        ("tests", term_tests),
        ("vif", vif),
        ("diagnostics", diagnostics),
    ):
        app.command(name)(command)


def load_likelihood_model(path: Path) -> "LikelihoodModel":
    from islay.base.likelihood import LikelihoodModel
    from islay.catalog import load

    if not isinstance(model := load(path), LikelihoodModel):
        raise OptionError(f"This is for a linear or logistic model, a GLM or a GAM, not a {type(model).__name__}.")
    return model


def _training_rows(
    model: "LikelihoodModel", data: str | None, weights: str | None, reading: ReadingArguments
) -> dict[str, Any]:
    """Return the arguments that give a method its training rows."""
    from islay.cli.fitted_model import FittedModel
    from islay.cli.reading import read_observed

    if data is None:
        if weights:
            raise OptionError("--weights names a column of DATA. Give DATA too.")
        return {}
    fitted = FittedModel(model)
    weights = weights or fitted.weight_column
    table, y = read_observed(fitted.design, data, reading, [weights] if weights else [])
    return {"table": table, "y": y, "sample_weight": weights}


def require_one_destination(output: Path | None, summary_format: FormatName | None) -> None:
    if output is not None and summary_format not in (None, FormatName.json):
        raise OptionError(f"-o writes a data file, and --format {summary_format} is for printing. Give one of them.")


def print_table(
    title: str, key: str, frame: "pd.DataFrame", summary_format: str, facts: dict[str, Any], *notes: str
) -> None:
    from dataclasses import replace

    from islay.reporting.summary import Summary, SummaryTable

    table = replace(SummaryTable.from_pandas(frame), key=key)
    if summary_format == FormatName.json:  # which has no number for an infinite limit
        names: dict[Any, str] = {float("inf"): "Infinity", float("-inf"): "-Infinity"}
        table = replace(table, rows=[tuple(names.get(cell, cell) for cell in row) for row in table.rows])
    print_summary(Summary(title, facts, (table,), notes), summary_format)


@reads_data
def coefficients(
    model: ModelFile,
    data: _OptionalTrainingData = None,
    *,
    exponentiate: Annotated[bool, Option("--exponentiate", help="Give odds ratios, rate ratios or the like.")] = False,
    profile: Annotated[bool, Option("--profile", help="Give profile-likelihood intervals, which need DATA.")] = False,
    level: Annotated[float, Option(help="The intervals' confidence level.")] = 0.95,
    plot: FigureOutput = None,
    weights: _Weights = None,
    as_json: Json = False,
    summary_format: SummaryFormat = None,
    reading: ReadingArguments,
) -> None:
    """Print a saved model's coefficients or ratios, with intervals."""
    from islay.base.inference import forest_plot
    from islay.cli import writing

    summary_format = chosen_format(summary_format, as_json)
    writing.check_outputs([model, *filter(None, [data])], figure=plot)
    estimator, method = load_likelihood_model(model), "profile" if profile else "wald"
    table = estimator.coefficient_table(
        level, exponentiate, method, **_training_rows(estimator, data, weights, reading)
    )
    if plot is not None:
        from islay.plots import draw

        figure = draw(forest_plot(estimator, table, level, exponentiate, method))
        writing.write(plot, writing.render(figure, plot), "figure")
    summary = estimator.summary().facts
    facts: dict[str, Any] = {
        key: summary[key] for key in ("response", "modelled_class", "baseline_class") if key in summary
    }
    title = f"{'Ratios' if exponentiate else 'Estimates'} with {'profile-likelihood' if profile else 'Wald'} intervals"
    print_table(title, "coefficients", table, summary_format, facts)


@reads_data
def term_tests(
    model: ModelFile,
    data: _OptionalTrainingData = None,
    *,
    weights: _Weights = None,
    as_json: Json = False,
    summary_format: SummaryFormat = None,
    reading: ReadingArguments,
) -> None:
    """Test each term of a saved model; with DATA, by likelihood ratios."""
    from islay.reporting.summary import number

    summary_format = chosen_format(summary_format, as_json)
    estimator = load_likelihood_model(model)
    table = estimator.term_tests(**_training_rows(estimator, data, weights, reading))
    df = table.attrs["df_residual"]
    facts = {"test": table.attrs["test"], "df_residual": None if df is None else number(df, whole=True)}
    print_table("Type II tests", "terms", table, summary_format, facts, *table.notes)


def vif(model: ModelFile, as_json: Json = False, summary_format: SummaryFormat = None) -> None:
    """Print the variance inflation factors of a saved model's terms."""
    summary_format = chosen_format(summary_format, as_json)
    print_table(
        "Generalised variance inflation factors", "terms", load_likelihood_model(model).vif(), summary_format, {}
    )


@reads_data
def diagnostics(
    model: ModelFile,
    data: _TrainingData,
    *,
    output: TableOutput = None,
    plot: Annotated[Path | None, Option(help="Draw the residual plots to this PNG, SVG or PDF file.")] = None,
    residuals: Annotated[str, Option(metavar="quantile|deviance", help="The residuals to draw.")] = "quantile",
    seed: Annotated[int, Option(metavar="NUMBER", help="For the quantile residuals.")] = 0,
    weights: _Weights = None,
    as_json: Json = False,
    summary_format: SummaryFormat = None,
    reading: ReadingArguments,
) -> None:
    """Give each training row's residuals, leverage and Cook's distance."""
    from islay.cli import prediction_files, writing

    chosen = chosen_format(summary_format, as_json)
    require_one_destination(output, summary_format)
    writing.check_outputs([model, data], figure=plot, table=output)
    as_json = prediction_files.is_json(output, chosen == FormatName.json)
    estimator = load_likelihood_model(model)
    rows = _training_rows(estimator, data, weights, reading)
    table = estimator.diagnostics(**rows, random_state=seed)
    if plot is not None:
        figure = estimator.plot_diagnostics(rows.pop("table"), **rows, residuals=residuals, random_state=seed)
        writing.write(plot, writing.render(figure, plot), "figure")
        if output is None and summary_format is None and not as_json:  # the figure is all that was asked for
            return
    table.insert(0, "row", table.index + 1)
    if as_json or summary_format is None:
        prediction_files.write_tables(iter([table]), output, as_json, (), "diagnostics")
    else:
        print_table("Diagnostics", "rows", table, chosen, {})
