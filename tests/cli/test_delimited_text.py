import csv
import io

import numpy as np
import pandas as pd
import pytest

from islay.cli import delimited_text
from islay.cli.delimited_text import to_delimited


@pytest.mark.parametrize("separator", [",", "\t"])
def test_the_text_is_what_the_csv_module_writes(separator, monkeypatch):
    monkeypatch.setattr(delimited_text, "_BLOCK_ROWS", 700)
    random = np.random.default_rng(0)
    edges = [0.0, -0.0, 1.0, 1e-4, 1e-5, 999999999.5, 1e9 + 0.5, 1e16, np.inf, -np.inf, np.nan]
    numbers = [*edges, *(random.normal(size=2000) * 10.0 ** random.integers(-20, 20, 2000)).tolist()]
    words = [["a", "b,c", 'd"e', "f\ng", "h\ti", "é", None][index] for index in random.integers(7, size=len(numbers))]
    columns = {"x, y": numbers, "word": words, "count": random.integers(-(2**62), 2**62, len(numbers)).tolist()}
    expected = io.StringIO()
    rows = ([None if cell != cell else cell for cell in row] for row in zip(*columns.values(), strict=True))
    csv.writer(expected, delimiter=separator, lineterminator="\n").writerows([columns, *rows])
    assert to_delimited(pd.DataFrame(columns), separator, True).split("\n") == expected.getvalue().split("\n")


def test_a_missing_value_in_the_only_column_is_still_a_row():
    assert to_delimited(pd.DataFrame({"x": [0.5, np.nan]}), ",", False) == '0.5\n""\n'


def test_a_table_with_no_rows_is_its_header():
    assert to_delimited(pd.DataFrame({"x": [0.5], "y": ["a"]})[:0], ",", True) == "x,y\n"
