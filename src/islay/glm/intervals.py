"""Intervals for predictions, made on the link's scale."""

from collections.abc import Callable, Sequence

import numpy as np
from scipy.special import expit

from islay.glm.predictor import Predictor
from islay.runtime.job import slices

COLUMNS = ["fit", "lower", "upper", "link", "link_se"]
_VALUES_AT_ONCE = 1_000_000


def interval(link: np.ndarray, error: np.ndarray, half: np.ndarray, mean: Callable = np.asarray) -> np.ndarray:
    """Rows x COLUMNS."""
    return np.column_stack([mean(link), mean(link - half), mean(link + half), link, error])


def class_columns(classes: Sequence[str]) -> list[str]:
    return COLUMNS if len(classes) == 2 else [f"{column}_{name}" for name in classes for column in COLUMNS]


def class_intervals(
    predictor: Predictor, Z: np.ndarray, eta: np.ndarray, reach: float, unit: float = 1.0
) -> np.ndarray:
    """For the second of two classes, or else for each class, by its log odds against the rest."""
    scores, classes = np.vstack([np.zeros(len(Z)), eta]), len(eta) + 1
    is_own = np.eye(classes, dtype=bool)[int(classes == 2) :, :, None]

    def of_rows(rows: slice) -> np.ndarray:
        others = np.where(is_own, -np.inf, scores[:, rows])
        top = others.max(axis=1, keepdims=True)
        odds = np.exp(others - top)
        total = odds.sum(axis=1, keepdims=True)
        slopes, links = is_own - odds / total, scores[-len(is_own) :, rows] - (top + np.log(total))[:, 0]
        # A class that the row has ruled out has no part in its error, however open that class's equation is.
        slopes = np.where(np.abs(slopes) > 1e-7, slopes, 0)[:, 1:].transpose(2, 0, 1)
        errors = unit * predictor.errors_along(Z[rows], np.ascontiguousarray(slopes)).ravel()
        return interval(links.T.ravel(), errors, reach * errors, expit).reshape(len(slopes), -1)

    return np.concatenate(
        [of_rows(rows) for rows in slices(len(Z), _VALUES_AT_ONCE // (classes * predictor.theta.size))]
    )
