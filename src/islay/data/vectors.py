"""One column from NumPy, pandas, Polars, Arrow or a list, converted to numbers, to days or to a factor."""

import warnings
from contextlib import suppress
from functools import cached_property
from itertools import islice
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.exceptions import DataConversionWarning

from islay.data.column_types import (
    categories_of,
    has_ordered_levels,
    in_plain_type,
    lacks_numpy_type,
    without_dictionary,
)
from islay.data.columns import Factor, level_text, rows_text
from islay.data.date_text import are_plainly_dates, looks_like_date, parse_dates
from islay.data.dates import DateType, to_days, usable_zone
from islay.data.identifiers import are_codes
from islay.errors import DataError, InputTypeError

TEXT_TYPES = (nw.String, nw.Categorical, nw.Enum)
MIN_TEXT_DATES = 13  # fewer dates, in a column that has no type for them, are the levels of a factor
N_TEXTS_CHECKED = 3  # a column is parsed as dates only if one of its first so many texts looks like a date

# Above these numbers of rows, a library finds the distinct texts sooner than they can be turned into Python objects.
# Polars and Arrow take about a millisecond to start.
_MAX_UNCODED_PANDAS_ROWS = 2000
_MAX_UNCODED_ARROW_ROWS = 10_000
# A longer column of integers, if their range is narrower, gets its codes by subtraction and not by hashing.
_MAX_HASHED_ROWS = 2000
_MAX_INTEGER_RANGE = 2000

# Results of pandas' infer_dtype.
_NUMBERS = {"integer", "floating", "mixed-integer-float", "decimal", "empty"}
_DURATIONS = {"timedelta64", "timedelta", "time"}
_DATES = {"datetime64", "datetime", "date", "period", *_DURATIONS}
_LABEL_TYPES = {"integer": np.int64, "floating": np.float64, "mixed-integer-float": np.float64, "boolean": bool}


