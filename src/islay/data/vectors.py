"""One column, from any library, as numbers or as a factor."""

import warnings
from functools import cached_property
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.exceptions import DataConversionWarning

from islay.data.columns import Factor, rows_text
from islay.errors import DataError, InputTypeError

TEXT_TYPES = (nw.String, nw.Categorical, nw.Enum)
_FEW_ROWS = 2000
_NUMBERS = {"integer", "floating", "mixed-integer-float", "decimal", "empty"}
_DATES = {"datetime64", "datetime", "date", "timedelta64", "timedelta", "time", "period"}
_LABEL_TYPES = {"integer": np.int64, "floating": np.float64, "mixed-integer-float": np.float64, "boolean": bool}


class Vector:
    """A column's raw values, and a categorical's own order of levels. `subject` names it in messages."""

    def __init__(self, subject: str, raw: np.ndarray, categories: list[Any] | None = None) -> None:
        self.subject = subject
        self.raw = raw
        self.categories = categories
        self._content = pd.api.types.infer_dtype(raw, skipna=True)

    @classmethod
    def of(cls, subject: str, values: Any) -> "Vector":
        """Take a series, a list, or an array or table of one column."""
        if type(values) is np.ndarray and values.ndim == 1:
            return cls(subject, values)
        if isinstance(values, pd.Categorical):
            values = pd.Series(values)
        values = nw.from_native(values, allow_series=True, pass_through=True)
        if isinstance(values, nw.DataFrame) and values.shape[1] == 1:
            values = values.get_column(values.columns[0])
        if isinstance(values, nw.Series):
            return cls.of_series(subject, values)
        if sparse.issparse(values):
            raise InputTypeError(f"{subject} is sparse. Pass it as a dense array with one value a row.")
        # NumPy would turn a NaN among strings into the label "nan".
        raw = np.asarray(values, dtype=object if isinstance(values, list | tuple) else None)
        if raw.ndim == 2 and raw.shape[1] == 1:
            message = "A column-vector y was passed when a 1d array was expected. Its one column is used."
            warnings.warn(message, DataConversionWarning, stacklevel=2)
            raw = raw[:, 0]
        if raw.ndim != 1:
            raise DataError(f"{subject} should be a 1d array with one value a row, but has shape {raw.shape}.")
        return cls(subject, np.where(np.ma.getmask(values), np.array(None), raw) if np.ma.is_masked(values) else raw)

    @classmethod
    def of_series(cls, subject: str, series: nw.Series) -> "Vector":
        categories, series = _categories(series), _without_dictionary(series)
        dtype = series.dtype
        if not series.implementation.is_pandas():
            few = 5 * _FEW_ROWS  # finding the codes takes 1 ms to start
        elif dtype == nw.String:
            few = _FEW_ROWS
        else:
            few = 0  # a categorical has its codes at hand
        is_coded = len(series) > few and dtype in TEXT_TYPES
        return _Labels(subject, series, categories) if is_coded else cls(subject, series.to_numpy(), categories)

    def __len__(self) -> int:
        return len(self.raw)

    @property
    def is_numeric(self) -> bool:
        return self.categories is None and self._content in _NUMBERS

    def numbers(self) -> np.ndarray:
        self._refuse_other_content()
        if self.raw.dtype.kind in "biuf":
            return self.raw.astype(float, copy=False)
        missing = pd.isna(self.raw)
        try:
            return np.where(missing, np.nan, self.raw.astype(object)).astype(float)
        except (ValueError, TypeError, OverflowError):
            rows = np.flatnonzero(pd.isna(pd.to_numeric(self.raw.astype(str), errors="coerce")) & ~missing)
            example = f" such as {str(self.raw[rows[0]])!r}, {rows_text(rows)}" if len(rows) else ""
            raise DataError(f"{self.subject} must hold numbers, but holds text{example}.") from None

    def factor(self) -> Factor:
        """Levels are sorted, unless a categorical gives their order."""
        self._refuse_other_content()
        if self.raw.dtype.kind in "bi" and self.categories is None and len(self) > _FEW_ROWS:
            low, high = int(self.raw.min()), int(self.raw.max())
            if high - low < _FEW_ROWS:  # no need to hash them
                labels = np.array(range(low, high + 1), self.raw.dtype)
                return Factor(np.subtract(self.raw, low, dtype=np.intp), labels).without_unused()
        try:
            codes, labels = pd.factorize(self.raw)
        except TypeError:
            raise InputTypeError(f"{self.subject} holds lists or other objects. Use numbers or text.") from None
        if labels.dtype == object or self.raw.dtype.kind in "SU":
            labels = self._typed(labels)
        if self.categories is None:
            order = np.argsort(labels)
        else:
            place = {category: place for place, category in enumerate(self.categories)}
            order = np.argsort([place[label] for label in labels.tolist()])
        return Factor(Factor(codes, labels).recoded(np.argsort(order)), labels[order])

    def _typed(self, labels: np.ndarray) -> np.ndarray:
        content = pd.api.types.infer_dtype(labels)
        if content in ("string", "empty"):
            return labels.astype(self.raw.dtype)
        if content in _LABEL_TYPES:
            return labels.astype(_LABEL_TYPES[content])
        if content == "interval":  # what pandas.cut makes
            self.categories = [str(category) for category in self.categories or sorted(labels)]
            return labels.astype(str).astype(object)
        kinds = " and ".join(sorted({type(label).__name__ for label in labels}))
        raise DataError(f"{self.subject} holds values of type {kinds}. Make them all text or all numbers.")

    def _refuse_other_content(self) -> None:
        if self._content in _DATES:
            raise DataError(
                f"{self.subject} holds dates or times. Turn it into a number, such as days or the year, "
                "or leave it out."
            )
        if self._content == "complex":
            raise DataError(f"Complex data not supported: {self.subject} holds complex numbers.")


