"""`compare`: every model on the same folds, with its tuning nested inside them."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from islay.base import options
from islay.base.family_options import FAMILY_RULES
from islay.base.lazy import gathered
from islay.base.protocols import SupervisedEstimator
from islay.catalog import MODELS
from islay.design.task import task_of
from islay.evaluation.metrics import ranking_metric_name
from islay.model_selection.compare.candidates import (
    full_glm,
    make_candidates,
    models_for_task,
    null_glm,
    parse_models,
    task_of_learner,
)
from islay.model_selection.compare.family import (
    ResponseFamily,
    declared_family,
    inferred_family,
    reason_unsuited,
    require_quantity,
)
from islay.model_selection.compare.family_notes import family_notes, overdispersion_caution
from islay.model_selection.compare.leaks import leak_notes
from islay.model_selection.compare.precompiling import precompiling
from islay.model_selection.compare.ranking import rank_candidates
from islay.model_selection.compare.result import Comparison
from islay.model_selection.compare.scheduling import Scheduler
from islay.model_selection.compare.table_notes import table_notes
from islay.model_selection.compare.wide_tables import unsuited_to_width
from islay.model_selection.dataset import FitArguments
from islay.model_selection.descriptions import fill_selection_docstring
from islay.model_selection.experiment import Experiment, shared_weight_type
from islay.model_selection.folds import CVOption, FoldOptions, Seed
from islay.model_selection.formulas import offsets_of
from islay.model_selection.learners.base import Learner, Params
from islay.model_selection.learners.native import NativeLearner
from islay.reporting.text import printable
from islay.runtime import clock
from islay.runtime.job import start_job
from islay.runtime.warning_capture import recorded_warnings

_FINAL_FIT_SHARE = 0.05  # of the progress bar
# On a long table five folds test as many rows as ten, for under half the work, and their fits are hardly worse.
_N_FOLDS_IF_LONG = 5

_NameOrEstimator = str | SupervisedEstimator


@fill_selection_docstring
def compare(
    formula: str | None,
    table: Any,
    y: Any = None,
    sample_weight: Any = None,
    *,
    models: _NameOrEstimator | Iterable[_NameOrEstimator] | Mapping[str, _NameOrEstimator] | None = None,
    grids: Mapping[str, Mapping[str, Any]] | None = None,
    family: str | None = None,
    metric: str | None = None,
    positive: Any = None,
    weight_type: str | None = None,
    cv: CVOption = None,
    repeats: int = 1,
    stratify: bool = True,
    groups: Any = None,
    ordered: Any = False,
    task: str | None = None,
    missing: str = "impute",
    unseen: str = "average",
    time_limit: float | None = 600,
    random_state: Seed = 0,
    n_jobs: int | None = None,
) -> Comparison:
    """Find which model suits a table, by nested cross-validation.

    Every model runs on the same folds, and is tuned on each fold's training rows alone. The simplest model that ties
    with the one of lowest error is then fitted to all rows.

    Parameters
    ----------
    formula : str or None
        An R formula, such as ``"y ~ ."``. With None, every column is a predictor and `y` is the response.
    table : table, array or sparse matrix of shape (n_samples, n_features)
        The rows.
    {y}
    {sample_weight}
    models : list or dict, default=None
        Short names such as "lda", which are tuned, or estimators, which are taken as they are. An estimator may be
        islay's, or any scikit-learn classifier, regressor or Pipeline. A dict gives them names. By default every model
        that does the task runs, apart from those that a wide table does not suit. A baseline that ignores the
        predictors is always added.
    grids : dict, default=None
        A grid for some of the models, by name, in place of the default grid. Each is as for `tune`.
    family : str, default=None
        Any family of `GLM`. Unless it is "gaussian", "glm" runs in place of "linear", the models that are given by
        short names fit that family, and the baseline has the formula's offset. By default it is "binomial" for
        ``cbind(successes, failures)``. It is "poisson" if the offset is a logarithm and the response is never negative,
        or if the response is small whole numbers from 0 that are skewed to the right. Otherwise it is "gaussian".
    metric : str, default=None
        The error to minimise, which is any metric of `cross_validate`. By default it is "log_loss" for classification,
        "rmse" for the Gaussian family and "deviance" for the others.
    {positive}
    {weight_type}
    {folds}
    task : {"classification", "regression"}, default=None
        By default the task follows from the estimators in `models`, or else from the response.
    missing : {"impute", "drop", "raise"}, default="impute"
        What to do with missing values. With "raise", only the tree models can take a table that has any.
    {unseen}
    time_limit : float or None, default=600
        The seconds for the whole comparison, including the final fit. To keep to it, a model may be left untuned or
        left out. With None every model runs in full.
    random_state : int, RandomState or None, default=0
        The seed of the folds, and of the models that are given by short names.
    n_jobs : int, default=None
        The number of threads. By default it is every usable core.

    Returns
    -------
    Comparison
        The ranking, the chosen model, and each model's held-out predictions.

    References
    ----------
    James, Witten, Hastie and Tibshirani (2013). An Introduction to Statistical Learning, section 4.5.

    Nadeau and Bengio (2003). Inference for the generalization error. Machine Learning 52, 239-281.

    Examples
    --------
    >>> import islay
    >>> result = islay.compare("species ~ .", islay.read_table("example:iris"), models=["lda", "qda", "knn"])
    >>> result.best_name, result.shape
    ('lda', 'linear')
    """
    start = clock.now()
    (options.one_of("classification", "regression") | options.NONE).enforce("task", task)
    (FAMILY_RULES["family"] | options.NONE).enforce("family", family)
    (options.POSITIVE | options.NONE).enforce("time_limit", time_limit)
    (options.TEXT | options.NONE).enforce("formula", formula)
    options.JOBS.enforce("n_jobs", n_jobs)
    options.HANDLING["missing"].enforce("missing", missing)
    options.HANDLING["unseen"].enforce("unseen", unseen)

    # All models must have the same rows and the same metric, so some options of the user's estimators apply to all.
    requested = parse_models(models)
    user_learners = [model for model in (requested or {}).values() if isinstance(model, Learner)]
    native = [learner for learner in user_learners if isinstance(learner, NativeLearner)]
    formulas = [formula, *(learner.formula for learner in native if learner.formula), *_formulas_in(grids)]
    if any(learner.missing == "drop" for learner in native):
        missing = "drop"
    if positive is None:
        positive = next((learner.positive for learner in native if learner.positive is not None), None)
    weight_type = shared_weight_type(weight_type, [learner.model for learner in user_learners])
    are_all_external = requested is not None and len(user_learners) == len(requested) and not native

    fold_options = FoldOptions(cv, repeats, stratify, groups, ordered, random_state, _N_FOLDS_IF_LONG)
    with (
        start_job("Comparing", n_jobs) as job,
        gathered(
            "compare", (table, y, sample_weight), formulas, job, fold_options.keys, [each.cluster for each in native]
        ) as data,
    ):
        table, y, sample_weight, groups, ordered = data
        arguments = FitArguments(
            table,
            y,
            sample_weight,
            formulas,
            is_classification=False,  # until the task is known, which may take a look at the table
            missing=missing,
            weight_type=weight_type,
            allows_unreadable=formula is None and are_all_external,
        )
        if family is not None:
            require_quantity(family, formula, arguments.table(), y, task)
            task = "regression"
        elif task is None:
            task = task_of_learner(user_learners[0]) if user_learners else task_of(formula, arguments.table(), y)
        listed = [model for model in (requested or {}).values() if isinstance(model, str)]
        listed += [name for name in grids if name in MODELS] if models is None and isinstance(grids, Mapping) else []
        requested = models_for_task(task, requested)
        in_offsets = {name for offset in offsets_of(formula) for name in offset.names()}
        taken = declared_family(family, formula, y, native) if task == "regression" else None
        arguments = replace(
            arguments,
            is_classification=task == "classification",
            is_binomial=taken is not None and taken.is_binomial,
            offset_columns=tuple(name for name in arguments.table().names if name in in_offsets) if in_offsets else (),
        )
        metric_name = ranking_metric_name(metric, arguments.is_classification)
        experiment = Experiment.create(
            arguments, fold_options.with_keys(groups, ordered), metric_name, positive, native, job
        )

        shared_params: Params = {"missing": missing, "unseen": unseen, "n_jobs": n_jobs}
        if arguments.is_classification:
            shared_params["positive"] = positive
        if family is None and taken is None:
            taken = inferred_family(formula, experiment.dataset, user_learners, listed)
        if taken is not None:
            experiment = _with_family(experiment, taken, formula, metric or "deviance", native, shared_params)
            if models is None:
                requested = {name: name for name in [*taken.default_models(), *listed]}
        candidates = make_candidates(requested, grids or {}, formula, experiment, shared_params, taken)
        unsuited = {
            candidate.name: reason
            for candidate in (candidates if taken else ())
            if not candidate.is_baseline and (reason := reason_unsuited(candidate.learner, formula, y))
        }
        if models is None:
            unsuited |= unsuited_to_width((name for name in requested if name not in listed), experiment.dataset)
        candidates = [candidate for candidate in candidates if candidate.name not in unsuited]
        leaks = leak_notes(experiment.dataset)
        notes = [*experiment.notes, *table_notes(experiment, candidates)]

        scheduler = Scheduler(experiment, start, time_limit, drops_early=models is None)
        with precompiling(candidates, task, job):
            progresses = scheduler.run(candidates, job.part(1 - _FINAL_FIT_SHARE))
        ranking = rank_candidates(progresses, experiment, unsuited)
        chosen = ranking.chosen
        with job.part(_FINAL_FIT_SHARE).within(math.inf, f"Fitting {printable(chosen.name)} to all rows").hosting():
            best = chosen.candidate.learner.with_params(chosen.params).fit_to_all(experiment.dataset)
        if taken is None:
            return Comparison(formula, ranking, best, leaks, notes, None)
        notes = [*family_notes(taken, formula, ranking), *notes]
        return Comparison(formula, ranking, best, leaks, notes, overdispersion_caution(taken, ranking, best))


def _with_family(
    experiment: Experiment,
    family: ResponseFamily,
    formula: str | None,
    metric_name: str,
    estimators: Sequence[Learner],
    shared_params: Params,
) -> Experiment:
    """Check that the family suits the table, and measure by its deviance."""
    dataset = experiment.dataset
    with recorded_warnings():  # a model that is ranked gives its own
        # This fit refuses a response or an offset that is out of range, and names the row of the whole table.
        null_glm(family, formula, shared_params).fit_to_all(dataset)
        learners = estimators if family.is_from_estimators else [full_glm(family, formula, dataset, shared_params)]
        return experiment.with_family(family.name, learners, metric_name)


def _formulas_in(grids: object) -> Iterator[str]:
    """Yield the formulas that the grids try. The grids are checked later, so anything malformed is passed over."""
    for grid in grids.values() if isinstance(grids, Mapping) else ():
        values = grid.get("formula", ()) if isinstance(grid, Mapping) else ()
        yield from [values] if isinstance(values, str) else (value for value in values if isinstance(value, str))
