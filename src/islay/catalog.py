"""The one table of the kinds of model, by the short names that `compare` and the command line use.

The table names each estimator's module and does not import it, so that importing islay stays fast. `load` is here
because it finds a model file's class in the same table.
"""

import math
import os
from dataclasses import dataclass, field, replace
from importlib import import_module
from typing import TYPE_CHECKING, Any

from islay.errors import InputTypeError, ModelFileError, OptionError, listing, suggestion

if TYPE_CHECKING:
    from islay.base.protocols import NativeEstimator

# The shapes of a decision boundary or a regression function, from the simplest (section 4.5).
LINEAR, CURVED, COMPLICATED = SHAPES = "linear", "moderately curved", "complicated"


@dataclass(frozen=True)
class ModelKind:
    """The estimators that a short name stands for, and how `compare` treats them."""

    module: str
    classification: str | None  # the name of the class for each task, if there is one
    regression: str | None
    shape: str  # the most flexible of SHAPES that it can fit
    complexity_rank: int  # of two tied models of one shape, the one with the lower rank is chosen
    run_order: int | None  # from 1, cheap models first; with None it runs only if the user lists it
    relative_cost: int = 1  # roughly its share of the time, for the progress bar
    min_cells_for_threads: int = 100_000  # on a table with fewer cells, running its folds in parallel gains nothing
    is_tuned: bool = True
    is_optional: bool = False  # it runs after the others, and so is the first to go without time
    is_screened: bool = False  # it is slow, so it may be dropped early if it is far behind
    tunes_on_sample: bool = False  # its cost grows with the square of the rows, and its best options hardly change
    max_dummies: int = 100  # about how many levels its large factors keep in total
    max_wide_columns: float = math.inf  # on a wide table with more columns, it runs only if the user lists it
    takes_any_levels: bool = False  # it pools or encodes rare levels itself
    fits_smooths: bool = False  # its formula gets a smooth for each numeric column
    averages_trees: bool = False  # more trees never overfit, so it gets as many as the table's length allows
    holds_out_rows: bool = False  # its `fit` takes `groups` and a validation table
    family_option: str | None = None  # the option by which it fits a GLM's family; with one it takes offsets too
    takes_link: bool = True  # if not, its families are the Gaussian, the Poisson and the binomial
    averages_responses: bool = False  # its predictions are means of training responses, so they suit any family
    defining: dict[str, Any] = field(default_factory=dict)  # what tells it from the other kinds of the same classes
    options: dict[str, Any] = field(default_factory=dict)  # where `compare` departs from the estimator's defaults

    @property
    def by_task(self) -> dict[str, str]:
        """The name of the class for each task that this kind of model does."""
        names = {"classification": self.classification, "regression": self.regression}
        return {task: name for task, name in names.items() if name}


_ELASTIC_NET = ModelKind(
    "islay.elastic_net.estimators", "ElasticNetClassifier", "ElasticNetRegressor", LINEAR,
    complexity_rank=5, run_order=None, is_tuned=False, max_dummies=500, family_option="family", takes_link=False,
    defining={"l1_ratio": 0.5}, options={"cv": 5, "alphas": 30, "n_iter_no_change": 3, "tol": 1e-3},
)  # fmt: skip

