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


SPANS = pd.DataFrame(
    {
        "y": 1.0,
        "start": DAYS,
        "end": DAYS + pd.to_timedelta([3, 0, 40], "D"),
        "at": DAYS + pd.to_timedelta([6, 2, 36], "h"),
        "at_once": DAYS + HOURS,
        "text": ["2021-01-01", "1969/12/31", "2021-3-1 10:00"],
        "british": ["01/02/2021", "31/12/1969", "01/02/2021"],
        "serial": [44197, 3, 25569],
        "zoned": DAYS.dt.tz_localize("Etc/GMT-1"),
    }
)


@pytest.mark.parametrize(
    ("term", "in_r"),
    [
        ("as.numeric(end - start)", [3, 0, 40]),
        ("as.numeric(at - start)", [6, 2, 36]),
        ("as.numeric(at_once - start)", [21600, 0, 129600]),
        ("as.numeric(at - start, units = 'days')", [1 / 4, 1 / 12, 3 / 2]),
        ("as.numeric(difftime(end, start, units = 'weeks'))", [3 / 7, 0, 40 / 7]),
        ("as.numeric(as.Date(text))", [18628, -1, 18687]),
        ("as.numeric(as.Date(british, '%d/%m/%Y'))", [18659, -1, 18659]),
        ("as.numeric(as.Date(serial, origin = '1899-12-30'))", [18628, -25566, 0]),
        ("as.numeric(as.Date(zoned))", [18627, -2, 18686]),
        ("as.integer(end - as.Date(text))", [3, 0, 40]),
        ("as.numeric(start - as.Date('2021-01-01'))", [0, -18629, 59]),
        ("I(as.numeric(start) - as.numeric(as.Date('2021-01-01')))", [0, -18629, 59]),
        ("as.numeric(start >= as.Date('2021-01-01'))", [1, 0, 1]),
        ("as.numeric(start == as.Date('2021-01-01'))", [1, 0, 0]),
        ("as.numeric(end > start)", [1, 0, 1]),
    ],
)
def test_dates_are_read_subtracted_and_compared_as_in_r(term, in_r):
    design = design_of(f"y ~ 0 + {term}", SPANS)
    assert_allclose(design.dense()[:, 0], in_r, rtol=1e-15)
    assert_allclose(design.encoding.apply(SPANS[2:])[0].dense()[:, 0], in_r[2:], rtol=1e-15)


@pytest.mark.parametrize(
    ("term", "remedy"),
    [
        ("as.numeric(as.Date(british))", "Give the format"),
        ("as.numeric(as.Date('2021-02-30') - start)", "is not a date"),
        ("as.numeric(as.Date(serial / 2))", "floor"),
        ("as.numeric(end - text)", r"Read text with as\.Date"),
        ("as.numeric(end - 1)", r"as\.numeric\(\) to use it with a number"),
        ("as.numeric(zoned - start)", "Make them alike"),
        ("as.numeric(difftime(end, start, units = 'years'))", "units must be"),
        ("I(end - start)", r"as\.numeric\(.*count days"),
    ],
)
def test_what_is_no_date_is_refused(term, remedy):
    with pytest.raises(sr.SelreportError, match=remedy):
        design_of(f"y ~ {term}", SPANS)


def test_a_saved_model_keeps_its_dates(tmp_path):
    days = pd.Series(pd.date_range("2021-01-01", periods=12, freq="5D"))
    data = pd.DataFrame({"y": days.dt.day, "t": days.astype(str)})
    formula = "y ~ as.numeric(as.Date(t) - as.Date('2021-01-01'))"
    fit = sr.compare(formula, data, family="gaussian", cv=3, bootstrap=0).best
    fit.save(tmp_path / "model.json")
    assert_allclose(sr.load(tmp_path / "model.json").predict(data), fit.fittedvalues)
