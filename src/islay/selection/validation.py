"""cross_validate, and a model's record over the folds."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from islay.base.lazy import gathered
from islay.errors import counted
from islay.results.summary import Reported, Summary, number
from islay.runtime.job import Job, start_job
from islay.selection.assessment import Assessment, heading
from islay.selection.folds import Folding, Split
from islay.selection.metrics import Forecast, usual_metrics
from islay.selection.search import in_turn, require_measured, require_suited
from islay.selection.setting import Setting, noted_warnings, usable
from islay.selection.trials import Trial

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def cross_validate(
    model: Any,
    X: Any,
    y: Any = None,
    sample_weight: Any = None,
    *,
    metric: str | None = None,
    cv: Any = None,
    repeats: int = 1,
    stratify: bool = True,
    groups: Any = None,
    ordered: Any = False,
    random_state: Any = 0,
) -> "CrossValidation":
    """Estimate a model's test error (section 5.1). Knots, scaling and levels are learned inside each fold.

    Parameters
    ----------
    model : an islay estimator
        Its `missing` and `n_jobs` hold for the whole run.
    X, y, sample_weight : as for `fit`
    metric : str, optional
        "error" (the default), "balanced_error", "auc", "log_loss" or "brier"; or "mse" (the default), "rmse" or "mae".
    cv : int, "loo", scikit-learn splitter, or list of (train, test) positions, default 10
    repeats : int, default 1
    stratify : bool, default True
        Whether each fold gets its share of each class.
    groups : column name or array, optional
        Rows of one group stay in one fold.
    ordered : bool, column name or array, default False
        The rows' times, or True if they are in time order. Each fold is then tested by a fit to earlier rows.
    random_state : int, RandomState or None, default 0

    Examples
    --------
    >>> import islay
    >>> islay.cross_validate(islay.LDA("species ~ ."), islay.read_table("example:iris"), cv="loo").error
    0.02
    """
    model, notes = usable(model), list[str]()
    folding = Folding(cv, repeats, stratify, groups, ordered, random_state)
    with (
        start_job("Cross-validating", model.n_jobs) as job,
        noted_warnings(notes),
        gathered("cross_validate", (X, y, sample_weight), [model.formula], job, folding.keys) as data,
    ):
        setting = Setting.of(model, [model.formula], data, folding, metric, job)
        setting.study.require_suits(model, job)

        def run(split: Split, _: Job) -> tuple[Forecast, dict[str, np.ndarray]]:
            trial = Trial(setting.study, split, wants_scores=True)
            return require_suited(setting.metric, trial.forecast(model), model), trial.replaced

        forecasts, replaced = zip(
            *in_turn(job, run, setting.folds.splits, setting.study.threads_for(model)), strict=True
        )
    return CrossValidation(type(model).__name__, setting, forecasts, notes + fold_notes(setting, replaced))


def fold_notes(setting: Setting, replaced: tuple[dict[str, np.ndarray], ...]) -> list[str]:
    study, notes = setting.study, []
    for label in dict.fromkeys(label for fold in replaced for label in fold):
        count = len(np.unique(np.concatenate([fold[label] for fold in replaced if label in fold])))
        notes.append(
            f"{counted(count, 'row')} had a level of {label!r} that the fold's training rows lacked. It was taken for "
            "the commonest, or by trees as missing."
            + " With so many, leave it out or merge its levels."
            * (count > len(study) / 20)
        )
    if study.classes and (
        count := sum(not np.isin(study.y[own.test], study.y[own.train]).all() for own in setting.folds.splits)
    ):
        notes.append(
            f"{counted(count, 'fold')} tested a class that the training rows lacked, which counts as an error."
        )
    return notes


@dataclass(frozen=True, eq=False, repr=False)
class CrossValidation(Reported):
    """A model's errors on held-out rows."""

    name: str
    _setting: Setting
    _forecasts: tuple[Forecast, ...]
    notes: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        require_measured(self.fold_errors)

    @cached_property
    def fold_errors(self) -> np.ndarray:
        return self._setting.judge.errors(self._forecasts)

    @property
    def error(self) -> float:
        return float(self._setting.judge.mean(self.fold_errors))

    @property
    def standard_error(self) -> float:
        """The folds' standard deviation over the root of their number, not counting repeats."""
        return float(self._setting.judge.standard_error(self.fold_errors))

    @cached_property
    def metrics(self) -> dict[str, float]:
        study = self._setting.study
        return usual_metrics(study.y, study.weights, self._setting.tests, self._forecasts, study.classes is not None)

    @cached_property
    def _joined(self) -> tuple[np.ndarray, Forecast]:
        values, scores, has_probabilities = zip(*self._forecasts, strict=True)
        joined = None if scores[0] is None else np.concatenate(scores)
        return np.concatenate(self._setting.tests), Forecast(np.concatenate(values), joined, all(has_probabilities))

    @property
    def predictions(self) -> pd.DataFrame:
        """Each held-out row's `fold`, `truth`, `prediction` and any probabilities, by its position in the table."""
        study, (rows, forecast) = self._setting.study, self._joined
        columns = {"fold": np.repeat(np.arange(len(self._forecasts)), list(map(len, self._setting.tests)))}
        columns |= {"truth": study.y[rows], "prediction": forecast.values}
        if (classes := study.classes) is not None:
            columns |= {name: classes.array[columns[name]] for name in ("truth", "prediction")}
            if forecast.has_probabilities and forecast.scores is not None:
                columns |= {
                    f"probability_{name}": own for name, own in zip(classes.names, forecast.scores.T, strict=True)
                }
        return pd.DataFrame(columns, pd.Index(study.training.positions[rows], name="row")).sort_index(kind="stable")

    @cached_property
    def assessment(self) -> Assessment:
        """Of the held-out predictions together. A row that repeats test several times counts once in all."""
        study, (rows, forecast) = self._setting.study, self._joined
        weights = study.weights[rows] / np.bincount(rows)[rows]
        return Assessment(study.response, study.classes, study.y[rows], forecast, weights)

    def summary(self) -> Summary:
        facts = {"Model": self.name, **self._setting.facts}
        facts |= {"Error": number(self.error), "Standard error": number(self.standard_error)}
        facts |= {heading(name): number(value) for name, value in self.metrics.items()}
        notes = filter(None, [self.assessment._rarity_note("this model"), *self.notes])
        return Summary("Cross-validation", facts, self.assessment._tables(), tuple(notes))

    def plot(self) -> "Figure":
        """The held-out rows' ROC and calibration curves, or their residuals."""
        return self.assessment.plot()
