"""A family that gives only what `Distribution` requires gets everything else."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import optimize, special

import selreport as sr
from selreport.errors import ArgumentError
from selreport.families import Distribution, parse


class Secant(Distribution):
    """The density exp(theta y) cos(theta) / (2 cosh(pi y / 2)), whose mean is tan(theta)."""

    name, kind = "secant", "continuous"
    links, mean_range = ("identity",), (-np.inf, np.inf)

    def check(self, y, weights, column):
        pass

    def variance(self, mu, shape, weights=None):
        return 1 + mu**2

    def variance_slope(self, mu, shape, weights=None):
        return 2 * mu

    def canonical(self, mu, shape, weights=None):
        return np.arctan(mu)

    def deviance(self, y, mu, shape, weights=None):
        return 2 * y * (np.arctan(y) - np.arctan(mu)) + np.log((1 + mu**2) / (1 + y**2))

    def log_saturated(self, y, nuisance, weights):
        return y * np.arctan(y) - np.log1p(y**2) / 2 - np.log(2 * np.cosh(np.pi * y / 2))

    def log_tail(self, q, mu, nuisance, weights, upper):
        side = -1 if upper else 1
        a = 0.5 + side * np.arctan(mu) / np.pi
        return np.log(special.betainc(a, 1 - a, special.expit(side * np.pi * q)))

    def sample(self, rng, mu, nuisance, weights):
        a = 0.5 + np.arctan(mu) / np.pi
        return np.log(rng.gamma(a) / rng.gamma(1 - a)) / np.pi


@pytest.fixture(autouse=True)
def registered(monkeypatch):
    monkeypatch.setitem(parse.DISTRIBUTIONS, "secant", Secant)
    monkeypatch.setitem(parse._FAMILY_SPELLINGS, "secant", "secant")


def test_it_is_fitted_and_ranked():
    rng = np.random.RandomState(0)
    x = rng.normal(size=200)
    y = Secant().sample(rng, 0.5 + 0.6 * x, None, None)

    def nll(beta):
        theta = np.arctan(beta[0] + beta[1] * x)
        return -np.sum(theta * y + np.log(np.cos(theta) / (2 * np.cosh(np.pi * y / 2))))

    data = pd.DataFrame({"x": x, "y": y})
    best = sr.compare("y ~ x", data, family=["gaussian", "secant"], rule="aic", bootstrap=10).best
    assert best.family == "secant(identity)"
    assert best.aic == pytest.approx(2 * optimize.minimize(nll, [0, 0]).fun + 4, abs=1e-6)


def test_statsmodels_need_not_have_it():
    assert parse.parse_family(sm.families.Poisson()).label == "poisson(log)"
    with pytest.raises(ArgumentError, match="statsmodels has no secant family"):
        parse.parse_family("secant").to_statsmodels()
