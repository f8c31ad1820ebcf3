"""Sandwich covariances (Huber 1967; White 1980), as R's packages sandwich and survey give them.

With the model-based covariance B = C C', and the weight w_i and the score s_i of row i, the sandwich is B M B. For n
observations with the leverages h_i, k parameters and G clusters, the meat M is

    survey's svyglm   n / (n - 1) sum_i w_i^2 s_i s_i'
    vcovHC            sum_i w_i^2 s_i s_i', times 1 (HC0), n / (n - k) (HC1), 1 / (1 - h_i) (HC2) or its square (HC3)
    vcovCL            sum_g u_g u_g', times G / (G - 1) (HC0) and also (n - 1) / (n - k) (HC1)

Here u_g is the sum of w_i s_i in cluster g. Under HC2 and HC3 it is corrected for the cluster's leverage instead. A row
with a frequency weight stands for that many observations, each of which is a term of these sums.

The meat is summed over C' s_i. In those coordinates the information is the identity, so the sum loses no digits.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from islay.design.rows import Block, Rows, add_each
from islay.design.training import RowCounts
from islay.errors import DataError, OptionError
from islay.glm.cluster_sums import ClusterSums
from islay.glm.predictor import LinearPredictor, RobustCovariance
from islay.linalg.triangular import column_norms
from islay.runtime.job import slices

_FULL_LEVERAGE = 1 - 1e-8
_SINGULAR = 1e-12  # a singular value, relative to the largest
_LEVERAGE_POWERS: dict[str | None, float] = {"HC2": 0.5, "HC3": 1.0}  # a score is divided by this power of 1 - h
_MAX_CLUSTER_VALUES = 1 << 23  # in the clusters' own information matrices that one pass gathers


class SandwichOptions(NamedTuple):
    """Which sandwich to compute. A `type` of None is that of sampling weights, and `cluster` is a column's name."""

    type: str | None
    cluster: str | None
    counts: RowCounts


class SandwichTerms(NamedTuple):
    """What the sandwich needs of a block of rows, each taken at a weight of 1.

    `design` holds the predictor's columns. `scores`, of (n_equations, n_samples), are the derivatives of minus half
    the deviance in eta, over the root of the scale. `information` is their variance under the model, and is used only
    if there is one equation.
    """

    design: np.ndarray
    scores: np.ndarray
    information: np.ndarray | float


class _WhitenedRows(NamedTuple):
    """A block's rows in the coordinates of C. With several equations `design` is already multiplied by the scores."""

    design: np.ndarray
    repeats: np.ndarray  # the number of observations that each row stands for
    scores: np.ndarray  # this and the rest are those of one observation, with its weight
    score_deviations: np.ndarray  # under the model
    information: np.ndarray
    leverage: np.ndarray


