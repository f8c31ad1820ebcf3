"""From an estimator's options and its training rows to a fitted model.

The options decide which of these a fit does:

- If `chooses_settings`, the rounds and one of the candidates of `settings` are chosen by cross-validation, or by the
  validation table if there is one.
- Otherwise, with early stopping, only the rounds are chosen, by the validation table or else by one held-out part.
  ``early_stopping="auto"`` stops early if there is a table.
- Otherwise nothing is chosen, and a table's losses are only recorded.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from islay.design.design import Design
from islay.runtime.job import Job
from islay.trees.base import n_features_tried
from islay.trees.boosting.constraints import column_directions
from islay.trees.boosting.ensemble import BoostedTrees
from islay.trees.boosting.fitting import BoostingProblem
from islay.trees.boosting.holdouts import fold_holdouts, single_holdout
from islay.trees.boosting.options import BoostingOptions
from islay.trees.boosting.settings import DEFAULT_N_ROUNDS, TreeSettings, candidate_settings
from islay.trees.boosting.validation import StoppingRule
from islay.trees.core.sample import TrainingSample

# With max_bins="auto", splits are exact up to these sizes of table. Beyond them, the bins and "missing" fill a byte.
_MAX_EXACT_ROWS = 5_000
_MAX_EXACT_VALUES = 500_000
_AUTO_BINS = 255


def chooses_settings(options: Mapping[str, Any]) -> bool:
    """The book's three tuning parameters go together, so giving one leaves the others at their fixed defaults."""
    is_untuned = all(options[name] is None for name in ("n_estimators", "learning_rate", "max_depth", "max_leaf_nodes"))
    return options["n_estimators"] == "cv" or (is_untuned and options["early_stopping"] == "auto")


def max_rounds(options: Mapping[str, Any]) -> int:
    """Return the number of rounds, or with early stopping their limit, for a fit that does not choose its settings."""
    return DEFAULT_N_ROUNDS if options["n_estimators"] in (None, "cv") else int(options["n_estimators"])


def max_bins_for(options: Mapping[str, Any], n_samples: int, n_features: int) -> int | None:
    """Each fold has bins of its own, so a mean of their models has many more thresholds than one of them."""
    max_bins = options["max_bins"]
    if max_bins != "auto":
        return None if max_bins is None else int(max_bins)
    is_small = n_samples <= _MAX_EXACT_ROWS and n_samples * n_features <= _MAX_EXACT_VALUES
    return None if is_small and not chooses_settings(options) else _AUTO_BINS


def fit_by_options(
    problem: BoostingProblem, options: Mapping[str, Any], design: Design, validation: TrainingSample | None, job: Job
) -> BoostedTrees:
    sample, loss = problem.encoder.sample, problem.loss
    sources = [column.source for column in problem.encoder.columns]
    directions = column_directions(options["monotonic_cst"], design, options.get("positive"))[sources]
    penalty_per_row = loss.curvature(sample) * sample.unit**loss.degree if loss.has_log_link else loss.curvature(sample)

    def boosting_options(settings: TreeSettings) -> BoostingOptions:
        return BoostingOptions(
            loss=loss,
            learning_rate=settings.learning_rate,
            max_depth=settings.max_depth,
            max_leaves=settings.max_leaf_nodes,
            min_leaf_weight=settings.min_samples_leaf,
            l2_penalty=settings.l2_regularization and settings.l2_regularization / penalty_per_row,
            subsample=settings.subsample,
            max_features=n_features_tried(settings.max_features, design.width, len(sources)),
            has_random_cuts=settings.splitter == "random",
            directions=directions,
            seed=problem.seed,
        )

    if chooses_settings(options):
        candidates = candidate_settings(options, len(sample), penalty_per_row, loss.min_leaf_rows)
        tried = list(map(boosting_options, candidates))
        splits = (
            [problem.all_rows(validation, job)]
            if validation
            else problem.splits(fold_holdouts(sample, problem.seed), job)
        )
        if splits:
            model, best = problem.fit_validated(splits, tried, StoppingRule(None, None), job)
            return replace(model, chosen=candidates[best])

    fixed = boosting_options(TreeSettings().overridden(options))
    n_rounds = max_rounds(options)
    stops_early = validation is not None if options["early_stopping"] == "auto" else options["early_stopping"]
    if not stops_early:
        return problem.fit(problem.all_rows(validation, job), fixed, n_rounds, job)
    if validation:
        splits = [problem.all_rows(validation, job)]
    else:
        splits = problem.splits([single_holdout(sample, options["validation_fraction"], problem.seed)], job)
    return problem.fit_validated(splits, [fixed], StoppingRule(n_rounds, int(options["n_iter_no_change"])), job)[0]
