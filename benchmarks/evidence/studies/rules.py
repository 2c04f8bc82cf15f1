"""The default rule and loss against the alternatives."""

import numpy as np

from studies import page, scenarios
from studies.contest import (
    DEFAULT_LOSS,
    DEFAULT_RULE,
    RULES,
    TEST_ROWS,
    against_default,
    contest,
    outcome,
)
from studies.monte_carlo import MARGIN, Estimate

TERMS = scenarios.TERMS + scenarios.TERMS_WITH_OUTLIERS
FAMILIES = scenarios.FAMILIES + scenarios.FAMILIES_WITH_OUTLIERS
LOSSES = {
    "default": (DEFAULT_LOSS,),
    "nll": ("nll",),
    "mse or brier": ("mse", "brier"),
    "mae or zero_one": ("mae", "zero_one"),
}


def simulate(term_runs=200, family_runs=80):
    return {s.name: contest(s, family_runs if s.families else term_runs) for s in TERMS + FAMILIES}


def _entrants(results, rule, losses=(DEFAULT_LOSS,)):
    """Yield each scenario in which the rule made picks under one of the losses."""
    for name, runs in results.items():
        for loss in losses:
            if len(outcome(runs, "cost", rule, loss)):
                yield name, runs, loss


def _values(results, column, rule, losses=(DEFAULT_LOSS,)):
    scale = 1 if column == "cost" else 100
    return {
        name: Estimate.of(scale * outcome(runs, column, rule, loss))
        for name, runs, loss in _entrants(results, rule, losses)
    }


def record(results, column, rule, losses=(DEFAULT_LOSS,)):
    """Return the scenarios in which a rival is clearly better than the default, and worse."""
    gaps = {
        name: against_default(runs, column, rule, loss)
        for name, runs, loss in _entrants(results, rule, losses)
    }
    lower = [name for name, gap in gaps.items() if gap.below(0)]
    higher = [name for name, gap in gaps.items() if gap.above(0)]
    return (lower, higher) if column == "cost" else (higher, lower)


def _grid(results, column, rivals):
    """Tabulate scenarios against {heading: (rule, losses)}, marking the clear differences."""
    cells = {name: [name] for name in results}
    for rival in rivals.values():
        values, (better, worse) = _values(results, column, *rival), record(results, column, *rival)
        for name, row in cells.items():
            mark = "**" if name in better else "*" if name in worse else ""
            text = (
                format(values[name], ".1f" if column == "cost" else ".0f") if name in values else ""
            )
            row.append(mark + text.replace(" ", "") + mark)
    return page.table(["Scenario", *rivals], cells.values())


def _figure(results, rivals):
    figure, axes = page.panels("Picks the truth, % of runs", "Cost", height=7.5, sharey=True)
    names = list(results)
    for ax, column in zip(axes, ("true", "cost"), strict=True):
        for i, (label, rival) in enumerate(rivals.items()):
            values = _values(results, column, *rival)
            ax.errorbar(
                [each.mean for each in values.values()],
                [names.index(name) + 0.2 * (i - 1.5) for name in values],
                xerr=[2 * each.se for each in values.values()],
                fmt=page.MARKERS[i],
                color=page.COLOURS[i],
                markersize=4,
                linewidth=1,
                label=label,
            )
        for row in range(0, len(names), 2):
            ax.axhspan(row - 0.5, row + 0.5, color="0.95", zorder=0)
    axes[0].set(yticks=range(len(names)), yticklabels=names, ylim=(len(names) - 0.5, -0.5))
    axes[1].set_xscale("symlog", linthresh=1, linscale=0.5)
    ticks = [0, 1, 3, 10, 30, 100]
    axes[1].set(xticks=ticks, xticklabels=ticks, xlim=(-0.1, 150))
    axes[1].set_xlabel("extra test loss (log scale above 1)")
    figure.legend(*axes[1].get_legend_handles_labels(), loc="outside upper right", ncols=4)
    return figure


