"""Print how often the clustered tests reject a true null at 5%: python levels.py [data sets]."""

import sys
from itertools import product

import numpy as np
import pandas as pd

import selreport as sr

TESTED = ["y ~ a0", "y ~ x0", "y ~ a0 + a1 + a2", "y ~ x0 + x1 + x2"]


def pvalues(rng, family, count, unequal):
    """Test predictors that vary between groups (a) and within them (x), and have no effect."""
    sizes = np.maximum(2, rng.lognormal(np.log(13), 1, count).round()) if unequal else 20
    g = np.repeat(np.arange(count), np.asarray(sizes, dtype=int))
    data = {"g": g}
    for j in range(3):
        data[f"a{j}"] = rng.normal(size=count)[g]
        data[f"x{j}"] = rng.normal(size=len(g)) + rng.normal(size=count)[g] / 2
    effect = rng.normal(size=count)[g]
    data["y"] = {
        "gaussian": effect + rng.normal(size=len(g)),
        "binomial": 1 * (effect + rng.logistic(size=len(g)) > 0.5),
        "poisson": rng.poisson(np.exp(0.5 + effect / 2)),
    }[family]
    options = {"family": family, "groups": "g", "cv": None, "bootstrap": 0}
    comparison = sr.compare(["y ~ 1", *TESTED], pd.DataFrame(data), **options)
    return [comparison.anova(["y ~ 1", name]).pvalue.iloc[1] for name in TESTED]


if __name__ == "__main__":
    repeats = int(sys.argv[1]) if len(sys.argv) > 1 else 500
    cases = product((10, 20, 50), (False, True), ("gaussian", "binomial", "poisson"))
    for seed, (count, unequal, family) in enumerate(cases):
        rng = np.random.default_rng(seed)
        found = np.array([pvalues(rng, family, count, unequal) for _ in range(repeats)])
        rates = (100 * (found < 0.05).mean(axis=0)).round(1)
        sys.stdout.write(f"{count} {unequal=} {family} {rates} NaN {np.isnan(found).mean():.1%}\n")
        sys.stdout.flush()
