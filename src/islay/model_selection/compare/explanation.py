"""Which predictors the chosen model needs, and how its predictions change with each.

`best` has seen every row, so it cannot say what matters on new ones. The importances come from fits with the same
settings, each tested on the rows that it left out. Those of the comparison's own folds serve if they were kept. The
partial dependence needs no response, and is that of `best`.
"""

from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from islay.base.dependence.importance import MAX_PREDICTORS, draw_donors, shuffled_errors
from islay.base.dependence.partial import Dependence, grid_axis, partial_dependence
from islay.base.dependence.sample import Sample, fixed_sample
from islay.base.estimator import Estimator
from islay.base.marginal.predictors import variables_reading
from islay.base.protocols import NativeEstimator
from islay.base.shapley.sampling import systematic_draws
from islay.design.terms.smooth_terms import covariate_term, covariates, is_offset, is_special
from islay.errors import IslayError
from islay.formula.grammar import parse_formula
from islay.formula.syntax import Node
from islay.model_selection.compare.collinearity import collinear_predictors
from islay.model_selection.compare.ranking import Ranking
from islay.model_selection.dataset import Dataset
from islay.model_selection.experiment import Experiment
from islay.model_selection.fold_data import FoldData
from islay.model_selection.folds import TrainTestSplit
from islay.model_selection.learners.native import NativeLearner
from islay.model_selection.parallel import map_fits
from islay.reporting.figures import PredictorAxis
from islay.runtime.job import Job, start_job
from islay.runtime.warning_capture import recorded_warnings

MAX_EFFECTS = 6
_MIN_RELATIVE_IMPORTANCE = 0.03  # of the largest, for a predictor to be described

# Wide tables get fewer shuffles and then fewer rows, so that about this many changed rows are predicted in a fold.
_SHUFFLED_ROWS = 100_000
_MAX_REPEATS = 5
_MIN_TEST_ROWS = 200

_MAX_GRID_ROWS = 10_000  # from which the grids are made
_GRID_POINTS = 50
_DEPENDENCE_ROWS = 20_000  # the changed rows that are predicted for one predictor
_MIN_AVERAGED_ROWS = 20
_GRID_QUANTILES = np.r_[0.01, np.arange(1, 20) / 20, 0.99]
_CONFIDENCE_LEVEL = 0.95


@dataclass(frozen=True, eq=False)
class Explanation:
    """`importances` decrease, and `effects` are those of the first few. `reason` says why there are no effects.

    `collinear` has the labels of the effects that cannot be told apart from those of other predictors.
    """

    importances: pd.Series = field(default_factory=lambda: pd.Series(dtype=float))
    effects: list[Dependence] = field(default_factory=list)
    reason: str = ""
    collinear: set[str] = field(default_factory=set)


def explain_choice(ranking: Ranking, best: object) -> Explanation:
    chosen, experiment = ranking.chosen, ranking.experiment
    learner = chosen.candidate.learner.with_params(chosen.params)
    if chosen.candidate.is_baseline:
        return Explanation(reason="It uses no predictor.")
    if not isinstance(learner, NativeLearner) or not isinstance(best, Estimator):
        return Explanation(reason="It is another library's model, so its predictors are not ranked here.")
    if len(best._fitted.design.inputs.all_names) > MAX_PREDICTORS:
        return Explanation(reason=f"It has over {MAX_PREDICTORS:,} predictors, which are too many to rank.")
    try:
        # The comparison has already noted what such fits warn of.
        with start_job("Explaining", learner.n_jobs) as job, recorded_warnings():
            importances = _held_out_importances(learner, experiment, chosen.fold_models, job.part(0.8))
            names = importances.index[(importances > 0) & (importances >= _MIN_RELATIVE_IMPORTANCE * importances.max())]
            effects, collinear = _effects(best, experiment.dataset, list(names[:MAX_EFFECTS]), job.part(0.2))
    except IslayError as error:
        return Explanation(reason=f"Its predictors could not be ranked. {error}")
    reason = "" if effects else "No single predictor improves its held-out predictions."
    return Explanation(importances, effects, reason, collinear)


def _held_out_importances(
    learner: NativeLearner, experiment: Experiment, fold_models: list[NativeEstimator | None], job: Job
) -> pd.Series:
    """Average over folds like those of tuning. The comparison's own may have too few rows to shuffle, or only one."""
    dataset = experiment.dataset
    splits = experiment.folds.splitter.inner_splits(np.arange(len(dataset)))

    def kept_model(split: TrainTestSplit) -> NativeEstimator | None:
        pairs = zip(fold_models, experiment.folds.splits, strict=True)
        return next(
            (model for model, own in pairs if model is not None and np.array_equal(own.train, split.train)), None
        )

    def of_split(task: tuple[TrainTestSplit, NativeEstimator | None], part: Job) -> pd.Series:
        return _fold_importances(learner, experiment, *task, part)

    tasks = [(split, kept_model(split)) for split in splits]
    by_fold = pd.DataFrame(map_fits(job, of_split, tasks, learner.max_threads(dataset)))
    return by_fold.mean().dropna().sort_values(ascending=False, kind="stable")


