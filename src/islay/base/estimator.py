"""The base class of every estimator.

`Estimator` alone handles what users pass in: it checks the options, turns a table and a formula into a `Training`, and
reads new rows by the `Design` that was learned. A family of models supplies the rest:

- `_solve` takes the training rows and returns a frozen record of what was learned, its solution;
- `_report` and `_figure` describe that solution as plain data;
- the methods of `base/tasks.py` predict from it.
"""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import cache
from typing import TYPE_CHECKING, Any, ClassVar, Generic, Self

import numpy as np
from sklearn import exceptions
from sklearn.base import BaseEstimator

from islay.base import options
from islay.base.blocks import map_blocks
from islay.base.dependence.methods import DependenceMixin
from islay.base.fitted import Fitted, SolutionT
from islay.base.lazy import gathered
from islay.base.options import Rule
from islay.base.shapley.structure import ScoreForm
from islay.base.view import View
from islay.data.columns import Columns, Matrix, Values
from islay.data.partitions import is_partitioned
from islay.data.subsets import TableSubset
from islay.data.table import InputTable, as_table
from islay.design.coding import MODEL_MATRIX, Coding
from islay.design.dask.preparing import prepare_partitions
from islay.design.design import Design
from islay.design.groups import group_codes, hidden_columns
from islay.design.handling import Handling
from islay.design.preparing import prepare
from islay.design.training import Training
from islay.design.weights import WEIGHT_TYPES, read_weights, with_trials
from islay.docstrings import fill_docstring
from islay.errors import DataError, FormulaError, IslayError, OptionError, suggestion
from islay.persistence import codec
from islay.persistence.archive import write_archive
from islay.reporting.figures import Picture, labelled
from islay.reporting.summary import Summary, SummaryTable, number
from islay.reporting.text import Cell
from islay.runtime.job import Job, start_job

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class NotFittedError(IslayError, exceptions.NotFittedError):
    """The estimator was used before `fit`."""


