"""Predicting from a Dask DataFrame lazily, and gathering one into memory for a model that cannot stream."""

import secrets
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial, wraps
from typing import Any, TypeAlias, TypeVar

import numpy as np
import pandas as pd
from scipy import sparse

from islay.data.dates import from_days
from islay.data.partition_alignment import is_partitioned, require_fixed_order
from islay.data.partitions import (
    Partition,
    Partitions,
    collect,
    in_partition,
    schema_of,
    select_columns,
    split_arguments,
)
from islay.data.table import InputTable, as_table, dicts_to_frame, is_empty
from islay.design.coding import Coding
from islay.design.inputs import Inputs, require_columns
from islay.design.preparing import columns_read
from islay.errors import DataError
from islay.formula.grammar import parse_formula
from islay.runtime import memory
from islay.runtime.cluster import active_client, worker_bytes
from islay.runtime.job import Job, serial_job

Method = TypeVar("Method", bound=Callable[..., Any])
_Frame: TypeAlias = pd.DataFrame | pd.Series
_PANDAS_TYPES = (pd.DataFrame, pd.Series)
_N_COPIES = 4  # a fit in memory may need so many copies of the table


def row_wise_method(method: Method) -> Method:
    """Let a method that gives a result for each row take an empty table, or a Dask DataFrame for a lazy result.

    A result that is a DataFrame or a Series gets the index of a pandas table.
    """

    @wraps(method)
    def dispatch(model: Any, X: Any, *arguments: Any, **options: Any) -> Any:
        if not is_partitioned(X):
            if isinstance(X, Mapping) and not sparse.issparse(X):
                X = _needed_entries(X, model._fitted.design.inputs)
            if is_empty(X := dicts_to_frame(X)):
                result = method(model, _typical_row(model._fitted.design.inputs), *arguments, **options)[:0]
            else:
                result = method(model, X, *arguments, **options)
            if isinstance(result, _PANDAS_TYPES) and isinstance(X, pd.DataFrame):
                result.index = X.index.view()  # a view, so that renaming the result's index leaves the table's alone
            return result
        inputs, outline = model._fitted.design.inputs, schema_of(X)
        if inputs.by_name and outline.has_names:
            require_columns(inputs.all_names, outline, DataError, "The model needs")
            X = select_columns(X, inputs.all_names)
        run = partial(_result_as_frame, model, method.__name__, arguments, options)
        empty = run(_typical_row(inputs), pd.RangeIndex(1)).iloc[:0].set_axis(X._meta.index)
        return X.map_partitions(_PartitionFunction(run, empty), meta=empty, enforce_metadata=False)

    return dispatch  # type: ignore[return-value]


def _needed_entries(record: Mapping[Any, Any], inputs: Inputs) -> Mapping[Any, Any]:
    """Keep only the model's columns, since a list under another key would turn one record into several rows."""
    names = inputs.all_names if inputs.by_name else ()
    return {name: record[name] for name in names} if names and all(name in record for name in names) else record


class _PartitionFunction:
    """Gives one partition's result. Its random token spares Dask from hashing the model that it holds."""

    def __init__(self, run: Callable[[InputTable, pd.Index], _Frame], empty: _Frame) -> None:
        self._run = run
        self._empty = empty
        self._token = secrets.token_hex(8)

    def __dask_tokenize__(self) -> str:
        return self._token

    def __call__(self, frame: pd.DataFrame, partition_info: dict[str, int] | None = None) -> _Frame:
        if not len(frame):
            return self._empty
        with serial_job().hosting(), in_partition(partition_info["number"] if partition_info else 0):
            return self._run(as_table(frame), frame.index)


def _typical_row(inputs: Inputs) -> InputTable:
    """Make a row that the model can predict, to find the shape and type of a result."""
    row = inputs.typical_rows({})
    columns = {
        name: row.factors[name].labels[row.factors[name].codes] if name in row.factors else row[name]
        for name in inputs.all_names
    }
    for name, date_type in inputs.dates.items():
        times = from_days(np.asarray(row[name]))
        columns[name] = times - np.datetime64(0, "ms") if date_type.is_duration else times
    if not inputs.by_name:
        columns = {index: columns.get(f"x{index}", [0.0]) for index in range(inputs.width)}  # type: ignore[misc]
    table = as_table(pd.DataFrame(columns or {"": [0.0]}))
    table.warns_of_unseen = False
    return table


def _result_as_frame(
    model: Any, name: str, arguments: tuple[Any, ...], options: dict[str, Any], X: InputTable, index: pd.Index
) -> _Frame:
    """Call the method of that name, and give its result the index, since Dask needs pandas objects."""
    values = getattr(model, name)(X, *arguments, **options)
    if isinstance(values, pd.DataFrame):
        return values.set_axis(index)
    if values.ndim == 1:
        return pd.Series(values, index, name="prediction" if name == "predict" else name)
    is_by_class = name in ("predict_proba", "decision_function", "discriminant_scores")
    return pd.DataFrame(values, index, model.classes_ if is_by_class else None)


@contextmanager
def gathered(
    who: str,
    data: tuple[Any, Any, Any],
    formulas: Sequence[str | None],
    job: Job,
    keys: Sequence[Any] = (),
    clusters: Sequence[str | None] = (),
) -> Iterator[tuple[Any, ...]]:
    """Yield X, y, the weights and then the `keys` in memory, for a method that needs every row at once.

    `keys` are the folds' `groups` and `ordered`. Those that are Dask Series are gathered with the same rows as X.
    Only the columns that the formulas read, and any that the weights, the `keys` or the models' `clusters` name, are
    gathered. Meanwhile `job` uses any Dask cluster.
    """
    (frame, y, sample_weight), client = data, active_client()
    if not is_partitioned(frame):
        yield (*data, *keys)
        return
    constants, columns = split_arguments(y, sample_weight)
    named_keys = dict(zip(("groups", "ordered"), keys, strict=False))
    for name, key in named_keys.items():
        if is_partitioned(key):
            columns[name] = key
        elif pd.api.types.is_list_like(key):
            require_fixed_order(frame, name)
    outline = schema_of(frame)
    names = {name for formula in formulas for name in columns_read(formula, outline, Coding(takes_smooths=True))}
    names |= {name for formula in filter(None, formulas) for name in parse_formula(formula).predictors.names()}
    names |= {key for key in (sample_weight, *keys, *clusters) if isinstance(key, str)}
    rows = Partitions(frame, list(names), y, sample_weight, job).fold(_row_count) or 0
    needed = 8.0 * rows * (len(names) + 2) * _N_COPIES  # with the response and the weights, as float64
    room = min(memory.usable_bytes(), worker_bytes(client) if client else np.inf)
    if needed > room:
        raise DataError(
            f"{who} needs all {rows:,} rows in memory at once, which takes about {memory.size_text(needed)}, and there "
            f"is room for {memory.size_text(room)}{' on a worker or here' * bool(client)}. The linear models, "
            "LDA, QDA, naive Bayes and GAMs fit a partition at a time. For the others, take a sample yourself."
        )
    table, columns = collect(select_columns(frame, names), columns, job)
    arguments = constants | named_keys | columns
    with job.spreading(client):
        yield (table, *(arguments[name] for name in ("y", "sample_weight", *named_keys)))


def _row_count(part: Partition) -> int:
    return part.table.n_rows
