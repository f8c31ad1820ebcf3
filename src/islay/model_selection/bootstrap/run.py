"""`bootstrap`: refitting a model to resamples of its table."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import is_classifier
from sklearn.utils import check_random_state

from islay.base import options
from islay.base.estimator import Estimator
from islay.base.lazy import gathered
from islay.base.protocols import SupervisedEstimator
from islay.design.clusters import require_cluster_column
from islay.design.groups import group_codes
from islay.design.handling import Handling
from islay.errors import DataError, IslayWarning
from islay.model_selection.bootstrap.intervals import acceleration
from islay.model_selection.bootstrap.refitting import Refitter
from islay.model_selection.bootstrap.replicates import Replicate, Replicator, problem_counts
from islay.model_selection.bootstrap.resampling import Resampler
from islay.model_selection.bootstrap.result import Bootstrap
from islay.model_selection.bootstrap.statistic import scale_facts
from islay.model_selection.dataset import Dataset, FitArguments
from islay.model_selection.descriptions import fill_selection_docstring
from islay.model_selection.experiment import shared_weight_type
from islay.model_selection.folds import Seed
from islay.model_selection.learners.base import Learner
from islay.model_selection.learners.external import make_learner
from islay.model_selection.learners.native import NativeLearner
from islay.model_selection.parallel import map_fits
from islay.reporting.summary import number
from islay.reporting.text import Cell
from islay.runtime.job import Job, start_job

_MAX_RESAMPLES = 10**7
_SEED_LIMIT = 2**31


@fill_selection_docstring
def bootstrap(
    model: SupervisedEstimator,
    X: Any,
    y: Any = None,
    sample_weight: Any = None,
    *,
    statistic: Callable[[Any], Any] | None = None,
    n_resamples: int = 1000,
    level: float = 0.95,
    groups: Any = None,
    weight_type: str | None = None,
    random_state: Seed = 0,
    n_jobs: int | None = None,
) -> Bootstrap:
    """Find the standard errors, bias and confidence intervals of any statistic of a model, by resampling its table.

    The formula's levels, knots, polynomial bases and medians are learned once, from the whole table, so a coefficient
    means the same in every resample. Frequency weights are resampled as the observations that they count, and other
    weights stay with their rows, as do offsets and a binomial row's trials. Resamples that lack a level or a class, are
    separated, or fail are counted in the result, and cause one warning.

    Parameters
    ----------
    {model}
    {X}
    {y}
    {sample_weight}
    statistic : callable, default=None
        A function of the refitted model that returns a number, an array or a Series. A Series is matched by its labels.
        It may be called from several threads at once. By default the statistic is the coefficients, intercept first.
    n_resamples : int, default=1000
        The number of resamples.
    level : float, default=0.95
        The confidence level of the intervals.
    groups : str or array-like of shape (n_samples,), default=None
        The rows' groups, or the name of the column that holds them. Whole groups are then drawn, and not rows. By
        default they are the model's `cluster`, if it has one.
    {weight_type}
    random_state : int, RandomState or None, default=0
        The seed of the resamples, and of a model that has no seed of its own.
    n_jobs : int, default=None
        The number of threads. By default it is the model's, or else every usable core. Results do not depend on it.

    Returns
    -------
    Bootstrap
        The table of estimates, errors and intervals, and the replicates.

    References
    ----------
    James, Witten, Hastie and Tibshirani (2013). An Introduction to Statistical Learning, sections 5.2 and 5.3.4.

    Examples
    --------
    >>> import islay
    >>> diabetes = islay.read_table("example:diabetes")
    >>> result = islay.bootstrap(islay.LinearRegression("progression ~ bmi"), diabetes, n_resamples=200)
    >>> result.table["term"].tolist(), result.replicates.shape
    (['(Intercept)', 'bmi'], (200, 2))
    """
    (options.FUNCTION | options.NONE).enforce("statistic", statistic)
    options.whole_number(2, _MAX_RESAMPLES).enforce("n_resamples", n_resamples)
    options.FRACTION.enforce("level", level)
    options.SEED.enforce("random_state", random_state)
    options.JOBS.enforce("n_jobs", n_jobs)
    learner = make_learner(model)
    groups = learner.cluster if groups is None else groups
    if sample_weight is None:
        sample_weight = _weights_of_fit(model)
    seed = int(check_random_state(random_state).randint(_SEED_LIMIT))
    with (
        start_job("Bootstrapping", learner.n_jobs if n_jobs is None else n_jobs) as job,
        gathered("bootstrap", (X, y, sample_weight), [learner.formula], job, [groups], [learner.cluster]) as data,
    ):
        dataset, resampler = _read(learner, data, weight_type, job)
        with job.hosting():
            refitter = Refitter.of(learner, dataset, job)
            replicator = Replicator(refitter, statistic, resampler.whole(), seed)

        def run(index: int, _: Job) -> Replicate:
            if index >= n_resamples:  # one seed for all the jackknife's fits, which must differ only in their rows
                return replicator.replicate(resampler.leave_out(index - n_resamples, seed), seed)
            rng = np.random.default_rng(np.random.SeedSequence(seed, spawn_key=[index]))
            return replicator.replicate(resampler.draw(rng), int(rng.integers(_SEED_LIMIT)))

        n_fits = n_resamples + len(resampler.jackknife_weights)
        fits = map_fits(job, run, range(n_fits), learner.max_threads(dataset))

    replicates, jackknife = fits[:n_resamples], np.array([fit.values for fit in fits[n_resamples:]])
    terms, estimates = replicator.estimate
    frame = pd.DataFrame([replicate.values for replicate in replicates], columns=terms).rename_axis("resample")
    problem_notes = replicator.notes(replicates)
    if isinstance(groups, str) and groups in refitter.training.design.inputs.factor_levels:
        problem_notes.append(
            "The groups are levels of a predictor too. Drawing whole groups says nothing of the errors of the "
            f"coefficients of {groups!r}."
        )
    if frame.count().max() < 2:
        raise DataError(" ".join(["Fewer than two resamples gave a finite statistic.", *problem_notes]))
    result = Bootstrap(
        model=replicator.model,
        replicates=frame,
        level=float(level),
        problems=problem_counts(replicates),
        _estimates=estimates,
        _accelerations=np.array([acceleration(values, resampler.jackknife_weights) for values in jackknife.T]),
        _facts=_facts(learner, dataset, resampler) | (scale_facts(replicator.model) if statistic is None else {}),
        _notes=[*problem_notes, *refitter.notes],
    )
    if cautions := [*problem_notes, *result._incomplete_notes]:
        warnings.warn(" ".join(cautions), IslayWarning, stacklevel=2)
    return result


def _weights_of_fit(model: Any) -> str | None:
    """Return the name of the column of weights that a fitted model had, so that its resamples have them too."""
    if not (isinstance(model, Estimator) and model.__sklearn_is_fitted__()) or not (
        weighting := model._fitted.counts.weighting
    ):
        return None
    if weighting.column is None:
        raise DataError("The model was fitted with weights. Give the same sample_weight here.")
    return weighting.column


def _read(learner: Learner, data: tuple[Any, ...], weight_type: str | None, job: Job) -> tuple[Dataset, Resampler]:
    X, y, sample_weight, groups = data
    handling = Handling.of(learner.model) if isinstance(learner, NativeLearner) else Handling()
    arguments = FitArguments(
        X,
        y,
        sample_weight,
        [learner.formula],
        is_classification=is_classifier(learner.model),
        missing=learner.missing,
        weight_type=shared_weight_type(weight_type, [learner.model]),
        allows_unreadable=learner.kind is None,
        is_binomial=handling.is_binomial,
        success=handling.positive if handling.is_binomial else None,
        cluster=learner.cluster,
    )
    if learner.cluster is not None:  # or else the message would speak of folds
        require_cluster_column(learner.cluster, arguments.table())
    dataset = Dataset.read(arguments, [groups], job)
    codes = None if groups is None else group_codes(groups, dataset.table, dataset.training.positions)
    return dataset, Resampler.of(dataset, codes)


def _facts(learner: Learner, dataset: Dataset, resampler: Resampler) -> dict[str, Cell]:
    counts = dataset.training.counts
    return {
        "model": learner.name,
        "formula": learner.formula,
        "response": dataset.response_name,
        "rows": counts.used,
        "rows_left_out": counts.given - counts.used or None,
        "weight_type": counts.weighting.type if counts.weighting else None,
        "total_weight": number(counts.weighting.total, whole=True) if counts.weighting else None,
        "resampled": f"{resampler.unit}s",
        "groups": None if resampler.groups is None else resampler.n_units,
    }
