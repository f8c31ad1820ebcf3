"""Permutation importance: how much a model's error on some rows rises when one predictor is shuffled among them.

A predictor is a column of the user's table, so all the terms that use it change together. Every predictor gets the same
shuffles, which makes the differences between them less noisy.

See Breiman (2001), Random forests, section 10, and Fisher, Rudin and Dominici (2019), All models are wrong, but many
are useful.
"""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from islay.base.dependence.partial import undefined_error
from islay.base.dependence.sample import Sample
from islay.base.dependence.variations import Variations
from islay.data.columns import Factor
from islay.design.response import unseen_class_error
from islay.errors import DataError, OptionError
from islay.evaluation import metrics
from islay.evaluation.predictions import Predictions
from islay.glm.families import Gaussian, UnivariateFamily
from islay.reporting.frames import NOTES_ATTR, ReportFrame
from islay.reporting.text import shown
from islay.reporting.tree_figures import EnsemblePlot, ImportancePanel
from islay.runtime.job import Job, slices

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from islay.base.estimator import Estimator

MAX_PREDICTORS = 10_000
_BLOCK_VALUES = 4_000_000  # of outputs that are held at once
_MAX_BARS = 20


class ImportanceFrame(ReportFrame):
    """The predictors' importances, which can draw themselves."""

    def picture(self, max_bars: int = _MAX_BARS) -> EnsemblePlot:
        """Return what `plot` draws, as plain data."""
        top = self.head(max_bars)
        title = "Permutation importance"
        if len(top) < len(self):
            title += f": the first {len(top):,} of {len(self):,}"
        label = f"increase in {self.attrs['measure']}"
        bars = ImportancePanel(title, label, list(top.index), top["importance"].to_numpy(), top["std_error"].to_numpy())
        return EnsemblePlot(self.attrs["response"], self.notes[0], [bars])

    def plot(self, *, max_bars: int = _MAX_BARS, ax: Any = None) -> "Figure":
        """Draw a bar for each of the most important predictors, with its standard error.

        Parameters
        ----------
        max_bars : int, default=20
            The most predictors to draw. The title says if there are more.
        ax : matplotlib.axes.Axes, default=None
            The axes to draw into. By default there is a new figure.

        Returns
        -------
        matplotlib.figure.Figure
            The figure that was drawn in.
        """
        from islay.base.options import whole_number
        from islay.plots import draw

        whole_number(1, 200).enforce("max_bars", max_bars)
        return draw(self.picture(max_bars), ax)


def permutation_importance(
    model: "Estimator",
    sample: Sample,
    names: Sequence[str],
    metric_name: str | None,
    n_repeats: int,
    seed: int,
    job: Job,
) -> ImportanceFrame:
    if len(sample.rows) < 2:
        raise DataError("Permutation importance shuffles the values of several rows, and there is only one.")
    metric, error_of = _error_function(model, sample, metric_name)
    variations = model._variations(sample.rows, job)
    baseline = error_of(variations.outputs)
    if not np.isfinite(baseline):
        raise DataError(f"The {metric.description} of these rows is not a finite number. Choose another metric.")
    increases = shuffled_errors(variations, names, draw_donors(sample.weights, n_repeats, seed), error_of) - baseline
    errors = increases.std(axis=1, ddof=1) / np.sqrt(n_repeats) if n_repeats > 1 else np.full(len(names), np.nan)
    means = increases.mean(axis=1)
    order = np.argsort(-means, kind="stable")
    index = pd.Index(np.array(names, object)[order], name="predictor")
    frame = ImportanceFrame({"importance": means[order], "std_error": errors[order]}, index)
    note = (
        f"The {metric.description} on {sample.description} is {shown(baseline, 4)}. Importance is its increase when a "
        f"predictor is shuffled. The standard errors are over {n_repeats:,} shuffle{'s' * (n_repeats > 1)}."
    )
    frame.attrs = {
        "metric": metric.name,
        "measure": metric.description,
        "error": baseline,
        "response": variations.design.response.name,
        NOTES_ATTR: [note],
    }
    return frame


def draw_donors(weights: np.ndarray, n_repeats: int, seed: int) -> np.ndarray:
    """Return the row whose value each row takes, of the shape (n_repeats, n_rows).

    With equal weights each repeat is a permutation. Otherwise it shuffles a systematic sample in proportion to the
    weights, so that the expected importance is that of the table with its rows repeated.
    """
    generator, n_rows = np.random.default_rng(seed), len(weights)
    donors = np.tile(np.arange(n_rows), (n_repeats, 1))
    if np.ptp(weights):
        ends = np.cumsum(weights / weights.mean())
        donors = np.minimum(np.searchsorted(ends, donors + generator.random((n_repeats, 1))), n_rows - 1)
    return generator.permuted(donors, axis=1)


def shuffled_errors(
    variations: Variations, names: Sequence[str], donors: np.ndarray, error_of: Callable[[np.ndarray], float]
) -> np.ndarray:
    """Return the error after each shuffle, of the shape (n_predictors, n_repeats)."""
    job, n_at_once = variations.job, max(_BLOCK_VALUES // variations.outputs.size, 1)
    errors = np.empty((len(names), len(donors)))
    for repeats in slices(len(donors), n_at_once):
        for batch in slices(len(names), n_at_once // (repeats.stop - repeats.start)):
            shuffled = _shuffled(variations, names[batch], donors[repeats])
            errors[batch, repeats] = job.map(lambda outputs: list(map(error_of, outputs)), shuffled)
            job.part(errors[batch, repeats].size / errors.size).report(1)
    return errors


def _shuffled(variations: Variations, names: Sequence[str], donors: np.ndarray) -> list[np.ndarray]:
    """Do as `Variations.shuffled`, and name the predictor in an error."""
    try:
        return variations.shuffled(names, donors)
    except DataError as error:
        raise undefined_error(
            [name for name in names if variations.own_columns([name]) is None] or names, error
        ) from None


def _error_function(
    model: "Estimator", sample: Sample, name: str | None
) -> tuple[metrics.Metric, Callable[[np.ndarray], float]]:
    """Return the metric, and a function that takes the rows' outputs to their error."""
    fitted, weights, has_probabilities = model._fitted, sample.weights, hasattr(model, "predict_proba")
    classes = fitted.design.response.classes
    y: Any = sample.response
    if classes is not None:
        assert isinstance(y, Factor)
        labels, y = y, y.indices_in(classes.names)
        if (y < 0).any():
            raise unseen_class_error(labels[y < 0].without_unused().levels)
    family = getattr(model, "_family", None)
    family = family if isinstance(family, UnivariateFamily) else Gaussian()
    available = metrics.available_metrics(classes, fitted.options.get("positive"), family, y)
    if name is None and classes is not None and not has_probabilities:
        name = "error"
    metric = metrics.metric_named(metrics.ranking_metric_name(name, classes is not None), available)
    if metric.needs == "probabilities" and not has_probabilities:
        raise OptionError(f"The {metric.description} needs probabilities. Fit with probability=True, or use 'auc'.")
    if metric.balances_classes:
        weights = weights / np.bincount(y, weights)[y]

    def error_of(outputs: np.ndarray) -> float:
        if classes is None:
            predictions = Predictions(outputs[:, 0])
        else:  # only a metric that counts the predicted classes reads them
            predicted = outputs.argmax(axis=1) if metric.needs == "values" else y
            predictions = Predictions(predicted, outputs, has_probabilities)
        loss = metric.loss(y, predictions, weights)
        return loss**0.5 if metric.is_root else loss

    return metric, error_of