@dataclass(frozen=True)
class _Meat:
    """The sums over blocks of rows that make the meat. `factors` holds each equation's rows of C."""

    factors: list[np.ndarray]
    terms_of: Callable[[Block], SandwichTerms]
    options: SandwichOptions

    def _whitened(self, block: Block) -> _WhitenedRows:
        design, scores, information = self.terms_of(block)
        weights, repeats = block.weighted(np.ones(len(design))), np.ones(len(design))
        if self.options.counts.has_frequencies:
            repeats = weights if block.trials is None else weights / block.trials
            weights = weights / repeats
        if len(self.factors) > 1:
            parts = (score[:, None] * (design @ factor) for score, factor in zip(scores, self.factors, strict=True))
            unused = np.zeros(len(design))
            return _WhitenedRows(np.asarray(sum(parts)), repeats, weights, unused, unused, unused)
        whitened = design @ self.factors[0]
        leverage = weights * information * np.einsum("ij,ij->i", whitened, whitened)
        deviations = weights * np.sqrt(information)
        return _WhitenedRows(whitened, repeats, weights * scores[0], deviations, weights * information, leverage)

    def outer_products(self, block: Block) -> tuple[np.ndarray, int]:
        """Return the meat of independent rows, and the number of them that have a leverage of 1."""
        rows = self._whitened(block)
        scores, is_exact = rows.scores, rows.leverage > _FULL_LEVERAGE
        if self.options.type not in ("HC0", "HC1"):
            # The only row of a level is fitted exactly. Its residual of 0 would make that level's estimate look
            # certain, so the score's standard deviation under the model takes its place.
            divisors = np.where(is_exact, 1, 1 - rows.leverage) ** _LEVERAGE_POWERS.get(self.options.type, 0.0)
            scores = np.where(is_exact, rows.score_deviations, scores / divisors)
        products = rows.design * (scores * np.sqrt(rows.repeats))[:, None]
        return products.T @ products, int(is_exact.sum())

    def cluster_scores(self, block: Block) -> tuple[ClusterSums, int]:
        """Return each cluster's u, and the number of rows that have a leverage of 1."""
        assert block.clusters is not None
        rows = self._whitened(block)
        sums = ClusterSums.of(block.clusters, rows.design * (rows.scores * rows.repeats)[:, None])
        return sums, int((rows.leverage > _FULL_LEVERAGE).sum())

    def cluster_products(self, first_key: int, last_key: int, block: Block) -> ClusterSums:
        """Return [A'WA; A'A; r'WA], flattened, for each cluster in a range of keys. See `_leverage_corrections`."""
        assert block.clusters is not None
        chosen = np.flatnonzero((block.clusters >= first_key) & (block.clusters <= last_key))
        chosen = chosen[np.argsort(block.clusters[chosen], kind="stable")]
        keys, starts = np.unique(block.clusters[chosen], return_index=True)
        width = self.factors[0].shape[1]
        products = np.empty((len(keys), (2 * width + 1) * width))
        if len(keys):
            rows = self._whitened(block.take(chosen))
            A, W = rows.design, rows.information[:, None]
            left = np.hstack([W * A, A, W * rows.scores[:, None]]) * rows.repeats[:, None]
            for index, span in enumerate(map(slice, starts, [*starts[1:], None])):
                products[index] = (left[span].T @ A[span]).ravel()
        return ClusterSums(((keys, products),))


def with_sandwich(
    predictor: LinearPredictor,
    rows: Rows,
    terms_of: Callable[[Block], SandwichTerms],
    options: SandwichOptions,
    n_parameters: float,
    penalty: np.ndarray | float = 0.0,
) -> LinearPredictor:
    """Return the predictor with the sandwich as its covariance, for a scale of 1 like the model-based one.

    `penalty` is C' S C for a smoothing penalty S. Adding it to the meat allows for the bias of smoothing, as mgcv does.
    """
    if options.type in _LEVERAGE_POWERS and len(predictor.theta) > 1:
        raise OptionError(
            f"covariance={options.type!r} needs a leverage for each row, which a model of more than two classes does "
            "not have. Use 'HC0' or 'HC1'."
        )
    sums = _Meat(np.split(predictor.covariance_factor, len(predictor.theta)), terms_of, options)
    n_clusters = None
    if options.cluster is None:
        meat, n_exact_rows = rows.fold(sums.outer_products, add_each)
    else:
        meat, n_exact_rows, n_clusters = _clustered_meat(sums, rows)
    eigenvalues, eigenvectors = np.linalg.eigh(meat * _adjustment(options, n_parameters, n_clusters) + penalty)
    is_zero = eigenvalues <= 0
    if n_clusters and len(eigenvalues):
        # G clusters give a rank under G. Rounding error must not pass for a variance in the other directions.
        is_zero = eigenvalues <= _SINGULAR * max(eigenvalues[-1], 1)
        if is_zero.all():
            raise DataError(
                f"The terms fit every cluster of {options.cluster!r} exactly on average, which leaves no variation "
                "between clusters for standard errors. Leave out the terms that single out clusters, or the cluster."
            )
    robust = None
    if options.type is not None:
        robust = RobustCovariance(options.type, n_clusters, n_exact_rows, bool(n_clusters and is_zero.any()))
    return replace(
        predictor,
        covariance_factor=predictor.covariance_factor @ (eigenvectors * np.sqrt(np.where(is_zero, 0, eigenvalues))),
        model_covariance_factor=predictor.covariance_factor,
        robust=robust,
    )


