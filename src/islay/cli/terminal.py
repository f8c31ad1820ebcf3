"""Talking to the person at the terminal."""

import json
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from islay.reporting.text import printable

if TYPE_CHECKING:
    from islay.reporting.summary import Summary


def say(message: str) -> None:
    """Print a message to standard error, with any control characters made visible."""
    print("\n".join(map(printable, message.split("\n"))), file=sys.stderr)


def print_summary(summary: "Summary", summary_format: str) -> None:
    """Print a summary as "text", "markdown", "latex" or "json"."""
    writers: dict[str, Callable[[], str]] = {
        "text": lambda: str(summary),
        "markdown": summary.to_markdown,
        "latex": summary.to_latex,
        "json": lambda: json.dumps(summary.to_dict(), indent=2),
    }
    print(writers[summary_format](), flush=True)


@contextmanager
def waiting(description: str) -> Iterator[None]:
    """Show a spinner during work of unknown length, if standard error is a terminal."""
    if not sys.stderr.isatty():
        yield
        return
    from rich.console import Console

    with Console(stderr=True).status(description):
        yield
