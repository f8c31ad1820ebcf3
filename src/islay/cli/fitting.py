"""Before a fit: read the file, say how it was understood, and choose the estimator."""

import textwrap
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import pandas as pd

from islay.base.estimator import Estimator
from islay.catalog import estimator_class, model_named
from islay.cli.arguments import ReadingArguments
from islay.cli.dask_support import as_dask
from islay.cli.fitted_model import FittedModel
from islay.cli.reading import read_columns, read_pieces
from islay.cli.terminal import say
from islay.data.partitions import is_partitioned
from islay.data.table import as_table
from islay.design.inputs import require_columns
from islay.design.task import infer_task
from islay.errors import FormulaError, OptionError, counted
from islay.formula.grammar import parse_formula
from islay.formula.syntax import Node
from islay.formula.terms import expand
from islay.reporting.summary import Summary
from islay.reporting.text import printable

_MAX_COLUMNS_NAMED = 40
_MAX_DISTINCT_RESPONSES = 1000  # from each partition, which is enough to tell classes from a quantity
_LINE_WIDTH = 100
_TYPE_NAMES = {"i": "Numeric", "u": "Numeric", "f": "Numeric", "b": "Logical", "M": "Dates", "m": "Times"}


@dataclass(frozen=True)
class FitRequest:
    """What fit, tune and compare were told about their table."""

    data: str
    formula: str
    task: str | None
    weights: str | None
    reading: ReadingArguments
    is_partitioned: bool
    fold_columns: tuple[str | None, ...] = ()  # those of --groups, --ordered and --cluster
    other_formulas: tuple[str, ...] = ()  # those of a grid


class TrainingTable(NamedTuple):
    table: Any  # a pandas or a Dask DataFrame
    response: Node
    first: pd.DataFrame  # the table, or its first piece

    @property
    def in_memory(self) -> pd.DataFrame | None:
        return None if is_partitioned(self.table) else self.table


def load_table(request: FitRequest) -> TrainingTable:
    """Read the columns that the request uses, and describe them to the user."""
    formula = parse_formula(request.formula)
    if formula.response is None:
        raise FormulaError("The formula needs the response on its left, as in 'y ~ .'.")
    sides = [formula.response, *(parse_formula(text).predictors for text in (request.formula, *request.other_formulas))]
    named = [name for side in sides for name in side.names()]
    has_dot = any(node.kind == "dot" for side in sides for node in side.walk())
    wanted = list(dict.fromkeys([*named, *filter(None, (request.weights, *request.fold_columns))]))
    used = [
        *_names_read(formula.response, sides[1:]),
        request.weights,
        *request.fold_columns,
        *request.reading.get("numeric", ()),
    ]
    reading = request.reading | {"unused": [name for name in named if name not in used]}
    if request.is_partitioned:
        pieces = read_pieces(request.data, wanted, has_dot, reading)
        table = as_dask(pieces)
        first = pieces.first
        where = f", in the first of {len(pieces):,} pieces" if len(pieces) > 1 else ""
        say(f"Read {counted(len(first), 'row')}{where}.")
    else:
        table = first = read_columns(request.data, wanted, has_dot, reading)
        say(f"Read {counted(len(table), 'row')}.")
    _describe_columns(first.drop(columns=reading["unused"], errors="ignore"))
    if request.weights:
        require_columns([request.weights], as_table(first), OptionError, "--weights names")
    return TrainingTable(table, formula.response, first)


def read_validation(data: str, training: TrainingTable, reading: ReadingArguments) -> pd.DataFrame:
    """Read a validation table. A column that is text in the training table stays text, whatever it holds here."""
    text = [name for name, column in training.first.items() if column.dtype.kind not in _TYPE_NAMES]
    table = read_columns(data, training.response.names(), True, reading | {"text": [*reading.get("text", ()), *text]})
    say(f"Read {counted(len(table), 'row')} for validation.")
    return table


