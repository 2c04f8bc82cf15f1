"""How often another seed changes the pick, where the default folds are random."""

import pandas as pd

import selreport as sr
from studies import contest, page
from studies.contest import QUIET, TEST_ROWS
from studies.groups import grouped_rows
from studies.monte_carlo import Estimate, formula, replicate
from studies.real_tables import ROWS_TO_RANK, SIZES, TABLES

SLOPES = (0.3, 0.2, 0.1, 0.1, 0)  # weak enough to make close calls
ONE_FAMILY = [table for table in TABLES if isinstance(table.family, str)]
SEARCHES = {
    "A lasso path": sr.lasso,
    "Stepwise, the empty and the full model": lambda text: [
        sr.stepwise(text),
        f"{text.split(' ~ ')[0]} ~ 1",
        text,
    ],
}


def two_seeds(candidates, data, test, **options):
    """Say whether two seeds keep different terms, and how far apart their regrets are."""
    both = [sr.compare(candidates, data, seed=seed, **options, **QUIET) for seed in (0, 1)]
    terms = [set(each.best.term_df.loc[lambda df: df > 0].index) for each in both]
    regrets = contest.regrets(both[0].evaluate(test)["loss"], both[0].loss)
    first, second = (regrets[each.best.name] for each in both)
    return {"changed": terms[0] != terms[1], "gap": abs(first - second)}


def on_tables(case, runs, tables=ONE_FAMILY, **options):
    def one(table, n):
        def trial(rng):
            candidates = SEARCHES[case](table.formula)
            yield two_seeds(candidates, *table.split(rng, n), family=table.family, **options)

        return replicate(f"seeds, {'/'.join(table.data)}, {n}", runs, trial)

    return pd.concat(one(t, n) for t in tables for n in SIZES if len(t.rows) >= n + ROWS_TO_RANK)


def in_groups(count, size, runs, **options):
    def trial(rng):
        data, test = grouped_rows(rng, count, size, SLOPES), grouped_rows(rng, TEST_ROWS, 1, SLOPES)
        yield two_seeds(sr.subsets(formula(len(SLOPES))), data, test, groups="group", **options)

    return replicate(f"seeds, {count} groups", runs, trial)


def simulate(table_runs=3, group_runs=100):
    results = {f"{case}, on the real tables": on_tables(case, table_runs) for case in SEARCHES}
    for count, size in ((30, 10), (200, 3), (300, 10)):
        case = f"{2 ** len(SLOPES)} subsets with weak effects, {count} groups of {size} rows"
        results[case] = in_groups(count, size, group_runs)
    return results


def section(results):
    text = """
        Paths, searches and many groups get [repeated folds](data.md#folds-and-resamples), where the
        seed still tips close calls. The picks of two seeds then predict almost equally well.
    """
    rows = [
        [case, len(runs), f"{Estimate.of(100 * runs['changed']):.0f}", f"{runs['gap'].mean():.2f}"]
        for case, runs in results.items()
    ]
    header = ["Candidates", "Runs", "Other terms kept, %", "Mean gap in regret"]
    return page.Section("The seed", [page.prose(text), page.table(header, rows)], [], {})
