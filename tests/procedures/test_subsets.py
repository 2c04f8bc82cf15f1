"""Nested sequences, all subsets and grids."""

import time
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from support import assert_same_numbers, dataset

import selreport as sr

CRITERIA_ONLY = {"cv": None, "bootstrap": 0}
# MuMIn: dredge(lm(y ~ x1 + x2 + x3 + x4, MASS::cement))$AICc
CEMENT = """
69.31239276 72.43771404 72.47502544 72.63410627 73.1913808 78.03971518 79.83668979 83.74498581
94.92954213 100.4107114 100.7370631 104.5217275 105.0785387 109.0090805 110.6264711 111.5368275
"""
# MuMIn: dredge(glm(Days ~ Eth * Age * Sex, poisson, MASS::quine))$AICc
QUINE = """
2063.941529 2077.447551 2094.389337 2184.117544 2198.721087 2202.636358 2213.365846 2237.60125
2323.561246 2343.585955 2347.775804 2388.058059 2454.755454 2469.737177 2484.536 2507.180921
2511.309767 2649.791104 2664.037617
"""


def numbers(n, p):
    values = np.random.RandomState(0).normal(size=(n, p + 1))
    return pd.DataFrame(values, columns=["y", *(f"x{j}" for j in range(p))])


def right_sides(candidates):
    table = sr.compare(candidates, dataset("MASS", "quine"), **CRITERIA_ONLY).table
    return [formula.removeprefix("Days ~ ") for formula in table["formula"]]


def test_cement_as_in_mumin():
    data = dataset("MASS", "cement")
    table = sr.compare(sr.subsets("y ~ x1 + x2 + x3 + x4"), data, **CRITERIA_ONLY).table
    np.testing.assert_allclose(np.sort(table["aicc"]), np.array(CEMENT.split(), float), atol=1e-6)
    assert table["aicc"].idxmin() == "y ~ x1 + x2"
    assert table["weight_aicc"].max() == pytest.approx(0.565711, abs=1e-6)


def test_interactions_as_in_mumin():
    candidates, data = sr.subsets("Days ~ Eth * Age * Sex"), dataset("MASS", "quine")
    table = sr.compare(candidates, data, family="poisson", **CRITERIA_ONLY).table
    assert len(table) == 19
    np.testing.assert_allclose(np.sort(table["aicc"]), np.array(QUINE.split(), float), atol=1e-5)


@pytest.mark.parametrize(
    ("candidates", "expected"),
    [
        (sr.nested("Days ~ Eth * Sex"), ["1", "Eth", "Eth + Sex", "Eth + Sex + Eth:Sex"]),
        (sr.nested("Days ~ 0 + Sex + Eth"), ["0 + Sex", "0 + Sex + Eth"]),
        (sr.nested("Days ~ 1"), ["1"]),
        (sr.subsets("Days ~ 1"), ["1"]),
        (sr.subsets("Days ~ Eth * Sex"), ["1", "Eth", "Sex", "Eth + Sex", "Eth + Sex + Eth:Sex"]),
        (sr.subsets("Days ~ Eth / Sex"), ["1", "Eth", "Eth + Eth:Sex"]),
        (sr.subsets("Days ~ 0 + Eth + Sex"), ["0 + Eth", "0 + Sex", "0 + Eth + Sex"]),
        (sr.subsets("Days ~ Eth + Sex + Age", max_terms=1), ["1", "Eth", "Sex", "Age"]),
        (sr.subsets("Days ~ Eth + Sex", max_terms=0), ["1"]),
        (sr.subsets("Days ~ Eth + Sex + Age", "Sex", 2), ["Sex", "Eth + Sex", "Sex + Age"]),
        (
            sr.subsets("Days ~ Eth * Sex + Age", keep=["Sex:Eth"]),
            ["Eth + Sex + Eth:Sex", "Eth + Sex + Age + Eth:Sex"],
        ),
    ],
)
def test_members(candidates, expected):
    assert right_sides(candidates) == expected


