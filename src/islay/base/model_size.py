"""The base class of the linear regressions that fit a model of each size and keep one: subsets, PCR and PLS."""

from abc import abstractmethod
from typing import Any, ClassVar, Protocol, TypeVar

import numpy as np
import pandas as pd

from islay.base import folds, options
from islay.base.dependence.additive import AdditiveVariations, slopes_of
from islay.base.estimator import Estimator
from islay.base.fitted import Solution
from islay.base.options import Rule
from islay.base.shapley.structure import LINEAR, Additivity
from islay.base.tasks import Regressor, finite_results
from islay.data.columns import Columns
from islay.design.coding import Coding
from islay.design.folds import InnerFolds
from islay.design.training import StreamingTraining
from islay.glm.predictor import LinearPredictor
from islay.glm.size_validation import ValidationCurve
from islay.reporting.charts import ChartRow, ErrorCurve
from islay.reporting.summary import SummaryTable, number
from islay.reporting.text import Cell
from islay.runtime.job import Job

VALIDATED = ("cv", "1se")
DESCRIPTIONS = {
    "cv": """
        cv : int, array-like of shape (n_samples,) or splitter, default=10
            The number of folds, each row's fold number, or a scikit-learn splitter that holds out each row once.""",
    "random_state": """
        random_state : int, RandomState or None, default=0
            The seed of the folds.""",
    "coefficients": """
        coef_ : ndarray of shape (n_columns,)
            The slopes in the columns' own units, in the order of ``design_names_``.
        intercept_ : float
            The intercept.""",
}
_N_TUNED_SIZES = 20
CURVE_LABELS = {"cv_error": "CV error (MSE)", "cv_standard_error": "CV std. error"}


class SizedFit(Solution, Protocol):
    @property
    def predictor(self) -> LinearPredictor: ...


FitT = TypeVar("FitT", bound=SizedFit)


class SizeChoosingRegressor(Regressor[FitT]):
    """A linear predictor with no covariance, since its size or its columns were chosen by the response."""

    cv: Any
    random_state: int | np.random.RandomState | None

    _streams = True
    _n_square_matrices = 0  # a wide table needs none, so the pass over the rows checks the memory itself
    _coding = Coding(takes_sparse=True)
    _max_columns = 100_000
    _rules: ClassVar[dict[str, Rule]] = Estimator._rules | {"cv": folds.CV, "random_state": options.SEED}

    @abstractmethod
    def _charts(self) -> ChartRow:
        """Return the charts of how the size was chosen."""

    def _checked_options(self) -> dict[str, Any]:
        return super()._checked_options() | {"cv": folds.recorded_cv(self.cv)}

    def _folds(self, training: StreamingTraining) -> tuple[StreamingTraining, InnerFolds]:
        """Return the rows to fit, and their folds."""
        training = folds.rows_to_fold(self.cv, training)
        return training, folds.inner_folds(self.cv, training, folds.seed_of(self.random_state))

    @property
    def _additivity(self) -> Additivity:
        return LINEAR

    def _predict(self, columns: Columns) -> np.ndarray:
        predictor = self._solution.predictor
        return self._by_block(columns, lambda X: finite_results(predictor.values(X)[0]), takes_sparse=True)

    def _variations(self, rows: Columns, job: Job) -> AdditiveVariations:
        design, predictor = self._fitted.design, self._solution.predictor
        return AdditiveVariations(
            design, rows, self._outputs, job, lambda X: predictor.values(X).T, finite_results, slopes_of(predictor)
        )

    def _figure(self, X: Any, y: Any, axes: Any) -> Any:
        """Return the charts of the choice of size, or with `axes` the fit against those predictors."""
        if axes is None:
            return self._charts()
        predictor = self._solution.predictor
        grid = self._view(X, y, axes).plane(lambda rows: predictor.values(rows).T)
        return grid.picture(self._report().title.lower())

    def _coefficient_summary(self, columns: np.ndarray) -> SummaryTable:
        """Return the table of the intercept and of some columns' slopes."""
        design, slopes = self._fitted.design, self._solution.predictor.theta[0, -self._fitted.design.width :]
        names = design.column_names()
        rows: list[tuple[Cell, ...]] = [("(Intercept)", number(self.intercept_))] * design.has_intercept
        rows += [(names[column], number(slopes[column])) for column in columns.tolist()]
        return SummaryTable("coefficients", ("term", "estimate"), rows)

    def coefficient_table(self) -> pd.DataFrame:
        """Return the coefficients in R's order, without those of any terms that were left out.

        Returns
        -------
        DataFrame
            The columns `term` and `estimate`. The usual standard errors do not hold for these models.
        """
        return self._report().table("coefficients").to_pandas()

    @property
    def coef_(self) -> np.ndarray:
        """The slopes in the columns' own units, in the order of ``design_names_``."""
        return self._in_input_order(self._solution.predictor.theta[0, -self._fitted.design.width :].copy())

    @property
    def intercept_(self) -> float:
        """The intercept."""
        predictor = self._solution.predictor
        return float(predictor.values(np.zeros((1, len(predictor.center))))[0, 0])


def size_grid(largest: float) -> list[int]:
    """Return sizes for `tune` to try: every one up to `largest`, or a geometric series if those are many."""
    largest = max(int(largest), 1)
    if largest <= _N_TUNED_SIZES:
        return list(range(1, largest + 1))
    return np.unique(np.geomspace(1, largest, _N_TUNED_SIZES).round().astype(int)).tolist()


def curve_columns(curve: ValidationCurve | None) -> dict[str, np.ndarray]:
    """Return the columns that cross-validation adds to a table with a row for each size."""
    if curve is None:
        return {}
    return dict(zip(CURVE_LABELS, map(curve.in_units, (curve.errors, curve.standard_errors)), strict=True))


def table_of(key: str, columns: dict[str, Any], labels: dict[str, str]) -> SummaryTable:
    cells = [
        [number(cell) if isinstance(cell, float) else cell for cell in np.asarray(column, object).tolist()]
        for column in columns.values()
    ]
    return SummaryTable(key, tuple(columns), list(zip(*cells, strict=True)), labels=CURVE_LABELS | labels)


def validation_chart(curve: ValidationCurve, x_label: str, chosen: int, smallest: int = 0) -> ErrorCurve:
    errors, standard_errors = curve_columns(curve).values()
    title, bound = f"{curve.n_folds}-fold cross-validation", float(curve.in_units(curve.bound(smallest)))
    return ErrorCurve(title, x_label, None, "mean squared error", errors, standard_errors, chosen, bound)
