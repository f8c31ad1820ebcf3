"""LDA, QDA, least squares and logistic regression. islay's fits include their covariances; the peers' do not."""

from functools import partial
from importlib import import_module

import numpy as np

from benchmarks import tables
from benchmarks.accuracy_tables import Table
from benchmarks.workload import Family, RawWorkload, ScaledDummiesWorkload, Workload

# Gradient tolerances at which the peers' coefficients agree with the optimum to about six digits.
TOLERANCE = 1e-8
LOGISTIC = {"C": float("inf"), "tol": TOLERANCE, "max_iter": 2000}
PEERS = {
    "LDA": {
        "sklearn": ("sklearn.discriminant_analysis", "LinearDiscriminantAnalysis", {"solver": "lsqr"}),
        "sklearn, other solver": ("sklearn.discriminant_analysis", "LinearDiscriminantAnalysis", {"solver": "eigen"}),
    },
    "QDA": {
        "sklearn": (
            "sklearn.discriminant_analysis",
            "QuadraticDiscriminantAnalysis",
            {"solver": "eigen", "tol": 1e-12},
        ),
    },
    "LinearRegression": {
        "sklearn": ("sklearn.linear_model", "Ridge", {"alpha": 0, "solver": "cholesky"}),
        "oneDAL": ("sklearnex.linear_model", "LinearRegression", {}),
        "glum": ("glum", "GeneralizedLinearRegressor", {"alpha": 0, "drop_first": True}),
    },
    "LogisticRegression": {
        "sklearn": ("sklearn.linear_model", "LogisticRegression", LOGISTIC | {"solver": "newton-cholesky"}),
        "sklearn, other solver": ("sklearn.linear_model", "LogisticRegression", LOGISTIC),
        "oneDAL": ("sklearnex.linear_model", "LogisticRegression", LOGISTIC),
        "glum": ("benchmarks.classical", "GlumClassifier", {}),
    },
}
PEER_NAMES = ("sklearn", "sklearn, other solver", "oneDAL", "glum")


class GlumClassifier:
    def __init__(self):
        glum = import_module("glum")
        self.model = glum.GeneralizedLinearRegressor(
            family="binomial", alpha=0, drop_first=True, gradient_tol=TOLERANCE
        )

    def fit(self, X, y):
        self.model.fit(X, y)
        return self

    def predict(self, X):
        return self.model.predict(X) > 0.5


def _islay(workload, columns):
    return getattr(import_module("islay"), workload.settings["model"])()


def _peer(name, workload, columns):
    module, estimator, settings = PEERS[workload.settings["model"]][name]
    return getattr(import_module(module), estimator)(**settings)


def workload(model, name, table, rows, also_left_out=(), kind=Workload):
    left_out = (*(peer for peer in PEER_NAMES if peer not in PEERS[model]), *also_left_out)
    short = {"LinearRegression": "ols", "LogisticRegression": "logistic"}.get(model, model.lower())
    return kind(f"{short}-{name}", table, rows, {"model": model}, short == "ols", left_out, test_rows=200_000)


def _generated(model, name, rows, columns, classes=2):
    total = rows + min(rows, 200_000)
    if model == "LinearRegression":
        return workload(model, name, partial(tables.friedman, total, columns), rows)
    return workload(model, name, partial(tables.clusters, total, columns, classes), rows, ("glum",) * (classes > 2))


def _attrition():
    """Every row of one level has the same class, so the table is partly separated."""
    return Table("modeldata", "attrition", "Attrition").read()


def _with_outliers():
    """One row in 5,000 has a value that is 100,000 times too large."""
    X, y = tables.clusters(70_000, 20)
    rows = np.arange(0, len(X), 5_000)
    X[rows, np.arange(len(rows))] *= 1e5
    return X, y


FAMILY = Family(
    [
        workload("LinearRegression", "diamonds", tables.diamond_price, 40_000),
        _generated("LinearRegression", "small", 3_000, 10),
        _generated("LinearRegression", "wide", 20_000, 500),
        _generated("LinearRegression", "large", 1_000_000, 50),
        workload("LogisticRegression", "spam7", tables.spam7, 3_000),
        workload("LogisticRegression", "flights", tables.late_flights, 250_000),
        _generated("LogisticRegression", "wide", 20_000, 300),
        _generated("LogisticRegression", "5-classes", 100_000, 20, 5),
        _generated("LogisticRegression", "large", 1_000_000, 50),
        workload("LogisticRegression", "separated", _attrition, 1_200, ("glum",), ScaledDummiesWorkload),
        workload("LogisticRegression", "outliers", _with_outliers, 50_000, kind=RawWorkload),
        workload("LDA", "caravan", tables.caravan, 5_500),
        workload("LDA", "flights", tables.late_flights, 250_000),
        _generated("LDA", "30-classes", 100_000, 40, 30),
        _generated("LDA", "large", 1_000_000, 50),
        workload("QDA", "spam7", tables.spam7, 3_000),
        _generated("QDA", "30-classes", 100_000, 40, 30),
        _generated("QDA", "wide", 20_000, 300),
        _generated("QDA", "large", 1_000_000, 50),
    ],
    {"islay": _islay} | {name: partial(_peer, name) for name in PEER_NAMES},
)
