"""A remote row that is predicted perfectly adds nothing, so the fit is that of the other rows."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import selreport as sr

FAMILIES = ["binomial", "binomial(probit)", "negbin", "hurdle_poisson", "multinomial", "ordinal"]


def falling(seed, family, n=200):
    """Return responses that fall steeply with x, so that a zero is certain far out."""
    rng = np.random.RandomState(seed)
    u, z = rng.normal(size=(2, n))
    latent = 0.5 - 0.8 * u - 0.4 * u**2 - 0.4 * u**3 + 0.4 * z + rng.logistic(size=n)
    y = np.digitize(latent, [0] if "binomial" in family else [-0.5, 1])
    if "negbin" in family or "poisson" in family:
        y = y * (1 + rng.poisson(1, n))
    return pd.DataFrame({"x": 50 + 10 * u, "z": z, "y": y, "rare": np.arange(n) % 20 == 7})


def with_code(data, code):
    return pd.concat([data, data[:1].assign(x=code, y=0)], ignore_index=True)


@pytest.mark.parametrize("family", FAMILIES)
@settings(max_examples=6)
@given(
    seed=st.integers(0, 50),
    case=st.sampled_from([("x", 1e10), ("poly(x, 3)", 9999), ("x + I(x**2)", 99999)]),
    separated=st.booleans(),
)
def test_the_maximum_is_that_without_the_row(family, seed, case, separated):
    data, formula = falling(seed, family), f"y ~ z + {case[0]} + rare"
    data.loc[data["rare"] & separated, "y"] = 0
    clean, coded = (
        sr.compare(formula, each, family=family, cv=None, bootstrap=0).table["loglik"].iloc[0]
        for each in (data, with_code(data, case[1]))
    )
    assert coded == pytest.approx(clean, abs=1e-4)


@pytest.mark.parametrize("family", ["poisson", "multinomial"])
def test_the_supremum_is_reached_where_the_coded_variable_separates(family):
    data = falling(0, family).assign(x=lambda d: np.maximum(d["x"] - 58, 0) / 10)
    data.loc[data["x"] > 0, "y"] = 0
    clean, coded = (
        sr.compare("y ~ x + z", each, family=family, cv=None, bootstrap=0).table["loglik"].iloc[0]
        for each in (data[data["x"] == 0].assign(x=0.0), with_code(data, 99999))
    )
    assert coded == pytest.approx(clean, abs=1e-3)


@pytest.mark.parametrize("as_subset", [False, True])
def test_each_row_is_left_out_as_if_the_remote_one_were_not_there(as_subset):
    data, formula = falling(1, "binomial"), "y ~ poly(x, 3) + z"
    candidates = sr.nested(formula + " + rare") if as_subset else formula
    options = {"family": "binomial", "cv": "loo", "bootstrap": 0}
    clean = sr.compare(formula, data, **options).table["cv"].iloc[0] * len(data)
    table = sr.compare(candidates, with_code(data, 9999), **options).table
    assert table["cv"].iloc[-1 - as_subset] * (len(data) + 1) == pytest.approx(clean, abs=1e-3)


def test_the_finding_names_the_value_and_claims_no_divergence():
    data = with_code(falling(1, "binomial"), 1e10)
    found = sr.compare("y ~ x + z", data, family="binomial", cv=None, bootstrap=0).findings
    (message,) = (each.message for each in found if each.code == "separation")
    assert message.startswith("In 1 row, the value of x lies so far beyond the others")
