"""What the elastic net's regressor and classifier have in common."""

import warnings
from abc import abstractmethod
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from islay.base import folds, options
from islay.base.dependence.additive import AdditiveVariations
from islay.base.dependence.variations import Variations
from islay.base.estimator import Estimator
from islay.base.options import Rule
from islay.base.shapley.structure import LINEAR, Additivity
from islay.base.tasks import finite_results, probabilities
from islay.base.view import View
from islay.data.columns import Columns, Matrix
from islay.design.coding import Coding
from islay.design.offsets import require_logarithmic_range, require_numeric_offsets
from islay.design.training import StreamingTraining, Training
from islay.elastic_net import report
from islay.elastic_net.fitting import fit_elastic_net
from islay.elastic_net.options import RULES, objective_of, path_settings, require_agreement, shown_order
from islay.elastic_net.records import ElasticNetFit
from islay.elastic_net.solver.losses import Loss
from islay.errors import ConvergenceWarning, DataError, FormulaError
from islay.glm.families import REGRESSION_FAMILIES
from islay.glm.starting import offset_range
from islay.reporting.figures import Picture
from islay.reporting.summary import Summary
from islay.runtime.job import Job

_N_TUNED_ALPHAS = 13
_MIN_ROWS_UNSTRATIFIED = 30  # in every class; such a table gets the same folds in memory as on Dask
_MIN_RANGE = 1e-140  # whose square does not underflow


