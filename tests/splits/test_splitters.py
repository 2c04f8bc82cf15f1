import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn import model_selection as sk
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GroupKFold, cross_val_predict
from support import simulated

import selreport as sr
from selreport.data.sample import build_sample
from selreport.errors import ArgumentError, LimitError
from selreport.splits import splitters
from selreport.splits.parse import make_folds

Y = np.arange(24.0) % 2
GROUPS = np.arange(24) // 3


def folds(cv, seed=0, **arguments):
    frame = pd.DataFrame({"y": Y})
    sample = build_sample(frame, ["y"], **arguments)
    return make_folds(
        cv, sample, frame, y=Y, stratify=True, seed=seed, groups=arguments.get("groups")
    )


def positions(splits):
    block = splits.block(0, len(splits))
    return [
        (np.flatnonzero(train).tolist(), np.flatnonzero(test).tolist())
        for train, test in zip(block.train, block.test, strict=True)
    ]


@pytest.mark.parametrize(
    ("splitter", "groups", "repeats", "partition"),
    [
        (sk.StratifiedKFold(4), None, 1, True),
        (sk.GroupKFold(4), GROUPS, 1, True),
        (sk.TimeSeriesSplit(3), None, 1, False),
        (sk.RepeatedKFold(n_splits=3, n_repeats=4, random_state=0), None, 4, False),
    ],
)
def test_a_splitter_gives_its_own_splits(splitter, groups, repeats, partition):
    expected = [(a.tolist(), b.tolist()) for a, b in splitter.split(Y, Y, groups)]
    splits = pickle.loads(pickle.dumps(folds(splitter, groups=groups)))
    assert positions(splits) == expected
    assert splits.sizes.tolist() == [len(test) for _, test in expected]
    assert (splits.repeats, splits.is_partition, splits.own) == (repeats, partition, True)
    for pairs in (expected, splitter.split(Y, Y, groups)):
        assert folds(pairs, groups=groups).fingerprint == splits.fingerprint


@pytest.mark.parametrize("state", [None, np.random.RandomState(0)])
def test_a_random_splitter_repeats_itself(state):
    splitter = sk.KFold(3, shuffle=True, random_state=state)
    assert folds(splitter).fingerprint == folds(splitter).fingerprint
    assert splitter.random_state is state


def test_repeated_positions_and_frequency_weights_multiply():
    splits = folds([([0, 0, 1], [2]), (Y == 1, Y == 0)], freq_weights=[200] * 24)
    block = splits.block(0, 2)
    assert block.train[:, :3].tolist() == [[400, 200, 0], [0, 200, 0]]
    assert splits.sizes.tolist() == [200, 2400]


def test_a_splitter_is_applied_again_inside_a_training_set():
    splits = folds(sk.TimeSeriesSplit(3))
    inner = splits.within(splits.block(1, 2).train[0], 0)
    expected = sk.TimeSeriesSplit(3).split(range(12))
    assert positions(inner) == [(a.tolist(), b.tolist()) for a, b in expected]


@pytest.mark.parametrize("as_list", [False, True])
def test_fixed_splits_are_cut_down_to_a_training_set(as_list):
    splitter = sk.PredefinedSplit(np.arange(24) % 4)
    splits = folds(list(splitter.split()) if as_list else splitter)
    outer = splits.block(0, 4)
    inner = splits.within(outer.train[0], 0).block(0, 9)
    assert_array_equal(inner.test, outer.test[1:])
    assert_array_equal(inner.train, outer.train[1:] * outer.train[0])


@pytest.mark.parametrize(
    ("cv", "message"),
    [
        ([([0], [3]), ([], [3])], "Split 2 of cv has an empty training set"),
        ([([0], [])], "empty test set"),
        ([([0, 3], [3])], "both trains on and tests row 3"),
        ([([0], [24])], "holds 24"),
        ([([-1], [3])], "holds -1"),
        ([([0.5], [3])], "holds 0.5"),
        ([(["a"], [3])], "holds 'a'"),
        ([([0], [3], [6])], "pair"),
        ([([0], [3])], "1 split"),
        ([([0], [1])], "splits a group"),
        (sk.GroupKFold(9), "GroupKFold could not split"),
        (sk.KFold, "can't be used"),
    ],
)
def test_bad_splits_are_refused(cv, message):
    with pytest.raises(ArgumentError, match=message):
        folds(cv, groups=GROUPS)


def test_an_endless_splitter_is_stopped(monkeypatch):
    monkeypatch.setattr(splitters, "MAX_SPLITS", 50)
    with pytest.raises(LimitError, match="50 splits"):
        folds(sk.LeavePOut(12))


YEARS = np.repeat([2023, 2022, 2021, 2020], 15)


@pytest.mark.parametrize(
    "labels",
    [YEARS, YEARS.astype(str), pd.to_datetime(YEARS.astype(str)), pd.Categorical(YEARS)],
)
def test_a_splitter_sees_the_users_own_labels(labels):
    seen = []

    class Forward:
        def split(self, X, y, groups):
            seen.append(groups)
            for label in np.unique(groups)[1:]:
                yield np.flatnonzero(groups < label), np.flatnonzero(groups == label)

    data = simulated("gaussian", 60).assign(year=labels)
    data.loc[3, "x"] = np.nan
    comparison = sr.compare("y ~ x", data, groups="year", cv=Forward())
    np.testing.assert_array_equal(seen[0], np.delete(np.asarray(labels), 3))
    assert comparison.cv_predictions().isna().tolist() == (np.delete(YEARS, 3) == 2020).tolist()


def test_a_group_splitter_gives_the_folds_that_it_gives_scikit_learn():
    data = simulated("gaussian", 60)
    groups = np.random.RandomState(0).permutation(np.resize(list("qwertyuiopas"), 60))
    splitter = GroupKFold(4)
    ours = sr.compare("y ~ x", data, groups=groups, cv=splitter).cv_predictions()
    theirs = cross_val_predict(
        LinearRegression(), data[["x"]], data["y"], groups=groups, cv=splitter
    )
    np.testing.assert_allclose(ours, theirs)
