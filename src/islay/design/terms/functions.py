"""The functions that a formula may call. The table is fixed, so a formula, or a model file, cannot run other code.

Each takes its `Call` first, and then the formula's arguments under the names that its signature gives them.
"""

from collections.abc import Callable

import numpy as np

from islay.data.columns import Factor, is_missing
from islay.data.dates import DateType, calendar_part
from islay.data.scaling import learn_scaling
from islay.data.vectors import Vector
from islay.design.terms.basis_terms import BASES
from islay.design.terms.call import Call, Operand
from islay.design.terms.conditional import CONDITIONAL, ifelse
from islay.design.terms.factor_terms import FACTOR_FUNCTIONS
from islay.design.terms.statistics import STATISTICS
from islay.errors import DataError

INDICATOR = "is.na"


def _elementwise(function: np.ufunc) -> Callable[..., Operand]:
    return lambda call, /, x: function(call.numbers(x))


def _log(call: Call, /, x: Operand, base: Operand = np.e) -> Operand:
    return np.log(call.numbers(x)) / np.log(call.numbers(base))


def _concatenate(call: Call, /, *items: Operand) -> list[Operand]:
    return [value for item in items for value in (item if isinstance(item, list) else [item])]


def _scale(call: Call, /, x: Operand) -> np.ndarray:
    numbers = call.column(x)

    def learn(weights: np.ndarray) -> tuple[float, ...]:
        scaling = learn_scaling(numbers[:, None], weights)
        return scaling.center.item(), scaling.multiplier.item()

    center, multiplier = call.learned(learn)
    return (numbers - center) * multiplier


def _calendar(part: str) -> Callable[..., np.ndarray]:
    def extract(call: Call, /, x: Operand) -> np.ndarray:
        if isinstance(x, Factor):  # a column of a few dates as text is a factor
            x = x.without_unused()
            x = Vector(f"The column in {call.node.text!r}", x.labels).days(DateType())[x.codes]
        elif not any(name in call.scope.columns.dates for name in call.node.names()):
            raise DataError(f"{call.node.text!r} needs a column of dates, but gets numbers.")
        return calendar_part(call.column(x), part)

    return extract


def _is_na(call: Call, /, x: Operand) -> Factor:
    """Return is.na() inside another expression. Where it is a variable, `evaluate` makes it a number."""
    if [operand.kind for operand in call.node.operands] != ["name"]:
        raise call.misuse(f"must have a column's name in it, as in {INDICATOR}(x)")
    return Factor.logical(is_missing(x))


def _special_term(kind: str, takers: str, remedy: str) -> Callable[..., None]:
    """Return a function that refuses a smooth or an offset. A model that takes one does not evaluate it."""

    def refuse(call: Call, /, *_: Operand, **__: Operand) -> None:
        raise call.misuse(f"is {kind}, which only {takers}, and only as a term of its own. {remedy}")

    return refuse


CALENDAR_PARTS = ("year", "month", "weekday", "yday", "hour")
FUNCTIONS: dict[str, Callable[..., Operand]] = {
    "I": lambda call, /, x: x,
    "c": _concatenate,
    **FACTOR_FUNCTIONS,
    CONDITIONAL: ifelse,
    **STATISTICS,
    "scale": _scale,
    "offset": _special_term(
        "an offset", "a GLM, the elastic net, a GAM and boosting take", "Use one of those, or make it a predictor"
    ),
    **dict.fromkeys(
        ("s", "te", "ti"), _special_term("a smooth", "a GAM takes", "Use a GAM, or a fixed basis such as ns(x, df=4)")
    ),
    "log": _log,
    **{function.__name__: _elementwise(function) for function in (np.log2, np.log10, np.log1p, np.exp, np.sqrt)},
    "sin": _elementwise(np.sin),
    "cos": _elementwise(np.cos),
    "pi": lambda call, /: np.pi,
    "abs": _elementwise(np.abs),
    "pmin": lambda call, /, x, y: np.minimum(call.numbers(x), call.numbers(y)),
    "pmax": lambda call, /, x, y: np.maximum(call.numbers(x), call.numbers(y)),
    **{part: _calendar(part) for part in CALENDAR_PARTS},
    INDICATOR: _is_na,
    **{name: basis.function for name, basis in BASES.items()},
}
LEARNING_FUNCTIONS = {"scale", *BASES, *STATISTICS}
"""The functions that learn constants from their first argument, for which a Dask DataFrame needs a pass."""
KEYWORDS = {"Boundary.knots": "boundary", "include.lowest": "include_lowest", "na.rm": "na_rm"}
"""The Python names of the arguments whose names in R have a dot."""
