"""The estimator of subset selection."""

import math
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from islay.base import options
from islay.base.model_size import DESCRIPTIONS, VALIDATED, SizeChoosingRegressor, size_grid
from islay.base.options import Rule
from islay.design.training import StreamingTraining, Training
from islay.docstrings import fill_docstring
from islay.errors import DataError, OptionError, counted
from islay.reporting.charts import ChartRow
from islay.reporting.summary import Summary
from islay.runtime.job import Job
from islay.subsets import report
from islay.subsets.best import feasible_size
from islay.subsets.fitting import Search, SubsetFit, fit_subsets
from islay.subsets.terms import Terms, term_labels


@fill_docstring(**DESCRIPTIONS)
class SubsetRegression(SizeChoosingRegressor[SubsetFit]):
    """Least squares on a subset of the terms, as R's ``leaps::regsubsets`` chooses it.

    The search gives a subset of each size, and a criterion then chooses the size. A term enters whole, be it a factor
    or a spline, whereas leaps chooses among columns. Cross-validation repeats the search without each fold. There are
    no standard errors or p-values, since the usual ones do not hold after selection.

    Parameters
    ----------
    {formula}
    method : {"best", "forward", "backward"}, default="best"
        "best" finds the lowest RSS at each size by branch and bound, among up to 50 terms, or more if `max_size` is
        small. The others add or drop the term that leaves the lowest RSS. "backward" needs more rows than columns.
    criterion : {"cv", "1se", "cp", "aic", "bic", "adjr2"}, default="cv"
        What chooses the size. "1se" takes the smallest within a standard error of the lowest cross-validated error.
    size : int, default=None
        The number of terms, in place of a criterion.
    max_size : int, default=None
        The most terms that the criterion may choose, as leaps's nvmax. By default there is no limit,
        unless the rows are few for the columns, as the summary then says.
    hierarchical : bool, default=True
        Whether an interaction may be chosen only together with the terms of the formula that it contains.
    {cv}
    {random_state}
    {missing}
    {unseen}
    {max_levels}
    {weight_type}
    {n_jobs}

    Attributes
    ----------
    size_ : int
        The number of terms chosen.
    terms_ : ndarray of shape (size,)
        Their labels, in the formula's order.
    support_ : ndarray of shape (n_columns,)
        Whether each column of ``design_names_`` is in a chosen term. The others have a slope of 0.
    {coefficients}
    {input_attributes}

    References
    ----------
    James, G., Witten, D., Hastie, T. and Tibshirani, R. (2021). An Introduction to Statistical Learning, second
    edition, section 6.1. Springer.

    Examples
    --------
    >>> import islay
    >>> diabetes = islay.read_table("example:diabetes")
    >>> islay.SubsetRegression("progression ~ .", size=2).fit(diabetes).terms_.tolist()
    ['bmi', 's5']
    """

    method: str
    criterion: str
    size: int | None
    max_size: int | None
    hierarchical: bool

    _solution_type = SubsetFit
    _rules: ClassVar[dict[str, Rule]] = SizeChoosingRegressor._rules | {
        "method": options.one_of("best", "forward", "backward"),
        "criterion": options.one_of(*VALIDATED, "cp", "aic", "bic", "adjr2"),
        "size": options.whole_number(0, 10**9) | options.NONE,
        "max_size": options.COUNT | options.NONE,
        "hierarchical": options.BOOLEAN,
    }

    def __init__(
        self,
        formula: str | None = None,
        *,
        method: str = "best",
        criterion: str = "cv",
        size: int | None = None,
        max_size: int | None = None,
        hierarchical: bool = True,
        cv: Any = 10,
        random_state: int | np.random.RandomState | None = 0,
        missing: str = "raise",
        unseen: str = "raise",
        max_levels: int | None = None,
        weight_type: str | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self._keep_options(locals())

    def _checked_options(self) -> dict[str, Any]:
        checked = super()._checked_options()
        if self.size is not None and self.max_size is not None and self.size > self.max_size:
            raise OptionError(f"size is {self.size:,}, which is above max_size, {self.max_size:,}.")
        return checked

    def _solve(self, training: StreamingTraining, job: Job) -> SubsetFit:
        design, counts = training.design, training.counts
        terms = Terms.of(design, self.hierarchical)
        is_validated = self.size is None and self.criterion in VALIDATED
        training, folds = self._folds(training) if is_validated else (training, None)
        search = self._search(training, terms)
        return fit_subsets(training.rows(job), terms, design.has_intercept, counts, search, folds, job)

    def _search(self, training: StreamingTraining, terms: Terms) -> Search:
        """Return what to search, after refusing what these rows cannot give."""
        counts, width = training.counts, training.design.width
        max_slopes = max(math.ceil(counts.n_observations) - training.design.has_intercept - 1, 0)
        if self.size is not None and self.size > len(terms):
            raise OptionError(f"size is {self.size:,}, but the model has only {counted(len(terms), 'term')}.")
        size = None if self.size is None else int(self.size)
        limit = self.max_size or (len(terms) if size is None else size)
        max_size = max(min(int(limit), len(terms), max_slopes), size or 0)

        too_wide = f"more rows than coefficients, but there are {width:,} columns and n_samples = {counts.used:,}"
        if self.method == "backward" and width > max_slopes:
            raise DataError(f"Backward selection needs {too_wide}. Use method='forward'.")
        if size is None and self.criterion not in VALIDATED:
            # Without a limit on the size, a criterion is won by a subset that fits exactly by chance.
            if width > max_slopes and (self.criterion == "cp" or self.max_size is None):
                remedy = "" if self.criterion == "cp" else ", or give a max_size"
                raise DataError(f"criterion={self.criterion!r} needs {too_wide}. Use criterion='cv'{remedy}.")
            if counts.needs_sandwich and self.criterion != "adjr2":
                raise OptionError(f"criterion={self.criterion!r} has no meaning with sampling weights. Use 'cv'.")
        may_be_less = size is None and self.max_size is None
        if self.method == "best":
            max_size = feasible_size(terms, counts.used, max_size, may_be_less)
        return Search(self.method, max_size, may_be_less, self.criterion, size)

    def _default_grid(self, training: Training, width: int, rows: float) -> options.ParamGrid:
        return {"size": size_grid(min(len(term_labels(training.design)), self.max_size or width, rows - 2))}

    def _report(self) -> Summary:
        fit, columns = self._solution, np.flatnonzero(self._is_chosen)
        n_aliased = len(columns) + fit.predictor.has_intercept - int(fit.n_coefficients[fit.size])
        return report.subset_summary(self._fitted, self._coefficient_summary(columns), n_aliased)

    def _charts(self) -> ChartRow:
        return report.subset_charts(self._fitted)

    def path_table(self) -> pd.DataFrame:
        """Return the subset of each size, and how well it fits.

        Returns
        -------
        DataFrame
            It is indexed by `size`, from 0. The columns are `n_coefficients`, `rss`, `r_squared`, `adjusted_r_squared`,
            `cp`, `aic` and `bic`, then `cv_error` and `cv_standard_error` if the fit cross-validated, and `terms`,
            a tuple of labels. As in leaps, `aic` and `bic` lack a constant that is the same for every size.
        """
        fit, labels = self._solution, term_labels(self._fitted.design)
        terms = [tuple(labels[term] for term in fit.terms_at(size)) for size in range(len(fit.has_term))]
        return pd.DataFrame(report.path_columns(self._fitted) | {"terms": terms}).set_index("size")

    def coefficient_path(self) -> pd.DataFrame:
        """Return the coefficients of the subset of each size.

        Returns
        -------
        DataFrame
            It is indexed by `size`, from 0. It has a column for any intercept, and for each encoded column that is in
            some subset. A slope is 0 where its column is left out.
        """
        fit, design = self._solution, self._fitted.design
        names = design.column_names()
        labels = ["(Intercept)", *(names[column] for column in fit.columns)]
        frame = pd.DataFrame(fit.coefficients, columns=labels, copy=True)
        return frame.iloc[:, 0 if design.has_intercept else 1 :].rename_axis("size")

    @property
    def _is_chosen(self) -> np.ndarray:
        fit = self._solution
        return np.isin(Terms.of(self._fitted.design, keeps_margins=False).of_column, fit.terms_at(fit.size))

    @property
    def size_(self) -> int:
        """The number of terms chosen."""
        return self._solution.size

    @property
    def terms_(self) -> np.ndarray:
        """The labels of the chosen terms, in the formula's order."""
        return np.array(term_labels(self._fitted.design), dtype=object)[self._solution.terms_at(self.size_)]

    @property
    def support_(self) -> np.ndarray:
        """Whether each column of ``design_names_`` is in a chosen term."""
        return self._in_input_order(self._is_chosen)
