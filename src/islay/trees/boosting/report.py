"""The summary of a boosting model."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from islay.base.fitted import Fitted
from islay.design.design import Design
from islay.design.offsets import offset_names
from islay.reporting.summary import Summary, number
from islay.reporting.text import Cell
from islay.trees.base import normalized_importances
from islay.trees.boosting.constraints import listed_columns
from islay.trees.boosting.ensemble import BoostedTrees
from islay.trees.boosting.losses import Loss
from islay.trees.boosting.planning import chooses_settings, max_rounds
from islay.trees.boosting.settings import TreeSettings
from islay.trees.report import factor_notes, importance_table

_LABELS = {"held_out_loss": "Held-out loss", "l2_regularization": "L2 regularization"}
_MEASURED_OTHERWISE = ("quantile", "huber", "poisson", "gamma", "tweedie")  # whose names do not say what is shown
_PARAMETER_NAMES = {"quantile": "quantile", "huber": "quantile", "tweedie": "tweedie_power"}


def boosting_summary(
    fitted: Fitted[BoostedTrees], settings: TreeSettings, loss: Loss, training_loss: float, held_out_losses: np.ndarray
) -> Summary:
    """The losses are in the user's units, and `held_out_losses` is empty if no rows were held out."""
    ensemble, design, options = fitted.solution, fitted.design, fitted.options
    name = options.get("loss") or ("multinomial" if ensemble.n_outputs > 1 else "logistic")
    facts: dict[str, Cell] = {"loss": name.replace("_", " ")}
    if name in _PARAMETER_NAMES:
        facts[_PARAMETER_NAMES[name]] = float(loss.parameter)
    facts |= {
        "offset": " + ".join(offset_names(design)) or None,
        "rounds": ensemble.n_rounds,
        "models_averaged": ensemble.n_models if ensemble.n_models > 1 else None,
        "learning_rate": float(settings.learning_rate),
        "max_depth": settings.max_depth,
        "mean_leaves": ensemble.trees.mean_leaves,
        "subsample": float(settings.subsample) if settings.subsample < 1 else None,
        "max_features": settings.max_features if repr(settings.max_features) != "1.0" else None,
        "l2_regularization": float(settings.l2_regularization) or None,
        "splitter": "random" if settings.splitter == "random" else None,
        "splits": f"between at most {ensemble.max_bins:,} bins a column" if ensemble.max_bins else "exact",
        "monotone": _constraints_text(options["monotonic_cst"], design),
        "training_loss": number(training_loss),
        "held_out_loss": number(held_out_losses[ensemble.n_rounds - 1]) if len(held_out_losses) else None,
    }
    notes = [
        *([f"The losses are the mean {loss.measure}."] if name in _MEASURED_OTHERWISE else []),
        "Relative influence is each predictor's fraction of the decrease in the residuals' sum of squares. "
        "It favours predictors with many values.",
        *_selection_notes(ensemble, options),
        *factor_notes(design, ensemble.encoding, ensemble.n_offsets),
    ]
    influence = normalized_importances(ensemble.impurity_decrease)[: design.width - ensemble.n_offsets]
    table = importance_table(design.column_names(), {"impurity": influence}, impurity_label="Relative influence")
    return Summary("Boosted trees", facts, (table,), tuple(notes), labels=_LABELS)


def _constraints_text(constraints: Any, design: Design) -> str | None:
    if constraints is None:
        return None
    if not isinstance(constraints, Mapping):
        constraints = dict(zip(np.array(design.column_names())[listed_columns(design)], constraints, strict=False))
    return (
        ", ".join(f"{'rising' if sign > 0 else 'falling'} in {name}" for name, sign in constraints.items() if sign)
        or None
    )


def _selection_notes(ensemble: BoostedTrees, options: Mapping[str, Any]) -> list[str]:
    if ensemble.chosen is not None:
        return ["The rounds and the settings were chosen by the held-out loss, so that figure is a little optimistic."]
    if chooses_settings(options):
        return ["There were too few rows or groups to hold any out, so the rounds and the depth were not chosen."]
    if options["early_stopping"] and len(ensemble.validation_losses) == max_rounds(options):
        return ["Early stopping did not set in, so a larger n_estimators may do better."]
    if options["n_estimators"] is None and not len(ensemble.validation_losses):
        return ["The number of rounds was not tuned. n_estimators='cv' chooses it by cross-validation."]
    return []
