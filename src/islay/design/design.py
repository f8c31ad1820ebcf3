"""The design: everything that was learned in order to turn a table into a design matrix and a response.

It plays the part of R's terms object together with its `xlevels` and `predvars`. Fitting and prediction encode their
rows with the same design, and it is saved in the model file.
"""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from islay.data.columns import Columns, Matrix, Values
from islay.data.table import InputTable
from islay.design.handling import Handling
from islay.design.inputs import Inputs
from islay.design.response import Response
from islay.design.terms.encoding import Encoding
from islay.design.terms.unseen import UNSEEN_REMEDY, averaged_message, find_unseen
from islay.errors import DataError, UnseenLevelWarning

_REMEDY = "Each row needs a result, so fill in those values first, or fit with missing='impute' (--missing impute)."
# A sparse row costs about as much as a dense one with so many columns for each non-zero, and so many more.
_COLUMNS_PER_NONZERO = 4
_SPARSE_OVERHEAD_COLUMNS = 30


@dataclass(frozen=True)
class Design:
    """The columns that a model reads, how they are encoded, and its response."""

    inputs: Inputs
    encoding: Encoding | None  # None where the numeric columns are used as they are
    response: Response

    def check(self) -> None:
        self.inputs.check()
        self.response.check()
        if self.encoding is not None:
            self.encoding.check(self.inputs.all_names, self.inputs.typical_rows({}))

    @property
    def width(self) -> int:
        """The number of columns of the design matrix, which has none for the intercept."""
        return len(self.inputs.number_names) if self.encoding is None else self.encoding.width

    def column_names(self) -> Sequence[str]:
        return self.inputs.number_names if self.encoding is None else self.encoding.column_names()

    def in_input_order(self, values: np.ndarray, axis: int = -1) -> np.ndarray:
        """Put an entry for each encoded column in the table's order, if each predictor gives exactly one column.

        scikit-learn pairs such attributes with `feature_names_in_`, whereas terms come in the formula's order.
        """
        order = self._input_order
        if order is None or values.shape[axis] != len(order):  # a GAM's coefficients leave out its smooths
            return values
        return values[:, order] if axis % values.ndim == 1 and values.ndim == 2 else np.take(values, order, axis)

    @cached_property
    def _input_order(self) -> np.ndarray | None:
        """The encoded column of each input column, or None unless they correspond one to one."""
        if self.encoding is None or any(width != 1 for width in self.encoding.term_widths):
            return None
        variables = self.encoding.variables
        sources = [
            {name for index in term.variables for name in variables[index].names} for term in self.encoding.terms
        ]
        columns = {name: column for column, names in enumerate(sources) for name in names if len(names) == 1}
        if not len(sources) == len(columns) == len(self.inputs.all_names):
            return None
        return np.array([columns[name] for name in self.inputs.all_names], np.intp)

    def encode(self, columns: Columns, prefers_sparse: bool = False) -> Matrix:
        """Return the design matrix of new rows, after refusing any values that the model cannot use."""
        self.require_usable(columns)
        return self.preferred_matrix(columns, prefers_sparse)

    def preferred_matrix(self, columns: Columns, prefers_sparse: bool) -> Matrix:
        """Return `matrix`, which is sparse if that is preferred and can hold these rows."""
        return self.matrix(columns, prefers_sparse and not self.has_average_rows(columns))

    @staticmethod
    def require_usable(columns: Columns) -> None:
        columns.require_usable(_REMEDY)

    def matrix(self, columns: Columns, is_sparse: bool = False) -> Matrix:
        """Return the design matrix of rows that are known to be usable.

        `nonzeros_per_row` says whether a sparse one is worth asking for.
        """
        imputed = self.inputs.imputed(columns)
        if self.encoding is None:
            return (columns if imputed is None else imputed).matrix
        return (self.encoding.sparse_matrix if is_sparse else self.encoding.matrix)(columns, imputed)

    def nonzeros_per_row(self, columns: Columns) -> float | None:
        """Return the non-zeros in a row, with the intercept's, or None if dense rows are the quicker to work with."""
        n_nonzeros: float = self.width
        if self.encoding is not None:
            n_nonzeros = self.encoding.nonzeros_per_row
        elif sparse.issparse(columns.numbers):
            n_nonzeros = columns.numbers.nnz / len(columns)
        return n_nonzeros + 1 if self.width > _COLUMNS_PER_NONZERO * n_nonzeros + _SPARSE_OVERHEAD_COLUMNS else None

    def has_average_rows(self, columns: Columns) -> bool:
        """Return whether some row counts as a factor's average level, which a sparse matrix cannot hold."""
        return self.encoding is not None and self.encoding.has_average_rows(columns, self.inputs.imputed(columns))

    def screen_levels(self, columns: Columns, unseen: str, warns: bool) -> None:
        """Refuse unseen levels, together with any invalid values, or else warn once that they count as the average."""
        found = find_unseen(self.encoding, columns)
        if unseen == "raise" and (refusals := [factor.refusal for factor in found if not factor.variable.is_random]):
            raise DataError(" ".join([*refusals, UNSEEN_REMEDY, *columns.invalid_values().sentences(_REMEDY)]))
        if found and warns:
            n_rows = len(np.unique(np.concatenate([factor.positions for factor in found])))
            message = averaged_message({factor.label: factor.levels for factor in found}, n_rows)
            warnings.warn(message, UnseenLevelWarning, stacklevel=5)

    def imputed_columns(self) -> np.ndarray:
        """Return, for each encoded column, whether it marks missing values."""
        return np.zeros(self.width, bool) if self.encoding is None else self.encoding.imputed_columns()

    @property
    def has_intercept(self) -> bool:
        return self.encoding is None or self.encoding.intercept

    def term_columns(self) -> list[tuple[str, slice, tuple[str, ...] | None]]:
        """Return each term's label, its slice of the columns, and its levels if it is a single factor."""
        if self.encoding is not None:
            return self.encoding.term_columns()
        return [(name, slice(index, index + 1), None) for index, name in enumerate(self.column_names())]

    def column_levels(self) -> list[tuple[str, ...] | None]:
        """Return, for each encoded column, the levels if it holds a factor's codes, and otherwise None."""
        return [None] * self.width if self.encoding is None else self.encoding.column_levels()

    def observed(
        self, table: InputTable, columns: Columns, y: Any, handling: Handling, has_weight: np.ndarray
    ) -> tuple[Columns, Values]:
        """Return the predictors and the response of a table that a model is scored on or drawn against.

        `columns` are the table's predictors. Rows are left out by the same rules as in the fit.
        """
        response = self.response.read(table, y)
        keep = has_weight & handling.complete_rows(columns, response.complete_rows())
        columns = columns.take(keep)
        (columns.invalid_values() | response.invalid_values(keep)).refuse(_REMEDY)
        return columns, self.response.as_modelled(response.take(keep, _REMEDY, self.response.constants))
