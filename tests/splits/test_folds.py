import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from selreport.data.sample import build_sample
from selreport.errors import LimitError, SelreportError
from selreport.splits.parse import make_folds
from selreport.splits.resamples import make_resamples


def sample_of(y, **arguments):
    frame = pd.DataFrame({"y": np.asarray(y, dtype=float)})
    return build_sample(frame, ["y"], **arguments), frame


def folds(cv, y, stratify=False, seed=0, **arguments):
    sample, frame = sample_of(y, **arguments)
    return make_folds(cv, sample, frame, y=sample.columns["y"].values, stratify=stratify, seed=seed)


def everything(splits):
    return splits.block(0, len(splits))


@given(st.integers(2, 12), st.lists(st.booleans(), min_size=12, max_size=60), st.integers(0, 99))
def test_stratified_folds_are_an_even_partition(k, y, seed):
    y = np.array(y, dtype=int)
    splits = folds(k, y, stratify=True, seed=seed)
    block = everything(splits)
    assert block.train.dtype == block.test.dtype == np.uint8
    assert (block.train + block.test == 1).all()
    assert (block.test.sum(axis=0) == 1).all()
    assert_array_equal(splits.sizes, block.test.sum(axis=1))
    assert max(np.ptp(splits.sizes), np.ptp(block.test @ y), np.ptp(block.test @ (1 - y))) <= 1
    assert splits.fingerprint == folds(k, 1 - y, stratify=True, seed=seed).fingerprint
    assert_array_equal(pickle.loads(pickle.dumps(splits)).block(1, 99).test, block.test[1:])


def test_folds_follow_from_the_raw_bits_of_the_seed():
    raw = np.random.PCG64(np.random.SeedSequence(7, spawn_key=(0,))).random_raw(11).tolist()
    expected = [sorted(raw).index(value) % 3 for value in raw]
    splits = folds(3, range(11), seed=7)
    assert everything(splits).test.argmax(axis=0).tolist() == expected
    assert splits.fingerprint != folds(3, range(11), seed=8).fingerprint


@pytest.mark.parametrize("stratify", [False, True])
def test_groups_stay_together_in_balanced_folds(stratify):
    random = np.random.RandomState(0)
    groups = random.permutation(np.repeat(np.arange(120), random.randint(1, 12, 120)))
    y = (groups % 12 == 0) & (random.rand(groups.size) < 0.6)
    splits = folds(5, y, stratify, groups=groups)
    test = everything(splits).test
    assert pd.Series(test.argmax(axis=0)).groupby(groups).nunique().max() == 1
    assert np.ptp(splits.sizes) <= 3
    assert splits.fingerprint != folds(5, y, stratify, seed=1, groups=groups).fingerprint
    if stratify:
        assert np.ptp(test @ y.astype(int)) <= 3


def test_a_huge_group_gets_a_fold_to_itself():
    assert sorted(folds(3, range(70), groups=[0] * 50 + list(range(1, 21))).sizes) == [10, 10, 50]


@given(st.lists(st.integers(0, 400), min_size=3, max_size=9), st.booleans())
def test_frequency_weights_give_the_folds_of_repeated_rows(counts, stratify):
    counts = np.array([*counts, 5])
    y = np.arange(counts.size) % 2
    weighted = everything(folds(5, y, stratify, freq_weights=counts))
    repeated = everything(folds(5, np.repeat(y, counts), stratify))
    starts = (np.cumsum(counts) - counts)[counts > 0]
    assert_array_equal(weighted.test, np.add.reduceat(repeated.test.astype(int), starts, axis=1))
    assert_array_equal(weighted.train, np.add.reduceat(repeated.train.astype(int), starts, axis=1))


def test_leave_one_out():
    splits = folds("loo", range(3), freq_weights=[2, 1, 10**9])
    assert_array_equal(everything(splits).test, np.eye(3))
    assert_array_equal(everything(splits).train, [2, 1, 10**9] - np.eye(3))
    assert (splits.multiplicity.tolist(), splits.sizes.tolist()) == ([2, 1, 10**9], [1, 1, 1])
    grouped = folds("loo", range(3), groups=list("aba"), freq_weights=[2, 1, 3])
    assert everything(grouped).test.tolist() == [[2, 0, 3], [0, 1, 0]]
    assert grouped.multiplicity.tolist() == [1, 1]