def _fold_importances(
    learner: NativeLearner, experiment: Experiment, split: TrainTestSplit, model: NativeEstimator | None, job: Job
) -> pd.Series:
    dataset = experiment.dataset
    n_rows = _SHUFFLED_ROWS // max(len(dataset.training.design.inputs.all_names), 1)
    test = fixed_sample(split.test, max(n_rows, _MIN_TEST_ROWS))
    fold = FoldData(dataset, TrainTestSplit(split.train, test), needs_scores=True)
    if fold.has_one_class:
        return pd.Series(dtype=float)
    model = learner.fit_fold(fold, {}) if model is None else model
    scorer = experiment.scorer_for([test])
    assert isinstance(model, Estimator)

    def error_of(outputs: np.ndarray) -> float:
        return scorer.overall_error([fold.from_outputs(outputs[:, 0] if dataset.classes is None else outputs)])

    names = _predictor_names(model)
    variations = model._variations(model._columns(fold.test_rows), job)
    donors = draw_donors(dataset.weights[test], int(np.clip(n_rows // len(test), 1, _MAX_REPEATS)), seed=0)
    errors = shuffled_errors(variations, names, donors, error_of)
    return pd.Series(errors.mean(axis=1) - error_of(variations.outputs), names)


def _predictor_names(model: Estimator) -> list[str]:
    """Leave out the columns that only an offset reads. The baseline has those too, and their effect is not learned."""
    design = model._fitted.design
    specials = filter(is_special, parse_formula(model.formula).predictors.walk()) if model.formula else ()
    in_offsets: set[Node] = set()
    in_smooths: set[Node] = set()
    for special in specials:
        (in_offsets if is_offset(special) else in_smooths).update(map(covariate_term, covariates(special)))
    left_out = {
        name
        for term in in_offsets
        for name in term.names()
        if {variable.node for variable in variables_reading(design, name)} <= in_offsets - in_smooths
    }
    return [name for name in design.inputs.all_names if name not in left_out]


def _effects(model: Estimator, dataset: Dataset, names: list[str], job: Job) -> tuple[list[Dependence], set[str]]:
    """Return the partial dependence on each predictor, and the labels of those that are collinear."""
    X, _, weights = dataset.subset(fixed_sample(np.arange(len(dataset)), _MAX_GRID_ROWS))
    sample, effects = Sample.without_response(model, X, weights, job), []
    predictions = model._variations(sample.rows, job).outputs
    by_prediction = np.argsort(predictions[:, -1], kind="stable")
    for name in names:
        axis = _without_tails(grid_axis(model._fitted.design, sample.rows, name, _GRID_POINTS))
        n_rows = max(_DEPENDENCE_ROWS // max(len(axis.grid), _GRID_POINTS), _MIN_AVERAGED_ROWS)
        rows = _evenly_drawn(sample, by_prediction, n_rows)
        effects.append(partial_dependence(model, rows, [axis], job.part(1 / len(names)), _CONFIDENCE_LEVEL, True))
    return effects, collinear_predictors(effects, predictions)


def _evenly_drawn(sample: Sample, order: np.ndarray, n_rows: int) -> Sample:
    """Draw rows by weight at equal steps along an order. Few random rows would misplace a skewed prediction's mean."""
    if len(order) <= n_rows:
        return sample
    drawn = order[systematic_draws(sample.weights[order], n_rows, np.random.default_rng(0))]
    rows, counts = np.unique(drawn, return_counts=True)
    return replace(sample, rows=sample.rows.window(rows, keeps_sparse=True), weights=counts.astype(float))


def _without_tails(axis: PredictorAxis) -> PredictorAxis:
    """Leave out a number's lowest and highest 1%, where a few far values would set the scale of every figure."""
    if axis.levels or axis.points is None or len(axis.grid) < 3:
        return axis
    quantiles = np.unique(np.nanquantile(axis.points, _GRID_QUANTILES, method="inverted_cdf"))
    if len(quantiles) < 2:
        return axis
    return replace(
        axis, grid=np.union1d(quantiles, axis.grid[(quantiles[0] < axis.grid) & (axis.grid < quantiles[-1])])
    )
