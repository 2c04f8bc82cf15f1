"""The winner's own cross-validated error, against `validate()`.

No model of noise can have a test error below 1. `validate()` makes its choices on nine tenths of
the rows, so the claims compare it with a choice made on as many. To cut the Monte Carlo error, both
estimates have mean(y²) - 1 subtracted, whose expectation is zero.
"""

import selreport as sr
from studies import page
from studies.monte_carlo import Claim, estimates, predictors, replicate, squared_distance

N, OUTER_ROWS = 50, 45


def simulate(runs=150, sizes=(2, 8, 32)):
    """Choose among single predictors that are all noise, by the default rule."""

    def trial(rng):
        data = predictors(rng, N, max(sizes)).assign(y=rng.standard_normal(N))
        luck = (data["y"] ** 2).mean() - 1  # has mean zero, and is most of an estimate's noise
        for size in sizes:
            candidates = [f"y ~ {name}" for name in data.columns[:size]]
            comparison = sr.compare(candidates, data, bootstrap=0)
            smaller = sr.compare(candidates, data[:OUTER_ROWS], bootstrap=0)
            yield {
                "candidates": size,
                "own": comparison.table.at[comparison.picks[comparison.rule], "cv"] - luck,
                "validated": comparison.validate().cv - luck,
                "truth": 1 + squared_distance(comparison.best, []),
                "outer_truth": 1 + squared_distance(smaller.best, []),
            }

    return replicate("winner", runs, trial)


def claims(results):
    sizes = results["candidates"]
    own = estimates(results["own"] - results["truth"], sizes)
    validated = estimates(results["validated"] - results["outer_truth"], sizes)
    text = "{} candidates: `validate().cv` minus the test error of a choice made on {} rows"
    return [
        Claim(f"{sizes.max()} candidates: the winner's `cv` minus its test error",
              own[sizes.max()], "below"),
        *(Claim(text.format(size, OUTER_ROWS), gap, "near") for size, gap in validated.items()),
    ]  # fmt: skip


def section(results):
    figure, axes = page.panels("Estimates", "Bias")
    sizes = results["candidates"]
    labels = {"validated": "validate().cv", "own": "the winner's own cv", "truth": "test error"}
    series = {label: estimates(results[name], sizes) for name, label in labels.items()}
    page.curves(axes[0], series, "candidates", "mean squared error", log=True)
    page.theory(axes[1], [sizes.min(), sizes.max()], [0, 0])
    bias = {
        labels[c]: estimates(results[c] - results["truth"], sizes) for c in ("validated", "own")
    }
    page.curves(axes[1], bias, "candidates", "estimate minus test error", log=True)
    most = sizes.max()
    text = f"""
        The best of {most} useless predictors has a `cv` of
        {series[labels["own"]][most]:.3f} and a true error of {series[labels["truth"]][most]:.3f};
        `validate()` gives {series[labels["validated"]][most]:.3f} ({N} rows,
        {results["run"].nunique()} runs).
    """
    return page.Section("The winner's own error", [text], claims(results), {"winner": figure})
