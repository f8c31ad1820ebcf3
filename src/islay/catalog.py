"""The one table of models by name, for `load` and the command line. It imports a family only when asked."""

import os
from dataclasses import dataclass
from importlib import import_module
from typing import Any

from islay.errors import InputTypeError, ModelFileError, OptionError, listing, suggestion

ESTIMATORS = {
    "LinearRegression": "islay.linear.regression",
    "LogisticRegression": "islay.linear.logistic",
    "LDA": "islay.discriminant.estimators",
    "QDA": "islay.discriminant.estimators",
    "KNNClassifier": "islay.neighbors.estimators",
    "KNNRegressor": "islay.neighbors.estimators",
    "GAMClassifier": "islay.gam.estimators",
    "GAMRegressor": "islay.gam.estimators",
    "TreeClassifier": "islay.trees.single",
    "TreeRegressor": "islay.trees.single",
    "BaggingClassifier": "islay.trees.forests",
    "BaggingRegressor": "islay.trees.forests",
    "RandomForestClassifier": "islay.trees.forests",
    "RandomForestRegressor": "islay.trees.forests",
    "BoostingClassifier": "islay.trees.boosting",
    "BoostingRegressor": "islay.trees.boosting",
    "MaximalMarginClassifier": "islay.svm.margin_classifiers",
    "SupportVectorClassifier": "islay.svm.margin_classifiers",
    "SVMClassifier": "islay.svm.kernel_machines",
    "SVMRegressor": "islay.svm.kernel_machines",
}


@dataclass(frozen=True)
class Model:
    """The estimators that a short name stands for."""

    classification: str | None
    regression: str | None = None


MODELS = {
    "linear": Model(None, "LinearRegression"),
    "logistic": Model("LogisticRegression"),
    "lda": Model("LDA"),
    "qda": Model("QDA"),
    "knn": Model("KNNClassifier", "KNNRegressor"),
    "gam": Model("GAMClassifier", "GAMRegressor"),
    "tree": Model("TreeClassifier", "TreeRegressor"),
    "bagging": Model("BaggingClassifier", "BaggingRegressor"),
    "forest": Model("RandomForestClassifier", "RandomForestRegressor"),
    "boosting": Model("BoostingClassifier", "BoostingRegressor"),
    "margin": Model("MaximalMarginClassifier"),
    "svc": Model("SupportVectorClassifier"),
    "svm": Model("SVMClassifier", "SVMRegressor"),
}


def estimator_class(name: str) -> Any:
    return getattr(import_module(ESTIMATORS[name]), name)


def short_name(estimator: Any) -> str:
    """Of an estimator's class."""
    return next(name for name, model in MODELS.items() if estimator._stored_name() in vars(model).values())


def model_named(name: str) -> Model:
    if name not in MODELS:
        raise OptionError(f"There is no model {name!r}. {suggestion(name, MODELS, 'models')}")
    return MODELS[name]


def load(path: str | os.PathLike[str]) -> Any:
    """Open a model that `save` wrote. The file is checked in full, and nothing in it is run.

    Parameters
    ----------
    path : str or path

    Raises
    ------
    ModelFileError
        If the file is missing, damaged, not a model, or from a later version of islay.

    Examples
    --------
    >>> import islay, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     islay.LDA("species ~ .").fit(islay.read_table("example:iris")).save(f"{folder}/iris.islay")
    ...     islay.load(f"{folder}/iris.islay")
    LDA(formula='species ~ .')
    """
    from islay.store.archive import open_archive

    if not isinstance(path, str | os.PathLike):
        raise InputTypeError(f"load takes the path of a model file, not a {type(path).__name__}.")
    with open_archive(path) as (content, arrays):
        name = str(content.get("model"))
        if name not in ESTIMATORS:
            raise ModelFileError(f"it holds a model, {listing([name])}, that this version of islay does not have")
        return estimator_class(name)._restore(content, arrays)
