"""Parsing dates and times that are written as text.

A column is read in one form, which is the one that most of its first texts have. In a form such as 01/02/2024, the
order of day and month is decided once for the whole column, by which order makes more of its texts valid dates. If both
orders make them all valid, the result is marked as ambiguous, and the caller refuses to guess.
"""

import re
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pandas as pd

from islay.data.dates import DateType, to_days

_MONTH_NAMES = "january february march april may june july august september october november december"
# A month is written in full, with three letters, or with four as in "Sept".
_MONTHS = {name[:length]: month for month, name in enumerate(_MONTH_NAMES.split(), 1) for length in (3, 4, 9)}
_NAME = f"(?P<name>{'|'.join(_MONTHS)})"
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th)?"
_YEAR = r"(?P<year>\d{4}|\d\d)"
_CLOCK = r"(?P<hour>\d\d?):(?P<minute>[0-5]\d)(?::(?P<second>[0-5]\d(?:\.\d+)?))? ?(?P<half>[ap]m)?"
_ZONE = r" ?(?P<zone>z|utc|gmt|[-+]\d\d(?::?\d\d)?)"
_TIME = rf"(?:(?:t|,? +){_CLOCK}(?:{_ZONE})?)?"

_ISO, _NUMERIC, _DAY_AND_NAME, _NAME_AND_DAY, _MONTH_AND_YEAR, _YEAR_AND_MONTH, _TIME_OF_DAY = _FORMS = [
    re.compile(pattern, re.IGNORECASE | re.ASCII)
    for pattern in (
        rf"(?P<year>\d{{4}})(?P<mark>[-/.])(?P<month>\d\d?)(?P=mark)(?P<day>\d\d?){_TIME}",
        # Without slashes or a full year, only two digits apiece tell a date from a version such as 1.2.10.
        rf"(?=\d\d?/|\d\d\D\d\d\D|\d\d?\D\d\d?\D\d{{4}})"
        rf"(?P<day>\d\d?)(?P<mark>[-/.])(?P<month>\d\d?)(?P=mark){_YEAR}{_TIME}",
        rf"{_WEEKDAY}{_DAY}\.?[-/ ]?{_NAME}\.?,?[-/ ]?{_YEAR}{_TIME}",
        rf"{_WEEKDAY}{_NAME}\.?[-/ ]{_DAY},?[-/ ]{_YEAR}{_TIME}",
        rf"{_NAME}\.?,?[-/ ](?P<year>\d{{4}})",
        r"(?P<year>[12]\d{3})-(?P<month>\d\d)",
        _CLOCK.replace(r"<hour>\d\d?", r"<hour>\d{1,5}(?=:\d\d:)|\d\d?"),  # a duration may have many hours
    )
]
_FIELDS = ["year", "month", "name", "day", "hour", "minute", "second", "half", "zone"]  # the groups of those forms
_N_TEXTS_DECIDING_FORM = 20
_MONTHS_IN_A_YEAR = 12
_FIRST_TWO_DIGIT_YEAR = 69  # POSIX reads 69 as 1969, and 68 as 2068


class ParsedDates(NamedTuple):
    """The result of parsing a column of texts.

    `times` is NaT where a text is no date. `dayfirst` is the order that was used, or None if the texts needed none.
    `ambiguous` is a text that another order, which is just as likely, would read differently.
    """

    times: pd.Index
    dayfirst: bool | None = None
    ambiguous: str | None = None


def looks_like_date(text: str) -> bool:
    return any(form.fullmatch(text) for form in _FORMS)


def are_plainly_dates(texts: Sequence[str]) -> bool:
    """Whether distinct texts that parse as dates cannot well be anything else, such as seasons or ratios."""
    if _YEAR_AND_MONTH.fullmatch(texts[0]):  # 2010-11 may be a season, but only twelve seasons look like months
        matches = filter(None, map(_YEAR_AND_MONTH.fullmatch, texts))
        is_season = any(int(match["month"]) > _MONTHS_IN_A_YEAR for match in matches)
        return len(texts) > _MONTHS_IN_A_YEAR and not is_season
    return not all(re.fullmatch(r"\d:\d\d", text) for text in texts)


def standard_spellings(texts: Sequence[str]) -> Sequence[str]:
    """Return levels as a column of dates or times would label them, or unchanged if they are not plainly such."""
    if not (texts and all(map(looks_like_date, texts))):
        return texts
    parsed = parse_dates(texts)
    if parsed.ambiguous or parsed.times.hasnans:
        return texts
    return DateType(isinstance(parsed.times, pd.TimedeltaIndex)).labels(to_days(parsed.times))