class _Labels(Vector):
    """A column of text or categories. Its own library finds the distinct ones, with no Python object a row."""

    def __init__(self, subject: str, series: nw.Series, categories: list[Any] | None) -> None:
        self.subject, self.categories, self._series = subject, categories, series

    def __len__(self) -> int:
        return len(self._series)

    @cached_property
    def raw(self) -> np.ndarray:  # type: ignore[override]
        return self._series.to_numpy()

    @cached_property
    def _distinct(self) -> tuple[np.ndarray, Vector]:
        """Each row's place among the distinct values, or -1, and those."""
        series = self._series
        if series.implementation.is_pandas():
            values = series.to_native().array
            is_coded = isinstance(values, pd.Categorical)
            places, distinct = (values.codes, values.categories) if is_coded else values.factorize()
            used = Factor(places.astype(np.intp, copy=False), distinct.to_numpy()).without_unused()
            return used.codes, Vector(self.subject, used.labels, self.categories)
        own = series.drop_nulls().unique()
        found = series.replace_strict(own.to_list(), range(len(own)), default=-1, return_dtype=nw.Int64)
        return found.fill_null(-1).to_numpy(), Vector(self.subject, own.to_numpy(), self.categories)

    @property
    def _content(self) -> str:
        return self._distinct[1]._content

    def factor(self) -> Factor:
        places, distinct = self._distinct
        factor = distinct.factor()
        return Factor(Factor(places, distinct.raw).recoded(factor.codes), factor.labels)


def _without_dictionary(series: nw.Series) -> nw.Series:
    """Arrow's `to_numpy` gives a dictionary's last level in place of each null."""
    if not (series.implementation.is_pyarrow() and series.dtype == nw.Categorical):
        return series
    native = series.to_native()
    return nw.from_native(native.cast(native.type.value_type), series_only=True)


def _categories(series: nw.Series) -> list[Any] | None:
    """A categorical's own order of levels. Narwhals gives it for an Enum only, and a Polars Categorical has none."""
    dtype = series.dtype
    if isinstance(dtype, nw.Enum):
        return list(dtype.categories)
    if not isinstance(dtype, nw.Categorical) or series.implementation.is_polars():
        return None
    native = series.to_native()
    if isinstance(getattr(native, "dtype", None), pd.CategoricalDtype):
        return native.cat.categories.tolist()
    return series.to_arrow().dictionary.to_pylist()
