"""One interface to arrays, sparse matrices, and pandas, Polars and Arrow tables. `as_table` wraps any of them."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils import check_array

from islay.data import stack
from islay.data.column_types import is_numpy_number
from islay.data.columns import Columns, Factor, Matrix, PositionalNames
from islay.data.dates import DAYFIRST_ATTR, TEXT_ATTR, DateType
from islay.data.vectors import MIN_TEXT_DATES, TEXT_TYPES, Vector
from islay.errors import DataError, InputTypeError, listing, map_reporting_all

_MAX_CELLS_READ_AT_ONCE = 20_000
_MAX_ROWS_COPIED, _MIN_COLUMNS_COPIED = 5000, 6  # for one copy to be quicker than asking pandas for each column
_MAX_ROWS_AS_OBJECTS = 20  # with so few rows, making a Python object of each cell is the quickest way to read them


class InputTable(ABC):
    """The X that a user passes, from which named columns are read. `has_names` is false if they are x0, x1, ..."""

    names: Sequence[str]
    has_names: bool
    n_rows: int
    attrs: Mapping[Any, Any] = {}  # the notes that `read_table` leaves in a pandas table
    first_row = 0  # the position of row 0, if this is one piece of a longer table
    warns_of_unseen = True  # false where the caller reports unseen levels itself

    def rename(self, names: Sequence[str]) -> None:
        """Give the columns these names, by position."""
        self.names = names

    @abstractmethod
    def vector(self, name: str) -> Vector:
        """Return one column's raw values."""

    @abstractmethod
    def _numeric(self, names: Sequence[str]) -> Sequence[str]:
        """Return those of the names whose columns hold numbers."""

    @abstractmethod
    def _matrix(self, names: Sequence[str], dates: Mapping[str, DateType]) -> Matrix:
        """Return the named columns as a matrix of numbers, with the `dates` as days."""

    def date_type(self, name: str, min_text_dates: int = MIN_TEXT_DATES) -> DateType | None:
        """Return a column's type if it is to be read as dates or times, and otherwise None."""
        return None

    def _factors(self, names: Sequence[str]) -> dict[str, Factor]:
        return dict(map_reporting_all(lambda name: (name, self.vector(name).factor()), names))

    def read(self, numbers: Sequence[str], factors: Sequence[str], dates: Mapping[str, DateType]) -> Columns:
        """Read columns as the given types, which for new rows are those of the fit. `dates` are among the `numbers`."""
        positions = np.arange(self.first_row, self.first_row + self.n_rows)
        return Columns(self._matrix(numbers, dates), numbers, positions, self._factors(factors), dates=dates)

    def types(self, names: Sequence[str]) -> tuple[Sequence[str], Sequence[str], dict[str, DateType]]:
        """Sort columns by what they hold into numbers, factors and dates, which are the arguments of `read`."""
        if len(numbers := self._numeric(names)) == len(names):
            return names, (), {}
        others = without(names, numbers)
        dates = {
            name: date_type
            for name, date_type in zip(others, map_reporting_all(self.date_type, others), strict=True)
            if date_type
        }
        factors = without(others, list(dates))
        return without(names, factors), factors, dates

    def read_as_typed(self, names: Sequence[str]) -> Columns:
        """Read columns as the types that their values suggest."""
        return self.read(*self.types(names))


class ArrayTable(InputTable):
    """A dense or sparse array of numbers, whose columns are known by position."""

    has_names = False

    def __init__(self, X: Any) -> None:
        self.matrix = _as_matrix(X)
        self.n_rows = self.matrix.shape[0]
        self.names = PositionalNames(self.matrix.shape[1])

    def vector(self, name: str) -> Vector:
        return Vector(f"Column {name!r}", self.matrix[:, self.names.index(name)])

    def _numeric(self, names: Sequence[str]) -> Sequence[str]:
        return names

    def _matrix(self, names: Sequence[str], dates: Mapping[str, DateType]) -> Matrix:
        if names is self.names:
            return self.matrix
        indices = {name: index for index, name in enumerate(self.names)}
        return self.matrix[:, [indices[name] for name in names]]


