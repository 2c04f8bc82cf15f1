"""Dates, times and durations as numbers, in a unit that is kept for new rows."""

import datetime
import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from selreport.arrays import Array
from selreport.data.columns import Column
from selreport.formulas.values import Categories, Misuse, Numbers, Value, look_up, one_column

SECONDS_IN = {"secs": 1, "mins": 60, "hours": 3600, "days": 86_400, "weeks": 604_800}
_NO_ZONE, _ZONE = "a date or time with no time zone", "a time with a time zone"
_NO_TIME = "text or a number"
_EPOCH = datetime.date(1970, 1, 1)
_YEAR_FIRST = re.compile(r"\s*(\d{4})([-/])(\d\d?)\2(\d\d?)(?!\d)")  # R ignores what follows


class _Computed(Column):
    """Dates or durations that a formula made, so that a remedy can't name their column."""

    def _dates(self) -> str:
        return (
            f"A term gives dates or durations, such as {self._quote(0)}. Put it in as.numeric() "
            "to count days, as in as.numeric(end - start)"
        )


@dataclass(frozen=True, eq=False)
class _Difference(Categories):
    """Durations between two times, and the units in which R would count them."""

    units: str = "days"
    guessed: bool = True


@dataclass(frozen=True)
class Clock:
    """Counts `units` since 1970, since midnight, or in a duration.

    `guessed` says that the formula left the units to the data.
    """

    kind: str
    units: str
    guessed: bool

    def __call__(self, x: Categories) -> Numbers:
        """Return each row's count."""
        seconds = []
        for level in x.levels:
            kind, count = _read(level)
            if kind != self.kind:
                raise Misuse(
                    f"{level!s:.60} is {kind}, but the first row fitted has {self.kind}. Convert "
                    "the column to that type, as with pd.to_datetime or .dt.tz_localize"
                )
            seconds.append(count)
        return Numbers(look_up(seconds, x.codes, np.nan) / SECONDS_IN[self.units])


def holds_times(x: Value) -> bool:
    """Tell whether a value is a column of dates, times or durations, and not a factor of them."""
    if not isinstance(x, Categories) or x.column is None:
        return False
    return x.column.kind == "date" and not x.order


def learn_clock(x: Categories, units: Value) -> Clock:
    """Choose R's units: days for a Date, and seconds for a POSIXct.

    pandas has one type for both, so whole days with no time zone are taken for dates.
    """
    kind = _read(x.levels[x.codes[0]])[0]
    if units is not None:
        return Clock(kind, _checked(units), guessed=False)
    if isinstance(x, _Difference):
        return Clock(kind, x.units, x.guessed)
    days = _are_days(kind, np.array([_read(at)[1] for at in x.levels]))
    return Clock(kind, "days" if days else "secs", guessed=True)


def is_time(x: Value) -> bool:
    """Tell whether a value is a column of dates, times or durations, or a constant date."""
    return holds_times(x) or isinstance(x, datetime.date)


def days_of(date: datetime.date) -> int:
    """Count the days since 1970."""
    return (date - _EPOCH).days


def as_date(x: Value, format: Value = None, origin: Value = "1970-01-01") -> Value:
    """Read text, times, or days since `origin` as dates, as R's as.Date does."""
    if not isinstance(format, str | None):
        raise Misuse("format must be text, such as '%d/%m/%Y'")
    if isinstance(x, Numbers):
        days, codes = np.unique(one_column(x), return_inverse=True)
        x = Categories(tuple(days.tolist()), codes)
    if not isinstance(x, Categories):
        return _date(x, format, origin)
    dates = np.array([_date(level, format, origin) for level in x.levels], dtype=object)
    levels, codes = np.unique(dates, return_inverse=True)
    column = _Computed("as.Date()", "date", look_up(codes, x.codes, -1), tuple(levels))
    return Categories(column.levels, column.values, column=column)


