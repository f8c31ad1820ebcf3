"""A result with a row for each row of a pandas table has that table's index, unless it is an array."""

import inspect

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_index_equal
from sklearn.base import is_classifier

import islay
from islay.catalog import ESTIMATORS, estimator_class

RETURN_FRAMES = {"predict_interval", "predict_terms"}


def methods_of_rows(model):
    """Yield the names of the public methods that need only X. `explain` also needs a background."""
    for name, _ in inspect.getmembers(type(model), inspect.isfunction):
        if not name.startswith(("_", "fit", "plot", "score", "explain")) and hasattr(model, name):
            parameters = inspect.signature(getattr(model, name)).parameters.values()
            if [parameter.name for parameter in parameters if parameter.default is parameter.empty] == ["X"]:
                yield name


@pytest.mark.parametrize("name", sorted(ESTIMATORS))
def test_results_follow_a_shuffled_or_duplicated_index(name, mixed, rng):
    table, model = mixed.assign(y=mixed.a > 0 if "Maximal" in name else mixed.y), estimator_class(name)()
    model.set_params(formula=f"{'y' if is_classifier(model) else 'z'} ~ a + b + g").fit(table)
    order = rng.permutation(len(table))
    shuffled = table.iloc[order]
    indexes = shuffled.index, pd.Index(order % 7, name="site"), pd.MultiIndex.from_frame(shuffled[["g", "k"]])
    for method in methods_of_rows(model):
        whole = getattr(model, method)(table)
        if not isinstance(whole, np.ndarray | pd.DataFrame | pd.Series) or len(whole) != len(table):
            continue
        assert isinstance(whole, np.ndarray) == (method not in RETURN_FRAMES), method
        wanted = np.asarray(whole)[order]
        for index in indexes:
            found = getattr(model, method)(shuffled.set_axis(index))
            (assert_allclose if wanted.dtype == float else assert_array_equal)(found, wanted)
            if method in RETURN_FRAMES:
                assert_index_equal(found.index, index)


def test_an_interval_can_be_assigned_to_its_rows(mixed):
    model, rows = islay.LinearRegression("z ~ a").fit(mixed), mixed.sample(frac=1, random_state=0)
    rows["fit"] = model.predict_interval(rows)["fit"]
    assert_allclose(rows["fit"], model.predict(rows))
    labelled = rows.set_index("g")
    for table in (labelled[:0], labelled[:1]):
        assert_index_equal(model.predict_interval(table).index, table.index)
    assert_index_equal(model.predict_interval({"a": labelled.a}).index, labelled.index)
    model.predict_interval(labelled).index.name = "other"
    assert labelled.index.name == "g"
