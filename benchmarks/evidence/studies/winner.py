"""The winner's own cross-validated error, against `validate()`."""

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
            smaller = sr.compare(candidates, data[:OUTER_ROWS], cv=9, bootstrap=0)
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
        Each candidate has one predictor, and all are noise ({N} rows,
        {results["run"].nunique():,} runs). No model can have a test error below 1, yet the best of
        {most} reports {series[labels["own"]][most]:.3f}. Its true error is
        {series[labels["truth"]][most]:.3f}, and `validate()` gives
        {series[labels["validated"]][most]:.3f}. Like any cross-validation, `validate()` measures a
        fit to fewer rows, here {OUTER_ROWS}, so it leans slightly high. To cut the Monte Carlo
        error, both estimates have mean(y²) - 1 subtracted, whose expectation is zero.
    """
    found = claims(results)
    blocks = [
        page.prose(text),
        page.image("winner", "The winner's own error and the validated error against the truth"),
        page.claims_table(found),
    ]
    return page.Section("The winner's own error", blocks, found, {"winner": figure})
