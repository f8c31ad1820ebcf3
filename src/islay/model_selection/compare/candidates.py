"""The models that a comparison runs, each with the formula, the options and the grid that suit it and the table.

The user lists short names such as "lda", or estimators. A short name is islay's to configure and tune. An estimator is
changed as little as possible, and is tuned only if the user gives it a grid.
"""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import cast

import numpy as np
from sklearn.base import is_classifier
from sklearn.pipeline import Pipeline

from islay.base.protocols import HasKernel, HasRandomState, is_supervised
from islay.catalog import CURVED, LINEAR, MODEL_TITLES, MODELS, SHAPES, estimator_class, model_named
from islay.errors import OptionError, listing
from islay.formula.grammar import parse_formula
from islay.model_selection.compare.family import ResponseFamily
from islay.model_selection.dataset import Dataset
from islay.model_selection.experiment import Experiment
from islay.model_selection.folds import N_INNER_FOLDS
from islay.model_selection.formulas import adapt_formula, has_nonlinear_terms, offsets_of
from islay.model_selection.learners.base import Learner, Params
from islay.model_selection.learners.external import ExternalLearner, make_learner
from islay.model_selection.learners.family import OffsetBaselineLearner, PlugInLearner
from islay.model_selection.learners.native import BaselineLearner, NativeLearner
from islay.model_selection.search.grids import TuningGrid
from islay.runtime.job import Job

BASELINE = "baseline"

MAX_UNPOOLED_LEVELS = 25  # a factor keeps at least this many, so that the hours of the day are never pooled
_MAX_UNPOOLED_LEVELS_OF_AN_ESTIMATOR = 500  # a user's estimator gets pooling only if some factor has more
_MIN_ROWS_PER_DUMMY = 10
_MAX_ROWS_FOR_ALL_DUMMIES = 20_000

# The error of a forest hardly falls after 100 trees, and on a long table each tree costs much time and memory.
_MIN_TREES = 100
_MAX_TREES = 500
_ROWS_TIMES_TREES = 2_500_000

RequestedModels = dict[str, str | Learner]  # short names and the user's estimators, by their names in the results


@dataclass(frozen=True, eq=False)
class Candidate:
    """One model in a comparison."""

    name: str
    learner: Learner
    grid: TuningGrid | None  # None until `prepared` makes the default grid; an empty grid means no tuning

    @property
    def is_baseline(self) -> bool:
        return isinstance(self.learner, BaselineLearner)

    @property
    def description(self) -> str:
        """The model in words, with its name in the results unless those words already give it."""
        if self.is_baseline:
            return "the baseline"
        short_name = self.learner.short_name
        title = self.learner.name if short_name is None else MODEL_TITLES[short_name]
        return title if self.name in title.split() else f"{title} ({self.name})"

    @property
    def is_optional(self) -> bool:
        return self.learner.kind is not None and self.learner.kind.is_optional

    @property
    def is_screened(self) -> bool:
        return self.learner.kind is not None and self.learner.kind.is_screened

    @property
    def shape(self) -> str | None:
        """The shape that the model can fit, or None for the baseline and for another library's model."""
        model, kind = self.learner.model, self.learner.kind
        if self.is_baseline or kind is None:
            return None
        shape = LINEAR if isinstance(model, HasKernel) and model.kernel == "linear" else kind.shape
        return CURVED if shape == LINEAR and has_nonlinear_terms(self.learner.formula) else shape

    @property
    def complexity(self) -> tuple[int, int]:
        """A key that sorts by shape, and then by rank. The baseline is first, and another library's model is last."""
        shape, kind = self.shape, self.learner.kind
        if shape is None or kind is None:
            return -1 if self.is_baseline else len(SHAPES), 0
        return SHAPES.index(shape), kind.complexity_rank

    def prepared(self, experiment: Experiment, job: Job) -> "Candidate":
        """Check that the model can take the table, and make its grid. This reads the table, so it counts as time."""
        learner = self.learner.adapted_to(experiment.dataset, job)
        return Candidate(self.name, learner, self.grid or _default_grid(learner, experiment, job))


def _default_grid(learner: Learner, experiment: Experiment, job: Job) -> TuningGrid:
    assert isinstance(learner, NativeLearner)
    return TuningGrid.default(learner, experiment, job, fraction=1 - 1 / N_INNER_FOLDS)


