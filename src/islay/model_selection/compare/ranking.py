"""The models in order of their errors, the choice among them, and the verdict on the shape of the boundary.

The *leader* has the lowest error. The *chosen* model is the simplest that ties with it, where a tie is a mean
difference over the folds of at most about one standard error (paired.py has the exact rule).
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from islay.base.protocols import NativeEstimator
from islay.catalog import SHAPES
from islay.errors import DataError
from islay.model_selection.compare.candidates import BASELINE, Candidate
from islay.model_selection.compare.paired import PairedDifference, paired_difference
from islay.model_selection.compare.scheduling import CandidateProgress
from islay.model_selection.cross_validation import CrossValidation
from islay.model_selection.experiment import Experiment
from islay.model_selection.fit_warnings import warning_notes
from islay.model_selection.learners.base import Params
from islay.model_selection.search.search_result import average_results
from islay.model_selection.search.tuning import Tuning

_ERROR_DIGITS = 12  # errors that agree to this many digits differ only by rounding


@dataclass(frozen=True, eq=False)
class RankedModel:
    """A candidate that ran on every fold."""

    candidate: Candidate
    validation: CrossValidation
    params: Params  # the setting that it is fitted with if it is chosen
    tuning: Tuning | None
    seconds: float
    warning_notes: list[str]  # those of the validation's notes that quote a warning of its fits
    fold_models: list[NativeEstimator | None]  # those that were kept, all of which have the `params`

    @property
    def name(self) -> str:
        return self.candidate.name


@dataclass(frozen=True, eq=False)
class LeftOutModel:
    name: str
    reason: str
    is_dropped: bool  # it was stopped for being far behind, so the verdict can count it as beaten
    seconds: float
    shape: str | None = None
    is_unsuited: bool = False  # it does not suit the formula or the table, so it never started

    @property
    def is_unfinished(self) -> bool:
        return not (self.is_dropped or self.is_unsuited)


@dataclass(frozen=True, eq=False)
class Ranking:
    experiment: Experiment
    models: list[RankedModel]  # from the lowest error; of equal errors, the simpler comes first
    left_out: list[LeftOutModel]

    @property
    def leader(self) -> RankedModel:
        return self.models[0]

    @property
    def baseline(self) -> RankedModel:
        return next(model for model in self.models if model.candidate.is_baseline)

    @property
    def unfinished(self) -> list[str]:
        return [model.name for model in self.left_out if model.is_unfinished]

    @cached_property
    def differences(self) -> dict[str, PairedDifference]:
        """Each model's difference from the leader."""
        scorer, ratio = self.experiment.scorer, self.experiment.folds.test_to_train_ratio
        leader_losses = self.leader.validation._fold_losses
        return {
            model.name: paired_difference(model.validation._fold_losses, leader_losses, scorer, ratio)
            for model in self.models
        }

    @cached_property
    def chosen(self) -> RankedModel:
        return _simplest(
            [model for model in self.models if model is self.leader or self.differences[model.name].is_tie]
        )

    @property
    def choice_note(self) -> str:
        leader, chosen = self.leader.name, self.chosen.name
        if leader == chosen:
            return f"{chosen} has the lowest error, and no simpler model ties with it."
        return f"{leader} has the lowest error. {chosen} is the simplest model that ties with it, fold by fold."

    def verdict(self, fitted_shape: str | None) -> str:
        """Say what the ranking suggests, given the shape that the chosen model has when fitted to all rows."""
        conclusion = self._conclusion(fitted_shape)
        if self.unfinished:
            return f"{conclusion} This says nothing of {joined(self.unfinished)}, which did not finish."
        return conclusion

    @property
    def _subject(self) -> str:
        return "relationship" if self.experiment.dataset.classes is None else "boundary"

    @property
    def _shapes_run(self) -> set[str | None]:
        dropped = {model.shape for model in self.left_out if model.is_dropped}
        return dropped | {model.candidate.shape for model in self.models}

    def _conclusion(self, shape: str | None) -> str:
        chosen, subject = self.chosen, self._subject
        if chosen.candidate.is_baseline:
            if self._shapes_run >= set(SHAPES) and not self.unfinished:
                return f"No model clearly beats the baseline, so these rows show no {subject} by this metric."
            names = [model.name for model in self.models if model is not chosen]
            return f"Only {joined(names)} ran, and did not clearly beat the baseline. Another model may do better."
        if not self.differences[BASELINE].is_significant:
            return f"{self.leader.name} leads the baseline, but the 95% interval includes 0, so the lead may be chance."
        if shape is None:
            return f"{chosen.name} is not one of islay's models, so this says nothing of the shape of the {subject}."
        if shape != chosen.candidate.shape:
            return f"The {subject} looks {shape}: {chosen.name} could have curved, but its smooths came out straight."
        return self._shape_conclusion(shape)

    def _shape_conclusion(self, shape: str) -> str:
        """Name the chosen model's shape, claiming only what the simpler and the more flexible models that ran show."""
        chosen, leader, subject = self.chosen.name, self.leader.name, self._subject
        index = SHAPES.index(shape)
        simpler = self._shapes_run & set(SHAPES[:index])
        more_flexible = self._shapes_run & set(SHAPES[index + 1 :])
        if not simpler and not more_flexible:
            return f"Only models for a {shape} {subject} were run, so this says nothing of its shape."

        reasons = []
        if simpler:
            reasons.append(f"no simpler model ties with {leader}")
        if self.leader.candidate.shape in more_flexible:
            reasons.append(f"{chosen} ties with {leader}, the best of the more flexible models")
        elif more_flexible:
            reasons.append("no more flexible model does better")
        if index > 0 and not simpler:
            qualifier = "at most "
        elif index < len(SHAPES) - 1 and not more_flexible:
            qualifier = "at least "
        else:
            qualifier = ""
        sentence = f"The {subject} looks {qualifier}{shape}: {', and '.join(reasons)}."

        # A simpler model can miss the margin for a tie, and still not be significantly worse.
        plausible = [
            model
            for model in self.models
            if model.candidate.shape in simpler and not self.differences[model.name].is_significant
        ]
        if not plausible:
            return sentence
        rival = _simplest(plausible)
        return f"{sentence} But the 95% interval of {rival.name} includes 0, so it may be {rival.candidate.shape}."


