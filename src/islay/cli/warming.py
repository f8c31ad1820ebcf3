"""`islay warmup`: small fits that between them call every compiled function, with each type that it takes."""

import numpy as np
import pandas as pd
from scipy import sparse

import islay
from islay.cli.terminal import say, waiting
from islay.jit.background import compiling_in_background
from islay.runtime.cores import borrow_cores


def warm_up() -> None:
    """Compile everything. The trees are about half of it, so they come last, and a second core starts on them."""
    tables = _tables()
    with borrow_cores(None) as threads, compiling_in_background(threads, warm_trees):
        for name, compile_family in [
            ("linear models and GAMs", _warm_glms),
            ("naive Bayes and loess", _warm_bayes_and_loess),
            ("KNN", _warm_knn),
            ("SVMs", _warm_svms),
            ("trees", _warm_trees),
        ]:
            with waiting(f"Compiling {name}"):
                compile_family(*tables)
            say(f"Ready: {name}.")


def warm_trees() -> None:
    _warm_trees(*_tables())


def _tables() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return a long table, a wide one that has its first rows, and the response."""
    generator = np.random.default_rng(0)
    X = generator.normal(size=(70_000, 2))
    y = np.sin(2 * X[:, 0]) + X[:, 1] + generator.normal(size=len(X))
    return X, np.c_[X[:3000], generator.normal(size=(3000, 48))], y


def _warm_glms(X: np.ndarray, wide: np.ndarray, y: np.ndarray) -> None:
    for model in (islay.LogisticRegression(), islay.GAMClassifier()):
        model.fit(X, y > 0).predict_interval(X[:9])
    islay.GAMRegressor("y ~ s(x, z) + s(x, bs='tp')").fit({"x": X[:100, 0], "z": X[:100, 1], "y": y[:100]})
    islay.GLM(family="poisson").fit(X[:100], np.abs(y[:100]).round())
    islay.SubsetRegression(size=2).fit(wide[:100, :5], y[:100])
    islay.ElasticNetClassifier(alphas=3, cv=2).fit(wide[:30].repeat(2, axis=1), y[:30] > 0)
    for rows in (wide, np.asfortranarray(wide), sparse.csr_array(wide * (wide > 2))):
        islay.LogisticRegression(alpha=1).fit(rows, y[: len(wide)] > 0)


def _warm_bayes_and_loess(X: np.ndarray, _: np.ndarray, y: np.ndarray) -> None:
    table = pd.DataFrame({"number": X[:100, 0], "factor": X[:100, 1] > 0})
    islay.NaiveBayes(density="kernel").fit(table, y[:100] > 0).predict(table)
    islay.Loess().fit(X[:100], y[:100]).predict_interval(X[:9])


def _warm_knn(X: np.ndarray, wide: np.ndarray, y: np.ndarray) -> None:
    for rows in (X[: len(wide)], wide, sparse.eye_array(len(wide), format="csr").multiply(y[: len(wide), None])):
        islay.KNNClassifier().fit(rows, y[: len(wide)] > 0).predict(rows)


def _warm_trees(X: np.ndarray, _: np.ndarray, y: np.ndarray) -> None:
    islay.TreeRegressor(ccp_alpha="cv").fit(X[:200], y[:200]).explain(X[:9], X[:9])
    islay.TreeRegressor().fit(pd.DataFrame({"many_levels": pd.Categorical(np.arange(200) % 20)}), y[:200])
    for n_samples in (200, 1000, len(X)):  # ranks take one, two or four bytes
        islay.RandomForestRegressor(n_estimators=2, importance=True).fit(X[:n_samples], y[:n_samples])
    forest = islay.RandomForestRegressor(n_estimators=2).fit(X[:200], y[:200])
    forest.partial_dependence(X[:9], 0)
    for n_samples in (20, 1000):  # small trees and large ones
        islay.TreeRegressor().fit(X[:n_samples], y[:n_samples]).permutation_importance(X[:9], y[:9])
    for rounds in (30, 400):  # and so do the cuts of a long prediction
        islay.BoostingRegressor(n_estimators=rounds).fit(X[:3000], y[:3000]).predict(X)


def _warm_svms(_: np.ndarray, wide: np.ndarray, y: np.ndarray) -> None:
    y = y[: len(wide)]
    islay.SVMClassifier().fit(wide[:600], np.digitize(y[:600], [-1, 0, 1]))
    islay.SVMClassifier().fit(wide[:210], np.arange(210) % 70).predict(wide[:9])
    for rows in (wide, sparse.csr_array(wide * (wide > 1.5))):
        for tolerance in (1e-3, 1e-9):  # single and double precision
            model = islay.SVMClassifier(tol=tolerance).fit(rows, y > 0)
            model.predict(rows)
            model.decision_function(rows)
