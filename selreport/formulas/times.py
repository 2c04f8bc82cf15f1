"""Dates, times and durations as numbers, in a unit that is kept for new rows."""

import datetime
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from selreport.formulas.values import Categories, Misuse, Numbers, Value, look_up

SECONDS_IN = {"secs": 1, "mins": 60, "hours": 3600, "days": 86_400, "weeks": 604_800}
_NO_ZONE, _ZONE = "a date or time with no time zone", "a time with a time zone"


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
    if units is None:
        days = kind != _ZONE and all(_read(at)[1] % SECONDS_IN["days"] == 0 for at in x.levels)
        return Clock(kind, "days" if days else "secs", guessed=True)
    if units not in SECONDS_IN:
        raise Misuse(f"units must be one of {', '.join(map(repr, SECONDS_IN))}")
    return Clock(kind, units, guessed=False)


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
        return "text or a number", np.nan
    moment = pd.Timestamp(level)
    return _NO_ZONE if moment.tzinfo is None else _ZONE, moment.timestamp()
