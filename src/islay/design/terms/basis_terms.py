"""The formula's functions for polynomials, splines and step functions (chapter 7 of the book).

Each checks its arguments, learns its constants from the training rows, and evaluates its basis from those constants
alone, so that new rows get the same basis. A polynomial learns the coefficients of its three-term recurrence. The
others learn (low, high, *inner), which are the boundary and the inner knots or cuts. The mathematics is in
`islay.splines`.
"""

from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from islay.data.columns import Factor
from islay.data.dates import date_labels
from islay.design.terms.call import Call, Operand
from islay.errors import DataError
from islay.formula.syntax import Node
from islay.splines import b_splines, polynomials
from islay.splines import knots as placement

MAX_DEGREE = 25
MAX_KNOTS = 1000
_INFINITY = float(np.finfo(float).max)  # stands for the open end of a bin, since a model file holds no infinity
_CUBIC_ORDER = 4
_N_ROWS_TRIED_FIRST = 1000  # these mostly have enough distinct values, which spares a long sort
_CUT_MARGIN_DIVISOR = 1000  # R's cut() widens the range by a thousandth at each end
_MAX_DIGITS = 17  # which tell any two float64 apart


def whole_number(call: Call, name: str, value: Operand, low: int, high: int) -> int:
    """Check that the argument `name` is a whole number from `low` to `high`, and return it."""
    if not (isinstance(value, int | float) and not isinstance(value, bool) and value % 1 == 0 and low <= value <= high):
        raise call.misuse(f"needs {name} to be a whole number from {low} to {high}")
    return int(value)


def sorted_numbers(call: Call, name: str, value: Operand) -> np.ndarray:
    """Check that the argument `name` is a number, a date or a list of them, and return them sorted."""
    items = list(map(call.as_days, value if isinstance(value, list) else [value]))
    if len(items) > MAX_KNOTS or not all(isinstance(item, float) and not np.isnan(item) for item in items):
        raise call.misuse(f"needs {name} to be numbers, as in c(25, 40), and at most {MAX_KNOTS:,} of them")
    return np.sort(np.array(items, float))


def _require_at_most_one(call: Call, **given: Operand) -> None:
    if sum(value is not None for value in given.values()) > 1:
        raise call.misuse(f"can have only one of {' and '.join(given)}")


def _range(call: Call, x: np.ndarray) -> tuple[float, float]:
    if x.min() == x.max():
        raise DataError(f"{call.node.text!r} needs a column that varies, but every value is {x[0]:g}.")
    return x.min(), x.max()


def poly(call: Call, /, x: Operand, degree: Operand = 1, raw: Operand = False) -> np.ndarray:
    """Return the polynomials of degree 1 and up that are orthonormal on the training rows, or the raw powers."""
    x = call.column(x)
    degree = whole_number(call, "degree", degree, 1, MAX_DEGREE)
    if call.logical("raw", raw):
        return np.cumprod(np.repeat(x[:, None], degree, axis=1), axis=1)

    def learn(weights: np.ndarray) -> np.ndarray:
        if len(np.unique(x[:_N_ROWS_TRIED_FIRST])) <= degree and (n_distinct := len(np.unique(x))) <= degree:
            raise DataError(f"{call.node.text!r} needs more than {degree} different values, and has {n_distinct}.")
        return polynomials.learn_recurrence(x, weights, degree).ravel()

    return polynomials.orthonormal_polynomials(x, call.learned(learn).reshape(degree + 1, 2))


