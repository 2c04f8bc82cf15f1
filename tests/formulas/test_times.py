"""as.numeric counts days for dates and seconds for times, as R does."""

import datetime

import pandas as pd
import pytest
from formulas.support import design_of
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import selreport as sr

DAYS = pd.Series(pd.to_datetime(["2021-01-01", "1969-12-31", "2021-03-01"]))
HOURS = pd.to_timedelta([6, 0, 36], "h")


def counts(values, term="as.numeric(t)", new=None):
    design = design_of(f"y ~ 0 + {term}", pd.DataFrame({"y": 1.0, "t": values}))
    return (design if new is None else design.encoding.apply({"t": new})[0]).dense()[:, 0]


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.lists(st.dates(datetime.date(1700, 1, 1), datetime.date(2200, 1, 1)), min_size=1))
def test_dates_count_days_since_1970_in_any_type(dates):
    expected = [(date - datetime.date(1970, 1, 1)).days for date in dates]
    stamps = pd.to_datetime(dates)
    for values in dates, stamps, pd.array(dates, "date32[pyarrow]"), stamps.astype("category"):
        assert counts(values).tolist() == counts(values, "as.integer(t)").tolist() == expected
        assert counts(DAYS, new=values).tolist() == expected


@pytest.mark.parametrize(
    ("values", "term", "expected"),
    [
        (DAYS + HOURS, "as.numeric(t)", [1609480800, -86400, 1614686400]),
        (DAYS.dt.tz_localize("Etc/GMT-1"), "as.numeric(t)", [1609455600, -90000, 1614553200]),
        (DAYS + HOURS, "as.numeric(t, units = 'days')", [18628.25, -1, 18688.5]),
        (DAYS - DAYS[0], "as.numeric(t)", [0, -18629, 59]),
        (HOURS, "as.numeric(t)", [21600, 0, 129600]),
        (HOURS, "as.numeric(t, units = 'hours')", [6, 0, 36]),
        ((DAYS + HOURS).dt.time, "as.numeric(t)", [21600, 0, 43200]),
        (DAYS, "as.numeric(factor(t))", [2, 1, 3]),
    ],
)
def test_units(values, term, expected):
    assert_allclose(counts(values, term), expected, rtol=1e-15)


def test_new_rows_keep_the_units_of_the_training_rows():
    assert counts(DAYS, new=DAYS + HOURS).tolist() == [18628.25, -1, 18688.5]
    assert counts(DAYS + HOURS, new=DAYS).tolist() == [1609459200, -86400, 1614556800]


@pytest.mark.parametrize("new", [DAYS.dt.tz_localize("UTC"), HOURS, ["01/02/2021"], [18628]])
def test_new_rows_of_another_kind_are_refused(new):
    with pytest.raises(sr.FormulaError, match="Convert the column"):
        counts(DAYS, new=new)


def test_days_are_not_taken_from_seconds():
    data = pd.DataFrame({"y": 1.0, "start": DAYS, "end": DAYS + HOURS})
    with pytest.raises(sr.FormulaError, match="mixes days with seconds"):
        design_of("y ~ I(as.numeric(end) - as.numeric(start))", data)


@pytest.mark.parametrize(
    ("values", "term"), [(DAYS, "t"), (DAYS, "log(t)"), (DAYS.astype(str), "as.numeric(t)")]
)
def test_the_remedy_for_dates_is_to_count_days(values, term):
    with pytest.raises(sr.DataError, match=r"as\.numeric\(t\).* count days"):
        counts(values, term)


@pytest.mark.parametrize("make", [lambda t: t, lambda t: t.dt.date, lambda t: t - t[3]])
def test_a_record_of_dates_is_reproduced_from_their_text(make, tmp_path):
    days = pd.Series(pd.date_range("2021-01-01", periods=12, freq="5D"))
    data, path = pd.DataFrame({"y": days.dt.day, "t": make(days)}), tmp_path / "record.json"
    comparison = sr.compare("y ~ as.numeric(t)", data, cv=3, bootstrap=0)
    path.write_text(comparison.to_json(), encoding="utf-8")
    assert sr.reproduce(path, data).ok
    assert sr.reproduce(path, data.astype({"t": str})).ok
