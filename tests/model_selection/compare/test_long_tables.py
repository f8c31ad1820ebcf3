"""What a comparison spares itself on a long table, none of which may change a model's error or hide a good model."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_series_equal

import islay
from islay.base.estimator import Estimator
from islay.model_selection.compare.nested import NestedRun
from islay.model_selection.folds import FoldSplitter


def linear_table(rng, n_rows):
    table = pd.DataFrame(rng.normal(size=(n_rows, 3)), columns=["a", "b", "c"])
    return table.assign(y=table.a + table.b / 2 + rng.normal(size=n_rows) / 4)


@pytest.mark.parametrize(
    ("n_rows", "options", "n_folds"),
    [(4999, {}, 10), (5000, {}, 5), (5000, {"cv": 10}, 10), (5000, {"groups": np.arange(5000) // 50}, 10)],
)
def test_five_folds_are_the_default_from_5000_rows_or_groups(rng, n_rows, options, n_folds):
    result = islay.compare("y ~ .", linear_table(rng, n_rows), models=["linear"], **options)
    assert len(result.validations["linear"].fold_errors) == n_folds


def test_slow_models_far_behind_are_dropped_and_the_rest_are_unchanged(rng):
    table = linear_table(rng, 2000)
    result = islay.compare("y ~ .", table, cv=3)
    assert "so it was dropped" in result.left_out["forest"]
    assert result.best_name == "linear"
    alone = islay.cross_validate(islay.LinearRegression("y ~ ."), table, cv=3, metric="rmse")
    assert_allclose(result.validations["linear"].fold_errors, alone.fold_errors)


def test_a_slow_model_that_is_ahead_is_not_dropped(rng):
    X = rng.normal(size=(2000, 2))
    result = islay.compare(None, X, np.sin(2 * X[:, 0] * X[:, 1]) + rng.normal(size=2000) / 20, cv=3)
    assert result.best_name == "svm"


def test_the_importances_of_the_folds_own_models_are_those_of_new_fits(rng, monkeypatch):
    table, fits, fit_to = linear_table(rng, 5000), [], Estimator._fit_to
    result = islay.compare("y ~ .", table, models=["gam"])
    monkeypatch.setattr(Estimator, "_fit_to", lambda *arguments: fits.append(None) or fit_to(*arguments))
    importances = result.importances
    assert not fits
    monkeypatch.setattr(NestedRun, "_keeps_models", False)
    assert_series_equal(importances, islay.compare("y ~ .", table, models=["gam"]).importances)


@pytest.mark.parametrize("folds", [{}, {"groups": "site"}, {"ordered": "site"}])
def test_an_svm_is_tuned_on_some_of_the_training_rows_and_none_of_the_test_rows(rng, monkeypatch, folds):
    table, pairs, thinned = linear_table(rng, 8000).assign(site=np.arange(8000) // 40), [], FoldSplitter.thinned
    monkeypatch.setattr(
        FoldSplitter, "thinned", lambda self, split: pairs.append((split, thinned(self, split))) or pairs[-1][1]
    )
    islay.compare("y ~ a + b", table.assign(y=table.y > 0), models=["svc"], cv=2, **folds)
    assert any(len(after.train) < 0.6 * len(before.train) for before, after in pairs)
    for before, after in pairs:
        assert set(after.train) <= set(before.train)
        assert set(after.test) == set(before.test)
