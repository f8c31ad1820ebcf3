"""The estimators of principal components regression and partial least squares."""

from typing import Any, ClassVar

import numpy as np
import pandas as pd
from sklearn.base import TransformerMixin

from islay.base import options
from islay.base.lazy import row_wise_method
from islay.base.model_size import DESCRIPTIONS, VALIDATED, SizeChoosingRegressor, size_grid
from islay.base.options import Rule
from islay.base.tasks import finite_results
from islay.components import report
from islay.components.directions import partial_directions, principal_directions
from islay.components.fitting import ComponentFit, FindDirections, Settings, fit_components
from islay.design.training import StreamingTraining, Training
from islay.docstrings import fill_docstring
from islay.errors import FormulaError, OptionError, counted
from islay.reporting.charts import ChartRow
from islay.reporting.summary import Summary
from islay.runtime.job import Job

_DESCRIPTIONS = DESCRIPTIONS | {
    "component_options": """
        n_components : int, "cv" or "1se", default="cv"
            The number of components. "cv" takes the one with the lowest cross-validated error, and "1se" the fewest
            within a standard error of that. Each fold is centred, scaled and decomposed without its own rows.
        max_components : int, default=None
            The most that cross-validation tries. By default it tries all.
        standardize : bool, default=True
            Whether each column is divided by its standard deviation, as pls's ``scale = TRUE`` does.""",
    "component_attributes": """
        n_components_ : int
            The number of components used. It is fewer than was asked for if no more would change the fit.
        explained_variance_ratio_ : ndarray of shape (n_components,)
            Each component's share of the variance of the scaled columns.
        x_rotations_ : ndarray of shape (n_columns, n_components)
            The matrix that turns the centred and scaled columns into the components' scores.
        x_loadings_ : ndarray of shape (n_columns, n_components)
            The slopes of the scaled columns on the scores.""",
}


