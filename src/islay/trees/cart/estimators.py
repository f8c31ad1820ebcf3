"""`TreeClassifier` and `TreeRegressor`."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from islay.base.lazy import row_wise_method
from islay.base.tasks import m_estimates
from islay.docstrings import fill_docstring
from islay.trees.base import TREE_DESCRIPTIONS, ClassWeight, Seed, TreeModelClassifier, TreeModelRegressor
from islay.trees.cart.base import CartModel
from islay.trees.cart.pruning import PrunedTree

_DESCRIPTIONS = TREE_DESCRIPTIONS | {
    "size_limits": """
        max_depth : int, default=None
            The most splits between the root and a leaf. By default there is no limit.
        max_leaf_nodes : int, default=None
            The most leaves before pruning. The tree grows best first: each step splits the leaf where the impurity
            falls most. By default there is no limit.
        min_samples_split : int, default=2
            The fewest rows in a node that is split. rpart's default is 20.
        min_samples_leaf : int, default=1
            The fewest rows in a leaf. rpart's default is 7.
        min_weight_fraction_leaf : float, default=0.0
            The smallest fraction of the total weight in a leaf.""",
    "pruning": """
        ccp_alpha : float or {"cv", "1se"}, default=0.0
            The price of a leaf in cost-complexity pruning. The training error is a mean, so this is the book's alpha
            divided by the number of rows. "cv" takes the subtree with the lowest cross-validated error, and "1se" the
            smallest subtree within one standard error of that.
        n_leaves : int, default=None
            Prune to this many leaves, in place of giving `ccp_alpha`. If no subtree of the pruning path has that size,
            the next larger one is taken, as by R's ``prune.tree(best=)``, or else the whole tree.
        cv : int, list or splitter, default=10
            The folds for "cv" and "1se": their number, each row's fold, a scikit-learn splitter, or a list of its
            splits.""",
    "random_state": """
        random_state : int, RandomState or None, default=0
            The seed for drawing the folds. Growing the tree uses no random numbers.""",
    "tree_attributes": """
        n_leaves_ : int
            The number of leaves after pruning.
        ccp_alpha_ : float
            The alpha at which the tree is pruned.
        pruning_path_ : DataFrame
            The nested subtrees of the unpruned tree, largest first. The columns are the smallest ``alpha`` that gives
            each, rpart's ``cp``, the number of ``leaves``, and the training ``error``. After cross-validation there are
            also ``cv_error`` and ``cv_standard_error``.
        nodes_ : DataFrame
            The nodes, depth first. Each has its ``depth``, the ``condition`` that leads to it, its ``parent``, its
            weight as ``rows``, its ``deviance`` and its ``prediction``. A split also has its ``predictor``, and its
            ``threshold`` if that is a number. The deviance is the sum of squares, or the Gini index times the rows.
            With the entropy it is -2 times the log-likelihood, as in R's tree.
        feature_importances_ : ndarray of shape (n_columns,)
            Each column's fraction of the total decrease in impurity, in the order of ``design_names_``.""",
    "ccp_alphas": """
        ccp_alphas : sequence of float
            The alphas, in any order. None may be below ``ccp_alpha_``.""",
    "references": """
        L. Breiman, J. H. Friedman, R. A. Olshen and C. J. Stone (1984). Classification and Regression Trees. Wadsworth.

        G. James, D. Witten, T. Hastie and R. Tibshirani (2013). An Introduction to Statistical Learning, section 8.1.
        Springer.""",
}


