import io
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest

import selreport as sr


def through_csv(frame):
    return pd.read_csv(io.StringIO(frame.to_csv(index=False)))


@pytest.mark.parametrize(
    "form",
    [
        lambda d: d,
        through_csv,
        lambda d: d.convert_dtypes(),
        lambda d: d.astype(object),
        lambda d: d.astype({"y": float, "flag": int, "owner": "category"}),
        lambda d: d.assign(extra=np.nan, g=d["g"].cat.reorder_categories(["hi", "mid", "lo"])),
        lambda d: d.iloc[:, ::-1].set_axis(["same"] * len(d)),
        pl.from_pandas,
    ],
)
def test_the_same_data_in_another_form(saved, claims, comparison, form):
    outcome = sr.reproduce(saved, form(claims))
    assert outcome.differences == ()
    assert outcome
    assert repr(outcome).startswith("Reproduced")
    last = list(comparison)[-1]
    pd.testing.assert_series_equal(outcome.comparison[last].params, comparison[last].params)


@pytest.mark.parametrize(
    ("column", "row", "change"),
    [
        ("z", 0, lambda x: x * (1 + 1e-9)),
        ("y", 5, lambda x: x + 1),  # a dropped row
        ("years", 5, lambda x: x + 1e-6),
        ("x", 1, lambda x: np.nan),
        ("g", 2, lambda x: "lo" if x != "lo" else "hi"),
        ("flag", 3, lambda x: not x),
        ("owner", 4, lambda x: "person 9"),
    ],
)
def test_a_changed_cell_is_named_by_its_column(saved, claims, column, row, change):
    frame = claims.copy()
    frame.loc[row, column] = change(frame.loc[row, column])
    outcome = sr.reproduce(saved, frame)
    assert not outcome
    assert [d.subject for d in outcome.differences if d.kind == "data"] == [column]
    assert f"Column {column!r} has changed" in repr(pickle.loads(pickle.dumps(outcome)))


@pytest.mark.parametrize(
    ("change", "words", "reruns"),
    [
        (lambda d: d.iloc[::-1], "another order", True),
        (lambda d: d.iloc[1:], "89 rows, but had 90", True),
        (lambda d: d.iloc[:0], "0 rows", False),
        (lambda d: d.drop(columns="z"), "no column 'z'", False),
        (lambda d: pd.concat([d, d["z"]], axis=1), "2 columns named 'z'", False),
        (lambda d: d.assign(y=-d["y"]), "can't be run on this data", False),
        (lambda d: d.assign(x=[[1]] * len(d)), "Column 'x' has changed", False),
    ],
)
def test_larger_changes_are_reported_and_not_raised(saved, claims, change, words, reruns):
    outcome = sr.reproduce(saved, change(claims))
    assert outcome.data_changed
    assert words in repr(outcome)
    assert (outcome.comparison is not None) == reruns


def test_a_dot_means_the_recorded_columns_in_their_order(claims, save):
    comparison = sr.compare(["y ~ z", sr.nested("y ~ . - owner")], claims, cv=3, bootstrap=0)
    other = claims.iloc[:, ::-1].assign(leak=claims["y"]).drop(columns="owner")
    outcome = sr.reproduce(save(comparison), other)
    assert outcome.ok
    assert list(outcome.comparison) == list(comparison)


@pytest.mark.parametrize("part", ["zero", "dispersion"])
def test_a_dot_in_a_further_part_means_the_recorded_columns_too(claims, save, part):
    candidate = sr.Candidate("y ~ z", "hurdle_negbin", **{part: "~ ."})
    comparison = sr.compare(candidate, claims[["y", "z"]], cv=None, bootstrap=0)
    other = claims[["y", "z"]].assign(later=np.arange(len(claims)) % 7)
    assert sr.reproduce(save(comparison), other).ok


def test_the_recorded_event_is_kept_when_csv_loses_the_level_order(claims, save):
    sick = pd.Categorical(np.where(claims["y"] > 2, "ill", "well"), ["well", "ill"])
    frame = claims.assign(sick=sick)
    path = save(sr.compare("sick ~ x", frame, family="binomial", cv=3, bootstrap=0))
    outcome = sr.reproduce(path, through_csv(frame))
    assert outcome.ok
    assert outcome.comparison.best.event == "ill"


def test_unused_columns_do_not_decide_the_outcome_for_a_blank_row(claims, save):
    frame = claims.assign(y=claims["y"].where(claims["x"].notna()))
    comparison = sr.compare("y ~ x", frame, cv=3, bootstrap=0)
    assert sr.reproduce(save(comparison), frame[["x", "y"]]).ok
    assert sr.reproduce(save(comparison), frame).comparison.to_json() == comparison.to_json()
