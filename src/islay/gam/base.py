"""What the two GAM estimators have in common."""

import warnings
from abc import abstractmethod
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import pandas as pd

from islay.base import options
from islay.base.estimator import Estimator
from islay.base.lazy import row_wise_method
from islay.base.likelihood import AnovaInfo, LikelihoodModel, Penalty
from islay.base.options import Rule
from islay.base.robust import ROBUST_RULES, RobustOptions, with_covariance
from islay.base.shapley.structure import Additivity
from islay.base.tasks import finite_results
from islay.base.view import Evaluate, View
from islay.design.coding import Coding
from islay.design.training import StreamingTraining, Training
from islay.docstrings import fill_docstring
from islay.errors import ConvergenceWarning, OptionError, SeparationWarning
from islay.gam import report
from islay.gam.checks.methods import SmoothChecksMixin
from islay.gam.design.groups import GroupedDesign
from islay.gam.figures import TermPlots, whole_model_view
from islay.gam.fit.fitting import FitOptions, fit_additive
from islay.gam.inference import contributions
from islay.gam.inference.bands import Band
from islay.gam.inference.k_check import k_check_p_values
from islay.gam.inference.random_effects import variance_of_new_groups
from islay.gam.random_effects import RandomEffectsMixin
from islay.gam.records import AdditiveFit
from islay.glm import intervals
from islay.glm.coefficients import ReferenceDistribution, TableColumns
from islay.glm.families import Family
from islay.glm.predictor import LinearPredictor
from islay.reporting.figures import Picture
from islay.reporting.frames import ReportFrame
from islay.reporting.summary import Summary, SummaryTable
from islay.runtime.job import Job

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MAX_LINEAR_EDF = 1.5  # A smooth with less edf than this, for each equation, is practically a line.


