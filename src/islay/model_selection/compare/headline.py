"""What a comparison says first, in its summary and in its report: the choice, how good it is, and what drives it."""

from dataclasses import dataclass

import pandas as pd

from islay.base.dependence.figures import quantity_name
from islay.base.dependence.partial import Dependence
from islay.errors import counted
from islay.model_selection.assessment_tables import best_round_threshold, find_imbalance
from islay.model_selection.compare.candidates import BASELINE
from islay.model_selection.compare.directions import direction
from islay.model_selection.compare.explanation import Explanation
from islay.model_selection.compare.ranking import Ranking, joined
from islay.model_selection.learners.native import BaselineLearner
from islay.reporting.digits import formatted, formatted_rows, percent

DIGITS = 3
"""The significant digits of a comparison's figures, in its sentences and in its tables alike."""
_MAX_PREDICTORS = 3
_MIN_GAIN_IN_F1 = 0.01  # for another threshold to be worth naming
_MAX_PROPORTION_LEFT_OUT = 0.05


@dataclass(frozen=True)
class Headline:
    choice: str
    performance: str
    cautions: list[str]
    predictors: str
    directions: list[str]

    @property
    def paragraphs(self) -> tuple[str, ...]:
        return f"{self.choice} {self.performance}", *self.cautions, " ".join([self.predictors, *self.directions])


def make_headline(ranking: Ranking, explanation: Explanation, cautions: list[str]) -> Headline:
    """Write the headline. `cautions` are those that the ranking does not show, such as a leak."""
    effects = explanation.effects[:_MAX_PREDICTORS]
    names = [effect.axes[0].label for effect in effects]
    subject = "predictors that matter most are" if len(names) > 1 else "predictor that matters most is"
    is_regression = ranking.experiment.dataset.classes is None
    return Headline(
        _choice(ranking),
        _regression_performance(ranking) if is_regression else _classification_performance(ranking),
        [*cautions, *_ranking_cautions(ranking)],
        f"The {subject} {joined(names)}." if names else explanation.reason,
        _directions(effects, explanation.collinear, ranking.experiment.metric.positive),
    )


def _directions(effects: list[Dependence], collinear: set[str], positive: int | None) -> list[str]:
    sentences = [direction(effect, positive) for effect in effects if effect.axes[0].label not in collinear]
    names = [effect.axes[0].label for effect in effects if effect.axes[0].label in collinear]
    if not names:
        return sentences
    verb, whose = ("are", "their effects and importances") if len(names) > 1 else ("is", "its effect and importance")
    return [*sentences, f"{joined(names)} {verb} so closely related to other predictors that {whose} may mislead."]


def _choice(ranking: Ranking) -> str:
    chosen, leader = ranking.chosen, ranking.leader
    start = f"The chosen model is {chosen.candidate.description}."
    if len(ranking.models) < 3:
        others = [model.candidate.description for model in ranking.models if not model.candidate.is_baseline]
        return f"{start} It is not clearly beaten by {others[0]}." if others and chosen.candidate.is_baseline else start
    among = f"of the {len(ranking.models) - 1} models that were compared"
    if chosen.candidate.is_baseline:
        return f"{start} None {among} does clearly better."
    if chosen is leader:
        return f"{start} It has the lowest error {among}."
    return f"{start} It is the simplest {among} that ties with the best, {leader.candidate.description}."


def _regression_performance(ranking: Ranking) -> str:
    experiment, chosen = ranking.experiment, ranking.chosen
    name, label = ("mae", "MAE") if experiment.metric.name == "mae" else ("rmse", "RMSE")
    # The table of the ranking gives the error as many digits as tell the models apart.
    key = "error" if experiment.metric.name == name else name
    cells = formatted_rows([key], [[model.validation.metrics[name]] for model in ranking.models], DIGITS)
    errors = {model.name: text for model, (text,) in zip(ranking.models, cells, strict=True)}
    quantity = quantity_name(experiment.dataset.training.design.response)
    start = f"On held-out rows, its typical error in {quantity} is {errors[chosen.name]} ({label})"
    if chosen.candidate.is_baseline:
        return f"{start}, which is that of {_constant_prediction(ranking)}."
    sentence = f"{start}, against {errors[BASELINE]} for {_constant_prediction(ranking)}."
    r_squared, of_baseline = (model.validation.metrics["r_squared"] for model in (chosen, ranking.baseline))
    if not r_squared > 0:
        return sentence
    sentence += f" It explains {percent(r_squared, DIGITS)} of the variance"
    if experiment.dataset.arguments.offset_columns and of_baseline > 0:
        sentence += f", and the offset alone {percent(of_baseline, DIGITS)}"
    return f"{sentence}."


