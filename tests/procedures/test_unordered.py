"""A collection with no order of its own gives the same table however it is walked."""

from collections.abc import Set

import numpy as np
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from support import small

import selreport as sr
from selreport.procedures.candidates import entries

ITEMS = [
    "y ~ x",
    frozenset({"y ~ e", "y ~ k", "y ~ b"}),
    sr.Candidate("y ~ x", sm.families.Gamma()),
    sr.Candidate("y ~ x", sm.families.Poisson()),
    sr.Candidate("y ~ x", ["poisson", "negbin"]),
    sr.Candidate("y ~ x", offset=np.r_[np.zeros(999), 1, np.zeros(999)]),
    sr.Candidate("y ~ x", offset=np.zeros(1999)),
    sr.nested("y ~ x"),
    sr.lasso("y ~ x", [1, 2]),
    sr.lasso("y ~ x", [1, 3]),
]


class Walked(frozenset):
    """A set in the order that some hash seed might give it."""

    def __init__(self, items):
        self.items = items

    def __iter__(self):
        return iter(self.items)


@given(st.permutations(ITEMS))
def test_a_set_of_candidates_has_one_order(items):
    def order(candidates):
        return [e.candidate if e.candidate in ITEMS else e.candidate.formula for e in candidates]

    assert order(entries(Walked(items))) == order(entries(Walked(ITEMS)))


@given(st.permutations([2, 10, "x", "z"]))
def test_a_set_of_values_in_a_grid_has_one_order(values):
    assert sr.grid("{v}", v=Walked(values)) == ["2", "10", "x", "z"]


def test_the_keys_of_a_dict_keep_their_order():
    keys = dict.fromkeys(["y ~ x", "y ~ e"]).keys()
    assert isinstance(keys, Set)
    assert [entry.candidate.formula for entry in entries(keys)] == ["y ~ x", "y ~ e"]


def test_a_set_of_families_is_refused():
    with pytest.raises(sr.ArgumentError, match="as a family"):
        sr.compare("k ~ x", small(), family=frozenset({"poisson", "negbin"}))
