"""How often the diagnostic findings fire on true models, and on plain violations.

Run `python benchmarks/thresholds.py [alarms|power|trivial|auto] [--runs N]`. Every run is seeded.
"""

import argparse
from collections import Counter

import numpy as np
import pandas as pd
from scipy.special import expit

import selreport as sr

CODES = (
    *("overdispersion", "excess_zeros", "misspecified", "few_rows", "few_events"),
    *("collinearity", "influential_rows", "poor_residuals", "poor_calibration", "total_off"),
)
FORMULA = "y ~ x + z + g"


def negbin(rng, mu, alpha):
    """Draw counts with variance mu + alpha mu^2."""
    return rng.poisson(rng.gamma(1 / alpha, alpha * mu))


def tweedie(rng, mu):
    """Draw amounts with power 1.5 and dispersion 2."""
    return rng.gamma(rng.poisson(np.sqrt(mu)), np.sqrt(mu))


def noise(rng, eta):
    """Draw a standard normal for each row."""
    return rng.normal(size=len(eta))


# Each case is a family to fit, and a way to draw the response from a linear predictor.
TRUE = {
    "gaussian": ("gaussian", lambda r, eta: eta + noise(r, eta)),
    "binary": ("binomial", lambda r, eta: r.binomial(1, expit(eta))),
    "rare binary": ("binomial", lambda r, eta: r.binomial(1, expit(3 * eta - 3))),
    "trials": ("binomial", lambda r, eta: r.binomial(8, expit(eta)) / 8),
    "poisson": ("poisson", lambda r, eta: r.poisson(np.exp(1 + eta))),
    "sparse poisson": ("poisson", lambda r, eta: r.poisson(np.exp(2 * eta - 2))),
    "negbin": ("negbin", lambda r, eta: negbin(r, np.exp(1 + eta), 0.5)),
    "gamma": ("gamma", lambda r, eta: r.gamma(2, np.exp(eta) / 2)),
    "skewed gamma": ("gamma", lambda r, eta: r.gamma(0.5, np.exp(eta) * 2)),
    "inverse_gaussian": ("inverse_gaussian", lambda r, eta: r.wald(np.exp(eta), 3)),
    "skewed inverse_gaussian": ("inverse_gaussian", lambda r, eta: r.wald(np.exp(eta), 0.5)),
    "lognormal": ("lognormal", lambda r, eta: np.exp(eta + 0.7 * noise(r, eta))),
    "tweedie": ("tweedie(power=1.5)", lambda r, eta: tweedie(r, np.exp(eta))),
}
WRONG = {
    "negbin as poisson": ("poisson", TRUE["negbin"][1]),
    "beta-binomial trials": (
        "binomial",
        lambda r, eta: r.binomial(8, r.beta(5 * expit(eta), 5 * expit(-eta))) / 8,
    ),
    "a fifth extra zeros": (
        "poisson",
        lambda r, eta: r.poisson(np.exp(1 + eta)) * (r.rand(len(eta)) > 0.2),
    ),
    "lognormal as gaussian": ("gaussian", TRUE["lognormal"][1]),
    "t(2) noise": ("gaussian", lambda r, eta: eta + r.standard_t(2, len(eta))),
    "one gross error": (
        "gaussian",
        lambda r, eta: eta + noise(r, eta) + 100 * (np.arange(len(eta)) == 0),
    ),
    "curved mean": ("gaussian", lambda r, eta: eta + eta**2 + 0.5 * noise(r, eta)),
}
TRIVIAL = {
    "dispersion 1.07": ("poisson", lambda r, eta: negbin(r, np.exp(1 + eta), 0.02)),
    "t(15) noise": ("gaussian", lambda r, eta: eta + r.standard_t(15, len(eta))),
    "slight curve": ("gaussian", lambda r, eta: eta + 0.1 * eta**2 + noise(r, eta)),
    "0.5% extra zeros": (
        "poisson",
        lambda r, eta: r.poisson(np.exp(1 + eta)) * (r.rand(len(eta)) > 0.005),
    ),
}


def simulate(draw, n, seed):
    """Return rows with a normal, a uniform and a three-level predictor."""
    rng = np.random.RandomState([seed, n])
    x, z, g = rng.normal(size=n), rng.uniform(-1, 1, n), rng.permutation(n) % 3
    y = draw(rng, 0.5 * x + 0.4 * z + 0.3 * (g - 1))
    return pd.DataFrame({"y": y, "x": x, "z": z, "g": np.array(list("abc"))[g]})


def rates(cases, sizes, runs):
    """Return the percentage of runs with each code, and with any."""
    table = {}
    for name, (family, draw) in cases.items():
        for n in sizes:
            trials, tally = np.full(n, 8) if "trials" in name else None, Counter()
            for seed in range(runs):
                data = simulate(draw, n, seed)
                comparison = sr.compare(
                    FORMULA, data, family=family, var_weights=trials, cv=None, bootstrap=0
                )
                codes = {finding.code for finding in comparison.findings} & set(CODES)
                # These two count the data, so they are never false.
                tally.update([*codes, *["any"] * bool(codes - {"few_rows", "few_events"})])
            table[name, n] = {code: 100 * tally[code] / runs for code in (*CODES, "any")}
    return pd.DataFrame(table).T


def auto(runs):
    """Return the percentage of runs in which family="auto" has the true family lowest by cv."""
    shares = {}
    for family in ("gamma", "inverse_gaussian", "lognormal", "negbin"):
        wins = 0
        for seed in range(runs):
            data = simulate(TRUE[family][1], 2000, seed)
            table = sr.compare(FORMULA, data, family="auto", bootstrap=0, seed=seed).table
            wins += table.loc[table["cv"].idxmin(), "family"].startswith(family)
        shares[family] = 100 * wins / runs
    return pd.Series(shares)


PARTS = {
    "alarms": lambda runs: rates(TRUE, (30, 100, 500, 2000), runs),
    "power": lambda runs: rates(WRONG, (100, 500), runs),
    "trivial": lambda runs: rates(TRIVIAL, (200_000,), max(runs // 50, 1)),
    "auto": auto,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", nargs="?", choices=PARTS)
    parser.add_argument("--runs", type=int, default=200)
    arguments = parser.parse_args()
    for part in [arguments.part] if arguments.part else PARTS:
        print(f"\n{part}, % of runs\n{PARTS[part](arguments.runs).round(1).to_string()}")
