"""Wald intervals for predictions. They are made on the link's scale and mapped to the mean's, so they stay in range."""

from collections.abc import Sequence

import numpy as np

from islay.glm.links import LOGIT, Link
from islay.glm.predictor import LinearPredictor
from islay.runtime.job import slices

COLUMNS = ["fit", "lower", "upper", "link", "link_se"]
_VALUES_PER_CHUNK = 1_000_000
_NEGLIGIBLE_PROBABILITY = 1e-7


def class_columns(classes: Sequence[str]) -> list[str]:
    """Return the names of the columns that `wald_intervals` gives for these classes."""
    return COLUMNS if len(classes) == 2 else [f"{column}_{name}" for name in classes for column in COLUMNS]


def wald_intervals(
    predictor: LinearPredictor,
    link: Link,
    Z: np.ndarray,
    eta: np.ndarray,
    critical_value: float,
    sigma: float = 1.0,
    is_new: bool = False,
) -> np.ndarray:
    """Return `COLUMNS` for each row of the design Z, whose linear predictor is eta, of (n_equations, n_samples).

    `sigma` is the root of the scale. With `is_new` the interval is for a new response, under least squares. Several
    equations are log odds against class 0, and then the columns are repeated for every class.
    """
    if len(eta) > 1:
        n_rows_per_chunk = _VALUES_PER_CHUNK // ((len(eta) + 1) * predictor.theta.size)
        chunks = slices(len(Z), n_rows_per_chunk)
        return np.concatenate([_per_class(predictor, Z[rows], eta[:, rows], critical_value, sigma) for rows in chunks])
    errors = predictor.errors(Z)
    half_width = critical_value * sigma * (np.hypot(errors, 1) if is_new else errors)
    return interval_columns(link, eta[0], sigma * errors, half_width)


def interval_columns(link: Link, eta: np.ndarray, errors: np.ndarray, half_width: np.ndarray) -> np.ndarray:
    """Return `COLUMNS` for intervals that are given on the link's scale."""
    min_eta, max_eta = link.eta_range
    ends = link.inverse(np.maximum(eta - half_width, min_eta)), link.inverse(np.minimum(eta + half_width, max_eta))
    # A falling link swaps the ends.
    return np.column_stack([link.inverse(eta), np.minimum(*ends), np.maximum(*ends), eta, errors])


def _per_class(
    predictor: LinearPredictor, Z: np.ndarray, eta: np.ndarray, critical_value: float, sigma: float
) -> np.ndarray:
    """Make each class's interval on its log odds against all the rest, by the delta method.

    For class k those are eta_k - log(sum of exp(eta_j) over j other than k). Their derivative is 1 in eta_k, and in
    another eta_j it is minus the probability of class j given that the class is not k.
    """
    all_eta = np.vstack([np.zeros(len(Z)), eta])
    is_same_class = np.eye(len(all_eta), dtype=bool)[:, :, None]  # the axes are k, j and the rows
    others = np.where(is_same_class, -np.inf, all_eta)
    largest = others.max(axis=1, keepdims=True)
    odds = np.exp(others - largest)
    total_odds = odds.sum(axis=1, keepdims=True)
    log_odds = all_eta - (largest + np.log(total_odds))[:, 0]
    gradients = is_same_class - odds / total_odds
    # A class that the row has ruled out has no part in its error, even if that class's equation is separated.
    gradients = np.where(np.abs(gradients) > _NEGLIGIBLE_PROBABILITY, gradients, 0)[:, 1:].transpose(2, 0, 1)
    errors = sigma * predictor.errors_along(Z, np.ascontiguousarray(gradients)).ravel()
    return interval_columns(LOGIT, log_odds.T.ravel(), errors, critical_value * errors).reshape(len(Z), -1)
