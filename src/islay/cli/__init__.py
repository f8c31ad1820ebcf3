"""The `islay` command. Results go to standard output, and all else to standard error."""

import atexit
import gc
import io
import os
import signal
import sys
import warnings

from islay.cli.commands import app
from islay.cli.terminal import say
from islay.errors import IslayError


def main() -> None:
    # Searching the libraries' objects for cycles, as they load and again at the end, takes a fifth of a short command.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    warnings.showwarning = lambda message, *_, **__: say(f"Warning: {message}")
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))  # so that an unfinished file is removed
    try:
        app(prog_name="islay")
    except IslayError as error:
        say(f"Error: {error}")
        sys.exit(2)
    except OSError as error:  # such as a full disk behind standard output
        say(f"Error: {error.strerror or error}{f': {error.filename!r}' if error.filename else ''}.")
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # or Python tries to write the rest as it exits
        sys.exit(2)
    except MemoryError:
        say("Error: there is not enough memory for this. Use fewer rows or columns.")
        sys.exit(2)