class FrameTable(InputTable):
    """A data frame, whose library knows its columns by `keys`."""

    def __init__(self, keys: list[Any], n_rows: int) -> None:
        self.n_rows = n_rows
        self.has_names = keys != list(range(len(keys)))
        self.names = [str(key) for key in keys] if self.has_names else PositionalNames(len(keys))
        self._keys = dict(zip(self.names, keys, strict=True))
        if len(self._keys) < len(keys):
            raise _repeated_names_error(self.names)
        self._vectors: dict[Any, Vector] = {}

    @abstractmethod
    def _series(self, key: Any) -> Any:
        """Return a column as a series."""

    @abstractmethod
    def _read_at_once(self, names: Sequence[str]) -> np.ndarray | None:
        """Return a small table's columns as one array, or None if they must be read one by one.

        A library takes longer to hand over each column than a model takes to predict a few rows.
        """

    def rename(self, names: Sequence[str]) -> None:
        self._keys = dict(zip(names, self._keys.values(), strict=True))
        self.names = names

    def vector(self, name: str) -> Vector:
        if (key := self._keys[name]) not in self._vectors:
            self._vectors[key] = Vector.of_series(f"Column {name!r}", self._series(key))
        return self._vectors[key]

    def date_type(self, name: str, min_text_dates: int = MIN_TEXT_DATES) -> DateType | None:
        vector = self.vector(name)
        if not vector.is_date:
            return None if name in self.attrs.get(TEXT_ATTR, ()) else vector.date_type(min_text_dates)
        return replace(vector.date_type() or DateType(), dayfirst=self.attrs.get(DAYFIRST_ATTR, {}).get(name))

    def _matrix(self, names: Sequence[str], dates: Mapping[str, DateType]) -> Matrix:
        if not names:
            return np.empty((self.n_rows, 0))
        if not dates and (block := self._read_at_once(names)) is not None and block.dtype.kind in "biufO":
            with suppress(ValueError, TypeError, OverflowError):  # on failure, reading by column names the cause
                return block.astype(float, copy=False)
        columns = map_reporting_all(
            lambda name: self.vector(name).days(dates[name]) if name in dates else self._numbers(name), names
        )
        return stack.as_matrix(columns)

    def _numbers(self, name: str) -> np.ndarray:
        """Return a column of numbers. It keeps its type if that is one of NumPy's, which spares a copy."""
        vector = self.vector(name)
        return vector.raw if vector.raw.dtype.kind in "biuf" else vector.numbers()

    def _factors(self, names: Sequence[str]) -> dict[str, Factor]:
        """Read factors, with a shortcut for a single row, whose text has no levels to find or to put in order."""
        if not names or self.n_rows > 1 or (block := self._read_at_once(names)) is None:
            return super()._factors(names)
        return {
            name: Factor(np.zeros(1, np.intp), cell) if type(cell[0]) is str else self.vector(name).factor()
            for name, cell in zip(names, block.T, strict=True)
        }


class NarwhalsTable(FrameTable):
    """A Polars or Arrow table."""

    def __init__(self, frame: nw.DataFrame) -> None:
        super().__init__(frame.columns, len(frame))
        self._frame = frame

    def _series(self, key: Any) -> nw.Series:
        return self._frame.get_column(key)

    def _numeric(self, names: Sequence[str]) -> Sequence[str]:
        schema = self._frame.schema
        return [name for name in names if schema[self._keys[name]].is_numeric() or self.vector(name).is_numeric]

    def _read_at_once(self, names: Sequence[str]) -> np.ndarray | None:
        if self.n_rows * len(self._keys) > _MAX_CELLS_READ_AT_ONCE:
            return None
        part = self._frame[:, [self._keys[name] for name in names]]
        others = [dtype for dtype in part.schema.values() if not is_numpy_number(dtype)]
        if self.n_rows == 1 and all(dtype in TEXT_TYPES for dtype in others):
            return np.fromiter(part.rows()[0], object)[None]
        return None if others else part.to_numpy()


