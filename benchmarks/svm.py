"""Support vector machines against libsvm and liblinear (in scikit-learn) and oneDAL (in its extension)."""

from functools import partial
from importlib import import_module

from benchmarks import tables
from benchmarks.workload import Family, Workload

CACHE_MB = 512
PEERS = ("libsvm", "oneDAL", "liblinear")
RADIAL = {"kernel": "radial"}
QUADRATIC = {"kernel": "polynomial", "degree": 2}
CUBIC = {"kernel": "polynomial", "degree": 3}
LINEAR = {"kernel": "linear"}


def _settings(workload, columns):
    return {"C": 1.0, "gamma": 1 / columns, "coef0": 1.0, "cache_size": CACHE_MB} | workload.settings


def _islay(workload, columns):
    import islay

    estimator = islay.SVMRegressor if workload.regression else islay.SVMClassifier
    # Dense tables arrive standardised, and islay pays for doing it again, as it does by default.
    return estimator(standardize=workload.name != "sparse", **_settings(workload, columns))


def _peer(module, workload, columns):
    settings = _settings(workload, columns)
    settings["kernel"] = {"radial": "rbf", "polynomial": "poly", "linear": "linear"}[settings["kernel"]]
    return getattr(import_module(module), "SVR" if workload.regression else "SVC")(**settings)


def _liblinear(workload, columns):
    return import_module("sklearn.svm").LinearSVC(loss="hinge", C=_settings(workload, columns)["C"])


def _clusters(name, rows, columns, settings, left_out=(), **shape):
    table = partial(tables.clusters, rows + min(rows, 20_000), columns, **shape)
    return Workload(name, table, rows, settings, left_out=left_out)


CONTENDERS = {
    "islay": _islay,
    "libsvm": partial(_peer, "sklearn.svm"),
    "oneDAL": partial(_peer, "sklearnex.svm"),
}

KERNEL = Family(
    [
        Workload("cells", tables.cells, 1_500, RADIAL),
        Workload("digits", tables.digits, 1_300, RADIAL),
        Workload("spam7", tables.spam7, 3_000, RADIAL),
        Workload("caravan", tables.caravan, 4_000, RADIAL),
        Workload("diamond-cut", tables.diamond_cut, 20_000, RADIAL),
        Workload("flights", tables.late_flights, 30_000, RADIAL),
        _clusters("narrow", 20_000, 3, RADIAL),
        _clusters("wide", 6_000, 500, RADIAL),
        _clusters("30-classes", 15_000, 40, RADIAL, classes=30),
        Workload("30-easy-classes", partial(tables.blobs, 6_000, 10, 30), 3_000, RADIAL),
        Workload("sparse", partial(tables.words, 10_000, 50_000), 5_000, RADIAL | {"gamma": 1.0}),
        _clusters("imbalanced", 30_000, 20, RADIAL, shares=[0.97]),
        _clusters("high-cost", 10_000, 10, RADIAL | {"C": 100.0}),
        _clusters("large", 100_000, 20, RADIAL, left_out=("libsvm",)),
        Workload("cells-cubic", tables.cells, 1_500, CUBIC),
        Workload("digits-cubic", tables.digits, 1_300, CUBIC),
        Workload("flights-quadratic", tables.late_flights, 20_000, QUADRATIC),
        _clusters("medium-cubic", 20_000, 20, CUBIC),
        Workload("spam7-book-quadratic", tables.spam7, 3_000, QUADRATIC | {"gamma": 1.0}),
        _clusters("wide-quadratic", 5_000, 200, QUADRATIC),
        Workload("diamond-price", tables.diamond_price, 20_000, RADIAL, regression=True),
        Workload("friedman", partial(tables.friedman, 20_000, 10), 10_000, RADIAL, regression=True),
    ],
    CONTENDERS,
)

LINEAR_KERNEL = Family(
    [
        Workload("caravan", tables.caravan, 4_000, LINEAR),
        Workload("digits", tables.digits, 1_300, LINEAR),
        Workload("flights", tables.late_flights, 20_000, LINEAR),
        _clusters("wide", 1_500, 500, LINEAR),
        Workload("30-easy-classes", partial(tables.blobs, 6_000, 10, 30), 3_000, LINEAR),
        _clusters("20k", 20_000, 20, LINEAR),
        _clusters("100k", 100_000, 20, LINEAR, left_out=("libsvm", "oneDAL")),
        _clusters("300k", 300_000, 20, LINEAR, left_out=PEERS),
        _clusters("1m", 1_000_000, 20, LINEAR, left_out=PEERS),
    ],
    CONTENDERS | {"liblinear": _liblinear},
    not_compared=("liblinear",),
)