class _ComponentRegression(TransformerMixin, SizeChoosingRegressor[ComponentFit]):
    n_components: int | str
    max_components: int | None
    standardize: bool

    _solution_type = ComponentFit
    _title: ClassVar[str]
    _prefix: ClassVar[str]  # of a component's name
    _find_directions: ClassVar[FindDirections]
    _rules: ClassVar[dict[str, Rule]] = SizeChoosingRegressor._rules | {
        "n_components": options.COUNT | options.one_of(*VALIDATED),
        "max_components": options.COUNT | options.NONE,
        "standardize": options.BOOLEAN,
    }

    def __init__(
        self,
        formula: str | None = None,
        *,
        n_components: int | str = "cv",
        max_components: int | None = None,
        standardize: bool = True,
        cv: Any = 10,
        random_state: int | np.random.RandomState | None = 0,
        missing: str = "raise",
        unseen: str = "raise",
        max_levels: int | None = None,
        weight_type: str | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self._keep_options(locals())

    def _solve(self, training: StreamingTraining, job: Job) -> ComponentFit:
        width = training.design.width
        if not training.design.has_intercept:
            raise FormulaError(f"{self._title} centres the columns, so the formula must keep its intercept.")
        if isinstance(self.n_components, str):
            count = self.max_components or width
            training, folds = self._folds(training)
        elif self.n_components > width:
            raise OptionError(f"n_components is {self.n_components:,}, but the model has {counted(width, 'column')}.")
        else:
            count, folds = self.n_components, None
        count = min(int(count), width, training.counts.used)
        settings = Settings(type(self)._find_directions, count, bool(self.standardize), self.n_components == "1se")
        return fit_components(training.rows(job), settings, folds, job)

    def _default_grid(self, training: Training, width: int, rows: float) -> options.ParamGrid:
        return {"n_components": size_grid(min(width, self.max_components or width, rows - 1))}

    def _report(self) -> Summary:
        coefficients = self._coefficient_summary(np.arange(self._fitted.design.width))
        return report.component_summary(self._fitted, self._title, coefficients)

    def _charts(self) -> ChartRow:
        return report.component_charts(self._fitted, self._title)

    def path_table(self) -> pd.DataFrame:
        """Return the variance explained, and any cross-validated error, for each number of components.

        Returns
        -------
        DataFrame
            It is indexed by `n_components`, from 0. `x_variance_explained` and `r_squared` are the shares of the
            variance of the scaled columns and of the response. `cv_error` is the mean squared error on held-out rows,
            and `cv_standard_error` is its standard error.
        """
        return pd.DataFrame(report.path_columns(self._solution)).set_index("n_components")

    @row_wise_method
    @fill_docstring()
    def transform(self, X: Any) -> np.ndarray:
        """Return the rows' scores on the components.

        Parameters
        ----------
        {X}

        Returns
        -------
        ndarray of shape (n_samples, n_components)
            The scores. On the training rows they are uncorrelated, with means of 0.
        """
        fit = self._solution
        rotations = (fit.rotations / fit.scales).T
        return self._by_block(self._columns(X), lambda rows: finite_results((rows - fit.means) @ rotations))

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Name the columns that `transform` returns.

        Parameters
        ----------
        input_features : array-like of str, default=None
            Ignored. It is accepted because scikit-learn passes it.

        Returns
        -------
        ndarray of shape (n_components,)
            The names "PC1", "PC2" and so on, or "PLS1" and so on.
        """
        return np.array([f"{self._prefix}{index + 1}" for index in range(self.n_components_)], dtype=object)

    @property
    def n_components_(self) -> int:
        """The number of components used."""
        return self._solution.n_components

    @property
    def explained_variance_ratio_(self) -> np.ndarray:
        """Each component's share of the variance of the scaled columns."""
        return self._solution.x_shares[: self.n_components_].copy()

    @property
    def x_rotations_(self) -> np.ndarray:
        """The matrix that turns the centred and scaled columns into the components' scores."""
        return self._in_input_order(self._solution.rotations.T.copy(), axis=0)

    @property
    def x_loadings_(self) -> np.ndarray:
        """The slopes of the scaled columns on the scores."""
        return self._in_input_order(self._solution.loadings.T.copy(), axis=0)


@fill_docstring(**_DESCRIPTIONS)
class PCR(_ComponentRegression):
    """Principal components regression, as R's ``pls::pcr`` with ``scale = TRUE``.

    It regresses the response on the first few principal components of the encoded columns, which are the directions
    in which those vary most. Each direction has the sign that makes its largest entry positive.

    Parameters
    ----------
    {formula}
    {component_options}
    {cv}
    {random_state}
    {missing}
    {unseen}
    {max_levels}
    {weight_type}
    {n_jobs}

    Attributes
    ----------
    {component_attributes}
    {coefficients}
    {input_attributes}

    References
    ----------
    James, G., Witten, D., Hastie, T. and Tibshirani, R. (2021). An Introduction to Statistical Learning, second
    edition, section 6.3.1. Springer.

    Examples
    --------
    >>> import islay
    >>> model = islay.PCR("progression ~ .", n_components=2).fit(islay.read_table("example:diabetes"))
    >>> model.explained_variance_ratio_.round(3).tolist()
    [0.402, 0.149]
    """

    _title, _prefix = "Principal components regression", "PC"
    _find_directions = principal_directions


@fill_docstring(**_DESCRIPTIONS)
class PLS(_ComponentRegression):
    """Partial least squares for one response, as R's ``pls::plsr`` with ``scale = TRUE``.

    Each component weights the encoded columns by their covariances with what the earlier components leave of the
    response. The response is then regressed on the first few components.

    Parameters
    ----------
    {formula}
    {component_options}
    {cv}
    {random_state}
    {missing}
    {unseen}
    {max_levels}
    {weight_type}
    {n_jobs}

    Attributes
    ----------
    {component_attributes}
    {coefficients}
    {input_attributes}

    References
    ----------
    James, G., Witten, D., Hastie, T. and Tibshirani, R. (2021). An Introduction to Statistical Learning, second
    edition, section 6.3.2. Springer.

    Examples
    --------
    >>> import islay
    >>> model = islay.PLS("progression ~ .", n_components=2).fit(islay.read_table("example:diabetes"))
    >>> model.path_table().r_squared.round(2).tolist()
    [0.0, 0.41, 0.51]
    """

    _title, _prefix = "Partial least squares", "PLS"
    _find_directions = partial_directions
