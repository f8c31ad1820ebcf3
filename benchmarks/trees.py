"""Forests against oneDAL and ranger; boosting against LightGBM and XGBoost."""

from functools import partial
from importlib import import_module

import numpy as np
import pandas as pd

from benchmarks import tables
from benchmarks.in_r import RPeer
from benchmarks.workload import Family, FrameWorkload, Workload


class OnCodes:
    """oneDAL takes neither factors nor missing values, so it gets the levels' codes, and a value beyond the others."""

    def __init__(self, estimator):
        self.estimator = estimator

    @staticmethod
    def _numbers(X):
        if not isinstance(X, pd.DataFrame):
            return X
        columns = [column.cat.codes if column.dtype == "category" else column for _, column in X.items()]
        return np.nan_to_num(np.column_stack(columns), nan=1e9)

    def fit(self, X, y):
        self.estimator.fit(self._numbers(X), y)
        return self

    def predict(self, X):
        return self.estimator.predict(self._numbers(X))


def _task(workload):
    return "Regressor" if workload.regression else "Classifier"


def _forest_settings(workload, columns):
    """R's defaults."""
    tried, least_split = (max(columns // 3, 1), 6) if workload.regression else (int(columns**0.5), 2)
    return {"max_features": tried, "min_samples_split": least_split, "random_state": 0, **workload.settings}


def _islay_forest(workload, columns):
    return getattr(import_module("islay"), "RandomForest" + _task(workload))(**_forest_settings(workload, columns))


def _onedal(workload, columns):
    forest = getattr(import_module("sklearnex.ensemble"), "RandomForest" + _task(workload))
    return OnCodes(forest(**_forest_settings(workload, columns), n_jobs=-1))


def _ranger(workload, columns):
    settings = _forest_settings(workload, columns)
    fit = (
        f"ranger(x = X, y = {'y' if workload.regression else 'factor(y)'}, num.trees = {settings['n_estimators']}, "
        f"mtry = {settings['max_features']}, min.node.size = {settings['min_samples_split'] - 1}, seed = 1, "
        "respect.unordered.factors = 'order', num.threads = threads, verbose = FALSE)"
    )
    predict = "predict(model, X_test, num.threads = threads, verbose = FALSE)$predictions"
    return RPeer("ranger", fit, predict if workload.regression else f"as.integer({predict}) - 1")


_BOOSTING = {"learning_rate": 0.1, "max_depth": 6, "max_leaf_nodes": 31, "min_samples_leaf": 20, "max_bins": 255}


def _islay_boosting(workload, columns):
    return getattr(import_module("islay"), "Boosting" + _task(workload))(**_BOOSTING | workload.settings)


def _lightgbm(workload, columns):
    settings = _BOOSTING | workload.settings
    names = {"max_leaf_nodes": "num_leaves", "min_samples_leaf": "min_child_samples", "max_bins": "max_bin"}
    renamed = {names.get(name, name): value for name, value in settings.items()}
    return getattr(import_module("lightgbm"), "LGBM" + _task(workload))(**renamed, n_jobs=-1, verbose=-1)


def _xgboost(workload, columns):
    """Its least leaf is a sum of curvatures, which counts rows in regression only; for classes it keeps its default."""
    settings = _BOOSTING | workload.settings
    return getattr(import_module("xgboost"), "XGB" + _task(workload))(
        n_estimators=settings["n_estimators"],
        learning_rate=settings["learning_rate"],
        max_depth=settings["max_depth"],
        max_leaves=settings["max_leaf_nodes"],
        grow_policy="lossguide" if settings["max_leaf_nodes"] < 2 ** settings["max_depth"] else "depthwise",
        min_child_weight=settings["min_samples_leaf"] if workload.regression else 1,
        max_bin=settings["max_bins"],
        enable_categorical=True,
        n_jobs=-1,
    )


def _trees(count, **settings):
    return {"n_estimators": count, **settings}


def _generated(name, rows, columns, settings, classes=2, shares=None):
    return Workload(name, partial(tables.clusters, rows + 20_000, columns, classes, shares), rows, settings)


def _friedman(name, rows, columns, settings):
    return Workload(name, partial(tables.friedman, rows + 20_000, columns), rows, settings, regression=True)


FORESTS = Family(
    [
        Workload("spam7", tables.spam7, 3_000, _trees(500)),
        Workload("caravan", tables.caravan, 4_000, _trees(500)),
        Workload("diamond-price", tables.diamond_price, 40_000, _trees(100), regression=True),
        Workload("diamond-cut", tables.diamond_cut, 40_000, _trees(100)),
        FrameWorkload("flights", tables.flights_as_they_are, 100_000, _trees(50)),
        _friedman("friedman", 100_000, 10, _trees(30)),
        _generated("narrow", 1_000_000, 3, _trees(6)),
        _generated("imbalanced", 50_000, 40, _trees(30), shares=[0.97, 0.03]),
        _generated("wide", 10_000, 500, _trees(50)),
        _generated("30-classes", 30_000, 20, _trees(30), classes=30),
    ],
    {"islay": _islay_forest, "oneDAL": _onedal, "ranger": _ranger},
)

BOOSTING = Family(
    [
        Workload("spam7", tables.spam7, 3_000, _trees(500, max_depth=3, max_leaf_nodes=8, learning_rate=0.03)),
        Workload("caravan", tables.caravan, 4_000, _trees(200, learning_rate=0.01)),
        Workload("diamond-price", tables.diamond_price, 40_000, _trees(300), regression=True),
        Workload("diamond-cut", tables.diamond_cut, 40_000, _trees(100)),
        FrameWorkload("flights", tables.flights_as_they_are, 300_000, _trees(100)),
        _friedman("friedman", 1_000_000, 10, _trees(100)),
        _generated("narrow", 1_000_000, 3, _trees(100)),
        _generated("imbalanced", 200_000, 40, _trees(100, max_leaf_nodes=64), shares=[0.97, 0.03]),
        _generated("wide", 10_000, 500, _trees(100)),
        _generated("30-classes", 30_000, 20, _trees(50), classes=30),
    ],
    {"islay": _islay_boosting, "LightGBM": _lightgbm, "XGBoost": _xgboost},
)
