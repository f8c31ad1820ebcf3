"""The placing of a spline's knots and of a step function's cutpoints, and measures of how uneven knots are."""

import numpy as np

_SAME_KNOT_RTOL = 1e-15  # so that 0.3 and 0.1 + 0.2 are one knot
_N_KNOTS_FOR_SKEW = 10


def quantiles(x: np.ndarray, weights: np.ndarray, count: int) -> np.ndarray:
    """Return `count` evenly spaced inner quantiles."""
    return quantiles_at(x, weights, np.arange(1, count + 1), count + 1)


def quantiles_at(x: np.ndarray, weights: np.ndarray, shares: np.ndarray, total: int = 1) -> np.ndarray:
    """Return the quantiles at `shares / total`, by R's default rule (type 7), with weights as repeated rows.

    The division comes last, so that a rank that is a whole number is computed exactly.
    """
    if (weights == 1).all():
        ordered = np.sort(x)
        cumulative = np.arange(1.0, len(x) + 1)
    else:
        order = np.argsort(x)
        ordered = x[order]
        cumulative = np.cumsum(weights[order] / min(weights.min(), 1))  # The lightest row counts at least once.

    def order_statistics(ranks: np.ndarray) -> np.ndarray:
        return ordered[np.minimum(np.searchsorted(cumulative, ranks, side="right"), len(x) - 1)]

    ranks = shares * (cumulative[-1] - 1) / total
    below = np.floor(ranks)
    low, high = order_statistics(below), order_statistics(below + 1)
    return low + (ranks - below) * (high - low)


def knots_among(distinct: np.ndarray, n_knots: int) -> np.ndarray:
    """Return at most `n_knots` evenly spaced quantiles of the sorted, distinct values, ends included, as mgcv does."""
    if n_knots >= len(distinct):
        knots = distinct
    else:
        below, remainder = np.divmod(np.arange(0, n_knots * (len(distinct) - 1), len(distinct) - 1), n_knots - 1)
        low = distinct[below]
        knots = low + remainder / (n_knots - 1) * (distinct.take(below + 1, mode="clip") - low)
    is_apart = knots[1:] - knots[:-1] > _SAME_KNOT_RTOL * np.abs(knots[1:])
    return knots if is_apart.all() else knots[np.append(True, is_apart)]


def interior_knots(knots: np.ndarray, low: float, high: float, max_repeats: int) -> np.ndarray:
    """Return knots that lie strictly between the boundary knots, with none repeated more than `max_repeats` times.

    Tied data can put a quantile on a boundary. As in R, it moves an eighth of the way to the nearest interior knot.
    If there is no interior knot, it is dropped.
    """
    inner = knots[(knots > low) & (knots < high)]
    if len(inner):
        knots = np.clip(knots, low + (inner[0] - low) / 8, high - (high - inner[-1]) / 8)
    distinct, n_repeats = np.unique(knots if len(inner) else inner, return_counts=True)
    return np.repeat(distinct, np.minimum(n_repeats, max_repeats))


def width_ratio(knots: np.ndarray) -> float:
    """Return the ratio of the widest interval between knots to the narrowest."""
    widths = knots[1:] - knots[:-1]
    return float(widths.max()) / float(widths.min())


def skew_ratio(knots: np.ndarray) -> float:
    """Return the width ratio of at most ten of the knots. Among many knots, random clusters would inflate it."""
    if len(knots) > _N_KNOTS_FOR_SKEW:
        knots = knots[np.arange(_N_KNOTS_FOR_SKEW) * (len(knots) - 1) // (_N_KNOTS_FOR_SKEW - 1)]
    return width_ratio(knots)


def quantile_cuts(x: np.ndarray, weights: np.ndarray, n_bins: int) -> np.ndarray:
    """Return cutpoints for bins of equal weight, closed on the left. A value that fills a bin gets one to itself."""
    cuts, n_repeats = np.unique(np.append(x.min(), quantiles(x, weights, n_bins - 1)), return_counts=True)
    next_values = [x[x > cut].min() for cut in cuts[n_repeats > 1] if cut < x.max()]
    return np.union1d(cuts[1:], next_values)


def bin_of(x: np.ndarray, cuts: np.ndarray, closed_right: bool) -> np.ndarray:
    """Return each value's bin, from 0 to the number of cutpoints."""
    return np.searchsorted(cuts, x, side="left" if closed_right else "right")


def drop_empty_bins(x: np.ndarray, cuts: np.ndarray, closed_right: bool) -> np.ndarray:
    """Return the cutpoints that are left when each empty bin joins the one before it, or else the one after it."""
    return cuts[np.flatnonzero(np.bincount(bin_of(x, cuts, closed_right)))[1:] - 1]
