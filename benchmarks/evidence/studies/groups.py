"""How often the interval holds the loss on new groups, where the groups are few."""

import numpy as np
import pandas as pd

import selreport as sr
from studies import contest, page
from studies.contest import QUIET, TEST_ROWS
from studies.monte_carlo import estimates, formula, predictors, replicate
from studies.scenarios import RESPONSES

SIZE, SLOPES = 10, (0.5, 0.5, 0, 0)


def grouped_rows(rng, count, size, slopes, family="gaussian"):
    """Draw groups that share a standard normal intercept, and every second predictor."""
    group = np.repeat(np.arange(count), size)
    data = predictors(rng, len(group), len(slopes))
    data.iloc[:, 1::2] = data.iloc[group * size, 1::2].to_numpy()
    eta = data.to_numpy() @ slopes + rng.standard_normal(count)[group]
    return data.assign(y=RESPONSES[family](rng, eta), group=group)


def simulate(runs=150, counts=(5, 10, 30), families=("gaussian", "binomial"), groups="group"):
    def one(family, count):
        def trial(rng):
            data = grouped_rows(rng, count, SIZE, SLOPES, family)
            candidates = sr.subsets(formula(len(SLOPES)))
            comparison = sr.compare(candidates, data, family=family, groups=groups, **QUIET)
            errors = comparison.evaluate(grouped_rows(rng, TEST_ROWS, 1, SLOPES, family))["loss"]
            yield {"family": family, "count": count, **contest.certainty(comparison, errors)}

        return replicate(f"{count} groups, {family}", runs, trial)

    return pd.concat([one(f, count) for f in families for count in counts], ignore_index=True)


def section(results):
    def coverage(family):
        rows = results[results["family"] == family]
        shares = estimates(100 * rows["covered"], rows["count"])
        return ", ".join(f"{share:.0f}%" for share in shares.values())

    text = f"""
        Groups of {SIZE} rows share a random intercept and two of four predictors
        ({results["run"].nunique()} runs each). With
        {", ".join(map(str, results["count"].unique()))}
        groups, the interval holds the loss on new groups in {coverage("gaussian")} of runs for a
        Gaussian response, and in {coverage("binomial")} for a binary one.
    """
    return page.Section("Few groups", [page.prose(text)], [], {})
