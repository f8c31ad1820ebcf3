"""A comparison's notes on its family: why it was taken, overdispersion, and predictions outside its range."""

from contextlib import suppress

import numpy as np

from islay.base.likelihood import LikelihoodModel
from islay.base.protocols import SupervisedEstimator
from islay.errors import DataError, counted
from islay.evaluation.metrics import bounded_means
from islay.glm.families import REGRESSION_FAMILIES
from islay.glm.statistics import overdispersion_note
from islay.model_selection.compare.family import ResponseFamily
from islay.model_selection.compare.ranking import Ranking
from islay.model_selection.formulas import offsets_of


def family_notes(family: ResponseFamily, formula: str | None, ranking: Ranking) -> list[str]:
    notes = [
        _reason_note(family),
        "The baseline has the offset, and no predictor." if offsets_of(formula) else None,
        _bounded_means_note(family, ranking),
    ]
    return list(filter(None, notes))


def _reason_note(family: ResponseFamily) -> str | None:
    if family.reason is None:
        return None
    note = f"The {family.name} family was taken, since {family.reason}."
    return note if family.is_binomial else f"{note} For least squares and the RMSE, give family='gaussian' (--family)."


def overdispersion_caution(family: ResponseFamily, ranking: Ranking, best: SupervisedEstimator) -> str | None:
    """Judge by the chosen model, since a curve that a simpler one misses would look like overdispersion."""
    chosen, training = ranking.chosen, ranking.experiment.dataset.training
    if isinstance(best, LikelihoodModel):
        with suppress(DataError):  # a fit that did not converge has no dispersion
            return f"{chosen.name}: {caution}" if (caution := best._overdispersion) else None
        return None
    if family.name != "poisson" or not training.counts.has_frequencies:
        return None
    # A ratio of sums, since a tree's means near 0 would swamp Pearson's statistic.
    rows, held_out = chosen.validation._held_out
    y, weights = training.y[rows], training.weights[rows]
    dispersion = float(weights @ np.square(y - held_out.values) / (weights @ y))
    poisson, n_observations = REGRESSION_FAMILIES[family.name], training.counts.n_observations
    if overdispersion_note(poisson, dispersion * n_observations, n_observations) is None:
        return None
    return (
        f"The counts look overdispersed: about the held-out predictions of {chosen.name}, their variance is "
        f"{dispersion:.3g} times their mean. Try {poisson.remedy_for_overdispersion}."
    )


def _bounded_means_note(family: ResponseFamily, ranking: Ranking) -> str | None:
    if ranking.experiment.metric.name != "deviance":
        return None
    dataset, cases = ranking.experiment.dataset, []
    for model in ranking.models:
        rows, held_out = model.validation._held_out
        bounded = bounded_means(
            REGRESSION_FAMILIES[family.name], dataset.y[rows], held_out.values, dataset.mean_response
        )
        if n_rows := len(np.unique(rows[bounded != held_out.values])):
            cases.append(f"{counted(n_rows, 'row')} by {model.name}")
    if not cases:
        return None
    return (
        f"Some rows were wrongly predicted to be about {'0 or 1' if family.is_binomial else '0 or below'}: "
        f"{', '.join(cases)}. The deviance of such a row is capped, since it could be infinite."
    )
