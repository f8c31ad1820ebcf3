"""Pairing the partitions of a Dask DataFrame with those of its response, weights and groups.

Dask optimises each collection by itself, and a shuffle puts a partition's rows in another order each time that it runs.
Rows can therefore be paired by position only if all the collections are computed in one graph, from the same shuffle.
"""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from islay.errors import DataError

_REMEDY = "Make it a column of the same Dask DataFrame as X, before any merge, shuffle or sort."


def is_partitioned(X: Any) -> bool:
    """Return whether X is a Dask DataFrame or Series, without importing Dask."""
    return type(X).__module__.startswith("dask.dataframe") and hasattr(X, "npartitions")


def aligned_partitions(frame: Any, columns: Mapping[str, Any]) -> list[Any]:
    """Return a delayed tuple for each partition: the frame's rows, and then those of each of the Dask `columns`."""
    import dask.dataframe

    for name, column in columns.items():
        if not is_partitioned(column) or column.npartitions != frame.npartitions:
            raise DataError(
                f"With a Dask DataFrame, {name} must be a Dask Series with the same partitions, such as a column."
            )
    together = dask.dataframe.map_partitions(
        _as_tuple, frame, *columns.values(), meta=frame._meta, enforce_metadata=False, clear_divisions=True
    )
    # These are the optimiser's steps without its tuning, which joins Parquet files by the share of their columns that
    # is read. That would cut X and y differently, and make the partition that an error names differ from the user's.
    optimised = together.expr.simplify().lower_completely().simplify()
    if not columns or _share_row_order(optimised.dependencies()):
        return type(together)(optimised.fuse()).to_delayed(optimize_graph=False)
    for name, column in columns.items():
        if not _share_row_order([frame.expr.lower_completely(), column.expr.lower_completely()]):
            raise DataError(
                f"X and {name} do not come from the same merge, shuffle or sort, so their rows cannot be paired. "
                f"{_REMEDY}"
            )
    # They share their shuffles as the user wrote them, and only the optimiser would give each its own.
    return together.to_delayed(optimize_graph=False)


def _as_tuple(*parts: Any) -> tuple[Any, ...]:
    return tuple(part.to_series() if isinstance(part, pd.Index) else part for part in parts)


def _share_row_order(expressions: list[Any]) -> bool:
    """Return whether Dask expressions have the same number of partitions and get their order from the same shuffles."""
    return len({(expression.npartitions, _last_shuffles(expression)) for expression in expressions}) == 1


def _last_shuffles(expression: Any) -> frozenset[str]:
    """Return the keys of the shuffles and joins that give a lowered Dask expression its order of rows."""
    found, seen = set(), set()
    waiting = [expression]
    while waiting:
        step = waiting.pop()
        if (key := step.__dask_keys__()[0]) in seen:
            continue
        seen.add(key)
        if any(word in type(step).__name__ for word in ("Shuffle", "Join")):
            found.add(key)
            continue
        # A scalar, or a later operand of one partition, is broadcast to the rows and does not reorder them.
        operands = [operand for operand in step.dependencies() if operand.ndim]
        waiting += [*operands[:1], *(operand for operand in operands[1:] if operand.npartitions > 1)]
    return frozenset(found)


def require_fixed_order(frame: Any, name: str) -> None:
    """Refuse to pair values that are in memory with a frame whose rows come in a new order each time."""
    if _last_shuffles(frame.expr.lower_completely()):
        raise DataError(
            f"X is merged, shuffled or sorted by Dask, so its rows have no fixed order to pair with {name}, which is "
            f"in memory. {_REMEDY}"
        )


def require_same_rows(frame: pd.DataFrame, columns: Mapping[str, Any]) -> None:
    """Check, in one partition, that each column has the frame's rows in the frame's order."""
    for name, column in columns.items():
        if len(column) != len(frame):
            raise DataError(f"X has {len(frame):,} rows, but {name} has {len(column):,}. {_REMEDY}")
        first, second = frame.index, column.index
        if not (first.equals(second) or _is_renumbering(first, second) or _is_renumbering(second, first)):
            raise DataError(f"X and {name} have different indexes, so their rows cannot be paired. {_REMEDY}")


def _is_renumbering(index: pd.Index, other: pd.Index) -> bool:
    """Whether `index` counts from 0, as after reset_index, and `other` shows no sign of having been reordered."""
    return index.equals(pd.RangeIndex(len(index))) and other.is_monotonic_increasing
