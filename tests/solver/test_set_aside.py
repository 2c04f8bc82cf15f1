"""Refits whose training rows lack a level, or hold one without events."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy.special import expit, logit
from statsmodels.api import families
from support import assert_same_numbers

import selreport as sr
from selreport.procedures.safeguards import largest_response
from selreport.solver import glm


def book(family, n=400, levels=30, seed=0):
    rng = np.random.RandomState(seed)
    share = 1 / np.arange(1, levels + 1)
    data = pd.DataFrame({"x": rng.normal(size=n), "h": rng.choice(list("abc"), n)})
    data["g"] = [f"level {i}" for i in rng.choice(levels, n, p=share / share.sum())]
    eta = 0.5 * data["x"] - 0.7
    data["y"] = {
        "binomial": 1 * (rng.rand(n) < expit(eta)),
        "poisson": rng.poisson(np.exp(eta)),
        "negbin": rng.poisson(np.exp(eta) * rng.gamma(1, 1, n)),
        "gamma": rng.gamma(2, np.exp(eta)),
        "gaussian": eta + rng.normal(size=n),
        "tweedie": rng.gamma(2 * rng.poisson(np.exp(eta))),
    }[family.partition("(")[0]]
    return data


@pytest.mark.parametrize("family", ["binomial", "poisson", "negbin", "gamma", "gaussian"])
@pytest.mark.parametrize("candidate", ["y ~ x + h + g", sr.nested("y ~ x + g"), "y ~ x + g * h"])
def test_they_equal_cold_fits_to_all_the_training_rows(family, candidate, monkeypatch):
    data = book(family, 200, 12)
    options = {"family": family, "cv": 4, "bootstrap": 12, "progress": False}
    warm = sr.compare(candidate, data, **options)
    monkeypatch.setattr(glm, "refine_apart", lambda *_: None)
    assert_same_numbers(warm, sr.compare(candidate, data, **options))


@pytest.mark.parametrize("family", ["tweedie", *(f"tweedie(power={p})" for p in (1.1, 1.5, 1.95))])
def test_a_tweedie_level_without_claims_ends_as_from_a_cold_start(family, monkeypatch):
    data = book(family, 200, 12)
    data.loc[data["g"] == "level 9", "y"] = 0
    options = {"family": family, "cv": 4, "bootstrap": 12, "progress": False}
    warm = sr.compare("y ~ x + g", data, **options)
    monkeypatch.setattr(glm, "refine_apart", lambda *_: None)
    assert_same_numbers(warm, sr.compare("y ~ x + g", data, **options))


@pytest.mark.parametrize("seed", range(3))
def test_under_the_log_link_only_the_levels_without_events_are_set_aside(seed, monkeypatch):
    data = book("binomial", 600, 12, seed)
    data["y"] *= np.arange(600) % 3 == 0
    if seed == 2:  # which puts the maximum on the edge
        data.loc[data["g"] == "level 11", "y"] = 1
    options = {"family": "binomial(log)", "cv": 4, "bootstrap": 12, "progress": False}
    cold, starts = glm.solve_cold, []
    monkeypatch.setattr(glm, "solve_cold", lambda *x: starts.append(len(x[1])) or cold(*x))
    warm, few = sr.compare("y ~ x + g", data, **options), sum(starts)
    monkeypatch.setattr(glm, "refine_apart", lambda *_: None)
    assert_same_numbers(warm, sr.compare("y ~ x + g", data, **options))
    assert seed == 2 or few < sum(starts) - few


@pytest.mark.parametrize("family", ["binomial", "tweedie(power=1.5)"])
def test_none_of_them_needs_a_cold_start(family, monkeypatch):
    cold, starts = glm.solve_cold, []
    monkeypatch.setattr(glm, "solve_cold", lambda *x: starts.append(len(x[1])) or cold(*x))
    comparison = sr.compare("y ~ x + g", book(family), family=family, cv=10, bootstrap=50)
    assert {"separation", "unseen_level"} <= {finding.code for finding in comparison.findings}
    assert starts == [1]  # the fit to all rows


def test_an_unseen_level_gets_the_average_of_the_finite_effects():
    data = book("binomial", levels=4)
    data.loc[data["g"] == "level 3", "y"] = 0
    data.loc[:9, "g"] = "new"
    train = np.arange(10, 400)
    comparison = sr.compare(
        "y ~ x + g", data, family="binomial", cv=[(train, np.arange(10))] * 2, bootstrap=0
    )
    finite = data[10:].query("g != 'level 3'")
    fit = smf.glm("y ~ x + g", finite, family=families.Binomial()).fit(tol=1e-12)
    mean = expit(logit(fit.predict(finite.assign(x=0))).mean() + fit.params["x"] * data["x"][:10])
    deviance = families.Binomial().deviance(data["y"][:10], mean) / 10
    assert comparison.table["cv"].item() == pytest.approx(deviance, rel=1e-7)


@pytest.mark.parametrize("n", [3, 16, 200])
def test_the_largest_response_is_that_of_each_training_set(n):
    y = np.random.RandomState(0).permutation(n) - n / 3
    comparison = sr.compare("y ~ 1", pd.DataFrame({"y": y}), cv=None, bootstrap=0)
    model = comparison.results.plan.procedures[0].model
    for train in [y < y.max(), y > y.min()], [y < 0, y < np.inf]:
        expected = [[np.abs(y[each]).max()] for each in train]
        np.testing.assert_array_equal(largest_response(model, 1 * np.array(train)), expected)
