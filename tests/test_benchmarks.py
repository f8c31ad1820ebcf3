"""The benchmark command runs. No time is asserted."""

import subprocess
import sys
from pathlib import Path


def test_a_workload_prints_its_row_for_each_contender():
    command = [
        sys.executable,
        "-m",
        "benchmarks",
        "classical",
        "--only",
        "ols-small",
        "--contenders",
        "islay",
        "sklearn",
    ]
    printed = subprocess.check_output(command, cwd=Path(__file__).parents[1], text=True)
    ours, theirs = ([cell.strip() for cell in line.split("|")] for line in printed.splitlines() if "ols-small" in line)
    assert (ours[3], theirs[3]) == ("islay", "sklearn")
    assert ours[8] == theirs[8]  # the test loss
    assert "x the fastest peer" in printed


def test_the_survey_ranks_a_separated_table():
    command = [sys.executable, "-m", "benchmarks.cliffs", "--models", "logistic", "--only", "attrition"]
    printed = subprocess.check_output(command, cwd=Path(__file__).parents[1], text=True)
    assert "| logistic | attrition | 1,470 x 57 | frame |" in printed


def test_a_real_table_goes_from_file_to_predictions():
    command = [sys.executable, "-m", "benchmarks.real_tables", "--only", "airquality"]
    printed = subprocess.check_output(command, cwd=Path(__file__).parents[1], text=True)
    assert "1 of 1 went through, and 0 saved a constant" in printed
