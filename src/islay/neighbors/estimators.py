"""The estimators KNNClassifier and KNNRegressor (ISL sections 2.2 and 3.5).

A fit only scales the training rows and keeps them, and may choose k by leave-one-out cross-validation. The search for
neighbours and the vote take place at prediction.
"""

from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import numpy as np
from scipy import sparse

from islay.base import options
from islay.base.estimator import Estimator
from islay.base.lazy import row_wise_method
from islay.base.options import Rule
from islay.base.tasks import Classifier, Regressor, m_estimates
from islay.base.view import View
from islay.data.affine import shift_and_scale
from islay.data.columns import Columns, Matrix
from islay.data.scaling import Scaling, learn_scaling
from islay.design.design import Design
from islay.design.rows import QueryRows, systematic_sample
from islay.design.terms.encoding import MAX_MATRIX_VALUES
from islay.design.training import Training
from islay.docstrings import fill_docstring
from islay.errors import DataError, OptionError
from islay.neighbors.fitted import SUM_TOLERANCE, FittedKNN
from islay.neighbors.leave_one_out import MAX_K, choose_k
from islay.neighbors.sparse_search import MIN_COLUMNS_PER_NONZERO
from islay.neighbors.voting import Votes
from islay.reporting.figures import Picture
from islay.reporting.summary import Summary, SummaryTable
from islay.reporting.text import Cell
from islay.runtime.job import Job

_CENTER_SAMPLE_SIZE = 31
_GRID_OF_K = (1, 2, 3, 5, 7, 10, 15, 20, 30, 45, 70, 100, 150)

_fill_knn_docstring = fill_docstring(
    knn_options="""
        n_neighbors : int or "auto", default=5
            The number of neighbours, k. "auto" takes the k from 1 to 100 with the least leave-one-out error.
        weights : {"uniform", "distance"}, default="uniform"
            How much each neighbour counts. "distance" weights it by 1 / distance.
        standardize : bool, default=True
            Whether to give each column standard deviation 1 first. scikit-learn and R's ``knn`` do not.""",
    knn_attributes="""
        n_neighbors_ : int
            The k that is used.
        leave_one_out_errors_ : ndarray of shape (n_tried,)
            With ``n_neighbors="auto"``, the error rate or the mean squared error for k = 1, 2, and so on.""",
)


def _encode(design: Design, columns: Columns, rows: slice | np.ndarray, prefers_sparse: bool) -> Matrix:
    return design.preferred_matrix(columns.window(rows, prefers_sparse), prefers_sparse)


