import datetime
import pickle
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from selreport.data.columns import as_frame, read_columns
from selreport.errors import ArgumentError, DataError


def read(values, dtype=None):
    return read_columns(pd.DataFrame({"v": pd.Series(values, dtype=dtype)}), ["v"])["v"]


@pytest.mark.parametrize(
    ("values", "dtype"),
    [
        ([1.5, None, 3], "float64"),
        ([1.5, None, 3], "float32"),
        ([1.5, None, 3], "Float64"),
        ([1.5, None, 3], "double[pyarrow]"),
        ([1.5, np.nan, 3], "Sparse[float]"),
        ([1.5, pd.NA, 3], object),
        ([1.5, pd.NaT, 3], object),
        ([np.float32(1.5), " ", np.int8(3)], object),
        ([Decimal("1.5"), Decimal("NaN"), Decimal(3)], object),
        ([Decimal("1.5"), None, Decimal(3)], pd.ArrowDtype(pa.decimal128(4, 1))),
    ],
)
def test_numbers_read_alike(values, dtype):
    column = read(values, dtype)
    assert (column.kind, column.levels, column.integer) == ("number", (), False)
    assert column.values.dtype == np.float64
    assert_array_equal(column.as_numbers(), [1.5, np.nan, 3])
    assert_array_equal(column.missing, [False, True, False])


@pytest.mark.parametrize("dtype", ["Int8", "UInt64", "int64[pyarrow]", object])
def test_integers_are_marked(dtype):
    column = read([2, None, 3], dtype)
    assert column.integer
    assert_array_equal(column.values, [2, np.nan, 3])


@pytest.mark.parametrize("dtype", ["boolean", "bool[pyarrow]", object, "category"])
def test_bools_read_alike(dtype):
    column = read([True, None, False], dtype)
    assert column.kind == "bool"
    assert_array_equal(column.values, [1, np.nan, 0])


@pytest.mark.parametrize(
    "dtype",
    [
        None,
        object,
        "string[python]",
        "string[pyarrow]",
        pd.ArrowDtype(pa.string()),
        pd.ArrowDtype(pa.dictionary(pa.int32(), pa.string())),
        "category",
        pd.CategoricalDtype(["unused", "", "a", " ", "b"]),
    ],
)
def test_text_reads_alike(dtype):
    column = read(["b", None, "", "a", " ", "b"], dtype)
    assert (column.kind, column.levels) == ("text", ("a", "b"))
    assert_array_equal(column.values, [1, -1, -1, 0, -1, 1])


def test_a_categorical_keeps_its_order_and_labels():
    assert read(["lo", "hi"], pd.CategoricalDtype(["lo", "mid", "hi"])).levels == ("lo", "hi")
    assert read([10, 2, 10], "category").levels == (2, 10)
    bands = read(pd.cut([1, 7], [0, 5, 10]))
    assert (bands.kind, bands.levels) == ("text", (pd.Interval(0, 5), pd.Interval(5, 10)))


@pytest.mark.parametrize(
    "dtype", [object, "datetime64[ns]", "datetime64[ns, UTC]", "timestamp[ns][pyarrow]"]
)
def test_dates_are_known_as_dates(dtype):
    column = read([datetime.datetime(2021, 1, 2), None, datetime.datetime(2020, 5, 6)], dtype)
    assert column.kind == "date"
    assert_array_equal(column.values, [1, -1, 0])
    for use in (column.as_numbers, column.check_categorical):
        with pytest.raises(DataError, match=r"'v' holds dates.*2020-05-06.*row 2"):
            use()


def test_take_drops_levels_and_remembers_row_labels():
    frame = pd.DataFrame({"v": ["x", "1", "2", "n/a", None]}, index=list("pqrst"))
    column = read_columns(frame, ["v"])["v"].take(np.arange(1, 5)).take(np.array([2, 0, 3]))
    column = pickle.loads(pickle.dumps(column))
    assert column.levels == ("1", "n/a")
    assert_array_equal(column.values, [1, 0, -1])
    with pytest.raises(DataError, match=r"'n/a' \(row 's'\)"):
        column.check_categorical()


@pytest.mark.parametrize("dtype", ["float64", "Float64", "category"])
def test_later_edits_change_nothing(dtype):
    frame = pd.DataFrame({"v": pd.Series([1.0, 2.0], dtype=dtype)})
    column = read_columns(frame, ["v"])["v"]
    before = column.values.copy()
    frame.iloc[0, 0] = 2.0
    assert_array_equal(column.values, before)


def test_other_tables_are_converted():
    data = {"x": [1, None, 3], "g": ["b", "a", None]}
    categorical = pl.DataFrame(data, schema_overrides={"g": pl.Categorical})
    for table in (data, pl.DataFrame(data), categorical, pa.table(data)):
        columns = read_columns(as_frame(table), ["x", "g"])
        assert_array_equal(columns["x"].values, [1, np.nan, 3])
        assert columns["g"].levels == ("a", "b")
    enum = pl.DataFrame(data, schema_overrides={"g": pl.Enum(["b", "a"])})
    assert read_columns(as_frame(enum), ["g"])["g"].levels == ("b", "a")


def test_what_is_not_a_table_is_refused():
    with pytest.raises(ArgumentError, match="not ndarray"):
        as_frame(np.ones((3, 2)))
    with pytest.raises(ArgumentError, match="collect"):
        as_frame(pl.LazyFrame({"x": [1]}))
    with pytest.raises(DataError, match="same length"):
        as_frame({"x": [1], "y": [1, 2]})


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (["Income", "b"], "Did you mean 'Income'"),
        ([" income", "b"], "' income', with stray spaces"),
        (["\ufeffincome", "b"], "byte-order mark"),
        (["income", "income"], "2 columns named 'income'"),
        (["a", "b"], "columns are: 'a', 'b'"),
    ],
)
def test_a_bad_name_is_explained(labels, message):
    with pytest.raises(DataError, match=message):
        read_columns(pd.DataFrame([[1, 2]], columns=labels), ["income"])


def test_labels_are_reached_by_their_text_and_other_duplicates_are_harmless():
    frame = pd.DataFrame([[1, 2, 3]], columns=["a", 2020, "a"])
    assert read_columns(frame, ["2020"])["2020"].values.tolist() == [2]


@pytest.mark.parametrize(("values", "message"), [([[1], [2]], "lists"), ([1j, 2], "complex")])
def test_other_contents_are_refused(values, message):
    with pytest.raises(DataError, match=message):
        read(values)


def test_a_wide_frame_reads_as_its_columns_do_singly():
    frame = pd.DataFrame(np.arange(180.0).reshape(3, 60)).add_prefix("x")
    frame = frame.assign(x3=[1, 2, 3], x4=list("aba"), x5=[0.5, np.nan, 1], x6=[True, False, True])
    frame = frame.astype({"x7": "float32", "x8": "Float64", "x9": "category"})
    names = list(frame.columns[::-1])
    together = read_columns(frame, names)
    assert list(together) == names
    for name, column in together.items():
        alone = read_columns(frame, [name])[name]
        assert (column.kind, column.integer) == (alone.kind, alone.integer)
        np.testing.assert_array_equal(column.values, alone.values)
        assert not np.shares_memory(column.values, frame[name].to_numpy())
