"""`islay warmup`: small fits that between them reach every kernel, in each type that it is compiled for."""

import numpy as np
from scipy import sparse

import islay
from islay.cli.terminal import say, waiting


def warm_up() -> None:
    generator = np.random.default_rng(0)
    X = generator.normal(size=(70_000, 2))
    z = np.sin(2 * X[:, 0]) + X[:, 1] + generator.normal(size=len(X))
    wide = np.c_[X[:3000], generator.normal(size=(3000, 48))]
    for name, compile_family in [("linear models and GAMs", _glms), ("KNN", _knn), ("trees", _trees), ("SVMs", _svms)]:
        with waiting(f"Compiling {name}"):
            compile_family(X, wide, z)
        say(f"Ready: {name}.")


def _glms(X: np.ndarray, wide: np.ndarray, z: np.ndarray) -> None:
    for model in (islay.LogisticRegression(), islay.GAMClassifier()):
        model.fit(X, z > 0).predict_interval(X[:9])
    for rows in (wide, np.asfortranarray(wide), sparse.csr_array(wide * (wide > 2))):
        islay.LogisticRegression(alpha=1).fit(rows, z[: len(wide)] > 0)


def _knn(X: np.ndarray, wide: np.ndarray, z: np.ndarray) -> None:
    for rows in (X[: len(wide)], wide):
        islay.KNNClassifier().fit(rows, z[: len(wide)] > 0).predict(rows)


def _trees(X: np.ndarray, _: np.ndarray, z: np.ndarray) -> None:
    islay.TreeRegressor(ccp_alpha="cv").fit(X[:200], z[:200])
    for count in (200, 1000, len(X)):  # ranks take one, two or four bytes
        islay.RandomForestRegressor(n_estimators=2, importance=True).fit(X[:count], z[:count])
    for rounds in (30, 400):  # and so do the cuts of a long prediction
        islay.BoostingRegressor(n_estimators=rounds).fit(X[:3000], z[:3000]).predict(X)


def _svms(_: np.ndarray, wide: np.ndarray, z: np.ndarray) -> None:
    z = z[: len(wide)]
    islay.SVMClassifier().fit(wide[:600], np.digitize(z[:600], [-1, 0, 1]))
    for rows in (wide, sparse.csr_array(wide * (wide > 1.5))):
        for tolerance in (1e-3, 1e-9):  # single and double precision
            model = islay.SVMClassifier(tol=tolerance).fit(rows, z > 0)
            model.predict(rows)
            model.decision_function(rows)
