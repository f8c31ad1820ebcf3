"""Reading a command's DATA: for a formula, or for a saved model with the types that it was fitted on."""

from collections.abc import Sequence
from typing import Any

from islay.cli.terminal import waiting
from islay.data.files import read_table
from islay.data.table import as_table
from islay.design.design import Design
from islay.design.inputs import require_columns
from islay.errors import DataError


def read_columns(data: str, names: Sequence[str], others: bool, reading: dict[str, Any]) -> Any:
    """Trouble in a column that is not wanted does not stop the read."""
    with waiting("Reading"):
        table = read_table(data, columns=names, others=others, **reading)
        if others or set(names) <= set(table.columns):
            return table
        return read_table(data, columns=names, **reading)  # so that the error can list the columns that there are


def read_for(design: Design, data: str, reading: dict[str, Any], also: Sequence[str] = ()) -> Any:
    inputs = design.inputs
    if not inputs.by_name:
        return read_columns(data, also, True, reading)
    typed = _with(_with(reading, "text", inputs.factor_names), "numeric", inputs.number_names)
    return read_columns(data, [*inputs.all_names, *also], False, typed)


def read_observed(design: Design, data: str, reading: dict[str, Any]) -> tuple[Any, Any]:
    """X and y. Without a formula, the response is the column that has the name which y had."""
    response = design.response
    names = [response.name] if response.node is None else response.node.names()
    is_text = names == [response.name] and response.classes is not None and isinstance(response.classes.labels[0], str)
    table = read_for(design, data, _with(reading, "text", names if is_text else []), names)
    require_columns(names, as_table(table), DataError, "The response needs")
    y = table.pop(response.name) if response.node is None else None
    return table, y


def _with(reading: dict[str, Any], option: str, names: Sequence[str]) -> dict[str, Any]:
    return reading | {option: [*reading.get(option, []), *names]}