@fill_docstring(**_DESCRIPTIONS)
class TreeClassifier(TreeModelClassifier[PrunedTree], CartModel):
    """A classification tree, with exact binary splits and cost-complexity pruning.

    Factors are split by sets of levels, or by their order if they have one. Missing values go to whichever side is
    better. Unless it is limited or pruned, the tree grows until its leaves are pure.

    Parameters
    ----------
    {formula}
    criterion : {"gini", "entropy"}, default="gini"
        The impurity that splits are chosen by, and that importances measure. The entropy is rpart's "information".
    {size_limits}
    {pruning}
    prune_by : {"error", "gini", "entropy"}, default="error"
        The training error that pruning weighs, whatever the `criterion`: the error rate, as in the book and rpart, the
        Gini index, or the entropy in bits. scikit-learn prunes by its criterion. Cross-validation always compares error
        rates.
    {class_weight}
    {random_state}
    smoothing : float, default=0.0
        Shrinks the probabilities towards the classes' overall proportions, as this many more rows in each leaf would.
        No predicted class changes.
    {missing}
    {unseen}
    {max_levels}
    {weight_type}
    {positive}
    {n_jobs}

    Attributes
    ----------
    {tree_attributes}
    {classes_}
    {input_attributes}

    References
    ----------
    {references}

    Examples
    --------
    >>> import islay
    >>> print(islay.TreeClassifier("species ~ .", ccp_alpha=0.02).fit(islay.read_table("example:iris")).rules())
    all rows
    |   petal_length < 2.45: setosa (100%, n = 50)
    |   petal_length >= 2.45
    |   |   petal_width < 1.75: versicolor (91%, n = 54)
    |   |   petal_width >= 1.75: virginica (98%, n = 46)
    """

    def __init__(
        self,
        formula: str | None = None,
        *,
        criterion: str = "gini",
        max_depth: int | None = None,
        max_leaf_nodes: int | None = None,
        min_samples_split: int = 2,
        min_samples_leaf: int = 1,
        min_weight_fraction_leaf: float = 0.0,
        ccp_alpha: float | str = 0.0,
        n_leaves: int | None = None,
        cv: Any = 10,
        prune_by: str = "error",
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

    @row_wise_method
    @fill_docstring()
    def predict_proba(self, X: Any) -> np.ndarray:
        """Return the class proportions of each row's leaf, after any smoothing.

        Parameters
        ----------
        {X}

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            The probabilities, in the order of ``classes_``.
        """
        if self._fitted.options["smoothing"]:
            return self._node_probabilities(self.apply(X))
        return self._predict_response(self._columns(X))

    @fill_docstring(**_DESCRIPTIONS)
    def predict_path(self, X: Any, ccp_alphas: Sequence[float]) -> np.ndarray:
        """Return the classes that the tree would predict if it were pruned at each alpha.

        Parameters
        ----------
        {X}
        {ccp_alphas}

        Returns
        -------
        ndarray of shape (n_alphas, n_samples)
            The predicted classes.
        """
        return self.classes_[self._solution.tree.predictions[self._apply_along_path(X, ccp_alphas)]]

    @fill_docstring(**_DESCRIPTIONS)
    def predict_proba_path(self, X: Any, ccp_alphas: Sequence[float]) -> np.ndarray:
        """Return the probabilities that the tree would give if it were pruned at each alpha.

        Parameters
        ----------
        {X}
        {ccp_alphas}

        Returns
        -------
        ndarray of shape (n_alphas, n_samples, n_classes)
            The probabilities, in the order of ``classes_``.
        """
        return self._node_probabilities(self._apply_along_path(X, ccp_alphas))

    def _node_probabilities(self, nodes: np.ndarray) -> np.ndarray:
        tree = self._solution.tree
        return m_estimates(tree.outputs[nodes], tree.weights[nodes], tree.outputs[0], self._fitted.options["smoothing"])


@fill_docstring(**_DESCRIPTIONS)
class TreeRegressor(TreeModelRegressor[PrunedTree], CartModel):
    """A regression tree, with exact binary splits by least squares and cost-complexity pruning.

    Factors are split by sets of levels, or by their order if they have one. Missing values go to whichever side is
    better. Unless it is limited or pruned, the tree grows until it fits the training rows exactly. Pruning weighs the
    mean squared error.

    Parameters
    ----------
    {formula}
    {size_limits}
    {pruning}
    {random_state}
    {missing}
    {unseen}
    {max_levels}
    {weight_type}
    {n_jobs}

    Attributes
    ----------
    {tree_attributes}
    {input_attributes}

    References
    ----------
    {references}

    Examples
    --------
    >>> import islay
    >>> islay.TreeRegressor(max_depth=1).fit([[1], [2], [8], [9]], [10, 20, 70, 90]).predict([[4], [5]]).tolist()
    [15.0, 80.0]
    """

    def __init__(
        self,
        formula: str | None = None,
        *,
        max_depth: int | None = None,
        max_leaf_nodes: int | None = None,
        min_samples_split: int = 2,
        min_samples_leaf: int = 1,
        min_weight_fraction_leaf: float = 0.0,
        ccp_alpha: float | str = 0.0,
        n_leaves: int | None = None,
        cv: Any = 10,
        random_state: Seed = 0,
        missing: str = "raise",
        unseen: str = "average",
        max_levels: int | None = None,
        weight_type: str | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self._keep_options(locals())

    @fill_docstring(**_DESCRIPTIONS)
    def predict_path(self, X: Any, ccp_alphas: Sequence[float]) -> np.ndarray:
        """Return what the tree would predict if it were pruned at each alpha.

        Parameters
        ----------
        {X}
        {ccp_alphas}

        Returns
        -------
        ndarray of shape (n_alphas, n_samples)
            The predicted responses.
        """
        return self._solution.tree.predictions[self._apply_along_path(X, ccp_alphas)]