def _names_read(response: Node, right_sides: list[Node]) -> list[str]:
    """Return the columns that formulas name and use, which leaves out one that is only named to be removed."""
    terms = (term for side in right_sides for term in expand(side, side.names()).terms)
    return [*response.names(), *(name for term in terms for node in term for name in node.names())]


def prepare_model(request: FitRequest, name: str, options: dict[str, Any]) -> tuple[Estimator, TrainingTable]:
    """Read the table, and return it with an unfitted classifier or regressor of the model `name`."""
    model = model_named(name)
    if "formula" in options:
        raise OptionError("The formula is the command's second argument, not an option to set.")
    training = load_table(request)
    tasks = {task: estimator_class(class_name) for task, class_name in model.by_task.items()}
    suited = [task for task, estimator in tasks.items() if options.keys() <= estimator().get_params().keys()]
    only = None
    if len(tasks) == 1:
        only = next(iter(tasks)), "the only one of this model"
    elif len(suited) == 1:
        only = suited[0], "the only one with these options"
    if request.task is not None and request.task not in tasks:
        raise OptionError(f"The model {name!r} does {' and '.join(tasks)} only, not {request.task}.")
    return tasks[choose_task(request, training, only)](request.formula, **model.defining).set_params(
        **options
    ), training


def choose_task(request: FitRequest, training: TrainingTable, only: tuple[str, str] | None = None) -> str:
    """Choose classification or regression, and say why. `only` is the one task that the model allows, and why."""
    if request.task is not None:
        task, reason = str(request.task), "as asked"
    elif only is not None:
        task, reason = only
    else:
        task, reason = _infer_task(training)
        reason = f"since {training.response.label!r} {reason} (--task overrides this)"
    say(f"Task: {task}, {reason}.")
    return task


def _infer_task(training: TrainingTable) -> tuple[str, str]:
    response = training.response
    require_columns(response.names(), as_table(training.first), FormulaError, "The response uses")
    if training.in_memory is not None:
        return infer_task(response, as_table(training.table))
    columns = training.table[response.names()]
    distinct = columns.map_partitions(
        lambda part: part.dropna().drop_duplicates()[:_MAX_DISTINCT_RESPONSES],
        meta=columns._meta,
        enforce_metadata=False,
    )
    task, reason = infer_task(response, as_table(distinct.compute()))
    return task, "is numeric" if task == "regression" else reason


def fit_summary(estimator: Estimator, training: TrainingTable) -> Summary:
    """Return the estimator's summary, with the checks that need the training rows if those are in memory."""
    summary = estimator.summary()
    checks = () if training.in_memory is None else FittedModel(estimator).check_tables(training.table)
    return replace(summary, tables=(*summary.tables, *checks))


def _describe_columns(table: pd.DataFrame) -> None:
    """List the columns by type, so that the user can see a misreading that no check could catch."""
    kinds: dict[str, list[str]] = {}
    for name, column in table.items():
        kind = _TYPE_NAMES.get(column.dtype.kind)
        remarks = [] if kind else [counted(column.dropna().astype(str).nunique(), "level")]
        if kind == "Dates" and column.notna().any():
            remarks.append(f"{column.min().date()} to {column.max().date()}")
        if missing := int(column.isna().sum()):
            remarks.append(f"{missing:,} missing")
        kinds.setdefault(kind or "Text", []).append(printable(name) + (f" ({', '.join(remarks)})" if remarks else ""))
    if any(column.dtype.kind == "O" and column.isna().any() for _, column in table.items()):
        say("  Text such as NA counts as missing; --na gives other spellings in its place.")
    for kind, entries in kinds.items():
        rest = f" and {len(entries) - _MAX_COLUMNS_NAMED:,} more" if len(entries) > _MAX_COLUMNS_NAMED else ""
        line = f"  {kind}: {', '.join(entries[:_MAX_COLUMNS_NAMED])}{rest}"
        say(textwrap.fill(line, _LINE_WIDTH, subsequent_indent="    ", break_long_words=False, break_on_hyphens=False))
