"""Compiling in a second process what this one will need later.

Numba compiles on one thread of a process, and most of its time goes in Python. But processes share its cache. So a
second one can run small fits of the models that come last, while this one compiles those that come first. Neither waits
for the other: whatever is not yet in the cache when it is needed is compiled here as usual. Each version of a function
has files of its own (see `decorators.compiled`), and Numba renames each finished file into place. So both processes may
write at once, and the second can be ended at any moment.
"""

import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from numba.core import event  # documented, as Numba's "Event API"

# The second process ends when its standard input closes, as that does however the first one ends. Its priority is the
# lowest, so that it does not slow the fits whose time is being measured.
_PROGRAM = """
import importlib, os, sys, threading
threading.Thread(target=lambda: (os.read(0, 1), os._exit(0)), daemon=True).start()
if hasattr(os, "nice"):
    os.nice(19)
module, function, *arguments = sys.argv[1:]
getattr(importlib.import_module(module), function)(*arguments)
"""


@contextmanager
def compiling_in_background(threads: int, function: Callable[..., object], *arguments: str) -> Iterator[None]:
    """If the block has to compile anything, run a module's function in a second process until the block ends.

    `threads` is the block's budget. With only one, no process is started.
    """
    starter = _Starter([function.__module__, function.__name__, *arguments], threads > 1 and _can_run_python())
    try:
        with event.install_listener("numba:compile", starter):
            yield
    finally:
        if starter.process is not None:
            with starter.process:
                starter.process.kill()


def _can_run_python() -> bool:
    """In an application that is frozen or that embeds Python, the executable is the application itself."""
    return Path(sys.executable or "").name.lower().startswith("python") and not getattr(sys, "frozen", False)


class _Starter(event.Listener):
    """Starts the process at the first compilation. Numba sends no event when it loads a function from the cache."""

    def __init__(self, arguments: list[str], may_start: bool) -> None:
        self._arguments = arguments
        self._may_start = may_start
        self.process: subprocess.Popen[bytes] | None = None

    def on_start(self, _: event.Event) -> None:
        if not self._may_start:
            return
        self._may_start = False
        # With -P and this path, the second process imports from the same places as this one and from no others.
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path)), "OMP_NUM_THREADS": "1"}
        with suppress(OSError):  # the process only saves time
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-c", _PROGRAM, *self._arguments],
                env=environment,
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
            )

    def on_end(self, _: event.Event) -> None:
        pass
