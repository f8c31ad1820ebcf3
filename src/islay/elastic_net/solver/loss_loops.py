"""Each row's loss and its derivatives, for several fits at once. The loss is half the deviance."""

from typing import NamedTuple

import numpy as np

from islay.jit.decorators import compiled, helper
from islay.jit.exponential import exp
from islay.jit.logarithm import log_of_ratio

GAUSSIAN, BINOMIAL, POISSON, MULTINOMIAL = range(4)
_MAX_HELD_OUT_LOSS = -np.log(1e-5)  # as in cv.glmnet, no held-out class counts as less probable than this
_MIN_VARIANCE = 1e-12  # keeps Newton's step finite where classes are separated


class Responses(NamedTuple):
    """All that the losses need of some rows, besides their linear predictors."""

    y: np.ndarray
    weights: np.ndarray
    folds: np.ndarray  # the fit that leaves each row out, or -1
    saturated: np.ndarray  # what makes the loss 0 where the mean equals y


@helper
def _gaussian(eta: np.ndarray, y: np.ndarray, curvature: np.ndarray, loss: np.ndarray) -> None:
    for i in range(len(y)):
        residual = y[i] - eta[i]
        eta[i], curvature[i], loss[i] = residual, 1.0, residual * residual / 2


@helper
def _binomial(eta: np.ndarray, y: np.ndarray, curvature: np.ndarray, loss: np.ndarray) -> None:
    for i in range(len(y)):
        value = eta[i]
        t = exp(-abs(value))
        likelier = 1 / (1 + t)
        loss[i] = (value if value > 0 else 0.0) - y[i] * value + log_of_ratio(1 + t, 1.0, t)
        eta[i] = y[i] - (likelier if value > 0 else t * likelier)
        curvature[i] = t * likelier * likelier + _MIN_VARIANCE


@helper
def _poisson(eta: np.ndarray, y: np.ndarray, curvature: np.ndarray, loss: np.ndarray) -> None:
    for i in range(len(y)):
        value = eta[i]
        t = exp(-abs(value))
        mean = 1 / t if value > 0 else t
        eta[i], curvature[i], loss[i] = y[i] - mean, mean, mean - y[i] * value


@helper
def _multinomial(eta: np.ndarray, y: np.ndarray, curvature: np.ndarray, loss: np.ndarray, total: np.ndarray) -> None:
    largest = loss
    for i in range(len(y)):
        largest[i], total[i] = eta[0, i], 0.0
    for k in range(1, len(eta)):
        for i in range(len(y)):
            largest[i] = eta[k, i] if eta[k, i] > largest[i] else largest[i]
    for k in range(len(eta)):
        for i in range(len(y)):
            curvature[k, i] = exp(eta[k, i] - largest[i])
            total[i] += curvature[k, i]
    for i in range(len(y)):
        loss[i] = largest[i] + log_of_ratio(total[i], 1.0, total[i] - 1)
    for k in range(len(eta)):
        for i in range(len(y)):
            probability, is_observed = curvature[k, i] / total[i], 1.0 if y[i] == k else 0.0
            loss[i] -= is_observed * eta[k, i]
            eta[k, i], curvature[k, i] = is_observed - probability, probability + _MIN_VARIANCE


@compiled
def row_terms(
    eta: np.ndarray, rows: Responses, family: int, fits: np.ndarray, totals: np.ndarray, curvature: np.ndarray,
    sums: np.ndarray,
) -> None:  # fmt: skip
    """Overwrite `eta`, of (len(fits), n_classes, n_samples), with the scores, and fill in the IRLS weights.

    Both are multiplied by each row's share of the fit's total weight, which is 0 for a row that it leaves out. A fit's
    column of `sums` gets its mean loss, the total loss of the rows that it leaves out, and the sum of its IRLS weights.
    """
    y, weights, folds, saturated = rows
    loss, shares = np.empty(len(y)), np.empty(len(y))
    cap = _MAX_HELD_OUT_LOSS if family in (BINOMIAL, MULTINOMIAL) else np.inf
    for index in range(len(fits)):
        fit = fits[index]
        if family == GAUSSIAN:
            _gaussian(eta[index, 0], y, curvature[index, 0], loss)
        elif family == BINOMIAL:
            _binomial(eta[index, 0], y, curvature[index, 0], loss)
        elif family == POISSON:
            _poisson(eta[index, 0], y, curvature[index, 0], loss)
        else:
            _multinomial(eta[index], y, curvature[index], loss, shares)
        fitted = held_out = total_curvature = 0.0
        multiplier = 1 / totals[fit]
        for i in range(len(y)):
            value, left_out = loss[i] + saturated[i], weights[i] if folds[i] == fit else 0.0
            shares[i] = (weights[i] - left_out) * multiplier
            fitted += shares[i] * value
            held_out += left_out * (value if value < cap else cap)
        for k in range(eta.shape[1]):
            for i in range(len(y)):
                eta[index, k, i] *= shares[i]
                curvature[index, k, i] *= shares[i]
                total_curvature += curvature[index, k, i]
        sums[0, index], sums[1, index], sums[2, index] = fitted, held_out, total_curvature
