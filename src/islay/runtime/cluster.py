"""Running tasks on a Dask cluster. Dask is imported only by those who already use it."""

import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any

from islay.runtime.cores import borrow_cores


def active_client() -> Any:
    """The `distributed` client that is in use, or None."""
    if "distributed" in sys.modules:
        with suppress(ValueError):
            return sys.modules["distributed"].default_client()
    return None


def worker_bytes(client: Any) -> float:
    """The memory that one of a worker's threads can count on."""
    workers = client.scheduler_info(n_workers=-1)["workers"].values()
    return min((own["memory_limit"] / own["nthreads"] for own in workers if own["memory_limit"]), default=float("inf"))


def results_on(
    client: Any, function: Callable[[Any], Any], items: Sequence[Any], check: Callable[[], None]
) -> Iterator[Any]:
    """In the items' order. The function, with all that it holds, goes once to each worker. `check` may raise."""
    (shared,) = client.scatter([_Task(function)], broadcast=True, hash=False)
    waiting = client.map(_Task.run, [shared] * len(items), list(map(_Item, items)), pure=False)[::-1]
    try:
        while waiting:
            check()
            with suppress(TimeoutError):
                result, caught = waiting[-1].result(timeout=0.5)
                waiting.pop()
                for message in caught:
                    warnings.warn(message, stacklevel=2)
                yield result
    finally:
        client.cancel(waiting)


class _Item:
    """Dask would look inside a tuple for tasks."""

    def __init__(self, value: Any) -> None:
        self.value = value


class _Task:
    def __init__(self, function: Callable[[Any], Any]) -> None:
        self._function = function

    def run(self, item: _Item) -> tuple[Any, list[Any]]:
        with borrow_cores(1), warnings.catch_warnings(record=True, action="always") as caught:
            return self._function(item.value), [warning.message for warning in caught]