def _knots(
    call: Call, x: np.ndarray, given: Operand, n_knots: int, boundary: Operand, max_multiplicity: int
) -> tuple[float, float, np.ndarray]:
    """Return the two boundary knots and the inner knots, which are those `given` or else `n_knots` quantiles.

    Tied data can repeat a quantile, and at most `max_multiplicity` copies of a knot are kept.
    """

    def learn(weights: np.ndarray) -> list[float]:
        ends = np.array(_range(call, x)) if boundary is None else sorted_numbers(call, "Boundary.knots", boundary)
        if len(ends) != 2 or not -np.inf < ends[0] < ends[1] < np.inf:
            raise call.misuse("needs Boundary.knots to be two different numbers")
        if given is not None:
            knots = sorted_numbers(call, "knots", given)
            if len(outside := knots[(knots <= ends[0]) | (knots >= ends[1])]):
                raise DataError(
                    f"{call.node.text!r} has a knot at {outside[0]:g}, which is not between the boundary values "
                    f"{ends[0]:g} and {ends[1]:g}. Move or remove it."
                )
        else:
            within = (x >= ends[0]) & (x <= ends[1])
            knots = (
                placement.quantiles(x[within], weights[within], n_knots) if n_knots and within.any() else np.empty(0)
            )
        return [*ends, *placement.interior_knots(knots, ends[0], ends[1], max_multiplicity)]

    learned = call.learned(learn)
    return learned[0], learned[1], learned[2:]


def bs(
    call: Call,
    /,
    x: Operand,
    df: Operand = None,
    knots: Operand = None,
    degree: Operand = 3,
    intercept: Operand = False,
    boundary: Operand = None,
) -> np.ndarray:
    """Return a B-spline basis, as R's bs() does. Without an `intercept`, the first function is left out."""
    _require_at_most_one(call, df=df, knots=knots)
    x = call.column(x)
    degree = whole_number(call, "degree", degree, 1, MAX_DEGREE)
    min_df = degree + call.logical("intercept", intercept)
    n_knots = 0 if df is None else whole_number(call, "df", df, min_df, MAX_KNOTS) - min_df
    low, high, inner = _knots(call, x, knots, n_knots, boundary, degree + 1)
    basis = b_splines.b_splines(x, low, high, inner, degree)
    return basis if intercept else basis[:, 1:]


def ns(
    call: Call,
    /,
    x: Operand,
    df: Operand = None,
    knots: Operand = None,
    intercept: Operand = False,
    boundary: Operand = None,
) -> np.ndarray:
    """Return a basis of natural cubic splines, which are linear beyond the boundary knots, as R's ns() does."""
    _require_at_most_one(call, df=df, knots=knots)
    x = call.column(x)
    min_df = 1 + call.logical("intercept", intercept)
    n_knots = 0 if df is None else whole_number(call, "df", df, min_df, MAX_KNOTS) - min_df
    low, high, inner = _knots(call, x, knots, n_knots, boundary, _CUBIC_ORDER)
    return b_splines.natural_splines(x, low, high, inner, intercept)


def piecewise(call: Call, /, x: Operand, knots: Operand, degree: Operand = 3, continuity: Operand = None) -> np.ndarray:
    """Return a basis of piecewise polynomials that have `continuity` continuous derivatives at the knots.

    These are B-splines in which each knot is repeated degree - continuity times.
    """
    x = call.column(x)
    degree = whole_number(call, "degree", degree, 0, MAX_DEGREE)
    continuity = degree - 1 if continuity is None else whole_number(call, "continuity", continuity, -1, degree - 1)
    low, high, distinct = _knots(call, x, knots, 0, None, 1)
    if len(distinct) * (degree - continuity) > MAX_KNOTS:
        raise call.misuse(f"would have more than {MAX_KNOTS:,} columns")
    return b_splines.b_splines(x, low, high, np.repeat(distinct, degree - continuity), degree)[:, 1:]


def step(call: Call, /, x: Operand, cuts: Operand = None, bins: Operand = None, quantiles: Operand = None) -> Factor:
    """Return bins that are closed on the left: at given `cuts`, of equal width, or of equal counts."""
    _require_at_most_one(call, cuts=cuts, bins=bins, quantiles=quantiles)
    x = call.column(x)

    def learn(weights: np.ndarray) -> np.ndarray:
        if cuts is not None:
            inner = sorted_numbers(call, "cuts", cuts)
            if not ((inner > x.min()) & (inner <= x.max())).any():
                raise DataError(f"{call.node.text!r} has no cut between the values {x.min():g} and {x.max():g}.")
        elif bins is not None:
            inner = np.linspace(*_range(call, x), whole_number(call, "bins", bins, 2, MAX_KNOTS) + 1)[1:-1]
        elif quantiles is not None:
            inner = placement.quantile_cuts(x, weights, whole_number(call, "quantiles", quantiles, 2, MAX_KNOTS))
        else:
            raise call.misuse("needs cuts=c(...), bins= or quantiles=")
        return np.r_[-_INFINITY, _INFINITY, placement.drop_empty_bins(x, inner, closed_right=False)]

    return _binned(call, x, call.learned(learn), closed_right=False, digits=6)


