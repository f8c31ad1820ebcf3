"""pandas tables are read by several routes, which depend on their size and types. All must give the same columns."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

import islay
from islay.data.dates import calendar_part
from islay.data.table import as_table

SIZES = pytest.mark.parametrize("n_rows", [1, 7, 50, 5001])


def table_of(values, dtype, n_rows):
    """Return the values repeated down the column a, and a table of that with enough other columns to be read whole."""
    repeated = (values * n_rows)[:n_rows]
    return repeated, as_table(pd.DataFrame({"a": pd.Series(repeated, dtype=dtype)} | dict.fromkeys("bcdefg", 1)))


@SIZES
def test_numbers_of_every_type(n_rows):
    plain = ["int8", "uint64", "float32", "Sparse[int]"]
    nullable = ["float64", object, "Int8", "Float32", "int64[pyarrow]", pd.CategoricalDtype([3, 1])]
    for dtype in plain + nullable:
        values, table = table_of([3, 1] if dtype in plain else [None, 3, 1], dtype, n_rows)
        assert_array_equal(table.read(table.names, [], {})["a"], np.array(values, float), str(dtype))
        assert list(table.types(["a"])[1]) == ["a"] * isinstance(dtype, pd.CategoricalDtype)


@SIZES
def test_factors_of_every_type(n_rows):
    texts = [object, "string[python]", "string[pyarrow]", pd.ArrowDtype(pa.string()), "category"]
    cases = [(["b", None, "a"], dtype, ["a", "b"]) for dtype in texts] + [
        (["b", None, "a"], pd.CategoricalDtype(["z", "b", "a"]), ["b", "a"]),
        ([4, None, -1], pd.CategoricalDtype([4, 0, -1]), [4, -1]),
        ([4, None, -1], "Int64", [-1, 4]),
        ([127, -128], "int8", [-128, 127]),
        ([2.0, -1.0], float, [-1, 2]),
        ([1.5, 1.0, np.inf], float, [1, 1.5, np.inf]),
        ([2**62 + 1, 2**62], "int64", [2**62, 2**62 + 1]),
        ([True, None, False], "boolean", [False, True]),
    ]
    for distinct, dtype, order in cases:
        values, table = table_of(distinct, dtype, n_rows)
        factor, labels = table.read([], ["a"], {})["a"], [label for label in order if label in values]
        assert factor.labels.tolist() == labels, dtype
        assert factor.codes.tolist() == [-1 if value is None else labels.index(value) for value in values], dtype


def test_names_that_are_not_text():
    X = np.arange(6.0).reshape(3, 2)
    table = as_table(pd.DataFrame(X, columns=[1, 0]))
    assert_array_equal(table.read_as_typed(["0", "1"]).matrix, X[:, ::-1])
    with pytest.raises(islay.DataError, match="More than one column is called '1'"):
        as_table(pd.DataFrame(X, columns=[1, "1"]))


@pytest.mark.parametrize("n_times", [20, 3000])
def test_calendar_parts_against_pandas(rng, n_times):
    times = pd.to_datetime(rng.integers(-400 * 24, 400 * 24, n_times), unit="h")
    days = ((times - pd.Timestamp(0)) / pd.Timedelta(days=1)).to_numpy()
    parts = {"year": times.year, "month": times.month, "mday": times.day, "yday": times.day_of_year}
    for part, expected in (parts | {"hour": times.hour, "weekday": times.isocalendar().day.astype(int)}).items():
        assert_array_equal(calendar_part(days, part), expected)
        assert_array_equal(calendar_part(np.append(days, np.nan), part)[:-1], expected)
