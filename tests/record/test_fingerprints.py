import io

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from selreport.data.columns import read_column
from selreport.record.fingerprints import fingerprint, restore


def recorded(values):
    return fingerprint(read_column("v", pd.Series(values)))


def matches(values, mark):
    return restore(pd.Series(values), mark)[1]


def through_csv(values):
    text = pd.DataFrame({"v": values, "other": 1}).to_csv(index=False)
    return pd.read_csv(io.StringIO(text))["v"]


@pytest.mark.parametrize("scale", [1e-300, 1e-9, 3e-4, 1, 1e15, 1e30])
def test_csv_noise_never_flips_it_and_a_small_change_does(scale):
    values = np.random.RandomState(0).normal(size=20_000) * scale
    mark = recorded(values)
    assert matches(through_csv(values), mark)
    assert matches([float(f"{x:.15g}") for x in values], mark)  # as R and Excel write them
    assert matches([float(repr(x)[:18]) if 1e-4 < x < 1 else x for x in values.tolist()], mark)
    for at in range(0, len(values), 997):
        changed = values.copy()
        changed[at] *= 1 + 5e-9
        assert not matches(changed, mark)


@given(st.lists(st.floats(0.001, 1e12), min_size=1), st.integers(-8192, 8192))
def test_any_noise_within_the_margin_is_ignored(values, ulps):
    values = np.array([*values, 0.5, -4.0])
    assert matches((values.view(np.int64) + ulps).view(float), recorded(values))


def test_large_whole_numbers_are_told_apart():
    milliseconds = 1_700_000_000_000 + np.arange(500) * 977
    mark = recorded(milliseconds)
    assert matches(np.nextafter(milliseconds, 0), mark)
    milliseconds[7] += 1
    assert not matches(milliseconds, mark)


def test_empty_zero_and_infinite_cells_are_distinct():
    cells = [np.nan, 0.0, np.inf, -np.inf, 1e-300]
    for i, cell in enumerate(cells):
        mark = recorded([1.5, cell])
        assert [j for j, other in enumerate(cells) if matches([1.5, other], mark)] == [i]
    assert matches([-0.0, -np.nan], recorded([0.0, np.nan]))


def test_single_precision_survives_csv_but_rounding_to_it_is_a_change():
    values = np.random.RandomState(1).normal(size=50)
    single = values.astype(np.float32)
    restored, same = restore(through_csv(single), recorded(single))
    assert same
    assert (restored == single).all()
    assert not matches(values, recorded(single))
    assert not matches(single, recorded(values))


@pytest.mark.parametrize(
    "values",
    [
        pd.array([3, None, 1], "Int64"),
        pd.array([True, None, False], "boolean"),
        pd.Categorical([10, 2, None, 2], [10, 2]),
        pd.Categorical([0.5, 2.0, 0.3]),
        pd.Categorical(["2", "10", None], ["2", "10"]),
        pd.cut([1, 5, 20], [0, 2, 10, 30]),
        pd.to_datetime(["2020-01-02", "2019-05-06"]),
        ["b", "é", None, "a"],
        ["True", "False"],
    ],
)
def test_csv_loses_the_type_and_level_order_and_restore_brings_them_back(values):
    restored, same = restore(through_csv(values), recorded(values))
    before, after = read_column("v", pd.Series(values)), read_column("v", restored)
    assert same
    assert (after.kind, after.integer) == (before.kind, before.integer)
    assert list(map(str, after.levels)) == list(map(str, before.levels))
    np.testing.assert_array_equal(after.values, before.values)


def test_a_renamed_or_moved_label_is_a_change():
    mark = recorded(["a", "b", "a"])
    assert not matches(["a", "c", "a"], mark)
    assert not matches(["a", "a", "b"], mark)
    assert not matches([1, 2, 1], mark)
    assert not matches(["1", "n/a"], recorded([1, 2]))
