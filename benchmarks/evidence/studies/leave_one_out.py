"""Leave-one-out cross-validation against AIC and TIC."""

import numpy as np

import selreport as sr
from studies import page
from studies.monte_carlo import Claim, Estimate, estimates, formula, predictors, replicate

ALPHA = 0.5  # the wrong model's counts have variance mu + ALPHA mu^2


def simulate(runs=150, sizes=(25, 50, 100, 200, 400, 800)):
    """Record 2n cv minus each criterion, for a Poisson on Poisson and on overdispersed counts."""

    def trial(rng):
        for n in sizes:
            data = predictors(rng, n, 2)
            mu = np.exp(1 + 0.3 * data["x1"] + 0.2 * data["x2"])
            for model, mean in {"right": mu, "wrong": mu * rng.gamma(1 / ALPHA, ALPHA, n)}.items():
                counts = data.assign(y=rng.poisson(mean))
                comparison = sr.compare(
                    formula(2), counts, family="poisson", loss="nll", cv="loo", bootstrap=0
                )
                row = comparison.table.iloc[0]
                gaps = {name: 2 * n * row["cv"] - row[name] for name in ("aic", "tic")}
                yield {"n": n, "model": model, **gaps}

    return replicate("leave-one-out", runs, trial)


def claims(results):
    first, *_, last = results["n"].unique()
    gap = results.pivot(index="run", columns=["model", "n"], values=["aic", "tic"]).sort_index(
        axis=1
    )
    found = []
    for model, name in (("right", "aic"), ("wrong", "tic")):
        distance = gap[name, model].abs()
        text = f"{model.capitalize()} model: distance of 2n `cv` from {name.upper()} at n = {last}"
        fall = Estimate.of(distance[last] - distance[first])
        found += [
            Claim(f"{text}, against half a parameter", Estimate.of(distance[last]), "below", 1),
            Claim(f"{text}, minus that at n = {first}", fall, "below"),
        ]
    text = f"Wrong model: 2n `cv` minus AIC at n = {last}, against three parameters"
    return [*found, Claim(text, Estimate.of(gap["aic", "wrong", last]), "above", 6)]


def section(results):
    figure, axes = page.panels("Poisson counts: a right model", "Overdispersed counts: a wrong one")
    for ax, (_, rows) in zip(axes, results.groupby("model"), strict=True):
        page.theory(ax, [rows["n"].min(), rows["n"].max()], [0, 0])
        series = {name.upper(): estimates(rows[name], rows["n"]) for name in ("aic", "tic")}
        page.curves(ax, series, "rows", "2n cv minus the criterion", log=True)
    text = f"""
        Under `nll`, 2n `cv` approaches AIC only for a right model, and TIC for a wrong one too
        ({results["run"].nunique()} runs of Poisson and of overdispersed counts). On few rows TIC
        charges too little.
    """
    return page.Section("Leave-one-out", [text], claims(results), {"leave_one_out": figure})
