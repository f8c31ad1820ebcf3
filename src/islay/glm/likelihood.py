"""The multinomial likelihood of a block of rows, of which two classes are the quick case.

Class 0 is the baseline, and the other K - 1 have an equation each.
"""

from typing import NamedTuple

import numpy as np

from islay.design.rows import Block
from islay.glm import logistic_loops
from islay.glm.factor import Augmented
from islay.runtime.job import slices


class Sums(NamedTuple):
    """Minus the log likelihood, the score, and the information or else 0."""

    loss: float
    score: np.ndarray
    information: np.ndarray | float


def log_chances(eta: np.ndarray) -> np.ndarray:
    """Classes x rows, from equations x rows."""
    logs = np.vstack([np.zeros(eta.shape[1]), eta])
    logs -= logs.max(axis=0)
    logs -= np.log(np.exp(logs).sum(axis=0))
    return logs


def likelihood_sums(Z: Augmented, block: Block, theta: np.ndarray, with_information: bool) -> Sums:
    if len(theta) == 1:
        return _binary_sums(Z, block, theta[0], with_information)
    logs, own = log_chances(Z.times(theta)), (block.y, np.arange(len(block.y)))
    chances = np.exp(logs)
    information = class_information(Z.full(), chances[1:], block.weights) if with_information else 0.0
    chances[own] -= 1
    return Sums(-block.weighted(logs[own]).sum(), -Z.sums(block.weighted(chances[1:])), information)


def _binary_sums(Z: Augmented, block: Block, theta: np.ndarray, with_information: bool) -> Sums:
    score, variances = np.zeros(len(theta)), np.empty(len(block.y))
    rows = np.ascontiguousarray(Z.raw), Z.center
    line = theta[0] * Z.has_ones, theta[Z.has_ones :]
    response = block.y, np.empty(0) if block.weights is None else block.weights
    loss, total = logistic_loops.binary_sums(*rows, *line, *response, score[Z.has_ones :], variances)
    score[: Z.has_ones] = total
    return Sums(loss, score[None], Z.gram(variances) if with_information else 0.0)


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
