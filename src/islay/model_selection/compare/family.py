"""The family of a comparison's response: the one that the user names, or else the one that the table calls for.

Throughout, None stands for the Gaussian family, under which the models are fitted by least squares.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from islay.catalog import MODELS, ModelKind
from islay.data.table import InputTable
from islay.design.binomial import has_labels, is_cbind
from islay.design.preparing import response_name
from islay.errors import OptionError
from islay.formula.grammar import parse_formula
from islay.formula.syntax import Node
from islay.glm.families import REGRESSION_FAMILIES, BinomialProportion
from islay.model_selection.dataset import Dataset
from islay.model_selection.formulas import offsets_of
from islay.model_selection.learners.base import Learner, Params, deviance_family

# Prices, ages, years and scores are whole numbers too, so counts are recognised only where all of these hold.
_MAX_MEDIAN_COUNT = 12  # of the values above 0, since the median of amounts that are mostly 0 is 0
_MIN_SKEWNESS = 0.5
_MAX_POINTS_OF_A_SCALE = 5  # a response with no more values than this must be mostly 0

# Each loss has the log link, and so estimates the mean whatever the variance is.
_BOOSTING_LOSSES = {
    "poisson": "poisson",
    "quasipoisson": "poisson",
    "negative_binomial": "poisson",
    "gamma": "gamma",
    "inverse_gaussian": "gamma",
    "tweedie": "tweedie",
}


@dataclass(frozen=True)
class ResponseFamily:
    """A family other than the Gaussian, and what it asks of the models."""

    name: str
    reason: str | None = None  # why it was taken, if the user did not name it
    is_from_estimators: bool = False  # the user's estimators have it, so their theta or power is the deviance's

    @property
    def is_binomial(self) -> bool:
        return isinstance(REGRESSION_FAMILIES[self.name], BinomialProportion)

    @property
    def has_parameter(self) -> bool:
        return bool(REGRESSION_FAMILIES[self.name].parameters)

    def params_for(self, kind: ModelKind) -> Params:
        """Return the options that make a kind of model fit this family."""
        if kind.family_option == "family" and not kind.takes_link:
            return {"family": "binomial" if self.is_binomial else "poisson"}  # either suits any variance
        if kind.family_option == "family":
            return {"family": self.name, "link": None if self.is_binomial else "log"}
        if kind.family_option == "loss" and self.name in _BOOSTING_LOSSES:
            return {"loss": _BOOSTING_LOSSES[self.name]}
        return {}

    def default_models(self) -> list[str]:
        """Return the short names of the models whose predictions stay in the family's range, the GLM first."""
        others = (name for name, kind in MODELS.items() if kind.run_order and kind.regression)
        return ["glm", *(name for name in others if self.params_for(MODELS[name]) or MODELS[name].averages_responses)]


def require_quantity(name: str, formula: str | None, table: InputTable, y: Any, task: str | None) -> None:
    """Refuse a family that the user named for classes, or for successes and failures unless it is binomial."""
    response = _response(formula)
    if has_labels(response, table, y):
        raise OptionError(
            f"family={name!r} is for a numeric response, and {response_name(response, y)!r} holds classes. "
            "Leave family out to compare classifiers."
        )
    if task == "classification":
        raise OptionError(f"family={name!r} is for a regression, and the task is classification. Give only one.")
    if y is None and is_cbind(response) and not ResponseFamily(name).is_binomial:
        raise OptionError(f"cbind(successes, failures) needs family='binomial' or 'quasibinomial', and not {name!r}.")


def declared_family(
    name: str | None, formula: str | None, y: Any, estimators: Sequence[Learner]
) -> ResponseFamily | None:
    """Return the family that is known before the table is read. A binomial response is read in its own way."""
    if name is not None:
        return None if name == "gaussian" else ResponseFamily(name)
    if y is not None or not is_cbind(_response(formula)):
        return None
    own = _family_of_estimators(estimators)
    return own if own and own.is_binomial else ResponseFamily("binomial", "the response is successes and failures")


def inferred_family(
    formula: str | None, dataset: Dataset, estimators: Sequence[Learner], short_names: Collection[str]
) -> ResponseFamily | None:
    """Return the family that an exposure or counts call for. The user listed the `estimators` and `short_names`."""
    response, y = _response(formula), dataset.y
    if dataset.classes is not None or y.min() < 0 or not y.any():
        return None
    # In log(y) ~ offset(log(t)) the offset is already on the response's scale.
    is_transformed = response is not None and any(map(_is_logarithm, response.walk()))
    if not is_transformed and any(_is_logarithm(offset.operands[0]) for offset in offsets_of(formula)):
        reason = "the offset is a logarithm and the response is never negative"
        return _family_of_estimators(estimators) or ResponseFamily("poisson", reason)

    # The look of the response is too weak a sign to overrule a user who has asked for least squares.
    poisson = ResponseFamily(
        "poisson", f"{dataset.response_name!r} looks like counts: small whole numbers from 0, skewed to the right"
    )
    has_other_models = estimators or not set(short_names) <= set(poisson.default_models())
    return poisson if not has_other_models and looks_like_counts(y, dataset.training.repeats) else None


def looks_like_counts(y: np.ndarray, repeats: np.ndarray) -> bool:
    """Return whether the values are small whole numbers from 0, are skewed to the right, and are not a short scale."""
    if y.min() != 0 or not y.any() or (y % 1).any():
        return False
    is_positive = y > 0
    if np.quantile(y[is_positive], 0.5, weights=repeats[is_positive], method="inverted_cdf") > _MAX_MEDIAN_COUNT:
        return False
    if len(np.unique(y)) <= _MAX_POINTS_OF_A_SCALE and np.average(is_positive, weights=repeats) > 0.5:
        return False
    deviations = (y - np.average(y, weights=repeats)) / y.max()
    variance, third_moment = (np.average(deviations**power, weights=repeats) for power in (2, 3))
    return bool(third_moment >= _MIN_SKEWNESS * variance**1.5)


def reason_unsuited(learner: Learner, formula: str | None, y: Any) -> str | None:
    """Return why a model cannot take its formula, if that has an offset or successes and failures."""
    formula, kind = learner.formula or formula, learner.kind
    if offsets_of(formula) and not (kind and kind.family_option):
        return "Only glm, gam, boosting and the penalised linear models can take an offset."
    if y is None and is_cbind(_response(formula)) and kind and kind.family_option != "family":
        return "Only glm, gam and the penalised linear models can take successes and failures."
    return None


def _family_of_estimators(estimators: Sequence[Learner]) -> ResponseFamily | None:
    name = deviance_family([learner.model for learner in estimators]).name
    return None if name == "gaussian" else ResponseFamily(name, "an estimator in models has it", True)


def _response(formula: str | None) -> Node | None:
    return None if formula is None else parse_formula(formula).response


def _is_logarithm(node: Node) -> bool:
    return node.kind == "call" and node.value in ("log", "log1p")
