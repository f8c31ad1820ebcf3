"""The `islay` command. Results go to standard output, and all else to standard error."""

import io
import sys
import warnings

from islay.cli.commands import app
from islay.cli.terminal import say
from islay.errors import IslayError


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    warnings.showwarning = lambda message, *_, **__: say(f"Warning: {message}")
    try:
        app(prog_name="islay")
    except IslayError as error:
        say(f"Error: {error}")
        sys.exit(2)
    except MemoryError:
        say("Error: there is not enough memory for this. Use fewer rows or columns.")
        sys.exit(2)
