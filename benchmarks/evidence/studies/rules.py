"""The default rule and loss against the alternatives, where the truth is known."""

import pandas as pd

from studies import page, scenarios
from studies.contest import (
    DEFAULT_LOSS,
    DEFAULT_RULE,
    RULES,
    TEST_ROWS,
    against_default,
    agreement,
    contest,
    outcome,
    rows_of,
)
from studies.monte_carlo import MARGIN, Estimate

CLEAN = scenarios.TERMS + scenarios.FAMILIES
SPOILT = scenarios.TERMS_WITH_OUTLIERS + scenarios.FAMILIES_WITH_OUTLIERS
TERM_RUNS, FAMILY_RUNS = 150, 50


def simulate():
    """Validate only the clean scenarios: elsewhere the test rows are unlike the training rows."""
    return {
        s.name: contest(s, FAMILY_RUNS if s.families else TERM_RUNS, validate=not s.spoil)
        for s in CLEAN + SPOILT
    }


def _design(scenario):
    if scenario.spoil:
        return ""
    if scenario.families:
        return f"{scenario.n}; one slope, {len(scenario.families)} families"
    slopes = [f"{slope:.2g}" for slope in scenario.slopes if slope]
    useless = len(scenario.slopes) - len(slopes)
    return f"{scenario.n:,}; " + (
        f"{', '.join(slopes)}, {useless} zeros" if useless else f"{slopes[0]} / j for 7 terms"
    )


def _row(scenario, runs):
    cells = [scenario.name, _design(scenario)]
    for rule in RULES:
        gap = against_default(runs, "regret", rule)
        mark = "**" if gap.below(0) else "*" if gap.above(0) else ""
        regret, true = (outcome(runs, column, rule).mean() for column in ("regret", "true"))
        cells.append(f"{mark}{regret:.1f}{mark} ({100 * true:.0f})")
    if scenario.spoil:
        return [*cells, "", ""]
    own = rows_of(runs)
    stabilities = f"{own['stated'].mean():.0%}, {agreement(own['pick']):.0%}"
    return [*cells, f"{own['covered'].mean():.0%}", stabilities]


def _pooled(results, among, column, rule=DEFAULT_RULE, losses=(DEFAULT_LOSS,)):
    return pd.concat(outcome(results[s.name], column, rule, x) for s in among for x in losses)


def _loss_verdict(results, among):
    """Name the losses that clearly beat the default one, and where."""
    wins = [
        f'`{loss}` in "{s.name}"'
        for s in among
        for loss in s.losses
        if against_default(results[s.name], "regret", loss=loss).below(0)
    ]
    return f"is clearly beaten by {' and '.join(wins)}" if wins else "is never clearly beaten"


def section(results):
    setup = f"""
        Predictors are independent standard normals, and the candidates nested, except in "Subsets"
        ({TERM_RUNS} runs, or {FAMILY_RUNS} where the family is in question). A suffix marks
        {scenarios.OUTLIERS} gross outliers: the response shifted by 12 or multiplied by 10, or the
        strongest predictor multiplied by 10. The {TEST_ROWS:,} test rows stay clean. A cell has the
        regret, **bold** or *italic* if better or worse than the default's by {MARGIN} paired SE,
        and the percentage of runs that find the true terms or family.
    """
    empty = {rule: _pooled(results, SPOILT, "empty", rule).mean() for rule in RULES}
    by_nll = _pooled(results, scenarios.FAMILIES, "true").mean()
    by_mean = _pooled(results, scenarios.FAMILIES, "true", losses=("mse", "mae")).mean()
    findings = f"""
        Over the clean runs the interval covers
        {Estimate.of(100 * _pooled(results, CLEAN, "covered")):.1f}%. A wild row raises a difference
        in `cv` and its standard error together, so with outliers `cv_1se_paired` picks the empty
        model in {empty["cv_1se_paired"]:.0%} of runs and `cv_1se` in {empty["cv_1se"]:.0%}, against
        the default's {empty[DEFAULT_RULE]:.1%}. Outliers can also change which family fits best, so
        that missing the true one costs little.

        Under the default rule, the default loss {_loss_verdict(results, CLEAN)} on clean data. With
        outliers it {_loss_verdict(results, SPOILT)}. On clean data `nll` finds the family in
        {by_nll:.0%} of runs, and `mse` and `mae` in {by_mean:.0%}. Regret is measured by the
        default loss, which favours it. The designs also suit AICc and BIC: the rows are
        independent, nothing is searched or penalised, and the true model is on offer.
    """
    header = ["Scenario", "Rows; slopes", *(f"`{rule}`" for rule in RULES)]
    rows = [_row(s, results[s.name]) for s in CLEAN + SPOILT]
    table = page.table([*header, "Coverage", "Stability: stated, true"], rows)
    return page.Section("Simulations", [page.prose(setup), table, page.prose(findings)], [], {})
