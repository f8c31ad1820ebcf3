"""For each of boosting's losses, the residuals that a tree is fitted to, and the value of a leaf.

F is a row's score, w its weight, and r = -dL/dF its residual. The formulas are those of section 4 of Friedman (2001),
"Greedy function approximation: a gradient boosting machine", Annals of Statistics 29, except that with two
classes F is the log odds, where Friedman's is half of it.

=============  ============================  ==============================  ==========================================
Loss           L                             r                               A leaf's value, before the learning rate
=============  ============================  ==============================  ==========================================
SQUARED_ERROR  (y - F)^2 / 2                 y - F                           sum(w r) / sum(w)
QUANTILE       2 (q - [y < F]) (y - F)       2 q if y > F, 2 q - 2 if y < F  the weighted q-quantile of y - F
HUBER          squared within d of F, and    y - F, clipped to within d      the median m of y - F, plus the mean of
               linear beyond                 of 0                            y - F - m, clipped likewise
TWEEDIE        half the deviance of the      (y - exp(F)) exp((1 - p) F)     log(1 + sum(w r) / sum(w h)), which is the
               mean exp(F), at the power p                                   minimum, with h = exp((2 - p) F)
LOGISTIC       -log p(y), p(1) = expit(F)    y - p(1)                        sum(w r) / sum(w h)
MULTINOMIAL    -log p(y), p = softmax(F)     [y = k] - p(k)                  (K - 1) / K * sum(w r) / sum(w h)
=============  ============================  ==============================  ==========================================

The `parameter` of a loss is q, d or p. At q = 1/2 the loss is the absolute error. The powers 1 and 2 give the Poisson
and the gamma deviance. An L2 penalty is added to each denominator.

In classification y is the index of the class. With K > 2 classes, each class k has its own score and its own trees,
and [y = k] is 1 if y is k and 0 otherwise. A leaf's value is then a Newton step, in which h = p (1 - p) is the second
derivative of L, and equals abs(r) (1 - abs(r)) whatever y is.
"""

import math

import numpy as np

from islay.jit.exponential import exp
from islay.jit.linking import inline_helper
from islay.jit.pointers import Pointer, ptr_add

SQUARED_ERROR, QUANTILE, HUBER, TWEEDIE, LOGISTIC, MULTINOMIAL = range(6)

BLOCK_ROWS = 256
"""The number of rows whose residuals are computed together, which is few enough for them to stay in the cache."""

_MAX_LOG_ODDS_STEP = 3.0
_MIN_DENOMINATOR = 1e-300  # gives an empty or perfectly fitted leaf the value 0
_MIN_RATIO = 1e-12  # of a leaf's responses to its means; a smaller one is rounding
_MAX_EXPONENT = 128.0
_EXP_OF_MAX_EXPONENT = math.exp(_MAX_EXPONENT)


@inline_helper
def negative_gradient(
    loss: int,
    parameter: float,
    y: Pointer,
    scores: Pointer,
    residuals: Pointer,
    n_rows: int,
    n_outputs: int,
    stride: int,
    scratch: Pointer,
) -> None:
    """Write the residuals of at most `BLOCK_ROWS` rows.

    Class k's score and residual for row i are at ``k * stride + i``. `scratch` holds ``2 * BLOCK_ROWS`` floats.
    """
    if loss == SQUARED_ERROR:
        for i in range(n_rows):
            residuals[i] = y[i] - scores[i]
    elif loss == QUANTILE:
        for i in range(n_rows):
            residuals[i] = 2 * parameter * (y[i] > scores[i]) + (2 * parameter - 2) * (y[i] < scores[i])
    elif loss == HUBER:
        for i in range(n_rows):
            residuals[i] = min(max(y[i] - scores[i], -parameter), parameter)
    elif loss == TWEEDIE:
        for i in range(n_rows):
            residuals[i] = (y[i] - _bounded_exp(scores[i])) * _bounded_exp((1 - parameter) * scores[i])
    elif loss == LOGISTIC:
        for i in range(n_rows):
            # abs(r) is the probability of the wrong class. In this form it neither overflows nor cancels.
            sign = 2 * y[i] - 1
            odds = exp(-abs(scores[i]))
            residuals[i] = sign * (odds if sign * scores[i] > 0 else 1.0) / (1 + odds)
    else:
        # Subtracting each row's largest score keeps the softmax from overflowing.
        max_scores = scratch
        totals = ptr_add(scratch, BLOCK_ROWS)
        for i in range(n_rows):
            max_scores[i] = scores[i]
            totals[i] = 0.0
        for k in range(1, n_outputs):
            class_scores = ptr_add(scores, k * stride)
            for i in range(n_rows):
                max_scores[i] = class_scores[i] if class_scores[i] > max_scores[i] else max_scores[i]
        for k in range(n_outputs):
            class_scores = ptr_add(scores, k * stride)
            class_residuals = ptr_add(residuals, k * stride)
            for i in range(n_rows):
                odds = exp(class_scores[i] - max_scores[i])
                class_residuals[i] = odds  # kept here until the total is known
                totals[i] += odds
        for k in range(n_outputs):
            class_residuals = ptr_add(residuals, k * stride)
            for i in range(n_rows):
                class_residuals[i] = (y[i] == k) - class_residuals[i] / totals[i]


@inline_helper
def leaf_sums(
    loss: int,
    parameter: float,
    residuals: Pointer,
    scores: Pointer,
    weights: Pointer,
    weight_stride: int,
    rows: Pointer,
    n_rows: int,
) -> tuple[float, float]:
    """Return sum(w r) and sum(w h) over the listed rows. `weight_stride` is 0 if one weight serves all the rows."""
    numerator = 0.0
    denominator = 0.0
    for i in range(n_rows):
        residual = residuals[rows[i]]
        weight = weights[rows[i] * weight_stride]
        numerator += weight * residual
        if loss == TWEEDIE:
            denominator += weight * _bounded_exp((2 - parameter) * scores[rows[i]])
        else:
            denominator += weight if loss == SQUARED_ERROR else weight * abs(residual) * (1 - abs(residual))
    return numerator, denominator


@inline_helper
def leaf_step(loss: int, numerator: float, denominator: float, penalty: float, n_outputs: int) -> float:
    """Return a leaf's value before the learning rate, from the two sums of `leaf_sums` and the L2 penalty."""
    step = numerator / (denominator + penalty + _MIN_DENOMINATOR)
    # If all of a leaf's responses are 0, the logarithm is minus infinity, and Newton's step of -1 is taken instead.
    if loss == TWEEDIE and step > _MIN_RATIO - 1:
        return np.log1p(step)
    return step * (1 - 1 / n_outputs) if loss == MULTINOMIAL else step


@inline_helper
def shrunken_step(loss: int, step: float, learning_rate: float) -> float:
    """Where a class's probability is tiny, so is h, and an unbounded Newton step would overshoot wildly."""
    if loss in (LOGISTIC, MULTINOMIAL):
        return min(max(learning_rate * step, -_MAX_LOG_ODDS_STEP), _MAX_LOG_ODDS_STEP)
    return learning_rate * step


@inline_helper
def _bounded_exp(value: float) -> float:
    return exp(value - _MAX_EXPONENT) * _EXP_OF_MAX_EXPONENT
