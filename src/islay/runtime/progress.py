"""A progress bar that appears only for long work, and only in a terminal or a notebook."""

import threading
from time import monotonic
from typing import Any

SECONDS_BEFORE_SHOWING = 1.0
COMPILING = threading.Event()
"""Set while a loop compiles, so that a bar can say why it stands still."""


class _CompilingLabel:
    """Rich asks for this text at each refresh, on a thread of its own, while the work cannot report."""

    def __rich__(self) -> str:
        return "(compiling)" if COMPILING.is_set() else ""


class Progress:
    """The share of some work that is done; any thread may add to it."""

    def __init__(self, description: str, delay: float = 0.0) -> None:
        self._description = description
        self._due = monotonic() + SECONDS_BEFORE_SHOWING + delay
        self._done = 0.0
        self._bar: Any = None
        self._lock = threading.Lock()

    def describe(self, description: str) -> None:
        self._description = description

    def advance(self, share: float) -> None:
        with self._lock:
            self._done += share
            if self._bar is None and monotonic() > self._due:
                self._bar = self._open()
            if self._bar is not None:
                self._bar.update(self._bar.task_ids[0], completed=self._done, description=self._description)

    def close(self) -> None:
        if self._bar is not None and not self._bar.disable:
            self._bar.stop()

    def _open(self) -> Any:
        from rich import progress
        from rich.console import Console

        console = Console(stderr=True)
        bar = progress.Progress(
            progress.SpinnerColumn(),
            progress.TextColumn("{task.description}", markup=False),
            progress.RenderableColumn(_CompilingLabel()),
            progress.BarColumn(),
            progress.TaskProgressColumn(),
            progress.TimeElapsedColumn(),
            console=console,
            transient=True,
            redirect_stdout=False,
            disable=not (console.is_jupyter or console.file.isatty()),
        )
        bar.add_task(self._description, total=1.0)
        bar.start()
        return bar
