"""Running the manual's worked analyses. `python -m tests.analysis_pages` rewrites their output and their figures.

A page's Python and shell blocks run in order, in one folder. A text or LaTeX block that directly follows one of them
shows what it prints.
"""

import io
import os
import re
import subprocess
import sys
import textwrap
from contextlib import chdir, redirect_stdout
from pathlib import Path
from tempfile import TemporaryDirectory

from PIL import Image

DOCS = Path(__file__).parents[1] / "docs"
ANALYSES = sorted(DOCS.glob("analysis-*.md"))
_LINES = r"(?:(?!```).*\n)*"
_STEP = re.compile(
    rf"^```(?P<language>python|sh)\n(?P<code>{_LINES})```\n(?:\n```(?:text|latex)\n(?P<shown>{_LINES})```\n)?",
    re.MULTILINE,
)
_WIDTH = 90
_N_COLOURS = 128  # a palette makes a figure's file about a third of the size


def run_commands(commands, folder):
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    result = subprocess.run(["sh", "-ec", commands], cwd=folder, env=environment, capture_output=True, encoding="utf-8")
    assert result.returncode == 0, result.stderr
    return result.stdout


def run_analysis(page, folder):
    """Return each block's match in the page, with what the block printed."""
    variables, steps = {"__name__": "__main__"}, []
    for step in _STEP.finditer(page.read_text()):
        with chdir(folder), redirect_stdout(io.StringIO()) as printed:
            if step["language"] == "python":
                exec(compile(step["code"], page, "exec"), variables)
            else:
                printed.write(run_commands(step["code"], folder))
        steps.append((step, printed.getvalue()))
    return steps


def _wrapped(line):
    """Wrap a long sentence, so that it can be read without scrolling. A table's rows, which are padded, stay whole."""
    return line if "  " in line else textwrap.fill(line, _WIDTH, break_on_hyphens=False, break_long_words=False)


def rewrite(page):
    text = page.read_text()
    with TemporaryDirectory() as folder:
        for step, printed in reversed(run_analysis(page, folder)):
            if step["shown"] is not None:
                lines = "".join(f"{_wrapped(line.rstrip())}\n" for line in printed.splitlines())
                text = text[: step.start("shown")] + lines + text[step.end("shown") :]
        for path in Path(folder).glob("*.png"):
            with Image.open(path) as figure:
                reduced = figure.convert("RGB").quantize(_N_COLOURS, Image.Quantize.MAXCOVERAGE)
                reduced.save(DOCS / "images" / path.name, optimize=True)
    page.write_text(text)


if __name__ == "__main__":
    for page in map(Path, sys.argv[1:]) if sys.argv[1:] else ANALYSES:
        rewrite(page)
