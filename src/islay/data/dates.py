"""Dates, times and durations as numbers of days, and back. A date counts from 1970-01-01, as in R."""

from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pandas as pd

# The keys under which `read_table` leaves notes in a DataFrame's `attrs`.
DAYFIRST_ATTR = "islay.dayfirst"  # for each column of dates, whether its text had the day first
TEXT_ATTR = "islay.text"  # the columns that are to stay text even if they look like dates

_MILLISECONDS_PER_MINUTE = 60_000
_MILLISECONDS_PER_HOUR = 3_600_000
_MILLISECONDS_PER_DAY = 86_400_000
_MICROSECONDS_PER_DAY = 86_400_000_000
# About a quarter of a million years, which is as far as a count of microseconds reaches.
_MAX_DAYS = 100_000_000


@dataclass(frozen=True)
class DateType:
    """How a column was read in training, so that new rows are read alike.

    Days are counted on the clock of `time_zone`. A time of day is a duration since midnight. `dayfirst` is None unless
    the column was written in a form such as 31/01/2024.
    """

    is_duration: bool = False
    time_zone: str | None = None
    dayfirst: bool | None = None

    def labels(self, days: np.ndarray) -> list[str]:
        return duration_labels(days) if self.is_duration else date_labels(days)


def usable_zone(name: str) -> str:
    """Return a time zone's name, or "UTC" if pandas cannot look it up, since a model file holds a zone by its name."""
    with suppress(LookupError, ValueError, OSError):
        pd.Timestamp(0, tz=name)
        return name
    return "UTC"


def to_days(times: pd.Index, time_zone: str | None = None) -> np.ndarray:
    """Convert dates or durations to days, with NaN for a missing one."""
    if getattr(times, "tz", None) is not None:
        times = times.tz_convert(time_zone or times.tz).tz_localize(None)
    return np.where(times.isna(), np.nan, times.as_unit("us").asi8 / _MICROSECONDS_PER_DAY)


def from_days(days: np.ndarray | float) -> np.ndarray:
    """Convert days to datetime64."""
    return _milliseconds(days).astype("datetime64[ms]")


def _milliseconds(days: np.ndarray | float) -> np.ndarray:
    """Rounding to whole milliseconds undoes the rounding of the division that gave the days."""
    return np.rint(np.clip(days, -_MAX_DAYS, _MAX_DAYS) * _MILLISECONDS_PER_DAY)


def date_labels(days: np.ndarray, precision: str = "ms") -> list[str]:
    """Write days in ISO form, with a time only where it is not midnight."""
    written = np.datetime_as_string(from_days(days).astype(f"datetime64[{precision}]").astype("datetime64[ms]"))
    return [text.replace("T", " ").removesuffix(".000").removesuffix(" 00:00:00") for text in written.tolist()]


def duration_labels(days: np.ndarray) -> list[str]:
    """Write days as hours and minutes, with seconds only where there are any."""
    labels = []
    for milliseconds in from_days(days).astype(np.int64).tolist():
        minutes, rest = divmod(abs(milliseconds), _MILLISECONDS_PER_MINUTE)
        seconds = f":{rest / 1000:06.3f}".removesuffix(".000").removesuffix(":00")
        sign = "-" if milliseconds < 0 else ""
        labels.append(f"{sign}{minutes // 60:02}:{minutes % 60:02}{seconds}")
    return labels


def calendar_part(days: np.ndarray, part: str) -> np.ndarray:
    """Return the year, the month (1-12), the mday (1-31), the weekday (1 is Monday), the yday (1-366) or the hour."""
    milliseconds = _milliseconds(days)
    whole_days = np.floor(milliseconds / _MILLISECONDS_PER_DAY)
    if part == "hour":
        return np.floor((milliseconds - whole_days * _MILLISECONDS_PER_DAY) / _MILLISECONDS_PER_HOUR)
    first, last = whole_days.min(initial=np.inf), whole_days.max(initial=-np.inf)
    if not 0 <= last - first < len(days) / 2:
        return _part_of_date(whole_days, part)
    # The calendar is slow to compute with, and a long column has each day many times.
    return _part_of_date(np.arange(first, last + 1), part)[(whole_days - first).astype(np.intp)]


def _part_of_date(whole_days: np.ndarray, part: str) -> np.ndarray:
    if part == "weekday":
        return (whole_days + 3) % 7 + 1  # 1970-01-01 was a Thursday
    dates = whole_days.astype("datetime64[D]")
    if part == "year":
        return dates.astype("datetime64[Y]").astype(float) + 1970
    unit, within = {"month": ("M", "Y"), "mday": ("D", "M"), "yday": ("D", "Y")}[part]
    return 1 + (dates.astype(f"datetime64[{unit}]") - dates.astype(f"datetime64[{within}]")).astype(float)
