"""The book's labs run, and make the gallery's figures."""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from examples.chapter4_classification import errors_in

ROOT = Path(__file__).parents[1]


def figures_in_gallery(script):
    (section,) = (part for part in (ROOT / "docs/gallery.md").read_text().split("\n## ") if script.name in part)
    return set(re.findall(r"images/(.*?)\)", section))


# test_lab_numbers.py runs the labs of chapters 3, 5 and 6.
@pytest.mark.parametrize("script", sorted(ROOT.glob("examples/chapter[!356]*.py")), ids=lambda script: script.stem)
def test_a_lab_draws_its_part_of_the_gallery(script, tmp_path):
    result = subprocess.run([sys.executable, "-W", "error::UserWarning", script], cwd=tmp_path, capture_output=True)
    assert result.returncode == 0, result.stderr.decode()
    assert {path.name for path in tmp_path.iterdir()} == figures_in_gallery(script)


@pytest.mark.parametrize(
    ("scenario", "winners"),
    [
        ("normal", {"LDA", "logistic"}),
        ("correlated normal", {"LDA", "logistic"}),
        ("heavy-tailed", {"LDA", "logistic"}),
        ("opposite correlations", {"QDA"}),
        ("quadratic logit", {"QDA"}),
        ("complicated", {"KNN, tuned"}),
    ],
)
def test_the_scenarios_give_the_books_order(scenario, winners):
    errors = {name: np.mean(own) for name, own in errors_in(scenario, repeats=40).items()}
    assert set(sorted(errors, key=errors.get)[: len(winners)]) == winners
    assert errors["KNN, tuned"] < errors["1-NN"]
