"""Joining many parts without holding them twice."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from islay.runtime.job import Job


def extend(whole: np.ndarray, more: np.ndarray) -> None:
    """In place. The array may move, so nothing else may refer to its memory."""
    start = len(whole)
    whole.resize((start + len(more), *whole.shape[1:]), refcheck=False)
    whole[start:] = more


def keep_in_order(job: Job, make: Callable[[Any], Any], items: Sequence[Any], keep: Callable[[Any], None]) -> None:
    """Make each item's result on any thread, and keep the results one at a time, in order."""
    # A fold starts from its first result and does not merge it.
    job.fold(lambda item: None if item is None else make(item), [None, *items], lambda _, result: keep(result))