class Vector:
    """A column's values as a NumPy array, before it is decided what to read them as.

    `subject` names the column in messages. `categories` is the order of levels that a categorical declares, or None.
    `is_ordered` says whether it also declares that order to mean something.
    """

    time_zone: str | None = None  # where `raw` holds the same instants in UTC

    def __init__(
        self, subject: str, raw: np.ndarray, categories: list[Any] | None = None, is_ordered: bool = False
    ) -> None:
        self.subject = subject
        self.raw = raw
        self.categories = categories
        self.is_ordered = is_ordered
        self._inferred_type = pd.api.types.infer_dtype(raw, skipna=True)

    @classmethod
    def of(cls, subject: str, values: Any) -> "Vector":
        """Take a series, a list, or an array or table of one column."""
        if type(values) is np.ndarray and values.ndim == 1:
            return cls(subject, values)
        if type(values).__module__.startswith("dask."):
            raise InputTypeError(
                f"{subject} is lazy and X is not a Dask DataFrame, so their rows could be computed in different "
                "orders. Pass a Dask DataFrame and its columns, or compute them together first."
            )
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
        if lacks_numpy_type(series := in_plain_type(series)):
            return cls(subject, np.fromiter(series.to_list(), object, len(series)))
        is_ordered = has_ordered_levels(series)
        categories = categories_of(series)
        series = without_dictionary(series)
        dtype = series.dtype
        if isinstance(dtype, nw.Datetime) and dtype.time_zone:
            vector = cls(subject, series.dt.convert_time_zone("UTC").dt.replace_time_zone(None).to_numpy())
            vector.time_zone = usable_zone(dtype.time_zone)
            return vector
        if not series.implementation.is_pandas():
            max_uncoded_rows = _MAX_UNCODED_ARROW_ROWS
        elif dtype == nw.String:
            max_uncoded_rows = _MAX_UNCODED_PANDAS_ROWS
        else:
            max_uncoded_rows = 0  # a categorical has its codes at hand
        if len(series) > max_uncoded_rows and dtype in TEXT_TYPES:
            return _CodedVector(subject, series, categories, is_ordered)
        return cls(subject, series.to_numpy(), categories, is_ordered)

    def __len__(self) -> int:
        return len(self.raw)

    @property
    def is_numeric(self) -> bool:
        return self.categories is None and self._inferred_type in _NUMBERS

    @property
    def is_date(self) -> bool:
        """Whether the column has a type for dates, times or durations."""
        return self._inferred_type in _DATES

    def date_type(self, min_text_dates: int = 1) -> DateType | None:
        """Return the column's type if it holds dates or times, and otherwise None.

        Text counts if it has at least `min_text_dates` distinct dates and nothing else. Text that is mostly dates is
        refused, since a slip would otherwise turn it into a factor with a level for each day.
        """
        if self.is_date:
            return DateType(self._inferred_type in _DURATIONS, self.time_zone)
        if self._inferred_type != "string" or not any(looks_like_date(text.strip()) for text in self._first_texts()):
            return None
        texts = [label.strip() for label in self.factor().labels.tolist() if label.strip()]
        if len(texts) < min_text_dates or not are_plainly_dates(texts):
            return None
        parsed = parse_dates(texts)
        if parsed.times.hasnans:
            is_mostly_dates = parsed.times.notna().sum() >= max(MIN_TEXT_DATES, len(texts) / 2)
            if is_mostly_dates and self.categories is None and isinstance(parsed.times, pd.DatetimeIndex):
                raise DataError(
                    f"{self.subject} holds dates, but also {texts[parsed.times.isna().argmax()]!r}. Correct that or "
                    "make it missing, or make the column a categorical if it holds labels."
                )
            return None
        self._refuse_ambiguous(parsed.ambiguous)
        zone = "UTC" if getattr(parsed.times, "tz", None) else None
        return DateType(isinstance(parsed.times, pd.TimedeltaIndex), zone, parsed.dayfirst)

    def _first_texts(self) -> list[str]:
        return list(islice((value for value in self.raw if isinstance(value, str) and value.strip()), N_TEXTS_CHECKED))

    def days(self, date_type: DateType) -> np.ndarray:
        """Read a column of that type as days, with NaN for a missing value."""
        if not self.is_date and pd.isna(self.raw).all():
            return np.full(len(self), np.nan)
        times = self._times() if self.is_date else self._times_from_text(date_type.dayfirst)
        if times is None or isinstance(times, pd.TimedeltaIndex) != date_type.is_duration:
            wanted = "times or durations" if date_type.is_duration else "dates"
            raise DataError(f"{self.subject} must hold {wanted}, as it did when the model was fitted.")
        try:
            return to_days(times, date_type.time_zone)
        except (ValueError, OverflowError):
            raise DataError(f"{self.subject} holds a date that is too far off to compute with. Correct it.") from None

    def _times(self) -> pd.Index:
        """Convert a column that has a type for dates, times or durations to a pandas index."""
        if self._inferred_type == "time":
            return pd.to_timedelta([None if pd.isna(time) else str(time.replace(tzinfo=None)) for time in self.raw])
        if self._inferred_type in _DURATIONS:
            return pd.TimedeltaIndex(self.raw)
        if self._inferred_type == "period":
            return pd.PeriodIndex(self.raw).to_timestamp()
        has_zone = self.raw.dtype == object and any(getattr(time, "tzinfo", None) for time in self.raw)
        # Without a unit, pandas 2 would count nanoseconds, which reach only from 1677 to 2262.
        dtype = "datetime64[us, UTC]" if has_zone else "datetime64[us]" if self.raw.dtype == object else None
        times = pd.DatetimeIndex(self.raw, dtype=dtype)
        return times if self.time_zone is None else times.tz_localize("UTC").tz_convert(self.time_zone)

    def _times_from_text(self, dayfirst: bool | None) -> pd.Index | None:
        """Parse each distinct text once. Return None if the column is not text."""
        if self._inferred_type != "string":
            return None
        factor = self.factor()
        texts = [label.strip() for label in factor.labels.tolist()]
        parsed = parse_dates(texts, dayfirst)
        if len(invalid := np.flatnonzero(parsed.times.isna() & (np.array(texts) != ""))):
            order = "" if parsed.dayfirst is None else f" with the {'day' if parsed.dayfirst else 'month'} first"
            rows = np.flatnonzero(factor.codes == invalid[0])
            raise DataError(
                f"{self.subject} must hold dates{order}, but holds {texts[invalid[0]]!r}, {rows_text(rows)}."
            )
        self._refuse_ambiguous(parsed.ambiguous)
        return parsed.times.take(factor.codes, allow_fill=True, fill_value=pd.NaT)

    def _refuse_ambiguous(self, text: str | None) -> None:
        if text is not None:
            raise DataError(
                f"{self.subject} holds dates such as {text!r}, which may have the day or the month first. "
                "Give dayfirst=True or dayfirst=False to islay.read_table or to pandas.to_datetime."
            )

    def numbers(self) -> np.ndarray:
        """Return the column as float64, with NaN for a missing value. Text must spell numbers."""
        if self.is_date:
            raise DataError(f"{self.subject} holds dates or times, but must hold numbers.")
        self._refuse_complex()
        if self.raw.dtype.kind in "biuf":
            return self.raw.astype(float, copy=False)
        missing = pd.isna(self.raw)
        missing[~missing] = self.raw[~missing] == ""  # as a form or the csv module gives a blank
        try:
            return np.where(missing, np.nan, self.raw.astype(object)).astype(float)
        except (ValueError, TypeError, OverflowError):
            rows = np.flatnonzero(pd.isna(pd.to_numeric(self.raw.astype(str), errors="coerce")) & ~missing)
            example = f" such as {str(self.raw[rows[0]])!r}, {rows_text(rows)}" if len(rows) else ""
            raise DataError(f"{self.subject} must hold numbers, but holds text{example}.") from None

    def factor(self) -> Factor:
        """Return the column as a factor. Levels are sorted unless a categorical orders them. Dates get ISO labels."""
        self._refuse_complex()
        if (date_type := self.date_type() if self.is_date else None) is not None:
            days = Vector(self.subject, self.days(date_type)).factor()
            return Factor(days.codes, np.array(date_type.labels(days.labels), object))
        if self.raw.dtype.kind in "bi" and self.categories is None and len(self) > _MAX_HASHED_ROWS:
            low, high = int(self.raw.min()), int(self.raw.max())
            if high - low < _MAX_INTEGER_RANGE:
                labels = np.array(range(low, high + 1), self.raw.dtype)
                return Factor(np.subtract(self.raw, low, dtype=np.intp), labels).without_unused()
        try:
            codes, labels = pd.factorize(self.raw)
        except TypeError:
            raise InputTypeError(f"{self.subject} holds lists or other objects. Use numbers or text.") from None
        if self._inferred_type == "mixed-integer" and are_codes(
            [label for label in labels if isinstance(label, str)], len(labels)
        ):
            # Codes such as 101 and A5 are all text. The appended None is picked by the code -1 of a missing row.
            return Vector(self.subject, np.append(labels.astype(str).astype(object), np.array(None))[codes]).factor()
        if labels.dtype == object or self.raw.dtype.kind in "SU":
            labels = self._typed_labels(labels)
        if self.categories is None:
            order = np.argsort(labels)
        else:
            rank = {category: index for index, category in enumerate(self.categories)}
            order = np.argsort([rank[label] for label in labels.tolist()])
        declared = tuple(map(level_text, self.categories or ())) if self.is_ordered else ()
        return Factor(Factor(codes, labels).recoded(np.argsort(order)), labels[order], self.is_ordered, declared)

    def _typed_labels(self, labels: np.ndarray) -> np.ndarray:
        """Convert labels that are Python objects to the NumPy type that they share, and refuse a mixture."""
        content = pd.api.types.infer_dtype(labels)
        if content in ("string", "empty"):
            return labels.astype(self.raw.dtype)
        if content in ("integer", "decimal") and self.categories is None:
            return _number_labels(labels)
        if content in _LABEL_TYPES:
            return labels.astype(_LABEL_TYPES[content])
        if content == "interval":  # what pandas.cut makes
            self.categories = [str(category) for category in self.categories or sorted(labels)]
            return labels.astype(str).astype(object)
        kinds = " and ".join(sorted({type(label).__name__ for label in labels}))
        raise DataError(f"{self.subject} holds values of type {kinds}. Make them all text or all numbers.")

    def _refuse_complex(self) -> None:
        if self._inferred_type == "complex":
            raise DataError(f"Complex data not supported: {self.subject} holds complex numbers.")