def cut(call: Call, /, x: Operand, breaks: Operand, right: Operand = True, include_lowest: Operand = None) -> Factor:
    """Return bins as R's cut() does. `breaks` is their number or their edges, and `right` closes them on the right."""
    x = call.column(x)
    right = call.logical("right", right)
    if include_lowest is None:  # breaks that are quantiles may end at a row's own value, which R would leave out
        given = call.node.argument(1, "breaks")
        include_lowest = given is not None and any(
            (part.kind, part.value) == ("call", "quantile") for part in given.walk()
        )

    def learn(_: np.ndarray) -> np.ndarray:
        if isinstance(breaks, list) and len(breaks) > 1:
            edges = np.clip(sorted_numbers(call, "breaks", breaks), -_INFINITY, _INFINITY)
        else:
            edges = np.linspace(*_range(call, x), whole_number(call, "breaks", breaks, 2, MAX_KNOTS) + 1)
            edges[[0, -1]] += np.array([-1, 1]) * (edges[-1] - edges[0]) / _CUT_MARGIN_DIVISOR
        is_on_open_end = (x == edges[0 if right else -1]) & (not call.logical("include.lowest", include_lowest))
        if len(outside := x[(x < edges[0]) | (x > edges[-1]) | is_on_open_end]):
            raise DataError(
                f"{call.node.text!r} has no bin for {outside[0]:g}. Widen the breaks, or use include.lowest = TRUE."
            )
        return np.r_[edges[0], edges[-1], placement.drop_empty_bins(x, edges[1:-1], right)]

    factor = _binned(call, x, call.learned(learn), right, digits=3)
    if include_lowest:
        label = factor.labels[0 if right else -1]
        factor.labels[0 if right else -1] = f"[{label[1:-1]}]"
    return factor


def _binned(call: Call, x: np.ndarray, learned: np.ndarray, closed_right: bool, digits: int) -> Factor:
    """Return each row's bin. The labels are R's, with at least `digits` digits and enough to tell the edges apart."""
    edges = np.r_[learned[0], learned[2:], learned[1]]
    for shown in range(digits, _MAX_DIGITS + 1):
        names = [
            "-Inf" if edge == -_INFINITY else " Inf" if edge == _INFINITY else f"{edge:.{shown}g}" for edge in edges
        ]
        if len(set(names)) == len(set(edges)):
            break
    if call.is_of_date:
        dates = min((date_labels(edges, unit) for unit in ("D", "s", "ms")), key=lambda dates: -len(set(dates)))
        names = [name if "Inf" in name else date for name, date in zip(names, dates, strict=True)]
    labels = [f"({low},{high}]" if closed_right else f"[{low},{high})" for low, high in pairwise(names)]
    return Factor(placement.bin_of(x, learned[2:], closed_right), np.array(labels, dtype=object), is_ordered=True)


class Basis(NamedTuple):
    """A function that learns from its first argument alone, so that a sketch of that column can stand in for it."""

    function: Callable[..., Operand]
    has_knots: bool = False  # it learns (low, high, *knots), which is where plots find them
    makes_bins: bool = False  # a factor whose levels come in their own order


BASES = {
    "poly": Basis(poly),
    "bs": Basis(bs, has_knots=True),
    "ns": Basis(ns, has_knots=True),
    "piecewise": Basis(piecewise, has_knots=True),
    "step": Basis(step, has_knots=True, makes_bins=True),
    "cut": Basis(cut, has_knots=True, makes_bins=True),
}


def bases_in(node: Node) -> list[tuple[Node, Basis]]:
    """Return each call to a basis within an expression, with that basis."""
    return [(part, BASES[str(part.value)]) for part in node.walk() if part.kind == "call" and part.value in BASES]
