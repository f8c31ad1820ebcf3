"""The likelihood of K classes under the logit link, for a block of rows, and the gradient of Firth's penalty.

Class 0 is the baseline. Each other class k has an equation eta_k = log(p_k / p_0) = theta_k . z, where z is a row of
the design Z, so theta has the shape (K - 1, n_columns). With p = (p_1, ..., p_(K-1)), a row adds -log p_y to the loss,
([y = k] - p_k) z to the score of theta_k, and (diag(p) - p p') kron z z' to the information of the flattened theta.
"""

from typing import NamedTuple

import numpy as np

from islay.design.rows import Block
from islay.glm import logit_loops
from islay.linalg.triangular import AugmentedMatrix
from islay.runtime.job import slices

_VALUES_PER_CHUNK = 200_000  # so that a chunk stays in the processor's cache
_MIN_CHUNK_ROWS = 256
_MIN_COLUMNS_PER_EQUATION = 2  # with fewer, the pairs of equations are too many and too small to take one by one


class LikelihoodSums(NamedTuple):
    """Sums over rows. The score has the shape of theta, and the information is 0 if it was not asked for."""

    loss: float
    score: np.ndarray
    information: np.ndarray | float


def log_class_probabilities(eta: np.ndarray) -> np.ndarray:
    """Return an array of (K, n_samples), from the log odds against the baseline, which are (K - 1, n_samples)."""
    logs = np.vstack([np.zeros(eta.shape[1]), eta])
    logs -= logs.max(axis=0)
    logs -= np.log(np.exp(logs).sum(axis=0))
    return logs


def binomial_terms(eta: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Return four rows: t = exp(-|eta|), the loss less log(1 + t), the score y - mu, and the weight mu (1 - mu)."""
    terms = np.empty((4, len(y)))
    logit_loops.binomial_terms(eta, np.ascontiguousarray(y), terms)
    return terms


def weighted_binomial_terms(
    eta: np.ndarray, y: np.ndarray, weights: np.ndarray | None
) -> tuple[float, np.ndarray, np.ndarray]:
    """Return the total loss of two classes, the weighted scores (1, n_samples), and the weighted IRLS weights."""
    if weights is None:
        score, irls_weight = np.empty((1, len(y))), np.empty(len(y))
        return logit_loops.binomial_loss(eta, np.ascontiguousarray(y), score[0], irls_weight), score, irls_weight
    t, hinge, score, irls_weight = binomial_terms(eta, y)
    return weights @ (hinge + np.log1p(t)), (weights * score)[None], weights * irls_weight


def multinomial_sums(Z: AugmentedMatrix, block: Block, theta: np.ndarray, with_information: bool) -> LikelihoodSums:
    log_probabilities = log_class_probabilities(Z.times(theta))
    probabilities = np.exp(log_probabilities)
    information: np.ndarray | float = 0.0
    if with_information and (Z.is_sparse or theta.shape[1] > _MIN_COLUMNS_PER_EQUATION * len(theta)):
        information = _pairwise_information(Z, block, probabilities[1:])
    elif with_information:
        information = _kronecker_information(Z.full(), probabilities[1:], block.weights)
    observed = block.y, np.arange(len(block.y))
    probabilities[observed] -= 1  # which leaves minus the residuals
    loss = -block.weighted(log_probabilities[observed]).sum()
    return LikelihoodSums(loss, -Z.sums(block.weighted(probabilities[1:])), information)


def _pairwise_information(Z: AugmentedMatrix, block: Block, p: np.ndarray) -> np.ndarray:
    """Assemble the information from one weighted Gram matrix for each pair of equations, which are symmetric too."""
    equations = range(len(p))
    diagonal = [Z.gram(block.weighted(p[j] * (1 - p[j]))) for j in equations]
    lower = {(j, k): -Z.gram(block.weighted(p[j] * p[k])) for j in equations for k in range(j)}
    return np.block([[diagonal[j] if j == k else lower[max(j, k), min(j, k)] for k in equations] for j in equations])


def _kronecker_information(Z: np.ndarray, p: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
    """Sum the information by large matrix products: with v = p kron z, the part p p' kron z z' is v v'."""
    n_columns = Z.shape[1]
    size = len(p) * n_columns
    if weights is not None:
        Z = Z * np.sqrt(weights)[:, None]
    information, diagonal_blocks = np.zeros((size, size)), np.zeros((size, n_columns))
    for rows in slices(len(Z), max(_MIN_CHUNK_ROWS, _VALUES_PER_CHUNK // size)):
        v = (p[:, None, rows] * np.ascontiguousarray(Z[rows].T)).reshape(size, -1)
        information -= v @ v.T
        diagonal_blocks += v @ Z[rows]
    for start in range(0, size, n_columns):
        equation = slice(start, start + n_columns)
        information[equation, equation] += diagonal_blocks[equation]
    return information


def firth_terms(
    Z: AugmentedMatrix, block: Block, theta: np.ndarray, covariance_factor: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return a block's part of the gradient of (log det I) / 2, which Firth (1993) adds, and its rows' added weights.

    The inverse of the information I is C C' for C = `covariance_factor`. Let v_k be the variance under it of
    eta_k - sum_j p_j eta_j, with eta_0 = 0. Then the derivative in a row's eta_k is p_k (v_k - sum_j p_j v_j) / 2.

    In a saturated model the penalty adds a half to each of a row's K classes, and the row's leverage w sum_j p_j v_j is
    K - 1. In any model, the added weights are in that proportion to the leverages.
    """
    n_equations, size = len(theta), covariance_factor.shape[1]
    # A row of Z times this holds a covariance factor of each eta_k.
    by_equation = np.hstack(np.split(covariance_factor, n_equations))
    if n_equations == 1:
        factors = Z.times(by_equation.T)
        eta = Z.times(theta)[0]
        leverages = block.weighted(binomial_terms(eta, block.y)[3] * np.einsum("ji,ji->i", factors, factors))
        return Z.sums((leverages * np.tanh(-eta / 2) / 2)[None]), leverages
    design, p = Z.full(), np.exp(log_class_probabilities(Z.times(theta)))
    variances = np.empty_like(p)
    for rows in slices(len(design), max(_MIN_CHUNK_ROWS // n_equations, _VALUES_PER_CHUNK // (n_equations * size), 1)):
        factors = (design[rows] @ by_equation).reshape(-1, n_equations, size)
        mean_factor = p[1:, rows].T[:, None] @ factors
        factors -= mean_factor
        variances[0, rows] = np.einsum("ikj,ikj->i", mean_factor, mean_factor)
        variances[1:, rows] = np.einsum("ikj,ikj->ki", factors, factors)
    mean_variance = (p * variances).sum(axis=0)
    score = Z.sums(block.weighted(p[1:] * (variances[1:] - mean_variance) / 2))
    return score, block.weighted(mean_variance) * (n_equations + 1) / (2 * n_equations)
