"""The base classes of classifiers and regressors, and the arithmetic of class scores that they share.

Inside islay a class is known by its code, which is its index in `classes_`.
"""

from abc import abstractmethod
from collections.abc import Callable, Mapping
from functools import partial
from itertools import compress
from typing import Any

import numpy as np
from scipy.special import expit, softmax
from sklearn.base import ClassifierMixin, RegressorMixin

from islay.base import options
from islay.base.dependence.additive import AdditiveVariations
from islay.base.dependence.variations import Variations
from islay.base.fitted import SolutionT
from islay.base.lazy import row_wise_method
from islay.base.shapley.methods import ShapleyMixin
from islay.base.view import Evaluate, View
from islay.data.columns import Columns, Factor, Values
from islay.data.partitions import Partition, Partitions, is_partitioned
from islay.data.sketches import ColumnMoments
from islay.design.response import Classes, unseen_class_error
from islay.design.rows import add_each
from islay.design.training import Training
from islay.docstrings import fill_docstring
from islay.errors import DataError, OptionError, listing
from islay.reporting.figures import Picture
from islay.runtime.job import Job, serial_job


class _Predictor(ShapleyMixin[SolutionT]):
    @abstractmethod
    def _predict(self, columns: Columns) -> np.ndarray:
        """Return the predicted numbers, or the codes of the predicted classes."""

    def _tallied(
        self, X: Any, y: Any, sample_weight: Any, tally: Callable[[Values, np.ndarray, np.ndarray], tuple]
    ) -> tuple:
        """Return sums over all the rows. `tally` gives them for some, from their response, predictions and weights."""

        def of_part(X: Any, y: Any, sample_weight: Any) -> tuple | None:
            columns, truth, weights = self._weighted(X, y, sample_weight, may_be_empty=True)
            return tally(truth, self._predict(columns), weights) if weights.any() else None

        if is_partitioned(X):
            design = self._fitted.design
            names = [
                *design.inputs.all_names,
                *(design.response.node.names() if design.response.node and y is None else ()),
            ]
            with self._job() as job:
                sums = Partitions(X, names, y, sample_weight, job).fold(partial(_on_one_thread, of_part), add_each)
        else:
            sums = of_part(X, y, sample_weight)
        if sums is None:
            raise DataError("No row is left: each is incomplete or has a weight of 0.")
        return sums


def _on_one_thread(function: Callable[..., tuple | None], part: Partition) -> tuple | None:
    """Dask runs the partitions side by side, so each must not start threads of its own."""
    with serial_job().hosting():
        return function(*part[1:])