def _adjustment(options: SandwichOptions, n_parameters: float, n_clusters: int | None) -> float:
    """Return the factor by which the meat allows for a small sample."""
    counts = options.counts
    n = counts.n_observations if counts.has_frequencies else counts.used
    if options.type is None:
        return n / max(n - 1, 1)
    if options.type in _LEVERAGE_POWERS:
        return 1.0
    for_clusters = n_clusters / (n_clusters - 1) if n_clusters else 1.0
    if options.type == "HC0":
        return for_clusters
    if n <= n_parameters:
        raise DataError(
            f"covariance='HC1' needs more observations than coefficients, and there are {n:g} for {n_parameters:g}."
        )
    return for_clusters * (n - bool(n_clusters)) / (n - n_parameters)


def _clustered_meat(sums: _Meat, rows: Rows) -> tuple[np.ndarray, int, int]:
    """Return the meat, the number of rows that have a leverage of 1, and the number of clusters."""
    by_cluster, n_exact_rows = rows.fold(sums.cluster_scores, add_each)
    keys, scores = by_cluster.totals()
    if len(keys) < 2:
        raise DataError(
            f"The rows that are used all have the same {sums.options.cluster!r}, so there is only one cluster. "
            "Clustered standard errors need at least two, and are reliable only with many."
        )
    if sums.options.type in _LEVERAGE_POWERS and (width := scores.shape[1]):
        for batch in slices(len(keys), max(_MAX_CLUSTER_VALUES // (2 * width**2), 1)):
            products = rows.fold(partial(sums.cluster_products, keys[batch][0], keys[batch][-1])).totals()[1]
            scores[batch] += _leverage_corrections(products.reshape(-1, 2 * width + 1, width), sums.options)
    return scores.T @ scores, n_exact_rows, len(keys)


def _leverage_corrections(products: np.ndarray, options: SandwichOptions) -> np.ndarray:
    """Return what HC2 or HC3 adds to each cluster's u.

    Let a cluster have the whitened rows A, the IRLS weights W and the weighted scores r in eta. vcovCL replaces u = A'r
    by A' f(A A'W) r, where f(h) is a power of 1 / (1 - h). With g(h) = (f(h) - 1) / h that is u + A'A g(A'WA) A'Wr,
    which needs no matrix of rows by rows.
    """
    width, power = products.shape[2], _LEVERAGE_POWERS[options.type]
    leverages, directions = np.linalg.eigh(products[:, :width])
    if leverages.max() > _FULL_LEVERAGE:
        raise DataError(
            f"One cluster of {options.cluster!r} alone determines some coefficient, as when a level occurs in no "
            f"other. Its leverage is 1, so covariance={options.type!r} is not defined. Use 'HC0' or 'HC1'."
        )
    leverages = np.maximum(leverages, np.finfo(float).eps)
    g = np.expm1(-power * np.log1p(-leverages)) / leverages
    in_directions = g[:, None] * (products[:, -1:] @ directions)
    return (in_directions @ directions.transpose(0, 2, 1) @ products[:, width:-1])[:, 0]


def wald_statistic(estimates: np.ndarray, covariance_factor: np.ndarray) -> float:
    """Return estimates' V^-1 estimates, where V = C C' for the factor C, or NaN if V is singular."""
    errors = np.maximum(column_norms(covariance_factor.T), np.finfo(float).tiny)
    directions, singular_values, _ = np.linalg.svd(covariance_factor / errors[:, None], full_matrices=False)
    if singular_values.min() <= _SINGULAR * singular_values.max():
        return np.nan
    return float(np.square(estimates / errors @ directions / singular_values).sum())