class Estimator(DependenceMixin, ScoreForm, BaseEstimator, ABC, Generic[SolutionT]):
    """A scikit-learn estimator that takes a formula, and can summarise, draw and save itself."""

    formula: str | None
    missing: str
    unseen: str
    max_levels: int | None
    weight_type: str | None
    n_jobs: int | None

    _classifies: ClassVar[bool]
    _solution_type: ClassVar[type]  # the record that `_solve` returns, whose type hints drive saving and loading
    _fits_a_constant: ClassVar[bool] = False  # whether a formula with only an intercept is a model
    _streams: ClassVar[bool] = False  # whether `_solve` needs only sums over blocks of rows, and so can run on Dask
    _n_square_matrices: ClassVar[int] = 4  # if it streams, it holds at least so many of columns by columns at once
    _coding: ClassVar[Coding] = MODEL_MATRIX
    _max_columns: ClassVar[float] = np.inf
    _rules: ClassVar[dict[str, Rule]] = {
        "formula": Rule("text such as 'y ~ x1 + x2'", options.TEXT.accepts) | options.NONE,
        **options.HANDLING,
        "weight_type": options.one_of(*WEIGHT_TYPES) | options.NONE,
        "positive": options.LABEL | options.NONE,
        "n_jobs": options.JOBS,
    }

    @property
    def _has_scale(self) -> bool:
        """Whether the response's variance is estimated, and not fixed by its mean."""
        return not self._classifies

    def _keep_options(self, arguments: dict[str, Any]) -> None:
        """Store a constructor's `locals()` unchanged, as scikit-learn requires."""
        for name, value in arguments.items():
            if name not in ("self", "__class__"):
                setattr(self, name, value)

    @abstractmethod
    def _solve(self, training: Training, job: Job) -> SolutionT:
        """Fit the model to the training rows."""

    @abstractmethod
    def _report(self) -> Summary:
        """Return the family's part of the summary."""

    @abstractmethod
    def _figure(self, X: Any, y: Any, axes: Any) -> Picture:
        """Return what `plot` draws, as plain data."""

    def _default_grid(self, training: Training, width: int, rows: float) -> options.ParamGrid:
        """Return the grid for `tune` and `compare`, for `width` columns and folds that weigh at least `rows`."""
        return {}

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit the model.

        Parameters
        ----------
        X : table, Dask DataFrame, array or sparse matrix of shape (n_samples, n_features)
            A formula picks its columns by name; without one, every column is a predictor.
        y : array-like of shape (n_samples,), default=None
            The response, used as it is. Without it, the formula's left side gives the response.
        sample_weight : array-like of shape (n_samples,) or str, default=None
            The rows' weights, which mean what `weight_type` says. By default whole numbers count repeated rows. Other
            numbers are precisions for a quantity, and sampling weights for classes and counts. A row of weight 0 is
            left out, and ``.`` leaves out a column that is named here.

        Returns
        -------
        self
            The fitted estimator.
        """
        return self._fit_with_groups(X, y, sample_weight, None)

    def _fit_with_groups(self, X: Any, y: Any, sample_weight: Any, groups: Any, **solver_arguments: Any) -> Self:
        """Fit the model, and keep each group's rows together in any folds that the fit makes for itself."""
        chosen = self._checked_options()
        with start_job("Fitting", self.n_jobs) as job:
            if self._streams and is_partitioned(X):
                return self._fit_to(self._prepare(X, y, sample_weight, job), chosen, job)
            with gathered(type(self).__name__, (X, y, sample_weight), [self.formula], job, [groups]) as data:
                X, y, sample_weight, groups = data
                if groups is None:
                    return self._fit_to(self._prepare(X, y, sample_weight, job), chosen, job, **solver_arguments)
                table = as_table(X)
                if isinstance(groups, str):
                    X = TableSubset(table, hidden_columns(table, [self.formula], [groups], None), is_checked=False)
                training = self._prepare(X, y, sample_weight, job)
                training = replace(training, groups=group_codes(groups, table, training.positions))
                return self._fit_to(training, chosen, job, **solver_arguments)

    def _fit_to(self, training: Training, chosen: dict[str, Any], job: Job, **solver_arguments: Any) -> Self:
        """Fit to rows that are already prepared. `chosen` are the checked options."""
        if self._classifies:
            training.classes.positive_index(chosen["positive"])  # refuses a class that is not there
        encoding = training.design.encoding
        if self._streams and encoding is not None:
            encoding.require_memory(training.counts.used, self._n_square_matrices * encoding.width**2)
        try:
            solution = self._solve(training, job, **solver_arguments)
        except MemoryError:  # the checks beforehand know only the least that a fit needs
            if encoding is None:
                raise
            raise DataError(f"There is not enough memory for this fit. {encoding.widest_term_advice()}") from None
        design = self._design_for(training.design, solution)
        self._fit_ = Fitted(chosen, design, training.counts, solution, training.notes)
        return self

    def _design_for(self, design: Design, solution: SolutionT) -> Design:
        """Return the design by which new rows are read, which is that of the training rows unless a family says."""
        return design

    def _prepare(self, X: Any, y: Any, sample_weight: Any, job: Job) -> Training:
        """Learn the design, and check that it has a number of columns that the model can take."""
        prepare_rows: Callable[..., Any] = prepare_partitions if is_partitioned(X) else prepare
        training = prepare_rows(
            self.formula,
            X,
            y,
            sample_weight,
            job,
            classify=self._classifies,
            handling=Handling.of(self),
            coding=self._coding,
        )
        if training.design.width == 0 and not (self._fits_a_constant and training.design.has_intercept):
            advice = training.notes or ("Give at least one column that varies.",)
            raise FormulaError(" ".join(["There is no predictor to fit with.", *advice]))
        if training.design.width > self._max_columns:
            raise DataError(
                f"There are {training.design.width:,} predictor columns, and {type(self).__name__} takes at most "
                f"{self._max_columns:,}. Leave some out."
            )
        return training

    def summary(self) -> Summary:
        """Describe the fit in words and tables.

        Returns
        -------
        Summary
            It shows as text in a terminal and as HTML in a notebook, and its `to_dict` gives data for JSON.
        """
        fitted = self._fitted
        report = self._report()
        counts, weighting = fitted.counts, fitted.counts.weighting
        may_drop_rows = counts.incomplete or fitted.options["missing"] == "drop"
        facts: dict[str, Cell] = {
            "formula": fitted.options["formula"],
            "task": "classification" if self._classifies else "regression",
            "response": fitted.design.response.name,
            "rows": counts.used,
            "rows_dropped_as_incomplete": counts.incomplete if may_drop_rows else None,
            "weight_type": weighting.type if weighting else None,
            "total_weight": number(weighting.total, whole=True) if weighting else None,
            "rows_of_weight_0": counts.n_zero_weight or None,
            "predictor_columns": fitted.design.width,
        }
        return replace(report, facts=facts | report.facts, notes=report.notes + fitted.notes)

    def _checks(self, X: Any) -> tuple[SummaryTable, ...]:
        """Return the tables that the training rows add to the summary."""
        return ()

    @fill_docstring()
    def plot(
        self, X: Any = None, y: Any = None, *, axes: Any = None, ax: Any = None, label: str | None = None
    ) -> "Figure":
        """Draw the model, with the rows of `X` if they are given.

        Parameters
        ----------
        X : table or array of shape (n_samples, n_features), default=None
            Rows to draw with the model.
        {y}
        axes : str, int or pair of these, default=None
            The names or positions of one or two predictors to draw against. The others are held at their means or
            commonest levels.
        {ax}
        {legend_label}

        Returns
        -------
        matplotlib.figure.Figure
            The figure, to be saved or shown.
        """
        return self._draw(self._figure(X, y, axes), ax, label)

    def _draw(self, picture: Picture, ax: Any, label: str | None) -> "Figure":
        """Draw a picture. In a user's axes, where other fits may join it, it is named after the model by default."""
        from islay.plots import draw

        if label is None and ax is not None:
            formula = self._fitted.options.get("formula")
            label = type(self).__name__ + (f": {formula.partition('~')[2].strip()}" if formula else "")
        return draw(labelled(picture, None if label is None else str(label)), ax)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model to a file that `islay.load` opens.

        Parameters
        ----------
        path : str or path-like
            The file, which is written whole or not at all.
        """
        arrays: codec.Arrays = {}
        write_archive(path, {"model": self._stored_name(), **self._fitted.encoded(arrays)}, arrays)

    @classmethod
    def _stored_name(cls) -> str:
        """Return the model's name in a file. A user's subclass is saved as the islay model that it extends."""
        return next(base.__name__ for base in cls.__mro__ if base.__module__.startswith("islay."))

    @classmethod
    def _restore(cls, content: dict[str, Any], arrays: codec.Arrays) -> Self:
        """Rebuild a fitted model from a file's content."""
        fitted = Fitted.decoded(content, arrays, cls._solution_type, cls._classifies)
        estimator = cls().set_params(**fitted.options)
        estimator._fit_ = replace(fitted, options=estimator._checked_options())
        return estimator

    @classmethod
    @cache
    def _get_param_names(cls) -> list[str]:
        """Cache the options' names, since reading the signature at each call would take a tenth of a small fit."""
        return super()._get_param_names()

    def set_params(self, **params: Any) -> Self:
        """Set options of the estimator. They take effect at the next fit.

        Parameters
        ----------
        **params : dict
            The options, by name.

        Returns
        -------
        self
            The estimator.
        """
        known = self.get_params(deep=False)
        for name in params:
            if name.partition("__")[0] not in known:
                raise OptionError(f"{type(self).__name__} has no option {name!r}. {suggestion(name, known, 'options')}")
        return super().set_params(**params)

    def _checked_options(self) -> dict[str, Any]:
        chosen = self.get_params(deep=False)
        for name in chosen.keys() & self._rules.keys():
            self._rules[name].enforce(name, chosen[name])
        return chosen

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.allow_nan = self._coding.allows_missing or self.missing == "impute"
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_fit_")

    @property
    def _fitted(self) -> Fitted[SolutionT]:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")
        return self._fit_

    @property
    def _solution(self) -> SolutionT:
        return self._fitted.solution

    def _columns(self, X: Any) -> Columns:
        """Read new rows, and refuse or warn of their unseen levels."""
        columns = self._read(table := as_table(X))
        self._fitted.design.screen_levels(columns, self._fitted.options["unseen"], table.warns_of_unseen)
        return columns

    def _read(self, table: InputTable) -> Columns:
        columns = self._fitted.design.inputs.read(table, type(self).__name__)
        return replace(columns, allows_missing=True) if self._takes_missing else columns

    @property
    def _takes_missing(self) -> bool:
        """Whether the fitted model predicts rows that have missing values."""
        return self._coding.allows_missing or self._fitted.options["missing"] == "impute"

    def _observed(self, X: Any, y: Any) -> tuple[Columns, Values]:
        """Return a table's predictors and response. Incomplete rows are treated as in `fit`."""
        return self._weighted(X, y, None)[:2]

    def _weighted(
        self, X: Any, y: Any, sample_weight: Any, may_be_empty: bool = False
    ) -> tuple[Columns, Values, np.ndarray]:
        """Return the predictors, the response and the weights of the rows whose weight is above 0."""
        fitted = self._fitted
        table = as_table(X)
        may_be_missing = fitted.options["missing"] != "raise"
        weights = read_weights(sample_weight, table, may_all_be_zero=may_be_empty, may_be_missing=may_be_missing)
        weights = with_trials(weights, fitted.design.response.trials_in(table, y))
        columns, truth = fitted.design.observed(table, self._read(table), y, fitted.handling, weights > 0)
        fitted.design.screen_levels(columns, fitted.options["unseen"], table.warns_of_unseen)
        return columns, truth, weights[columns.positions]

    def _training_rows(self, X: Any, y: Any, sample_weight: Any) -> tuple[Columns, Values, np.ndarray]:
        """Read the arguments of `fit` again, and return the rows with their weights on the scale of the fit."""
        counts, sample_weight = self._fitted.counts, self._training_weights(sample_weight)
        columns, truth, weights = self._weighted(X, y, sample_weight)
        if counts.weighting is None:
            return columns, truth, weights
        if sample_weight is None:
            all_weighed_1 = counts.has_frequencies and counts.weighting.total == counts.used
            if not all_weighed_1 or (counts.n_zero_weight and len(columns) != counts.used):
                raise DataError("The model was fitted with weights. Give the same sample_weight here.")
        return columns, truth, counts.weighting.scaled(weights)

    def _training_weights(self, sample_weight: Any) -> Any:
        """Return the given weights, or else the name of the column of weights that the fit had, if it had one."""
        weighting = self._fitted.counts.weighting
        return weighting.column if sample_weight is None and weighting else sample_weight

    def _job(self) -> AbstractContextManager[Job]:
        self._rules["n_jobs"].enforce("n_jobs", self.n_jobs)
        return start_job("Predicting", self.n_jobs)

    def _by_block(
        self, columns: Columns, function: Callable[[Matrix], np.ndarray], cost: int = 0, takes_sparse: bool = False
    ) -> np.ndarray:
        """Apply a function to blocks of encoded rows on the model's threads, as `map_blocks` describes."""
        with self._job() as job:
            return map_blocks(self._fitted.design, columns, function, job, cost, takes_sparse)

    def _view(self, X: Any, y: Any, axes: Any) -> View:
        return View.of(self._fitted.design, axes, None if X is None else self._observed(X, y))

    @property
    def n_features_in_(self) -> int:
        """The number of columns that the model reads."""
        return self._fitted.design.inputs.width

    @property
    def feature_names_in_(self) -> np.ndarray:
        """The table's columns that the model reads; an array stands for them in this order."""
        inputs = self._fitted.design.inputs
        if not inputs.by_name:
            raise AttributeError("feature_names_in_ exists only after a fit on a table with column names.")
        return np.array(inputs.names, dtype=object)

    @property
    def design_names_(self) -> np.ndarray:
        """The columns after encoding, as R names them. Coefficients and importances follow this order.

        It is the order of `feature_names_in_` if each predictor gives one column, and otherwise that of the formula.
        """
        return self._in_input_order(np.array(list(self._fitted.design.column_names()), dtype=object))

    def _in_input_order(self, values: Any, axis: int = -1) -> Any:
        return self._fitted.design.in_input_order(values, axis)