MODELS = {
    "linear": ModelKind(
        "islay.linear.regression", None, "LinearRegression", LINEAR,
        complexity_rank=1, run_order=1, max_dummies=500, max_wide_columns=0,
    ),
    "logistic": ModelKind(
        "islay.linear.logistic", "LogisticRegression", None, LINEAR,
        complexity_rank=2, run_order=2, is_tuned=False, max_dummies=200, max_wide_columns=0, options={"firth": "auto"},
    ),
    "glm": ModelKind(
        "islay.linear.generalized", None, "GLM", LINEAR,
        complexity_rank=2, run_order=None, is_tuned=False, max_dummies=500, max_wide_columns=0, family_option="family",
    ),
    "lasso": replace(_ELASTIC_NET, complexity_rank=4, run_order=3, defining={"l1_ratio": 1.0}),
    "ridge": replace(
        _ELASTIC_NET, run_order=3, defining={"l1_ratio": 0.0},
        options=_ELASTIC_NET.options | {"alpha_min_ratio": 1e-6},  # glmnet's last ridge is too heavy for a long table
    ),
    "elastic_net": _ELASTIC_NET,
    "subset": ModelKind(
        "islay.subsets.estimator", None, "SubsetRegression", LINEAR,
        complexity_rank=2, run_order=None, is_tuned=False, max_dummies=200,  # these three choose their own size
    ),
    "pcr": ModelKind(
        "islay.components.estimators", None, "PCR", LINEAR,
        complexity_rank=3, run_order=None, is_tuned=False, max_dummies=200,
    ),
    "pls": ModelKind(
        "islay.components.estimators", None, "PLS", LINEAR,
        complexity_rank=4, run_order=None, is_tuned=False, max_dummies=200,
    ),
    "lda": ModelKind(
        "islay.discriminant.estimators", "LDA", None, LINEAR,
        complexity_rank=3, run_order=3, max_dummies=200, max_wide_columns=200,
    ),
    "qda": ModelKind(
        "islay.discriminant.estimators", "QDA", None, CURVED,
        complexity_rank=6, run_order=4, is_optional=True, is_screened=True, max_wide_columns=0,
    ),
    "naive_bayes": ModelKind(
        "islay.discriminant.naive_bayes.estimator", "NaiveBayes", None, CURVED,
        complexity_rank=5, run_order=4, max_dummies=500,
    ),
    "loess": ModelKind(
        "islay.loess.estimator", None, "Loess", COMPLICATED,
        complexity_rank=8, run_order=None, relative_cost=3, min_cells_for_threads=10_000, max_dummies=50,
    ),
    "knn": ModelKind(
        "islay.neighbors.estimators", "KNNClassifier", "KNNRegressor", COMPLICATED,
        complexity_rank=9, run_order=9, relative_cost=3, min_cells_for_threads=10_000, is_optional=True,
        is_screened=True, max_wide_columns=1000, averages_responses=True,
    ),
    "gam": ModelKind(
        "islay.gam.estimators", "GAMClassifier", "GAMRegressor", CURVED,
        complexity_rank=7, run_order=5, relative_cost=3, min_cells_for_threads=10_000,
        is_tuned=False, max_dummies=200, max_wide_columns=0, fits_smooths=True, family_option="family",
    ),
    "tree": ModelKind(
        "islay.trees.cart.estimators", "TreeClassifier", "TreeRegressor", COMPLICATED,
        complexity_rank=8, run_order=6, relative_cost=3, max_wide_columns=1000, averages_responses=True,
        takes_any_levels=True, options={"min_samples_split": 10, "min_samples_leaf": 5},
    ),
    "bagging": ModelKind(
        "islay.trees.forest.estimators", "BaggingClassifier", "BaggingRegressor", COMPLICATED,
        complexity_rank=11, run_order=11, relative_cost=10, min_cells_for_threads=0, max_wide_columns=200,
        is_tuned=False, is_optional=True, is_screened=True, takes_any_levels=True, averages_trees=True,
        averages_responses=True,
    ),
    "forest": ModelKind(
        "islay.trees.forest.estimators", "RandomForestClassifier", "RandomForestRegressor", COMPLICATED,
        complexity_rank=12, run_order=8, relative_cost=15, min_cells_for_threads=0, is_screened=True,
        takes_any_levels=True, averages_trees=True, averages_responses=True,
    ),
    "boosting": ModelKind(
        "islay.trees.boosting.estimators", "BoostingClassifier", "BoostingRegressor", COMPLICATED,
        complexity_rank=13, run_order=7, relative_cost=25, min_cells_for_threads=2000, takes_any_levels=True,
        max_wide_columns=1000,
        family_option="loss", holds_out_rows=True, is_tuned=False,  # it chooses its own rounds and depth
    ),
    # A hard margin is svc with an infinite cost, so it adds nothing to a comparison.
    "margin": ModelKind(
        "islay.svm.margin_classifiers", "MaximalMarginClassifier", None, LINEAR,
        complexity_rank=7, run_order=None,
    ),
    "svc": ModelKind(
        "islay.svm.margin_classifiers", "SupportVectorClassifier", None, LINEAR,
        complexity_rank=6, run_order=10, relative_cost=10, min_cells_for_threads=2000,
        is_optional=True, is_screened=True, tunes_on_sample=True,
    ),
    "svm": ModelKind(
        "islay.svm.kernel_machines", "SVMClassifier", "SVMRegressor", COMPLICATED,
        complexity_rank=10, run_order=12, relative_cost=30, min_cells_for_threads=2000,
        is_optional=True, is_screened=True, tunes_on_sample=True,
    ),
}  # fmt: skip

# Each kind in words, as it would stand in a sentence.
MODEL_TITLES = {
    "linear": "linear regression",
    "logistic": "logistic regression",
    "glm": "a generalized linear model",
    "lasso": "the lasso",
    "ridge": "ridge regression",
    "elastic_net": "the elastic net",
    "subset": "subset selection",
    "pcr": "principal components regression",
    "pls": "partial least squares",
    "lda": "linear discriminant analysis",
    "qda": "quadratic discriminant analysis",
    "naive_bayes": "naive Bayes",
    "loess": "local regression",
    "knn": "K nearest neighbours",
    "gam": "a generalized additive model",
    "tree": "a decision tree",
    "bagging": "bagging",
    "forest": "a random forest",
    "boosting": "boosting",
    "margin": "a maximal margin classifier",
    "svc": "a support vector classifier",
    "svm": "a support vector machine",
}

# The module of each estimator, by the name of its class.
ESTIMATORS = {name: kind.module for kind in MODELS.values() for name in kind.by_task.values()}


def estimator_class(name: str) -> Any:
    """Import the estimator class of that name, and return it."""
    return getattr(import_module(ESTIMATORS[name]), name)


def short_name(model: "NativeEstimator") -> str:
    """Return the key in `MODELS` of an estimator, which may be of a user's subclass.

    Where kinds share a class, it is the one whose defining options the estimator has, or else the last of them.
    """
    class_name = model._stored_name()
    kinds = {name: kind for name, kind in MODELS.items() if class_name in (kind.classification, kind.regression)}
    *others, last = kinds
    return next((name for name in others if kinds[name].defining.items() <= vars(model).items()), last)


def model_named(name: str) -> ModelKind:
    """Look up a short name that a user typed."""
    if name not in MODELS:
        raise OptionError(f"There is no model {name!r}. {suggestion(name, MODELS, 'models')}")
    return MODELS[name]


def load(path: str | os.PathLike[str]) -> Any:
    """Open a model that `save` wrote.

    The whole file is checked, and nothing in it is run as code.

    Parameters
    ----------
    path : str or path-like
        The model file.

    Returns
    -------
    estimator
        The fitted model, of the class that was saved.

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
    from islay.persistence.archive import open_archive

    if not isinstance(path, str | os.PathLike):
        raise InputTypeError(f"load takes the path of a model file, not a {type(path).__name__}.")
    with open_archive(path) as (content, arrays):
        name = str(content.get("model"))
        if name not in ESTIMATORS:
            raise ModelFileError(f"it holds a model, {listing([name])}, that this version of islay does not have")
        return estimator_class(name)._restore(content, arrays)
