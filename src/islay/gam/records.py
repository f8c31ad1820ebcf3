"""What a fitted GAM keeps: enough to predict and for inference, and none of its rows.

X holds encoded rows: the parametric columns, and then the smooths' covariates and the offsets. The coefficients are in
the reported coordinates theta. Each equation has those of [1, x - center] for the parametric columns, and then each
curve's in its Demmler-Reinsch basis, where a curve is a smooth or one level of a smooth with `by`. With more than two
classes the equations are log odds against class 0.

Those bases are dense. So to predict, the curves' coefficients are converted once to those of the banded design, a local
spline basis of which a row touches only a few columns.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from islay.design.design import Design
from islay.design.training import RowCounts
from islay.gam.covariance import Covariance
from islay.gam.design.banded import BandedDesign, ParametricEntries
from islay.gam.design.groups import GroupedDesign
from islay.gam.fit.penalties import penalty_diagonals
from islay.gam.inference.edf import EffectiveDf
from islay.gam.smooths.basis import DemmlerReinschBasis, SmoothCurve, absorbed_curves, curves_of
from islay.gam.smooths.terms import AdditiveTerms
from islay.glm.families import Family, Tweedie, restore_family
from islay.glm.predictor import LinearPredictor
from islay.glm.statistics import overdispersion_note
from islay.linalg.triangular import AugmentedMatrix
from islay.records import Floats, require, stored

_NO_PARAMETRIC_ENTRIES = ParametricEntries(np.empty((0, 0)))
_MAX_RHO = 700  # exp(rho) overflows soon after


@dataclass(frozen=True)
class FitStatistics:
    deviance: float
    null_deviance: float
    pearson: float  # Pearson's statistic; for classes, which have no use for it, the deviance
    log_likelihood: float
    smoothing_score: float = stored("score")  # the criterion that chose the smoothing, or 0 if it means nothing
    fletcher_divisor: float = stored(default=1.0)  # of Pearson's estimate of the scale
    reml_scale: float | None = stored(default=None)  # the scale that the REML criterion is least at


@dataclass(frozen=True)
class AbsorbedFit:
    """The absorbed random effects, of shape (n_effects, n_groups), and their part of the covariance.

    `factor` holds their rows of the factor whose other rows are the predictor's, and `conditional` is their covariance
    given the other coefficients. See `islay.gam.covariance`.
    """

    coef: Floats
    factor: Floats
    conditional: Floats

    def check(self, structure: AdditiveTerms, predictor: LinearPredictor) -> None:
        shape = len(structure.absorbed), structure.absorbed[0].n_coefficients
        require(self.coef.shape == shape and self.conditional.shape == (shape[0], *shape), "random effect")
        require(self.factor.shape == (*shape, predictor.covariance_factor.shape[1]), "random effect")
        require(len(predictor.theta) == 1 and not predictor.has_sandwich, "random effect")


@dataclass(frozen=True, kw_only=True)
class AdditiveFit:
    """A fitted GAM."""

    family_name: str = stored("family")
    link_name: str | None = stored("link", default=None)  # None is the family's usual link
    family_parameters: dict[str, float] = stored(default_factory=dict)
    structure: AdditiveTerms
    bases: tuple[DemmlerReinschBasis, ...] = stored("shapes")  # one for each smooth
    select: bool  # whether the null spaces are penalised too
    predictor: LinearPredictor  # theta, and its covariance for a scale of 1
    parametric_means: Floats = stored("plain_means")  # about which the parametric terms' contributions are centred
    information: Floats  # Fisher's, on the curves' coefficients, in the equations that the family fits
    rho: Floats  # the logarithms of the smoothing parameters
    rho_hessian: Floats  # of REML's criterion; it is empty after cross-validation
    statistics: FitStatistics = stored("figures")
    fingerprint: Floats  # the total weight, and three sums that tell which rows were used
    separation: str | None  # the note that names it
    has_errors: bool  # false after an exact fit or complete separation
    has_bounded_smoothing: bool = stored("is_held")  # whether rho was kept up, so that the fit would not interpolate
    converged: bool
    # These two are for a binomial proportion, whose rows weigh their trials but count once each.
    n_observations: float | None = stored(default=None)
    is_grouped: bool = stored(default=False)  # whether some row has several trials
    absorbed: AbsorbedFit | None = stored(default=None)
    # With this, a negative binomial whose theta is infinite has the Poisson's family name.
    has_estimated_parameter: bool = stored(default=False)
    # A model of format 1 tests a curve that is penalised throughout by its fitted values, and keeps those p-values.
    tests_fitted_values: bool = stored(default=True)

    def check(self, design: Design, counts: RowCounts) -> None:
        structure, n_classes = self.structure, len(design.response.classes or ())
        structure.check(design)
        require(len(self.bases) == len(structure.smooths), "basis")
        n_smooth = 0
        for basis, smooth in zip(self.bases, structure.smooths, strict=True):
            basis.check(smooth)
            n_smooth += smooth.n_curves * basis.functions.shape[1]
        n_equations = max(n_classes - 1, 1)
        self.predictor.check(n_equations, structure.n_parametric + n_smooth)
        require(self.family.is_categorical == bool(n_classes), "family")
        require(self.information.shape == (n_equations * n_smooth,) * 2, "information")
        require(self.parametric_means.shape == (structure.n_parametric,), "list of means")
        require((self.absorbed is not None) == bool(structure.absorbed), "random effect")
        if self.absorbed is not None:
            self.absorbed.check(structure, self.predictor)
        statistics = self.statistics
        require(
            statistics.fletcher_divisor > 0 and (statistics.reml_scale is None or statistics.reml_scale > 0), "scale"
        )
        n_penalties = len(penalty_diagonals(self.all_curves, self.select)[0])
        require(self.rho.shape == (n_penalties,) and (np.abs(self.rho) < _MAX_RHO).all(), "penalty")
        require(self.rho_hessian.shape in ((0, 0), (n_penalties, n_penalties)), "penalty")
        require(self.fingerprint.shape == (4,) and self.total_weight > 0, "count of rows")

    @cached_property
    def family(self) -> Family:
        is_numeric = self.n_observations is not None
        return restore_family(
            self.family_name, self.link_name, self.family_parameters, len(self.predictor.theta), is_numeric
        )

    @cached_property
    def curves(self) -> list[SmoothCurve]:
        """The curves whose coefficients are in theta."""
        return curves_of(self.structure.smooths, self.bases, self._banded)

    @cached_property
    def all_curves(self) -> list[SmoothCurve]:
        """Those, and then one for each absorbed random effect."""
        return self.curves + absorbed_curves(self.structure.absorbed, self.curves)

    @property
    def first_smooth(self) -> int:
        """Where the curves' coefficients start in a row of theta."""
        return self.predictor.has_intercept + self.structure.n_parametric

    def eta(self, X: np.ndarray) -> np.ndarray:
        """Return the linear predictor with its offset, of the shape (n_equations, n_samples)."""
        by_columns = [
            smooth.by for smooth in self.structure.smooths if smooth.by is not None and smooth.shares is not None
        ]
        # A `by` code of NaN is the average level, which mixes the levels' curves. The banded design takes one a row.
        if by_columns and np.isnan(X[:, by_columns]).any():
            eta = self.predictor.theta @ self.design(X).T
        else:
            eta = self._banded.evaluate(X, _NO_PARAMETRIC_ENTRIES, self._banded_coef)
            eta += self._parametric_columns(X).times(self.predictor.theta[:, : self.first_smooth])
        if self.absorbed is not None:
            eta += GroupedDesign.of(self.structure.absorbed, X).times(self.absorbed.coef)
        return eta + self.structure.offset(X) if self.structure.offsets else eta

    def errors(self, X: np.ndarray, Z: np.ndarray, predictor: LinearPredictor) -> np.ndarray:
        """Return eta's standard errors for a scale of 1, from encoded rows and their `design`, in one equation."""
        errors = predictor.errors(Z)
        if self.absorbed is None:
            return errors
        grouped = GroupedDesign.of(self.structure.absorbed, X)
        shared = Z @ predictor.covariance_factor + grouped.times(self.absorbed.factor)
        variances = np.einsum("ij,ij->i", shared, shared) + grouped.quadratic_forms(self.absorbed.conditional)
        return np.where(np.isinf(errors), np.inf, np.sqrt(variances))

    def design(self, X: np.ndarray) -> np.ndarray:
        """Return the dense columns that theta multiplies."""
        columns = [self._parametric_columns(X).full().T]
        for smooth, basis in zip(self.structure.smooths, self.bases, strict=True):
            values = BandedDesign([smooth.without_by()], 0).evaluate(X, _NO_PARAMETRIC_ENTRIES, basis.functions.T)
            columns += (
                [values]
                if smooth.by is None
                else [values * weights for weights in smooth.level_weights(X)[smooth.first_level :]]
            )
        return np.concatenate(columns).T

    def _parametric_columns(self, X: np.ndarray) -> AugmentedMatrix:
        n_parametric = self.structure.n_parametric
        return AugmentedMatrix(X[:, :n_parametric], self.predictor.center[:n_parametric], self.predictor.has_intercept)

    @cached_property
    def _banded(self) -> BandedDesign:
        """The banded design of the curves alone."""
        return BandedDesign(self.structure.smooths, 0)

    @cached_property
    def _banded_coef(self) -> np.ndarray:
        smooth_theta = self.predictor.theta[:, self.first_smooth :]
        banded_coef = np.zeros((len(smooth_theta), self._banded.size))
        for curve in self.curves:
            banded_coef[:, curve.banded] = smooth_theta[:, curve.span] @ curve.basis.functions.T
        return banded_coef

    @property
    def total_weight(self) -> float:
        return float(self.fingerprint[0])

    @property
    def deviance(self) -> float:
        return self.statistics.deviance

    @property
    def deviance_explained(self) -> float:
        return 1 - self.deviance / self.statistics.null_deviance if self.statistics.null_deviance else np.nan

    @cached_property
    def effective_df(self) -> EffectiveDf:
        """The effective degrees of freedom, which rest on the model-based covariance even if there is a sandwich."""
        return self._effective_df_of(self.predictor.model_based)

    @cached_property
    def sandwich_factor(self) -> np.ndarray | None:
        """The sandwich's covariance factor, if there is one, in the coordinates of `effective_df.covariance`."""
        if not self.predictor.has_sandwich:
            return None
        return self._effective_df_of(self.predictor).covariance.factor

    def _effective_df_of(self, predictor: LinearPredictor) -> EffectiveDf:
        dense = EffectiveDf.of(predictor, self.first_smooth, self.all_curves, self.select, self.family, self.rho)
        if (absorbed := self.absorbed) is None:
            return dense
        factor = np.vstack([dense.covariance.factor, *absorbed.factor])
        return replace(
            dense, beta=np.append(dense.beta, absorbed.coef), covariance=Covariance(factor, absorbed.conditional)
        )

    @property
    def df_residual(self) -> float:
        return max(
            (self.n_observations or self.total_weight) * len(self.predictor.theta) - self.effective_df.total, 0.0
        )

    @property
    def overdispersion(self) -> str | None:
        """A caution, unless the sandwich already allows for it. Single trials cannot show overdispersion."""
        if self.predictor.has_sandwich or self.has_estimated_parameter or not (self.family.is_count or self.is_grouped):
            return None
        return overdispersion_note(self.family, self.statistics.pearson, self.df_residual)

    @property
    def scale(self) -> float:
        """The estimate that mgcv gives: Fletcher's, or REML's beside an estimated power, or 1 if it is fixed."""
        statistics = self.statistics
        if not self.family.has_scale:
            return 1.0
        if self.has_estimated_parameter and statistics.reml_scale:
            return statistics.reml_scale
        return statistics.pearson / statistics.fletcher_divisor / self.df_residual if self.df_residual else np.nan

    @cached_property
    def corrected_df(self) -> float:
        """The model's degrees of freedom, with those spent on choosing the smoothing."""
        return self.effective_df.corrected(self.rho_hessian, self.scale) if self.has_errors else self.effective_df.total

    def aic_on(self, df: float) -> float:
        """Return the AIC if the model has `df` degrees of freedom. A scale, theta or power that is estimated adds 1."""
        has_series = isinstance(self.family, Tweedie) and self.statistics.reml_scale is not None
        if not (self.family.has_likelihood or has_series) or (self.family.has_scale and not self.has_errors):
            return np.nan
        return 2 * (df + self.family.has_scale + self.has_estimated_parameter - self.statistics.log_likelihood)

    @property
    def n_likelihood_parameters(self) -> float:
        return self.corrected_df + self.family.has_scale + self.has_estimated_parameter

    @property
    def aic(self) -> float:
        return self.aic_on(self.corrected_df)
