"""compare: every model on the same folds, with its tuning nested inside them."""

import warnings
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace
from time import monotonic
from typing import Any

import numpy as np

from islay.base import options
from islay.base.lazy import gathered
from islay.catalog import MODELS
from islay.data.table import as_table
from islay.design.task import task_of
from islay.errors import DataError, IslayError, IslayWarning
from islay.results.text import printable
from islay.runtime.job import Job, OutOfTimeError, start_job
from islay.selection import entrants
from islay.selection.comparison import Comparison, Record, Standings
from islay.selection.entrants import Entrant
from islay.selection.folds import INNER_FOLDS, Folding, Split
from islay.selection.grids import Grid
from islay.selection.metrics import Forecast
from islay.selection.search import Search, in_turn, require_suited
from islay.selection.setting import Setting, noted_warnings
from islay.selection.trials import Settings, Trial, with_settings
from islay.selection.tuning import Tuning, settings_text
from islay.selection.validation import CrossValidation, fold_notes


def compare(
    formula: str | None,
    table: Any,
    y: Any = None,
    sample_weight: Any = None,
    *,
    models: Any = None,
    grids: Mapping[str, Mapping[str, Any]] | None = None,
    metric: str | None = None,
    cv: Any = None,
    repeats: int = 1,
    stratify: bool = True,
    groups: Any = None,
    ordered: Any = False,
    task: str | None = None,
    missing: str = "raise",
    time_limit: float | None = 600,
    random_state: Any = 0,
    n_jobs: int | None = None,
) -> Comparison:
    """Which model suits a table (section 4.5)? Each runs on the same folds, and is tuned inside each of them.

    Parameters
    ----------
    formula : str or None
    table, y, sample_weight : as for `fit`
    models : list or dict, optional
        Short names such as "lda", which are tuned, or estimators, which are taken as they are. By default, every
        suitable model. A baseline that ignores the predictors is always added.
    grids : dict, optional
        From a model's name to the grid that replaces its usual one.
    metric, cv, repeats, stratify, groups, ordered, random_state : as for `cross_validate`
    task : "classification" or "regression", optional
        By default it follows from the response.
    missing : "raise" or "drop", default "raise"
        Without "drop", only the trees can take a table with missing values.
    time_limit : float or None, default 600
        Seconds for the models together. One that needs more than half of what is left is stopped and listed.
    n_jobs : int, optional

    Examples
    --------
    >>> import islay
    >>> result = islay.compare("species ~ .", islay.read_table("example:iris"), models=["lda", "qda", "knn"])
    >>> result.best_name, result.shape
    ('lda', 'linear')
    """
    (options.one_of("classification", "regression") | options.NONE).enforce("task", task)
    (options.POSITIVE | options.NONE).enforce("time_limit", time_limit)
    (options.TEXT | options.NONE).enforce("formula", formula)
    options.JOBS.enforce("n_jobs", n_jobs)
    models = list(models) if isinstance(models, Iterator) else models
    given = models.values() if isinstance(models, Mapping) else models if isinstance(models, list | tuple) else [models]
    formulas = [formula, *(own.formula for own in given if getattr(own, "formula", None)), *_formulas_in(grids)]
    if any(getattr(own, "missing", None) == "drop" for own in given):
        missing = "drop"  # every model must have the same rows
    folding = Folding(cv, repeats, stratify, groups, ordered, random_state)
    with (
        start_job("Comparing", n_jobs) as job,
        gathered("compare", (table, y, sample_weight), formulas, job, folding.keys) as data,
    ):
        data = (as_table(data[0]), *data[1:])
        classifies = (task or task_of(formula, data[0], data[1])) == "classification"
        first, named = (
            entrants.baseline(formula, classifies, {"missing": missing, "n_jobs": n_jobs}),
            entrants.listed(models, classifies),
        )
        first.model._checked_options()
        setting = Setting.of(first.model, formulas, data, folding, metric, job)
        wants = setting.metric.needs == "probabilities"
        field = entrants.entrants(
            named, grids or {}, formula, setting.study.table, first, wants, setting.folds.dealer.seed
        )
        field = [own if own.grid is None else replace(own, grid=Grid.of(own.grid, own.model)) for own in field]
        standings = Standings(setting, _run_all(field, setting, time_limit, job.part(0.95)))
        return Comparison(formula, standings, _refitted(standings, job.part(0.05)))


def _formulas_in(grids: Any) -> Iterator[str]:
    for grid in grids.values() if isinstance(grids, Mapping) else ():
        own = grid.get("formula", ()) if isinstance(grid, Mapping) else ()
        yield from [own] if isinstance(own, str) else (text for text in own if isinstance(text, str))