def _number_labels(labels: np.ndarray) -> np.ndarray:
    """Convert Python's integers or decimals to a NumPy type, or to text if no such type keeps them apart."""
    with suppress(ArithmeticError):
        typed = labels.astype(np.int64 if all(label == int(label) for label in labels) else np.float64)
        if len(np.unique(typed)) == len(labels):
            return typed
    return labels.astype(str).astype(object)


class _CodedVector(Vector):
    """A long column of text or categories. Its library finds the distinct values, so no row becomes a Python object."""

    def __init__(self, subject: str, series: nw.Series, categories: list[Any] | None, is_ordered: bool) -> None:
        self.subject = subject
        self.categories = categories
        self.is_ordered = is_ordered
        self._series = series

    def __len__(self) -> int:
        return len(self._series)

    @cached_property
    def raw(self) -> np.ndarray:  # type: ignore[override]
        return self._series.to_numpy()

    @cached_property
    def _distinct(self) -> tuple[np.ndarray, Vector]:
        """Each row's index among the distinct values, or -1 if it is missing, and those values."""
        series = self._series
        if series.implementation.is_pandas():
            values = series.to_native().array
            is_coded = isinstance(values, pd.Categorical)
            codes, distinct = (values.codes, values.categories) if is_coded else values.factorize()
            used = Factor(codes.astype(np.intp, copy=False), distinct.to_numpy()).without_unused()
            return used.codes, Vector(self.subject, used.labels, self.categories, self.is_ordered)
        unique = series.drop_nulls().unique()
        vector = Vector(self.subject, unique.to_numpy(), self.categories, self.is_ordered)
        if not len(unique):  # an empty mapping would not change the column's type
            return np.full(len(series), -1), vector
        found = series.replace_strict(unique.to_list(), list(range(len(unique))), return_dtype=nw.Int64)
        return found.fill_null(-1).to_numpy(), vector

    @property
    def _inferred_type(self) -> str:
        return self._distinct[1]._inferred_type

    def _first_texts(self) -> list[str]:
        return self._distinct[1]._first_texts()

    def factor(self) -> Factor:
        codes, distinct = self._distinct
        factor = distinct.factor()
        return Factor(
            Factor(codes, distinct.raw).recoded(factor.codes), factor.labels, factor.is_ordered, factor.declared_levels
        )
