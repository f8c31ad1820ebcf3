"""The result of `compare`: the ranking, the chosen model, and what they suggest."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, cast

import numpy as np
import pandas as pd

from islay.base.protocols import AdditiveFit
from islay.catalog import LINEAR
from islay.errors import OptionError, suggestion
from islay.evaluation.metrics import METRIC_LABELS
from islay.model_selection.assessment import Assessment
from islay.model_selection.assessment_tables import imbalance_note, threshold_tables
from islay.model_selection.compare.candidates import BASELINE
from islay.model_selection.compare.explanation import Explanation, explain_choice
from islay.model_selection.compare.headline import DIGITS, Headline, make_headline
from islay.model_selection.compare.ranking import Ranking
from islay.model_selection.cross_validation import CrossValidation
from islay.model_selection.descriptions import fill_selection_docstring
from islay.model_selection.formulas import has_nonlinear_terms
from islay.model_selection.search.tuning import Tuning, params_text
from islay.reporting.charts import BoxChart, ChartRow
from islay.reporting.summary import Reported, Summary, SummaryTable, number

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_SUMMARY_METRICS = ("accuracy", "auc", "r_squared")  # beside the error; the report has more
_RANKING_LABELS = METRIC_LABELS | {"lower": "2.5%", "upper": "97.5%"}


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Reported):
    """The ranking of some models and the choice among them, as `compare` returns them.

    Attributes
    ----------
    best : estimator
        The simplest model that ties with the one of lowest error, fitted to all rows.
    best_name : str
        The name of that model in the ranking.
    table : DataFrame
        A row for each model, from the lowest `error`. `difference` is the model's error less the lowest, on the same
        folds, and `lower` and `upper` are its 95% interval. A model ties with the first if its `difference` is at most
        its `margin`. The other columns are `standard_error`, each metric, `seconds` and the chosen `settings`. A model
        that was left out has a `note` in place of its figures.
    headline : str
        The choice, how good it is beside the baseline, anything alarming, and the predictors that matter most. The
        summary and the report start with it.
    importances : Series
        The increase in the chosen model's error when each predictor is shuffled among held-out rows, from the largest.
        It takes up to five more fits, which are made when it or the headline is first needed. It is empty for the
        baseline and for another library's model.
    shape : {"linear", "moderately curved", "complicated"} or None
        The shape of the boundary, or of the regression function, that `best` fits. It is None for the baseline and for
        another library's model.
    verdict : str
        What the ranking suggests about that shape, in words.
    left_out : dict of str to str
        The models that could not be fitted, ran out of time or were dropped early, each with the reason.
    validations : dict of str to CrossValidation
        Each model's held-out errors and predictions, from the lowest error.
    tunings : dict of str to Tuning
        Each tuned model's inner errors, averaged over the outer folds.
    notes : list of str
        Any likely leak, what was done with the table, and what happened to single models.
    formula : str or None
        The formula that `compare` was given.

    Examples
    --------
    >>> import islay
    >>> result = islay.compare("species ~ .", islay.read_table("example:iris"), models=["lda"])
    >>> result.table.model.tolist()
    ['lda', 'baseline']
    >>> type(result.best).__name__
    'LDA'
    """

    formula: str | None
    _ranking: Ranking
    best: Any
    _leak_notes: list[str]
    _table_notes: list[str]
    _overdispersion_note: str | None

    @property
    def best_name(self) -> str:
        return self._ranking.chosen.name

    @cached_property
    def _explanation(self) -> Explanation:
        return explain_choice(self._ranking, self.best)

    @cached_property
    def _headline(self) -> Headline:
        cautions = [*self._leak_notes, self._overdispersion_note]
        return make_headline(self._ranking, self._explanation, list(filter(None, cautions)))

    @property
    def headline(self) -> str:
        return "\n\n".join(self._headline.paragraphs)

    @property
    def importances(self) -> pd.Series:
        return self._explanation.importances.rename("importance").rename_axis("predictor")

    @property
    def shape(self) -> str | None:
        candidate = self._ranking.chosen.candidate
        kind = candidate.learner.kind
        if kind is not None and kind.fits_smooths:
            gam = cast(AdditiveFit, self.best)
            if gam._is_straight and not has_nonlinear_terms(gam.formula):
                return LINEAR
        return candidate.shape

    @property
    def verdict(self) -> str:
        return self._ranking.verdict(self.shape)

    @property
    def left_out(self) -> dict[str, str]:
        return {model.name: model.reason for model in self._ranking.left_out}

    @property
    def validations(self) -> dict[str, CrossValidation]:
        return {model.name: model.validation for model in self._ranking.models}

    @property
    def tunings(self) -> dict[str, Tuning]:
        return {model.name: model.tuning for model in self._ranking.models if model.tuning}

    @property
    def table(self) -> pd.DataFrame:
        rows: list[dict[str, str | float]] = []
        for model in self._ranking.models:
            difference = self._ranking.differences[model.name]
            rows.append(
                {
                    "model": model.name,
                    "error": model.validation.error,
                    "standard_error": model.validation.standard_error,
                    "difference": difference.mean,
                    "lower": difference.lower,
                    "upper": difference.upper,
                    "margin": difference.margin,
                    **model.validation.metrics,
                    "seconds": model.seconds,
                    "settings": params_text(model.params),
                    "note": "",
                }
            )
        rows += [
            {"model": model.name, "seconds": model.seconds, "settings": "", "note": model.reason}
            for model in self._ranking.left_out
        ]
        return pd.DataFrame(rows)

    @property
    def notes(self) -> list[str]:
        return [*self._leak_notes, *self._other_notes]

    @property
    def _other_notes(self) -> list[str]:
        """The notes on the table and on single models. Models of which the same is said share one note."""
        notes = list(filter(None, [*self._table_notes, self._overdispersion_note]))
        for reason, names in _names_by_text(self.left_out.items()).items():
            notes.append(f"{', '.join(names)} {'were' if len(names) > 1 else 'was'} left out. {reason}")
        model_notes = ((name, note) for name, validation in self.validations.items() for note in validation.notes)
        return notes + [f"{', '.join(names)}: {note}" for note, names in _names_by_text(model_notes).items()]

    @property
    def _imbalance_note(self) -> str | None:
        """Any caution about a rare class. It describes the chosen model or, in place of the baseline, the next best."""
        names = (name for name in (self.best_name, *self.validations) if name != BASELINE)
        name = next(names, None)
        return None if name is None else imbalance_note(self.assessment(name), name)

    def _ranking_table(self, others: Iterable[str]) -> SummaryTable:
        """Return the errors and their differences, and then those of the other columns that `table` has."""
        table = self.table.query("note == ''")
        columns = ["model", "error", "standard_error", "difference", "margin", "lower", "upper"]
        columns += [name for name in others if name in table]
        rows = [
            tuple(value if isinstance(value, str) else number(value) for value in row)
            for row in table[columns].to_numpy()
        ]
        labels = _RANKING_LABELS | {"error": self._ranking.experiment.metric.label}
        return SummaryTable("ranking", tuple(columns), rows, digits=DIGITS, labels=labels)

    def assessment(self, model: str | None = None) -> Assessment:
        """Assess one model's held-out predictions.

        Parameters
        ----------
        model : str, default=None
            The name of a model in the ranking. By default it is `best_name`.

        Returns
        -------
        Assessment
            The metrics and, for classification, the confusion matrix, the curves and the thresholds.
        """
        name = self.best_name if model is None else model
        if name not in self.validations:
            raise OptionError(f"No model {name!r} was run. {suggestion(str(name), self.validations, 'models')}")
        return self.validations[name].assessment

    @fill_selection_docstring
    def summary(self, threshold: float | None = None) -> Summary:
        """Summarise the ranking, the choice and the verdict.

        Parameters
        ----------
        threshold : float, default=None
            A threshold on the probability of the positive class. With one, or with a rare class, the summary also has
            the rates of the chosen model's held-out predictions.

        Returns
        -------
        {summary}
        """
        facts = {
            "formula": self.formula,
            **self._ranking.experiment.facts,
            "best": self.best_name,
            "shape": self.shape,
            "left_out": ", ".join(self.left_out) or None,
            "threshold": threshold,
        }
        tables = [self._ranking_table([*_SUMMARY_METRICS, "seconds", "settings"])]
        caution = self._imbalance_note
        if threshold is not None:
            self.assessment().thresholds(threshold)  # this refuses a regression, or many classes with no positive one
        if threshold is not None or (caution and self.best_name != BASELINE):
            tables += threshold_tables(self.assessment(), threshold)
        notes = [*self._leak_notes, f"{self._ranking.choice_note} {self.verdict}", caution, *self._other_notes]
        return Summary(
            "Comparison", facts, tuple(tables), tuple(filter(None, notes)), headline=self._headline.paragraphs
        )

    @fill_selection_docstring
    def plot(self, *, ax: Any = None) -> "Figure":
        """Draw a box plot of each model's errors on the folds.

        Parameters
        ----------
        {ax}

        Returns
        -------
        {figure}
        """
        from islay.plots import draw

        return draw(ChartRow("", (self._box_chart(),)), ax)

    def _box_chart(self) -> BoxChart:
        experiment, validations = self._ranking.experiment, self.validations
        fold_errors = [validation.fold_errors for validation in validations.values()]
        return BoxChart(
            f"{experiment.dataset.response_name}: error on each fold",
            experiment.metric.description,
            list(validations),
            [errors[np.isfinite(errors)] for errors in fold_errors],
            np.array([validation.error for validation in validations.values()]),
            list(validations).index(self.best_name),
        )

    def report(self, path: str | os.PathLike[str]) -> None:
        """Write the comparison as one self-contained HTML file.

        Its figures show rows of the table, so share it only with those who may see the data.

        Parameters
        ----------
        path : str or path-like
            The file to write.
        """
        # This import loads Jinja and matplotlib, which nothing else in a comparison needs.
        from islay.model_selection.compare.report import write_report

        write_report(self, path)


def _names_by_text(pairs: Iterable[tuple[str, str]]) -> dict[str, list[str]]:
    """Group pairs of a model's name and a text by the text."""
    names: dict[str, list[str]] = {}
    for name, text in pairs:
        names.setdefault(text, []).append(name)
    return names
