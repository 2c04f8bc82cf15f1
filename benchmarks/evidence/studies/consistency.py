"""AIC against BIC, with a true model among the candidates and without one."""

import numpy as np
import pandas as pd
from scipy import stats

import selreport as sr
from studies import page
from studies.monte_carlo import (
    Claim,
    Estimate,
    estimates,
    formula,
    predictors,
    replicate,
    squared_distance,
)

SLOPE = 0.4
TERMS = 20
TAPERING = 1 / np.arange(1, TERMS + 1)
TAIL = np.pi**2 / 6 - np.sum(TAPERING**2)  # the variance of all later terms, which none can fit
RUNS = {100: 1000, 400: 80, 1600: 40}  # by n: on few rows the gap is small beside its noise
LIMIT = stats.chi2.sf(2, 1)


def with_true_model(runs=600, sizes=(25, 100, 400, 1600, 6400)):
    """Offer too few terms, the true one, and a useless one more."""

    def trial(rng):
        for n in sizes:
            data = predictors(rng, n, 2)
            data["y"] = SLOPE * data["x1"] + rng.standard_normal(n)
            comparison = sr.compare(sr.nested(formula(2)), data, cv=None, bootstrap=0)
            table = comparison.table
            for rule in ("aic", "bic"):
                true = comparison.picks[rule] == formula(1)
                keeps = table.at[formula(2), rule] < table.at[formula(1), rule]
                yield {"n": n, "rule": rule, "true": true, "keeps": keeps}

    return replicate("true model", runs, trial)


def without_true_model(runs, n):
    """Give term j the slope 1 / j for ever, and offer the first few."""

    def trial(rng):
        data = predictors(rng, n, TERMS)
        data["y"] = data.to_numpy() @ TAPERING + np.sqrt(1 + TAIL) * rng.standard_normal(n)
        comparison = sr.compare(sr.nested(formula(TERMS)), data, cv=None, bootstrap=0)
        fits = {rule: comparison[comparison.picks[rule]] for rule in ("aic", "bic")}
        yield {"n": n} | {r: TAIL + squared_distance(fit, TAPERING) for r, fit in fits.items()}

    return replicate("no true model", runs, trial)


def simulate():
    endless = [without_true_model(runs, n) for n, runs in RUNS.items()]
    return with_true_model(), pd.concat(endless, ignore_index=True)


def chance_of_keeping(n, rule):
    """Return the exact chance that n log(RSS ratio) exceeds the penalty, by the F distribution."""
    penalty = 2 if rule == "aic" else np.log(n)
    return stats.f.sf((n - 3) * np.expm1(penalty / n), 1, n - 3)


def true_model_claims(results):
    first, *_, last = results["n"].unique()
    wide = results.pivot(index="run", columns=["rule", "n"], values=["true", "keeps"]).astype(float)
    true, keeps = (wide[name].sort_index(axis=1) for name in ("true", "keeps"))
    return [
        Claim(
            f"BIC picks the true model: share at n = {last:,} minus that at n = {first}",
            Estimate.of(true["bic", last] - true["bic", first]),
            "above",
        ),
        Claim(
            f"The true model at n = {last:,}: BIC's share minus AIC's",
            Estimate.of(true["bic", last] - true["aic", last]),
            "above",
        ),
        Claim(
            f"AIC keeps the useless term at n = {last:,}, against P(χ²₁ > 2)",
            Estimate.of(keeps["aic", last]),
            "near",
            LIMIT,
        ),
        *(
            Claim(
                f"{rule.upper()} keeps it at n = {first}, against the exact F probability",
                Estimate.of(keeps[rule, first]),
                "near",
                chance_of_keeping(first, rule),
            )
            for rule in ("aic", "bic")
        ),
    ]


def prediction_claims(results):
    gaps = estimates(results["bic"] - results["aic"], results["n"])
    text = "No true model, n = {:,}: BIC's test error minus AIC's"
    return [Claim(text.format(n), gap, "above") for n, gap in gaps.items()]


def section(results):
    finite, endless = results
    figure, axes = page.panels("Picks the true model", "Keeps the useless term", "No true model")
    grid = np.geomspace(finite["n"].min(), finite["n"].max())
    page.theory(axes[1], grid, chance_of_keeping(grid, "aic"), "exact")
    page.theory(axes[1], grid, chance_of_keeping(grid, "bic"))
    for ax, column in zip(axes, ("true", "keeps"), strict=False):
        series = {
            r.upper(): estimates(rows[column], rows["n"]) for r, rows in finite.groupby("rule")
        }
        page.curves(ax, series, "rows", "share of runs", log=True, line="-" * (column == "true"))
    axes[1].set_ylim(0, 0.3)
    series = {rule.upper(): estimates(endless[rule], endless["n"]) for rule in ("aic", "bic")}
    page.curves(axes[2], series, "rows", "test error above the noise", log=True)
    bic = finite[finite["rule"] == "bic"].groupby("n")["true"].mean()
    text = f"""
        BIC finds a true model in {bic.iloc[0]:.0%} of {finite["run"].nunique()} runs on
        {bic.index[0]} rows, and in {bic.iloc[-1]:.1%} on {bic.index[-1]:,}, while AIC keeps a
        useless term {LIMIT:.1%} of the time however large n is. Where no candidate is true, BIC
        stops too soon and predicts worse.
    """
    found = true_model_claims(finite) + prediction_claims(endless)
    return page.Section("AIC and BIC", [text], found, {"consistency": figure})
