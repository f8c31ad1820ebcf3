"""The profile likelihood of a GLM's coefficients, and the intervals that it gives (Venzon and Moolgavkar 1988).

The profile loss P(b) is the least loss at which a coefficient equals b. A limit of the interval is where
sqrt(2 (P(b) - P_min) / scale) reaches the normal quantile. That root is nearly linear in b, and the score at the
constrained minimum gives its slope, so Newton's method needs only a few fits. Firth's penalty is always that of the
whole model, as in Heinze and Schemper (2002).

The fits work on gamma, the coefficients of the whitened columns, as those of `glm.fitting` do.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import linalg

from islay.design.rows import Rows
from islay.glm.families import Family
from islay.glm.irls import IrlsResult, WorkingModel
from islay.glm.objective import GlmObjective
from islay.glm.predictor import LinearPredictor
from islay.glm.separation import unbounded_sides
from islay.glm.whitening import learn_whitening
from islay.linalg import newton, triangular

_LOSS_TOLERANCE = 1e-12  # Newton's decrement, in units of the scale
_ROOT_TOLERANCE = 1e-7  # in standard deviations
_MAX_FITS = 80  # for one limit


@dataclass(frozen=True)
class ProfileLikelihood:
    """The loss of a fitted GLM as a function of gamma, in units of the `dispersion`.

    The rows' last `n_offsets` columns are offsets. Coefficients are those of [1, X], counted equation by equation.
    """

    rows: Rows
    family: Family
    predictor: LinearPredictor
    n_offsets: int
    total_weight: float
    dispersion: float
    uses_firth: bool

    def limits(self, index: int, critical_value: float) -> tuple[float, float]:
        """Return a coefficient's interval. A limit is infinite under separation, and NaN if it cannot be found."""
        contrast, is_unbounded = self._contrasts[index], (False, False)
        start = self._maximum
        if self._separated.size:
            is_unbounded = self._unbounded_sides(index)
            # The fit itself lies so far out that its information says nothing of the way back.
            start = self._minimise(
                np.zeros(len(contrast)), np.eye(len(contrast)), self._maximum.loss + critical_value**2 / 8
            ).model
        lower, upper = (
            side * np.inf if is_infinite else self._limit(contrast, start, side, critical_value)
            for side, is_infinite in zip((-1, 1), is_unbounded, strict=True)
        )
        return lower, upper

    def rise_in_deviance(self, columns: Sequence[int], contrasts: np.ndarray) -> float:
        """Return the rise when `contrasts` of some columns' coefficients are held at 0, or NaN if that fit fails."""
        by_equation = self._contrasts.reshape(self.family.n_equations, -1, len(self._maximum.beta))
        held = contrasts @ np.concatenate(by_equation[:, list(columns)])
        free = linalg.null_space(held / triangular.column_norms(held.T)[:, None])
        result = self._minimise(np.zeros(len(free)), free)
        return 2 * (result.model.loss - self._maximum.loss) if result.converged else np.nan

    @cached_property
    def _objective(self) -> GlmObjective:
        n_features = self.rows.width - self.n_offsets
        whitening = learn_whitening(self.rows, n_features, self.predictor.has_intercept, self.total_weight)
        whitening = whitening.with_offsets(self.n_offsets)
        return GlmObjective(self.rows, self.family, whitening, self.total_weight, 0.0, self.uses_firth)

    def _working_model(self, gamma: np.ndarray, with_information: bool) -> WorkingModel:
        return self._objective.working_model(gamma, with_information).in_units_of(self.dispersion)

    def _as_gamma(self, thetas: np.ndarray) -> np.ndarray:
        """Turn columns that are like the predictor's flattened theta into gamma, whose centre may be another."""
        whitening, n_features = self._objective.whitening, self.rows.width - self.n_offsets
        n_columns = n_features + whitening.has_intercept
        recentring = np.eye(n_columns)
        if whitening.has_intercept:
            recentring[0, 1:] = whitening.center[:n_features] - self.predictor.center[:n_features]
        by_equation = thetas.reshape(*self.predictor.theta.shape, thetas.shape[1])[:, :n_columns]
        return np.concatenate(whitening.inverse[:, :n_columns] @ recentring @ by_equation)

    @cached_property
    def _maximum(self) -> WorkingModel:
        return self._working_model(self._as_gamma(self.predictor.theta.reshape(-1, 1))[:, 0], True)

    @cached_property
    def _separated(self) -> np.ndarray:
        return self._as_gamma(self.predictor.separation_directions)

    @cached_property
    def _contrasts(self) -> np.ndarray:
        """The matrix that turns gamma into the coefficients."""
        whitening = self._objective.whitening
        matrix = whitening.matrix[: whitening.n_columns - self.n_offsets].copy()
        if whitening.has_intercept:
            matrix[0] -= whitening.center @ whitening.matrix[1:]
        return np.kron(np.eye(self.family.n_equations), matrix)

    def _unbounded_sides(self, index: int) -> tuple[bool, bool]:
        equation, column = divmod(index, len(self._contrasts) // self.family.n_equations)
        if np.isfinite(self.predictor.coefficients()[1][equation, column]):
            return False, False
        return unbounded_sides(self.rows, self.family, self.predictor, self._contrasts[index] @ self._separated)

    def _minimise(self, origin: np.ndarray, free: np.ndarray, target_loss: float = -np.inf) -> IrlsResult:
        """Minimise the loss over gamma = origin + free @ u, and return the working model in gamma."""

        def evaluate(u: np.ndarray, with_hessian: bool) -> newton.Iterate:
            model = start if not u.any() else self._working_model(origin + free @ u, True)
            return newton.Iterate(u, model.loss, model.score @ free, free.T @ model.information @ free, model)

        with np.errstate(over="ignore", invalid="ignore"):  # a step may overflow, and is then halved
            start = self._working_model(origin, True)
            if not np.isfinite(start.loss) or not free.size:
                return IrlsResult(start, 0, bool(np.isfinite(start.loss)))
            size = max(self._maximum.loss, self.rows.count)
            options = newton.NewtonOptions(size, is_rough=self.uses_firth, tolerance=_LOSS_TOLERANCE / size)
            last, n_steps, converged = newton.minimise(
                evaluate, np.zeros(free.shape[1]), replace(options, target_loss=target_loss)
            )
        return IrlsResult(last.extra, n_steps, converged)

    def _limit(self, contrast: np.ndarray, start: WorkingModel, side: int, critical_value: float) -> float:
        """Return where the profile reaches the cutoff on one `side` of `start`, which lies inside the interval."""
        length = triangular.column_norms(contrast)
        unit = side * contrast / length
        free = linalg.null_space(unit[None])
        # Along this direction the distance grows by 1, and the other coefficients follow as a quadratic loss has them.
        direction = np.linalg.lstsq(start.information, unit)[0]
        variance = unit @ direction
        if not variance > 0:
            return np.nan
        direction /= variance
        inside, outside, distance = 0.0, np.inf, critical_value * np.sqrt(variance)
        origin = start.beta
        for _ in range(_MAX_FITS):
            model, _, converged = self._minimise(origin + distance * direction, free)
            if not converged:  # the step left the mean's range, or went where the information vanishes
                distance = (inside + distance) / 2
                continue
            root = np.sqrt(2 * max(model.loss - self._maximum.loss, 0))
            if abs(root - critical_value) < _ROOT_TOLERANCE or outside - inside < _ROOT_TOLERANCE * inside:
                return float(contrast @ model.beta)
            if root > critical_value:
                outside = distance
            else:
                inside = distance
                if not self._separated.size:  # or else some coefficients have run away, and make a poor start
                    origin = model.beta - distance * direction
            slope = -model.score @ unit
            distance = min(distance + (critical_value - root) * root / slope, 3 * distance) if slope > 0 else np.inf
            if not inside < distance < outside:
                distance = min((inside + outside) / 2, 3 * inside or np.inf)
        return np.nan
