"""Data with a known model, on which the rules and losses compete."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit

import selreport as sr
from studies.monte_carlo import formula, predictors

OUTLIERS = 3
RESPONSES = {
    "gaussian": lambda rng, eta: eta + rng.standard_normal(len(eta)),
    "binomial": lambda rng, eta: rng.binomial(1, expit(eta)),
    "poisson": lambda rng, eta: rng.poisson(np.exp(1 + eta)),
    "negbin": lambda rng, eta: rng.poisson(np.exp(1 + eta) * rng.gamma(4, 1 / 4, len(eta))),
    "gamma": lambda rng, eta: np.exp(eta) * rng.gamma(3, 1 / 3, len(eta)),
    "lognormal": lambda rng, eta: np.exp(eta + 0.6 * rng.standard_normal(len(eta))),
}


@dataclass(frozen=True)
class Scenario:
    """A true model, the candidates, and the losses to try besides the default."""

    name: str
    family: str
    slopes: tuple
    n: int
    losses: tuple
    families: tuple = ()  # the rivals, where the family is in question
    subsets: bool = False
    spoil: Callable | None = None

    def draw(self, rng, n):
        """Return clean rows."""
        data = predictors(rng, n, len(self.slopes))
        return data.assign(y=RESPONSES[self.family](rng, data.to_numpy() @ self.slopes))

    def training_rows(self, rng):
        data = self.draw(rng, self.n)
        if self.spoil:
            self.spoil(data, rng.choice(self.n, OUTLIERS, replace=False), rng)
        return data

    def compare(self, data, **options):
        candidates = (sr.subsets if self.subsets else sr.nested)(formula(len(self.slopes)))
        return sr.compare(candidates, data, family=list(self.families) or self.family, **options)

    def is_true(self, table):
        """Mark the rows with the true family where that is in question, else the true terms."""
        if self.families:
            return table["family"].str.startswith(self.family)
        return table["formula"] == formula(np.count_nonzero(self.slopes))


def shift_response(data, rows, rng):
    data.loc[rows, "y"] += rng.choice([-12, 12], len(rows))


def inflate_response(data, rows, rng):
    data.loc[rows, "y"] = 10 * data.loc[rows, "y"].clip(lower=1)


def inflate_predictor(data, rows, rng):
    data.loc[rows, "x1"] *= 10


def _spoilt(scenario, how, spoil):
    return replace(scenario, name=f"{scenario.name}, {how}", spoil=spoil)


_USELESS = (0,) * 4
_GAUSSIAN = ("nll", "mae")
STRONG = Scenario("Strong", "gaussian", (1, 0.7, 0.5, *_USELESS), 100, _GAUSSIAN)
WEAK = replace(STRONG, name="Weak", slopes=(0.3, 0.25, 0.2, *_USELESS))
LOGISTIC = Scenario("Logistic", "binomial", (1, 0.7, 0.5, *_USELESS), 200, ("brier", "zero_one"))
POISSON = Scenario("Poisson", "poisson", (0.4, 0.3, 0.2, *_USELESS), 100, ("mse", "mae"))
TERMS = (
    STRONG,
    replace(STRONG, name="Strong, large", n=1000),
    replace(STRONG, name="Subsets", slopes=(0.7, 0.5, 0, 0), subsets=True),
    WEAK,
    replace(STRONG, name="Tapering", slopes=tuple(0.6 / j for j in range(1, 8))),
    LOGISTIC,
    POISSON,
)
TERMS_WITH_OUTLIERS = (
    _spoilt(STRONG, "y ± 12", shift_response),
    _spoilt(STRONG, "10 x1", inflate_predictor),
    _spoilt(LOGISTIC, "10 x1", inflate_predictor),
    _spoilt(POISSON, "10 y", inflate_response),
)

_COUNTS = ("poisson", "negbin", "gaussian(log)")
_AMOUNTS = ("gamma", "lognormal", "inverse_gaussian", "gaussian(log)")
COUNTS = Scenario("Poisson family", "poisson", (0.5,), 200, ("mse", "mae"), _COUNTS)
NEGBIN = replace(COUNTS, name="Negbin family", family="negbin")
GAMMA = Scenario("Gamma family", "gamma", (0.5,), 200, ("mse", "mae"), _AMOUNTS)
FAMILIES = (COUNTS, NEGBIN, GAMMA, replace(GAMMA, name="Lognormal family", family="lognormal"))
FAMILIES_WITH_OUTLIERS = (
    _spoilt(NEGBIN, "10 y", inflate_response),
    _spoilt(GAMMA, "10 y", inflate_response),
    _spoilt(GAMMA, "10 x1", inflate_predictor),
)
