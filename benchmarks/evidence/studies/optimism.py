"""Training error, test error, the optimism between them, and Cp.

The design is fixed, and the response redrawn; `cp` has to estimate its variance. The in-sample
error is the expected loss on new responses at the same rows, and the test error that at new rows.
For the smallest models Cp overstates the test error, as this design happens to have more signal
than new rows do. All points share the same runs, so their Monte Carlo errors move together.
"""

# ruff: noqa: RUF001 (the Greek sigma is meant)

import numpy as np

import selreport as sr
from studies import page
from studies.monte_carlo import Claim, Estimate, estimates, formula, furthest, predictors, replicate

N, P, SIGMA = 40, 12, 2.0
SLOPES = np.r_[1.5, 1.2, 1.0, np.zeros(P - 3)]
ALPHAS = (10, 3, 1, 0.3, 0.1, 0.01)
DESIGN = predictors(np.random.RandomState(0), N, P)


def simulate(runs=400, sizes=range(P + 1)):
    """Redraw the response on one design, and fit nested models and a ridge path."""
    candidates = [*map(formula, sizes), sr.ridge(formula(P), ALPHAS)]
    kinds = ["least squares"] * len(sizes) + ["ridge"] * len(ALPHAS)
    dfs = [size + 1 for size in sizes] + [ridge_df(alpha) for alpha in ALPHAS]
    noiseless = _noiseless(DESIGN)

    def trial(rng):
        data = noiseless.assign(y=noiseless["y"] + SIGMA * rng.standard_normal(N))
        comparison = sr.compare(candidates, data, cv=None, bootstrap=0)
        results = comparison.table[["train_err", "cp"]].assign(kind=kinds, df=dfs)
        # Against noiseless responses, the loss lacks only the noise variance.
        for name, rows in {"in_sample": DESIGN, "test": predictors(rng, 300, P)}.items():
            results[name] = SIGMA**2 + comparison.evaluate(_noiseless(rows))["loss"]
        return results.to_dict("records")

    return replicate("optimism", runs, trial)


def _noiseless(design):
    return design.assign(y=design.to_numpy() @ SLOPES)


def ridge_df(alpha):
    """Return 1 + sum d^2 / (d^2 + n alpha), from the standardised design's singular values."""
    d = np.linalg.svd((DESIGN - DESIGN.mean()) / DESIGN.std(ddof=0), compute_uv=False)
    return 1 + np.sum(d**2 / (d**2 + N * alpha))


def claims(results):
    found = []
    for kind, rows in results.groupby("kind"):
        train, test = (
            rows.pivot(index="run", columns="df", values=v) for v in ("train_err", "test")
        )
        middle = 4 if kind == "least squares" else ridge_df(0.3)
        ends = [Estimate.of(test.iloc[:, end] - test[middle]) for end in (0, -1)]
        optimism = rows["in_sample"] - rows["train_err"]
        quantities = [
            ("least fall in training error from one step to the next",
             Estimate.of(-train.diff(axis=1).max(axis=1)), "above"),
            (f"test error of the simplest, minus that at df {middle:.2g}", ends[0], "above"),
            (f"test error of the most complex, minus that at df {middle:.2g}", ends[1], "above"),
            ("optimism minus 2σ² df / n, at the worst df",
             furthest(optimism - 2 * SIGMA**2 * rows["df"] / N, rows["df"]), "near"),
            ("`cp` minus the in-sample error, at the worst df",
             furthest(rows["cp"] - rows["in_sample"], rows["df"]), "near"),
        ]  # fmt: skip
        found += [Claim(f"{kind.capitalize()}: {text}", *rest) for text, *rest in quantities]
    return found


def section(results):
    figure, axes = page.panels("Least squares", "Ridge", "Optimism")
    labels = {"test": "test", "in_sample": "in-sample", "cp": "Cp", "train_err": "training"}
    optimisms = {}
    for ax, (kind, rows) in zip(axes, results.groupby("kind"), strict=False):
        series = {label: estimates(rows[name], rows["df"]) for name, label in labels.items()}
        page.curves(ax, series, "degrees of freedom", "mean squared error")
        optimisms[kind] = estimates(rows["in_sample"] - rows["train_err"], rows["df"])
    df = np.array([0, P + 1])
    page.theory(axes[2], df, 2 * SIGMA**2 * df / N, "2σ² df / n")
    page.curves(axes[2], optimisms, "degrees of freedom", "in-sample minus training", line="")
    text = f"""
        The optimism of least squares and ridge is 2σ² df / n ({N} rows, {results["run"].nunique()}
        runs). `cp` estimates the error at the same rows, so it understates that at new rows for a
        model that is large beside n.
    """
    return page.Section("Optimism and Cp", [text], claims(results), {"optimism": figure})
