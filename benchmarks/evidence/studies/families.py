"""Whether family="auto" and the default rule find the family that the data came from."""

import numpy as np
import pandas as pd
from scipy.special import expit

import selreport as sr
from studies import page
from studies.monte_carlo import Claim, Estimate, predictors, replicate

ROWS, NEW_ROWS = 2000, 20_000
AS_WELL = 0.002  # in the mean loss on new rows: what eight needless parameters would cost


def _counts(rng, mu, alpha):
    return rng.poisson(rng.gamma(1 / alpha, alpha * mu) if np.any(alpha) else mu)


def _positive(rng, mu, alpha):
    y = _counts(rng, mu, alpha)
    while not y.all():
        y = np.where(y == 0, _counts(rng, mu, alpha), y)
    return y


def _ordinal(rng, mu):
    codes = np.searchsorted([0, 1, 2.5], np.log(mu) + rng.logistic(size=len(mu)))
    return pd.Categorical.from_codes(codes, list("abcd"), ordered=True)


def _multinomial(rng, mu):
    utility = np.outer([0, 1, -1], np.log(mu) - 1) + rng.gumbel(size=(3, len(mu)))
    return np.array(list("abc"))[utility.argmax(axis=0)]


# Each takes the means, and for the families with a zero part the rows that are not zero.
DRAWS = {
    "zi_poisson": lambda rng, mu, on: on * _counts(rng, mu, 0),
    "zi_negbin": lambda rng, mu, on: on * _counts(rng, mu, 0.5),
    "hurdle_poisson": lambda rng, mu, on: on * _positive(rng, mu, 0),
    "hurdle_negbin": lambda rng, mu, on: on * _positive(rng, mu, 0.5),
    "truncated_poisson": lambda rng, mu, on: _positive(rng, mu, 0),
    "truncated_negbin": lambda rng, mu, on: _positive(rng, mu, 0.5),
    "negbin1": lambda rng, mu, on: _counts(rng, mu, 1.5 / mu),
    "hurdle_gamma": lambda rng, mu, on: on * rng.gamma(2, mu / 2),
    "hurdle_lognormal": lambda rng, mu, on: on * mu * rng.lognormal(0, 0.7, len(mu)),
    "beta": lambda rng, mu, on: rng.beta(10 * mu / (mu + 3), 30 / (mu + 3)),
    "beta_binomial": lambda rng, mu, on: rng.binomial(
        10, rng.beta(5 * mu / (mu + 3), 15 / (mu + 3))
    ),
    "student_t": lambda rng, mu, on: np.log(mu) + rng.standard_t(4, len(mu)),
    "ordinal": lambda rng, mu, on: _ordinal(rng, mu),
    "multinomial": lambda rng, mu, on: _multinomial(rng, mu),
    "hurdle_beta": lambda rng, mu, on: on * rng.beta(10 * mu / (mu + 3), 30 / (mu + 3)),
}


def simulate(runs=30, families=tuple(DRAWS)):
    """Record the default pick, and its loss on new rows less that of the true family's fit."""

    def trial(rng):
        for family in families:
            data = predictors(rng, ROWS + NEW_ROWS, 2)
            x1, x2 = data.to_numpy().T
            on = rng.uniform(size=len(data)) > expit(0.7 * x2 - 0.8)
            data["y"] = DRAWS[family](rng, np.exp(1 + 0.5 * x1 - 0.3 * x2), on)
            formula = f"{'cbind(y, 10 - y)' if family == 'beta_binomial' else 'y'} ~ x1 + x2"
            picked = sr.compare(formula, data[:ROWS], family="auto", bootstrap=0).best.family
            regret, same = 0.0, picked.startswith(f"{family}(")
            if not same or family == "ordinal":
                both = sr.compare(
                    formula, data[:ROWS], family=[picked, family], cv=None, bootstrap=0
                )
                losses = both.evaluate(data[ROWS:])["loss"].to_numpy()
                regret = losses[0] - losses[-1]
            yield {"family": family, "same": same, "as well": regret < AS_WELL}

    return replicate("families", runs, trial)


def claims(results):
    text = "Share of runs in which the pick predicts as well as the true family"
    return [Claim(text, Estimate.of(results["as well"]), "above", 0.9)]


def section(results):
    shares = results.groupby("family", sort=False)[["same", "as well"]].mean()
    rows = [[f"`{name}`", *(f"{x:.0%}" for x in row)] for name, row in shares.iterrows()]
    text = f"""
        `family="auto"` and the default rule choose on {ROWS:,} rows from each family
        ({results["run"].nunique():,} runs). A pick predicts as well as the true family's fit if its
        mean loss on {NEW_ROWS:,} new rows is less than {AS_WELL} greater.
    """
    found = claims(results)
    header = ["True family", "Picked", "The pick predicts as well"]
    blocks = [page.prose(text), page.table(header, rows), page.claims_table(found)]
    return page.Section("Finding the family", blocks, found, {})
