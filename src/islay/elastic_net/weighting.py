"""How heavily each column is penalised in each fit, by glmnet's conventions."""

from dataclasses import replace

import numpy as np

from islay.elastic_net.settings import Objective
from islay.elastic_net.solver.penalties import PenaltyWeights
from islay.elastic_net.standardising import Moments, Standardising, rotation, whitening

_MIN_L1_RATIO = 1e-3  # no finite ridge penalty gives 0, so glmnet starts where this share of lasso would


def weighted(
    objective: Objective,
    standardising: Standardising,
    moments: Moments,
    y_moments: Moments,
    correlations: list[np.ndarray] | None,
) -> tuple[Standardising, PenaltyWeights]:
    """Return the penalty's weights, and the standardising with any groups made orthonormal."""
    factors, units = objective.factors, _ridge_units(objective, y_moments)
    if objective.terms is None or correlations is None:
        scales = standardising.multiplier * (np.sqrt(moments.variances) if objective.standardizes else 1)
        lasso = np.where(moments.variances > 0, factors * scales, np.inf)
        return standardising, _weights(objective, lasso, factors * scales**2 / units, np.ones(len(factors), np.int64))
    mixing, ranks = whitening(correlations)
    factors, ranks = factors[objective.terms[:-1]][ranks > 0], ranks[ranks > 0]
    return replace(standardising, mixing=mixing), _weights(objective, factors * np.sqrt(ranks), factors / units, ranks)


def rotated(
    objective: Objective, standardising: Standardising, weights: PenaltyWeights, y_moments: Moments, columns: np.ndarray
) -> tuple[Standardising, PenaltyWeights]:
    """Return the same for a ridge on a wide table's `rotation`. Every fold then has the whole table's standardising."""
    n_classes, units = objective.loss.n_classes, _ridge_units(objective, y_moments)
    ridge = np.where(standardising.multiplier > 0, weights.ridge[0, n_classes::n_classes], 1.0)
    mixing, is_penalised = rotation(columns, ridge)
    sizes = np.ones(len(is_penalised), np.int64)
    return replace(standardising, mixing=mixing), _weights(
        objective, 1.0 * is_penalised, is_penalised * units[0] / units, sizes
    )


def _weights(objective: Objective, lasso: np.ndarray, ridge: np.ndarray, sizes: np.ndarray) -> PenaltyWeights:
    """Add the intercept and the classes to the weights of groups of `sizes` columns."""
    n_classes = objective.loss.n_classes
    parts = np.zeros((2, len(ridge), len(sizes) + 1))
    parts[0, :, 1:], parts[1, :, 1:] = lasso, ridge
    parts[0, :, 0] = 0 if objective.has_intercept else np.inf
    sizes = np.append(1, sizes) * n_classes
    if objective.terms is None and n_classes > 1:
        parts, sizes = np.repeat(parts, n_classes, axis=2), np.ones(sizes.sum(), np.int64)
    return PenaltyWeights(parts[0], parts[1], np.append(0, np.cumsum(sizes)), objective.l1_ratio)


def _ridge_units(objective: Objective, y_moments: Moments) -> np.ndarray:
    """glmnet standardises a Gaussian response too, which divides its ridge penalty by the standard deviation."""
    variances = y_moments.variances
    return np.sqrt(np.where((variances > 0) & (objective.loss.family == "gaussian"), variances, 1.0))


def largest_alpha(slopes: np.ndarray, weights: PenaltyWeights) -> float:
    """Return the least alpha that keeps every penalised group of fit 0 at 0, from the slopes there."""
    norms, lasso = weights.norms(slopes[None])[0], weights.lasso[0]
    ratios = np.divide(norms, lasso, out=np.zeros(len(norms)), where=lasso > 0)
    return float(ratios.max() / max(weights.l1_ratio, _MIN_L1_RATIO))
