"""The estimators of bagging and random forests. They differ only in their options and defaults, which are R's."""

from typing import Any

from islay.docstrings import fill_docstring
from islay.trees.base import TREE_DESCRIPTIONS, ClassWeight, Seed
from islay.trees.forest.base import ForestClassifier, ForestRegressor

_DESCRIPTIONS = TREE_DESCRIPTIONS | {
    "n_estimators": """
        n_estimators : int, default=500
            The number of trees.""",
    "max_depth": """
        max_depth : int, default=None
            The most splits between a root and a leaf. By default there is no limit.""",
    "leaf_limits": """
        min_samples_leaf : int, default=1
            The fewest drawn rows in a leaf.
        min_weight_fraction_leaf : float, default=0.0
            The smallest fraction of a tree's weight in a leaf.""",
    "resampling": """
        max_samples : int or float, default=None
            The number of rows drawn for each tree, or as a float their fraction. By default it is as many as there are,
            or 0.632 of them without replacement.
        replace : bool, default=True
            Whether the rows are drawn with replacement.""",
    "importance": """
        importance : bool, default=False
            Whether to compute the permutation importance during the fit, and keep it with the model.""",
    "random_state": """
        random_state : int, RandomState or None, default=0
            The seed of all random draws. One seed gives the same trees on any number of threads.""",
    "smoothing": """
        smoothing : float, default=0.0
            Shrinks the probabilities towards the classes' overall proportions, as this many more trees would. No
            predicted class changes.""",
    "forest_attributes": """
        estimators_ : sequence
            The single trees. Each has ``rules()``, ``plot()``, ``nodes_``, ``n_leaves_`` and ``predict``, and with
            classes ``predict_proba``. A forest keeps no sizes of nodes, and predictions only for the leaves.
        top_splits_ : DataFrame
            For each predictor, the number of ``trees`` that split their root on it, and their ``fraction`` of all the
            trees. The commonest comes first.
        max_features_ : int
            The number of predictors tried at each split.
        oob_error_ : float
            The out-of-bag error rate or mean squared error, for which each row is predicted by the trees that did not
            see it. It is NaN if too many rows are in nearly every tree's sample, as happens with heavy weights.
        oob_score_ : float
            The out-of-bag accuracy or R squared.
        oob_curve_ : Series
            The out-of-bag error of the first so many trees, at up to 25 sizes.
        tree_correlation_ : float
            The correlation between two trees' predictions, over the rows that neither saw.
        feature_importances_ : ndarray of shape (n_columns,)
            Each column's permutation importance, in the order of ``design_names_``. It needs ``importance=True``.
        impurity_importances_ : ndarray of shape (n_columns,)
            Each column's fraction of the total decrease in impurity. This favours predictors with many values.""",
    "classifier_attributes": """
        oob_prediction_ : ndarray of shape (n_samples,)
            The out-of-bag class of each row that `fit` was given, or None where there is none.
        oob_decision_function_ : ndarray of shape (n_samples, n_classes)
            The out-of-bag probabilities of each row that `fit` was given, or NaN where there are none.""",
    "regressor_attributes": """
        oob_prediction_ : ndarray of shape (n_samples,)
            The out-of-bag prediction of each row that `fit` was given, or NaN where there is none.""",
    "forest_reference": "L. Breiman (2001). Random forests. Machine Learning, 45(1), 5-32.",
    "bagging_reference": "L. Breiman (1996). Bagging predictors. Machine Learning, 24(2), 123-140.",
    "book_reference": """
        G. James, D. Witten, T. Hastie and R. Tibshirani (2013). An Introduction to Statistical Learning, section 8.2.
        Springer.""",
}


