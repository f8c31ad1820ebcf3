"""The arguments and options that several commands share, and the parsing of their values."""

import ast
import inspect
from collections.abc import Callable, Iterator
from contextlib import suppress
from enum import StrEnum
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from islay.catalog import MODELS
from islay.cli.startup import import_sklearn
from islay.errors import OptionError

# The options for reading a file that the user set, by their names in `read_table`.
ReadingArguments = dict[str, Any]
# Each option's type, the placeholder for its value, and its help.
_OptionGroup = dict[str, tuple[Any, str, str]]

_DATA_HELP = "A CSV, TSV, Excel or Parquet file, a folder or a pattern of them, or example:NAME, such as example:iris."
Data = Annotated[str, Argument(metavar="DATA", help=_DATA_HELP)]
OptionalData = Annotated[str | None, Argument(metavar="[DATA]", help=f"Rows to draw. {_DATA_HELP}")]
ModelFile = Annotated[Path, Argument(metavar="MODEL", help="A file that `islay fit -o` or save() wrote.")]
Json = Annotated[bool, Option("--json", help="Print the result as JSON.")]
AxisNames = Annotated[
    list[str] | None, Option("--axis", metavar="NAME", help="A predictor to draw against; one or two.")
]
FormulaText = Annotated[str, Argument(metavar="FORMULA", help="In quotes, such as 'y ~ x1 + x2' or 'y ~ .'.")]
ModelName = Annotated[str, Option("--model", "-m", metavar="NAME", help=f"One of: {', '.join(MODELS)}.")]
SetOptions = Annotated[
    list[str] | None, Option("--set", metavar="NAME=VALUE", help="Set options of the model, such as C=10.")
]
WeightColumn = Annotated[str | None, Option(metavar="NAME", help="The column of the rows' weights.")]
WeightTypeName = Annotated[
    str | None, Option(metavar="frequency|precision|sampling", help="By default, whole numbers are frequencies.")
]
MissingPolicy = Annotated[str | None, Option(metavar="raise|impute|drop", help="What to do with missing values.")]
UnseenPolicy = Annotated[
    str | None, Option(metavar="raise|average", help="What the model does with a level that is new.")
]
PositiveClass = Annotated[
    str | None,
    Option(metavar="CLASS", help="The class that thresholds and rates speak of. By default the later of two."),
]
ThresholdRule = Annotated[
    str | None,
    Option(
        metavar="NUMBER|f1|cost=N|sensitivity=S", help="Show the rates at this threshold, or choose one by that rule."
    ),
]
OutOfCore = Annotated[bool, Option("--out-of-core", help="Work through DATA a piece at a time, with Dask.")]
Scheduler = Annotated[str | None, Option(metavar="ADDRESS", help="Do so on this Dask cluster, which must see DATA.")]
ModelOutput = Annotated[Path | None, Option("--output", "-o", help="Save the model to this file.")]
FigureOutput = Annotated[Path | None, Option(help="Draw the result to this PNG, SVG or PDF file.")]


class TaskName(StrEnum):
    classification = "classification"
    regression = "regression"


class FormatName(StrEnum):
    text = "text"
    markdown = "markdown"
    latex = "latex"
    json = "json"


SummaryFormat = Annotated[FormatName | None, Option("--format", help="How to print the summary; text by default.")]


def chosen_format(summary_format: FormatName | None, as_json: bool) -> FormatName:
    """Return the format that --format and --json ask for together."""
    if as_json and summary_format not in (None, FormatName.json):
        raise OptionError(f"--json and --format {summary_format} ask for different things. Give one of them.")
    return summary_format or (FormatName.json if as_json else FormatName.text)


TaskChoice = Annotated[TaskName | None, Option(help="By default it follows from the response.")]


_READING_OPTIONS: _OptionGroup = {
    "text": (list[str], "NAME", "Keep this column as text. Repeat for more."),
    "numeric": (list[str], "NAME", "Read this column as numbers. Repeat for more."),
    "names": (str, "NAME,NAME", "The names of all the columns, for a file with no header."),
    "sep": (str, "CHARACTER|blank", "The field separator, or blank for runs of blanks and tabs."),
    "decimal": (str, "CHARACTER", "The decimal mark."),
    "thousands": (str, "CHARACTER", "The mark between groups of digits."),
    "skip": (int, "LINES", "How many lines stand above the header."),
    "na": (
        list[str],
        "[NAME=]CODE",
        "A code for missing in place of the usual ones, or for one column. Repeat for more.",
    ),
    "totals": (str, "keep|drop", "Read rows that look like totals as data, or leave out even doubtful ones."),
    "encoding": (str, "NAME", "The text's encoding."),
    "sheet": (str, "NAME", "The Excel sheet's name, or its position from 0."),
    "dayfirst": (bool, "", "Whether 01/02/2024 is the first of February or the second of January."),
}


