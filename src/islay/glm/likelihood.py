"""The multinomial likelihood of a block of rows, of which two classes are the quick case.

Class 0 is the baseline, and the other K - 1 have an equation each.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import log_softmax

from islay.design.rows import Block
from islay.glm.factor import Augmented
from islay.runtime.job import slices


class Sums(NamedTuple):
    """Minus the log likelihood, the score, and the information or else 0."""

    loss: float
    score: np.ndarray
    information: np.ndarray | float


def log_chances(eta: np.ndarray) -> np.ndarray:
    """Classes x rows, from equations x rows."""
    return log_softmax(np.vstack([np.zeros(eta.shape[1]), eta]), axis=0)


def likelihood_sums(Z: Augmented, block: Block, theta: np.ndarray, with_information: bool) -> Sums:
    eta = Z.times(theta)
    if len(theta) == 1:
        # In terms of exp(-|eta|), so that probabilities near 1 keep their digits too.
        sign = 2.0 * block.y - 1
        agreement = sign * eta[0]
        small = np.exp(-np.abs(agreement))
        larger = 1 / (1 + small)
        losses = np.maximum(-agreement, 0) - np.log(larger)
        residual = (sign * larger * np.where(agreement > 0, small, 1))[None]
        information = Z.gram(block.weighted(small * larger**2)) if with_information else 0.0
    else:
        logs, own = log_chances(eta), (block.y, np.arange(len(block.y)))
        chances, losses = np.exp(logs), -logs[own]
        information = class_information(Z.full(), chances[1:], block.weights) if with_information else 0.0
        chances[own] -= 1
        residual = -chances[1:]
    return Sums(block.weighted(losses).sum(), Z.sums(block.weighted(residual)), information)


def class_information(Z: np.ndarray, chances: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
    """The sum over rows of (diag(p) - p p') kron z z'."""
    equations, size = len(chances), Z.shape[1]
    Z = Z if weights is None else Z * np.sqrt(weights)[:, None]
    information, within = np.zeros((equations * size,) * 2), np.zeros((equations * size, size))
    for rows in slices(len(Z), max(256, 200_000 // len(information))):
        spread = (chances[:, None, rows] * np.ascontiguousarray(Z[rows].T)).reshape(len(information), -1)
        information -= spread @ spread.T
        within += spread @ Z[rows]
    for start in range(0, len(information), size):
        information[start : start + size, start : start + size] += within[start : start + size]
    return information


def firth_score(Z: Augmented, block: Block, theta: np.ndarray, root: np.ndarray) -> np.ndarray:
    """The gradient of half the log determinant of the information, whose inverse is root root'."""
    full, chances, by_equation = Z.full(), np.exp(log_chances(Z.times(theta)))[1:], np.split(root, len(theta))
    mean = sum(chance[:, None] * (full @ own) for chance, own in zip(chances, by_equation, strict=True))
    # With v_k the variance of eta_k less the mean eta, the slope in eta_k is p_k (v_k - sum of p v) / 2.
    variances = np.array([np.square(full @ own - mean).sum(axis=1) for own in by_equation])
    average = (chances * variances).sum(axis=0) + (1 - chances.sum(axis=0)) * np.square(mean).sum(axis=1)
    return Z.sums(block.weighted(chances * (variances - average) / 2))