class _KNN(Estimator[FittedKNN]):
    """What the classifier and the regressor share."""

    _solution_type = FittedKNN
    _rules: ClassVar[dict[str, Rule]] = Estimator._rules | {
        "n_neighbors": options.COUNT | options.one_of("auto"),
        "weights": options.one_of("uniform", "distance"),
        "standardize": options.BOOLEAN,
        "smoothing": options.NOT_NEGATIVE,
    }
    n_neighbors: int | str
    weights: str
    standardize: bool

    def _solve(self, training: Training, job: Job) -> FittedKNN:
        design, weights = training.design, training.weights
        n_samples = len(weights)
        n_nonzeros = design.nonzeros_per_row(training.columns)
        is_sparse = n_nonzeros is not None and design.width > MIN_COLUMNS_PER_NONZERO * n_nonzeros
        if not is_sparse and design.encoding is None and n_samples * design.width > MAX_MATRIX_VALUES:
            raise DataError(
                f"KNN keeps these rows dense, and they have over {MAX_MATRIX_VALUES:,} values. Use fewer columns."
            )
        is_auto = isinstance(self.n_neighbors, str)
        total_weight = weights.sum() * (1 + SUM_TOLERANCE)
        if (n_samples < 2) if is_auto else (total_weight < int(self.n_neighbors)):
            raise DataError(
                f"n_neighbors={self.n_neighbors!r} needs more rows than there are: n_samples = {total_weight:.6g}, "
                "where a weight counts repeated rows. Lower n_neighbors."
            )
        X = _encode(design, training.columns, slice(None), is_sparse)
        # Centring changes no distance, but keeps its digits. A median does so even where an outlier drags the mean, and
        # it leaves a column that is mostly 0 as it is.
        sample = X[systematic_sample(n_samples, _CENTER_SAMPLE_SIZE)]
        center = np.median(sample.toarray() if sparse.issparse(X) else sample, axis=0)
        scaling = Scaling(center, learn_scaling(X, weights).scale if self.standardize else np.ones(design.width))
        labels = np.zeros(n_samples, np.int64)
        responses = np.zeros(n_samples)
        if self._classifies:
            labels[:] = training.y
        else:
            responses[:] = training.y
        k = 1 if is_auto else int(self.n_neighbors)
        by_distance = self.weights == "distance"
        points = shift_and_scale(X, center, scaling.multiplier, is_sparse)
        fit = FittedKNN(
            scaling, points, weights.copy(), labels, responses, training.positions, k, by_distance, np.empty(0)
        )
        return choose_k(fit, training, job) if is_auto else fit

    def _default_grid(self, training: Training, width: int, rows: float) -> options.ParamGrid:
        return {"n_neighbors": [k for k in _GRID_OF_K if k <= max(rows / 2, 1)]}

    def _as_queries(self, columns: Columns) -> QueryRows:
        design = self._fitted.design
        design.require_usable(columns)
        is_sparse = sparse.issparse(self._solution.points)
        return QueryRows(len(columns), lambda rows: _encode(design, columns, rows, is_sparse))

    def _vote(self, queries: QueryRows, output: Callable[[Votes], np.ndarray]) -> np.ndarray:
        fit = self._solution
        with self._job() as job:
            return fit.vote(queries, [fit.k], output, job)[0]

    def _along_k(self, X: Any, ks: Sequence[int]) -> list[np.ndarray]:
        """Return the probabilities or the predictions at each k up to the model's, so that tuning needs one search."""
        output = _vote_proportions if self._classifies else _mean_responses
        with self._job() as job:
            return self._solution.vote(self._as_queries(self._columns(X)), ks, output, job)

    def _picture_of_votes(self, view: View, output: Callable[[Votes], np.ndarray]) -> Picture:
        return view.plane(lambda grid: self._vote(QueryRows.of(grid), output)).picture(f"KNN, k = {self.n_neighbors_}")

    @fill_docstring()
    def kneighbors(
        self, X: Any, n_neighbors: int | None = None, return_distance: bool = True
    ) -> tuple[np.ndarray, np.ndarray] | np.ndarray:
        """Find each row's nearest training rows.

        Exactly `n_neighbors` rows are listed, whatever their weights, although a prediction also counts every row that
        is tied with the last.

        Parameters
        ----------
        {X}
        n_neighbors : int, default=None
            How many rows to list. By default it is the model's k.
        return_distance : bool, default=True
            Whether to return the distances as well as the positions.

        Returns
        -------
        distances : ndarray of shape (n_samples, n_neighbors)
            Euclidean distances, nearest first, on standardised columns if the model's are. Returned only with
            `return_distance`.
        positions : ndarray of shape (n_samples, n_neighbors)
            The neighbours' positions in the table that was fitted, counted from 0.
        """
        fit = self._solution
        k = fit.k if n_neighbors is None else n_neighbors
        options.COUNT.enforce("n_neighbors", k)
        if k > len(fit.weights):
            raise OptionError(f"n_neighbors={k} is more than the {len(fit.weights):,} training rows.")
        with self._job() as job:
            distances, positions = fit.nearest_rows(self._as_queries(self._columns(X)), int(k), job)
        return (distances, positions) if return_distance else positions

    def _report(self) -> Summary:
        title = "K nearest neighbours"
        fit, fit_options = self._solution, self._fitted.options
        facts: dict[str, Cell] = {
            "neighbours": fit.k,
            "weights": fit_options["weights"],
            "standardized": bool(fit_options["standardize"]),
        }
        errors = fit.leave_one_out_errors
        if not len(errors):
            return Summary(title, facts)
        facts["leave_one_out_error"] = float(errors[fit.k - 1])
        metric = "error rate" if self._classifies else "mean squared error"
        notes = [f"k has the least leave-one-out {metric}, of 1 to {len(errors)}, so that figure is optimistic."]
        if fit.k == MAX_K:
            notes.append("That is the largest k that was tried, and a larger one may do better.")
        table = SummaryTable(
            "leave_one_out_errors",
            ("k", "error"),
            list(enumerate(errors.tolist(), start=1)),
            labels={"leave_one_out_errors": "Leave-one-out errors", "k": "k", "error": metric.capitalize()},
        )
        return Summary(title, facts, (table,), tuple(notes), labels={"leave_one_out_error": "Leave-one-out error"})

    @property
    def n_neighbors_(self) -> int:
        """The k that is used."""
        return self._solution.k

    @property
    def leave_one_out_errors_(self) -> np.ndarray:
        """The error rate or the mean squared error for k = 1, 2, and so on."""
        errors = self._solution.leave_one_out_errors
        if not len(errors):
            raise AttributeError("Leave-one-out errors come with n_neighbors='auto'.")
        return errors.copy()


def _mean_responses(votes: Votes) -> np.ndarray:
    return votes.predictions[:, 0]


def _winning_classes(votes: Votes) -> np.ndarray:
    return votes.predictions[:, 0].astype(np.intp)