class Classifier(ClassifierMixin, _Predictor[SolutionT]):
    _classifies = True

    @property
    def _classes(self) -> Classes:
        classes = self._fitted.design.response.classes
        assert classes is not None
        return classes

    @property
    def classes_(self) -> np.ndarray:
        """The labels, sorted."""
        return self._classes.array

    @row_wise_method
    @fill_docstring()
    def predict(self, X: Any, *, threshold: float | None = None) -> np.ndarray:
        """Predict the class of each row.

        Parameters
        ----------
        {X}
        threshold : float, default=None
            If it is given, a row gets the positive class where its probability of that class is above the threshold,
            and otherwise the likeliest of the other classes.

        Returns
        -------
        ndarray of shape (n_samples,)
            The predicted labels.
        """
        if threshold is None:
            return self.classes_[self._predict(self._columns(X))]
        if not hasattr(self, "predict_proba"):
            raise OptionError("A threshold needs probabilities. Fit with probability=True (--set probability=True).")
        options.PROBABILITY.enforce("threshold", threshold)
        positive = require_positive(self._classes, self._fitted.options["positive"])
        return self.classes_[thresholded(self.predict_proba(X), positive, threshold)]

    @fill_docstring()
    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Return the accuracy on some rows.

        Parameters
        ----------
        {X}
        {y}
        {sample_weight}

        Returns
        -------
        float
            The weighted share of the rows that are classified correctly.
        """
        correct, total, n_known, levels = self._tallied(X, y, sample_weight, self._tally)
        if not n_known and len(set(levels)) > 1:  # one label may be a rare class that a fold lacked
            raise unseen_class_error(sorted(set(levels)))
        return float(correct / total)

    def _tally(self, truth: Values, predicted: np.ndarray, weights: np.ndarray) -> tuple:
        assert isinstance(truth, Factor)
        codes = truth.indices_in(self._classes.names)
        n_known = np.count_nonzero(codes >= 0)
        return weights @ (codes == predicted), weights.sum(), n_known, () if n_known else truth.levels


class ScoringClassifier(Classifier[SolutionT]):
    """A classifier whose scores are log probabilities, up to a constant for each row."""

    @abstractmethod
    def _scores(self, X: np.ndarray) -> np.ndarray:
        """Return the scores of encoded rows, as rows x classes, or with two classes the log odds of the second."""

    @property
    def _scratch(self) -> int:
        """The scratch space that `_scores` needs for a row, in values."""
        return len(self._classes)

    def _scored(self, columns: Columns, finish: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        return self._by_block(
            columns, lambda X: finish(finite_results(self._scores(X))), self._scratch, self._coding.takes_sparse
        )

    def _predict(self, columns: Columns) -> np.ndarray:
        return self._scored(columns, best_classes)

    def _outputs(self, columns: Columns) -> np.ndarray:
        return self._scored(columns, probabilities)

    @row_wise_method
    @fill_docstring()
    def decision_function(self, X: Any) -> np.ndarray:
        """Return the scores, of which `predict` takes the largest.

        Parameters
        ----------
        {X}

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_classes)
            With two classes, the log odds of ``classes_[1]``. With more, each class's log probability, up to a constant
            for each row.
        """
        return self._scored(self._columns(X), lambda scores: scores)

    @row_wise_method
    @fill_docstring()
    def predict_proba(self, X: Any) -> np.ndarray:
        """Estimate the probability of each class.

        Parameters
        ----------
        {X}

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            The probabilities, in the order of ``classes_``.
        """
        return self._outputs(self._columns(X))

    def _regions(self, view: View, kind: str, interval: Evaluate | None = None) -> Picture:
        return view.class_picture(lambda X: column_per_class(self._scores(X)), kind, interval)


class GenerativeClassifier(ScoringClassifier[SolutionT]):
    """A classifier whose scores are each class's log density and log prior, and may be a sum over the columns."""

    def _variations(self, rows: Columns, job: Job) -> Variations:
        if self._additivity is None:
            return super()._variations(rows, job)

        def finish(scores: np.ndarray) -> np.ndarray:
            return probabilities(finite_results(scores[:, 0] if scores.shape[1] == 1 else scores))

        return AdditiveVariations(
            self._fitted.design, rows, self._outputs, job, lambda X: self._scores(X).reshape(len(X), -1), finish
        )


def require_positive(classes: Classes, positive: Any) -> int:
    """Return the index of the positive class, which must be named unless there are two."""
    if (index := classes.positive_index(positive)) is None:
        raise OptionError(f"positive (--positive) must name one of the classes {listing(classes.names)}.")
    return index


def m_estimates(
    shares: np.ndarray, counts: np.ndarray | float, class_totals: np.ndarray, smoothing: float
) -> np.ndarray:
    """Return Cestnik's m-estimate: `smoothing` more votes, split as the training classes are, join the `counts` votes.

    The classes lie along the last axis. The largest share stays the largest, so that no prediction changes.
    """
    if not smoothing:
        return shares
    kept = np.asarray(counts / (counts + smoothing))[..., None]
    estimates = kept * shares + (1 - kept) * class_totals / class_totals.sum()
    best_classes = shares.argmax(axis=-1)
    for row in map(tuple, np.argwhere(estimates.argmax(axis=-1) != best_classes)):
        estimates[row] = shares[row]
    return estimates