def test_leave_one_out_is_lazy():
    splits = folds("loo", np.zeros(10**6))
    assert np.flatnonzero(splits.block(999_998, 999_999).train == 0).tolist() == [999_998]
    assert len(splits.fingerprint) == 64


def test_labels_move_whole_rows():
    splits = folds(["b", "a", "b", "z"], [1, 2, 3, np.nan], freq_weights=[2, 3, 4, 5])
    assert everything(splits).test.tolist() == [[0, 3, 0], [2, 0, 4]]
    assert (splits.kind, splits.own, splits.is_partition) == ("labels", True, True)
    assert folds(None, range(3)) is None


@pytest.mark.parametrize(("cv", "inner"), [(2, 10), (3, 3), (20, 20), (21, 10), ("loo", 10)])
def test_inner_folds_partition_the_training_set(cv, inner):
    y = np.arange(80) % 2
    outer = folds(cv, y, stratify=True)
    counts = outer.block(0, 1).train[0]
    block = everything(outer.within(counts, 1))
    assert len(block.test) == inner
    assert_array_equal(block.test.sum(axis=0), counts)
    assert (block.train + block.test == counts).all()
    assert np.ptp(block.test @ y) <= 1


def test_inner_folds_keep_labels_and_groups():
    labels = np.arange(60) % 4
    outer = everything(splits := folds(labels, range(60)))
    assert_array_equal(everything(splits.within(outer.train[1], 0)).test, outer.test[[0, 2, 3]])
    many = np.arange(60) % 30
    for splits in (folds(many, range(60)), folds("loo", range(60), groups=many)):
        test = everything(splits.within(splits.block(0, 1).train[0], 0)).test
        assert len(test) == 10
        assert_array_equal(test[:, :30], test[:, 30:])
    few = folds("loo", range(4))
    assert len(few.within(few.block(0, 1).train[0], 0)) == 3


def test_bootstrap_copies_share_an_inner_fold():
    counts = make_resamples(1, sample_of(range(50))[0], seed=0).block(0, 1).train[0]
    block = everything(folds(5, range(50)).within(counts, 0, together=True))
    assert_array_equal(block.test.sum(axis=0), counts)
    assert not (block.train * block.test).any()


def test_only_draws_of_one_observation_are_tied_under_frequency_weights():
    splits = folds(5, range(3), freq_weights=[1, 500, 500])
    test = everything(splits.within(np.array([4, 480, 517]), 0, together=True)).test
    assert test.sum(axis=0).tolist() == [4, 480, 517]
    assert test[:, 0].max() == 4
    assert test[:, 1:].min() > 50


@pytest.mark.parametrize(
    ("cv", "arguments", "message"),
    [
        (7, {}, "more folds than the 6 rows"),
        (4, {"groups": list("aabbcc")}, "more folds than the 3 groups"),
        ("loo", {"groups": [1] * 6}, "at least 2 groups"),
        (1, {}, "too few folds"),
        (True, {}, "cv=True"),
        (0.2, {}, "cv=0.2"),
        ("LOO", {}, "Did you mean 'loo'"),
        (object(), {}, "no split method"),
        ([1] * 6, {}, "same fold label"),
        ([1, 2], {}, "length 2"),
        ([1, 1, 1, 2, 2, 2], {"groups": list("aabbcc")}, "tests row 3 and trains on row 2"),
        (3, {"seed": -1}, "seed"),
    ],
)
def test_bad_folds_are_refused(cv, arguments, message):
    with pytest.raises(SelreportError, match=message):
        folds(cv, range(6), **arguments)


def test_too_many_copies_are_refused():
    with pytest.raises(LimitError, match="cv='loo'"):
        folds(10, range(2), freq_weights=[1, 10**12])
