"""Permutation importance and partial dependence, against scikit-learn's functions of those names.

"sklearn" is given the very model that islay explains, and "sklearn, own model" the like model of its own. The models
are fitted beforehand. The time under "fit" is that of five shuffles of every predictor, and the time under "predict"
that of the partial dependence of 1,000 rows on three predictors in turn, each on the grid that islay chooses.
"""

from functools import partial
from importlib import import_module

import numpy as np
from sklearn import ensemble, inspection, linear_model, neighbors, svm
from sklearn.base import clone

from benchmarks import tables
from benchmarks.workload import Family, Workload

TREES, REPEATS, SHUFFLED_ROWS, AVERAGED_ROWS, N_AXES = 100, 5, 4000, 1000, 3
FOREST = {"n_estimators": TREES, "min_samples_leaf": 5, "max_features": 0.33}
BOOSTING = {"max_leaf_nodes": 31, "learning_rate": 0.1, "min_samples_leaf": 20, "early_stopping": False}
# For each: islay's class and options, and scikit-learn's model if it has one.
MODELS = {
    "linear": ("LinearRegression", {}, linear_model.LinearRegression()),
    "logistic": ("LogisticRegression", {"alpha": 1}, linear_model.LogisticRegression(max_iter=1000)),
    "gam": ("GAMRegressor", {}, None),
    "forest": ("RandomForestRegressor", FOREST, ensemble.RandomForestRegressor(**FOREST)),
    "class-forest": ("RandomForestClassifier", FOREST, ensemble.RandomForestClassifier(**FOREST)),
    "boosting": (
        "BoostingRegressor",
        BOOSTING | {"n_estimators": TREES},
        ensemble.HistGradientBoostingRegressor(max_iter=TREES, **BOOSTING),
    ),
    "shallow-boosting": (
        "BoostingRegressor",
        BOOSTING | {"n_estimators": 500, "max_depth": 3},
        ensemble.HistGradientBoostingRegressor(max_iter=500, max_depth=3, **BOOSTING),
    ),
    "svm": ("SVMRegressor", {}, svm.SVR(gamma="auto")),
    "knn": ("KNNRegressor", {"n_neighbors": 10}, neighbors.KNeighborsRegressor(10)),
}


class Explainer:
    """`fit` measures the importances, and `predict` the partial dependence before it predicts the test rows."""

    def __init__(self, contender, workload, columns):
        name, options, peer = MODELS[workload.settings["model"]]
        self.model = (
            clone(peer) if contender == "sklearn, own model" else getattr(import_module("islay"), name)(**options)
        )
        self.is_islay, self.is_regression = contender == "islay", workload.regression
        self.n_fitted, self.predictions = 0, {}

    def fit(self, X, y):
        if self.n_fitted != len(y):  # The runner keeps the quickest call, which has no fit in it.
            self.model.fit(X, y)
            self.n_fitted, self.predictions, self.rows = len(y), {}, X[:AVERAGED_ROWS]
            grids = import_module("islay").LinearRegression().fit(X[:, :N_AXES], y)
            self.grids = [grids.partial_dependence(self.rows[:, :N_AXES], axis).index for axis in range(N_AXES)]
        X, y = X[:SHUFFLED_ROWS], y[:SHUFFLED_ROWS]
        if self.is_islay:
            self.model.permutation_importance(X, y, n_repeats=REPEATS)
        else:
            scoring = "neg_root_mean_squared_error" if self.is_regression else "neg_log_loss"
            inspection.permutation_importance(self.model, X, y, scoring=scoring, n_repeats=REPEATS, random_state=0)
        return self

    def predict(self, X):
        for axis, grid in enumerate(self.grids):
            if self.is_islay:
                self.model.partial_dependence(self.rows, axis, level=None)
            else:  # Its recursion for trees averages over the training rows of each node, which is another quantity.
                values = {axis: np.asarray(grid)}
                inspection.partial_dependence(self.model, self.rows, [axis], custom_values=values, method="brute")
        if len(X) not in self.predictions:
            self.predictions[len(X)] = self.model.predict(X)
        return self.predictions[len(X)]


def _workload(model, name, table, rows):
    left_out = ("sklearn, own model",) if MODELS[model][2] is None else ()
    is_regression = model not in ("logistic", "class-forest")
    return Workload(f"{model}-{name}", table, rows, {"model": model}, is_regression, left_out, test_rows=1000)


_FRIEDMAN = partial(tables.friedman, 12_000, 10)
_WIDE = partial(tables.friedman, 12_000, 50)
FAMILY = Family(
    [
        _workload("linear", "wide", _WIDE, 10_000),
        _workload("logistic", "caravan", tables.caravan, 4500),
        _workload("gam", "friedman", _FRIEDMAN, 10_000),
        _workload("forest", "friedman", _FRIEDMAN, 10_000),
        _workload("forest", "diamonds", tables.diamond_price, 10_000),
        _workload("class-forest", "cells", tables.cells, 1500),
        _workload("boosting", "wide", _WIDE, 10_000),
        _workload("boosting", "diamonds", tables.diamond_price, 10_000),
        _workload("shallow-boosting", "friedman", _FRIEDMAN, 10_000),
        _workload("svm", "diamonds", tables.diamond_price, 2000),
        _workload("knn", "friedman", _FRIEDMAN, 2000),
    ],
    {name: partial(Explainer, name) for name in ("islay", "sklearn", "sklearn, own model")},
)