class PandasTable(FrameTable):
    """A pandas table. Reading it through Narwhals would take longer than a small fit does."""

    def __init__(self, frame: pd.DataFrame) -> None:
        keys = frame.columns.to_numpy(object).tolist()
        super().__init__(keys, len(frame))
        self._frame, self.attrs = frame, frame.attrs
        self._indices = {key: index for index, key in enumerate(keys)}

    def _series(self, key: Any) -> pd.Series:
        return self._frame[key]

    @cached_property
    def _dtypes(self) -> dict[Any, Any]:
        return dict(zip(self._indices, self._frame.dtypes.tolist(), strict=True))

    def _numeric(self, names: Sequence[str]) -> Sequence[str]:
        return [name for name in names if self._dtypes[self._keys[name]].kind in "iuf" or self.vector(name).is_numeric]

    def _read_at_once(self, names: Sequence[str]) -> np.ndarray | None:
        keys = [self._keys[name] for name in names]
        indices = [self._indices[key] for key in keys]
        if self.n_rows <= _MAX_ROWS_AS_OBJECTS and self.n_rows * len(self._keys) <= _MAX_CELLS_READ_AT_ONCE:
            return None if self._cells is None else self._cells[:, indices]
        if self.n_rows > _MAX_ROWS_COPIED or len(keys) < _MIN_COLUMNS_COPIED:
            return None
        if not all(isinstance(dtype := self._dtypes[key], np.dtype) and dtype.kind in "iuf" for key in keys):
            return None
        is_whole = indices == list(range(len(self._keys)))
        return (self._frame if is_whole else self._frame.take(indices, axis=1)).to_numpy(float)

    @cached_property
    def _cells(self) -> np.ndarray | None:
        try:
            return self._frame.to_numpy(object)  # left to choose, pandas casts a blank among integer categories to int
        except (NotImplementedError, OverflowError, TypeError):  # pandas converts only some of its Arrow types
            return None


def without(names: Sequence[str], unwanted: Sequence[str]) -> list[str]:
    """Return the names that are not `unwanted`, in their order."""
    skipped = set(unwanted)
    return [name for name in names if name not in skipped]


def dicts_to_frame(X: Any) -> Any:
    """Turn a dict of columns, a dict that is one row, or a list of such rows into a DataFrame. Pass on all else."""
    if isinstance(X, list | tuple) and X and all(isinstance(row, Mapping) for row in X):
        return pd.DataFrame([dict(row) for row in X])
    if not isinstance(X, Mapping) or sparse.issparse(X):
        return X
    try:
        return pd.DataFrame(dict(X) if any(map(pd.api.types.is_list_like, X.values())) else [dict(X)])
    except ValueError as error:
        raise DataError(f"The dict cannot be read as a table: {error}.") from None


def is_empty(X: Any) -> bool:
    """Whether a table, an array or a list has no rows."""
    shape = getattr(X, "shape", None)
    return isinstance(X, list | tuple) and not X if shape is None else shape[:1] == (0,)


def as_table(X: Any) -> InputTable:
    """Wrap the X that a user passes, or raise an error that says why it is no table."""
    if isinstance(X, InputTable):
        return X
    if isinstance(X, np.ndarray) or sparse.issparse(X):
        return ArrayTable(X)
    X = dicts_to_frame(X)
    if isinstance(X, pd.DataFrame) and len(X) and X.columns.is_unique:
        return PandasTable(X)
    try:
        frame = nw.from_native(X, pass_through=True)
    except nw.exceptions.DuplicateError:
        raise _repeated_names_error(getattr(X, "column_names", X)) from None
    if isinstance(frame, nw.LazyFrame):
        raise InputTypeError(
            "This needs a table in memory, and this one is lazy. Collect or compute it, or a sample of it."
        )
    if isinstance(X, str) or hasattr(X, "__fspath__"):
        raise InputTypeError(f"X must be a table or an array, not a {type(X).__name__}. islay.read_table reads a file.")
    if not isinstance(frame, nw.DataFrame):
        return ArrayTable(X)
    if len(frame) == 0:
        raise DataError("The table has no rows.")
    return NarwhalsTable(frame)


def _repeated_names_error(names: Iterable[Any]) -> DataError:
    repeated = [name for name, count in Counter(names).items() if count > 1]
    return DataError(f"More than one column is called {listing(repeated)}. Rename them.")


def _as_matrix(X: Any) -> Matrix:
    """Convert an array-like to a float64 array, or to a CSR array in canonical form."""
    if type(X) is np.ndarray and X.ndim == 2 and X.dtype == float and X.size:
        return X
    if np.ma.is_masked(X):
        X = X.astype(float).filled(np.nan)
    if getattr(X, "shape", (1,))[:1] == (0,):
        raise DataError("The array has no rows (0 samples).")
    if isinstance(X, np.ndarray) and X.dtype.kind in "mM":
        raise DataError("The array holds dates or times. Pass them as a column of a table.")
    try:
        matrix = check_array(X, accept_sparse="csr", dtype=float, ensure_all_finite=False, input_name="X")
    except TypeError as error:
        raise InputTypeError(f"X must be a table, or an array of numbers: {error}") from None
    except ValueError as error:
        raise DataError(f"X must be a table, or a 2D array of numbers: {error}") from None
    if not sparse.issparse(matrix):
        return matrix
    matrix = sparse.csr_array(matrix, copy=True)
    matrix.sum_duplicates()
    return matrix
