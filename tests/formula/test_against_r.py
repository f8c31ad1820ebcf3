"""Formulas on real tables, held to R's lm in memory, on Dask and after saving."""

import dask.dataframe as dd
import numpy as np
import pytest

import islay
from tests.reference import Case, case_names


def r_model(case):
    """Return the unfitted model. Tables with blanks are fitted by formulas that fill all of them."""
    return islay.LinearRegression(case.values["formula"], missing="impute")


def check(case, model):
    table = model.coefficient_table()
    names = [name for name in case.values["names"] if name != "(Intercept)"]
    assert model.design_names_.tolist() == names
    case.check(coef=table["estimate"], se=table["std_error"])


@pytest.mark.parametrize("name", case_names("formula_"))
def test_in_memory_and_after_saving(name, tmp_path):
    case = Case(name)
    model = r_model(case).fit(case.with_categoricals())
    check(case, model)
    model.save(tmp_path / "model")
    # Single rows of plain text have neither the levels, their order nor the statistics of the training rows.
    loaded = islay.load(tmp_path / "model")
    case.check(fitted=[loaded.predict(case.table[row : row + 1])[0] for row in range(10)])


@pytest.mark.parametrize("name", case_names("formula_"))
def test_on_dask(name):
    case = Case(name)
    check(case, r_model(case).fit(dd.from_pandas(case.with_categoricals(), 3)))


@pytest.mark.parametrize("name", case_names("formula_"))
def test_in_folds(name):
    case = Case(name)
    result = islay.cross_validate(r_model(case), case.with_categoricals(), cv=3)
    assert np.isfinite(result.error)