def thresholded(scores: np.ndarray, positive: int, threshold: float) -> np.ndarray:
    """Return the positive class where its score is above the threshold, and elsewhere the best of the others."""
    others = np.array(scores)
    others[:, positive] = -np.inf
    return np.where(scores[:, positive] > threshold, positive, others.argmax(axis=1))


def scores_against_first(eta: np.ndarray, classes: Classes) -> np.ndarray:
    """Return the log odds against the first class in sorted order, from each equation's against the baseline."""
    if len(eta) == 1:
        return -eta[0] if classes.model_order else eta[0]
    scores = np.column_stack([np.zeros(eta.shape[1]), eta.T])
    return scores[:, classes.model_codes] - scores[:, classes.model_codes[:1]] if classes.model_order else scores


def column_per_class(scores: np.ndarray) -> np.ndarray:
    """Return a column for each class. Two classes share one score, which counts against the first."""
    return scores if scores.ndim > 1 else np.column_stack([-scores, scores])


def best_classes(scores: np.ndarray) -> np.ndarray:
    """Return the code of the class with the highest score in each row."""
    return (scores > 0).view(np.int8) if scores.ndim == 1 else scores.argmax(axis=1)


def probabilities(scores: np.ndarray) -> np.ndarray:
    return softmax(scores, axis=1) if scores.ndim > 1 else expit(column_per_class(scores))


def finite_results(values: np.ndarray) -> np.ndarray:
    if not np.isfinite(values).all():
        raise DataError("Some values are too large to compute with. Check their units.")
    return values


class Regressor(RegressorMixin, _Predictor[SolutionT]):
    _classifies = False

    def _outputs(self, columns: Columns) -> np.ndarray:
        return self._predict(columns)[:, None]

    @row_wise_method
    @fill_docstring()
    def predict(self, X: Any) -> np.ndarray:
        """Predict the response of each row.

        Parameters
        ----------
        {X}

        Returns
        -------
        ndarray of shape (n_samples,)
            The predictions, on the scale of the formula's left side.
        """
        return self._predict(self._columns(X))

    @fill_docstring()
    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Return R squared on some rows.

        Parameters
        ----------
        {X}
        {y}
        {sample_weight}

        Returns
        -------
        float
            One minus the residual sum of squares over the total sum of squares. It can be negative on new rows.
        """
        rss, moments = self._tallied(X, y, sample_weight, _rss_and_moments)
        return float(1 - rss / moments.squares if moments.squares else rss == 0)


def _rss_and_moments(truth: Any, predicted: np.ndarray, weights: np.ndarray) -> tuple:
    return weights @ np.square(truth - predicted), ColumnMoments.of(truth, weights)


def weights_with_classes(training: Training, class_weight: Mapping[Any, float] | str | None) -> np.ndarray:
    """Return each row's weight times its class's."""
    if class_weight is None:
        return training.weights
    return training.weights * class_weights(training.classes, training.y, training.weights, class_weight)[training.y]


def class_weights(
    classes: Classes, y: np.ndarray, weights: np.ndarray, class_weight: Mapping[Any, float] | str
) -> np.ndarray:
    """Return a weight for each class. "balanced" gives every class the same total."""
    if isinstance(class_weight, str):
        totals = np.bincount(y, weights)
        return totals.mean() / np.where(totals, totals, 1)
    codes = classes.indices_of_keys(class_weight)
    # A fold may lack a class, so an unknown key is a mistake only if some class is left without a weight.
    if (codes < 0).any() and (codes >= 0).sum() < len(classes):
        unknown = listing(compress(class_weight, codes < 0))
        raise OptionError(f"class_weight names {unknown}, but the classes are {listing(classes.names)}.")
    by_class = np.ones(len(classes))
    by_class[codes[codes >= 0]] = np.array(list(class_weight.values()), float)[codes >= 0]
    return by_class
