"""The formula's mean(), median() and quantile().

R computes them afresh from whatever rows it is given, so that a prediction depends on the other new rows. Here they are
constants of the training rows, with weights as repeated rows. Missing values are always skipped, so `na.rm` is accepted
and changes nothing.
"""

from collections.abc import Callable

import numpy as np

from islay.design.terms.basis_terms import MAX_KNOTS
from islay.design.terms.call import Call, Operand
from islay.formula.syntax import Node
from islay.splines.knots import quantiles_at


def mean(call: Call, /, x: Operand, *, na_rm: Operand = True) -> Operand:
    numbers = call.column(x)
    call.learned(lambda weights: [np.average(numbers, weights=weights)])
    return learned_statistic(call)


def median(call: Call, /, x: Operand, *, na_rm: Operand = True) -> Operand:
    return quantile(call, x, 0.5)


def quantile(call: Call, /, x: Operand, probs: Operand = None, *, na_rm: Operand = True) -> Operand:
    """Return quantiles by R's default rule, type 7. Without `probs` they are the quartiles and both extremes."""
    numbers = call.column(x)
    given = [0.0, 0.25, 0.5, 0.75, 1.0] if probs is None else probs if isinstance(probs, list) else [probs]
    if not (0 < len(given) <= MAX_KNOTS and all(isinstance(item, float) and 0 <= item <= 1 for item in given)):
        raise call.misuse("needs probs to be numbers from 0 to 1, as in 0.9 or c(0.25, 0.75)")
    call.learned(lambda weights: quantiles_at(numbers, weights, np.array(given)))
    return learned_statistic(call)


STATISTICS: dict[str, Callable[..., Operand]] = {"mean": mean, "median": median, "quantile": quantile}


def is_statistic(node: Node) -> bool:
    return node.kind == "call" and node.value in STATISTICS


def learned_statistic(call: Call) -> Operand:
    """Return what a call has learned, as a number or as a list of several."""
    values = [float(value) for value in call.scope.constants[call.node.text]]
    return values[0] if len(values) == 1 else values
