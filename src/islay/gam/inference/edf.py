"""Effective degrees of freedom (edf), and their correction for having chosen the smoothing from the data.

Let S be the total penalty, which is diagonal, and V = (X'WX + S)^-1 the coefficients' covariance for a scale of 1. Then

    F = V X'WX = I - V S

maps the unpenalised estimates to the penalised ones. A curve's edf is the sum of F's diagonal over its coefficients.
The same sum for 2F - F F = I - V S V S allows for the bias of smoothing, and is mgcv's reference df. An unpenalised
coefficient counts for 1 in both, so only the curves' block of V is needed.

References
----------
Wood (2017), Generalized Additive Models, second edition, section 6.1.2.
Wood, Pya and Säfken (2016), Smoothing parameter and model selection for general smooth models.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import linalg

from islay.gam.covariance import Covariance
from islay.gam.fit.penalties import penalty_diagonals
from islay.gam.smooths.basis import SmoothCurve
from islay.glm.families import Family
from islay.glm.predictor import LinearPredictor

_MAX_CORRECTION_SIZE = 30_000_000  # smoothing parameters times squared coefficients
MAX_EXPANDED = 1000  # With more coefficients than this, a matrix with a row and a column for each takes too long.
_RHO_PRIOR_PRECISION = 0.1  # As in mgcv, this keeps the variance of rho finite where the criterion is flat.


@dataclass(frozen=True, eq=False)
class EffectiveDf:
    """The curves' part of a fit, in the equations that the family fits, and the degrees of freedom that follow.

    Attributes
    ----------
    parametric_factor : ndarray of shape (n_parametric, rank)
        The rows of L for the parametric coefficients that are not aliased, over all equations.
    beta : ndarray of shape (n_coefficients,)
        The curves' coefficients, one equation after another.
    covariance : Covariance
        V, whose factor is here called L. An aliased coefficient's row of that is 0.
    penalties : ndarray of shape (n_penalties, n_coefficients)
        Each penalty's diagonal, times its smoothing parameter.
    penalty_curves : list of int
        The index of each penalty's curve.
    """

    curves: list[SmoothCurve]
    n_equations: int
    parametric_factor: np.ndarray
    beta: np.ndarray
    covariance: Covariance
    penalties: np.ndarray
    penalty_curves: list[int]

    @classmethod
    def of(
        cls,
        predictor: LinearPredictor,
        first_smooth: int,
        curves: list[SmoothCurve],
        select: bool,
        family: Family,
        rho: np.ndarray,
    ) -> "EffectiveDf":
        """The curves' coefficients start at `first_smooth`, and `rho` holds the log smoothing parameters.

        Absorbed random effects are not in the predictor, and the caller adds their `beta` and `covariance`.
        """
        n_equations, size = predictor.theta.shape

        def as_fitted(reported: np.ndarray) -> np.ndarray:
            """Take the curves' rows, and turn log odds against a baseline back into the equations that were fitted."""
            smooth_part = reported.reshape(n_equations, size, -1)[:, first_smooth:]
            return np.linalg.solve(family.to_baseline, smooth_part.reshape(n_equations, -1))

        beta = as_fitted(predictor.theta).ravel()
        factor = as_fitted(predictor.covariance_factor).reshape(len(beta), predictor.covariance_factor.shape[1])
        diagonals, penalty_curves = penalty_diagonals(curves, select)
        penalties = np.tile(diagonals * np.exp(rho)[:, None], n_equations)
        by_equation = predictor.covariance_factor.reshape(n_equations, size, -1)
        parametric_factor = np.concatenate(by_equation[:, np.setdiff1d(np.arange(first_smooth), predictor.aliased)])
        return cls(curves, n_equations, parametric_factor, beta, Covariance(factor), penalties, penalty_curves)

    def indices(self, curve: SmoothCurve) -> np.ndarray:
        """Return the indices of a curve's coefficients, in every equation."""
        return np.arange(len(self.beta)).reshape(self.n_equations, -1)[:, curve.span].ravel()

    @cached_property
    def penalty(self) -> np.ndarray:
        """The diagonal of S."""
        return self.penalties.sum(axis=0)

    @cached_property
    def variances(self) -> np.ndarray:
        """The diagonal of V."""
        return self.covariance.variances

    @cached_property
    def _traces(self) -> np.ndarray:
        """Two rows, with each curve's part of the trace of F and of 2F - F F. An aliased coefficient counts for 0."""
        is_estimated = self.variances > 0
        single, paired = self.covariance.traces(self.penalties)
        owners = np.array(self.penalty_curves, np.intp)
        shrunk = [np.bincount(owners, traces, len(self.curves)) for traces in (single, paired.sum(axis=1))]
        return np.maximum([is_estimated[self.indices(curve)].sum() for curve in self.curves] - np.array(shrunk), 0)

    def _with_fixed_df(self, traces: np.ndarray) -> np.ndarray:
        """A curve whose df was given counts for exactly that, as in the book."""
        given = (curve.smooth.df for curve in self.curves)
        return np.array(
            [trace if df is None else df * self.n_equations for df, trace in zip(given, traces, strict=True)]
        )

    @cached_property
    def edf(self) -> np.ndarray:
        """Each curve's edf."""
        return self._with_fixed_df(self._traces[0])

    @property
    def reference_df(self) -> np.ndarray:
        """The degrees of freedom of each curve's test."""
        return self._traces[1]

    @property
    def total(self) -> float:
        """The edf of the whole model."""
        return len(self.parametric_factor) + float(self.edf.sum())

    @property
    def total_reference_df(self) -> float:
        return len(self.parametric_factor) + float(self._with_fixed_df(self.reference_df).sum())

    def corrected(self, rho_hessian: np.ndarray, scale: float) -> float:
        """Return the total edf with the uncertainty of the log smoothing parameters rho added, as the AIC needs.

        The covariance of rho is the inverse of the REML criterion's Hessian. It adds two terms to V: one because the
        estimates move with rho, and one because the factor L does. Each adds its trace against X'WX to the edf. The
        total reference df bounds the result, and stands in for it in a model of hundreds of curves. Beside over a
        thousand random effects, the second term is taken over the other coefficients only.
        """
        free = [index for index, curve in enumerate(self.penalty_curves) if self.curves[curve].smooth.df is None]
        if not (rho_hessian.size and free):
            return self.total
        is_too_large = len(free) * self.covariance.n_dense**2 > _MAX_CORRECTION_SIZE
        if is_too_large and not any(curve.smooth.is_random for curve in self.curves):
            return self.total_reference_df
        # Along the Hessian's eigenvectors, the errors in rho are independent.
        precisions, directions = np.linalg.eigh(rho_hessian[np.ix_(free, free)])
        precisions = np.maximum(precisions, 0)
        penalty_slopes = directions.T @ self.penalties[free]
        # The estimates move by V S' beta, and X'WX is V^-1 - S.
        gradients = (penalty_slopes * self.beta).T
        beta_slopes = self.covariance @ gradients
        squares = (beta_slopes * (gradients - self.penalty[:, None] * beta_slopes)).sum(axis=0)
        correction = (squares / np.where(precisions > 0, precisions, np.inf) / scale).sum()
        if not is_too_large and (self.covariance.n_dense or len(self.beta) <= MAX_EXPANDED):
            correction += self._factor_terms(free, directions) @ (1 / (precisions + _RHO_PRIOR_PRECISION))
        return min(self.total + float(correction), self.total_reference_df)

    def _factor_terms(self, free: list[int], directions: np.ndarray) -> np.ndarray:
        """Return the trace against X'WX of the squared derivative of L, along each direction of the free rho."""
        covariance = self.covariance.without_blocks() if len(self.beta) <= MAX_EXPANDED else self.covariance
        n_dense, F = covariance.n_dense, covariance.factor
        curves = [curve for curve in self.curves if curve.span.stop <= n_dense]
        # The result depends on the choice of L. This one is triangular in mgcv's coefficients.
        to_mgcv = linalg.block_diag(*[to_standard_coefficients(curve) for curve in curves] * self.n_equations)
        rotation = linalg.rq(to_mgcv @ F[:n_dense], mode="economic")[1]

        def rotated(diagonal: np.ndarray) -> np.ndarray:
            """Return L' S L. A penalty touches only its own curve's rows, which matters beside many groups."""
            rows = np.flatnonzero(diagonal)
            scaled = F[rows] * np.sqrt(diagonal[rows])[:, None]
            if len(rows) > 2 * n_dense:
                return rotation @ (scaled.T @ scaled) @ rotation.T
            scaled = scaled @ rotation.T
            return scaled.T @ scaled

        # The rest is in the coordinates of L, in which V is the identity and X'WX is I - L' S L.
        parts = np.array([rotated(self.penalties[index]) for index in free])
        information = np.eye(n_dense) - parts.sum(axis=0) - rotated(np.delete(self.penalties, free, axis=0).sum(axis=0))
        terms = []
        for direction in directions.T:
            # The derivative of a Cholesky factor is a triangle of the matrix's, with its diagonal halved.
            factor_slope = np.triu(np.tensordot(direction, parts, 1))
            factor_slope[np.diag_indices(n_dense)] /= 2
            terms.append(np.vdot(factor_slope, information @ factor_slope))
        return np.array(terms)


def to_standard_coefficients(curve: SmoothCurve) -> np.ndarray:
    """Return the square map from a curve's coefficients to mgcv's, in which reflections absorb the constraint."""
    if curve.smooth.is_random:
        return np.eye(curve.smooth.n_coefficients)
    standard = curve.smooth.standard_coefficients(curve.basis.functions)
    n_constraints = len(standard) - standard.shape[1]
    constraints = np.linalg.qr(standard, mode="complete")[0][:, standard.shape[1] :]
    return np.linalg.qr(constraints, mode="complete")[0][:, n_constraints:].T @ standard
