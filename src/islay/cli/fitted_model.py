"""What the commands need to know about a fitted estimator, beyond its public methods.

This is the only module of the command line that reads an estimator's private members or asks which methods it has.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol, runtime_checkable

import numpy as np
import pandas as pd

from islay.base.estimator import Estimator
from islay.base.tasks import Classifier, require_positive
from islay.catalog import load
from islay.data.columns import Columns
from islay.data.table import InputTable
from islay.design.design import Design
from islay.design.response import Classes
from islay.errors import OptionError
from islay.reporting import summary


@runtime_checkable
class HasIntervals(Protocol):
    """Linear and logistic models, GAMs and regression forests."""

    def predict_interval(self, X: Any, **options: Any) -> pd.DataFrame: ...


@runtime_checkable
class HasTerms(Protocol):
    """GAMs, whose terms can be predicted and drawn one by one."""

    def predict_terms(self, X: Any) -> pd.DataFrame: ...

    def plot(self, *rows: Any, axes: list[str] | None, scale: str, residuals: bool, simultaneous: bool) -> Any: ...


@runtime_checkable
class HasDiagnostics(Protocol):
    """Linear and logistic models, GLMs and GAMs, which have residual plots."""

    def plot_diagnostics(self, X: Any, y: Any = None) -> Any: ...


@runtime_checkable
class HasTrees(Protocol):
    """Bagging and random forests, whose trees can be drawn one by one."""

    @property
    def estimators_(self) -> Sequence[Any]: ...


@dataclass(frozen=True)
class FittedModel:
    """A fitted estimator, as the commands see it."""

    estimator: Estimator

    @classmethod
    def load(cls, path: Path) -> "FittedModel":
        return cls(load(path))

    @property
    def name(self) -> str:
        return type(self.estimator).__name__

    @property
    def design(self) -> Design:
        """The columns that the model reads, with their types and encoding."""
        return self.estimator._fitted.design

    @property
    def classes(self) -> Classes | None:
        """The response's classes, or None in regression."""
        return self.design.response.classes

    @property
    def weight_column(self) -> str | None:
        """The name of the column that gave the fit its weights, if one did."""
        return self.estimator._training_weights(None)

    @property
    def accepts_missing(self) -> bool:
        return self.estimator._takes_missing

    @property
    def accepts_unseen_levels(self) -> bool:
        variables = self.design.encoding.variables if self.design.encoding else ()
        return self.estimator._fitted.options["unseen"] == "average" or any(each.is_random for each in variables)

    @property
    def has_identity_link(self) -> bool:
        """Whether a regression's linear predictor is its prediction."""
        return self.estimator.get_params().get("family", "gaussian") == "gaussian"

    @property
    def has_probabilities(self) -> bool:
        return hasattr(self.estimator, "predict_proba")

    def positive_index(self, positive: str | None) -> int:
        """Return the index of the class `positive`, or by default of the model's own positive class."""
        assert isinstance(self.estimator, Classifier)
        default = self.estimator._fitted.options["positive"]
        return require_positive(self.estimator._classes, default if positive is None else positive)

    def tree(self, index: int) -> Any:
        """Return the tree of a forest that --tree names."""
        if not isinstance(self.estimator, HasTrees):
            raise OptionError(f"--tree is for bagging or a random forest, and this is a {self.name}.")
        trees = self.estimator.estimators_
        if not 0 <= index < len(trees):
            raise OptionError(f"--tree must be from 0 to {len(trees) - 1:,}, not {index}.")
        return trees[index]

    def probabilities(self, table: InputTable | pd.DataFrame) -> np.ndarray:
        return self.estimator.predict_proba(table)

    def read_predictors(self, table: InputTable) -> Columns:
        """Return the model's columns of a table, in which missing values and unseen levels can be looked up."""
        return self.estimator._read(table)

    def check_tables(self, training_rows: pd.DataFrame) -> tuple[summary.SummaryTable, ...]:
        """Return the tables that the training rows add to the summary, such as a GAM's check of its basis sizes."""
        return self.estimator._checks(training_rows)