_CV_OPTIONS: _OptionGroup = {
    "metric": (
        str,
        "NAME",
        "log_loss, error, balanced_error, brier, auc, pooled_auc, pr_auc or f1; rmse, mse or mae; or deviance.",
    ),
    "cv": (str, "FOLDS|loo", "The number of folds, 10 by default, or loo to leave one out."),
    "repeats": (int, "TIMES", "How many times to draw the folds."),
    "groups": (str, "NAME", "A column whose rows of one value stay in one fold."),
    "ordered": (str, "NAME", "A column of times. Each fold is then tested by a fit to earlier rows."),
    "seed": (int, "NUMBER", "For the folds and the models, 0 by default."),
}
_FLAGS = {"dayfirst": "--dayfirst/--monthfirst"}
Command = Callable[..., None]


def _with_group(group: str, group_options: _OptionGroup) -> Callable[[Command], Command]:
    """Return a decorator that adds a group of options to the signature that Typer reads.

    The command itself receives those that were set as one dict, in its argument called `group`.
    """

    def decorate(command: Command) -> Command:
        @wraps(command)
        def with_options(**arguments: Any) -> None:
            import_sklearn()
            given = {name: arguments.pop(name) for name in group_options}
            command(**arguments, **{group: {name: value for name, value in given.items() if value is not None}})

        kept = [parameter for name, parameter in inspect.signature(command).parameters.items() if name != group]
        added = [
            inspect.Parameter(
                name,
                inspect.Parameter.KEYWORD_ONLY,
                default=None,
                annotation=Annotated[
                    value_type | None, Option(_FLAGS.get(name, f"--{name}"), metavar=metavar or None, help=help_text)
                ],
            )
            for name, (value_type, metavar, help_text) in group_options.items()
        ]
        with_options.__signature__ = inspect.Signature([*kept, *added])  # type: ignore[attr-defined]
        with_options.__annotations__ = {parameter.name: parameter.annotation for parameter in [*kept, *added]}
        return with_options

    return decorate


reads_data = _with_group("reading", _READING_OPTIONS)
cross_validates = _with_group("cv_options", _CV_OPTIONS)


def parse_value(text: str) -> Any:
    """Return the Python literal that the text spells, such as a number, True, None or a dict, or else the text."""
    try:
        return ast.literal_eval(text.title() if text.lower() in ("true", "false", "none") else text)
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return text


def _pairs(settings: list[str], usage: str) -> Iterator[tuple[str, str]]:
    for setting in settings:
        name, equals, text = (part.strip() for part in setting.partition("="))
        if not equals:
            raise OptionError(f"Cannot use {setting!r}. {usage}, and a formula needs quotes around it.")
        yield name, text


def parse_set_options(settings: list[str]) -> dict[str, Any]:
    return {name: parse_value(text) for name, text in _pairs(settings, "Options are set as --set NAME=VALUE")}


def given(**options: Any) -> dict[str, Any]:
    """Return the options that were set."""
    return {name: value for name, value in options.items() if value is not None}


def parse_threshold(text: str | None) -> float | dict[str, float] | None:
    """Return a threshold, or the arguments of `choose_threshold`."""
    if text is None or text.lower() == "f1":
        return None if text is None else {}
    rule, _, number = (part.strip() for part in text.rpartition("="))
    with suppress(ValueError):
        if rule in ("", "cost", "sensitivity"):
            return {rule: float(number)} if rule else float(number)
    raise OptionError(f"--threshold must be a number, f1, cost=NUMBER or sensitivity=NUMBER, not {text!r}.")


def parse_grid(settings: list[str]) -> dict[str, list[Any]]:
    """Parse each NAME=VALUE,VALUE of --grid. A formula may hold commas, so each formula needs a --grid to itself."""
    grid: dict[str, list[Any]] = {}
    for name, text in _pairs(settings, "A grid is given as --grid NAME=VALUE,VALUE"):
        if name == "formula":
            values = [text]
        elif not isinstance(values := parse_value(text), list | tuple):
            values = [parse_value(part.strip()) for part in text.split(",")]
        grid.setdefault(name, []).extend(values)
    return grid
