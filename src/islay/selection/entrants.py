"""The models that a comparison runs, each with the formula and the grid that suit it."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from islay.catalog import CURVED, LINEAR, MODELS, SHAPES, estimator_class, model_named, short_name
from islay.data.parts import Part
from islay.data.table import without
from islay.design import smooth_terms
from islay.errors import OptionError, listing
from islay.formula import syntax
from islay.formula.grammar import parse_formula
from islay.formula.syntax import Node
from islay.formula.terms import Terms, expand
from islay.selection.metrics import Forecast, Metric
from islay.selection.setting import usable
from islay.selection.study import Study
from islay.selection.trials import with_settings

BASELINE = "baseline"


@dataclass(frozen=True, eq=False)
class Entrant:
    """A `grid` of None asks for the usual one."""

    name: str
    kind: str
    model: Any
    grid: Any

    @property
    def shape(self) -> str | None:
        """What the model can draw, or None for the baseline."""
        if self.kind == BASELINE:
            return None
        shape = LINEAR if getattr(self.model, "kernel", None) == "linear" else MODELS[self.kind].shape
        return CURVED if shape == LINEAR and bends(self.model.formula) else shape

    @property
    def complexity(self) -> float:
        """By shape, and within it by rank."""
        if (shape := self.shape) is None:
            return 0.0
        return SHAPES.index(shape) + 1 + MODELS[self.kind].rank / (1 + max(own.rank for own in MODELS.values()))


def bends(formula: str | None) -> bool:
    """Whether a formula gives a linear method a basis, a power or a product."""

    def is_bent(node: Node) -> bool:
        if node.kind == "call":
            return node.value not in ("factor", "scale", "c", "s", "offset", "I")
        if node.kind != "chain" or not isinstance(node.value, tuple) or set(node.value) <= {"+", "-"}:
            return False
        varying = [
            place for place, own in enumerate(node.operands) if any(n.kind in ("name", "dot") for n in own.walk())
        ]
        return not set(node.value) <= {"*", "/"} or len(varying) > 1 or ("/" in node.value and varying != [0])

    return formula is not None and any(map(is_bent, parse_formula(formula).predictors.walk()))


def constant_forecast(study: Study, metric: Metric) -> Forecast:
    """For one row. It comes from all rows, since a fold's own majority is wrong more often than chance."""
    y, weights = study.y, study.weights
    if study.classes is not None:
        shares = np.bincount(y, weights) / weights.sum()
        return Forecast(np.array([shares.argmax()]), shares[None], True)
    if metric.name == "mae":
        return Forecast(np.quantile(y, [0.5], weights=weights, method="inverted_cdf"))
    return Forecast(np.array([np.average(y, weights=weights)]))


def baseline(formula: str | None, classifies: bool, shared: dict[str, Any]) -> Entrant:
    """The commonest class with the classes' shares, or the mean."""
    response = None if formula is None else parse_formula(formula).response
    model = estimator_class("LogisticRegression" if classifies else "LinearRegression")
    return Entrant(BASELINE, BASELINE, model(f"{response.text + ' ' if response else ''}~ 1", **shared), {})


def listed(models: Any, classifies: bool) -> dict[str, Any]:
    """Short names or estimators, by the names that they get in the results."""
    task = "classification" if classifies else "regression"
    if models is None:
        models = [name for name, model in MODELS.items() if model.turn is not None and task in model.by_task]
    if isinstance(models, Mapping):
        named = {str(name): model for name, model in models.items()}
    else:
        given = list(models) if isinstance(models, Iterable) and not isinstance(models, str) else [models]
        named = {own if isinstance(own, str) else short_name(type(usable(own))): own for own in given}
        if len(named) < len(given):
            raise OptionError("Two of the models have one name. Give a dict from a name to each model.")
    if named.get(BASELINE) == BASELINE:
        del named[BASELINE]
    if not named or BASELINE in named:
        raise OptionError(f"models must list at least one model, and none of its own may be called {BASELINE!r}.")
    for name, own in named.items():
        if not (task in model_named(own).by_task if isinstance(own, str) else usable(own)._classifies == classifies):
            raise OptionError(f"The model {name!r} does not do {task}, which is the task. task= (--task) sets it.")
    return dict(sorted(named.items(), key=lambda item: MODELS[_kind_of(item[1])].turn or np.inf))


def _kind_of(model: Any) -> str:
    return model if isinstance(model, str) else short_name(type(model))


def entrants(
    named: dict[str, Any],
    grids: Any,
    formula: str | None,
    table: Part,
    first: Entrant,
    needs_probabilities: bool,
    seed: int,
) -> list[Entrant]:
    """A short name is tuned on its usual grid, and an estimator is taken as it is, unless `grids` has one for it."""
    if not isinstance(grids, Mapping) or (unknown := grids.keys() - named.keys()):
        wrong = f", and not {listing(sorted(map(str, unknown)))}" if isinstance(grids, Mapping) else ""
        raise OptionError(f"grids must be a dict from some of {listing(named, 20)} to a grid{wrong}.")
    found, task = [first], "classification" if first.model._classifies else "regression"
    for name, own in named.items():
        kind = _kind_of(own)
        if isinstance(own, str):
            model = estimator_class(MODELS[kind].by_task[task])(**MODELS[kind].options)
            wanted = {"random_state": seed, "probability": needs_probabilities}
            model.set_params(**{key: value for key, value in wanted.items() if hasattr(model, key)})
        else:
            model = usable(own)
        text = model.formula or _formula_for(kind == "gam", formula, table)
        model = with_settings(model, {"formula": text, "missing": first.model.missing, "n_jobs": first.model.n_jobs})
        is_tuned = isinstance(own, str) and MODELS[kind].is_tuned
        found.append(Entrant(name, kind, model, grids.get(name, None if is_tuned else {})))
    return found


def _formula_for(is_additive: bool, text: str | None, table: Part) -> str | None:
    """A GAM smooths the columns that a plain formula names. The other models take a smooth's columns as they are."""
    if text is None:
        return None
    formula = parse_formula(text)
    nodes = list(formula.predictors.walk())
    has_smooths = any(smooth_terms.is_set_aside(node) and node.value != "offset" for node in nodes)
    if has_smooths == is_additive or (is_additive and any(node.kind == "dot" for node in nodes)):
        return text
    terms = expand(formula.predictors, without(table.names, formula.response.names() if formula.response else []))
    if is_additive:
        _, calls = smooth_terms.set_aside(
            terms, partial(smooth_terms.has_many_values, table.read_as_typed(formula.predictors.names())), ()
        )
        smooth: dict[tuple[Node, ...], tuple[Node, ...]] = {
            (call.operands[0],): (call,) for call in calls if call.value == "s"
        }
        own = [smooth.get(term, term) for term in terms.terms]
    else:
        own = [each for term in terms.terms for each in _plain(term)]
    return _written(formula.response, Terms(tuple(dict.fromkeys(own)), terms.intercept))


def _plain(term: tuple[Node, ...]) -> list[tuple[Node, ...]]:
    if len(term) > 1 or not smooth_terms.is_set_aside(term[0]) or term[0].value == "offset":
        return [term]
    given = smooth_terms.arguments(term[0])
    nodes = [given[key] for key in ("x", "z", "by") if key in given]
    return [(node if node.kind in ("name", "call") else syntax.call("I", node),) for node in nodes]


def _written(response: Node | None, terms: Terms) -> str:
    right = " + ".join(":".join(node.text for node in term) for term in terms.terms) or "1"
    return f"{response.text + ' ' if response else ''}~ {right}{'' if terms.intercept else ' - 1'}"
