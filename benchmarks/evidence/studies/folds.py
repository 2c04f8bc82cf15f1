"""The bias and variance of 5-fold, 10-fold and leave-one-out cross-validation."""

import numpy as np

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

P = 10
SLOPES = np.full(P, 0.5)
SCHEMES = {"5-fold": 5, "10-fold": 10, "leave-one-out": "loo"}


def simulate(runs=400, sizes=(30, 60, 120)):
    """Cross-validate a right least-squares model, whose own test error is known."""

    def trial(rng):
        for n in sizes:
            data = predictors(rng, n, P)
            data["y"] = data.to_numpy() @ SLOPES + rng.standard_normal(n)
            made = {
                s: sr.compare(formula(P), data, cv=cv, bootstrap=0) for s, cv in SCHEMES.items()
            }
            truth = 1 + squared_distance(made["5-fold"].best, SLOPES)
            for scheme, comparison in made.items():
                cv, se = comparison.table.iloc[0][["cv", "cv_se"]]
                yield {"n": n, "scheme": scheme, "cv": cv, "cv_se": se, "truth": truth}

    return replicate("folds", runs, trial)


def expected_error(m):
    """Return the exact test error of least squares on m rows of normal predictors."""
    return (1 + 1 / m) * (m - 2) / (m - P - 2)


def expected_cv(n, scheme):
    return expected_error(n - 1 if SCHEMES[scheme] == "loo" else n - n / SCHEMES[scheme])


def claims(results):
    n = results["n"].min()
    cv = results[results["n"] == n].pivot(index="run", columns="scheme", values="cv")
    found = [
        Claim(
            f"Mean {scheme} `cv` at n = {n}, against the exact error for its training size",
            Estimate.of(cv[scheme]),
            "near",
            expected_cv(n, scheme),
        )
        for scheme in SCHEMES
    ]
    for fewer, more in (("5-fold", "10-fold"), ("10-fold", "leave-one-out")):
        text = f"Bias at n = {n}: {fewer} minus {more}"
        found.append(Claim(text, Estimate.of(cv[fewer] - cv[more]), "above"))
    return found


def _spread(values):
    """Estimate a standard deviation, with its error by the delta method."""
    variance = Estimate.of((values - values.mean()) ** 2)
    return Estimate(np.sqrt(variance.mean), variance.se / (2 * np.sqrt(variance.mean)))


def section(results):
    figure, axes = page.panels("Bias", "Standard deviation")
    bias, spread = {}, {}
    for scheme, runs in results.groupby("scheme", sort=False):
        bias[scheme] = estimates(runs["cv"] - expected_error(runs["n"]), runs["n"])
        spread[scheme] = {n: _spread(cv) for n, cv in runs["cv"].groupby(runs["n"])}
    page.curves(axes[0], bias, "rows", "mean cv minus the test error", log=True)
    page.curves(axes[1], spread, "rows", "standard deviation of cv", log=True)
    covered = (results["cv"] - results["truth"]).abs() <= 1.96 * results["cv_se"]
    shares = covered.groupby([results["n"], results["scheme"]]).mean()
    text = f"""
        Cross-validation trains on fewer than n rows, so it is too high, most so with few folds. For
        a stable fit, leave-one-out pays nothing in variance. `cv` ± 1.96 `cv_se` holds the test
        error only {shares.min():.0%} to {shares.max():.0%} of the time on {results["n"].min()} to
        {results["n"].max()} rows ({results["run"].nunique()} runs), so it is no 95% interval.
    """
    return page.Section("How many folds", [text], claims(results), {"folds": figure})
