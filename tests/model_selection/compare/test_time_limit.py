"""The time limit, on a clock that moves only by a set time for each fit."""

from collections import Counter

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import islay
from islay.base.estimator import Estimator
from islay.catalog import short_name
from islay.runtime import clock


class FitTimes(dict):
    """The seconds that a fit of each model takes. A fit notices a deadline every tenth of a second."""

    def __init__(self):
        self.now = 0.0
        self.n_fits = Counter()
        self.n_columns = {}


@pytest.fixture
def fit_times(monkeypatch):
    fit_times, fit_to = FitTimes(), Estimator._fit_to

    def timed_fit(model, training, options, job):
        name = short_name(model)
        fit_times.n_fits[name] += 1
        fit_times.n_columns[name] = training.design.width
        for _ in range(round(10 * fit_times.get(name, 0))):
            fit_times.now += 0.1
            job.report()
        return fit_to(model, training, options, job)

    monkeypatch.setattr(clock, "now", lambda: fit_times.now)
    monkeypatch.setattr(Estimator, "_fit_to", timed_fit)
    return fit_times


def test_a_slow_model_neither_breaks_the_limit_nor_takes_the_time_of_others(mixed, fit_times):
    fit_times.update(linear=34, gam=0.1, tree=0.1, knn=0.1)
    result = islay.compare("z ~ a + b", mixed, models=["linear", "gam", "tree", "knn"], time_limit=15, n_jobs=1)
    assert fit_times.now <= 15
    assert result.validations.keys() == {"baseline", "gam", "tree", "knn"}
    assert "by the time limit" in result.left_out["linear"]
    assert result.verdict.endswith("This says nothing of linear, which did not finish.")


@pytest.mark.parametrize("limit", [20, 40, 80, 160, 1000])
def test_the_limit_holds_with_the_final_fit_and_more_time_is_never_wasted(mixed, fit_times, limit):
    fit_times.update(linear=0.1, gam=0.5, tree=0.2, knn=1)
    result = islay.compare("z ~ a + b", mixed, models=["linear", "gam", "tree", "knn"], time_limit=limit, n_jobs=1)
    assert fit_times.now <= limit
    assert {"linear", "gam", "tree"} <= result.validations.keys()
    assert ("tree" in result.tunings) == (limit >= 40)
    assert ("tree: There was no time for tuning." in result.notes) == (limit < 40)
    assert "knn" in result.tunings or limit < 1000


def test_a_model_that_alone_ran_says_nothing_of_the_table(rng, fit_times):
    fit_times.update(dict.fromkeys(["gam", "boosting", "forest", "bagging", "knn", "linear"], 50))
    result = islay.compare(
        None, rng.normal(size=(200, 3)), rng.normal(size=200), models=["tree", "boosting"], time_limit=20, n_jobs=1
    )
    assert result.verdict.startswith("Only tree ran")
    assert "This says nothing of boosting" in result.verdict


def test_a_hopeless_model_is_dropped_without_changing_any_error(rng, fit_times):
    X = rng.normal(size=(2000, 6))
    y, options = X.sum(axis=1) + rng.normal(size=2000) / 10, {"models": ["linear", "knn", "bagging"], "n_jobs": 1}
    options["grids"] = {"knn": {}, "bagging": {"n_estimators": [5]}}
    fit_times.update(knn=1, bagging=1)
    hurried = islay.compare(None, X, y, time_limit=30, **options)
    assert "After 1 fold" in hurried.left_out["knn"]
    assert fit_times.n_fits["knn"] == 1
    assert np.isnan(hurried.table.set_index("model").error["knn"])
    whole = islay.compare(None, X, y, time_limit=None, **options)
    assert whole.left_out == {}
    assert_array_equal(hurried.validations["linear"].fold_errors, whole.validations["linear"].fold_errors)


@pytest.mark.parametrize(("seconds", "is_dropped"), [(5, True), (1, False)])
def test_a_slow_model_far_behind_the_baseline_gets_only_its_pilot_fold(rng, fit_times, seconds, is_dropped):
    # With 19 columns for 21 training rows, a GAM's linear part alone follows the noise.
    X, y = rng.integers(0, 2, (24, 19)).astype(float), rng.normal(size=24)
    fit_times.update(gam=seconds)
    result = islay.compare(None, X, y, n_jobs=1)
    assert ("gam" in result.left_out) == is_dropped
    assert fit_times.n_fits["gam"] == (1 if is_dropped else 10)
    assert result.best_name == "baseline"


def test_thousands_of_levels_give_no_model_thousands_of_columns(rng, fit_times):
    table = pd.DataFrame(
        {"x": rng.normal(size=7500), "f": rng.integers(0, 1000, 7500), "g": rng.integers(0, 2500, 7500)}
    )
    table = table.astype({"f": str, "g": str}).assign(y=table.x + rng.normal(size=7500))
    models = {"linear": "linear", "gam": "gam", "knn": islay.KNNRegressor(), "svm": islay.SVMRegressor()}
    result = islay.compare("y ~ .", table, models=models, cv=2)
    assert result.left_out == {}
    assert fit_times.n_columns["linear"] <= 500
    assert max(fit_times.n_columns[name] for name in ("gam", "knn", "svm")) <= 200
    assert "pools the rare levels of 'f'" in str(result)
    assert result.validations[result.best_name].error < 1.05


def test_compiling_is_not_counted(monkeypatch):
    seconds = iter([0.0, 1.0, 30.0, 32.0])
    monkeypatch.setattr(clock, "monotonic", lambda: next(seconds))
    monkeypatch.setattr(clock, "_state", (0.0, None))
    start = clock.now()
    with clock.paused():
        assert clock.now() == start + 1
    assert clock.now() == start + 3
