"""A constant column in a formula with no intercept is the intercept."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from procedures.paths.optimality import simulate

import selreport as sr

ALPHAS = [1, 0.1, 0.001]
NUMBERS = ["df", "aic", "cp", "cv", "boot_632plus"]


@settings(max_examples=12, deadline=None, derandomize=True)
@given(
    path=st.sampled_from([sr.ridge, sr.lasso, sr.elastic_net]),
    family=st.sampled_from(["gaussian", "poisson", "binomial"]),
    terms=st.permutations(["const", "x0", "x1", "x2"]),
    value=st.sampled_from([1, -2.5, 1e-6, 2024]),
)
def test_a_constant_column_is_free_wherever_it_stands(path, family, terms, value):
    data = simulate(family, 60, 3).assign(const=value)
    own, usual = (
        sr.compare(path(formula, ALPHAS), data, family=family, cv=3, bootstrap=5)
        for formula in ("y ~ 0 + " + " + ".join(terms), "y ~ x0 + x1 + x2")
    )
    assert_allclose(own.table[NUMBERS], usual.table[NUMBERS], rtol=1e-5)
    for ours, theirs in zip(own.table.index, usual.table.index, strict=True):
        beta = own[ours].params[["const", "x0", "x1", "x2"]] * [value, 1, 1, 1]
        assert_allclose(beta, usual[theirs].params, rtol=1e-5, atol=1e-7)


@pytest.mark.parametrize("path", [sr.ridge, sr.lasso])
def test_a_column_that_is_constant_in_one_training_set_is_its_intercept(path):
    data = simulate("gaussian", 30, 3).assign(near=np.r_[2.0, np.full(29, 3.0)])
    data["y"] += 100
    folds, candidate = np.arange(30) % 3, path("y ~ 0 + x0 + near + x1", 0.1)
    held_out = sr.compare(candidate, data, cv=folds, bootstrap=0).cv_predictions()
    for fold in range(3):
        alone = sr.compare(candidate, data[folds != fold], cv=None, bootstrap=0).best
        assert_allclose(held_out[folds == fold], alone.predict(data[folds == fold]), rtol=1e-6)


def test_a_search_fits_a_constant_column_as_the_intercept():
    data = simulate("gaussian", 60, 3).assign(const=2.0)
    data["y"] += 100
    for search in (sr.subsets, sr.stepwise, sr.best_subset):
        own, usual = (
            sr.compare(search(formula), data, cv=None, bootstrap=0).best
            for formula in ("y ~ 0 + x0 + const + x1 + x2", "y ~ x0 + x1 + x2")
        )
        assert_allclose(own.predict(data), usual.predict(data))


@pytest.mark.parametrize(("family", "y"), [("poisson", 0), ("binomial", 0), ("binomial", 1)])
@pytest.mark.parametrize("formula", ["y ~ x0 + x1", "y ~ 0 + x0 + const"])
def test_a_response_with_no_events_is_explained(family, y, formula):
    data = simulate("gaussian", 30, 3).assign(y=y, const=1)
    comparison = sr.compare(sr.lasso(formula, ALPHAS), data, family=family, cv=3, bootstrap=5)
    assert_allclose(comparison.best.predict(data), y, atol=1e-6)
    assert "no events" in comparison.to_html()