class ElasticNetModel(Estimator[ElasticNetFit]):
    _solution_type = ElasticNetFit
    _streams = True
    _n_square_matrices = 0  # a wide table is solved without any, and `setup` checks the memory for the others
    _coding = Coding(takes_sparse=True, takes_offsets=True)
    _rules: ClassVar[dict[str, Rule]] = Estimator._rules | RULES

    l1_ratio: float
    cv: Any
    random_state: int | np.random.RandomState | None

    @abstractmethod
    def _loss(self, training: StreamingTraining) -> Loss:
        """Return the loss, after checking that it suits the response."""

    @abstractmethod
    def _against_predictors(self, view: View, kind: str) -> Picture:
        """Return the plot of the predictions."""

    def _checked_options(self) -> dict[str, Any]:
        chosen = super()._checked_options()
        require_agreement(chosen)
        if np.ndim(chosen["alphas"]):  # a model file would take a Series for a mapping
            chosen["alphas"] = list(chosen["alphas"])
        return chosen | {"cv": folds.recorded_cv(self.cv)}

    def _solve(self, training: StreamingTraining, job: Job) -> ElasticNetFit:
        design, chosen, loss = training.design, self.get_params(deep=False), self._loss(training)
        require_numeric_offsets(design)
        ranges = design.inputs.high - design.inputs.low
        if len(tiny := np.flatnonzero((ranges > 0) & (ranges < _MIN_RANGE))):
            name = design.inputs.number_names[tiny[0]]
            raise DataError(f"The values of {name!r} are too small to compute with. Use smaller units.")
        objective = objective_of(chosen, design, loss)
        if not len(objective.factors):
            raise FormulaError("There is no predictor to fit with, besides the offset.")
        if objective.n_offsets and loss.family == "multinomial":
            raise FormulaError("With more than two classes an offset would be added to each, and so change nothing.")
        if objective.n_offsets and loss.family != "gaussian":
            require_logarithmic_range(*offset_range(training.rows(job), objective.n_offsets))
        settings = path_settings(chosen, is_wide=training.counts.n_observations < len(objective.factors))
        inner = None
        if settings.needs_folds:
            training = folds.rows_to_fold(self.cv, training)
            has_rare_class = self._classifies and np.bincount(training.totals[0]).min() < _MIN_ROWS_UNSTRATIFIED
            inner = folds.inner_folds(self.cv, training, folds.seed_of(self.random_state), bool(has_rare_class))
        fit = fit_elastic_net(training, objective, settings, inner, job)
        if not fit.converged:
            warnings.warn(report.UNCONVERGED, ConvergenceWarning, stacklevel=5)
        return fit

    def _default_grid(self, training: Training, width: int, rows: float) -> options.ParamGrid:
        """No lasso keeps a column once alpha is above the response's standard deviation."""
        y, weights = training.y, training.weights
        spread = 0.5 if self._classifies else np.sqrt(np.cov(y, aweights=weights, ddof=0)) or 1.0
        smallest = 1e-2 if rows < width else 1e-4
        alphas = spread * np.geomspace(1 / max(self.l1_ratio, 1e-2), smallest, _N_TUNED_ALPHAS)
        return {"alpha": options.rounded(alphas)}

    @property
    def _additivity(self) -> Additivity:
        return LINEAR

    def _eta(self, X: Matrix) -> np.ndarray:
        """Return the linear predictors of encoded rows with any offset, of the shape (n_samples, n_equations)."""
        coefficients = self._solution.coefficients
        slopes = coefficients[:, 1:]
        if n_offsets := X.shape[1] - slopes.shape[1]:
            slopes = np.column_stack([slopes, np.ones((1, n_offsets))])
        return X @ slopes.T + coefficients[:, 0]

    def _variations(self, rows: Columns, job: Job) -> Variations:
        fit, design = self._solution, self._fitted.design
        slopes = np.ones((design.width, len(fit.coefficients)))  # the offsets come last, and keep their 1
        slopes[: fit.coefficients.shape[1] - 1] = fit.coefficients[:, 1:].T

        def inverse_link(eta: np.ndarray) -> np.ndarray:
            if self._classifies:
                return probabilities(finite_results(eta if eta.shape[1] > 1 else eta[:, 0]))
            return finite_results(REGRESSION_FAMILIES[fit.family].mean(eta))

        return AdditiveVariations(design, rows, self._outputs, job, self._eta, inverse_link, slopes)

    def _report(self) -> Summary:
        return report.summary(self._fitted)

    def _figure(self, X: Any, y: Any, axes: Any) -> Any:
        if axes is None:
            return report.figure(self._fitted)
        return self._against_predictors(self._view(X, y, axes), report.method_name(self._fitted.options))

    def coefficient_table(self) -> pd.DataFrame:
        """Return the coefficients in R's order, with those that are 0.

        Returns
        -------
        DataFrame
            The columns `term`, `estimate` and `standardized`, which is the estimate times its column's standard
            deviation. With two classes they are log odds of the positive class, and with more there is a `class` too.
        """
        return report.coefficient_table(self._fitted)

    def path_table(self) -> pd.DataFrame:
        """Describe the fit at each alpha, as printing a glmnet or a cv.glmnet does.

        Returns
        -------
        DataFrame
            The columns `alpha`, `nonzero` (the columns in the model) and `deviance_ratio` (the share of the null
            deviance that is explained). After cross-validation, `cv_error` is the mean held-out deviance at ``gamma_``,
            which for the Gaussian family is the mean squared error, and `std_error` is its standard error.
        """
        return report.path_table(self._solution)

    def _shown(self, coefficients: np.ndarray) -> np.ndarray:
        """Return the slopes of rows of coefficients, in the order of `design_names_`."""
        return coefficients[..., 1 + shown_order(self._fitted.design, coefficients.shape[-1] - 1)]

    def _by_equation(self, values: np.ndarray, axis: int) -> Any:
        """Drop the axis of the equations for a regressor, as scikit-learn does."""
        return values if self._classifies else values.take(0, axis)

    @property
    def _path(self) -> np.ndarray:
        fit = self._solution
        return fit.path.toarray().reshape(len(fit.alphas), *fit.coefficients.shape)

    @property
    def design_names_(self) -> np.ndarray:
        """The columns after encoding, as R names them, without the offsets. The coefficients follow this order."""
        design = self._fitted.design
        names = np.array(list(design.column_names()), dtype=object)
        return names[shown_order(design, len(self._solution.deviations))]

    @property
    def coef_(self) -> np.ndarray:
        """The slopes in the columns' own units."""
        return self._by_equation(self._shown(self._solution.coefficients), 0)

    @property
    def intercept_(self) -> Any:
        """The intercept, or 0 if the formula has none."""
        intercepts = self._solution.coefficients[:, 0]
        return intercepts.copy() if self._classifies else float(intercepts[0])

    @property
    def alpha_(self) -> float:
        """The penalty of the model, whether given or chosen."""
        return float(self._solution.alphas[self._solution.chosen])

    @property
    def gamma_(self) -> float:
        """The share of the penalised fit in a relaxed lasso, and otherwise 1."""
        return self._solution.gamma

    @property
    def alphas_(self) -> np.ndarray:
        """The penalties along the path, in decreasing order."""
        return self._solution.alphas.copy()

    @property
    def coef_path_(self) -> np.ndarray:
        """The penalised slopes at each of ``alphas_``."""
        return self._by_equation(self._shown(self._path), 1)

    @property
    def intercept_path_(self) -> np.ndarray:
        """The intercepts at each of ``alphas_``."""
        fit = self._solution
        return self._by_equation(fit.path[:, [0]].toarray().reshape(len(fit.alphas), -1), 1)

    @property
    def null_deviance_(self) -> float:
        """The deviance of the model that has only the intercept and any offset."""
        return self._solution.null_deviance

    @property
    def deviance_(self) -> float:
        """The deviance on the training rows."""
        return self._solution.deviance

    @property
    def optimality_residual_(self) -> float:
        """The largest violation of the optimality conditions, in standard deviations of the response."""
        return self._solution.optimality_residual

    @property
    def converged_(self) -> bool:
        """Whether the optimality conditions hold to within `tol`, at every alpha and in every fold."""
        return self._solution.converged