def _constant_prediction(ranking: Ranking) -> str:
    learner = ranking.baseline.candidate.learner
    assert isinstance(learner, BaselineLearner)
    if ranking.experiment.dataset.arguments.offset_columns:
        return "the offset alone"
    return f"always predicting the {'median' if learner.uses_median else 'mean'}"


def _classification_performance(ranking: Ranking) -> str:
    chosen, dataset = ranking.chosen, ranking.experiment.dataset
    metrics, assessment = chosen.validation.metrics, chosen.validation.assessment
    start = f"It predicts {dataset.response_name} correctly in {percent(metrics['accuracy'], DIGITS)} of held-out rows"
    if chosen.candidate.is_baseline:
        return f"{start}, by always answering the commonest class."
    baseline_accuracy = percent(ranking.baseline.validation.metrics["accuracy"], DIGITS)
    sentences = [f"{start}, against {baseline_accuracy} for always answering the commonest class."]
    if (positive := ranking.experiment.metric.positive) is not None and dataset.classes is not None:
        name, rates = repr(dataset.classes.names[positive]), assessment.rates().iloc[positive]
        found = _found(name, rates) if rates["sensitivity"] > 0 else f"finds none of the {name} rows."
        sentences.append(f"It {found}")
        best = best_round_threshold(assessment) if find_imbalance(assessment) else None
        if best is not None and best["f1"] > metrics["f1"] + _MIN_GAIN_IN_F1:
            threshold = formatted("threshold", best["threshold"], DIGITS)
            sentences.append(f"With a threshold of {threshold}, it {_found(name, best)}")
    return " ".join(sentences)


def _found(name: str, rates: pd.Series) -> str:
    sensitivity, precision = (percent(rates[key], DIGITS) for key in ("sensitivity", "precision"))
    return f"finds {sensitivity} of the {name} rows, and {precision} of the rows that it flags are {name}."


def _imbalance_cautions(ranking: Ranking) -> list[str]:
    assessment, classes = ranking.chosen.validation.assessment, ranking.experiment.dataset.classes
    if classes is None or (imbalance := find_imbalance(assessment)) is None:
        return []
    rarest = imbalance.rarest
    proportion = percent(imbalance.proportions[rarest], 2)
    caution = f"{classes.names[rarest]!r} is rare, at {proportion} of the rows, so a high accuracy means little."
    if ranking.experiment.metric.positive != rarest:  # whose rates have been given already
        caution += f" The model finds {percent(assessment.rates()['sensitivity'].iloc[rarest], DIGITS)} of those rows."
    return [caution]


def _ranking_cautions(ranking: Ranking) -> list[str]:
    chosen, counts = ranking.chosen, ranking.experiment.dataset.training.counts
    cautions = [*_imbalance_cautions(ranking), *(f"{chosen.name}: {note}" for note in chosen.warning_notes)]
    if not chosen.candidate.is_baseline and not ranking.differences[BASELINE].is_significant:
        cautions.append("Its lead over the baseline may be chance, and so may the effects of its predictors.")
    if counts.incomplete > _MAX_PROPORTION_LEFT_OUT * counts.given:
        cautions.append(f"{counts.incomplete:,} of the {counted(counts.given, 'row')} were left out as incomplete.")
    if ranking.unfinished:
        cautions.append(f"{joined(ranking.unfinished)} did not finish, and might have done better.")
    return cautions
