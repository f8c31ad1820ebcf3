"""Subset selection, PCR and PLS. A workload with `folds` chooses its size by cross-validation, from up to `size`.

Every contender gets the same folds, which are runs of the shuffled rows.

leaps and scikit-learn have no such choice, so each gets the quickest loop that a user could write: one fit for each
fold, which gives the predictions of every size. scikit-learn's SequentialFeatureSelector refits for every candidate,
and is left out.
"""

from functools import partial
from importlib import import_module

import numpy as np
from sklearn.model_selection import KFold

from benchmarks import tables
from benchmarks.in_r import RPeer
from benchmarks.workload import Family, Workload

LEAPS = """
x <- as.matrix(X); sizes <- seq_len({size})
search <- function(rows) regsubsets(x[rows, ], y[rows], nvmax = {size}, method = "{method}", really.big = TRUE)
folds <- sort(rep_len(seq_len(max({folds}, 1)), nrow(x))); errors <- 0
for (k in seq_len({folds})) {{
  held <- cbind(`(Intercept)` = 1, x[folds == k, ]); truth <- y[folds == k]
  errors <- errors + sapply(coef(search(folds != k), sizes), function(b) sum((truth - held[, names(b)] %*% b)^2))
}}
whole <- search(TRUE)
coef(whole, which.min(if ({folds}) errors else summary(whole)$bic))
"""
PLS = """
x <- as.matrix(X)
folds <- if ({folds}) split(seq_along(y), sort(rep_len(seq_len({folds}), length(y))))
fit <- {fitter}(y ~ x, {size}, scale = TRUE, validation = if ({folds}) "CV" else "none", segments = folds)
b <- coef(fit, if ({folds}) which.min(fit$validation$PRESS) else {size}, intercept = TRUE)[, 1, 1]
b / c(1, fit$scale)
"""


def generated(rows, columns):
    """Columns that share ten factors, and a response that depends on a quarter of the first hundred."""
    generator = np.random.default_rng(0)
    X = generator.normal(size=(rows, 10)) @ generator.normal(size=(10, columns)) / 3
    X += generator.normal(size=X.shape)
    used = X[:, :100:4]
    return X, used @ generator.normal(size=used.shape[1]) + 2 * generator.normal(size=rows)


def _islay(workload, columns):
    method, size, folds = workload.settings.values()
    islay = import_module("islay")
    if method in ("pcr", "pls"):
        choice = {"max_components": size, "cv": KFold(folds)} if folds else {"n_components": size}
        return getattr(islay, method.upper())(**choice)
    choice = {"cv": KFold(folds)} if folds else {"criterion": "bic"}
    return islay.SubsetRegression(method=method, max_size=size, **choice)


def _leaps(workload, columns):
    settings = workload.settings | ({"method": "exhaustive"} if workload.settings["method"] == "best" else {})
    return RPeer("leaps", LEAPS.format(**settings), "model[1] + as.matrix(X_test[names(model)[-1]]) %*% model[-1]")


def _pls(workload, columns):
    fitter = {"pcr": "pcr", "pls": "plsr"}[workload.settings["method"]]
    return RPeer("pls", PLS.format(fitter=fitter, **workload.settings), "model[1] + as.matrix(X_test) %*% model[-1]")


class _SklearnComponents:
    def __init__(self, workload, columns):
        self.method, self.size, self.folds = workload.settings.values()

    def _path(self, X, y):
        """The intercepts and the slopes with 1, 2, ... components."""
        if self.method == "pls":
            pls = import_module("sklearn.cross_decomposition").PLSRegression(self.size).fit(X, y)
            steps = pls.x_rotations_ * pls.y_loadings_ * (pls._y_std / pls._x_std)[:, None]
        else:
            scaler = import_module("sklearn.preprocessing").StandardScaler()
            pca = import_module("sklearn.decomposition").PCA(self.size, random_state=0)
            scores = pca.fit_transform(scaler.fit_transform(X))
            steps = pca.components_.T * (y @ scores / np.square(scores).sum(axis=0)) / scaler.scale_[:, None]
        slopes = steps.cumsum(axis=1)
        return y.mean() - X.mean(axis=0) @ slopes, slopes

    def fit(self, X, y):
        errors = np.zeros(self.size)
        for fitted, held in KFold(self.folds).split(X) if self.folds else ():
            intercepts, slopes = self._path(X[fitted], y[fitted])
            errors += np.square(y[held, None] - intercepts - X[held] @ slopes).sum(axis=0)
        self.intercept, self.slopes = (part[..., errors.argmin() if self.folds else -1] for part in self._path(X, y))
        return self

    def predict(self, X):
        return self.intercept + import_module("sklearn.utils").check_array(X) @ self.slopes


def workload(method, name, table, rows, size, folds=10):
    settings = {"method": method, "size": size, "folds": folds}
    return Workload(f"{method}-{name}", table, rows, settings, regression=True)


def _generated(method, name, rows, columns, size, folds=10):
    return workload(method, name, partial(generated, rows + min(rows, 20_000), columns), rows, size, folds)


def _hitters():
    X, salary = tables._from_r("ISLR", "Hitters", "Salary")
    return X[~np.isnan(salary)], salary[~np.isnan(salary)]


def _meats():
    return tables._from_r("modeldata", "meats", "fat", without=["water", "protein"])


SUBSETS = Family(
    [
        workload("best", "hitters", _hitters, 200, 19),
        workload("best", "visits", tables.doctor_visits, 3_500, 15, folds=0),
        workload("best", "diamonds", tables.diamond_price, 40_000, 23),
        workload("backward", "meats", _meats, 170, 30),
        _generated("best", "deep", 1_000, 35, 35),
        _generated("forward", "long", 50_000, 100, 100),
        _generated("backward", "square", 2_000, 300, 100),
        _generated("forward", "wide", 200, 1_000, 30),
    ],
    {"islay": _islay, "leaps": _leaps},
)
COMPONENTS = Family(
    [
        *(workload(method, "meats", _meats, 170, 25) for method in ("pcr", "pls")),
        *(workload(method, "diamonds", tables.diamond_price, 40_000, 20) for method in ("pcr", "pls")),
        workload("pcr", "visits", tables.doctor_visits, 3_500, 5, folds=0),
        workload("pls", "hitters", _hitters, 200, 19),
        _generated("pcr", "long", 100_000, 100, 20, folds=0),
        _generated("pls", "long", 100_000, 100, 20),
        _generated("pcr", "square", 5_000, 1_000, 20),
        _generated("pls", "square", 5_000, 1_000, 10, folds=0),
        *(_generated(method, "wide", 200, 10_000, 20) for method in ("pcr", "pls")),
    ],
    {"islay": _islay, "pls": _pls, "sklearn": _SklearnComponents},
)