@pytest.mark.parametrize(
    ("formula", "family"),
    [
        ("Days ~ Eth * Age + x + offset(x / 9)", "poisson"),
        ("Days ~ Age * Lrn + x", "negbin"),  # an empty cell
        ("Days ~ Eth * x + poly(z, 2)", "gaussian"),
        ("Days ~ x + z + I(x - z)", "quasipoisson"),
        ("Days ~ 0 + Eth + Age + x", "poisson"),
        ("Days ~ Eth:Sex + Eth:x + z", "gaussian"),
        ("I(Days > 10) ~ Eth + Sex * z", "binomial"),
        ("I(Days + 1) ~ Eth + Age + x", "gamma"),
    ],
)
def test_each_row_equals_that_of_its_own_formula(formula, family):
    data = dataset("MASS", "quine")
    data["x"], data["z"] = np.random.RandomState(0).normal(size=(2, len(data)))
    options = {"family": family, "cv": 4, "bootstrap": 10}
    together = sr.compare(sr.subsets(formula), data, **options)
    alone = sr.compare(together.table["formula"].tolist(), data, **options)
    assert_same_numbers(together, alone)
    assert together.picks == alone.picks
    for name in together.table.index[1::3]:
        pd.testing.assert_series_equal(together[name].params, alone[name].params)


def test_too_many_subsets_are_refused_at_once():
    data, start = numbers(30, 300), time.process_time()
    with pytest.raises(sr.LimitError, match=r"1,048,576.*max_terms.*sr.stepwise"):
        sr.compare(sr.subsets("y ~ ."), data)
    assert time.process_time() - start < 1
    with pytest.raises(sr.LimitError):
        sr.compare(sr.subsets("y ~ ."), numbers(30, 21))
    few = sr.compare(sr.subsets("y ~ .", max_terms=2), numbers(30, 21), **CRITERIA_ONLY)
    assert len(few.table) == 1 + 21 + 210


def test_memory_does_not_grow_as_candidates_times_rows():
    data = numbers(5000, 10)
    tracemalloc.start()
    sr.compare(sr.subsets("y ~ ."), data, n_jobs=1, **CRITERIA_ONLY)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1024 * 5000 * 8


def test_grid():
    formulas = sr.grid("y ~ poly({x}, {d})", x=["x0", "x1"], d=range(1, 3))
    assert formulas == [f"y ~ poly({x}, {d})" for x in ("x0", "x1") for d in (1, 2)]
    assert sr.compare(formulas, numbers(20, 2), **CRITERIA_ONLY).table["df"].tolist() == [2, 3] * 2
    assert sr.grid("y ~ bs({x}, df={d})", x="x0", d=np.arange(4, 5)) == ["y ~ bs(x0, df=4)"]


def test_grid_writes_knots_in_full():
    formulas = sr.grid("y ~ bs(x0, knots={k})", k=[np.array([0.5]), (-0.5, 0.5), [-1, 0, 1]])
    assert sr.compare(formulas, numbers(40, 1), **CRITERIA_ONLY).table["df"].tolist() == [5, 6, 7]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: sr.subsets("Days ~ Eth + Sex", keep="Et"), "Did you mean 'Eth'"),
        (lambda: sr.subsets("Days ~ Eth + Sex", keep="Eth:Sex"), "not a term"),
        (lambda: sr.subsets("Days ~ Eth + Sex", keep=[1]), "Name terms"),
        (lambda: sr.subsets("Days ~ Eth * Sex", "Eth:Sex", 2), "keep needs 3 terms"),
        (lambda: sr.subsets("Days ~ Eth", max_terms=-1), "max_terms=-1"),
        (lambda: sr.subsets("Days ~ 0 + Eth", max_terms=0), "no intercept"),
        (lambda: sr.grid("y ~ poly(x, {d})", k=[1]), r"fields \['d'\]"),
        (lambda: sr.grid("y ~ poly(x, {d)", d=[1]), "unmatched"),
        (lambda: sr.grid("y ~ poly(x, {d})", d=[]), "no values"),
        (lambda: sr.grid("y ~ poly(x, {d:d})", d=["a"]), "can't be filled"),
        (lambda: sr.grid(["y ~ x"]), "text"),
        (lambda: sr.grid("y ~ poly(x, {d})", d=range(10**30)), "limit is 10,000"),
    ],
)
def test_bad_arguments(make, message):
    with pytest.raises(sr.SelreportError, match=message):
        right_sides(make())


@pytest.mark.parametrize(
    ("right", "keep", "expected"),
    [
        ("x0 + I(x0^2)", (), ["1", "x0", "I(x0^2)", "x0 + I(x0^2)"]),
        ("x0 + I(x0^2)", "x0", ["x0", "x0 + I(x0^2)"]),
        ("poly(x0, 2)", (), ["1", "poly(x0, 2)"]),
    ],
)
def test_a_square_is_tied_to_its_variable_only_by_keep_or_poly(right, keep, expected):
    table = sr.compare(sr.subsets(f"y ~ {right}", keep), numbers(20, 1), **CRITERIA_ONLY).table
    assert list(table.formula) == [f"y ~ {each}" for each in expected]
