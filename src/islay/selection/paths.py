"""Forecasts at many values of one option, for about the cost of one fit."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from numbers import Real
from typing import Any

from islay.errors import IslayError
from islay.selection.metrics import Forecast
from islay.selection.trials import Trial

Path = Callable[[Any, Sequence[Any], Trial], list[Forecast]]
"""The values rise."""


def _forecasts(trial: Trial, outputs: Any) -> list[Forecast]:
    return list(map(Forecast if trial.study.classes is None else trial.from_probabilities, outputs))


def _neighbours(model: Any, ks: Sequence[int], trial: Trial) -> list[Forecast]:
    fitted = trial.fitted(model, {"n_neighbors": ks[-1]})
    return _forecasts(trial, fitted._along_k(trial.new_rows(fitted._fitted.design), ks))


def _pruning(model: Any, alphas: Sequence[float], trial: Trial) -> list[Forecast]:
    fitted = trial.fitted(model, {"ccp_alpha": alphas[0]})
    along = fitted.predict_path if trial.study.classes is None else fitted.predict_proba_path
    return _forecasts(
        trial, along(trial.new_rows(fitted._fitted.design), [max(own, fitted.ccp_alpha_) for own in alphas])
    )


def _stages(model: Any, counts: Sequence[int], trial: Trial) -> list[Forecast]:
    fitted = trial.fitted(model, {"n_estimators": counts[-1]})
    staged = fitted.staged_predict if trial.study.classes is None else fitted.staged_predict_proba
    return _forecasts(trial, staged(trial.new_rows(fitted._fitted.design), counts))


def _costs(model: Any, costs: Sequence[float], trial: Trial) -> list[Forecast]:
    outputs = model._along_cost(trial.arguments, trial.new_rows, costs)
    if trial.study.classes is None:
        return list(map(Forecast, outputs))
    return [trial.widened(scores.argmax(axis=1), scores) for scores in outputs]


def path_of(model: Any) -> tuple[str, Path] | None:
    if hasattr(model, "_along_k"):
        return "n_neighbors", _neighbours
    if hasattr(model, "predict_path"):
        return "ccp_alpha", _pruning
    if hasattr(model, "staged_predict") and not model.early_stopping:
        return "n_estimators", _stages
    if hasattr(model, "_along_cost") and not getattr(model, "probability", False):
        return "C", _costs
    return None


def forecasts_along(model: Any, option: str, values: Sequence[Any], trial: Trial) -> list[Forecast | IslayError]:
    path = path_of(model)
    if path and path[0] == option and all(isinstance(value, Real) for value in values) and not trial.has_one_class:
        rising = sorted(set(values))
        with suppress(IslayError):  # one value may be at fault, and the others not
            found = dict(zip(rising, path[1](model, rising, trial), strict=True))
            return [found[value] for value in values]
    return trial.each(model, option, values)
