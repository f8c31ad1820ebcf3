"""`islay fit`: read the file, say how it was understood, choose the estimator and fit it."""

import textwrap
from dataclasses import dataclass, replace
from typing import Any

from islay.catalog import Model, estimator_class, model_named
from islay.cli.reading import read_columns
from islay.cli.terminal import say
from islay.data.table import as_table
from islay.design.inputs import require_columns
from islay.design.task import infer_task
from islay.errors import FormulaError, OptionError, counted
from islay.formula.grammar import parse_formula
from islay.formula.syntax import Node
from islay.results.summary import Summary
from islay.results.text import printable

_MOST_COLUMNS_NAMED = 40


@dataclass(frozen=True)
class Request:
    data: str
    formula: str
    model: str
    options: dict[str, Any]
    task: str | None
    weights: str | None


def fit_file(request: Request, reading: dict[str, Any]) -> tuple[Any, Any, Summary]:
    """The fitted estimator, the table, and the summary with whatever checks the rows allow."""
    model, formula = model_named(request.model), parse_formula(request.formula)
    if formula.response is None:
        raise FormulaError("The formula needs the response on its left, as in 'y ~ .'.")
    if "formula" in request.options:
        raise OptionError("The formula is the command's second argument, not an option to set.")
    named = [*formula.response.names(), *formula.predictors.names()]
    has_dot = any(node.kind == "dot" for node in formula.predictors.walk())
    wanted = list(dict.fromkeys([*named, *([request.weights] if request.weights else [])]))
    table = read_columns(request.data, wanted, has_dot, reading)
    _describe(table)
    weights = None
    if request.weights:
        require_columns([request.weights], as_table(table), OptionError, "--weights names")
        weights = table[request.weights] if request.weights in named else table.pop(request.weights)
    name = _estimator_name(request, model, formula.response, table)
    estimator = estimator_class(name)(request.formula).set_params(**request.options)
    summary = estimator.fit(table, sample_weight=weights).summary()
    return estimator, table, replace(summary, tables=(*summary.tables, *estimator._checks(table, weights)))


def _estimator_name(request: Request, model: Model, response: Node, table: Any) -> str:
    tasks = {task: name for task, name in vars(model).items() if name is not None}
    if request.task is not None:
        task, reason = str(request.task), "as asked"
    elif len(tasks) == 1:
        task, reason = next(iter(tasks)), "the only one of this model"
    else:
        task, reason = infer_task(response, as_table(table))
        reason = f"since {response.label!r} {reason} (--task overrides this)"
    if task not in tasks:
        raise OptionError(f"The model {request.model!r} does {' and '.join(tasks)} only, not {task}.")
    say(f"Task: {task}, {reason}.")
    return tasks[task]


def _describe(table: Any) -> None:
    """A misread that no check can catch shows here, as a column of the wrong type or with missing values."""
    say(f"Read {counted(len(table), 'row')}.")
    kinds: dict[str, list[str]] = {}
    for name, column in table.items():
        kind = {"i": "Numeric", "u": "Numeric", "f": "Numeric", "b": "Logical", "M": "Dates"}.get(column.dtype.kind)
        remarks = [] if kind else [counted(column.dropna().astype(str).nunique(), "level")]
        if missing := int(column.isna().sum()):
            remarks.append(f"{missing:,} missing")
        kinds.setdefault(kind or "Text", []).append(printable(name) + (f" ({', '.join(remarks)})" if remarks else ""))
    if any(column.dtype.kind == "O" and column.isna().any() for _, column in table.items()):
        say("  Text such as NA counts as missing; --na gives other spellings in its place.")
    for kind, entries in kinds.items():
        rest = f" and {len(entries) - _MOST_COLUMNS_NAMED:,} more" if len(entries) > _MOST_COLUMNS_NAMED else ""
        line = f"  {kind}: {', '.join(entries[:_MOST_COLUMNS_NAMED])}{rest}"
        say(textwrap.fill(line, 100, subsequent_indent="    ", break_long_words=False, break_on_hyphens=False))