def parse_dates(texts: Sequence[str], dayfirst: bool | None = None) -> ParsedDates:
    """Read texts in the form that most of the first ones have. Times with an offset from UTC are converted to UTC."""
    form = max(_FORMS, key=lambda form: sum(bool(form.fullmatch(text)) for text in texts[:_N_TEXTS_DECIDING_FORM]))
    # pandas reads the commonest case many times faster, but would take a time without an offset for UTC.
    has_offset = {match and bool(match["zone"]) for match in map(_ISO.fullmatch, texts)} if form is _ISO else set()
    if has_offset in ({True}, {False}):
        with suppress(ValueError):
            return ParsedDates(pd.to_datetime(texts, format="ISO8601", utc=True in has_offset))
    matches = map(form.fullmatch, texts)
    fields = pd.DataFrame([match.groupdict() if match else {} for match in matches], columns=_FIELDS, dtype=object)
    clock = _clock(fields, is_duration=form is _TIME_OF_DAY)
    if form is _TIME_OF_DAY:
        return ParsedDates(clock.where(fields["hour"].notna().to_numpy()))
    if form is not _NUMERIC:
        return ParsedDates(_in_utc(_dates(fields) + clock, fields["zone"]))
    swapped = fields.rename(columns={"day": "month", "month": "day"})
    readings = {True: _dates(fields), False: _dates(swapped)}  # by whether the day comes first
    ambiguous = None
    if dayfirst is None:
        n_invalid = {order: int(dates.isna().sum()) for order, dates in readings.items()}
        dayfirst = n_invalid[True] <= n_invalid[False]
        if n_invalid[True] == n_invalid[False] == 0:
            differing = np.flatnonzero(readings[True] != readings[False])
            if not len(differing):  # as 01/01/2023 and 01/01/2024, which say nothing of the order
                return ParsedDates(_in_utc(readings[True] + clock, fields["zone"]))
            ambiguous = texts[differing[0]]
        elif _may_be_year_first(fields, readings[dayfirst]):
            ambiguous = texts[0]
    return ParsedDates(_in_utc(readings[dayfirst] + clock, fields["zone"]), dayfirst, ambiguous)


def _dates(fields: pd.DataFrame) -> pd.DatetimeIndex:
    """Return the date in each row of `fields`, or NaT if it is impossible. A missing day is the first of the month."""
    year = fields["year"].astype(float)
    century = np.where(year >= _FIRST_TWO_DIGIT_YEAR, 1900, 2000) * (fields["year"].fillna("").str.len() == 2)
    month = fields["month"].astype(float).fillna(fields["name"].fillna("").str.lower().map(_MONTHS).astype(float))
    # NumPy counts the days, since pandas 2 assembles only those from 1677 to 2262.
    months = ((year + century - 1970) * _MONTHS_IN_A_YEAR + month - 1).to_numpy().astype("datetime64[M]")
    dates = months + (fields["day"].astype(float).fillna(1) - 1).to_numpy().astype("timedelta64[D]")
    is_possible = month.between(1, _MONTHS_IN_A_YEAR).to_numpy() & (dates.astype("datetime64[M]") == months)
    return pd.DatetimeIndex(dates.astype("datetime64[us]")).where(is_possible)


def _may_be_year_first(fields: pd.DataFrame, dates: pd.DatetimeIndex) -> bool:
    """Return whether dates such as 23-01-31 lie much closer together if the year is read first.

    Read wrongly as day-month-year, their days become years and scatter over three decades.
    """
    if not (fields[["year", "day"]].map(str).map(len) == 2).all(axis=None):
        return False
    others = _dates(fields.rename(columns={"day": "year", "year": "day"}))
    return not others.hasnans and others.max() - others.min() < (dates.max() - dates.min()) / 2


def _clock(fields: pd.DataFrame, is_duration: bool) -> pd.TimedeltaIndex:
    """Return the time since midnight in each row of `fields`, or NaT if the hour is impossible. `half` is am or pm."""
    hour, minute, second = (fields[name].astype(float).fillna(0).to_numpy() for name in ("hour", "minute", "second"))
    half = fields["half"].fillna("").str.lower()
    is_valid = hour <= np.where(half == "am", 12, np.where((half == "") & is_duration, np.inf, 24))
    hour = np.where(half != "", hour % 12 + 12 * (half == "pm"), hour)
    microseconds = np.round(1e6 * (3600 * hour + 60 * minute + second)).astype(np.int64)
    return pd.TimedeltaIndex(microseconds.astype("timedelta64[us]")).where(is_valid)


def _in_utc(times: pd.DatetimeIndex, zones: pd.Series) -> pd.DatetimeIndex:
    """Convert times to UTC by their offsets. If only some have an offset, the others become NaT."""
    if zones.isna().all():
        return times
    minutes = zones.map({zone: _offset_minutes(zone) for zone in zones.dropna().unique()}).to_numpy(float)
    return (times - pd.to_timedelta(minutes, unit="min").as_unit("us")).tz_localize("UTC")


def _offset_minutes(zone: str) -> int:
    if zone.isalpha():
        return 0
    digits = zone[1:].replace(":", "")
    return int(zone[0] + "1") * (60 * int(digits[:2]) + int(digits[2:] or 0))