class AdditiveModel(RandomEffectsMixin, SmoothChecksMixin, RobustOptions, LikelihoodModel[AdditiveFit]):
    """The fitting, inference and plots of a GAM. A subclass chooses the family, and turns the link into predictions."""

    _solution_type = AdditiveFit
    _coding = Coding(takes_smooths=True, uses_effective_size=True, orders_classes=True)
    _rules: ClassVar[dict[str, Rule]] = Estimator._rules | ROBUST_RULES | {"select": options.BOOLEAN}
    _fit_label = "linear predictor"
    select: bool

    @abstractmethod
    def _plane_figure(self, view: View, interval: Evaluate) -> Picture:
        """Return a picture of the whole model over two columns."""

    def _fit_family(
        self,
        training: StreamingTraining,
        family: Family,
        job: Job,
        method: str = "reml",
        estimates_parameter: bool = False,
    ) -> AdditiveFit:
        fit_options = FitOptions(method, bool(self.select), estimates_parameter, self._sandwich(training.counts))
        fit = fit_additive(training, family, fit_options, job)
        if fit.separation:
            warnings.warn(fit.separation, SeparationWarning, stacklevel=5)
        if not fit.converged:
            warnings.warn(report.UNCONVERGED, ConvergenceWarning, stacklevel=5)
        return fit

    def _default_grid(self, training: Training, width: int, rows: float) -> options.ParamGrid:
        return {"select": [False, True]}

    def _interval_rows(self, X: Any, level: float, random_effects: bool, is_new: bool = False) -> np.ndarray:
        """Return the columns of `predict_interval`. With `is_new` they are for a new response, under least squares."""
        options.BOOLEAN.enforce("random_effects", random_effects)
        fit, critical_value = self._solution, self._critical_value(level)

        def of_block(rows: np.ndarray) -> np.ndarray:
            rows = rows if random_effects else self._at_population(rows)
            return self._interval(rows, critical_value, fit.predictor, is_new)

        return self._by_block(self._columns(X), of_block, fit.predictor.theta.size // 4)

    def _interval(
        self, rows: np.ndarray, critical_value: float, predictor: LinearPredictor, is_new: bool = False
    ) -> np.ndarray:
        fit, unit = self._solution, self._error_unit
        Z, eta = fit.design(rows), finite_results(fit.eta(rows))
        if len(eta) > 1:
            return intervals.wald_intervals(predictor, fit.family.link, Z, eta, critical_value, unit)
        errors = fit.errors(rows, Z, predictor)
        spread = np.hypot(errors, np.sqrt(1 + variance_of_new_groups(fit, rows))) if is_new else errors
        values = intervals.interval_columns(fit.family.link, eta[0], unit * errors, critical_value * unit * spread)
        values[:, 1:3] = np.clip(values[:, 1:3], *fit.family.mean_range)
        return values

    @property
    def _error_unit(self) -> float:
        """The square root of the scale, which multiplies the predictor's errors, or infinity if the fit has none."""
        fit = self._solution
        return fit.scale**0.5 if fit.converged and (fit.has_errors or fit.family.has_scale) else np.inf

    @row_wise_method
    @fill_docstring()
    def predict_terms(self, X: Any) -> pd.DataFrame:
        """Return each term's contribution to the linear predictor, with its standard error.

        Every term averages 0 over the training rows, except a random effect and a smooth with a numeric `by`. The terms
        add up to the linear predictor with the columns ``(Constant)``
        and, if there is an offset, ``(Offset)``.

        Parameters
        ----------
        {X}

        Returns
        -------
        DataFrame
            Two columns for each term, such as ``s(age)`` and ``s(age)_se``. With more than two classes, each class but
            the baseline has columns such as ``s(age)_virginica``.
        """
        fit = self._solution
        unit = self._error_unit
        terms = contributions.terms_of(self._fitted.design, fit, with_absorbed=True)
        constant = fit.predictor.theta @ contributions.average_row(fit)
        suffixes = [f"_{name}" for name in self._coefficients.equations] or [""]

        def of_block(rows: np.ndarray) -> np.ndarray:
            Z = fit.design(rows)
            parts = [np.tile(constant[:, None], len(rows))]
            for term in terms:
                if term.span.start < Z.shape[1]:
                    values, errors = contributions.values_and_errors(fit, Z, term)
                else:
                    values, errors = contributions.absorbed_values_and_errors(fit, rows, term)
                parts += [finite_results(values), np.where(errors > 0, unit * errors, 0)]
            if fit.structure.offsets:
                parts.append(np.asarray(fit.structure.offset(rows)))
            return np.vstack(parts).T

        names = [f"(Constant){suffix}" for suffix in suffixes]
        names += [f"{term.label}{suffix}{kind}" for term in terms for kind in ("", "_se") for suffix in suffixes]
        if fit.structure.offsets:
            names.append("(Offset)")
        return pd.DataFrame(self._by_block(self._columns(X), of_block, fit.predictor.theta.size // 4), columns=names)

    def smooth_table(self) -> pd.DataFrame:
        """Return each smooth's effective degrees of freedom, and mgcv's test that it is 0.

        Returns
        -------
        DataFrame
            The columns `term`, `max_df`, `edf`, `ref_df`, `statistic` and `p_value`. The statistic is F if the family
            has a scale to estimate, and chi-squared otherwise or with `covariance` or `cluster`.
        """
        return pd.DataFrame(report.smooth_columns(self._solution, self._reference))

    @fill_docstring()
    def check_k(self, X: Any, y: Any = None, sample_weight: Any = None) -> pd.DataFrame:
        """Test whether each smooth's basis is large enough, given the training rows.

        A small p-value means that the residuals keep a pattern along the smooth's covariates. If the edf is near its
        maximum as well, raise k.

        Parameters
        ----------
        {X}
        {y}
        {sample_weight}

        Returns
        -------
        DataFrame
            The columns `term`, `max_df`, `edf` and `p_value`. The p-value is NaN where the rows are too few, or where
            the covariates have no more distinct values than the basis has dimensions.
        """
        return ReportFrame(self._k_columns(X, y, sample_weight))

    def _k_columns(self, X: Any, y: Any, sample_weight: Any) -> dict[str, list | np.ndarray]:
        fit = self._solution
        design = self._fitted.design
        classes = design.response.classes
        columns, response, weights = self._training_rows(X, y, sample_weight)
        response = np.asarray(response) if classes is None else classes.as_modelled.indices_of(response)
        p_values = np.full(len(fit.all_curves), np.nan)
        if self._reference.can_test:
            encoded = design.encode(columns.window(slice(None)))
            p_values = k_check_p_values(fit, encoded, response, weights, self._fitted.counts)
        return report.edf_columns(fit) | {"p_value": p_values}

    def _checks(self, X: Any) -> tuple[SummaryTable, ...]:
        if all(curve.smooth.is_random for curve in self._solution.curves):
            return ()
        return (report.k_check_table(self._k_columns(X, None, None)),)

    @fill_docstring()
    def plot(
        self,
        X: Any = None,
        y: Any = None,
        *,
        axes: Any = None,
        scale: str = "link",
        residuals: bool = False,
        simultaneous: bool = False,
        ax: Any = None,
        label: str | None = None,
    ) -> "Figure":
        """Draw a panel for each term, with its 95% band.

        Parameters
        ----------
        X : table or array of shape (n_samples, n_features), default=None
            Rows to show as a rug, and to take residuals from.
        {y}
        axes : str, int or a list of one or two, default=None
            Columns, by name or position. One draws only the terms that read it. Two draw the whole model over them,
            with the other columns at typical values. A factor among them gets a line for each level.
        scale : {"link", "response"}, default="link"
            Whether to draw contributions to the linear predictor, or means with the other terms at their averages.
        residuals : bool, default=False
            Whether to draw the partial residuals.
        simultaneous : bool, default=False
            Whether each band is to hold its whole curve with a probability of 95%, and not each point apart.
        {ax}
        {legend_label}

        Returns
        -------
        matplotlib.figure.Figure
            A figure of up to 24 panels.
        """
        options.one_of("link", "response").enforce("scale", scale)
        options.BOOLEAN.enforce("residuals", residuals)
        options.BOOLEAN.enforce("simultaneous", simultaneous)
        return self._draw(self._figure(X, y, axes, scale, residuals, simultaneous), ax, label)

    def _figure(
        self, X: Any, y: Any, axes: Any, scale: str = "link", residuals: bool = False, simultaneous: bool = False
    ) -> Picture:
        view = self._view(X, y, axes)
        if len(view.chosen or ()) == 2:
            if simultaneous:
                raise OptionError(
                    "A plot over two columns has no simultaneous bands. Name one axis, or leave out simultaneous."
                )
            interval = partial(
                self._interval, critical_value=self._critical_value(0.95), predictor=self._drawn_predictor
            )
            with np.errstate(over="ignore", invalid="ignore"):
                return self._plane_figure(whole_model_view(view, self._solution), interval)
        fit, unit = self._solution, self._error_unit
        band = Band(self._critical_value(0.95), unit, self._reference.df, simultaneous and self._reference.can_test)

        def means(Z: np.ndarray, eta: np.ndarray, critical_value: float) -> np.ndarray:
            return intervals.wald_intervals(self._drawn_predictor, fit.family.link, Z, eta, critical_value, unit)

        with np.errstate(over="ignore", invalid="ignore"):
            return TermPlots(fit, view, band, None if scale == "link" else means, residuals).panels()

    def _report(self) -> Summary:
        return with_covariance(report.summary(self._fitted, self._coefficients), self._fitted)

    @property
    def _family(self) -> Family:
        return self._solution.family

    @property
    def _penalty(self) -> Penalty | None:
        return "smooths" if self._solution.all_curves else None

    @property
    def _smooth_tests(self) -> TableColumns | None:
        return report.smooth_columns(self._solution, self._reference) if self._solution.all_curves else None

    @property
    def _additivity(self) -> Additivity:
        structure = self._solution.structure
        smooths = (*structure.smooths, *structure.absorbed)
        columns = [(*smooth.covariates, smooth.by, smooth.multiplier) for smooth in smooths]
        return Additivity(False, [[column for column in joint if column is not None] for joint in columns])

    def _eta(self, X: np.ndarray) -> np.ndarray:
        return self._solution.eta(X)

    def _model_matrix(self, X: np.ndarray) -> np.ndarray:
        return self._solution.design(X)

    def _eta_errors(self, X: np.ndarray) -> np.ndarray:
        return self._solution.errors(X, self._model_matrix(X), self._predictor.model_based)

    @property
    def _has_absorbed_effects(self) -> bool:
        return self._solution.absorbed is not None

    def _absorbed_variance(self, X: np.ndarray, derivatives: np.ndarray, gradient: np.ndarray) -> float:
        fit = self._solution
        assert fit.absorbed is not None
        by_group = GroupedDesign.of(fit.structure.absorbed, X).sums(derivatives[None])[0]
        shared = gradient @ fit.predictor.covariance_factor + np.tensordot(by_group, fit.absorbed.factor, 2)
        return shared @ shared + np.einsum("jg,jkg,kg->", by_group, fit.absorbed.conditional, by_group)

    def _at_population(self, X: np.ndarray) -> np.ndarray:
        return self._solution.structure.at_population(X)

    @property
    def _reference(self) -> ReferenceDistribution:
        fit = self._solution
        # With a robust covariance the tests are z tests, as in lmtest's coeftest.
        df = fit.df_residual if fit.family.has_scale and fit.predictor.robust is None else None
        return ReferenceDistribution(fit.scale**0.5, df, fit.has_errors and fit.converged and df != 0)

    @property
    def _overdispersion(self) -> str | None:
        return self._solution.overdispersion

    @property
    def _anova_info(self) -> AnovaInfo:
        fit = self._solution
        # As in mgcv, both the bias of smoothing and the choice of it cost degrees of freedom.
        df = (
            fit.df_residual
            - (fit.effective_df.total_reference_df - fit.effective_df.total)
            - (fit.corrected_df - fit.effective_df.total)
        )
        is_smoothed = bool(fit.all_curves or fit.structure.offsets)
        smooth_df: dict[str, float] = {}
        for term in contributions.terms_of(self._fitted.design, fit, with_absorbed=True):
            if term.curve is not None:
                max_df = term.curve.smooth.df or term.span.stop - term.span.start
                smooth_df |= {name: max(smooth_df.get(name, 0), max_df) for name in term.names}
        scale = fit.scale if fit.family.has_scale else None
        info = AnovaInfo(self._fitted.options.get("family", fit.family_name), df, scale, is_smoothed, smooth_df)
        if not fit.has_estimated_parameter:
            return info._replace(parameters=fit.family_parameters)
        return (
            info
            if self._fitted.counts.needs_sandwich
            else info._replace(scale=None, log_likelihood=fit.statistics.log_likelihood)
        )

    @property
    def _coefficient_names(self) -> Sequence[str]:
        return list(self._fitted.design.column_names())[: self._solution.structure.n_parametric]

    @property
    def _is_straight(self) -> bool:
        """Whether every smooth is practically a line."""
        effective_df = self._solution.effective_df
        is_random = np.array([curve.smooth.is_random for curve in effective_df.curves], bool)
        return bool((effective_df.edf[~is_random] < _MAX_LINEAR_EDF * effective_df.n_equations).all())

    @property
    def edf_(self) -> pd.Series:
        """Each smooth's effective degrees of freedom, by name. A straight line has 1."""
        fit = self._solution
        return pd.Series(fit.effective_df.edf, [curve.label for curve in fit.all_curves], float, "edf", copy=True)

    @property
    def smoothing_(self) -> pd.Series:
        """Each lambda of ``deviance + lambda * integral of f''(x)^2``, for x in its own units. te() has two."""
        fit = self._solution
        labels, values = [], []
        rhos = iter(fit.rho)
        for index, curve in enumerate(fit.all_curves):
            # A penalty that is 0 has no smoothing parameter, and the one that `select` adds comes last.
            log_scales = np.compress(curve.basis.roughness.any(axis=1), curve.smooth.log_penalty_scales)
            for j in range(fit.effective_df.penalty_curves.count(index)):
                if j < len(log_scales):
                    labels.append(curve.label if len(log_scales) == 1 else f"{curve.label} {j + 1}")
                    values.append(np.exp(next(rhos) + log_scales[j]))
                else:
                    labels.append(f"{curve.label} straight")
                    values.append(np.exp(next(rhos)))
        return pd.Series(values, labels, float, "lambda")

    @property
    def knots_(self) -> dict[str, np.ndarray | tuple[np.ndarray, ...]]:
        """Each smooth's knots; te() has a pair."""
        return {
            smooth.label: smooth.knots[0].copy() if len(smooth.knots) == 1 else tuple(map(np.copy, smooth.knots))
            for smooth in self._solution.structure.smooths
            if smooth.knots
        }

    @property
    def null_deviance_(self) -> float:
        """The deviance of the model that has only the intercept and any offset."""
        return self._solution.statistics.null_deviance

    @property
    def deviance_explained_(self) -> float:
        """The fraction of the null deviance that the model explains."""
        return self._solution.deviance_explained

    @property
    def separated_(self) -> bool:
        """Whether some coefficients have no finite estimate; the summary names them."""
        return self._solution.separation is not None

    @property
    def converged_(self) -> bool:
        """Whether the coefficients and the smoothing parameters converged."""
        return self._solution.converged
