"""K nearest neighbours, fit plus search, against oneDAL, faiss's exact index and scikit-learn."""

from functools import partial
from importlib import import_module

import numpy as np

from benchmarks import tables
from benchmarks.workload import Family, Workload


class Faiss:
    """faiss only searches, in float32; the vote is one NumPy call."""

    def __init__(self, n_neighbors, regression):
        self.faiss, self.k, self.regression = import_module("faiss"), n_neighbors, regression

    def fit(self, X, y):
        self.index, self.y = self.faiss.IndexFlatL2(X.shape[1]), y
        self.index.add(X)
        return self

    def predict(self, X):
        found = self.y[self.index.search(X, self.k)[1]]
        return (
            found.mean(axis=1)
            if self.regression
            else (found[..., None] == np.arange(self.y.max() + 1)).sum(1).argmax(1)
        )


def _islay(workload, columns):
    islay = import_module("islay")
    return (islay.KNNRegressor if workload.regression else islay.KNNClassifier)(**workload.settings)


def _peer(module, workload, columns):
    name = "KNeighborsRegressor" if workload.regression else "KNeighborsClassifier"
    return getattr(import_module(module), name)(**workload.settings, n_jobs=-1)


def _faiss(workload, columns):
    return Faiss(regression=workload.regression, **workload.settings)


def _clusters(name, rows, columns, queries, k=5, classes=2, left_out=()):
    table = partial(tables.clusters, rows + queries, columns, classes)
    return Workload(name, table, rows, {"n_neighbors": k}, left_out=left_out, test_rows=queries)


FIVE = {"n_neighbors": 5}
FAMILY = Family(
    [
        Workload("spam7", tables.spam7, 3_000, FIVE),
        Workload("caravan", tables.caravan, 4_000, FIVE),
        Workload("diamond-price", tables.diamond_price, 40_000, FIVE, regression=True),
        Workload("flights", tables.late_flights, 100_000, FIVE),
        _clusters("narrow", 1_000_000, 3, 200_000, left_out=("faiss",)),
        _clusters("medium", 100_000, 10, 20_000),
        _clusters("64-columns", 50_000, 64, 12_500),
        _clusters("wide", 10_000, 500, 2_500),
        _clusters("50-neighbours", 30_000, 20, 7_500, k=50, classes=10),
    ],
    {
        "islay": _islay,
        "sklearn": partial(_peer, "sklearn.neighbors"),
        "oneDAL": partial(_peer, "sklearnex.neighbors"),
        "faiss": _faiss,
    },
    is_lazy=True,
)
