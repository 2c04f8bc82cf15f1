"""How often the empty model wins where no predictor matters."""

import numpy as np
import pandas as pd

import selreport as sr
from studies import page
from studies.contest import DEFAULT_RULE, QUIET
from studies.groups import grouped_rows
from studies.monte_carlo import formula, predictors, replicate
from studies.scenarios import RESPONSES

N, P = 100, 5
SUBSETS = sr.subsets(formula(P))
RULES = (DEFAULT_RULE, "aicc", "bic")


def _independent(candidates, family="gaussian", truth=None):
    def compare(rng):
        data = predictors(rng, N, P).assign(y=RESPONSES[truth or family](rng, np.zeros(N)))
        return sr.compare(candidates, data, family=family, **QUIET)

    return compare


def _grouped(count):
    def compare(rng):
        data = grouped_rows(rng, count, 10, np.zeros(P))
        return sr.compare(SUBSETS, data, groups="group", **QUIET)

    return compare


CASES = {
    "Nested": _independent(sr.nested(formula(P))),
    "Subsets": _independent(SUBSETS),
    "Binary": _independent(SUBSETS, "binomial"),
    "Overdispersed": _independent(SUBSETS, "poisson", "negbin"),
    "Lasso": _independent(sr.lasso(formula(P))),
    "Stepwise": _independent([formula(0), sr.stepwise(formula(P))]),
    "30 groups": _grouped(30),
    "10 groups": _grouped(10),
}


def simulate(runs=200, cases=tuple(CASES)):
    def one(case):
        def trial(rng):
            comparison = CASES[case](rng)
            empty = comparison.table["df"] < 1.001  # a trace, so not exactly 1
            yield {"case": case} | {rule: empty[comparison.picks[rule]] for rule in RULES}

        return replicate(f"noise, {case}", runs, trial)

    return pd.concat(map(one, cases), ignore_index=True)


def section(results):
    text = f"""
        The percentage of {results["run"].nunique()} runs in which the empty model wins, with {P}
        useless predictors and {N} rows, or groups of 10 rows. The candidates are all subsets unless
        the heading says otherwise; the overdispersed counts are fitted as Poisson.
    """
    shares = results.groupby("case", sort=False)[list(RULES)].mean()
    rows = [[f"`{rule}`", *(f"{100 * share:.0f}" for share in shares[rule])] for rule in RULES]
    blocks = [page.prose(text), page.table(["Rule", *shares.index], rows)]
    return page.Section("Pure noise", blocks, [], {})
