"""A Dask DataFrame's partitions: a function runs where each one is, and the results merge in a tree."""

import operator
import secrets
from collections.abc import Callable, Collection, Sequence
from functools import partial, reduce
from typing import Any, NamedTuple

from islay.data.table import Table, as_table
from islay.errors import DataError, InputTypeError, IslayError
from islay.runtime.cluster import active_client
from islay.runtime.cores import borrow_cores
from islay.runtime.job import Job

_BRANCHES = 8


def is_partitioned(X: Any) -> bool:
    return type(X).__module__.startswith("dask.dataframe") and hasattr(X, "npartitions")


def outline_of(frame: Any) -> Table:
    """The columns' names and types, on rows that Dask makes up."""
    from dask.dataframe.utils import meta_nonempty

    if frame.ndim != 2:
        raise InputTypeError("X must be a Dask DataFrame, not a Series. Use to_frame().")
    return as_table(meta_nonempty(frame._meta))


def narrowed(frame: Any, names: Collection[str]) -> Any:
    """To those columns, which spares reading the others from Parquet. Columns known by their places all stay."""
    wanted = set(names)
    return (
        frame[[key for key in frame.columns if str(key) in wanted] or list(frame.columns[:1])]
        if outline_of(frame).has_names
        else frame
    )


class Partition(NamedTuple):
    """The arguments of `fit`, for one partition that has rows."""

    place: int
    table: Table
    y: Any
    sample_weight: Any


def on_partition(function: Callable[[Partition], Any], place: int, frame: Any, *series: Any) -> Any:
    """None if it is empty. An error's rows count within the partition, so it names that."""
    if not len(frame):
        return None
    try:
        with borrow_cores(1):
            return function(Partition(place, as_table(frame), *series))
    except IslayError as error:
        raise type(error)(f"In partition {place:,} (counting from 0): {error}") from None


class Partitions:
    """`y` and `sample_weight` are None, or Dask Series that are cut as the frame is. A weight may be one number."""

    def __init__(self, frame: Any, names: Sequence[str], y: Any, sample_weight: Any, job: Job) -> None:
        self.job, self._frames = job, narrowed(frame, names).to_delayed()
        self._series = [self._cut("y", y), self._cut("sample_weight", sample_weight)]

    def _cut(self, name: str, series: Any) -> list[Any]:
        if series is None or (name == "sample_weight" and isinstance(series, int | float)):
            return [series] * len(self)
        if not is_partitioned(series) or series.npartitions != len(self):
            raise DataError(
                f"With a Dask DataFrame, {name} must be a Dask Series with the same partitions, such as a column."
            )
        return series.to_delayed()

    def __len__(self) -> int:
        return len(self._frames)

    def tasks(self, function: Callable[[Partition], Any], places: Sequence[int] | None = None) -> list[Any]:
        from dask import delayed

        run = delayed(partial(on_partition, function), name="islay-partition-" + _token())
        return [
            run(place, self._frames[place], *(own[place] for own in self._series))
            for place in (range(len(self)) if places is None else places)
        ]

    def fold(self, function: Callable[[Partition], Any], merge: Callable[[Any, Any], Any] = operator.add) -> Any:
        return compute(merged(self.tasks(function), merge), self.job)


def _token() -> str:
    """Dask would otherwise hash all that a function holds."""
    return secrets.token_hex(8)


def _merge_all(merge: Callable[[Any, Any], Any], *results: Any) -> Any:
    with borrow_cores(1):
        found = [result for result in results if result is not None]
        return reduce(merge, found) if found else None


def merged(tasks: list[Any], merge: Callable[[Any, Any], Any]) -> Any:
    """In order, so that the result does not depend on which worker ran what. Results of None are passed over."""
    while len(tasks) > 1:
        tasks = [
            then(partial(_merge_all, merge), *tasks[start : start + _BRANCHES])
            for start in range(0, len(tasks), _BRANCHES)
        ]
    return tasks[0]


def then(function: Callable[..., Any], *tasks: Any) -> Any:
    from dask import delayed

    return delayed(function, name="islay-step-" + _token())(*tasks)


def _threads(job: Job) -> dict[str, int]:
    job.report()
    return {} if active_client() else {"num_workers": job.threads}


def compute(task: Any, job: Job) -> Any:
    return task.compute(**_threads(job))


def persist(task: Any, job: Job) -> Any:
    """The result stays where it was made, and is made again if that worker is lost."""
    return task.persist(**_threads(job))
