"""The models of the survey in `cliffs`, with the contenders and the settings that they have in the main benchmark.

To survey another model, add a row to `MODELS`.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from sklearn import tree
from sklearn.linear_model import LinearRegression

import islay
from benchmarks import bayes_loess, classical, gam, glm, knn, lasso, model_size, svm, trees
from benchmarks.workload import Family

MIN_VALUES_TO_SMOOTH = 30
N_COMPONENTS = 5


def numbers(y):
    return y if y.dtype.kind == "f" else None


def classes(y):
    """A numeric response is cut at its median, so that every table serves the classifiers."""
    return y > y.median() if y.dtype.kind == "f" else y


def counts(y):
    return y.round() if y.dtype.kind == "f" and y.min() >= 0 else None


def amounts(y):
    return y if y.dtype.kind == "f" and y.min() > 0 else None


def either(y):
    """A numeric response is standardised, so that a cost means the same on every table."""
    return (y - y.mean()) / y.std() if y.dtype.kind == "f" else y


def numbers_or_two_classes(y):
    return y if y.dtype.kind == "f" else y == y.mode()[0]


def all_columns(frame):
    return frame


def smoothable(count, frame):
    """The peers of GAMs and loess smooth every column, so they get the first few with enough distinct values."""
    quantities = frame.select_dtypes("number")
    return quantities.loc[:, quantities.nunique() >= MIN_VALUES_TO_SMOOTH].iloc[:, :count]


def enough_for_components(frame):
    return frame if frame.shape[1] >= N_COMPONENTS else frame.iloc[:, :0]


class Model(NamedTuple):
    name: str
    response: Callable  # turns a table's response into the model's, or into None if the table does not suit it
    family: Family
    peers: tuple[str, ...]  # among the family's contenders
    settings: dict
    max_rows: int = 10_000
    predictors: Callable = all_columns  # turns a table's predictors into the model's, of which there may be none
    peers_take_frames: bool = False


def _with(family, **contenders):
    """Return a family with further contenders, each a function that takes no arguments."""
    return Family([], family.contenders | {name: lambda *_, make=make: make() for name, make in contenders.items()})


def _single_tree(module, prefix, workload, columns):
    return getattr(module, prefix + ("Regressor" if workload.regression else "Classifier"))()


_TREES = Family(
    [], {"islay": partial(_single_tree, islay, "Tree"), "sklearn": partial(_single_tree, tree, "DecisionTree")}
)
_SOLVERS = ("sklearn", "sklearn, other solver")
_GLM_SOLVERS = tuple(name for name in glm.FAMILY.contenders if name.startswith("sklearn"))
_OLS = _with(classical.FAMILY, lstsq=LinearRegression)
_FIRTH = _with(classical.FAMILY, islay=partial(islay.LogisticRegression, firth="auto"))
_SVM_PEERS = ("oneDAL", "libsvm")
_GAM_PEERS = ("gamrs, fREML", "mgcv-rust, fREML")
_COMPONENTS = {"size": N_COMPONENTS, "folds": 0}
_LOESS = {"span": 0.75, "robust": False}

MODELS = [
    Model("ols", numbers, _OLS, ("sklearn", "lstsq"), {"model": "LinearRegression"}),
    Model("logistic", classes, classical.FAMILY, _SOLVERS, {"model": "LogisticRegression"}),
    Model("firth-auto", classes, _FIRTH, _SOLVERS, {"model": "LogisticRegression"}),
    Model("poisson", counts, glm.FAMILY, _GLM_SOLVERS, {"family": "poisson"}),
    Model("gamma", amounts, glm.FAMILY, _GLM_SOLVERS, {"family": "gamma"}),
    Model("lda", classes, classical.FAMILY, _SOLVERS, {"model": "LDA"}),
    Model("qda", classes, classical.FAMILY, ("sklearn",), {"model": "QDA"}),
    Model("naive-bayes", classes, bayes_loess.NAIVE_BAYES, ("sklearn",), {}),
    Model("lasso", numbers, lasso.FAMILY, ("sklearn",), {}, 3_000),
    *(
        Model(name, numbers, model_size.COMPONENTS, ("sklearn",), {"method": name} | _COMPONENTS)._replace(
            predictors=enough_for_components
        )
        for name in ("pcr", "pls")
    ),
    Model("knn", either, knn.FAMILY, ("oneDAL", "faiss", "sklearn"), knn.FIVE, 4_000),
    Model("gam", numbers_or_two_classes, gam.FAMILY, _GAM_PEERS, {}, 4_000, partial(smoothable, 4)),
    Model("loess", numbers, bayes_loess.LOESS, ("R, no statistics",), _LOESS, 4_000, partial(smoothable, 2)),
    Model("tree", either, _TREES, ("sklearn",), {}, 4_000),
    Model("forest", either, trees.FORESTS, ("oneDAL",), {"n_estimators": 20}, 4_000, peers_take_frames=True),
    Model(
        "boosting", either, trees.BOOSTING, ("LightGBM", "XGBoost"), {"n_estimators": 30}, 4_000, peers_take_frames=True
    ),
    Model("linear-svm", classes, svm.LINEAR_KERNEL, _SVM_PEERS, svm.LINEAR, 1_500),
    Model("svm", either, svm.KERNEL, _SVM_PEERS, svm.RADIAL, 3_000),
]
