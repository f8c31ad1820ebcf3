"""Intervals for predictions, made on the link's scale."""

from collections.abc import Callable, Sequence

import numpy as np
from scipy.special import expit, logsumexp

from islay.glm.predictor import Predictor

COLUMNS = ["fit", "lower", "upper", "link", "link_se"]


def interval(link: np.ndarray, error: np.ndarray, half: np.ndarray, mean: Callable = np.asarray) -> np.ndarray:
    """Rows x COLUMNS."""
    return np.column_stack([mean(link), mean(link - half), mean(link + half), link, error])


def class_columns(classes: Sequence[str]) -> list[str]:
    return COLUMNS if len(classes) == 2 else [f"{column}_{name}" for name in classes for column in COLUMNS]


def class_intervals(
    predictor: Predictor, Z: np.ndarray, eta: np.ndarray, reach: float, unit: float = 1.0
) -> np.ndarray:
    """For the second of two classes, or else for each class, by its log odds against the rest."""
    scores, classes, parts = np.vstack([np.zeros(len(Z)), eta]), len(eta) + 1, []
    for own in range(classes == 2, classes):
        others = np.where(np.arange(classes)[:, None] == own, -np.inf, scores)
        rest = logsumexp(others, axis=0)
        slopes = (np.arange(classes)[:, None] == own) - np.exp(others - rest)
        # A class that the row has ruled out has no part in its error, however open that class's equation is.
        error = unit * predictor.errors(Z, np.where(np.abs(slopes) > 1e-7, slopes, 0)[1:].T)
        parts.append(interval(scores[own] - rest, error, reach * error, expit))
    return np.hstack(parts)
