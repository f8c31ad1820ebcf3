"""An assessment: the confusion matrix, ROC and calibration of some predictions, or their residuals."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from islay.base import options
from islay.base.tasks import require_positive, thresholded
from islay.design.response import Classes
from islay.errors import OptionError
from islay.evaluation.curves import calibration_curve, roc_curve
from islay.evaluation.metrics import METRIC_LABELS, Metric, classification_metrics
from islay.evaluation.predictions import Predictions
from islay.model_selection.assessment_charts import assessment_charts
from islay.model_selection.assessment_tables import confusion_tables, imbalance_note, threshold_tables
from islay.model_selection.descriptions import fill_selection_docstring
from islay.model_selection.evaluation.scoring import reported_metrics
from islay.model_selection.evaluation.thresholds import ThresholdAnalysis
from islay.reporting.charts import ChartRow
from islay.reporting.frames import ReportFrame
from islay.reporting.summary import Reported, Summary, number
from islay.reporting.text import Cell

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MAX_BINS = 10_000
# Repeated folds divide each row's weight among its tests, so sums that should be whole have rounding errors.
_COUNT_ATOL = 1e-9
_TOTAL_DECIMALS = 9


@dataclass(frozen=True, eq=False, repr=False)
class Assessment(Reported):
    """A model's predictions beside the true responses, as `assess` returns them.

    A regression has only `metrics`, `summary` and `plot`. For a classifier without probabilities, a threshold applies
    to its `decision_function`. Rows count by their weights throughout.

    Attributes
    ----------
    metrics : dict of str to float
        Every metric of the task. Higher is better for accuracy, the AUCs, F1 and R-squared.
    positive : str, number, bool or None
        The positive class, for thresholds, rates, F1 and the AUCs. It is None for a regression, and for more than two
        classes unless one was named.

    Examples
    --------
    >>> import islay
    >>> iris = islay.read_table("example:iris")[50:]
    >>> assessment = islay.assess(islay.LDA("species ~ petal_width").fit(iris), iris)
    >>> assessment.positive, round(assessment.metrics["accuracy"], 2)
    ('virginica', 0.94)
    """

    _response_name: str
    _classes: Classes | None
    _y: np.ndarray  # the true values, or the indices of the true classes
    _predictions: Predictions
    _weights: np.ndarray
    _metrics: dict[str, Metric]

    def _require_classes(self) -> Classes:
        if self._classes is None:
            raise OptionError("This is for classes, and the response is a quantity. See metrics and plot().")
        return self._classes

    def _require_scores(self) -> np.ndarray:
        if self._predictions.scores is None:
            raise OptionError("This needs probabilities or scores, and the model gives only its classes.")
        return self._predictions.scores

    @property
    def _default_positive(self) -> int | None:
        return next(iter(self._metrics.values())).positive

    def _has_positive(self, positive: Any) -> bool:
        return positive is not None or self._default_positive is not None

    def _positive_index(self, positive: Any = None) -> int:
        """Return the index of the named class, or else of the assessment's positive class."""
        if positive is None and self._default_positive is not None:
            return self._default_positive
        return require_positive(self._require_classes(), positive)

    def _one_versus_rest(self, index: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return whether each row is of that class, its score for the class, and its weight."""
        return self._y == index, self._require_scores()[:, index], self._weights

    def _threshold_analysis(self, positive: Any) -> ThresholdAnalysis:
        rows = self._one_versus_rest(self._positive_index(positive))
        return ThresholdAnalysis(*rows, self._predictions.has_probabilities)

    def _check_threshold(self, threshold: object) -> None:
        rule = options.PROBABILITY if self._predictions.has_probabilities else options.NUMBER
        rule.enforce("threshold", threshold)

    def _reported(self, metrics: dict[str, Metric]) -> dict[str, float]:
        return reported_metrics(metrics, self._y, self._weights, [np.arange(len(self._y))], [self._predictions])

    @cached_property
    def metrics(self) -> dict[str, float]:
        return self._reported(self._metrics)

    @property
    def positive(self) -> Any:
        return None if self._default_positive is None else self._require_classes().labels[self._default_positive]

    @fill_selection_docstring
    def thresholds(self, at: Any = None, positive: Any = None) -> pd.DataFrame:
        """Tabulate the rates of the positive class at several thresholds.

        Parameters
        ----------
        at : float, array-like or "all", default=None
            The thresholds. By default they are round numbers, and with "all" they are all the distinct scores.
        {other_positive}

        Returns
        -------
        DataFrame
            A row for each `threshold`, with the `sensitivity`, `specificity`, `precision`, `f1`, the proportion of rows
            that are `flagged` as positive, `false_positives` and `false_negatives`.
        """
        analysis = self._threshold_analysis(positive)
        if at is None:
            thresholds = analysis.default_thresholds()
        elif isinstance(at, str) and at == "all":
            thresholds = np.unique(analysis.scores)
        else:
            thresholds = np.atleast_1d(at)
            for threshold in thresholds.tolist():
                self._check_threshold(threshold)
        return ReportFrame(analysis.rates_at(thresholds.astype(float)))

    @fill_selection_docstring
    def choose_threshold(
        self, *, cost: float | None = None, sensitivity: float | None = None, positive: Any = None
    ) -> float:
        """Choose the threshold with the best F1, with the lowest cost, or with a required sensitivity.

        Choose it from held-out predictions, since a model is more confident on its training rows than on new ones.

        Parameters
        ----------
        cost : float, default=None
            The cost of a false negative, where a false positive costs 1.
        sensitivity : float, default=None
            The required sensitivity. The highest threshold that reaches it is chosen.
        {other_positive}

        Returns
        -------
        float
            The threshold, to pass to `predict`. It has the best F1 unless `cost` or `sensitivity` is given.
        """
        (options.POSITIVE | options.NONE).enforce("cost", cost)
        (options.PROBABILITY | options.NONE).enforce("sensitivity", sensitivity)
        if cost is not None and sensitivity is not None:
            raise OptionError("Give cost or sensitivity, not both: each one decides the threshold.")
        return self._threshold_analysis(positive).choose(cost, sensitivity)

    @fill_selection_docstring
    def confusion(self, threshold: float | None = None, positive: Any = None) -> pd.DataFrame:
        """Compute the confusion matrix.

        Parameters
        ----------
        {threshold}
        {other_positive}

        Returns
        -------
        DataFrame
            The counts, with a row for each true class and a column for each predicted class.
        """
        labels = self._require_classes().array
        predicted = self._predictions.values
        if threshold is not None:
            self._check_threshold(threshold)
            index = self._positive_index(positive)
            predicted = thresholded(self._require_scores(), index, threshold)
        n_classes = len(labels)
        counts = np.bincount(self._y * n_classes + predicted, self._weights, n_classes**2).reshape(n_classes, -1)
        if np.allclose(counts, counts.round(), rtol=0, atol=_COUNT_ATOL):
            counts = counts.round().astype(np.int64)
        return pd.DataFrame(counts, pd.Index(labels, name="true"), pd.Index(labels, name="predicted"))

    @fill_selection_docstring
    def rates(self, threshold: float | None = None, positive: Any = None) -> pd.DataFrame:
        """Compute the rates of each class against all the others.

        Parameters
        ----------
        {threshold}
        {other_positive}

        Returns
        -------
        DataFrame
            A row for each class, with its number of `rows`, `sensitivity`, `specificity` and `precision`.
        """
        confusion = self.confusion(threshold, positive)
        counts = confusion.to_numpy()
        n_correct, n_true, n_predicted = counts.diagonal(), counts.sum(axis=1), counts.sum(axis=0)
        with np.errstate(invalid="ignore", divide="ignore"):
            rates = {
                "rows": n_true,
                "sensitivity": n_correct / n_true,
                "specificity": 1 - (n_predicted - n_correct) / (counts.sum() - n_true),
                "precision": n_correct / n_predicted,
            }
        return pd.DataFrame(rates, confusion.index.rename("class"))

    @fill_selection_docstring
    def roc(self, positive: Any = None) -> pd.DataFrame:
        """Compute the ROC curve.

        Parameters
        ----------
        {other_positive}

        Returns
        -------
        DataFrame
            The `false_positive_rate` and `true_positive_rate` of the rows whose scores are at or above each
            `threshold`, from the highest threshold down.
        """
        curve = roc_curve(*self._one_versus_rest(self._positive_index(positive)))
        return pd.DataFrame(dict(zip(("threshold", "false_positive_rate", "true_positive_rate"), curve, strict=True)))

    @fill_selection_docstring
    def calibration(self, positive: Any = None, bins: int = 10) -> pd.DataFrame:
        """Compare the predicted probabilities with the observed proportions, in bins.

        Parameters
        ----------
        {other_positive}
        bins : int, default=10
            The number of bins. Those far from 0 and 1 have fewer rows, so that a rare class's few high probabilities
            can be seen.

        Returns
        -------
        DataFrame
            The mean `predicted` probability, the `observed` proportion and the number of `rows` of each bin that is not
            empty.
        """
        options.whole_number(1, _MAX_BINS).enforce("bins", bins)
        index = self._positive_index(positive)
        if not self._predictions.has_probabilities:
            raise OptionError("Calibration needs probabilities, and this model gives none.")
        predicted, observed, totals = calibration_curve(*self._one_versus_rest(index), bins)
        return pd.DataFrame({"predicted": predicted, "observed": observed, "rows": totals})

    @fill_selection_docstring
    def summary(self, threshold: float | None = None, positive: Any = None) -> Summary:
        """Summarise the metrics and, for classification, the confusion matrix and the rates.

        Parameters
        ----------
        {threshold}
        {other_positive}

        Returns
        -------
        {summary}
        """
        positive_name = None
        if threshold is not None or self._has_positive(positive):
            positive_name = self._require_classes().names[self._positive_index(positive)]
        facts: dict[str, Cell] = {"response": self._response_name, "positive_class": positive_name}
        total_weight = number(self._weights.sum().round(_TOTAL_DECIMALS), whole=True)
        if (self._weights % 1 == 0).all():
            facts["rows"] = total_weight
        else:
            facts |= {"rows": len(self._weights), "total_weight": total_weight}
        if positive is None:
            metrics = self.metrics
        else:
            metrics = self._reported(classification_metrics(self._positive_index(positive)))
        facts |= {name: number(value) for name, value in metrics.items()}
        facts["threshold"] = threshold

        notes = [imbalance_note(self, "this model", threshold, positive)]
        if threshold is not None:
            score = "probability" if self._predictions.has_probabilities else "score"
            notes.append(
                f"In the confusion matrix and the rates, a row counts as {positive_name!r} where its {score} of "
                f"{positive_name!r} is above {threshold:g}. The figures above them are those of predict."
            )
        tables = (*confusion_tables(self, threshold, positive), *threshold_tables(self, threshold, positive))
        return Summary("Assessment", facts, tables, tuple(filter(None, notes)), labels=METRIC_LABELS)

    @fill_selection_docstring
    def plot(self, *, ax: Any = None, label: str | None = None) -> "Figure":
        """Draw the ROC and calibration curves, or the residuals.

        Given one `ax`, it draws the first of its two panels.

        Parameters
        ----------
        {ax}
        {legend_label}

        Returns
        -------
        {figure}
        """
        from islay.plots import draw

        return draw(
            ChartRow(self._response_name, tuple(assessment_charts(self, "" if label is None else str(label)))), ax
        )
