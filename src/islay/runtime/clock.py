"""A clock for time limits. It stops while a loop compiles, which happens once and is no part of a model's cost."""

from collections.abc import Iterator
from contextlib import contextmanager
from time import monotonic

# The seconds for which the clock has stood still, and when it stopped if it does so now. One tuple, so that other
# threads never see half of a change.
_state: tuple[float, float | None] = 0.0, None


def now() -> float:
    paused_seconds, paused_since = _state
    return (monotonic() if paused_since is None else paused_since) - paused_seconds


@contextmanager
def paused() -> Iterator[None]:
    """Only one thread may pause the clock at a time."""
    global _state
    _state = paused_seconds, paused_since = _state[0], monotonic()
    try:
        yield
    finally:
        _state = paused_seconds + monotonic() - paused_since, None
