"""The residuals of a likelihood model's training rows, as a table and as plots."""

from typing import TYPE_CHECKING, Any, cast

import numpy as np
import pandas as pd
from scipy.special import ndtri

from islay.base import options
from islay.base.training_table import TrainingTable, as_fitted, read_again
from islay.design.training import Training
from islay.design.weights import PRECISION
from islay.docstrings import fill_docstring
from islay.errors import DataError, OptionError
from islay.glm.quantile_residuals import FittedRows, quantile_residuals, why_undefined
from islay.glm.residuals import FULL_LEVERAGE, Residuals
from islay.reporting.figures import DiagnosticsPlot

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from islay.base.likelihood import LikelihoodModel

_STREAM = 1996  # any number that users are unlikely to spawn
_DESCRIPTIONS = {
    "residual_seed": """
        random_state : int, RandomState or None, default=0
            The seed of the quantile residuals, which are random where the response is a count, a class or a
            Tweedie's 0."""
}


class DiagnosticsMixin:
    """How well a model fits each of its training rows."""

    _fit_label = "fitted value"  # the linear predictor's name in residual plots

    @fill_docstring(**_DESCRIPTIONS)
    def diagnostics(
        self, table: Any, y: Any = None, sample_weight: Any = None, *, random_state: Any = 0
    ) -> pd.DataFrame:
        """Return the residuals, leverage and influence of each row that the fit used, as R defines them.

        With frequency weights they are those of one of a row's repeats.

        Parameters
        ----------
        table : table or array of shape (n_samples, n_features)
            The training rows.
        {y}
        {sample_weight}
        {residual_seed}

        Returns
        -------
        DataFrame
            The columns `fitted`, `residual`, `pearson_residual`, `deviance_residual`, `standardised_residual`,
            `studentised_residual`, `leverage`, `cooks_distance` and `quantile_residual`, and `status`, which says why
            some are NaN. A quasi family, and counts that are not whole, have no quantile residuals. The index is that
            of a pandas table, or else the rows' positions.
        """
        model = cast("LikelihoodModel", self)
        _require_residuals(model, random_state)
        training = as_fitted(model, TrainingTable(table, y, sample_weight))
        residuals = _residuals(model, training)
        columns = residuals.columns(
            n_parameters=training.counts.n_observations - model.df_residual_,
            df_residual=model.df_residual_,
            repeats=training.repeats,
            has_scale=model._family.has_scale,
            quantile=_quantile_residuals(model, training, residuals, random_state)[0],
        )
        positions = training.positions
        return pd.DataFrame(columns, table.index[positions] if isinstance(table, pd.DataFrame) else positions)

    @fill_docstring(**_DESCRIPTIONS)
    def plot_diagnostics(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        *,
        residuals: str = "quantile",
        random_state: Any = 0,
        ax: Any = None,
    ) -> "Figure":
        """Draw four residual plots for the training rows.

        Pass what `fit` was given. Residuals and leverages are weighted. With frequency weights they are those of one of
        a row's repeats.

        Parameters
        ----------
        {X}
        {y}
        {sample_weight}
        residuals : {"quantile", "deviance"}, default="quantile"
            Randomised quantile residuals are standard normal if the model is right. Deviance residuals give R's plots.
            They are drawn for least squares in any case, and where the response has no distribution.
        {residual_seed}
        {ax}

        Returns
        -------
        matplotlib.figure.Figure
            The residuals against the fit, their normal quantiles, their scale, and the residuals against leverage.
        """
        from islay.plots import draw

        options.one_of("quantile", "deviance").enforce("residuals", residuals)
        return draw(self._diagnostics(X, y, sample_weight, residuals == "quantile", random_state), ax)

    def _diagnostics(
        self, X: Any, y: Any, sample_weight: Any, wants_quantiles: bool = False, random_state: Any = 0
    ) -> DiagnosticsPlot:
        """Return what `plot_diagnostics` draws, as plain data."""
        model = cast("LikelihoodModel", self)
        _require_residuals(model, random_state)
        training = read_again(model, TrainingTable(X, y, sample_weight))
        residuals = _residuals(model, training)
        scaled, leverage = residuals.deviance / residuals.scale, residuals.leverage
        shown = np.isfinite(scaled) & (leverage < FULL_LEVERAGE)  # a row of leverage 1 has no residual to judge
        if not shown.any():
            raise DataError("Every row has leverage 1, so there are no residuals to draw.")
        standardised = scaled[shown] / np.sqrt(1 - leverage[shown])
        quantile, note = None, ""
        if wants_quantiles and not model._family.is_least_squares:
            values, reason = _quantile_residuals(model, training, residuals, random_state)
            if reason is None:
                quantile, note = values[shown], "Quantile residuals are standard normal if the model is right."
            else:
                note = f"These are deviance residuals, since {reason}. They need not be normal."
        return DiagnosticsPlot(
            title=f"{training.design.response.name}: residuals",
            fit_label=self._fit_label,
            rows=training.positions[shown] + 1,
            fit=residuals.eta[shown],
            residual=residuals.deviance[shown],
            standardised=standardised,
            normal_quantile=_normal_quantiles(standardised if quantile is None else quantile),
            leverage=leverage[shown],
            quantile=quantile,
            residual_label="residual" if model._family.is_least_squares else "deviance residual",
            note=note,
        )


