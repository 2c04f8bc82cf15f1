"""The share of rows in a resample, and the .632 and .632+ estimates under overfitting.

To count resamples from outside, one row gets a huge response and an indicator of its own. Under
overfitting .632+ still leans low: it caps the left-out error at the no-information rate, so chance
pulls it down more than up.
"""

import numpy as np
import pandas as pd

import selreport as sr
from studies import page
from studies.monte_carlo import Claim, Estimate, estimates, formula, predictors, replicate

RESAMPLES, N, CHANCE = 200, 40, 0.5
ESTIMATORS = {"boot_632plus": ".632+", "boot_632": ".632", "cv": "10-fold", "train_err": "training"}


def inclusion(runs=25, sizes=(10, 30, 100, 300)):
    """Count the resamples that hold one marked row: just those in which its indicator wins."""

    def trial(rng):
        for n in sizes:
            marked = 1.0 * (np.arange(n) == rng.randint(n))
            data = pd.DataFrame({"marked": marked, "y": 1000 * marked + rng.standard_normal(n)})
            options = {"cv": None, "bootstrap": 0, "rule": "bic", "seed": rng.randint(2**31 - 1)}
            comparison = sr.compare(["y ~ 1", "y ~ marked"], data, **options)
            wins = comparison.validate(bootstrap=RESAMPLES).bootstrap_frequencies
            yield {"n": n, "share": wins["y ~ marked"]}

    return replicate("inclusion", runs, trial)


def overfitting(runs=60, sizes=(2, 5, 10, 20, 30)):
    """Classify coin tosses from noise, so that every classifier's true error is a half."""

    def trial(rng):
        data = predictors(rng, N, max(sizes)).assign(y=rng.binomial(1, CHANCE, N))
        candidates = [formula(p) for p in sizes]
        options = {"family": "binomial", "loss": "zero_one"}
        table = sr.compare(candidates, data, cv=10, **options).table
        plain = sr.compare(candidates, data, cv=np.arange(N) % 10, bootstrap=0, **options).table
        kept = table[[*ESTIMATORS, "boot_loo"]].assign(p=sizes, unstratified=plain["cv"])
        return kept.to_dict("records")

    return replicate("overfitting", runs, trial)


def simulate():
    return inclusion(), overfitting()


def chance_of_inclusion(n):
    return 1 - (1 - 1 / n) ** n


def inclusion_claims(results):
    text = "Resamples that hold a given row of {}, against 1 - (1 - 1/n)ⁿ"
    shares = estimates(results["share"], results["n"])
    return [Claim(text.format(n), e, "near", chance_of_inclusion(n)) for n, e in shares.items()]


def overfitting_claims(results):
    p = results["p"].max()
    rows = results[results["p"] == p]
    gain = Estimate.of((rows["boot_632"] - CHANCE).abs() - (rows["boot_632plus"] - CHANCE).abs())
    where = f"with {p} predictors"
    return [
        Claim(f"`boot_loo` {where}", Estimate.of(rows["boot_loo"]), "near", CHANCE),
        Claim(f"`cv` {where}", Estimate.of(rows["cv"]), "near", CHANCE),
        Claim(
            f"`boot_632` {where}, against 0.632 of the truth",
            Estimate.of(rows["boot_632"]),
            "near",
            0.632 * CHANCE,
        ),
        Claim(f"How much nearer the truth `boot_632plus` is {where}", gain, "above", 0.1),
    ]


def section(results):
    shares, errors = results
    figure, axes = page.panels("A row is in a resample", "Classifying coin tosses")
    grid = np.geomspace(shares["n"].min(), shares["n"].max())
    page.theory(axes[0], grid, chance_of_inclusion(grid), "exact")
    measured = {"measured": estimates(shares["share"], shares["n"])}
    page.curves(axes[0], measured, "rows", "share of resamples", log=True, line="")
    page.theory(axes[1], [errors["p"].min(), errors["p"].max()], [CHANCE] * 2, "truth")
    series = {label: estimates(errors[name], errors["p"]) for name, label in ESTIMATORS.items()}
    page.curves(axes[1], series, "noise predictors", "misclassification rate")
    fewest, most = errors["p"].min(), errors["p"].max()
    plain = estimates(errors["unstratified"], errors["p"])
    text = f"""
        Classifying {N} coin tosses has a true error of {CHANCE}. From {most} useless predictors,
        .632 reports {series[".632"][most]:.3f} and .632+ {series[".632+"][most]:.3f}
        ({errors["run"].nunique()} runs). From {fewest}, ten stratified folds give
        {series["10-fold"][fewest]:.3f}, as each repeats the sample's chance imbalance; unstratified
        ones give {plain[fewest]:.3f}.
    """
    found = inclusion_claims(shares) + overfitting_claims(errors)
    return page.Section("The bootstrap", [text], found, {"bootstrap": figure})
