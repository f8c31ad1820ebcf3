"""The estimators' options: their rules, and their translation for the mathematics."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from islay.base import folds, options
from islay.base.options import Rule
from islay.design.design import Design
from islay.design.offsets import offset_names
from islay.elastic_net.settings import GAMMAS, Objective, PathSettings
from islay.elastic_net.solver.losses import Loss
from islay.errors import OptionError, suggestion

_MIN_RATIO_WHEN_LONG, _MIN_RATIO_WHEN_WIDE = 1e-4, 1e-2  # glmnet's
_MAX_ALPHAS = 10_000
_NUMBERS = Rule("a list of numbers from 0 up", folds.are_non_negative_numbers)
_SHARE = Rule("a number from 0 to 1", options.PROBABILITY.accepts)

RULES = {
    "alpha": options.NOT_NEGATIVE | options.one_of("cv", "1se"),
    "l1_ratio": _SHARE,
    "alphas": options.whole_number(1, _MAX_ALPHAS) | _NUMBERS,
    "alpha_min_ratio": options.FRACTION | options.NONE,
    "penalty_factor": Rule(
        "a dict from a term to a number from 0 up",
        lambda value: hasattr(value, "items") and all(options.NOT_NEGATIVE.accepts(item) for _, item in value.items()),
    )
    | _NUMBERS
    | options.NONE,
    "grouped": options.BOOLEAN,
    "relax": options.BOOLEAN,
    "gamma": _SHARE | options.one_of("cv"),
    "standardize": options.BOOLEAN,
    "cv": folds.CV,
    "n_iter_no_change": options.COUNT | options.NONE,
    "tol": options.FRACTION,
    "random_state": options.SEED,
}


def require_agreement(chosen: Mapping[str, Any]) -> None:
    """Refuse options that are each valid, but contradict each other."""
    if chosen["grouped"] and not chosen["standardize"]:
        raise OptionError("The grouped penalty makes each term's columns orthonormal, so it needs standardize=True.")
    if chosen["gamma"] != "cv" and not chosen["relax"]:
        raise OptionError("gamma is the relaxed lasso's share of the penalised fit. Give relax=True with it.")
    if chosen["relax"] and chosen["l1_ratio"] == 0:
        raise OptionError("Ridge regression selects no columns, so there is nothing to relax. Raise l1_ratio.")


def objective_of(chosen: Mapping[str, Any], design: Design, loss: Loss) -> Objective:
    n_offsets = len(offset_names(design))
    width = design.width - n_offsets
    factors, terms = _penalty_factors(chosen["penalty_factor"], design, width), None
    if chosen["grouped"]:
        spans = {label: span for label, span, _ in design.term_columns() if span.start < min(span.stop, width)}
        if uneven := [label for label, span in spans.items() if np.ptp(factors[span])]:
            raise OptionError(f"Under the grouped penalty the columns of {uneven[0]!r} must share one penalty_factor.")
        terms = np.array([*(span.start for span in spans.values()), width])
    standardizes = bool(chosen["standardize"])
    return Objective(loss, float(chosen["l1_ratio"]), factors, terms, standardizes, design.has_intercept, n_offsets)


def _penalty_factors(given: Any, design: Design, width: int) -> np.ndarray:
    """Return a factor for each column. As in glmnet, they are scaled to a mean of 1."""
    factors = np.ones(width)
    if given is None:
        return factors
    if hasattr(given, "items"):
        known = {name: slice(index, index + 1) for index, name in enumerate(list(design.column_names())[:width])}
        known |= {label: span for label, span, _ in design.term_columns() if span.start < width}
        for name, factor in given.items():
            if name not in known:
                advice = suggestion(str(name), known, "terms and columns")
                raise OptionError(f"penalty_factor names {name!r}, which is no term or column of the model. {advice}")
            factors[known[name]] = factor
    elif len(given) == width:
        factors[shown_order(design, width)] = given
    else:
        raise OptionError(
            f"penalty_factor lists {len(given):,} numbers, and the model has {width:,} columns. "
            "A dict from a term to its factor needs only the terms whose factor is not 1."
        )
    if not factors.any():
        raise OptionError("Every penalty_factor is 0. For a fit without a penalty, give alpha=0.")
    factors /= factors.max()
    return factors / factors.mean()


def shown_order(design: Design, width: int) -> np.ndarray:
    """Return the first `width` columns, which leave out the offsets, in the order of ``design_names_``."""
    order = design.in_input_order(np.arange(design.width))
    return order[order < width]


def path_settings(chosen: Mapping[str, Any], is_wide: bool) -> PathSettings:
    alpha, alphas, gamma = chosen["alpha"], chosen["alphas"], chosen["gamma"]
    return PathSettings(
        alpha=alpha if isinstance(alpha, str) else float(alpha),
        alphas=np.unique(np.array(alphas, float))[::-1] if np.ndim(alphas) else int(alphas),
        min_ratio=float(chosen["alpha_min_ratio"] or (_MIN_RATIO_WHEN_WIDE if is_wide else _MIN_RATIO_WHEN_LONG)),
        gammas=(GAMMAS if gamma == "cv" else (float(gamma),)) if chosen["relax"] else (1.0,),
        tolerance=float(chosen["tol"]),
        patience=None if chosen["n_iter_no_change"] is None else int(chosen["n_iter_no_change"]),
    )