@fill_docstring(**_DESCRIPTIONS)
class RandomForestClassifier(ForestClassifier):
    """A random forest of classification trees.

    Each tree is grown on a bootstrap sample, and each split is chosen among a few predictors that are drawn afresh. A
    probability is the mean of the leaves' class proportions, which is the fraction of votes when the leaves are pure.

    Parameters
    ----------
    {formula}
    {n_estimators}
    max_features : int, float, {"sqrt", "third", "log2"} or None, default="sqrt"
        The number of predictors drawn at each split, which is the book's m. A float is a fraction of the
        predictors, and None is all. As in R, the default is the square root of their number.
    {max_depth}
    min_samples_split : int, default=2
        The fewest drawn rows in a node that is split.
    {leaf_limits}
    {resampling}
    {importance}
    {class_weight}
    {random_state}
    {smoothing}
    {missing}
    {unseen}
    {max_levels}
    {weight_type}
    {positive}
    {n_jobs}

    Attributes
    ----------
    {forest_attributes}
    {classifier_attributes}
    {classes_}
    {input_attributes}

    References
    ----------
    {forest_reference}

    {book_reference}

    Examples
    --------
    >>> import islay
    >>> forest = islay.RandomForestClassifier("species ~ .", importance=True).fit(islay.read_table("example:iris"))
    >>> forest.oob_error_ < 0.06, sorted(forest.importances().index[:2])
    (True, ['petal_length', 'petal_width'])
    """

    _kind = "random forest"

    def __init__(
        self,
        formula: str | None = None,
        *,
        n_estimators: int = 500,
        max_features: float | str | None = "sqrt",
        max_depth: int | None = None,
        min_samples_split: int = 2,
        min_samples_leaf: int = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_samples: float | None = None,
        replace: bool = True,
        importance: bool = False,
        class_weight: ClassWeight = None,
        random_state: Seed = 0,
        smoothing: float = 0.0,
        missing: str = "raise",
        unseen: str = "average",
        max_levels: int | None = None,
        weight_type: str | None = None,
        positive: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self._keep_options(locals())


@fill_docstring(**_DESCRIPTIONS)
class RandomForestRegressor(ForestRegressor):
    """A random forest of regression trees.

    Each tree is grown on a bootstrap sample, and each split is chosen among a few predictors that are drawn afresh. The
    prediction is the mean of the trees' predictions.

    Parameters
    ----------
    {formula}
    {n_estimators}
    max_features : int, float, {"sqrt", "third", "log2"} or None, default="third"
        The number of predictors drawn at each split, which is the book's m. A float is a fraction of the
        predictors, and None is all. As in R, the default is a third of them. scikit-learn's default is all.
    {max_depth}
    min_samples_split : int, default=6
        The fewest drawn rows in a node that is split. As in R, a node of 5 rows or fewer is a leaf by default.
    {leaf_limits}
    {resampling}
    {importance}
    {random_state}
    {missing}
    {unseen}
    {max_levels}
    {weight_type}
    {n_jobs}

    Attributes
    ----------
    {forest_attributes}
    {regressor_attributes}
    {input_attributes}

    References
    ----------
    {forest_reference}

    {book_reference}

    Examples
    --------
    >>> import islay
    >>> iris = islay.read_table("example:iris")
    >>> islay.RandomForestRegressor("petal_width ~ .").fit(iris).predict_interval(iris).columns.tolist()
    ['fit', 'lower', 'upper']
    """

    _kind = "random forest"

    def __init__(
        self,
        formula: str | None = None,
        *,
        n_estimators: int = 500,
        max_features: float | str | None = "third",
        max_depth: int | None = None,
        min_samples_split: int = 6,
        min_samples_leaf: int = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_samples: float | None = None,
        replace: bool = True,
        importance: bool = False,
        random_state: Seed = 0,
        missing: str = "raise",
        unseen: str = "average",
        max_levels: int | None = None,
        weight_type: str | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self._keep_options(locals())


@fill_docstring(**_DESCRIPTIONS)
class BaggingClassifier(ForestClassifier):
    """Bagged classification trees.

    Each tree is grown on a bootstrap sample. This is a random forest that tries every predictor at every split. A
    probability is the mean of the leaves' class proportions, which is the fraction of votes when the leaves are pure.

    Parameters
    ----------
    {formula}
    {n_estimators}
    {max_depth}
    min_samples_split : int, default=2
        The fewest drawn rows in a node that is split.
    {leaf_limits}
    {resampling}
    {importance}
    {class_weight}
    {random_state}
    {smoothing}
    {missing}
    {unseen}
    {max_levels}
    {weight_type}
    {positive}
    {n_jobs}

    Attributes
    ----------
    {forest_attributes}
    {classifier_attributes}
    {classes_}
    {input_attributes}

    References
    ----------
    {bagging_reference}

    {book_reference}

    Examples
    --------
    >>> import islay
    >>> islay.BaggingClassifier("species ~ .").fit(islay.read_table("example:iris")).oob_error_ < 0.06
    True
    """

    _kind = "bagging"

    def __init__(
        self,
        formula: str | None = None,
        *,
        n_estimators: int = 500,
        max_depth: int | None = None,
        min_samples_split: int = 2,
        min_samples_leaf: int = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_samples: float | None = None,
        replace: bool = True,
        importance: bool = False,
        class_weight: ClassWeight = None,
        random_state: Seed = 0,
        smoothing: float = 0.0,
        missing: str = "raise",
        unseen: str = "average",
        max_levels: int | None = None,
        weight_type: str | None = None,
        positive: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self._keep_options(locals())


@fill_docstring(**_DESCRIPTIONS)
class BaggingRegressor(ForestRegressor):
    """Bagged regression trees.

    Each tree is grown on a bootstrap sample. This is a random forest that tries every predictor at every split. The
    prediction is the mean of the trees' predictions.

    Parameters
    ----------
    {formula}
    {n_estimators}
    {max_depth}
    min_samples_split : int, default=6
        The fewest drawn rows in a node that is split. As in R, a node of 5 rows or fewer is a leaf by default.
    {leaf_limits}
    {resampling}
    {importance}
    {random_state}
    {missing}
    {unseen}
    {max_levels}
    {weight_type}
    {n_jobs}

    Attributes
    ----------
    {forest_attributes}
    {regressor_attributes}
    {input_attributes}

    References
    ----------
    {bagging_reference}

    {book_reference}

    Examples
    --------
    >>> import islay
    >>> islay.BaggingRegressor("petal_width ~ .").fit(islay.read_table("example:iris")).max_features_
    4
    """

    _kind = "bagging"

    def __init__(
        self,
        formula: str | None = None,
        *,
        n_estimators: int = 500,
        max_depth: int | None = None,
        min_samples_split: int = 6,
        min_samples_leaf: int = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_samples: float | None = None,
        replace: bool = True,
        importance: bool = False,
        random_state: Seed = 0,
        missing: str = "raise",
        unseen: str = "average",
        max_levels: int | None = None,
        weight_type: str | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self._keep_options(locals())
