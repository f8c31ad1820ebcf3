"""The arguments that several commands share."""

import ast
import inspect
from collections.abc import Callable
from enum import StrEnum
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from islay.errors import OptionError

_DATA_HELP = "A CSV, TSV, Excel or Parquet file, or example:NAME, such as example:iris."
Data = Annotated[str, Argument(metavar="DATA", help=_DATA_HELP)]
OptionalData = Annotated[str | None, Argument(metavar="[DATA]", help=f"Rows to draw. {_DATA_HELP}")]
ModelFile = Annotated[Path, Argument(metavar="MODEL", help="A file that `islay fit -o` or save() wrote.")]
Json = Annotated[bool, Option("--json", help="Print the result as JSON.")]
Axes = Annotated[list[str] | None, Option("--axis", metavar="NAME", help="A predictor to draw against; one or two.")]


class Task(StrEnum):
    classification = "classification"
    regression = "regression"


_READING: dict[str, tuple[Any, str, str]] = {
    "text": (list[str], "NAME", "Keep this column as text. Repeat for more."),
    "numeric": (list[str], "NAME", "Read this column as numbers. Repeat for more."),
    "sep": (str, "CHARACTER", "The field separator."),
    "decimal": (str, "CHARACTER", "The decimal mark."),
    "thousands": (str, "CHARACTER", "The mark between groups of digits."),
    "skip": (int, "LINES", "How many lines stand above the header."),
    "na": (list[str], "TEXT", "A spelling of missing, in place of the usual ones. Repeat for more."),
    "encoding": (str, "NAME", "The text's encoding."),
    "sheet": (str, "NAME", "The Excel sheet's name, or its position from 0."),
}


def reads_data(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the options of `read_table`. It gets those that were set as its `reading` argument."""

    @wraps(command)
    def with_options(**arguments: Any) -> None:
        given = {name: arguments.pop(name) for name in _READING}
        command(**arguments, reading={name: value for name, value in given.items() if value is not None})

    own = [parameter for name, parameter in inspect.signature(command).parameters.items() if name != "reading"]
    added = [
        inspect.Parameter(
            name,
            inspect.Parameter.KEYWORD_ONLY,
            default=None,
            annotation=Annotated[kind | None, Option(f"--{name}", metavar=shown, help=about)],
        )
        for name, (kind, shown, about) in _READING.items()
    ]
    with_options.__signature__ = inspect.Signature([*own, *added])  # type: ignore[attr-defined]
    with_options.__annotations__ = {parameter.name: parameter.annotation for parameter in [*own, *added]}
    return with_options


def parse_settings(settings: list[str]) -> dict[str, Any]:
    """NAME=VALUE pairs. A value is a number, truth, None or a dict where it reads as one, and else text."""
    parsed = {}
    for setting in settings:
        name, equals, text = (part.strip() for part in setting.partition("="))
        if not equals:
            raise OptionError(
                f"Cannot use {setting!r}. Options are set as --set NAME=VALUE, and a formula needs quotes around it."
            )
        try:
            parsed[name] = ast.literal_eval(text.title() if text.lower() in ("true", "false", "none") else text)
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            parsed[name] = text
    return parsed