def _vote_proportions(votes: Votes) -> np.ndarray:
    """Return each class's proportion of the votes, in which the largest is always that of the predicted class.

    To that end, the winner of a tie is raised to the next float above the others.
    """
    proportions = votes.by_class / votes.totals
    winners = _winning_classes(votes)
    tied = np.flatnonzero(proportions.argmax(axis=1) != winners)
    proportions[tied, winners[tied]] = np.nextafter(proportions[tied].max(axis=1), np.inf)
    return proportions


@_fill_knn_docstring
class KNNClassifier(Classifier[FittedKNN], _KNN):
    """Predict the class that most of the k nearest training rows have.

    Neighbours are exact, by Euclidean distance. As in R's ``knn``, every row that is tied at the k-th distance counts.
    A tie in votes goes to the class whose neighbours are nearer, and then to the larger class. The model keeps its
    training rows, also in its file.

    Parameters
    ----------
    {formula}
    {knn_options}
    smoothing : float, default=0.0
        Shrinks the probabilities towards the classes' overall proportions, as so many more neighbours would.
    {missing}
    {unseen}
    {max_levels}
    {weight_type}
    {positive}
    {n_jobs}

    Attributes
    ----------
    {classes_}
    {knn_attributes}
    {input_attributes}

    References
    ----------
    James, Witten, Hastie and Tibshirani (2013), An Introduction to Statistical Learning, section 2.2.3.

    Cover and Hart (1967), "Nearest neighbor pattern classification", IEEE Transactions on Information Theory 13(1).

    Examples
    --------
    >>> import islay
    >>> islay.KNNClassifier(n_neighbors=1).fit([[2], [6]], ["a", "b"]).predict_proba([[3], [4]]).tolist()
    [[1.0, 0.0], [0.5, 0.5]]
    """

    def __init__(
        self,
        formula: str | None = None,
        *,
        n_neighbors: int | str = 5,
        weights: str = "uniform",
        standardize: bool = True,
        smoothing: float = 0.0,
        missing: str = "raise",
        unseen: str = "raise",
        max_levels: int | None = None,
        weight_type: str | None = None,
        positive: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self._keep_options(locals())

    def _predict(self, columns: Columns) -> np.ndarray:
        return self._vote(self._as_queries(columns), _winning_classes)

    @row_wise_method
    @fill_docstring()
    def predict_proba(self, X: Any) -> np.ndarray:
        """Estimate each class's probability by its proportion of the neighbours' votes.

        Parameters
        ----------
        {X}

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            The probabilities, in the order of ``classes_``.
        """
        return self._outputs(self._columns(X))

    def _outputs(self, columns: Columns) -> np.ndarray:
        proportions = self._vote(self._as_queries(columns), _vote_proportions)
        return self._smooth_proportions(proportions, self.n_neighbors_)

    def _along_k(self, X: Any, ks: Sequence[int]) -> list[np.ndarray]:
        return list(map(self._smooth_proportions, super()._along_k(X, ks), ks))

    def _smooth_proportions(self, proportions: np.ndarray, k: int) -> np.ndarray:
        if not (smoothing := self._fitted.options["smoothing"]):
            return proportions
        fit = self._solution
        return m_estimates(proportions, k, np.bincount(fit.labels, fit.weights, proportions.shape[1]), smoothing)

    def _figure(self, X: Any, y: Any, axes: Any) -> Picture:
        class_indices = np.arange(len(self._classes))
        return self._picture_of_votes(self._view(X, y, axes), lambda votes: 1.0 * (votes.predictions == class_indices))


@_fill_knn_docstring
class KNNRegressor(Regressor[FittedKNN], _KNN):
    """Predict the mean response of the k nearest training rows.

    Neighbours are exact, by Euclidean distance, and every row that is tied at the k-th distance counts. The model keeps
    its training rows, also in its file.

    Parameters
    ----------
    {formula}
    {knn_options}
    {missing}
    {unseen}
    {max_levels}
    {weight_type}
    {n_jobs}

    Attributes
    ----------
    {knn_attributes}
    {input_attributes}

    References
    ----------
    James, Witten, Hastie and Tibshirani (2013), An Introduction to Statistical Learning, section 3.5.

    Examples
    --------
    >>> import islay
    >>> islay.KNNRegressor(n_neighbors=2).fit([[1], [2], [9]], [10, 20, 90]).predict([[0]]).tolist()
    [15.0]
    """

    def __init__(
        self,
        formula: str | None = None,
        *,
        n_neighbors: int | str = 5,
        weights: str = "uniform",
        standardize: bool = True,
        missing: str = "raise",
        unseen: str = "raise",
        max_levels: int | None = None,
        weight_type: str | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self._keep_options(locals())

    def _predict(self, columns: Columns) -> np.ndarray:
        return self._vote(self._as_queries(columns), _mean_responses)

    def _figure(self, X: Any, y: Any, axes: Any) -> Picture:
        return self._picture_of_votes(self._view(X, y, axes), lambda votes: votes.predictions)
