import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import KFold, TimeSeriesSplit

import islay
from islay.base.folds import inner_folds
from islay.design.folds import InnerFolds
from islay.glm.fold_sums import sum_by_fold
from islay.runtime.job import serial_job


def prepared(table):
    return islay.LinearRegression("y ~ x + g")._prepare(table, None, "w", serial_job())


@pytest.fixture
def table(rng):
    n_rows = 9000
    columns = {"x": rng.normal(50, 1, n_rows), "g": rng.integers(120, size=n_rows).astype(str)}
    return pd.DataFrame(columns | {"y": rng.normal(size=n_rows), "w": rng.integers(1, 4, n_rows)})


def test_random_folds_are_even_and_do_not_depend_on_the_blocks():
    folds = InnerFolds(7, seed=3)
    whole = folds.of_rows(0, 100)
    assert set(np.bincount(whole)) == {14, 15}
    assert (np.r_[folds.of_rows(0, 33), folds.of_rows(33, 67)] == whole).all()
    assert (InnerFolds(7, seed=4).of_rows(0, 100) != whole).mean() > 0.6


@pytest.mark.parametrize("is_partitioned", [False, True])
def test_each_fold_has_the_sums_of_its_rows(table, is_partitioned):
    training = prepared(dd.from_pandas(table, npartitions=3) if is_partitioned else table)
    sums = sum_by_fold(training.rows(serial_job()), inner_folds(4, training, 1))
    Z = np.column_stack([np.ones(len(table)), prepared(table).X - sums.center, table.y - sums.y_center])
    numbers = InnerFolds(4, 1).of_rows(0, len(table))
    for fold, gram in enumerate(sums.grams):
        np.testing.assert_allclose(gram, Z.T * (table.w.to_numpy() * (numbers == fold)) @ Z, atol=1e-8)


def test_copies_of_a_row_share_a_fold(table):
    numbers = inner_folds(5, prepared(pd.concat([table[:300]] * 2)), 0).of_rows(0, 600)
    assert (numbers[:300] == numbers[300:]).all()


def test_splits_must_divide_the_rows(table):
    training = prepared(table[:300])
    assert (inner_folds(KFold(3), training, 0).numbers == np.arange(300) // 100).all()
    with pytest.raises(islay.OptionError, match="each row once"):
        inner_folds(TimeSeriesSplit(3), training, 0)
