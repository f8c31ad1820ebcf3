"""The penalties, each a diagonal with one smoothing parameter lambda = exp(rho), and the fit that they give."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import linalg, optimize

from islay.errors import DataError
from islay.gam import reml_loops
from islay.gam.basis import Basis, Curve
from islay.gam.objective import Working
from islay.glm import factor

_ROUGHER = 2  # REML may have several minima, and a search from the rough side finds the best more often
_REACH = 18  # in rho, past where a penalty starts or stops mattering


def penalty_rows(curves: Sequence[Curve], select: bool) -> tuple[np.ndarray, list[int]]:
    """A row for each penalty, over the curves' coefficients, and its curve. `select` penalises straight parts too."""
    rows, owners = [], []
    for place, curve in enumerate(curves):
        roughness = curve.shapes.roughness
        for own in (*roughness, *([~roughness.any(axis=0)] if select and curve.smooth.df is None else [])):
            if own.any():
                rows.append(np.zeros(curves[-1].span.stop))
                rows[-1][curve.span] = own
                owners.append(place)
    return np.array(rows).reshape(len(rows), curves[-1].span.stop if curves else 0), owners


class Solved(NamedTuple):
    """The minimum of the working loss plus beta' diag(penalty) beta / 2. The covariance is root root'."""

    rho: np.ndarray
    penalty: np.ndarray
    beta: np.ndarray
    root: np.ndarray
    loss: float
    penalised_loss: float
    decrement: float
    log_ratio: float  # half of log |H| - log |S|+

    @property
    def variances(self) -> np.ndarray:
        return np.einsum("ij,ij->i", self.root, self.root)

    @property
    def shrinkage(self) -> np.ndarray:
        """The degrees of freedom that the penalty takes from each coefficient."""
        return self.penalty * self.variances


@dataclass(frozen=True, eq=False)
class Penalties:
    """`rows` are over all coefficients. A penalty whose curve has a df is fixed by it, and the others are free."""

    rows: np.ndarray
    curves: list[Curve]
    start: np.ndarray
    low: np.ndarray
    high: np.ndarray

    @classmethod
    def of(cls, basis: Basis, equations: int, select: bool, information: np.ndarray) -> "Penalties":
        own, owners = penalty_rows(basis.curves, select)
        rows = np.hstack([np.zeros((len(own), basis.first_smooth)), own] * equations)
        # Where each function is shrunk by half. One that no row sees has no such place.
        sizes = information.diagonal().reshape(equations, -1).sum(axis=0)[basis.first_smooth :] / equations
        seen = np.where(own > 0, sizes, 0)
        seen = np.maximum(seen, np.maximum(1e-6 * seen.max(axis=1, keepdims=True, initial=0), 1e-100))
        halved, counts = -np.sort(np.log(np.where(own > 0, own, np.inf) / seen)), np.count_nonzero(own, axis=1)
        start, low, high = halved[np.arange(len(own)), [np.minimum(counts // 2, 4), counts - 1, 0 * counts]]
        curves, ends = (
            [basis.curves[owner] for owner in owners],
            np.array([start - _ROUGHER, low - _REACH, high + _REACH]),
        )
        if any(curve.smooth.levels for curve in curves):
            ends = np.where(_are_blind(rows, information), ends[2], ends)
        return cls(rows, curves, *ends)

    @cached_property
    def is_free(self) -> np.ndarray:
        return np.array([curve.smooth.df is None for curve in self.curves], bool)

    @property
    def ceiling(self) -> np.ndarray:
        """How far a rough guess may smooth. One that made a curve a line might not be undone."""
        return np.where(self.is_free, np.maximum(self.start + 3, self.low), np.inf)

    @cached_property
    def _flat(self) -> tuple[np.ndarray, ...]:
        return np.ix_(*[np.flatnonzero(self.rows.sum(axis=0) == 0)] * 2)

    def is_weak(self, working: Working, null: Working) -> bool:
        """Whether the information on some unpenalised direction has all but vanished."""
        excess = working.information[self._flat] - 1e-4 * null.information[self._flat]
        return excess.size > 0 and linalg.lapack.dpotrf(excess)[1] != 0

    def solve(self, working: Working, rho: np.ndarray) -> Solved:
        def penalised() -> tuple[np.ndarray, np.ndarray]:
            penalty, hessian = np.zeros(len(working.at)), working.information.copy()
            reml_loops.penalise(rho, self.rows, penalty, hessian)
            return penalty, hessian.T

        (penalty, hessian), beta = penalised(), np.empty(len(working.at))
        triangle, failed = linalg.lapack.dpotrf(hessian, overwrite_a=True)
        if failed:
            hessian = penalised()[1]
            sizes = np.sqrt(np.maximum(hessian.diagonal(), 1e-300))
            triangle = factor.ridged_cholesky(hessian / sizes / sizes[:, None], 1.0) * sizes
        root = factor.inverse(triangle)
        fall, wiggle, *rest = reml_loops.minimum(root.T, working.at, working.pull, working.information, penalty, beta)
        loss = max(working.loss - fall, 0.0)
        return Solved(rho, penalty, beta, root, loss, loss + wiggle, *rest)

    def with_fixed(self, rho: np.ndarray, working: Working, basis: Basis, is_strict: bool = False) -> np.ndarray:
        """Each df is the trace of the curve's own smoother, less its constant, as in R's package gam."""
        rho, firsts = rho.copy(), np.arange(0, len(working.at), basis.size)[:, None]
        for place in np.flatnonzero(~self.is_free).tolist():
            curve, row = self.curves[place], self.rows[place]
            constants = range(basis.first_smooth if curve.smooth.levels else 1 - basis.plain.start)
            own = (firsts + basis.first_smooth + np.arange(curve.span.start, curve.span.stop)).ravel()
            rough, straight = own[row[own] > 0], own[row[own] == 0]
            held = np.append((firsts + np.array(constants, int)).ravel(), straight)
            cross = working.information[np.ix_(held, rough)]
            explained = cross.T @ np.linalg.lstsq(working.information[np.ix_(held, held)], cross)[0]
            left = (working.information[np.ix_(rough, rough)] - explained) / np.sqrt(np.outer(row[rough], row[rough]))
            wanted = (curve.smooth.df or 0) * len(firsts) - len(straight)
            rho[place], lacking = _rho_for(np.linalg.eigvalsh(left), wanted)
            if is_strict and lacking > 0.05:
                raise DataError(
                    f"{curve.label} has too few different values for a df of {curve.smooth.df:g}. Lower it."
                )
        return rho


def _are_blind(rows: np.ndarray, information: np.ndarray) -> np.ndarray:
    """The penalties on which the rows say nothing, as in a level of two. Those make their curves straight."""
    is_flat = ~rows.any(axis=0)
    cross = information[is_flat]
    left = information.diagonal() - np.einsum("ij,ij->j", cross, np.linalg.lstsq(cross[:, is_flat], cross)[0])
    return (rows > 0) @ left <= 1e-9 * ((rows > 0) @ information.diagonal())


def _rho_for(spectrum: np.ndarray, wanted: float) -> tuple[float, float]:
    """Where the sum of s / (s + lambda) is as wanted, and by how much it falls short if it never is."""
    top = max(spectrum.max(), 1e-200)
    spectrum = np.maximum(spectrum / top, 0)

    def excess(rho: float) -> float:
        return float((spectrum / (spectrum + np.exp(rho))).sum() - wanted)

    low, high = -32.0, 25.0
    rho = low if excess(low) <= 0 else high if excess(high) >= 0 else optimize.brentq(excess, low, high, xtol=1e-13)
    return rho + np.log(top), -excess(rho)
