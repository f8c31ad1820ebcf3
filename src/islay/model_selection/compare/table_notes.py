"""A comparison's notes on what the models did with missing values, factors of many levels, and dates."""

from islay.errors import listing
from islay.model_selection.compare.candidates import Candidate
from islay.model_selection.dataset import Dataset
from islay.model_selection.experiment import Experiment
from islay.model_selection.learners.native import NativeLearner


def table_notes(experiment: Experiment, candidates: list[Candidate]) -> list[str]:
    dataset = experiment.dataset
    notes = [_missing_values_note(dataset, candidates), _pooling_note(dataset, candidates), _dates_note(experiment)]
    return list(filter(None, notes))


def _missing_values_note(dataset: Dataset, candidates: list[Candidate]) -> str | None:
    has_native = any(candidate.learner.kind and not candidate.is_baseline for candidate in candidates)
    if dataset.arguments.missing != "impute" or not has_native:
        return None
    if not (names := [name for name, _ in dataset.training.columns.missing_rows()]):
        return None
    has_naive_bayes = any(candidate.learner.short_name == "naive_bayes" for candidate in candidates)
    return (
        f"Values are missing in {listing(names)}. Trees use them as they are"
        f"{', and naive Bayes skips them' if has_naive_bayes else ''}. For the other models each fold imputes a "
        "number's median and adds an indicator, and gives a factor a level for them."
    )


def _pooling_note(dataset: Dataset, candidates: list[Candidate]) -> str | None:
    names_by_limit: dict[int, list[str]] = {}
    tunes_pooling = False
    for candidate in candidates:
        if isinstance(learner := candidate.learner, NativeLearner):
            if learner.model.max_levels:
                names_by_limit.setdefault(learner.model.max_levels, []).append(candidate.name)
            tunes_pooling |= learner.kind.takes_any_levels and candidate.grid is None
    if not names_by_limit:
        return None
    pooled = {name: count for name, count in dataset.level_counts.items() if count > min(names_by_limit)}
    if not pooled:
        return None
    factors = ", ".join(f"{name!r} ({count:,} levels)" for name, count in pooled.items())
    limits = "; ".join(f"{limit:,} in {', '.join(names)}" for limit, names in names_by_limit.items())
    note = f"Each fold pools the rare levels of {factors}. The most levels that a factor keeps are {limits}."
    return f"{note} A tuned tree model also tries them all." if tunes_pooling else note


def _dates_note(experiment: Experiment) -> str | None:
    inputs = experiment.dataset.training.design.inputs
    dates = [name for name in inputs.dates if inputs.is_date(name)]
    if not dates or experiment.folds.splitter.is_ordered:
        return None
    return (
        f"The folds mix earlier and later values of {listing(dates)}. To measure forecasts of later rows, "
        f"give ordered={dates[0]!r} (--ordered), and name it in the formula to keep it as a predictor."
    )