def parse_models(models: object) -> RequestedModels | None:
    """Read the option `models`, which is a dict, a list, a single model or None."""
    if models is None:
        return None
    if isinstance(models, Mapping):
        requested = {str(name): _name_or_learner(model) for name, model in models.items()}
    else:
        # A name is iterable, and so are some estimators, such as scikit-learn's forests.
        if isinstance(models, Iterable) and not isinstance(models, str) and not is_supervised(models):
            listed = [_name_or_learner(model) for model in models]
        else:
            listed = [_name_or_learner(models)]
        requested = {_default_name(model): model for model in listed}
        if len(requested) < len(listed):
            raise OptionError("Two of the models have one name. Give a dict from a name to each model.")
    if requested.get(BASELINE) == BASELINE:  # it is always added
        del requested[BASELINE]
    if not requested or BASELINE in requested:
        raise OptionError(f"models must list at least one model, and none of its own may be called {BASELINE!r}.")
    return requested


def _name_or_learner(model: object) -> str | Learner:
    return model if isinstance(model, str) else make_learner(model)


def _default_name(model: str | Learner) -> str:
    if isinstance(model, str):
        return model
    final_step = model.model
    while isinstance(final_step, Pipeline):
        final_step = final_step.steps[-1][1]
    return model.short_name or type(final_step).__name__


def task_of_learner(learner: Learner) -> str:
    return "classification" if is_classifier(learner.model) else "regression"


def models_for_task(task: str, requested: RequestedModels | None) -> RequestedModels:
    """Check that the models do the task, and return them in running order. By default they are all that do it."""
    if requested is None:
        requested = {name: name for name, kind in MODELS.items() if kind.run_order and task in kind.by_task}
    run_orders = {}
    for name, model in requested.items():
        does_task = task in model_named(model).by_task if isinstance(model, str) else task_of_learner(model) == task
        if not does_task:
            raise OptionError(f"The model {name!r} does not do {task}, which is the task. task= (--task) sets it.")
        kind = MODELS[model] if isinstance(model, str) else model.kind
        run_orders[name] = kind.run_order if kind and kind.run_order else math.inf
    return {name: requested[name] for name in sorted(requested, key=run_orders.__getitem__)}


def make_candidates(
    requested: RequestedModels,
    grids: object,
    formula: str | None,
    experiment: Experiment,
    shared_params: Params,
    family: ResponseFamily | None,
) -> list[Candidate]:
    """Return the baseline and then the requested models. Every one of islay's models gets the `shared_params`."""
    expected = f"grids must be a dict from some of {listing(requested, 20)} to a grid"
    if not isinstance(grids, Mapping):
        raise OptionError(f"{expected}.")
    if unknown := grids.keys() - requested.keys():
        raise OptionError(f"{expected}, and not {listing(sorted(map(str, unknown)))}.")

    candidates = [_baseline(formula, experiment, shared_params, family)]
    for name, model in requested.items():
        is_short_name = isinstance(model, str)
        learner = _from_short_name(model, experiment) if isinstance(model, str) else model
        learner = _configured(learner, is_short_name, formula, experiment.dataset, shared_params)
        if family and is_short_name:
            learner = _with_family(learner, family, formula, experiment.dataset, shared_params)
        if name in grids:
            grid = TuningGrid.from_user(grids[name], learner)
        elif isinstance(model, str) and MODELS[model].is_tuned:
            grid = None
        else:
            grid = TuningGrid({})
        candidates.append(Candidate(name, learner, grid))
    return candidates


def _baseline(
    formula: str | None, experiment: Experiment, shared_params: Params, family: ResponseFamily | None
) -> Candidate:
    uses_median = experiment.metric.name == "mae"
    if family and (not uses_median or family.is_binomial or offsets_of(formula)):
        learner = null_glm(family, formula, shared_params)
    else:
        regression = estimator_class("LinearRegression" if experiment.dataset.classes is None else "LogisticRegression")
        learner = BaselineLearner(regression(_intercept_only(formula), **shared_params), uses_median)
    return Candidate(BASELINE, learner, TuningGrid({}))


