import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from formulas.support import NEW, TRAIN, design_of
from numpy.testing import assert_allclose, assert_array_equal

from selreport.errors import DataError

TEXT = "y ~ g * flag + factor(k) + size + ns(x, 3) + cut(x, 3) + scale(z) + offset(log(w))"


def test_one_row_is_coded_as_it_was_in_training():
    design = design_of(TEXT)
    for i in range(8):
        row, _ = design.encoding.apply(TRAIN.iloc[[i]].drop(columns="y"))
        assert_allclose(row.dense()[0], design.dense()[i])
        assert row.offset[0] == design.offset[i]


@pytest.mark.parametrize(
    "convert",
    [
        lambda data: data.astype({"k": float, "flag": int, "size": str}),
        lambda data: data.astype({"k": "category", "flag": "category", "g": "category"}),
        lambda data: data.astype({"k": str}),
        lambda data: data.astype(object),
        lambda data: data.convert_dtypes(),
        lambda data: data.convert_dtypes(dtype_backend="pyarrow"),
        lambda data: data.assign(g=pd.Categorical(data.g, ["z", "c", "b", "a"])),
        pl.from_pandas,
    ],
)
def test_dtypes_of_new_rows_make_no_difference(convert):
    design = design_of(TEXT)
    assert_allclose(design.encoding.apply(convert(TRAIN))[0].dense(), design.dense())


@pytest.mark.parametrize("trained", [TRAIN.k.astype("category"), TRAIN.k.astype(str)])
def test_labels_match_numbers_by_value(trained):
    design = design_of("y ~ factor(k) + I(k == 6)", TRAIN.assign(k=trained))
    assert_array_equal(design.encoding.apply(TRAIN.astype({"k": float}))[0].dense(), design.dense())


def test_incomplete_rows_are_masked():
    design = design_of(TEXT)
    gaps = TRAIN.iloc[:4].assign(y=np.nan, g=["a", None, "c", "unseen"], w=[*TRAIN.w[:3], np.nan])
    later, complete = design.encoding.apply(gaps)
    assert complete.tolist() == [True, False, True, False]
    assert_allclose(later.dense(), design.dense()[[0, 2]])


@pytest.mark.parametrize("rows", [NEW.assign(g=np.nan), NEW.assign(x=None), NEW.iloc[:0]])
def test_no_complete_rows(rows):
    design = design_of(TEXT)
    later, complete = design.encoding.apply(rows)
    assert complete.tolist() == [False] * len(rows)
    assert later.dense().shape == later.sparse().shape == (0, design.shape[1])
    assert later.offset.shape == (0,)


def test_intercept_alone_keeps_the_number_of_rows():
    assert design_of("y ~ 1").encoding.apply(NEW[["g"]])[0].dense().tolist() == [[1]] * len(NEW)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"g": "d"}, "unseen level.*g = 'd'"),
        ({"k": 5}, "unseen level.*k = 5"),
        ({"x": 99}, "no level.*x = 99"),
        ({"w": 0}, "infinite.*w = 0"),
        ({"z": "n/a"}, "'z'"),
        ({"flag": 2}, "True or False"),
    ],
)
def test_unusable_new_values_are_named(change, message):
    with pytest.raises(DataError, match=message):
        design_of(TEXT).encoding.apply(TRAIN.assign(**change))


def test_a_comparison_accepts_any_label():
    later, _ = design_of("y ~ I(g == 'a')").encoding.apply(pd.DataFrame({"g": ["d", "a"]}))
    assert later.dense()[:, 1].tolist() == [0, 1]


@pytest.mark.parametrize(
    ("term", "expected"),
    [
        ("I(x - x.mean())", NEW.x - TRAIN.x.mean()),
        ("I(x - np.percentile(x, 30))", NEW.x - TRAIN.x.quantile(0.3)),
        ("I(x / x.std())", NEW.x / TRAIN.x.std()),
        ("I(x / np.std(x))", NEW.x / TRAIN.x.std(ddof=0)),
        ("I((x - median(x, na.rm = TRUE)) / sd(x))", (NEW.x - TRAIN.x.median()) / TRAIN.x.std()),
    ],
)
def test_summaries_are_those_of_the_training_rows(term, expected):
    assert_allclose(design_of(f"y ~ {term}").encoding.apply(NEW)[0].dense()[:, 1], expected)


def test_level_numbers_are_those_of_the_training_rows():
    later, _ = design_of("y ~ as.numeric(factor(size))").encoding.apply({"size": ["l"]})
    assert later.dense().tolist() == [[1, 3]]


def test_encoding_holds_no_rows():
    small, large = (design_of(TEXT, pd.concat([TRAIN] * times)).encoding for times in (1, 100))
    assert len(pickle.dumps(large)) < 1.1 * len(pickle.dumps(small))
