"""The functions that a formula may call. The table is fixed, so a formula, or a model file, cannot run other code.

Each takes its `Call` first, and then the formula's arguments under the names that its signature gives them.
"""

from collections.abc import Callable

import numpy as np

from islay.data.columns import Factor
from islay.data.dates import DateType, calendar_part
from islay.data.scaling import learn_scaling
from islay.data.vectors import Vector
from islay.design.terms.basis_terms import BASES
from islay.design.terms.call import Call, Operand
from islay.errors import DataError

INDICATOR = "is.na"
_MAX_EXACT_INTEGER = 2**53  # from here on, a float64 cannot tell neighbouring whole numbers apart


def _elementwise(function: np.ufunc) -> Callable[..., Operand]:
    return lambda call, /, x: function(call.numbers(x))


def _log(call: Call, /, x: Operand, base: Operand = np.e) -> Operand:
    return np.log(call.numbers(x)) / np.log(call.numbers(base))


def _factor(call: Call, /, x: Operand) -> Factor:
    if isinstance(x, Factor):
        return x
    numbers = call.column(x)
    if np.abs(numbers).max() >= _MAX_EXACT_INTEGER:
        raise DataError(f"The codes in {call.node.text!r} are too long to be exact as numbers. Make them text.")
    factor = Vector(call.node.text, numbers).factor()
    if call.date_type:
        return Factor(factor.codes, np.array(call.date_type.labels(factor.labels), object))
    are_whole = (factor.labels % 1 == 0).all()
    return Factor(factor.codes, factor.labels.astype(np.int64)) if are_whole else factor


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


def _misplaced_indicator(call: Call, /, x: Operand) -> None:
    """Refuse is.na() inside another expression. `evaluate` itself handles it where it is a variable."""
    raise call.misuse(f"must have a column's name in it, and be a term or be crossed with one, as in {INDICATOR}(x):g")


def _special_term(kind: str, takers: str, remedy: str) -> Callable[..., None]:
    """Return a function that refuses a smooth or an offset. A model that takes one does not evaluate it."""

    def refuse(call: Call, /, *_: Operand, **__: Operand) -> None:
        raise call.misuse(f"is {kind}, which only {takers}, and only as a term of its own. {remedy}")

    return refuse


CALENDAR_PARTS = ("year", "month", "weekday", "yday", "hour")
FUNCTIONS: dict[str, Callable[..., Operand]] = {
    "I": lambda call, /, x: x,
    "c": lambda call, /, *items: list(items),
    "factor": _factor,
    "scale": _scale,
    "offset": _special_term("an offset", "a GLM, a GAM and boosting take", "Use one of those, or make it a predictor"),
    **dict.fromkeys(
        ("s", "te"), _special_term("a smooth", "a GAM takes", "Use a GAM, or a fixed basis such as ns(x, df=4)")
    ),
    "log": _log,
    **{function.__name__: _elementwise(function) for function in (np.log2, np.log10, np.log1p, np.exp, np.sqrt)},
    "abs": _elementwise(np.abs),
    "pmin": lambda call, /, x, y: np.minimum(call.numbers(x), call.numbers(y)),
    "pmax": lambda call, /, x, y: np.maximum(call.numbers(x), call.numbers(y)),
    **{part: _calendar(part) for part in CALENDAR_PARTS},
    INDICATOR: _misplaced_indicator,
    **{name: basis.function for name, basis in BASES.items()},
}
LEARNING_FUNCTIONS = {"scale", *BASES}
"""The functions that learn constants from their first argument, for which a Dask DataFrame needs a pass."""
KEYWORDS = {"Boundary.knots": "boundary", "include.lowest": "include_lowest"}
"""The Python names of the arguments whose names in R have a dot."""