def _scoreboard(results):
    rivals = [(rule, "default") for rule in RULES]
    rivals += [(rule, loss) for loss in list(LOSSES)[1:] for rule in (DEFAULT_RULE, "cv_min")]
    rows = []
    for rule, loss in rivals:
        tallies = [record(results, column, rule, LOSSES[loss]) for column in ("cost", "true")]
        costs = _values(results, "cost", rule, LOSSES[loss])
        worst = max(costs, key=lambda name: costs[name].mean)
        scores = [f"{len(better)} : {len(worse)}" for better, worse in tallies]
        rows.append([f"`{rule}`", loss, len(costs), *scores, f"{costs[worst]:.0f} ({worst})"])
    header = ["Rule", "Loss", "Scenarios", "Cost, won : lost", "Truth, won : lost", "Worst cost"]
    return page.table(header, rows)


def _listed(names):
    return "; ".join(names) or "none"


def _rule_verdict(results):
    """Call the default beaten by any rule that wins on cost over twice as often as it loses."""
    records = {rule: record(results, "cost", rule) for rule in RULES[1:]}
    winners = {r: each for r, each in records.items() if len(each[0]) > 2 * len(each[1])}
    if not winners:
        return f"**No rule clearly beats the default, `{DEFAULT_RULE}`, on test error.**"
    ranked = sorted(winners, key=lambda rule: len(winners[rule][1]) - len(winners[rule][0]))
    scores = [f"`{r}` ({len(winners[r][0])}:{len(winners[r][1])})" for r in ranked]
    return (
        f"**On test error the default rule, `{DEFAULT_RULE}`, is clearly beaten** by "
        f"{', '.join(scores)}, counting scenarios won and lost out of {len(results)}."
    )


def _truth_verdict(results):
    better, worse = record(results, "true", "cv_min")
    for_bic, against_bic = record(results, "true", "bic")
    return (
        f"It picks the truth clearly more often than `cv_min` in {len(worse)} scenarios "
        f"({_listed(worse)}) and less often in {len(better)}; more often than `bic` in "
        f"{len(against_bic)} and less often in {len(for_bic)}. The simulations have independent "
        "rows and no searches, which suits the likelihood criteria."
    )


def _loss_verdict(results):
    spoilt = {s.name for s in TERMS + FAMILIES if s.spoil}
    sentences = []
    for where, dirty in (("On clean data", False), ("With outliers", True)):
        part = {name: runs for name, runs in results.items() if (name in spoilt) == dirty}
        wins = [
            f"`{loss}` ({_listed(better)})"
            for loss in ("nll", "mse", "brier", "mae", "zero_one")
            if (better := record(part, "cost", DEFAULT_RULE, (loss,))[0])
        ]
        sentences.append(
            f"**{where} the default loss is clearly beaten** by {' and by '.join(wins)}."
            if wins
            else f"**{where} no other loss clearly beats the default.**"
        )
    return " ".join(sentences)


def _collapses(results):
    """Tabulate how often outliers drive a rule to the model with no predictors."""
    rules = (DEFAULT_RULE, "cv_1se", "cv_min", "aicc", "bic")
    shares = [_values(results, "empty", rule) for rule in rules]
    rows = []
    for name in (s.name for s in TERMS + FAMILIES if s.spoil):
        empty, warned = (int(outcome(results[name], c).sum()) for c in ("empty", "warned"))
        rows.append([name, *(f"{share[name]:.0f}" for share in shares), f"{warned} of {empty}"])
    return page.table(["Scenario", *(f"`{rule}`" for rule in rules), "Flagged"], rows)


