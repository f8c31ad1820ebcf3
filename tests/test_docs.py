"""The examples in the README and the docs run, each page in an empty folder."""

import re
import shlex
import warnings
from decimal import Decimal
from pathlib import Path

import pytest

from tests.analysis_pages import ANALYSES, run_analysis, run_commands

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
REFERENCE_PAGES = [page for page in PAGES if page not in ANALYSES]
NUMBER = re.compile(r"(-?\d+(?:,\d{3})*(?:\.\d+)?(?:e[-+]\d+)?)")


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize(
    "page", [page for page in REFERENCE_PAGES if blocks(page, "python")], ids=lambda page: page.name
)
def test_python_examples(page, tmp_path, monkeypatch):
    """They run in this process, which spares importing the libraries for each page."""
    monkeypatch.chdir(tmp_path)
    with warnings.catch_warnings(action="default"):
        exec(compile("\n".join(blocks(page, "python")), page, "exec"), {"__name__": "__main__"})


def commands(page):
    return [block for block in blocks(page, "sh") if block.startswith("islay ")]


@pytest.mark.parametrize("page", [page for page in REFERENCE_PAGES if commands(page)], ids=lambda page: page.name)
def test_command_examples(page, run, tmp_path):
    """The README's run in a shell. The others run in this process, since each would spend two seconds on imports."""
    script = "".join(commands(page))
    if page.name == "README.md":
        run_commands(script, tmp_path)
        return
    for line in script.splitlines():
        run(shlex.join(shlex.split(line, comments=True)[1:]))


def agrees(shown, printed):
    """Spacing may differ, and so may a fraction's last digit or its seventh, which another machine's rounding moves."""
    first, second = (NUMBER.split(" ".join(text.split())) for text in (shown, printed))
    if first[::2] != second[::2]:
        return False
    for pair in zip(first[1::2], second[1::2], strict=True):
        one, other = (Decimal(number.replace(",", "")) for number in pair)
        place = min(one.as_tuple().exponent, other.as_tuple().exponent)
        if abs(one - other) > (max(Decimal(10) ** place, abs(one) / 10**6) if place < 0 else 0):
            return False
    return True


def test_only_spacing_and_rounding_may_differ():
    assert agrees("dose  1.848  7.14e-08 0.12345678\n", "dose 1.849 7.13e-08 0.12345671")
    for other in ("age 1.848 3,020", "dose 1.846 3,020", "dose -1.848 3,020", "dose 1.848 3,021", "dose 1.848", ""):
        assert not agrees("dose 1.848 3,020", other)


@pytest.mark.parametrize("page", ANALYSES, ids=lambda page: page.name)
def test_an_analysis_prints_and_draws_what_its_page_shows(page, tmp_path):
    steps = run_analysis(page, tmp_path)
    assert sum(step["shown"] is not None for step, _ in steps) == len(blocks(page, "(?:text|latex)")) > 0
    for step, printed in steps:
        assert agrees(step["shown"] or "", printed), (
            f"The page shows\n{step['shown']}\nbut its code prints\n{printed}\n"
            "If that is right, run `python -m tests.analysis_pages`, and reread the numbers in the page's prose."
        )
    assert {path.name for path in tmp_path.glob("*.png")} == set(re.findall(r"images/(.*?)\)", page.read_text()))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