def rank_candidates(
    progresses: Sequence[CandidateProgress], experiment: Experiment, unsuited: Mapping[str, str]
) -> Ranking:
    """Rank the candidates that finished, and list the others and the `unsuited` models with their reasons."""
    ranked, left_out = [], []
    for progress in progresses:
        reason = progress.reason_left_out
        if not reason:
            try:
                ranked.append(_ranked_model(progress, experiment))
            except DataError as error:  # the metric is undefined in every fold
                reason = str(error)
        if reason:
            candidate = progress.candidate
            left_out.append(
                LeftOutModel(candidate.name, reason, progress.is_dropped, progress.seconds, candidate.shape)
            )
    left_out += [LeftOutModel(name, reason, False, 0.0, is_unsuited=True) for name, reason in unsuited.items()]
    if all(model.candidate.is_baseline for model in ranked) and not any(model.is_dropped for model in left_out):
        raise DataError(f"No model could be run. {left_out[0].name}: {left_out[0].reason}")
    ranked.sort(key=lambda model: (float(f"{model.validation.error:.{_ERROR_DIGITS}g}"), model.candidate.complexity))
    return Ranking(experiment, ranked, left_out)


def _ranked_model(progress: CandidateProgress, experiment: Experiment) -> RankedModel:
    """Collect a candidate's folds. Its final setting has the lowest inner error, averaged over the outer folds."""
    run, name = progress.run, progress.candidate.name
    assert run is not None
    folds = range(len(experiment.folds.splits))
    warnings = warning_notes(run.warnings)
    notes = [*run.learner.notes, *warnings]
    tuning = None
    if searches := [search for fold in folds if (search := run.results[fold].search)]:
        tuning = Tuning(name, average_results(searches), "min", experiment.facts | {"folds": "inner, averaged"}, [])
    elif len(run.grid.settings) > 1:
        notes.append(f"There {'were too few rows' if run.is_tuned else 'was no time'} for tuning.")
    params = tuning.best_params if tuning else run.grid.middle
    validation = CrossValidation(name, experiment, run.predictions(folds), notes)
    fold_models = [run.results[fold].model for fold in folds]
    return RankedModel(progress.candidate, validation, params, tuning, progress.seconds, warnings, fold_models)


def _simplest(models: list[RankedModel]) -> RankedModel:
    return min(models, key=lambda model: model.candidate.complexity)


def joined(names: list[str]) -> str:
    return names[0] if len(names) == 1 else f"{', '.join(names[:-1])} and {names[-1]}"
