"""BoostingClassifier and BoostingRegressor, which are gradient boosting behind scikit-learn's interface."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from islay.base.lazy import row_wise_method
from islay.base.tasks import best_classes, probabilities
from islay.data.columns import Columns
from islay.design.rows import QueryRows
from islay.docstrings import fill_docstring
from islay.runtime.job import Job
from islay.trees.base import (
    TREE_DESCRIPTIONS,
    BlockTransform,
    ClassWeight,
    Seed,
    TreeModelClassifier,
    TreeModelRegressor,
)
from islay.trees.boosting.base import BoostingModel
from islay.trees.boosting.ensemble import BoostedTrees

_DESCRIPTIONS = TREE_DESCRIPTIONS | {
    "boosting_options": """
        n_estimators : int or "cv", default=None
            The number of rounds, which is the book's B. With early stopping it is the most that are tried. With "cv",
            cross-validation chooses the rounds and each of the next seven options that is None, and the models of the
            folds are averaged. Otherwise None stands there for the value in parentheses. The default is "cv", or 100
            if `learning_rate`, `max_depth`, `max_leaf_nodes` or `early_stopping` is given.
        learning_rate : float, default=None
            The shrinkage, which multiplies every leaf. It is the book's lambda, and lies above 0 and up to 1 (0.1).
        max_depth : int, default=None
            The greatest depth of a tree (3, or no limit if `max_leaf_nodes` is given).
        min_samples_leaf : int, default=None
            The fewest rows in a leaf, counted by weight (10).
        l2_regularization : float, default=None
            The ridge penalty on the leaves' values. It is added to the sum of a leaf's second derivatives, which for
            the squared error is its weight (0).
        subsample : float, default=None
            The probability that a row takes part in a round. Values below 1 give stochastic gradient boosting (1).
        max_features : int, float or {"sqrt", "third", "log2"}, default=None
            The number or the fraction of the predictors that are drawn afresh for each split (all).
        splitter : {"best", "random"}, default=None
            With "random", each numeric predictor offers one random threshold, which gives a smoother fit ("best").
        max_leaf_nodes : int, default=None
            The most leaves in a tree, which then grows by always making the best split. The book's d splits, and
            gbm's ``interaction.depth``, are d + 1 leaves.
        monotonic_cst : dict or list, default=None
            For some predictors by name, or for each in order: 1 if the prediction may only rise with it, -1 if it may
            only fall, and 0 if it is free. For two classes, that is the probability of the `positive` one.
        max_bins : int, "auto" or None, default="auto"
            The most bins into which a numeric column is cut before splits are sought. None gives exact splits. "auto"
            is 255, but gives exact splits up to 5,000 rows and 500,000 values in a fit that is not cross-validated.
        early_stopping : bool or "auto", default="auto"
            Whether to hold out some rows, stop when their loss no longer falls, and keep the best number of rounds.
            With "auto", a fit that is not cross-validated does so only if it has a validation table.
        validation_fraction : float, default=0.1
            The fraction of the rows that ``early_stopping=True`` holds out, or of the groups if there are any.
        n_iter_no_change : int, default=10
            The number of rounds without a new lowest validation loss after which early stopping ends the fit. It does
            not apply to the default cross-validation.""",
    "random_state": """
        random_state : int, RandomState or None, default=0
            The seed for the folds, the subsamples and all else that is drawn. None gives a new one at each fit.""",
    "boosting_attributes": """
        n_estimators_ : int
            The number of rounds that were kept.
        best_params_ : dict
            The rounds and the settings of the trees, whether they were given or chosen.
        n_models_ : int
            The number of models, each fitted without one fold, whose scores are averaged. It is 1 without folds.
        training_loss_ : float
            The mean loss of the rows that were fitted. With folds, it is the mean of each model's on its own rows.
        validation_losses_ : ndarray of shape (n_rounds_tried,)
            The mean loss of the held-out rows after each round. It exists only if some rows were held out.
        feature_importances_ : ndarray of shape (n_columns,)
            The relative influence of each column, as in gbm: its fraction of the decrease in the residuals' sum of
            squares over all the splits.""",
    "references": """
        Friedman, J. H. (2001). Greedy function approximation: a gradient boosting machine. Annals of Statistics 29,
        1189-1232.

        Friedman, J. H. (2002). Stochastic gradient boosting. Computational Statistics and Data Analysis 38, 367-378.

        James, G., Witten, D., Hastie, T. and Tibshirani, R. (2021). An Introduction to Statistical Learning, 2nd
        edition, section 8.2.3. Springer.""",
    "stages": """
        stages : iterable of int, default=None
            The numbers of rounds to stop at, in rising order, from 0 to ``n_estimators_``. By default there is a
            stage after every round.""",
}


@fill_docstring(**_DESCRIPTIONS)
class BoostingClassifier(TreeModelClassifier[BoostedTrees], BoostingModel):
    """Gradient boosting for classes: small trees are added, one after another, to the log odds.

    The loss is minus the log of the true class's probability. It is logistic for two classes. For more it is
    multinomial, and each round has a tree for each class. As in R's gbm, a tree is fitted to the loss's negative
    gradient by least squares, and each leaf then takes one Newton step.

    Parameters
    ----------
    {formula}
    {boosting_options}
    class_weight : dict or "balanced", default=None
        A weight for each class, which multiplies its rows' weights. "balanced" gives the classes equal totals.
    {random_state}
    {missing}
    {unseen}
    {max_levels}
    {weight_type}
    {positive}
    {n_jobs}

    Attributes
    ----------
    {boosting_attributes}
    {classes_}
    {input_attributes}

    References
    ----------
    {references}

    Examples
    --------
    >>> import islay
    >>> iris = islay.read_table("example:iris")
    >>> boosted = islay.BoostingClassifier("species ~ .", n_estimators=100).fit(iris)
    >>> [int((predicted != iris["species"]).sum()) for predicted in boosted.staged_predict(iris, [0, 100])]
    [100, 0]
    """

    def __init__(
        self,
        formula: str | None = None,
        *,
        n_estimators: int | str | None = None,
        learning_rate: float | None = None,
        max_depth: int | None = None,
        min_samples_leaf: int | None = None,
        l2_regularization: float | None = None,
        subsample: float | None = None,
        max_features: float | str | None = None,
        splitter: str | None = None,
        max_leaf_nodes: int | None = None,
        monotonic_cst: Mapping[str, int] | Sequence[int] | None = None,
        max_bins: int | str | None = "auto",
        early_stopping: bool | str = "auto",
        validation_fraction: float = 0.1,
        n_iter_no_change: int = 10,
        class_weight: ClassWeight = None,
        random_state: Seed = 0,
        missing: str = "raise",
        unseen: str = "average",
        max_levels: int | None = None,
        weight_type: str | None = None,
        positive: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self._keep_options(locals())

    def _mean_response(self, queries: QueryRows, job: Job, finish: BlockTransform) -> np.ndarray:
        return self._solution.predict(queries, job, lambda scores: finish(probabilities(scores)))

    def _predict(self, columns: Columns) -> np.ndarray:
        return self._run_on_rows(columns, partial(self._solution.predict, transform=best_classes))

    @row_wise_method
    @fill_docstring()
    def decision_function(self, X: Any) -> np.ndarray:
        """Return the scores from which the probabilities are computed.

        Parameters
        ----------
        {X}

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_classes)
            With two classes, the log odds of ``classes_[1]``. With more, a score for each class.
        """
        return self._run_on_rows(self._columns(X), self._solution.predict)

    @fill_docstring(**_DESCRIPTIONS)
    def staged_decision_function(self, X: Any, stages: Iterable[int] | None = None) -> Iterator[np.ndarray]:
        """Return the scores after each of several numbers of rounds.

        Parameters
        ----------
        {X}
        {stages}

        Returns
        -------
        iterator of ndarray
            What `decision_function` would return at each stage.
        """
        return self._staged_scores(X, stages)

    @fill_docstring(**_DESCRIPTIONS)
    def staged_predict(self, X: Any, stages: Iterable[int] | None = None) -> Iterator[np.ndarray]:
        """Return the predicted classes after each of several numbers of rounds.

        Parameters
        ----------
        {X}
        {stages}

        Returns
        -------
        iterator of ndarray of shape (n_samples,)
            What `predict` would return at each stage.
        """
        return (self.classes_[best_classes(scores)] for scores in self._staged_scores(X, stages))

    @fill_docstring(**_DESCRIPTIONS)
    def staged_predict_proba(self, X: Any, stages: Iterable[int] | None = None) -> Iterator[np.ndarray]:
        """Return the class probabilities after each of several numbers of rounds.

        Parameters
        ----------
        {X}
        {stages}

        Returns
        -------
        iterator of ndarray of shape (n_samples, n_classes)
            What `predict_proba` would return at each stage.
        """
        return map(probabilities, self._staged_scores(X, stages))


@fill_docstring(**_DESCRIPTIONS)
class BoostingRegressor(TreeModelRegressor[BoostedTrees], BoostingModel):
    """Gradient boosting for a quantity: small shrunken trees, each fitted to the residuals of those before it.

    This is the book's Algorithm 8.2. As in R's gbm, the fit starts from the best constant, where the book starts
    from 0.

    Parameters
    ----------
    {formula}
    loss : str, default="squared_error"
        The loss to minimise. "absolute_error" fits the median, and "quantile" any quantile. "huber" is squared for
        small errors and absolute for large ones. "poisson", "gamma" and "tweedie" are deviances with a log link, for
        counts, for positive amounts, and for amounts that may be 0. With these, ``offset(log(t))`` in the formula
        makes the prediction proportional to an exposure t.
    quantile : float, default=None
        The quantile to predict, by default 0.5. For Huber's loss, it is the fraction of the errors that count as small,
        by default 0.9.
    tweedie_power : float, default=1.5
        The power of the mean to which the variance is proportional, from 1 to 2. Only the Tweedie loss uses it.
    {boosting_options}
    {random_state}
    {missing}
    {unseen}
    {max_levels}
    {weight_type}
    {n_jobs}

    Attributes
    ----------
    {boosting_attributes}
    {input_attributes}

    References
    ----------
    {references}

    Examples
    --------
    >>> import islay
    >>> boosted = islay.BoostingRegressor(n_estimators=2, learning_rate=0.5, min_samples_leaf=1).fit([[0], [1]], [0, 8])
    >>> [predicted.tolist() for predicted in boosted.staged_predict([[0], [1]])]
    [[2.0, 6.0], [1.0, 7.0]]
    """

    def __init__(
        self,
        formula: str | None = None,
        *,
        loss: str = "squared_error",
        quantile: float | None = None,
        tweedie_power: float = 1.5,
        n_estimators: int | str | None = None,
        learning_rate: float | None = None,
        max_depth: int | None = None,
        min_samples_leaf: int | None = None,
        l2_regularization: float | None = None,
        subsample: float | None = None,
        max_features: float | str | None = None,
        splitter: str | None = None,
        max_leaf_nodes: int | None = None,
        monotonic_cst: Mapping[str, int] | Sequence[int] | None = None,
        max_bins: int | str | None = "auto",
        early_stopping: bool | str = "auto",
        validation_fraction: float = 0.1,
        n_iter_no_change: int = 10,
        random_state: Seed = 0,
        missing: str = "raise",
        unseen: str = "average",
        max_levels: int | None = None,
        weight_type: str | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self._keep_options(locals())

    def _mean_response(self, queries: QueryRows, job: Job, finish: BlockTransform) -> np.ndarray:
        return self._solution.predict(queries, job, finish)

    @fill_docstring(**_DESCRIPTIONS)
    def staged_predict(self, X: Any, stages: Iterable[int] | None = None) -> Iterator[np.ndarray]:
        """Return the predictions after each of several numbers of rounds.

        Parameters
        ----------
        {X}
        {stages}

        Returns
        -------
        iterator of ndarray of shape (n_samples,)
            What `predict` would return at each stage.
        """
        return self._staged_scores(X, stages)