def _run_all(field: list[Entrant], setting: Setting, time_limit: float | None, job: Job) -> list[Record]:
    constant, end = entrants.constant_forecast(setting.study, setting.metric), monotonic() + (time_limit or np.inf)
    forecasts = tuple(constant.repeated(len(test)) for test in setting.tests)
    records = [Record(field[0], CrossValidation(field[0].name, setting, forecasts))]
    costs = np.array([MODELS[entrant.kind].cost for entrant in field[1:]])
    for entrant, share in zip(field[1:], costs / costs.sum(), strict=True):
        start, part = monotonic(), job.part(share)
        allowed = (end - start) / (1 if entrant is field[-1] else 2)
        try:
            record = _run(entrant, setting, part.within(allowed, f"Comparing: {printable(entrant.name)}"))
        except OutOfTimeError:
            reason = f"Stopped after {monotonic() - start:.3g} s by the time limit. Raise it, or list fewer models."
            record = Record(entrant, reason=reason)
        except IslayError as error:
            record = Record(entrant, reason=str(error))
        records.append(replace(record, seconds=monotonic() - start))
    if all(record.reason for record in records[1:]):
        raise DataError(f"No model could be run. {records[1].name}: {records[1].reason}")
    return records


def _run(entrant: Entrant, setting: Setting, job: Job) -> Record:
    study, model, notes = setting.study, entrant.model, list[str]()
    study.require_suits(model, job)
    grid = entrant.grid or setting.usual_grid(model, job, 1 - 1 / INNER_FOLDS)

    def run(split: Split, job: Job) -> tuple[Forecast, dict[str, np.ndarray], Search | None]:
        trial = Trial(study, split, wants_scores=True)
        found = None if trial.has_one_class else _search(model, grid, trial.train, setting, job)
        chosen = with_settings(model, _settings(grid, found))
        is_at_hand = found and found.fitted and found.fitted.get_params() == chosen.get_params()
        forecast = trial.forecast_of(found.fitted) if found and is_at_hand else trial.forecast(chosen)
        return require_suited(setting.metric, forecast, model), trial.replaced, found and replace(found, fitted=None)

    with noted_warnings(notes):
        forecasts, replaced, searches = zip(
            *in_turn(job, run, setting.folds.splits, study.threads_for(model)), strict=True
        )
    record = Record(
        replace(entrant, grid=grid),
        CrossValidation(entrant.name, setting, forecasts, notes),
        fold_notes(setting, replaced),
    )
    if not (made := [found for found in searches if found]):
        return replace(record, settings=settings_text(_settings(grid, None)))
    usual = Counter(found.least for found in made).most_common(1)[0][0]
    errors, spreads = np.mean([(found.errors, found.standard_errors) for found in made], axis=0)
    reasons = {place: reason for found in made for place, reason in found.reasons.items()}
    mean = made[0] if np.isnan(errors).all() else Search(grid, errors, spreads, reasons)
    tuning = Tuning(entrant.name, mean, "min", setting.metric.words, setting.facts | {"Folds": "inner, averaged"}, [])
    return replace(record, settings=settings_text(grid.candidates[usual]), tuning=tuning)


def _settings(grid: Grid, found: Search | None) -> Settings:
    return grid.candidates[found.least] if found else grid.candidates[0] if len(grid.candidates) == 1 else {}


def _search(model: Any, grid: Grid, rows: np.ndarray, setting: Setting, job: Job) -> Search | None:
    """None where there is nothing to choose, or too few rows to choose on. The model's own options then stand."""
    if len(grid.candidates) == 1:
        return None
    try:
        splits = setting.folds.dealer.splits(rows, INNER_FOLDS)
        return setting.search(model, grid, splits, setting.uses_bags(model, grid), job)
    except DataError:
        return None


def _refitted(standings: Standings, job: Job) -> Any:
    """Tuned on all rows, as it was inside each fold."""
    entrant, setting, study = standings.chosen.entrant, standings.setting, standings.setting.study
    with warnings.catch_warnings(action="ignore", category=IslayWarning):
        found = _search(entrant.model, entrant.grid, np.arange(len(study)), setting, job)
    if entrant.kind == entrants.BASELINE and setting.metric.name == "mae":  # the median, and not the mean
        study = replace(
            study, given_y=entrants.constant_forecast(study, setting.metric).repeated(study.table.n_rows).values
        )
    with job.hosting():
        return study.fit_to_all(with_settings(entrant.model, _settings(entrant.grid, found)))
