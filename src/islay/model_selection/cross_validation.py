"""`cross_validate`, and its result: one model's errors and predictions on held-out rows (section 5.1)."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from sklearn.base import is_classifier

from islay.base.lazy import gathered
from islay.base.protocols import SupervisedEstimator
from islay.evaluation.metrics import METRIC_LABELS
from islay.evaluation.predictions import Predictions
from islay.model_selection.assessment import Assessment
from islay.model_selection.assessment_tables import confusion_tables, imbalance_note
from islay.model_selection.descriptions import fill_selection_docstring
from islay.model_selection.evaluation.scoring import reported_metrics, require_defined
from islay.model_selection.experiment import Experiment
from islay.model_selection.fit_warnings import collect_warnings, warning_notes
from islay.model_selection.fold_data import FoldData
from islay.model_selection.folds import CVOption, FoldOptions, Seed, TrainTestSplit
from islay.model_selection.learners.external import make_learner
from islay.model_selection.parallel import map_fits
from islay.reporting.summary import Reported, Summary, number
from islay.runtime.job import Job, start_job

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@fill_selection_docstring
def cross_validate(
    model: SupervisedEstimator,
    X: Any,
    y: Any = None,
    sample_weight: Any = None,
    *,
    metric: str | None = None,
    positive: Any = None,
    weight_type: str | None = None,
    cv: CVOption = None,
    repeats: int = 1,
    stratify: bool = True,
    groups: Any = None,
    ordered: Any = False,
    random_state: Seed = 0,
) -> "CrossValidation":
    """Estimate a model's test error by cross-validation.

    Everything that a fit learns, such as knots, levels and the medians for imputation, is learned inside each fold.

    Parameters
    ----------
    {model}
    {X}
    {y}
    {sample_weight}
    metric : str, default=None
        For classification it is "error" (the default), "balanced_error", "log_loss", "deviance", "brier", "auc",
        "pooled_auc", "pr_auc" or "f1". For regression it is "mse" (the default), "rmse", "mae" or "deviance". The error
        is always a loss, so "auc" gives 1 - AUC.
    {positive}
    {weight_type}
    {folds}
    {random_state}

    Returns
    -------
    CrossValidation
        The error, its standard error and the held-out predictions.

    References
    ----------
    James, Witten, Hastie and Tibshirani (2013). An Introduction to Statistical Learning, section 5.1.

    Examples
    --------
    >>> import islay
    >>> islay.cross_validate(islay.LDA("species ~ ."), islay.read_table("example:iris"), cv="loo").error
    0.02
    """
    learner = make_learner(model)
    formulas = [learner.formula]
    if metric is None:
        metric = "error" if is_classifier(model) else "mse"
    fold_options = FoldOptions(cv, repeats, stratify, groups, ordered, random_state)
    warnings: list[Warning] = []
    with (
        start_job("Cross-validating", learner.n_jobs) as job,
        collect_warnings(warnings),
        gathered("cross_validate", (X, y, sample_weight), formulas, job, fold_options.keys, [learner.cluster]) as data,
    ):
        experiment = Experiment.for_learner(learner, data, formulas, fold_options, metric, positive, weight_type, job)
        dataset = experiment.dataset
        learner = learner.adapted_to(dataset, job)

        def run_fold(split: TrainTestSplit, _: Job) -> Predictions:
            predictions = learner.predict_fold(FoldData(dataset, split, needs_scores=True))
            learner.require_outputs(experiment.metric, predictions)
            return predictions

        by_fold = map_fits(job, run_fold, experiment.folds.splits, learner.max_threads(dataset))
    notes = [*learner.notes, *warning_notes(warnings), *experiment.notes]
    return CrossValidation(learner.name, experiment, by_fold, notes)


@dataclass(frozen=True, eq=False, repr=False)
class CrossValidation(Reported):
    """A model's errors and predictions on held-out rows, as `cross_validate` returns them.

    Attributes
    ----------
    name : str
        The name of the model.
    error : float
        The cross-validated error, which is the mean of `fold_errors` weighted by the folds' sizes.
    standard_error : float
        The standard deviation of `fold_errors` over the square root of the number of folds, not counting repeats.
    fold_errors : ndarray of shape (n_folds,)
        Each fold's error. For the RMSE these are linearised, and for a pooled metric they are jackknife pseudo-values,
        so that their mean is always `error`.
    metrics : dict of str to float
        Every metric of the task. Higher is better for accuracy, the AUCs, F1 and R-squared.
    predictions : DataFrame
        Each held-out row's `fold`, `truth`, `prediction` and any probabilities, in the table's order. The index is that
        of a pandas table, or else the rows' positions.
    assessment : Assessment
        The assessment of all the held-out predictions. A row that repeats test several times counts once in total.
    notes : list of str
        What was done with the table and the folds, and any warnings of the fits.

    Examples
    --------
    >>> import islay
    >>> result = islay.cross_validate(islay.LDA("species ~ ."), islay.read_table("example:iris"), cv="loo")
    >>> result.metrics["accuracy"], len(result.predictions)
    (0.98, 150)
    """

    name: str
    _experiment: Experiment
    _by_fold: list[Predictions]
    notes: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        require_defined(self.fold_errors, self._experiment.metric)

    @cached_property
    def _fold_losses(self) -> np.ndarray:
        return self._experiment.scorer.losses(self._by_fold)

    @cached_property
    def fold_errors(self) -> np.ndarray:
        return self._experiment.scorer.errors(self._fold_losses)

    @property
    def error(self) -> float:
        return float(self._experiment.scorer.mean(self.fold_errors))

    @property
    def standard_error(self) -> float:
        return float(self._experiment.scorer.standard_error(self.fold_errors))

    @cached_property
    def metrics(self) -> dict[str, float]:
        experiment = self._experiment
        dataset = experiment.dataset
        return reported_metrics(experiment.metrics, dataset.y, dataset.weights, experiment.folds.tests, self._by_fold)

    @cached_property
    def _held_out(self) -> tuple[np.ndarray, Predictions]:
        """The test rows of all the folds, one fold after another, and their predictions."""
        return np.concatenate(self._experiment.folds.tests), Predictions.concatenate(self._by_fold)

    @property
    def predictions(self) -> pd.DataFrame:
        dataset, tests = self._experiment.dataset, self._experiment.folds.tests
        rows, held_out = self._held_out
        columns = {
            "fold": np.repeat(np.arange(len(tests)), list(map(len, tests))),
            "truth": dataset.y[rows],
            "prediction": held_out.values,
        }
        if (classes := dataset.classes) is not None:
            columns |= {name: classes.array[columns[name]] for name in ("truth", "prediction")}
            if held_out.has_probabilities and held_out.scores is not None:
                for name, probabilities in zip(classes.names, held_out.scores.T, strict=True):
                    columns[f"probability_{name}"] = probabilities
        frame = pd.DataFrame(columns, pd.Index(dataset.training.positions[rows], name="row")).sort_index(kind="stable")
        if not isinstance(table := dataset.arguments.X, pd.DataFrame | pd.Series):
            return frame
        index = table.index[frame.index]
        return frame.set_axis(index.rename("row") if index.names == [None] else index)

    @cached_property
    def assessment(self) -> Assessment:
        dataset = self._experiment.dataset
        rows, held_out = self._held_out
        weights = dataset.weights[rows] / np.bincount(rows)[rows]
        metrics = self._experiment.metrics
        return Assessment(dataset.response_name, dataset.classes, dataset.y[rows], held_out, weights, metrics)

    @fill_selection_docstring
    def summary(self) -> Summary:
        """Summarise the error, the other metrics and, for classification, the confusion matrix.

        Returns
        -------
        {summary}
        """
        facts = {
            "model": self.name,
            **self._experiment.facts,
            "error": number(self.error),
            "standard_error": number(self.standard_error),
            **{name: number(value) for name, value in self.metrics.items()},
        }
        notes = tuple(filter(None, [imbalance_note(self.assessment, "this model"), *self.notes]))
        return Summary("Cross-validation", facts, confusion_tables(self.assessment), notes, labels=METRIC_LABELS)

    @fill_selection_docstring
    def plot(self, *, ax: Any = None, label: str | None = None) -> "Figure":
        """Draw the ROC and calibration curves of the held-out rows, or their residuals.

        Given one `ax`, it draws the first of its two panels.

        Parameters
        ----------
        {ax}
        {legend_label}

        Returns
        -------
        {figure}
        """
        return self.assessment.plot(ax=ax, label=self.name if label is None and ax is not None else label)