def _designs(results):
    rows = [
        [
            s.name,
            s.family,
            f"{s.n:,}",
            ", ".join(f"{slope:.2g}" for slope in s.slopes),
            ("all subsets" if s.subsets else "nested") + ((s.families and " under ") or "")
            + ", ".join(s.families),
            results[s.name]["run"].nunique(),
        ]
        for s in scenarios.TERMS + scenarios.FAMILIES
    ]  # fmt: skip
    return page.table(["Scenario", "Truth", "n", "Slopes", "Candidates", "Runs"], rows)


def summary(results):
    return page.prose(
        f"{_rule_verdict(results)} {_truth_verdict(results)}\n\n{_loss_verdict(results)}"
    )


def section(results):
    rules = {f"`{rule}`": (rule, (DEFAULT_LOSS,)) for rule in RULES}
    losses = {label: (DEFAULT_RULE, names) for label, names in LOSSES.items()}
    shown = {rule: (rule, (DEFAULT_LOSS,)) for rule in (DEFAULT_RULE, "cv_min", "aicc", "bic")}
    cp = [outcome(results[s.name], "true", "cp") for s in scenarios.FAMILIES]
    cp_note = f"""
        Cp scores squared error, so it can't choose a family: on clean data it took the true one in
        {sum(map(np.sum, cp)):.0f} of its {sum(map(len, cp))} picks. With outliers it can take a
        log-link Gaussian that bends to one extreme row, whose test loss is then enormous.
    """
    setup = f"""
        Predictors are independent standard normals, Gaussian noise has variance 1, and everything
        but the rule and the loss is at its default. The truth to find is the set of terms or, in a
        "family" scenario, the family. A pick's **cost** is its loss on {TEST_ROWS:,} clean new rows
        above that of the best candidate for the same training set: in percent of the deviance or,
        in a family scenario, in `nll` per 100 rows.
    """
    limits = f"""
        A suffix marks {scenarios.OUTLIERS} gross outliers among the training rows: "y ± 12" shifts
        the response, "10 y" multiplies it (a zero counts as one), and "10 x1" multiplies the
        strongest predictor after the response is drawn. The test rows stay clean, as where outliers
        are recording errors. Outliers can change which family fits best, so a rule may miss the
        true one at little cost.

        These designs suit the likelihood criteria: the rows are independent, no candidate searches
        or is penalised, and a model that is right for the clean rows is on offer. Cross-validation
        needs none of that. Cost is measured by the default loss, which favours that loss over the
        others.
    """
    marks = f"""
        A rival wins or loses a scenario where its paired difference from the default rule and loss
        exceeds {MARGIN} SE. In the tables by scenario, wins are **bold** and losses *italic*.
    """
    collapse = """
        One wild fold raises a difference in `cv` and its standard error together, so a
        one-standard-error rule can then accept a far worse model. These are the percentages of runs
        that pick `y ~ 1` despite a strong signal. The last column counts those of the default's in
        which a `decisive_row` or `weak_choice` finding said so.
    """
    blocks = [
        page.prose(setup),
        _designs(results),
        page.prose(limits),
        "### The score",
        page.prose(marks),
        _scoreboard(results),
        "### Rules, under the default loss",
        page.image("rules", "How often four rules pick the truth, and their cost, by scenario"),
        "Percent of runs that pick the truth:",
        _grid(results, "true", rules),
        "Cost:",
        _grid(results, "cost", rules),
        page.prose(cp_note),
        "### Losses, under the default rule",
        page.prose("""
            The default is the deviance, or `nll` in a family scenario. The logistic scenarios use
            `brier` and `zero_one`, and the others `mse` and `mae`. A blank was not run: there the
            loss ranks the candidates as the default does.
        """),
        page.image("losses", "How often each loss picks the truth, and its cost, by scenario"),
        "Percent of runs that pick the truth:",
        _grid(results, "true", losses),
        "Cost:",
        _grid(results, "cost", losses),
        "### Outliers and the empty model",
        page.prose(collapse),
        _collapses(results),
    ]
    figures = {"rules": _figure(results, shown), "losses": _figure(results, losses)}
    return page.Section("Rules and losses", blocks, [], figures)