def seconds_apart(time1: Value, time2: Value) -> tuple[Array, bool]:
    """Return the seconds from the second time to the first, and whether both are whole days."""
    (kind, first), (other, second) = _seconds(time1), _seconds(time2)
    if kind != other:
        raise Misuse(
            f"one side is {kind}, and the other is {other}. Make them alike, as with as.Date(), "
            "or put each in as.numeric()"
        )
    return np.asarray(first - second), _are_days(kind, first) and _are_days(kind, second)


def difftime(time1: Value, time2: Value, *, units: Value = "auto") -> Value:
    """Subtract times as R does: in days, or else the largest unit that fits the least gap."""
    seconds, in_days = seconds_apart(time1, time2)
    if guessed := units == "auto":
        least = SECONDS_IN["days"] if in_days else np.nanmin(np.abs(seconds), initial=np.inf)
        units = next((x for x in ("days", "hours", "mins") if least >= SECONDS_IN[x]), "secs")
    _checked(units)
    if not seconds.ndim:
        return seconds.item() / SECONDS_IN[units]
    gaps, codes = np.unique(seconds, return_inverse=True)
    levels = tuple(datetime.timedelta(seconds=gap) for gap in gaps[~np.isnan(gaps)].tolist())
    column = _Computed("difftime()", "date", np.where(np.isnan(seconds), -1, codes), levels)
    return _Difference(levels, column.values, column=column, units=units, guessed=guessed)


def _checked(units: Value) -> str:
    if units not in SECONDS_IN:
        raise Misuse(f"units must be one of {', '.join(map(repr, SECONDS_IN))}")
    return str(units)


def _are_days(kind: str, seconds: Array) -> bool:
    return kind != _ZONE and not np.any(seconds % SECONDS_IN["days"] > 0)


def _seconds(x: Value) -> tuple[str, Array]:
    """Return what kind of time a column or a constant holds, and its seconds."""
    kind, seconds = _read(x.levels[0] if isinstance(x, Categories) and x.levels else x)
    if kind == _NO_TIME:
        raise Misuse(
            "both sides must be dates, times or durations. Read text with as.Date(), and put a "
            "date in as.numeric() to use it with a number"
        )
    if isinstance(x, Categories):
        return kind, Clock(kind, "secs", guessed=False)(x).values
    return kind, np.array(seconds)


def _date(label: Any, format: str | None, origin: Value) -> datetime.date:
    if isinstance(label, pd.Period):
        label = label.start_time
    if isinstance(label, datetime.date | np.datetime64):
        moment = pd.Timestamp(label)
        return (moment if moment.tzinfo is None else moment.tz_convert("UTC")).date()
    try:
        if isinstance(label, int | float) and format is None:
            if label % 1 > 0:
                raise Misuse(f"{label:g} is not a whole number of days. Put it in floor()")
            return _date(str(origin), None, None) + datetime.timedelta(label)
        if isinstance(label, str) and format is not None:
            return datetime.datetime.strptime(label, format.replace("%F", "%Y-%m-%d")).date()
        if isinstance(label, str) and (found := _YEAR_FIRST.match(label)):
            return datetime.date(*map(int, found.group(1, 3, 4)))
    except (ValueError, OverflowError, re.error):
        pass
    raise Misuse(
        f"{label!r:.60} is not a date in the format {format or '%Y-%m-%d'!r:.60}. Give the format "
        "of the text, as in as.Date(as.character(x), '%d/%m/%Y'), or correct the value"
    )


def _read(level: Any) -> tuple[str, float]:
    """Return what kind of time a label is, and its seconds."""
    if isinstance(level, datetime.timedelta):
        return "a duration", level.total_seconds()
    if isinstance(level, datetime.time):
        minutes = 60 * level.hour + level.minute
        return "a time of day", 60 * minutes + level.second + level.microsecond / 1e6
    if isinstance(level, pd.Period):
        level = level.start_time
    if not isinstance(level, datetime.date | np.datetime64):
        return _NO_TIME, np.nan
    moment = pd.Timestamp(level)
    return _NO_ZONE if moment.tzinfo is None else _ZONE, moment.timestamp()
