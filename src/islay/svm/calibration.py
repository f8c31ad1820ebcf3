"""Probabilities from a machine's values: a sigmoid fitted out of fold (Platt 1999), coupled across pairs."""

import numpy as np
from scipy.special import expit, log_expit, log_softmax

from islay.svm.multiclass import Scheme

FOLDS = 5
_FLATTEST_SLOPE = 1e-6
_SUREST_PAIR = 1e-12


def assign_folds(y: np.ndarray, generator: np.random.RandomState) -> np.ndarray:
    """Deal the rows of each class out in turn, so that every fold leaves some of a class with two rows."""
    shuffled = generator.permutation(len(y))
    folds = np.empty(len(y), np.intp)
    folds[shuffled[np.argsort(y[shuffled], kind="stable")]] = np.arange(len(y)) % FOLDS
    return folds


def fit_sigmoid(values: np.ndarray, positive: np.ndarray, counts: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The slope and intercept of the log odds. The slope is positive: probability must rise with the value.

    `counts` say how much evidence a row is, and `weights` how much it matters.
    """
    positives, negatives = counts[positive].sum(), counts[~positive].sum()
    weights = weights / weights.mean()
    # Platt's targets stop short of 0 and 1, which keeps the fit finite when the values separate the classes.
    target = np.where(positive, (positives + 1) / (positives + 2), 1 / (negatives + 2))
    center = np.average(values, weights=weights)
    spread = np.sqrt(np.average((values - center) ** 2, weights=weights))
    base_rate = np.average(target, weights=weights)
    line = np.array([0.0, np.log(base_rate / (1 - base_rate))])
    if spread > 1e-12 * abs(center) and weights @ ((values - center) * target) > 0:
        line = _newton(np.column_stack([(values - center) / spread, np.ones(len(values))]), target, weights, line)
        line[0] /= spread
    slope = max(line[0], _FLATTEST_SLOPE)
    return np.array([slope, line[1] - slope * center])


def _newton(design: np.ndarray, target: np.ndarray, weights: np.ndarray, line: np.ndarray) -> np.ndarray:
    def loss(line: np.ndarray) -> float:
        log_odds = design @ line
        return -weights @ (log_expit(log_odds) - (1 - target) * log_odds)

    for _ in range(100):
        chance = expit(design @ line)
        curvature = design.T @ (design * (weights * chance * (1 - chance))[:, None])
        step = np.linalg.lstsq(curvature, design.T @ (weights * (target - chance)))[0]
        before = loss(line)
        while loss(line + step) > before and np.abs(step).max() > 1e-10:
            step /= 2
        line = line + step
        if np.abs(step).max() <= 1e-10:
            break
    return line


def log_probabilities(log_odds: np.ndarray, scheme: Scheme) -> np.ndarray:
    """Classes x rows, from machines x rows."""
    if scheme.is_pairwise:
        return np.log(_couple(expit(log_odds), scheme))
    return log_softmax(log_expit(scheme.scores(log_odds)), axis=0)


def _couple(pairwise: np.ndarray, scheme: Scheme) -> np.ndarray:
    """The p that minimises the sum of (r_ji p_i - r_ij p_j)^2 and adds up to 1 (Wu, Lin and Weng 2004)."""
    classes, (first, second) = scheme.classes, np.array(scheme.sides).T
    wins = np.zeros((pairwise.shape[1], classes, classes))
    wins[:, first, second] = np.clip(pairwise.T, _SUREST_PAIR, 1 - _SUREST_PAIR)
    wins[:, second, first] = 1 - wins[:, first, second]
    system = -wins * wins.transpose(0, 2, 1)
    system[:, range(classes), range(classes)] = (wins**2).sum(axis=1)
    # Adding 1 1' changes the quadratic by a constant where p adds up to 1, and makes it definite.
    chances = np.linalg.solve(system + 1, np.ones((classes, 1)))[..., 0]
    chances = np.maximum(chances / chances.sum(axis=1, keepdims=True), 1e-16)
    return (chances / chances.sum(axis=1, keepdims=True)).T
