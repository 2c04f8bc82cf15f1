"""Refits without a row that holds nearly all of some direction of the design."""

import numpy as np
import pandas as pd
import pytest

import selreport as sr


@pytest.mark.parametrize("lone_level", [False, True])
@pytest.mark.parametrize("as_subset", [False, True])
def test_a_polynomial_is_refitted_in_full_without_its_farthest_row(as_subset, lone_level):
    rng = np.random.RandomState(0)
    x = rng.uniform(0, 3, 100)
    y = np.sin(2 * x) + rng.normal(0, 0.2, 100)
    x[0] = 30
    data = pd.DataFrame({"x": x, "y": y, "rare": 1.0 * (np.arange(100) == 1)})
    folds = [(np.setdiff1d(np.arange(100), test), test) for test in np.split(np.arange(100), 10)]
    formula = "y ~ poly(x, 5)" + " + rare" * lone_level
    candidates = sr.nested(formula + " + cos(9 * x)") if as_subset else formula
    table = sr.compare(candidates, data, cv=folds, bootstrap=0).table
    far = np.polynomial.Polynomial.fit(x[10:], y[10:], 5)(30) - y[0]
    assert table["cv"].iloc[-1 - as_subset] == pytest.approx(far**2 / 100, rel=1e-5)


def test_several_predictors_never_hide_a_far_row_behind_the_least_norm():
    rng = np.random.RandomState(0)
    x = rng.uniform(0, 3, 200)
    data = pd.DataFrame({"x": np.r_[40, x[1:]], "y": np.sin(2 * x) + rng.standard_t(4, 200) / 5})
    options = {"loss": "mse", "cv": 10, "bootstrap": 0}
    cv = sr.compare("y ~ poly(x, 5)", data, family=["gaussian", "student_t"], **options).table["cv"]
    assert (cv > 1e6).all()
