"""The book's labs run, which checks the book's numbers that they assert, and they make the gallery's figures."""

import re
import runpy
from contextlib import chdir
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
SCENARIOS = ROOT / "examples/chapter4_scenarios.py"
# Matplotlib 3.9 calls pyparsing by names that are deprecated.
pytestmark = STRICT_WARNINGS = pytest.mark.filterwarnings("error::UserWarning", "ignore:'.* deprecated.* use '")


def run_lab(script, folder):
    """Run a lab in this process, which spares its imports, and return its variables."""
    with chdir(folder):
        variables = runpy.run_path(str(script), run_name="__main__")
    (section,) = (part for part in (ROOT / "docs/gallery.md").read_text().split("\n## ") if script.name in part)
    assert {path.name for path in folder.iterdir()} == set(re.findall(r"images/(.*?)\)", section))
    return variables


# test_lab_numbers.py runs the labs of chapters 3, 5 and 6.
@pytest.mark.parametrize(
    "script", sorted({*ROOT.glob("examples/chapter[!356]*.py")} - {SCENARIOS}), ids=lambda script: script.stem
)
def test_a_lab_gives_the_books_numbers_and_its_part_of_the_gallery(script, tmp_path):
    run_lab(script, tmp_path)


def test_the_scenarios_give_the_books_order(tmp_path):
    errors = run_lab(SCENARIOS, tmp_path)["mean_errors"]
    winners = {
        "normal": {"LDA", "logistic"},
        "correlated normal": {"LDA", "logistic"},
        "heavy-tailed": {"LDA", "logistic"},
        "opposite correlations": {"QDA"},
        "quadratic logit": {"QDA"},
        "complicated": {"KNN, tuned"},
        "unequal spreads, few rows": {"naive Bayes"},
    }
    assert {scenario: set(own.nsmallest(len(winners[scenario])).index) for scenario, own in errors.items()} == winners
    enough_rows = errors.drop(columns="unequal spreads, few rows")
    assert (enough_rows.loc["KNN, tuned"] < enough_rows.loc["1-NN"]).all()
    assert errors["normal"]["naive Bayes"] < errors["normal"]["QDA"]
    assert errors["correlated normal"]["naive Bayes"] > errors["correlated normal"]["QDA"]
