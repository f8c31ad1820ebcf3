"""An estimator's dealings with a Dask DataFrame, other than a fit that streams."""

import secrets
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial, wraps
from typing import Any, TypeVar

import numpy as np
import pandas as pd
from scipy import sparse

from islay.data.dates import from_days
from islay.data.partitions import Partition, Partitions, is_partitioned, narrowed, on_partition, outline_of
from islay.data.table import Table, as_table, framed, is_empty
from islay.design.coding import Coding
from islay.design.inputs import Inputs, require_columns
from islay.design.preparing import columns_read
from islay.errors import DataError
from islay.formula.grammar import parse_formula
from islay.runtime import memory
from islay.runtime.cluster import active_client, worker_bytes
from islay.runtime.job import Job, lone_job

Method = TypeVar("Method", bound=Callable[..., Any])
_COPIES = 4  # of the table, that a method in memory may need


def by_partition(method: Method) -> Method:
    """Let a method that gives a result for each row take an empty table, or a Dask DataFrame for a lazy result."""

    @wraps(method)
    def dispatch(model: Any, X: Any, *arguments: Any, **options: Any) -> Any:
        if not is_partitioned(X):
            if isinstance(X, Mapping) and not sparse.issparse(X):
                X = _needed_entries(X, model._fitted.design.inputs)
            if not is_empty(X := framed(X)):
                return method(model, X, *arguments, **options)
            return method(model, _typical_row(model._fitted.design.inputs), *arguments, **options)[:0]
        inputs, outline = model._fitted.design.inputs, outline_of(X)
        if inputs.by_name and outline.has_names:
            require_columns(inputs.all_names, outline, DataError, "The model needs")
            X = narrowed(X, inputs.all_names)
        run = partial(_framed, model, method.__name__, arguments, options)
        empty = run(_typical_row(inputs), pd.RangeIndex(1)).iloc[:0].set_axis(X._meta.index)
        return X.map_partitions(_Each(run, empty), meta=empty, enforce_metadata=False)

    return dispatch  # type: ignore[return-value]


def _needed_entries(record: Mapping[Any, Any], inputs: Inputs) -> Mapping[Any, Any]:
    """A list under a key that the model ignores must not turn one record into several rows."""
    names = inputs.all_names if inputs.by_name else ()
    return {name: record[name] for name in names} if names and all(name in record for name in names) else record


class _Each:
    def __init__(self, run: Callable[..., Any], empty: Any) -> None:
        self._run, self._empty, self._token = run, empty, secrets.token_hex(8)

    def __dask_tokenize__(self) -> str:
        return self._token

    def __call__(self, frame: pd.DataFrame, partition_info: Any = None) -> Any:
        with lone_job().hosting():
            place = partition_info["number"] if partition_info else 0
            found = on_partition(lambda part: self._run(part.table, frame.index), place, frame, None, None)
        return self._empty if found is None else found


def _typical_row(inputs: Inputs) -> Table:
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


def _framed(model: Any, name: str, arguments: tuple[Any, ...], options: dict[str, Any], X: Any, index: pd.Index) -> Any:
    values = getattr(model, name)(X, *arguments, **options)
    if isinstance(values, pd.DataFrame):
        return values.set_axis(index)
    if values.ndim == 1:
        return pd.Series(values, index, name="prediction" if name == "predict" else name)
    is_by_class = name in ("predict_proba", "decision_function", "discriminant_scores")
    return pd.DataFrame(values, index, model.classes_ if is_by_class else None)


@contextmanager
def gathered(
    who: str, data: tuple[Any, Any, Any], formulas: Sequence[str | None], job: Job, keys: Sequence[Any] = ()
) -> Iterator[tuple[Any, ...]]:
    """The arguments of `fit` in memory, for a method that needs every row at once. Meanwhile `job` uses any cluster.

    Only the columns that the formulas read, and any that `keys` name, are gathered.
    """
    frame, client = data[0], active_client()
    if not is_partitioned(frame):
        yield data
        return
    outline = outline_of(frame)
    names = {name for formula in formulas for name in columns_read(formula, outline, Coding(takes_smooths=True))}
    names |= {name for formula in filter(None, formulas) for name in parse_formula(formula).predictors.names()}
    names |= {key for key in keys if isinstance(key, str)}
    rows = Partitions(frame, list(names), *data[1:], job).fold(_row_count) or 0
    needed, room = (
        8.0 * rows * (len(names) + 2) * _COPIES,
        min(memory.usable_bytes(), worker_bytes(client) if client else np.inf),
    )
    if needed > room:
        raise DataError(
            f"{who} needs all {rows:,} rows in memory at once, which takes about {memory.size_text(needed)}, and there "
            f"is room for {memory.size_text(room)}{' on a worker or here' * bool(client)}. Linear and logistic "
            "regression, LDA, QDA and GAMs fit a partition at a time. For the others, take a sample yourself."
        )
    import dask

    with job.spreading(client):
        yield dask.compute(narrowed(frame, names), *data[1:])


def _row_count(part: Partition) -> int:
    return part.table.n_rows