def _require_residuals(model: "LikelihoodModel", random_state: Any) -> None:
    options.SEED.enforce("random_state", random_state)
    if model._family.n_equations > 1:
        raise OptionError("Residuals need a response of two classes. Use assess, or draw the regions with plot.")
    if not (model._classifies or (model._reference.can_test and model._reference.scale > 0)):
        raise DataError("The fit is exact or did not converge, so there are no residuals to judge.")


def _residuals(model: "LikelihoodModel", training: Training) -> Residuals:
    """Return the residuals. With frequency weights they are those of one of a row's repeats."""
    eta, errors = model._by_block(
        training.columns,
        lambda X: np.column_stack([model._eta(X)[0], model._eta_errors(X)]),
        model._predictor.theta.size // 4,
    ).T
    weights = training.weights / training.repeats
    return Residuals.of(model._family, training.y, weights, eta, errors, model._reference.scale)


def _quantile_residuals(
    model: "LikelihoodModel", training: Training, residuals: Residuals, random_state: Any
) -> tuple[np.ndarray, str | None]:
    """Return the quantile residuals, or NaN and the reason why there are none."""
    family, weighting, n_rows = model._family, training.counts.weighting, len(training.y)
    ones = np.ones(n_rows)
    # A sampling weight says how likely a row was to be seen, and nothing of its distribution.
    precisions = training.weights if weighting is not None and weighting.type == PRECISION else ones
    if family.is_least_squares:  # which needs no probabilities, so that no residual is too large
        return residuals.response / residuals.scale * np.sqrt(precisions), None
    trials = training.weights if training.counts.has_trial_weights else training.trials
    rows = FittedRows(training.y, residuals.eta, residuals.scale**2 / precisions, ones if trials is None else trials)
    if reason := why_undefined(family, rows):
        return np.full(n_rows, np.nan), reason
    if isinstance(random_state, np.random.RandomState):
        random_state = random_state.randint(2**31)
    # A stream of their own keeps the numbers independent of a table that was simulated from the same seed.
    generator = np.random.default_rng(np.random.SeedSequence(random_state, spawn_key=(_STREAM,)))
    values = quantile_residuals(family, rows, generator.random(n_rows))
    # Where a tail's probability underflows, the deviance residual is the first term of the expansion of its quantile.
    return np.where(np.isfinite(values), values, residuals.deviance / residuals.scale), None


def _normal_quantiles(values: np.ndarray) -> np.ndarray:
    count = len(values)
    offset = 3 / 8 if count <= 10 else 1 / 2  # the plotting positions of R's ppoints
    return ndtri((np.argsort(np.argsort(values)) + 1 - offset) / (count + 1 - 2 * offset))