def _intercept_only(formula: str | None) -> str:
    response = None if formula is None else parse_formula(formula).response
    return f"{response.text} ~ 1" if response else "~ 1"


def null_glm(family: ResponseFamily, formula: str | None, shared_params: Params) -> BaselineLearner:
    """Return the family's GLM of an intercept and the formula's offsets."""
    offsets = [offset.text for offset in offsets_of(formula)]
    params = family.params_for(MODELS["glm"]) | shared_params
    model = estimator_class("GLM")(" + ".join([_intercept_only(formula), *offsets]), **params)
    return OffsetBaselineLearner(model) if offsets else BaselineLearner(model)


def full_glm(family: ResponseFamily, formula: str | None, dataset: Dataset, shared_params: Params) -> NativeLearner:
    """Return the family's GLM of the formula, as the short name "glm" gives it."""
    learner = NativeLearner(estimator_class("GLM")(**family.params_for(MODELS["glm"])))
    return cast(NativeLearner, _configured(learner, True, formula, dataset, shared_params))


def _with_family(
    learner: Learner, family: ResponseFamily, formula: str | None, dataset: Dataset, shared_params: Params
) -> Learner:
    assert isinstance(learner, NativeLearner)
    params = family.params_for(learner.kind)
    learner = learner.with_params(params)
    if params.get("loss") == "tweedie":
        return PlugInLearner(learner.model, full_glm(family, formula, dataset, shared_params))
    return learner


def _from_short_name(name: str, experiment: Experiment) -> Learner:
    kind = MODELS[name]
    learner = NativeLearner(estimator_class(kind.by_task[experiment.dataset.task])(**kind.defining, **kind.options))
    params = learner.params_for_metric(experiment.metric, has_default_grid=True)
    if isinstance(learner.model, HasRandomState):
        params["random_state"] = experiment.folds.splitter.seed
    if kind.averages_trees:
        n_trees = round(_ROWS_TIMES_TREES / len(experiment.dataset), -1)
        params["n_estimators"] = int(np.clip(n_trees, _MIN_TREES, _MAX_TREES))
    return learner.with_params(params)


def _configured(
    learner: Learner, is_short_name: bool, formula: str | None, dataset: Dataset, shared_params: Params
) -> Learner:
    """Give a model its formula, the pooling of levels that the table calls for, and probabilities."""
    if isinstance(learner, ExternalLearner):
        return replace(
            learner,
            input_formula=adapt_formula(formula, dataset, fits_smooths=False),
            max_levels=_max_levels(MODELS["logistic"].max_dummies, dataset),
            unseen=shared_params["unseen"],
        ).with_probabilities()

    assert isinstance(learner, NativeLearner)
    kind = learner.kind
    params = shared_params | {"formula": learner.formula or adapt_formula(formula, dataset, kind.fits_smooths)}
    has_huge_factor = max(dataset.level_counts.values(), default=0) > _MAX_UNPOOLED_LEVELS_OF_AN_ESTIMATOR
    needs_pooling = (is_short_name or has_huge_factor) and not kind.takes_any_levels
    if needs_pooling and learner.model.max_levels is None:
        params["max_levels"] = _max_levels(kind.max_dummies, dataset)
    return learner.with_params(params).with_probabilities()


def _max_levels(max_dummies: int, dataset: Dataset) -> int | None:
    """Return the most levels that each large factor can keep within a budget of dummies, or None if all can be kept."""
    level_counts = np.array([count for count in dataset.level_counts.values() if count > MAX_UNPOOLED_LEVELS])
    if not len(level_counts):
        return None
    # A fit costs about the rows times the square of the coefficients, and each class but one has its own coefficients.
    scale = min(_MAX_ROWS_FOR_ALL_DUMMIES / len(dataset), 1) ** 0.5
    n_equations = max(len(dataset.classes or ()) - 1, 1)
    budget = min(int(max_dummies * scale) // n_equations, len(dataset) // _MIN_ROWS_PER_DUMMY)
    limits = range(budget, MAX_UNPOOLED_LEVELS, -1)
    limit = next((limit for limit in limits if np.minimum(level_counts, limit).sum() <= budget), MAX_UNPOOLED_LEVELS)
    return limit if level_counts.max() > limit else None
