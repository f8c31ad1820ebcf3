"""Reading a command's DATA: for a formula, or for a saved model with the types that it was fitted on."""

import csv
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import pandas as pd

from islay.cli.arguments import ReadingArguments
from islay.cli.dask_support import map_on_cluster
from islay.cli.terminal import say, waiting
from islay.data.table import as_table, without
from islay.design.design import Design
from islay.design.inputs import require_columns
from islay.errors import DataError, counted, listing
from islay.io.content import require_memory_to_read
from islay.io.options import ReadOptions
from islay.io.sources.folders import files_in, is_folder_or_pattern
from islay.io.sources.schema import KeepParsed
from islay.io.sources.splitting import TypedPieces, find_pieces
from islay.runtime.cluster import active_client

_N_COPIES = 3  # of a table in memory: its pieces, their concatenation, and the fit's copy


def read_pieces(
    data: str,
    names: Sequence[str],
    others: bool,
    reading: ReadingArguments,
    keep: KeepParsed | None = None,
) -> TypedPieces:
    """Read the columns `names`, and with `others` all the rest. `keep` is as for `SourceSchema`.

    A fault in a column that is not wanted does not stop the read.
    """
    client = active_client()
    mapper = None if client is None or keep else partial(map_on_cluster, client)
    options = ReadOptions.of(data, columns=names, others=others, **_library_options(reading))
    with waiting("Reading"):
        pieces = find_pieces(data, options, keep, mapper)
        if not others and not set(names) <= set(pieces.first.columns):
            # Again with every column, so that the error can list those that there are.
            pieces = find_pieces(data, replace(options, others=True, is_quiet=True), keep, mapper)
    if is_folder_or_pattern(data):
        files = files_in(data)
        say(f"Reading {counted(len(files), 'file')}: {listing(files)}.")
    return pieces


def _library_options(reading: ReadingArguments) -> dict[str, Any]:
    """Split --names at its commas, and sort --na into general codes and those given as NAME=CODE."""
    options = reading.copy()
    if "names" in reading:
        options["names"] = [name.strip() for name in next(csv.reader([reading["names"]], skipinitialspace=True))]
    for given in options.pop("na", ()):
        name, equals, code = given.rpartition("=")
        if name and equals:
            options.setdefault("na_by_column", {}).setdefault(name, []).append(code)
        else:
            options.setdefault("na", []).append(given)
    return options


def read_columns(data: str, names: Sequence[str], others: bool, reading: ReadingArguments) -> pd.DataFrame:
    """Read a whole source into memory, or refuse as soon as its first pieces show that it will not fit."""

    def keep(n_bytes: int, fraction_read: float) -> bool:
        require_memory_to_read(_N_COPIES * n_bytes / fraction_read, ReadOptions.of(data))
        return True

    pieces = read_pieces(data, names, others, reading, keep)
    with waiting("Reading"):
        table = pieces.first if len(pieces) == 1 else pd.concat(pieces, ignore_index=True)
    table.attrs = pieces.first.attrs  # pandas drops them if any piece's differ
    return table


def columns_for_model(
    design: Design, reading: ReadingArguments, extra_columns: Sequence[str] = ()
) -> tuple[Sequence[str], bool, ReadingArguments]:
    """Return the arguments of `read_pieces` that read a model's columns with the types that it was fitted on."""
    inputs = design.inputs
    if not inputs.by_name:
        return extra_columns, True, reading
    typed = _extend_option(
        _extend_option(reading, "text", inputs.factor_names),
        "numeric",
        without(inputs.number_names, list(inputs.dates)),
    )
    return [*inputs.all_names, *extra_columns], False, typed | {"dates": inputs.dates}


def read_observed(
    design: Design,
    data: str,
    reading: ReadingArguments,
    extra_columns: Sequence[str] = (),
    optional: Sequence[str] = (),
) -> tuple[pd.DataFrame, pd.Series | None]:
    """Read X and y for a saved model. With a formula, y is None and X holds the response. `optional` may be absent."""
    response = design.response
    names = [response.name] if response.node is None else response.node.names()
    is_text = names == [response.name] and response.classes is not None and isinstance(response.classes.labels[0], str)
    table = read_columns(
        data,
        *columns_for_model(
            design, _extend_option(reading, "text", names if is_text else []), [*names, *extra_columns, *optional]
        ),
    )
    require_columns([*names, *extra_columns], as_table(table), DataError, "This needs")
    y = table.pop(response.name) if response.node is None else None
    return table, y


def _extend_option(reading: ReadingArguments, option: str, names: Iterable[str]) -> ReadingArguments:
    return reading | {option: [*reading.get(option, []), *names]}
